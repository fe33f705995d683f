//! What `sysknife` does inside the sandbox. The guard's state is not there, so the hook, the proxy and the MCP server are
//! stubs: each hands its standard streams to the supervisor, which runs the real thing outside.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command};

use sysknife_base::{Refusal, Result};
use sysknife_sandbox::confine::channel;

use crate::SOCKET;
use crate::git::ssh;
pub use crate::service::ProxyRequest;
use crate::service::{Reply, Request};

/// What git inside runs in place of `ssh`.
pub const SSH_COMMAND: &str = "ssh-through-supervisor";

pub fn is_inside() -> bool {
    Path::new(SOCKET).exists()
}

/// Each of these returns the exit code.
pub fn hook() -> Result<u8> {
    ask(&Request::Hook, &[])
}

pub fn mcp() -> Result<u8> {
    ask(&Request::Mcp, &[])
}

/// The server itself runs inside.
pub fn proxy(request: ProxyRequest) -> Result<u8> {
    let server = request.command.clone();
    ask(&Request::Proxy(request), &server)
}

/// `arguments` are those that git gives to `ssh`.
pub fn ssh(arguments: &[OsString]) -> Result<u8> {
    let arguments: Vec<_> = arguments
        .iter()
        .map(|argument| argument.to_string_lossy())
        .collect();
    let [options @ .., login, command] = &arguments[..] else {
        return Err(Refusal::invalid(
            "this is only for git",
            "run git fetch or git push",
        ));
    };
    let port = options
        .windows(2)
        .find(|pair| pair[0] == "-p")
        .and_then(|pair| pair[1].parse().ok());
    let request = ssh::Request {
        login: login.to_string(),
        port,
        command: command.to_string(),
        wants_protocol_2: std::env::var("GIT_PROTOCOL")
            .is_ok_and(|protocol| protocol == "version=2"),
    };
    ask(&Request::Ssh(request), &[])
}

fn ask(request: &Request, server: &[OsString]) -> Result<u8> {
    let unanswered = |error: io::Error| {
        Refusal::unavailable(
            format!("the supervisor of `sysknife run` does not answer: {error}"),
            "start the command again",
        )
    };
    let supervisor = UnixStream::connect(SOCKET).map_err(unanswered)?;
    channel::send(
        &supervisor,
        request,
        &[
            io::stdin().as_fd(),
            io::stdout().as_fd(),
            io::stderr().as_fd(),
        ],
    )
    .map_err(unanswered)?;
    let mut servers = Vec::new();
    loop {
        match channel::receive(&supervisor).map_err(unanswered)? {
            (Reply::StartServer, mut streams) => servers.push(start(server, streams.pop())?),
            (Reply::Refused(refusal), _) => return Err(refusal),
            (Reply::Exited(code), _) => return Ok(stop(servers).unwrap_or(code)),
        }
    }
}

fn start(server: &[OsString], connection: Option<OwnedFd>) -> Result<Child> {
    let start = || {
        let (program, arguments) = server.split_first().ok_or(io::ErrorKind::NotFound)?;
        let connection = connection.ok_or(io::ErrorKind::NotConnected)?;
        Command::new(program)
            .args(arguments)
            .stdin(connection.try_clone()?)
            .stdout(connection)
            .spawn()
    };
    start().map_err(|error| {
        let name = server.first().map(|name| name.to_string_lossy()).unwrap_or_default();
        Refusal::invalid(
            format!("{name} cannot be started: {error}"),
            "if it is installed outside the project, grant its folder with `sysknife run --allow-read`",
        )
    })
}

/// Returns the exit code of the only server, if it has failed by itself.
fn stop(mut servers: Vec<Child>) -> Option<u8> {
    for server in &mut servers {
        let _ = server.kill();
    }
    let [server] = &mut servers[..] else {
        return None;
    };
    server
        .wait()
        .ok()?
        .code()
        .filter(|code| *code != 0)
        .map(|code| code as u8)
}
