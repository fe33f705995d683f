//! The process that makes the changes. It outlives the client and the daemon, and reports through its journal.

pub mod journal;
mod packages;
mod secrets;
mod steps;
mod tree;
pub mod trial;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sysknife_catalogue::{Code, Plan, Refusal, Result, Reversal, Rights, Step};
use sysknife_protocol::State;

use self::journal::{Journal, Outcome};
use self::secrets::Secrets;
use crate::caller::Credentials;
use crate::host::{Machine, OwnFiles};
use crate::store::Folder;

/// What a worker needs besides the proposal.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub own: OwnFiles,
    pub requester: Credentials,
    pub digest: String,
    /// How long to wait for a confirmation, if the plan can cut access.
    pub confirm_seconds: Option<u32>,
}

impl Job {
    const FILE: &str = "job.json";

    pub fn load(folder: &Folder) -> Result<Self> {
        folder.load(Self::FILE)
    }

    pub fn save(&self, folder: &Folder) -> Result<()> {
        folder.save(Self::FILE, self)
    }

    fn machine(&self, rights: Rights) -> Machine<'_> {
        Machine::new(&self.own, &self.requester, rights)
    }
}

pub fn work(folder: PathBuf) -> Result<()> {
    with_worker(Folder(folder), Journal::claim, |worker, plan| worker.carry_out(plan))
}

/// Finishes for a worker that was stopped while its change could still have cut access.
pub fn revert(folder: PathBuf) -> Result<()> {
    with_worker(Folder(folder), Journal::resume, |worker, plan| match trial::decide(&worker.journal.folder, false) {
        true => Outcome::new(State::Succeeded, CONFIRMED),
        false => {
            worker.acted = true;
            worker.give_up(plan, "it was interrupted before anyone confirmed it".into(), None)
        }
    })
}

const CONFIRMED: &str = "every step succeeded, and the change was confirmed";

fn with_worker(
    folder: Folder,
    open: fn(&Folder) -> Result<Journal>,
    task: impl FnOnce(&mut Worker, &Plan) -> Outcome,
) -> Result<()> {
    let job = Job::load(&folder)?;
    let (proposal, digest) = folder.proposal()?;
    if digest != job.digest {
        return Err(Refusal::changed("the stored plan"));
    }
    let plan = proposal.plan.revealed();
    let (journal, secrets) = (open(&folder)?, Secrets::new(&plan, folder.take_secrets()));
    let (left, results) = (Vec::new(), Vec::new());
    let mut worker = Worker { job: &job, journal, secrets, part: 0, reversing: false, acted: false, left, results };
    let mut outcome = task(&mut worker, &plan);
    outcome.detail = outcome.detail.map(|detail| worker.secrets.mask(&detail));
    worker.journal.finish(&outcome)
}

struct Worker<'j> {
    job: &'j Job,
    journal: Journal,
    secrets: Secrets,
    /// The index of the part at hand.
    part: usize,
    reversing: bool,
    /// Whether anything has been done to the host.
    acted: bool,
    /// What has been done and cannot be taken back.
    left: Vec<String>,
    results: Vec<Value>,
}

impl Worker<'_> {
    fn carry_out(&mut self, plan: &Plan) -> Outcome {
        if let Err(failure) = self.advance(plan) {
            let what = format!("step {} ({}) failed: {failure}", self.part + 1, plan.parts[self.part].summary);
            return self.give_up(plan, what, Some(failure));
        }
        let (state, message) = match self.job.confirm_seconds.filter(|_| self.acted) {
            Some(seconds) => match trial::hold(&self.journal.folder, seconds) {
                Ok(()) => (State::Succeeded, CONFIRMED),
                Err(cause) => return self.give_up(plan, cause, None),
            },
            None if self.acted || !self.results.is_empty() => (State::Succeeded, "every step succeeded"),
            None => (State::Unchanged, "the host was already as this plan would leave it"),
        };
        Outcome { results: std::mem::take(&mut self.results), ..Outcome::new(state, message) }
    }

    /// Rolls back, and says truly how that went.
    fn give_up(&mut self, plan: &Plan, cause: String, failure: Option<Refusal>) -> Outcome {
        let had_changed = self.acted && !self.journal.way_back().is_empty();
        let is_drift = failure.as_ref().is_some_and(|failure| failure.code == Code::Changed);
        let mut details: Vec<_> = failure.and_then(|failure| failure.extra.detail).into_iter().collect();
        self.roll_back(plan, &mut details);
        let (state, message) = match (self.left.is_empty(), had_changed) {
            (false, _) => (State::Failed, format!("{cause}; not rolled back: {}", self.left.join("; "))),
            (true, true) => (State::RolledBack, format!("{cause}; what had been done was rolled back")),
            (true, false) => {
                (if is_drift { State::Stale } else { State::Failed }, format!("{cause}; nothing was changed"))
            }
        };
        Outcome { detail: (!details.is_empty()).then(|| details.join("\n")), ..Outcome::new(state, message) }
    }

    fn advance(&mut self, plan: &Plan) -> Result<()> {
        if let Some((index, problem)) = plan.parts.iter().enumerate().find_map(|(n, it)| Some((n, it.problem.clone()?)))
        {
            self.part = index;
            // Its detail could quote the file that made the part sealed.
            return Err(problem.with_detail(""));
        }
        let repeats = self.repeats(plan)?;
        for (index, part) in plan.parts.iter().enumerate() {
            self.part = index;
            self.journal.report(&format!("step {} of {}: {}", index + 1, plan.parts.len(), part.summary));
            for step in &part.steps {
                if let Some((_, repeat)) = repeats.iter().find(|(original, _)| std::ptr::eq(*original, step)) {
                    self.journal.repeat_at_last(Reversal { part: index, step: repeat.clone() })?;
                }
                self.apply(&self.secrets.fill(index, step)?)?;
            }
        }
        Ok(())
    }

    /// The steps to repeat after a reversal: those whose service was up before the plan began.
    fn repeats<'p>(&self, plan: &'p Plan) -> Result<Vec<(&'p Step, Step)>> {
        let mut repeats = Vec::new();
        for step in plan.steps() {
            if let Step::Run(run) = step
                && run.again_after_undo
                && run.is_met_by(&self.observe(run)?)
            {
                repeats.push((step, Step::Run(run.repeated())));
            }
        }
        Ok(repeats)
    }

    /// Goes on past a step that fails, since each one reversed is one less for a person to repair.
    fn roll_back(&mut self, plan: &Plan, details: &mut Vec<String>) {
        self.reversing = true;
        for (entry, reversal) in self.journal.way_back() {
            let summary = &plan.parts[reversal.part].summary;
            self.journal.report(&format!("rolling back: {summary}"));
            match self.apply(&reversal.step) {
                Ok(()) => self.journal.reversed(entry),
                Err(failure) => {
                    self.left.push(format!("{summary} ({failure})"));
                    details.extend(failure.extra.detail);
                }
            }
        }
    }

    /// Records the way back from the step at hand.
    fn remember(&mut self, step: Step) -> Result<()> {
        if self.reversing { Ok(()) } else { self.journal.remember(Reversal { part: self.part, step }) }
    }
}
