//! The rules of a transaction, as a pure fold over events.
//!
//! The daemon asks it before writing a row, start-up replays the log through it, and so does the auditor.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::signature::Signed;
use crate::{Event, Method, Person, Receipt, TxnId};

pub const MAX_RECEIPT_SECONDS: u32 = 900;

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub by: Person,
    pub method: Method,
    pub receipt: Receipt,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Denial {
    pub by: String,
    pub reason: String,
}

impl fmt::Display for Denial {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { by, reason } = self;
        write!(
            formatter,
            "denied by {by}{}{reason}",
            if reason.is_empty() { "" } else { ": " }
        )
    }
}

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

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StateMachine {
    live: BTreeMap<TxnId, Live>,
    opened: bool,
}

impl StateMachine {
    pub fn get(&self, txn: &TxnId) -> Option<&Live> {
        self.live.get(txn)
    }

    pub fn live(&self) -> impl Iterator<Item = &Live> {
        self.live.values()
    }

    /// Checks and commits; returns how the transaction ended, if it did.
    pub fn apply(&mut self, time: Timestamp, event: &Event) -> Result<Option<Ending>, Violation> {
        self.check(time, event)
            .map(|transition| self.commit(transition))
    }

    pub fn commit(&mut self, transition: Transition) -> Option<Ending> {
        self.opened = true;
        match transition.0 {
            Effect::Nothing => {}
            Effect::Load(live) => {
                self.live = live
                    .into_iter()
                    .map(|live| (live.txn.clone(), live))
                    .collect()
            }
            Effect::Set(live) => drop(self.live.insert(live.txn.clone(), live)),
            Effect::End(ending) => return self.live.remove(&ending.txn).map(|_| ending),
        }
        None
    }

    pub fn check(&self, time: Timestamp, event: &Event) -> Result<Transition, Violation> {
        Ok(Transition(match event {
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
                let txn = txn.clone();
                let requester = by.clone();
                let digest = digest.clone();
                let phase = Phase::Proposed;
                let two_approvers = *two_approvers;
                Effect::Set(Live {
                    txn,
                    requester,
                    digest,
                    proposed_at: time,
                    phase,
                    two_approvers,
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
                ensure(
                    live.two_approvers && live.endorsement.is_none(),
                    "it needs no first approval",
                )?;
                ensure(
                    *digest == live.digest,
                    "the approval is for something other than what was proposed",
                )?;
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
                )?;
                ensure_fits(*method, by, live, signed.as_ref(), time)?;
                let person = if *method == Method::Sudo {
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
                )?;
                let approval = Approval {
                    by: by.clone(),
                    method: *method,
                    receipt: receipt.clone(),
                };
                Effect::Set(Live {
                    phase: Phase::Approved(approval),
                    ..live.clone()
                })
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
                ensure(
                    *receipt == approval.receipt.id,
                    "that is not this transaction's receipt",
                )?;
                ensure(
                    by.uid == approval.receipt.requester,
                    "the receipt belongs to another user",
                )?;
                ensure(
                    *digest == approval.receipt.digest,
                    "this is not what was approved",
                )?;
                ensure(approval.receipt.is_fresh(at), "the receipt has expired")?;
                Effect::Set(Live {
                    phase: Phase::Running(approval.clone()),
                    ..live.clone()
                })
            }
            Event::Applied { txn, until } => {
                let live = self.in_state(txn, &[State::Running])?;
                let Phase::Running(approval) = live.phase.clone() else {
                    return Err(Violation(format!("{txn} was decided")));
                };
                Effect::Set(Live {
                    phase: Phase::Applied {
                        approval,
                        until: *until,
                    },
                    ..live.clone()
                })
            }
            Event::Confirmed {
                txn, by, method, ..
            } => {
                let live = self.in_state(txn, &[State::AwaitingConfirmation])?;
                ensure_fits(*method, by, live, None, time)?;
                Effect::Set(Live {
                    phase: Phase::Confirmed(live.approval().expect("it ran").clone()),
                    ..live.clone()
                })
            }
            Event::Rejected { txn, by, reason } => {
                let live = self.in_state(txn, &[State::AwaitingConfirmation])?;
                let approval = live.approval().expect("it ran").clone();
                let denial = Denial {
                    by: by.name.clone(),
                    reason: reason.clone(),
                };
                Effect::Set(Live {
                    phase: Phase::Rejected { approval, denial },
                    ..live.clone()
                })
            }
            Event::Denied { txn, by, reason } => {
                let live = self.in_state(txn, &[State::Proposed, State::Approved])?;
                let denial = Denial {
                    by: by.name.clone(),
                    reason: reason.clone(),
                };
                let ending = ending(live, State::Denied, time, denial.to_string());
                Effect::End(Ending {
                    denial: Some(denial),
                    ..ending
                })
            }
            Event::Ended {
                txn,
                state,
                message,
                left,
            } => {
                let live = self.in_state(txn, states_before(*state))?;
                let mut ending = Ending {
                    left: left.clone(),
                    ..ending(live, *state, time, message.clone())
                };
                if let Phase::Rejected { denial, .. } = &live.phase {
                    ensure(
                        *state != State::Succeeded,
                        "a rejected change cannot succeed",
                    )?;
                    (ending.message, ending.denial) =
                        (format!("{message} ({denial})"), Some(denial.clone()));
                }
                Effect::End(ending)
            }
            Event::DaemonStarted { .. }
            | Event::Read { .. }
            | Event::Refused { .. }
            | Event::Throttled { .. }
            | Event::LogChecked { .. }
            | Event::KeyRotated { .. }
            | Event::Archived { .. }
            | Event::Other => Effect::Nothing,
        }))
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

fn ensure_fits(
    method: Method,
    by: &Person,
    live: &Live,
    signed: Option<&Signed>,
    time: Timestamp,
) -> Result<(), Violation> {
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
