//! Hosts and ports: as a connection names one, and as a grant covers some.

use std::fmt;
use std::net::{IpAddr, UdpSocket};

use sysknife_base::text::word;
use sysknife_base::{Refusal, Result};

/// Where one connection is to go.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    /// A name in lower case, or an IP address without brackets.
    pub host: String,
    pub port: u16,
}

/// Some hosts that connections may go to.
#[derive(Clone, Debug, PartialEq)]
pub struct Destination {
    /// It may start with `*.`.
    host: String,
    ports: Ports,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ports {
    Any,
    Web,
    Only(u16),
}

impl Address {
    /// None unless `host` is a plain name or an IP address.
    pub fn new(host: &str, port: u16) -> Option<Self> {
        let host = host
            .trim_start_matches('[')
            .trim_end_matches([']', '.'])
            .to_ascii_lowercase();
        if let Ok(ip) = host.parse::<IpAddr>() {
            let host = ip.to_canonical().to_string();
            return Some(Self { host, port });
        }
        let is_plain = host
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
        (is_plain && (1..=253).contains(&host.len())).then_some(Self { host, port })
    }

    /// Of `host` or `host:port`.
    pub fn of_authority(authority: &str, usual_port: u16) -> Option<Self> {
        match authority.rsplit_once(':') {
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
                Self::new(host, port.parse().ok()?)
            }
            _ => Self::new(authority, usual_port),
        }
    }

    /// Of a URL with the scheme `http` or `https`.
    pub fn of_http(url: &str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://")?;
        let usual_port = match &*scheme.to_ascii_lowercase() {
            "http" => 80,
            "https" => 443,
            _ => return None,
        };
        let authority = rest.split(['/', '?', '#']).next()?;
        Self::of_authority(authority.rsplit('@').next()?, usual_port)
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.host.contains(':') {
            write!(formatter, "[{}]:{}", self.host, self.port)
        } else {
            write!(formatter, "{}:{}", self.host, self.port)
        }
    }
}

impl Destination {
    /// `NAME`, `*.NAME` or an IP address, with a port or without. A URL stands for its host and port.
    pub fn granted(text: &str) -> Result<Self> {
        let text = text.trim();
        let (star, rest) = text
            .strip_prefix("*.")
            .map_or(("", text), |rest| ("*.", rest));
        let address = Address::of_http(rest).or_else(|| Address::of_authority(rest, 0));
        let address = address.ok_or_else(|| {
            Refusal::invalid(
                format!("{} is no host", word(text)),
                "write a name such as docs.rs or *.example.org, or an IP address, with :PORT if only that port is needed",
            )
        })?;
        Ok(Self {
            host: format!("{star}{}", address.host),
            ports: if address.port == 0 {
                Ports::Any
            } else {
                Ports::Only(address.port)
            },
        })
    }

    /// The ports 80 and 443 of a host, which may start with `*.`.
    pub fn web(host: &str) -> Self {
        Self {
            host: host.into(),
            ports: Ports::Web,
        }
    }

    pub fn exactly(address: Address) -> Self {
        Self {
            host: address.host,
            ports: Ports::Only(address.port),
        }
    }

    pub fn covers(&self, address: &Address) -> bool {
        let has_host = match self.host.strip_prefix('*') {
            Some(ending) => address.host.ends_with(ending),
            None => address.host == self.host,
        };
        has_host
            && match self.ports {
                Ports::Any => true,
                Ports::Web => matches!(address.port, 80 | 443),
                Ports::Only(port) => address.port == port,
            }
    }

    /// Some if it is one port of the host's loopback, which must then be offered on the sandbox's own.
    pub fn loopback_port(&self) -> Option<u16> {
        let Ports::Only(port) = self.ports else {
            return None;
        };
        Address::new(&self.host, port)?
            .is_loopback()
            .then_some(port)
    }
}

/// Whether it is an address of this machine. Nothing is sent to find that out.
pub fn is_own(ip: IpAddr) -> bool {
    ip.is_loopback() || ip.is_unspecified() || UdpSocket::bind((ip, 0)).is_ok()
}

/// Whether it is on this machine or a local network, where services trust whoever can reach them.
pub fn is_local(ip: IpAddr) -> bool {
    const NAT64: [u16; 6] = [0x64, 0xff9b, 0, 0, 0, 0];
    let is_reserved = match ip.to_canonical() {
        // The last is shared address space, which carriers, clouds and VPNs use.
        IpAddr::V4(ip) => {
            ip.is_private()
                || ip.is_link_local()
                || matches!(ip.octets(), [0 | 224.., ..] | [100, 64..128, ..])
        }
        IpAddr::V6(ip) if ip.segments().starts_with(&NAT64) => {
            is_local(IpAddr::V4((ip.to_bits() as u32).into()))
        }
        IpAddr::V6(ip) => ip.is_unique_local() || ip.is_unicast_link_local() || ip.is_multicast(),
    };
    is_reserved || is_own(ip.to_canonical())
}

/// `text` without the `user:password@` of any URL in it.
pub fn without_login(text: &str) -> String {
    let mut pieces = text.split("://");
    let mut public = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let authority = piece
            .split(['/', ' ', '"', '\''])
            .next()
            .unwrap_or_default();
        public.extend(["://", &piece[authority.rfind('@').map_or(0, |at| at + 1)..]]);
    }
    public
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_covers_its_hosts_and_ports_only() {
        let covers = |grant: &str, authority: &str| {
            Destination::granted(grant)
                .unwrap()
                .covers(&Address::of_authority(authority, 443).unwrap())
        };
        assert!(covers("Docs.RS", "docs.rs.:8443") && covers("*.example.org", "a.b.example.org"));
        assert!(covers("https://docs.rs/path", "docs.rs") && covers("[::1]:80", "[0::1]:80"));
        assert!(
            !covers("docs.rs", "docs.rs.example") && !covers("*.example.org", "badexample.org")
        );
        assert!(!covers("docs.rs:80", "docs.rs") && Destination::granted("*").is_err());
    }

    #[test]
    fn local_addresses_are_known_in_each_spelling() {
        for ip in [
            "127.0.0.9",
            "0.0.0.0",
            "10.1.2.3",
            "169.254.1.1",
            "100.100.1.1",
            "::ffff:192.168.0.1",
            "64:ff9b::a00:1",
            "fd00::1",
            "fe80::1",
        ] {
            assert!(is_local(ip.parse().unwrap()), "{ip}");
        }
        assert!(
            !is_local("198.51.100.7".parse().unwrap()) && !is_local("2001:db8::7".parse().unwrap())
        );
    }
}
