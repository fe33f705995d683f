//! The rules of a transaction, as a pure fold over events.
//!
//! The daemon asks it before writing a row, start-up replays the log through it, and so does the auditor.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::signature::Signed;
use crate::{Event, Method, Moment, Person, Receipt, TxnId};

/// The longest that an approval can wait to be executed.
pub const MAX_RECEIPT_SECONDS: u32 = 900;

/// Where a transaction stands, as users are told. The first four are live, and the others final.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Proposed,
    Approved,
    Running,
    AwaitingConfirmation,
    Succeeded,
    Unchanged,
    Failed,
    RolledBack,
    Unknown,
    Denied,
    Cancelled,
    Expired,
    Stale,
}

impl State {
    /// Whether the transaction has ended.
    pub fn is_final(self) -> bool {
        !matches!(
            self,
            Self::Proposed | Self::Approved | Self::Running | Self::AwaitingConfirmation
        )
    }
}

impl fmt::Display for State {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(serde_json::json!(self).as_str().unwrap_or_default())
    }
}

/// A transaction that has not ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Live {
    pub txn: TxnId,
    pub requester: Person,
    pub digest: String,
    pub proposed_at: Timestamp,
    pub phase: Phase,
    pub two_approvers: bool,
    pub endorsement: Option<Endorsement>,
}

/// The first of two approvals.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Endorsement {
    pub by: Person,
    /// Who had logged in, before any `sudo`.
    pub login_uid: u32,
}

impl Endorsement {
    pub fn is_by(&self, uid: u32) -> bool {
        [self.by.uid, self.login_uid].contains(&uid)
    }
}

/// Where a live transaction stands, with what the rules need to know there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Proposed,
    Approved(Approval),
    Running(Approval),
    Applied {
        approval: Approval,
        until: Timestamp,
    },
    /// In these two, a person has spoken and the worker has yet to act on it.
    Confirmed(Approval),
    Rejected {
        approval: Approval,
        denial: Denial,
    },
}

/// Who approved a transaction, how, and the receipt that this minted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub by: Person,
    pub method: Method,
    pub receipt: Receipt,
}

/// Who refused a transaction, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Denial {
    pub by: String,
    pub reason: String,
}

impl fmt::Display for Denial {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { by, reason } = self;
        if reason.is_empty() {
            write!(formatter, "denied by {by}")
        } else {
            write!(formatter, "denied by {by}: {reason}")
        }
    }
}

/// How a transaction ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub txn: TxnId,
    pub state: State,
    pub at: Timestamp,
    pub message: String,
    #[serde(default)]
    pub left: Vec<String>,
    pub approval: Option<Approval>,
    pub denial: Option<Denial>,
}

impl Live {
    fn enter(&self, phase: Phase) -> Effect {
        Effect::Set(Self {
            phase,
            ..self.clone()
        })
    }

    pub fn state(&self) -> State {
        match self.phase {
            Phase::Proposed => State::Proposed,
            Phase::Approved(_) => State::Approved,
            Phase::Running(_) | Phase::Confirmed(_) | Phase::Rejected { .. } => State::Running,
            Phase::Applied { .. } => State::AwaitingConfirmation,
        }
    }

    pub fn approval(&self) -> Option<&Approval> {
        match &self.phase {
            Phase::Proposed => None,
            Phase::Approved(approval) | Phase::Running(approval) | Phase::Confirmed(approval) => {
                Some(approval)
            }
            Phase::Applied { approval, .. } | Phase::Rejected { approval, .. } => Some(approval),
        }
    }
}

/// The rule that an event would break.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Violation(String);

/// An event that the rules allow. Only [`StateMachine::check`] makes one.
pub struct Transition(Effect);

enum Effect {
    Nothing,
    Load(Vec<Live>),
    Set(Live),
    End(Ending),
}

/// The live transactions that follow from the events so far.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StateMachine {
    live: BTreeMap<TxnId, Live>,
    opened: bool,
}

impl StateMachine {
    /// The transaction `txn`, unless it has ended or was never proposed.
    pub fn get(&self, txn: &TxnId) -> Option<&Live> {
        self.live.get(txn)
    }

    /// Every transaction that has not ended.
    pub fn live(&self) -> impl Iterator<Item = &Live> {
        self.live.values()
    }

    /// Checks and commits; returns how the transaction ended, if it did.
    pub fn apply(&mut self, time: Timestamp, event: &Event) -> Result<Option<Ending>, Violation> {
        let transition = self.check(time, event)?;
        Ok(self.commit(transition))
    }

    /// Changes the state; returns how the transaction ended, if it did.
    pub fn commit(&mut self, transition: Transition) -> Option<Ending> {
        self.opened = true;
        match transition.0 {
            Effect::Nothing => {}
            Effect::Load(snapshot) => {
                self.live = snapshot
                    .into_iter()
                    .map(|live| (live.txn.clone(), live))
                    .collect();
            }
            Effect::Set(live) => {
                self.live.insert(live.txn.clone(), live);
            }
            Effect::End(ending) => {
                self.live.remove(&ending.txn)?;
                return Some(ending);
            }
        }
        None
    }

    /// Decides whether `event` may happen at `time`, without changing anything.
    pub fn check(&self, time: Timestamp, event: &Event) -> Result<Transition, Violation> {
        let effect = match event {
            Event::Opened { live, .. } if !self.opened => Effect::Load(live.clone()),
            Event::Opened { live, .. } => {
                ensure(
                    self.live().eq(live),
                    "the segment's snapshot differs from the rows before it",
                )?;
                Effect::Nothing
            }
            Event::Proposed {
                txn,
                by,
                digest,
                two_approvers,
                ..
            } => {
                ensure(!self.live.contains_key(txn), "the transaction id is in use")?;
                Effect::Set(Live {
                    txn: txn.clone(),
                    requester: by.clone(),
                    digest: digest.clone(),
                    proposed_at: time,
                    phase: Phase::Proposed,
                    two_approvers: *two_approvers,
                    endorsement: None,
                })
            }
            Event::Endorsed {
                txn,
                by,
                method,
                digest,
                login_uid,
                signed,
                ..
            } => {
                let live = self.in_state(txn, &[State::Proposed])?;
                ensure_endorsable(live, digest)?;
                ensure_fits(*method, by, live, signed.as_ref(), time)?;
                Effect::Set(Live {
                    endorsement: Some(Endorsement {
                        by: by.clone(),
                        login_uid: *login_uid,
                    }),
                    ..live.clone()
                })
            }
            Event::Approved {
                txn,
                by,
                method,
                receipt,
                signed,
                ..
            } => {
                let live = self.in_state(txn, &[State::Proposed])?;
                ensure_receipt_is_for(live, receipt)?;
                ensure_fits(*method, by, live, signed.as_ref(), time)?;
                ensure_enough_approvers(live, *method, by)?;
                live.enter(Phase::Approved(Approval {
                    by: by.clone(),
                    method: *method,
                    receipt: receipt.clone(),
                }))
            }
            Event::Started {
                txn,
                by,
                receipt,
                digest,
                at,
                ..
            } => {
                let live = self.in_state(txn, &[State::Approved])?;
                let approval = live.approval().expect("it is approved");
                ensure_spendable(&approval.receipt, receipt, by, digest, at)?;
                live.enter(Phase::Running(approval.clone()))
            }
            Event::Applied { txn, until } => {
                let live = self.in_state(txn, &[State::Running])?;
                let Phase::Running(approval) = live.phase.clone() else {
                    return Err(Violation(format!("{txn} was decided")));
                };
                live.enter(Phase::Applied {
                    approval,
                    until: *until,
                })
            }
            Event::Confirmed {
                txn, by, method, ..
            } => {
                let live = self.in_state(txn, &[State::AwaitingConfirmation])?;
                ensure_fits(*method, by, live, None, time)?;
                live.enter(Phase::Confirmed(live.approval().expect("it ran").clone()))
            }
            Event::Rejected { txn, by, reason } => {
                let live = self.in_state(txn, &[State::AwaitingConfirmation])?;
                live.enter(Phase::Rejected {
                    approval: live.approval().expect("it ran").clone(),
                    denial: denial(by, reason),
                })
            }
            Event::Denied { txn, by, reason } => {
                let live = self.in_state(txn, &[State::Proposed, State::Approved])?;
                let denial = denial(by, reason);
                let mut ending = ending(live, State::Denied, time, denial.to_string());
                ending.denial = Some(denial);
                Effect::End(ending)
            }
            Event::Ended {
                txn,
                state,
                message,
                left,
            } => {
                let live = self.in_state(txn, states_before(*state))?;
                let mut ending = ending(live, *state, time, message.clone());
                ending.left = left.clone();
                if let Phase::Rejected { denial, .. } = &live.phase {
                    ensure(
                        *state != State::Succeeded,
                        "a rejected change cannot succeed",
                    )?;
                    ending.message = format!("{message} ({denial})");
                    ending.denial = Some(denial.clone());
                }
                Effect::End(ending)
            }
            Event::DaemonStarted { .. }
            | Event::Read { .. }
            | Event::Refused { .. }
            | Event::Throttled { .. }
            | Event::LogChecked { .. }
            | Event::GrantEnded { .. }
            | Event::KeyRotated { .. }
            | Event::Archived { .. }
            | Event::Other => Effect::Nothing,
        };
        Ok(Transition(effect))
    }

    fn in_state(&self, txn: &TxnId, allowed: &[State]) -> Result<&Live, Violation> {
        match self.live.get(txn) {
            Some(live) if allowed.contains(&live.state()) => Ok(live),
            Some(live) => Err(Violation(format!("{txn} is {}", live.state()))),
            None => Err(Violation(format!("{txn} has ended, or was never proposed"))),
        }
    }
}

/// The states from which an `ended` event may lead to `state`.
fn states_before(state: State) -> &'static [State] {
    match state {
        State::Cancelled | State::Expired => &[State::Proposed, State::Approved],
        State::Unchanged => &[State::Proposed, State::Running],
        State::Stale => &[State::Approved, State::Running],
        State::Succeeded => &[State::Running],
        State::Failed | State::RolledBack | State::Unknown => {
            &[State::Running, State::AwaitingConfirmation]
        }
        State::Proposed
        | State::Approved
        | State::Running
        | State::AwaitingConfirmation
        | State::Denied => &[],
    }
}

fn ending(live: &Live, state: State, at: Timestamp, message: String) -> Ending {
    Ending {
        txn: live.txn.clone(),
        state,
        at,
        message,
        left: Vec::new(),
        approval: live.approval().cloned(),
        denial: None,
    }
}

fn denial(by: &Person, reason: &str) -> Denial {
    Denial {
        by: by.name.clone(),
        reason: reason.into(),
    }
}

/// Only a transaction that needs two approvers is endorsed, and only once.
fn ensure_endorsable(live: &Live, digest: &str) -> Result<(), Violation> {
    ensure(
        live.two_approvers && live.endorsement.is_none(),
        "it needs no first approval",
    )?;
    ensure(
        digest == live.digest,
        "the approval is for something other than what was proposed",
    )
}

/// A receipt covers what was proposed, for the one who proposed it, for a limited time.
fn ensure_receipt_is_for(live: &Live, receipt: &Receipt) -> Result<(), Violation> {
    ensure(
        receipt.digest == live.digest,
        "the approval is for something other than what was proposed",
    )?;
    ensure(
        receipt.requester == live.requester.uid,
        "the receipt is not the requester's",
    )?;
    ensure(
        receipt.seconds <= MAX_RECEIPT_SECONDS,
        "the receipt lasts too long",
    )
}

/// Where two approvers are needed, `by` must be another person than the first, also behind `sudo`.
fn ensure_enough_approvers(live: &Live, method: Method, by: &Person) -> Result<(), Violation> {
    let person = if method == Method::Sudo {
        live.requester.uid
    } else {
        by.uid
    };
    let is_second = live
        .endorsement
        .as_ref()
        .is_some_and(|first| !first.is_by(person) && !first.is_by(by.uid));
    ensure(
        is_second || !live.two_approvers,
        "it needs the approval of two different people",
    )
}

/// A run starts only with the transaction's own receipt, by its requester, on what was approved, and in time.
fn ensure_spendable(
    receipt: &Receipt,
    id: &str,
    by: &Person,
    digest: &str,
    at: &Moment,
) -> Result<(), Violation> {
    ensure(id == receipt.id, "that is not this transaction's receipt")?;
    ensure(
        by.uid == receipt.requester,
        "the receipt belongs to another user",
    )?;
    ensure(digest == receipt.digest, "this is not what was approved")?;
    ensure(receipt.is_fresh(at), "the receipt has expired")
}

/// The method must be true to who approves: a signature that is still valid, another user, or the requester.
fn ensure_fits(
    method: Method,
    by: &Person,
    live: &Live,
    signed: Option<&Signed>,
    time: Timestamp,
) -> Result<(), Violation> {
    ensure(!by.confined, "a confined caller cannot approve or confirm")?;
    if method == Method::SshKey {
        return ensure(
            signed.is_some_and(|signed| time.as_second() <= signed.expires.as_second()),
            "it has no signature, or one that has expired",
        );
    }
    let needs_another = matches!(method, Method::OtherUser | Method::Sudo);
    ensure(
        needs_another == (by.uid != live.requester.uid),
        "the approver does not fit the method",
    )
}

fn ensure(holds: bool, otherwise: &str) -> Result<(), Violation> {
    if holds {
        Ok(())
    } else {
        Err(Violation(otherwise.into()))
    }
}
