//! Who may approve, and the only place where a receipt is minted.
//!
//! An approval takes two or three requests on one connection. `review` shows the preview and a word. `unseal` shows the
//! rest of a preview that depends on files which the caller may not read. `approve` takes the word and the proof.

use sysknife_base::{Refusal, Result};
use sysknife_catalogue::Secret;
use sysknife_catalogue::privacy::Mask;
use sysknife_protocol::signature::{self, Signed};
use sysknife_protocol::{
    Challenge, Event, Header, Live, Method, Purpose, Receipt, Review, State, Transaction, TxnId,
};

use super::page::Page;
use super::proof::{Demand, Proof};
use super::{Handler, Session, checked_reason};
use crate::caller::Process;
use crate::store::Proposal;
use crate::{clock, random};

/// A password typed to unseal a preview approves that one transaction for this long.
const UNSEALED_MS: u64 = 10 * 60 * 1000;

/// What this connection has been shown.
pub(super) struct OpenReview {
    txn: TxnId,
    purpose: Purpose,
    header: Header,
    secrets: Vec<Secret>,
    method: Method,
    demand: Demand,
    /// The one at the terminal. A signer's terminal is on another machine.
    process: Option<Process>,
    log_id: String,
    nonce: String,
    /// What a signature must cover.
    shown: String,
    digest: String,
    word: String,
    stage: Stage,
}

enum Stage {
    /// Part of the preview is withheld until the password or a signature has been given.
    Sealed,
    Unsealed {
        /// None after a signature, which approves nothing.
        proof: Option<Proof>,
        at_boot_ms: u64,
    },
    /// Nothing was withheld, and the proof is still to come.
    Shown,
}

impl Session {
    pub(super) async fn review(&mut self, txn: TxnId, purpose: Purpose) -> Result<Review> {
        self.review = None;
        let (open, page) = self
            .heavy(move |handler| handler.open_review(txn, purpose))
            .await?;
        Ok(self.review.insert(open).show(page))
    }

    pub(super) async fn unseal(&mut self, txn: TxnId, signed: Option<Signed>) -> Result<Review> {
        let mut open = self.take_review(&txn)?;
        if !matches!(open.stage, Stage::Sealed) {
            return Err(out_of_order(&txn));
        }
        let proof = self.prove("unseal", &open, signed).await?;
        let proof = matches!(proof, Proof::Password(_)).then_some(proof);
        open.stage = Stage::Unsealed {
            proof,
            at_boot_ms: clock::now().boot_ms,
        };
        let page = self
            .heavy(move |handler| handler.unsealed_page(&txn))
            .await?;
        Ok(self.review.insert(open).show(page))
    }

    /// One attempt per review, whatever its outcome.
    pub(super) async fn approve(
        &mut self,
        txn: TxnId,
        digest: String,
        word: &str,
        secrets: Vec<String>,
        signed: Option<Signed>,
    ) -> Result<Transaction> {
        let mut open = self.take_review(&txn)?;
        if digest != open.digest || !word.trim().eq_ignore_ascii_case(&open.word) {
            return Err(Refusal::forbidden(
                format!("that was not the word, so {txn} stays as it is"),
                format!("run the command again, or `sysknife deny {txn}`"),
            ));
        }
        for (index, secret) in open.secrets.iter().enumerate() {
            secret.check(secrets.get(index).map_or("", String::as_str))?;
        }
        let proof = match std::mem::replace(&mut open.stage, Stage::Shown) {
            Stage::Sealed => return Err(out_of_order(&txn)),
            Stage::Unsealed {
                proof: Some(proof),
                at_boot_ms,
            } if is_recent(at_boot_ms, clock::now().boot_ms) => proof,
            Stage::Unsealed { .. } | Stage::Shown => self.prove("approve", &open, signed).await?,
        };
        self.quick(move |handler| match open.purpose {
            Purpose::Approve | Purpose::Sign => handler.record_approval(open, &secrets, proof),
            Purpose::Confirm => handler.confirm(&open.txn, open.method, &proof),
        })
        .await
    }

    fn take_review(&mut self, txn: &TxnId) -> Result<OpenReview> {
        match self.review.take() {
            Some(open) if open.txn == *txn => Ok(open),
            _ => Err(out_of_order(txn)),
        }
    }

    /// Has the caller meet the review's demand. `verb` is what a signature must be for.
    async fn prove(
        &self,
        verb: &'static str,
        open: &OpenReview,
        signed: Option<Signed>,
    ) -> Result<Proof> {
        let txn = open.txn.clone();
        match open.demand {
            Demand::Nothing(exempt) => Ok(Proof::Exempt(exempt)),
            Demand::Password(password) => {
                let Handler { daemon, caller } = &*self.handler;
                let process = open.process.ok_or_else(|| out_of_order(&txn))?;
                let prompt = daemon.polkit.authenticate(
                    password,
                    caller.person.uid,
                    process,
                    &txn,
                    &open.header,
                );
                Ok(Proof::Password(prompt.await?))
            }
            Demand::Signature => {
                let Some(signed) = signed else {
                    return Err(Refusal::forbidden(
                        format!("{txn} needs a signature"),
                        "run the command again",
                    ));
                };
                let digest = open.digest.clone();
                let shown = open.shown.clone();
                let verified = self.heavy(move |handler| {
                    handler.verify_signature(verb, &txn, &digest, &shown, signed)
                });
                Ok(Proof::Signature(verified.await?))
            }
        }
    }
}

impl OpenReview {
    /// Makes the answer that shows `page`, and remembers what a signature must therefore cover.
    fn show(&mut self, page: Page) -> Review {
        let challenge = (self.method == Method::SshKey).then(|| Challenge {
            log: self.log_id.clone(),
            nonce: self.nonce.clone(),
            now: jiff::Timestamp::now(),
        });
        let is_whole = !matches!(self.stage, Stage::Sealed);
        let word = is_whole.then(|| self.word.clone());
        // Whether planning got as far as asking for a secret can depend on a sealed file.
        let secrets = if is_whole {
            self.secrets
                .iter()
                .map(|secret| secret.mark.clone())
                .collect()
        } else {
            Vec::new()
        };
        let password = match self.demand {
            Demand::Password(password) => Some(password),
            Demand::Signature | Demand::Nothing(_) => None,
        };
        let review = Review {
            header: page.header,
            steps: page.steps,
            method: self.method,
            password,
            preview: page.preview,
            word,
            secrets,
            digest: self.digest.clone(),
            challenge,
        };
        self.shown = signature::shown(&self.nonce, &review);
        review
    }
}

impl Handler {
    /// Checks that the caller may decide on `txn`, and returns the review with the page to show first.
    fn open_review(&self, txn: TxnId, purpose: Purpose) -> Result<(OpenReview, Page)> {
        let Transaction {
            state,
            header,
            message,
            ..
        } = self.view(&txn)?;
        let (verb, needed) = match purpose {
            Purpose::Approve | Purpose::Sign => ("approve", State::Proposed),
            Purpose::Confirm => ("confirm", State::AwaitingConfirmation),
        };
        if state != needed {
            return Err(Refusal::invalid(
                format!("{txn} is {state}, so there is nothing to {verb}"),
                "`sysknife pending` lists what is waiting",
            ));
        }
        let process = self.caller.at_terminal();
        if process.is_none() && purpose != Purpose::Sign {
            return Err(Refusal::forbidden(
                format!("only a person at a terminal can {verb}"),
                format!("run `sysknife {verb} {txn}` in one"),
            ));
        }
        let (method, demand) = match purpose {
            Purpose::Sign => (Method::SshKey, Demand::Signature),
            Purpose::Approve | Purpose::Confirm => self.demand(&txn, &header)?,
        };

        let (proposal, digest) = self.daemon.store.folder(&txn).proposal()?;
        let secrets: Vec<_> = proposal.plan.secrets().cloned().collect();
        let header = proposal.header.clone();
        let (stage, page, is_last_approval) = match purpose {
            Purpose::Confirm => {
                self.require_fresh_login(&txn)?;
                (
                    Stage::Shown,
                    Page::for_confirmation(proposal, message),
                    false,
                )
            }
            Purpose::Approve | Purpose::Sign => {
                // Who a signer is becomes known only with the signature.
                let uids = match method {
                    Method::SshKey => Vec::new(),
                    _ => vec![self.caller.person.uid, self.caller.login_uid()],
                };
                let is_last =
                    completes_approval(self.daemon.log().current_state().get(&txn), &uids)?;
                let (stage, page) = self.first_page(proposal);
                (stage, page, is_last)
            }
        };
        let log_id = self.daemon.log().first_key().log_id();
        let open = OpenReview {
            txn,
            purpose,
            header,
            // Of two approvers, only the second types the secrets.
            secrets: if is_last_approval {
                secrets
            } else {
                Vec::new()
            },
            method,
            demand,
            process,
            log_id,
            nonce: random::token(random::SECRET_LENGTH),
            shown: String::new(),
            digest,
            word: random::word(),
            stage,
        };
        Ok((open, page))
    }

    fn unsealed_page(&self, txn: &TxnId) -> Result<Page> {
        let (proposal, _) = self.daemon.store.folder(txn).proposal()?;
        Ok(Page::whole(proposal))
    }

    /// Until the caller has proved anything they may be an agent, and see only what their own rights would show them.
    fn first_page(&self, proposal: Proposal) -> (Stage, Page) {
        if self.exemption(&proposal.header).is_some() {
            return (Stage::Shown, Page::whole(proposal));
        }
        if self.caller.person.uid == proposal.header.requester_uid {
            if proposal.plan.is_sealed() {
                return (Stage::Sealed, Page::for_requester(proposal));
            }
            return (Stage::Shown, Page::whole(proposal));
        }
        match self.onlookers_plan(&proposal) {
            Some(plan) => (Stage::Sealed, Page::for_onlooker(proposal.header, &plan)),
            None => (Stage::Shown, Page::whole(proposal)),
        }
    }

    /// Writes the `approved` row with its receipt, or the `endorsed` row for the first of two approvers.
    fn record_approval(
        &self,
        open: OpenReview,
        secrets: &[String],
        proof: Proof,
    ) -> Result<Transaction> {
        let OpenReview {
            txn,
            header,
            method,
            digest,
            secrets: asked,
            ..
        } = open;
        let proof_kind = Some(proof.kind());
        let (by, login_uid, signed) = match proof.into_signature() {
            Some((signer, signed)) => {
                let login_uid = signer.uid;
                (signer, login_uid, Some(signed))
            }
            None => (self.caller.person.clone(), self.caller.login_uid(), None),
        };
        let folder = self.daemon.store.folder(&txn);
        let needs_secrets =
            asked.is_empty() && folder.proposal()?.0.plan.secrets().next().is_some();
        let mut log = self.daemon.log();
        let live = log.current_state().get(&txn).cloned();
        let event = if completes_approval(live.as_ref(), &[by.uid, login_uid])? {
            // Someone else gave the first approval while this review, which asked for no secret, was open.
            if needs_secrets {
                return Err(out_of_order(&txn));
            }
            if !asked.is_empty() && live.is_some_and(|live| live.state() == State::Proposed) {
                folder.save_secrets(secrets)?;
            }
            let id = random::token(random::SECRET_LENGTH);
            let seconds = self.daemon.config.approval.receipt_seconds;
            let receipt = Receipt {
                id,
                requester: header.requester_uid,
                digest,
                issued: clock::now(),
                seconds,
            };
            Event::Approved {
                txn: txn.clone(),
                by,
                method,
                proof: proof_kind,
                receipt,
                signed,
            }
        } else {
            let login_uid = if method == Method::Sudo {
                header.requester_uid
            } else {
                login_uid
            };
            Event::Endorsed {
                txn: txn.clone(),
                by,
                method,
                proof: proof_kind,
                digest,
                login_uid,
                signed,
            }
        };
        log.record(&event)?;
        drop(log);
        self.view(&txn)
    }

    /// Whoever can see a transaction may stop it: stopping is always safe.
    pub(super) fn deny(&self, txn: &TxnId, reason: String) -> Result<Transaction> {
        let reason = Mask::default().apply(&checked_reason(reason)?);
        let transaction = self.view(txn)?;
        if let Some(ended) = self.end_grants(&transaction)? {
            return Ok(ended);
        }
        if transaction.state == State::AwaitingConfirmation {
            return self.reject(txn, reason);
        }
        let event = Event::Denied {
            txn: txn.clone(),
            by: self.caller.person.clone(),
            reason,
        };
        self.daemon.log().record(&event)?;
        self.view(txn)
    }
}

/// Whether this approval is the last one needed. `uids` are the approver's, as far as they are known yet.
fn completes_approval(live: Option<&Live>, uids: &[u32]) -> Result<bool> {
    let Some(live) = live else {
        // It has ended, so the state machine will refuse the row.
        return Ok(true);
    };
    let Some(first) = &live.endorsement else {
        return Ok(!live.two_approvers);
    };
    if uids.iter().any(|uid| first.is_by(*uid)) {
        return Err(Refusal::forbidden(
            format!(
                "{} has the approval of {}, and needs that of a different person",
                live.txn, first.by.name
            ),
            "have another approver run the same command from a login of their own",
        ));
    }
    Ok(true)
}

fn is_recent(unsealed_ms: u64, now_ms: u64) -> bool {
    now_ms - unsealed_ms < UNSEALED_MS
}

fn out_of_order(txn: &TxnId) -> Refusal {
    Refusal::forbidden(
        format!("the whole preview of {txn} has not been shown on this connection"),
        format!("run `sysknife approve {txn}`"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_that_unsealed_a_preview_stands_for_ten_minutes() {
        assert!(is_recent(700_000, 700_000) && is_recent(700_000, 1_299_999));
        assert!(!is_recent(700_000, 1_300_000) && !is_recent(700_000, 9_000_000));
    }
}
