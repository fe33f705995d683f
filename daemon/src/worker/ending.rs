//! How a run ends, and what is then said of it. Every claim here comes from the step log, and so also holds after a kill.

use std::collections::BTreeSet;

use sysknife_base::text::word;
use sysknife_base::{Code, Refusal};
use sysknife_catalogue::{Plan, Step};
use sysknife_protocol::State;

use super::Worker;
use super::step_log::{self, Entries, RunReport};
use super::trial::{self, NotKept, Verdict};
use crate::host::tree;
use crate::store::Folder;

const CONFIRMED: &str = "every step succeeded, and the change was confirmed";

/// Why a run is given up and rolled back. Its text goes into the log.
#[derive(Debug, thiserror::Error)]
pub(super) enum RunError {
    #[error("step {number} ({summary}) failed: {}", .cause.logged())]
    Step {
        number: usize,
        summary: String,
        cause: Refusal,
    },
    #[error(transparent)]
    NotKept(NotKept),
}

impl RunError {
    /// Whether a step found the host changed since the plan was approved.
    fn is_drift(&self) -> bool {
        matches!(self, Self::Step { cause, .. } if cause.code == Code::Changed)
    }

    /// A failing program's own output, which stays out of the log.
    fn detail(&self) -> Option<String> {
        match self {
            Self::Step { cause, .. } => cause.extra.detail.clone(),
            Self::NotKept(_) => None,
        }
    }
}

impl Worker<'_> {
    pub(super) fn success(&mut self) -> RunReport {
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
        let mut sentences = vec![message.to_owned()];
        sentences.extend_from_slice(&self.remarks);
        let message = sentences.join("; ");
        let left = [self.plan.remains(), scratch_left(&self.step_log.entries)].concat();
        RunReport {
            left,
            results: std::mem::take(&mut self.results),
            ..RunReport::new(state, message)
        }
    }

    /// Ends the run of a worker that was stopped.
    pub(super) fn take_over(&mut self) -> RunReport {
        if self.job.confirm_seconds.is_none() {
            self.sweep();
            return stopped(&self.step_log.folder);
        }
        self.acted = true;
        if trial::decide(&self.step_log.folder, Verdict::Revert) == Verdict::Keep {
            return self.success();
        }
        self.give_up(RunError::NotKept(NotKept::Interrupted))
    }

    /// Rolls back, and says truly how that went.
    pub(super) fn give_up(&mut self, error: RunError) -> RunReport {
        let had_way_back = self.acted && !self.step_log.entries.way_back().is_empty();
        let mut details = Vec::from_iter(error.detail());
        self.roll_back(&mut details);
        self.sweep();

        let remnants = self.step_log.entries.remnants().unwrap_or_default();
        let mut left = std::mem::take(&mut self.not_reversed);
        left.extend(scratch_left(&self.step_log.entries));
        let is_incomplete =
            !left.is_empty() || remnants.iter().any(|remnant| remnant.is_irreversible);
        left.extend(remnants_left(self.plan, &self.step_log.entries));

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
        } else if error.is_drift() {
            (State::Stale, "nothing was changed")
        } else {
            (State::Failed, "nothing was changed")
        };
        let detail = (!details.is_empty()).then(|| details.join("\n"));
        RunReport {
            left,
            detail,
            ..RunReport::new(state, format!("{error}; {summary}"))
        }
    }

    /// Goes on past a step that fails, since each one reversed is one less for a person to repair.
    fn roll_back(&mut self, details: &mut Vec<String>) {
        self.reversing = true;
        for (id, reversal) in self.step_log.entries.way_back() {
            let part = &self.plan.parts[reversal.part];
            self.part = reversal.part;
            self.step_log
                .show_progress(&format!("rolling back: {}", part.logged_summary()));
            match self.apply(&reversal.step) {
                Ok(()) => self.step_log.settle(id),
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
        for (id, path) in self.step_log.entries.scratch() {
            if tree::remove_scratch(&path).is_ok() {
                self.step_log.settle(id);
            }
        }
    }
}

/// The report of a run whose worker was stopped halfway. Nothing of it has been rolled back.
pub fn stopped(folder: &Folder) -> RunReport {
    let message = format!(
        "the worker was stopped, last known to be at: {}",
        step_log::progress(folder)
    );
    let left = match (folder.proposal(), Entries::load(folder)) {
        (Ok((proposal, _)), Ok(entries)) => begun(&proposal.plan, &entries),
        _ => vec!["The worker's records cannot be read, so any step may have run".into()],
    };
    RunReport {
        left,
        ..RunReport::new(State::Unknown, message)
    }
}

/// Sentences on each step that has begun and has not been reversed.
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
