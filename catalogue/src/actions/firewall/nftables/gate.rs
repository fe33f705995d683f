//! Hand-written chains that close the host, and that must therefore jump to the rules.

use std::rc::Rc;

use super::{OWN_TABLE, nft};
use crate::actions::firewall::backend::{ABSENT, PRESENT};
use crate::actions::firewall::ufw::Ufw;
use crate::actions::prelude::*;
use crate::firewall::filter::Ruleset;

/// Somebody else's chain that drops whatever it does not accept.
pub struct Gate {
    /// Family and name.
    pub table: String,
    pub chain: String,
    pub rules: Vec<String>,
}

impl Gate {
    /// nft deletes a rule only by a number that it picks itself, so undo leaves the jump, to a chain without rules.
    pub fn lead_to(&self, plan: &mut Draft, chain: &str) -> Result<()> {
        let place = format!("{} {}", self.table, self.chain);
        let jump = format!("jump {chain}");
        let listing = nft(&format!("list chain {place}"));
        let fact = Fact::has_line(
            format!("`{jump}` in {place}"),
            listing,
            &jump,
            PRESENT,
            ABSENT,
        );
        plan.note(format!(
            "These rules come before the hand-written ones in {place}."
        ));
        let insertion = Run::new(nft(&format!("insert rule {place} {jump}"))).sets(fact, PRESENT);
        plan.run(insertion.leaving(format!(
            "`{jump}` stays in {place} until that is next loaded"
        )))
    }
}

pub fn gates(kernel: &Ruleset) -> Result<Vec<Gate>> {
    const MAX_GATES: usize = 16;
    let mut gates = Vec::new();
    for table in kernel
        .tables
        .iter()
        .filter(|table| ![OWN_TABLE, "inet firewalld"].contains(&table.name.as_str()))
    {
        for hook in table.hooks.iter().filter(|hook| hook.is_input) {
            let mut origins: Vec<_> = table
                .entries(&hook.chain)
                .iter()
                .map(|entry| &entry.origin)
                .collect();
            origins.dedup_by(|one, other| Rc::ptr_eq(one, other));
            let rules: Vec<_> = origins.iter().map(|origin| origin.text.clone()).collect();
            let closes =
                !hook.accepts_by_default || rules.iter().any(|rule| drops_everything(rule));
            let is_of_ufw = hook.chain == "INPUT" && Ufw::runs_in(table);
            if closes && !is_of_ufw {
                gates.push(Gate {
                    table: table.name.clone(),
                    chain: hook.chain.clone(),
                    rules,
                });
            }
            if gates.len() > MAX_GATES {
                return Err(Refusal::limit(
                    format!("over {MAX_GATES} chains close this host"),
                    "change them by hand",
                ));
            }
        }
    }
    Ok(gates)
}

/// As [`gates`], for the packets that this host routes.
pub fn routing_gates(host: &dyn Host) -> Result<Vec<Gate>> {
    if !host.has(Program::Nft) {
        return Ok(Vec::new());
    }
    let listing = host.query(&nft("--json list chains"))?.text()?;
    let listing: serde_json::Value = serde_json::from_str(&listing)
        .map_err(|_| Program::Nft.unexpected_report("upgrade the package `nftables`"))?;
    let mut gates = Vec::new();
    for object in listing["nftables"].as_array().into_iter().flatten() {
        let field = |key| object["chain"][key].as_str().unwrap_or_default();
        if field("hook") != "forward" || !["ip", "inet"].contains(&field("family")) {
            continue;
        }
        let table = format!("{} {}", field("family"), field("table"));
        let chain = field("name").to_owned();
        let rules = host
            .query(&nft(&format!("--stateless list chain {table} {chain}")))?
            .stdout;
        let rules: Vec<_> = rules.lines().map(|rule| rule.trim().to_owned()).collect();
        if field("policy") == "drop" || rules.iter().any(|rule| drops_everything(rule)) {
            gates.push(Gate {
                table,
                chain,
                rules,
            });
        }
    }
    Ok(gates)
}

fn drops_everything(rule: &str) -> bool {
    if let ["-A", _, "-j", "DROP" | "REJECT", ..] = rule.split(' ').collect::<Vec<_>>()[..] {
        return true;
    }
    let mut words = rule.split(' ').skip_while(|word| *word == "counter");
    let is_verdict = |word| ["drop", "reject"].contains(&word);
    words
        .next()
        .is_some_and(|first| is_verdict(first) || first == "log" && words.any(is_verdict))
}
