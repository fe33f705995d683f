//! Plain nftables. The rules are in a chain of their own, stored in a file that the host's configuration includes.
//!
//! A packet must pass every table, so accepting it in one is no use if another drops it. Where a hand-written chain
//! closes the host, the rules therefore go into its table and it jumps to them. Elsewhere they get their own table.
//! Nothing here reloads the host's configuration, which usually begins by flushing every program's tables.

mod forward;
mod gate;
mod syntax;

use self::gate::{Gate, gates};
use self::syntax::{parse, parse_all, spelling};
use super::backend::{
    self, ABSENT, Firewall, LOST_BY_RELOADING, OFF, ON, PRESENT, set_at_boot, starts_at_boot,
    toggle,
};
use crate::actions::prelude::*;
use crate::firewall::filter::{Entry, Family, Hook, Origin, Ruleset, Table, Target};
use crate::firewall::forward::Forward;
use crate::firewall::rule::{Meaning, Reach, Rule, Verdict, listed};
use crate::lines;

const UNIT: &str = "nftables.service";
const FILE: &str = "/etc/nftables-sysknife.nft";
const OWN_TABLE: &str = "inet sysknife";
const CHAIN: &str = "sysknife";
/// As in the other firewalls, rules apply neither to the host's own traffic nor to open connections.
const EXEMPT: [&str; 2] = ["iifname lo return", "ct state established,related return"];
const OWN_INPUT: [&str; 6] = [
    "iifname lo accept",
    "ct state established,related accept",
    // ICMP and ICMPv6, whose names a host without /etc/protocols does not know.
    "meta l4proto { 1, 58 } accept",
    "meta nfproto ipv4 udp sport 67 udp dport 68 accept",
    "ip6 saddr fe80::/10 udp sport 547 udp dport 546 accept",
    "jump sysknife",
];
/// Where the unit's configuration is on Debian and Arch, and on Red Hat's systems.
const CONFIGURATIONS: [&str; 2] = ["/etc/nftables.conf", "/etc/sysconfig/nftables.conf"];

pub struct Nftables {
    gates: Vec<Gate>,
    has_own_table: bool,
    /// Those of the file.
    rules: Vec<Rule>,
    /// Those in the kernel's copies of the chain.
    live_rules: Vec<Rule>,
    /// The chain lets in those that lead to this host.
    forwards: Vec<Forward>,
}

impl Nftables {
    pub fn switch() -> Fact {
        Fact::succeeds(
            "the nftables firewall",
            nft(&format!("list table {OWN_TABLE}")),
            ON,
            OFF,
        )
    }

    pub fn of(host: &dyn Host, kernel: &Ruleset) -> Result<Self> {
        let live = kernel.tables.iter().flat_map(|table| table.entries(CHAIN));
        Ok(Self {
            gates: gates(kernel)?,
            has_own_table: kernel.tables.iter().any(|table| table.name == OWN_TABLE),
            rules: parse_all(host.text(FILE).unwrap_or_default().lines()),
            forwards: Forward::all_in(&host.text(forward::FILE).unwrap_or_default()),
            live_rules: parse_all(live.map(|entry| entry.origin.text.as_str())),
        })
    }

    pub fn is_hand_written(&self) -> bool {
        !self.gates.is_empty()
    }

    /// The tables that hold a copy of the chain.
    fn tables(&self) -> Vec<&str> {
        let mut tables: Vec<_> = self.gates.iter().map(|gate| &*gate.table).collect();
        tables.dedup();
        if tables.is_empty() {
            vec![OWN_TABLE]
        } else {
            tables
        }
    }

    /// If the gates are all for one version of IP: the table that blocks for the other, and lets the rest pass.
    fn spare_table(&self) -> Option<&'static str> {
        let are_all = |family| {
            self.is_hand_written() && self.gates.iter().all(|gate| gate.table.starts_with(family))
        };
        if are_all("ip ") {
            Some("ip6 sysknife")
        } else if are_all("ip6 ") {
            Some("ip sysknife")
        } else {
            None
        }
    }

    /// The commands that make the chain hold exactly `rules`.
    fn filling(&self, rules: &[Rule]) -> Vec<String> {
        let mut commands = Vec::new();
        for table in self.tables() {
            commands.extend(filling(table, rules, &self.forwards));
        }
        if let Some(table) = self.spare_table() {
            commands.push(format!("add table {table}"));
            if rules
                .iter()
                .any(|rule| rule.verdict == Verdict::Deny && fits(rule, table))
            {
                commands.extend(filling(table, rules, &self.forwards));
                commands.push(format!(
                    "add chain {table} input {{ type filter hook input priority 0; }}"
                ));
                commands.push(format!("flush chain {table} input"));
                commands.push(format!("add rule {table} input jump {CHAIN}"));
            } else {
                commands.push(format!("delete table {table}"));
            }
        }
        commands
    }

    fn file(&self, rules: &[Rule]) -> String {
        let mut lines =
            vec!["# Written by sysknife's firewall actions, which replace it whole.".to_owned()];
        lines.extend(
            self.tables()
                .iter()
                .map(|table| format!("add table {table}")),
        );
        lines.extend(self.filling(rules));
        for Gate { table, chain, .. } in &self.gates {
            // Adding the chain keeps the whole configuration loadable, should its author rename it.
            lines.extend([
                format!("add chain {table} {chain}"),
                format!("insert rule {table} {chain} jump {CHAIN}"),
            ]);
        }
        if !self.is_hand_written() {
            lines.extend(own_input());
        }
        lines.join("\n") + "\n"
    }

    /// Stores and loads the rules less `gone` and with `added`.
    fn change(&mut self, plan: &mut Draft, gone: &[Rule], added: &[Rule]) -> Result<()> {
        plan.require(Program::Nft)?;
        self.require_own_say(plan)?;
        let old = self.rules.clone();
        self.rules.retain(|rule| !gone.contains(rule));
        let mut has_moved = false;
        for rule in added {
            if rule.verdict == Verdict::Deny
                && self.rules.contains(rule)
                && self.lets_through(rule)?
            {
                self.rules.retain(|other| other != rule);
                has_moved = true;
            }
            if !self.rules.contains(rule) {
                self.rules
                    .insert(rule.either(self.rules.len(), 0), rule.clone());
            }
        }
        let only_live = gone
            .iter()
            .filter(|rule| self.live_rules.contains(rule) && !old.contains(rule));
        let old_live: Vec<_> = only_live.chain(&old).cloned().collect();
        if added.is_empty() && self.rules == old_live && (self.is_hand_written() || old.is_empty())
        {
            return Ok(());
        }
        self.store(plan)?;
        if self.state(plan)? != Some(true) {
            return Ok(());
        }

        let fill = |rules: &[Rule]| Program::Nft.with([self.filling(rules).join("; ")]);
        let mut load = Run::new(fill(&self.rules)).undone_by(fill(&old_live));
        // A step without facts always runs, and no fact shows the order.
        if !has_moved {
            load = self.with_facts(
                load,
                gone.iter()
                    .filter(|rule| old_live.contains(rule))
                    .chain(added),
            );
        }
        if has_moved || !load.changes.is_empty() {
            plan.run(load)?;
        }
        for gate in &self.gates {
            gate.lead_to(plan, CHAIN)?;
        }
        Ok(())
    }

    fn with_facts<'r>(&self, mut load: Run, rules: impl Iterator<Item = &'r Rule>) -> Run {
        for rule in rules {
            let text = spelling(rule);
            let mut tables = self.tables();
            if rule.verdict == Verdict::Deny {
                tables.extend(self.spare_table());
            }
            tables.retain(|table| fits(rule, table));
            for table in tables {
                let listing = nft(&format!("list chain {table} {CHAIN}"));
                let fact = Fact::has_line(
                    format!("the rule `{text}` in {table}"),
                    listing,
                    &text,
                    PRESENT,
                    ABSENT,
                );
                load = load.sets(
                    fact,
                    if self.rules.contains(rule) {
                        PRESENT
                    } else {
                        ABSENT
                    },
                );
            }
        }
        load
    }

    fn store(&self, plan: &mut Draft) -> Result<()> {
        let was_for_gates = plan
            .text(FILE)?
            .lines()
            .any(|line| line.starts_with("insert rule "));
        // Written for a table of its own, the file would close the hand-written ports at the next boot.
        if was_for_gates
            && !self.is_hand_written()
            && configuration(plan)?.1.lines().any(is_include)
        {
            return Err(Refusal::invalid(
                "the hand-written chain that these rules belong to is not in the kernel",
                format!("load it again with service.restart for {UNIT}, in a plan of its own"),
            ));
        }
        plan.write_setting(FILE, &self.file(&self.rules))?;
        if self.is_hand_written() {
            include(plan, FILE, true)
        } else {
            Ok(())
        }
    }

    fn entries(&self) -> Vec<Entry> {
        let entry = |rule: &Rule| Entry {
            criteria: rule.criteria(),
            target: rule.verdict.target(),
            origin: Origin::rule(&spelling(rule), "of the nftables firewall"),
        };
        self.rules.iter().map(entry).collect()
    }

    /// A table that has nothing but the rules and a default.
    fn bare_table(&self, family: Option<Family>, accepts_by_default: bool) -> Table {
        let hook = Hook::own(
            CHAIN,
            accepts_by_default,
            Origin::default_of("the nftables firewall"),
        );
        Table {
            name: OWN_TABLE.into(),
            family,
            hooks: vec![hook],
            chains: [(CHAIN.into(), self.entries())].into(),
        }
    }

    fn lets_through(&self, rule: &Rule) -> Result<bool> {
        Ruleset {
            tables: vec![self.bare_table(None, false)],
        }
        .lets_through(&rule.criteria())
    }

    /// Refuses a chain that will not come back from the host's configuration at the next boot.
    fn require_own_say(&self, plan: &mut Draft) -> Result<()> {
        for gate in &self.gates {
            let of_iptables = gate.chain == "INPUT" && !configuration(plan)?.1.contains("INPUT");
            if of_iptables || plan.fact(&starts_at_boot(UNIT))?.as_deref() != Some(ON) {
                return Err(Refusal::invalid(
                    format!(
                        "the chain `{} {}` closes this host, and {UNIT} does not load it",
                        gate.table, gate.chain
                    ),
                    "change the files of the program that does; if it is from nftables.conf, service.enable nftables",
                ));
            }
        }
        Ok(())
    }
}

impl Firewall for Nftables {
    fn name(&self) -> &'static str {
        "the nftables firewall"
    }

    fn is_on(&self) -> bool {
        self.is_hand_written() || self.has_own_table
    }

    fn is_on_at_boot(&self, host: &dyn Host) -> Result<bool> {
        let includes = |path: &&str| {
            host.text(path)
                .is_ok_and(|text| text.lines().any(is_include))
        };
        let is_configured = self.is_hand_written() || CONFIGURATIONS.iter().any(includes);
        Ok(is_configured && starts_at_boot(UNIT).observe(host)? == ON)
    }

    fn state(&self, plan: &mut Draft) -> Result<Option<bool>> {
        // No package brings this table, so what is off stays off.
        Ok(Some(
            self.is_hand_written() || backend::is_on(plan, &Self::switch())? == Some(true),
        ))
    }

    fn status(&self, _host: &dyn Host) -> Result<serde_json::Value> {
        let own = if self.is_on() {
            &self.live_rules
        } else {
            &self.rules
        };
        let own = own
            .iter()
            .map(|rule| listed(&spelling(rule), Some(rule.clone())));
        let others = self
            .gates
            .iter()
            .flat_map(|gate| &gate.rules)
            .map(|text| listed(text, None));
        Ok(json!({
            "backend": "nftables",
            "active": self.is_on(),
            "defaults": self.is_on().then_some("deny (incoming)"),
            "rules": own.chain(others).collect::<Vec<_>>(),
        }))
    }

    fn owns(&self, table: &Table, hook: &Hook) -> bool {
        let is_gate = self
            .gates
            .iter()
            .any(|gate| gate.table == table.name && gate.chain == hook.chain);
        let own_table = if self.is_hand_written() {
            self.spare_table()
        } else {
            Some(OWN_TABLE)
        };
        is_gate || own_table == Some(&table.name)
    }

    fn is_loaded(&self, kernel: &Ruleset) -> bool {
        let is_whole = |table: &Table| {
            table
                .hooks
                .iter()
                .any(|hook| !hook.accepts_by_default && table.jumps(&hook.chain, CHAIN))
        };
        self.is_hand_written()
            || kernel
                .tables
                .iter()
                .any(|table| table.name == OWN_TABLE && is_whole(table))
    }

    fn rulesets(&self, _host: &dyn Host, kernel: &Ruleset) -> Result<Vec<Ruleset>> {
        if !self.is_hand_written() {
            return Ok(vec![kernel.with_own(vec![self.bare_table(None, false)])]);
        }
        let mut ruleset = kernel.clone();
        ruleset
            .tables
            .retain(|table| Some(table.name.as_str()) != self.spare_table());
        for gate in &self.gates {
            let Some(table) = ruleset
                .tables
                .iter_mut()
                .find(|table| table.name == gate.table)
            else {
                continue;
            };
            table.chains.insert(CHAIN.into(), self.entries());
            if !table.jumps(&gate.chain, CHAIN) {
                let jump = Entry::for_everything(
                    Target::Jump(CHAIN.into()),
                    Origin::default_of(self.name()),
                );
                table
                    .chains
                    .entry(gate.chain.clone())
                    .or_default()
                    .insert(0, jump);
            }
        }
        if let Some(spare) = self.spare_table() {
            let family = if spare.starts_with("ip6 ") {
                Family::V6
            } else {
                Family::V4
            };
            let mut table = self.bare_table(Some(family), true);
            table.hooks[0].policy =
                Origin::default_of(&format!("{family}, which no hand-written chain closes"));
            ruleset.tables.push(table);
        }
        Ok(vec![ruleset])
    }

    fn as_rule(&self, text: &str) -> Option<Rule> {
        parse(text)
    }

    fn meaning(&self, _host: &dyn Host, text: &str) -> Result<Option<Meaning>> {
        Ok(parse(text).map(|rule| Meaning {
            verdict: rule.verdict,
            reach: Reach::Incoming(vec![rule.criteria()]),
        }))
    }

    fn catch_up(&mut self, plan: &mut Draft) -> Result<()> {
        self.forwards = Forward::all_in(&plan.text(forward::FILE)?);
        let rules = parse_all(plan.text(FILE)?.lines());
        if rules != self.rules {
            self.live_rules = rules.clone();
            self.rules = rules;
        }
        Ok(())
    }

    fn add(&mut self, plan: &mut Draft, rules: &[Rule]) -> Result<()> {
        let rules: Vec<_> = rules.iter().flat_map(Rule::per_protocol).collect();
        self.change(
            plan,
            &rules.iter().map(Rule::opposite).collect::<Vec<_>>(),
            &rules,
        )
    }

    fn remove(&mut self, plan: &mut Draft, rule: &Rule) -> Result<bool> {
        let rules = rule.per_protocol();
        let has_matched = rules
            .iter()
            .any(|rule| self.rules.contains(rule) || self.live_rules.contains(rule));
        self.change(plan, &rules, &[])?;
        Ok(has_matched)
    }

    fn remove_listed(&mut self, plan: &mut Draft, text: &str) -> Result<bool> {
        match parse(text) {
            Some(rule) => self.remove(plan, &rule),
            None => Ok(false),
        }
    }

    fn reload(&mut self, plan: &mut Draft, _kernel: &Ruleset) -> Result<()> {
        self.require_own_say(plan)?;
        let mut commands = self.filling(&self.rules);
        if !self.is_hand_written() {
            commands.extend(own_input());
        }
        self.live_rules = self.rules.clone();
        plan.run(
            Run::new(Program::Nft.with([commands.join("; ")])).irreversible(LOST_BY_RELOADING),
        )?;
        for gate in &self.gates {
            gate.lead_to(plan, CHAIN)?;
        }
        Ok(())
    }

    fn enable(&mut self, plan: &mut Draft, rules: &[Rule]) -> Result<()> {
        self.add(plan, rules)?;
        if self.is_hand_written() {
            return Ok(());
        }
        refuse_dormant_rules(plan)?;
        self.store(plan)?;
        include(plan, FILE, true)?;
        set_at_boot(plan, UNIT, ON)?;
        plan.run(turn(ON))
    }

    fn disable(&mut self, plan: &mut Draft) -> Result<()> {
        if let Some(Gate { table, chain, .. }) = self.gates.first() {
            return Err(Refusal::invalid(
                format!("this host's firewall is the hand-written chain `{table} {chain}`"),
                "open ports with firewall.allow, or edit nftables.conf with file.replace",
            ));
        }
        include(plan, FILE, false)?;
        plan.run(turn(OFF))
    }
}

fn filling(table: &str, rules: &[Rule], forwards: &[Forward]) -> Vec<String> {
    let mut commands = vec![
        format!("add chain {table} {CHAIN}"),
        format!("flush chain {table} {CHAIN}"),
    ];
    let rules = rules.iter().filter(|rule| fits(rule, table)).map(spelling);
    let forwarded = forwards
        .iter()
        .filter(|forward| forward.to_address.is_none());
    let exempt = EXEMPT.into_iter().map(str::to_owned);
    let texts = exempt.chain(forwarded.map(forward::admission)).chain(rules);
    commands.extend(texts.map(|text| format!("add rule {table} {CHAIN} {text}")));
    commands
}

/// The commands for the chain that closes the host where no hand-written one does.
fn own_input() -> Vec<String> {
    let mut commands = vec![
        format!(
            "add chain {OWN_TABLE} input {{ type filter hook input priority 0; policy drop; }}"
        ),
        format!("flush chain {OWN_TABLE} input"),
    ];
    commands.extend(OWN_INPUT.map(|text| format!("add rule {OWN_TABLE} input {text}")));
    commands
}

fn nft(words: &str) -> Command {
    Program::Nft.with(words.split(' '))
}

fn turn(wanted: &str) -> Run {
    toggle(
        Nftables::switch(),
        wanted,
        Program::Nft.with(["--file", FILE]),
        nft(&format!("delete table {OWN_TABLE}")),
    )
}

/// The file that the unit loads, and its text.
fn configuration(plan: &mut Draft) -> Result<(&'static str, String)> {
    let [usual, red_hat] = CONFIGURATIONS;
    let path = if plan.inspector().is_folder("/etc/sysconfig") {
        red_hat
    } else {
        usual
    };
    // The example that an earlier step is about to install is replaced.
    let is_coming = !plan.host().has(Program::Nft) && plan.file(path)?.is_none();
    Ok((
        path,
        if is_coming {
            String::new()
        } else {
            plan.text(path)?
        },
    ))
}

/// For a step that has the unit start at boot.
fn refuse_dormant_rules(plan: &mut Draft) -> Result<()> {
    let (path, text) = configuration(plan)?;
    let statements = text
        .lines()
        .filter(|line| !line.contains(FILE) && !line.contains(forward::FILE))
        .filter_map(|line| line.split('#').next());
    let mut words = statements.flat_map(|line| line.split([' ', '\t', ';']));
    if words.any(|word| ["drop", "reject", "include"].contains(&word))
        && plan.fact(&starts_at_boot(UNIT))?.as_deref() != Some(ON)
    {
        return Err(Refusal::invalid(
            format!("{path} has rules that are not in force, and that would be at the next boot"),
            "take them out with file.write, or load them first with service.enable and service.start for nftables",
        ));
    }
    Ok(())
}

fn includes(line: &str, file: &str) -> bool {
    line.trim_start()
        .starts_with(&format!("include \"{file}\""))
}

fn is_include(line: &str) -> bool {
    includes(line, FILE)
}

fn include(plan: &mut Draft, file: &str, wanted: bool) -> Result<()> {
    let (path, text) = configuration(plan)?;
    if text.lines().any(|line| includes(line, file)) == wanted {
        return Ok(());
    }
    let new = if wanted {
        lines::appended(&text, &format!("include \"{file}\""))
    } else {
        text.split_inclusive('\n')
            .filter(|line| !includes(line, file))
            .collect()
    };
    plan.write_setting(path, &new)
}

fn fits(rule: &Rule, table: &str) -> bool {
    match rule.family() {
        Some(Family::V4) => !table.starts_with("ip6 "),
        Some(Family::V6) => !table.starts_with("ip "),
        None => true,
    }
}
