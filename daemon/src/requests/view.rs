//! Transactions, as one caller may see them.

use jiff::Timestamp;
use sysknife_base::{Code, Refusal, Result, text};
use sysknife_catalogue::privacy::Mask;
use sysknife_catalogue::{Audience, Plan};
use sysknife_protocol::{
    DEFAULT_SOCKET, Ending, Header, Listing, Live, Phase, State, Transaction, TxnId,
};

use super::{Handler, hold};
use crate::store::{Origin, Proposal};
use crate::transaction_log::PROPOSAL_LIFE;
use crate::worker::{step_log, trial};

const PRUNED: &str = "The preview is no longer kept.";

impl Handler {
    /// Users see their own transactions, and approvers everyone's.
    pub(super) fn view(&self, txn: &TxnId) -> Result<Transaction> {
        let unknown = || self.unknown(txn);
        let header = self
            .daemon
            .store
            .folder(txn)
            .header()
            .map_err(|_| unknown())?;
        let is_own = self
            .caller
            .owns(header.requester_uid, header.requester_confined);
        if !is_own && !self.caller.is_approver(&self.daemon.config) {
            return Err(unknown());
        }
        let mut log = self.daemon.log();
        let live = log.current_state().get(txn).cloned();
        let ending = if live.is_none() {
            log.ending(txn)
        } else {
            None
        };
        drop(log);

        let mut transaction = match (live, ending) {
            (Some(live), _) => self.view_live(&live, header),
            (None, Some(ending)) => self.view_ended(ending, header),
            (None, None) => return Err(unknown()),
        };
        let mut actions = transaction.header.steps.iter();
        transaction.only_reads = actions
            .all(|step| sysknife_catalogue::is_read(step.split(' ').next().unwrap_or_default()));
        Ok(transaction)
    }

    /// The same whether `txn` does not exist or may not be seen.
    fn unknown(&self, txn: &TxnId) -> Refusal {
        let hint = if self.caller.is_confined() {
            "a confined caller sees only what its user asked for in confinement; for any other transaction, run \
             this outside `sysknife run`"
        } else {
            "check the id with history; only approvers see other users' transactions"
        };
        let name = &self.caller.person.name;
        Refusal::invalid(
            format!("there is no transaction {txn} that {name} may see"),
            hint,
        )
    }

    fn view_live(&self, live: &Live, header: Header) -> Transaction {
        let txn = &live.txn;
        let state = live.state();
        let approval = live.approval();
        let expires_at = match &live.phase {
            Phase::Proposed => header.proposed_at.checked_add(PROPOSAL_LIFE).ok(),
            Phase::Approved(approval) => Some(approval.receipt.expires_at()),
            Phase::Applied { until, .. } => Some(*until),
            _ => None,
        };
        Transaction {
            hint: self.hint(txn, state, None),
            approve_with: (state == State::Proposed).then(|| self.command("approve", txn)),
            confirm_with: (state == State::AwaitingConfirmation)
                .then(|| self.command("confirm", txn)),
            approver: approval.map(|approval| approval.by.name.clone()),
            method: approval.map(|approval| approval.method),
            expires_at,
            ..Transaction::new(txn.clone(), header, state, self.message(live))
        }
    }

    fn view_ended(&self, ending: Ending, header: Header) -> Transaction {
        let approval = ending.approval.as_ref();
        let mut transaction = Transaction {
            hint: self.hint(&ending.txn, ending.state, Some(&ending)),
            approver: approval.map(|approval| approval.by.name.clone()),
            method: approval.map(|approval| approval.method),
            ended_at: Some(ending.at),
            left: ending.left,
            denial: ending.denial,
            ..Transaction::new(ending.txn, header, ending.state, ending.message)
        };
        // Once it is undone, the undo knows better what is left, and there is no next step.
        if let Some(undone) = self.daemon.store.folder(&transaction.txn).undone() {
            transaction.undone_by = Some(undone.by);
            transaction.left = undone.left;
            transaction.hint = None;
        }
        transaction
    }

    /// Adds what the worker had to say. Results and output are for the requester and root alone.
    pub(super) fn with_report(&self, mut transaction: Transaction) -> Result<Transaction> {
        let may_see = transaction.header.requester_uid == self.caller.person.uid
            || self.caller.is_privileged();
        if !may_see || !transaction.state.is_final() {
            return Ok(transaction);
        }
        if let Some(mut report) = step_log::report(&self.daemon.store.folder(&transaction.txn)) {
            transaction.detail = report.detail;
            transaction.result = if report.results.len() > 1 {
                Some(report.results.into())
            } else {
                report.results.pop()
            };
        }
        if transaction.state == State::Unknown && transaction.undone_by.is_none() {
            transaction.hint = Some(self.way_out(&transaction.txn));
        }
        Ok(transaction)
    }

    /// The next step after a worker was stopped. An undo is offered only if it can be planned.
    fn way_out(&self, txn: &TxnId) -> String {
        match self.plan(&Origin::Undo(txn.clone()), self.caller.reader()) {
            Ok(_) => format!("look at the host; undo {txn} reverses the steps that were recorded"),
            Err(refusal) if refusal.code == Code::Unavailable => {
                format!("{}; then look at {txn} again", refusal.hint)
            }
            Err(_) => "look at the host, and plan what is needed now".into(),
        }
    }

    /// It plans the undo, since only that tells whether the host is still as the change left it.
    pub(super) fn can_undo(&self, txn: TxnId) -> Result<bool> {
        let transaction = self.view(&txn)?;
        if !transaction.state.is_final() || transaction.undone_by.is_some() {
            return Ok(false);
        }
        let plan = self.plan(&Origin::Undo(txn), self.caller.reader());
        Ok(plan.is_ok_and(|plan| !plan.is_unchanged()))
    }

    pub(super) fn show_masked(&self, txn: &TxnId) -> Result<Transaction> {
        let mut transaction = self.with_report(self.view(txn)?)?;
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
            proposal.plan.seal_for_onlooker(
                &self.daemon.planning(self.caller.reader()),
                requester_uid == 0,
            );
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
        let transaction = self.with_report(self.view(txn)?)?;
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
            match self.onlookers_plan(&proposal) {
                Some(plan) => plan.preview(&proposal.header.reason, Audience::Onlooker),
                None => proposal.preview,
            }
        };
        Ok(Transaction {
            preview: Some(preview),
            ..transaction
        })
    }

    /// The plan as it is sealed for someone other than the requester, if their own rights would not show them all of it.
    pub(super) fn onlookers_plan(&self, proposal: &Proposal) -> Option<Plan> {
        let mut plan = proposal.plan.clone();
        plan.seal_for_onlooker(
            &self.daemon.planning(self.caller.reader()),
            proposal.header.requester_uid == 0,
        );
        // A held call can have anything in it.
        let is_partial = plan.is_sealed() || proposal.header.kind.is_hold();
        is_partial.then_some(plan)
    }

    /// Oldest first.
    pub(super) fn pending(&self) -> Result<Listing> {
        let sees_all = self.caller.is_approver(&self.daemon.config);
        let is_visible = |live: &&Live| sees_all || live.requester.uid == self.caller.person.uid;
        let mut live: Vec<_> = self
            .daemon
            .log()
            .current_state()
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
                "waiting for its turn behind another change, or for the host to be checked once more".into()
            }
            (Phase::Approved(_), _) => "it runs when the requester executes it".into(),
            (Phase::Running(_), _) => step_log::progress(&self.daemon.store.folder(&live.txn)),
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
