//! `sysknifed`, the only part of sysknife that runs as root.
//!
//! It plans changes to the host, has a person approve them, carries them out, and signs a log of all that. Read it in
//! the order in which a request travels:
//!
//! 1. `server` accepts a connection and reads a frame.
//! 2. `caller` asks the kernel who sent it.
//! 3. `requests` answers it. `Session::dispatch` is the closed list of what can be asked.
//! 4. `transaction_log` checks each event against the rules and appends its signed row.
//! 5. `supervisor` starts a `worker`, a second process of this program that makes the changes.
//!
//! `host` is all access to the machine, and `store` keeps what must stay out of the log.

mod caller;
mod clock;
mod config;
mod confinement;
mod daemon;
mod failed_start;
mod grants;
mod host;
mod keys;
mod policy;
mod polkit;
mod quota;
mod random;
mod requests;
mod reserve;
mod retention;
mod server;
mod socket;
mod store;
mod supervisor;
mod systemd;
mod transaction_log;
mod worker;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use nix::sys::stat::{Mode, umask};
use sysknife_base::Result;

use crate::config::Config;
use crate::daemon::Daemon;

/// The root daemon of sysknife. It stays in the foreground.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The configuration [default: /etc/sysknife/daemon.toml, if there is one]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Runs the job that the daemon left in this private folder when it spent a receipt
    #[arg(long, hide = true, conflicts_with = "config")]
    worker: Option<PathBuf>,
    /// Reverts the unconfirmed change of a worker that was stopped
    #[arg(long, hide = true, conflicts_with_all = ["config", "worker"])]
    revert: Option<PathBuf>,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        .without_time()
        .init();
    // Programs that the worker runs inherit this.
    umask(Mode::from_bits_truncate(0o022));
    let result = match (arguments.worker, arguments.revert) {
        (Some(folder), _) => worker::work(folder),
        (_, Some(folder)) => worker::revert(folder),
        _ => serve(arguments.config),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(refusal) => {
            eprintln!("error: {}\nhint: {}", refusal.error, refusal.hint);
            ExitCode::FAILURE
        }
    }
}

fn serve(config: Option<PathBuf>) -> Result<()> {
    let activated = socket::from_systemd()?;
    let daemon = match Config::load(config).and_then(Daemon::start) {
        Ok(daemon) => Arc::new(daemon),
        Err(cause) => {
            if let Some(listener) = activated {
                failed_start::report(listener, &cause);
            }
            return Err(cause);
        }
    };
    let listener = match activated {
        Some(listener) => listener,
        None => socket::listen(&daemon.config)?,
    };
    if let Err(error) = failed_start::forget(&listener) {
        tracing::warn!("cannot remove the note of a failed start: {error}");
    }
    server::run(daemon, listener)
}
