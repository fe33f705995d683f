//! The person who answers, and what they can answer.

use sysknife_base::Result;
use sysknife_guard::holds::Term;
use sysknife_protocol::{Kind, Password, Purpose, Review, State, Transaction, TxnId};

/// A person at a terminal. An implementation only shows and asks; it checks nothing that they type.
pub trait Approver {
    /// Fails unless a person can be asked.
    fn require_terminal(&self) -> Result<()>;

    /// Shows the daemon's preview, and then a screen that sums it up. `title` names the transaction.
    fn show_review(&self, title: &str, review: &Review, purpose: Purpose);

    /// Shows something that the guard holds.
    fn show_held(&self, request: &HeldRequest);

    /// Says that the next proof only reveals the rest of the preview, and offers to deny instead. Returns the line
    /// that the person typed, which is empty if they only go on.
    fn ask_to_unseal(&self, unsealing: Unsealing) -> impl Future<Output = Result<String>>;

    /// Asks for the secret that stands as `mark` in the preview, or to deny, and returns the line that was typed.
    fn ask_secret(&self, mark: &str) -> impl Future<Output = Result<String>>;

    /// Asks the person to type `word` or to deny, and returns the line that they typed.
    fn ask_word(&self, word: &str, purpose: Purpose) -> impl Future<Output = Result<String>>;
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
pub enum Unsealing {
    Password(Password),
    Signature,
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

/// What a person typed at a prompt.
pub enum Reply<T> {
    Deny {
        reason: String,
    },
    /// Anything else, which may or may not be what was asked for.
    Other(T),
}

impl Reply<String> {
    pub fn of(line: &str) -> Self {
        let typed = line.trim();
        let (first, rest) = typed.split_once(' ').unwrap_or((typed, ""));
        if first.eq_ignore_ascii_case("deny") {
            return Self::Deny {
                reason: rest.trim().into(),
            };
        }
        Self::Other(typed.into())
    }
}

/// One secret for each of `marks`, in their order.
pub async fn ask_secrets(approver: &impl Approver, marks: &[String]) -> Result<Reply<Vec<String>>> {
    let mut secrets = Vec::new();
    for mark in marks {
        keep_private();
        let typed = approver.ask_secret(mark).await?;
        if let Reply::Deny { .. } = Reply::of(&typed) {
            // The rest of the line may be a passphrase that starts with that word, and a reason is logged.
            return Ok(Reply::Deny {
                reason: String::new(),
            });
        }
        secrets.push(typed);
    }
    Ok(Reply::Other(secrets))
}

/// From here on this process holds something worth stealing, and the agent may have the same uid.
pub(super) fn keep_private() {
    let _ = nix::sys::prctl::set_dumpable(false);
}
