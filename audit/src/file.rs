//! One segment's file.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;

use crate::{Durability, Row};

pub struct Segment {
    pub path: PathBuf,
    pub file: File,
    pub len: u64,
    device_and_inode: (u64, u64),
}

impl Segment {
    pub fn of(path: PathBuf, file: File) -> io::Result<Self> {
        let found = file.metadata()?;
        Ok(Self {
            path,
            file,
            len: found.len(),
            device_and_inode: (found.dev(), found.ino()),
        })
    }

    /// None if its name is now another file's.
    pub fn len_now(&self) -> io::Result<Option<u64>> {
        let named = self.path.metadata()?;
        Ok(((named.dev(), named.ino()) == self.device_and_inode).then_some(named.len()))
    }

    /// Writes to a deleted or replaced file succeed, and would be lost.
    pub fn require_untouched(&self) -> io::Result<()> {
        if self.len_now()? != Some(self.len) {
            return Err(io::Error::other(format!(
                "{} was changed by another program",
                self.path.display()
            )));
        }
        Ok(())
    }

    /// [`Self::require_untouched`] comes first.
    pub fn append(&mut self, line: &[u8], durability: Durability) -> io::Result<()> {
        let written = self.file.write_all(line).and_then(|()| match durability {
            Durability::Synced => self.file.sync_data(),
            Durability::Written => Ok(()),
        });
        match written {
            Ok(()) => self.len += line.len() as u64,
            // If this fails too, the check above refuses every later row.
            Err(_) => self.file.set_len(self.len)?,
        }
        written
    }
}

pub fn head<T>(segment: &Path, take: impl Fn(Row<IgnoredAny>) -> T) -> io::Result<Option<T>> {
    let mut taken = None;
    crate::each_line(segment, |line| {
        taken = Row::of(line).map(&take);
        Ok(false)
    })?;
    Ok(taken)
}

/// Without its newline. Empty if it has none, or is very long.
pub fn last_line(file: &File, len: u64) -> io::Result<Vec<u8>> {
    for window in [2 << 10, 256 << 10] {
        let mut tail = vec![0; len.min(window) as usize];
        file.read_exact_at(&mut tail, len.saturating_sub(window))?;
        if tail.pop() != Some(b'\n') {
            break;
        }
        match tail.iter().rposition(|byte| *byte == b'\n') {
            Some(end) => return Ok(tail.split_off(end + 1)),
            None if len <= window => return Ok(tail),
            None => {}
        }
    }
    Ok(Vec::new())
}

/// Creates `path` with all of `bytes` or not at all, and returns it open for appending.
pub fn create_whole(path: &Path, bytes: &[u8]) -> io::Result<File> {
    let partial = path.with_extension("partial");
    let mut file = OpenOptions::new()
        .create(true)
        .read(true)
        .append(true)
        .mode(0o600)
        .open(&partial)?;
    file.set_len(0)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    fs::rename(&partial, path)?;
    File::open(path.parent().unwrap_or(path))
        .and_then(|folder| folder.sync_all())
        .inspect_err(|_| {
            let _ = fs::remove_file(path);
        })?;
    Ok(file)
}
