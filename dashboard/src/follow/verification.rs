//! Whether the journal verifies.

use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use serde::de::IgnoredAny;
use sysknife_audit::PublicKey;

use crate::Dashboard;
use crate::store::{Health, Log, Status};

const POLL: Duration = Duration::from_millis(500);
/// A long journal is verified so much less often, to keep this a small part of a core.
const REST_FACTOR: u32 = 30;

/// Verifies all of it again whenever a file has changed.
pub fn watch(dashboard: &Dashboard) -> ! {
    let state = &dashboard.guard.folders.state;
    let mut verified = None;
    loop {
        let files = Some(stamps(state));
        let started = Instant::now();
        if files != verified && !dashboard.store().is_loading {
            let health = verify(state);
            // A row that was being written looks like damage.
            if health.status != Status::Broken
                || files == Some(stamps(state))
                || verify(state) == health
            {
                dashboard.report(Log::Journal, health);
                verified = files;
            }
        }
        std::thread::sleep(POLL.max(REST_FACTOR * started.elapsed()));
    }
}

fn stamps(state: &Path) -> Vec<Option<(u64, SystemTime)>> {
    let files = sysknife_audit::segments(&state.join("audit"))
        .unwrap_or_default()
        .into_iter()
        .chain([state.join("audit.pub")]);
    files
        .map(|path| {
            path.metadata()
                .and_then(|metadata| Ok((metadata.len(), metadata.modified()?)))
                .ok()
        })
        .collect()
}

fn verify(state: &Path) -> Health {
    let log = state.join("audit");
    if !log.exists() || sysknife_audit::segments(&log).is_ok_and(|segments| segments.is_empty()) {
        return Health {
            status: Status::Absent,
            rows: 0,
            cause: Some("no hook or proxy has run yet".into()),
        };
    }
    let key = std::fs::read_to_string(state.join("audit.pub"))
        .and_then(|pem| PublicKey::from_pem(&pem).map_err(std::io::Error::other));
    match key.and_then(|key| sysknife_audit::verify::<IgnoredAny>(&log, &key, |_| Ok(()))) {
        Ok(report) => Health::of(report.rows, report.damage.map(|damage| damage.to_string())),
        Err(error) => Health::of(
            0,
            Some(format!("it, or its key audit.pub, cannot be read: {error}")),
        ),
    }
}

impl Health {
    pub(super) fn of(rows: u64, damage: Option<String>) -> Self {
        Self {
            status: if damage.is_some() {
                Status::Broken
            } else {
                Status::Intact
            },
            rows,
            cause: damage,
        }
    }
}
