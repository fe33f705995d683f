//! Verification: the signatures, the checkpoints, and the rule that nothing ran without a fresh, unspent approval.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;
use sysknife_audit::{Checkpoint, PublicKey, Report, Row, Standing, Verifier};
use sysknife_base::{Refusal, Result};
use sysknife_protocol::signature::{Statement, account};
use sysknife_protocol::{Event, StateMachine, TxnId};

use crate::Source;

/// What the auditor has from elsewhere than the log.
pub struct Expected {
    pub key: PublicKey,
    pub checkpoints: Vec<Checkpoint>,
    /// In the format of OpenSSH's `allowed_signers`.
    pub approvers: Option<String>,
    /// The log may start at any row.
    pub is_partial: bool,
}

/// Whether a log can be trusted.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Intact,
    Broken,
    Unverifiable,
}

/// What a replay has found. This is the JSON of `sysknife audit verify`.
#[derive(Serialize)]
pub struct Verdict {
    pub status: Status,
    pub rows: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_bad_seq: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// Of the rows by themselves.
    pub chain: Status,
    /// The worst standing among them, and the size of the largest with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Standing>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint_rows: Option<u64>,
    #[serde(skip_serializing_if = "is_zero")]
    pub first_seq: u64,
    /// Rows of transactions that began before a partial log does.
    #[serde(skip_serializing_if = "is_zero")]
    pub unreplayed: u64,
    /// Approvals by an SSH key for which no enrolled keys were given.
    #[serde(skip_serializing_if = "is_zero")]
    pub unchecked_signatures: u64,
    #[serde(skip)]
    pub is_fork: bool,
    #[serde(skip)]
    pub is_gap: bool,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// Verifies a log's rows, and holds their events to the rules of a transaction.
pub struct Replay {
    verifier: Verifier,
    rules: Rules,
}

#[derive(Default)]
struct Rules {
    machine: StateMachine,
    /// None before the first row, and false until a snapshot in a log that starts between two.
    knows_all: Option<bool>,
    approvers: Option<String>,
    /// Who has signed for what. Even the key's holder cannot make one signature start two changes.
    spent: BTreeSet<(TxnId, String, String)>,
    unreplayed: u64,
    unchecked_signatures: u64,
}

impl Replay {
    pub fn new(
        Expected {
            key,
            checkpoints,
            approvers,
            is_partial,
        }: Expected,
    ) -> Self {
        let rules = Rules {
            approvers,
            ..Rules::default()
        };
        Self {
            verifier: Verifier::new(&key)
                .partial(is_partial)
                .with_checkpoints(checkpoints),
            rules,
        }
    }

    /// Replays the whole of `source`, showing each row to `observe`.
    pub async fn all(
        mut self,
        source: &Source<'_>,
        mut observe: impl FnMut(Row<Event>),
    ) -> Result<Verdict> {
        source
            .each_line(|line| self.push(line, &mut observe))
            .await?;
        let verdict = self.finish();
        if verdict.rows == 0 && verdict.status != Status::Broken {
            return Err(Refusal::invalid(
                "the log holds no rows",
                "name a copy of the folder `audit`, or an exported file",
            ));
        }
        Ok(verdict)
    }

    /// False once there is damage. What `observe` has seen can be trusted only before the verdict's first bad row.
    pub fn push(&mut self, line: &[u8], observe: &mut impl FnMut(Row<Event>)) -> bool {
        self.verifier.push(line, &mut |row| {
            self.rules.apply(&row)?;
            observe(row);
            Ok(())
        })
    }

    /// The verdict on the lines so far.
    pub fn finish(mut self) -> Verdict {
        let Report {
            first_seq,
            rows,
            damage,
            checkpoints,
        } = self.verifier.finish();
        let (checkpoint, checkpoint_rows) = checkpoints
            .into_iter()
            .map(|(size, standing)| (standing, size))
            .max()
            .unzip();
        let end = first_seq + rows;
        let size = checkpoint_rows.unwrap_or(0);
        let (status, first_bad_seq, cause) = match (&damage, checkpoint) {
            (Some(damage), _) => (Status::Broken, Some(damage.seq), Some(damage.to_string())),
            (_, Some(Standing::Cut)) => (
                Status::Broken,
                Some(end),
                Some(format!(
                    "the log ends before row {end}, and a checkpoint says that it had {size} rows"
                )),
            ),
            (_, Some(Standing::Rewritten)) => (
                Status::Broken,
                None,
                Some(format!(
                    "the first {size} rows are not those that a checkpoint was made of"
                )),
            ),
            (_, Some(Standing::Unchecked)) => (
                Status::Unverifiable,
                None,
                Some(format!(
                    "the checkpoint of {size} rows needs rows before {first_seq}, which are not here"
                )),
            ),
            _ => (Status::Intact, None, None),
        };
        Verdict {
            chain: if damage.is_some() {
                Status::Broken
            } else {
                Status::Intact
            },
            is_gap: damage.as_ref().is_some_and(|damage| damage.is_gap()),
            is_fork: checkpoint == Some(Standing::Rewritten)
                || damage.is_some_and(|damage| damage.is_fork()),
            unreplayed: self.rules.unreplayed,
            unchecked_signatures: self.rules.unchecked_signatures,
            status,
            rows,
            first_bad_seq,
            cause,
            checkpoint,
            checkpoint_rows,
            first_seq,
        }
    }
}

impl Rules {
    fn apply(&mut self, row: &Row<Event>) -> std::result::Result<(), String> {
        let knows_all = self.knows_all.get_or_insert(row.seq == 0);
        match &row.event {
            Event::Opened { live, .. } if row.seq == 0 && !live.is_empty() => {
                return Err("breaks a rule: a log begins with no transaction under way".into());
            }
            Event::Opened { .. } if !*knows_all => {
                self.machine = StateMachine::default();
                *knows_all = true;
            }
            Event::Proposed { .. } => {}
            event
                if !*knows_all
                    && event
                        .txn()
                        .is_some_and(|txn| self.machine.get(txn).is_none()) =>
            {
                self.unreplayed += 1;
                return Ok(());
            }
            _ => {}
        }
        self.machine
            .apply(row.time, &row.event)
            .map_err(|violation| format!("breaks a rule: {violation}"))?;
        self.check_signature(row.log, row.time, &row.event)
    }

    fn check_signature(
        &mut self,
        log: &str,
        time: Timestamp,
        event: &Event,
    ) -> std::result::Result<(), String> {
        let (txn, by, digest, signed) = match event {
            Event::Approved {
                txn,
                by,
                receipt,
                signed: Some(signed),
                ..
            } => (txn, by, &receipt.digest, signed),
            Event::Endorsed {
                txn,
                by,
                digest,
                signed: Some(signed),
                ..
            } => (txn, by, digest, signed),
            _ => return Ok(()),
        };
        let statement = Statement {
            verb: "approve",
            log,
            txn,
            digest,
            shown: &signed.shown,
            expires: signed.expires,
        };
        let Some(approvers) = &self.approvers else {
            self.unchecked_signatures += 1;
            return Ok(());
        };
        let name = &by.name;
        let principal = statement
            .signer(&signed.signature, approvers, time, |_| {})
            .map_err(|error| format!("has a signature, and ssh-keygen cannot be run: {error}"))?;
        if principal.as_deref().map(account) != Some(name.as_str()) {
            return Err(format!(
                "has an approval that no enrolled key of {name} signed"
            ));
        }
        let is_unspent = self
            .spent
            .insert((txn.clone(), digest.clone(), name.clone()));
        if !is_unspent {
            return Err(format!(
                "has an approval of {name} that an earlier row has spent"
            ));
        }
        Ok(())
    }
}

impl Verdict {
    /// What an intact log has not shown, in sentences.
    pub fn reservations(&self) -> Vec<String> {
        let first = self.first_seq;
        let unreplayed = self.unreplayed;
        let unchecked = self.unchecked_signatures;
        let end = match (self.checkpoint, self.checkpoint_rows) {
            (Some(Standing::Satisfied), Some(size)) => format!(
                "The first {size} rows are those of the checkpoint. Later ones could have been cut or rewritten."
            ),
            _ => "A log alone cannot show whether rows were cut from its end, or whether the key's holder rewrote it."
                .into(),
        };
        let mut sentences = vec![end];
        if first > 0 {
            sentences.push(format!(
                "The rows before {first} are not here, and were not verified."
            ));
        }
        if unreplayed > 0 {
            sentences.push(format!(
                "{unreplayed} rows belong to transactions that began before it, and were not replayed."
            ));
        }
        if unchecked > 0 {
            sentences.push(format!(
                "{unchecked} approvals have an SSH signature, which is checked only with --approvers."
            ));
        }
        sentences
    }
}
