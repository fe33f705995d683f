//! What a dry-run found, as JSON and as a table.

use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sysknife_base::text::{clipped, visible};

use crate::init::MAX_TASKS;

const HASH_DIGITS: usize = 12;
const MAX_NAME_LENGTH: usize = 200;

/// What a command changed in the sandbox, and how far that can be trusted.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct DryRunReport {
    /// As a shell gives it: 128 and the signal's number if the command was killed.
    pub exit_code: i32,
    /// Sorted by path.
    pub changes: Vec<Change>,
    /// The limit that the command reached. The changes are those made until then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<Limit>,
    /// False if rows or hashes are missing, for lack of time or because something could not be read.
    pub complete: bool,
    /// Processes that outlived the shell, and were killed.
    pub left_running: usize,
    /// Places in the folder that were empty or read-only for the command.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unshadowed: Vec<String>,
    /// The folder's owner, if root became that user to run the command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ran_as: Option<u32>,
    /// The search for protected files outside the folder ended at its bound.
    #[serde(default, skip_serializing_if = "is_false")]
    pub partly_surveyed: bool,
    /// As the command wrote it, control characters and all.
    #[serde(skip)]
    pub stdout: String,
    #[serde(skip)]
    pub stderr: String,
}

/// One path that differs between the real folder and the command's view of it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Change {
    /// From the shadowed folder. A byte that is not UTF-8 is written `\xNN`.
    pub path: String,
    pub change: Effect,
    pub kind: Kind,
    /// For a link, the hash of the path that it holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256_before: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256_after: Option<String>,
    /// In octal, if it changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode_before: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode_after: Option<String>,
    /// The command had a stand-in for it, and it has no hashes.
    #[serde(default, skip_serializing_if = "is_false")]
    pub protected: bool,
}

/// What happened to a path.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Created,
    Modified,
    Deleted,
}

/// What a path is, or was if it has been deleted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    File,
    Folder,
    Link,
    Special,
}

/// The limit that stopped a command.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Time,
    Output,
    Disk,
    Processes,
}

fn is_false(value: &bool) -> bool {
    !value
}

impl DryRunReport {
    /// Plain text that holds nothing the command printed. A table that is cut keeps protected files and deletions first.
    pub fn table(&self, max_rows: usize) -> String {
        let mut shown: Vec<_> = self.changes.iter().collect();
        shown.sort_by_key(|entry| {
            (
                !entry.protected,
                entry.change != Effect::Deleted,
                entry.change != Effect::Modified,
            )
        });
        shown.truncate(max_rows);
        shown.sort_by_key(|entry| &entry.path);

        let mut lines = Vec::new();
        if !shown.is_empty() {
            lines.push(row("change", "sha256 before", "sha256 after", "path"));
        }
        lines.extend(shown.iter().map(|entry| entry.row()));
        if shown.len() < self.changes.len() {
            lines.push(format!("… and {} more", self.changes.len() - shown.len()));
        }
        let count = |effect| {
            self.changes
                .iter()
                .filter(|entry| entry.change == effect)
                .count()
        };
        let [created, modified, deleted] =
            [Effect::Created, Effect::Modified, Effect::Deleted].map(count);
        lines.push(format!(
            "dry-run: exit code {}; {created} created, {modified} modified, {deleted} deleted. Nothing real was changed.",
            self.exit_code
        ));
        lines.extend(self.notes().into_iter().map(|note| format!("note: {note}")));
        lines.join("\n")
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        let limit = self.limit.map(|limit| match limit {
            Limit::Time => "on time".into(),
            Limit::Output => "on output".into(),
            Limit::Disk => "on disk space".into(),
            Limit::Processes => format!("of {MAX_TASKS} processes and threads"),
        });
        if let Some(limit) = limit {
            notes.push(format!(
                "the command reached the limit {limit}; a real run may change more"
            ));
        } else if self.exit_code != 0 {
            notes.push("it failed here, with no network and no writes outside the folder; a real run may not".into());
        }
        if self.left_running > 0 {
            notes.push(format!(
                "processes left running, and killed: {}; a real run may change more",
                self.left_running
            ));
        }
        if !self.complete {
            notes.push(
                "rows or hashes are missing: time ran out, or something could not be read".into(),
            );
        }
        if let [first, others @ ..] = &self.unshadowed[..] {
            let more = if others.is_empty() {
                String::new()
            } else {
                format!(" and {} more", others.len())
            };
            notes.push(format!("changes to {}{more} cannot be shown", name(first)));
        }
        if let Some(uid) = self.ran_as {
            notes.push(format!(
                "it ran as the folder's owner (uid {uid}), not as root"
            ));
        }
        if self.partly_surveyed {
            notes.push(
                "outside the folder, there were too many files to look for every protected one"
                    .into(),
            );
        }
        notes
    }
}

impl Change {
    fn row(&self) -> String {
        let [before, after] = [&self.sha256_before, &self.sha256_after].map(|hash| {
            hash.as_deref()
                .and_then(|hash| hash.get(..HASH_DIGITS))
                .unwrap_or("-")
        });
        let mut path = name(&self.path);
        path += match self.kind {
            Kind::File => "",
            Kind::Folder => "/",
            Kind::Link => " (link)",
            Kind::Special => " (special file)",
        };
        if let (Some(before), Some(after)) = (&self.mode_before, &self.mode_after) {
            path += &format!(" (mode {before} → {after})");
        }
        if self.protected {
            path += " (protected)";
        }
        let change = match self.change {
            Effect::Created => "created",
            Effect::Modified => "modified",
            Effect::Deleted => "deleted",
        };
        row(change, before, after, &path)
    }
}

fn row(change: &str, before: &str, after: &str, path: &str) -> String {
    format!("{change:8}  {before:13}  {after:12}  {path}")
}

fn name(path: &str) -> String {
    clipped(&visible(path), MAX_NAME_LENGTH)
}

pub fn relative(path: &Path, folder: &Path) -> String {
    if path == folder {
        ".".into()
    } else {
        spelled(path.strip_prefix(folder).unwrap_or(path))
    }
}

pub fn spelled(path: &Path) -> String {
    let mut text = String::new();
    for chunk in path.as_os_str().as_bytes().utf8_chunks() {
        text += chunk.valid();
        for byte in chunk.invalid() {
            write!(text, "\\x{byte:02x}").expect("writing to a string");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_table_that_is_cut_keeps_the_worst_rows_and_counts_them_all() {
        let change = |path, change, protected| json!({"path": path, "change": change, "kind": "file", "protected": protected});
        let changes = [
            change("a", "created", false),
            change("b", "modified", false),
            change("c", "deleted", false),
            change("d", "modified", true),
        ];
        let report = json!({"exit_code": 137, "changes": changes, "limit": "time", "complete": true, "left_running": 0});
        assert_eq!(
            serde_json::from_value::<DryRunReport>(report)
                .unwrap()
                .table(2),
            "change    sha256 before  sha256 after  path\n\
             deleted   -              -             c\n\
             modified  -              -             d (protected)\n\
             … and 2 more\n\
             dry-run: exit code 137; 1 created, 2 modified, 1 deleted. Nothing real was changed.\n\
             note: the command reached the limit on time; a real run may change more"
        );
    }
}
