//! One interface for everything that waits for a person: the daemon's transactions and the guard's holds.
//!
//! [`Approvals`] lists, shows, approves and denies both. It reaches the person through an [`Approver`],
//! which a front end provides.

mod approver;
mod daemon;
mod held;
pub mod scores;
pub(crate) mod signing;

use std::path::Path;

use sysknife_base::{Code, Refusal, Result};
use sysknife_guard::Folders;
use sysknife_guard::holds::{Hold, Holds};
use sysknife_protocol::{
    Client, DEFAULT_SOCKET, Listing, Purpose, Request, State, Transaction, TxnId,
};

pub use self::approver::{Approver, Decided, HeldRequest, Reply, Unsealing};

/// Where a package and `sysknife install` put the daemon.
const DAEMON_PROGRAMS: [&str; 2] = ["/usr/bin/sysknifed", "/usr/local/bin/sysknifed"];

/// The requests that a person can answer on one host.
pub struct Approvals<'a> {
    client: &'a Client,
    /// Where the guard keeps this user's holds. None for another host, or for a user without a home.
    folders: Option<Folders>,
}

/// Who keeps a request, and so checks and records the answer to it.
enum Authority<'a> {
    /// Plans, reads, undos and strong holds.
    Daemon,
    /// This user's other holds.
    Guard(&'a Folders, Box<Hold>),
}

/// What is waiting or running.
pub struct Pending {
    pub listing: Listing,
    /// Why the daemon's part of the list is missing.
    pub daemon_failure: Option<Refusal>,
}

impl<'a> Approvals<'a> {
    pub fn new(client: &'a Client) -> Self {
        let folders = match client.host() {
            None => Folders::of_this_user(None).ok(),
            Some(_) => None,
        };
        Self { client, folders }
    }

    /// Lists what is waiting or running, oldest first.
    ///
    /// The guard works without a daemon, so for its users a missing one is no error. Nor is a daemon that
    /// fails, if there are holds to list.
    pub async fn pending(&self) -> Result<Pending> {
        if self.client.host().is_some() {
            return Ok(Pending {
                listing: self.client.call(&Request::Pending).await?,
                daemon_failure: None,
            });
        }
        let pending = self.poll().await;
        if let Some(failure) = &pending.daemon_failure
            && pending.listing.transactions.is_empty()
        {
            let is_down = failure.code == Code::Unavailable && self.client.socket().exists();
            if is_down || !self.folders.as_ref().is_some_and(held::uses_the_guard) {
                return Err(failure.clone());
            }
        }
        Ok(pending)
    }

    /// Like [`Self::pending`], for a caller that keeps asking whether or not the daemon answers.
    pub async fn poll(&self) -> Pending {
        let mut transactions = Vec::new();
        let mut daemon_failure = None;
        match self.client.call::<Listing>(&Request::Pending).await {
            Ok(listing) => transactions = listing.transactions,
            Err(_) if self.has_only_the_guard() => {}
            Err(refusal) => daemon_failure = Some(refusal),
        }
        if let Some(folders) = &self.folders {
            transactions.extend(Holds(folders).pending().iter().map(Hold::as_transaction));
        }
        transactions.sort_by_key(|transaction| transaction.header.proposed_at);
        let listing = Listing {
            transactions,
            truncated: false,
        };
        Pending {
            listing,
            daemon_failure,
        }
    }

    /// One request, with its preview.
    pub async fn show(&self, txn: TxnId) -> Result<Transaction> {
        match self.authority(&txn)? {
            Authority::Daemon => self.client.call(&Request::Show { txn }).await,
            Authority::Guard(_, hold) => Ok(Transaction {
                preview: Some(hold.preview()),
                ..hold.as_transaction()
            }),
        }
    }

    /// Turns a request down, or reverts a change that awaits confirmation.
    pub async fn deny(&self, txn: TxnId, reason: String) -> Result<Transaction> {
        match self.authority(&txn)? {
            Authority::Daemon => self.client.call(&Request::Deny { txn, reason }).await,
            Authority::Guard(folders, _) => {
                Ok(Holds(folders).deny(&txn, &reason)?.as_transaction())
            }
        }
    }

    /// Shows a request to `approver`, who approves or denies it.
    pub async fn approve(&self, txn: TxnId, approver: &impl Approver) -> Result<Decided> {
        match self.authority(&txn)? {
            Authority::Daemon => daemon::decide(self.client, txn, Purpose::Approve, approver).await,
            Authority::Guard(folders, hold) => held::decide(folders, &hold, approver).await,
        }
    }

    /// Shows a change that is on trial to `approver`, who keeps or reverts it.
    pub async fn confirm(&self, txn: TxnId, approver: &impl Approver) -> Result<Decided> {
        daemon::decide(self.client, txn, Purpose::Confirm, approver).await
    }

    /// Approves with an enrolled SSH key in place of a password. Only the daemon takes signatures.
    ///
    /// Without `txn`, it takes the oldest request that waits for approval.
    pub async fn approve_with_key(
        &self,
        txn: Option<TxnId>,
        key: &Path,
        approver: &impl Approver,
    ) -> Result<Decided> {
        let txn = match txn {
            Some(txn) => txn,
            None => self.oldest_at_the_daemon().await?,
        };
        signing::decide(self.client, txn, key, approver).await
    }

    async fn oldest_at_the_daemon(&self) -> Result<TxnId> {
        let listing: Listing = self.client.call(&Request::Pending).await?;
        for transaction in listing.transactions {
            if transaction.state == State::Proposed {
                return Ok(transaction.txn);
            }
        }
        Err(Refusal::invalid(
            "nothing is waiting for approval",
            "`sysknife history` lists what has ended",
        ))
    }

    /// Whether no daemon is to be expected, so that its absence is not worth a word.
    fn has_only_the_guard(&self) -> bool {
        let Some(folders) = &self.folders else {
            return false;
        };
        let socket = self.client.socket();
        if socket.try_exists().unwrap_or(true) {
            return false;
        }
        if socket == Path::new(DEFAULT_SOCKET) {
            !DAEMON_PROGRAMS.iter().any(|path| Path::new(path).exists())
        } else {
            held::uses_the_guard(folders)
        }
    }

    fn authority(&self, txn: &TxnId) -> Result<Authority<'_>> {
        if let Some(folders) = &self.folders
            && let Some(hold) = Holds(folders).get(txn)
        {
            return Ok(Authority::Guard(folders, Box::new(hold)));
        }
        if self.has_only_the_guard() {
            return Err(Refusal::invalid(
                format!("nothing is held as {txn}"),
                "`sysknife pending` lists what is waiting; a hold is forgotten after a day",
            ));
        }
        Ok(Authority::Daemon)
    }
}
