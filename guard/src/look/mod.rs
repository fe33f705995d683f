//! What the hook finds out by looking at this machine. `check` and the proxy go by names alone: the one must give the
//! same answer anywhere, and the other's server may run on another machine.

pub mod edits;
pub mod processes;
pub mod secrets;

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// None unless it is an ordinary text file of at most 1 MiB.
pub fn text_of(path: &Path) -> Option<String> {
    // Opening a named pipe would otherwise wait for a writer.
    let mut options = File::options();
    options.read(true).custom_flags(nix::libc::O_NONBLOCK);
    let mut file = options.open(path).ok()?;
    let found = file.metadata().ok()?;
    if !found.is_file() || found.len() > MAX_FILE_BYTES {
        return None;
    }
    let mut text = String::new();
    file.read_to_string(&mut text).ok()?;
    Some(text)
}

/// False also where that cannot be found out, as behind a folder that only root may enter.
pub fn is_missing(path: &Path) -> bool {
    let found = path.symlink_metadata();
    found.is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
}
