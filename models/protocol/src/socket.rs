//! Where the model server listens.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use nix::unistd::getuid;

/// The path of this user's socket.
pub fn socket() -> PathBuf {
    let folder = match runtime_folder() {
        Some(runtime) => runtime.join("sysknife"),
        None => format!("/tmp/sysknife-{}", getuid()).into(),
    };
    folder.join("models.sock")
}

/// Clients start their MCP servers without `XDG_RUNTIME_DIR`, so its usual value is tried as well.
fn runtime_folder() -> Option<PathBuf> {
    let named = env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
    if named.as_deref().is_some_and(Path::is_absolute) {
        return named;
    }
    let usual = PathBuf::from(format!("/run/user/{}", getuid()));
    usual.is_dir().then_some(usual)
}

/// Fails unless the folder of `socket` belongs to this user alone.
///
/// In `/tmp`, another user could have made the folder first, and would be sent everything that the
/// agent reads.
pub fn check_folder(socket: &Path) -> io::Result<()> {
    let folder = socket.parent().unwrap_or(socket);
    let found = folder.symlink_metadata()?;
    if found.is_dir() && found.uid() == getuid().as_raw() && found.mode() & 0o077 == 0 {
        return Ok(());
    }
    Err(io::Error::other(format!(
        "{} is not a folder of this user's alone",
        folder.display()
    )))
}
