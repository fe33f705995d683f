//! The two processes between the supervisor and the command. Their standard input is the supervisor's socket for
//! orders, and their standard output takes events.

use std::io;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use nix::mount::MsFlags;
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::stat::{Mode, umask};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, geteuid, setgroups, setsid, tcsetpgrp};
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::thread::CapabilitySet;

use super::network::{self, NAME_SERVER_PORT, REDIRECT_PORT};
use super::{Event, Launch, Order, Plan, channel, layout};
use crate::filter::{self, Nesting};
use crate::privileges::{
    close_inherited_descriptors, drop_privileges, enter_namespaces, enter_view,
};
use crate::{Context, message, stage_command, view};

pub const NAMESPACES_STAGE: &str = "namespaces";
pub const INIT_STAGE: &str = "confined-init";
const IN_USER_NAMESPACE: &str = "IN_USER_NAMESPACE";

/// With these, root can work in a project that is another user's. They reach no further than the view.
const ROOTS_CAPABILITIES: CapabilitySet = CapabilitySet::DAC_OVERRIDE
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::CHOWN);

pub fn tell(event: &Event) -> io::Result<()> {
    message::send(&mut io::stdout(), event)
}

/// Only a child can be in the new PID namespace, so this starts init and waits.
pub fn make_namespaces() -> io::Result<()> {
    close_inherited_descriptors()?;
    // The supervisor gets the terminal's signals, and passes them on.
    setsid()?;
    let needed = ROOTS_CAPABILITIES
        | CapabilitySet::SYS_ADMIN
        | CapabilitySet::SETPCAP
        | CapabilitySet::NET_ADMIN
        | CapabilitySet::NET_BIND_SERVICE;
    let mut init = stage_command(INIT_STAGE);
    if enter_namespaces(needed).while_doing("making namespaces")? {
        init.env(IN_USER_NAMESPACE, "1");
    }
    init.status().map(drop)
}

pub fn serve() -> io::Result<()> {
    if std::process::id() != 1 {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    setsid()?;
    let supervisor = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    network::bring_up_loopback().while_doing("bringing up loopback")?;
    let redirection = network::redirect_to_supervisor();
    let (plan, _): (Plan, _) = channel::receive(&supervisor)?;

    let mut sockets = vec![
        UdpSocket::bind((Ipv4Addr::LOCALHOST, NAME_SERVER_PORT))?.into(),
        enter(&plan)?.into(),
    ];
    let listen = |port| {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        listener
            .map(OwnedFd::from)
            .while_doing(&format!("listening on port {port}"))
    };
    if redirection.is_ok() {
        sockets.push(listen(REDIRECT_PORT)?);
    }
    let mut terminal = None;
    if plan.wants_terminal {
        let (master, slave) = open_terminal().while_doing("opening a terminal")?;
        sockets.push(master);
        terminal = Some(slave);
    }
    for port in &plan.ports {
        sockets.push(listen(*port)?);
    }

    let kept = if geteuid().is_root() {
        ROOTS_CAPABILITIES
    } else {
        CapabilitySet::empty()
    };
    drop_privileges(None, kept).while_doing("dropping privileges")?;
    filter::install(Nesting::Allowed).while_doing("filtering system calls")?;
    tell(&Event::Ready)?;
    channel::send(
        &supervisor,
        &redirection.is_ok(),
        &Vec::from_iter(sockets.iter().map(OwnedFd::as_fd)),
    )?;
    drop(sockets);

    let (launch, streams) = channel::receive(&supervisor)?;
    let command = match start(&launch, streams, terminal.as_ref()) {
        Ok(command) => command,
        Err(error) => {
            let code = if error.kind() == io::ErrorKind::NotFound {
                127
            } else {
                126
            };
            let cause = error.to_string();
            return tell(&Event::NotStarted { code, cause });
        }
    };
    std::thread::Builder::new().spawn(move || obey(&supervisor, command))?;
    let code = wait_for(command)?;
    // Before the supervisor looks at what was left in the project, nothing may be able to change it.
    let _ = kill(Pid::from_raw(-1), Signal::SIGKILL);
    while waitpid(None, None).is_ok() {}
    tell(&Event::Exited(code))
}

/// Builds the view and enters it. Returns the supervisor's socket in it.
fn enter(plan: &Plan) -> io::Result<UnixListener> {
    let in_user_namespace = std::env::var_os(IN_USER_NAMESPACE).is_some();
    if !in_user_namespace {
        // A container may forbid it, and then root has no groups of the host's anyway.
        let _ = setgroups(&[]);
    }
    let usual = umask(Mode::S_IWGRP | Mode::S_IWOTH);
    let listen = || UnixListener::bind(view::inside(Path::new(&plan.socket)));
    let listener = layout::build(&plan.layout, in_user_namespace, listen)?;
    umask(usual);
    // Root needs no capability to write to /proc/sys.
    let flags = if geteuid().is_root() {
        MsFlags::MS_RDONLY
    } else {
        MsFlags::empty()
    };
    enter_view(flags).while_doing("entering the view")?;
    Ok(listener)
}

/// The master and the slave. On the user's own terminal, the command could type with `TIOCSTI`.
fn open_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = openpt(flags)?;
    unlockpt(&master)?;
    let slave = ioctl_tiocgptpeer(&master, flags)?;
    rustix::process::ioctl_tiocsctty(&slave)?;
    Ok((master, slave))
}

/// The command gets a process group of its own, as under a shell. Otherwise Ctrl-Z would not stop it.
fn start(launch: &Launch, streams: Vec<OwnedFd>, terminal: Option<&OwnedFd>) -> io::Result<Pid> {
    let mut streams = streams.into_iter();
    let mut stream = |number: usize| match terminal {
        Some(terminal) if launch.is_terminal[number] => terminal.try_clone().map(Stdio::from),
        _ => Ok(streams.next().map_or_else(Stdio::null, Stdio::from)),
    };
    let child = Command::new(&launch.command[0])
        .args(&launch.command[1..])
        .env_clear()
        .envs(launch.environment.iter().cloned())
        .current_dir(&launch.cwd)
        .stdin(stream(0)?)
        .stdout(stream(1)?)
        .stderr(stream(2)?)
        .process_group(0)
        .spawn()?;
    let group = Pid::from_raw(child.id() as i32);
    if let Some(terminal) = terminal {
        // Either fails only if the command has ended already.
        let _ = tcsetpgrp(terminal, group);
        // It was stopped if it used the terminal before it had it.
        let _ = killpg(group, Signal::SIGCONT);
    }
    Ok(group)
}

/// Reaps orphans meanwhile.
fn wait_for(command: Pid) -> io::Result<u8> {
    loop {
        match waitpid(None, Some(WaitPidFlag::WUNTRACED)) {
            Ok(WaitStatus::Exited(pid, code)) if pid == command => return Ok(code as u8),
            Ok(WaitStatus::Signaled(pid, signal, _)) if pid == command => {
                return Ok(128 + signal as u8);
            }
            Ok(WaitStatus::Stopped(pid, _)) if pid == command => tell(&Event::Stopped)?,
            Err(nix::errno::Errno::ECHILD) => return Err(io::Error::other("the command was lost")),
            _ => {}
        }
    }
}

/// Ends the sandbox when the supervisor has gone, however that came about.
fn obey(supervisor: &UnixStream, command: Pid) {
    while let Ok((order, _)) = channel::receive(supervisor) {
        match order {
            Order::Signal(number) => {
                let _ = Signal::try_from(number).and_then(|signal| killpg(command, signal));
            }
            Order::Connect(address) => {
                let family = if address.is_ipv4() {
                    AddressFamily::INET
                } else {
                    AddressFamily::INET6
                };
                let socket = rustix::net::socket_with(
                    family,
                    SocketType::STREAM,
                    SocketFlags::CLOEXEC,
                    None,
                );
                let _ = channel::send(
                    supervisor,
                    &(),
                    &Vec::from_iter(socket.iter().map(OwnedFd::as_fd)),
                );
            }
        }
    }
    std::process::exit(1)
}
