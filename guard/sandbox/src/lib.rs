//! Runs a command over a copy-on-write view of a folder, and lists what it changed.
//!
//! Three processes take part. The caller finds what to hide and holds the time limit. The *keeper* makes the namespaces
//! and the view, and compares afterwards; the command cannot see it. *Init* is process 1 inside: it gives up every
//! privilege and starts the shell. Both are the calling program, started again with [`STAGE_COMMAND`].

mod compare;
mod filter;
mod init;
mod keeper;
mod message;
mod mounts;
mod outcome;
mod store;
mod survey;
mod view;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use nix::unistd::{User, geteuid};
use sysknife_base::text::visible;
use sysknife_base::{Code, Refusal};

use crate::message::Order;
pub use crate::outcome::{Change, DryRunReport, Effect, Kind, Limit};

/// The program that calls [`run`] must answer `STAGE_COMMAND NAME` with [`stage`], before it starts a thread.
pub const STAGE_COMMAND: &str = "dry-run-stage";

/// Who the user is, the locale, and where tools are installed. `LC_*` passes as well.
const PASSED_VARIABLES: [&str; 14] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "LANG",
    "LANGUAGE",
    "TZ",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "RUSTUP_TOOLCHAIN",
    "GOPATH",
    "GOROOT",
    "JAVA_HOME",
    "VIRTUAL_ENV",
];

pub struct Job<'a> {
    /// One string for bash, or for sh where there is no bash.
    pub command: &'a str,
    /// What is shadowed. An absolute path.
    pub folder: &'a Path,
    /// Where the command starts, inside `folder`.
    pub cwd: &'a Path,
    pub limits: Limits,
    /// Whether the outcome carries what the command printed.
    pub show_output: bool,
    /// Whether the file or folder at this absolute path is to be hidden.
    pub is_protected: &'a (dyn Fn(&Path) -> bool + Sync),
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// For the whole call. The command is stopped after three quarters of it, which leaves time to compare.
    pub time: Duration,
    pub output_bytes: u64,
    pub disk_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            time: Duration::from_secs(30),
            output_bytes: 4_000_000,
            disk_bytes: 512_000_000,
        }
    }
}

pub fn run(job: &Job) -> Result<DryRunReport, Refusal> {
    let start = Instant::now();
    let after =
        |percent: u32| start + job.limits.time.min(Duration::from_secs(86_400)) * percent / 100;
    let homes = homes();
    let found = survey::survey(job, &homes, after(75))?;
    let order = Order {
        command: job.command.into(),
        folder: found.folder.into(),
        cwd: found.cwd.into(),
        homes: found.homes.into_iter().map(OsString::from).collect(),
        hidden: found.hidden.into_iter().map(OsString::from).collect(),
        time_to_run: after(75).saturating_duration_since(Instant::now()),
        time_to_compare: after(90).saturating_duration_since(Instant::now()),
        output_bytes: job.limits.output_bytes,
        disk_bytes: job.limits.disk_bytes,
    };
    let (mut outcome, [stdout, stderr]) = ask_keeper(order, after(100))?;
    outcome.partly_surveyed = found.is_partial;
    if job.show_output {
        (outcome.stdout, outcome.stderr) = (stdout, stderr);
    }
    Ok(outcome)
}

/// One of the sandbox's own processes.
pub fn stage(name: &str) -> ExitCode {
    let served = match name {
        keeper::NAME => keeper::serve(),
        init::NAME => init::serve(),
        _ => Err(io::ErrorKind::InvalidInput.into()),
    };
    served.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn stage_command(name: &str) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.args([STAGE_COMMAND, name]);
    command
}

fn homes() -> Vec<PathBuf> {
    let recorded = User::from_uid(geteuid())
        .ok()
        .flatten()
        .map(|user| user.dir);
    let mut homes: Vec<_> = std::env::var_os("HOME")
        .map(PathBuf::from)
        .into_iter()
        .chain(recorded)
        .collect();
    homes.retain(|home| home.is_absolute());
    homes.dedup();
    homes
}

fn ask_keeper(order: Order, deadline: Instant) -> Result<(DryRunReport, [String; 2]), Refusal> {
    let is_passed = |name: &str| PASSED_VARIABLES.contains(&name) || name.starts_with("LC_");
    let mut keeper = stage_command(keeper::NAME)
        .env_clear()
        .envs(std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_passed)))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .map_err(broke)?;
    let (mut input, output) = keeper
        .stdin
        .take()
        .zip(keeper.stdout.take())
        .expect("both are piped");

    let (sender, answer) = mpsc::channel();
    // `input` stays open meanwhile: its end tells the keeper that the caller has gone.
    std::thread::spawn(move || {
        sender
            .send(
                message::send(&mut input, &order)
                    .and_then(|()| message::receive(&mut io::BufReader::new(output))),
            )
            .is_ok()
    });
    let answer = answer.recv_timeout(deadline.saturating_duration_since(Instant::now()));
    if answer.is_err() {
        let _ = keeper.kill();
    }
    // Taking the view down is not worth the caller's time.
    std::thread::spawn(move || keeper.wait());
    match answer {
        Ok(answer) => answer.map_err(broke)?,
        Err(RecvTimeoutError::Disconnected) => Err(broke(io::ErrorKind::UnexpectedEof.into())),
        Err(RecvTimeoutError::Timeout) => Err(Refusal::new(
            Code::Limit,
            "the dry-run gave no result within its time limit",
            "nothing real was changed; allow more time, or look for a mount that does not answer",
        )),
    }
}

fn broke(error: io::Error) -> Refusal {
    Refusal::unavailable(
        format!("the sandbox failed: {error}"),
        "nothing real was changed; try again",
    )
}

/// Says in an error what was being done.
trait Context<T> {
    fn while_doing(self, what: &str) -> io::Result<T>;
    fn at(self, path: &Path) -> io::Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn while_doing(self, what: &str) -> io::Result<T> {
        self.map_err(Into::into)
            .map_err(|error| io::Error::new(error.kind(), format!("{what}: {error}")))
    }

    fn at(self, path: &Path) -> io::Result<T> {
        self.or_else(|error| Err(error).while_doing(&visible(&outcome::spelled(path))))
    }
}
