//! Applying a file step.

use std::mem::discriminant;

use sysknife_base::{Refusal, Result, text};
use sysknife_catalogue::step::{Edit, FileStep};
use sysknife_catalogue::{Node, Step};

use super::Worker;
use super::step_log::Entry;
use crate::host::files::{self, Place, Provenance};

impl Worker<'_> {
    pub(super) fn apply_file(&mut self, step: &FileStep) -> Result<()> {
        let path = &step.path;
        let failed = |error| {
            Refusal::invalid(
                format!("{}: {error}", text::word(path)),
                "look at the path with file.list",
            )
        };
        self.job.own.refuse_inside(path)?;
        let found = files::load(path).map_err(failed)?;
        if step.after().is_some_and(|wanted| wanted.resembles(&found)) {
            return Ok(());
        }
        // Looked at again through the folder that will be written to.
        let place = Place::open(path).map_err(failed)?;
        let before = place.load().map_err(failed)?;
        if step
            .before
            .as_ref()
            .is_some_and(|expected| !expected.resembles(&before))
        {
            return Err(Refusal::changed(text::word(path)));
        }
        // A file that no preview has seen may have been planted, to pass its mode on to root's content.
        let planted = step.before.is_none()
            && matches!(step.edit, Edit::Write { .. })
            && files::is_a_persons_or_set_id(&before);
        let after = step.outcome(if planted { &Node::Absent } else { &before })?;
        if after.resembles(&before) {
            return Ok(());
        }
        self.check_candidate(step, &before, &after)?;

        let scratch = files::temporary_name();
        self.step_log
            .note(Entry::Scratch(files::beside(path, &scratch)));
        // The copy is on disk before the original is gone.
        let way_back = self.remember(Step::File(step.reversed(before.clone(), after.clone())))?;
        let provenance = match (&step.edit, &before) {
            (Edit::Become(_), _) => Provenance::Restored,
            (_, Node::Absent) => Provenance::New,
            _ => Provenance::Edited,
        };
        let put = place.put(&before, &after, provenance, &scratch);
        let now = place.load().map_err(failed)?;
        self.acted |= now != before;
        if now == before {
            self.settle(way_back);
        }
        put.map_err(failed)?;
        if now.resembles(&after) {
            let is_new = after != Node::Absent && discriminant(&before) != discriminant(&after);
            return if is_new { self.label_new(path) } else { Ok(()) };
        }
        // The way back must start from what is really there.
        if now != before {
            self.remember(Step::File(step.reversed(before, now.clone())))?;
            self.settle(way_back);
        }
        Err(Refusal::invalid(
            format!(
                "{} was to be {after}, and reads back as {now}",
                text::word(path)
            ),
            "its file system may not store owners and modes, or another program rewrites it",
        ))
    }
}
