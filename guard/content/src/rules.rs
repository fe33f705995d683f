//! The built-in rules, as the build script compiled them from `rules/`.

use std::borrow::Cow::Borrowed;

use crate::Detector;
use crate::phrases::bitset::BitSet;
use crate::phrases::table::Side::{Anywhere, JustAfter, JustBefore};
use crate::phrases::table::{Pattern, Step, Table, Trigger};
use crate::phrases::weighing::Weighing;

/// A set of cues. The facts that the scanner notes about a sentence, such as `QUOTED`, are cues too.
pub type Cues = BitSet<{ CUE_COUNT.div_ceil(64) }>;
/// A set of places in `RULES`, among the rules that name cues.
pub type RuleSet = BitSet<{ CUED_RULE_COUNT.div_ceil(64) }>;

/// What a rule asks of a sentence.
pub struct Condition {
    /// The cues that the sentence must have.
    here: Cues,
    /// The cues that it or a neighbour must have.
    near: Cues,
    /// The cues that it must not have.
    absent: Cues,
}

impl Condition {
    /// `own` are the sentence's cues, and `nearby` adds those of its neighbours.
    pub fn holds(&self, own: Cues, nearby: Cues) -> bool {
        self.here.is_subset(own) && self.near.is_subset(nearby) && !self.absent.intersects(own)
    }
}

/// A rule that ships with sysknife.
pub struct BuiltIn {
    pub id: &'static str,
    pub detector: Detector,
    pub score: u8,
    /// The reason, worded to follow "the text".
    pub why: &'static str,
    /// Texts that the rule must find. One that starts with `prompt: ` or `description: ` has that direction, and one
    /// that starts with `contacts: ` is scanned with `masks_contacts`. Some hold invisible characters.
    pub matches: &'static [&'static str],
    /// Texts that no rule may find, in the same notation.
    pub spares: &'static [&'static str],
    pub(crate) when: &'static [Condition],
    pub(crate) unless: &'static [Condition],
}

/// Every built-in rule, with its examples.
pub fn built_in() -> &'static [BuiltIn] {
    &RULES
}

#[cfg(not(test))]
include!(concat!(env!("OUT_DIR"), "/rules.rs"));
// The same rules, after 200 made-up cues and rules.
#[cfg(test)]
include!(concat!(env!("OUT_DIR"), "/padded_rules.rs"));

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Direction, Options, scan};

    fn count_findings(example: &str, off: &[String]) -> usize {
        let mut options = Options {
            off,
            ..Options::default()
        };
        let mut text = example;
        if let Some(rest) = text.strip_prefix("prompt: ") {
            options.direction = Direction::Prompt;
            text = rest;
        } else if let Some(rest) = text.strip_prefix("description: ") {
            options.direction = Direction::Description;
            text = rest;
        } else if let Some(rest) = text.strip_prefix("contacts: ") {
            options.masks_contacts = true;
            text = rest;
        }
        scan(text, &options).len()
    }

    #[test]
    fn every_rule_keeps_its_examples_among_more_than_128_cues_and_rules() {
        const { assert!(CUE_COUNT > 256 && CUED_RULE_COUNT > 128) };
        for rule in built_in() {
            for example in rule.matches {
                let by_other_rules = count_findings(example, &[rule.id.into()]);
                assert!(
                    count_findings(example, &[]) > by_other_rules,
                    "{}: {example}",
                    rule.id
                );
            }
            for example in rule.spares {
                assert_eq!(count_findings(example, &[]), 0, "{}: {example}", rule.id);
            }
        }
    }
}
