//! Reading and putting back files while a confined command may be changing them. No link is ever followed.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};

use crate::layer::read_untrusted;

const MAX_DEPTH: usize = 8;

#[derive(Clone, PartialEq)]
pub enum Entry {
    File {
        content: Vec<u8>,
        mode: u32,
    },
    Link(PathBuf),
    /// It is too large, cannot be read, or is neither a file nor a link.
    Other,
}

pub type Entries = BTreeMap<PathBuf, Entry>;

/// Adds all that is at or below `path`. If a folder on the way from `root` is a link, that is added instead.
pub fn gather(root: &Path, path: &Path, entries: &mut Entries) {
    let on_the_way: Vec<_> = path
        .ancestors()
        .skip(1)
        .take_while(|folder| *folder != root)
        .collect();
    match on_the_way.into_iter().rfind(|folder| folder.is_symlink()) {
        Some(link) => gather_below(link, 0, entries),
        None => gather_below(path, 0, entries),
    }
}

fn gather_below(path: &Path, depth: usize, entries: &mut Entries) {
    let Ok(found) = path.symlink_metadata() else {
        return;
    };
    let entry = if found.is_symlink() {
        fs::read_link(path).map_or(Entry::Other, Entry::Link)
    } else if !found.is_dir() {
        let mode = found.mode() & 0o777;
        read_untrusted(path).map_or(Entry::Other, |content| Entry::File { content, mode })
    } else if let (Ok(names), true) = (fs::read_dir(path), depth < MAX_DEPTH) {
        // Git runs no hook with that ending.
        let is_run = |name: &fs::DirEntry| {
            name.path()
                .extension()
                .is_none_or(|ending| ending != "sample")
        };
        for name in names.flatten().filter(is_run) {
            gather_below(&name.path(), depth + 1, entries);
        }
        return;
    } else {
        Entry::Other
    };
    entries.insert(path.into(), entry);
}

/// Makes `path` the `wanted` entry, or nothing.
pub fn put_back(path: &Path, wanted: Option<&Entry>) -> io::Result<()> {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let folder = open_folder(folder)?;
    // Through the descriptor, so that the folder cannot be swapped for a link meanwhile.
    let by_descriptor = PathBuf::from(format!("/proc/self/fd/{}", folder.as_raw_fd()));
    let mode = fs::metadata(&by_descriptor)?.mode();
    if mode & 0o700 != 0o700 {
        rustix::fs::chmod(&by_descriptor, Mode::from_raw_mode(mode | 0o700))?;
    }
    let place = by_descriptor.join(name);
    match place.symlink_metadata() {
        Ok(found) if found.is_dir() => {
            // A folder that cannot be listed cannot be emptied, but it can be moved out of the way.
            fs::remove_dir_all(&place)
                .or_else(|_| fs::rename(&place, place.with_extension("undone")))?;
        }
        Ok(_) if !matches!(wanted, Some(Entry::File { .. })) => fs::remove_file(&place)?,
        _ => {}
    }
    match wanted {
        Some(Entry::File { content, mode }) => {
            let mut new = tempfile::NamedTempFile::new_in(&by_descriptor)?;
            new.write_all(content)?;
            rustix::fs::fchmod(new.as_file(), Mode::from_raw_mode(*mode))?;
            let _: File = new.persist(place)?;
            Ok(())
        }
        Some(Entry::Link(destination)) => std::os::unix::fs::symlink(destination, place),
        Some(Entry::Other) | None => Ok(()),
    }
}

/// Makes it if it is missing.
fn open_folder(path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let open = || rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
    match (open(), path.parent()) {
        (Err(rustix::io::Errno::NOENT), Some(parent)) => {
            let name = path.file_name().unwrap_or(OsStr::new(""));
            rustix::fs::mkdirat(open_folder(parent)?, name, Mode::from_raw_mode(0o755))?;
            Ok(open()?)
        }
        (opened, _) => Ok(opened?),
    }
}
