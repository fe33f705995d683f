//! The filter table as `iptables -S` prints it. nft shows many of these rules only as "an extension of iptables".

use super::criteria::{self, SYN};
use super::{Chance, Criteria, Entry, Family, Field, Hook, Origin, Table, Target, not_understood};
use crate::{Host, Program, Result};

pub fn program(family: Family) -> Program {
    match family {
        Family::V4 => Program::Iptables,
        Family::V6 => Program::Ip6tables,
    }
}

/// As nft calls it.
pub fn table_name(family: Family) -> &'static str {
    match family {
        Family::V4 => "ip filter",
        Family::V6 => "ip6 filter",
    }
}

/// Whether its rules are kept apart from those of nftables.
pub fn is_legacy(host: &dyn Host, family: Family) -> Result<bool> {
    let version = host.query(&program(family).with(["--version"]))?;
    Ok(!version.stdout.contains("nf_tables"))
}

/// None if the kernel has no such table, or one that only nft can read.
pub fn table(host: &dyn Host, family: Family, name: &str) -> Result<Option<Table>> {
    let listing = host.query(&program(family).with(["--wait", "--list-rules"]))?;
    let excuses = ["does not exist", "not supported", "is incompatible"];
    if !listing.succeeded() && excuses.iter().any(|excuse| listing.stderr.contains(excuse)) {
        return Ok(None);
    }
    parse(&listing.text()?, family, name).map(Some)
}

pub(super) fn parse(listing: &str, family: Family, name: &str) -> Result<Table> {
    let mut table = Table {
        name: name.into(),
        family: Some(family),
        ..Table::default()
    };
    for line in listing
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
    {
        match words(line)[..] {
            ["-P", "INPUT", policy] => {
                table.hooks = vec![Hook::found(name, "INPUT", true, policy == "ACCEPT")];
                table.chains.entry("INPUT".into()).or_default();
            }
            ["-P", ..] => {}
            ["-N", chain] => {
                table.chains.entry(chain.into()).or_default();
            }
            ["-A", chain, ref options @ ..] => {
                let origin = Origin::rule(line, &format!("of {}", program(family).name()));
                let entry = entry(
                    options,
                    &table,
                    Entry::for_everything(Target::Continue, origin),
                );
                table.chains.entry(chain.into()).or_default().push(entry);
            }
            _ => return Err(not_understood(program(family))),
        }
    }
    Ok(table)
}

/// A quoted word keeps its quotes, so that a comment cannot pass for an option.
fn words(line: &str) -> Vec<&str> {
    let mut is_quoted = false;
    let mut is_escaped = false;
    let is_gap = |character| {
        is_quoted ^= character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        character == ' ' && !is_quoted
    };
    line.split(is_gap).filter(|word| !word.is_empty()).collect()
}

/// `table` has all of its chains by now, since they are listed before the rules.
fn entry(mut options: &[&str], table: &Table, mut entry: Entry) -> Entry {
    loop {
        let is_negated = options.first() == Some(&"!");
        options = &options[usize::from(is_negated)..];
        options = match options {
            [] => return entry,
            // What follows a target are its own options.
            ["-j", target, ..] => {
                return Entry {
                    target: jump(target, table),
                    ..entry
                };
            }
            ["-g", chain, ..] => {
                return Entry {
                    target: Target::Goto((*chain).into()),
                    ..entry
                };
            }
            [
                "--comment" | "--name" | "--mask" | "--limit-burst",
                _,
                rest @ ..,
            ] => rest,
            ["--tcp-flags", mask, wanted, rest @ ..] => {
                match flags(mask).zip(flags(wanted)) {
                    Some((mask, wanted)) => entry
                        .criteria
                        .require_that((SYN & mask == wanted) != is_negated),
                    None => entry.criteria.limit_to(Chance::Sometimes),
                }
                rest
            }
            [option, value, rest @ ..] if !value.starts_with(['-', '!']) => {
                require(&mut entry.criteria, option, value, is_negated);
                rest
            }
            [flag, rest @ ..] => {
                // These note a sender for a later rule, and match every packet.
                if !["--set", "--rsource", "--rdest"].contains(flag) {
                    entry.criteria.limit_to(Chance::Sometimes);
                }
                rest
            }
        };
    }
}

fn require(criteria: &mut Criteria, option: &str, value: &str, is_negated: bool) {
    let lists = |wanted: &str| {
        value
            .split(',')
            .any(|item| item.eq_ignore_ascii_case(wanted))
    };
    match option {
        "-s" | "--src-range" => criteria.require_network(Field::Source, value, is_negated),
        "-d" | "--dst-range" => criteria.require_network(Field::Destination, value, is_negated),
        "-i" => criteria.require_parsed(Field::Interface, criteria::interface(value), is_negated),
        "-p" => {
            criteria.require_parsed(Field::Protocol, Some(criteria::protocol(value)), is_negated)
        }
        "--dport" | "--dports" => {
            criteria.require_parsed(Field::Port, criteria::ports(value), is_negated)
        }
        "--sport" | "--sports" => {
            criteria.require_parsed(Field::SourcePort, criteria::ports(value), is_negated)
        }
        "--ctstate" | "--state" => criteria.require_that(lists("NEW") != is_negated),
        "--dst-type" => criteria.require_that(lists("LOCAL") != is_negated),
        "--pkt-type" => criteria.require_that((lists("unicast") || lists("host")) != is_negated),
        "--limit" | "--hashlimit-upto" | "--connlimit-upto" => criteria.limit_to(Chance::Usually),
        // A module's options say what it matches.
        "-m" if !["socket", "rpfilter"].contains(&value) => {}
        _ if option.starts_with("--hashlimit-") && option != "--hashlimit-above" => {}
        _ => criteria.limit_to(Chance::Sometimes),
    }
}

fn flags(names: &str) -> Option<u64> {
    let mut bits = 0;
    for name in names.split(',') {
        bits |= criteria::tcp_flag(name)?;
    }
    Some(bits)
}

fn jump(target: &str, table: &Table) -> Target {
    match target {
        "ACCEPT" => Target::Accept,
        "DROP" | "REJECT" | "TARPIT" => Target::Drop,
        "RETURN" => Target::Return,
        chain if table.chains.contains_key(chain) => Target::Jump(chain.into()),
        _ => Target::Continue,
    }
}
