//! A relay in front of an MCP server: message → task → score → (hold → person) → journal → server.
//!
//! Start at [`run`]. A client is served by `stdio` or `listener`, and the server is reached through `server`. Between them,
//! `session` pairs requests with answers, and `gate` has the guard judge both. A [`Task`] narrows what may be called.
//!
//! It relays and decides on one thread. Only a step that has to wait, for a lock, the disk or the daemon, runs on another.

mod delayed;
mod gate;
mod link;
mod listener;
pub mod login;
#[doc(hidden)]
pub mod offline;
mod paths;
mod server;
mod session;
mod stdio;
mod task;
mod wire;

use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use sysknife_base::{Result, text};
use sysknife_guard::Folders;
use sysknife_guard::token::random_hex;
use sysknife_protocol::Transaction;
use tokio::signal::unix::{SignalKind, signal};

use crate::gate::Gate;
pub use crate::server::{Server, reaper};
pub use crate::task::Task;
pub use crate::task::draft::{Draft, calls_of_run, draft};

/// Holds the listener's token, if it is not to be random.
pub const TOKEN_VARIABLE: &str = "SYSKNIFE_PROXY_TOKEN";

/// Which server to relay to, and how.
pub struct Options {
    pub server: Server,
    /// Started in place of a server that is a program, if that runs where this process cannot start it.
    pub stand_in: Option<Vec<std::ffi::OsString>>,
    pub name: Option<String>,
    pub task: Option<PathBuf>,
    /// None to serve standard input and output.
    pub listen: Option<SocketAddr>,
    /// How long a request may go without an answer or progress.
    pub timeout: Option<Duration>,
    pub folders: Folders,
    /// The daemon's, for strong holds.
    pub socket: PathBuf,
    /// Tells the user of a new hold.
    pub announce: fn(&Transaction),
}

/// Relays until the client or the server ends, and returns the exit code. Whatever can be refused is refused before the
/// server starts.
pub fn run(options: &Options) -> Result<u8> {
    let gate = Rc::new(Gate::open(options)?);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .expect("a runtime");
    let tasks = tokio::task::LocalSet::new();
    tasks.spawn_local({
        let gate = Rc::clone(&gate);
        async move { gate.journal.keep_writing_postponed().await }
    });
    let outcome = tasks.block_on(&runtime, async {
        let upstream = match (&options.server, &options.stand_in) {
            (Server::Program(_), Some(stand_in)) => {
                Server::Program(stand_in.clone()).prepared(&options.folders)?
            }
            (server, _) => server.prepared(&options.folders)?,
        };
        let kinds = [
            SignalKind::terminate(),
            SignalKind::interrupt(),
            SignalKind::hangup(),
        ];
        let [mut term, mut interrupt, mut hangup] =
            kinds.map(|kind| signal(kind).expect("a signal can be awaited"));
        let serve = async {
            match options.listen {
                Some(address) => listener::serve(address, &gate, upstream).await,
                None => Ok(stdio::serve(&gate, &upstream).await),
            }
        };
        tokio::select! {
            outcome = serve => outcome,
            _ = term.recv() => Ok(0),
            _ = interrupt.recv() => Ok(0),
            _ = hangup.recv() => Ok(0),
        }
    });
    // Dropping the sessions journals their unanswered calls, and stops their servers.
    let context = runtime.enter();
    drop((tasks, context));
    runtime.shutdown_background();
    gate.journal.write_all_postponed();
    outcome
}

/// For the person who reads the client's log of this server. A line for which there is no room is dropped: a client that
/// does not read that log must not stop the proxy.
fn tell(line: &str) {
    /// A pipe that has any room takes 4,096 bytes at once.
    const MAX_LINE_LENGTH: usize = 4000;
    let mut stderr = std::io::stderr();
    let has_room = poll(
        &mut [PollFd::new(&stderr, PollFlags::OUT)],
        Some(&Timespec::default()),
    ) == Ok(1);
    if has_room {
        let line = format!(
            "sysknife: {}\n",
            text::prefix(&text::visible(line), MAX_LINE_LENGTH)
        );
        let _ = stderr.write_all(line.as_bytes());
    }
}
