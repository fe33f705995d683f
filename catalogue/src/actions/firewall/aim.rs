//! What a change to the firewall is meant to do to traffic, and whether a ruleset does that.

use std::collections::HashSet;
use std::net::IpAddr;

use crate::actions::network;
use crate::actions::prelude::*;
use crate::firewall::filter::{
    Criteria, Decision, Family, Field, Packets, Ranges, Ruleset, Scope, criteria,
};
use crate::firewall::rule::{Protocol, Rule, Verdict};

/// Where traffic can reach this host.
#[derive(Clone)]
pub struct Arrival {
    families: Vec<Family>,
    /// The interfaces that it would come in on.
    interfaces: Vec<Ranges>,
}

impl Arrival {
    /// For traffic `from` a subnet, or from anywhere.
    pub fn of(host: &dyn Host, from: Option<&str>) -> Result<Self> {
        let address: Option<IpAddr> = from.and_then(|from| from.split('/').next()?.parse().ok());
        let mut names = network::interfaces_towards(host, address)?;
        if names.is_empty() {
            // One that no rule names stands for those that the host may get.
            names.push(String::new());
        }
        let interfaces = names
            .iter()
            .filter_map(|name| criteria::interface(name))
            .collect();
        Ok(Self {
            families: families(host),
            interfaces,
        })
    }
}

/// The versions of IP that the kernel has.
pub fn families(host: &dyn Host) -> Vec<Family> {
    if host.read("/proc/net/if_inet6", 0, 0).is_ok() {
        Family::BOTH.into()
    } else {
        vec![Family::V4]
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Intent {
    Open,
    Block,
    /// No rule or default lets it through any longer.
    StopOpening,
    StopBlocking,
    /// Only rules let it through, and no default.
    CloseByDefault,
}

impl Intent {
    pub fn of_removing(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Allow => Self::StopOpening,
            Verdict::Deny => Self::StopBlocking,
        }
    }

    pub fn closes(self) -> bool {
        matches!(self, Self::Block | Self::StopOpening | Self::CloseByDefault)
    }
}

pub struct Aim {
    pub intent: Intent,
    /// The traffic in words, such as "port 22/tcp".
    subject: String,
    /// The traffic is what fits any of these.
    traffic: Vec<Criteria>,
    arrival: Arrival,
}

impl Aim {
    pub fn for_rule(intent: Intent, rule: &Rule, arrival: Arrival) -> Self {
        let mut subject = format!("port {}", rule.port);
        if rule.protocol != Protocol::Any {
            subject += &format!("/{}", rule.protocol.name());
        }
        if let Some(from) = &rule.from {
            subject += &format!(" from {from}");
        }
        Self {
            intent,
            subject,
            traffic: rule.per_protocol().iter().map(Rule::criteria).collect(),
            arrival,
        }
    }

    pub fn for_listed_rule(intent: Intent, traffic: Vec<Criteria>, arrival: Arrival) -> Self {
        Self {
            intent,
            subject: "that rule's traffic".into(),
            traffic,
            arrival,
        }
    }

    /// For every port but those that `open` opens.
    pub fn for_other_ports(open: &[Rule], arrival: Arrival) -> Self {
        // Every firewall lets the answers of DHCP in.
        const DHCP_CLIENTS: [u32; 2] = [68, 546];
        let mut traffic = Vec::new();
        for protocol in [Protocol::Tcp, Protocol::Udp] {
            let mut ports: Vec<_> = open
                .iter()
                .filter(|rule| rule.protocol == protocol)
                .map(|rule| rule.port)
                .collect();
            if protocol == Protocol::Udp {
                ports.extend(DHCP_CLIENTS);
            }
            let mut others = Criteria::default();
            others.require(Field::Protocol, criteria::protocol(protocol.name()));
            others.require(
                Field::Port,
                Ranges::of(ports.iter().map(|&port| (port.into(), port.into()))).complement(),
            );
            traffic.push(others);
        }
        Self {
            intent: Intent::CloseByDefault,
            subject: "other ports".into(),
            traffic,
            arrival,
        }
    }

    /// `others` says whether the tables of other programs count, where they could stand in the way.
    pub fn judge(&self, ruleset: &Ruleset, others: Scope) -> Result<Goal> {
        // Each is traced through all rules, of which a service with that many ports brings as many again.
        const MAX_KINDS: usize = 100;
        if self.traffic.len() > MAX_KINDS {
            return Err(Refusal::limit(
                format!(
                    "{} has over {MAX_KINDS} ports or ranges, too many to trace",
                    self.subject
                ),
                "change this firewall by hand",
            ));
        }
        // What another program blocks today it may let through tomorrow, so closing never relies on it.
        let scope = if self.intent.closes() {
            Scope::Own
        } else {
            others
        };
        let mut against = Vec::new();
        let mut is_thwarted = false;
        for criteria in &self.traffic {
            let all = self
                .arrival
                .families
                .iter()
                .filter_map(|family| Packets::fitting(criteria, *family));
            for (index, packets) in all.enumerate() {
                let total = packets.count();
                let mut decisions = ruleset.trace(packets, scope)?;
                decisions.retain(|decision| self.is_against(decision));
                is_thwarted |= self.is_thwarted_by(&decisions, total, index == 0);
                against.extend(decisions);
            }
        }
        Ok(if against.is_empty() {
            Goal::Met
        } else {
            self.explained(against, is_thwarted)
        })
    }

    fn is_against(&self, decision: &Decision) -> bool {
        // That a flood or a malformed packet is dropped does not make a port closed.
        if self.intent.closes() {
            decision.passes
        } else {
            !decision.passes && !decision.packets.is_unusual
        }
    }

    /// Whether `against`, out of `total` packets of one version of IP, are more than an exception. Hosts often close or
    /// neglect IPv6 as a whole, so it only `counts` for that if the traffic has no IPv4.
    fn is_thwarted_by(&self, against: &[Decision], total: f64, counts: bool) -> bool {
        let arriving_on = |interface: &Ranges| -> Vec<&Decision> {
            let usual = against
                .iter()
                .filter(|decision| !decision.packets.is_unusual);
            usual
                .filter(|decision| {
                    decision
                        .packets
                        .values(Field::Interface)
                        .overlaps(interface)
                })
                .collect()
        };
        let are_most = |decisions: &[&Decision]| {
            counts
                && decisions
                    .iter()
                    .map(|decision| decision.packets.count())
                    .sum::<f64>()
                    > total / 2.0
        };
        let mut interfaces = self.arrival.interfaces.iter();
        match self.intent {
            Intent::Open => interfaces.all(|interface| are_most(&arriving_on(interface))),
            Intent::Block => interfaces.any(|interface| !arriving_on(interface).is_empty()),
            Intent::CloseByDefault => interfaces.all(|interface| {
                let mut decisions = arriving_on(interface);
                decisions.retain(|decision| {
                    decision
                        .origin
                        .as_ref()
                        .is_none_or(|origin| origin.is_default)
                });
                are_most(&decisions)
            }),
            Intent::StopOpening | Intent::StopBlocking => false,
        }
    }

    fn explained(&self, against: Vec<Decision>, is_thwarted: bool) -> Goal {
        let subject = &self.subject;
        let causes = causes(against);
        match (self.intent, is_thwarted) {
            (Intent::Open, true) => Goal::unmet(
                format!("{subject} stays blocked, by {causes}"),
                "if firewall.status lists that as one of `rules`, pass it to firewall.remove in an earlier step; \
                 otherwise change the files that it comes from",
            ),
            (Intent::Open, false) => {
                Goal::MetBut(format!("{subject} stays blocked in part, by {causes}"))
            }
            (Intent::Block, true) => Goal::unmet(
                format!("{subject} is let through before any rule can block it, by {causes}"),
                "take that out of the file that it comes from, such as ufw's before.rules, with file.replace; or give a \
                 `from` that it does not cover",
            ),
            (Intent::Block, false) => Goal::MetBut(format!(
                "{subject} may still get through in part, by {causes}"
            )),
            (Intent::StopOpening, _) => Goal::still_granted(
                format!("{subject} is still let through, wholly or in part, by {causes}"),
                "pass a rule's `text` from firewall.status to firewall.remove; a default or a hand-written rule is \
                 overridden with firewall.deny",
            ),
            (Intent::StopBlocking, _) => Goal::still_granted(
                format!("{subject} is still blocked, wholly or in part, by {causes}"),
                "pass a rule's `text` from firewall.status to firewall.remove; a default or a hand-written rule is \
                 overridden with firewall.allow",
            ),
            (Intent::CloseByDefault, true) => Goal::unmet(
                format!("{subject} stay open, by {causes}"),
                "change that default in the firewall's own files, or block ports with firewall.deny",
            ),
            (Intent::CloseByDefault, false) => {
                Goal::MetBut(format!("some {subject} stay open, by {causes}"))
            }
        }
    }
}

/// Names the rules and defaults behind `decisions`, those that decide most first.
fn causes(mut decisions: Vec<Decision>) -> String {
    decisions.sort_by(|one, other| share(other).total_cmp(&share(one)));
    let names = decisions.iter().map(|decision| match &decision.origin {
        Some(origin) => origin.name.as_str(),
        None if decision.packets.is_of(Family::V4) => "the lack of any rules for IPv4",
        None => "the lack of any rules for IPv6",
    });
    let mut seen = HashSet::new();
    enumerated(names.filter(|name| seen.insert(*name)).collect())
}

/// Comparable between the versions of IP.
fn share(decision: &Decision) -> f64 {
    let address_bits = if decision.packets.is_of(Family::V4) {
        32
    } else {
        128
    };
    decision.packets.count() / 2f64.powi(2 * address_bits)
}

/// As "a, b and c", cut short if there are many.
pub fn enumerated<T: AsRef<str>>(items: Vec<T>) -> String {
    const MAX_NAMED: usize = 8;
    let items: Vec<&str> = items.iter().map(AsRef::as_ref).collect();
    match &items[..] {
        [] => String::new(),
        [only] => (*only).to_owned(),
        _ if items.len() > MAX_NAMED => format!(
            "{} and {} more",
            items[..MAX_NAMED].join(", "),
            items.len() - MAX_NAMED
        ),
        [others @ .., last] => format!("{} and {last}", others.join(", ")),
    }
}
