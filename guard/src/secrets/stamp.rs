//! Telling by one `stat` whether a file or a folder has changed.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// File times advance in ticks, so a second change within one tick would leave them as they are.
const TICK: SignedDuration = SignedDuration::from_millis(10);

/// The inode, the size, and the second and nanosecond of the last change.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Stamp(u64, u64, i64, i64);

impl Stamp {
    /// To be taken before reading. That of a path which has only just changed matches nothing later.
    pub fn before_reading(path: &Path) -> Option<Self> {
        let stamp = Self::of(path)?;
        let Self(_, _, second, nanosecond) = stamp;
        let changed = Timestamp::new(second, nanosecond as i32).unwrap_or_default();
        if Timestamp::now().duration_since(changed).abs() < TICK {
            return Some(Self::default());
        }
        Some(stamp)
    }

    pub fn matches(self, path: &Path) -> bool {
        Self::of(path) == Some(self)
    }

    fn of(path: &Path) -> Option<Self> {
        let found = path.metadata().ok()?;
        Some(Self(
            found.ino(),
            found.len(),
            found.ctime(),
            found.ctime_nsec(),
        ))
    }
}
