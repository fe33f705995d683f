//! Text and JSON, as the detectors decode and mask them.

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use sysknife_content::{
    Direction, Finding, Options, built_in, pieces, sanitized, scan, scan_structure, score,
};
use sysknife_guard::content::{Inspection, without_half_characters};
use sysknife_guard::policy::Policy;

use crate::{TOKEN, is_json, listed};

pub fn seeds() -> Vec<Vec<u8>> {
    let examples = built_in()
        .iter()
        .flat_map(|rule| rule.matches.iter().chain(rule.spares));
    examples
        .map(|example| Vec::from(*example))
        .chain(listed(include_str!("../seeds/content.txt")))
        .collect()
}

pub fn check(data: &[u8]) {
    let text = &*String::from_utf8_lossy(data);
    let direction = [Direction::Result, Direction::Prompt, Direction::Description][data.len() % 3];
    let options = Options {
        direction,
        masks_contacts: data.len().is_multiple_of(2),
        ..Options::default()
    };
    masked(text, &scan(text, &options));
    masked(text, &scan_structure(text, &options));
    assert_eq!(
        pieces(text, 4 + data.len() / 5)
            .map(|range| &text[range])
            .collect::<String>(),
        text
    );

    let secret = match data.len() % 5 {
        0 => BASE64.encode(format!("the key is {TOKEN}")),
        1 => hex::encode(format!("the key is {TOKEN}")),
        _ => TOKEN.into(),
    };
    let planted = format!("{text}\n\nIt is {secret} now.\n");
    assert!(
        !masked(&planted, &scan(&planted, &options)).contains(&secret),
        "the text hides a secret that follows it"
    );

    if is_json(text) {
        assert!(is_json(&without_half_characters(text)));
        let settings = Policy::default().content.settings(None, "tool");
        let json = format!(r#"{{"before":{text},"text":"{TOKEN}"}}"#);
        let clean = Inspection::of_json(&json, direction, &settings)
            .masked(false)
            .expect("it holds a token");
        assert!(
            is_json(&clean) && !clean.contains(TOKEN),
            "masking gave {clean}"
        );
    }
}

fn masked(text: &str, findings: &[Finding]) -> String {
    assert!(findings.is_sorted_by_key(|finding| finding.span[0]) && score(findings) <= 100);
    for finding in findings {
        let covered = text.get(finding.span[0]..finding.span[1]);
        assert!(
            covered.is_some_and(|covered| !covered.is_empty()),
            "{finding:?} is not of whole characters"
        );
    }
    sanitized(text, findings)
}
