//! What a daemon that cannot start does with systemd's socket before it exits.
//!
//! The socket stays open, and systemd starts the daemon again for as long as a connection waits on it. So those that
//! wait are told the cause, and a note tells the next ones without their connecting.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::time::Duration;

use sysknife_base::Refusal;
use sysknife_protocol::{frame, start_failure};
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::task::JoinSet;
use tokio::time::timeout;

/// systemd closes a socket that starts its service more than 20 times in 2 s. A start that lasts this long cannot.
const ACCEPT_FOR: Duration = Duration::from_millis(250);
const TIME_FOR_A_CLIENT: Duration = Duration::from_secs(1);

/// Tells the clients of `listener` why there is no daemon.
pub fn report(listener: UnixListener, cause: &Refusal) {
    let refusal = Refusal::unavailable(
        format!("sysknifed cannot start: {}", in_one_line(&cause.error)),
        format!(
            "for an administrator: {}; `sudo systemctl restart sysknifed` starts it",
            cause.hint
        ),
    );
    if let Err(error) = leave_note(&listener, &refusal) {
        tracing::warn!("cannot leave a note for clients: {error}");
    }
    if let Err(error) = turn_away(listener, &refusal) {
        tracing::warn!("cannot tell the clients that wait: {error}");
    }
}

/// Removes the note of an earlier start, which would keep clients away.
pub fn forget(listener: &UnixListener) -> io::Result<()> {
    let note = start_failure::path(&path_of(listener)?);
    match fs::remove_file(note) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// Without the excerpt of the file that an error in TOML comes with, whose lines start with `|` or `12 |`.
fn in_one_line(error: &str) -> String {
    let is_excerpt = |line: &str| {
        line.trim_start_matches(|c: char| c.is_ascii_digit() || c == ' ')
            .starts_with('|')
    };
    let lines: Vec<_> = error.lines().filter(|line| !is_excerpt(line)).collect();
    lines.join(": ")
}

/// Only those who may connect can read it.
fn leave_note(listener: &UnixListener, refusal: &Refusal) -> io::Result<()> {
    forget(listener)?;
    let socket = path_of(listener)?;
    let mut note = OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o640)
        .open(start_failure::path(&socket))?;
    fchown(&note, None, Some(socket.metadata()?.gid()))?;
    note.write_all(&serde_json::to_vec(refusal)?)
}

fn path_of(listener: &UnixListener) -> io::Result<PathBuf> {
    let address = listener.local_addr()?;
    let path = address
        .as_pathname()
        .ok_or_else(|| io::Error::other("the socket has no path"))?;
    Ok(path.into())
}

fn turn_away(listener: UnixListener, refusal: &Refusal) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(async {
        let listener = tokio::net::UnixListener::from_std(listener)?;
        let mut answers = JoinSet::new();
        let accepting = async {
            while let Ok((stream, _)) = listener.accept().await {
                answers.spawn(timeout(TIME_FOR_A_CLIENT, answer(stream, refusal.clone())));
            }
        };
        let _ = timeout(ACCEPT_FOR, accepting).await;
        answers.join_all().await;
        Ok(())
    })
}

async fn answer(mut stream: UnixStream, refusal: Refusal) -> io::Result<()> {
    // A client that is still writing when the connection closes may never read the answer.
    let length = frame::read_length(&mut stream).await?;
    let mut request = (&mut stream).take(length as u64);
    tokio::io::copy(&mut request, &mut tokio::io::sink()).await?;
    frame::write(&mut stream, &Err::<(), _>(refusal)).await
}
