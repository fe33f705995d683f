//! Reaching another host's daemon through the user's own `ssh`, which starts `sysknife relay` there.

use std::io::{self, IsTerminal};
use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;
use sysknife_base::text::clipped;
use sysknife_base::{Refusal, Result};
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::process::{Child, ChildStderr, Command};
use tokio::time::timeout;

use crate::TxnId;

/// The relay's first words. A login script may have printed before them.
pub const GREETING: &[u8] = b"\0sysknife-relay-v1\n";
const MAX_NOISE: usize = 1 << 16;
/// A little over ssh's own limit for connecting, whose message says more.
const TIME_TO_LOG_IN: Duration = Duration::from_secs(20);
/// ssh may be asking for a password. This is as long as sshd waits for one.
const TIME_TO_LOG_IN_AT_A_TERMINAL: Duration = Duration::from_secs(120);
const TIME_FOR_LAST_WORDS: Duration = Duration::from_secs(2);

/// Why no greeting came.
enum NoGreeting {
    Ended,
    TooMuchNoise,
}

pub(crate) async fn connect(host: &str) -> Result<(UnixStream, Child)> {
    let refusal = |cause: &str| {
        let hint =
            format!("`ssh {host} sysknife --version` must work; for an agent, without a prompt");
        Refusal::unavailable(
            format!("cannot reach {host}: {}", clipped(cause.trim(), 500)),
            hint,
        )
    };
    let (mut stream, mut ssh) =
        spawn(host).map_err(|error| refusal(&format!("ssh cannot be started: {error}")))?;
    let complaints = tokio::spawn(read_complaints(ssh.stderr.take().expect("it is piped")));
    let patience = if io::stdin().is_terminal() {
        TIME_TO_LOG_IN_AT_A_TERMINAL
    } else {
        TIME_TO_LOG_IN
    };
    let cause = match timeout(patience, read_greeting(&mut stream)).await {
        Ok(Ok(())) => return Ok((stream, ssh)),
        Ok(Err(NoGreeting::TooMuchNoise)) => {
            "its login scripts print over 64 KiB before sysknife starts".into()
        }
        Ok(Err(NoGreeting::Ended)) => match timeout(TIME_FOR_LAST_WORDS, complaints).await {
            Ok(Ok(said)) if !said.trim().is_empty() => said,
            _ => "sysknife did not answer there".into(),
        },
        Err(_) => format!(
            "`sysknife relay` did not start there within {} s: the login, or one of its scripts, is stuck",
            patience.as_secs()
        ),
    };
    Err(refusal(&cause))
}

async fn read_greeting(stream: &mut UnixStream) -> Result<(), NoGreeting> {
    let mut heard = Vec::new();
    while !heard.ends_with(GREETING) {
        if heard.len() >= MAX_NOISE + GREETING.len() {
            return Err(NoGreeting::TooMuchNoise);
        }
        let byte = stream.read_u8().await.map_err(|_| NoGreeting::Ended)?;
        heard.push(byte);
    }
    Ok(())
}

/// Returns the start of what ssh says. The rest is read too, so that a talkative ssh never waits for room.
async fn read_complaints(mut stderr: ChildStderr) -> String {
    let mut start = Vec::new();
    let _ = (&mut stderr)
        .take(MAX_NOISE as u64)
        .read_to_end(&mut start)
        .await;
    let _ = tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await;
    String::from_utf8_lossy(&start).into_owned()
}

fn spawn(host: &str) -> io::Result<(UnixStream, Child)> {
    let (near, far) = std::os::unix::net::UnixStream::pair()?;
    let mut ssh = Command::new("ssh");
    ssh.args([
        "-T",
        "-a",
        "-oClearAllForwardings=yes",
        "-oRemoteCommand=none",
        "-oConnectTimeout=15",
    ]);
    if !io::stdin().is_terminal() {
        ssh.arg("-oBatchMode=yes");
    }
    ssh.args(["--", host, "sysknife relay"])
        .stdin(OwnedFd::from(far.try_clone()?))
        .stdout(OwnedFd::from(far));
    near.set_nonblocking(true)?;
    Ok((
        UnixStream::from_std(near)?,
        ssh.stderr(Stdio::piped()).kill_on_drop(true).spawn()?,
    ))
}

/// Makes the commands in an answer ones that a person runs here. They are built afresh: the host is not trusted with them.
pub(crate) fn locate(answer: &mut Value, host: &str) {
    if let Some(Value::Array(transactions)) = answer.get_mut("transactions") {
        for transaction in transactions {
            locate(transaction, host);
        }
    }
    let Some(txn) = answer["txn"]
        .as_str()
        .and_then(|id| id.parse::<TxnId>().ok())
    else {
        return;
    };
    answer["host"] = host.into();
    for (field, verb) in [("approve_with", "approve"), ("confirm_with", "confirm")] {
        if let Some(theirs) = answer[field].as_str().map(String::from) {
            let ours = format!("sysknife {verb} {txn} --host {host}");
            answer["hint"] = answer["hint"]
                .as_str()
                .map(|hint| hint.replace(&theirs, &ours))
                .into();
            answer[field] = ours.into();
        }
    }
}
