//! From a request to a proposed transaction.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use sysknife_base::{ActionCall, Refusal, Result, text, text::QUOTE};
use sysknife_catalogue::privacy::Mask;
use sysknife_catalogue::{Audience, Inspector, Plan, find};
use sysknife_protocol::{Event, Header, State, Transaction, TxnId};

use super::{Handler, checked_reason, hold};
use crate::host::Reader;
use crate::random;
use crate::store::{self, Origin, Proposal, Stored};
use crate::transaction_log::TransactionLog;
use crate::worker::step_log::Entries;

const MAX_PENDING_PER_USER: usize = 128;
const MAX_WARNING_LENGTH: usize = 2000;
const SEALED_TICK: Duration = Duration::from_millis(250);

impl Handler {
    /// Plans what `origin` asks for, stores the plan with its preview, and logs it. Nothing on the host changes.
    pub(super) fn propose(
        &self,
        reason: String,
        warning: Option<String>,
        origin: Origin,
    ) -> Result<Transaction> {
        let reason = checked_reason(reason)?;
        self.require_room(&mut self.daemon.log())?;
        let began = Instant::now();
        let mask = Mask::of_calls(origin.calls());
        let plan = self
            .plan(&origin, self.caller.reader())
            .map_err(|refusal| {
                let cause = mask.apply(refusal.logged());
                refusal.logged_as(cause)
            })?;

        let proposal = self.proposal(reason, warning, origin, plan, &mask);
        let stored = self.daemon.store.create(&proposal)?;
        if proposal.plan.is_sealed() {
            sleep_to_next_tick(began);
        }
        self.record_proposal(&stored, &proposal)?;
        Ok(Transaction {
            preview: Some(proposal.preview),
            ..self.view(&stored.txn)?
        })
    }

    /// Puts together all that an approval will cover. `mask` hides what must stay out of the log.
    fn proposal(
        &self,
        reason: String,
        warning: Option<String>,
        origin: Origin,
        plan: Plan,
        mask: &Mask,
    ) -> Proposal {
        let requester = &self.caller.person;
        let header = Header {
            kind: origin.kind(),
            risk: plan.risk(),
            risk_is_assumed: plan.is_sealed(),
            requester: requester.name.clone(),
            requester_uid: requester.uid,
            requester_confined: requester.confined,
            steps: plan
                .parts
                .iter()
                .map(|part| text::clipped(&part.logged_summary(), 300))
                .collect(),
            proposed_at: Timestamp::now(),
            undoes: match &origin {
                Origin::Undo(txn) => Some(txn.clone()),
                _ => None,
            },
            warning: warning
                .map(|warning| mask.apply(&text::clipped(&warning, MAX_WARNING_LENGTH))),
            reason: mask.apply(&reason),
        };
        let preview = page(&header, &reason, &plan, Audience::Requester) + &hold::preview(&origin);
        let whole_reason = (reason != header.reason).then_some(reason);
        Proposal {
            salt: random::token(random::SECRET_LENGTH),
            header,
            whole_reason,
            origin,
            plan,
            preview,
        }
    }

    /// Writes the `proposed` row. A plan with nothing to do ends at once, before anyone can approve it.
    fn record_proposal(&self, stored: &Stored, proposal: &Proposal) -> Result<()> {
        let event = self.proposed(&stored.txn, stored.digest.clone(), proposal);
        let mut log = self.daemon.log();
        // Asked again, since the log was not locked during planning.
        let recorded = self.require_room(&mut log).and_then(|()| {
            log.record_for(&self.caller.person, &event, stored.bytes)
                .map_err(Refusal::from)
        });
        if let Err(refusal) = recorded {
            self.daemon.store.folder(&stored.txn).discard();
            return Err(refusal);
        }
        let plan = &proposal.plan;
        if plan.is_unchanged() && !proposal.header.kind.is_hold() {
            let mut sentences = vec!["the host is already as this plan would leave it".to_owned()];
            sentences.extend(plan.remarks());
            let message = sentences.join("; ");
            log.end_leaving(&stored.txn, State::Unchanged, &message, &plan.remains())?;
        }
        Ok(())
    }

    pub(super) fn propose_read(&self, call: ActionCall) -> Result<Transaction> {
        let reason = "a read that needs approval on this host";
        self.propose(reason.into(), None, Origin::Read(call))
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
    pub(super) fn plan(&self, origin: &Origin, requester: Reader) -> Result<Plan> {
        self.permit_all(origin)?;
        let host = self.daemon.planning(requester);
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
        for call in origin.calls() {
            // An unknown action is left for planning to explain.
            if find(&call.action).is_ok() {
                self.permit(call)?;
            }
        }
        Ok(())
    }

    /// Refuses a requester who has used up their quota, or has too many transactions pending.
    fn require_room(&self, log: &mut TransactionLog) -> Result<()> {
        let requester = &self.caller.person;
        log.require_quota(requester)?;
        let live = log.current_state().live();
        let pending = live
            .filter(|live| live.requester.uid == requester.uid)
            .count();
        if pending < MAX_PENDING_PER_USER {
            return Ok(());
        }
        Err(Refusal::limit(
            format!(
                "{} has {MAX_PENDING_PER_USER} transactions pending, which is the limit",
                requester.name
            ),
            "cancel those that are no longer wanted; `sysknife pending` lists them",
        ))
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
    let preview = plan.preview(reason, audience);
    match &header.warning {
        Some(warning) => format!(
            "Warning, from the requester's guard:\n{QUOTE}{}\n\n{preview}",
            text::visible(warning)
        ),
        None => preview,
    }
}

/// How long a sealed plan takes to work out depends on files that the requester may not read, such as on whether a
/// guess at their content is right. So it is answered only at whole multiples of a time that dwarfs such differences.
fn sleep_to_next_tick(began: Instant) {
    let into_tick = began.elapsed().as_micros() % SEALED_TICK.as_micros();
    std::thread::sleep(SEALED_TICK - Duration::from_micros(into_tick as u64));
}
