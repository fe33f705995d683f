//! Talking to the daemon.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use sysknife_catalogue::{Refusal, Result};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::process::Child;

use crate::{Request, frame, remote};

pub const DEFAULT_SOCKET: &str = "/run/sysknife/daemon.sock";

/// Well under the time after which the daemon closes an idle connection.
const REUSE_WITHIN: Duration = Duration::from_secs(10);

/// Makes calls, several at once if need be, and keeps one connection warm.
pub struct Client {
    socket: PathBuf,
    host: Option<String>,
    spare: Mutex<Option<(Connection, Instant)>>,
}

impl Client {
    pub fn new(socket: impl Into<PathBuf>) -> Self {
        Self { socket: socket.into(), host: None, spare: Mutex::default() }
    }

    /// `host` is a name for `ssh`.
    pub fn remote(host: &str) -> Self {
        Self { host: Some(host.into()), ..Self::new(DEFAULT_SOCKET) }
    }

    pub fn host(&self) -> Option<&str> {
        self.host.as_deref()
    }

    pub fn socket(&self) -> &Path {
        &self.socket
    }

    pub async fn connect(&self) -> Result<Connection> {
        match &self.host {
            Some(host) => {
                remote::connect(host).await.map(|(stream, ssh)| Connection(stream, Some((host.clone(), ssh))))
            }
            None => self.open_socket().await.map(|it| Connection(it, None)),
        }
    }

    pub async fn open_socket(&self) -> Result<UnixStream> {
        let socket = self.socket.display();
        UnixStream::connect(&self.socket).await.map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => Refusal::forbidden(
                format!("this user may not connect to {socket}"),
                "join the socket's group (`sudo usermod -aG sysknife $USER`), then log in again",
            ),
            _ => Refusal::unavailable(
                format!("the sysknife daemon is not listening on {socket}: {error}"),
                "start it with `sudo systemctl enable --now sysknifed.socket`, or name its socket with --socket",
            ),
        })
    }

    pub async fn call<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        let frame = encode(request)?;
        let spare = self.spare.lock().expect("no panic while locked").take();
        let mut connection = spare.filter(|(_, since)| since.elapsed() < REUSE_WITHIN).map(|(it, _)| it);
        // Writing to a connection that the daemon has closed fails at once, so nothing can be sent twice.
        if let Some(open) = &mut connection
            && open.0.write_all(&frame).await.is_err()
        {
            connection = None;
        }
        let mut connection = match connection {
            Some(connection) => connection,
            None => self.connect().await?.sending(&frame).await,
        };
        let answer = connection.receive().await.map_err(lost)?;
        *self.spare.lock().expect("no panic while locked") = Some((connection, Instant::now()));
        answer
    }
}

/// An approval takes several calls on one connection.
pub struct Connection(UnixStream, Option<(String, Child)>);

impl Connection {
    pub async fn call<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        self.0.write_all(&encode(request)?).await.map_err(lost)?;
        self.receive().await.map_err(lost)?
    }

    /// A failed write is left for `receive` to explain: the daemon may have said why before it hung up.
    async fn sending(mut self, frame: &[u8]) -> Self {
        let _ = self.0.write_all(frame).await;
        self
    }

    async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<Result<T>> {
        let length = frame::read_length(&mut self.0).await?;
        let body = frame::read_body(&mut self.0, length).await?;
        let Some((host, _ssh)) = &self.1 else { return Ok(serde_json::from_slice(&body)?) };
        Ok(match serde_json::from_slice::<Result<serde_json::Value>>(&body)? {
            Ok(mut answer) => {
                remote::locate(&mut answer, host);
                Ok(serde_json::from_value(answer)?)
            }
            Err(refusal) => Err(Refusal { error: format!("{host}: {}", refusal.error), ..refusal }),
        })
    }
}

fn encode(request: &Request) -> Result<Vec<u8>> {
    let frame = frame::encode(request).map_err(lost)?;
    match frame.len() - 4 {
        length if length > frame::MAX_REQUEST_BYTES => Err(frame::too_large(length)),
        _ => Ok(frame),
    }
}

fn lost(error: io::Error) -> Refusal {
    Refusal::unavailable(
        format!("the daemon did not answer: {error}"),
        "work that had started goes on, and history shows it; `journalctl -u sysknifed` says why the daemon stopped",
    )
}
