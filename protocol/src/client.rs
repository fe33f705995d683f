//! Reaching the daemon.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use sysknife_base::{Refusal, Result};
use tokio::net::UnixStream;

use crate::connection::{self, Connection, Unanswered};
use crate::{Request, frame, listener, remote, start_failure};

/// Where the system's daemon listens.
pub const DEFAULT_SOCKET: &str = "/run/sysknife/daemon.sock";

/// Well under the time after which the daemon closes an idle connection.
const REUSE_WITHIN: Duration = Duration::from_secs(10);
/// Short enough for a relay to report a full queue before its own client gives up.
const WAIT_FOR_ROOM: Duration = Duration::from_secs(5);
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(50);

/// Makes calls, several at once if need be, and keeps one connection warm. Every call ends in a bounded time.
pub struct Client {
    socket: PathBuf,
    host: Option<String>,
    spare: Mutex<Option<(Connection, Instant)>>,
}

impl Client {
    /// A client of the daemon on this machine. It connects at its first call.
    pub fn new(socket: impl Into<PathBuf>) -> Self {
        Self {
            socket: socket.into(),
            host: None,
            spare: Mutex::default(),
        }
    }

    /// `host` is a name for `ssh`.
    pub fn remote(host: &str) -> Self {
        Self {
            host: Some(host.into()),
            ..Self::new(DEFAULT_SOCKET)
        }
    }

    pub fn host(&self) -> Option<&str> {
        self.host.as_deref()
    }

    pub fn socket(&self) -> &Path {
        &self.socket
    }

    /// Opens a connection of its own, as an approval needs.
    pub async fn connect(&self) -> Result<Connection> {
        let Some(host) = &self.host else {
            let stream = self.open_socket().await?;
            return Ok(Connection::local(stream, self.socket.clone()));
        };
        let (stream, ssh) = remote::connect(host).await?;
        Ok(Connection::remote(stream, host.clone(), ssh))
    }

    /// Connects to the local socket, waiting a little if its queue is full.
    pub async fn open_socket(&self) -> Result<UnixStream> {
        if let Some(failure) = start_failure::recent(&self.socket) {
            return Err(failure);
        }
        let socket = self.socket.display();
        let started = Instant::now();
        loop {
            let error = match UnixStream::connect(&self.socket).await {
                Ok(stream) => return Ok(stream),
                Err(error) => error,
            };
            match error.kind() {
                ErrorKind::WouldBlock if started.elapsed() < WAIT_FOR_ROOM => {
                    tokio::time::sleep(BETWEEN_ATTEMPTS).await
                }
                ErrorKind::WouldBlock => {
                    let seconds = WAIT_FOR_ROOM.as_secs();
                    let symptom = format!(
                        "the daemon on {socket} has taken no connection for {seconds} s, and its queue is full"
                    );
                    return Err(connection::stuck(
                        &symptom,
                        listener::behind(&self.socket, None),
                    ));
                }
                ErrorKind::PermissionDenied => {
                    return Err(Refusal::forbidden(
                        format!("this user may not connect to {socket}"),
                        "join the socket's group (`sudo usermod -aG sysknife $USER`), then log in again",
                    ));
                }
                _ => {
                    return Err(Refusal::unavailable(
                        format!("the sysknife daemon is not listening on {socket}: {error}"),
                        "start it with `sudo systemctl enable --now sysknifed.socket`, or name its socket with \
                         --socket; if it has failed, `journalctl -u sysknifed` says why",
                    ));
                }
            }
        }
    }

    /// Sends `request`, and returns its answer.
    pub async fn call<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        self.try_call(request).await?
    }

    /// The outer error says why there is no answer. The inner one is the daemon's own refusal.
    pub async fn try_call<T: DeserializeOwned>(&self, request: &Request) -> Result<Result<T>> {
        self.try_call_within(request, connection::time_limit(request))
            .await
    }

    /// For a caller that has less time than the request may take.
    pub async fn try_call_within<T: DeserializeOwned>(
        &self,
        request: &Request,
        limit: Duration,
    ) -> Result<Result<T>> {
        let frame = frame::encode_request(request)?;
        if let Some(mut connection) = self.take_spare() {
            match connection.exchange(&frame, limit).await {
                // Writing to a connection that the daemon has closed fails at once, so nothing can be sent twice.
                Err(Unanswered::Unsent(_)) => {}
                outcome => return self.conclude(connection, outcome),
            }
        }
        let mut connection = self.connect().await?;
        let outcome = connection.exchange(&frame, limit).await;
        self.conclude(connection, outcome)
    }

    fn take_spare(&self) -> Option<Connection> {
        let (connection, since) = self.spare.lock().expect("no panic while locked").take()?;
        (since.elapsed() < REUSE_WITHIN).then_some(connection)
    }

    /// Only a connection that has answered is kept: a late answer would be taken for that of the next request.
    fn conclude<T>(&self, connection: Connection, outcome: Result<T, Unanswered>) -> Result<T> {
        let answer = outcome.map_err(|cause| connection.explain(cause))?;
        *self.spare.lock().expect("no panic while locked") = Some((connection, Instant::now()));
        Ok(answer)
    }
}
