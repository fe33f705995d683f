//! What happened in a period, gathered from the rows as they are verified.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use sysknife_audit::Row;
use sysknife_base::{ActionCall, Risk};
use sysknife_protocol::{Event, Method, Person, State, TxnId};

use crate::Period;

/// Anyone in the socket's group can cause these at will.
const MAX_NOTES: usize = 5000;

#[derive(Default)]
pub struct Summary {
    period: Period,
    pub host: Option<String>,
    open: BTreeMap<TxnId, Change>,
    ended: Vec<Change>,
    pub refusals: Vec<Note>,
    pub refusal_count: u64,
    /// Starts, rotations and the like.
    pub upkeep: Vec<Note>,
    /// By user and action.
    pub reads: BTreeMap<(String, String), u64>,
}

#[derive(Serialize)]
pub struct Change {
    pub txn: TxnId,
    pub state: State,
    pub message: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left: Vec<String>,
    pub risk: Risk,
    pub requester: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub requester_confined: bool,
    pub reason: String,
    pub steps: Vec<ActionCall>,
    pub summary: Vec<String>,
    pub warning: Option<String>,
    pub undoes: Option<TxnId>,
    pub proposed_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub decisions: Vec<Decision>,
    /// Of its latest row.
    #[serde(skip)]
    pub seq: u64,
}

#[derive(Serialize)]
pub struct Decision {
    pub time: Timestamp,
    pub by: String,
    /// `endorsed`, `approved`, `confirmed`, `denied` or `rejected`.
    pub did: &'static str,
    pub method: Option<Method>,
    pub reason: String,
}

pub struct Note {
    pub seq: u64,
    pub time: Timestamp,
    pub by: String,
    pub what: String,
}

impl Summary {
    pub fn new(period: Period) -> Self {
        Self {
            period,
            ..Self::default()
        }
    }

    pub fn observe(
        &mut self,
        Row {
            seq, time, event, ..
        }: Row<Event>,
    ) {
        let is_within = self.period.contains(time);
        let note = |notes: &mut Vec<Note>, by: String, what: String| {
            notes.extend((is_within && notes.len() < MAX_NOTES).then_some(Note {
                seq,
                time,
                by,
                what,
            }));
        };
        match event {
            Event::Opened { host, .. } => self.host = Some(host),
            Event::Read { by, call, .. } if is_within => {
                *self.reads.entry((described(by), call.action)).or_default() += 1
            }
            Event::Refused {
                by, request, cause, ..
            } => {
                self.refusal_count += u64::from(is_within);
                note(
                    &mut self.refusals,
                    described(by),
                    format!("{request}: {cause}"),
                );
            }
            Event::Throttled { by } => note(
                &mut self.upkeep,
                by.name,
                "Used up their share of the disk; refusals went unlogged".into(),
            ),
            Event::KeyRotated { by } => {
                note(&mut self.upkeep, by.name, "Rotated the signing key".into())
            }
            Event::Archived { by, rows } => note(
                &mut self.upkeep,
                by.name,
                format!("Archived the rows before {rows}"),
            ),
            Event::DaemonStarted { version, torn_row } => {
                let torn = torn_row.map_or(String::new(), |file| {
                    format!(", and moved a half-written row to {file}")
                });
                note(
                    &mut self.upkeep,
                    String::new(),
                    format!("The daemon started, version {version}{torn}"),
                );
            }
            Event::Proposed {
                txn,
                by,
                reason,
                steps,
                summary,
                risk,
                undoes,
                warning,
                ..
            } if !self.period.has_ended(time) => {
                let state = State::Proposed;
                let message = String::new();
                let requester = by.name;
                let change = Change {
                    txn: txn.clone(),
                    state,
                    message,
                    left: Vec::new(),
                    risk,
                    requester,
                    requester_confined: by.confined,
                    reason,
                    steps,
                    summary,
                    warning,
                    undoes,
                    proposed_at: time,
                    ended_at: None,
                    decisions: Vec::new(),
                    seq,
                };
                self.open.insert(txn, change);
            }
            event => self.advance(seq, time, event),
        }
    }

    fn advance(&mut self, seq: u64, time: Timestamp, event: Event) {
        let Some(mut change) = event.txn().and_then(|txn| self.open.remove(txn)) else {
            return;
        };
        let (state, decision) = match event {
            Event::Endorsed { by, method, .. } => (
                State::Proposed,
                Some((by, "endorsed", Some(method), String::new())),
            ),
            Event::Approved { by, method, .. } => (
                State::Approved,
                Some((by, "approved", Some(method), String::new())),
            ),
            Event::Confirmed { by, method, .. } => (
                State::Running,
                Some((by, "confirmed", Some(method), String::new())),
            ),
            Event::Denied { by, reason, .. } => (State::Denied, Some((by, "denied", None, reason))),
            Event::Rejected { by, reason, .. } => {
                (State::Running, Some((by, "rejected", None, reason)))
            }
            Event::Applied { .. } => (State::AwaitingConfirmation, None),
            Event::Ended {
                state,
                message,
                left,
                ..
            } => {
                change.message = message;
                change.left = left;
                (state, None)
            }
            _ => (State::Running, None),
        };
        change
            .decisions
            .extend(decision.map(|(by, did, method, reason)| Decision {
                time,
                by: described(by),
                did,
                method,
                reason,
            }));
        change.state = state;
        change.seq = seq;
        change.ended_at = state.is_final().then_some(time);
        if !state.is_final() {
            self.open.insert(change.txn.clone(), change);
        } else if self.period.has_begun(time) {
            self.ended.push(change);
        }
    }

    /// Those that were under way at some time in the period, oldest first. None has a row from `first_bad` on.
    pub fn take_changes(&mut self, first_bad: Option<u64>) -> Vec<Change> {
        let mut all: Vec<_> = self
            .ended
            .drain(..)
            .chain(std::mem::take(&mut self.open).into_values())
            .collect();
        all.retain(|change| first_bad.is_none_or(|bad| change.seq < bad));
        all.sort_by_key(|change| change.proposed_at);
        all
    }
}

fn described(person: Person) -> String {
    if person.confined {
        format!("{} (confined)", person.name)
    } else {
        person.name
    }
}
