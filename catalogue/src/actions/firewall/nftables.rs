//! Plain nftables. The rules are in a chain of their own, stored in a file that the host's configuration includes.
//!
//! A packet must pass every table, so accepting it in one is no use if another drops it. Where a hand-written chain
//! closes the host, the rules therefore go into its table and it jumps to them. Elsewhere they get their own table.
//! Nothing here reloads the host's configuration, which usually begins by flushing every program's tables.

use super::backend::{ABSENT, Firewall, OFF, ON, PRESENT, is_on, set_at_boot, starts_at_boot, toggle};
use super::rule::{Rule, Verdict, listed};
use crate::actions::prelude::*;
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

pub struct Nftables {
    gates: Vec<Gate>,
}

/// Somebody else's input chain that drops whatever it does not accept.
struct Gate {
    /// Family and name.
    table: String,
    chain: String,
    rules: Vec<String>,
}

impl Nftables {
    pub fn switch() -> Fact {
        Fact::succeeds("the nftables firewall", nft(&format!("list table {OWN_TABLE}")), ON, OFF)
    }

    pub fn of(host: &dyn Host) -> Result<Self> {
        let listing = host.has(Program::Nft).then(|| host.query(&nft("--stateless --terse list ruleset")));
        Ok(Self { gates: listing.transpose()?.map_or_else(Vec::new, |listing| gates(&listing.stdout)) })
    }

    pub fn is_hand_written(&self) -> bool {
        !self.gates.is_empty()
    }

    fn tables(&self) -> Vec<&str> {
        let mut tables: Vec<_> = self.gates.iter().map(|gate| &*gate.table).collect();
        tables.dedup();
        if tables.is_empty() { vec![OWN_TABLE] } else { tables }
    }

    /// The commands that make the chain hold exactly `rules`.
    fn filling(&self, rules: &[Rule]) -> Vec<String> {
        let mut commands = Vec::new();
        for table in self.tables() {
            commands.extend(["add", "flush"].map(|verb| format!("{verb} chain {table} {CHAIN}")));
            let rules = rules.iter().filter(|rule| fits(rule, table)).map(spelling);
            let texts = EXEMPT.into_iter().map(str::to_owned).chain(rules);
            commands.extend(texts.map(|text| format!("add rule {table} {CHAIN} {text}")));
        }
        commands
    }

    fn file(&self, rules: &[Rule]) -> String {
        let mut lines = vec!["# Written by sysknife's firewall actions, which replace it whole.".to_owned()];
        lines.extend(self.tables().iter().map(|table| format!("add table {table}")));
        lines.extend(self.filling(rules));
        for Gate { table, chain, .. } in &self.gates {
            // Adding the chain keeps the whole configuration loadable, should its author rename it.
            lines.extend([format!("add chain {table} {chain}"), format!("insert rule {table} {chain} jump {CHAIN}")]);
        }
        if !self.is_hand_written() {
            lines.push(format!("add chain {OWN_TABLE} input {{ type filter hook input priority 0; policy drop; }}"));
            lines.push(format!("flush chain {OWN_TABLE} input"));
            lines.extend(OWN_INPUT.map(|text| format!("add rule {OWN_TABLE} input {text}")));
        }
        lines.join("\n") + "\n"
    }

    /// Stores and loads the rules less `gone` and with `added`.
    fn change(&self, plan: &mut Draft, gone: &[Rule], added: &[Rule]) -> Result<()> {
        plan.require(Program::Nft)?;
        self.require_own_say(plan)?;
        let old = stored(&plan.text(FILE)?);
        let mut new = old.clone();
        new.retain(|rule| !gone.contains(rule));
        for rule in added {
            if !new.contains(rule) {
                new.insert(rule.either(new.len(), 0), rule.clone());
            }
        }
        if added.is_empty() && new == old && (self.is_hand_written() || old.is_empty()) {
            return Ok(());
        }
        plan.write_setting(FILE, &self.file(&new))?;
        if self.is_hand_written() {
            include(plan, true)?;
        }
        if self.state(plan)? != Some(true) {
            return Ok(());
        }
        let [fill, refill] = [&new, &old].map(|rules| Program::Nft.with([self.filling(rules).join("; ")]));
        let mut load = Run::new(fill).undone_by(refill);
        for rule in gone.iter().filter(|rule| old.contains(rule)).chain(added) {
            for table in self.tables().into_iter().filter(|table| fits(rule, table)) {
                let (text, listing) = (spelling(rule), nft(&format!("list chain {table} {CHAIN}")));
                let fact = Fact::has_line(format!("the rule `{text}` in {table}"), listing, &text, PRESENT, ABSENT);
                load = load.sets(fact, if new.contains(rule) { PRESENT } else { ABSENT });
            }
        }
        if !load.changes.is_empty() {
            plan.run(load)?;
        }
        self.gates.iter().try_for_each(|gate| gate.lead_to_rules(plan))
    }

    /// Refuses a chain that will not come back from the host's configuration at the next boot.
    fn require_own_say(&self, plan: &mut Draft) -> Result<()> {
        for gate in &self.gates {
            let of_iptables = gate.chain == "INPUT" && !configuration(plan)?.1.contains("INPUT");
            if of_iptables || plan.fact(&starts_at_boot(UNIT))?.as_deref() != Some(ON) {
                return Err(Refusal::invalid(
                    format!("the chain `{} {}` closes this host, and {UNIT} does not load it", gate.table, gate.chain),
                    "change the files of the program that does; if it is from nftables.conf, service.enable nftables",
                ));
            }
        }
        Ok(())
    }
}

impl Gate {
    /// nft deletes a rule only by a number that it picks itself, so undo leaves the jump, to a chain without rules.
    fn lead_to_rules(&self, plan: &mut Draft) -> Result<()> {
        let (place, jump) = (format!("{} {}", self.table, self.chain), format!("jump {CHAIN}"));
        let listing = nft(&format!("list chain {place}"));
        let fact = Fact::has_line(format!("`{jump}` in {place}"), listing, &jump, PRESENT, ABSENT);
        plan.note(format!("These rules come before the hand-written ones in {place}."));
        plan.run(Run::new(nft(&format!("insert rule {place} {jump}"))).sets(fact, PRESENT))
    }

    fn mentions(&self, port: u32) -> bool {
        let mut ports =
            self.rules.iter().filter_map(|rule| rule.split_once("dport ")).flat_map(|it| it.1.split([' ', ',']));
        ports.any(|word| word.parse() == Ok(port))
    }
}

impl Firewall for Nftables {
    fn status(&self, host: &dyn Host) -> Result<serde_json::Value> {
        let active = self.is_hand_written() || Self::switch().observe(host)? == ON;
        let mut listing = if active { String::new() } else { host.text(FILE).unwrap_or_default() };
        for table in self.tables() {
            listing += &host.query(&nft(&format!("list chain {table} {CHAIN}")))?.stdout;
        }
        let own = stored(&listing).into_iter().map(|rule| listed(&spelling(&rule), Some(rule)));
        let others = self.gates.iter().flat_map(|gate| &gate.rules).map(|text| listed(text, None));
        Ok(json!({
            "backend": "nftables",
            "active": active,
            "defaults": active.then_some("deny (incoming)"),
            "rules": own.chain(others).collect::<Vec<_>>(),
        }))
    }

    fn state(&self, plan: &mut Draft) -> Result<Option<bool>> {
        // No package brings this table, so what is off stays off.
        Ok(Some(self.is_hand_written() || is_on(plan, &Self::switch())? == Some(true)))
    }

    fn add(&self, plan: &mut Draft, rules: &[Rule]) -> Result<()> {
        let rules: Vec<_> = rules.iter().flat_map(Rule::per_protocol).collect();
        self.change(plan, &rules.iter().map(Rule::opposite).collect::<Vec<_>>(), &rules)
    }

    fn remove(&self, plan: &mut Draft, rule: &Rule) -> Result<()> {
        self.change(plan, &rule.per_protocol(), &[])?;
        match self.gates.iter().find(|gate| gate.mentions(rule.port)) {
            Some(Gate { table, chain, .. }) if !plan.changes_anything() => Err(Refusal::invalid(
                format!("the rule for port {} in `{table} {chain}` is hand-written", rule.port),
                "override it with firewall.deny or firewall.allow, or edit nftables.conf with file.replace",
            )),
            _ => Ok(()),
        }
    }

    fn enable(&self, plan: &mut Draft) -> Result<()> {
        if self.is_hand_written() {
            return Ok(());
        }
        let (path, text) = configuration(plan)?;
        let mut statements = text.lines().filter(|line| !line.contains(FILE)).filter_map(|line| line.split('#').next());
        if statements.any(|line| line.split([' ', '\t', ';']).any(|it| ["drop", "reject", "include"].contains(&it)))
            && plan.fact(&starts_at_boot(UNIT))?.as_deref() != Some(ON)
        {
            return Err(Refusal::invalid(
                format!("{path} has rules that are not in force, and that would be at the next boot"),
                "take them out with file.write, or load them first with service.enable and service.start for nftables",
            ));
        }
        let rules = stored(&plan.text(FILE)?);
        plan.write_setting(FILE, &self.file(&rules))?;
        include(plan, true)?;
        set_at_boot(plan, UNIT, ON)?;
        plan.run(turn(ON))
    }

    fn disable(&self, plan: &mut Draft) -> Result<()> {
        if let Some(Gate { table, chain, .. }) = self.gates.first() {
            return Err(Refusal::invalid(
                format!("this host's firewall is the hand-written chain `{table} {chain}`"),
                "open ports with firewall.allow, or edit nftables.conf with file.replace",
            ));
        }
        include(plan, false)?;
        plan.run(turn(OFF))
    }
}

fn nft(words: &str) -> Command {
    Program::Nft.with(words.split(' '))
}

fn turn(wanted: &str) -> Run {
    toggle(Nftables::switch(), wanted, Program::Nft.with(["--file", FILE]), nft(&format!("delete table {OWN_TABLE}")))
}

/// The file that the unit loads, and its text.
fn configuration(plan: &mut Draft) -> Result<(&'static str, String)> {
    const RED_HAT: &str = "/etc/sysconfig/nftables.conf";
    let path = if plan.inspector().is_folder("/etc/sysconfig") { RED_HAT } else { "/etc/nftables.conf" };
    // The example that an earlier step is about to install is replaced.
    let is_coming = !plan.host().has(Program::Nft) && plan.file(path)?.is_none();
    Ok((path, if is_coming { String::new() } else { plan.text(path)? }))
}

fn include(plan: &mut Draft, wanted: bool) -> Result<()> {
    let (path, text) = configuration(plan)?;
    let statement = format!("include \"{FILE}\"");
    let is_it = |line: &str| line.trim_start().starts_with(&statement);
    if text.lines().any(is_it) == wanted {
        return Ok(());
    }
    let kept = text.lines().filter(|line| !is_it(line));
    plan.write_setting(path, &lines::joined(kept.chain(wanted.then_some(&*statement)), &text))
}

fn fits(rule: &Rule, table: &str) -> bool {
    rule.is_ipv6().is_none_or(|ipv6| !table.starts_with(if ipv6 { "ip " } else { "ip6 " }))
}

/// As nft prints it.
fn spelling(rule: &Rule) -> String {
    let family = if rule.is_ipv6() == Some(true) { "ip6" } else { "ip" };
    let source = rule.from.as_ref().map(|from| format!("{family} saddr {from} ")).unwrap_or_default();
    format!("{source}{} dport {} {}", rule.protocol.name(), rule.port, rule.either("accept", "drop"))
}

/// The rules in the file, or in a listing of the chain.
fn stored(text: &str) -> Vec<Rule> {
    let mut rules = Vec::new();
    for line in text.lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        let words = if let ["add", "rule", _, _, CHAIN, rest @ ..] = &words[..] { rest } else { &words };
        let (from, words) = if let [_, "saddr", from, rest @ ..] = words { (Some(*from), rest) } else { (None, words) };
        let rule = match words {
            [protocol, "dport", port, "accept"] => Rule::of_words(Verdict::Allow, port, protocol, from),
            [protocol, "dport", port, "drop"] => Rule::of_words(Verdict::Deny, port, protocol, from),
            _ => None,
        };
        rules.extend(rule.filter(|rule| !rules.contains(rule)));
    }
    rules
}

fn gates(ruleset: &str) -> Vec<Gate> {
    let (mut gates, mut table, mut lines) = (Vec::new(), "", ruleset.lines());
    while let Some(line) = lines.next() {
        let name = |keyword| line.strip_prefix(keyword).and_then(|rest: &str| Some(rest.split_once(" {")?.0));
        table = name("table ").unwrap_or(table);
        let Some(chain) = name("\tchain ") else { continue };
        let body: Vec<_> = lines.by_ref().take_while(|line| *line != "\t}").map(str::trim).collect();
        let Some(hook) = body.iter().position(|line| line.starts_with("type filter hook input ")) else { continue };
        let closes = body[hook].contains("policy drop") || body.iter().any(|rule| drops_everything(rule));
        if closes
            && ![OWN_TABLE, "inet firewalld"].contains(&table)
            && ["inet ", "ip ", "ip6 "].iter().any(|family| table.starts_with(family))
        {
            let rules = body[hook + 1..].iter().map(|rule| rule.to_string()).collect();
            gates.push(Gate { table: table.into(), chain: chain.into(), rules });
        }
    }
    gates
}

fn drops_everything(rule: &str) -> bool {
    let mut words = rule.split(' ').skip_while(|word| *word == "counter");
    let is_verdict = |word| ["drop", "reject"].contains(&word);
    words.next().is_some_and(|first| is_verdict(first) || first == "log" && words.any(is_verdict))
}
