//! `GET /api/changes`: the daemon's transactions and the guard's holds.

use axum::Json;
use axum::extract::{Path, State};
use serde::Serialize;
use sysknife_base::text::word;
use sysknife_base::{Refusal, Result};
use sysknife_guard::holds::Holds;
use sysknife_protocol::{self as protocol, DEFAULT_SOCKET, Listing, Request, Transaction, TxnId};

use crate::store::{Log, Status};
use crate::{Answer, Dashboard, Shared};

const MAX_PAST_TRANSACTIONS: usize = 200;

#[derive(Serialize)]
pub struct Changes {
    /// The latest first.
    transactions: Vec<Change>,
    /// Why the daemon's are missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
}

#[derive(Serialize)]
pub struct Change {
    #[serde(flatten)]
    transaction: Transaction,
    is_hold: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    undo_with: Option<String>,
}

pub async fn list(State(dashboard): State<Shared>) -> Json<Changes> {
    let (planned, problem) = match planned(&dashboard).await {
        Ok(planned) => (planned, None),
        Err(refusal) => (Vec::new(), Some(refusal.error)),
    };
    let held = Holds(&dashboard.guard.folders).recent();
    let held = held
        .iter()
        .map(|hold| dashboard.change(hold.as_transaction(), true));
    let mut transactions: Vec<_> = planned
        .into_iter()
        .map(|transaction| dashboard.change(transaction, false))
        .chain(held)
        .collect();
    transactions.sort_by_key(|change| std::cmp::Reverse(change.transaction.header.proposed_at));
    Json(Changes {
        transactions,
        problem,
    })
}

pub async fn show(State(dashboard): State<Shared>, Path(txn): Path<String>) -> Answer<Change> {
    let txn: TxnId = txn.parse()?;
    Ok(Json(match Holds(&dashboard.guard.folders).get(&txn) {
        Some(hold) => dashboard.change(
            Transaction {
                preview: Some(hold.preview()),
                ..hold.as_transaction()
            },
            true,
        ),
        None if txn.to_string().len() == 7 => Err(Refusal::invalid(
            format!("{txn} is no longer kept"),
            "a hold is kept for a day",
        ))?,
        None => dashboard.change(
            dashboard.daemon.call(&Request::ShowMasked { txn }).await?,
            false,
        ),
    }))
}

async fn planned(dashboard: &Dashboard) -> Result<Vec<Transaction>> {
    // Asking a daemon that refuses this user would add a row to its log each time.
    let health = dashboard.store().health[Log::Daemon as usize].clone();
    if let (Status::Absent, Some(cause)) = (health.status, health.cause) {
        return Err(Refusal::unavailable(cause, ""));
    }
    let mut all = dashboard
        .daemon
        .call::<Listing>(&Request::Pending)
        .await?
        .transactions;
    let mut past = dashboard
        .daemon
        .call::<Listing>(&Request::History {
            since: None,
            limit: MAX_PAST_TRANSACTIONS,
            filter: Box::default(),
        })
        .await?
        .transactions;
    past.retain(|earlier| all.iter().all(|pending| pending.txn != earlier.txn));
    all.append(&mut past);
    Ok(all)
}

impl Dashboard {
    fn change(&self, transaction: Transaction, is_hold: bool) -> Change {
        let path = self.daemon.socket().to_string_lossy();
        let socket = if path == DEFAULT_SOCKET {
            String::new()
        } else {
            format!(" --socket {}", word(&path))
        };
        let has_run = matches!(
            transaction.state,
            protocol::State::Succeeded | protocol::State::Unknown
        );
        let undo_with = (has_run && !is_hold && transaction.undone_by.is_none())
            .then(|| format!("sysknife undo {}{socket}", transaction.txn));
        Change {
            transaction,
            is_hold,
            undo_with,
        }
    }
}
