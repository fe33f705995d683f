//! Using a grant to read, and ending it early.

use sysknife_base::{ActionCall, Refusal, Result};
use sysknife_catalogue::own::is_within;
use sysknife_catalogue::{Action, Inspector, grant};
use sysknife_protocol::{Event, Transaction, TxnId};

use super::Handler;
use crate::grants::Grants;

impl Handler {
    fn grants(&self) -> Grants {
        Grants::in_state_folder(&self.daemon.config.state_dir)
    }

    /// The transaction that granted what `call` reads, and the granted folder. None if the caller's own rights suffice.
    pub(super) fn grant_for(&self, action: &Action, call: &ActionCall) -> Option<(TxnId, String)> {
        let path = action.grantable_path(&call.args)?;
        let mut covering = Vec::new();
        for (_, grant) in self.grants().current() {
            if self
                .caller
                .owns(grant.receipt.requester, grant.requester_confined)
            {
                let folders = grant
                    .folders
                    .into_iter()
                    .filter(|folder| is_within(path, folder));
                covering.extend(folders.map(|folder| (grant.txn.clone(), folder)));
            }
        }
        // A grant does not reach into another file system, which may have been granted by itself.
        let nearest = covering
            .into_iter()
            .max_by_key(|(_, folder)| folder.len())?;
        let is_needed = !self
            .daemon
            .planning(self.caller.reader())
            .requester_can_read(path);
        is_needed.then_some(nearest)
    }

    /// Where every read needs an approval, no grant may stand in for those.
    pub(super) fn permit_grant(&self, call: &ActionCall) -> Result<()> {
        if call.action == grant::ACTION && self.daemon.config.approval.reads {
            return Err(Refusal::forbidden(
                format!(
                    "on this host each read needs its own approval (`reads = true`), so {} is refused",
                    grant::ACTION
                ),
                "send the reads as the steps of one plan",
            ));
        }
        Ok(())
    }

    /// Ends what `transaction` has granted. None if none of that still lasts.
    pub(super) fn end_grants(&self, transaction: &Transaction) -> Result<Option<Transaction>> {
        let grants = self.grants();
        let mut given = grants.current();
        given.retain(|(_, grant)| grant.txn == transaction.txn);
        if given.is_empty() || !transaction.state.is_final() {
            return Ok(None);
        }
        // Ending it is always safe, so it does not wait for its row.
        for (name, _) in given {
            grants.end(&name)?;
        }
        self.daemon.log().record(&Event::GrantEnded {
            txn: transaction.txn.clone(),
            by: self.caller.person.clone(),
        })?;
        Ok(Some(Transaction {
            message: "its grant to read has been ended".into(),
            ..transaction.clone()
        }))
    }
}
