//! The approver's side of an approval. It only shows and asks: every check that matters is the daemon's.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::{Child, Command, ExitCode};
use std::time::Duration;

use nix::sys::termios::{FlushArg, LocalFlags, SetArg, tcflush, tcgetattr, tcsetattr};
use sysknife_base::text::visible;
use sysknife_base::{Refusal, Result, Risk};
use sysknife_protocol::{
    Client, Connection, Listing, Method, Password, Purpose, Request, Review, State, Transaction,
    TxnId,
};

use crate::terminal::{self, BAD, BOLD, CAUTION, Output};
use crate::{UNDECIDED, holds, remote, render};

pub async fn run(
    client: &Client,
    txn: Option<TxnId>,
    watch: bool,
    output: Output,
) -> Result<ExitCode> {
    if let Some(txn) = txn {
        return decide(client, txn, Purpose::Approve, output).await;
    }
    require_terminal()?;
    if watch {
        return console(client, output).await;
    }
    let mut waiting = waiting(holds::pending(client).await.reported()?);
    waiting.retain(|(_, purpose)| *purpose == Purpose::Approve);
    if waiting.is_empty() {
        return Err(Refusal::invalid(
            "nothing is waiting for approval",
            "`sysknife approve --watch` waits for requests",
        ));
    }
    let mut best = ExitCode::FAILURE;
    // A JSON answer is one value, so it covers one request.
    for (Transaction { txn, .. }, purpose) in
        waiting
            .into_iter()
            .take(if output.json { 1 } else { usize::MAX })
    {
        match decide(client, txn, purpose, output).await {
            Ok(code) if best != ExitCode::SUCCESS => best = code,
            Ok(_) => {}
            Err(refusal) => output.refusal(&refusal),
        }
    }
    Ok(best)
}

pub async fn with_key(
    client: &Client,
    txn: Option<TxnId>,
    key: &Path,
    output: Output,
) -> Result<ExitCode> {
    let oldest = async || {
        let pending = waiting(client.call(&Request::Pending).await?)
            .into_iter()
            .find(|request| request.1 == Purpose::Approve);
        pending.map(|request| request.0.txn).ok_or_else(|| {
            Refusal::invalid(
                "nothing is waiting for approval",
                "`sysknife history` lists what has ended",
            )
        })
    };
    remote::approve_one(
        client,
        if let Some(txn) = txn {
            txn
        } else {
            oldest().await?
        },
        key,
        output,
    )
    .await
}

async fn console(client: &Client, output: Output) -> Result<ExitCode> {
    const WAITING: &str = "\nWaiting for requests. Ctrl-C leaves.\n";
    let first = holds::pending(client).await;
    let mut daemon_was_up = first.problem.is_none();
    first.noted();
    output.prompt(WAITING);
    let mut seen = BTreeSet::new();
    loop {
        let holds::Pending {
            listing, problem, ..
        } = holds::pending(client).await;
        if let (Some(refusal), true) = (
            &problem,
            std::mem::replace(&mut daemon_was_up, problem.is_none()),
        ) {
            output.refusal(refusal);
        }
        match waiting(listing).into_iter().find(|(request, purpose)| {
            seen.insert((request.txn.clone(), *purpose == Purpose::Confirm))
        }) {
            Some((it, purpose)) => {
                // This user's own agents announce their requests themselves.
                if it.header.requester_uid != nix::unistd::Uid::current().as_raw() {
                    sysknife_client::notify(&it);
                }
                let _ = decide(client, it.txn, purpose, output)
                    .await
                    .inspect_err(|refusal| output.refusal(refusal));
                output.prompt(WAITING);
            }
            None => tokio::time::sleep(Duration::from_millis(500)).await,
        }
    }
}

fn waiting(pending: Listing) -> Vec<(Transaction, Purpose)> {
    let wanted = |transaction: Transaction| match transaction.state {
        State::Proposed => Some((transaction, Purpose::Approve)),
        State::AwaitingConfirmation => Some((transaction, Purpose::Confirm)),
        _ => None,
    };
    pending
        .transactions
        .into_iter()
        .filter_map(wanted)
        .collect()
}

/// Succeeds only if a receipt was minted, or the change is kept.
pub async fn decide(
    client: &Client,
    txn: TxnId,
    purpose: Purpose,
    output: Output,
) -> Result<ExitCode> {
    if let Some((folders, hold)) = holds::find(&txn).filter(|_| purpose == Purpose::Approve) {
        return holds::decide(&folders, &hold, output);
    }
    let mut connection = client.connect().await?;
    // The daemon goes first, so that an attempt without a terminal is logged.
    let mut review: Review = connection
        .call(&Request::Review {
            txn: txn.clone(),
            purpose,
        })
        .await?;
    require_terminal()?;
    output.prompt(&page(&txn.to_string(), &review));
    if let (None, Some(password)) = (&review.word, review.password) {
        output.prompt(&format!(
            "\nThe rest is shown after {password}, which does not yet approve anything.\n"
        ));
        review = with_password(
            &mut connection,
            &Request::Unseal {
                txn: txn.clone(),
                signed: None,
            },
        )
        .await?;
        output.prompt(&page(&txn.to_string(), &review));
    }

    let secrets = review
        .secrets
        .iter()
        .map(|mark| ask_secret(mark, output))
        .collect::<Result<_>>()?;
    let word = review.word.unwrap_or_default();
    let verb = if purpose == Purpose::Approve {
        "approve"
    } else {
        "confirm"
    };
    let typed = ask(
        &format!(
            "To turn it down, enter: deny [reason]\nType {} to {verb}: ",
            visible(&word)
        ),
        output,
    )?;
    let typed = typed.trim().to_owned();
    let (first, rest) = typed.split_once(' ').unwrap_or((&typed, ""));
    let request = match first.eq_ignore_ascii_case("deny") {
        true => Request::Deny {
            txn,
            reason: rest.trim().into(),
        },
        false => Request::Approve {
            txn,
            digest: review.digest,
            word: typed,
            secrets,
            signed: None,
        },
    };
    let decided: Transaction = match (review.password, &request) {
        (Some(_), Request::Approve { .. }) => with_password(&mut connection, &request).await?,
        _ => connection.call(&request).await?,
    };
    let code = match (&request, decided.state) {
        (Request::Deny { .. }, _) => ExitCode::FAILURE,
        (_, State::Proposed) => UNDECIDED.into(),
        _ => ExitCode::SUCCESS,
    };
    output.report(
        &Transaction {
            hint: None,
            ..decided
        },
        render::transaction,
    );
    Ok(code)
}

/// The steps are listed again last, where no length of preview can scroll them out of sight.
pub fn page(txn: &str, review: &Review) -> String {
    let header = &review.header;
    let style = if header.risk == Risk::High {
        BAD
    } else {
        CAUTION
    };
    let heading = format!(
        "{BOLD}Transaction {txn}{BOLD:#}, requested by {}: {style}{} risk{style:#}",
        visible(&header.requester),
        header.risk
    );
    let steps: String = header
        .steps
        .iter()
        .zip(1..)
        .map(|(step, n)| format!("{n:>3}. {}\n", visible(step)))
        .collect();
    let method = match review.method {
        Method::Polkit => "Approving takes an administrator's password (polkit).",
        Method::OtherUser => "You approve as a user other than the requester (other-user).",
        Method::Sudo => {
            "You reached this account from the requester's own login, and the log will say so (sudo)."
        }
        Method::SshKey => {
            "You approve by a signature of your enrolled key, which the log keeps (ssh-key)."
        }
        Method::Terminal => {
            "The requester has the daemon's rights already: any process of that user could approve (terminal)."
        }
    };
    let password = if review.password == Some(Password::Own) {
        " That takes your own password."
    } else {
        ""
    };
    let warning: String = header
        .warning
        .iter()
        .map(|warning| format!("{BAD}warning:{BAD:#} {}\n", visible(warning)))
        .collect();
    format!(
        "\n{heading}\n{}\n\n{heading}\n{steps}{warning}{method}{password}\n",
        terminal::preview(&review.preview)
    )
}

pub fn ask(prompt: &str, output: Output) -> Result<String> {
    // Keys pressed before the prompt was on screen are not an answer to it.
    let _ = tcflush(io::stdin(), FlushArg::TCIFLUSH);
    output.prompt(prompt);
    let mut typed = String::new();
    io::stdin().read_line(&mut typed).map_err(unreadable)?;
    Ok(typed.trim_end_matches(['\r', '\n']).into())
}

pub fn ask_secret(mark: &str, output: Output) -> Result<String> {
    keep_private();
    let usual = tcgetattr(io::stdin()).map_err(unreadable)?;
    let mut silent = usual.clone();
    silent.local_flags = silent
        .local_flags
        .difference(LocalFlags::ECHO)
        .union(LocalFlags::ECHONL);
    tcsetattr(io::stdin(), SetArg::TCSANOW, &silent).map_err(unreadable)?;
    let typed = [
        format!("Enter {}: ", visible(mark)),
        "Enter it again: ".into(),
    ]
    .map(|prompt| ask(&prompt, output));
    tcsetattr(io::stdin(), SetArg::TCSANOW, &usual).map_err(unreadable)?;
    let [first, second] = typed;
    if first == second {
        first
    } else {
        Err(Refusal::invalid(
            "the two entries differ, so nothing was approved",
            "try again",
        ))
    }
}

fn unreadable(error: impl std::fmt::Display) -> Refusal {
    Refusal::invalid(format!("cannot read the answer: {error}"), "try again")
}

/// From here on this process holds something worth stealing, and the agent may have the same uid.
fn keep_private() {
    let _ = nix::sys::prctl::set_dumpable(false);
}

pub fn require_terminal() -> Result<()> {
    match io::stdin().is_terminal() {
        true => Ok(()),
        false => Err(Refusal::forbidden(
            "approving needs a person at a terminal",
            "run `sysknife approve` in one",
        )),
    }
}

/// Makes a call during which polkit may ask for a password, and has it ask on this terminal.
async fn with_password<T: serde::de::DeserializeOwned>(
    connection: &mut Connection,
    request: &Request,
) -> Result<T> {
    keep_private();
    // Without it a desktop's own agent can still ask; if there is none, the daemon says so.
    let _agent = PasswordAgent::start();
    connection.call(request).await
}

struct PasswordAgent(Child);

impl PasswordAgent {
    fn start() -> io::Result<Self> {
        let (registered, notify) = nix::unistd::pipe()?;
        let agent = Command::new("/usr/bin/pkttyagent")
            .args([
                "--process",
                &std::process::id().to_string(),
                "--notify-fd",
                &notify.as_raw_fd().to_string(),
            ])
            .spawn()
            .map(Self)?;
        drop(notify);
        File::from(registered).read_to_end(&mut Vec::new())?;
        Ok(agent)
    }
}

impl Drop for PasswordAgent {
    fn drop(&mut self) {
        // SIGTERM lets it turn the terminal's echo back on.
        let _ = nix::sys::signal::kill(
            nix::unistd::Pid::from_raw(self.0.id() as i32),
            nix::sys::signal::SIGTERM,
        );
        let _ = self.0.wait();
    }
}
