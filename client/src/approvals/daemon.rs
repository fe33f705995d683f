//! Answering a request that the daemon keeps. This side only shows and asks: every check that matters is the daemon's.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::process::{Child, Command};

use sysknife_base::Result;
use sysknife_protocol::{Client, Connection, Purpose, Request, Review, TxnId};

use super::approver::{Approver, Decided, Reply, Unsealing, ask_secrets, keep_private};

pub async fn decide(
    client: &Client,
    txn: TxnId,
    purpose: Purpose,
    approver: &impl Approver,
) -> Result<Decided> {
    let mut connection = client.connect().await?;
    // The daemon goes first, so that an attempt without a terminal is logged.
    let request = Request::Review {
        txn: txn.clone(),
        purpose,
    };
    let mut review: Review = connection.call(&request).await?;
    approver.require_terminal()?;
    approver.show_review(&txn.to_string(), &review, purpose);

    let is_sealed = review.word.is_none();
    if is_sealed && let Some(password) = review.password {
        let typed = approver
            .ask_to_unseal(Unsealing::Password(password))
            .await?;
        if let Reply::Deny { reason } = Reply::of(&typed) {
            return deny(&mut connection, txn, reason).await;
        }
        let request = Request::Unseal {
            txn: txn.clone(),
            signed: None,
        };
        review = with_password(&mut connection, &request).await?;
        approver.show_review(&txn.to_string(), &review, purpose);
    }

    let secrets = match ask_secrets(approver, &review.secrets).await? {
        Reply::Deny { reason } => return deny(&mut connection, txn, reason).await,
        Reply::Other(secrets) => secrets,
    };
    let word = review.word.unwrap_or_default();
    match Reply::of(&approver.ask_word(&word, purpose).await?) {
        Reply::Deny { reason } => deny(&mut connection, txn, reason).await,
        Reply::Other(typed) => {
            let request = Request::Approve {
                txn,
                digest: review.digest,
                word: typed,
                secrets,
                signed: None,
            };
            let approved = match review.password {
                Some(_) => with_password(&mut connection, &request).await?,
                None => connection.call(&request).await?,
            };
            Ok(Decided::after_approval(approved))
        }
    }
}

async fn deny(connection: &mut Connection, txn: TxnId, reason: String) -> Result<Decided> {
    let denied = connection.call(&Request::Deny { txn, reason }).await?;
    Ok(Decided::Denied(denied))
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
