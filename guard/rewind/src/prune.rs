//! Deletes the oldest points, and then the copies that no point needs.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;

use crate::objects::{Objects, on_disk};
use crate::points::{self, Point};
use crate::project::lock_if_free;
use crate::scan::{Shortage, cache};
use crate::store::{self, Store, is_marked, set_mark};
use crate::tree::{Digest, Node};

const DAY: Duration = Duration::from_secs(24 * 3600);

/// A project's folder in the store, locked.
struct Held {
    folder: PathBuf,
    points: Vec<Point>,
    /// The project is being worked on, so the copies of its present files stay.
    is_active: bool,
    _lock: File,
}

/// The objects that some points need.
struct Needed {
    objects: Objects,
    digests: HashSet<Digest>,
    /// Apart from `digests`, since a file may have the same bytes as a tree.
    visited_trees: HashSet<Digest>,
}

impl Store {
    pub(crate) fn prune_daily(&self) {
        let mark = self.folder.join("pruned");
        if !is_marked(&mark, DAY) {
            set_mark(&mark);
            self.prune(self.limits.max_bytes, None);
        }
    }

    /// Pruning frees at least a fifth, so that it is seldom needed. It frees at most half, so that one huge download does
    /// not wipe out all history. None if that would not make room for a single file.
    pub(crate) fn size_that_would_help(&self, shortage: Shortage) -> Option<u64> {
        let used = self.used_bytes().min(self.limits.max_bytes);
        let to_free = shortage.all.clamp(used / 5, used / 2);
        (to_free >= shortage.least).then_some(used - to_free)
    }

    /// `active` is the folder of the project that needs the room. One that is busy or cannot be read is left for later.
    pub(crate) fn prune(&self, target_bytes: u64, active: Option<&Path>) {
        let mut projects = Vec::new();
        let mut fixed_bytes = 0;
        for folder in self.project_folders() {
            fixed_bytes += store::bytes_besides_objects(&folder);
            match Held::take(&folder, active == Some(&folder)) {
                Some(held) => projects.push(held),
                None => fixed_bytes += store::object_bytes(&folder),
            }
        }
        let used_bytes = self.used_bytes();
        let mut last_to_go = None;
        if used_bytes > target_bytes {
            last_to_go = latest_without_room(&projects, target_bytes.saturating_sub(fixed_bytes));
        }
        for project in projects {
            let stays = |point: &Point| {
                point.must_stay()
                    || point.age() < self.limits.max_age && Some(point.time) > last_to_go
            };
            let _ = project.keep_only(stays);
        }
    }
}

/// The time of the latest point that does not fit in, after all later points and those that must stay.
fn latest_without_room(projects: &[Held], room: u64) -> Option<Timestamp> {
    let mut used = 0;
    let mut costs = Vec::new();
    for project in projects {
        let mut needed = Needed::in_store(&project.folder);
        if project.is_active {
            used += needed.add_last_scan(&project.folder);
        }
        for point in project.points.iter().filter(|point| point.must_stay()) {
            used += needed.add_point(point);
        }
        for point in project.points.iter().rev() {
            costs.push((point.time, needed.add_point(point)));
        }
    }
    costs.sort_unstable_by(|one, other| other.cmp(one));
    for (time, bytes) in costs {
        used += bytes;
        if bytes > 0 && used > room {
            return Some(time);
        }
    }
    None
}

impl Held {
    fn take(folder: &Path, is_active: bool) -> Option<Self> {
        let lock = lock_if_free(folder).ok()??;
        Some(Self {
            folder: folder.into(),
            points: points::read(folder).ok()?,
            is_active,
            _lock: lock,
        })
    }

    /// In this order, a kill leaves no point and no cache that names a deleted object.
    fn keep_only(mut self, stays: impl Fn(&Point) -> bool) -> io::Result<()> {
        let count = self.points.len();
        self.points.retain(stays);
        if self.points.len() == count && count > 0 && !self.is_active {
            return Ok(());
        }
        points::replace(&self.folder, &self.points)?;
        if self.points.is_empty() && !self.is_active {
            cache::forget(&self.folder);
            return fs::remove_dir_all(&self.folder);
        }
        let mut needed = Needed::in_store(&self.folder);
        needed.add_last_scan(&self.folder);
        for point in &self.points {
            needed.add_point(point);
        }
        let kept_bytes = needed.objects.retain(&needed.digests)?;
        store::set_object_bytes(&self.folder, kept_bytes)
    }
}

/// Each method returns the room that it adds to what was needed before.
impl Needed {
    fn in_store(project_store: &Path) -> Self {
        Self {
            objects: Objects::within(project_store),
            digests: HashSet::new(),
            visited_trees: HashSet::new(),
        }
    }

    fn add_point(&mut self, point: &Point) -> u64 {
        let trees = [Some(point.before), point.after].into_iter().flatten();
        trees.map(|tree| self.add_tree(tree.0)).sum()
    }

    /// The next scan relies on these objects without looking.
    fn add_last_scan(&mut self, project_store: &Path) -> u64 {
        let mut bytes = 0;
        let mut ahead = Vec::from_iter(cache::load(project_store));
        while let Some(seen) = ahead.pop() {
            bytes += self.add_node(&seen.entry.node);
            ahead.extend(seen.children);
        }
        bytes
    }

    fn add_tree(&mut self, tree: Digest) -> u64 {
        if !self.visited_trees.insert(tree) {
            return 0;
        }
        self.digests.insert(tree);
        // What a damaged tree named cannot be restored through it any more.
        let entries = self.objects.tree(tree).unwrap_or_default();
        let below: u64 = entries.iter().map(|entry| self.add_node(&entry.node)).sum();
        self.objects.size_on_disk(tree) + below
    }

    fn add_node(&mut self, node: &Node) -> u64 {
        match node {
            Node::File { content, size, .. } if self.digests.insert(*content) => on_disk(*size),
            Node::Folder { tree, .. } => self.add_tree(*tree),
            _ => 0,
        }
    }
}
