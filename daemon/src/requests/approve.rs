//! Who may approve, and the only place where a receipt is minted.

use sysknife_catalogue::{Refusal, Result, Secret};
use sysknife_protocol::signature::{self, Signed};
use sysknife_protocol::{
    About, Challenge, Event, Live, Method, Person, Purpose, Receipt, Review, State, Transaction, TxnId,
};

use super::{Context, Session, checked_reason};
use crate::caller::Process;
use crate::clock;
use crate::polkit::Authenticated;

/// A password typed to unseal a preview approves that one transaction for this long.
const UNSEALED_MS: u64 = 10 * 60 * 1000;

/// What this connection has been shown.
pub(super) struct OpenReview {
    txn: TxnId,
    purpose: Purpose,
    about: About,
    secrets: Vec<Secret>,
    method: Method,
    /// The one at the terminal. A signer's terminal is on another machine.
    process: Option<Process>,
    log: String,
    nonce: String,
    /// What a signature must cover.
    shown: String,
    digest: String,
    word: String,
    stage: Stage,
}

enum Stage {
    /// Part of the preview is withheld until the password has been given.
    Sealed,
    Unsealed {
        /// None after a signature, which approves nothing.
        proof: Option<Authenticated>,
        at_boot_ms: u64,
    },
    Shown,
}

impl Session {
    pub(super) async fn review(&mut self, txn: TxnId, purpose: Purpose) -> Result<Review> {
        self.review = None;
        let (open, preview) = self.heavy(move |it| it.open_review(txn, purpose)).await?;
        Ok(self.review.insert(open).shown(preview))
    }

    pub(super) async fn unseal(&mut self, txn: TxnId, signed: Option<Signed>) -> Result<Review> {
        let mut open = self.take_review(&txn)?;
        if !matches!(open.stage, Stage::Sealed) {
            return Err(out_of_order(&txn));
        }
        let proof = match open.method {
            Method::SshKey => self.signer("unseal", &open, signed).await.map(|_| None)?,
            _ => Some(self.authenticate(&open).await?),
        };
        open.stage = Stage::Unsealed { proof, at_boot_ms: clock::now().boot_ms };
        let preview =
            self.heavy(move |it| it.daemon.store.folder(&txn).proposal().map(|it| it.0.whole_preview())).await?;
        Ok(self.review.insert(open).shown(preview))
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
        let open = self.take_review(&txn)?;
        if digest != open.digest || !word.trim().eq_ignore_ascii_case(&open.word) {
            return Err(Refusal::forbidden(
                format!("that was not the word, so {txn} stays as it is"),
                format!("run the command again, or `sysknife deny {txn}`"),
            ));
        }
        (open.secrets.iter().zip(0..))
            .try_for_each(|(secret, n)| secret.check(secrets.get(n).map_or("", String::as_str)))?;
        let mut signer = None;
        match (&open.stage, open.method) {
            (Stage::Sealed, _) => return Err(out_of_order(&txn)),
            (_, Method::SshKey) => signer = Some(self.signer("approve", &open, signed).await?),
            (Stage::Unsealed { at_boot_ms, proof: Some(_) }, _) if is_recent(*at_boot_ms, clock::now().boot_ms) => {}
            (_, Method::Polkit) => self.authenticate(&open).await.map(|_proof| ())?,
            (_, Method::OtherUser | Method::Sudo | Method::Terminal) => {}
        }
        self.quick(move |it| match open.purpose {
            Purpose::Approve | Purpose::Sign => it.record_approval(open, &secrets, signer),
            Purpose::Confirm => it.confirm(&open.txn, open.method),
        })
        .await
    }

    fn take_review(&mut self, txn: &TxnId) -> Result<OpenReview> {
        self.review.take().filter(|open| open.txn == *txn).ok_or_else(|| out_of_order(txn))
    }

    async fn authenticate(&self, open: &OpenReview) -> Result<Authenticated> {
        let Context { daemon, caller } = &*self.context;
        let process = open.process.ok_or_else(|| out_of_order(&open.txn))?;
        daemon.polkit.authenticate(caller.person.uid, process, &open.txn, &open.about).await
    }

    async fn signer(&self, verb: &'static str, open: &OpenReview, signed: Option<Signed>) -> Result<(Person, Signed)> {
        let signed = signed
            .ok_or_else(|| Refusal::forbidden(format!("{} needs a signature", open.txn), "run the command again"))?;
        let (txn, digest, shown) = (open.txn.clone(), open.digest.clone(), open.shown.clone());
        self.heavy(move |it| it.signer(verb, &txn, &digest, &shown, &signed).map(|by| (by, signed))).await
    }
}

impl OpenReview {
    fn shown(&mut self, preview: String) -> Review {
        self.shown = signature::shown(&self.nonce, &preview);
        let challenge = (self.method == Method::SshKey).then(|| Challenge {
            log: self.log.clone(),
            nonce: self.nonce.clone(),
            now: jiff::Timestamp::now(),
        });
        let is_whole = !matches!(self.stage, Stage::Sealed);
        let word = is_whole.then(|| self.word.clone());
        // Whether planning got as far as asking for a secret can depend on a sealed file.
        let secrets = self.secrets.iter().filter(|_| is_whole).map(|secret| secret.mark.clone()).collect();
        Review {
            about: self.about.clone(),
            method: self.method,
            preview,
            word,
            secrets,
            digest: self.digest.clone(),
            challenge,
        }
    }
}

impl Context {
    fn open_review(&self, txn: TxnId, purpose: Purpose) -> Result<(OpenReview, String)> {
        let Transaction { state, about, message, .. } = self.view(&txn)?;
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
        let method = if purpose == Purpose::Sign { Method::SshKey } else { self.method(&txn, &about)? };

        let folder = self.daemon.store.folder(&txn);
        let (proposal, digest) = folder.proposal()?;
        let secrets: Vec<_> = proposal.plan.secrets().cloned().collect();
        let about = proposal.about.clone();
        let (stage, preview, mints) = match purpose {
            Purpose::Confirm => self.require_fresh_login(&txn).map(|()| (Stage::Shown, message, false))?,
            Purpose::Approve | Purpose::Sign => {
                let known = (method != Method::SshKey).then(|| [self.caller.person.uid, self.caller.login_uid()]);
                let mints = completes_approval(self.daemon.books().ledger().get(&txn), known)?;
                let may_be_the_agent = self.caller.person.uid == about.requester_uid && !self.caller.is_privileged();
                match may_be_the_agent && proposal.plan.is_sealed() {
                    true => (Stage::Sealed, folder.preview()?, mints),
                    false => (Stage::Shown, proposal.whole_preview(), mints),
                }
            }
        };
        let secrets = if mints { secrets } else { Vec::new() };
        let (log, nonce, word) = (self.daemon.books().first_key().log_id(), clock::token(32), clock::word());
        Ok((
            OpenReview {
                txn,
                purpose,
                about,
                secrets,
                method,
                process,
                log,
                nonce,
                shown: String::new(),
                digest,
                word,
                stage,
            },
            preview,
        ))
    }

    /// What this caller has that the requester's agent lacks.
    fn method(&self, txn: &TxnId, about: &About) -> Result<Method> {
        let (caller, config) = (&self.caller, &self.daemon.config);
        let refusal = |cause: String| {
            let group = &config.approval.approver_group;
            Refusal::forbidden(
                cause,
                format!("root, or another user in the group {group}, can run the same command for {txn}"),
            )
        };
        if caller.person.uid != about.requester_uid {
            return match caller.is_approver(config) {
                true if caller.descends_from(about.requester_uid) => Ok(Method::Sudo),
                true => Ok(Method::OtherUser),
                false => Err(refusal(format!("{} is not an approver", caller.person.name))),
            };
        }
        if caller.is_privileged() {
            return Ok(Method::Terminal);
        }
        self.daemon.polkit.helper_user().map(|_| Method::Polkit).map_err(|cause| {
            refusal(format!("approving your own request takes a password, and polkit cannot ask for one: {cause}"))
        })
    }

    fn record_approval(
        &self,
        open: OpenReview,
        secrets: &[String],
        signer: Option<(Person, Signed)>,
    ) -> Result<Transaction> {
        let OpenReview { txn, about, method, digest, secrets: asked, .. } = open;
        let (signer, signed) = signer.unzip();
        let login_uid = signer.as_ref().map_or_else(|| self.caller.login_uid(), |it| it.uid);
        let (by, folder) = (signer.unwrap_or_else(|| self.caller.person.clone()), self.daemon.store.folder(&txn));
        let needs_secrets = asked.is_empty() && folder.proposal()?.0.plan.secrets().next().is_some();
        let mut books = self.daemon.books();
        let live = books.ledger().get(&txn).cloned();
        let event = if completes_approval(live.as_ref(), Some([by.uid, login_uid]))? {
            // Someone else gave the first approval while this review, which asked for no secret, was open.
            if needs_secrets {
                return Err(out_of_order(&txn));
            }
            if !asked.is_empty() && live.is_some_and(|live| live.state() == State::Proposed) {
                folder.save_secrets(secrets)?;
            }
            let (id, seconds) = (clock::token(32), self.daemon.config.approval.receipt_seconds);
            let receipt = Receipt { id, requester: about.requester_uid, digest, issued: clock::now(), seconds };
            Event::Approved { txn: txn.clone(), by, method, receipt, signed }
        } else {
            let login_uid = if method == Method::Sudo { about.requester_uid } else { login_uid };
            Event::Endorsed { txn: txn.clone(), by, method, digest, login_uid, signed }
        };
        books.record(&event)?;
        drop(books);
        self.view(&txn)
    }

    /// Whoever can see a transaction may stop it: stopping is always safe.
    pub(super) fn deny(&self, txn: &TxnId, reason: String) -> Result<Transaction> {
        let reason = checked_reason(reason)?;
        if self.view(txn)?.state == State::AwaitingConfirmation {
            return self.reject(txn, reason);
        }
        let event = Event::Denied { txn: txn.clone(), by: self.caller.person.clone(), reason };
        self.daemon.books().record(&event)?;
        self.view(txn)
    }
}

/// Whether this approval is the last one needed. `uids` are the approver's, if they are known yet.
fn completes_approval(live: Option<&Live>, uids: Option<[u32; 2]>) -> Result<bool> {
    match live.and_then(|live| Some((live, live.endorsement.as_ref()?))) {
        None => Ok(!live.is_some_and(|live| live.two_approvers)),
        Some((live, first)) if uids.into_iter().flatten().any(|it| first.is_by(it)) => Err(Refusal::forbidden(
            format!("{} has the approval of {}, and needs that of a different person", live.txn, first.by.name),
            "have another approver run the same command from a login of their own",
        )),
        Some(_) => Ok(true),
    }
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
