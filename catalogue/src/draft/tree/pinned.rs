//! Files that are known by their digest: large or binary ones, and dumps.

use super::{Draft, is_setting, missing, require_kind, taken};
use crate::checker::cron;
use crate::step::tree::{Replacement, TreeStep, Work};
use crate::step::{Access, InputFile};
use crate::text::word;
use crate::tree::Tree;
use crate::{Bytes, Command, EntryKind, Fact, Node, Pinned, Refusal, Result, Tag, path_risk};

impl Draft<'_> {
    /// The file at `path`, which no earlier step may change, and what `reader` prints for it.
    pub(crate) fn pin(&mut self, path: &str, reader: Option<&Command>) -> Result<(Pinned, String)> {
        let found = self.survey(path, false)?;
        if self.is_touched(&found.path) {
            return Err(unforeseeable(&found.path));
        }
        if found.top().is_none() {
            return Err(missing(&found.path));
        }
        require_kind(&found, EntryKind::File, "name the file itself")?;
        let seen = self.inspector.pin(&found.path, reader)?;
        self.part.sealed |= !seen.public;
        seen.found
    }

    /// As [`Self::pin`], but it may also be a dump that an earlier step makes.
    pub(crate) fn input_file(&mut self, path: &str) -> Result<InputFile> {
        let real = self.survey(path, false)?.path;
        let last = self.tree_steps.iter().rfind(|step| step.path == real);
        if last.is_some_and(|step| matches!(step.work, Work::Dump { .. })) {
            return Ok(InputFile::Dumped(real));
        }
        Ok(InputFile::Pinned(Box::new(self.pin(path, None)?.0)))
    }

    /// Whether [`Self::copy_unseen`] can copy between these real paths.
    pub(crate) fn can_copy_unseen(&self, from: &str, to: &str) -> bool {
        !is_setting(to) && !cron::runs(to) && !self.is_touched(from) && !self.is_touched(to)
    }

    /// Copies a file of any size, which the preview shows by its type, size and digest. Later steps can build on
    /// `content`, if that is given.
    pub(crate) fn copy_unseen(
        &mut self,
        from: &str,
        to: &str,
        access: &Access,
        content: Option<Bytes>,
    ) -> Result<()> {
        let (source, _) = self.pin(from, None)?;
        let target = self.survey(to, false)?;
        let to = &target.path;
        refuse_unseen_content(to)?;
        let old = self.pin_replaced(&target)?;
        if old.is_none() {
            self.inspector.permit_creating(to)?;
            self.make_parents(to)?;
        }
        let meta = access.applied(
            old.as_ref().map(|old| &old.meta),
            source.meta.mode & 0o777,
            self.inspector.default_owner(),
        );
        let forecast = content.map(|content| Node::File {
            content,
            meta: meta.clone(),
        });
        let replacement = Replacement {
            old,
            new: Some(Pinned { meta, ..source }),
            restores: false,
            original: None,
        };
        self.add_replacement(to, replacement)?;
        if forecast.is_some() {
            self.files.insert(to.clone(), forecast);
        }
        Ok(())
    }

    /// Writes what `command` prints of `original` to the new file `path`, which only root can read.
    pub(crate) fn dump(&mut self, path: &str, command: Command, original: Fact) -> Result<()> {
        self.require(command.program)?;
        let target = self.survey(path, false)?;
        let path = &target.path;
        refuse_unseen_content(path)?;
        let is_free = match self.files.get(path) {
            Some(forecast) => *forecast == Some(Node::Absent),
            None => target.top().is_none(),
        };
        if !is_free {
            return Err(taken(path));
        }
        self.inspector.permit_creating(path)?;
        self.make_parents(path)?;
        self.weigh_new([path.clone()])?;
        self.leave_unknown(path.clone());
        let line = format!(
            "Create {}, which only root can read, with: {command}",
            word(path)
        );
        let original = Box::new(original);
        self.add_tree(
            TreeStep::new(path, Work::Dump { command, original }),
            vec![line],
        )
    }

    pub(super) fn replay_replacement(
        &mut self,
        found: &Tree,
        way_back: &Replacement,
    ) -> Result<()> {
        let path = &found.path;
        let mut replacement = way_back.clone();
        // After an earlier step of the undo, only the worker can tell.
        if !self.is_touched(path) {
            replacement.old = self.pin_replaced(found)?;
            let is = |file: &Option<Pinned>| Pinned::alike(replacement.old.as_ref(), file.as_ref());
            if !is(&way_back.old) && !is(&way_back.new) {
                return Err(Refusal::changed(word(path)));
            }
        }
        if let Some(kept) = &replacement.new {
            self.require_kept(&kept.path, path)?;
            self.part.sealed |= kept.meta.mode & 0o004 == 0;
        }
        self.add_replacement(path, replacement)
    }

    /// The file that is at `target` by this step's turn.
    fn pin_replaced(&mut self, target: &Tree) -> Result<Option<Pinned>> {
        match self.files.get(&target.path) {
            Some(Some(Node::Absent)) => return Ok(None),
            Some(_) => return Err(unforeseeable(&target.path)),
            None if target.top().is_none() => return Ok(None),
            None => {}
        }
        let hint = "name the path of the copy itself, or delete what is there in an earlier step";
        require_kind(target, EntryKind::File, hint)?;
        target.refuse_locked(target.top())?;
        Ok(Some(self.pin(&target.path, None)?.0))
    }

    fn add_replacement(&mut self, path: &str, replacement: Replacement) -> Result<()> {
        let step = TreeStep::new(path, Work::Replace(Box::new(replacement.clone())));
        if Pinned::alike(replacement.old.as_ref(), replacement.new.as_ref()) {
            return self.add_idle(step);
        }
        self.weigh_new([path.to_owned()])?;
        self.leave_absent(path.into());
        if let Some(new) = &replacement.new {
            self.weigh_unseen(path, replacement.old.as_ref(), new)?;
            self.leave_unknown(path.into());
        }
        self.add_tree(step, describe(path, &replacement))
    }

    /// Judges the owner and mode of `new` as those of any other file.
    fn weigh_unseen(&mut self, path: &str, old: Option<&Pinned>, new: &Pinned) -> Result<()> {
        let as_node = |file: &Pinned| Node::File {
            content: "".into(),
            meta: file.meta.clone(),
        };
        let node = as_node(new);
        self.refuse_standing_in(path, &node)?;
        if let Some(weight) = path_risk::of_node(path, &node, false) {
            self.add_weight(weight);
        }
        if new.meta.mode & 0o111 != 0 {
            self.tag(Tag::RunsCode);
        }
        if let Some(old) = old {
            self.weigh_handover(path, &as_node(old), &node);
            if old.meta.inode.is_shared {
                self.caveat(format!(
                    "the other hard links of {} keep the old file",
                    word(path)
                ));
            }
        }
        Ok(())
    }
}

fn describe(path: &str, replacement: &Replacement) -> Vec<String> {
    let path = word(path);
    let mut lines = Vec::new();
    if let Some(new) = &replacement.new {
        lines.push(if replacement.restores {
            format!("Put {path} back ({})", new.meta)
        } else {
            format!("Copy {} to {path} ({})", word(&new.path), new.meta)
        });
        lines.push(format!("It is {new}"));
    }
    match (&replacement.old, &replacement.new) {
        (Some(old), Some(_)) => lines.push(format!("It replaces {old} ({})", old.meta)),
        (Some(old), None) => lines.push(format!("Delete {path}: {old}")),
        (None, _) => {}
    }
    if let Some(original) = &replacement.original {
        lines.push(format!("It stays if {} is gone by then.", original.label));
    }
    lines
}

fn refuse_unseen_content(path: &str) -> Result<()> {
    if is_setting(path) || cron::runs(path) {
        return Err(Refusal::invalid(
            format!(
                "{} is among the system's settings, whose content must be shown and checked",
                word(path)
            ),
            "put a dump, or a file of more than 16 MiB, below /opt, /srv, /usr/local or /var",
        ));
    }
    Ok(())
}

fn unforeseeable(path: &str) -> Refusal {
    Refusal::invalid(
        format!(
            "an earlier step changes {}, so its digest cannot be shown",
            word(path)
        ),
        "use it in a second plan",
    )
}
