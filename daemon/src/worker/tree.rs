//! Applying a tree step.

mod acl;
mod archive;
mod permissions;
mod pinned;

use std::fs::File;
use std::io;

use sysknife_base::{Refusal, Result, text};
use sysknife_catalogue::Step;
use sysknife_catalogue::step::tree::{TreeStep, Work};
use sysknife_catalogue::tree::{Stale, Tree};

use super::Worker;
use super::step_log::Entry;
use crate::host::files;
use crate::host::tree::{self, Held, Spot};
use crate::random;

/// How often a tree that another program keeps changing is gone through.
const PASSES: usize = 3;

impl Worker<'_> {
    pub(super) fn apply_tree(&mut self, step: &TreeStep) -> Result<()> {
        if !step.has_effect() {
            return Ok(());
        }
        let attempt = match Step::Tree(step.clone()).leaves() {
            Some(loss) => self.may_leave(loss, true)?,
            None => None,
        };
        let acted_before = std::mem::take(&mut self.acted);
        let outcome = self.work_on_tree(step).and_then(|()| self.read_back(step));
        if !self.acted {
            self.settle(attempt);
        }
        let has_acted = self.acted;
        self.acted |= acted_before;
        outcome.map_err(|error| tree::error(&step.path, error))?;
        if has_acted {
            self.label_tree(step)
        } else {
            Ok(())
        }
    }

    fn label_tree(&self, step: &TreeStep) -> Result<()> {
        match &step.work {
            Work::Rename { to } => self.label_moved(to),
            Work::Pack { archive } => self.label_new(archive),
            Work::Unpack { .. } | Work::Dump { .. } => self.label_new(&step.path),
            Work::Replace(file) if file.old.is_none() && file.new.is_some() => {
                self.label_new(&step.path)
            }
            _ => Ok(()),
        }
    }

    fn work_on_tree(&mut self, step: &TreeStep) -> io::Result<()> {
        let path = &step.path;
        match &step.work {
            Work::Permit { .. } => self.permit(step),
            Work::Restore { kept } => self.restore(path, kept),
            Work::ChangeAcls { change, deep } => self.change_acls(path, change, *deep),
            Work::RestoreAcls { kept } => self.restore_acls(path, kept),
            Work::Delete { keep_copy } => self.delete(path, *keep_copy),
            Work::Withdraw { contents, .. } => self.withdraw(path, *contents),
            Work::Undelete { kept, contents } => self.undelete(path, kept, *contents),
            Work::Prune(stale) => self.prune(path, stale),
            Work::Discard | Work::Truncate => self.lose_file(step),
            Work::Rename { to } => self.rename(path, to),
            Work::Pack { archive } => self.pack(path, archive),
            Work::DropArchive { source, contents } => self.drop_archive(step, source, *contents),
            Work::Unpack { .. } => self.unpack(step),
            Work::Replace(replacement) => self.replace(path, replacement),
            Work::Dump { command, original } => self.dump(path, command, original),
        }
    }

    /// Looks at the path afresh. What goes entry by entry is read back by a further pass.
    fn read_back(&self, step: &TreeStep) -> io::Result<()> {
        let exists = |path| Ok::<_, io::Error>(self.survey(path, false)?.1.is_some());
        let (path, wanted) = match &step.work {
            Work::Delete { .. } | Work::Withdraw { .. } => (&step.path, false),
            Work::Undelete { .. } | Work::Unpack { .. } => (&step.path, true),
            Work::Rename { to: path } | Work::Pack { archive: path } => (path, true),
            _ => return Ok(()),
        };
        if exists(path)? == wanted {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "another program has {} it again",
            if wanted { "removed" } else { "made" }
        )))
    }

    /// An unused name beside `spot`, which is at `path`. Whatever is left under it is removed when the run ends.
    fn scratch_beside(&mut self, spot: &Spot, path: &str) -> io::Result<Spot> {
        let name = files::temporary_name();
        self.step_log
            .note(Entry::Scratch(files::beside(path, &name)));
        spot.folder.spot(name)
    }

    fn delete(&mut self, path: &str, keep_copy: bool) -> io::Result<()> {
        let (tree, Some((spot, top))) = self.survey(path, true)? else {
            return Ok(());
        };
        if !top.found.is_dir() || tree.is_mount_point || !tree.mounts.is_empty() {
            return Err(changed(path));
        }
        tree.refuse_locked(&tree.items).map_err(io::Error::other)?;
        if keep_copy && !self.reversing {
            let kept = self.keep_tree(&tree, &top)?;
            self.remember_tree(TreeStep::new(
                path,
                Work::Undelete {
                    kept,
                    contents: tree.contents(),
                },
            ))?;
        }
        self.acted = true;
        // Out of the way first, so that the copy can be put back even if this stops halfway. That may need space, and
        // overlay file systems refuse it.
        let aside = self.scratch_beside(&spot, path)?;
        if keep_copy && spot.rename(&aside).is_ok() {
            aside.remove_tree(&top)?;
        } else {
            spot.remove_tree(&top)?;
        }
        spot.folder.sync()
    }

    fn withdraw(&mut self, path: &str, contents: u64) -> io::Result<()> {
        // If a later step could not be rolled back, the tree may hold the only copy of what that step moved there.
        let (tree, found) = self.survey(path, true)?;
        if found.is_some() && !self.not_reversed.is_empty() && tree.contents() != contents {
            return Err(changed(path));
        }
        self.delete(path, false)
    }

    fn prune(&mut self, path: &str, stale: &Stale) -> io::Result<()> {
        for pass in 0..=PASSES {
            let (tree, Some((_, top))) = self.survey(path, true)? else {
                break;
            };
            let selected: Vec<_> = tree
                .items
                .iter()
                .filter(|item| stale.selects(item))
                .collect();
            if selected.is_empty() || pass == PASSES {
                self.remark_on_missed(selected.len(), path);
                break;
            }
            for item in selected {
                // It may have been written to since the survey.
                if let Some((spot, _)) = top
                    .locate(&item.name)?
                    .filter(|(_, entry)| stale.selects(&entry.item()))
                {
                    spot.remove(false)?;
                    self.acted = true;
                }
            }
        }
        Ok(())
    }

    fn remark_on_missed(&mut self, count: usize, path: &str) {
        if count > 0 {
            let place = text::word(path);
            self.remarks.push(format!(
                "another program keeps changing {place}, where {count} entries were missed"
            ));
        }
    }

    /// Writes nothing, so it works on a full disk.
    fn lose_file(&mut self, step: &TreeStep) -> io::Result<()> {
        let (_, Some((spot, file))) = self.survey(&step.path, false)? else {
            return Ok(());
        };
        let item = file.item();
        if !file.found.is_file() || step.pin.is_some_and(|inode| inode != item.inode) {
            return Err(changed(&step.path));
        }
        match step.work {
            Work::Discard => spot.remove(false)?,
            _ if !spot.is_only_name_of(&file)? => return Err(changed(&step.path)),
            _ if item.bytes == 0 => return Ok(()),
            _ => File::options().write(true).open(file.path())?.set_len(0)?,
        }
        self.acted = true;
        Ok(())
    }

    fn rename(&mut self, from: &str, to: &str) -> io::Result<()> {
        let source = self.survey(from, true)?.1;
        let target = self.survey(to, false)?.1;
        let source = match (source, target) {
            // As on the way back from a move that failed.
            (None, Some(_)) => return Ok(()),
            (Some((source, _)), None) => source,
            (None, None) => return Err(changed(from)),
            (Some(_), Some(_)) => return Err(changed(to)),
        };
        let target = Spot::open(to)?;
        self.remember_tree(TreeStep::new(to, Work::Rename { to: from.into() }))?;
        source.rename(&target)?;
        self.acted = true;
        target.folder.sync()
    }

    /// Every path that a tree step works on goes through here.
    fn survey(&self, path: &str, deep: bool) -> io::Result<(Tree, Option<(Spot, Held)>)> {
        let own = &self.job.own;
        own.refuse_inside(path)
            .and_then(|()| own.refuse_above(path))
            .map_err(io::Error::other)?;
        tree::survey(path, deep, &own.identities())
    }

    fn remember_tree(&mut self, step: TreeStep) -> io::Result<()> {
        self.remember(Step::Tree(step))
            .map(drop)
            .map_err(io::Error::other)
    }

    /// Has `fill` write a new file in the transaction's folder, and returns its path once it is on disk.
    pub(super) fn keep(
        &self,
        ending: &str,
        fill: impl FnOnce(&File) -> io::Result<()>,
    ) -> io::Result<String> {
        let path = self
            .step_log
            .folder
            .path(&format!("kept-{}.{ending}", random::token(12)));
        let file = crate::store::private_file()
            .write(true)
            .create_new(true)
            .open(&path)?;
        let written = fill(&file).and_then(|()| file.sync_all());
        written.inspect_err(|_| drop(std::fs::remove_file(&path)))?;
        File::open(&self.step_log.folder.0)?.sync_all()?;
        Ok(path.to_string_lossy().into())
    }
}

fn changed(path: &str) -> io::Error {
    io::Error::other(Refusal::changed(text::word(path)))
}

fn unless_missing<T>(kept: io::Result<T>, path: &str) -> io::Result<T> {
    tree::unless_gone(kept)?.ok_or_else(|| io::Error::other(sysknife_catalogue::copy_gone(path)))
}
