//! Just enough of netlink to set up one network namespace.

use std::io;
use std::os::fd::OwnedFd;

use nix::libc::{NLM_F_ACK, NLM_F_REQUEST};
use rustix::net::{
    AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType, recv, send, socket_with,
};

const HEADER_BYTES: usize = 16;
const NESTED: u16 = 1 << 15;

/// Requests that are sent together.
#[derive(Default)]
pub struct Batch {
    bytes: Vec<u8>,
    awaited: usize,
}

pub fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let length = 4 + value.len();
    let mut bytes = [&(length as u16).to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(length.next_multiple_of(4), 0);
    bytes
}

pub fn nested(kind: u16, attributes: &[Vec<u8>]) -> Vec<u8> {
    attribute(kind | NESTED, &attributes.concat())
}

pub fn text(kind: u16, value: &str) -> Vec<u8> {
    attribute(kind, format!("{value}\0").as_bytes())
}

/// Netfilter's numbers are big-endian.
pub fn number(kind: u16, value: i32) -> Vec<u8> {
    attribute(kind, &value.to_be_bytes())
}

impl Batch {
    /// A request whose success is awaited.
    pub fn request(&mut self, kind: u16, flags: i32, parts: &[Vec<u8>]) {
        self.mark(kind, flags | NLM_F_ACK, parts);
        self.awaited += 1;
    }

    /// A message that gets no answer.
    pub fn mark(&mut self, kind: u16, flags: i32, parts: &[Vec<u8>]) {
        let body = parts.concat();
        self.bytes
            .extend(((HEADER_BYTES + body.len()) as u32).to_ne_bytes());
        self.bytes.extend(kind.to_ne_bytes());
        self.bytes
            .extend(((flags | NLM_F_REQUEST) as u16).to_ne_bytes());
        // The sequence number and the sender, which the kernel does not need.
        self.bytes.extend([0; 8]);
        self.bytes.extend(body);
    }

    /// Fails with the first request that the kernel refuses. Returns the socket.
    pub fn send(self, protocol: Option<Protocol>) -> io::Result<OwnedFd> {
        let socket = socket_with(
            AddressFamily::NETLINK,
            SocketType::RAW,
            SocketFlags::CLOEXEC,
            protocol,
        )?;
        send(&socket, &self.bytes, SendFlags::empty())?;
        for _ in 0..self.awaited {
            let mut answer = [0; HEADER_BYTES + 4];
            // The kernel has answered by the time that `send` returns.
            recv(&socket, &mut answer, RecvFlags::DONTWAIT)?;
            let code = i32::from_ne_bytes(answer[HEADER_BYTES..].try_into().expect("four bytes"));
            if code != 0 {
                return Err(io::Error::from_raw_os_error(-code));
            }
        }
        Ok(socket)
    }
}
