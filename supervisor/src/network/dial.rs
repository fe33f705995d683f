//! Making a connection outside, and relaying it.

use std::env;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};

use super::address::Address;

const TIME_TO_CONNECT: Duration = Duration::from_secs(15);
const PIPE_BYTES: usize = 256 << 10;
const MAX_HEAD_BYTES: usize = 64 << 10;

/// The URL of the proxy through which the user reaches this address, if any.
pub fn users_proxy(address: &Address) -> Option<String> {
    let variable = |name: &str| {
        env::var(name)
            .or_else(|_| env::var(name.to_uppercase()))
            .ok()
            .filter(|value| !value.is_empty())
    };
    let is_exempt = |entry: &str| {
        let entry = entry
            .trim()
            .trim_start_matches(['*', '.'])
            .to_ascii_lowercase();
        address.host == entry || address.host.ends_with(&format!(".{entry}"))
    };
    let exempt = variable("no_proxy").unwrap_or_default();
    if address.is_loopback() || exempt == "*" || exempt.split(',').any(is_exempt) {
        return None;
    }
    variable(if address.port == 80 {
        "http_proxy"
    } else {
        "https_proxy"
    })
}

pub fn directly(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut failure = io::Error::other("its name has no address");
    for address in addresses {
        match TcpStream::connect_timeout(address, TIME_TO_CONNECT) {
            Ok(connection) => return Ok(connection),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

pub fn through(proxy: &str, address: &Address) -> io::Result<TcpStream> {
    let authority = proxy.trim_start_matches("http://").trim_end_matches('/');
    let (login, place) = authority.rsplit_once('@').unwrap_or(("", authority));
    let proxy = Address::of_authority(place, 80).ok_or_else(|| {
        io::Error::other("only a proxy whose URL starts with http:// can be used")
    })?;
    let mut connection = directly(&Vec::from_iter(
        (&*proxy.host, proxy.port).to_socket_addrs()?,
    ))?;
    let mut request = format!("CONNECT {address} HTTP/1.1\r\nHost: {address}\r\n");
    if !login.is_empty() {
        let login: Vec<_> = percent_encoding::percent_decode_str(login).collect();
        request += &format!(
            "Proxy-Authorization: Basic {}\r\n",
            BASE64_STANDARD.encode(login)
        );
    }
    connection.write_all(format!("{request}\r\n").as_bytes())?;
    let answer = String::from_utf8_lossy(&read_head(&connection)?).into_owned();
    if answer.split(' ').nth(1) != Some("200") {
        return Err(io::Error::other(format!(
            "the proxy says {}",
            answer.lines().next().unwrap_or_default()
        )));
    }
    Ok(connection)
}

/// Reads up to HTTP's empty line, and not a byte more.
pub fn read_head(mut connection: &TcpStream) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    let mut ahead = [0; 4096];
    while !head.ends_with(b"\r\n\r\n") && !head.ends_with(b"\n\n") {
        let count = connection.peek(&mut ahead)?;
        if count == 0 || head.len() > MAX_HEAD_BYTES {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let line = ahead[..count]
            .iter()
            .position(|byte| *byte == b'\n')
            .map_or(count, |end| end + 1);
        connection.read_exact(&mut ahead[..line])?;
        head.extend(&ahead[..line]);
    }
    Ok(head)
}

/// Until both have stopped sending.
pub fn relay(one: &TcpStream, other: &TcpStream) -> io::Result<()> {
    // Each has gathered its small writes already.
    one.set_nodelay(true)?;
    other.set_nodelay(true)?;
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, || pass_on(one, other))?;
        pass_on(other, one);
        Ok(())
    })
}

fn pass_on(from: &TcpStream, to: &TcpStream) {
    if move_all(from, to).is_ok() {
        let _ = to.shutdown(Shutdown::Write);
    } else {
        // This ends the other direction too.
        let _ = to.shutdown(Shutdown::Both);
        let _ = from.shutdown(Shutdown::Both);
    }
}

/// Through a pipe, the kernel hands the pages on without copying them.
fn move_all(from: &TcpStream, to: &TcpStream) -> io::Result<()> {
    let (reader, writer) = pipe_with(PipeFlags::CLOEXEC)?;
    let mut is_enlarged = false;
    loop {
        let mut left = rustix::io::retry_on_intr(|| {
            splice(from, None, &writer, None, PIPE_BYTES, SpliceFlags::MOVE)
        })?;
        if left == 0 {
            return Ok(());
        }
        // A user has only so many pages for pipes, so only a download gets more.
        if left >= 32 << 10 && !std::mem::replace(&mut is_enlarged, true) {
            let _ = fcntl_setpipe_size(&writer, PIPE_BYTES);
        }
        while left > 0 {
            left -= rustix::io::retry_on_intr(|| {
                splice(&reader, None, to, None, left, SpliceFlags::MOVE)
            })?;
        }
    }
}
