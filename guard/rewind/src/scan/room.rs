//! How much more may be stored.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

/// Shared by a scan's threads.
pub struct Room<'a> {
    /// Asked only if there is something to store.
    measure: &'a (dyn Fn() -> u64 + Sync),
    available: OnceLock<u64>,
    used: AtomicU64,
    lacking: AtomicU64,
    least_lacking: AtomicU64,
}

impl<'a> Room<'a> {
    pub fn new(measure: &'a (dyn Fn() -> u64 + Sync)) -> Self {
        Self {
            measure,
            available: OnceLock::new(),
            used: AtomicU64::new(0),
            lacking: AtomicU64::new(0),
            least_lacking: AtomicU64::new(u64::MAX),
        }
    }

    /// False if there are not so many bytes left.
    pub fn claim(&self, bytes: u64) -> bool {
        let available = *self.available.get_or_init(self.measure);
        let claimed = self
            .used
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |used| {
                (used + bytes <= available).then_some(used + bytes)
            });
        if let Err(used) = claimed {
            self.lacking.fetch_add(bytes, Ordering::Relaxed);
            self.least_lacking
                .fetch_min(used + bytes - available, Ordering::Relaxed);
        }
        claimed.is_ok()
    }

    pub fn give_back(&self, bytes: u64) {
        self.used.fetch_sub(bytes, Ordering::Relaxed);
    }

    /// For what must be stored whatever the limit.
    pub fn take(&self, bytes: u64) {
        self.used.fetch_add(bytes, Ordering::Relaxed);
    }

    pub fn used(&self) -> u64 {
        self.used.load(Ordering::Relaxed)
    }

    /// None if no claim was refused.
    pub fn shortage(&self) -> Option<Shortage> {
        let all = self.lacking.load(Ordering::Relaxed);
        let least = self.least_lacking.load(Ordering::Relaxed);
        (all > 0).then_some(Shortage { all, least })
    }
}

/// How many more bytes a scan would have needed.
#[derive(Clone, Copy)]
pub struct Shortage {
    /// To keep everything.
    pub all: u64,
    /// To keep one more file.
    pub least: u64,
}
