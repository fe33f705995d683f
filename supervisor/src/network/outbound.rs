//! Connections from inside: through the proxy that the variables name, or redirected from programs that ignore those.

use std::io::{self, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::time::Duration;

use super::address::Address;
use super::dial::{read_head, relay};
use super::gate::Gate;
use super::names::Names;

const MAX_HEADERS: usize = 256;
const TIME_TO_SPEAK: Duration = Duration::from_millis(200);

pub fn serve_proxied(mut inside: TcpStream, gate: &Gate) -> io::Result<()> {
    let head = read_head(&inside)?;
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(&head).map_err(io::Error::other)?;
    let method = request.method.unwrap_or_default();
    let target = request.path.unwrap_or_default();
    let address = match method {
        "CONNECT" => Address::of_authority(target, 443),
        _ => Address::of_http(target),
    };
    let Some(address) = address else {
        return refuse(
            &inside,
            "sysknife: this is the sandbox's proxy, and the request names no host",
        );
    };
    let mut outside = match gate.connect(&address) {
        Ok(outside) => outside,
        Err(refused) => return refuse(&inside, &refused),
    };
    if method == "CONNECT" {
        inside.write_all(b"HTTP/1.1 200 Connected\r\n\r\n")?;
    } else {
        outside.write_all(&for_the_server(&request))?;
    }
    relay(&inside, &outside)
}

pub fn serve_redirected(inside: TcpStream, gate: &Gate, names: &Names) -> io::Result<()> {
    let dialled = rustix::net::sockopt::ip_original_dst(&inside)?;
    let host = names
        .name_of(*dialled.ip())
        .unwrap_or_else(|| dialled.ip().to_string());
    let address = Address::new(&host, dialled.port()).ok_or(io::ErrorKind::InvalidData)?;
    serve_direct(inside, gate, &address)
}

/// For a port of the host's loopback that is offered on the sandbox's own.
pub fn serve_offered(inside: TcpStream, gate: &Gate) -> io::Result<()> {
    let address = Address {
        host: "localhost".into(),
        port: inside.local_addr()?.port(),
    };
    let by_number = Address {
        host: Ipv4Addr::LOCALHOST.to_string(),
        ..address.clone()
    };
    // It keeps its role, such as that of the client's API, in whichever way the user has written it.
    let is_known = gate
        .known
        .iter()
        .any(|known| known.destination.covers(&by_number));
    serve_direct(inside, gate, if is_known { &by_number } else { &address })
}

fn serve_direct(inside: TcpStream, gate: &Gate, address: &Address) -> io::Result<()> {
    let refused = match gate.connect(address) {
        Ok(outside) => return relay(&inside, &outside),
        Err(refused) => refused,
    };
    let mut start = [0; 16];
    inside.set_read_timeout(Some(TIME_TO_SPEAK))?;
    let count = inside.peek(&mut start).unwrap_or(0);
    let method = start[..count]
        .split(|byte| *byte == b' ')
        .next()
        .unwrap_or_default();
    if [&b"GET"[..], b"HEAD", b"POST", b"PUT", b"PATCH", b"DELETE"].contains(&method) {
        return refuse(&inside, &refused);
    }
    // Another protocol has no place for a reason. A reset at least does not look like an empty answer.
    Ok(rustix::net::sockopt::set_socket_linger(
        &inside,
        Some(Duration::ZERO),
    )?)
}

/// The request as a server expects it. The connection ends after it, since the next one may be for another host.
fn for_the_server(request: &httparse::Request) -> Vec<u8> {
    let place = request
        .path
        .unwrap_or_default()
        .split_once("://")
        .unwrap_or_default()
        .1;
    let path = place.find('/').map_or("/", |start| &place[start..]);
    let mut head = format!(
        "{} {path} HTTP/1.{}\r\n",
        request.method.unwrap_or_default(),
        request.version.unwrap_or(1)
    )
    .into_bytes();
    let is_upgrade = request
        .headers
        .iter()
        .any(|header| header.name.eq_ignore_ascii_case("upgrade"));
    for header in request.headers.iter() {
        if !matches!(
            &*header.name.to_ascii_lowercase(),
            "connection" | "proxy-connection" | "proxy-authorization" | "keep-alive"
        ) {
            head.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
    }
    head.extend(if is_upgrade {
        &b"Connection: upgrade\r\n\r\n"[..]
    } else {
        b"Connection: close\r\n\r\n"
    });
    head
}

fn refuse(mut inside: &TcpStream, reason: &str) -> io::Result<()> {
    let head = "HTTP/1.1 403 Refused by sysknife\r\nContent-Type: text/plain; charset=utf-8\r\nConnection: close";
    inside.write_all(
        format!(
            "{head}\r\nContent-Length: {}\r\n\r\n{reason}\n",
            reason.len() + 1
        )
        .as_bytes(),
    )?;
    // Closing with unread bytes would reset the connection, and the reason might be lost.
    inside.shutdown(Shutdown::Write)?;
    inside.set_read_timeout(Some(TIME_TO_SPEAK))?;
    io::copy(&mut inside, &mut io::sink()).map(drop)
}
