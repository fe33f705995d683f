//! Serving the client that started the proxy.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::rc::Rc;
use std::time::Duration;

use nix::unistd::getppid;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;

use crate::link::Link;
use crate::server::Upstream;
use crate::session::{SharedGate, TICK};
use crate::wire::frame;

/// For a client that takes the last answers slowly.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

/// Returns the server's exit code.
pub async fn serve(gate: &SharedGate, upstream: &Upstream) -> u8 {
    let link = Link::open(gate);
    let mut writer = tokio::task::spawn_local({
        let link = Rc::clone(&link);
        async move { link.to_client.write_to(output()).await }
    });
    let client = async {
        let mut input = BufReader::with_capacity(64 << 10, input());
        while let Some(frame) = frame::next_line(&mut input).await {
            link.take_from_stream(frame).await;
            link.to_server.room_unless_stalled().await;
            if link.to_client.is_overfull() {
                link.to_client.room().await;
            }
        }
        link.end_of_stream().await;
        std::future::pending().await
    };
    let parent = getppid();
    // Another process may hold the pipe open after the client has died.
    let orphaned = async {
        while getppid() == parent {
            tokio::time::sleep(TICK).await;
        }
    };
    let code = tokio::select! {
        code = upstream.serve(&link) => code,
        never = client => never,
        _ = &mut writer => return 0,
        () = orphaned => return 0,
    };
    let _ = tokio::time::timeout(FLUSH_TIMEOUT, writer).await;
    code
}

// tokio's own standard streams go through another thread, which would double what the proxy adds to a call. Node gives
// its children sockets, and other clients pipes.

fn input() -> Box<dyn AsyncRead + Unpin> {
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

fn output() -> Box<dyn AsyncWrite + Unpin> {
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
