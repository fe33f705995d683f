//! A forwarded port, whichever firewall holds it.

use std::fmt;
use std::net::Ipv4Addr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::filter::Family;
use crate::value::Network;

/// Starts the comment by which a forward is found again in a file.
const MARK: &str = "# forward ";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Transport {
    #[default]
    Tcp,
    Udp,
}

impl Transport {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "tcp" => Some(Self::Tcp),
            "udp" => Some(Self::Udp),
            _ => None,
        }
    }
}

impl fmt::Display for Transport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Tcp => "tcp",
            Self::Udp => "udp",
        })
    }
}

/// A port of this host. It is forwarded to one place at most.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Inlet {
    pub port: u32,
    pub protocol: Transport,
}

impl fmt::Display for Inlet {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.port, self.protocol)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Forward {
    #[serde(flatten)]
    pub inlet: Inlet,
    pub to_port: u32,
    /// None for this host.
    pub to_address: Option<Ipv4Addr>,
    /// In canonical form.
    pub from: Option<String>,
}

impl Forward {
    /// The versions of IP that it applies to, of those that a firewall `has`.
    pub fn families(&self, has: &[Family]) -> Vec<Family> {
        let only = match &self.from {
            Some(from) if from.contains(':') => Some(Family::V6),
            Some(_) => Some(Family::V4),
            None => self.to_address.map(|_| Family::V4),
        };
        let fits = |family: &Family| only.is_none_or(|only| only == *family);
        has.iter().copied().filter(fits).collect()
    }

    /// The line that [`Self::all_in`] reads.
    pub fn comment(&self) -> String {
        format!("{MARK}{self}")
    }

    pub fn all_in(file: &str) -> Vec<Self> {
        let comments = file.lines().filter_map(|line| line.strip_prefix(MARK));
        comments.filter_map(Self::parse).collect()
    }

    fn parse(text: &str) -> Option<Self> {
        let (inlet, target, from) = match text.split_whitespace().collect::<Vec<_>>()[..] {
            [inlet, "to", target] => (inlet, target, None),
            [inlet, "to", target, "from", from] => (inlet, target, Some(from)),
            _ => return None,
        };
        let (port, protocol) = inlet.split_once('/')?;
        let (address, to_port) = target.split_once(':').unwrap_or(("", target));
        Self::of_words([port, protocol, to_port, address], from)
    }

    /// None if the words say more than a forward here can, as with a range of ports. An empty word is left out.
    pub fn of_words(
        [port, protocol, to_port, address]: [&str; 4],
        from: Option<&str>,
    ) -> Option<Self> {
        let number = |port: &str| port.parse::<u16>().ok().map(u32::from);
        Some(Self {
            inlet: Inlet {
                port: number(port)?,
                protocol: Transport::named(protocol)?,
            },
            to_port: number(if to_port.is_empty() { port } else { to_port })?,
            to_address: match address {
                "" => None,
                _ => Some(address.parse().ok()?),
            },
            from: match from {
                Some(from) => Some(Network::try_from(from.to_owned()).ok()?.canonical()),
                None => None,
            },
        })
    }
}

/// Such as `80/tcp to 8080`, or `2222/tcp to 10.0.0.2:22 from 10.1.0.0/16`.
impl fmt::Display for Forward {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} to ", self.inlet)?;
        if let Some(address) = self.to_address {
            write!(formatter, "{address}:")?;
        }
        write!(formatter, "{}", self.to_port)?;
        if let Some(from) = &self.from {
            write!(formatter, " from {from}")?;
        }
        Ok(())
    }
}

/// Makes `wanted` the only one of `forwards` for `inlet`, and returns those that were there.
pub fn replace(
    forwards: &mut Vec<Forward>,
    inlet: Inlet,
    wanted: Option<&Forward>,
) -> Vec<Forward> {
    let old = forwards
        .extract_if(.., |forward| forward.inlet == inlet)
        .collect();
    forwards.extend(wanted.cloned());
    forwards.sort_by_key(|forward| (forward.inlet.port, forward.inlet.protocol as u8));
    old
}
