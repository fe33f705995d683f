//! Changes to a file as a whole.

use std::path::Path;

use super::super::prelude::*;
use super::access;
use crate::text::word;
use crate::tree::Item;
use crate::{EntryKind, FileType};

/// Copy a file of up to 8 GiB, such as a program that was downloaded.
///
/// A file that is replaced keeps its owner and mode unless they are given, and undo brings it back. A binary file, or
/// one of more than 16 MiB, is shown by its type, size and SHA-256, and is copied only if it still has that digest. In
/// /etc the content is always shown, and the limit is 16 MiB.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CopyFile {
    /// The file to copy.
    from: AbsPath,
    /// The path of the copy itself, not of its folder.
    to: AbsPath,
    /// Octal, as a string. Default for a new file: the original's, without set-id bits.
    mode: Option<Mode>,
    /// Default for a new file: root.
    owner: Option<AccountOrId>,
    /// Default for a new file: root.
    group: Option<AccountOrId>,
}

impl Change for CopyFile {
    const NAME: &str = "file.copy";
    const EXAMPLE: &str = r#"{"from": "/etc/hosts", "to": "/var/backups/hosts"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let mut access = access(plan, &self.mode, &self.owner, &self.group)?;
        let source = plan.survey(&self.from, false)?;
        let target = plan.survey(&self.to, false)?;
        let is_large =
            |item: &Item| item.kind == EntryKind::File && item.bytes > Node::MAX_BYTES as u64;
        if source.top().into_iter().chain(target.top()).any(is_large) {
            plan.copy_unseen(&self.from, &self.to, &access, None)?;
            warn_of_disclosure(plan, &self.from);
            return Ok(());
        }
        let Some(Node::File { content, meta }) = plan.file(&self.from)? else {
            return Err(Refusal::invalid(
                format!(
                    "{} is not a file, or is not known until an earlier step has run",
                    word(&self.from)
                ),
                "name a file that exists now; for a folder, use archive.create and archive.extract",
            ));
        };
        if is_binary(&content.0) && plan.can_copy_unseen(&source.path, &target.path) {
            plan.copy_unseen(&self.from, &self.to, &access, Some(content))?;
            warn_of_disclosure(plan, &self.from);
            return Ok(());
        }
        plan.copies_from(&self.from);
        if !matches!(plan.file(&self.to)?, Some(Node::File { .. })) {
            access.mode.get_or_insert(meta.mode & 0o777);
        }
        plan.edit(&self.to, Edit::Write { content, access })?;
        warn_of_disclosure(plan, &self.from);
        Ok(())
    }

    fn goal(&self, _: &dyn Host) -> Result<Goal> {
        Ok(Goal::ShownBySteps)
    }
}

/// A zero byte is not enough to keep a script or a setting from the approver's eyes.
fn is_binary(content: &[u8]) -> bool {
    match FileType::of(content) {
        FileType::Script | FileType::Text => false,
        FileType::Data => str::from_utf8(content).is_err(),
        _ => content.contains(&0),
    }
}

/// Move or rename a file or a folder, without replacing anything.
///
/// A folder, or a file of more than 16 MiB, must stay on its file system and out of /etc.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Move {
    /// What to move. A link is moved, not what it points to.
    from: AbsPath,
    /// Its new path, not the folder to put it in.
    to: AbsPath,
}

impl Change for Move {
    const NAME: &str = "file.move";
    const EXAMPLE: &str =
        r#"{"from": "/etc/nginx/conf.d/old.conf", "to": "/etc/nginx/conf.d/old.conf.off"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let source = plan.survey(&self.from, false)?;
        let target = plan.survey(&self.to, false)?;
        let is_bulky =
            |item: &Item| item.kind == EntryKind::Directory || item.bytes > Node::MAX_BYTES as u64;
        if source.top().or(target.top()).is_some_and(is_bulky) {
            plan.rename(&self.from, &self.to)?;
            warn_of_disclosure(plan, &self.from);
            return Ok(());
        }
        // File steps show the content, pass the checkers and cross file systems.
        match (plan.file(&self.from)?, plan.file(&self.to)?) {
            (None | Some(Node::Directory { .. }), _) => plan.rename(&self.from, &self.to)?,
            (Some(Node::Absent), None | Some(Node::Absent)) => {
                return Err(Refusal::invalid(
                    format!("{} does not exist", word(&self.from)),
                    "see file.list",
                ));
            }
            (Some(Node::Absent), Some(_)) => {}
            (Some(node), None | Some(Node::Absent)) => {
                if let Node::Link {
                    target: leads_to, ..
                } = &node
                {
                    let leads_to = Path::new(&target.path).with_file_name(leads_to);
                    plan.inspector()
                        .permit_reading(&leads_to.to_string_lossy())?;
                }
                plan.copies_from(&self.from);
                plan.place(&target.path, node)?;
                plan.edit(&self.from, Edit::Become(Node::Absent))?;
            }
            (Some(_), Some(_)) => {
                return Err(Refusal::invalid(
                    format!("{} already exists", word(&self.to)),
                    "choose another path, or delete it in an earlier step",
                ));
            }
        }
        warn_of_disclosure(plan, &self.from);
        Ok(())
    }

    fn goal(&self, _: &dyn Host) -> Result<Goal> {
        Ok(Goal::ShownBySteps)
    }
}

fn warn_of_disclosure(plan: &mut Draft, from: &str) {
    if plan.changes_anything() && !plan.inspector().requester_can_read(from) {
        plan.warn_of(
            Tag::ReadsPrivateData,
            format!(
                "The requester cannot read {}, and may be able to in its new place.",
                word(from)
            ),
        );
    }
}

/// Set the owner, group or mode of one file or folder.
///
/// The file stays the same file, at any size. One that has or gets a set-id bit is instead replaced by a copy.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Permissions {
    /// An absolute path, not of a link.
    path: AbsPath,
    /// Octal, as a string.
    mode: Option<Mode>,
    /// Default: as it is.
    owner: Option<AccountOrId>,
    /// Default: as it is.
    group: Option<AccountOrId>,
}

impl Change for Permissions {
    const NAME: &str = "file.permissions";
    const EXAMPLE: &str = r#"{"path": "/var/log/app.log", "mode": "0640", "group": "adm"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let access = access(plan, &self.mode, &self.owner, &self.group)?;
        if access == Access::default() {
            return Err(Refusal::invalid(
                "nothing is asked for",
                "give mode, owner or group",
            ));
        }
        let found = plan.survey(&self.path, false)?;
        let mode = access.mode;
        let is_folder = found
            .top()
            .is_some_and(|top| top.kind == EntryKind::Directory);
        let is_privileged = found.top().is_some_and(|top| top.is_privileged)
            || mode.is_some_and(|mode| mode & 0o6000 != 0);
        if is_folder || !is_privileged {
            return plan.permit(&self.path, access, mode, false);
        }
        // Only a fresh copy is sure to hold what was approved: whoever has the old file open could still rewrite it.
        match plan.file(&self.path)? {
            Some(Node::File { content, .. }) => {
                plan.edit(&self.path, Edit::Write { content, access })
            }
            _ => Err(Refusal::invalid(
                format!(
                    "{} is not a file whose content is known now",
                    word(&self.path)
                ),
                "give the mode to file.write or file.directory, or use a second plan",
            )),
        }
    }

    fn goal(&self, _: &dyn Host) -> Result<Goal> {
        Ok(Goal::ShownBySteps)
    }
}

/// Delete a file of any size for good, to free space, even on a full disk.
///
/// A file that a program still has open keeps its space: empty a live log with file.truncate.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Discard {
    /// A file outside /etc.
    path: AbsPath,
}

impl Change for Discard {
    const NAME: &str = "file.discard";
    const EXAMPLE: &str = r#"{"path": "/var/tmp/dump.sql"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        plan.discard(&self.path)
    }

    fn goal(&self, _: &dyn Host) -> Result<Goal> {
        Ok(Goal::ShownBySteps)
    }
}

/// Empty a file of any size for good, such as a log that is still being written, even on a full disk.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Truncate {
    /// A file outside /etc, with no other hard link.
    path: AbsPath,
}

impl Change for Truncate {
    const NAME: &str = "file.truncate";
    const EXAMPLE: &str = r#"{"path": "/var/log/app/debug.log"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        plan.truncate(&self.path)
    }

    fn goal(&self, _: &dyn Host) -> Result<Goal> {
        Ok(Goal::ShownBySteps)
    }
}
