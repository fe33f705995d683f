//! Forwarded ports under plain nftables. They have a table and a file of their own, and so also work where nothing
//! closes the host. Each chain that would drop them gets a rule that lets them through.

use super::gate::{Gate, routing_gates};
use super::{
    CHAIN, CONFIGURATIONS, Nftables, UNIT, configuration, include, includes, nft,
    refuse_dormant_rules,
};
use crate::actions::firewall::backend::{
    ABSENT, Firewall, Forwarding, ON, PRESENT, set_at_boot, starts_at_boot,
};
use crate::actions::prelude::*;
use crate::firewall::forward::{self, Forward, Inlet};

pub const FILE: &str = "/etc/nftables-sysknife-forward.nft";
const TABLE: &str = "inet sysknife_forward";
/// In the table of each hand-written chain that drops routed packets.
const ROUTED_CHAIN: &str = "sysknife_forward";

impl Forwarding for Nftables {
    fn forwards(&self, _host: &dyn Host) -> Result<Vec<Forward>> {
        Ok(self.forwards.clone())
    }

    fn is_forwarding(&self, host: &dyn Host, forward: &Forward) -> Result<bool> {
        let mut facts = vec![presence(TABLE, "prerouting", forward)];
        if forward.to_address.is_some() {
            for gate in routing_gates(host)? {
                if !gate.rules.contains(&format!("jump {ROUTED_CHAIN}")) {
                    return Ok(false);
                }
                facts.push(presence(&gate.table, ROUTED_CHAIN, forward));
            }
        } else if self.is_on() {
            facts.extend(
                self.tables()
                    .iter()
                    .map(|table| presence(table, CHAIN, forward)),
            );
        }
        for fact in facts {
            if fact.observe(host)? == ABSENT {
                return Ok(false);
            }
        }
        let is_included = CONFIGURATIONS.iter().any(|path| {
            host.text(path)
                .is_ok_and(|text| text.lines().any(|line| includes(line, FILE)))
        });
        Ok(is_included && starts_at_boot(UNIT).observe(host)? == ON)
    }

    fn set_forward(
        &mut self,
        plan: &mut Draft,
        inlet: Inlet,
        wanted: Option<&Forward>,
    ) -> Result<Vec<Forward>> {
        let before = self.forwards.clone();
        let undoing = self.filling(&self.rules);
        let old = forward::replace(&mut self.forwards, inlet, wanted);
        if wanted.is_none() && old.is_empty() {
            return Ok(old);
        }
        let gone = old.iter().filter(|forward| Some(*forward) != wanted);
        let mut changes: Vec<_> = gone.map(|forward| (forward, ABSENT)).collect();
        changes.extend(wanted.map(|forward| (forward, PRESENT)));

        plan.require(Program::Nft)?;
        self.require_own_say(plan)?;
        let is_routed = |forward: &Forward| forward.to_address.is_some();
        let mut gates = Vec::new();
        if before.iter().chain(wanted).any(is_routed) {
            gates = routing_gates(plan.host())?;
        }
        let (_, configured) = configuration(plan)?;
        if wanted.is_some_and(is_routed) {
            refuse_foreign(&gates, &configured)?;
        }
        gates.retain(|gate| !is_of_iptables(gate, &configured));
        plan.write_setting(FILE, &file(&self.forwards, &gates))?;
        if wanted.is_some() {
            refuse_dormant_rules(plan)?;
            include(plan, FILE, true)?;
            set_at_boot(plan, UNIT, ON)?;
        }

        if changes.iter().any(|(forward, _)| !is_routed(forward)) && self.state(plan)? == Some(true)
        {
            self.admit(plan, &changes, undoing)?;
        }
        let loading = |forwards| Program::Nft.with([commands(forwards, &gates).join("; ")]);
        let mut load = Run::new(loading(&self.forwards)).undone_by(loading(&before));
        for (forward, state) in changes {
            load = load.sets(presence(TABLE, "prerouting", forward), state);
            for gate in gates.iter().filter(|_| is_routed(forward)) {
                load = load.sets(presence(&gate.table, ROUTED_CHAIN, forward), state);
            }
        }
        plan.run(load)?;
        for gate in gates.iter().filter(|_| wanted.is_some_and(is_routed)) {
            gate.lead_to(plan, ROUTED_CHAIN)?;
        }
        Ok(old)
    }
}

impl Nftables {
    /// Has the firewall's own chain follow `changes`. `undoing` are the commands that filled it before.
    fn admit(
        &self,
        plan: &mut Draft,
        changes: &[(&Forward, &str)],
        undoing: Vec<String>,
    ) -> Result<()> {
        self.store(plan)?;
        let fill = Program::Nft.with([self.filling(&self.rules).join("; ")]);
        let mut load = Run::new(fill).undone_by(Program::Nft.with([undoing.join("; ")]));
        for (forward, state) in changes
            .iter()
            .filter(|(forward, _)| forward.to_address.is_none())
        {
            for table in self.tables() {
                load = load.sets(presence(table, CHAIN, forward), *state);
            }
        }
        plan.run(load)?;
        self.gates
            .iter()
            .try_for_each(|gate| gate.lead_to(plan, CHAIN))
    }
}

/// Such a chain, as Docker's, does not come from the host's configuration, and cannot be changed through it.
fn is_of_iptables(gate: &Gate, configuration: &str) -> bool {
    gate.chain == "FORWARD" && !configuration.contains("FORWARD")
}

fn refuse_foreign(gates: &[Gate], configuration: &str) -> Result<()> {
    match gates
        .iter()
        .find(|gate| is_of_iptables(gate, configuration))
    {
        Some(Gate { table, chain, .. }) => Err(Refusal::invalid(
            format!(
                "the chain `{table} {chain}` drops what this host routes, and {UNIT} does not load it"
            ),
            "forward the port with the program that does, such as Docker or iptables-persistent",
        )),
        None => Ok(()),
    }
}

fn file(forwards: &[Forward], gates: &[Gate]) -> String {
    let mut lines =
        vec!["# Written by sysknife's firewall actions, which replace it whole.".to_owned()];
    lines.extend(forwards.iter().map(Forward::comment));
    lines.extend(commands(forwards, gates));
    for Gate { table, chain, .. } in gates {
        lines.push(format!("add chain {table} {chain}"));
        lines.push(format!("insert rule {table} {chain} jump {ROUTED_CHAIN}"));
    }
    lines.join("\n") + "\n"
}

/// The commands that leave exactly `forwards` in the kernel.
fn commands(forwards: &[Forward], gates: &[Gate]) -> Vec<String> {
    // Adding it first lets the deletion succeed in any case.
    let mut commands = vec![
        format!("add table {TABLE}"),
        format!("delete table {TABLE}"),
    ];
    if !forwards.is_empty() {
        commands.push(format!("add table {TABLE}"));
        for (hook, priority) in [("prerouting", -100), ("postrouting", 100)] {
            commands.push(format!(
                "add chain {TABLE} {hook} {{ type nat hook {hook} priority {priority}; }}"
            ));
        }
    }
    for Gate { table, .. } in gates {
        commands.push(format!("add table {table}"));
        commands
            .extend(["add", "flush"].map(|verb| format!("{verb} chain {table} {ROUTED_CHAIN}")));
    }
    for forward in forwards {
        commands.push(format!(
            "add rule {TABLE} prerouting {}",
            rewriting(forward)
        ));
        let Some(address) = forward.to_address else {
            continue;
        };
        commands.push(format!(
            "add rule {TABLE} postrouting ip daddr {address} {} masquerade",
            rewritten(forward)
        ));
        for Gate { table, .. } in gates {
            commands.push(format!(
                "add rule {table} {ROUTED_CHAIN} {}",
                admission(forward)
            ));
        }
    }
    commands
}

fn rewriting(forward: &Forward) -> String {
    let Inlet { port, protocol } = forward.inlet;
    let source = match &forward.from {
        Some(from) if from.contains(':') => format!("ip6 saddr {from} "),
        Some(from) => format!("ip saddr {from} "),
        None => String::new(),
    };
    let target = match forward.to_address {
        Some(address) => format!("dnat ip to {address}:{}", forward.to_port),
        None => format!("redirect to :{}", forward.to_port),
    };
    format!(
        "{source}fib daddr type local {protocol} dport {port} {target} comment {}",
        label(forward)
    )
}

/// Matches the packets of a forwarded connection, in both directions.
fn rewritten(forward: &Forward) -> String {
    let Inlet { port, protocol } = forward.inlet;
    format!("ct status dnat meta l4proto {protocol} ct original proto-dst {port}")
}

/// The rule that lets forwarded packets through a filter.
pub fn admission(forward: &Forward) -> String {
    format!("{} accept comment {}", rewritten(forward), label(forward))
}

/// One word, by which a rule is found however nft prints the rest.
fn label(forward: &Forward) -> String {
    format!("\"{}\"", forward.to_string().replace(' ', "_"))
}

fn presence(table: &str, chain: &str, forward: &Forward) -> Fact {
    Fact::has_word(
        format!("{forward} in {table}"),
        nft(&format!("list chain {table} {chain}")),
        &label(forward),
        PRESENT,
        ABSENT,
    )
}
