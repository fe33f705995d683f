//! Folders that an action relies on without changing them.

use std::collections::hash_map::Entry;
use std::path::Path;

use super::Draft;
use crate::own::is_within;
use crate::step::{Access, Edit};
use crate::text::word;
use crate::{Meta, Node, Result, checker};

impl Draft<'_> {
    /// As [`Self::file`], for a folder that only root may be able to change.
    ///
    /// What only an earlier step will tell is taken to be missing, or root's with mode 0755. A file step fails on
    /// anything but what it expects or would leave, so the step that makes or keeps the folder insists on that.
    pub fn trusted_folder(&mut self, path: &str) -> Result<Node> {
        if let Some(node) = self.file(path)? {
            return Ok(node);
        }
        let (real, _) = self.inspector.inspect(path)?.found?;
        if let Entry::Vacant(unseen) = self.files.entry(real.clone()) {
            unseen.insert(Some(Node::Absent));
            return Ok(Node::Absent);
        }
        let owner = self.inspector.default_owner().clone();
        let folder = Node::Directory {
            meta: Meta::new(0o755, owner),
        };
        self.note(format!(
            "The plan fails unless earlier steps leave {} as {folder}.",
            word(&real)
        ));
        self.files.insert(real, Some(folder.clone()));
        self.edit(path, Edit::Directory(Access::default()))?;
        Ok(folder)
    }

    /// For a change that can put the keys in the homes at or below the real path `path` out of sshd's reach.
    pub fn guard_homes(&mut self, path: &str) -> Result<()> {
        let accounts = self.host().text("/etc/passwd")?;
        let lives_there = |account: &str| {
            let mut fields = account.rsplit(':');
            let can_log_in = fields.next().is_some_and(|shell| shell.ends_with("sh"));
            can_log_in && fields.next().is_some_and(|home| is_within(home, path))
        };
        // Accounts from a directory service are not in that file.
        let is_usual_home = Path::new(path)
            .ancestors()
            .take(2)
            .any(|folder| folder == Path::new("/home"));
        if is_usual_home || checker::holds_keys(path) || accounts.lines().any(lives_there) {
            self.cuts_access();
        }
        Ok(())
    }
}
