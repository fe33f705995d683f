//! Which transactions can be undone. The daemon must plan an undo to tell, so its answers are kept for a while.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use sysknife_protocol::{Request, State, Transaction, TxnId};
use tokio::sync::Mutex;

use crate::Dashboard;
use crate::store::{Kind, Log};

/// Somebody may change a file without sysknife.
const KEPT_FOR: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Answers(Mutex<HashMap<TxnId, Answer>>);

struct Answer {
    can_be_undone: bool,
    asked: Instant,
    /// The time of the daemon's latest row about a change. A later change may stand in the way.
    latest_change: i64,
}

pub fn may_be_possible(transaction: &Transaction) -> bool {
    let has_run = matches!(
        transaction.state,
        State::Succeeded | State::Failed | State::Unknown
    );
    has_run
        && !transaction.header.kind.is_hold()
        && !transaction.only_reads
        && transaction.undone_by.is_none()
}

impl Dashboard {
    pub async fn can_undo(&self, transaction: &Transaction) -> bool {
        if !may_be_possible(transaction) {
            return false;
        }
        let latest_change = {
            let store = self.store();
            let latest = store
                .entries(Log::Daemon)
                .rfind(|entry| entry.kind == Kind::Change);
            latest.map_or(0, |entry| entry.milliseconds())
        };
        let mut answers = self.undo.0.lock().await;
        answers.retain(|_, answer| {
            answer.asked.elapsed() < KEPT_FOR && answer.latest_change == latest_change
        });
        if let Some(answer) = answers.get(&transaction.txn) {
            return answer.can_be_undone;
        }
        let txn = transaction.txn.clone();
        let answer = self
            .daemon
            .call(&Request::CanUndo { txn: txn.clone() })
            .await;
        let can_be_undone = answer.unwrap_or(false);
        let asked = Instant::now();
        answers.insert(
            txn,
            Answer {
                can_be_undone,
                asked,
                latest_change,
            },
        );
        can_be_undone
    }
}
