//! A rule, whichever firewall holds it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::filter::{Criteria, Family, Field, Ranges, Target, criteria};
use crate::value::Network;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    Tcp,
    Udp,
    Any,
}

impl Protocol {
    pub fn name(self) -> &'static str {
        match self {
            Self::Tcp => "tcp",
            Self::Udp => "udp",
            Self::Any => "any",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Allow,
    Deny,
}

impl Verdict {
    pub fn target(self) -> Target {
        match self {
            Self::Allow => Target::Accept,
            Self::Deny => Target::Drop,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Rule {
    pub verdict: Verdict,
    pub port: u32,
    pub protocol: Protocol,
    /// In canonical form.
    pub from: Option<String>,
}

impl Rule {
    /// None if the words of a firewall's listing say more than a rule here can, as with a range of ports.
    pub fn of_words(
        verdict: Verdict,
        port: &str,
        protocol: &str,
        from: Option<&str>,
    ) -> Option<Self> {
        let protocols = [Protocol::Tcp, Protocol::Udp, Protocol::Any];
        let protocol = protocols
            .into_iter()
            .find(|known| known.name() == protocol)?;
        let from = match from {
            Some(from) => Some(Network::try_from(from.to_owned()).ok()?.canonical()),
            None => None,
        };
        Some(Self {
            verdict,
            port: port.parse::<u16>().ok()?.into(),
            protocol,
            from,
        })
    }

    pub fn opposite(&self) -> Self {
        Self {
            verdict: self.either(Verdict::Deny, Verdict::Allow),
            ..self.clone()
        }
    }

    pub fn either<T>(&self, allow: T, deny: T) -> T {
        if self.verdict == Verdict::Allow {
            allow
        } else {
            deny
        }
    }

    /// For firewalls whose rules name exactly one protocol.
    pub fn per_protocol(&self) -> Vec<Self> {
        match self.protocol {
            Protocol::Any => [Protocol::Tcp, Protocol::Udp]
                .map(|protocol| Self {
                    protocol,
                    ..self.clone()
                })
                .into(),
            Protocol::Tcp | Protocol::Udp => vec![self.clone()],
        }
    }

    /// None if it is for both versions of IP.
    pub fn family(&self) -> Option<Family> {
        self.from.as_ref().map(|from| {
            if from.contains(':') {
                Family::V6
            } else {
                Family::V4
            }
        })
    }

    pub fn criteria(&self) -> Criteria {
        let mut wanted = Criteria::default();
        let protocols = match self.protocol {
            Protocol::Any => criteria::tcp_and_udp(),
            one => criteria::protocol(one.name()),
        };
        wanted.require(Field::Protocol, protocols);
        wanted.require(Field::Port, Ranges::one(self.port.into()));
        if let Some(from) = &self.from {
            wanted.require_network(Field::Source, from, false);
        }
        wanted
    }
}

/// What the text of a listed rule says.
pub struct Meaning {
    pub verdict: Verdict,
    pub reach: Reach,
}

pub enum Reach {
    /// Incoming packets that fit any of these.
    Incoming(Vec<Criteria>),
    /// It is about other traffic, such as what the host sends or forwards.
    Elsewhere,
    /// It names a profile or a service that is not defined.
    Undefined,
}

/// A rule for firewall.status: the firewall's own words, and the arguments that name it if there are any.
pub fn listed(text: &str, rule: Option<Rule>) -> serde_json::Value {
    let mut listed = rule.map_or_else(|| json!({}), |rule| json!(rule));
    listed["text"] = text.into();
    listed
}
