//! Applying a step that runs a program.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use sysknife_base::{Refusal, Result, text};
use sysknife_catalogue::privacy::Mask;
use sysknife_catalogue::step::unit_start::{self, Started};
use sysknife_catalogue::step::{Run, Undo};
use sysknife_catalogue::systemd::Unit;
use sysknife_catalogue::{Command, Host, Output, Program, Step};

use super::step_log::EntryId;
use super::{POLL, Worker, account_order};
use crate::host::program;

/// Long enough for a large upgrade on a slow line.
pub(super) const RUN_TIME: Duration = Duration::from_secs(4 * 3600);
/// Some programs return a moment before their effect shows, as when a process that was killed has yet to end.
const SETTLE_TIME: Duration = Duration::from_secs(10);

impl Worker<'_> {
    pub(super) fn apply_run(&mut self, step: &Run) -> Result<()> {
        self.run_if_needed(step)?;
        self.restore_places(step)
    }

    fn run_if_needed(&mut self, step: &Run) -> Result<()> {
        if let Some((fact, value)) = &step.only_if
            && fact.observe(&self.host())? != *value
        {
            return Ok(());
        }
        let before = self.observe(step)?;
        if !step.always && !step.changes.is_empty() && step.is_met_by(&before) {
            return Ok(());
        }
        self.await_lock_of(step.command.program)?;
        let step = &account_order::with_places(self.with_backup(step)?)?;

        // Whatever happens from here on, a kill included, the attempt and the way back from its aim are on disk.
        let aim: Vec<_> = step
            .changes
            .iter()
            .map(|change| change.after.clone())
            .collect();
        let attempt = self.record_attempt(step)?;
        let provisional = self.remember_all(step.way_back(&before, &aim))?;

        let start = Timestamp::now();
        self.acted = true;
        let ran = match (step.ufw_place(), &step.input_file) {
            (Some(place), _) => place.restore(&self.host(), &|command| self.run(command)),
            (None, Some(file)) => self.run_on_file(&step.command, file),
            (None, None) => {
                self.run_with_input(&step.command, step.input.as_deref().unwrap_or_default())
            }
        };
        let confirmed = ran.and_then(|()| self.confirm(step));

        // A program that failed may still have got halfway.
        let after = self.observe(step)?;
        if after != aim {
            let way_back = match unit_start::unit_of(step) {
                // Between two tries of systemd's, a unit in a crash loop looks as if it had never been started.
                Some(_) => step
                    .way_back(&before, &aim)
                    .into_iter()
                    .map(Run::unconditional)
                    .collect(),
                None => step.way_back(&before, &after),
            };
            self.remember_all(way_back)?;
            self.settle(provisional);
        }
        self.conclude(step, &confirmed, attempt)?;
        confirmed.map(drop).map_err(|failure| match &step.unit {
            Some(unit) => self.with_journal(failure, unit, start),
            None => failure,
        })
    }

    fn record_attempt(&mut self, step: &Run) -> Result<Option<EntryId>> {
        let program = step.command.program.name();
        let what = match (step.leaves(), unit_start::unit_of(step)) {
            (_, Some(unit)) => unit_start::leaves(unit),
            (Some(loss), None) => {
                format!("{program} was started and may have taken effect, in which case {loss}")
            }
            (None, None) => format!("{program} was started, and may have done part of its work"),
        };
        self.may_leave(what, step.undo == Undo::Impossible)
    }

    /// Replaces the record of the attempt by what is now known to remain of it.
    fn conclude(
        &mut self,
        step: &Run,
        confirmed: &Result<Option<Started>>,
        attempt: Option<EntryId>,
    ) -> Result<()> {
        let unit = unit_start::unit_of(step);
        match (confirmed, unit) {
            (Ok(Some(Started::Finished)), Some(unit)) => {
                self.may_leave(
                    format!("{unit} ran to its end, and what it did stays"),
                    true,
                )?;
            }
            (Ok(_), _) => {
                if let Some(what) = step.leaves() {
                    self.may_leave(what, step.undo == Undo::Impossible)?;
                }
            }
            // The facts, which were read back, cover all that such a program does.
            (Err(_), None)
                if !step.changes.is_empty() && !step.opaque && step.leaves().is_none() => {}
            (Err(_), _) => return Ok(()),
        }
        self.settle(attempt);
        Ok(())
    }

    /// Fails unless the host shows what the program has reported as done. Says how a unit's start went.
    fn confirm(&self, step: &Run) -> Result<Option<Started>> {
        if let Some(unit) = unit_start::unit_of(step) {
            return unit_start::observe(&self.host(), unit).map(Some);
        }
        let deadline = Instant::now() + SETTLE_TIME;
        for change in &step.changes {
            while change.fact.observe(&self.host())? != change.after {
                if Instant::now() >= deadline {
                    let program = step.command.program.name();
                    let label = &change.fact.label;
                    let found = change.fact.observe(&self.host())?;
                    return Err(Refusal::invalid(
                        format!("{program} reported success, but {label} is not as it should be"),
                        "something on the host overrides the change; `detail` says what was found",
                    )
                    .with_detail(format!("{label}: {found}, instead of {}", change.after)));
                }
                std::thread::sleep(POLL);
            }
        }
        Ok(None)
    }

    /// `steps` are in the order in which they are to run.
    fn remember_all(&mut self, steps: Vec<Run>) -> Result<Vec<EntryId>> {
        let mut ids = Vec::new();
        for step in steps.into_iter().rev() {
            ids.extend(self.remember(Step::Run(step))?);
        }
        Ok(ids)
    }

    pub(super) fn observe(&self, step: &Run) -> Result<Vec<String>> {
        step.changes
            .iter()
            .map(|change| change.fact.observe(&self.host()))
            .collect()
    }

    pub(super) fn run(&self, command: &Command) -> Result<()> {
        self.run_with_input(command, "")
    }

    fn run_with_input(&self, command: &Command, input: &str) -> Result<()> {
        self.start(command, input)?.text().map(drop)
    }

    /// Runs `command` to its end. A non-zero exit status is an answer, not an error.
    pub(super) fn start(&self, command: &Command, input: &str) -> Result<Output> {
        self.await_lock_of(command.program)?;
        // Other programs' output could be private, and is over quickly anyway.
        let is_slow = [
            Program::AptGet,
            Program::Dpkg,
            Program::Dnf,
            Program::Dnf5,
            Program::Pacman,
            Program::Podman,
        ]
        .contains(&command.program);
        let report = |line: &str| {
            if is_slow {
                self.step_log
                    .show_wait(&text::clipped(&Mask::default().apply(line), 200))
            }
        };
        program::run(command, input, None, RUN_TIME, &report)
    }

    /// systemctl says only that a unit failed. The service's own words are in systemd's journal.
    fn with_journal(&self, failure: Refusal, unit: &str, since: Timestamp) -> Refusal {
        let host = self.host();
        let _ = host.query(&Program::Journalctl.with(["--sync"]));
        let entries = Program::Journalctl
            .with(["--output=cat", "--lines=20", "--quiet"])
            .option("--unit", Some(unit))
            .option(
                "--since",
                Some(format!(
                    "@{}.{:06}",
                    since.as_second(),
                    since.subsec_microsecond()
                )),
            );
        let entries = host
            .query(&entries)
            .map(|output| output.stdout)
            .unwrap_or_default();
        let entries = text::clipped(&without_environment(&host, unit, &entries), 8 << 10);
        let detail = format!(
            "{}\n{entries}",
            failure.extra.detail.as_deref().unwrap_or_default()
        );
        failure.with_detail(detail.trim())
    }
}

/// A service that fails may well print its environment, which the requester cannot read.
fn without_environment(host: &dyn Host, unit: &str, output: &str) -> String {
    let Ok(report) = Unit::show(host, unit) else {
        return String::new();
    };
    let paths = report
        .all("EnvironmentFiles")
        .filter_map(|file| file.split(" (").next());
    let files: Vec<_> = paths.filter_map(|path| host.text(path).ok()).collect();
    let values = files
        .iter()
        .flat_map(|file| file.lines())
        .filter_map(|line| line.split_once('='));
    Mask::of_values(values.map(|(_, value)| value.trim().trim_matches(['"', '\''])))
        .apply_to_output(output)
}
