//! Noting and restoring the places of records in /etc/passwd and its like, for which shadow has no command.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::time::{Duration, Instant};

use rustix::fs::{FlockOperation, fcntl_lock};
use sysknife_base::{Refusal, Result};
use sysknife_catalogue::step::Run;
use sysknife_catalogue::step::account_order::Places;
use sysknife_catalogue::{Bytes, Node};

use super::step_log::Entry;
use super::{POLL, Worker};
use crate::host::files::{self, Place, Provenance};

/// Every program that changes these files locks this one first, through lckpwdf(3).
const LOCK: &str = "/etc/.pwd.lock";
/// As long as lckpwdf(3) waits.
const PATIENCE: Duration = Duration::from_secs(15);

/// `step` with the present places of what it takes away, if it takes anything.
pub(super) fn with_places(mut step: Run) -> Result<Run> {
    if let Some(departure) = step.extra.departure.clone() {
        for file in departure.files() {
            let node = files::load(file).map_err(|error| failed(file, &error))?;
            let places = departure.places_in(file, node.content());
            step.extra.account_places.push(places);
        }
    }
    Ok(step)
}

impl Worker<'_> {
    pub(super) fn restore_places(&mut self, step: &Run) -> Result<()> {
        for places in step.places_to_restore() {
            self.reorder(places)
                .map_err(|error| failed(&places.file, &error))?;
        }
        Ok(())
    }

    fn reorder(&mut self, places: &Places) -> io::Result<()> {
        let _lock = lock()?;
        let place = Place::open(&places.file)?;
        let before = place.load()?;
        let Node::File { content, meta } = &before else {
            return Ok(());
        };
        let after = Node::File {
            content: Bytes(places.restored(&content.0).into()),
            meta: meta.clone(),
        };
        if after == before {
            return Ok(());
        }
        let scratch = files::temporary_name();
        self.step_log
            .note(Entry::Scratch(files::beside(&places.file, &scratch)));
        self.acted = true;
        place.put(&before, &after, Provenance::Edited, &scratch)
    }
}

/// Closing the file releases it.
fn lock() -> io::Result<File> {
    let mut options = File::options();
    let file = options.append(true).create(true).mode(0o600).open(LOCK)?;
    let deadline = Instant::now() + PATIENCE;
    while let Err(error) = fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
        if Instant::now() >= deadline {
            return Err(io::Error::other(format!(
                "{LOCK} cannot be locked: {error}"
            )));
        }
        std::thread::sleep(POLL);
    }
    Ok(file)
}

fn failed(file: &str, error: &io::Error) -> Refusal {
    Refusal::invalid(
        format!("the order of {file} cannot be kept: {error}"),
        "look for another program that is changing accounts, such as vipw, and try again",
    )
}
