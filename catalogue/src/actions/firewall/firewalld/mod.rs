//! firewalld. The stored and the live rules are changed one by one, because a reload would drop the live rules that
//! other programs, such as fail2ban, have added.

mod forward;
mod item;
mod services;
mod zone;

use self::item::{Item, Kind};
use self::services::Services;
use self::zone::{TABLE, Zone};
use super::backend::{self, ABSENT, Firewall, OFF, ON, PRESENT, set_at_boot, toggle};
use crate::actions::network;
use crate::actions::prelude::*;
use crate::firewall::filter::{Hook, Ruleset, Table, Target, criteria};
use crate::firewall::rule::{Meaning, Rule, Verdict, listed};

const UNIT: &str = "firewalld.service";
/// Unlike `firewall-cmd --permanent` it needs no daemon, so a change can be reverted early in a boot.
const STORED: Program = Program::FirewallOfflineCmd;
const LIVE: Program = Program::FirewallCmd;

pub struct Firewalld {
    is_on: bool,
    /// The zone of the interface with the default route, if it has one. New rules go there, or into the default zone.
    bound_zone: Option<String>,
    /// The name of that zone in either case.
    main_zone: String,
    zones: Zones,
    services: Services,
}

/// Only those that packets reach.
#[derive(Serialize, Deserialize)]
struct Zones {
    stored: Vec<Zone>,
    /// While firewalld is off, those that it would start with.
    live: Vec<Zone>,
}

impl Zones {
    fn of(&mut self, program: Program) -> &mut Vec<Zone> {
        if program == LIVE {
            &mut self.live
        } else {
            &mut self.stored
        }
    }
}

impl Firewalld {
    pub fn switch() -> Fact {
        Fact::succeeds(
            "firewalld",
            Program::Systemctl.with(["is-active", UNIT]),
            ON,
            OFF,
        )
    }

    pub fn of(host: &dyn Host) -> Result<Self> {
        let is_on = Self::switch().observe(host)? == ON;
        let mut stored = if host.has(STORED) {
            zone::list(host, STORED)?
        } else {
            vec![Zone::unknown()]
        };
        let mut live = if is_on {
            zone::list(host, LIVE)?
        } else {
            stored.clone()
        };
        // NetworkManager tells only the running daemon of its zones, and does so again at each start.
        for (stored, live) in stored
            .iter_mut()
            .zip(&live)
            .filter(|(stored, live)| stored.name == live.name)
        {
            stored.interfaces = live.interfaces.clone();
        }
        stored.retain(Zone::is_active);
        live.retain(Zone::is_active);
        // A rule that denies goes into each zone, and each such step passes all zones on to the next.
        const MAX_ZONES: usize = 100;
        if stored.len().max(live.len()) > MAX_ZONES {
            return Err(Refusal::limit(
                format!("firewalld has over {MAX_ZONES} active zones"),
                "change this firewall by hand",
            ));
        }

        let interface = network::default_interface(host)?;
        let bound = live.iter().find(|zone| {
            interface
                .as_ref()
                .is_some_and(|name| zone.interfaces.contains(name))
        });
        let main = bound.or(live.iter().find(|zone| zone.is_default));
        Ok(Self {
            is_on,
            bound_zone: bound.map(|zone| zone.name.clone()),
            main_zone: main.map(|zone| zone.name.clone()).unwrap_or_default(),
            zones: Zones { stored, live },
            services: Services::asking(if is_on { LIVE } else { STORED }),
        })
    }

    fn main<'z>(&self, zones: &'z [Zone]) -> Option<&'z Zone> {
        zones.iter().find(|zone| zone.name == self.main_zone)
    }

    /// The zone and the item that `text` names.
    fn parse(&self, text: &str) -> Option<(String, Item)> {
        let in_other_zone = text
            .strip_prefix("zone ")
            .and_then(|rest| rest.split_once(": "));
        let (zone, text) = in_other_zone.unwrap_or((&self.main_zone, text));
        Some((zone.into(), Item::of_text(text)?))
    }

    fn step(&self, program: Program, zone: &str, item: &Item, wanted: &str) -> Run {
        let is_main = zone == self.main_zone;
        let named_zone = if is_main {
            self.bound_zone.as_deref()
        } else {
            Some(zone)
        };
        let command = |option: String| program.with([option]).option("--zone", named_zone);
        let kind = item.kind.name();
        let value = &item.value;
        // Offline, the plain option is one of an older program's, which knows no zones.
        let suffix = if program == STORED && item.kind == Kind::Service {
            "-from-zone"
        } else {
            ""
        };

        let copy = if program == LIVE { "live" } else { "stored" };
        let place = if is_main {
            String::new()
        } else {
            format!(" in the zone {zone}")
        };
        let label = format!("the {copy} firewall rule `{}`{place}", item.text());
        let fact = Fact::succeeds(
            label,
            command(format!("--query-{kind}={value}")),
            PRESENT,
            ABSENT,
        );
        toggle(
            fact,
            wanted,
            command(format!("--add-{kind}={value}")),
            command(format!("--remove-{kind}{suffix}={value}")),
        )
    }

    /// Adds or removes `item` in the stored rules and, if firewalld may be running, in the live ones. Returns whether
    /// the zone had it.
    fn set(
        &mut self,
        plan: &mut Draft,
        zone_name: &str,
        item: &Item,
        wanted: &str,
    ) -> Result<bool> {
        let state = self.state(plan)?;
        let mut was_there = false;
        for program in [STORED, LIVE] {
            let mut step = self.step(program, zone_name, item, wanted);
            let Some(zone) = self
                .zones
                .of(program)
                .iter_mut()
                .find(|zone| zone.name == zone_name)
            else {
                continue;
            };
            let has_it = zone.items.contains(item);
            was_there |= has_it;
            // firewalld would not add a port within a range, and would cut it out of the live range alone.
            if !has_it && zone.items.iter().any(|other| is_within_range(item, other)) {
                continue;
            }
            if wanted == ABSENT {
                zone.items.retain(|other| other != item);
            } else if !has_it {
                zone.items.push(item.clone());
            }
            match state {
                Some(false) if program == LIVE => continue,
                None if program == LIVE => step = step.only_if(Self::switch(), ON),
                _ => {}
            }
            plan.run(step)?;
        }
        backend::pass_on(plan, "firewalld", &self.zones);
        Ok(was_there)
    }

    /// The names of the zones, other than the main one, that `is_wanted` picks in their stored or their live form.
    fn other_zones(&self, is_wanted: impl Fn(&Zone) -> Result<bool>) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for zone in self.zones.stored.iter().chain(&self.zones.live) {
            if zone.name != self.main_zone && is_wanted(zone)? {
                names.push(zone.name.clone());
            }
        }
        names.sort();
        names.dedup();
        Ok(names)
    }

    fn lets_through(&self, host: &dyn Host, zone: &Zone, rule: &Rule) -> Result<bool> {
        Ruleset {
            tables: vec![zone::table(host, &[zone], &self.services)?],
        }
        .lets_through(&rule.criteria())
    }

    /// Tells the approver what the zone lets in, whatever the rules for ports say.
    fn note_services(&self, plan: &mut Draft) {
        let items = self
            .main(&self.zones.stored)
            .map_or(&[][..], |zone| &zone.items);
        let names: Vec<_> = items
            .iter()
            .filter(|item| item.kind == Kind::Service)
            .map(|item| &*item.value)
            .collect();
        if !names.is_empty() {
            let names = names.join(" ");
            plan.note(format!(
                "The zone's services stay open, unless firewall.deny blocks their ports: {names}."
            ));
        }
    }

    /// The kernel's table with the chains of the live zones made afresh, so that policies and direct rules stay.
    fn overlaid(&self, host: &dyn Host, kernel: &Ruleset) -> Result<Option<Ruleset>> {
        let mut ruleset = kernel.clone();
        let Some(table) = ruleset.tables.iter_mut().find(|table| table.name == TABLE) else {
            return Ok(None);
        };
        for zone in &self.zones.live {
            for (name, entries) in zone.item_chains(host, &self.services)? {
                if !table.jumps(&zone.chain(), &name) {
                    return Ok(None);
                }
                table.chains.insert(name, entries);
            }
            for entry in table.chains.entry(zone.chain()).or_default() {
                if entry.criteria.matches_everything()
                    && [Target::Accept, Target::Drop].contains(&entry.target)
                {
                    entry.origin = zone.policy();
                }
            }
        }
        Ok(Some(ruleset))
    }

    fn composed(&self, host: &dyn Host, kernel: &Ruleset, zones: &[Zone]) -> Result<Ruleset> {
        let zones: Vec<_> = zones.iter().collect();
        Ok(kernel.with_own(vec![zone::table(host, &zones, &self.services)?]))
    }
}

impl Firewall for Firewalld {
    fn name(&self) -> &'static str {
        "firewalld"
    }

    fn is_on(&self) -> bool {
        self.is_on
    }

    fn is_on_at_boot(&self, host: &dyn Host) -> Result<bool> {
        Ok(backend::starts_at_boot(UNIT).observe(host)? == ON)
    }

    fn state(&self, plan: &mut Draft) -> Result<Option<bool>> {
        backend::is_on(plan, &Self::switch())
    }

    fn status(&self, _host: &dyn Host) -> Result<serde_json::Value> {
        let main = self.main(&self.zones.live);
        let main_items = main.into_iter().flat_map(|zone| &zone.items);
        let mut rules: Vec<_> = main_items
            .map(|item| listed(&item.text(), item.as_rule()))
            .collect();
        for zone in self
            .zones
            .live
            .iter()
            .filter(|zone| zone.name != self.main_zone)
        {
            rules.extend(
                zone.items
                    .iter()
                    .map(|item| listed(&format!("zone {}: {}", zone.name, item.text()), None)),
            );
        }
        Ok(json!({
            "backend": "firewalld",
            "active": self.is_on,
            "zone": self.main_zone,
            "defaults": match main.map(|zone| zone.target.as_str()) {
                Some("ACCEPT") => "allow (incoming)",
                Some("DROP") => "deny (incoming)",
                _ => "reject (incoming)",
            },
            "rules": rules,
        }))
    }

    fn owns(&self, table: &Table, hook: &Hook) -> bool {
        table.name == TABLE || hook.chain == "INPUT" && table.chains.contains_key("INPUT_ZONES")
    }

    fn is_loaded(&self, kernel: &Ruleset) -> bool {
        // The second is with its back end for iptables.
        let has_rules = |table: &Table| {
            table.name == TABLE && !table.entries("filter_INPUT").is_empty()
                || table.jumps("INPUT", "INPUT_ZONES")
        };
        kernel.tables.iter().any(has_rules)
    }

    fn rulesets(&self, host: &dyn Host, kernel: &Ruleset) -> Result<Vec<Ruleset>> {
        let overlaid = if self.is_on && self.is_loaded(kernel) {
            self.overlaid(host, kernel)?
        } else {
            None
        };
        let live = match overlaid {
            Some(ruleset) => ruleset,
            None => self.composed(host, kernel, &self.zones.live)?,
        };
        Ok(vec![live, self.composed(host, kernel, &self.zones.stored)?])
    }

    fn as_rule(&self, text: &str) -> Option<Rule> {
        self.parse(text)?.1.as_rule()
    }

    fn meaning(&self, host: &dyn Host, text: &str) -> Result<Option<Meaning>> {
        self.parse(text)
            .map(|(_, item)| item.meaning(host, &self.services))
            .transpose()
    }

    fn catch_up(&mut self, plan: &mut Draft) -> Result<()> {
        if let Some(zones) = backend::passed_on(plan, "firewalld") {
            self.zones = zones;
        }
        Ok(())
    }

    fn add(&mut self, plan: &mut Draft, rules: &[Rule]) -> Result<()> {
        let host = plan.host();
        for rule in rules.iter().flat_map(Rule::per_protocol) {
            let mut zones = vec![self.main_zone.clone()];
            if rule.verdict == Verdict::Deny {
                // A packet meets only one zone, so the rule must be in each that would let it in.
                zones.extend(self.other_zones(|zone| self.lets_through(host, zone, &rule))?);
            }
            let opposite = Item::of_rule(&rule.opposite());
            for name in zones {
                let mut copies = self.zones.stored.iter().chain(&self.zones.live);
                if copies.any(|zone| zone.name == name && zone.items.contains(&opposite)) {
                    self.set(plan, &name, &opposite, ABSENT)?;
                }
                self.set(plan, &name, &Item::of_rule(&rule), PRESENT)?;
            }
        }
        Ok(())
    }

    fn remove(&mut self, plan: &mut Draft, rule: &Rule) -> Result<bool> {
        let mut has_matched = !plan.host().has(STORED);
        for item in rule.per_protocol().iter().map(Item::of_rule) {
            let mut zones = vec![self.main_zone.clone()];
            if rule.verdict == Verdict::Deny {
                zones.extend(self.other_zones(|zone| Ok(zone.items.contains(&item)))?);
            }
            for name in zones {
                has_matched |= self.set(plan, &name, &item, ABSENT)?;
            }
        }
        if rule.verdict == Verdict::Allow {
            self.note_services(plan);
        }
        Ok(has_matched)
    }

    fn remove_listed(&mut self, plan: &mut Draft, text: &str) -> Result<bool> {
        let Some((name, item)) = self.parse(text) else {
            return Ok(false);
        };
        let mut copies = self.zones.stored.iter().chain(&self.zones.live);
        // Only what firewalld itself has listed is handed back to it.
        if !copies.any(|zone| zone.name == name && zone.items.contains(&item)) {
            return Ok(false);
        }
        self.set(plan, &name, &item, ABSENT)
    }

    fn reload(&mut self, plan: &mut Draft, _kernel: &Ruleset) -> Result<()> {
        self.zones.live = self.zones.stored.clone();
        // `--reload` fails once its table has been deleted.
        let restart = Run::new(Program::Systemctl.with(["restart", UNIT])).of_unit(UNIT);
        plan.run(restart.irreversible("the live rules that are not also stored are lost"))?;
        plan.run(awaiting_rules())
    }

    fn enable(&mut self, plan: &mut Draft, rules: &[Rule]) -> Result<()> {
        self.add(plan, rules)?;
        self.note_services(plan);
        if self
            .main(&self.zones.stored)
            .is_some_and(|zone| zone.target == "ACCEPT")
        {
            return Err(Refusal::invalid(
                "firewalld's zone accepts everything, so turning it on would close no port",
                "set another DefaultZone in /etc/firewalld/firewalld.conf, or block ports with firewall.deny",
            ));
        }
        set_at_boot(plan, UNIT, ON)?;
        plan.run(turn(ON))?;
        plan.run(awaiting_rules())
    }

    fn disable(&mut self, plan: &mut Draft) -> Result<()> {
        let stored_items = self
            .zones
            .stored
            .iter()
            .map(|zone| (&zone.name, &zone.items));
        let is_all_stored =
            stored_items.eq(self.zones.live.iter().map(|zone| (&zone.name, &zone.items)));
        set_at_boot(plan, UNIT, OFF)?;
        if is_all_stored {
            return plan.run(turn(OFF));
        }
        plan.run(
            turn(OFF).leaving("what only the running firewalld had, and was not stored, is lost"),
        )
    }
}

fn turn(wanted: &str) -> Run {
    let start = Program::Systemctl.with(["start", UNIT]);
    let stop = Program::Systemctl.with(["stop", UNIT]);
    toggle(Firewalld::switch(), wanted, start, stop).of_unit(UNIT)
}

/// The unit counts as started before its rules are loaded; this waits for them.
fn awaiting_rules() -> Run {
    Run::check(LIVE.with(["--state"]))
}

fn is_within_range(item: &Item, range: &Item) -> bool {
    if item.kind != Kind::Port || range.kind != Kind::Port {
        return false;
    }
    let (Some((ports, protocol)), Some((all, other_protocol))) =
        (item.value.split_once('/'), range.value.split_once('/'))
    else {
        return false;
    };
    let both = criteria::ports(ports).zip(criteria::ports(all));
    protocol == other_protocol && both.is_some_and(|(ports, all)| ports.intersection(&all) == ports)
}

/// The words on the line `name:` of a listing.
fn field<'t>(listing: &'t str, name: &str) -> impl Iterator<Item = &'t str> + use<'t> {
    let value = listing
        .lines()
        .find_map(|line| line.trim().strip_prefix(name)?.strip_prefix(':'));
    value.unwrap_or_default().split_whitespace()
}
