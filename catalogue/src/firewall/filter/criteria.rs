//! What a rule asks of a packet.

use std::fmt;
use std::net::IpAddr;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::ranges::Ranges;

/// In the order in which packets are told apart. The source comes late, so that many bans on one port leave one set
/// of packets with holes in it, and not a set for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Field {
    Family,
    Protocol,
    Port,
    Interface,
    Destination,
    SourcePort,
    Source,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Family {
    V4,
    V6,
}

impl Family {
    pub const BOTH: [Self; 2] = [Self::V4, Self::V6];

    pub fn of(address: IpAddr) -> Self {
        if address.is_ipv4() {
            Self::V4
        } else {
            Self::V6
        }
    }

    pub fn ranges(self) -> Ranges {
        Ranges::one(self as u128)
    }
}

impl fmt::Display for Family {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::V4 => "IPv4",
            Self::V6 => "IPv6",
        })
    }
}

/// How many of the packets that fit a rule's fields it matches. Some criteria, such as a rate or a mark, depend on more
/// than the packet.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub enum Chance {
    #[default]
    Always,
    /// Those that keep to a limit.
    Usually,
    /// Those that pass a limit, or fit something that is not modelled.
    Sometimes,
    Never,
}

#[derive(Clone, Debug, Default)]
pub struct Criteria {
    /// Sorted by field. A large named set is shared by the rules that use it.
    fields: Vec<(Field, Rc<Ranges>)>,
    chance: Chance,
}

impl Criteria {
    pub fn fields(&self) -> &[(Field, Rc<Ranges>)] {
        &self.fields
    }

    pub fn chance(&self) -> Chance {
        self.chance
    }

    pub fn matches_everything(&self) -> bool {
        self.fields.is_empty() && self.chance == Chance::Always
    }

    /// Whether it asks for certain senders, and `address` is among them.
    pub fn singles_out(&self, address: IpAddr) -> bool {
        let allows = |field, value: &Ranges| {
            self.fields
                .iter()
                .all(|(other, values)| *other != field || values.overlaps(value))
        };
        self.fields.iter().any(|(field, _)| *field == Field::Source)
            && allows(Field::Family, &Family::of(address).ranges())
            && allows(Field::Source, &Ranges::one(address_number(address)))
    }

    pub fn require(&mut self, field: Field, values: impl Into<Rc<Ranges>>) {
        // No real rule comes near this, and it keeps the cost of one rule bounded.
        const MAX_FIELDS: usize = 32;
        if self.fields.len() == MAX_FIELDS {
            return self.limit_to(Chance::Sometimes);
        }
        let place = self.fields.partition_point(|(other, _)| *other <= field);
        self.fields.insert(place, (field, values.into()));
    }

    pub fn limit_to(&mut self, chance: Chance) {
        if chance > self.chance {
            self.chance = chance;
        }
    }

    pub fn require_that(&mut self, holds: bool) {
        if !holds {
            self.limit_to(Chance::Never);
        }
    }

    /// For `values` that were parsed from a listing. If they were not understood, the rule may or may not match.
    pub fn require_parsed(&mut self, field: Field, values: Option<Ranges>, is_negated: bool) {
        match values {
            Some(values) if is_negated => self.require(field, values.complement()),
            Some(values) => self.require(field, values),
            None => self.limit_to(Chance::Sometimes),
        }
    }

    /// For an address or a subnet, which also settles the version of IP.
    pub fn require_network(&mut self, field: Field, text: &str, is_negated: bool) {
        let Some((family, addresses)) = network(text) else {
            return self.limit_to(Chance::Sometimes);
        };
        self.require(Field::Family, family.ranges());
        self.require_parsed(field, Some(addresses), is_negated);
    }
}

pub const TCP: u128 = 6;
pub const UDP: u128 = 17;

/// By name or by number. The protocols that are not known here count as one.
pub fn protocol(text: &str) -> Ranges {
    const OTHER: u128 = 255;
    Ranges::one(match text {
        "icmp" => 1,
        "igmp" => 2,
        "tcp" => TCP,
        "udp" => UDP,
        "dccp" => 33,
        "ipv6" => 41,
        "gre" => 47,
        "esp" => 50,
        "ah" => 51,
        "ipv6-icmp" | "icmpv6" => 58,
        "vrrp" => 112,
        "sctp" => 132,
        number => number.parse().unwrap_or(OTHER),
    })
}

pub fn tcp_and_udp() -> Ranges {
    Ranges::of([(TCP, TCP), (UDP, UDP)])
}

/// Such as `80,443`, `6000:6007` or `6000-6007`.
pub fn ports(text: &str) -> Option<Ranges> {
    let mut ranges = Vec::new();
    for item in text.split(',') {
        let (first, last) = item.split_once([':', '-']).unwrap_or((item, item));
        ranges.push((
            first.parse::<u16>().ok()?.into(),
            last.parse::<u16>().ok()?.into(),
        ));
    }
    Some(Ranges::of(ranges))
}

pub fn address_number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

/// An address, a subnet, or two addresses with a dash between them.
pub fn network(text: &str) -> Option<(Family, Ranges)> {
    if let Some((first, last)) = text.split_once('-') {
        let first: IpAddr = first.parse().ok()?;
        let last: IpAddr = last.parse().ok()?;
        return Some((
            Family::of(first),
            Ranges::between(address_number(first), address_number(last)),
        ));
    }
    let address: IpAddr = text.split('/').next()?.parse().ok()?;
    let width: u32 = if address.is_ipv4() { 32 } else { 128 };
    let length = match text.split_once('/') {
        Some((_, length)) => length.parse().ok()?,
        None => width,
    };
    let host_bits = u128::MAX
        .checked_shr(128 - width.checked_sub(length)?)
        .unwrap_or(0);
    let number = address_number(address);
    Some((
        Family::of(address),
        Ranges::between(number & !host_bits, number | host_bits),
    ))
}

/// The kernel compares a name as 16 bytes, so all names with one start are a range. nft ends such a pattern with `*`,
/// and the others with `+`.
pub fn interface(name: &str) -> Option<Ranges> {
    let pattern = name.strip_suffix(['*', '+']);
    let start = pattern.unwrap_or(name).as_bytes();
    let mut first = [0; 16];
    let mut last = [if pattern.is_some() { 0xff } else { 0 }; 16];
    first.get_mut(..start.len())?.copy_from_slice(start);
    last.get_mut(..start.len())?.copy_from_slice(start);
    Some(Ranges::between(
        u128::from_be_bytes(first),
        u128::from_be_bytes(last),
    ))
}

/// The bit of the one TCP flag that a connection's first packet has.
pub const SYN: u64 = 2;

pub fn tcp_flag(name: &str) -> Option<u64> {
    let names = ["fin", "syn", "rst", "psh", "ack", "urg", "ecn", "cwr"];
    match name.to_ascii_lowercase().as_str() {
        "none" => Some(0),
        "all" => Some(0x3f),
        name => Some(1 << names.iter().position(|known| *known == name)?),
    }
}
