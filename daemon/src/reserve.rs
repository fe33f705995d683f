//! Disk space set aside, so that a plan to free a full disk can still be stored, logged and run.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{FallocateFlags, fallocate, statvfs};

use crate::store::private_file;

const BYTES: u64 = 16 << 20;
/// Given up a little at a time, since whatever filled the disk may take what is left over.
const PORTION: u64 = 64 << 10;

pub struct Reserve(PathBuf);

impl Reserve {
    pub fn of(state_dir: &Path) -> Self {
        Self(state_dir.join("reserve"))
    }

    pub fn bytes(&self) -> u64 {
        self.0.metadata().map_or(0, |found| found.len())
    }

    /// Grows back, but never to more than a quarter of the room that there is.
    pub fn refill(&self) {
        let grow = || {
            let file = self.open()?;
            let free = statvfs(&self.0).map(|disk| disk.f_bavail * disk.f_frsize)?;
            let wanted = BYTES.min((free + self.bytes()) / 4);
            if wanted > self.bytes() {
                fallocate(&file, FallocateFlags::empty(), 0, wanted)?;
            }
            io::Result::Ok(())
        };
        if let Err(error) = grow() {
            tracing::warn!(
                "cannot set disk space aside in {}: {error}",
                self.0.display()
            );
        }
    }

    /// Runs `write`, which writes in `folder` and must be safe to repeat, giving up space until it fits or only `keep`
    /// bytes are left.
    pub fn cover<T>(
        &self,
        folder: &Path,
        keep: u64,
        mut write: impl FnMut() -> io::Result<T>,
    ) -> io::Result<T> {
        loop {
            let written = write();
            let is_full = matches!(&written, Err(error) if error.kind() == ErrorKind::StorageFull);
            if !is_full {
                return written;
            }
            let has_made_room = self.release(folder, keep).unwrap_or(false);
            if !has_made_room {
                return written;
            }
        }
    }

    fn release(&self, folder: &Path, keep: u64) -> io::Result<bool> {
        let file = self.open()?;
        let found = file.metadata()?;
        if found.len() <= keep || found.dev() != folder.metadata()?.dev() {
            return Ok(false);
        }
        file.set_len(found.len().saturating_sub(PORTION))?;
        // ext4 lends freed blocks out again only once that is on disk.
        file.sync_all()?;
        Ok(true)
    }

    fn open(&self) -> io::Result<File> {
        private_file().write(true).create(true).open(&self.0)
    }
}
