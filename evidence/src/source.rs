//! Where a log's lines come from.

use std::io;
use std::path::{Path, PathBuf};

use sysknife_base::{Refusal, Result};
use sysknife_protocol::{Client, Request, Rows};

const PAGE_BYTES: usize = 1 << 20;

/// A log to read.
pub enum Source<'a> {
    /// A folder of segments, or one exported file.
    Files(PathBuf),
    Daemon(&'a Client),
}

impl Source<'_> {
    /// From the first row to the last that there was at the start, for as long as `visit` returns true.
    pub async fn each_line(&self, mut visit: impl FnMut(&[u8]) -> bool) -> Result<()> {
        let client = match self {
            Self::Files(log) => {
                return sysknife_audit::each_line(log, |line| Ok(visit(line)))
                    .map_err(|error| unreadable(log, &error));
            }
            Self::Daemon(client) => client,
        };
        let mut from = 0;
        let mut end = None;
        loop {
            let Rows {
                lines, next, total, ..
            } = rows(client, from).await?;
            if !lines.iter().all(|line| visit(line.as_bytes()))
                || next >= *end.get_or_insert(total)
                || next <= from
            {
                return Ok(());
            }
            from = next;
        }
    }

    /// Some lines from that row on, and the row after them. No lines at the end.
    pub async fn page(&self, from: u64) -> Result<(Vec<String>, u64)> {
        let log = match self {
            Self::Daemon(client) => {
                return rows(client, from).await.map(|page| (page.lines, page.next));
            }
            Self::Files(log) => log,
        };
        let mut lines = Vec::new();
        let mut bytes = 0;
        let read = sysknife_audit::read_from(log, from, |line| {
            lines.push(String::from_utf8_lossy(line).into_owned());
            bytes += line.len();
            Ok(bytes < PAGE_BYTES)
        });
        let next = lines
            .last()
            .and_then(|line| sysknife_audit::seq_of(line.as_bytes()))
            .map_or(from, |seq| seq + 1);
        read.map(|()| (lines, next))
            .map_err(|error| unreadable(log, &error))
    }
}

async fn rows(client: &Client, from: u64) -> Result<Rows> {
    let page: Rows = client.call(&Request::Rows { from }).await?;
    if !page.is_whole {
        return Err(Refusal::forbidden(
            "this user may not read the whole log",
            "name a copy of the folder `audit`, run this as root, or join the group sysknife-auditors",
        ));
    }
    Ok(page)
}

fn unreadable(log: &Path, error: &io::Error) -> Refusal {
    Refusal::invalid(
        format!("cannot read {}: {error}", log.display()),
        "name a copy of the folder `audit`, or run this as root",
    )
}
