//! Writing the guard's own files.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use sysknife_base::Refusal;

pub fn make_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// For its owner alone. After a crash, `path` has all of `bytes` or what it had before.
pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    make_folder(folder)?;
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    new.write_all(bytes)?;
    new.as_file().sync_all()?;
    new.persist(path)?;
    File::open(folder)?.sync_all()
}

/// Fails unless a new file of so many `bytes` can be written in `folder`. It leaves nothing behind.
pub(crate) fn require_room(folder: &Path, bytes: usize) -> io::Result<()> {
    tempfile::tempfile_in(folder)?.write_all(&vec![b'x'; bytes])
}

pub fn unusable(path: &Path, error: impl std::fmt::Display) -> Refusal {
    Refusal::unavailable(
        format!("cannot use {}: {error}", path.display()),
        "a person must make it writable and see that its disk has room, or set XDG_STATE_HOME to another folder",
    )
}
