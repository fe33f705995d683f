//! The locks on the journal's and the flow history's folders. No wait for one is endless, and its error names the holder.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use nix::sys::stat::{major, minor};
use sysknife_base::{Refusal, Result};
use sysknife_protocol::process::Process;

use crate::{private, waiting};

/// A holder that is not stuck needs microseconds, or as long as the disk takes to sync.
const PATIENCE: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_micros(50);
const MAX_PAUSE: Duration = Duration::from_millis(10);
/// One call can need a lock several times, and others queue behind it. They must not each wait anew.
const FAILURE_STANDS: Duration = Duration::from_secs(1);

static LAST_FAILURE: Mutex<Option<Failure>> = Mutex::new(None);

struct Failure {
    folder: PathBuf,
    at: Instant,
    refusal: Refusal,
}

/// Locks `folder` for as long as the file is open, and makes it if need be.
pub(crate) fn take(folder: &Path) -> Result<File> {
    waiting::require_may_wait()?;
    let unusable = |error| private::unusable(folder, error);
    let file = open(folder).map_err(unusable)?;
    if take_within(&file, Duration::ZERO).map_err(unusable)? {
        return Ok(file);
    }
    if let Some(refusal) = standing_failure(folder) {
        return Err(refusal);
    }
    if take_within(&file, PATIENCE).map_err(unusable)? {
        return Ok(file);
    }
    let refusal = still_locked(folder);
    let failure = Failure {
        folder: folder.into(),
        at: Instant::now(),
        refusal: refusal.clone(),
    };
    *LAST_FAILURE.lock().expect("a panic ends the process") = Some(failure);
    Err(refusal)
}

/// Opens `folder` without locking it, and makes it if need be.
pub(crate) fn open(folder: &Path) -> io::Result<File> {
    if let Ok(file) = File::open(folder) {
        return Ok(file);
    }
    private::make_folder(folder)?;
    File::open(folder)
}

/// False if another holds the lock throughout. It tries again and again, since `flock` has no time limit.
pub(crate) fn take_within(file: &File, patience: Duration) -> io::Result<bool> {
    let mut deadline = None;
    let mut pause = FIRST_PAUSE;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(true),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) => {}
        }
        let now = Instant::now();
        if now >= *deadline.get_or_insert(now + patience) {
            return Ok(false);
        }
        std::thread::sleep(pause);
        pause = MAX_PAUSE.min(2 * pause);
    }
}

fn standing_failure(folder: &Path) -> Option<Refusal> {
    let last = LAST_FAILURE.lock().expect("a panic ends the process");
    let failure = last.as_ref()?;
    let stands = failure.folder == folder && failure.at.elapsed() < FAILURE_STANDS;
    stands.then(|| failure.refusal.clone())
}

fn still_locked(folder: &Path) -> Refusal {
    let locked = format!(
        "{} is still locked after {} s",
        folder.display(),
        PATIENCE.as_secs()
    );
    let Some(holder) = listed_holder(folder).or_else(|| holder_by_descriptor(folder)) else {
        return Refusal::unavailable(
            format!("{locked}, by a process that cannot be seen from here"),
            "a person must end it; `sudo lslocks` outside any container names it",
        );
    };
    let pid = holder.pid;
    let hint = if holder.is_stopped() {
        format!(
            "a person must continue it with `kill -CONT {pid}`, or end it with `kill -KILL {pid}`"
        )
    } else {
        format!("try again; if it stays locked, a person must end that process with `kill {pid}`")
    };
    Refusal::unavailable(format!("{locked}, by {holder}"), hint)
}

/// The kernel's list has the locks of all users.
fn listed_holder(folder: &Path) -> Option<Process> {
    let found = folder.metadata().ok()?;
    let wanted = format!(
        "{:02x}:{:02x}:{}",
        major(found.dev()),
        minor(found.dev()),
        found.ino()
    );
    for line in fs::read_to_string("/proc/locks").ok()?.lines() {
        // A process that only waits has `->` before the kind.
        let fields: Vec<_> = line.split_whitespace().collect();
        if let [_, "FLOCK", _, _, pid, file, ..] = fields[..]
            && file == wanted
        {
            return Process::of(pid.parse().ok()?);
        }
    }
    None
}

/// That list is no help if the process that took the lock has left it to a child, or on btrfs and overlayfs, where it
/// names another device than `stat` does.
fn holder_by_descriptor(folder: &Path) -> Option<Process> {
    let folder = folder.canonicalize().ok()?;
    Process::all().find(|process| {
        process
            .notes_on(&folder)
            .iter()
            .any(|note| note.contains("FLOCK"))
    })
}
