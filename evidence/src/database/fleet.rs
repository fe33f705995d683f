//! Verifying every host's log in the database. Neither a host nor the database is taken at its word.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use futures_util::TryStreamExt;
use jiff::Timestamp;
use serde::Serialize;
use sysknife_audit::{Checkpoint, PublicKey, Standing};
use sysknife_base::Result;

use super::Database;
use super::patience::{TO_READ, within};
use crate::summary::{Change, Summary};
use crate::{Expected, Period, Replay, Status};

/// With the roles that may ship and never have.
const HOSTS: &str = "select host::text, log, key, (select max(c.received) from sysknife.checkpoints c where (c.host, c.log) = (l.host, l.log)), now()
    from (select host, log, key, received from sysknife.logs where not retired
        union all select r.rolname, null, null, null from pg_roles r join pg_auth_members m on m.member = r.oid
        where m.roleid = 'sysknife_shipper'::regrole and r.rolcanlogin and not m.admin_option) l
    order by received";

pub struct Inquiry {
    /// The first keys that the auditor has from elsewhere, by host. Without them, each host's first is believed.
    pub keys: Option<BTreeMap<String, PublicKey>>,
    pub approvers: Option<String>,
    pub silent_after: Duration,
    /// Also gather the transactions of this period.
    pub history: Option<Period>,
}

/// In order, so that the worst is the greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    Intact,
    Silent,
    Gap,
    Broken,
    /// It has signed two different histories.
    Fork,
}

#[derive(Serialize)]
pub struct Fleet {
    pub status: Status,
    pub rows: u64,
    /// The keys were the auditor's own.
    pub is_pinned: bool,
    pub hosts: Vec<HostReport>,
}

#[derive(Serialize)]
pub struct HostReport {
    pub host: String,
    pub status: Condition,
    pub rows: u64,
    pub last_seen: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    #[serde(skip)]
    pub changes: Vec<Change>,
}

struct Stored {
    log: String,
    key: String,
    /// When its last checkpoint came, and how long ago that is by the database's clock.
    seen: Option<(SystemTime, Duration)>,
}

impl Database {
    pub async fn verify(&self, inquiry: &Inquiry) -> Result<Fleet> {
        let mut all: BTreeMap<String, Vec<Stored>> = inquiry
            .keys
            .iter()
            .flatten()
            .map(|(host, _)| (host.clone(), Vec::new()))
            .collect();
        for row in within(TO_READ, self.0.query(HOSTS, &[])).await? {
            let seen = row.get::<_, Option<SystemTime>>(3).map(|at| {
                (
                    at,
                    row.get::<_, SystemTime>(4)
                        .duration_since(at)
                        .unwrap_or_default(),
                )
            });
            let stored = row
                .get::<_, Option<String>>(1)
                .zip(row.get(2))
                .map(|(log, key)| Stored { log, key, seen });
            all.entry(row.get(0)).or_default().extend(stored);
        }
        let mut hosts = Vec::new();
        for (host, logs) in all {
            let mut report = HostReport {
                host,
                status: Condition::Intact,
                rows: 0,
                last_seen: None,
                cause: None,
                changes: Vec::new(),
            };
            self.examine(&mut report, &logs, inquiry).await?;
            hosts.push(report);
        }
        let status = match hosts.iter().map(|host| host.status).max() {
            Some(Condition::Intact) => Status::Intact,
            Some(Condition::Silent) | None => Status::Unverifiable,
            Some(_) => Status::Broken,
        };
        Ok(Fleet {
            status,
            rows: hosts.iter().map(|host| host.rows).sum(),
            is_pinned: inquiry.keys.is_some(),
            hosts,
        })
    }

    /// `logs` are the host's, the oldest first.
    async fn examine(
        &self,
        report: &mut HostReport,
        logs: &[Stored],
        inquiry: &Inquiry,
    ) -> Result<()> {
        let seen = logs.iter().filter_map(|stored| stored.seen).max();
        report.last_seen = seen.and_then(|seen| Timestamp::try_from(seen.0).ok());
        match seen {
            Some((_, ago)) if ago <= inquiry.silent_after => {}
            Some((_, ago)) => report.find(
                Condition::Silent,
                format!(
                    "its last checkpoint came {} minutes ago",
                    ago.as_secs() / 60
                ),
            ),
            None => report.find(Condition::Silent, "it has never sent a checkpoint".into()),
        }
        let Some(first) = logs.first() else {
            return Ok(());
        };
        let key = inquiry.keys.as_ref().map_or_else(
            || PublicKey::from_pem(&first.key).ok(),
            |keys| keys.get(&report.host).cloned(),
        );
        let Some(key) = key else {
            report.find(Condition::Broken, "there is no key for it".into());
            return Ok(());
        };
        let log = key.log_id();
        if let Some(other) = logs.iter().find(|stored| stored.log != log) {
            report.find(
                Condition::Fork,
                format!("it has sent a log under another key, {}", other.log),
            );
        }

        // These are read first: one that came later could be ahead of the rows.
        let notes = "select distinct note from sysknife.checkpoints where host = $1 and log = $2";
        let notes = within(TO_READ, self.0.query(notes, &[&report.host, &log])).await?;
        let opened = notes.iter().map(|row| Checkpoint::open(row.get(0), &key));
        let checkpoints = opened
            .filter_map(|opened| {
                opened
                    .map_err(|error| {
                        report.find(Condition::Broken, format!("of one checkpoint, {error}"))
                    })
                    .ok()
            })
            .collect();
        let mut replay = Replay::new(Expected {
            key,
            checkpoints,
            approvers: inquiry.approvers.clone(),
            is_partial: false,
        });
        let mut summary = inquiry.history.map(Summary::new);
        let lines = "select line from sysknife.rows where host = $1 and log = $2 order by seq";
        let rows = within(TO_READ, self.0.query_raw(lines, [&report.host, &log])).await?;
        let mut rows = std::pin::pin!(rows);
        while let Some(row) = within(TO_READ, rows.try_next()).await? {
            replay.push(row.get::<_, &str>(0).as_bytes(), &mut |row| {
                summary.as_mut().map_or((), |summary| summary.observe(row))
            });
        }
        let verdict = replay.finish();
        report.changes = summary
            .map(|mut summary| summary.take_changes(verdict.first_bad_seq))
            .unwrap_or_default();
        report.rows = verdict.rows;
        if verdict.status == Status::Broken
            && let Some(cause) = verdict.cause
        {
            let is_gap = verdict.is_gap || verdict.checkpoint == Some(Standing::Cut);
            report.find(
                if verdict.is_fork {
                    Condition::Fork
                } else if is_gap {
                    Condition::Gap
                } else {
                    Condition::Broken
                },
                cause,
            );
        }
        Ok(())
    }
}

impl HostReport {
    fn find(&mut self, condition: Condition, cause: String) {
        if condition > self.status {
            self.status = condition;
            self.cause = Some(cause);
        }
    }
}
