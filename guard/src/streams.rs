//! Standard input and output, for the programs that serve an agent's client on them: a proxy and the MCP server.
//!
//! tokio's own standard streams go through a pool of threads. That would double what the proxy adds to a call, and each
//! thread that the pool gains keeps memory of its own. Node gives its children sockets, and other clients pipes.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;

pub fn input() -> Box<dyn AsyncRead + Send + Unpin> {
    let stdin = io::stdin();
    if let Some(socket) = socket(stdin.as_fd()) {
        return Box::new(socket);
    }
    let copy = stdin.as_fd().try_clone_to_owned();
    match copy.and_then(pipe::Receiver::from_owned_fd) {
        Ok(pipe) => Box::new(pipe),
        Err(_) => Box::new(tokio::io::stdin()),
    }
}

pub fn output() -> Box<dyn AsyncWrite + Send + Unpin> {
    let stdout = io::stdout();
    if let Some(socket) = socket(stdout.as_fd()) {
        return Box::new(socket);
    }
    let copy = stdout.as_fd().try_clone_to_owned();
    match copy.and_then(pipe::Sender::from_owned_fd) {
        Ok(pipe) => Box::new(pipe),
        Err(_) => Box::new(tokio::io::stdout()),
    }
}

fn socket(stream: BorrowedFd) -> Option<UnixStream> {
    let file = File::from(stream.try_clone_to_owned().ok()?);
    if !file.metadata().ok()?.file_type().is_socket() {
        return None;
    }
    let socket = std::os::unix::net::UnixStream::from(OwnedFd::from(file));
    socket.set_nonblocking(true).ok()?;
    UnixStream::from_std(socket).ok()
}
