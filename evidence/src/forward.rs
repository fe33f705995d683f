//! Following the log onto standard output, from where a unit takes it to journald and syslog.

use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use sysknife_base::{Refusal, Result};
use sysknife_protocol::{Client, Request, Status};

use crate::Source;

const POLL: Duration = Duration::from_millis(500);
const BETWEEN_CHECKPOINTS: Duration = Duration::from_secs(60);
/// One is sent even if nothing has happened, so that silence means something.
const HEARTBEAT: Duration = Duration::from_secs(3600);
/// rsyslog cuts a message at 8 KiB.
const MAX_MESSAGE_BYTES: usize = 7000;

#[derive(Default, Serialize, Deserialize)]
struct Position {
    key: String,
    next: u64,
}

/// `state` remembers the position. A row is printed before it is remembered, so a crash repeats rows and loses none.
pub async fn run(client: &Client, state: Option<&Path>, mut out: impl Write) -> Result<()> {
    let failed = |error: io::Error| {
        Refusal::unavailable(
            format!("forwarding stopped: {error}"),
            "start it again; it goes on where it was",
        )
    };
    let Status {
        public_key: key,
        log_rows,
        ..
    } = client.call(&Request::Status).await?;
    let saved =
        state.and_then(|path| serde_json::from_slice::<Position>(&std::fs::read(path).ok()?).ok());
    let mut position = saved
        .filter(|saved| saved.key == key && saved.next <= log_rows)
        .unwrap_or(Position { key, next: 0 });
    let mut vouched: Option<(u64, Instant)> = None;
    loop {
        let (lines, next) = Source::Daemon(client).page(position.next).await?;
        if next < position.next {
            return Err(failed(io::Error::other("the log has become shorter")));
        }
        if !lines.is_empty() {
            for line in &lines {
                write_in_parts(line, &mut out).map_err(failed)?;
            }
            out.flush().map_err(failed)?;
            position.next = next;
            if let Some(path) = state {
                save(path, &position).map_err(failed)?;
            }
            continue;
        }
        let is_checkpoint_due = match vouched {
            None => true,
            Some((rows, at)) if rows == next => at.elapsed() > HEARTBEAT,
            Some((_, at)) => at.elapsed() > BETWEEN_CHECKPOINTS,
        };
        if is_checkpoint_due {
            let checkpoint: String = client.call(&Request::Checkpoint).await?;
            write_in_parts(
                &serde_json::json!({"checkpoint": checkpoint}).to_string(),
                &mut out,
            )
            .and_then(|()| out.flush())
            .map_err(failed)?;
            vouched = Some((next, Instant::now()));
        }
        tokio::time::sleep(POLL).await;
    }
}

/// A part that is continued ends with `\`, and the next starts with one, so that no space at a cut is trimmed.
fn write_in_parts(line: &str, out: &mut impl Write) -> io::Result<()> {
    let mut rest = line;
    let mut start = "";
    while rest.len() > MAX_MESSAGE_BYTES {
        let part = sysknife_base::text::prefix(rest, MAX_MESSAGE_BYTES);
        writeln!(out, "{start}{part}\\")?;
        rest = &rest[part.len()..];
        start = "\\";
    }
    writeln!(out, "{start}{rest}")
}

fn save(path: &Path, position: &Position) -> io::Result<()> {
    let new = path.with_extension("new");
    std::fs::write(&new, serde_json::to_vec(position)?).and_then(|()| std::fs::rename(new, path))
}
