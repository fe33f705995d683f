//! A change on trial: applied, and reverted unless a person confirms it. The worker keeps the time, not the daemon.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sysknife_base::Refusal;
use sysknife_protocol::Moment;

use crate::clock;
use crate::store::Folder;

const TRIAL: &str = "trial.json";
const VERDICT: &str = "verdict";
const KEEP: &str = "keep";
const REVERT: &str = "revert";

#[derive(Serialize, Deserialize)]
pub struct Trial {
    pub since: Moment,
    pub until: Timestamp,
}

/// What becomes of a change on trial.
#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Keep,
    Revert,
}

/// Why a change on trial must be reverted.
#[derive(Debug, thiserror::Error)]
pub enum NotKept {
    /// The trial could not be put on disk, so nobody could have confirmed it.
    #[error(transparent)]
    NotRecorded(Refusal),
    #[error("it was not kept")]
    Rejected,
    #[error("nobody confirmed it within {seconds} s")]
    TimedOut { seconds: u32 },
    #[error("it was interrupted before anyone confirmed it")]
    Interrupted,
}

pub fn of(folder: &Folder) -> Option<Trial> {
    folder.load(TRIAL).ok()
}

/// None while the trial is open.
pub fn verdict(folder: &Folder) -> Option<Verdict> {
    let target = fs::read_link(folder.path(VERDICT)).ok()?;
    if target.as_os_str() == KEEP {
        Some(Verdict::Keep)
    } else {
        Some(Verdict::Revert)
    }
}

/// Gives the verdict `wanted`, unless there is one already, and returns the one that stands.
///
/// A link is made together with its content or not at all, so a confirmation and the timer cannot both win.
pub fn decide(folder: &Folder, wanted: Verdict) -> Verdict {
    let target = match wanted {
        Verdict::Keep => KEEP,
        Verdict::Revert => REVERT,
    };
    let linked = folder.with_room(|| symlink(target, folder.path(VERDICT)));
    if linked.is_ok() {
        let _ = File::open(&folder.0).and_then(|folder| folder.sync_all());
    }
    verdict(folder).unwrap_or(Verdict::Revert)
}

/// Opens the trial, and waits up to `seconds` for a person to keep the change.
pub fn await_confirmation(folder: &Folder, seconds: u32) -> Result<(), NotKept> {
    let since = clock::now();
    let start = Instant::now();
    let time = Duration::from_secs(seconds.into());
    let until = since.wall.checked_add(time).unwrap_or(since.wall);
    folder
        .save(TRIAL, &Trial { since, until })
        .map_err(NotKept::NotRecorded)?;
    while start.elapsed() < time {
        match verdict(folder) {
            Some(Verdict::Keep) => return Ok(()),
            Some(Verdict::Revert) => return Err(NotKept::Rejected),
            None => std::thread::sleep(Duration::from_millis(50)),
        }
    }
    match decide(folder, Verdict::Revert) {
        Verdict::Keep => Ok(()),
        Verdict::Revert => Err(NotKept::TimedOut { seconds }),
    }
}
