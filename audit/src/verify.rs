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
use crate::{Checkpoint, PublicKey, read};

const BATCH_BYTES: usize = 1 << 20;
const BAD_SIGNATURE: &str = "was changed, or signed with another key";
const FORK: &str = "does not follow the row before it";
const BAD_HANDOVER: &str = "names a key that the one before it did not hand over to";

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

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("row {seq} {cause}")]
pub struct Damage {
    /// The number that the first bad row should have had.
    pub seq: u64,
    pub cause: String,
}

impl Damage {
    /// The rows on both sides of it are signed, but not in one history.
    pub fn is_fork(&self) -> bool {
        self.cause == FORK
    }

    pub fn is_gap(&self) -> bool {
        self.cause.starts_with("is missing")
    }
}

/// In order, so that the worst is the greatest.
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

    pub fn partial(self, is_partial: bool) -> Self {
        Self { is_partial, ..self }
    }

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

    pub fn finish(&mut self) -> Report {
        let first_seq = self.first_seq.unwrap_or(0);
        let mut damage = self.damage.take().or_else(|| self.vouch());
        let beyond = if damage.is_some() {
            Standing::Unchecked
        } else {
            Standing::Cut
        };
        let good = damage.as_ref().map_or(self.next_seq, |damage| damage.seq);
        if damage.is_none() && !self.is_partial && self.archived < first_seq {
            damage = Some(Damage {
                seq: self.archived,
                cause: format!(
                    "is missing, and no row says that those before {first_seq} were archived"
                ),
            });
        }
        let rows = damage
            .as_ref()
            .map_or(good, |damage| damage.seq)
            .saturating_sub(first_seq);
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

    fn link<E: DeserializeOwned>(
        &mut self,
        line: &[u8],
        judge: &mut impl FnMut(Row<E>) -> Result<(), String>,
    ) -> Result<(), String> {
        if line.len() >= line::MAX_BYTES {
            return Err(format!(
                "is longer than the {} MiB that a line may have",
                line::MAX_BYTES >> 20
            ));
        }
        let Some(parts) = Parts::of(line) else {
            let preamble = read::keys_in_preamble(line)
                .filter(|_| self.is_partial && self.first_seq.is_none());
            self.ring = self
                .ring
                .extended(&preamble.ok_or("is not a signed line")?)
                .ok_or(BAD_HANDOVER)?;
            return Ok(());
        };
        let row: Row<E> = serde_json::from_slice(parts.row)
            .map_err(|error| format!("cannot be read: {error}"))?;
        if row.v != line::FORMAT {
            return Err(format!(
                "has format {}, and this verifier knows format {}",
                row.v,
                line::FORMAT
            ));
        }
        if row.log != self.ring.log_id {
            return Err("belongs to the log of another key".into());
        }
        match self.first_seq {
            None => self.begin(&row, &parts)?,
            Some(_) => self.follow(&row)?,
        }
        match (&self.tree, &row.tree) {
            (None, Some(peaks)) => self.tree = Tree::resume(row.seq, peaks),
            (Some(tree), Some(peaks)) if tree.peaks() != *peaks => {
                return Err("has a tree that differs from the rows before it".into());
            }
            _ => {}
        }
        self.check_checkpoints();
        let archived = row.archived.unwrap_or(0);
        judge(row).map_err(|cause| {
            if parts.signed_by(&self.ring.current) {
                cause
            } else {
                BAD_SIGNATURE.into()
            }
        })?;

        (self.last_hash, self.next_seq, self.archived) = (
            tree::leaf(line),
            self.next_seq + 1,
            self.archived.max(archived),
        );
        self.tree
            .iter_mut()
            .for_each(|tree| tree.push(self.last_hash));
        self.check_checkpoints();
        self.unvouched.extend_from_slice(line);
        self.unvouched.push(b'\n');
        Ok(())
    }

    /// Nothing before the first row says what its number should be, so only its signature can.
    fn begin<E>(&mut self, row: &Row<E>, parts: &Parts) -> Result<(), String> {
        if !row.keys.is_empty() {
            self.ring = self.ring.extended(&row.keys).ok_or(BAD_HANDOVER)?;
        }
        if !parts.signed_by(&self.ring.current) || row.seq == u64::MAX {
            return Err(BAD_SIGNATURE.into());
        }
        if row.seq > 0 && row.tree.is_none() && !self.is_partial {
            return Err(format!(
                "is missing or out of order: row {} stands in its place",
                row.seq
            ));
        }
        if row.seq == 0 && !row.follows(&line::NO_PREVIOUS) {
            return Err(FORK.into());
        }
        (self.first_seq, self.next_seq, self.first_unvouched) = (Some(row.seq), row.seq, row.seq);
        self.tree = (row.seq == 0).then(Tree::default);
        Ok(())
    }

    fn follow<E>(&mut self, row: &Row<E>) -> Result<(), String> {
        if row.seq != self.next_seq {
            return Err(format!(
                "is missing or out of order: row {} stands in its place",
                row.seq
            ));
        }
        if !row.follows(&self.last_hash) {
            return Err(FORK.into());
        }
        if row.keys.is_empty() || row.keys == self.ring.handovers {
            return Ok(());
        }
        let is_here = matches!(&row.keys[self.ring.handovers.len().min(row.keys.len())..], [it] if it.seq == row.seq && it.prev == row.prev);
        let ring = self
            .ring
            .extended(&row.keys)
            .filter(|_| is_here)
            .ok_or(BAD_HANDOVER)?;
        // The new key must not vouch for rows that the old one never signed.
        self.vouch().map_or(Ok(()), |damage| Err(damage.cause))?;
        self.ring = ring;
        Ok(())
    }

    fn check_checkpoints(&mut self) {
        while let Some(checkpoint) = self
            .waiting
            .pop_if(|checkpoint| checkpoint.size <= self.next_seq)
        {
            let standing = match self
                .tree
                .as_ref()
                .filter(|_| checkpoint.size == self.next_seq)
            {
                Some(tree) if tree.root() == checkpoint.root => Standing::Satisfied,
                Some(_) => Standing::Rewritten,
                None => Standing::Unchecked,
            };
            self.checked.push((checkpoint.size, standing));
        }
    }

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
                cause: BAD_SIGNATURE.into(),
            });
        }
        self.unvouched.clear();
        self.first_unvouched = self.next_seq;
        None
    }
}
