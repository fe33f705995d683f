//! The folder that holds the restore points of all of a user's projects.
//!
//! Each project has a folder of its own in it, named by a digest of the project's path:
//!
//! | File | Holds |
//! |---|---|
//! | `project` | that path |
//! | `points.jsonl` | the points, oldest first |
//! | `objects/` | the content of files and folders |
//! | `size` | the room that the objects take |
//! | `last-scan`, `tracked` | caches, which may be deleted |

use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::project::Project;
use crate::tree::Digest;

/// So much of the disk is left to others, or a twentieth of a smaller disk.
const RESERVE_BYTES: u64 = 1 << 30;

/// The limits on all of a user's restore points together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub max_bytes: u64,
    pub max_age: Duration,
}

/// The restore points of all of a user's projects.
#[derive(Clone)]
pub struct Store {
    pub(crate) folder: PathBuf,
    pub(crate) limits: Limits,
}

impl Store {
    /// `state` is the folder of all of sysknife's state. If a project contains it, it is neither recorded nor rewound.
    pub fn within(state: &Path, limits: Limits) -> Self {
        Self {
            folder: state.join("rewind"),
            limits,
        }
    }

    /// The restore points of the project in the folder `root`.
    pub fn project(&self, root: &Path) -> Project {
        let root = root.canonicalize().unwrap_or_else(|_| root.into());
        let digest = Digest::of(root.as_os_str().as_bytes());
        let folder = self.folder.join(hex::encode(&digest.0[..12]));
        Project::new(self.clone(), root, folder)
    }

    /// Every project that has been recorded.
    pub fn projects(&self) -> impl Iterator<Item = Project> {
        self.project_folders().filter_map(|folder| {
            let root = OsString::from_vec(fs::read(folder.join("project")).ok()?);
            Some(Project::new(self.clone(), root.into(), folder))
        })
    }

    /// The room that the store takes on its disk.
    pub fn used_bytes(&self) -> u64 {
        self.project_folders().map(|folder| used_by(&folder)).sum()
    }

    pub(crate) fn project_folders(&self) -> impl Iterator<Item = PathBuf> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        entries
            .map(|entry| entry.path())
            .filter(|path| path.is_dir())
    }

    pub(crate) fn room_within_limits(&self) -> u64 {
        let below_limit = self.limits.max_bytes.saturating_sub(self.used_bytes());
        let Ok(disk) = rustix::fs::statvfs(&self.folder) else {
            return below_limit;
        };
        // A file system without a limit of its own reports no blocks at all.
        if disk.f_blocks == 0 {
            return below_limit;
        }
        let reserve = RESERVE_BYTES.min(disk.f_blocks * disk.f_frsize / 20);
        below_limit.min((disk.f_bavail * disk.f_frsize).saturating_sub(reserve))
    }
}

fn used_by(project_store: &Path) -> u64 {
    object_bytes(project_store) + bytes_besides_objects(project_store)
}

pub(crate) fn bytes_besides_objects(project_store: &Path) -> u64 {
    let entries = fs::read_dir(project_store).into_iter().flatten().flatten();
    let files = entries.filter_map(|entry| entry.metadata().ok());
    files
        .filter(|found| found.is_file())
        .map(|found| found.len())
        .sum()
}

/// After a kill this is too low, until pruning counts again.
pub(crate) fn object_bytes(project_store: &Path) -> u64 {
    let text = fs::read_to_string(project_store.join("size")).unwrap_or_default();
    text.parse().unwrap_or(0)
}

pub(crate) fn set_object_bytes(project_store: &Path, bytes: u64) -> io::Result<()> {
    replace_file(&project_store.join("size"), bytes.to_string().as_bytes())
}

pub(crate) fn make_private_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// After a kill, `path` has all of `bytes` or what it had before. Nothing is synced.
pub(crate) fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut new = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    new.write_all(bytes)?;
    new.persist(path)?;
    Ok(())
}

/// Whether the file `mark` was [set](set_mark) within this time.
pub(crate) fn is_marked(mark: &Path, within: Duration) -> bool {
    let modified = fs::metadata(mark).and_then(|found| found.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < within))
}

/// A mark only saves work, so it does not matter if it cannot be set.
pub(crate) fn set_mark(mark: &Path) {
    let _ = replace_file(mark, b"");
}
