//! What a stored transaction is about, for the filters of `history`.

use sysknife_base::ActionCall;
use sysknife_catalogue::privacy::HIDDEN;
use sysknife_catalogue::{Step, find};
use sysknife_protocol::history::Subjects;
use sysknife_protocol::{Ending, State};

use super::{ENDING, Folder, Proposal, SUBJECTS};

impl Folder {
    /// A match tells the caller something, so these hold no path and no value that the log lacks.
    pub fn subjects(&self) -> Subjects {
        if let Ok(kept) = self.load(SUBJECTS) {
            return kept;
        }
        let mut subjects = Subjects::default();
        let Ok((proposal, _)) = self.proposal() else {
            // It was pruned by an earlier release, or on a full disk.
            for summary in self.header().map(|header| header.steps).unwrap_or_default() {
                subjects.add_summary(&summary);
            }
            return subjects;
        };
        add_request(&mut subjects, &proposal);
        let has_run = self.has_run();
        for part in &proposal.plan.parts {
            // The log names a sealed step's files only once the plan has started.
            if has_run || !part.sealed {
                for step in &part.steps {
                    add_step(&mut subjects, step);
                }
            }
        }
        subjects
    }

    fn has_run(&self) -> bool {
        self.load::<Ending>(ENDING).is_ok_and(|ending| {
            matches!(
                ending.state,
                State::Succeeded | State::Failed | State::RolledBack | State::Unknown
            )
        })
    }
}

fn add_request(subjects: &mut Subjects, proposal: &Proposal) {
    // An undo has no calls, and only its summaries say what was asked for.
    if proposal.header.undoes.is_some() {
        for summary in &proposal.header.steps {
            subjects.add_summary(summary);
        }
    }
    for call in proposal.origin.calls() {
        if let Ok(action) = find(&call.action) {
            subjects.add_call(&ActionCall {
                action: call.action.clone(),
                args: action.redact(&call.args, &|_| HIDDEN.into()),
            });
        }
    }
}

fn add_step(subjects: &mut Subjects, step: &Step) {
    match step {
        Step::Tree(step) => subjects.add_tree(&step.path),
        Step::Run(step) => {
            if let Some(unit) = &step.unit {
                subjects.add_unit(unit);
            }
        }
        _ => {
            if let Some(path) = step.path() {
                subjects.add_path(path);
            }
        }
    }
}
