//! Calls of an agent's own tools that wait for a person. They are approved and logged like plans, and never run here.

use sysknife_base::{Refusal, Result, Risk, text, text::QUOTE};
use sysknife_catalogue::{Part, Plan};
use sysknife_protocol::{State, Transaction, TxnId};

use super::Context;
use crate::store::Origin;

const MAX_BYTES: usize = 1 << 20;
const SUMMARY: &str = "release a call of the agent's own tools";

impl Context {
    /// Proposes `call`, reports that it still waits, or spends its approval.
    pub(super) fn hold(&self, reason: String, call: String) -> Result<Transaction> {
        if call.len() > MAX_BYTES {
            return Err(Refusal::limit(
                "a held call is limited to 1 MiB",
                "split it into smaller ones",
            ));
        }
        let Some((txn, digest)) = self.find_hold(&call)? else {
            return self.propose(reason, None, Origin::Hold(call));
        };
        let mut books = self.daemon.books();
        let state = books.ledger().get(&txn).map(|live| live.state());
        match state {
            Some(State::Approved) => {
                books.spend(&txn, &self.caller.person, digest, Vec::new())?;
                books.end(&txn, State::Succeeded, "released, once")?;
            }
            Some(_) => {}
            // Another request has spent it meanwhile, and must be the only one to hear `succeeded`.
            None => {
                return Err(Refusal::invalid(
                    format!("{txn} has just ended"),
                    "make the call again",
                ));
            }
        }
        drop(books);
        let seen = self.view(&txn)?;
        let was_spent_here = state == Some(State::Approved);
        Ok(Transaction {
            state: if was_spent_here {
                seen.state
            } else {
                State::Proposed
            },
            ..seen
        })
    }

    fn find_hold(&self, call: &str) -> Result<Option<(TxnId, String)>> {
        let is_own_hold = |transaction: &Transaction| {
            transaction.header.requester_uid == self.caller.person.uid && transaction.header.kind.is_hold()
        };
        Ok(self
            .pending()?
            .transactions
            .into_iter()
            .filter(is_own_hold)
            .find_map(|transaction| {
                let (proposal, digest) = self.daemon.store.folder(&transaction.txn).proposal().ok()?;
                matches!(proposal.origin, Origin::Hold(held) if held == call)
                    .then_some((transaction.txn, digest))
            }))
    }
}

pub(super) fn plan() -> Plan {
    let warnings = vec![
        "The requester runs this call with its own rights, and sysknife cannot undo it:".into(),
    ];
    Plan {
        parts: vec![Part {
            summary: SUMMARY.into(),
            risk: Risk::Medium,
            warnings,
            ..Part::default()
        }],
    }
}

/// The call itself can hold secrets, so it is in the preview and not in the plan, which is logged.
pub(super) fn preview(origin: &Origin) -> String {
    let Origin::Hold(call) = origin else {
        return String::new();
    };
    call.split('\n')
        .map(|line| format!("\n{QUOTE}{}", text::visible(line)))
        .collect()
}
