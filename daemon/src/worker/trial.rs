//! A change on trial: applied, and reverted unless a person confirms it. The worker keeps the time, not the daemon.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sysknife_protocol::Moment;

use crate::clock;
use crate::store::Folder;

const TRIAL: &str = "trial.json";
const VERDICT: &str = "verdict";
const KEEP: &str = "keep";

#[derive(Serialize, Deserialize)]
pub struct Trial {
    pub since: Moment,
    pub until: Timestamp,
}

pub fn of(folder: &Folder) -> Option<Trial> {
    folder.load(TRIAL).ok()
}

/// Whether the change is kept; None while that is open.
pub fn verdict(folder: &Folder) -> Option<bool> {
    fs::read_link(folder.path(VERDICT))
        .ok()
        .map(|verdict| verdict.as_os_str() == KEEP)
}

/// Settles it, unless it is settled already, and returns whether the change is kept.
///
/// A link is made together with its content or not at all, so a confirmation and the timer cannot both win.
pub fn decide(folder: &Folder, keep: bool) -> bool {
    if folder
        .with_room(|| symlink(if keep { KEEP } else { "revert" }, folder.path(VERDICT)))
        .is_ok()
    {
        let _ = File::open(&folder.0).and_then(|folder| folder.sync_all());
    }
    verdict(folder) == Some(true)
}

/// Waits for the verdict; if there is none in time, says why the change must go.
pub fn hold(folder: &Folder, seconds: u32) -> Result<(), String> {
    let since = clock::now();
    let start = Instant::now();
    let time = Duration::from_secs(seconds.into());
    let until = since.wall.checked_add(time).unwrap_or(since.wall);
    folder
        .save(TRIAL, &Trial { since, until })
        .map_err(|refusal| refusal.error)?;
    while start.elapsed() < time {
        match verdict(folder) {
            Some(true) => return Ok(()),
            Some(false) => return Err("it was not kept".into()),
            None => std::thread::sleep(Duration::from_millis(50)),
        }
    }
    if decide(folder, false) {
        Ok(())
    } else {
        Err(format!("nobody confirmed it within {seconds} s"))
    }
}
