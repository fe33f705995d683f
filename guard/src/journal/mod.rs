//! The user's signed journal, in the format of the daemon's log. Many short processes append to it in turn.

mod pruning;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sysknife_audit::{Durability, OpenError, SecretKey, Writer};
use sysknife_base::{Refusal, Result};
use sysknife_content::{Direction, Tier};
use sysknife_protocol::{Method, TxnId};

use crate::chain::Chain;
use crate::models::Unheard;
use crate::{Folders, Level, Verdict, lock, private};

const SEGMENT_BYTES: u64 = 16 << 20;
/// How much a call may read to give a new segment its tree.
const MAX_REREAD_BYTES: u64 = 8 * SEGMENT_BYTES;
/// Enough for other processes to write a few rows, and too short to hold anything up.
const A_MOMENT: Duration = Duration::from_millis(2);

/// No `type` is one of the daemon's, so that one verifier reads both logs.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    Call(Entry),
    /// `call` is the `seq` of its first row.
    CallEnded {
        call: u64,
        outcome: Ending,
        milliseconds: u64,
        /// What inspecting its result took.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        scan_microseconds: Option<u64>,
    },
    /// A prompt, a result or a description. A proxy writes none if there is nothing to report.
    Inspected(Inspected),
    #[serde(rename = "trail_cleared")]
    FlowHistoryCleared {},
    /// `doctor` has found out whether a row can be written.
    JournalChecked {},
    ToolsPinned {
        server: String,
        sha256: BTreeMap<String, String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        txn: Option<TxnId>,
    },
    HoldApproved {
        txn: TxnId,
        method: Method,
        #[serde(rename = "covers_rules")]
        is_for_an_hour: bool,
    },
    /// A person has answered the hold `txn` with `always`.
    AllowanceAdded {
        txn: TxnId,
        project: String,
        outline: String,
        rules: Vec<String>,
    },
    AllowanceRemoved {
        txn: TxnId,
    },
    /// It opens a segment before the last one is full, because the journal has a limit.
    SegmentStarted {},
    /// The rows before `first_kept` are deleted, because they are beyond the journal's limits.
    JournalPruned {
        first_kept: u64,
    },
    HoldDenied {
        txn: TxnId,
        reason: String,
    },
    /// `sysknife run` starts a command.
    Confined {
        client: String,
        project: String,
        program: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        sandbox: Option<String>,
        #[serde(flatten)]
        kept: Kept,
    },
    /// A conversation has proposed `txn` to the daemon, whose log has the rest.
    Planned {
        client: String,
        session: String,
        txn: TxnId,
    },
    /// `sysknife run` has taken back a change to a file that would have run outside.
    ChangeUndone {
        path: String,
        /// For git's settings, which ones.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        settings: Vec<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        failure: Option<String>,
    },
    /// A person has put a project back as it was at the restore point `to`.
    Rewound {
        project: String,
        to: String,
        /// The point that takes this back.
        restore_point: String,
        /// How many paths it changed.
        paths: usize,
    },
    Trusted {
        path: String,
        sha256: String,
    },
    Distrusted {
        path: String,
    },
}

impl Event {
    /// A routine row is not synced: waiting for the disk would cost several times the call itself.
    pub fn is_routine(&self) -> bool {
        matches!(
            self,
            Self::Call(Entry { txn: None, .. })
                | Self::CallEnded { .. }
                | Self::Confined { .. }
                | Self::Planned { .. }
                | Self::Inspected(Inspected { txn: None, .. })
        )
    }
}

/// A call's row. Anyone may read one, but only the pipeline makes one.
#[derive(Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    pub client: String,
    /// The client's id of the conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    /// Which start of a proxy it went through.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    pub tool: String,
    /// The resource or the prompt that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// It is no new call: it brings input that the server asked for, or asks a person about changed tools.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub continues: bool,
    /// The `seq` of the hook's row for the same call. Lists leave that one out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<u64>,
    pub cwd: String,
    /// Only where it is not `cwd`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// Which start of `sysknife run` it came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<String>,
    /// It came from inside `sysknife run`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub confined: bool,
    /// Without its data and secrets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    pub paths: Vec<String>,
    /// Those that a call which went on names, or that a confined command was let through to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<String>,
    pub score: u8,
    pub level: Level,
    pub rules: Vec<String>,
    pub verdict: Verdict,
    pub outcome: Disposition,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub txn: Option<TxnId>,
    #[serde(flatten)]
    pub kept: Kept,
    #[serde(flatten)]
    pub report: Report,
}

/// The restore point of a call that may write.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Kept {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore_point: Option<String>,
    /// Of how many files and folders it has no copy, apart from build output, dependencies and repositories.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub not_kept: usize,
    /// Why none could be taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub no_restore_point: Option<String>,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// The row of a prompt, a result or a description. Only the pipeline makes one.
#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Inspected {
    pub client: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// Only for a prompt, which may begin a conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<String>,
    /// The `seq` of the proxied call that it answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<u64>,
    pub tool: String,
    pub direction: Direction,
    pub bytes: usize,
    pub score: u8,
    pub verdict: Verdict,
    pub outcome: Disposition,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub txn: Option<TxnId>,
    #[serde(flatten)]
    pub report: Report,
}

/// What the content firewall made of something. It has none of the content.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Note>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chain: Option<Chain>,
    /// The verdict that a policy which only monitors has left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub would: Option<Verdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scan_microseconds: Option<u64>,
    /// Only where the policy names a model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decided_by: Option<Tier>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unheard: Vec<Unheard>,
}

impl Report {
    pub fn is_notable(&self) -> bool {
        !self.findings.is_empty() || !self.unheard.is_empty()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Note {
    pub rule: String,
    pub score: u8,
    pub why: String,
    pub count: u32,
    #[serde(default, skip_serializing_if = "Tier::is_patterns")]
    pub tier: Tier,
}

/// What the guard did with a call or with content.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Disposition {
    /// The guard had no objection.
    Passed,
    /// It is yellow, and passed because its restore point covers all that it destroys.
    Saved,
    /// Left to the client's own prompt.
    Asked,
    Held,
    Released,
    Denied,
    /// The client has no way to withhold it, so the agent was only told.
    Warned,
}

/// What became of a call that a proxy let through.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Completed,
    /// The server said so, or could not be reached.
    Failed,
    InputRequired,
    /// The server goes on with it as a task of its own.
    Deferred,
    // After each of these the server may or may not have done it.
    Cancelled,
    TimedOut,
    Oversized,
    Malformed,
    Unknown,
}

/// While one is open, no other process of this user writes a row or changes a hold.
pub struct Journal {
    writer: Writer,
    log: PathBuf,
    lock: File,
}

impl Journal {
    pub fn exists(folders: &Folders) -> bool {
        folders.state.join("audit").exists()
    }

    /// Fails if another process keeps it open for 5 s.
    pub fn open(folders: &Folders) -> Result<Self> {
        let log = folders.state.join("audit");
        let lock = lock::take(&log)?;
        Self::resume(folders, log, lock)
    }

    /// Writes a row, to find out whether a call's could be written.
    pub fn check(folders: &Folders) -> Result<()> {
        /// On a full disk this short row may still fit into the last block, where no call's row does.
        const ROOM_FOR_CALLS: usize = 64 << 10;
        Self::open(folders)?.record(&Event::JournalChecked {})?;
        private::require_room(&folders.state, ROOM_FOR_CALLS)
            .map_err(|error| private::unusable(&folders.state, error))
    }

    /// None if another process has it open, and not just for a moment.
    fn open_if_free(folders: &Folders) -> Result<Option<Self>> {
        let log = folders.state.join("audit");
        let unusable = |error| private::unusable(&log, error);
        let lock = lock::open(&log).map_err(unusable)?;
        if !lock::take_within(&lock, A_MOMENT).map_err(unusable)? {
            return Ok(None);
        }
        Self::resume(folders, log, lock).map(Some)
    }

    fn resume(folders: &Folders, log: PathBuf, lock: File) -> Result<Self> {
        let key = key(&folders.state, &log)?;
        match Writer::resume(&log, key) {
            Ok(writer) => Ok(Self { writer, log, lock }),
            Err(OpenError::Io(error)) => Err(private::unusable(&log, error)),
            Err(damage) => Err(cannot_continue(&log, damage)),
        }
    }

    /// Returns the row's `seq`.
    pub fn record(&mut self, event: &Event) -> Result<u64> {
        let durability = if event.is_routine() {
            Durability::Written
        } else {
            Durability::Synced
        };
        let written = match self.writer.segment_bytes() {
            Some(SEGMENT_BYTES..) => {
                // Without the tree the journal only cannot be cut here later, which is no reason to lose a row.
                let _ = self.writer.rebuild_tree(MAX_REREAD_BYTES);
                self.writer.start_segment(Timestamp::now(), event)
            }
            _ => self.writer.append(Timestamp::now(), event, durability),
        };
        written
            .map(|_| self.writer.rows() - 1)
            .map_err(|error| private::unusable(&self.log, error))
    }

    /// For a journal that was unlocked since its last row. None if it must be opened again.
    fn record_after_others(&mut self, event: &Event) -> Option<u64> {
        if let Some(seq) = self.record_unless_full(event) {
            return Some(seq);
        }
        let has_caught_up = self.writer.catch_up().ok()?;
        if has_caught_up {
            self.record_unless_full(event)
        } else {
            None
        }
    }

    /// The writer refuses a segment that has grown, but would not notice one that was started after its own.
    fn record_unless_full(&mut self, event: &Event) -> Option<u64> {
        if self.is_full() || self.writer.has_later_segment() {
            None
        } else {
            self.record(event).ok()
        }
    }

    fn is_full(&self) -> bool {
        self.writer
            .segment_bytes()
            .is_none_or(|bytes| bytes >= SEGMENT_BYTES)
    }
}

/// For a process that writes many rows. It takes the lock for each, and keeps the journal open between them.
#[derive(Default)]
pub(crate) struct Recorder(Option<Journal>);

impl Recorder {
    /// Returns the row's `seq`. It does not wait: None if another process has the journal open.
    pub fn try_record(&mut self, folders: &Folders, event: &Event) -> Result<Option<u64>> {
        if let Some(mut journal) = self.0.take() {
            let is_free = lock::take_within(&journal.lock, A_MOMENT);
            if !is_free.map_err(|error| private::unusable(&journal.log, error))? {
                return Ok(None);
            }
            if let Some(seq) = journal.record_after_others(event) {
                self.keep(journal);
                return Ok(Some(seq));
            }
        }
        let Some(mut journal) = Journal::open_if_free(folders)? else {
            return Ok(None);
        };
        let seq = journal.record(event)?;
        self.keep(journal);
        Ok(Some(seq))
    }

    fn keep(&mut self, journal: Journal) {
        if journal.lock.unlock().is_ok() {
            self.0 = Some(journal);
        }
    }
}

/// Made on first use.
fn key(state: &Path, log: &Path) -> Result<SecretKey> {
    let path = state.join("audit.key");
    match fs::read_to_string(&path) {
        Ok(pem) => SecretKey::from_pem(&pem)
            .map_err(|error| cannot_continue(log, format!("{} is {error}", path.display()))),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(private::unusable(&path, error)),
        Err(_) if sysknife_audit::segments(log).is_ok_and(|segments| !segments.is_empty()) => {
            Err(cannot_continue(log, format!("{} is gone", path.display())))
        }
        Err(_) => {
            let make = || {
                let key = SecretKey::generate()?;
                private::write(&state.join("audit.pub"), key.public().to_pem().as_bytes())?;
                private::write(&path, key.to_pem().as_bytes()).map(|()| key)
            };
            make().map_err(|error| private::unusable(&path, error))
        }
    }
}

fn cannot_continue(log: &Path, cause: impl std::fmt::Display) -> Refusal {
    Refusal::unavailable(
        format!("the journal cannot be continued: {cause}"),
        format!(
            "a person must move {} and the keys beside it aside as evidence; a new one is then started",
            log.display()
        ),
    )
}
