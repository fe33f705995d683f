//! What an auditor does with a log: source → replay → verdict, and from there exports, reports and a central database.
//!
//! Start at [`Replay`], which reads a [`Source`] and gives a [`Verdict`].
//!
//! None of it runs in the daemon, and only archiving needs root.

pub mod archive;
pub mod database;
pub mod export;
pub mod forward;
pub mod inputs;
mod replay;
pub mod report;
mod source;
pub mod summary;

use jiff::Timestamp;

pub use crate::replay::{Expected, Replay, Status, Verdict};
pub use crate::source::Source;

/// A span of time, which may be open at either end.
#[derive(Clone, Copy, Default)]
pub struct Period {
    pub since: Option<Timestamp>,
    /// The first moment after it.
    pub until: Option<Timestamp>,
}

impl Period {
    fn has_begun(&self, time: Timestamp) -> bool {
        self.since.is_none_or(|since| time >= since)
    }

    fn has_ended(&self, time: Timestamp) -> bool {
        self.until.is_some_and(|until| time >= until)
    }

    fn contains(&self, time: Timestamp) -> bool {
        self.has_begun(time) && !self.has_ended(time)
    }
}
