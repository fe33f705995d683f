//! Offers each server inside on the same port of the host's loopback, so that the user's browser can open it.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use sysknife_sandbox::confine::Control;

use super::{dial, serve_each};
use crate::notices::Notices;

const MAX_SERVERS: usize = 64;
/// Other programs trust a server on a lower port to be root's.
const FIRST_PORT: u16 = 1024;
const LISTENING: &str = "0A";

pub struct Servers {
    sandbox_pid: u32,
    control: Control,
    /// The supervisor's own ports inside.
    own_ports: Vec<u16>,
    /// None if the host's port is taken.
    offered: HashMap<u16, Option<Arc<TcpListener>>>,
}

impl Servers {
    pub fn new(sandbox_pid: u32, control: Control, own_ports: Vec<u16>) -> Self {
        Self {
            sandbox_pid,
            control,
            own_ports,
            offered: HashMap::new(),
        }
    }

    /// Follows the servers that have started or stopped inside.
    pub fn refresh(&mut self, notices: &Notices) {
        let listening = self.listening();
        self.offered.retain(|port, listener| {
            let stays = listening.contains_key(port);
            if let (false, Some(listener)) = (stays, listener) {
                // This ends the thread that waits for connections.
                let _ = rustix::net::shutdown(&**listener, rustix::net::Shutdown::Both);
            }
            stays
        });
        for (port, ip) in listening {
            if self.offered.contains_key(&port) || self.offered.len() >= MAX_SERVERS {
                continue;
            }
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
                .ok()
                .map(Arc::new);
            match &listener {
                Some(listener) => {
                    let control = self.control.clone();
                    let address = SocketAddr::new(ip, port);
                    serve_each(Arc::clone(listener), move |outside| dial::relay(&outside, &control.connect(address)?));
                }
                None => notices.add(format!("the server on port {port} cannot be reached from outside, where that port is taken")),
            }
            self.offered.insert(port, listener);
        }
    }

    /// Each port, with an address at which it is reached.
    fn listening(&self) -> BTreeMap<u16, IpAddr> {
        let mut listening = BTreeMap::new();
        for table in ["tcp6", "tcp"] {
            let Ok(file) = File::open(format!("/proc/{}/net/{table}", self.sandbox_pid)) else {
                continue;
            };
            // The kernel lists the listening sockets first.
            let lines = BufReader::new(file).lines().map_while(Result::ok).skip(1);
            listening.extend(lines.map_while(|line| listener_in(&line)));
        }
        listening.retain(|port, _| *port >= FIRST_PORT && !self.own_ports.contains(port));
        listening
    }
}

fn listener_in(line: &str) -> Option<(u16, IpAddr)> {
    let [_, local, _, LISTENING, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    let (address, port) = local.split_once(':')?;
    // Each four bytes are written as one number of this machine's byte order.
    let mut bytes = Vec::new();
    for word in hex::decode(address).ok()?.chunks_exact(4) {
        bytes.extend(u32::from_be_bytes(word.try_into().ok()?).to_ne_bytes());
    }
    let ip = match (<[u8; 4]>::try_from(&*bytes), <[u8; 16]>::try_from(&*bytes)) {
        (Ok([0, 0, 0, 0]), _) => Ipv4Addr::LOCALHOST.into(),
        (Ok(ip), _) => IpAddr::from(ip),
        (_, Ok(ip)) if ip == [0; 16] => Ipv6Addr::LOCALHOST.into(),
        (_, ip) => IpAddr::from(ip.ok()?).to_canonical(),
    };
    Some((u16::from_str_radix(port, 16).ok()?, ip))
}
