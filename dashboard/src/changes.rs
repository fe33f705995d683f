//! `GET /api/changes`: the daemon's transactions and the guard's holds.

use axum::Json;
use axum::extract::{Path, State};
use serde::{Deserialize, Serialize};
use sysknife_base::{Refusal, Result};
use sysknife_guard::holds::Holds;
use sysknife_protocol::{DEFAULT_SOCKET, Listing, Request, Transaction, TxnId};

use crate::events::Params;
use crate::store::{Log, Status};
use crate::{Answer, Dashboard, Shared, quoted, undo};

const DEFAULT_PAST_TRANSACTIONS: usize = 200;
/// The daemon lists no more.
const MAX_PAST_TRANSACTIONS: usize = 10_000;
/// Of the listed transactions, so many are tried for an undo. Any other is tried when it is opened.
const MAX_TRIED: usize = 10;

#[derive(Deserialize)]
pub struct Wanted {
    /// Words that must all occur.
    #[serde(default)]
    q: String,
    /// Of the past ones.
    limit: Option<usize>,
}

#[derive(Serialize)]
pub struct Changes {
    /// The latest first.
    transactions: Vec<Change>,
    /// There are older ones, which a higher `limit` lists.
    has_more: bool,
    /// Why the daemon's are missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
}

#[derive(Serialize)]
pub struct Change {
    #[serde(flatten)]
    transaction: Transaction,
    is_hold: bool,
    label: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    undo_with: Option<String>,
}

pub async fn list(
    State(dashboard): State<Shared>,
    Params(wanted): Params<Wanted>,
) -> Json<Changes> {
    let words: Vec<_> = wanted.q.split_whitespace().map(str::to_lowercase).collect();
    let limit = wanted
        .limit
        .unwrap_or(DEFAULT_PAST_TRANSACTIONS)
        .min(MAX_PAST_TRANSACTIONS);
    let (mut all, has_more, problem) = match planned(&dashboard, &words, limit).await {
        Ok((planned, has_more)) => (planned, has_more, None),
        Err(refusal) => (Vec::new(), false, Some(refusal.error)),
    };
    let held = Holds(&dashboard.guard.folders).recent();
    let held = held.iter().map(|hold| hold.as_transaction());
    all.extend(held.filter(|hold| mentions(hold, &words)));
    all.sort_by_key(|transaction| std::cmp::Reverse(transaction.header.proposed_at));

    let mut transactions = Vec::new();
    let mut tried = 0;
    for transaction in all {
        tried += usize::from(undo::may_be_possible(&transaction));
        let can_undo = tried <= MAX_TRIED && dashboard.can_undo(&transaction).await;
        transactions.push(dashboard.change(transaction, can_undo));
    }
    Json(Changes {
        transactions,
        has_more,
        problem,
    })
}

pub async fn show(State(dashboard): State<Shared>, Path(txn): Path<String>) -> Answer<Change> {
    let txn: TxnId = txn.parse()?;
    let transaction = match Holds(&dashboard.guard.folders).get(&txn) {
        Some(hold) => Transaction {
            preview: Some(hold.preview()),
            ..hold.as_transaction()
        },
        None if txn.to_string().len() == 7 => Err(Refusal::invalid(
            format!("{txn} is no longer kept"),
            "a hold is kept for a day",
        ))?,
        None => dashboard.daemon.call(&Request::ShowMasked { txn }).await?,
    };
    let can_undo = dashboard.can_undo(&transaction).await;
    Ok(Json(dashboard.change(transaction, can_undo)))
}

/// The daemon's transactions that have `words`, and whether there are more than `limit` past ones.
async fn planned(
    dashboard: &Dashboard,
    words: &[String],
    limit: usize,
) -> Result<(Vec<Transaction>, bool)> {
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
    let history = Request::History {
        since: None,
        limit: if words.is_empty() {
            limit
        } else {
            MAX_PAST_TRANSACTIONS
        },
        filter: Box::default(),
    };
    let Listing {
        transactions: mut past,
        truncated,
    } = dashboard.daemon.call(&history).await?;
    past.retain(|earlier| {
        mentions(earlier, words) && all.iter().all(|pending| pending.txn != earlier.txn)
    });
    let has_more =
        past.len() > limit || truncated && words.is_empty() && limit < MAX_PAST_TRANSACTIONS;
    past.truncate(limit);
    all.retain(|pending| mentions(pending, words));
    all.append(&mut past);
    Ok((all, has_more))
}

/// Whether the list shows each of `words`, which are in lower case, for it.
fn mentions(transaction: &Transaction, words: &[String]) -> bool {
    let Transaction { txn, header, .. } = transaction;
    let mut shown = format!(
        "{txn} {} {} {} by {} {}",
        label(transaction),
        header.steps.join(" "),
        header.reason,
        header.requester,
        if header.kind.is_hold() {
            "hold".into()
        } else {
            header.rating()
        },
    );
    if let Some(approver) = &transaction.approver {
        shown += &format!(" approved by {approver}");
    }
    if let Some(denial) = &transaction.denial {
        shown += &format!(" denied by {}", denial.by);
    }
    let shown = shown.to_lowercase();
    words.iter().all(|word| shown.contains(word))
}

/// Its state, as the page words it.
fn label(transaction: &Transaction) -> String {
    use sysknife_protocol::State::{Proposed, Succeeded};
    match transaction.state {
        _ if transaction.undone_by.is_some() => "undone".into(),
        Proposed => "waiting".into(),
        Succeeded if transaction.header.kind.is_hold() => "released".into(),
        state => state.to_string().replace('_', " "),
    }
}

impl Dashboard {
    fn change(&self, transaction: Transaction, can_undo: bool) -> Change {
        let path = self.daemon.socket().to_string_lossy();
        let socket = if path == DEFAULT_SOCKET {
            String::new()
        } else {
            format!(" --socket {}", quoted(&path))
        };
        Change {
            undo_with: can_undo.then(|| format!("sysknife undo {}{socket}", transaction.txn)),
            is_hold: transaction.header.kind.is_hold(),
            label: label(&transaction),
            transaction,
        }
    }
}
