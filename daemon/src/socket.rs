//! The listening socket: systemd's, or one of our own.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, PermissionsExt, chown};
use std::os::unix::net::UnixListener;
use std::path::Path;

use nix::sys::stat::{Mode, umask};
use nix::unistd::Group;
use sysknife_base::{Refusal, Result};

use crate::config::Config;

/// None unless systemd has passed one. Call this before starting threads: it changes the environment.
pub fn from_systemd() -> Result<Option<UnixListener>> {
    listenfd::ListenFd::from_env()
        .take_unix_listener(0)
        .map_err(|error| {
            Refusal::unavailable(
                format!("cannot use the socket that systemd has passed: {error}"),
                "sysknifed.socket must have one ListenStream, with a path",
            )
        })
}

/// Call this before starting threads: it changes the umask.
pub fn listen(config: &Config) -> Result<UnixListener> {
    bind(config).map_err(|error| {
        Refusal::unavailable(
            format!("cannot listen on {}: {error}", config.socket.display()),
            "run sysknifed as root, or set `socket` to a free path that it may create",
        )
    })
}

fn bind(config: &Config) -> io::Result<UnixListener> {
    let path = &config.socket;
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let is_socket = path
        .symlink_metadata()
        .is_ok_and(|found| found.file_type().is_socket());
    if is_socket && is_stale(path)? {
        fs::remove_file(path)?;
    }
    let usual = umask(Mode::from_bits_truncate(0o117));
    let listener = UnixListener::bind(path);
    umask(usual);
    let listener = listener?;

    let group = Group::from_name(&config.socket_group)?
        .ok_or_else(|| io::Error::other("there is no such group"));
    if let Err(error) = group.and_then(|group| chown(path, None, Some(group.gid.as_raw()))) {
        tracing::warn!(
            "only this user and root can connect: cannot give the socket to {}: {error}",
            config.socket_group
        );
    }
    // A default ACL on the folder overrides the umask.
    fs::set_permissions(path, Permissions::from_mode(0o660))?;
    Ok(listener)
}

/// Whether nobody listens on `socket`. The standard library's `connect` would wait for a listener whose queue is full.
fn is_stale(socket: &Path) -> io::Result<bool> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()?;
    let connected = runtime.block_on(tokio::net::UnixStream::connect(socket));
    Ok(connected.is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused))
}
