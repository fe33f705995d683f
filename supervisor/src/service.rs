//! Answers the stubs inside. Whatever they send is the confined command's word, and chooses only what is named here.

use std::ffi::OsString;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::thread;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde::{Deserialize, Serialize};
use sysknife_base::text::word;
use sysknife_base::{Refusal, Result};
use sysknife_sandbox::confine::channel;

use crate::git::{Repository, ssh};
use crate::grants::{Grants, shown};
use crate::helper::{Helper, Role};
use crate::network::Gate;

const MAX_HELPERS: usize = 128;

#[derive(Serialize, Deserialize)]
pub enum Request {
    Hook,
    Mcp,
    Proxy(ProxyRequest),
    Ssh(ssh::Request),
}

/// The options of `sysknife proxy`.
#[derive(Serialize, Deserialize)]
pub struct ProxyRequest {
    pub name: Option<String>,
    pub task: Option<PathBuf>,
    pub url: Option<String>,
    pub headers: Vec<String>,
    /// The stub's own values of the variables that the headers and the listener use.
    pub variables: Vec<(String, String)>,
    pub listen: Option<SocketAddr>,
    pub timeout_seconds: u32,
    pub command: Vec<OsString>,
    pub cwd: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    /// It comes with the connection that is to be the server's standard input and output.
    StartServer,
    Refused(Refusal),
    Exited(u8),
}

pub struct Service {
    pub grants: Arc<Grants>,
    pub gate: Arc<Gate>,
    pub repository: Arc<Repository>,
    pub sandbox_pid: u32,
}

impl Service {
    pub fn serve(self, listener: UnixListener) {
        let service = Arc::new(self);
        thread::spawn(move || {
            for stub in listener.incoming().flatten() {
                // Each helper holds a reference. A stub that is turned away denies its call.
                if Arc::strong_count(&service) <= MAX_HELPERS {
                    let service = Arc::clone(&service);
                    let _ = thread::Builder::new().spawn(move || {
                        let reply = service
                            .answer(&stub)
                            .map_or_else(Reply::Refused, Reply::Exited);
                        channel::send(&stub, &reply, &[])
                    });
                }
            }
        });
    }

    fn answer(&self, stub: &UnixStream) -> Result<u8> {
        let (request, streams) = channel::receive(stub).map_err(failed)?;
        let streams = streams
            .try_into()
            .map_err(|_| failed(io::ErrorKind::InvalidInput.into()))?;
        match request {
            Request::Hook => supervise(self.helper(Role::Hook), streams, stub, None),
            Request::Mcp => supervise(self.helper(Role::Mcp), streams, stub, None),
            Request::Proxy(request) => self.proxy(request, streams, stub),
            Request::Ssh(request) => self.ssh(&request, streams, stub),
        }
    }

    fn helper(&self, role: Role) -> Command {
        let helper = Helper {
            project: self.grants.project.clone(),
            sandbox: sysknife_guard::Folders::serve_sandbox(None).into(),
            policy: self.gate.guard.folders.named_policy.clone(),
            daemon: self.gate.daemon.to_path_buf(),
            role,
        };
        helper.command()
    }

    fn proxy(
        &self,
        mut request: ProxyRequest,
        streams: [OwnedFd; 3],
        stub: &UnixStream,
    ) -> Result<u8> {
        if let Some(task) = &mut request.task {
            // An error about it could quote any file of the user's.
            let real = request
                .cwd
                .join(&task)
                .canonicalize()
                .ok()
                .filter(|real| self.grants.is_readable(real));
            *task = real.ok_or_else(|| {
                Refusal::invalid(
                    format!("the task file {} is not in the project", shown(task)),
                    "move it there, or grant it with `sysknife run --allow-read`",
                )
            })?;
        }
        let cwd = request
            .cwd
            .canonicalize()
            .ok()
            .filter(|cwd| cwd.starts_with(&self.grants.project));
        let folder = tempfile::tempdir().map_err(failed)?;
        let socket = folder.path().join("servers");
        let servers = UnixListener::bind(&socket).map_err(failed)?;
        let mut command = self.helper(Role::Proxy {
            request: Box::new(request),
            servers: socket,
            sandbox_pid: self.sandbox_pid,
        });
        command.current_dir(cwd.as_ref().unwrap_or(&self.grants.project));
        supervise(command, streams, stub, Some(&servers))
    }

    fn ssh(&self, request: &ssh::Request, streams: [OwnedFd; 3], stub: &UnixStream) -> Result<u8> {
        let Some(transfer) = request.for_remote_of(&self.repository) else {
            let error = format!(
                "`{}` on {} is not for a remote that the project had when it was confined",
                request.command,
                word(&request.login)
            );
            self.gate.notices.add(error.clone());
            return Err(Refusal::forbidden(
                error,
                "a person can add it outside with `git remote add`, and start the command again",
            ));
        };
        let admitted = self.gate.admit_transfer(request.host(), transfer.is_push());
        admitted.map_err(|refused| Refusal::forbidden(refused, "tell the user"))?;
        let (command, _settings) = transfer.command(&self.repository).map_err(failed)?;
        supervise(command, streams, stub, None)
    }
}

/// Runs `command` on the stub's streams, and ends it if the stub ends first. A connection to `servers` goes to the stub.
fn supervise(
    mut command: Command,
    [stdin, stdout, stderr]: [OwnedFd; 3],
    stub: &UnixStream,
    servers: Option<&UnixListener>,
) -> Result<u8> {
    let mut child = command
        .stdin(stdin)
        .stdout(stdout)
        .stderr(stderr)
        .spawn()
        .map_err(failed)?;
    // It holds the streams, whose other ends must see them close.
    drop(command);
    let watch = || -> io::Result<()> {
        let process = pidfd_open(Pid::from_child(&child), PidfdFlags::empty())?;
        loop {
            let mut watched = vec![
                PollFd::new(&process, PollFlags::IN),
                PollFd::new(stub, PollFlags::IN),
            ];
            watched.extend(servers.map(|servers| PollFd::new(servers, PollFlags::IN)));
            rustix::io::retry_on_intr(|| poll(&mut watched, None))?;
            match (
                watched[0].revents().is_empty(),
                watched[1].revents().is_empty(),
                servers,
            ) {
                (true, true, Some(servers)) => {
                    channel::send(stub, &Reply::StartServer, &[servers.accept()?.0.as_fd()])?
                }
                (true, ..) => return Ok(pidfd_send_signal(&process, Signal::TERM)?),
                (false, ..) => return Ok(()),
            }
        }
    };
    if watch().is_err() {
        let _ = child.kill();
    }
    let code = child.wait().map_err(failed)?.code();
    code.map(|code| code as u8)
        .ok_or_else(|| failed(io::Error::other("it was killed")))
}

fn failed(error: io::Error) -> Refusal {
    Refusal::unavailable(
        format!("the supervisor could not run its helper: {error}"),
        "try again",
    )
}
