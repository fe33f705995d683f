//! Applying one primitive step.

use std::fs;
use std::time::Duration;

use jiff::Timestamp;
use sysknife_catalogue::step::{Edit, FileStep, Run, Undo};
use sysknife_catalogue::{Command, Host, Node, Program, Refusal, Result, Rights, Step, find, text};

use super::Worker;
use crate::host::files::{self, Place};
use crate::host::program;
use crate::store::unusable;

/// Long enough for a large upgrade on a slow line.
const RUN_TIME: Duration = Duration::from_secs(4 * 3600);

impl Worker<'_> {
    pub(super) fn apply(&mut self, step: &Step) -> Result<()> {
        match step {
            Step::File(step) => self.apply_file(step),
            Step::Run(step) => self.apply_run(step),
            Step::Packages(step) => self.apply_packages(step),
            Step::Tree(step) => self.apply_tree(step),
            Step::Read(step) => {
                let result = find(&step.call.action)?.run_step(&step.call.args, &self.job.machine(step.rights))?;
                self.results.push(result);
                Ok(())
            }
        }
    }

    fn apply_file(&mut self, step: &FileStep) -> Result<()> {
        let path = &step.path;
        let failed =
            |error| Refusal::invalid(format!("{}: {error}", text::word(path)), "look at the path with file.list");
        self.job.own.refuse_inside(path)?;
        let found = files::load(path).map_err(failed)?;
        if step.after().is_some_and(|wanted| wanted.resembles(&found)) {
            return Ok(());
        }
        // Looked at again through the folder that will be written to.
        let place = Place::open(path).map_err(failed)?;
        let before = place.load().map_err(failed)?;
        if step.before.as_ref().is_some_and(|expected| !expected.resembles(&before)) {
            return Err(Refusal::changed(text::word(path)));
        }
        // A file that no preview has seen may have been planted, to pass its mode on to root's content.
        let planted =
            step.before.is_none() && matches!(step.edit, Edit::Write { .. }) && files::is_a_persons_or_set_id(&before);
        let after = step.outcome(if planted { &Node::Absent } else { &before })?;
        if after.resembles(&before) {
            return Ok(());
        }
        self.check_candidate(step, &after)?;
        // The copy is on disk before the original is gone.
        self.remember(Step::File(step.reversed(before.clone(), after.clone())))?;
        let put = place.put(&before, &after, before == Node::Absent && !matches!(step.edit, Edit::Become(_)));
        self.acted |= put.is_ok() || place.load().is_ok_and(|now| now != before);
        put.map_err(failed)
    }

    fn check_candidate(&self, step: &FileStep, after: &Node) -> Result<()> {
        let (folder, candidate) = (&self.journal.folder, self.journal.folder.path("candidate"));
        let name = candidate.to_string_lossy();
        let Some(checker) = step.checker(&name).filter(|it| self.job.machine(Rights::Root).has(it.program)) else {
            return Ok(());
        };
        folder.with_room(|| fs::write(&candidate, after.content())).map_err(|error| unusable(&candidate, &error))?;
        let verdict = self.run(&checker);
        let _ = fs::remove_file(&candidate);
        verdict.map_err(|failure| {
            let words = failure.extra.detail.unwrap_or_default().replace(&*name, &step.path);
            let error = format!("{} rejects the new {}, so the old one stays", checker.program.name(), step.path);
            Refusal::invalid(error, failure.hint).with_detail(words)
        })
    }

    fn apply_run(&mut self, step: &Run) -> Result<()> {
        if let Some((fact, value)) = &step.only_if
            && fact.observe(&self.job.machine(Rights::Root))? != *value
        {
            return Ok(());
        }
        let before = self.observe(step)?;
        if !step.always && !step.changes.is_empty() && step.is_met_by(&before) {
            return Ok(());
        }
        if step.is_check && !self.job.machine(Rights::Root).has(step.command.program) {
            return Ok(());
        }
        // If the worker is stopped while the program runs, the way back from what it aims at is on disk already.
        let aim: Vec<_> = step.changes.iter().map(|change| change.after.clone()).collect();
        let provisional = step.reversed(before.clone(), aim.clone()).filter(|_| !aim.is_empty() && !self.reversing);
        let entry = provisional.is_some().then(|| self.journal.next_entry());
        provisional.map_or(Ok(()), |reverse| self.remember(Step::Run(reverse)))?;

        let start = Timestamp::now();
        let ran = self.run_with_input(&step.command, step.input.as_deref().unwrap_or_default());
        self.acted |= !step.is_check;
        if step.undo == Undo::Impossible && ran.is_ok() {
            self.left.push(step.command.to_string());
        }
        // A program that failed may still have got halfway.
        let after = self.observe(step)?;
        if entry.is_none() || after != aim {
            let reverse = step.reversed(before, after).filter(|_| ran.is_ok() || !aim.is_empty());
            reverse.map_or(Ok(()), |reverse| self.remember(Step::Run(reverse)))?;
            entry.into_iter().for_each(|entry| self.journal.reversed(entry));
        }
        ran.map_err(|failure| match &step.unit {
            Some(unit) => self.with_journal(failure, unit, start),
            None => failure,
        })
    }

    pub(super) fn observe(&self, step: &Run) -> Result<Vec<String>> {
        step.changes.iter().map(|change| change.fact.observe(&self.job.machine(Rights::Root))).collect()
    }

    pub(super) fn run(&self, command: &Command) -> Result<()> {
        self.run_with_input(command, "")
    }

    fn run_with_input(&self, command: &Command, input: &str) -> Result<()> {
        self.await_lock_of(command.program)?;
        if command.program == Program::Sshd {
            // Its unit makes this folder and removes it again, and `sshd -t` fails without it.
            let _ = fs::create_dir("/run/sshd");
        }
        // Other programs' output could be private, and is over quickly anyway.
        let is_slow =
            [Program::AptGet, Program::Dpkg, Program::Dnf, Program::Pacman, Program::Podman].contains(&command.program);
        let report = |line: &str| {
            if is_slow {
                self.journal.report_wait(&text::clipped(line, 200))
            }
        };
        program::run(command, input, None, RUN_TIME, &report)?.text().map(drop)
    }

    /// systemctl says only that a unit failed. The service's own words are in the journal.
    fn with_journal(&self, failure: Refusal, unit: &str, since: Timestamp) -> Refusal {
        let machine = self.job.machine(Rights::Root);
        let _ = machine.query(&Program::Journalctl.with(["--sync"]));
        let entries = Program::Journalctl
            .with(["--output=cat", "--lines=20", "--quiet"])
            .option("--unit", Some(unit))
            .option("--since", Some(format!("@{}.{:06}", since.as_second(), since.subsec_microsecond())));
        let entries = machine.query(&entries).map(|output| output.stdout).unwrap_or_default();
        let detail =
            format!("{}\n{}", failure.extra.detail.as_deref().unwrap_or_default(), text::clipped(&entries, 8 << 10));
        failure.with_detail(detail.trim())
    }
}
