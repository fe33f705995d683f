//! The process that makes the changes. It outlives the client and the daemon, and reports through its step log.
//!
//! Start at `Worker::carry_out`. Each kind of step has a module of its own, and `ending` rolls back after a failure.

mod account_order;
mod checks;
mod ending;
mod file;
mod grant;
mod labels;
mod local_packages;
mod packages;
mod program;
mod run;
mod secrets;
pub mod step_log;
mod tree;
pub mod trial;

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sysknife_base::{ActionCall, Refusal, Result};
use sysknife_catalogue::checker::Faults;
use sysknife_catalogue::{Command, Part, Pinned, Plan, Remnant, Reversal, Rights, Step, find};

use self::ending::RunError;
pub use self::ending::stopped;
use self::secrets::Secrets;
use self::step_log::{Entry, EntryId, RunReport, StepLog};
use crate::caller::Credentials;
use crate::host::{Machine, OwnFiles, Reader};
use crate::store::{Folder, Origin};

/// How often the host is asked again while it settles.
const POLL: Duration = Duration::from_millis(100);

/// What a worker needs besides the proposal.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub own: OwnFiles,
    pub requester: Credentials,
    #[serde(default)]
    pub requester_confined: bool,
    pub digest: String,
    /// As the daemon knows it. In a container, its sandbox can show another than the worker sees.
    #[serde(default)]
    pub boot_id: String,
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
        let reader = Reader {
            user: &self.requester,
            is_confined: self.requester_confined,
        };
        Machine::new(&self.own, reader, rights)
    }
}

/// Carries out the plan in a transaction's folder, once.
pub fn work(folder: PathBuf) -> Result<()> {
    with_worker(Folder(folder), StepLog::claim, |worker| worker.carry_out())
}

/// Finishes for a worker that was stopped: it tidies up, and reverts a change that could still have cut access.
pub fn revert(folder: PathBuf) -> Result<()> {
    with_worker(Folder(folder), StepLog::resume, |worker| worker.take_over())
}

fn with_worker(
    folder: Folder,
    open: fn(&Folder) -> Result<StepLog>,
    task: fn(&mut Worker) -> RunReport,
) -> Result<()> {
    let job = Job::load(&folder)?;
    let (proposal, digest) = folder.proposal()?;
    if digest != job.digest {
        return Err(Refusal::changed("the stored plan"));
    }
    let plan = proposal.plan.revealed();
    let calls: &[ActionCall] = match &proposal.origin {
        Origin::Calls(calls) => calls,
        _ => &[],
    };
    let mut worker = Worker {
        job: &job,
        plan: &plan,
        calls,
        step_log: open(&folder)?,
        secrets: Secrets::new(&plan, folder.take_secrets()),
        old_faults: HashMap::new(),
        dumps: HashMap::new(),
        part: 0,
        reversing: false,
        acted: false,
        not_reversed: Vec::new(),
        remarks: Vec::new(),
        results: Vec::new(),
    };
    let mut report = task(&mut worker);
    report.detail = report.detail.map(|detail| worker.secrets.mask(&detail));
    worker.step_log.finish(&report)
}

struct Worker<'j> {
    job: &'j Job,
    plan: &'j Plan,
    /// One for each part; none for an undo, whose goal is what its steps read back.
    calls: &'j [ActionCall],
    step_log: StepLog,
    secrets: Secrets,
    /// What checkers found before the first step.
    old_faults: HashMap<Command, Faults>,
    /// The dumps that this run has made, by path.
    dumps: HashMap<String, Pinned>,
    /// The index of the part at hand.
    part: usize,
    /// Whether the steps at hand are those of a rollback.
    reversing: bool,
    /// Whether anything has been done to the host.
    acted: bool,
    /// Sentences on what should have been rolled back, and was not.
    not_reversed: Vec<String>,
    /// What the goals, though met, leave to be said.
    remarks: Vec<String>,
    results: Vec<Value>,
}

impl<'j> Worker<'j> {
    fn carry_out(&mut self) -> RunReport {
        if let Err(cause) = self.carry_out_parts() {
            return self.give_up(RunError::Step {
                number: self.part + 1,
                summary: self.plan.parts[self.part].logged_summary(),
                cause,
            });
        }
        if self.acted
            && let Some(seconds) = self.job.confirm_seconds
            && let Err(not_kept) = trial::await_confirmation(&self.step_log.folder, seconds)
        {
            return self.give_up(RunError::NotKept(not_kept));
        }
        self.success()
    }

    fn carry_out_parts(&mut self) -> Result<()> {
        let plan = self.plan;
        for (index, part) in plan.parts.iter().enumerate() {
            if let Some(problem) = &part.problem {
                self.part = index;
                // Its detail could quote the file that made the part sealed.
                return Err(problem.clone().with_detail(""));
            }
        }
        self.note_old_faults();
        let repeats = self.repeats()?;
        for (index, part) in plan.parts.iter().enumerate() {
            self.part = index;
            self.step_log.show_progress(&format!(
                "step {} of {}: {}",
                index + 1,
                plan.parts.len(),
                part.logged_summary()
            ));
            let acted_before = std::mem::take(&mut self.acted);
            let done = self.carry_out_part(part, &repeats);
            self.acted |= acted_before;
            done?;
        }
        Ok(())
    }

    fn carry_out_part(&mut self, part: &Part, repeats: &[(&Step, Step)]) -> Result<()> {
        let index = self.part;
        for step in &part.steps {
            if let Some((_, repeat)) = repeats
                .iter()
                .find(|(original, _)| std::ptr::eq(*original, step))
            {
                self.step_log.record(Entry::RepeatAtLast(Reversal {
                    part: index,
                    step: repeat.clone(),
                }))?;
            }
            self.apply(&self.secrets.fill(index, step)?)?;
        }
        if let Some(call) = self.calls.get(index) {
            self.confirm_goal(call)?;
        }
        self.remarks.extend_from_slice(&part.record.0.caveats);
        Ok(())
    }

    /// Every kind of step reads back what it has set, and fails unless the host shows it.
    fn apply(&mut self, step: &Step) -> Result<()> {
        match step {
            Step::File(step) => self.apply_file(step),
            Step::Run(step) if step.is_check => self.apply_check(step),
            Step::Run(step) => self.apply_run(step),
            Step::Packages(step) => self.apply_packages(step),
            Step::Tree(step) => self.apply_tree(step),
            Step::Program(step) => self.apply_program(step),
            Step::Grant(step) => self.apply_grant(step),
            Step::Read(step) => {
                let result = find(&step.call.action)?
                    .run_step(&step.call.args, &self.job.machine(step.rights))?;
                self.results.push(result);
                Ok(())
            }
        }
    }

    /// Asked right after the action's own steps, since a later action may rightly change the same thing again.
    fn confirm_goal(&mut self, call: &ActionCall) -> Result<()> {
        let action = find(&call.action)?;
        let deadline = Instant::now() + action.settles_within;
        loop {
            let goal = action.goal(&call.args, &self.host())?;
            if !goal.is_unmet() || Instant::now() >= deadline {
                self.remarks.extend(goal.require(self.acted)?);
                return Ok(());
            }
            std::thread::sleep(POLL);
        }
    }

    /// The steps to repeat after a reversal: those whose service was up before the plan began.
    fn repeats(&self) -> Result<Vec<(&'j Step, Step)>> {
        let mut repeats = Vec::new();
        for step in self.plan.steps() {
            if let Step::Run(run) = step
                && run.again_after_undo
                && run.is_met_by(&self.observe(run)?)
            {
                repeats.push((step, Step::Run(run.repeated())));
            }
        }
        Ok(repeats)
    }

    /// The transaction's folder is in `transactions` there.
    fn state_folder(&self) -> PathBuf {
        self.step_log
            .folder
            .0
            .ancestors()
            .nth(2)
            .expect("it has two parents")
            .into()
    }

    fn host(&self) -> Machine<'j> {
        self.job.machine(Rights::Root)
    }

    /// Records the way back from the step at hand. A rollback records none.
    fn remember(&mut self, step: Step) -> Result<Option<EntryId>> {
        self.record_unless_reversing(Entry::Reverse(Reversal {
            part: self.part,
            step,
        }))
    }

    /// Records, before the step at hand begins, what it may leave.
    fn may_leave(&mut self, what: String, is_irreversible: bool) -> Result<Option<EntryId>> {
        self.record_unless_reversing(Entry::Remains(Remnant {
            part: self.part,
            what,
            is_irreversible,
        }))
    }

    fn record_unless_reversing(&mut self, entry: Entry) -> Result<Option<EntryId>> {
        if self.reversing {
            Ok(None)
        } else {
            self.step_log.record(entry).map(Some)
        }
    }

    fn settle(&mut self, ids: impl IntoIterator<Item = EntryId>) {
        for id in ids {
            self.step_log.settle(id);
        }
    }
}
