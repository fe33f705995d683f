//! The log, as far as one caller may read it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde::de::IgnoredAny;
use sysknife_audit::Row;
use sysknife_base::{Refusal, Result};
use sysknife_protocol::{Person, Rows, TxnId, Verified};

use super::Handler;

/// Of the log, for one answer.
const PAGE_BYTES: usize = 1 << 20;
/// Verifying reads the whole log, and any caller may ask for it.
const VERIFIED_FOR: Duration = Duration::from_secs(30);

/// Whom and what an event is about.
#[derive(Deserialize)]
struct Concerned {
    by: Option<Person>,
    txn: Option<TxnId>,
}

impl Handler {
    /// Auditors get every row. Others get their own, and those of the transactions that they may see.
    pub(super) fn rows(&self, from: u64) -> Result<Rows> {
        let is_whole = self.caller.is_auditor(&self.daemon.config);
        let mut log = self.daemon.log();
        let total = log.rows();
        // A row that is copied elsewhere and then lost in a power cut would look like a rewritten log.
        if is_whole && from < total {
            log.sync();
        }
        drop(log);
        let mut rows = Rows {
            lines: Vec::new(),
            next: from.min(total),
            total,
            is_whole,
        };
        let mut bytes = 0;
        let mut visible = BTreeMap::new();
        if from >= total {
            return Ok(rows);
        }
        let read = sysknife_audit::read_from(&self.daemon.store.log_folder(), from, |line| {
            let row = Row::<Concerned>::of(line)
                .ok_or_else(|| std::io::Error::other(format!("row {} is damaged", rows.next)))?;
            let Concerned { by, txn } = row.event;
            let is_own = by.is_some_and(|person| self.caller.owns(person.uid, person.confined));
            let mut is_visible = |txn: TxnId| {
                *visible
                    .entry(txn)
                    .or_insert_with_key(|txn| self.view(txn).is_ok())
            };
            if is_whole || is_own || txn.is_some_and(&mut is_visible) {
                rows.lines.push(String::from_utf8_lossy(line).into());
            }
            rows.next = row.seq + 1;
            bytes += line.len();
            Ok(bytes < PAGE_BYTES && rows.next < total)
        });
        read.map_err(unreadable)?;
        Ok(rows)
    }

    pub(super) fn checkpoint(&self) -> Result<String> {
        Ok(self.daemon.log().checkpoint()?)
    }

    pub(super) fn rotate_key(&self) -> Result<()> {
        self.require_root()?;
        Ok(self.daemon.log().rotate_key(&self.caller.person)?)
    }

    pub(super) fn archive(&self, first_kept: u64) -> Result<()> {
        self.require_root()?;
        Ok(self.daemon.log().archive(first_kept, &self.caller.person)?)
    }

    fn require_root(&self) -> Result<()> {
        if self.caller.is_privileged() {
            return Ok(());
        }
        Err(Refusal::forbidden(
            "only root may change the log's key or its segments",
            "run it with sudo",
        ))
    }

    pub(super) fn verify(&self) -> Result<Verified> {
        let mut last = self.daemon.verified.lock().expect("a panic aborts");
        if let Some((verified, at)) = last.as_ref()
            && at.elapsed() < VERIFIED_FOR
        {
            return Ok(verified.clone());
        }
        let key = self.daemon.log().first_key().clone();
        let report =
            sysknife_audit::verify::<IgnoredAny>(&self.daemon.store.log_folder(), &key, |_| Ok(()))
                .map_err(unreadable)?;
        let verified = Verified {
            rows: report.rows,
            damage: report.damage.map(|damage| damage.to_string()),
        };
        *last = Some((verified.clone(), Instant::now()));
        Ok(verified)
    }
}

fn unreadable(error: std::io::Error) -> Refusal {
    Refusal::unavailable(
        format!("the log cannot be read: {error}"),
        "root can run `sysknife doctor` to find the damage",
    )
}
