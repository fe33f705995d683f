//! Holds a command to what a [`Layout`] shows it, with no network but the sockets that the caller serves.
//!
//! The caller is the *supervisor*. It starts a process that only makes the namespaces, which starts *init* as their
//! process 1. Init builds the view, gives up its privileges and runs the command. It ends as soon as the supervisor
//! does, and the kernel then ends everything inside.

pub mod channel;
mod init;
mod layout;
mod netlink;
mod network;
mod outside;

use std::ffi::OsString;
use std::io::{self, BufReader};
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{Child, ChildStdout, Stdio};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

pub use self::layout::{Layout, Place};
pub use self::network::{OWN_ADDRESS, REDIRECT_PORT};
pub use self::outside::{join_network, leave_pid_namespace};
use crate::{message, stage_command};

/// What the command sees, and which sockets the supervisor serves inside.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub layout: Layout,
    /// Ports of the sandbox's own loopback.
    pub ports: Vec<u16>,
    /// A path in a folder that the layout leaves empty.
    pub socket: OsString,
    pub wants_terminal: bool,
}

/// The command, and how it starts.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub command: Vec<OsString>,
    pub environment: Vec<(OsString, OsString)>,
    pub cwd: OsString,
    /// Which of its standard streams are the sandbox's terminal. The others are the supervisor's own.
    pub is_terminal: [bool; 3],
}

/// What init tells the supervisor.
#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    /// No sandbox could be made, so nothing ran.
    Failed(String),
    Ready,
    /// The command could not be started. It has the exit code that a shell would give.
    NotStarted {
        code: u8,
        cause: String,
    },
    Stopped,
    /// The command has ended with this code, or 128 plus its signal. Nothing is left running inside.
    Exited(u8),
}

#[derive(Serialize, Deserialize)]
enum Order {
    Signal(i32),
    /// Answered with a connection to this address inside.
    Connect(SocketAddr),
}

/// The supervisor's ends of the sockets inside.
pub struct Sockets {
    /// The sandbox's name server.
    pub names: UdpSocket,
    /// Gets each connection that is addressed to the outside. None if this kernel cannot redirect them.
    pub redirected: Option<TcpListener>,
    /// In the order of [`Plan::ports`].
    pub ports: Vec<TcpListener>,
    pub service: UnixListener,
    /// The master of the sandbox's terminal.
    pub terminal: Option<OwnedFd>,
}

/// A sandbox, from its first namespace to the end of its command.
pub struct Sandbox {
    process: Child,
    control: Control,
    events: BufReader<ChildStdout>,
}

/// Gives orders to a running sandbox, from any thread.
#[derive(Clone)]
pub struct Control(Arc<Mutex<UnixStream>>);

impl Sandbox {
    /// Returns at once. The namespaces are made while the caller works out its plan.
    pub fn begin() -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut process = stage_command(init::NAMESPACES_STAGE)
            .env_clear()
            .current_dir("/")
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self {
            events: BufReader::new(process.stdout.take().expect("it is piped")),
            control: Control(Arc::new(Mutex::new(ours))),
            process,
        })
    }

    /// A process that is in the sandbox's user and network namespaces.
    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn control(&self) -> Control {
        self.control.clone()
    }

    /// Builds the view. Nothing runs in it yet.
    pub fn build(&mut self, plan: &Plan) -> io::Result<Sockets> {
        // If this fails, the sandbox has ended already, and its event says why.
        let _ = channel::send(&self.control.socket(), plan, &[]);
        match self.next_event()? {
            Event::Ready => {}
            Event::Failed(cause) => return Err(io::Error::other(cause)),
            other => return Err(io::Error::other(format!("{other:?} came too early"))),
        }
        let (is_redirected, descriptors): (bool, _) = channel::receive(&self.control.socket())?;
        let mut descriptors = descriptors.into_iter();
        let mut next = || descriptors.next().ok_or(io::ErrorKind::UnexpectedEof);
        let mut sockets = Sockets {
            names: next()?.into(),
            service: next()?.into(),
            redirected: is_redirected.then(&mut next).transpose()?.map(Into::into),
            terminal: plan.wants_terminal.then(&mut next).transpose()?,
            ports: Vec::new(),
        };
        sockets.ports.extend(descriptors.map(TcpListener::from));
        Ok(sockets)
    }

    /// Starts the command, with this process's standard streams in so far as they are no terminal.
    pub fn launch(&self, launch: &Launch) -> io::Result<()> {
        let stdin = io::stdin();
        let stdout = io::stdout();
        let stderr = io::stderr();
        let streams = [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()];
        let passed = streams
            .into_iter()
            .zip(launch.is_terminal)
            .filter(|(_, is_terminal)| !is_terminal);
        let passed: Vec<BorrowedFd> = passed.map(|(stream, _)| stream).collect();
        channel::send(&self.control.socket(), launch, &passed)
    }

    pub fn next_event(&mut self) -> io::Result<Event> {
        message::receive(&mut self.events)
    }
}

impl Control {
    fn socket(&self) -> std::sync::MutexGuard<'_, UnixStream> {
        self.0.lock().expect("a panic ends the process")
    }

    /// Sends it to the command's process group.
    pub fn signal(&self, signal: i32) {
        // It fails only if the command has ended.
        let _ = channel::send(&self.socket(), &Order::Signal(signal), &[]);
    }

    /// Connects to a server inside.
    pub fn connect(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let socket = self.socket();
        channel::send(&socket, &Order::Connect(address), &[])?;
        let ((), mut descriptors) = channel::receive(&socket)?;
        drop(socket);
        // The socket belongs to the sandbox's network, whoever connects it.
        let connection = descriptors.pop().ok_or(io::ErrorKind::AddrNotAvailable)?;
        rustix::net::connect(&connection, &address)?;
        Ok(connection.into())
    }
}

pub(crate) fn stage(name: &str) -> io::Result<()> {
    let served = match name {
        init::NAMESPACES_STAGE => init::make_namespaces(),
        init::INIT_STAGE => init::serve(),
        _ => return Err(io::ErrorKind::InvalidInput.into()),
    };
    served.or_else(|error| init::tell(&Event::Failed(error.to_string())))
}
