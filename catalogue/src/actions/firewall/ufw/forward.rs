//! Forwarded ports under ufw, which has no command for them.
//!
//! They are stored as a block at the end of `before.rules`, and put into the kernel one by one. ufw never flushes the
//! table `nat`, so they have chains of their own there, which the block empties each time that it is loaded.

use super::{Ufw, prefix};
use crate::actions::firewall::backend::{ABSENT, Forwarding, PRESENT, require_on, toggle};
use crate::actions::prelude::*;
use crate::firewall::filter::{Family, iptables};
use crate::firewall::forward::{self, Forward, Inlet};
use crate::lines;

const BEGIN: &str =
    "# BEGIN of sysknife's forwarded ports. Its firewall actions replace this block whole.";
const END: &str = "# END of sysknife's forwarded ports.";

const REWRITING: &str = "sysknife-forward";
const MASQUERADING: &str = "sysknife-masquerade";
/// Each with the kernel's chain that jumps to it.
const NAT_CHAINS: [(&str, &str); 2] = [(REWRITING, "PREROUTING"), (MASQUERADING, "POSTROUTING")];

#[derive(PartialEq)]
struct Rule {
    family: Family,
    table: &'static str,
    /// The chain, and then what the rule says.
    text: String,
}

impl Rule {
    fn command(&self, verb: &str) -> Command {
        iptables::program(self.family)
            .with(["--wait", "-t", self.table, verb])
            .args(self.text.split(' '))
    }

    fn presence(&self) -> Fact {
        Fact::succeeds("that rule", self.command("-C"), PRESENT, ABSENT)
    }

    fn step(&self, wanted: &str) -> Run {
        toggle(
            self.presence(),
            wanted,
            self.command("-I"),
            self.command("-D"),
        )
    }
}

impl Forwarding for Ufw {
    fn forwards(&self, host: &dyn Host) -> Result<Vec<Forward>> {
        let mut all = Vec::new();
        for family in &self.families {
            add_new(
                &mut all,
                Forward::all_in(&host.text(file(*family)).unwrap_or_default()),
            );
        }
        Ok(all)
    }

    fn is_forwarding(&self, host: &dyn Host, forward: &Forward) -> Result<bool> {
        for family in forward.families(&self.families) {
            for rule in rules(forward, family).into_iter().chain(jumps(family)) {
                if rule.presence().observe(host)? == ABSENT {
                    return Ok(false);
                }
            }
        }
        Ok(self.is_on)
    }

    fn set_forward(
        &mut self,
        plan: &mut Draft,
        inlet: Inlet,
        wanted: Option<&Forward>,
    ) -> Result<Vec<Forward>> {
        if !plan.host().has(Program::Ufw) {
            return Err(Refusal::invalid(
                "ufw's files cannot be previewed before it is installed",
                "forward the port in a second plan",
            ));
        }
        if let Some(forward) = wanted {
            require_on(self, plan)?;
            if forward.families(&self.families).is_empty() {
                return Err(Refusal::invalid(
                    "ufw keeps no rules for IPv6 here",
                    "set IPV6=yes in /etc/default/ufw",
                ));
            }
        }
        let mut all_old = Vec::new();
        for family in self.families.iter().copied() {
            let wanted = wanted.filter(|forward| !forward.families(&[family]).is_empty());
            let text = plan.text(file(family))?;
            let mut forwards = Forward::all_in(&text);
            let old = forward::replace(&mut forwards, inlet, wanted);
            if wanted.is_some() || !old.is_empty() {
                plan.write_setting(file(family), &with_block(&text, &forwards, family))?;
            }
            load(plan, &old, wanted, family)?;
            add_new(&mut all_old, old);
        }
        Ok(all_old)
    }
}

fn load(plan: &mut Draft, old: &[Forward], wanted: Option<&Forward>, family: Family) -> Result<()> {
    let needed = wanted.map_or(Vec::new(), |forward| rules(forward, family));
    for rule in old.iter().flat_map(|forward| rules(forward, family)) {
        if !needed.contains(&rule) {
            plan.run(rule.step(ABSENT))?;
        }
    }
    // A reload adds each jump once more, so no undo could take them all away. They lead to empty chains then.
    for jump in jumps(family).into_iter().filter(|_| wanted.is_some()) {
        let chain = jump.text.rsplit(' ').next().unwrap_or_default();
        let nat = |verb| iptables::program(family).with(["--wait", "-t", "nat", verb, chain]);
        let exists = Fact::succeeds(format!("the chain {chain}"), nat("-S"), PRESENT, ABSENT);
        for step in [
            Run::new(nat("-N")).sets(exists, PRESENT),
            Run::new(jump.command("-I")).sets(jump.presence(), PRESENT),
        ] {
            if plan.fact(&step.changes[0].fact)?.as_deref() != Some(PRESENT) {
                plan.run(step)?;
            }
        }
    }
    needed
        .iter()
        .try_for_each(|rule| plan.run(rule.step(PRESENT)))
}

fn rules(forward: &Forward, family: Family) -> Vec<Rule> {
    let Inlet { port, protocol } = forward.inlet;
    let to_port = forward.to_port;
    let ufw = prefix(family);
    let source = forward
        .from
        .as_ref()
        .map(|from| format!(" -s {from}"))
        .unwrap_or_default();
    let arriving =
        format!("{REWRITING}{source} -p {protocol} --dport {port} -m addrtype --dst-type LOCAL");
    let rewritten = format!("-p {protocol} -m conntrack --ctstate DNAT --ctorigdstport {port}");
    let rule = |table, text| Rule {
        family,
        table,
        text,
    };
    match forward.to_address {
        None => vec![
            rule(
                "filter",
                format!("{ufw}-before-input {rewritten} -j ACCEPT"),
            ),
            rule(
                "nat",
                format!("{arriving} -j REDIRECT --to-ports {to_port}"),
            ),
        ],
        Some(address) => vec![
            rule(
                "filter",
                format!("{ufw}-before-forward -d {address} {rewritten} -j ACCEPT"),
            ),
            rule(
                "nat",
                format!("{MASQUERADING} -d {address} {rewritten} -j MASQUERADE"),
            ),
            rule(
                "nat",
                format!("{arriving} -j DNAT --to-destination {address}:{to_port}"),
            ),
        ],
    }
}

/// Those that lead to the chains. Only IPv4 is forwarded to other machines.
fn jumps(family: Family) -> Vec<Rule> {
    let used = NAT_CHAINS
        .iter()
        .filter(|(chain, _)| *chain == REWRITING || family == Family::V4);
    used.map(|(chain, hook)| Rule {
        family,
        table: "nat",
        text: format!("{hook} -j {chain}"),
    })
    .collect()
}

/// `text` with a block for `forwards` at its end, and without its old one. An empty block stays, so that the chains
/// exist after a boot for an undo to fill.
fn with_block(text: &str, forwards: &[Forward], family: Family) -> String {
    let mut rest = String::new();
    let mut is_inside = false;
    for line in text.split_inclusive('\n') {
        is_inside |= line.trim_end() == BEGIN && text.contains(END);
        if !is_inside {
            rest += line;
        }
        is_inside &= line.trim_end() != END;
    }
    let block = block(forwards, family).join("\n");
    if text.contains(&block) {
        return text.into();
    }
    lines::appended(&rest, &block)
}

fn block(forwards: &[Forward], family: Family) -> Vec<String> {
    let mut all = jumps(family);
    for forward in forwards {
        all.extend(rules(forward, family));
    }
    let mut block = vec![BEGIN.to_owned()];
    block.extend(forwards.iter().map(Forward::comment));
    for table in ["nat", "filter"] {
        block.push(format!("*{table}"));
        if table == "nat" {
            block.extend(NAT_CHAINS.map(|(chain, _)| format!(":{chain} - [0:0]")));
        }
        let own = all.iter().filter(|rule| rule.table == table);
        block.extend(own.map(|rule| format!("-I {}", rule.text)));
        block.push("COMMIT".into());
    }
    block.push(END.into());
    block
}

fn add_new<T: PartialEq>(all: &mut Vec<T>, more: Vec<T>) {
    for item in more {
        if !all.contains(&item) {
            all.push(item);
        }
    }
}

fn file(family: Family) -> &'static str {
    match family {
        Family::V4 => "/etc/ufw/before.rules",
        Family::V6 => "/etc/ufw/before6.rules",
    }
}
