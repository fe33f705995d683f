//! Argument types of the network actions.

use std::net::IpAddr;

use crate::actions::prelude::*;

validated!(Address, "an IP address such as \"192.0.2.1\"", |address| {
    address.parse::<IpAddr>().is_ok()
});

impl Address {
    pub fn ip(&self) -> IpAddr {
        self.parse().expect("validated")
    }
}

validated!(
    HostAddress,
    "an address with its prefix length, such as \"192.0.2.10/24\"",
    |address| {
        Prefix::parse(address).is_some_and(|Prefix { ip, length }| {
            address.contains('/')
                && length > 0
                && !ip.is_unspecified()
                && !ip.is_multicast()
                && !ip.is_loopback()
        })
    }
);

validated!(
    Interface,
    "the name of a network interface, such as \"eth0\"",
    |name| {
        // The kernel allows alternative names this much.
        is_word(name, 127) && !name.contains('/')
    }
);

/// Refuses the name of an interface that a new file could not match as it is written.
pub fn require_plain_name(interface: &str) -> Result<()> {
    if is_token(interface, "._-+@=,~", 15) {
        return Ok(());
    }
    Err(Refusal::invalid(
        format!(
            "the name {} cannot be written into a file for networkd",
            crate::text::word(interface)
        ),
        "write a file that matches the interface by its MAC address, with file.write",
    ))
}

validated!(
    ListedName,
    "a host name such as \"db.example.org\"",
    |name| {
        is_word(name, 254)
            && !name.contains('#')
            && !name.trim_end_matches('.').is_empty()
            && name.parse::<IpAddr>().is_err()
    }
);

fn is_word(text: &str, max: usize) -> bool {
    !text.is_empty()
        && is_line(text, max)
        && !text.starts_with('-')
        && !text.contains(char::is_whitespace)
}

validated!(DnsName, "a host name such as \"db.example.org\"", |name| {
    let labels = name.strip_suffix('.').unwrap_or(name).split('.');
    name.len() <= 253
        && name.parse::<IpAddr>().is_err()
        && labels.into_iter().all(|label| is_token(label, "_-", 63))
});

/// An address with a prefix length: that of an interface, or the destination of a route.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prefix {
    pub ip: IpAddr,
    pub length: u32,
}

impl Prefix {
    pub fn parse(text: &str) -> Option<Self> {
        Network::try_from(text.to_owned()).ok()?;
        let (ip, length) = text
            .split_once('/')
            .map_or((text, None), |(ip, length)| (ip, length.parse().ok()));
        let ip: IpAddr = ip.parse().ok()?;
        Some(Self {
            ip,
            length: length.unwrap_or(if ip.is_ipv4() { 32 } else { 128 }),
        })
    }

    /// As `parse`, with the host bits cleared.
    pub fn parse_subnet(text: &str) -> Option<Self> {
        Self::parse(&Network::try_from(text.to_owned()).ok()?.canonical())
    }

    /// The destination of the default route for addresses like `ip`.
    pub fn everything(ip: IpAddr) -> Self {
        Self {
            ip: if ip.is_ipv4() {
                [0u8; 4].into()
            } else {
                [0u8; 16].into()
            },
            length: 0,
        }
    }

    pub fn contains(self, other: IpAddr) -> bool {
        let differing = match (self.ip, other) {
            (IpAddr::V4(one), IpAddr::V4(other)) => {
                (one.to_bits() ^ other.to_bits()).leading_zeros()
            }
            (IpAddr::V6(one), IpAddr::V6(other)) => {
                (one.to_bits() ^ other.to_bits()).leading_zeros()
            }
            _ => return false,
        };
        differing >= self.length
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.contains(other.ip) || other.contains(self.ip)
    }
}

/// Such an address is on every link, whatever its subnets.
pub fn is_link_local(address: IpAddr) -> bool {
    matches!(address, IpAddr::V6(address) if address.is_unicast_link_local())
}

impl std::fmt::Display for Prefix {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}/{}", self.ip, self.length)
    }
}
