//! Two sandboxes, which show the host's folders in the same way (`view.rs`).
//!
//! - [`confine`] holds a command to its project for as long as it runs.
//! - [`run`] makes a dry-run: it runs a [`Job`] over a copy-on-write view of a folder, and returns a [`DryRunReport`].
//!
//! Three processes take part in a dry-run. The caller finds what to hide and holds the time limit. The *monitor* makes the namespaces
//! and the view, and compares afterwards; the command cannot see it. *Init* is process 1 inside: it gives up every
//! privilege and starts the shell. Both are the calling program, started again with [`STAGE_COMMAND`].

mod compare;
pub mod confine;
mod filter;
mod init;
mod message;
mod monitor;
mod mounts;
mod privileges;
mod report;
mod shadow_view;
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

use crate::message::Request;
pub use crate::report::{Change, DryRunReport, Effect, Kind, Limit};

/// The program that calls [`run`] must answer `STAGE_COMMAND NAME` with [`stage`], before it starts a thread.
pub const STAGE_COMMAND: &str = "sandbox-stage";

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

/// One command to dry-run, and what to hide from it.
pub struct Job<'a> {
    /// One string for bash, or for sh where there is no bash.
    pub command: &'a str,
    /// What is shadowed. An absolute path.
    pub folder: &'a Path,
    /// Where the command starts, inside `folder`.
    pub cwd: &'a Path,
    pub limits: Limits,
    /// Whether the report carries what the command printed.
    pub show_output: bool,
    /// Whether the file or folder at this absolute path is to be hidden.
    pub is_protected: &'a (dyn Fn(&Path) -> bool + Sync),
}

/// What the command may use. One that reaches a limit is stopped, and the report names that [`Limit`].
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

/// Dry-runs the job. Nothing real is changed, even if it fails. A command that exits with an error still gives a report.
pub fn run(job: &Job) -> Result<DryRunReport, Refusal> {
    let start = Instant::now();
    let after =
        |percent: u32| start + job.limits.time.min(Duration::from_secs(86_400)) * percent / 100;
    let homes = homes();
    let found = survey::survey(job, &homes, after(75))?;
    let request = Request {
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
    let (mut report, [stdout, stderr]) = ask_monitor(request, after(100))?;
    report.partly_surveyed = found.is_partial;
    if job.show_output {
        report.stdout = stdout;
        report.stderr = stderr;
    }
    Ok(report)
}

/// Runs as one of the sandbox's own processes, the monitor or init.
pub fn stage(name: &str) -> ExitCode {
    let served = match name {
        monitor::NAME => monitor::serve(),
        init::NAME => init::serve(),
        name => confine::stage(name),
    };
    match served {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) => ExitCode::FAILURE,
    }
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

fn ask_monitor(
    request: Request,
    deadline: Instant,
) -> Result<(DryRunReport, [String; 2]), Refusal> {
    let is_passed = |name: &str| PASSED_VARIABLES.contains(&name) || name.starts_with("LC_");
    let mut monitor = stage_command(monitor::NAME)
        .env_clear()
        .envs(std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_passed)))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .map_err(sandbox_failed)?;
    let (mut input, output) = monitor
        .stdin
        .take()
        .zip(monitor.stdout.take())
        .expect("both are piped");

    let (sender, answer) = mpsc::channel();
    // `input` stays open meanwhile: its end tells the monitor that the caller has gone.
    std::thread::spawn(move || {
        let sent = message::send(&mut input, &request);
        let answer = sent.and_then(|()| message::receive(&mut io::BufReader::new(output)));
        let _ = sender.send(answer);
    });
    let answer = answer.recv_timeout(deadline.saturating_duration_since(Instant::now()));
    if answer.is_err() {
        let _ = monitor.kill();
    }
    // Taking the view down is not worth the caller's time.
    std::thread::spawn(move || monitor.wait());
    match answer {
        Ok(answer) => answer.map_err(sandbox_failed)?,
        Err(RecvTimeoutError::Disconnected) => {
            Err(sandbox_failed(io::ErrorKind::UnexpectedEof.into()))
        }
        Err(RecvTimeoutError::Timeout) => Err(Refusal::new(
            Code::Limit,
            "the dry-run gave no result within its time limit",
            "nothing real was changed; allow more time, or look for a mount that does not answer",
        )),
    }
}

fn sandbox_failed(error: io::Error) -> Refusal {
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
        self.or_else(|error| Err(error).while_doing(&visible(&report::spelled(path))))
    }
}
