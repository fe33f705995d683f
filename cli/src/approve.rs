//! The approver's commands.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Subcommand;
use sysknife_base::{Refusal, Result};
use sysknife_client::approvals::{Approvals, Decided, Pending};
use sysknife_protocol::{Client, Listing, State, Transaction, TxnId};

use crate::approver::TerminalApprover;
use crate::exit::UNDECIDED;
use crate::output::Output;
use crate::{prompt, render, terminal};

const BETWEEN_POLLS: Duration = Duration::from_millis(500);

#[derive(Subcommand)]
pub enum Command {
    /// List what is waiting or running
    Pending,
    /// Show one transaction with its preview
    Show { txn: TxnId },
    /// See a request's real effect at a terminal, and approve it
    Approve {
        /// Default: each one that is pending
        txn: Option<TxnId>,
        /// Stay open, and show requests as they arrive
        #[arg(long, conflicts_with_all = ["txn", "json"])]
        watch: bool,
        /// Sign with this enrolled SSH key, in place of a password. With --host, the default is `key` in hosts.toml
        #[arg(long, value_name = "FILE", conflicts_with = "watch")]
        key: Option<PathBuf>,
    },
    /// Keep a change that would otherwise revert on its timer
    Confirm { txn: TxnId },
    /// Turn a request down, or revert a change that awaits confirmation
    Deny {
        txn: TxnId,
        /// What the requester is told
        #[arg(
            long,
            value_name = "TEXT",
            default_value = "",
            hide_default_value = true
        )]
        reason: String,
    },
}

pub async fn run(command: Command, client: Client, output: Output) -> Result<ExitCode> {
    let approvals = Approvals::new(&client);
    let approver = TerminalApprover::new(output);
    let decided = match command {
        Command::Pending => {
            output.report(&with_note(approvals.pending().await?), render::listing);
            return Ok(ExitCode::SUCCESS);
        }
        Command::Show { txn } => {
            output.report(&approvals.show(txn).await?, render::transaction);
            return Ok(ExitCode::SUCCESS);
        }
        Command::Deny { txn, reason } => {
            output.report(&approvals.deny(txn, reason).await?, render::transaction);
            return Ok(ExitCode::SUCCESS);
        }
        Command::Approve {
            txn,
            key: Some(key),
            ..
        } => approvals.approve_with_key(txn, &key, &approver).await?,
        Command::Approve { txn: Some(txn), .. } => approvals.approve(txn, &approver).await?,
        Command::Approve { watch: true, .. } => return watch(&approvals, &approver).await,
        Command::Approve { .. } => return approve_each(&approvals, &approver).await,
        Command::Confirm { txn } => approvals.confirm(txn, &approver).await?,
    };
    Ok(report(decided, output))
}

/// Succeeds if any request was approved.
async fn approve_each(approvals: &Approvals<'_>, approver: &TerminalApprover) -> Result<ExitCode> {
    let output = approver.output;
    prompt::require_terminal()?;
    let mut waiting = with_note(approvals.pending().await?).transactions;
    waiting.retain(|transaction| transaction.state == State::Proposed);
    if waiting.is_empty() {
        return Err(Refusal::invalid(
            "nothing is waiting for approval",
            "`sysknife approve --watch` waits for requests",
        ));
    }
    // A JSON answer is one value, so it covers one request.
    if output.json {
        waiting.truncate(1);
    }
    let mut best = ExitCode::FAILURE;
    for transaction in waiting {
        match approvals.approve(transaction.txn, approver).await {
            Ok(decided) => {
                let code = report(decided, output);
                if best != ExitCode::SUCCESS {
                    best = code;
                }
            }
            Err(refusal) => output.refusal(&refusal),
        }
    }
    Ok(best)
}

/// Asks about each request once for its approval, and once more if it comes to await confirmation.
async fn watch(approvals: &Approvals<'_>, approver: &TerminalApprover) -> Result<ExitCode> {
    const WAITING: &str = "\nWaiting for requests. Ctrl-C leaves.\n";
    let output = approver.output;
    prompt::require_terminal()?;
    let first = approvals.poll().await;
    let mut daemon_was_up = first.daemon_failure.is_none();
    with_note(first);
    output.prompt(WAITING);

    let mut asked = BTreeSet::new();
    loop {
        let pending = approvals.poll().await;
        if daemon_was_up && let Some(failure) = &pending.daemon_failure {
            output.refusal(failure);
        }
        daemon_was_up = pending.daemon_failure.is_none();

        let Some(request) = next_request(pending.listing, &mut asked) else {
            tokio::time::sleep(BETWEEN_POLLS).await;
            continue;
        };
        // This user's own agents announce their requests themselves.
        if request.header.requester_uid != nix::unistd::Uid::current().as_raw() {
            sysknife_client::notify(&request);
        }
        let deciding = async {
            let txn = request.txn.clone();
            match request.state {
                State::AwaitingConfirmation => approvals.confirm(txn, approver).await,
                _ => approvals.approve(txn, approver).await,
            }
        };
        tokio::select! {
            biased;
            decided = deciding => match decided {
                Ok(decided) => {
                    report(decided, output);
                }
                Err(refusal) => output.refusal(&refusal),
            },
            state = moved_on(approvals, &request) => {
                output.prompt(&format!("\n{} is {state} now, and needs no answer.\n", request.txn));
            }
        }
        output.prompt(WAITING);
    }
}

/// Waits until `request` has been cancelled, has expired or has been answered elsewhere, and returns its new state.
async fn moved_on(approvals: &Approvals<'_>, request: &Transaction) -> State {
    loop {
        tokio::time::sleep(BETWEEN_POLLS).await;
        let pending = approvals.poll().await.listing.transactions;
        let is_as_it_was =
            |other: &Transaction| other.txn == request.txn && other.state == request.state;
        if pending.iter().any(is_as_it_was) {
            continue;
        }
        // If this console's own answer moved it, the daemon's reply to that comes first.
        tokio::time::sleep(BETWEEN_POLLS).await;
        if let Ok(now) = approvals.show(request.txn.clone()).await
            && now.state != request.state
        {
            return now.state;
        }
    }
}

/// The oldest request with a question that is not yet in `asked`, to which it is added.
fn next_request(listing: Listing, asked: &mut BTreeSet<(TxnId, bool)>) -> Option<Transaction> {
    for transaction in listing.transactions {
        let is_on_trial = transaction.state == State::AwaitingConfirmation;
        let is_waiting = is_on_trial || transaction.state == State::Proposed;
        if is_waiting && asked.insert((transaction.txn.clone(), is_on_trial)) {
            return Some(transaction);
        }
    }
    None
}

/// Says so if the daemon's part of the list is missing.
fn with_note(pending: Pending) -> Listing {
    if let Some(failure) = &pending.daemon_failure {
        terminal::progress(&format!("note: only held calls are listed: {failure}"));
    }
    pending.listing
}

fn report(decided: Decided, output: Output) -> ExitCode {
    let (mut transaction, code) = match decided {
        Decided::Approved(transaction) => (transaction, ExitCode::SUCCESS),
        Decided::NeedsAnotherApprover(transaction) => (transaction, UNDECIDED.into()),
        Decided::Denied(transaction) => (transaction, ExitCode::FAILURE),
    };
    // The hint is for the requester.
    transaction.hint = None;
    output.report(&transaction, render::transaction);
    code
}
