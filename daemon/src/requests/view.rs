//! Transactions and the daemon's health, as one caller may see them.

use jiff::Timestamp;
use nix::unistd::Group;
use sysknife_base::{Code, Refusal, Result, text};
use sysknife_catalogue::privacy::Mask;
use sysknife_catalogue::{Audience, Host, Rights};
use sysknife_protocol::{
    DEFAULT_SOCKET, Ending, Header, Listing, Live, Phase, State, Status, Transaction, TxnId,
};

use super::{Context, hold};
use crate::books::PROPOSAL_LIFE;
use crate::store::{Origin, Proposal};
use crate::worker::{journal, trial};

const MAX_HISTORY: usize = 10_000;
const PRUNED: &str = "The preview is no longer kept.";

impl Context {
    /// Users see their own transactions, and approvers everyone's.
    pub(super) fn view(&self, txn: &TxnId) -> Result<Transaction> {
        let unknown = || {
            Refusal::invalid(
                format!(
                    "there is no transaction {txn} that {} may see",
                    self.caller.person.name
                ),
                "check the id with history; only approvers see other users' transactions",
            )
        };
        let header = self
            .daemon
            .store
            .folder(txn)
            .header()
            .map_err(|_| unknown())?;
        if header.requester_uid != self.caller.person.uid
            && !self.caller.is_approver(&self.daemon.config)
        {
            return Err(unknown());
        }
        let mut books = self.daemon.books();
        let live = books.ledger().get(txn).cloned();
        let ending = if live.is_none() {
            books.ending(txn)
        } else {
            None
        };
        drop(books);

        let state = live
            .as_ref()
            .map(Live::state)
            .or(ending.as_ref().map(|ending| ending.state))
            .ok_or_else(unknown)?;
        let approval = live
            .as_ref()
            .and_then(Live::approval)
            .or(ending.as_ref().and_then(|ending| ending.approval.as_ref()));
        let undone = self.daemon.store.folder(txn).undone();
        // Once it is undone, the undo knows better what is left.
        let left = undone
            .as_ref()
            .map(|undone| &undone.left)
            .or(ending.as_ref().map(|ending| &ending.left));
        Ok(Transaction {
            txn: txn.clone(),
            host: None,
            state,
            message: live.as_ref().map_or_else(
                || {
                    ending
                        .as_ref()
                        .map(|ending| ending.message.clone())
                        .unwrap_or_default()
                },
                |live| self.message(live),
            ),
            left: left.cloned().unwrap_or_default(),
            hint: self
                .hint(txn, state, ending.as_ref())
                .filter(|_| undone.is_none()),
            undone_by: undone.map(|undone| undone.by),
            approve_with: (state == State::Proposed).then(|| self.command("approve", txn)),
            confirm_with: (state == State::AwaitingConfirmation)
                .then(|| self.command("confirm", txn)),
            approver: approval.map(|approval| approval.by.name.clone()),
            method: approval.map(|approval| approval.method),
            expires_at: match live.as_ref().map(|live| &live.phase) {
                Some(Phase::Proposed) => header.proposed_at.checked_add(PROPOSAL_LIFE).ok(),
                Some(Phase::Approved(approval)) => Some(approval.receipt.expires_at()),
                Some(Phase::Applied { until, .. }) => Some(*until),
                _ => None,
            },
            ended_at: ending.as_ref().map(|ending| ending.at),
            denial: ending.and_then(|ending| ending.denial),
            header,
            preview: None,
            detail: None,
            result: None,
        })
    }

    /// Adds what the worker had to say. Results and output are for the requester and root alone.
    pub(super) fn with_outcome(&self, mut transaction: Transaction) -> Result<Transaction> {
        let folder = self.daemon.store.folder(&transaction.txn);
        let may_see = transaction.header.requester_uid == self.caller.person.uid
            || self.caller.is_privileged();
        if let Some(mut outcome) =
            journal::outcome(&folder).filter(|_| may_see && transaction.state.is_final())
        {
            transaction.detail = outcome.detail;
            transaction.result = if outcome.results.len() > 1 {
                Some(outcome.results.into())
            } else {
                outcome.results.pop()
            };
        }
        if transaction.state == State::Unknown && transaction.undone_by.is_none() && may_see {
            transaction.hint = Some(self.way_out(&transaction.txn));
        }
        Ok(transaction)
    }

    /// The next step after a worker was stopped. An undo is offered only if it can be planned.
    fn way_out(&self, txn: &TxnId) -> String {
        match self.plan(&Origin::Undo(txn.clone())) {
            Ok(_) => format!("look at the host; undo {txn} reverses the steps that were recorded"),
            Err(refusal) if refusal.code == Code::Unavailable => {
                format!("{}; then look at {txn} again", refusal.hint)
            }
            Err(_) => "look at the host, and plan what is needed now".into(),
        }
    }

    pub(super) fn show_masked(&self, txn: &TxnId) -> Result<Transaction> {
        let mut transaction = self.with_outcome(self.view(txn)?)?;
        let folder = self.daemon.store.folder(txn);
        // What a read returned is whatever the file holds.
        transaction.result = None;
        if folder.is_pruned() {
            return Ok(Transaction {
                preview: Some(PRUNED.into()),
                ..transaction
            });
        }
        let (mut proposal, _) = folder.proposal()?;
        let requester_uid = proposal.header.requester_uid;
        if requester_uid != self.caller.person.uid {
            proposal
                .plan
                .seal_for_onlooker(&self.daemon.planning(&self.caller), requester_uid == 0);
        }
        let mask = Mask::of_calls(proposal.origin.calls());
        transaction.detail = transaction.detail.map(|detail| mask.apply(&detail));
        let mut preview = proposal.masked_preview();
        if requester_uid == self.caller.person.uid {
            preview += &mask.apply_to_output(&hold::preview(&proposal.origin));
        }
        Ok(Transaction {
            preview: Some(preview),
            ..transaction
        })
    }

    pub(super) fn show(&self, txn: &TxnId) -> Result<Transaction> {
        let transaction = self.with_outcome(self.view(txn)?)?;
        let folder = self.daemon.store.folder(txn);
        let Header { requester_uid, .. } = &transaction.header;
        let preview = if folder.is_pruned() {
            PRUNED.into()
        } else if self.caller.is_privileged() {
            folder.proposal()?.0.whole_preview()
        } else if *requester_uid == self.caller.person.uid {
            folder.preview()?
        } else {
            let (proposal, _) = folder.proposal()?;
            self.onlookers_preview(&proposal)
                .unwrap_or(proposal.preview)
        };
        Ok(Transaction {
            preview: Some(preview),
            ..transaction
        })
    }

    /// The preview for someone other than the requester, if their own rights would not show them all of it.
    pub(super) fn onlookers_preview(&self, proposal: &Proposal) -> Option<String> {
        let mut plan = proposal.plan.clone();
        plan.seal_for_onlooker(
            &self.daemon.planning(&self.caller),
            proposal.header.requester_uid == 0,
        );
        // A held call can have anything in it.
        let is_partial = plan.is_sealed() || proposal.header.kind.is_hold();
        is_partial.then(|| plan.preview(&proposal.header.reason, Audience::Onlooker))
    }

    /// Oldest first.
    pub(super) fn pending(&self) -> Result<Listing> {
        let sees_all = self.caller.is_approver(&self.daemon.config);
        let is_visible = |live: &&Live| sees_all || live.requester.uid == self.caller.person.uid;
        let mut live: Vec<_> = self
            .daemon
            .books()
            .ledger()
            .live()
            .filter(is_visible)
            .map(|live| (live.proposed_at, live.txn.clone()))
            .collect();
        live.sort();
        Ok(Listing {
            transactions: live
                .iter()
                .filter_map(|(_, txn)| self.view(txn).ok())
                .collect(),
            truncated: false,
        })
    }

    /// Latest first.
    pub(super) fn history(&self, since: Option<Timestamp>, limit: usize) -> Result<Listing> {
        let since = since.unwrap_or(Timestamp::MIN);
        let limit = limit.min(MAX_HISTORY);
        // File times come from a coarser clock, so they only say where to stop looking.
        let may_be_recent = |moved| {
            Timestamp::try_from(moved).is_ok_and(|time| time.as_second() + 1 >= since.as_second())
        };
        let now = Timestamp::now();
        let last_moved = |transaction: &Transaction| match transaction.state {
            State::Running | State::AwaitingConfirmation => now,
            _ => transaction.ended_at.unwrap_or(transaction.header.proposed_at),
        };
        let recent = self
            .daemon
            .store
            .recent()?
            .into_iter()
            .take_while(|(moved, _)| may_be_recent(*moved));
        let visible = recent
            .filter_map(|(_, txn)| self.view(&txn).ok())
            .filter(|transaction| last_moved(transaction) >= since);
        let mut transactions: Vec<_> = visible.take(limit + 1).collect();
        transactions.sort_by_key(|transaction| std::cmp::Reverse(last_moved(transaction)));
        let truncated = transactions.len() > limit;
        transactions.truncate(limit);
        Ok(Listing {
            transactions,
            truncated,
        })
    }

    pub(super) fn status(&self) -> Status {
        let daemon = &self.daemon;
        let caller = &self.caller;
        let log = daemon.store.log();
        let space = daemon
            .machine(caller, Rights::Root)
            .space(&log.to_string_lossy());
        let groups = caller
            .credentials
            .groups
            .iter()
            .filter_map(|gid| Some(Group::from_gid((*gid).into()).ok()??.name));
        let groups = groups.collect();
        let approver = caller.is_approver(&daemon.config);
        let polkit_problem = daemon.polkit.helper_user().err();
        let books = daemon.books();
        Status {
            version: env!("CARGO_PKG_VERSION").into(),
            user: caller.person.name.clone(),
            groups,
            privileged: caller.is_privileged(),
            approver,
            approves_without_password: caller.approves_without_password(&daemon.config),
            approver_group: daemon.config.approval.approver_group.clone(),
            polkit_problem,
            reads_need_approval: daemon.config.approval.reads,
            log,
            log_rows: books.rows(),
            log_problem: books.log_problem(),
            key_problem: books.key_problem(),
            log_free_bytes: space.map_or(0, |space| space.available_bytes),
            log_reserve_bytes: daemon.store.reserve().bytes(),
            throttled: books.throttled(),
            public_key: books.first_key().to_pem(),
        }
    }

    fn message(&self, live: &Live) -> String {
        match (&live.phase, &live.endorsement) {
            (Phase::Proposed, Some(first)) => {
                format!("approved by {}; waiting for a second person", first.by.name)
            }
            (Phase::Proposed, None) if live.two_approvers => {
                "waiting for two people to approve it; nothing has run".into()
            }
            (Phase::Proposed, None) => "waiting for a person to approve it; nothing has run".into(),
            (Phase::Approved(_), _) if self.daemon.turn.try_lock().is_err() => {
                "waiting for its turn behind another change".into()
            }
            (Phase::Approved(_), _) => "it runs when the requester executes it".into(),
            (Phase::Running(_), _) => journal::progress(&self.daemon.store.folder(&live.txn)),
            (Phase::Applied { until, .. }, _) => {
                let left = until.duration_since(Timestamp::now()).as_secs().max(0);
                format!(
                    "applied, and it reverts in {left} s, at {until:.0}, unless a person confirms it"
                )
            }
            (Phase::Confirmed(_), _) => "confirmed; the change stays".into(),
            (Phase::Rejected { denial, .. }, _) => {
                format!("the change is being reverted ({denial})")
            }
        }
    }

    fn hint(&self, txn: &TxnId, state: State, ending: Option<&Ending>) -> Option<String> {
        let was_denied = ending.is_some_and(|ending| ending.denial.is_some());
        let has_left = ending.is_some_and(|ending| !ending.left.is_empty());
        Some(match state {
            State::Proposed => {
                format!(
                    "a person must run `{}` in a terminal of their own; execute waits for that",
                    self.command("approve", txn)
                )
            }
            State::Approved => format!("execute {txn}"),
            State::Running => {
                format!("execute {txn} again to keep waiting; it runs only once")
            }
            State::AwaitingConfirmation => {
                format!(
                    "a person must run `{}` now, from a new login if over SSH; execute waits for that",
                    self.command("confirm", txn)
                )
            }
            State::Stale => format!("plan it again; `sysknife show {txn}` shows what was approved"),
            State::Expired => "plan it again, and execute soon after the approval".into(),
            State::RolledBack if was_denied => return None,
            State::RolledBack if trial::of(&self.daemon.store.folder(txn)).is_some() => {
                "find out whether it cut access; plan it again only when a person is ready to confirm it".into()
            }
            State::Failed | State::RolledBack if has_left => {
                "look at what `left` names, remove the cause, then plan it again".into()
            }
            State::Failed | State::RolledBack => "remove the cause, then plan it again".into(),
            State::Unknown => format!("`sysknife show {txn}` says what can be done"),
            State::Succeeded | State::Unchanged | State::Denied | State::Cancelled => return None,
        })
    }

    fn command(&self, verb: &str, txn: &TxnId) -> String {
        match self.daemon.config.socket.to_string_lossy() {
            socket if socket == DEFAULT_SOCKET => format!("sysknife {verb} {txn}"),
            socket => format!("sysknife {verb} {txn} --socket {}", text::word(&socket)),
        }
    }
}
