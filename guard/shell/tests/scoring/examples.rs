use std::collections::BTreeSet;

use sysknife_shell::built_in;

use crate::{RED, YELLOW, judged};

#[test]
fn every_rule_matches_and_spares_its_examples() {
    let mut ids = BTreeSet::new();
    let mut faults = Vec::new();
    for rule in built_in() {
        assert!(ids.insert(rule.id.clone()), "{} is there twice", rule.id);
        assert!(
            !rule.matches.is_empty() && !rule.spares.is_empty(),
            "{} needs examples of both kinds",
            rule.id
        );
        for (examples, is_wanted) in [(&rule.matches, true), (&rule.spares, false)] {
            for command in examples {
                let found: Vec<String> = judged(command)
                    .findings
                    .into_iter()
                    .map(|finding| finding.rule)
                    .collect();
                if found.contains(&rule.id) != is_wanted {
                    faults.push(format!(
                        "{} must {}: {command:?} gave {found:?}",
                        rule.id,
                        if is_wanted { "match" } else { "spare" }
                    ));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn everyday_and_destructive_commands_keep_their_levels() {
    let mut allowed = 0..=0;
    let mut faults = Vec::new();
    for line in include_str!("commands.txt").lines() {
        match line {
            "# red" => allowed = RED..=100,
            "# notgreen" => allowed = YELLOW..=100,
            "# notred" => allowed = 0..=RED - 1,
            "# green" => allowed = 0..=YELLOW - 1,
            command => {
                faults.extend((!allowed.contains(&judged(command).score)).then_some(command))
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
