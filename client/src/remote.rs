//! Other hosts' daemons, over the user's own `ssh`.

use std::process::{Command, ExitStatus};

use futures_util::{StreamExt, stream};
use sysknife_base::{Refusal, Result};
use sysknife_protocol::remote::GREETING;
use sysknife_protocol::{Client, Purpose, TxnId, frame};
use tokio::io::{self, AsyncWriteExt};

use crate::approvals::Approver;

/// Hosts that are asked at the same time.
pub(crate) const MAX_AT_ONCE: usize = 16;

/// The far end: it joins standard input and output to this host's socket, with the rights of whoever logged in.
pub async fn relay(client: &Client) -> io::Result<()> {
    let mut input = io::stdin();
    let mut output = io::stdout();
    output.write_all(GREETING).await?;
    output.flush().await?;
    match client.open_socket().await {
        Ok(mut daemon) => {
            let (mut answers, mut requests) = daemon.split();
            tokio::select! {
                ended = io::copy(&mut input, &mut requests) => ended.map(drop),
                ended = io::copy(&mut answers, &mut output) => ended.map(drop),
            }
        }
        Err(refusal) => frame::write(&mut output, &Err::<(), _>(refusal))
            .await
            .and(output.flush().await),
    }
}

/// Has a person approve or confirm at the host's own prompt, on a connection that is new.
pub fn at_its_terminal(
    host: &str,
    purpose: Purpose,
    txn: Option<&TxnId>,
    approver: &impl Approver,
) -> Result<ExitStatus> {
    approver.require_terminal()?;
    let verb = if purpose == Purpose::Confirm {
        "confirm"
    } else {
        "approve"
    };
    let command = format!(
        "sysknife {verb} {}",
        txn.map(TxnId::to_string).unwrap_or_default()
    );
    let status = Command::new("ssh")
        .args(["-t", "-a", "-oControlPath=none", "-oRemoteCommand=none"])
        // A person may take any time at the prompt, so only ssh can tell that the host has gone.
        .args([
            "-oConnectTimeout=15",
            "-oServerAliveInterval=5",
            "-oServerAliveCountMax=3",
        ])
        .args(["--", host, &command])
        .status();
    status.map_err(|error| {
        Refusal::unavailable(
            format!("ssh cannot be started: {error}"),
            "install OpenSSH's client",
        )
    })
}

/// Asks every host, and returns the answers in the order of `hosts`.
pub async fn ask_each<T>(hosts: &[&str], ask: impl AsyncFn(Client) -> Result<T>) -> Vec<Result<T>> {
    stream::iter(hosts)
        .map(|host| ask(Client::remote(host)))
        .buffered(MAX_AT_ONCE)
        .collect()
        .await
}
