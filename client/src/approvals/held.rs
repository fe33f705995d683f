//! Answering a hold that the guard keeps in this user's state folder.

use sysknife_base::{Refusal, Result};
use sysknife_guard::Folders;
use sysknife_guard::history::History;
use sysknife_guard::holds::{self, Hold, Holds, Term};
use sysknife_guard::journal::Event;
use sysknife_protocol::{Purpose, State};

use super::approver::{Approver, Decided, HeldRequest, Reply};

pub async fn decide(folders: &Folders, hold: &Hold, approver: &impl Approver) -> Result<Decided> {
    let txn = &hold.txn;
    let state = hold.state();
    if state != State::Proposed {
        let error = format!("{txn} is {state}, so there is nothing to approve");
        return Err(Refusal::invalid(
            error,
            "`sysknife pending` lists what is waiting",
        ));
    }
    approver.require_terminal()?;
    let word = holds::word();
    let mut longer_terms = vec![Term::Hour, Term::Always];
    longer_terms.retain(|term| hold.offers(*term));
    approver.show_held(&HeldRequest {
        txn,
        kind: hold.kind(),
        preview: hold.preview(),
        word: &word,
        subject: hold.subject_name(),
        project: &hold.project,
        longer_terms,
    });

    let typed = match Reply::of(&approver.ask_word(&word, Purpose::Approve).await?) {
        Reply::Deny { reason } => {
            let denied = Holds(folders).deny(txn, &reason)?;
            return Ok(Decided::Denied(denied.as_transaction()));
        }
        Reply::Other(typed) => typed,
    };
    let Some(term) = term_in(&typed, &word) else {
        return Err(Refusal::forbidden(
            format!("that was not the word, so {txn} stays as it is"),
            format!("run the command again, or `sysknife deny {txn}`"),
        ));
    };
    let approved = Holds(folders).approve(hold, term)?;
    Ok(Decided::Approved(approved.as_transaction()))
}

/// None unless `typed` is the word, alone or with a term after it.
fn term_in(typed: &str, word: &str) -> Option<Term> {
    let typed = typed.to_lowercase();
    let words: Vec<_> = typed.split_whitespace().collect();
    match words[..] {
        [first] if first == word => Some(Term::Once),
        [first, "hour"] if first == word => Some(Term::Hour),
        [first, "always"] if first == word => Some(Term::Always),
        _ => None,
    }
}

/// Whether this user's journal has any row but those of `doctor`, which anyone may run.
pub fn uses_the_guard(folders: &Folders) -> bool {
    let mut has_other_rows = false;
    let _ = History::of(folders).back(|row| {
        has_other_rows = !matches!(row.event, Event::JournalChecked {});
        !has_other_rows
    });
    has_other_rows
}
