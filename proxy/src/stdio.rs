//! Serving the client that started the proxy.

use std::rc::Rc;
use std::time::Duration;

use nix::unistd::getppid;
use sysknife_guard::streams;
use tokio::io::BufReader;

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
        async move { link.to_client.write_to(streams::output()).await }
    });
    let client = async {
        let mut input = BufReader::with_capacity(64 << 10, streams::input());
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
