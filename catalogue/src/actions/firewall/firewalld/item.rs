//! One thing in a zone that opens or blocks traffic.

use std::collections::HashMap;

use super::services::{Services, require_ports};
use crate::actions::prelude::*;
use crate::firewall::filter::{Chance, Criteria, Family, Field, criteria};
use crate::firewall::forward::Forward;
use crate::firewall::rule::{Meaning, Reach, Rule, Verdict};
use crate::lines::setting;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub kind: Kind,
    /// As firewalld lists it.
    pub value: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    RichRule,
    Port,
    Service,
    Protocol,
    SourcePort,
    /// Zones are listed without these; only forwarding looks for them.
    ForwardPort,
}

impl Kind {
    /// As in `--add-port`.
    pub fn name(self) -> &'static str {
        match self {
            Self::RichRule => "rich-rule",
            Self::Port => "port",
            Self::Service => "service",
            Self::Protocol => "protocol",
            Self::SourcePort => "source-port",
            Self::ForwardPort => "forward-port",
        }
    }
}

impl Item {
    /// For a rule of one protocol. Within a zone, what is dropped comes before what is accepted.
    pub fn of_rule(rule: &Rule) -> Self {
        let port = rule.port;
        let protocol = rule.protocol.name();
        let source = match &rule.from {
            None if rule.verdict == Verdict::Allow => {
                return Self {
                    kind: Kind::Port,
                    value: format!("{port}/{protocol}"),
                };
            }
            None => String::new(),
            Some(from) => format!(
                r#" family="ipv{}" source address="{from}""#,
                if from.contains(':') { 6 } else { 4 }
            ),
        };
        let action = rule.either("accept", "drop");
        Self {
            kind: Kind::RichRule,
            value: format!(r#"rule{source} port port="{port}" protocol="{protocol}" {action}"#),
        }
    }

    pub fn of_text(text: &str) -> Option<Self> {
        let (kind, value) = match text.split_once(' ') {
            Some(("rule", _)) => (Kind::RichRule, text),
            Some(("service", name)) => (Kind::Service, name),
            Some(("protocol", name)) => (Kind::Protocol, name),
            Some(("source-port", ports)) => (Kind::SourcePort, ports),
            None if text.contains('/') => (Kind::Port, text),
            _ => return None,
        };
        Some(Self {
            kind,
            value: value.into(),
        })
    }

    pub fn text(&self) -> String {
        match self.kind {
            Kind::RichRule | Kind::Port => self.value.clone(),
            kind => format!("{} {}", kind.name(), self.value),
        }
    }

    pub fn as_rule(&self) -> Option<Rule> {
        let rule = match self.kind {
            Kind::Port => {
                let (port, protocol) = self.value.split_once('/')?;
                Rule::of_words(Verdict::Allow, port, protocol, None)
            }
            Kind::RichRule => {
                let rich = Rich::parse(&self.value);
                let port = rich.get("port", "port")?;
                Rule::of_words(
                    rich.verdict()?,
                    port,
                    rich.get("port", "protocol")?,
                    rich.get("source", "address"),
                )
            }
            Kind::Service | Kind::Protocol | Kind::SourcePort | Kind::ForwardPort => None,
        };
        rule.filter(|rule| Self::of_rule(rule) == *self)
    }

    pub fn as_forward(&self) -> Option<Forward> {
        if self.kind == Kind::ForwardPort {
            let value = |key| {
                self.value
                    .split(':')
                    .find_map(|pair| setting(pair, key, '='))
            };
            let words =
                ["port", "proto", "toport", "toaddr"].map(|key| value(key).unwrap_or_default());
            return Forward::of_words(words, None);
        }
        let rich = Rich::parse(&self.value);
        let from = rich.get("source", "address");
        let is_narrower = rich.has("destination")
            || rich.has("source") && (from.is_none() || rich.get("source", "not").is_some());
        if is_narrower {
            return None;
        }
        let keys = ["port", "protocol", "to-port", "to-addr"];
        Forward::of_words(
            keys.map(|key| rich.get("forward-port", key).unwrap_or_default()),
            from,
        )
    }

    /// Rich rules with a priority below 0 come before all else in their zone, and those above it after.
    pub fn priority(&self) -> i32 {
        Rich::parse(&self.value)
            .get("rule", "priority")
            .and_then(|priority| priority.parse().ok())
            .unwrap_or(0)
    }

    pub fn meaning(&self, host: &dyn Host, services: &Services) -> Result<Meaning> {
        let mut wanted = Criteria::default();
        match self.kind {
            Kind::RichRule => return Rich::parse(&self.value).meaning(host, services),
            Kind::Service => {
                return Ok(Meaning {
                    verdict: Verdict::Allow,
                    reach: services.reach(host, &self.value, &wanted)?,
                });
            }
            Kind::ForwardPort => {
                return Ok(Meaning {
                    verdict: Verdict::Allow,
                    reach: Reach::Elsewhere,
                });
            }
            Kind::Port => require_ports(&mut wanted, Field::Port, &self.value),
            Kind::SourcePort => require_ports(&mut wanted, Field::SourcePort, &self.value),
            Kind::Protocol => wanted.require(Field::Protocol, criteria::protocol(&self.value)),
        }
        Ok(Meaning {
            verdict: Verdict::Allow,
            reach: Reach::Incoming(vec![wanted]),
        })
    }
}

/// A rich rule as firewalld prints it: elements, each with its `attribute="value"`.
struct Rich<'t> {
    elements: HashMap<&'t str, HashMap<&'t str, &'t str>>,
}

impl<'t> Rich<'t> {
    fn parse(text: &'t str) -> Self {
        let mut elements: HashMap<_, HashMap<_, _>> = HashMap::new();
        let mut element = "rule";
        let mut is_quoted = false;
        let is_gap = |character| {
            is_quoted ^= character == '"';
            character == ' ' && !is_quoted
        };
        for word in text.split(is_gap) {
            let (attribute, value) = match word.split_once('=') {
                Some((attribute, value)) => (attribute, value.trim_matches('"')),
                None if word.eq_ignore_ascii_case("not") => ("not", ""),
                // A limit belongs to the element before it.
                None if word == "limit" => (word, ""),
                None => {
                    element = word;
                    ("", "")
                }
            };
            elements
                .entry(element)
                .or_default()
                .entry(attribute)
                .or_insert(value);
        }
        Self { elements }
    }

    fn has(&self, element: &str) -> bool {
        self.elements.contains_key(element)
    }

    fn get(&self, element: &str, attribute: &str) -> Option<&'t str> {
        self.elements.get(element)?.get(attribute).copied()
    }

    fn action(&self) -> Option<&'static str> {
        ["accept", "drop", "reject"]
            .into_iter()
            .find(|action| self.has(action))
    }

    fn verdict(&self) -> Option<Verdict> {
        Some(if self.action()? == "accept" {
            Verdict::Allow
        } else {
            Verdict::Deny
        })
    }

    fn meaning(&self, host: &dyn Host, services: &Services) -> Result<Meaning> {
        let (Some(action), Some(verdict), false) =
            (self.action(), self.verdict(), self.has("icmp-type"))
        else {
            return Ok(Meaning {
                verdict: Verdict::Allow,
                reach: Reach::Elsewhere,
            });
        };
        let mut wanted = Criteria::default();
        match self.get("rule", "family") {
            Some("ipv4") => wanted.require(Field::Family, Family::V4.ranges()),
            Some("ipv6") => wanted.require(Field::Family, Family::V6.ranges()),
            _ => {}
        }
        for (element, field) in [
            ("source", Field::Source),
            ("destination", Field::Destination),
        ] {
            if self.has(element) {
                let address = self.get(element, "address").unwrap_or_default();
                wanted.require_network(field, address, self.get(element, "not").is_some());
            }
        }
        for (element, field) in [("port", Field::Port), ("source-port", Field::SourcePort)] {
            if let (Some(ports), Some(protocol)) =
                (self.get(element, "port"), self.get(element, "protocol"))
            {
                require_ports(&mut wanted, field, &format!("{ports}/{protocol}"));
            }
        }
        if let Some(protocol) = self.get("protocol", "value") {
            wanted.require(Field::Protocol, criteria::protocol(protocol));
        }
        if self.get(action, "limit").is_some() {
            wanted.limit_to(Chance::Usually);
        }
        let reach = match self.get("service", "name") {
            Some(name) => services.reach(host, name, &wanted)?,
            None => Reach::Incoming(vec![wanted]),
        };
        Ok(Meaning { verdict, reach })
    }
}
