//! What the last scan saw. With it, a file that has not changed costs one `stat`.

use std::fs;
use std::path::Path;

use jiff::Timestamp;
use rustix::fs::Stat;
use serde::{Deserialize, Serialize};

use crate::store::replace_file;
use crate::tree::Entry;

const FILE: &str = "last-scan";
const NANOSECONDS: i64 = 1_000_000_000;

#[derive(Serialize, Deserialize)]
pub struct Seen {
    pub entry: Entry,
    /// None if the file must be read again in any case.
    pub stamp: Option<Stamp>,
    /// A folder's entries, sorted by name.
    pub children: Vec<Seen>,
}

/// A program can set a file's modification time back, but not its change time.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    inode: u64,
    size: u64,
    pub modified: i64,
    changed: i64,
}

impl Stamp {
    // The fields' types differ between architectures.
    #[allow(clippy::unnecessary_cast)]
    pub fn of(stat: &Stat) -> Self {
        let time = |seconds: i64, nanoseconds: i64| {
            seconds.wrapping_mul(NANOSECONDS).wrapping_add(nanoseconds)
        };
        Self {
            inode: stat.st_ino as u64,
            size: stat.st_size as u64,
            modified: time(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            changed: time(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
        }
    }

    pub fn size(self) -> u64 {
        self.size
    }

    /// Files' times advance in ticks, so one that was just written could change again and keep its stamp.
    pub fn is_settled(self) -> bool {
        // A file system that keeps only whole seconds may round to two.
        let tick = if self.changed % NANOSECONDS == 0 {
            2 * NANOSECONDS
        } else {
            NANOSECONDS / 50
        };
        i128::from(self.changed) + i128::from(tick) < Timestamp::now().as_nanosecond()
    }
}

/// Copies are not synced, so after a power cut the cache may name some that were lost. It lasts for one boot.
fn boot_id() -> Vec<u8> {
    fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

pub fn load(project_store: &Path) -> Option<Seen> {
    let bytes = fs::read(project_store.join(FILE)).ok()?;
    postcard::from_bytes(bytes.strip_prefix(&*boot_id())?).ok()
}

/// If this fails, the next scan reads more files again, and nothing else is lost.
pub fn save(project_store: &Path, top: &Seen) {
    if let Ok(bytes) = postcard::to_extend(top, boot_id()) {
        let _ = replace_file(&project_store.join(FILE), &bytes);
    }
}

pub fn forget(project_store: &Path) {
    let _ = fs::remove_file(project_store.join(FILE));
}
