//! Keeping, or giving up, a change that would otherwise revert on its timer.

use sysknife_base::{Refusal, Result};
use sysknife_protocol::{Event, Method, Transaction, TxnId};

use super::Handler;
use super::proof::Proof;
use crate::caller::SshLogin;
use crate::worker::trial::{self, Verdict};

impl Handler {
    /// A connection that was already open survives a change that would keep every new one out.
    pub(super) fn require_fresh_login(&self, txn: &TxnId) -> Result<()> {
        let applied_ms =
            trial::of(&self.daemon.store.folder(txn)).map_or(u64::MAX, |trial| trial.since.boot_ms);
        let cause = match self.caller.ssh_login() {
            SshLogin::None => return Ok(()),
            SshLogin::MadeAt { boot_ms } if boot_ms >= applied_ms => return Ok(()),
            SshLogin::MadeAt { .. } => "this SSH connection is older than the change",
            SshLogin::Detached => {
                "this terminal is detached from its SSH connection, as under tmux"
            }
        };
        Err(Refusal::forbidden(
            format!("{cause}, so it does not show that anyone can still log in"),
            format!(
                "log in anew (`ssh -S none …` shares no connection), and run `sysknife confirm {txn}` there"
            ),
        ))
    }

    pub(super) fn confirm(
        &self,
        txn: &TxnId,
        method: Method,
        proof: &Proof,
    ) -> Result<Transaction> {
        let by = self.caller.person.clone();
        self.daemon.log().record(&Event::Confirmed {
            txn: txn.clone(),
            by,
            method,
            proof: Some(proof.kind()),
        })?;
        if trial::decide(&self.daemon.store.folder(txn), Verdict::Keep) != Verdict::Keep {
            return Err(Refusal::limit(
                format!("the time for {txn} had just run out, and it is being reverted"),
                "plan it again",
            ));
        }
        self.view(txn)
    }

    pub(super) fn reject(&self, txn: &TxnId, reason: String) -> Result<Transaction> {
        self.daemon.log().record(&Event::Rejected {
            txn: txn.clone(),
            by: self.caller.person.clone(),
            reason,
        })?;
        trial::decide(&self.daemon.store.folder(txn), Verdict::Revert);
        self.view(txn)
    }
}
