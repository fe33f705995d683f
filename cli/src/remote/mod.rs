//! `--host`: other hosts' daemons, over the user's own `ssh`.

mod rollout;
mod signing;

use std::path::Path;
use std::process::{Command, ExitCode};

use futures_util::{StreamExt, stream};
use serde::Serialize;
use serde_json::json;
use sysknife_base::{Refusal, Result};
use sysknife_protocol::remote::GREETING;
use sysknife_protocol::{Client, TxnId, frame};
use tokio::io::{self, AsyncWriteExt};

pub use self::rollout::sitting;
pub use self::signing::approve_one;
use crate::terminal::{self, BOLD, Output};

/// Hosts that are asked at the same time.
const AT_ONCE: usize = 16;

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
pub fn at_its_terminal(host: &str, verb: &str, txn: Option<&TxnId>) -> Result<ExitCode> {
    crate::approve::require_terminal()?;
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
    let status = status.map_err(|error| {
        Refusal::unavailable(
            format!("ssh cannot be started: {error}"),
            "install OpenSSH's client",
        )
    })?;
    Ok(status
        .code()
        .and_then(|code| u8::try_from(code).ok())
        .filter(|code| *code <= crate::USAGE)
        .map_or(ExitCode::FAILURE, ExitCode::from))
}

/// Asks every host, and reports each answer under its name. It fails if any host does.
pub async fn on_each<T: Serialize>(
    hosts: &[&str],
    ask: impl AsyncFn(Client) -> Result<T>,
    describe: impl Fn(&T) -> String,
    output: Output,
) -> ExitCode {
    let answers: Vec<_> = stream::iter(hosts)
        .map(|host| ask(Client::remote(host)))
        .buffered(AT_ONCE)
        .collect()
        .await;
    let entry = |(host, answer): (&&str, &Result<T>)| {
        let mut entry = answer
            .as_ref()
            .map_or_else(|refusal| json!(refusal), |value| json!(value));
        entry["host"] = json!(host);
        entry
    };
    if output.json {
        output.report(
            &json!({"hosts": hosts.iter().zip(&answers).map(entry).collect::<Vec<_>>()}),
            |_| String::new(),
        );
    }
    for (host, answer) in hosts.iter().zip(&answers).filter(|_| !output.json) {
        terminal::print(&format!("{BOLD}── {host}{BOLD:#}"));
        answer.as_ref().map_or_else(
            |refusal| output.refusal(refusal),
            |value| terminal::print(&describe(value)),
        );
    }
    u8::from(answers.iter().any(Result::is_err)).into()
}

pub fn require_key(key: Option<&Path>) -> Result<&Path> {
    key.ok_or_else(|| {
        Refusal::invalid(
            "approving on several hosts takes an enrolled SSH key",
            "name it with --key, or as `key` in hosts.toml",
        )
    })
}
