//! The log and the state that follows from it. State changes only here, and only once its row is written.

use std::io;
use std::path::PathBuf;
use std::time::Instant;

use jiff::{SignedDuration, Timestamp};
use sysknife_audit::{Durability, PublicKey, Writer};
use sysknife_base::{Refusal, text};
use sysknife_catalogue::privacy::Mask;
use sysknife_protocol::{
    Ending, Event, Live, Person, Phase, State, StateMachine, TxnId, Violation,
};
use tokio::sync::watch;

use crate::clock;
use crate::quota::{self, QuotaState, Quotas};
use crate::store::Store;

const SEGMENT_BYTES: u64 = 16 << 20;
const MAX_SENTENCE_LENGTH: usize = 1000;
/// How long a proposal waits for its approval.
pub const PROPOSAL_LIFE: SignedDuration = SignedDuration::from_hours(24);

type Result<T, E = LogError> = std::result::Result<T, E>;

/// Why the log did not do what it was asked. Its state is then as it was before.
#[derive(Debug, thiserror::Error)]
pub enum LogError {
    /// The rules of a transaction forbid the event, so writing it again will not help.
    #[error(transparent)]
    BrokenRule(#[from] Violation),
    /// The row did not reach the disk, for example because the disk is full. A later try may succeed.
    #[error("the audit log cannot be written, so nothing was done: {source}")]
    Write { folder: PathBuf, source: io::Error },
    #[error(
        "{user} has filled the {} MiB a day that one user's reads and plans may take",
        quota::BYTES >> 20
    )]
    OverQuota { user: String },
    #[error("no segment can be started: {0}")]
    NewSegment(io::Error),
    #[error("the log cannot be vouched for: {0}")]
    Checkpoint(io::Error),
}

impl From<LogError> for Refusal {
    fn from(error: LogError) -> Self {
        let cause = error.to_string();
        match error {
            LogError::BrokenRule(_) => Self::invalid(
                cause,
                "look at its state with history; if it has ended, plan it again",
            ),
            LogError::Write { folder, .. } => Self::unavailable(
                cause,
                format!(
                    "an administrator must free space for, or repair, {}",
                    folder.display()
                ),
            ),
            LogError::OverQuota { .. } => Self::limit(
                cause,
                "stop whatever is looping, and try again in ten minutes",
            ),
            LogError::NewSegment(_) => {
                Self::unavailable(cause, "`sysknife doctor` checks the log and its disk")
            }
            LogError::Checkpoint(_) => {
                Self::unavailable(cause, "`sysknife audit verify` finds the damage")
            }
        }
    }
}

/// The signed log, with the state of the live transactions. Every row goes through its `write`.
pub struct TransactionLog {
    writer: Writer,
    state: StateMachine,
    store: Store,
    quotas: Quotas,
    /// The size of the reserve at start-up.
    reserve_bytes: u64,
    changes: watch::Sender<()>,
    /// Endings that are in the log but could not be filed with their transaction yet.
    unfiled: Vec<Ending>,
    /// Why the last write failed, if it did.
    problem: Option<String>,
}

/// Proof that a receipt was spent and that the row saying so is on disk. A worker cannot be started without one.
pub struct Spent(TxnId);

impl Spent {
    pub fn txn(&self) -> &TxnId {
        &self.0
    }
}

impl TransactionLog {
    /// Verifies and replays the last segment, and records that the daemon has started.
    pub fn open(store: Store) -> Result<Self, Refusal> {
        let key = store.keys().signing(&store.log_folder())?;
        let mut state = StateMachine::default();
        let mut unfiled = Vec::new();
        let writer = Writer::open::<Event>(&store.log_folder(), key, |row| {
            let ending = state
                .apply(row.time, &row.event)
                .map_err(|violation| format!("breaks a rule: {violation}"))?;
            if let Some(ending) = ending
                && !store.has_ending(&ending.txn)
            {
                unfiled.push(ending);
            }
            Ok(())
        })
        .map_err(|error| {
            Refusal::unavailable(
                format!("the log cannot be continued: {error}"),
                format!(
                    "keep {} as evidence: move it aside, and a new log will be started",
                    store.log_folder().display()
                ),
            )
        })?;
        store.keys().publish(writer.first_key())?;
        let torn_row = writer.torn_tail().map(|path| path.display().to_string());
        let quotas = Quotas::default();
        let changes = watch::Sender::new(());
        store.reserve().refill();
        let reserve_bytes = store.reserve().bytes();
        let mut log = Self {
            writer,
            state,
            store,
            quotas,
            reserve_bytes,
            changes,
            unfiled,
            problem: None,
        };
        // A full disk must not keep the daemon from saying that the disk is full.
        let _ = log.record(&Event::DaemonStarted {
            version: env!("CARGO_PKG_VERSION").into(),
            torn_row,
        });
        Ok(log)
    }

    /// Ends the transactions whose time is up, and returns those that are still live.
    pub fn current_state(&mut self) -> &StateMachine {
        let now = clock::now();
        let mut lapsed = Vec::new();
        for live in self.state.live() {
            let message = match &live.phase {
                Phase::Proposed if now.wall.duration_since(live.proposed_at) > PROPOSAL_LIFE => {
                    "nobody approved it within a day"
                }
                Phase::Approved(approval) if !approval.receipt.is_fresh(&now) => {
                    "the approval ran out before it was executed"
                }
                _ => continue,
            };
            lapsed.push((live.txn.clone(), message));
        }
        for (txn, message) in lapsed {
            // If this cannot be written, the state machine still refuses the lapsed receipt.
            let _ = self.end(&txn, State::Expired, message);
        }
        &self.state
    }

    /// The state of `txn`, unless it has ended or was never proposed.
    pub fn live_state(&mut self, txn: &TxnId) -> Option<State> {
        self.current_state().get(txn).map(Live::state)
    }

    /// Why no row can be written, if none can.
    pub fn log_problem(&self) -> Option<String> {
        if self.problem.is_some() {
            return self.problem.clone();
        }
        let error = self.writer.require_untouched().err()?;
        Some(error.to_string())
    }

    /// How `txn` ended, if it has.
    pub fn ending(&self, txn: &TxnId) -> Option<Ending> {
        match self.unfiled.iter().find(|ending| ending.txn == *txn) {
            Some(ending) => Some(ending.clone()),
            None => self.store.ending(txn),
        }
    }

    /// Wakes after every row that changes a transaction.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Appends a row, and returns once it is on disk.
    pub fn record(&mut self, event: &Event) -> Result<()> {
        self.write(event, Durability::Synced)?;
        Ok(())
    }

    pub fn end(&mut self, txn: &TxnId, state: State, message: impl Into<String>) -> Result<()> {
        self.end_leaving(txn, state, &message.into(), &[])
    }

    /// Ends a transaction of which the sentences in `left` say what remains.
    pub fn end_leaving(
        &mut self,
        txn: &TxnId,
        state: State,
        message: &str,
        left: &[String],
    ) -> Result<()> {
        let mask = Mask::default();
        let left = left
            .iter()
            .map(|sentence| mask.apply(&text::clipped(sentence, MAX_SENTENCE_LENGTH)))
            .collect();
        self.record(&Event::Ended {
            txn: txn.clone(),
            state,
            message: mask.apply(message),
            left,
        })
    }

    /// Spends the receipt of `txn` on the plan with `digest`, whose sealed parts change `paths`.
    pub fn spend(
        &mut self,
        txn: &TxnId,
        by: &Person,
        digest: String,
        paths: Vec<String>,
    ) -> Result<Spent> {
        let receipt = match self.state.get(txn).and_then(Live::approval) {
            Some(approval) => approval.receipt.id.clone(),
            // The state machine refuses the row, and says why.
            None => String::new(),
        };
        self.record(&Event::Started {
            txn: txn.clone(),
            by: by.clone(),
            receipt,
            digest,
            at: clock::now(),
            paths,
        })?;
        Ok(Spent(txn.clone()))
    }

    /// Records what a user can cause at will, and charges it and `stored_bytes` to their share of the disk.
    pub fn record_for(&mut self, user: &Person, event: &Event, stored_bytes: u64) -> Result<()> {
        self.require_quota(user)?;
        let durability = if matches!(event, Event::Proposed { .. }) {
            Durability::Synced
        } else {
            Durability::Written
        };
        let bytes = self.write(event, durability)?;
        self.quotas
            .charge(user, bytes + stored_bytes, Instant::now());
        Ok(())
    }

    pub fn require_quota(&mut self, user: &Person) -> Result<()> {
        match self.quotas.standing(user, Instant::now()) {
            QuotaState::Good => return Ok(()),
            QuotaState::JustRanOut => {
                tracing::warn!("{} has used up their share of the log's disk", user.name);
                self.record(&Event::Throttled { by: user.clone() })?;
            }
            QuotaState::Throttled => {}
        }
        Err(LogError::OverQuota {
            user: user.name.clone(),
        })
    }

    pub fn throttled(&self) -> Vec<String> {
        self.quotas.throttled()
    }

    pub fn rows(&self) -> u64 {
        self.writer.rows()
    }

    pub fn first_key(&self) -> &PublicKey {
        self.writer.first_key()
    }

    pub fn key_problem(&self) -> Option<String> {
        self.store
            .keys()
            .problem(self.writer.first_key(), self.writer.current_key())
    }

    /// A signed statement of the log's length and root hash.
    pub fn checkpoint(&mut self) -> Result<String> {
        self.require_tree()?;
        self.writer
            .require_untouched()
            .map_err(LogError::Checkpoint)?;
        let note = self.writer.checkpoint().map_err(LogError::Checkpoint)?;
        note.ok_or_else(|| {
            LogError::Checkpoint(io::Error::other("its files differ from what was written"))
        })
    }

    /// Hands the log over to a new key, which signs from a new segment on.
    pub fn rotate_key(&mut self, by: &Person) -> Result<()> {
        let keys = self.store.keys();
        let folder = self.store.log_folder();
        self.new_segment(|writer, opened| {
            let rotated = writer.rotate(keys.prepare_next()?, Timestamp::now(), opened);
            // Also after a failure, so that the unused key is removed.
            keys.settle(&folder)?;
            rotated
        })?;
        self.record(&Event::KeyRotated { by: by.clone() })
    }

    /// Deletes the segments before the row `first_kept`.
    pub fn archive(&mut self, first_kept: u64, by: &Person) -> Result<()> {
        self.require_tree()?;
        self.new_segment(|writer, opened| writer.archive(first_kept, Timestamp::now(), opened))?;
        self.record(&Event::Archived {
            by: by.clone(),
            rows: first_kept,
        })
    }

    /// Brings the rows that were written without a sync to the disk.
    pub fn sync(&mut self) {
        if let Err(error) = self.writer.sync() {
            self.note_problem(&error);
        }
    }

    /// Checks `event` against the rules, appends its row, and only then changes the state. Returns the row's size.
    fn write(&mut self, event: &Event, durability: Durability) -> Result<u64> {
        let time = Timestamp::now();
        let transition = self.state.check(time, event)?;
        let bytes = self.append(time, event, durability)?;
        if let Some(ending) = self.state.commit(transition) {
            self.unfiled.push(ending);
        }
        self.file_endings();
        if durability == Durability::Synced {
            self.changes.send_replace(());
        }
        Ok(bytes)
    }

    /// Has the writer sign and append the row, drawing on the reserve if the disk is full.
    fn append(&mut self, time: Timestamp, event: &Event, durability: Durability) -> Result<u64> {
        // Reads may use half of the reserve. The rest is for the plan that frees the disk.
        let keep = match durability {
            Durability::Written => self.reserve_bytes / 2,
            Durability::Synced => 0,
        };
        let reserve = self.store.reserve();
        let folder = self.store.log_folder();
        let appended = reserve.cover(&folder, keep, || {
            self.start_segment_if_due(time)?;
            self.writer.append(time, event, durability)
        });
        match appended {
            Ok(bytes) => {
                self.problem = None;
                Ok(bytes)
            }
            Err(source) => {
                self.note_problem(&source);
                Err(LogError::Write { folder, source })
            }
        }
    }

    /// Copies each ending to its transaction's folder. One that cannot be copied is tried again after the next row.
    fn file_endings(&mut self) {
        for ending in std::mem::take(&mut self.unfiled) {
            if self.store.file_ending(&ending).is_err() {
                self.unfiled.push(ending);
            }
        }
    }

    fn start_segment_if_due(&mut self, time: Timestamp) -> io::Result<()> {
        let is_due = match self.writer.segment_bytes() {
            None => true,
            // Start-up files missing endings from the last segment, so that segment stays the last until they are filed.
            Some(bytes) => bytes >= SEGMENT_BYTES && self.unfiled.is_empty(),
        };
        if is_due {
            self.writer.start_segment(time, &self.opened()?)?;
        }
        Ok(())
    }

    /// Gives a log that was written without a tree its tree, and starts a segment that carries it.
    fn require_tree(&mut self) -> Result<()> {
        let was_missing = self.writer.recover_tree().map_err(LogError::Checkpoint)?;
        if was_missing {
            self.new_segment(|writer, opened| {
                writer.start_segment(Timestamp::now(), opened)?;
                Ok(())
            })?;
        }
        Ok(())
    }

    /// `start` is given the segment's first event.
    fn new_segment(
        &mut self,
        start: impl FnOnce(&mut Writer, &Event) -> io::Result<()>,
    ) -> Result<()> {
        if !self.unfiled.is_empty() {
            let cause = io::Error::other("the end of a transaction is still to be filed");
            return Err(LogError::NewSegment(cause));
        }
        self.writer
            .require_untouched()
            .map_err(LogError::NewSegment)?;
        let opened = self.opened().map_err(LogError::NewSegment)?;
        start(&mut self.writer, &opened).map_err(LogError::NewSegment)
    }

    /// The first event of a segment: a snapshot of the live transactions.
    fn opened(&self) -> io::Result<Event> {
        Ok(Event::Opened {
            host: nix::unistd::gethostname()?.to_string_lossy().into_owned(),
            live: self.state.live().cloned().collect(),
        })
    }

    fn note_problem(&mut self, error: &io::Error) {
        if self.problem.is_none() {
            tracing::error!("the log cannot be written, so nothing will run: {error}");
        }
        self.problem = Some(error.to_string());
    }
}
