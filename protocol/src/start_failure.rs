//! The note that a daemon leaves beside its socket when it cannot start.
//!
//! Each connection makes systemd start the daemon again. A client that finds the note reports it and does not connect,
//! so that one which polls cannot cause a loop.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sysknife_base::Refusal;

/// After this a client tries again, since a cause such as a missing disk can go away by itself.
const BELIEVED_FOR: Duration = Duration::from_secs(60);

/// Where the note for `socket` is. It holds a [`Refusal`] as JSON.
pub fn path(socket: &Path) -> PathBuf {
    let mut path = socket.as_os_str().to_owned();
    path.push(".failed");
    path.into()
}

/// Why the daemon of `socket` could not start, if that was within the last minute.
pub(crate) fn recent(socket: &Path) -> Option<Refusal> {
    let path = path(socket);
    let note = path.symlink_metadata().ok()?;
    let socket = socket.metadata().ok()?;
    // In a shared folder, anyone could have put a file there.
    let is_the_daemons = note.is_file() && note.uid() == socket.uid();
    let written = note.modified().ok()?;
    let is_current = written >= socket.modified().ok()? && written.elapsed().ok()? < BELIEVED_FOR;
    if !is_the_daemons || !is_current {
        return None;
    }
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}
