//! Changes the project's files. No link is followed, so nothing outside the project can be written.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Gid, Mode, OFlags, ResolveFlags, Uid};

use crate::diff::Difference;
use crate::error::{Error, Result};
use crate::objects::Objects;
use crate::points::new_id;
use crate::tree::{Access, Node};

/// What a folder's owner needs in order to change its entries.
const OWNER_RIGHTS: u32 = 0o700;

struct Restorer<'a> {
    root: File,
    objects: &'a Objects,
    /// The folders whose modes must be set in the end, when nothing more is written to them.
    final_modes: BTreeMap<PathBuf, u32>,
}

/// Makes each path what the `new` side says. It goes on after a failure, and returns the paths that failed, with causes.
pub fn apply(
    root: &Path,
    objects: &Objects,
    differences: &[Difference],
) -> Result<Vec<(PathBuf, String)>> {
    let root = File::open(root).map_err(|cause| Error::Project {
        path: root.into(),
        cause,
    })?;
    let mut restorer = Restorer {
        root,
        objects,
        final_modes: BTreeMap::new(),
    };
    let mut failures = Vec::new();
    let mut note = |path: &Path, outcome: io::Result<()>| {
        if let Err(error) = outcome {
            failures.push((path.to_owned(), error.to_string()));
        }
    };
    for difference in differences.iter().rev() {
        note(&difference.path, restorer.clear(difference));
    }
    for difference in differences {
        note(&difference.path, restorer.make(difference));
    }
    for (path, mode) in restorer.final_modes.iter().rev() {
        note(path, restorer.set_mode(path, *mode));
    }
    Ok(failures)
}

impl Restorer<'_> {
    /// Removes what is there, unless the new entry can take its place in one step.
    fn clear(&mut self, difference: &Difference) -> io::Result<()> {
        let Some(old) = &difference.old else {
            return Ok(());
        };
        let is_folder = old.tree().is_some();
        if difference
            .new
            .as_ref()
            .is_some_and(|new| new.tree().is_some() == is_folder)
        {
            return Ok(());
        }
        let (parent, name) = self.writable_parent(&difference.path)?;
        let flags = if is_folder {
            AtFlags::REMOVEDIR
        } else {
            AtFlags::empty()
        };
        rustix::fs::unlinkat(parent, name, flags)?;
        self.final_modes.remove(&difference.path);
        Ok(())
    }

    fn make(&mut self, difference: &Difference) -> io::Result<()> {
        let Some(new) = &difference.new else {
            return Ok(());
        };
        let (parent, name) = self.writable_parent(&difference.path)?;
        match new {
            Node::Folder { access, .. } => {
                if difference.old.as_ref().and_then(Node::tree).is_none() {
                    rustix::fs::mkdirat(&parent, name, Mode::from_raw_mode(OWNER_RIGHTS))?;
                }
                set_owner(&parent, name, *access);
                self.final_modes
                    .insert(difference.path.clone(), access.mode);
                Ok(())
            }
            Node::File {
                content, access, ..
            } => {
                let bytes = self.objects.read(*content).map_err(io::Error::other)?;
                put_in_place(&parent, name, |temporary| {
                    write_file(&parent, temporary, &bytes, *access)
                })
            }
            Node::Link { target } => put_in_place(&parent, name, |temporary| {
                Ok(rustix::fs::symlinkat(
                    target.as_slice(),
                    &parent,
                    temporary,
                )?)
            }),
            Node::NotKept { .. } => Ok(()),
        }
    }

    /// Opens the folder that `path` is in. The folders on the way get their owner's rights until the end.
    fn writable_parent<'p>(&mut self, path: &'p Path) -> io::Result<(OwnedFd, &'p OsStr)> {
        let folders: Vec<_> = path.ancestors().skip(1).collect();
        for folder in folders.into_iter().rev() {
            let mode = rustix::fs::fstat(self.open_folder(folder)?)?.st_mode & 0o7777;
            if mode & OWNER_RIGHTS != OWNER_RIGHTS {
                self.set_mode(folder, mode | OWNER_RIGHTS)?;
                self.final_modes.entry(folder.into()).or_insert(mode);
            }
        }
        self.parent(path)
    }

    /// For the project itself, this is the project and `.`.
    fn parent<'p>(&self, path: &'p Path) -> io::Result<(OwnedFd, &'p OsStr)> {
        let parent = self.open_folder(path.parent().unwrap_or(path))?;
        Ok((parent, path.file_name().unwrap_or(".".as_ref())))
    }

    fn open_folder(&self, path: &Path) -> io::Result<OwnedFd> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
        Ok(rustix::fs::openat2(
            &self.root,
            Path::new(".").join(path),
            flags,
            Mode::empty(),
            resolve,
        )?)
    }

    fn set_mode(&self, folder: &Path, mode: u32) -> io::Result<()> {
        // `chmod` would follow a link that has taken the folder's place.
        self.open_folder(folder)?;
        let (parent, name) = self.parent(folder)?;
        Ok(rustix::fs::chmodat(
            parent,
            name,
            Mode::from_raw_mode(mode),
            AtFlags::empty(),
        )?)
    }
}

/// Has `create` make the entry under a temporary name, so that a failure leaves the present one whole.
fn put_in_place(
    parent: &OwnedFd,
    name: &OsStr,
    create: impl FnOnce(&OsStr) -> io::Result<()>,
) -> io::Result<()> {
    let temporary = format!(".sysknife-{}", new_id());
    let placed = create(temporary.as_ref())
        .and_then(|()| Ok(rustix::fs::renameat(parent, &temporary, parent, name)?));
    if placed.is_err() {
        let _ = rustix::fs::unlinkat(parent, &temporary, AtFlags::empty());
    }
    placed
}

/// The file gets the present time, so that build tools notice it.
fn write_file(parent: &OwnedFd, name: &OsStr, bytes: &[u8], access: Access) -> io::Result<()> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::openat(
        parent,
        name,
        flags,
        Mode::from_raw_mode(0o600),
    )?);
    file.write_all(bytes)?;
    set_owner(parent, name, access);
    Ok(rustix::fs::fchmod(&file, Mode::from_raw_mode(access.mode))?)
}

/// Only root can give a file away. Anyone else gets it as their own, as with `git checkout`.
fn set_owner(parent: &OwnedFd, name: &OsStr, access: Access) {
    let owner = Some(Uid::from_raw(access.uid));
    let group = Some(Gid::from_raw(access.gid));
    let _ = rustix::fs::chownat(parent, name, owner, group, AtFlags::SYMLINK_NOFOLLOW);
}
