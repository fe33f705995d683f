//! From an approval to a running worker.

use std::sync::Arc;
use std::time::Duration;

use sysknife_base::{Refusal, Result};
use sysknife_protocol::{MAX_WAIT_SECONDS, State, Transaction, TxnId};
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::{Context, Session};
use crate::supervisor;
use crate::worker::Job;

impl Session {
    /// Waits for the approval, starts the run, and waits for its end, as far as `wait_seconds` allows.
    pub(super) async fn execute(&self, txn: TxnId, wait_seconds: u32) -> Result<Transaction> {
        let after = |seconds: u32| {
            Instant::now() + Duration::from_secs(seconds.min(MAX_WAIT_SECONDS).into())
        };
        // Even a caller who will not wait expects an approved plan to be started.
        let deadline = after(wait_seconds);
        let turn_deadline = after(wait_seconds.max(1));
        let start_deadline = after(MAX_WAIT_SECONDS);
        let mut changes = self.quick(|context| context.daemon.books().changes()).await;
        let mut first_state = None;
        loop {
            changes.mark_unchanged();
            let id = txn.clone();
            let current = self
                .quick(move |context| context.own_transaction(&id, "execute"))
                .await?;
            let approved = current.state == State::Approved;
            // The requester must hear at once that a person has to confirm.
            let is_news = *first_state.get_or_insert(current.state) != current.state
                && current.state == State::AwaitingConfirmation;
            if current.state.is_final()
                || is_news
                || Instant::now() >= if approved { turn_deadline } else { deadline }
            {
                return self.quick(move |context| context.with_outcome(current)).await;
            }
            tokio::select! {
                turn = Arc::clone(&self.context.daemon.turn).lock_owned(), if approved => {
                    let id = txn.clone();
                    timeout_at(start_deadline, self.quick(move |context| context.start(&id, turn))).await.unwrap_or(Ok(()))?;
                }
                _ = changes.changed() => {}
                () = sleep_until(if approved { turn_deadline } else { deadline }) => {}
            }
        }
    }
}

impl Context {
    /// The whole decision to run: still approved, the host as it was shown, the receipt spent, and only then a worker.
    fn start(&self, txn: &TxnId, turn: OwnedMutexGuard<()>) -> Result<()> {
        let daemon = &self.daemon;
        let is_approved = |books: &mut crate::books::TransactionLog| {
            books
                .ledger()
                .get(txn)
                .is_some_and(|live| live.state() == State::Approved)
        };
        if !is_approved(&mut daemon.books()) {
            return Ok(());
        }
        let folder = daemon.store.folder(txn);
        let (proposal, digest) = folder.proposal()?;
        if proposal.header.kind.is_hold() {
            return Err(Refusal::invalid(
                format!("{txn} is approved, but the daemon does not run it"),
                "make the held call again",
            ));
        }
        let drift = match self.plan(&proposal.origin) {
            Ok(fresh) => proposal
                .plan
                .drift(&fresh)
                .map(|what| format!("{what} changed after {txn} was planned")),
            Err(refusal) => Some(format!(
                "{txn} no longer fits the host ({})",
                refusal.logged()
            )),
        };
        let own = daemon.own.clone();
        let requester = self.caller.credentials.clone();
        let confirm_seconds = proposal
            .plan
            .cuts_access()
            .then_some(daemon.config.approval.confirm_seconds);
        Job {
            own,
            requester,
            digest: digest.clone(),
            confirm_seconds,
        }
        .save(&folder)?;

        let mut books = daemon.books();
        if !is_approved(&mut books) {
            return Ok(());
        }
        if let Some(drift) = drift {
            return books.end(txn, State::Stale, format!("{drift}, so nothing ran"));
        }
        let spent = books.spend(txn, &self.caller.person, digest, proposal.plan.paths(true))?;
        supervisor::launch(Arc::clone(daemon), spent, turn);
        Ok(())
    }

    pub(super) fn cancel(&self, txn: &TxnId) -> Result<Transaction> {
        match self.own_transaction(txn, "cancel")?.state {
            State::Proposed | State::Approved => {
                self.daemon.books().end(
                    txn,
                    State::Cancelled,
                    format!("cancelled by {}", self.caller.person.name),
                )?;
            }
            State::AwaitingConfirmation => return self.reject(txn, "cancelled".into()),
            State::Running => {
                return Err(Refusal::invalid(
                    format!(
                        "{txn} is running, and stopping it halfway would leave the host in between"
                    ),
                    "wait for it with execute, then undo it",
                ));
            }
            _ => {}
        }
        self.view(txn)
    }

    fn own_transaction(&self, txn: &TxnId, verb: &str) -> Result<Transaction> {
        let transaction = self.view(txn)?;
        if transaction.header.requester_uid == self.caller.person.uid {
            return Ok(transaction);
        }
        Err(Refusal::forbidden(
            format!(
                "only {}, who requested {txn}, can {verb} it",
                transaction.header.requester
            ),
            format!("you can approve or deny it; `sysknife show {txn}` says where it stands"),
        ))
    }
}
