//! Calls of an agent's own tools that wait for a person. They are approved and logged like plans, and never run here.

use sysknife_base::{Refusal, Result, Risk, text, text::QUOTE};
use sysknife_catalogue::{Part, Plan};
use sysknife_protocol::{State, Transaction, TxnId};

use super::Handler;
use crate::store::Origin;

const MAX_CALL_BYTES: usize = 1 << 20;
const SUMMARY: &str = "release a call of the agent's own tools";

impl Handler {
    /// Proposes `call`, reports that it still waits, or spends its approval.
    pub(super) fn hold(&self, reason: String, call: String) -> Result<Transaction> {
        if call.len() > MAX_CALL_BYTES {
            return Err(Refusal::limit(
                "a held call is limited to 1 MiB",
                "split it into smaller ones",
            ));
        }
        let Some((txn, digest)) = self.find_hold(&call)? else {
            return self.propose(reason, None, Origin::Hold(call));
        };
        let mut log = self.daemon.log();
        let state = log.live_state(&txn);
        match state {
            Some(State::Approved) => {
                log.spend(&txn, &self.caller.person, digest, Vec::new())?;
                log.end(&txn, State::Succeeded, "released, once")?;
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
        drop(log);
        let mut transaction = self.view(&txn)?;
        // It may have moved on since the lock was dropped, but only the request that spent it may hear so.
        if state != Some(State::Approved) {
            transaction.state = State::Proposed;
        }
        Ok(transaction)
    }

    /// The id and the digest of the caller's own pending hold on `call`.
    fn find_hold(&self, call: &str) -> Result<Option<(TxnId, String)>> {
        for Transaction { txn, header, .. } in self.pending()?.transactions {
            if header.requester_uid == self.caller.person.uid
                && header.kind.is_hold()
                && let Ok((proposal, digest)) = self.daemon.store.folder(&txn).proposal()
                && matches!(&proposal.origin, Origin::Hold(held) if held == call)
            {
                return Ok(Some((txn, digest)));
            }
        }
        Ok(None)
    }
}

/// A plan without steps, so that a hold is shown and logged like any other transaction.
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
