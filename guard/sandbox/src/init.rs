//! Process 1 of the sandbox. When it ends, so does everything that the command started.

use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{env, fs};

use nix::mount::MsFlags;
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use nix::unistd::setsid;
use rustix::process::{WaitOptions, getpriority_process, setpriority_process, wait};
use rustix::thread::CapabilitySet;

use crate::filter::Nesting;
use crate::message::{self, Ending, Launch};
use crate::privileges::{drop_privileges, enter_view};
use crate::{Context, filter};

pub const NAME: &str = "init";

/// Processes and threads together.
pub const MAX_TASKS: u64 = 1024;
const TICK: Duration = Duration::from_millis(10);
/// What outlives the shell gets this long, since the `tee` of `> >(tee log)` ends just after it.
const GRACE: Duration = Duration::from_millis(100);

pub fn serve() -> io::Result<()> {
    if std::process::id() != 1 {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let mut monitor = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let launch: Launch = message::receive(&mut BufReader::new(&monitor))?;
    let usual_priority = getpriority_process(None)?;
    let ending =
        confine(&launch, &monitor).and_then(|()| supervise(launch.command, usual_priority));
    message::send(
        &mut monitor,
        &ending.unwrap_or_else(|error| Ending::NotStarted(error.to_string())),
    )
}

fn confine(launch: &Launch, monitor: &UnixStream) -> io::Result<()> {
    setsid()?;
    set_limits(launch).while_doing("setting limits")?;
    // The monitor keeps the host's view, to compare with.
    unshare(CloneFlags::CLONE_NEWNS)?;
    enter_view(MsFlags::MS_RDONLY).while_doing("entering the view")?;
    drop_privileges(launch.owner, CapabilitySet::empty()).while_doing("dropping privileges")?;
    env::set_current_dir(&launch.cwd).at(launch.cwd.as_ref())?;
    filter::install(Nesting::Refused).while_doing("filtering system calls")?;

    // A change of user clears this, so it comes last. If the monitor died before it, the empty write fails.
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    rustix::io::write(monitor, &[])?;
    Ok(())
}

fn set_limits(launch: &Launch) -> io::Result<()> {
    let lower = |resource, limit: u64| {
        let limit = limit.min(getrlimit(resource)?.1);
        setrlimit(resource, limit, limit)
    };
    // A sparse file takes no room, but would have to be hashed.
    lower(Resource::RLIMIT_FSIZE, launch.file_bytes)?;
    // Not 0: only 1 also keeps a crash from being piped to the host's handler.
    lower(Resource::RLIMIT_CORE, 1)?;
    if launch.in_user_namespace {
        lower(Resource::RLIMIT_NPROC, 2 * MAX_TASKS)?;
    } else {
        // The kernel does not hold root to that limit, so the count must get its turn among any number of processes.
        let _ = setpriority_process(None, -20);
    }
    fs::write("/proc/self/oom_score_adj", "1000")
}

fn supervise(command: String, priority: i32) -> io::Result<Ending> {
    let (sender, exit) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        if let Err(error) = run_shell(&command, priority, &sender) {
            let _ = sender.send(Err(error));
        }
    })?;
    loop {
        match exit.recv_timeout(TICK) {
            Ok(code) => {
                // The channel closes once no process is left.
                let _ = exit.recv_timeout(GRACE);
                let left_running = tasks_by_process().map_or(0, |tasks| tasks.len());
                return Ok(Ending::Exited {
                    code: code?,
                    left_running,
                });
            }
            Err(RecvTimeoutError::Disconnected) => {
                return Err(io::Error::other("the shell was lost"));
            }
            Err(RecvTimeoutError::Timeout) => {
                if !tasks_by_process().is_ok_and(|tasks| tasks.iter().sum::<u64>() <= MAX_TASKS) {
                    return Ok(Ending::TooManyProcesses);
                }
            }
        }
    }
}

/// Sends the shell's exit code, and reaps orphans until there are none.
fn run_shell(command: &str, priority: i32, exit: &Sender<io::Result<i32>>) -> io::Result<()> {
    // A priority belongs to one thread.
    setpriority_process(None, priority)?;
    let shell = if Path::new("/bin/bash").exists() {
        "/bin/bash"
    } else {
        "/bin/sh"
    };
    let started = Command::new(shell)
        .args(["-c", "--", command])
        .env("TERM", "dumb")
        .stdin(Stdio::null())
        .spawn();
    let shell = rustix::process::Pid::from_child(&started.at(shell.as_ref())?);
    while let Ok(Some((pid, status))) = rustix::io::retry_on_intr(|| wait(WaitOptions::empty())) {
        let code = status
            .exit_status()
            .or(status.terminating_signal().map(|signal| 128 + signal));
        if let Some(code) = code
            && pid == shell
        {
            let _ = exit.send(Ok(code));
        }
    }
    Ok(())
}

fn tasks_by_process() -> io::Result<Vec<u64>> {
    let mut tasks = Vec::new();
    for entry in fs::read_dir("/proc")?.flatten() {
        let pid = entry.file_name().to_string_lossy().parse::<u32>();
        if let Ok(2..) = pid
            && let Ok(threads) = entry.path().join("task").metadata()
        {
            // `task` has a link for each thread, and the two that any folder has.
            tasks.push(threads.nlink().saturating_sub(2));
        }
    }
    Ok(tasks)
}
