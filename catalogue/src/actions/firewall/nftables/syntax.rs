//! A rule in nft's own words.

use std::collections::HashSet;

use super::CHAIN;
use crate::firewall::filter::Family;
use crate::firewall::rule::{Rule, Verdict};

/// As nft prints it.
pub fn spelling(rule: &Rule) -> String {
    let family = if rule.family() == Some(Family::V6) {
        "ip6"
    } else {
        "ip"
    };
    let source = rule
        .from
        .as_ref()
        .map(|from| format!("{family} saddr {from} "))
        .unwrap_or_default();
    format!(
        "{source}{} dport {} {}",
        rule.protocol.name(),
        rule.port,
        rule.either("accept", "drop")
    )
}

/// From a line of the file, or of a listing of the chain.
pub fn parse(line: &str) -> Option<Rule> {
    let words: Vec<_> = line.split_whitespace().collect();
    let words = if let ["add", "rule", _, _, CHAIN, rest @ ..] = &words[..] {
        rest
    } else {
        &words
    };
    let (from, words) = if let [_, "saddr", from, rest @ ..] = words {
        (Some(*from), rest)
    } else {
        (None, words)
    };
    match words {
        [protocol @ ("tcp" | "udp"), "dport", port, "accept"] => {
            Rule::of_words(Verdict::Allow, port, protocol, from)
        }
        [protocol @ ("tcp" | "udp"), "dport", port, "drop"] => {
            Rule::of_words(Verdict::Deny, port, protocol, from)
        }
        _ => None,
    }
}

/// Each table has a copy of the rules, so those that were seen already are left out.
pub fn parse_all<'t>(lines: impl Iterator<Item = &'t str>) -> Vec<Rule> {
    let mut seen = HashSet::new();
    lines
        .filter_map(parse)
        .filter(|rule| seen.insert(rule.clone()))
        .collect()
}
