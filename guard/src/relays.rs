//! Which of a client's MCP servers sysknife inspects already. Its hook leaves those alone, so that nobody is asked twice.
//!
//! A running relay keeps a lock on a file that is named after its parent process and its server.

use std::fs::{self, File};
use std::os::unix::process::parent_id;
use std::time::Duration;

use crate::{Folders, private};

/// A hook is started through a shell, and sometimes a launcher as well.
const MAX_ANCESTORS: usize = 3;
const TIME_TO_LOCK: Duration = Duration::from_secs(60);

/// It lasts for as long as the value does. Failing is harmless: the hook then inspects as well.
pub fn announce(folders: &Folders, server: &str) -> Option<File> {
    let folder = folders.state.join("relays");
    private::make_folder(&folder).ok()?;
    for entry in fs::read_dir(&folder).ok()?.flatten() {
        // A client starts all its servers at once, so a new file may be one that another is about to lock.
        let changed = entry.metadata().and_then(|file| file.modified());
        let is_old = changed.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > TIME_TO_LOCK));
        if is_old && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok()) {
            let _ = fs::remove_file(entry.path());
        }
    }
    let file = File::create(folder.join(file_name(parent_id(), server))).ok()?;
    file.try_lock_shared().ok()?;
    Some(file)
}

/// Only a child of the hook's own client counts: another client may have an unwrapped server of that name.
pub fn is_running(folders: &Folders, server: &str) -> bool {
    let parent_of = |process: &u32| {
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        status
            .lines()
            .find_map(|line| line.strip_prefix("PPid:"))?
            .trim()
            .parse()
            .ok()
    };
    let is_locked = |process| {
        let file = File::open(
            folders
                .state
                .join("relays")
                .join(file_name(process, server)),
        );
        file.is_ok_and(|file| matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)))
    };
    std::iter::successors(Some(parent_id()), parent_of)
        .take(MAX_ANCESTORS)
        .filter(|process| *process > 1)
        .any(is_locked)
}

/// Clients replace a name's punctuation, each in its own way.
fn file_name(parent: u32, server: &str) -> String {
    let name: String = server
        .chars()
        .take(100)
        .map(|character| {
            if character.is_ascii_alphanumeric() {
                character
            } else {
                '_'
            }
        })
        .collect();
    format!("{parent}-{name}")
}
