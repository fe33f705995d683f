//! Walks the project, copies what has changed since the last walk, and stores a tree for each folder.
//!
//! It goes by descriptor and follows no link, so nothing outside the project gets into the store.

pub mod cache;
mod room;

use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Instant;

use rayon::prelude::*;
use rustix::fs::{AtFlags, FileType, Mode, OFlags, RawDir, Stat};
use rustix::io::Errno;
use serde_bytes::ByteBuf;

use self::cache::{Seen, Stamp};
pub use self::room::{Room, Shortage};
use crate::MAX_ENTRIES;
use crate::error::{Error, Result};
use crate::objects::{Objects, on_disk};
use crate::selection::{Ignores, Selection, Zone};
use crate::tracked::PathSet;
use crate::tree::{Access, Digest, Entry, Node, Reason, TOP, path_in};

const MAX_DEPTH: usize = 128;
const MAX_THREADS: usize = 8;
const STACK_BYTES: usize = 32 << 20;

/// What a scan is for.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// A call waits, so at this time the scan stops and marks what is left. The next scan goes on from there.
    Call(Instant),
    Listing,
    /// It keeps these paths whatever they have become, and lifts its owner's missing rights for a moment to read them.
    Rewind(&'a PathSet),
}

struct Scan<'a> {
    objects: &'a Objects,
    selection: Selection<'a>,
    purpose: Purpose<'a>,
    room: &'a Room<'a>,
    device: u64,
    /// The device and the inode of the folder with sysknife's state.
    state: Option<(u64, u64)>,
    entries: AtomicUsize,
    is_cache_outdated: AtomicBool,
}

/// The folder whose entries are being scanned.
#[derive(Clone, Copy)]
struct Parent<'a> {
    descriptor: BorrowedFd<'a>,
    path: &'a Path,
    zone: Zone,
    ignores: &'a Ignores<'a>,
    depth: usize,
}

/// An entry as it is now, and whether that is what the cache has.
struct Scanned {
    seen: Seen,
    is_unchanged: bool,
}

/// Returns the digest of the top tree.
pub fn run(project: &Path, project_store: &Path, purpose: Purpose, room: &Room) -> Result<Digest> {
    let unreadable = |cause| Error::Project {
        path: project.into(),
        cause,
    };
    let folder = File::open(project).map_err(unreadable)?;
    let stat = rustix::fs::fstat(&folder).map_err(|errno| unreadable(errno.into()))?;
    let nothing = PathSet::default();
    let also_wanted = match purpose {
        Purpose::Rewind(paths) => paths,
        Purpose::Call(_) | Purpose::Listing => &nothing,
    };
    let scan = Scan {
        objects: &Objects::within(project_store),
        selection: Selection::new(project, project_store, also_wanted),
        purpose,
        room,
        device: stat.st_dev,
        state: rustix::fs::stat(project_store.join("../.."))
            .ok()
            .map(|state| (state.st_dev, state.st_ino)),
        entries: AtomicUsize::new(0),
        is_cache_outdated: AtomicBool::new(false),
    };
    let parent = Parent {
        descriptor: folder.as_fd(),
        path: Path::new(""),
        zone: Zone::Work,
        ignores: &Ignores::of_repository(project),
        depth: 0,
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(threads.min(MAX_THREADS))
        .stack_size(STACK_BYTES)
        .build()
        .map_err(|error| unreadable(io::Error::other(error)))?;
    let top = pool.install(|| scan.entry(parent, TOP.to_vec(), cache::load(project_store)))?;
    let top = top.ok_or_else(|| unreadable(io::ErrorKind::NotFound.into()))?;
    if scan.is_cache_outdated.load(Ordering::Relaxed) {
        cache::save(project_store, &top.seen);
    }
    scan.store_tree(std::slice::from_ref(&top.seen))
}

impl Scan<'_> {
    /// None if it has just been deleted. `old` is what the cache has under that name.
    fn entry(
        &self,
        parent: Parent,
        name: Vec<u8>,
        mut old: Option<Seen>,
    ) -> Result<Option<Scanned>> {
        let mut stamp = None;
        let mut children = Vec::new();
        let node = match rustix::fs::statat(parent.descriptor, &*name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => return Ok(None),
            Err(_) => Node::without_copy(Reason::Unreadable),
            Ok(stat) => match FileType::from_raw_mode(stat.st_mode) {
                FileType::RegularFile => self.file(parent, &name, &stat, old.as_ref(), &mut stamp),
                FileType::Directory => self.with_rights(parent, &name, &stat, 0o500, || {
                    self.folder(parent, &name, &stat, old.as_mut(), &mut children)
                })?,
                FileType::Symlink => link(parent, &name),
                _ => Node::without_copy(Reason::Special),
            },
        };
        let is_unchanged = old.as_ref().is_some_and(|old| old.entry.node == node);
        if !is_unchanged || old.is_some_and(|old| old.stamp != stamp) {
            self.is_cache_outdated.store(true, Ordering::Relaxed);
        }
        let entry = Entry {
            name: ByteBuf::from(name),
            node,
        };
        let seen = Seen {
            entry,
            stamp,
            children,
        };
        Ok(Some(Scanned { seen, is_unchanged }))
    }

    /// Sets `reliable_stamp` if the next scan may take the same stamp for the same content.
    fn file(
        &self,
        parent: Parent,
        name: &[u8],
        stat: &Stat,
        old: Option<&Seen>,
        reliable_stamp: &mut Option<Stamp>,
    ) -> Node {
        let stamp = Stamp::of(stat);
        let not_kept = |reason: Reason| Node::NotKept {
            reason,
            version: reason.is_loss().then_some((stamp.size(), stamp.modified)),
        };
        let path = || path_in(parent.path, name);
        if let Some(reason) =
            self.selection
                .file(name, stamp.size(), parent.zone, parent.ignores, path)
        {
            return not_kept(reason);
        }
        if let Some(old) = old
            && old.stamp == Some(stamp)
        {
            *reliable_stamp = Some(stamp);
            return old.entry.node.clone();
        }
        let is_settled = stamp.is_settled();
        match self.with_rights(parent, name, stat, 0o400, || {
            self.copy(parent, name, stamp.size())
        }) {
            Ok((content, size)) => {
                *reliable_stamp = is_settled.then_some(stamp);
                Node::File {
                    content,
                    size,
                    access: access_of(stat),
                }
            }
            Err(reason) => not_kept(reason),
        }
    }

    /// Returns the digest and the size of what was read.
    fn copy(
        &self,
        parent: Parent,
        name: &[u8],
        size: u64,
    ) -> std::result::Result<(Digest, u64), Reason> {
        if self.is_late() {
            return Err(Reason::OutOfTime);
        }
        // Before reading, or a full store would have each call read the whole project in vain.
        if !self.room.claim(on_disk(size)) {
            return Err(Reason::NoRoom);
        }
        let release = |reason| {
            self.room.give_back(on_disk(size));
            reason
        };
        let bytes = read(parent, name, size).map_err(|_| release(Reason::Unreadable))?;
        let digest = Digest::of(&bytes);
        if self.objects.has(digest, bytes.len()) {
            self.room.give_back(on_disk(size));
        } else {
            self.objects
                .write(digest, &bytes)
                .map_err(|_| release(Reason::NoRoom))?;
        }
        Ok((digest, bytes.len() as u64))
    }

    fn folder(
        &self,
        parent: Parent,
        name: &[u8],
        stat: &Stat,
        old: Option<&mut Seen>,
        children: &mut Vec<Seen>,
    ) -> Result<Node> {
        let path = path_in(parent.path, name);
        let old_tree = old.as_ref().and_then(|old| old.entry.node.tree());
        let old_children = old
            .map(|old| std::mem::take(&mut old.children))
            .unwrap_or_default();
        let (descriptor, names, zone) = match self.enter(parent, name, &path, stat) {
            Ok(entered) => entered,
            Err(reason) => {
                // What was copied before need not be read again when there is time.
                if reason == Reason::OutOfTime {
                    *children = old_children;
                }
                return Ok(Node::without_copy(reason));
            }
        };
        if self.entries.fetch_add(names.len(), Ordering::Relaxed) + names.len() > MAX_ENTRIES {
            return Err(Error::TooManyFiles);
        }
        let has_own_ignores = zone == Zone::Work && names.iter().any(|name| name == b".gitignore");
        let own_ignores = has_own_ignores.then(|| self.selection.ignores_in(&path, parent.ignores));
        let here = Parent {
            descriptor: descriptor.as_fd(),
            path: &path,
            zone,
            ignores: own_ignores.as_ref().unwrap_or(parent.ignores),
            depth: parent.depth + 1,
        };

        let old_count = old_children.len();
        let scanned: Result<Vec<_>> = paired(names, old_children)
            .into_par_iter()
            .map(|(name, old)| self.entry(here, name, old))
            .collect();
        let mut is_unchanged = true;
        for child in scanned?.into_iter().flatten() {
            is_unchanged &= child.is_unchanged;
            children.push(child.seen);
        }
        let tree = match old_tree {
            Some(tree) if is_unchanged && children.len() == old_count => tree,
            _ => self.store_tree(children)?,
        };
        Ok(Node::Folder {
            tree,
            access: access_of(stat),
            has_gaps: children.iter().any(|child| child.entry.node.has_gaps()),
        })
    }

    /// Opens and lists a folder, unless it is left out.
    fn enter(
        &self,
        parent: Parent,
        name: &[u8],
        path: &Path,
        stat: &Stat,
    ) -> std::result::Result<(OwnedFd, Vec<Vec<u8>>, Zone), Reason> {
        let mut zone = parent.zone;
        if name != TOP {
            zone = self.selection.folder(path, zone, parent.ignores)?;
        }
        if self.state == Some((stat.st_dev, stat.st_ino)) {
            return Err(Reason::OwnState);
        }
        if stat.st_dev != self.device {
            return Err(Reason::Mounted);
        }
        if parent.depth > MAX_DEPTH {
            return Err(Reason::TooDeep);
        }
        if self.is_late() {
            return Err(Reason::OutOfTime);
        }
        let (descriptor, names) = list(parent, name).map_err(|_| Reason::Unreadable)?;
        let zone = self
            .selection
            .marked_folder(path, zone, names.iter().map(Vec::as_slice))?;
        Ok((descriptor, names, zone))
    }

    /// Trees are small, and without them there is no point at all. So they may go past the limit.
    fn store_tree(&self, children: &[Seen]) -> Result<Digest> {
        let entries: Vec<&Entry> = children.iter().map(|child| &child.entry).collect();
        let bytes = postcard::to_stdvec(&entries).expect("entries can be encoded");
        let digest = Digest::of(&bytes);
        if !self.objects.has(digest, bytes.len()) {
            let written = self.objects.write(digest, &bytes);
            written.map_err(Error::in_store(self.objects.folder()))?;
            self.room.take(on_disk(bytes.len() as u64));
        }
        Ok(digest)
    }

    /// A rewind must get past a `chmod -R 000`, so it gives the owner `rights` while `work` runs.
    fn with_rights<T>(
        &self,
        parent: Parent,
        name: &[u8],
        stat: &Stat,
        rights: u32,
        work: impl FnOnce() -> T,
    ) -> T {
        let mode = access_of(stat).mode;
        if mode & rights == rights || !matches!(self.purpose, Purpose::Rewind(_)) {
            return work();
        }
        let set = |mode| {
            rustix::fs::chmodat(
                parent.descriptor,
                name,
                Mode::from_raw_mode(mode),
                AtFlags::empty(),
            )
        };
        // Where that is not allowed, the entry is marked as unreadable.
        let _ = set(mode | rights);
        let outcome = work();
        let _ = set(mode);
        outcome
    }

    fn is_late(&self) -> bool {
        matches!(self.purpose, Purpose::Call(deadline) if Instant::now() > deadline)
    }
}

fn access_of(stat: &Stat) -> Access {
    Access {
        mode: stat.st_mode & 0o7777,
        uid: stat.st_uid,
        gid: stat.st_gid,
    }
}

fn link(parent: Parent, name: &[u8]) -> Node {
    match rustix::fs::readlinkat(parent.descriptor, name, Vec::new()) {
        Ok(target) => Node::Link {
            target: ByteBuf::from(target.into_bytes()),
        },
        Err(_) => Node::without_copy(Reason::Unreadable),
    }
}

/// What a growing file gains after its `size` was seen is left to the next scan.
fn read(parent: Parent, name: &[u8], size: u64) -> io::Result<Vec<u8>> {
    // It may have been replaced by a link or a pipe by now.
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::openat(
        parent.descriptor,
        name,
        flags,
        Mode::empty(),
    )?);
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(size).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The open folder, and the sorted names in it.
fn list(parent: Parent, name: &[u8]) -> io::Result<(OwnedFd, Vec<Vec<u8>>)> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let descriptor = rustix::fs::openat(parent.descriptor, name, flags, Mode::empty())?;
    let mut buffer = [MaybeUninit::uninit(); 16 << 10];
    let mut entries = RawDir::new(&descriptor, &mut buffer);
    let mut names = Vec::new();
    while let Some(entry) = entries.next() {
        let name = entry?.file_name().to_bytes().to_vec();
        if name != b"." && name != b".." {
            names.push(name);
        }
    }
    names.sort_unstable();
    Ok((descriptor, names))
}

/// Each name with what the cache has for it. Both lists are sorted.
fn paired(names: Vec<Vec<u8>>, old: Vec<Seen>) -> Vec<(Vec<u8>, Option<Seen>)> {
    let mut old = old.into_iter().peekable();
    let mut pairs = Vec::with_capacity(names.len());
    for name in names {
        while old.next_if(|seen| *seen.entry.name < name).is_some() {}
        let seen = old.next_if(|seen| *seen.entry.name == name);
        pairs.push((name, seen));
    }
    pairs
}
