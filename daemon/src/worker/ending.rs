//! How a run ends, and what is then said of it. Every claim here comes from the journal, and so also holds after a kill.

use std::collections::BTreeSet;

use sysknife_base::text::word;
use sysknife_base::{Code, Refusal};
use sysknife_catalogue::{Plan, Step};
use sysknife_protocol::State;

use super::journal::{self, Entries, Outcome};
use super::{Worker, trial};
use crate::host::tree;
use crate::store::Folder;

const CONFIRMED: &str = "every step succeeded, and the change was confirmed";

impl Worker<'_> {
    pub(super) fn success(&mut self) -> Outcome {
        let (state, message) = if self.acted && self.job.confirm_seconds.is_some() {
            (State::Succeeded, CONFIRMED)
        } else if self.acted || !self.results.is_empty() {
            (State::Succeeded, "every step succeeded")
        } else {
            (
                State::Unchanged,
                "the host was already as this plan would leave it",
            )
        };
        self.sweep();
        let message = [&[message.to_owned()], &self.remarks[..]]
            .concat()
            .join("; ");
        let left = [self.plan.remains(), scratch_left(&self.journal.entries)].concat();
        Outcome {
            left,
            results: std::mem::take(&mut self.results),
            ..Outcome::new(state, message)
        }
    }

    pub(super) fn take_over(&mut self) -> Outcome {
        if self.job.confirm_seconds.is_none() {
            self.sweep();
            return stopped(&self.journal.folder);
        }
        self.acted = true;
        if trial::decide(&self.journal.folder, false) {
            return self.success();
        }
        self.give_up("it was interrupted before anyone confirmed it", None)
    }

    /// Rolls back, and says truly how that went.
    pub(super) fn give_up(&mut self, cause: &str, failure: Option<Refusal>) -> Outcome {
        let had_way_back = self.acted && !self.journal.entries.way_back().is_empty();
        let is_drift = failure
            .as_ref()
            .is_some_and(|failure| failure.code == Code::Changed);
        let mut details: Vec<_> = failure
            .and_then(|failure| failure.extra.detail)
            .into_iter()
            .collect();
        self.roll_back(&mut details);
        self.sweep();

        let remnants = self.journal.entries.remnants().unwrap_or_default();
        let mut left = std::mem::take(&mut self.not_reversed);
        left.extend(scratch_left(&self.journal.entries));
        let is_incomplete =
            !left.is_empty() || remnants.iter().any(|remnant| remnant.is_irreversible);
        left.extend(remnants_left(self.plan, &self.journal.entries));

        let (state, summary) = if is_incomplete {
            (
                State::Failed,
                "part of the plan was not rolled back, and `left` says what remains",
            )
        } else if had_way_back && left.is_empty() {
            (State::RolledBack, "what had been done was rolled back")
        } else if had_way_back {
            (
                State::RolledBack,
                "its steps were rolled back, and `left` says what may remain",
            )
        } else if !left.is_empty() {
            (State::Failed, "`left` says what may remain")
        } else if self.acted {
            (State::Failed, "what ran left nothing to roll back")
        } else {
            (
                if is_drift {
                    State::Stale
                } else {
                    State::Failed
                },
                "nothing was changed",
            )
        };
        let detail = (!details.is_empty()).then(|| details.join("\n"));
        Outcome {
            left,
            detail,
            ..Outcome::new(state, format!("{cause}; {summary}"))
        }
    }

    /// Goes on past a step that fails, since each one reversed is one less for a person to repair.
    fn roll_back(&mut self, details: &mut Vec<String>) {
        self.reversing = true;
        for (id, reversal) in self.journal.entries.way_back() {
            let part = &self.plan.parts[reversal.part];
            self.part = reversal.part;
            self.journal
                .report(&format!("rolling back: {}", part.logged_summary()));
            match self.apply(&reversal.step) {
                Ok(()) => self.journal.settle(id),
                Err(failure) => {
                    self.not_reversed.push(
                        part.sentence(&format!("not rolled back, because {}", failure.logged())),
                    );
                    details.extend(failure.extra.detail);
                }
            }
        }
    }

    /// Removes the temporary files and folders that steps have left.
    fn sweep(&mut self) {
        for (id, path) in self.journal.entries.scratch() {
            if tree::remove_scratch(&path).is_ok() {
                self.journal.settle(id);
            }
        }
    }
}

/// The outcome of a run whose worker was stopped halfway. Nothing of it has been rolled back.
pub fn stopped(folder: &Folder) -> Outcome {
    let message = format!(
        "the worker was stopped, last known to be at: {}",
        journal::progress(folder)
    );
    let left = match (folder.proposal(), Entries::load(folder)) {
        (Ok((proposal, _)), Ok(entries)) => begun(&proposal.plan, &entries),
        _ => vec!["The worker's records cannot be read, so any step may have run".into()],
    };
    Outcome {
        left,
        ..Outcome::new(State::Unknown, message)
    }
}

fn begun(plan: &Plan, entries: &Entries) -> Vec<String> {
    let mut left = Vec::new();
    let way_back = entries.way_back();
    for index in way_back
        .iter()
        .map(|(_, reversal)| reversal.part)
        .collect::<BTreeSet<_>>()
    {
        let steps = way_back
            .iter()
            .filter(|(_, reversal)| reversal.part == index)
            .map(|(_, reversal)| &reversal.step);
        let paths: BTreeSet<_> = steps.filter_map(Step::path).map(word).collect();
        let paths = paths.into_iter().collect::<Vec<_>>().join(", ");
        let place = if paths.is_empty() {
            paths
        } else {
            format!(", on {paths}")
        };
        left.push(plan.parts[index].sentence(&format!(
            "carried out wholly or in part{place}, and not rolled back"
        )));
    }
    left.extend(remnants_left(plan, entries));
    left.extend(scratch_left(entries));
    left
}

fn remnants_left(plan: &Plan, entries: &Entries) -> Vec<String> {
    let remnants = entries
        .remnants()
        .unwrap_or_else(|| plan.foreseen_remnants());
    remnants
        .iter()
        .map(|remnant| plan.parts[remnant.part].sentence(&remnant.what))
        .collect()
}

fn scratch_left(entries: &Entries) -> Vec<String> {
    entries
        .scratch()
        .iter()
        .map(|(_, path)| format!("The temporary {} could not be removed", word(path)))
        .collect()
}
