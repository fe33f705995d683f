//! The person who answers, and what they can answer.

use sysknife_base::Result;
use sysknife_guard::holds::Term;
use sysknife_protocol::{Kind, Password, Purpose, Review, State, Transaction, TxnId};

/// A person at a terminal. An implementation only shows and asks; it checks nothing that they type.
pub trait Approver {
    /// Fails unless a person can be asked.
    fn require_terminal(&self) -> Result<()>;

    /// Shows the daemon's preview. `title` names the transaction.
    fn show_review(&self, title: &str, review: &Review);

    /// Shows something that the guard holds.
    fn show_held(&self, request: &HeldRequest);

    /// Says that the next proof only reveals the rest of the preview.
    fn explain_unsealing(&self, unsealing: Unsealing);

    /// Asks for the secret that stands as `mark` in the preview.
    fn ask_secret(&self, mark: &str) -> Result<String>;

    /// Asks the person to type `word` or to deny, and returns the line that they typed.
    fn ask_word(&self, word: &str, purpose: Purpose) -> Result<String>;
}

/// A hold, as its approver sees it.
pub struct HeldRequest<'a> {
    pub txn: &'a TxnId,
    pub kind: Kind,
    pub preview: String,
    /// The word that approves it.
    pub word: &'a str,
    /// `command`, `call` or `text`.
    pub subject: &'static str,
    pub project: &'a str,
    /// For how long it may be approved, besides once.
    pub longer_terms: Vec<Term>,
}

/// The proof that reveals a preview's sealed steps, which are those that the requester may not read.
pub enum Unsealing<'a> {
    Password(Password),
    Signature(&'a TxnId),
}

/// What came of asking a person.
pub enum Decided {
    /// It is approved, or the change is kept.
    Approved(Transaction),
    /// The approval counts, but the policy wants another person's too.
    NeedsAnotherApprover(Transaction),
    Denied(Transaction),
}

impl Decided {
    /// From the daemon's answer to an approval.
    pub(super) fn after_approval(transaction: Transaction) -> Self {
        match transaction.state {
            State::Proposed => Self::NeedsAnotherApprover(transaction),
            _ => Self::Approved(transaction),
        }
    }
}

/// What a person typed when asked for the word.
pub(super) enum Reply {
    Deny {
        reason: String,
    },
    /// Anything else, which may or may not be the word.
    Other(String),
}

impl Reply {
    pub(super) fn ask(approver: &impl Approver, word: &str, purpose: Purpose) -> Result<Self> {
        let line = approver.ask_word(word, purpose)?;
        let typed = line.trim();
        let (first, rest) = typed.split_once(' ').unwrap_or((typed, ""));
        if first.eq_ignore_ascii_case("deny") {
            return Ok(Self::Deny {
                reason: rest.trim().into(),
            });
        }
        Ok(Self::Other(typed.into()))
    }
}

pub fn ask_secret(approver: &impl Approver, mark: &str) -> Result<String> {
    keep_private();
    approver.ask_secret(mark)
}

/// One secret for each mark in the preview, in their order.
pub(super) fn ask_secrets(approver: &impl Approver, review: &Review) -> Result<Vec<String>> {
    review
        .secrets
        .iter()
        .map(|mark| ask_secret(approver, mark))
        .collect()
}

/// From here on this process holds something worth stealing, and the agent may have the same uid.
pub(super) fn keep_private() {
    let _ = nix::sys::prctl::set_dumpable(false);
}
