//! firewalld's zones, and the chains that it makes of them.

use std::collections::HashMap;
use std::rc::Rc;

use super::field;
use super::item::{Item, Kind};
use super::services::Services;
use crate::actions::prelude::*;
use crate::firewall::filter::{
    Criteria, Entry, Field, Hook, Origin, Table, Target, criteria, not_understood,
};
use crate::firewall::rule::{Reach, Verdict};

pub const TABLE: &str = "inet firewalld";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Zone {
    pub name: String,
    pub target: String,
    pub interfaces: Vec<String>,
    sources: Vec<String>,
    /// It gets the packets that no other zone claims.
    pub is_default: bool,
    pub items: Vec<Item>,
}

/// All zones, as `program` lists them.
pub fn list(host: &dyn Host, program: Program) -> Result<Vec<Zone>> {
    let default = host.query(&program.with(["--get-default-zone"]))?.text()?;
    let listing = host.query(&program.with(["--list-all-zones"]))?.text()?;
    // A zone's settings are indented below its name. Not every version has an empty line between two zones.
    let lines: Vec<_> = listing
        .lines()
        .filter(|line| !line.trim().is_empty())
        .collect();
    let zones: Vec<_> = lines
        .chunk_by(|_, next| next.starts_with([' ', '\t']))
        .map(|block| Zone::parse(&block.join("\n"), default.trim()))
        .collect();
    if zones.iter().any(|zone| zone.target.is_empty()) || !zones.iter().any(|zone| zone.is_default)
    {
        return Err(not_understood(program));
    }
    Ok(zones)
}

impl Zone {
    /// What a package that is yet to be installed brings cannot be known.
    pub fn unknown() -> Self {
        Self {
            name: "public".into(),
            is_default: true,
            ..Self::default()
        }
    }

    fn parse(block: &str, default: &str) -> Self {
        let name = block.split_whitespace().next().unwrap_or_default();
        let rich = block
            .lines()
            .map(str::trim)
            .filter(|line| line.starts_with("rule "));
        let mut items: Vec<_> = rich
            .map(|rule| Item {
                kind: Kind::RichRule,
                value: rule.into(),
            })
            .collect();
        for kind in [Kind::Port, Kind::Service, Kind::Protocol, Kind::SourcePort] {
            items.extend(
                field(block, &format!("{}s", kind.name())).map(|value| Item {
                    kind,
                    value: value.into(),
                }),
            );
        }
        Self {
            name: name.into(),
            target: field(block, "target").collect(),
            interfaces: field(block, "interfaces").map(str::to_owned).collect(),
            sources: field(block, "sources").map(str::to_owned).collect(),
            is_default: name == default,
            items,
        }
    }

    /// Whether any packets reach it.
    pub fn is_active(&self) -> bool {
        self.is_default || !self.interfaces.is_empty() || !self.sources.is_empty()
    }

    pub fn chain(&self) -> String {
        format!("filter_IN_{}", self.name)
    }

    pub fn policy(&self) -> Rc<Origin> {
        Origin::default_of(&format!("firewalld's zone {}", self.name))
    }

    /// The four chains that hold its items, by the names that firewalld gives them and in their order.
    pub fn item_chains(
        &self,
        host: &dyn Host,
        services: &Services,
    ) -> Result<Vec<(String, Vec<Entry>)>> {
        const MAX_ENTRIES: usize = 200_000;
        let mut items: Vec<_> = self.items.iter().collect();
        items.sort_by_cached_key(|item| item.priority());
        let place = format!(
            "in firewalld's zone {}",
            crate::text::clipped(&self.name, 100)
        );
        let mut stages: HashMap<&str, Vec<Entry>> = HashMap::new();
        for item in items {
            let meaning = item.meaning(host, services)?;
            let Reach::Incoming(traffic) = meaning.reach else {
                continue;
            };
            let stage = match (item.priority(), meaning.verdict) {
                (..0, _) => "pre",
                (0, Verdict::Deny) => "deny",
                (0, Verdict::Allow) => "allow",
                (1.., _) => "post",
            };
            let origin = Origin::rule(&item.text(), &place);
            let entries = stages.entry(stage).or_default();
            for criteria in traffic {
                entries.push(Entry {
                    criteria,
                    target: meaning.verdict.target(),
                    origin: origin.clone(),
                });
            }
            if entries.len() > MAX_ENTRIES {
                return Err(Refusal::limit(
                    "a zone of firewalld has too many rules",
                    "change this firewall by hand",
                ));
            }
        }
        let chain = |stage| {
            (
                format!("{}_{stage}", self.chain()),
                stages.remove(stage).unwrap_or_default(),
            )
        };
        Ok(["pre", "deny", "allow", "post"].map(chain).into())
    }

    fn dispatch(&self, criteria: Criteria) -> Entry {
        Entry {
            criteria,
            target: Target::Goto(self.chain().into()),
            origin: self.policy(),
        }
    }
}

/// What firewalld would load for `zones`, less its policies. Sources choose a zone before interfaces do.
pub fn table(host: &dyn Host, zones: &[&Zone], services: &Services) -> Result<Table> {
    let mut by_source = Vec::new();
    let mut by_interface = Vec::new();
    let mut by_default = Vec::new();
    let mut chains = HashMap::new();
    for zone in zones {
        for source in &zone.sources {
            let mut wanted = Criteria::default();
            wanted.require_network(Field::Source, source, false);
            by_source.push(zone.dispatch(wanted));
        }
        for interface in &zone.interfaces {
            let mut wanted = Criteria::default();
            wanted.require_parsed(Field::Interface, criteria::interface(interface), false);
            by_interface.push(zone.dispatch(wanted));
        }
        if zone.is_default {
            by_default.push(zone.dispatch(Criteria::default()));
        }

        let mut stages = Vec::new();
        for (name, entries) in zone.item_chains(host, services)? {
            stages.push(Entry::for_everything(
                Target::Jump(name.as_str().into()),
                zone.policy(),
            ));
            chains.insert(name, entries);
        }
        let target = if zone.target == "ACCEPT" {
            Target::Accept
        } else {
            Target::Drop
        };
        stages.push(Entry::for_everything(target, zone.policy()));
        chains.insert(zone.chain(), stages);
    }
    chains.insert(
        "zones".into(),
        [by_source, by_interface, by_default].concat(),
    );
    let hooks = vec![Hook::own("zones", false, Origin::default_of("firewalld"))];
    Ok(Table {
        name: TABLE.into(),
        family: None,
        hooks,
        chains,
    })
}
