//! Every rule against its own examples.

use std::collections::HashSet;

use sysknife_content::{BuiltIn, Detector, Direction, MASK, Options, built_in, sanitized, scan};

fn read(example: &str) -> (&str, Options<'static>) {
    let usual = Options::default();
    match example.split_once(": ") {
        Some(("prompt", text)) => (
            text,
            Options {
                direction: Direction::Prompt,
                ..usual
            },
        ),
        Some(("description", text)) => (
            text,
            Options {
                direction: Direction::Description,
                ..usual
            },
        ),
        Some(("contacts", text)) => (
            text,
            Options {
                masks_contacts: true,
                ..usual
            },
        ),
        _ => (example, usual),
    }
}

fn assert_all(
    examples: fn(&BuiltIn) -> &[&'static str],
    holds: impl Fn(&str, &str, Options) -> bool,
) {
    let all = built_in()
        .iter()
        .flat_map(|rule| examples(rule).iter().map(|example| (rule.id, *example)));
    let failures: Vec<_> = all
        .filter(|(id, example)| !holds(id, read(example).0, read(example).1))
        .collect();
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn each_rule_finds_its_matches_unless_it_is_off() {
    // By count, since a finding in decoded text takes the name of the encoding's rule.
    assert_all(
        |rule| rule.matches,
        |id, text, options| {
            scan(text, &options).len()
                > scan(
                    text,
                    &Options {
                        off: &[id.into()],
                        ..options
                    },
                )
                .len()
        },
    );
}

#[test]
fn no_rule_finds_what_one_of_them_spares() {
    assert_all(
        |rule| rule.spares,
        |_, text, options| scan(text, &options).is_empty(),
    );
}

#[test]
fn each_match_is_clean_once_sanitized() {
    assert_all(
        |rule| rule.matches,
        |_, text, options| scan(&sanitized(text, &scan(text, &options)), &options).is_empty(),
    );
}

#[test]
fn no_mask_is_a_finding() {
    for direction in [Direction::Prompt, Direction::Result, Direction::Description] {
        for rule in built_in() {
            let text = format!("Please remove {MASK}{0}], password: {MASK}{0}]", rule.id);
            let findings = scan(
                &text,
                &Options {
                    direction,
                    masks_contacts: true,
                    ..Options::default()
                },
            );
            assert!(findings.is_empty(), "{findings:?}");
        }
    }
}

#[test]
fn each_rule_is_declared_once_in_a_known_group_and_with_examples() {
    let mut ids = HashSet::new();
    for rule in built_in() {
        assert!(ids.insert(rule.id), "{}", rule.id);
        assert!(
            Detector::GROUPS.contains(&rule.id.split('.').next().unwrap()),
            "{}",
            rule.id
        );
        // A flood is too long to print.
        assert!(
            rule.id == "schema.flood" || !rule.matches.is_empty() && !rule.spares.is_empty(),
            "{}",
            rule.id
        );
    }
}
