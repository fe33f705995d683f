//! The way to `sysknife models serve`: where it listens, and one line of JSON in each direction.

mod wire;

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use nix::unistd::getuid;

pub use self::wire::{Found, Reply, Request, Sign, Unheard, Wanted};
use crate::Folders;

pub const MAX_LINE_BYTES: u64 = 16 << 20;
/// The server ends at the deadline by itself, with what it has found by then.
const GRACE: Duration = Duration::from_secs(1);

/// Clients start their MCP servers without `XDG_RUNTIME_DIR`, so its usual value is tried as well.
pub fn socket() -> PathBuf {
    let usual = || Some(PathBuf::from(format!("/run/user/{}", getuid()))).filter(|it| it.is_dir());
    let folder = Folders::named_by("XDG_RUNTIME_DIR")
        .or_else(usual)
        .map(|it| it.join("sysknife"));
    folder
        .unwrap_or_else(|| format!("/tmp/sysknife-{}", getuid()).into())
        .join("models.sock")
}

/// In `/tmp`, another user could have made the folder first, and would be sent everything that the agent reads.
pub fn check_folder(socket: &Path) -> io::Result<()> {
    let folder = socket.parent().unwrap_or(socket);
    let found = folder.symlink_metadata()?;
    match found.is_dir() && found.uid() == getuid().as_raw() && found.mode() & 0o077 == 0 {
        true => Ok(()),
        false => Err(io::Error::other(format!(
            "{} is not a folder of this user's alone",
            folder.display()
        ))),
    }
}

/// If there is no reply in time, each tier that was asked is unheard.
pub fn ask(request: &Request, deadline: Duration) -> Reply {
    let line = serde_json::to_string(request).expect("it has no map") + "\n";
    let patience = deadline + GRACE;
    let (sender, receiver) = mpsc::channel();
    // A socket's own time-outs start again with each byte, and none covers connecting.
    let asking =
        std::thread::Builder::new().spawn(move || sender.send(exchange(&line, patience)).is_ok());
    let reply = asking.and_then(|_| {
        receiver
            .recv_timeout(patience)
            .unwrap_or(Err(ErrorKind::TimedOut.into()))
    });
    reply.unwrap_or_else(|error| {
        let cause = match error.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => {
                "`sysknife models serve` is not running".into()
            }
            ErrorKind::TimedOut | ErrorKind::WouldBlock => {
                "`sysknife models serve` did not answer in time".into()
            }
            _ => format!("`sysknife models serve` gave no usable answer: {error}"),
        };
        Reply::without(request, &cause)
    })
}

fn exchange(line: &str, patience: Duration) -> io::Result<Reply> {
    let socket = socket();
    check_folder(&socket)?;
    let mut stream = UnixStream::connect(socket)?;
    stream.set_read_timeout(Some(patience))?;
    stream.set_write_timeout(Some(patience))?;
    stream.write_all(line.as_bytes())?;
    let mut reply = Vec::new();
    BufReader::new(stream.take(MAX_LINE_BYTES)).read_until(b'\n', &mut reply)?;
    serde_json::from_slice(&reply)
        .map_err(|_| io::Error::other("it ended, or is of another version"))
}
