//! The command's network. Each connection that leaves is judged by the [`Gate`], and then relayed by a thread of its own.

mod address;
mod dial;
mod gate;
mod inbound;
pub mod known;
mod names;
mod outbound;

use std::io;
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

pub use self::address::{Address, Destination, without_login};
pub use self::gate::Gate;
pub use self::inbound::Servers;
use self::names::Names;
use crate::git::{self, Repository};

/// Both are below the ports that the kernel hands out, and no known server uses them.
pub const PROXY_PORT: u16 = 29_872;
pub const GIT_PORT: u16 = 29_873;
const MAX_CONNECTIONS: usize = 1024;

/// Starts to serve the sockets inside. The first two `ports` are [`PROXY_PORT`] and [`GIT_PORT`].
pub fn serve(
    names: UdpSocket,
    redirected: Option<TcpListener>,
    ports: Vec<TcpListener>,
    gate: &Arc<Gate>,
    repository: &Arc<Repository>,
) {
    let table = Arc::new(Names::default());
    if let Some(listener) = redirected {
        let gate = Arc::clone(gate);
        let table = Arc::clone(&table);
        serve_each(listener.into(), move |inside| {
            outbound::serve_redirected(inside, &gate, &table)
        });
    }
    thread::spawn(move || table.serve(&names));
    for (position, listener) in ports.into_iter().enumerate() {
        let gate = Arc::clone(gate);
        let repository = Arc::clone(repository);
        serve_each(listener.into(), move |inside| match position {
            0 => outbound::serve_proxied(inside, &gate),
            1 => git::http::serve(inside, &repository, &gate),
            _ => outbound::serve_offered(inside, &gate),
        });
    }
}

/// Until the listener is shut down. A connection that fails is only closed.
fn serve_each(
    listener: Arc<TcpListener>,
    serve: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static,
) {
    let serve = Arc::new(serve);
    thread::spawn(move || {
        loop {
            match listener.accept() {
                // Each connection holds a reference.
                Ok((connection, _)) if Arc::strong_count(&serve) <= MAX_CONNECTIONS => {
                    let serve = Arc::clone(&serve);
                    let _ = thread::Builder::new().spawn(move || serve(connection));
                }
                Ok(_) => {}
                Err(error) if error.kind() == io::ErrorKind::InvalidInput => return,
                // There are no descriptors left.
                Err(_) => thread::sleep(Duration::from_millis(50)),
            }
        }
    });
}
