//! The user's socket: a thread for each request, so that a slow one holds up no other.

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use sysknife_base::{Refusal, Result};
use sysknife_models_protocol::{MAX_LINE_BYTES, Reply, Request, check_folder, socket};

use crate::tiers::Tiers;

const MAX_REQUESTS: usize = 256;
const ACCEPT_PAUSE: Duration = Duration::from_millis(10);
const TIMEOUT: Duration = Duration::from_secs(10);

pub struct Server {
    socket: PathBuf,
    _lock: File,
}

impl Server {
    /// Before the models are loaded, so that a second server fails at once.
    pub fn reserve() -> Result<Self> {
        let socket = socket();
        let lock = open_folder(&socket).map_err(|error| unusable(&socket, &error))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self {
                socket,
                _lock: lock,
            }),
            Err(_) => Err(Refusal::unavailable(
                "`sysknife models serve` is running already",
                "stop that one first; it reads the policy only when it starts",
            )),
        }
    }

    pub fn serve(self, tiers: &Tiers, announce: impl FnOnce(&Path)) -> Result<()> {
        let _ = fs::remove_file(&self.socket);
        let listener =
            UnixListener::bind(&self.socket).map_err(|error| unusable(&self.socket, &error))?;
        announce(&self.socket);
        let open = AtomicUsize::new(0);
        std::thread::scope(|scope| {
            loop {
                // Past the limit, a request waits in the kernel's queue until its sender gives up.
                if open.load(Ordering::Relaxed) >= MAX_REQUESTS {
                    std::thread::sleep(ACCEPT_PAUSE);
                    continue;
                }
                let Ok((stream, _)) = listener.accept() else {
                    std::thread::sleep(ACCEPT_PAUSE);
                    continue;
                };
                open.fetch_add(1, Ordering::Relaxed);
                let open = &open;
                scope.spawn(move || {
                    let _ = answer(&stream, tiers);
                    open.fetch_sub(1, Ordering::Relaxed);
                });
            }
        })
    }
}

/// Opens the socket's folder, and makes it first if need be.
fn open_folder(socket: &Path) -> io::Result<File> {
    let folder = socket.parent().expect("it is in a folder");
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    check_folder(socket)?;
    File::open(folder)
}

fn answer(mut stream: &UnixStream, tiers: &Tiers) -> io::Result<()> {
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.set_write_timeout(Some(TIMEOUT))?;
    let mut line = Vec::new();
    BufReader::new(stream.take(MAX_LINE_BYTES)).read_until(b'\n', &mut line)?;
    let reply: Reply = tiers.answer(&serde_json::from_slice::<Request>(&line)?);
    stream.write_all((serde_json::to_string(&reply)? + "\n").as_bytes())
}

fn unusable(socket: &Path, error: &io::Error) -> Refusal {
    Refusal::unavailable(
        format!("cannot listen at {}: {error}", socket.display()),
        "set XDG_RUNTIME_DIR to a short path of your own, here and for your clients",
    )
}
