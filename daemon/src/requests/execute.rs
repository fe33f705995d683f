//! From an approval to a running worker.

use std::sync::Arc;
use std::time::Duration;

use sysknife_base::{Refusal, Result};
use sysknife_protocol::{MAX_WAIT_SECONDS, State, Transaction, TxnId};
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::{Handler, Session};
use crate::store::Proposal;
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
        let mut changes = self.quick(|handler| handler.daemon.log().changes()).await;
        let mut first_state = None;
        loop {
            changes.mark_unchanged();
            let id = txn.clone();
            let current = self
                .quick(move |handler| handler.own_transaction(&id, "execute"))
                .await?;
            let is_approved = current.state == State::Approved;
            let wait_until = if is_approved { turn_deadline } else { deadline };
            let has_moved = *first_state.get_or_insert(current.state) != current.state;
            // The requester must hear at once that a person has to confirm.
            let is_news = has_moved && current.state == State::AwaitingConfirmation;
            if current.state.is_final() || is_news || Instant::now() >= wait_until {
                return self
                    .quick(move |handler| handler.with_report(current))
                    .await;
            }
            tokio::select! {
                turn = Arc::clone(&self.handler.daemon.turn).lock_owned(), if is_approved => {
                    let id = txn.clone();
                    let starting = self.quick(move |handler| handler.start(&id, turn));
                    // If the time runs out, the start goes on without this request.
                    if let Ok(started) = timeout_at(start_deadline, starting).await {
                        started?;
                    }
                }
                _ = changes.changed() => {}
                () = sleep_until(wait_until) => {}
            }
        }
    }
}

impl Handler {
    /// The whole decision to run: still approved, the host as it was shown, the receipt spent, and only then a worker.
    fn start(&self, txn: &TxnId, turn: OwnedMutexGuard<()>) -> Result<()> {
        let daemon = &self.daemon;
        if daemon.log().live_state(txn) != Some(State::Approved) {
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
        let drift = self.drift(txn, &proposal);
        self.job(&proposal, &digest).save(&folder)?;

        // Asked again, since the log was not locked during planning.
        let mut log = daemon.log();
        if log.live_state(txn) != Some(State::Approved) {
            return Ok(());
        }
        if let Some(drift) = drift {
            log.end(txn, State::Stale, format!("{drift}, so nothing ran"))?;
            return Ok(());
        }
        let spent = log.spend(txn, &self.caller.person, digest, proposal.plan.paths(true))?;
        supervisor::launch(Arc::clone(daemon), spent, turn);
        Ok(())
    }

    /// Plans again, and says how the result differs from what was approved, if it does.
    fn drift(&self, txn: &TxnId, proposal: &Proposal) -> Option<String> {
        let requester = self.caller.reader_for(&proposal.header);
        match self.plan(&proposal.origin, requester) {
            Ok(fresh) => {
                let what = proposal.plan.drift(&fresh)?;
                Some(format!("{what} changed after {txn} was planned"))
            }
            Err(refusal) => Some(format!(
                "{txn} no longer fits the host ({})",
                refusal.logged()
            )),
        }
    }

    fn job(&self, proposal: &Proposal, digest: &str) -> Job {
        let confirm_seconds = self.daemon.config.approval.confirm_seconds;
        Job {
            own: self.daemon.own.clone(),
            requester: self.caller.credentials.clone(),
            requester_confined: proposal.header.requester_confined,
            digest: digest.into(),
            boot_id: crate::clock::now().boot_id,
            confirm_seconds: proposal.plan.cuts_access().then_some(confirm_seconds),
        }
    }

    pub(super) fn cancel(&self, txn: &TxnId) -> Result<Transaction> {
        let transaction = self.own_transaction(txn, "cancel")?;
        if let Some(ended) = self.end_grants(&transaction)? {
            return Ok(ended);
        }
        match transaction.state {
            State::Proposed | State::Approved => {
                self.daemon.log().end(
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
