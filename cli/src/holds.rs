//! The guard's holds, in one queue with the daemon's transactions.

use std::process::ExitCode;

use sysknife_base::text::{visible, word};
use sysknife_base::{Code, Refusal, Result};
use sysknife_guard::Folders;
use sysknife_guard::history::History;
use sysknife_guard::holds::{self, Hold, Holds};
use sysknife_guard::journal::Event;
use sysknife_protocol::{Client, Listing, Request, State, Transaction, TxnId};

use crate::terminal::{self, BOLD, Output};
use crate::{approve, render};

pub struct Pending {
    pub listing: Listing,
    /// Why the daemon's part is missing.
    pub problem: Option<Refusal>,
    /// There is a socket, so the daemon is not simply left out.
    has_daemon: bool,
}

impl Pending {
    /// The guard works without a daemon, so for its users a missing one is only worth a note. So is one that
    /// fails, if there are held calls to list.
    pub fn reported(self) -> Result<Listing> {
        if let Some(problem) = &self.problem
            && self.listing.transactions.is_empty()
            && (self.has_daemon && problem.code == Code::Unavailable || !uses_the_guard())
        {
            return Err(problem.clone());
        }
        Ok(self.noted())
    }

    pub fn noted(self) -> Listing {
        self.problem.inspect(|problem| {
            terminal::progress(&format!("note: only held calls are listed: {problem}"))
        });
        self.listing
    }
}

/// Oldest first.
pub async fn pending(client: &Client) -> Pending {
    let (mut transactions, problem) = match client.call::<Listing>(&Request::Pending).await {
        Ok(listing) => (listing.transactions, None),
        Err(problem) => (Vec::new(), Some(problem)),
    };
    let held = Folders::of_this_user(None)
        .map(|folders| Holds(&folders).pending())
        .unwrap_or_default();
    transactions.extend(held.iter().map(Hold::as_transaction));
    transactions.sort_by_key(|transaction| transaction.header.proposed_at);
    Pending {
        listing: Listing {
            transactions,
            truncated: false,
        },
        problem,
        has_daemon: client.socket().exists(),
    }
}

/// Whether this user's journal has any row but those of `doctor`, which anyone may run.
fn uses_the_guard() -> bool {
    let Ok(folders) = Folders::of_this_user(None) else {
        return false;
    };
    let mut has_other_rows = false;
    let _ = History::of(&folders).back(|row| {
        has_other_rows = !matches!(row.event, Event::JournalChecked {});
        !has_other_rows
    });
    has_other_rows
}

pub fn find(txn: &TxnId) -> Option<(Folders, Hold)> {
    let folders = Folders::of_this_user(None).ok()?;
    Holds(&folders).get(txn).map(|hold| (folders, hold))
}

pub async fn show(client: &Client, txn: TxnId) -> Result<Transaction> {
    match find(&txn).filter(|_| client.host().is_none()) {
        Some((_, hold)) => Ok(Transaction {
            preview: Some(hold.preview()),
            ..hold.as_transaction()
        }),
        None => client.call(&Request::Show { txn }).await,
    }
}

pub async fn deny(client: &Client, txn: TxnId, reason: String) -> Result<Transaction> {
    match find(&txn).filter(|_| client.host().is_none()) {
        Some((folders, _)) => Ok(Holds(&folders).deny(&txn, &reason)?.as_transaction()),
        None => client.call(&Request::Deny { txn, reason }).await,
    }
}

pub fn decide(folders: &Folders, hold: &Hold, output: Output) -> Result<ExitCode> {
    let txn = &hold.txn;
    let state = hold.state();
    if state != State::Proposed {
        let error = format!("{txn} is {state}, so there is nothing to approve");
        return Err(Refusal::invalid(
            error,
            "`sysknife pending` lists what is waiting",
        ));
    }
    approve::require_terminal()?;
    let (what, effect) = match hold.is_content {
        true => ("content", "The agent reads it, and may do what it says."),
        false => ("call", "The agent runs it with your rights."),
    };
    output.prompt(&format!(
        "\n{BOLD}Held {what} {txn}{BOLD:#}\n{}\n\n\
         {effect} Any process of yours could give this approval (terminal).\n",
        terminal::preview(&hold.preview())
    ));
    let word_to_type = holds::word();
    if hold.may_cover_rules {
        let rules = visible(&hold.rules.join(", "));
        let project = word(&hold.project);
        output.prompt(&format!(
            "To allow {rules} in {project} for an hour, enter: {word_to_type} hour\n"
        ));
    }
    let typed = approve::ask(
        &format!("To turn it down, enter: deny [reason]\nType {word_to_type} to approve: "),
        output,
    )?;
    let (first, rest) = typed.trim().split_once(' ').unwrap_or((typed.trim(), ""));
    let for_an_hour = hold.may_cover_rules && rest.trim().eq_ignore_ascii_case("hour");
    let (decided, code) = if first.eq_ignore_ascii_case("deny") {
        (Holds(folders).deny(txn, rest.trim())?, ExitCode::FAILURE)
    } else if first.eq_ignore_ascii_case(&word_to_type) && (rest.is_empty() || for_an_hour) {
        (
            Holds(folders).approve(hold, for_an_hour)?,
            ExitCode::SUCCESS,
        )
    } else {
        return Err(Refusal::forbidden(
            format!("that was not the word, so {txn} stays as it is"),
            format!("run the command again, or `sysknife deny {txn}`"),
        ));
    };
    output.report(&decided.as_transaction(), render::transaction);
    Ok(code)
}
