//! Calls that wait for a person. The journal says what happened; the files here hold the whole call, which must stay
//! out of it.

mod allowances;
mod hold;
pub(crate) mod strong;
mod subject;

use std::fs;
use std::path::PathBuf;

use jiff::Timestamp;
use sysknife_base::{Refusal, Result};
use sysknife_protocol::{Method, State, TxnId};

pub use self::allowances::{Allowance, Allowances};
pub(crate) use self::hold::{Answer, Claim};
pub use self::hold::{Delivery, Hold, Term};
pub use self::subject::{Subject, SubjectKind};
use crate::journal::{Event, Journal};
use crate::{Folders, private};

/// The rules of a hold that is about a proxied server's definitions, and not about a call.
pub const CHANGED_TOOLS: &str = "guard.tool-changed";
pub const SUSPECT_TOOLS: &str = "guard.tool-suspect";
const MAX_WAITING: usize = 128;
const MAX_REASON_LENGTH: usize = 4000;

/// The holds in one user's state folder.
pub struct Holds<'a>(pub &'a Folders);

impl Holds<'_> {
    /// One that this user answers, and not the daemon.
    pub fn get(&self, txn: &TxnId) -> Option<Hold> {
        self.load(txn).filter(|hold| !hold.is_strong)
    }

    /// Oldest first.
    pub fn pending(&self) -> Vec<Hold> {
        self.recent()
            .into_iter()
            .filter(|hold| !hold.state().is_final())
            .filter(|hold| !hold.was_answered_always())
            .collect()
    }

    /// Also those that have ended and are still kept.
    pub fn recent(&self) -> Vec<Hold> {
        self.all()
            .into_iter()
            .filter(|hold| !hold.is_strong && !hold.is_unanswered_in_client())
            .collect()
    }

    /// Approves exactly what was `shown`.
    pub fn approve(&self, shown: &Hold, term: Term) -> Result<Hold> {
        let mut journal = Journal::open(self.0)?;
        let mut hold = self.open(&shown.txn, &[State::Proposed])?;
        if hold != *shown {
            return Err(Refusal::changed(&shown.txn));
        }
        if !hold.offers(term) {
            return Err(Refusal::forbidden(
                format!(
                    "{} cannot be approved for that long, so it stays as it is",
                    hold.txn
                ),
                "run the command again, and give one of the answers that it offers",
            ));
        }
        let is_for_an_hour = term == Term::Hour;
        journal.record(&Event::HoldApproved {
            txn: hold.txn.clone(),
            method: Method::Terminal,
            is_for_an_hour,
        })?;
        let at = Timestamp::now();
        hold.answer = Some(match &hold.subject {
            Some(subject) if term == Term::Always => {
                Allowances(self.0).add(&hold, subject, &mut journal)?;
                Answer::AllowedAlways { at }
            }
            _ => Answer::Approved { at, is_for_an_hour },
        });
        self.save(&hold, &journal)?;
        Ok(hold)
    }

    /// Also takes back an approval that is unspent, or that still stands.
    pub fn deny(&self, txn: &TxnId, reason: &str) -> Result<Hold> {
        let mut journal = Journal::open(self.0)?;
        let mut hold = self.open(txn, &[State::Proposed, State::Approved])?;
        let reason = sysknife_base::text::clipped(reason, MAX_REASON_LENGTH);
        journal.record(&Event::HoldDenied {
            txn: txn.clone(),
            reason: reason.clone(),
        })?;
        Allowances(self.0).withdraw(txn, &mut journal)?;
        hold.answer = Some(Answer::Denied {
            at: Timestamp::now(),
            reason,
        });
        self.save(&hold, &journal)?;
        Ok(hold)
    }

    fn open(&self, txn: &TxnId, allowed: &[State]) -> Result<Hold> {
        let refusal = |state: String| {
            Refusal::invalid(
                format!("{txn} is {state}"),
                "`sysknife pending` lists what is waiting",
            )
        };
        let hold = self.get(txn).ok_or_else(|| refusal("gone".into()))?;
        if allowed.contains(&hold.state()) {
            Ok(hold)
        } else {
            Err(refusal(hold.state().to_string()))
        }
    }

    /// Oldest first.
    pub(crate) fn all(&self) -> Vec<Hold> {
        let entries = fs::read_dir(self.folder()).into_iter().flatten().flatten();
        let load = |entry: fs::DirEntry| {
            self.load(
                &entry
                    .file_name()
                    .to_str()?
                    .strip_suffix(".json")?
                    .parse()
                    .ok()?,
            )
        };
        let mut all: Vec<_> = entries.filter_map(load).collect();
        all.sort_by_key(|hold| hold.held_at);
        all
    }

    /// Makes room first. An agent leaves most holds behind it, so the oldest gives way. What a client has asked
    /// about is counted apart, and pushes out nothing that waits.
    pub(crate) fn add(&self, hold: &Hold, lock: &Journal) -> Result<()> {
        let all = self.all();
        let waiting = all
            .iter()
            .rev()
            .filter(|other| other.is_left_to_client == hold.is_left_to_client)
            .filter(|other| other.state() == State::Proposed);
        for old in waiting
            .skip(MAX_WAITING - 1)
            .chain(all.iter().filter(|hold| hold.is_forgotten()))
        {
            self.remove(&old.txn);
        }
        self.save(hold, lock)
    }

    pub(crate) fn save(&self, hold: &Hold, _lock: &Journal) -> Result<()> {
        let path = self.path(&hold.txn);
        let bytes = serde_json::to_vec(hold).expect("a hold serializes");
        private::write(&path, &bytes).map_err(|error| private::unusable(&path, error))
    }

    pub(crate) fn remove(&self, txn: &TxnId) {
        let _ = fs::remove_file(self.path(txn));
    }

    /// One that cannot be read approves nothing.
    fn load(&self, txn: &TxnId) -> Option<Hold> {
        serde_json::from_slice(&fs::read(self.path(txn)).ok()?)
            .ok()
            .filter(|hold: &Hold| hold.txn == *txn)
    }

    fn folder(&self) -> PathBuf {
        self.0.state.join("holds")
    }

    fn path(&self, txn: &TxnId) -> PathBuf {
        self.folder().join(format!("{txn}.json"))
    }
}

/// One character longer than the daemon's ids, so that the two never meet.
pub(crate) fn new_id() -> TxnId {
    format!("h{}", random(b"abcdefghjkmnpqrstuvwxyz023456789", 6))
        .parse()
        .expect("letters and digits")
}

/// A made-up word for a person to type.
pub fn word() -> String {
    (0..2)
        .map(|_| random(b"bdfgkmnprstvz", 1) + &random(b"aeiou", 1))
        .collect()
}

fn random(alphabet: &[u8], length: usize) -> String {
    let pick = |_| {
        char::from(
            alphabet[getrandom::u32().expect("the kernel provides random bytes") as usize
                % alphabet.len()],
        )
    };
    (0..length).map(pick).collect()
}
