//! The transactions of the past, and what each was about.

use jiff::Timestamp;
use sysknife_base::Result;
use sysknife_protocol::history::{Candidate, Filter};
use sysknife_protocol::{Listing, State, Transaction};

use super::Handler;

const MAX_HISTORY: usize = 10_000;

impl Handler {
    /// Latest first.
    pub(super) fn history(
        &self,
        since: Option<Timestamp>,
        limit: usize,
        filter: &Filter,
    ) -> Result<Listing> {
        let since = since.unwrap_or(Timestamp::MIN);
        let limit = limit.min(MAX_HISTORY);
        // File times come from a coarser clock, so they only say where to stop looking.
        let may_be_recent = |moved| {
            Timestamp::try_from(moved).is_ok_and(|time| time.as_second() + 1 >= since.as_second())
        };
        let now = Timestamp::now();
        let last_moved = |transaction: &Transaction| match transaction.state {
            State::Running | State::AwaitingConfirmation => now,
            _ => transaction
                .ended_at
                .unwrap_or(transaction.header.proposed_at),
        };
        let recent = self
            .daemon
            .store
            .recent()?
            .into_iter()
            .take_while(|(moved, _)| may_be_recent(*moved));
        let visible = recent
            .filter_map(|(_, txn)| self.view(&txn).ok())
            .filter(|transaction| last_moved(transaction) >= since)
            .filter(|transaction| self.is_wanted(transaction, filter));
        let mut transactions: Vec<_> = visible.take(limit + 1).collect();
        transactions.sort_by_key(|transaction| std::cmp::Reverse(last_moved(transaction)));
        let truncated = transactions.len() > limit;
        transactions.truncate(limit);
        Ok(Listing {
            transactions,
            truncated,
        })
    }

    fn is_wanted(&self, transaction: &Transaction, filter: &Filter) -> bool {
        let candidate = Candidate {
            state: transaction.state,
            is_undone: transaction.undone_by.is_some(),
            only_reads: transaction.only_reads,
            requester: &transaction.header.requester,
        };
        let folder = self.daemon.store.folder(&transaction.txn);
        filter.admits(&candidate, || folder.subjects())
    }
}
