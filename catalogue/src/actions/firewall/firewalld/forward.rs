//! Forwarded ports under firewalld. New ones are rich rules, since a plain `forward-port` knows no source and no IPv6.

use std::net::{IpAddr, Ipv4Addr};

use super::item::{Item, Kind};
use super::zone::Zone;
use super::{Firewalld, LIVE, STORED};
use crate::actions::firewall::aim;
use crate::actions::firewall::backend::{ABSENT, Firewall, Forwarding, PRESENT, require_on};
use crate::actions::firewall::forward::is_rewritten;
use crate::actions::network;
use crate::actions::prelude::*;
use crate::firewall::filter::Family;
use crate::firewall::forward::{Forward, Inlet};

impl Forwarding for Firewalld {
    fn forwards(&self, host: &dyn Host) -> Result<Vec<Forward>> {
        let mut items = self.plain_forwards(host, STORED)?;
        items.extend(
            self.main(&self.zones.stored)
                .into_iter()
                .flat_map(|zone| zone.items.clone()),
        );
        Ok(distinct_forwards(&items))
    }

    fn is_forwarding(&self, host: &dyn Host, forward: &Forward) -> Result<bool> {
        let is_live = |(name, item): &(String, Item)| {
            let mut zones = self.zones.live.iter();
            zones.any(|zone| zone.name == *name && zone.items.contains(item))
        };
        let is_in_kernel = is_rewritten(host, forward.inlet)?;
        Ok(self.is_on && is_in_kernel && self.needs(host, forward)?.iter().all(is_live))
    }

    fn set_forward(
        &mut self,
        plan: &mut Draft,
        inlet: Inlet,
        wanted: Option<&Forward>,
    ) -> Result<Vec<Forward>> {
        let host = plan.host();
        let needed = match wanted {
            Some(forward) => {
                require_on(self, plan)?;
                self.needs(host, forward)?
            }
            None => Vec::new(),
        };
        let is_for_inlet = |item: &Item| {
            item.as_forward()
                .is_some_and(|forward| forward.inlet == inlet)
        };

        let mut old_items = Vec::new();
        for program in [STORED, LIVE] {
            if program == LIVE && self.state(plan)? != Some(true) {
                continue;
            }
            for item in self
                .plain_forwards(host, program)?
                .into_iter()
                .filter(is_for_inlet)
            {
                plan.run(self.step(program, &self.main_zone, &item, ABSENT))?;
                old_items.push(item);
            }
        }
        for (zone, item) in self.placed(is_for_inlet) {
            if !needed.contains(&(zone.clone(), item.clone())) {
                self.set(plan, &zone, &item, ABSENT)?;
            }
            old_items.push(item);
        }
        for (zone, item) in &needed {
            self.set(plan, zone, item, PRESENT)?;
        }

        let old = distinct_forwards(&old_items);
        for address in old.iter().filter_map(|forward| forward.to_address) {
            let leads_there = |item: &Item| {
                item.as_forward()
                    .is_some_and(|it| it.to_address == Some(address))
            };
            if self.placed(leads_there).is_empty() {
                for (zone, item) in self.placed(|item| *item == masquerading(address)) {
                    self.set(plan, &zone, &item, ABSENT)?;
                }
            }
        }
        Ok(old)
    }
}

impl Firewalld {
    /// The items that `is_wanted` picks, each with the name of its zone, stored or live.
    fn placed(&self, is_wanted: impl Fn(&Item) -> bool) -> Vec<(String, Item)> {
        let mut found = Vec::new();
        for zone in self.zones.stored.iter().chain(&self.zones.live) {
            for item in zone.items.iter().filter(|item| is_wanted(item)) {
                let place = (zone.name.clone(), item.clone());
                if !found.contains(&place) {
                    found.push(place);
                }
            }
        }
        found
    }

    /// The rules for `forward`, each with the name of its zone.
    fn needs(&self, host: &dyn Host, forward: &Forward) -> Result<Vec<(String, Item)>> {
        let mut needed = Vec::new();
        if let Some(address) = forward.to_address {
            // The zone by which a packet leaves decides on masquerading.
            let route = network::route_to(host, IpAddr::V4(address))?;
            let has_interface =
                |zone: &&Zone| zone.interfaces.iter().any(|name| route["dev"] == **name);
            let zones = &self.zones.live;
            let zone = zones
                .iter()
                .find(has_interface)
                .or(zones.iter().find(|zone| zone.is_default));
            needed.push((
                zone.map_or(&self.main_zone, |zone| &zone.name).clone(),
                masquerading(address),
            ));
        }
        for family in forward.families(&aim::families(host)) {
            needed.push((self.main_zone.clone(), rewriting(forward, family)));
        }
        Ok(needed)
    }

    /// Those of the main zone that were added with `--add-forward-port`.
    fn plain_forwards(&self, host: &dyn Host, program: Program) -> Result<Vec<Item>> {
        if !host.has(program) || program == LIVE && !self.is_on {
            return Ok(Vec::new());
        }
        let list = program
            .with(["--list-forward-ports"])
            .option("--zone", self.bound_zone.as_ref());
        let listing = host.query(&list)?.text()?;
        let item = |value: &str| Item {
            kind: Kind::ForwardPort,
            value: value.into(),
        };
        Ok(listing.split_whitespace().map(item).collect())
    }
}

/// A forward has a rule for each version of IP.
fn distinct_forwards(items: &[Item]) -> Vec<Forward> {
    let mut forwards = Vec::new();
    for forward in items.iter().filter_map(Item::as_forward) {
        if !forwards.contains(&forward) {
            forwards.push(forward);
        }
    }
    forwards
}

fn rewriting(forward: &Forward, family: Family) -> Item {
    let Inlet { port, protocol } = forward.inlet;
    let version = if family == Family::V4 { 4 } else { 6 };
    let mut value = format!(r#"rule family="ipv{version}""#);
    if let Some(from) = &forward.from {
        value += &format!(r#" source address="{from}""#);
    }
    value += &format!(
        r#" forward-port port="{port}" protocol="{protocol}" to-port="{}""#,
        forward.to_port
    );
    if let Some(address) = forward.to_address {
        value += &format!(r#" to-addr="{address}""#);
    }
    Item {
        kind: Kind::RichRule,
        value,
    }
}

/// Without it, answers come back only if the other machine routes through this one.
fn masquerading(address: Ipv4Addr) -> Item {
    Item {
        kind: Kind::RichRule,
        value: format!(r#"rule family="ipv4" destination address="{address}" masquerade"#),
    }
}
