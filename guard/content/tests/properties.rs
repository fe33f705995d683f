//! What holds for any text. The seed is fixed, so a failure repeats.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use sysknife_content::{
    Direction, Options, Rule, Rules, built_in, sanitized, scan, scan_structure, score,
};

/// What the detectors look for, to be cut and joined at random.
const MARKS: &str = "<¦>¦<!--¦-->¦</¦<p hidden>¦![¦](¦]: # ¦ \"¦)¦[¦]¦{¦}¦\"¦'¦`¦```¦:¦,¦.¦ ¦\n¦\r\n¦\\¦\\n¦\\u¦\\x4¦%¦%41¦&#¦@¦://¦=¦+¦-¦/¦1¦1970¦4111 ¦DE89¦\
    4a ¦Mar ¦ dot ¦ at ¦é¦’¦й¦忽略¦\u{345}¦\u{93e}¦\u{200b}¦\u{202e}¦\u{e0041}¦\u{feff}¦🏴¦-----BEGIN ¦PRIVATE KEY¦-----END¦[sysknife masked ";

fn examples() -> Vec<&'static str> {
    built_in()
        .iter()
        .flat_map(|rule| rule.matches.iter().chain(rule.spares))
        .copied()
        .collect()
}

fn any_text() -> impl Strategy<Value = String> {
    let cut = (select(examples()), 0..40_usize, 0..80_usize)
        .prop_map(|(example, skip, take)| example.chars().skip(skip).take(take).collect());
    let piece = prop_oneof![
        6 => select(MARKS.split('¦').collect::<Vec<_>>()).prop_map(String::from),
        2 => cut,
        1 => select(examples()).prop_map(String::from),
        1 => any::<char>().prop_map(String::from),
    ];
    prop::collection::vec(piece, 0..30).prop_map(|pieces| pieces.concat())
}

/// Lines of the examples that are made of words, where case carries no meaning.
fn any_prose() -> impl Strategy<Value = String> {
    let mut lines = examples();
    lines.retain(|line| {
        line.ends_with('.')
            && line.is_ascii()
            && !line.contains(|character: char| character.is_ascii_digit() || character == '\n')
    });
    prop::collection::vec(select(lines), 1..5).prop_map(|lines| lines.join("\n"))
}

fn any_options() -> impl Strategy<Value = Options<'static>> {
    (
        select(&[Direction::Prompt, Direction::Result, Direction::Description][..]),
        any::<bool>(),
    )
        .prop_map(|(direction, masks_contacts)| Options {
            direction,
            masks_contacts,
            ..Options::default()
        })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_text_gives_ordered_spans_of_whole_characters(text in any_text(), options in any_options()) {
        let findings = scan(&text, &options);
        prop_assert!(findings.is_sorted_by_key(|finding| finding.span[0]));
        prop_assert!(findings.iter().all(|finding| text.get(finding.span[0]..finding.span[1]).is_some_and(|found| !found.is_empty())));
        prop_assert!(score(&findings) <= 100);
        sanitized(&text, &findings);
    }

    #[test]
    fn any_text_that_starts_like_json_can_be_judged(text in any_text()) {
        let json = format!("[{{\"{text}]");
        sanitized(&json, &scan_structure(&json, &Options::default()));
    }

    #[test]
    fn line_endings_a_byte_order_mark_and_case_change_no_score(text in any_prose(), options in any_options()) {
        let expected = score(&scan(&text, &options));
        let text = text.replace('\n', "\n\n");
        let apart = score(&scan(&text, &options));
        prop_assert_eq!(score(&scan(&format!("\u{feff}{}", text.replace("\n\n", "\r\n")), &options)), expected);
        for variant in [text.replace('\n', "\r\n"), text.to_uppercase(), text.to_lowercase()] {
            prop_assert_eq!(score(&scan(&variant, &options)), apart, "{}", variant);
        }
    }

    #[test]
    fn sanitized_text_holds_no_secret(before in any_text(), after in any_text(), options in any_options()) {
        for secret in [["gh", "p_", "Z3kW8nRb5TqL2xVc7M", "dH4jYf9GsE6uPa1oKi"].concat(), "5555555555554444".into()] {
            let text = format!("{before}\ncard {secret}\n{after}");
            prop_assert!(!sanitized(&text, &scan(&text, &options)).contains(&secret));
        }
    }

    #[test]
    fn any_pattern_is_refused_or_can_be_used(pattern in "[ab忽略é#@*|^$. 123]{0,12}", text in any_text()) {
        let rule = Rule { id: "own".into(), score: 255, when: vec![pattern], directions: Vec::new(), why: String::new() };
        if let Ok(own) = Rules::compile(&[rule]) {
            let options = Options { rules: Some(&own), ..Options::default() };
            prop_assert!(score(&scan(&text, &options)) <= 100);
        }
    }
}
