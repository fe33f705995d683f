//! What a restore point lacks, and so whether it could bring back what a command destroys.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sysknife_base::wildcard;

use crate::error::Result;
use crate::objects::Objects;
use crate::project::Snapshot;
use crate::tree::{Digest, Node, Reason};

/// The endings of the files in a repository's folder. A pattern such as `**/*.md` can match none of its files.
const GIT_ENDINGS: [&str; 12] = [
    "pack", "idx", "rev", "bitmap", "keep", "mtimes", "promisor", "midx", "graph", "sample",
    "lock", "patch",
];

/// A path, relative to the project, of which there is no copy.
#[derive(Clone, Debug, PartialEq)]
pub struct Gap {
    pub path: PathBuf,
    pub reason: Reason,
}

/// All that is not kept, apart from what a tool can make again.
pub fn gaps(objects: &Objects, top: Digest) -> Result<Vec<Gap>> {
    let mut gaps = Vec::new();
    let mut ahead = vec![(PathBuf::new(), top)];
    while let Some((folder, tree)) = ahead.pop() {
        for entry in objects.tree(tree)? {
            if !entry.node.has_gaps() {
                continue;
            }
            let path = entry.path_in(&folder);
            match entry.node {
                Node::NotKept { reason, .. } => gaps.push(Gap { path, reason }),
                node => ahead.extend(node.tree().map(|tree| (path, tree))),
            }
        }
    }
    gaps.sort_by(|one, other| one.path.cmp(&other.path));
    Ok(gaps)
}

impl Snapshot<'_> {
    /// All that is not kept, apart from build output and dependencies.
    pub fn gaps(&self) -> Result<Vec<Gap>> {
        gaps(&self.project.objects, self.top)
    }

    /// Whether all that `pattern` matches in `folder`, with all below it, can be brought back. `folder` is relative to
    /// the project. The pattern's parts are a shell's, and `**` stands for any depth. With none, it is about `folder`.
    pub fn covers(&self, folder: &Path, pattern: &[&str]) -> Result<bool> {
        let mut node = self.project.objects.tree(self.top)?.remove(0).node;
        for name in folder {
            let tree = match node {
                Node::Folder { tree, .. } => tree,
                // A person's own change to a dependency is not kept either.
                Node::NotKept { .. } | Node::Link { .. } => return Ok(false),
                Node::File { .. } => return Ok(true),
            };
            let mut entries = self.project.objects.tree(tree)?.into_iter();
            match entries.find(|entry| *entry.name == name.as_bytes()) {
                Some(entry) => node = entry.node,
                None => return Ok(true),
            }
        }
        if pattern.is_empty() {
            return Ok(node.reason_not_kept().is_none() && !node.has_gaps());
        }
        self.covers_matches(&node, pattern)
    }

    /// Whether each file that git tracks, or could overwrite without ignoring it, can be brought back.
    pub fn covers_worktree(&self) -> Result<bool> {
        let is_beyond_git =
            |gap: &Gap| matches!(gap.reason, Reason::Repository | Reason::LargeIgnored);
        Ok(self.gaps()?.iter().all(is_beyond_git))
    }

    fn covers_matches(&self, node: &Node, pattern: &[&str]) -> Result<bool> {
        let Some((&first, rest)) = pattern.split_first() else {
            return Ok(!node.has_gaps());
        };
        let tree = match node {
            Node::Folder { tree, .. } => *tree,
            Node::File { .. }
            | Node::NotKept {
                version: Some(_), ..
            } => return Ok(true),
            // A shell follows a link that a wildcard has matched, though `**` does not.
            Node::Link { .. } => return Ok(first == "**"),
            Node::NotKept {
                reason: Reason::Repository,
                ..
            } => return Ok(spares_a_repository(pattern)),
            Node::NotKept { reason, .. } => return Ok(!reason.is_loss()),
        };
        if first == "**" && !self.covers_matches(node, rest)? {
            return Ok(false);
        }
        for entry in self.project.objects.tree(tree)? {
            let is_covered = if first == "**" {
                !entry.node.has_gaps() || self.covers_matches(&entry.node, pattern)?
            } else if wildcard::matches_any_case(first, &String::from_utf8_lossy(&entry.name)) {
                self.covers_matches(&entry.node, rest)?
            } else {
                true
            };
            if !is_covered {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn spares_a_repository(pattern: &[&str]) -> bool {
    let ending = pattern.last().and_then(|name| name.rsplit_once('.'));
    ending.is_some_and(|(_, ending)| {
        // A branch such as `release-1.2` is a file too.
        ending.starts_with(|first: char| first.is_ascii_alphabetic())
            && !wildcard::is_in(ending)
            && !GIT_ENDINGS.contains(&&*ending.to_ascii_lowercase())
    })
}
