//! The files that a call changed, with their content before and after.

use std::collections::{HashMap, HashSet};

use crate::diff::{self, Change};
use crate::error::Result;
use crate::project::Project;
use crate::scan::Purpose;
use crate::tree::{Node, Reason};

/// What the call of one point changed.
pub struct Edits {
    pub point: String,
    /// Nothing told of the call's end, so this is all that changed up to the next point.
    pub may_include_others: bool,
    pub files: Vec<Edit>,
}

/// One changed path, for [`Project::contents`].
pub struct Edit {
    pub change: Change,
    sides: [Option<Node>; 2],
}

/// What is at a path at one moment.
pub enum Content {
    Absent,
    File {
        bytes: Vec<u8>,
        mode: u32,
    },
    TooLarge,
    Folder,
    /// With its target.
    Link(String),
    NotKept(Reason),
}

impl Project {
    /// What the calls of the points `ids` changed. A point that is no longer kept is left out.
    pub fn edits(&self, ids: &HashSet<&str>) -> Result<Vec<Edits>> {
        let points = self.points()?;
        let mut all = Vec::new();
        for (index, point) in points
            .iter()
            .enumerate()
            .filter(|(_, point)| ids.contains(&*point.id))
        {
            let end = match point
                .after
                .or(points.get(index + 1).map(|next| next.before))
            {
                Some(tree) => tree.0,
                None if self.root().exists() => self.scan(Purpose::Listing)?.0.top,
                None => point.before.0,
            };
            let differences = self.made_by(point, end)?;
            let by_path: HashMap<_, _> = differences
                .iter()
                .map(|difference| (&difference.path, difference))
                .collect();
            let edit = |change: Change| {
                let difference = by_path[&change.path];
                Edit {
                    sides: [difference.old.clone(), difference.new.clone()],
                    change,
                }
            };
            all.push(Edits {
                point: point.id.clone(),
                may_include_others: point.after.is_none() && point.call.writes.is_none(),
                files: diff::changes(&differences).into_iter().map(edit).collect(),
            });
        }
        Ok(all)
    }

    /// What was at the path before the call, and what after it. Files over `max_bytes` are not read.
    pub fn contents(&self, edit: &Edit, max_bytes: u64) -> Result<[Content; 2]> {
        let read = |side: &Option<Node>| {
            Ok(match side {
                None => Content::Absent,
                Some(Node::File { size, .. }) if *size > max_bytes => Content::TooLarge,
                Some(Node::File {
                    content, access, ..
                }) => Content::File {
                    bytes: self.objects.read(*content)?,
                    mode: access.mode & 0o7777,
                },
                Some(Node::Folder { .. }) => Content::Folder,
                Some(Node::Link { target }) => {
                    Content::Link(String::from_utf8_lossy(target).into())
                }
                Some(Node::NotKept { reason, .. }) => Content::NotKept(*reason),
            })
        };
        Ok([read(&edit.sides[0])?, read(&edit.sides[1])?])
    }
}
