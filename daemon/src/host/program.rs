//! Running a program from the catalogue's list: no shell, no inherited environment, bounded in time and output.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Child, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};
use sysknife_base::{Refusal, Result, text};
use sysknife_catalogue::package_manager::{Manager, missing_program};
use sysknife_catalogue::{Command, Output, Program};

use super::rights;
use crate::caller::Credentials;

const PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";
const ENVIRONMENT: [(&str, &str); 6] = [
    ("PATH", PATH),
    // Output is parsed, so it must be in English.
    ("LC_ALL", "C.UTF-8"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("APT_LISTCHANGES_FRONTEND", "none"),
    // Ubuntu would otherwise restart services that no preview has named.
    ("NEEDRESTART_MODE", "l"),
    ("HOME", "/root"),
];
const MAX_OUTPUT_BYTES: u64 = 64 << 20;

pub fn locate(name: &str) -> Option<PathBuf> {
    PATH.split(':')
        .map(|folder| Path::new(folder).join(name))
        .find(|path| path.is_file())
}

/// The refusal for a program that is not installed, with this host's name for its package.
pub fn missing(program: Program) -> Refusal {
    let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    missing_program(Manager::of_release(&release), program)
}

/// Runs `command` as `user`, or with the daemon's own rights. While it runs, `report` hears its latest line.
pub fn run(
    command: &Command,
    input: &str,
    user: Option<&Credentials>,
    time: Duration,
    report: &dyn Fn(&str),
) -> Result<Output> {
    let stdin = || {
        let stdin = File::from(memfd_create("stdin", MemfdFlags::CLOEXEC)?);
        stdin.write_all_at(&text::encode(input), 0).map(|()| stdin)
    };
    run_on(command, stdin, user, time, report)
}

/// Whether this is the daemon under systemd, and not a worker or a daemon that was started by hand.
pub fn is_sandboxed() -> bool {
    let may_write = rustix::fs::access("/etc", rustix::fs::Access::WRITE_OK);
    may_write == Err(rustix::io::Errno::ROFS) && Path::new("/run/systemd/system").is_dir()
}

/// Has systemd run `command` as root.
pub fn run_outside_sandbox(command: &Command, time: Duration) -> Result<Output> {
    let program = locate(command.program.name()).ok_or_else(|| missing(command.program))?;
    let unit = Program::SystemdRun
        .with(["--quiet", "--pipe", "--wait", "--collect"])
        .arg(format!("--property=RuntimeMaxSec={}", time.as_secs()))
        .arg("--")
        .arg(program.display())
        // systemd would expand variables.
        .args(command.args.iter().map(|arg| arg.replace('$', "$$")));
    Ok(Output {
        program: command.program,
        ..run(&unit, "", None, time, &|_| {})?
    })
}

/// As [`run`], with the file that `stdin` opens as its standard input.
pub fn run_on(
    command: &Command,
    stdin: impl FnOnce() -> io::Result<File>,
    user: Option<&Credentials>,
    time: Duration,
    report: &dyn Fn(&str),
) -> Result<Output> {
    run_between(command, stdin, None, user, time, report)
}

/// As [`run_on`]. With a `destination`, what it prints goes there, at any length.
pub fn run_between(
    command: &Command,
    stdin: impl FnOnce() -> io::Result<File>,
    destination: Option<File>,
    user: Option<&Credentials>,
    time: Duration,
    report: &dyn Fn(&str),
) -> Result<Output> {
    let program = locate(command.program.name()).ok_or_else(|| missing(command.program))?;
    let account = account_of(command.program)?;
    let user = user
        .filter(|user| rights::differ(user))
        .or(account.as_ref());
    if command.program == Program::Sshd {
        // Its unit makes this folder and removes it again, and `sshd -t` and `sshd -T` fail without it.
        let _ = fs::create_dir("/run/sshd");
    }
    let run = || {
        let mut process = match user.filter(|user| rights::differ(user)) {
            Some(user) => as_user(user, &program)?,
            None => process::Command::new(&program),
        };
        // Files, not pipes: a service that the program starts may hold them open for ever.
        let [stdout, stderr] = ["stdout", "stderr"]
            .map(|name| memfd_create(name, MemfdFlags::CLOEXEC).map(File::from));
        let stdin = stdin()?;
        let outputs = [stdout?, stderr?];
        process.args(
            command
                .args
                .iter()
                .map(|arg| OsString::from_vec(text::encode(arg))),
        );
        process
            .env_clear()
            .envs(ENVIRONMENT)
            .current_dir("/")
            .process_group(0);
        process
            .stdin(stdin)
            .stdout(destination.as_ref().unwrap_or(&outputs[0]).try_clone()?)
            .stderr(outputs[1].try_clone()?);
        let mut child = super::domain::spawn(&mut process)?;
        if let Err(error) = watch(&child, &outputs, time, report) {
            let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
            child.wait()?;
            return Err(error);
        }
        let code = child.wait()?.code();
        let bytes = content(&outputs[0])?;
        let stdout = String::from_utf8_lossy(&bytes).into_owned();
        let raw_stdout = (stdout.as_bytes() != bytes).then_some(bytes);
        let stderr = String::from_utf8_lossy(&content(&outputs[1])?).into_owned();
        Ok(Output {
            program: command.program,
            code,
            stdout,
            stderr,
            raw_stdout,
        })
    };
    run().map_err(|error: io::Error| {
        Refusal::unavailable(
            format!("{}: {error}", command.program.name()),
            "ask for less, or see whether the host is overloaded",
        )
    })
}

/// Starts `command` with no rights but to read `input`. Its output is piped.
pub fn start_filter(command: &Command, input: File) -> Result<Child> {
    let program = locate(command.program.name()).ok_or_else(|| missing(command.program))?;
    let start = || {
        let mut process = match stranger() {
            Some(stranger) => as_user(&stranger, &program)?,
            None => process::Command::new(&program),
        };
        process.args(&command.args).env_clear().current_dir("/");
        process
            .stdin(input)
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
    };
    start().map_err(|error| {
        Refusal::unavailable(
            format!("{}: {error}", command.program.name()),
            "see whether the host is overloaded",
        )
    })
}

/// An account for a program that parses what nobody has approved. None if the daemon is not root.
pub fn stranger() -> Option<Credentials> {
    // Debian reserves this id and systemd leaves it unused. Any process of `nobody`'s could trace one that ran as `nobody`.
    const SPARE_ID: u32 = 65_530;
    rustix::process::geteuid().is_root().then(|| Credentials {
        uid: SPARE_ID,
        gid: SPARE_ID,
        groups: vec![SPARE_ID],
    })
}

/// Whom `program` runs as in root's stead, if anyone.
fn account_of(program: Program) -> Result<Option<Credentials>> {
    let Some(name) = program.account() else {
        return Ok(None);
    };
    let Ok(Some(account)) = nix::unistd::User::from_name(name) else {
        return Err(Refusal::unavailable(
            format!(
                "this host has no account `{name}` to run {} as",
                program.name()
            ),
            "install the server, whose package creates it",
        ));
    };
    Ok(Some(Credentials {
        uid: account.uid.as_raw(),
        gid: account.gid.as_raw(),
        groups: vec![account.gid.as_raw()],
    }))
}

/// The standard library cannot give a child supplementary groups; util-linux can.
fn as_user(user: &Credentials, program: &Path) -> io::Result<process::Command> {
    let setpriv = locate("setpriv").ok_or_else(|| {
        io::Error::other("running it as another user needs setpriv, from util-linux")
    })?;
    let groups: Vec<_> = user.groups.iter().map(u32::to_string).collect();
    let mut process = process::Command::new(setpriv);
    process.args([
        format!("--reuid={}", user.uid),
        format!("--regid={}", user.gid),
        format!("--groups={}", groups.join(",")),
    ]);
    process
        .args(["--inh-caps=-all", "--no-new-privs", "--"])
        .arg(program);
    Ok(process)
}

/// Returns once the child has ended, or has passed a limit.
pub fn watch(
    child: &Child,
    outputs: &[File],
    time: Duration,
    report: &dyn Fn(&str),
) -> io::Result<()> {
    let ended = pidfd_open(Pid::from_child(child), PidfdFlags::empty())?;
    let start = Instant::now();
    let mut reported = 0;
    loop {
        let a_moment = Timespec {
            tv_sec: 0,
            tv_nsec: 100_000_000,
        };
        let ready = rustix::io::retry_on_intr(|| {
            poll(&mut [PollFd::new(&ended, PollFlags::IN)], Some(&a_moment))
        })?;
        if outputs.iter().any(|output| {
            output
                .metadata()
                .is_ok_and(|metadata| metadata.len() > MAX_OUTPUT_BYTES)
        }) {
            return Err(io::Error::other(format!(
                "it printed more than {} MiB",
                MAX_OUTPUT_BYTES >> 20
            )));
        }
        if ready > 0 {
            return Ok(());
        }
        let length = outputs[0].metadata()?.len();
        let mut tail = [0; 512];
        if length > reported {
            let count = outputs[0].read_at(&mut tail, length.saturating_sub(512))?;
            let tail = String::from_utf8_lossy(&tail[..count]);
            if let Some(last_line) = tail
                .rsplit(['\n', '\r'])
                .find(|line| !line.trim().is_empty())
            {
                report(last_line);
            }
        }
        reported = length;
        if start.elapsed() > time {
            return Err(io::Error::other(format!(
                "it was stopped after {} s",
                time.as_secs()
            )));
        }
    }
}

pub fn content(output: &File) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; output.metadata()?.len().min(MAX_OUTPUT_BYTES) as usize];
    output.read_exact_at(&mut bytes, 0)?;
    Ok(bytes)
}
