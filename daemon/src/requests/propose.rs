//! From a request to a proposed transaction.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use sysknife_base::{ActionCall, Refusal, Result, text, text::QUOTE};
use sysknife_catalogue::privacy::Mask;
use sysknife_catalogue::{Audience, Inspector, Plan, find};
use sysknife_protocol::{Event, Header, State, Transaction, TxnId};

use super::{Context, checked_reason, hold};
use crate::books::TransactionLog;
use crate::clock;
use crate::store::{self, Origin, Proposal};
use crate::worker::journal::Entries;

const PENDING_PER_USER: usize = 128;
const MAX_WARNING_LENGTH: usize = 2000;
const SEALED_TICK: Duration = Duration::from_millis(250);

impl Context {
    pub(super) fn propose(
        &self,
        reason: String,
        warning: Option<String>,
        origin: Origin,
    ) -> Result<Transaction> {
        let reason = checked_reason(reason)?;
        let requester = &self.caller.person;
        self.require_room(&mut self.daemon.books())?;
        let began = Instant::now();
        let mask = Mask::of_calls(origin.calls());
        let plan = self.plan(&origin).map_err(|refusal| {
            let cause = mask.apply(refusal.logged());
            refusal.logged_as(cause)
        })?;

        let header = Header {
            kind: origin.kind(),
            risk: plan.risk(),
            requester: requester.name.clone(),
            requester_uid: requester.uid,
            steps: plan
                .parts
                .iter()
                .map(|part| text::clipped(&part.logged_summary(), 300))
                .collect(),
            proposed_at: Timestamp::now(),
            undoes: if let Origin::Undo(txn) = &origin {
                Some(txn.clone())
            } else {
                None
            },
            warning: warning
                .map(|warning| mask.apply(&text::clipped(&warning, MAX_WARNING_LENGTH))),
            reason: mask.apply(&reason),
        };
        let preview = page(&header, &reason, &plan, Audience::Requester) + &hold::preview(&origin);
        let whole_reason = (reason != header.reason).then_some(reason);
        let proposal = Proposal {
            salt: clock::token(32),
            header,
            whole_reason,
            origin,
            plan,
            preview,
        };
        let (txn, digest, stored_bytes) = self.daemon.store.create(&proposal)?;

        if proposal.plan.is_sealed() {
            sleep_to_next_tick(began);
        }

        let event = self.proposed(&txn, digest, &proposal);
        let mut books = self.daemon.books();
        let recorded = self
            .require_room(&mut books)
            .and_then(|()| books.record_for(requester, &event, stored_bytes));
        recorded.inspect_err(|_| self.daemon.store.folder(&txn).discard())?;
        if proposal.plan.is_unchanged() && !proposal.header.kind.is_hold() {
            let message = [
                vec!["the host is already as this plan would leave it".into()],
                proposal.plan.remarks(),
            ];
            books.end_leaving(
                &txn,
                State::Unchanged,
                &message.concat().join("; "),
                &proposal.plan.remains(),
            )?;
        }
        drop(books);
        Ok(Transaction {
            preview: Some(proposal.preview),
            ..self.view(&txn)?
        })
    }

    pub(super) fn propose_undo(&self, txn: TxnId, warning: Option<String>) -> Result<Transaction> {
        let state = self.view(&txn)?.state;
        if !state.is_final() {
            return Err(Refusal::invalid(
                format!("{txn} is {state}, so there is nothing to undo yet"),
                "cancel it, or wait until it has ended",
            ));
        }
        self.propose(format!("undo {txn}"), warning, Origin::Undo(txn))
    }

    /// Looks at the host. Run again at execution, it must give the same plan.
    pub(super) fn plan(&self, origin: &Origin) -> Result<Plan> {
        self.permit_all(origin)?;
        let host = self.daemon.planning(&self.caller);
        match origin {
            Origin::Calls(calls) => Plan::of_calls(calls, &host),
            Origin::Read(call) => Plan::of_read(call),
            Origin::Hold(_) => Ok(hold::plan()),
            Origin::Undo(txn) => self.plan_undo(txn, &host),
        }
    }

    fn plan_undo(&self, txn: &TxnId, host: &dyn Inspector) -> Result<Plan> {
        let folder = self.daemon.store.folder(txn);
        let entries = Entries::load(&folder)?;
        let way_back: Vec<_> = entries
            .way_back()
            .into_iter()
            .map(|(_, reversal)| reversal)
            .collect();
        if way_back.is_empty() {
            return Err(Refusal::invalid(
                format!("{txn} left nothing that can be undone"),
                format!("`sysknife show {txn}` says what became of it"),
            ));
        }
        let plan = folder.proposal()?.0.plan;
        let remnants = entries
            .remnants()
            .unwrap_or_else(|| plan.foreseen_remnants());
        plan.undoing(&way_back, &remnants, host)
    }

    /// An undo is permitted if what it undoes would be.
    fn permit_all(&self, origin: &Origin) -> Result<()> {
        let mut undone;
        let mut origin = origin;
        while let Origin::Undo(txn) = origin {
            let folder = self.daemon.store.folder(txn);
            if folder.is_pruned() {
                return Err(Refusal::limit(
                    format!(
                        "the copies needed to undo {txn} have been deleted, by age or for room"
                    ),
                    "plan the change that you want afresh; `[undo]` in daemon.toml says how long copies are kept",
                ));
            }
            undone = folder.proposal()?.0.origin;
            origin = &undone;
        }
        // An unknown action is left for planning to explain.
        origin
            .calls()
            .iter()
            .filter(|call| find(&call.action).is_ok())
            .try_for_each(|call| self.permit(call))
    }

    fn require_room(&self, books: &mut TransactionLog) -> Result<()> {
        let requester = &self.caller.person;
        books.require_quota(requester)?;
        match books
            .ledger()
            .live()
            .filter(|live| live.requester.uid == requester.uid)
            .count()
        {
            ..PENDING_PER_USER => Ok(()),
            _ => Err(Refusal::limit(
                format!(
                    "{} has {PENDING_PER_USER} transactions pending, which is the limit",
                    requester.name
                ),
                "cancel those that are no longer wanted; `sysknife pending` lists them",
            )),
        }
    }

    fn proposed(&self, txn: &TxnId, digest: String, proposal: &Proposal) -> Event {
        let Proposal {
            salt,
            header,
            origin,
            plan,
            ..
        } = proposal;
        let salted = |body: &str| {
            format!(
                "salted-sha256:{}",
                store::digest(format!("{salt}{body}").as_bytes())
            )
        };
        let redacted = |call: &ActionCall| {
            Some(ActionCall {
                args: find(&call.action).ok()?.redact(&call.args, &salted),
                action: call.action.clone(),
            })
        };

        Event::Proposed {
            txn: txn.clone(),
            by: self.caller.person.clone(),
            reason: header.reason.clone(),
            steps: origin.calls().iter().filter_map(redacted).collect(),
            summary: plan.outline(),
            // The requester can read this row, and what a sealed part touches depends on what they may not read.
            paths: plan.paths(false),
            risk: header.risk,
            digest,
            undoes: header.undoes.clone(),
            warning: header.warning.clone(),
            two_approvers: self.daemon.config.policy.needs_two_approvers(header.risk),
        }
    }
}

impl Proposal {
    /// With the sealed parts, so only for someone who has shown that they may approve.
    pub(super) fn whole_preview(self) -> String {
        if !self.plan.is_sealed() {
            return self.preview;
        }
        let reason = self.whole_reason.as_ref().unwrap_or(&self.header.reason);
        page(
            &self.header,
            reason,
            &self.plan.revealed(),
            Audience::Approver,
        )
    }

    pub(super) fn masked_preview(&self) -> String {
        page(
            &self.header,
            &self.header.reason,
            &self.plan,
            Audience::Dashboard,
        )
    }
}

fn page(header: &Header, reason: &str, plan: &Plan, audience: Audience) -> String {
    let warning = |warning: &str| {
        format!(
            "Warning, from the requester's guard:\n{QUOTE}{}\n\n",
            text::visible(warning)
        )
    };
    header.warning.as_deref().map(warning).unwrap_or_default() + &plan.preview(reason, audience)
}

/// How long a sealed plan takes to work out depends on files that the requester may not read, such as on whether a
/// guess at their content is right. So it is answered only at whole multiples of a time that dwarfs such differences.
fn sleep_to_next_tick(began: Instant) {
    let into_tick = began.elapsed().as_micros() % SEALED_TICK.as_micros();
    std::thread::sleep(SEALED_TICK - Duration::from_micros(into_tick as u64));
}
