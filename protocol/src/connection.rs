//! One connection to a daemon, and how long a request on it is waited for.
//!
//! A daemon that is at work sends [heartbeats](frame::HEARTBEAT). So a long request and a dead daemon can be told apart
//! within seconds, also through `ssh`.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;
use sysknife_base::{Refusal, Result};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::process::Child;
use tokio::time::timeout;

use crate::process::Process;
use crate::{Request, frame, listener, remote};

/// A daemon that sends nothing for so long, not even a heartbeat, is given up on.
const SILENT_SECONDS: u32 = 10;
/// For a request that runs no program and waits for no turn. `execute` waits for at most 25 s.
const QUICK_REQUEST: Duration = Duration::from_secs(60);
/// For one that may run programs, read the whole log, wait for a password, or queue behind others that do.
const LONG_REQUEST: Duration = Duration::from_secs(30 * 60);

const MAY_TAKE_EFFECT: &str = "the request may still take effect, and history shows whether it did";

/// An approval takes several calls on one connection.
pub struct Connection {
    stream: UnixStream,
    peer: Peer,
}

enum Peer {
    Local { socket: PathBuf },
    Remote { host: String, _ssh: Child },
}

/// Why a request got no answer.
pub(crate) enum Unanswered {
    /// The other end had hung up before it was written, so it can be sent again.
    Unsent(io::Error),
    Broken(io::Error),
    Unreadable(serde_json::Error),
    Silent,
    /// The daemon was alive, but still at work after so long.
    Overdue(Duration),
}

impl Connection {
    pub(crate) fn local(stream: UnixStream, socket: PathBuf) -> Self {
        Self {
            stream,
            peer: Peer::Local { socket },
        }
    }

    pub(crate) fn remote(stream: UnixStream, host: String, ssh: Child) -> Self {
        Self {
            stream,
            peer: Peer::Remote { host, _ssh: ssh },
        }
    }

    /// Sends `request` and waits for its answer. After a call that got none, the connection is of no more use.
    pub async fn call<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        let frame = frame::encode_request(request)?;
        let answer = self.exchange(&frame, time_limit(request)).await;
        answer.map_err(|cause| self.explain(cause))?
    }

    pub(crate) async fn exchange<T: DeserializeOwned>(
        &mut self,
        request: &[u8],
        limit: Duration,
    ) -> Result<Result<T>, Unanswered> {
        let (mut reader, mut writer) = self.stream.split();
        let mut is_sent = false;
        // Both go on at once: a daemon may send heartbeats, or say why it hangs up, before it has read everything.
        let sending = async {
            is_sent = writer.write_all(request).await.is_ok();
            std::future::pending().await
        };
        let received = tokio::select! {
            biased;
            never = sending => never,
            received = timeout(limit, read_answer(&mut reader)) => received,
        };
        match received {
            Ok(Ok(body)) => self.decode(&body).map_err(Unanswered::Unreadable),
            Ok(Err(Unanswered::Broken(error))) if !is_sent => Err(Unanswered::Unsent(error)),
            Ok(Err(cause)) => Err(cause),
            Err(_) => Err(Unanswered::Overdue(limit)),
        }
    }

    fn decode<T: DeserializeOwned>(&self, body: &[u8]) -> serde_json::Result<Result<T>> {
        let Peer::Remote { host, .. } = &self.peer else {
            return serde_json::from_slice(body);
        };
        match serde_json::from_slice::<Result<Value>>(body)? {
            Ok(mut answer) => {
                remote::locate(&mut answer, host);
                serde_json::from_value(answer).map(Ok)
            }
            Err(refusal) => Ok(Err(refusal.within(host))),
        }
    }

    pub(crate) fn explain(&self, cause: Unanswered) -> Refusal {
        let symptom = match cause {
            Unanswered::Unsent(error) | Unanswered::Broken(error) => return self.lost(&error),
            Unanswered::Unreadable(error) => return self.unreadable(&error),
            Unanswered::Silent => format!("has not answered for {SILENT_SECONDS} s"),
            Unanswered::Overdue(limit) => {
                format!("has not finished this request within {} s", limit.as_secs())
            }
        };
        let mut refusal = match &self.peer {
            Peer::Local { socket } => {
                let symptom = format!("the daemon on {} {symptom}", socket.display());
                stuck(&symptom, listener::behind(socket, self.peer_pid()))
            }
            Peer::Remote { host, .. } => Refusal::unavailable(
                format!(
                    "{host} {symptom}: its daemon, its `sysknife relay` or the network is stuck"
                ),
                format!(
                    "`ssh {host} sysknife doctor` checks its daemon, which must be of this release"
                ),
            ),
        };
        refusal.hint = format!("{}; {MAY_TAKE_EFFECT}", refusal.hint);
        refusal
    }

    fn lost(&self, error: &io::Error) -> Refusal {
        self.located(Refusal::unavailable(
            format!("the daemon did not answer: {error}"),
            "work that had started goes on, and history shows it; `journalctl -u sysknifed` says why the daemon stopped",
        ))
    }

    fn unreadable(&self, error: &serde_json::Error) -> Refusal {
        self.located(Refusal::unavailable(
            format!("the daemon's answer cannot be read: {error}"),
            format!(
                "the daemon may be of another release: upgrade whichever is older, and restart it; {MAY_TAKE_EFFECT}"
            ),
        ))
    }

    fn located(&self, refusal: Refusal) -> Refusal {
        match &self.peer {
            Peer::Local { .. } => refusal,
            Peer::Remote { host, .. } => refusal.within(host),
        }
    }

    fn peer_pid(&self) -> Option<u32> {
        let pid = self.stream.peer_cred().ok()?.pid()?;
        u32::try_from(pid).ok()
    }
}

/// The error for a local daemon that makes no progress.
pub(crate) fn stuck(symptom: &str, daemon: Option<Process>) -> Refusal {
    const RESTART: &str =
        "see `journalctl -u sysknifed`, then run `sudo systemctl restart sysknifed`";
    let Some(daemon) = daemon else {
        return Refusal::unavailable(symptom, RESTART);
    };
    let error = format!("{symptom}: it is {daemon}");
    if daemon.is_stopped() {
        let hint = format!(
            "continue it with `sudo kill -CONT {}`, or run `sudo systemctl restart sysknifed`",
            daemon.pid
        );
        return Refusal::unavailable(error, hint);
    }
    Refusal::unavailable(error, RESTART)
}

/// How long a daemon that keeps sending heartbeats may take.
pub(crate) fn time_limit(request: &Request) -> Duration {
    match request {
        Request::Status
        | Request::CheckLog
        | Request::Pending
        | Request::Execute { .. }
        | Request::Cancel { .. }
        | Request::Deny { .. } => QUICK_REQUEST,
        _ => LONG_REQUEST,
    }
}

/// The body of the next frame that is no heartbeat.
async fn read_answer(stream: &mut (impl AsyncRead + Unpin)) -> Result<Vec<u8>, Unanswered> {
    let mut received = Vec::with_capacity(4096);
    loop {
        while received.starts_with(&frame::HEARTBEAT) {
            received.drain(..frame::HEARTBEAT.len());
        }
        if let Some((length, body)) = received.split_first_chunk()
            && body.len() >= u32::from_be_bytes(*length) as usize
        {
            received.drain(..length.len());
            return Ok(received);
        }
        read_more(stream, &mut received).await?;
    }
}

async fn read_more(
    stream: &mut (impl AsyncRead + Unpin),
    received: &mut Vec<u8>,
) -> Result<(), Unanswered> {
    // Counted a second at a time, so that a client which was itself suspended does not blame the daemon.
    for _ in 0..SILENT_SECONDS {
        match timeout(Duration::from_secs(1), stream.read_buf(received)).await {
            Ok(Ok(0)) => return Err(Unanswered::Broken(io::ErrorKind::UnexpectedEof.into())),
            Ok(Ok(_)) => return Ok(()),
            Ok(Err(error)) => return Err(Unanswered::Broken(error)),
            Err(_) => {}
        }
    }
    Err(Unanswered::Silent)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_daemon_that_only_sends_heartbeats_is_given_up_at_the_requests_limit() {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        let _context = runtime.enter();
        let (near, mut daemon) = UnixStream::pair().unwrap();
        let mut connection = Connection::local(near, "/socket".into());
        tokio::spawn(async move {
            while daemon.write_all(&frame::HEARTBEAT).await.is_ok() {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        });

        let answer =
            runtime.block_on(connection.exchange::<Value>(b"request", Duration::from_secs(1)));

        let refusal = connection.explain(answer.unwrap_err());
        let expected = format!(
            "has not finished this request within 1 s: it is pid {}",
            std::process::id()
        );
        assert!(refusal.error.contains(&expected), "{refusal}");
    }

    #[test]
    fn a_quick_request_has_a_minute_and_any_other_half_an_hour() {
        assert_eq!(time_limit(&Request::Pending).as_secs(), 60);
        assert_eq!(time_limit(&Request::Verify).as_secs(), 1800);
    }

    #[tokio::test]
    async fn an_answer_is_found_among_heartbeats_wherever_the_bytes_are_cut() {
        let answer = frame::encode(&"done").unwrap();
        let bytes = [&frame::HEARTBEAT[..], &frame::HEARTBEAT, &answer].concat();
        for cut in 0..bytes.len() {
            let (start, rest) = bytes.split_at(cut);
            let body = read_answer(&mut start.chain(rest)).await;
            assert_eq!(body.ok().unwrap(), b"\"done\"");
        }
    }
}
