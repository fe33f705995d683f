//! Reading the daemon's log through its socket. The rows that this user may see are kept in nameless files.

use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Duration;

use serde::de::IgnoredAny;
use sysknife_base::{Code, Refusal, Result};
use sysknife_protocol::{Request, Rows, Verified};

use crate::store::{Health, Log, Segment, Status, Summary};
use crate::{Dashboard, Shared};

const POLL: Duration = Duration::from_millis(250);
const WHILE_DOWN: Duration = Duration::from_secs(2);
/// The daemon logs each refusal.
const WHILE_REFUSED: Duration = Duration::from_secs(600);
const BETWEEN_VERIFICATIONS: Duration = Duration::from_secs(30);
const FIRST_ROWS: u64 = 50_000;
const FILE_BYTES: u64 = 8 << 20;
const MAX_FILES: usize = 4;
const DAEMON: usize = Log::Daemon as usize;

#[derive(Default)]
struct Follower {
    /// None until the log's length is known.
    next: Option<u64>,
    written: u64,
}

/// Why the log cannot be followed.
enum Trouble {
    /// The daemon is not there, or is stuck.
    NoAnswer(Refusal),
    Refused(Refusal),
}

/// Gives the first rows a moment to arrive.
pub async fn start(dashboard: &Shared) {
    let dashboard = Arc::clone(dashboard);
    let (caught_up, waiting) = tokio::sync::oneshot::channel::<()>();
    tokio::spawn(async move {
        let mut follower = Follower::default();
        let mut caught_up = Some(caught_up);
        let mut verifier = None;
        loop {
            let outcome = follower.catch_up(&dashboard).await;
            caught_up.take();
            let Err(trouble) = outcome else {
                verifier.get_or_insert_with(|| tokio::spawn(verify(Arc::clone(&dashboard))));
                tokio::time::sleep(POLL).await;
                continue;
            };
            if let Some(task) = verifier.take() {
                task.abort();
            }
            let pause = report(&dashboard, trouble).await;
            tokio::time::sleep(pause).await;
        }
    });
    let _ = tokio::time::timeout(POLL, waiting).await;
}

/// Shows the trouble, and returns how long to wait before asking again.
async fn report(dashboard: &Dashboard, trouble: Trouble) -> Duration {
    let (refusal, status, pause) = match trouble {
        Trouble::NoAnswer(refusal) if refusal.code == Code::Unavailable => {
            (refusal, Status::Absent, WHILE_DOWN)
        }
        Trouble::NoAnswer(refusal) => (refusal, Status::Absent, BETWEEN_VERIFICATIONS),
        Trouble::Refused(refusal) if refusal.code != Code::Unavailable => {
            (refusal, Status::Absent, WHILE_REFUSED)
        }
        // A daemon that cannot start refuses everything, which says nothing about its log.
        Trouble::Refused(refusal) => {
            match dashboard.daemon.call::<IgnoredAny>(&Request::Status).await {
                Ok(_) => (refusal, Status::Broken, BETWEEN_VERIFICATIONS),
                Err(_) => (refusal, Status::Absent, WHILE_DOWN),
            }
        }
    };
    dashboard.report(
        Log::Daemon,
        Health {
            status,
            rows: 0,
            cause: Some(format!("{refusal}; {}", refusal.hint)),
        },
    );
    pause
}

async fn verify(dashboard: Shared) {
    while let Ok(Verified { rows, damage }) = dashboard.daemon.call(&Request::Verify).await {
        dashboard.report(Log::Daemon, Health::of(rows, damage));
        tokio::time::sleep(BETWEEN_VERIFICATIONS).await;
    }
}

impl Follower {
    async fn catch_up(&mut self, dashboard: &Dashboard) -> Result<(), Trouble> {
        loop {
            let request = Request::Rows {
                from: self.next.unwrap_or(u64::MAX),
            };
            let answer = dashboard
                .daemon
                .try_call(&request)
                .await
                .map_err(Trouble::NoAnswer)?;
            let Rows {
                lines, next, total, ..
            } = answer.map_err(Trouble::Refused)?;
            match self.next {
                Some(from) if from <= total => {
                    self.keep(dashboard, &lines).map_err(|error| {
                        let cause = format!("its rows cannot be kept in a temporary file: {error}");
                        Trouble::Refused(Refusal::invalid(cause, "set TMPDIR"))
                    })?;
                    self.next = Some(next);
                    if next == total || next == from {
                        return Ok(());
                    }
                }
                // The log has been replaced.
                Some(_) => {
                    self.next = None;
                    dashboard.update(|store| store.forget(Log::Daemon));
                }
                None => self.next = Some(total.saturating_sub(FIRST_ROWS)),
            }
        }
    }

    fn keep(&mut self, dashboard: &Dashboard, lines: &[String]) -> io::Result<()> {
        if lines.is_empty() {
            return Ok(());
        }
        let latest = dashboard.store().segments[DAEMON]
            .last()
            .map(|segment| Arc::clone(&segment.file));
        let (file, is_new) = match latest {
            Some(file) if self.written < FILE_BYTES => (file, false),
            _ => (Arc::new(tempfile::tempfile()?), true),
        };
        if is_new {
            self.written = 0;
        }
        let mut summaries = Vec::new();
        for line in lines {
            file.write_all_at(line.as_bytes(), self.written)?;
            summaries.extend(Summary::of(line.as_bytes(), self.written));
            self.written += line.len() as u64;
        }
        dashboard.update(|store| {
            let segments = &mut store.segments[DAEMON];
            if is_new {
                segments.push(Segment {
                    file,
                    first_seq: self.next.unwrap_or(0),
                    entries: Vec::new(),
                });
            }
            segments.drain(..segments.len().saturating_sub(MAX_FILES));
            let last = segments.len() - 1;
            store.add(Log::Daemon, last, summaries);
        });
        Ok(())
    }
}
