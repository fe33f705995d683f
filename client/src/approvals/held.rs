//! Answering a hold that the guard keeps in this user's state folder.

use sysknife_base::{Refusal, Result};
use sysknife_guard::Folders;
use sysknife_guard::history::History;
use sysknife_guard::holds::{self, Hold, Holds};
use sysknife_guard::journal::Event;
use sysknife_protocol::{Purpose, State};

use super::approver::{Approver, Decided, HeldRequest, Reply};

pub fn decide(folders: &Folders, hold: &Hold, approver: &impl Approver) -> Result<Decided> {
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
    approver.show_held(&HeldRequest {
        txn,
        kind: hold.kind(),
        preview: hold.preview(),
        word: &word,
        coverable: hold
            .may_cover_rules
            .then_some((hold.rules.as_slice(), hold.project.as_str())),
    });

    let typed = match Reply::ask(approver, &word, Purpose::Approve)? {
        Reply::Deny { reason } => {
            let denied = Holds(folders).deny(txn, &reason)?;
            return Ok(Decided::Denied(denied.as_transaction()));
        }
        Reply::Other(typed) => typed,
    };
    let (first, rest) = typed.split_once(' ').unwrap_or((&typed, ""));
    let for_an_hour = hold.may_cover_rules && rest.trim().eq_ignore_ascii_case("hour");
    let is_approval = first.eq_ignore_ascii_case(&word) && (rest.is_empty() || for_an_hour);
    if !is_approval {
        return Err(Refusal::forbidden(
            format!("that was not the word, so {txn} stays as it is"),
            format!("run the command again, or `sysknife deny {txn}`"),
        ));
    }
    let approved = Holds(folders).approve(hold, for_an_hour)?;
    Ok(Decided::Approved(approved.as_transaction()))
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
