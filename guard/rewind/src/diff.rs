//! The differences between two states of a project.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::error::Result;
use crate::objects::Objects;
use crate::tree::{Digest, Node, Reason, path_in};

/// One path that differs. At least one side is there.
#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    pub path: PathBuf,
    pub old: Option<Node>,
    pub new: Option<Node>,
}

/// What happened to one path, relative to the project.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub path: PathBuf,
    pub kind: ChangeKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Created,
    Modified,
    Deleted,
}

/// A folder comes before what is in it. Nothing is listed below a path that either side has not kept.
pub fn between(objects: &Objects, old: Digest, new: Digest) -> Result<Vec<Difference>> {
    let mut differences = Vec::new();
    compare(
        objects,
        Path::new(""),
        [Some(old), Some(new)],
        &mut differences,
    )?;
    Ok(differences)
}

fn compare(
    objects: &Objects,
    folder: &Path,
    trees: [Option<Digest>; 2],
    differences: &mut Vec<Difference>,
) -> Result<()> {
    if trees[0] == trees[1] {
        return Ok(());
    }
    let mut pairs = BTreeMap::<_, [Option<Node>; 2]>::new();
    for (side, tree) in trees.into_iter().enumerate() {
        let Some(tree) = tree else { continue };
        for entry in objects.tree(tree)? {
            pairs.entry(entry.name).or_default()[side] = Some(entry.node);
        }
    }
    for (name, [old, new]) in pairs {
        if old == new {
            continue;
        }
        let path = path_in(folder, &name);
        let subtrees = [&old, &new].map(|node| node.as_ref().and_then(Node::tree));
        let difference = Difference {
            path: path.clone(),
            old,
            new,
        };
        let is_known = difference
            .old_not_kept()
            .or(difference.new_not_kept())
            .is_none();
        if difference.is_in_the_entry_itself() {
            differences.push(difference);
        }
        if is_known {
            compare(objects, &path, subtrees, differences)?;
        }
    }
    Ok(())
}

impl Difference {
    pub fn old_not_kept(&self) -> Option<Reason> {
        self.old.as_ref()?.reason_not_kept()
    }

    pub fn new_not_kept(&self) -> Option<Reason> {
        self.new.as_ref()?.reason_not_kept()
    }

    fn is_in_the_entry_itself(&self) -> bool {
        match (&self.old, &self.new) {
            (Some(Node::Folder { access: old, .. }), Some(Node::Folder { access: new, .. })) => {
                old != new
            }
            (
                Some(Node::NotKept { version: old, .. }),
                Some(Node::NotKept { version: new, .. }),
            ) => old != new,
            _ => true,
        }
    }

    pub fn kind(&self) -> ChangeKind {
        match (&self.old, &self.new) {
            (None, _) => ChangeKind::Created,
            (_, None) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        }
    }
}

/// As a person wants them listed: a folder that came or went is left out if its content is listed.
pub fn changes(differences: &[Difference]) -> Vec<Change> {
    let mut changes = Vec::new();
    for (index, difference) in differences.iter().enumerate() {
        let kind = difference.kind();
        let next = differences.get(index + 1);
        let is_implied = kind != ChangeKind::Modified
            && next.is_some_and(|next| next.path.starts_with(&difference.path));
        if !is_implied {
            changes.push(Change {
                path: difference.path.clone(),
                kind,
            });
        }
    }
    changes
}
