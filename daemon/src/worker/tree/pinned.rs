//! Copying large files, making dumps, and handing a file to a program.

use std::fs::{self, File};
use std::io;

use rustix::process::{getegid, geteuid};
use sysknife_base::{Refusal, Result, text};
use sysknife_catalogue::step::tree::{Replacement, TreeStep, Work};
use sysknife_catalogue::step::{InputFile, Run};
use sysknife_catalogue::{Command, Fact, Meta, Pinned, Step};

use super::{Worker, changed, unless_missing};
use crate::host::files::{self, Place, Provenance};
use crate::host::{pinned, program, tree};
use crate::worker::run::RUN_TIME;
use crate::worker::step_log::Entry;

impl Worker<'_> {
    pub(super) fn replace(&mut self, path: &str, step: &Replacement) -> io::Result<()> {
        let found = self.pin(path)?;
        if Pinned::alike(found.as_ref(), step.new.as_ref()) {
            return Ok(());
        }
        if !Pinned::alike(found.as_ref(), step.old.as_ref()) {
            return Err(changed(path));
        }
        let Some(new) = &step.new else {
            return self.delete_copy(path, step.original.as_ref());
        };
        if step.restores {
            unless_missing(File::open(&new.path), path)?;
        }
        let provenance = match &found {
            _ if step.restores => Provenance::Restored,
            Some(_) => Provenance::Edited,
            None => Provenance::New,
        };
        let mut way_back = None;
        if !self.reversing {
            let kept = found.map(|old| self.keep_copy(&old, "file")).transpose()?;
            let reverse = Step::Tree(reverse(path, new, kept, None));
            way_back = self.remember(reverse).map_err(io::Error::other)?;
        }
        let scratch = self.scratch_name(path);
        let put = Place::open(path).and_then(|place| {
            place.put_file(&new.meta, provenance, &scratch, |copy| {
                pinned::copy(new, copy)
            })
        });
        let now = self.pin(path)?;
        if Pinned::alike(now.as_ref(), step.old.as_ref()) {
            self.settle(way_back);
        } else {
            self.acted = true;
        }
        put?;
        if Pinned::alike(now.as_ref(), Some(new)) {
            return Ok(());
        }
        Err(io::Error::other(
            "it does not read back with the content, owner and mode that it was given",
        ))
    }

    /// Deletes a file that a step made, unless it is a dump that may be the only copy of its `original`.
    fn delete_copy(&mut self, path: &str, original: Option<&Fact>) -> io::Result<()> {
        if let Some(original) = original
            && !self.is_unharmed(original)?
        {
            let remark = format!("{} stays, since it may be the only copy", text::word(path));
            if self.reversing {
                self.not_reversed
                    .push(self.plan.parts[self.part].sentence(&remark));
            } else {
                self.remarks.push(remark);
            }
            return Ok(());
        }
        if let (_, Some((spot, _))) = self.survey(path, false)? {
            spot.remove(false)?;
            self.acted = true;
        }
        Ok(())
    }

    /// Whether `original` exists, and the plan has done nothing that could not be taken back.
    fn is_unharmed(&self, original: &Fact) -> io::Result<bool> {
        let remnants = self.step_log.entries.remnants().unwrap_or_default();
        let state = original.observe(&self.host()).map_err(io::Error::other)?;
        Ok(state != original.absent()
            && self.not_reversed.is_empty()
            && !remnants.iter().any(|remnant| remnant.is_irreversible))
    }

    pub(super) fn dump(
        &mut self,
        path: &str,
        command: &Command,
        original: &Fact,
    ) -> io::Result<()> {
        if self.survey(path, false)?.1.is_some() {
            return Err(changed(path));
        }
        let meta = Meta::new(0o600, files::owner(geteuid().as_raw(), getegid().as_raw()));
        let scratch = self.scratch_name(path);
        let mut made = None;
        Place::open(path)?.put_file(&meta, Provenance::Edited, &scratch, |file| {
            capture(command, file)?;
            made = Some(pinned::pin(path, file)?);
            Ok(())
        })?;
        self.acted = true;
        let mut made = made.ok_or_else(|| changed(path))?;
        made.meta = meta;
        self.remember_tree(reverse(path, &made, None, Some(original.clone())))?;
        self.remarks.push(format!("{} is {made}", text::word(path)));
        self.dumps.insert(path.into(), made);
        Ok(())
    }

    /// Runs `command` on a copy of `input` that nobody else can change.
    pub(in crate::worker) fn run_on_file(
        &self,
        command: &Command,
        input: &InputFile,
    ) -> Result<()> {
        let expected = match input {
            InputFile::Pinned(file) => file,
            InputFile::Dumped(path) => self
                .dumps
                .get(path)
                .ok_or_else(|| Refusal::changed(text::word(path)))?,
        };
        let open = || {
            let copy = self.keep_copy(expected, "input")?.path;
            let file = File::open(&copy)?;
            fs::remove_file(copy).map(|()| file)
        };
        let file = open().map_err(|error| tree::error(&expected.path, error))?;
        let mut output = program::run_on(command, || Ok(file), None, RUN_TIME, &|_| {})?;
        // Below its complaint a program quotes its input, which the requester may not be allowed to read.
        let complaints = output
            .stderr
            .lines()
            .filter(|line| line.to_lowercase().contains("error:"));
        output.stderr = complaints.collect::<Vec<_>>().join("\n");
        output.stdout.clear();
        output.text().map(drop)
    }

    /// `step` with the backup made that its undo needs, if it needs one.
    pub(in crate::worker) fn with_backup(&self, step: &Run) -> Result<Run> {
        let mut step = step.clone();
        if let Some(backup) = &step.extra.backup {
            let make = || {
                let path = real(&self.keep("backup", |file| capture(backup, file))?)?;
                pinned::pin(&path, &pinned::open(&path)?)
            };
            step.extra.kept =
                Some(make().map_err(|error| tree::error("the copy for undo", error))?);
        }
        Ok(step)
    }

    /// Copies `file` into the transaction's folder, and describes the copy.
    pub(in crate::worker) fn keep_copy(&self, file: &Pinned, ending: &str) -> io::Result<Pinned> {
        let path = self.keep(ending, |copy| pinned::copy(file, copy))?;
        Ok(Pinned {
            path: real(&path)?,
            ..file.clone()
        })
    }

    fn pin(&self, path: &str) -> io::Result<Option<Pinned>> {
        if self.survey(path, false)?.1.is_none() {
            return Ok(None);
        }
        pinned::pin(path, &pinned::open(path)?).map(Some)
    }

    /// An unused name in the folder of `path`. Whatever is left under it is removed when the run ends.
    fn scratch_name(&mut self, path: &str) -> String {
        let name = files::temporary_name();
        self.step_log
            .note(Entry::Scratch(files::beside(path, &name)));
        name
    }
}

/// The step that takes `made` away from `path` again, and puts `kept` there.
fn reverse(path: &str, made: &Pinned, kept: Option<Pinned>, original: Option<Fact>) -> TreeStep {
    let replacement = Replacement {
        old: Some(made.clone()),
        new: kept,
        restores: true,
        original,
    };
    TreeStep::new(path, Work::Replace(Box::new(replacement)))
}

/// Writes what `command` prints to `file`.
fn capture(command: &Command, file: &File) -> io::Result<()> {
    let nothing = || File::open("/dev/null");
    program::run_between(
        command,
        nothing,
        Some(file.try_clone()?),
        None,
        RUN_TIME,
        &|_| {},
    )
    .and_then(|output| output.text())
    .map(drop)
    .map_err(io::Error::other)
}

/// The state folder may be reached through a link.
fn real(kept: &str) -> io::Result<String> {
    Ok(fs::canonicalize(kept)?.to_string_lossy().into_owned())
}
