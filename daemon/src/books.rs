//! The log and the state that follows from it. State changes only here, and only once its row is written.

use std::time::Instant;

use jiff::{SignedDuration, Timestamp};
use sysknife_audit::{Durability, PublicKey, Writer};
use sysknife_base::{Refusal, Result, text};
use sysknife_catalogue::privacy::Mask;
use sysknife_protocol::{Ending, Event, Live, Person, Phase, State, StateMachine, TxnId};
use tokio::sync::watch;

use crate::clock;
use crate::quota::{self, Quotas, Standing};
use crate::store::Store;

const SEGMENT_BYTES: u64 = 16 << 20;
const MAX_SENTENCE_LENGTH: usize = 1000;
pub const PROPOSAL_LIFE: SignedDuration = SignedDuration::from_hours(24);

pub struct TransactionLog {
    writer: Writer,
    ledger: StateMachine,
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
    pub fn open(store: Store) -> Result<Self> {
        let key = store.keys().signing(&store.log())?;
        let mut ledger = StateMachine::default();
        let mut unfiled = Vec::new();
        let writer = Writer::open::<Event>(&store.log(), key, |row| {
            let ending = ledger
                .apply(row.time, &row.event)
                .map_err(|violation| format!("breaks a rule: {violation}"))?;
            unfiled.extend(ending.filter(|ending| !store.has_ending(&ending.txn)));
            Ok(())
        })
        .map_err(|error| {
            Refusal::unavailable(
                format!("the log cannot be continued: {error}"),
                format!(
                    "keep {} as evidence: move it aside, and a new log will be started",
                    store.log().display()
                ),
            )
        })?;
        store.keys().publish(writer.first_key())?;
        let torn_row = writer.torn_tail().map(|path| path.display().to_string());
        let quotas = Quotas::default();
        let changes = watch::Sender::new(());
        store.reserve().refill();
        let reserve_bytes = store.reserve().bytes();
        let mut books = Self {
            writer,
            ledger,
            store,
            quotas,
            reserve_bytes,
            changes,
            unfiled,
            problem: None,
        };
        // A full disk must not keep the daemon from saying that the disk is full.
        let _ = books.record(&Event::DaemonStarted {
            version: env!("CARGO_PKG_VERSION").into(),
            torn_row,
        });
        Ok(books)
    }

    /// The live transactions, less those whose time is up.
    pub fn ledger(&mut self) -> &StateMachine {
        let now = clock::now();
        let lapsed = |live: &Live| match &live.phase {
            Phase::Proposed if now.wall.duration_since(live.proposed_at) > PROPOSAL_LIFE => {
                Some((live.txn.clone(), "nobody approved it within a day"))
            }
            Phase::Approved(approval) if !approval.receipt.is_fresh(&now) => Some((
                live.txn.clone(),
                "the approval ran out before it was executed",
            )),
            _ => None,
        };
        for (txn, message) in self.ledger.live().filter_map(lapsed).collect::<Vec<_>>() {
            // If this cannot be written, the ledger still refuses the lapsed receipt.
            let _ = self.end(&txn, State::Expired, message);
        }
        &self.ledger
    }

    pub fn log_problem(&self) -> Option<String> {
        self.problem.clone().or_else(|| {
            self.writer
                .require_untouched()
                .err()
                .map(|error| error.to_string())
        })
    }

    pub fn ending(&self, txn: &TxnId) -> Option<Ending> {
        self.unfiled
            .iter()
            .find(|ending| ending.txn == *txn)
            .cloned()
            .or_else(|| self.store.ending(txn))
    }

    /// Wakes after every row that changes a transaction.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    pub fn record(&mut self, event: &Event) -> Result<()> {
        self.write(event, Durability::Synced).map(drop)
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
        let receipt = self
            .ledger
            .get(txn)
            .and_then(Live::approval)
            .map(|approval| approval.receipt.id.clone())
            .unwrap_or_default();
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
            Standing::Good => return Ok(()),
            Standing::JustRanOut => {
                tracing::warn!("{} has used up their share of the log's disk", user.name);
                self.record(&Event::Throttled { by: user.clone() })?;
            }
            Standing::Throttled => {}
        }
        Err(Refusal::limit(
            format!(
                "{} has filled the {} MiB a day that one user's reads and plans may take",
                user.name,
                quota::BYTES >> 20
            ),
            "stop whatever is looping, and try again in ten minutes",
        ))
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

    pub fn checkpoint(&mut self) -> Result<String> {
        self.require_tree()?;
        let checkpoint = self
            .writer
            .require_untouched()
            .and_then(|()| self.writer.checkpoint());
        checkpoint
            .and_then(|note| {
                note.ok_or(std::io::Error::other(
                    "its files differ from what was written",
                ))
            })
            .map_err(|error| no_checkpoint(&error))
    }

    pub fn rotate_key(&mut self, by: &Person) -> Result<()> {
        let keys = self.store.keys();
        let log = self.store.log();
        self.new_segment(|writer, opened| {
            let rotated = writer.rotate(keys.prepare_next()?, Timestamp::now(), opened);
            keys.settle(&log).and(rotated)
        })?;
        self.record(&Event::KeyRotated { by: by.clone() })
    }

    pub fn archive(&mut self, first_kept: u64, by: &Person) -> Result<()> {
        self.require_tree()?;
        self.new_segment(|writer, opened| writer.archive(first_kept, Timestamp::now(), opened))?;
        self.record(&Event::Archived {
            by: by.clone(),
            rows: first_kept,
        })
    }

    fn require_tree(&mut self) -> Result<()> {
        match self
            .writer
            .recover_tree()
            .map_err(|error| no_checkpoint(&error))?
        {
            true => self.new_segment(|writer, opened| {
                writer.start_segment(Timestamp::now(), opened).map(drop)
            }),
            false => Ok(()),
        }
    }

    /// `start` is given the segment's first event.
    fn new_segment(
        &mut self,
        start: impl FnOnce(&mut Writer, &Event) -> std::io::Result<()>,
    ) -> Result<()> {
        let started = match self.unfiled.is_empty() {
            true => self
                .writer
                .require_untouched()
                .and_then(|()| self.opened())
                .and_then(|opened| start(&mut self.writer, &opened)),
            false => Err(std::io::Error::other(
                "the end of a transaction is still to be filed",
            )),
        };
        started.map_err(|error| {
            Refusal::unavailable(
                format!("no segment can be started: {error}"),
                "`sysknife doctor` checks the log and its disk",
            )
        })
    }

    fn opened(&self) -> std::io::Result<Event> {
        Ok(Event::Opened {
            host: nix::unistd::gethostname()?.to_string_lossy().into_owned(),
            live: self.ledger.live().cloned().collect(),
        })
    }

    pub fn sync(&mut self) {
        if let Err(error) = self.writer.sync() {
            self.failed(&error);
        }
    }

    fn write(&mut self, event: &Event, durability: Durability) -> Result<u64> {
        let time = Timestamp::now();
        let transition = self.ledger.check(time, event).map_err(|violation| {
            Refusal::invalid(
                violation.to_string(),
                "look at its state with history; if it has ended, plan it again",
            )
        })?;
        // Reads may use half of the reserve. The rest is for the plan that frees the disk.
        let keep = if durability == Durability::Written {
            self.reserve_bytes / 2
        } else {
            0
        };
        let reserve = self.store.reserve();
        let log = self.store.log();
        let appended = reserve.cover(&log, keep, || {
            self.open_segment(time)
                .and_then(|()| self.writer.append(time, event, durability))
        });
        let bytes = appended.map_err(|error| self.failed(&error))?;
        self.problem = None;
        self.unfiled.extend(self.ledger.commit(transition));
        self.unfiled
            .retain(|ending| self.store.file_ending(ending).is_err());
        if durability == Durability::Synced {
            self.changes.send_replace(());
        }
        Ok(bytes)
    }

    fn open_segment(&mut self, time: Timestamp) -> std::io::Result<()> {
        // Start-up files missing endings from the last segment, so that segment stays the last until they are filed.
        if self
            .writer
            .segment_bytes()
            .is_none_or(|bytes| bytes >= SEGMENT_BYTES && self.unfiled.is_empty())
        {
            self.writer.start_segment(time, &self.opened()?)?;
        }
        Ok(())
    }

    fn failed(&mut self, error: &std::io::Error) -> Refusal {
        if self.problem.replace(error.to_string()).is_none() {
            tracing::error!("the log cannot be written, so nothing will run: {error}");
        }
        Refusal::unavailable(
            format!("the audit log cannot be written, so nothing was done: {error}"),
            format!(
                "an administrator must free space for, or repair, {}",
                self.store.log().display()
            ),
        )
    }
}

fn no_checkpoint(error: &std::io::Error) -> Refusal {
    Refusal::unavailable(
        format!("the log cannot be vouched for: {error}"),
        "`sysknife audit verify` finds the damage",
    )
}
