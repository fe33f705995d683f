//! Running checkers. A host may have had a fault for years, so a change answers only for those that it adds.

use std::fs;

use sysknife_base::{Refusal, Result};
use sysknife_catalogue::checker::Faults;
use sysknife_catalogue::step::{FileStep, Run};
use sysknife_catalogue::{Host, Node, Output, Step};

use super::Worker;
use crate::store::unusable;

impl Worker<'_> {
    /// Runs the plan's checks once before any step. One that cannot run yet has no old faults.
    pub(super) fn note_old_faults(&mut self) {
        for step in self.plan.steps() {
            if let Step::Run(check) = step
                && check.extra.0.only_new_faults
                && let Ok(output) = self.start(&check.command, "")
            {
                self.old_faults
                    .insert(check.command.clone(), Faults::of(&output, ""));
            }
        }
    }

    pub(super) fn apply_check(&mut self, check: &Run) -> Result<()> {
        if !self.host().has(check.command.program) {
            return Ok(());
        }
        let output = self.start(&check.command, "")?;
        if !output.succeeded()
            && check.extra.0.only_new_faults
            && let Some(old) = self.old_faults.get(&check.command)
            && !Faults::of(&output, "").adds_to(old)
        {
            self.remarks.push(format!(
                "{} still finds the faults that it found before",
                check.command.program.name()
            ));
            return Ok(());
        }
        output.text().map(drop)
    }

    /// For a file that is live as soon as it is in place.
    pub(super) fn check_candidate(
        &mut self,
        step: &FileStep,
        before: &Node,
        after: &Node,
    ) -> Result<()> {
        let Some((output, faults)) = self.judge(step, after)? else {
            return Ok(());
        };
        if faults.is_empty() {
            return Ok(());
        }
        let checker = output.program.name();
        if self
            .judge(step, before)?
            .is_some_and(|(_, old)| !faults.adds_to(&old))
        {
            self.remarks.push(format!(
                "{checker} still finds the faults in {} that it found before",
                step.path
            ));
            return Ok(());
        }
        let failure = output
            .text()
            .expect_err("a checker that succeeds finds no fault");
        let error = format!(
            "{checker} rejects the new {}, so the old one stays",
            step.path
        );
        Err(Refusal::invalid(error, failure.hint)
            .with_detail(failure.extra.detail.unwrap_or_default()))
    }

    /// What the path's checker, if it has one, says of `node`.
    fn judge(&self, step: &FileStep, node: &Node) -> Result<Option<(Output, Faults)>> {
        let folder = &self.step_log.folder;
        let candidate = folder.path("candidate");
        let name = candidate.to_string_lossy();
        let Some(checker) = step
            .checker(&name)
            .filter(|checker| self.host().has(checker.program))
        else {
            return Ok(None);
        };
        folder
            .with_room(|| fs::write(&candidate, node.content()))
            .map_err(|error| unusable(&candidate, &error))?;
        let output = self.start(&checker, "");
        let _ = fs::remove_file(&candidate);

        let mut output = output?;
        output.stdout = output.stdout.replace(&*name, &step.path);
        output.stderr = output.stderr.replace(&*name, &step.path);
        let faults = Faults::of(&output, &String::from_utf8_lossy(node.content()));
        Ok(Some((output, faults)))
    }
}
