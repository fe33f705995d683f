//! Deleting trees and large files.

use super::{
    Draft, caveat, largest, missing, mounts_left, refuse_mounts, refuse_settings, require_kind,
    sample, tally,
};
use crate::AsPlanned;
use crate::path_risk::Effect;
use crate::step::tree::{TreeStep, Work};
use crate::text::{size, word};
use crate::tree::{MAX_KEPT_BYTES, Stale, Tree};
use crate::{EntryKind, Refusal, Result, Risk};

impl Draft<'_> {
    /// Deletes a folder with all that is in it.
    pub fn delete_tree(&mut self, path: &str, keep_copy: bool) -> Result<()> {
        let tree = self.survey(path, true)?;
        require_kind(
            &tree,
            EntryKind::Directory,
            "use file.delete or file.discard",
        )?;
        if keep_copy && tree.bytes() > MAX_KEPT_BYTES {
            return Err(Refusal::limit(
                format!(
                    "{} is over the {} MiB that are kept for undo",
                    word(&tree.path),
                    MAX_KEPT_BYTES >> 20
                ),
                "set `discard` to delete it for good, perhaps after archive.create",
            ));
        }
        self.remove(&tree, TreeStep::new(&tree.path, Work::Delete { keep_copy }))
    }

    /// Deletes for good the files below `path` that fit `pattern` and are older than `days`.
    pub fn prune(&mut self, path: &str, pattern: &str, days: u32) -> Result<()> {
        let tree = self.survey(path, true)?;
        refuse_settings(&tree.path)?;
        require_kind(
            &tree,
            EntryKind::Directory,
            "use file.discard, or name the folder",
        )?;
        let may_differ = self.may_differ(&tree.path);
        if tree.top().is_none() && !may_differ {
            return Err(missing(&tree.path));
        }
        let stale = Stale {
            pattern: pattern.into(),
            before: AsPlanned(tree.surveyed - i64::from(days) * 86_400),
        };
        let files: Vec<_> = tree
            .items
            .iter()
            .filter(|item| stale.selects(item))
            .collect();
        tree.refuse_locked(files.iter().copied())?;
        let pattern = word(pattern);
        let place = word(&tree.path);
        let count = tally(files.iter().copied());
        let mut lines = vec![format!(
            "Delete the files named {pattern} below {place}, older than {days} days: {count}"
        )];
        lines.extend(largest(&tree, files.iter().copied()));
        lines.extend(mounts_left(&tree));
        lines.extend(caveat(may_differ));
        self.weigh(
            Effect::Removal,
            files.iter().map(|item| tree.path_of(&item.name)),
        );
        for item in &files {
            self.leave_absent(tree.path_of(&item.name));
        }
        let pending = may_differ || !files.is_empty();
        self.add_tree(
            TreeStep {
                pending,
                ..TreeStep::new(&tree.path, Work::Prune(stale))
            },
            lines,
        )
    }

    /// Deletes a file of any size, and keeps no copy.
    pub fn discard(&mut self, path: &str) -> Result<()> {
        let file = self.large_file(path)?;
        let step = TreeStep::new(&file.path, Work::Discard);
        if file.top().is_none() && !self.may_differ(&file.path) {
            return self.add_idle(step);
        }
        if file.top().is_some_and(|top| top.is_shared) {
            self.note("It has other hard links, so this frees no space.");
        }
        self.lose(&file, "Delete", step)
    }

    /// Empties a file of any size, and keeps no copy.
    pub fn truncate(&mut self, path: &str) -> Result<()> {
        let file = self.large_file(path)?;
        let step = TreeStep::new(&file.path, Work::Truncate);
        let may_differ = self.may_differ(&file.path);
        match file.top() {
            Some(top) if top.is_shared => Err(Refusal::invalid(
                format!(
                    "{} has other hard links, which would be emptied too",
                    word(&file.path)
                ),
                "delete this name with file.discard",
            )),
            None if !may_differ => Err(missing(&file.path)),
            Some(top) if top.bytes == 0 && !may_differ => self.add_idle(step),
            _ => self.lose(&file, "Empty", step),
        }
    }

    pub(super) fn replay_withdraw(
        &mut self,
        step: &TreeStep,
        contents: u64,
        made: i64,
    ) -> Result<()> {
        let tree = self.survey(&step.path, true)?;
        if tree.top().is_some() && tree.contents() != contents && !self.is_touched(&tree.path) {
            let newer: Vec<_> = tree
                .items
                .iter()
                .filter(|item| item.modified.0 >= made)
                .collect();
            let lines = sample(
                newer
                    .iter()
                    .map(|item| format!("{} was modified", word(&tree.path_of(&item.name)))),
            );
            return Err(Refusal::changed(word(&tree.path)).with_detail(lines.join("\n")));
        }
        let keep_copy = tree.bytes() <= MAX_KEPT_BYTES;
        self.remove(&tree, TreeStep::new(&tree.path, Work::Delete { keep_copy }))
    }

    pub(super) fn replay_undelete(
        &mut self,
        step: &TreeStep,
        kept: &str,
        contents: u64,
    ) -> Result<()> {
        let tree = self.survey(&step.path, true)?;
        if tree.top().is_some() && !self.is_touched(&tree.path) {
            if tree.contents() == contents {
                return self.add_idle(step.clone());
            }
            let detail = format!("It was deleted, and now holds {}", tally(&tree.items));
            return Err(Refusal::changed(word(&tree.path)).with_detail(detail));
        }
        self.require_kept(kept, &tree.path)?;
        self.weigh(Effect::UnknownContent, [tree.path.clone()]);
        self.leave_unknown(tree.path.clone());
        self.uncertain = true;
        self.add_tree(
            step.clone(),
            vec![format!(
                "Put back {} from the copy that was kept",
                word(&tree.path)
            )],
        )
    }

    fn remove(&mut self, tree: &Tree, step: TreeStep) -> Result<()> {
        refuse_mounts(tree)?;
        tree.refuse_locked(&tree.items)?;
        let may_differ = self.may_differ(&tree.path);
        if tree.top().is_none() && !may_differ {
            return self.add_idle(step);
        }
        let mut lines = vec![format!(
            "Delete {} with all that is in it: {}",
            word(&tree.path),
            tally(&tree.items)
        )];
        lines.extend(largest(tree, &tree.items));
        lines.extend(caveat(may_differ));
        self.rate(Risk::Medium);
        self.weigh(
            Effect::Removal,
            tree.items
                .iter()
                .map(|item| tree.path_of(&item.name))
                .chain([tree.path.clone()]),
        );
        self.leave_nothing(tree);
        self.add_tree(
            TreeStep {
                pin: Some(tree.names()),
                ..step
            },
            lines,
        )
    }

    fn large_file(&mut self, path: &str) -> Result<Tree> {
        let file = self.survey(path, false)?;
        refuse_settings(&file.path)?;
        require_kind(
            &file,
            EntryKind::File,
            "name the file itself, or use file.delete or tree.delete",
        )?;
        Ok(file)
    }

    /// The file may grow before the step runs, but must be the same file.
    fn lose(&mut self, file: &Tree, verb: &str, step: TreeStep) -> Result<()> {
        file.refuse_locked(&file.items)?;
        let now = match file.top() {
            Some(top) => format!("now {}", size(top.bytes)),
            None => "if an earlier step creates it".into(),
        };
        self.weigh(Effect::Removal, [file.path.clone()]);
        let pin = match file.top() {
            Some(top) if !self.is_touched(&file.path) => Some(top.inode),
            _ => None,
        };
        match step.work {
            Work::Discard => self.leave_absent(file.path.clone()),
            _ => self.leave_unknown(file.path.clone()),
        }
        self.add_tree(
            TreeStep { pin, ..step },
            vec![format!("{verb} {}, {now}", word(&file.path))],
        )
    }
}
