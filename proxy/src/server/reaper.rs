//! The reaper, a small process between the proxy and a server. When either ends, even by SIGKILL, it ends all of the
//! server's processes, those that left its group included.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, dup2_stdin, dup2_stdout, getpid, getppid};

use crate::tell;

/// `sysknife proxy-reaper PROXY-PID PROGRAM…`
pub const COMMAND: &str = "proxy-reaper";
const TIME_TO_TIDY_UP: Duration = Duration::from_secs(1);

/// Returns the server's exit code, or 0 if it had to be stopped.
pub fn run(words: &[OsString]) -> u8 {
    let [proxy, program, arguments @ ..] = words else {
        return 2;
    };
    let _ = prctl::set_child_subreaper(true);
    let server = match Command::new(program)
        .args(arguments)
        .process_group(0)
        .spawn()
    {
        Ok(server) => Pid::from_raw(server.id() as i32),
        Err(error) => {
            tell(&format!("cannot start {}: {error}", program.display()));
            return 127;
        }
    };
    // Only now, since a child inherits the mask.
    let signals = SigSet::from_iter([
        Signal::SIGCHLD,
        Signal::SIGTERM,
        Signal::SIGINT,
        Signal::SIGHUP,
    ]);
    let _ = signals
        .thread_block()
        .and_then(|()| prctl::set_pdeathsig(Signal::SIGTERM));
    // The pipes must close when the server closes them.
    if let Ok(null) = File::open("/dev/null") {
        let _ = dup2_stdin(&null);
        let _ = dup2_stdout(&null);
    }

    let mut code = None;
    while reap(server, &mut code) && code.is_none() {
        let is_proxy_alive = *proxy == *getppid().to_string();
        if !is_proxy_alive || signals.wait() != Ok(Signal::SIGCHLD) {
            break;
        }
    }
    let start = Instant::now();
    let own_end = code;
    let signal_all = |signal| {
        let _ = killpg(server, signal);
        for child in children() {
            let _ = kill(child, signal);
        }
    };
    signal_all(Signal::SIGTERM);
    while reap(server, &mut code) && start.elapsed() < 5 * TIME_TO_TIDY_UP {
        std::thread::sleep(Duration::from_millis(10));
        if start.elapsed() > TIME_TO_TIDY_UP {
            signal_all(Signal::SIGKILL);
        }
    }
    own_end.unwrap_or(0)
}

/// Whether any child is left.
fn reap(server: Pid, code: &mut Option<u8>) -> bool {
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::Exited(pid, exit)) if pid == server => *code = Some(exit as u8),
            Ok(WaitStatus::Signaled(pid, signal, _)) if pid == server => {
                *code = Some(128 + signal as u8)
            }
            Ok(WaitStatus::StillAlive) => return true,
            Ok(_) => {}
            Err(_) => return false,
        }
    }
}

/// Among them is every process of the server's whose parent has ended.
fn children() -> impl Iterator<Item = Pid> {
    let parent = format!("\nPPid:\t{}\n", getpid());
    fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(move |entry| {
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
            String::from_utf8_lossy(&fs::read(entry.path().join("status")).ok()?)
                .contains(&parent)
                .then_some(pid)
        })
}
