//! An index of both logs, at 32 bytes a row. The rows themselves stay in their files.

mod indexing;
mod names;
mod query;
mod sessions;

use std::collections::VecDeque;
use std::fs::File;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::indexing::{Summary, agent_of};
pub use self::names::{Names, Tool};
pub use self::query::{Cursor, Filter, Found, Order, Several};
pub use self::sessions::Sessions;

#[derive(Default)]
pub struct Store {
    /// By [`Log`], each oldest first.
    pub segments: [Vec<Segment>; 2],
    pub health: [Health; 2],
    pub names: Names,
    pub sessions: Sessions,
    /// Older rows of the journal are still being indexed.
    pub is_loading: bool,
    /// Goes up when a log has been replaced, which makes every cursor meaningless.
    pub epoch: u32,
    /// Goes up when a later row has changed or removed an entry.
    pub revision: u32,
    /// When a person last cleared the chains, in milliseconds.
    pub cleared_at: i64,
    /// The latest calls whose result has a row of its own, so that their end is not counted as another.
    inspected: VecDeque<u64>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Log {
    Journal,
    Daemon,
}

pub struct Segment {
    pub file: Arc<File>,
    pub first_seq: u64,
    pub entries: Vec<Entry>,
}

const _: () = assert!(size_of::<Entry>() == 32);

#[derive(Clone, Copy)]
pub struct Entry {
    // An `i64` of milliseconds would make it 40 bytes.
    second: u32,
    millisecond: u16,
    pub offset: u32,
    pub length: u32,
    /// Counted from the segment's first.
    number: u32,
    // Into `Names`.
    pub agent: u16,
    pub tool: u16,
    pub rules: u16,
    /// Into `Sessions`.
    pub session: u16,
    /// What the detectors took, plus one; 0 if none ran.
    scan_microseconds: u16,
    pub kind: Kind,
    pub verdict: Option<Verdict>,
    pub score: u8,
    pub has_chain: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Prompt,
    Call,
    Result,
    Description,
    /// A person's answer.
    Decision,
    Change,
    Read,
    System,
}

/// What became of something.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Allow,
    /// It was objected to and went on, because the policy only monitors or warns, or the client cannot withhold it.
    Warn,
    Sanitize,
    #[serde(alias = "hold")]
    Quarantine,
    Block,
    /// It was held, and a person has approved it. What then goes on is allowed.
    Released,
}

#[derive(Clone, Default, PartialEq, Serialize)]
pub struct Health {
    pub status: Status,
    pub rows: u64,
    /// What is broken, or why it is not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Checking,
    Intact,
    Broken,
    /// There is no journal yet, or the daemon cannot be reached.
    Absent,
}

impl Verdict {
    pub const NAMES: [&str; 6] = [
        "allow",
        "warn",
        "sanitize",
        "quarantine",
        "block",
        "released",
    ];

    /// As the page words them.
    pub const LABELS: [&str; 6] = [
        "Allowed",
        "Warned",
        "Sanitised",
        "Quarantined",
        "Blocked",
        "Released",
    ];

    pub fn is_stopped(self) -> bool {
        matches!(self, Self::Quarantine | Self::Block)
    }
}

impl Entry {
    pub fn milliseconds(&self) -> i64 {
        1000 * i64::from(self.second) + i64::from(self.millisecond)
    }

    pub fn scan_microseconds(&self) -> Option<u16> {
        self.scan_microseconds.checked_sub(1)
    }

    pub fn is_flagged(&self) -> bool {
        self.verdict > Some(Verdict::Allow)
    }
}

impl Store {
    pub fn entries(&self, log: Log) -> impl DoubleEndedIterator<Item = &Entry> {
        self.segments[log as usize]
            .iter()
            .flat_map(|segment| &segment.entries)
    }

    pub fn all_entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries(Log::Journal).chain(self.entries(Log::Daemon))
    }

    pub fn forget(&mut self, log: Log) {
        self.segments[log as usize].clear();
        self.sessions.forget(log);
        self.epoch += 1;
    }
}
