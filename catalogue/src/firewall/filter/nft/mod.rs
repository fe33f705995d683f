//! The tables that `nft --json` lists.

mod statements;

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use self::statements::Reader;
use super::{Budget, Family, Hook, Origin, Table, not_understood};
use crate::text::clipped;
use crate::{Host, Program, Result};

/// The tables for IP that are in force, and the names of those among them that use extensions of iptables.
pub fn tables(host: &dyn Host) -> Result<(Vec<Table>, HashSet<String>)> {
    let json = host.query(&Program::Nft.with(["--json", "--stateless", "list", "ruleset"]))?;
    if !json.succeeded() && json.stderr.contains("not supported") {
        return Ok(Default::default());
    }
    let text =
        host.query(&Program::Nft.with(["--handle", "--stateless", "--terse", "list", "ruleset"]))?;
    parse(&json.text()?, &text.text()?)
}

pub(super) fn parse(json: &str, text: &str) -> Result<(Vec<Table>, HashSet<String>)> {
    // A rule can use a large map, and so stand for many entries.
    let mut budget = Budget(100_000 + json.len());
    let listing: Value = serde_json::from_str(json).map_err(|_| not_understood(Program::Nft))?;
    let objects = listing["nftables"]
        .as_array()
        .ok_or_else(|| not_understood(Program::Nft))?;
    let wordings = wordings(text);

    let mut tables = Vec::new();
    let mut with_extensions = HashSet::new();
    for (name, objects) in by_table(objects) {
        let family = match name.split(' ').next() {
            Some("inet") => None,
            Some("ip") => Some(Family::V4),
            Some("ip6") => Some(Family::V6),
            _ => continue,
        };
        let unlisted = Wording::default();
        let wording = wordings.get(name.as_str()).unwrap_or(&unlisted);
        if wording.is_dormant {
            continue;
        }
        let mut table = Table {
            name,
            family,
            ..Table::default()
        };
        let mut reader = Reader::of(&objects, &mut budget);
        for object in &objects {
            add_chain(&mut table, &object["chain"]);
            add_rule(&mut table, &object["rule"], wording, &mut reader)?;
        }
        if reader.has_seen_extension {
            with_extensions.insert(table.name.clone());
        }
        tables.push(table);
    }
    Ok((tables, with_extensions))
}

/// The chains, rules, sets and maps of each table, in the order of the listing.
fn by_table(objects: &[Value]) -> Vec<(String, Vec<&Value>)> {
    let mut tables: Vec<(String, Vec<&Value>)> = Vec::new();
    let mut places = HashMap::new();
    for object in objects {
        let Some(body) = ["chain", "rule", "set", "map"]
            .iter()
            .find_map(|kind| object.get(kind))
        else {
            continue;
        };
        let (Some(family), Some(table)) = (body["family"].as_str(), body["table"].as_str()) else {
            continue;
        };
        let name = format!("{family} {table}");
        let place = *places.entry(name.clone()).or_insert(tables.len());
        if place == tables.len() {
            tables.push((name, Vec::new()));
        }
        tables[place].1.push(object);
    }
    tables
}

fn add_chain(table: &mut Table, chain: &Value) {
    let Some(name) = chain["name"].as_str() else {
        return;
    };
    table.chains.entry(name.into()).or_default();
    let is_input = chain["hook"] == "input";
    if chain["type"] == "filter" && (is_input || chain["hook"] == "prerouting") {
        table.hooks.push(Hook::found(
            &table.name,
            name,
            is_input,
            chain["policy"] != "drop",
        ));
    }
}

fn add_rule<'t>(
    table: &mut Table,
    rule: &'t Value,
    wording: &Wording,
    reader: &mut Reader<'t>,
) -> Result<()> {
    if rule.is_null() {
        return Ok(());
    }
    let (Some(chain), Some(statements)) = (rule["chain"].as_str(), rule["expr"].as_array()) else {
        return Err(not_understood(Program::Nft));
    };
    // The two listings differ if the rules changed between them.
    let text = rule["handle"]
        .as_u64()
        .and_then(|handle| wording.rules.get(&handle))
        .unwrap_or(&"…");
    let origin = Origin::rule(
        text,
        &format!("in the chain `{} {chain}`", clipped(&table.name, 100)),
    );
    table
        .chains
        .entry(chain.into())
        .or_default()
        .extend(reader.entries(statements, origin)?);
    Ok(())
}

/// What only the listing for people has, for one table.
#[derive(Default)]
struct Wording<'t> {
    /// nft 1.0.6 garbles a table's flags in JSON.
    is_dormant: bool,
    /// By handle.
    rules: HashMap<u64, &'t str>,
}

fn wordings(text: &str) -> HashMap<&str, Wording<'_>> {
    let mut tables: Vec<(&str, Wording)> = Vec::new();
    for line in text.lines() {
        if let Some(heading) = line.strip_prefix("table ") {
            tables.push((
                heading.split(" {").next().unwrap_or_default(),
                Wording::default(),
            ));
        }
        let Some((_, wording)) = tables.last_mut() else {
            continue;
        };
        wording.is_dormant |= line.starts_with("\tflags ") && line.contains("dormant");
        if let Some((rule, handle)) = line.rsplit_once(" # handle ")
            && let Some(rule) = rule.strip_prefix("\t\t")
            && let Ok(handle) = handle.parse()
        {
            wording.rules.insert(handle, rule);
        }
    }
    tables.into_iter().collect()
}
