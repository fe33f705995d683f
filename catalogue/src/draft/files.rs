//! File steps, and what they leave for later ones.

use std::collections::BTreeSet;
use std::path::Path;

use super::Draft;
use super::checks::Due;
use crate::checker::{self, cron};
use crate::path_risk::Effect;
use crate::step::{Access, Edit, FileStep};
use crate::tree::Permissions;
use crate::{
    Bytes, Meta, Node, Program, Refusal, Result, Risk, Step, own, path_risk, preview, privacy, text,
};

/// All the file content, old and new, that one plan may carry.
const MAX_KEPT_BYTES: usize = 64 << 20;
/// A diff costs memory by the line.
const MAX_KEPT_LINES: usize = 500_000;
/// Of one file's old faults, this many are tolerated.
const MAX_FAULTS: usize = 100;

impl Draft<'_> {
    /// What is at `path` when this step's turn comes; None if only an earlier step will tell.
    pub fn file(&mut self, path: &str) -> Result<Option<Node>> {
        Ok(self.locate(path)?.1)
    }

    /// The text of `path` for an action to edit. A file that is missing, or may be, is empty; the step then insists on that.
    pub fn text(&mut self, path: &str) -> Result<String> {
        let (real, node) = self.locate(path)?;
        let node = match node {
            Some(node) => node,
            None if self.files.contains_key(&real) => {
                return Err(Refusal::invalid(
                    format!("{real} depends on an earlier step in a way that cannot be previewed"),
                    "make this change in a second plan",
                ));
            }
            None => {
                self.files.insert(real, Some(Node::Absent));
                Node::Absent
            }
        };
        // UTF-16 and binary files have no lines to edit.
        if node.content().contains(&0) {
            return Err(Refusal::invalid(
                format!(
                    "{} has zero bytes, so it is binary or UTF-16",
                    text::word(path)
                ),
                "replace it whole, with file.write or file.copy",
            ));
        }
        Ok(text::decode(node.content()))
    }

    /// Writes text that was composed, or that came from [`Self::text`].
    pub fn write(&mut self, path: &str, content: &str, access: Access) -> Result<()> {
        self.edit(
            path,
            Edit::Write {
                content: Bytes(text::encode(content).into()),
                access,
            },
        )
    }

    /// Writes a file whose content the action composes from validated values, and so is safer than its path suggests.
    pub fn write_setting(&mut self, path: &str, content: &str) -> Result<()> {
        let risk = self.part.risk;
        let warnings = self.part.warnings.clone();
        let cuts_access = self.part.cuts_access;
        let tags = self.part.record.tags.clone();
        self.write(path, content, Access::default())?;
        self.part.risk = risk.max(Risk::Medium);
        self.part.warnings = warnings;
        self.part.cuts_access = cuts_access;
        self.part.record.tags = tags;
        Ok(())
    }

    /// As [`Self::write_setting`], for any edit.
    pub fn edit_setting(&mut self, path: &str, edit: Edit) -> Result<()> {
        let risk = self.part.risk;
        let warnings = self.part.warnings.clone();
        let tags = self.part.record.tags.clone();
        self.edit(path, edit)?;
        self.part.risk = risk.max(Risk::Medium);
        self.part.warnings = warnings;
        self.part.record.tags = tags;
        Ok(())
    }

    /// Deletes what is known to be at `path`, if anything is.
    pub fn delete_if_present(&mut self, path: &str) -> Result<()> {
        match self.locate(path)? {
            (_, Some(Node::Absent)) => Ok(()),
            (real, None) if !self.files.contains_key(&real) => Ok(()),
            _ => self.edit(path, Edit::Become(Node::Absent)),
        }
    }

    /// The names in the real path `folder` by this step's turn, as far as they are known.
    pub(crate) fn names_in(&self, folder: &str) -> BTreeSet<String> {
        let mut names: BTreeSet<_> = self
            .host()
            .list(folder)
            .unwrap_or_default()
            .into_iter()
            .map(|entry| entry.name)
            .collect();
        for (path, forecast) in &self.files {
            match (path.rsplit_once('/'), forecast) {
                (Some((parent, name)), Some(Node::Absent)) if parent == folder => {
                    names.remove(name)
                }
                (Some((parent, name)), _) if parent == folder => names.insert(name.into()),
                _ => continue,
            };
        }
        names
    }

    /// Adds the step, after steps that create any missing folders above it.
    pub fn edit(&mut self, path: &str, edit: Edit) -> Result<()> {
        let (path, before) = self.locate(path)?;
        let brings_unseen_content = matches!(
            edit,
            Edit::Link { .. } | Edit::Become(Node::File { .. } | Node::Link { .. })
        );
        if brings_unseen_content && checker::of_candidate(&path, "").is_some() {
            return Err(Refusal::invalid(
                format!("{path} is checked before it goes live, which a link would get around"),
                "write the file itself, with file.write or file.copy",
            ));
        }
        let creates = matches!(
            edit,
            Edit::Write { .. } | Edit::Directory(_) | Edit::Link { .. }
        );
        let is_new = matches!(before, None | Some(Node::Absent));
        if creates && is_new {
            if edit != Edit::Directory(Access::default()) {
                self.inspector.permit_creating(&path)?;
            }
            self.create_parents(&path)?;
        }
        let is_file = matches!(edit, Edit::Write { .. } | Edit::Replace { .. });
        let holds_secret = self.vet_typed_secret(&path, &edit, is_new)?;
        let is_removal = edit == Edit::Become(Node::Absent);
        let old_uses = if is_removal {
            BTreeSet::new()
        } else {
            self.uses_through(&path).into_iter().collect()
        };
        self.add(path.clone(), before, edit)?;
        if !is_removal && self.part.steps.last().is_some_and(Step::has_effect) {
            self.refuse_ignored(&path)?;
            let uses = self.uses_through(&path);
            self.require_fixed(
                uses.into_iter()
                    .filter(|used| used.input.path == path || !old_uses.contains(used)),
            )?;
        }
        if holds_secret {
            self.files.insert(path.clone(), None);
        }
        if self.part.steps.last().is_some_and(Step::has_effect) {
            self.part.cuts_access |= checker::guards_access(&path);
            if let Some(due) = Due::after_changing(&path, is_file)
                && self.require(due.command.program).is_ok()
                && !self.due.contains(&due)
            {
                self.due.push(due);
            }
        }
        Ok(())
    }

    /// Whether `content` has the mark of a value that the approver types.
    fn has_secret_mark(&self, content: &Bytes) -> bool {
        self.part
            .secrets
            .iter()
            .any(|secret| secret.is_in(&content.0))
    }

    /// Whether `edit` writes a value that the approver types. Refuses if others could read it.
    fn vet_typed_secret(&self, path: &str, edit: &Edit, is_new: bool) -> Result<bool> {
        let Edit::Write { content, access } = edit else {
            return Ok(false);
        };
        if !self.has_secret_mark(content) {
            return Ok(false);
        }
        let is_private = access.mode.map_or(is_new, |mode| mode & 0o007 == 0);
        if !is_private {
            return Err(Refusal::invalid(
                format!(
                    "the mark of a secret would put its value into {path}, which others can read"
                ),
                "leave the mark out, and have the program read the variable",
            ));
        }
        Ok(true)
    }

    /// For the step that has just been added: refuses a file that its program would pass over without a word, for a reason
    /// that the step adds.
    fn refuse_ignored(&self, path: &str) -> Result<()> {
        let Some(Step::File(step)) = self.part.steps.last() else {
            return Ok(());
        };
        let faults = |node: &Node| match node {
            Node::File { content, meta } => {
                let is_user = |name: &str| self.uncertain || self.inspector.user_id(name).is_some();
                cron::faults(path, &text::decode(&content.0), meta, &is_user)
            }
            _ => Vec::new(),
        };
        let before = step.before.clone().unwrap_or(Node::Absent);
        if step.untried {
            return Ok(());
        }
        let Ok(after) = step.outcome(&before) else {
            return Ok(());
        };
        let mut reasons = Vec::new();
        if before == Node::Absent && !matches!(after, Node::Directory { .. }) {
            reasons.extend(checker::why_ignored(path, self.host().has(Program::Dpkg)));
        }
        let mut old: Vec<_> = faults(&before)
            .into_iter()
            .map(|fault| fault.reason)
            .take(MAX_FAULTS)
            .collect();
        for cron::Fault { line, reason } in faults(&after).into_iter().take(2 * MAX_FAULTS) {
            if let Some(index) = old.iter().position(|known| *known == reason) {
                old.swap_remove(index);
            } else if let Some(line) = line {
                reasons.push(format!("in line {line}, {reason}"));
            } else {
                reasons.push(reason);
            }
        }
        if reasons.is_empty() {
            return Ok(());
        }
        Err(Refusal::invalid(
            format!(
                "{} would be ignored by the program that reads it: {}",
                text::word(path),
                text::clipped(&reasons.join("; "), 800)
            ),
            "correct each of these; to keep a file there out of service, end its name with .disabled",
        ))
    }

    pub(super) fn replay_file(&mut self, step: &FileStep) -> Result<()> {
        let (path, found) = self.locate(&step.path)?;
        // The worker's copies may be of a file that appeared during the run, and that no plan has judged.
        self.part.sealed |= step
            .before
            .iter()
            .chain(&step.after())
            .any(Node::is_private);
        if path != step.path {
            return Err(Refusal::changed(format!("a folder above {}", step.path)));
        }
        if let (Some(left), Some(found), Some(wanted)) = (&step.before, &found, step.after())
            && !found.resembles(left)
            && !found.resembles(&wanted)
        {
            return Err(
                Refusal::changed(&path).with_detail(preview::difference(&path, left, found))
            );
        }
        self.part.cuts_access |= checker::guards_access(&path);
        self.add(path, found.or(step.before.clone()), step.edit.clone())
    }

    fn locate(&mut self, path: &str) -> Result<(String, Option<Node>)> {
        let inspection = self.inspector.inspect(path)?;
        self.part.sealed |= !inspection.public;
        let (path, node) = inspection.found?;
        let forecast = match self.files.get(&path) {
            Some(forecast) => forecast.clone(),
            None if self.uncertain && node == Node::Absent => None,
            None => Some(node),
        };
        Ok((path, forecast))
    }

    fn create_parents(&mut self, path: &str) -> Result<()> {
        let mut missing = Vec::new();
        for folder in Path::new(path).ancestors().skip(1).filter_map(Path::to_str) {
            let known = self.files.get(folder).cloned();
            match known {
                Some(None | Some(Node::Directory { .. })) => break,
                None if self.inspector.is_folder(folder) => break,
                Some(Some(Node::Absent)) | None => missing.push(folder),
                Some(Some(other)) => {
                    return Err(Refusal::invalid(
                        format!("{folder} will be {other}"),
                        "choose a path below a folder",
                    ));
                }
            }
        }
        for folder in missing.into_iter().rev() {
            let (folder, before) = self.locate(folder)?;
            self.add(folder, before, Edit::Directory(Access::default()))?;
        }
        Ok(())
    }

    fn add(&mut self, path: String, before: Option<Node>, edit: Edit) -> Result<()> {
        // Whether a passage is in a sealed file would show in the time that planning takes and in the size of the stored
        // plan. Guess by guess, that spells out the whole file.
        let untried = self.part.sealed
            && matches!(
                (&edit, &before),
                (Edit::Replace { .. }, Some(Node::File { .. }))
            );
        let holds_secret = self.brings_secret(&path, before.as_ref(), &edit);
        let default_owner = self.inspector.default_owner().clone();
        let step = FileStep {
            path,
            before,
            edit,
            default_owner,
            untried,
            holds_secret,
        };
        let after = match &step.before {
            Some(before) if !untried => Some(step.outcome(before)?),
            _ => None,
        };
        if let (Some(Node::Directory { .. }), Some(Node::Absent)) = (&step.before, &after) {
            self.require_empty(&step.path)?;
        }
        // Where the outcome is unknown, what it would be on a new file is the best guide.
        let result = if untried {
            step.before.clone()
        } else {
            after.clone().or_else(|| step.outcome(&Node::Absent).ok())
        };
        if step.has_effect() {
            self.weigh_edit(&step, result.as_ref(), after.as_ref())?;
        }
        self.count_kept(&step, result.as_ref())?;
        if after.is_none()
            && !untried
            && let Some(node) = result
        {
            self.unforeseen
                .insert(step.path.clone(), text::decode(node.content()));
        }
        self.files.insert(step.path.clone(), after);
        self.part.steps.push(Step::File(step));
        Ok(())
    }

    /// Refuses or rates a step that changes its file. `result` is `after`, or a guess where that is unknown.
    fn weigh_edit(
        &mut self,
        step: &FileStep,
        result: Option<&Node>,
        after: Option<&Node>,
    ) -> Result<()> {
        let old_meta = step.before.as_ref().and_then(Node::meta);
        if let Some(flag) = old_meta.and_then(|meta| meta.inode.0.lock()) {
            return Err(Refusal::locked(&step.path, flag));
        }
        if let Some(node) = result {
            self.refuse_standing_in(&step.path, node)?;
        }
        if old_meta.is_some_and(|meta| meta.inode.0.is_shared) {
            let remark = format!(
                "the other hard links of {} keep the old file, and undo does not join them again",
                text::word(&step.path)
            );
            self.note(format!("This parts a file from its other names: {remark}."));
            self.part.record.0.caveats.push(remark);
        }
        let weights = match (&step.edit, result) {
            // The file's own content is not known yet, or must not be looked at.
            (Edit::Replace { new, .. }, _) if after.is_none() => {
                vec![path_risk::of(
                    &step.path,
                    Effect::Lines(&Vec::from_iter(new.lines())),
                )]
            }
            (_, Some(node)) => path_risk::of_change(
                &step.path,
                step.before.as_ref().unwrap_or(&Node::Absent),
                node,
            ),
            (_, None) => vec![path_risk::of(&step.path, Effect::UnknownContent)],
        };
        for weight in weights {
            self.add_weight(weight);
        }
        if let (Some(before), Some(after)) = (&step.before, after) {
            self.weigh_handover(&step.path, before, after);
        }
        // systemd picks up a new unit file by itself.
        self.uncertain |= step.path.contains("/systemd/");
        Ok(())
    }

    /// Adds the step's old and new content to what the plan keeps, which has a limit.
    fn count_kept(&mut self, step: &FileStep, result: Option<&Node>) -> Result<()> {
        for content in step.before.iter().chain(result).map(Node::content) {
            self.kept_bytes += content.len();
            self.kept_lines += content.iter().filter(|byte| **byte == b'\n').count();
        }
        if let Edit::Replace { old, new } = &step.edit {
            self.kept_lines += old.lines().count() + new.lines().count();
        }
        if self.kept_bytes > MAX_KEPT_BYTES || self.kept_lines > MAX_KEPT_LINES {
            return Err(Refusal::limit(
                format!(
                    "the files in this plan have over {} MiB or {MAX_KEPT_LINES} lines, old and new",
                    MAX_KEPT_BYTES >> 20
                ),
                "split it into several plans",
            ));
        }
        Ok(())
    }

    /// Whether `edit` may create a file with a secret in it, and leaves the mode to the default.
    fn brings_secret(&self, path: &str, before: Option<&Node>, edit: &Edit) -> bool {
        let (
            None | Some(Node::Absent),
            Edit::Write {
                content,
                access: Access { mode: None, .. },
            },
        ) = (before, edit)
        else {
            return false;
        };
        self.has_secret_mark(content)
            || privacy::holds_secret(path, &String::from_utf8_lossy(&content.0))
    }

    pub(super) fn weigh_handover(&mut self, path: &str, before: &Node, after: &Node) {
        let (Some(from), Some(to)) = (before.meta(), after.meta()) else {
            return;
        };
        // An account that an earlier step creates has no number yet.
        let numbered = |meta: &Meta| Permissions {
            uid: self.inspector.user_id(&meta.owner.user).unwrap_or(u32::MAX),
            gid: self
                .inspector
                .group_id(&meta.owner.group)
                .unwrap_or(u32::MAX),
            mode: meta.mode,
        };
        let weights = path_risk::of_handover(
            path,
            matches!(after, Node::Directory { .. }),
            numbered(from),
            numbered(to),
        );
        for weight in weights {
            self.add_weight(weight);
        }
    }

    /// Refuses a program that runs as one of sysknife's accounts, and a second name for one of its units.
    pub(super) fn refuse_standing_in(&self, path: &str, node: &Node) -> Result<()> {
        let own = match node {
            Node::File { meta, .. } => [(0o4000, &*meta.owner.user), (0o2000, &*meta.owner.group)]
                .into_iter()
                .find_map(|(bit, name)| {
                    (meta.mode & bit != 0 && self.inspector.is_own_account(name)).then_some(name)
                }),
            Node::Link { target, .. } if own::below_unit_folder(path).is_some() => {
                target.rsplit('/').next().filter(|unit| own::is_unit(unit))
            }
            _ => None,
        };
        match own {
            Some(name) => Err(Refusal::protected(text::word(name))),
            None => Ok(()),
        }
    }

    fn require_empty(&mut self, folder: &str) -> Result<()> {
        if self.uncertain || !self.inspector.is_folder(folder) {
            return Ok(());
        }
        self.depends_on(folder);
        let stays = |name: &str| {
            self.files
                .get(&format!("{folder}/{name}"))
                .is_none_or(|forecast| *forecast != Some(Node::Absent))
        };
        let entries = self.host().list(folder)?;
        if entries.iter().any(|entry| stays(&entry.name)) {
            return Err(Refusal::invalid(
                format!("{folder} is not empty"),
                "see file.list, and delete what is in it first",
            ));
        }
        Ok(())
    }
}
