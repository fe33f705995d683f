//! Verification in one pass and constant memory.
//!
//! `prev` covers the previous line with its signature, so one good signature vouches for every line chained before it.
//! One signature is therefore checked per batch of lines, and the others only to find where damage starts.

use std::io;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::keyring::Keyring;
use crate::line::{self, Parts, Row};
use crate::tree::{self, Hash, Tree};
use crate::{Cause, Checkpoint, Damage, PublicKey, read};

const BATCH_BYTES: usize = 1 << 20;

/// What verification has found.
#[derive(Debug, PartialEq)]
pub struct Report {
    /// Above 0 if the rows before it are not there.
    pub first_seq: u64,
    /// Rows that verified, all of them before any damage.
    pub rows: u64,
    pub damage: Option<Damage>,
    /// Of each checkpoint, by size.
    pub checkpoints: Vec<(u64, Standing)>,
}

/// How a log stands to a checkpoint. The worst is the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Satisfied,
    /// It needs rows that are archived, or that follow damage.
    Unchecked,
    /// The log is shorter.
    Cut,
    /// The log has other rows.
    Rewritten,
}

/// Verifies the folder or exported file `log`.
pub fn verify<E: DeserializeOwned>(
    log: &Path,
    key: &PublicKey,
    mut judge: impl FnMut(Row<E>) -> Result<(), String>,
) -> io::Result<Report> {
    let mut verifier = Verifier::new(key);
    read::each_line(log, |line| Ok(verifier.push(line, &mut judge)))?;
    Ok(verifier.finish())
}

/// Verifies a log line by line: [`push`](Self::push) each, then [`finish`](Self::finish).
pub struct Verifier {
    pub(crate) ring: Keyring,
    /// It may start at any row.
    is_partial: bool,
    first_seq: Option<u64>,
    pub(crate) next_seq: u64,
    pub(crate) last_hash: Hash,
    /// Unknown when starting in the middle of a log, until a row has it.
    pub(crate) tree: Option<Tree>,
    archived: u64,
    /// The largest first.
    waiting: Vec<Checkpoint>,
    checked: Vec<(u64, Standing)>,
    /// The lines since the last checked signature, each with a newline.
    unvouched: Vec<u8>,
    first_unvouched: u64,
    damage: Option<Damage>,
}

impl Verifier {
    pub fn new(first_key: &PublicKey) -> Self {
        Self {
            ring: Keyring::new(first_key),
            is_partial: false,
            first_seq: None,
            next_seq: 0,
            last_hash: line::NO_PREVIOUS,
            tree: None,
            archived: 0,
            waiting: Vec::new(),
            checked: Vec::new(),
            unvouched: Vec::new(),
            first_unvouched: 0,
            damage: None,
        }
    }

    /// With `is_partial`, the log may start at any row.
    pub fn partial(self, is_partial: bool) -> Self {
        Self { is_partial, ..self }
    }

    /// Also compares the log with these checkpoints.
    pub fn with_checkpoints(self, mut waiting: Vec<Checkpoint>) -> Self {
        waiting.sort_by_key(|checkpoint| std::cmp::Reverse(checkpoint.size));
        Self { waiting, ..self }
    }

    /// False once there is damage. `judge` may reject a row with a cause. It sees a row before that row's signature
    /// is checked, so what it gathered can be trusted only if the report shows no damage.
    pub fn push<E: DeserializeOwned>(
        &mut self,
        line: &[u8],
        judge: &mut impl FnMut(Row<E>) -> Result<(), String>,
    ) -> bool {
        if self.damage.is_some() {
            return false;
        }
        if let Err(cause) = self.link(line, judge) {
            self.damage = self.vouch().or(Some(Damage {
                seq: self.next_seq,
                cause,
            }));
        } else if self.unvouched.len() >= BATCH_BYTES {
            self.damage = self.vouch();
        }
        self.damage.is_none()
    }

    /// Checks the last signature, and reports.
    pub fn finish(&mut self) -> Report {
        let first_seq = self.first_seq.unwrap_or(0);
        let mut damage = self.damage.take().or_else(|| self.vouch());
        let beyond = if damage.is_some() {
            Standing::Unchecked
        } else {
            Standing::Cut
        };
        if damage.is_none() && !self.is_partial && self.archived < first_seq {
            damage = Some(Damage {
                seq: self.archived,
                cause: Cause::NotArchived { first_seq },
            });
        }
        let end = damage.as_ref().map_or(self.next_seq, |damage| damage.seq);
        let rows = end.saturating_sub(first_seq);
        let unreached = self
            .waiting
            .drain(..)
            .rev()
            .map(|checkpoint| (checkpoint.size, beyond));
        Report {
            first_seq,
            rows,
            damage,
            checkpoints: self.checked.drain(..).chain(unreached).collect(),
        }
    }

    /// Adds one line to the chain. Its signature is left for `vouch`.
    fn link<E: DeserializeOwned>(
        &mut self,
        line: &[u8],
        judge: &mut impl FnMut(Row<E>) -> Result<(), String>,
    ) -> Result<(), Cause> {
        if line.len() >= line::MAX_BYTES {
            return Err(Cause::TooLong);
        }
        let Some(parts) = Parts::of(line) else {
            return self.take_preamble(line);
        };
        let row: Row<E> = serde_json::from_slice(parts.row)
            .map_err(|error| Cause::Unreadable(error.to_string()))?;
        if row.v != line::FORMAT {
            return Err(Cause::UnknownFormat { found: row.v });
        }
        if row.log != self.ring.log_id {
            return Err(Cause::OtherLog);
        }
        match self.first_seq {
            None => self.begin(&row, &parts)?,
            Some(_) => self.follow(&row)?,
        }
        match (&self.tree, &row.tree) {
            (None, Some(peaks)) => self.tree = Tree::resume(row.seq, peaks),
            (Some(tree), Some(peaks)) if tree.peaks() != *peaks => {
                return Err(Cause::WrongTree);
            }
            _ => {}
        }
        self.check_checkpoints();
        let archived = row.archived.unwrap_or(0);
        if let Err(objection) = judge(row) {
            // A forged row is reported as that, whatever its event says.
            if !parts.signed_by(&self.ring.current) {
                return Err(Cause::BadSignature);
            }
            return Err(Cause::Rejected(objection));
        }

        self.last_hash = tree::leaf(line);
        self.next_seq += 1;
        self.archived = self.archived.max(archived);
        if let Some(tree) = &mut self.tree {
            tree.push(self.last_hash);
        }
        self.check_checkpoints();
        self.unvouched.extend_from_slice(line);
        self.unvouched.push(b'\n');
        Ok(())
    }

    /// The only unsigned line that is allowed lists the handovers, before the first row of a partial log.
    fn take_preamble(&mut self, line: &[u8]) -> Result<(), Cause> {
        if !self.is_partial || self.first_seq.is_some() {
            return Err(Cause::NotSigned);
        }
        let handovers = read::keys_in_preamble(line).ok_or(Cause::NotSigned)?;
        self.ring = self.ring.extended(&handovers).ok_or(Cause::BadHandover)?;
        Ok(())
    }

    /// Nothing before the first row says what its number should be, so only its signature can.
    fn begin<E>(&mut self, row: &Row<E>, parts: &Parts) -> Result<(), Cause> {
        if !row.keys.is_empty() {
            self.ring = self.ring.extended(&row.keys).ok_or(Cause::BadHandover)?;
        }
        if !parts.signed_by(&self.ring.current) || row.seq == u64::MAX {
            return Err(Cause::BadSignature);
        }
        if row.seq > 0 && row.tree.is_none() && !self.is_partial {
            return Err(Cause::OutOfOrder { found: row.seq });
        }
        if row.seq == 0 && !row.follows(&line::NO_PREVIOUS) {
            return Err(Cause::Fork);
        }
        self.first_seq = Some(row.seq);
        self.next_seq = row.seq;
        self.first_unvouched = row.seq;
        self.tree = (row.seq == 0).then(Tree::default);
        Ok(())
    }

    /// Checks that `row` comes next, and takes the new key if it hands over to one.
    fn follow<E>(&mut self, row: &Row<E>) -> Result<(), Cause> {
        if row.seq != self.next_seq {
            return Err(Cause::OutOfOrder { found: row.seq });
        }
        if !row.follows(&self.last_hash) {
            return Err(Cause::Fork);
        }
        if row.keys.is_empty() || row.keys == self.ring.handovers {
            return Ok(());
        }
        let added = row
            .keys
            .get(self.ring.handovers.len()..)
            .unwrap_or_default();
        let is_here =
            matches!(added, [handover] if handover.seq == row.seq && handover.prev == row.prev);
        if !is_here {
            return Err(Cause::BadHandover);
        }
        let ring = self.ring.extended(&row.keys).ok_or(Cause::BadHandover)?;
        // The new key must not vouch for rows that the old one never signed.
        if let Some(damage) = self.vouch() {
            return Err(damage.cause);
        }
        self.ring = ring;
        Ok(())
    }

    fn check_checkpoints(&mut self) {
        while let Some(checkpoint) = self
            .waiting
            .pop_if(|checkpoint| checkpoint.size <= self.next_seq)
        {
            let standing = match &self.tree {
                _ if checkpoint.size != self.next_seq => Standing::Unchecked,
                Some(tree) if tree.root() == checkpoint.root => Standing::Satisfied,
                Some(_) => Standing::Rewritten,
                None => Standing::Unchecked,
            };
            self.checked.push((checkpoint.size, standing));
        }
    }

    /// Checks the signature of the last line, which vouches for all since the previous check.
    fn vouch(&mut self) -> Option<Damage> {
        let lines = self
            .unvouched
            .strip_suffix(b"\n")?
            .split(|byte| *byte == b'\n');
        let forged =
            |line| !Parts::of(line).is_some_and(|parts| parts.signed_by(&self.ring.current));
        if lines.clone().next_back().is_some_and(forged) {
            let good = lines.take_while(|line| !forged(line)).count();
            return Some(Damage {
                seq: self.first_unvouched + good as u64,
                cause: Cause::BadSignature,
            });
        }
        self.unvouched.clear();
        self.first_unvouched = self.next_seq;
        None
    }
}
