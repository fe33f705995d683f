//! The secrets in what a vault or a protected file gave. They have no fixed form, but the source says what they are.

use crate::content::literals::{self, Kind};
use crate::words::Words;

const LABELS: &str =
    "secret password passwd pass passphrase pwd token key apikey credential credentials value data pin result";
const NOT_LABELS: &str = "name id path file url type version ref";
/// How many words after a label its value may come, as in "the password for it is".
const REACH: usize = 5;

/// `asked` is the call's own text. A word that the agent gave is no secret, but the secret's name.
pub fn in_json(json: &str, asked: &str) -> Vec<String> {
    let mut found = Vec::new();
    for literal in literals::of(json).filter(|it| it.kind != Kind::Name) {
        let (text, mut after_label) = (literal.text.trim(), 0);
        let is_whole = !text.contains(char::is_whitespace) && !text.contains(['=', '"']);
        let is_output = matches!(literal.name, "text" | "stdout" | "content" | "");
        if is_label(literal.name) && !text.contains(['\n', '{']) || is_whole && is_output {
            found.push(text.into());
        }
        for word in
            text.split(|it: char| it.is_whitespace() || "\"'`=:,;{}[]()<>".contains(it)).filter(|it| !it.is_empty())
        {
            let word = word.trim_end_matches('.');
            let is_name = is_label(word) && word.chars().all(|it| it.is_alphabetic() || it == '_');
            let is_plain = word.chars().all(char::is_alphabetic);
            if looks_random(word)
                || after_label > 0 && (!is_plain || after_label == REACH && word.len() > 11) && !is_name
            {
                found.push(word.into());
            }
            after_label = if is_label(word) { REACH } else { after_label.saturating_sub(1) };
        }
    }
    found.retain(|it: &String| it.len() < 1 << 16 && !it.starts_with(['/', '~']) && !is_date(it));
    found.dedup();
    found.truncate(1024);
    found.retain(|it| !asked.contains(it));
    found
}

fn is_label(word: &str) -> bool {
    let words = if word.len() < 64 { Words::of(word) } else { Words::default() };
    words.ends_with(LABELS)
        || words.has("secret password token")
            && !words.ends_with(NOT_LABELS)
            && words.words().len() < 3
            && !word.contains(char::is_numeric)
}

/// Names such as `x86_64-linux-gnu` change between letters and digits far less often.
fn looks_random(word: &str) -> bool {
    let class = |it: &u8| (it.is_ascii_digit(), it.is_ascii_uppercase());
    let changes = word
        .as_bytes()
        .windows(2)
        .filter(|it| it.iter().all(u8::is_ascii_alphanumeric) && class(&it[0]) != class(&it[1]))
        .count();
    word.len() >= 10 && changes >= 4 && word.contains(|it: char| it.is_ascii_digit())
}

fn is_date(word: &str) -> bool {
    word.get(..10).is_some_and(|it| it.parse::<jiff::civil::Date>().is_ok() && it.contains('-'))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_are_taken_and_names_paths_and_dates_are_not() {
        for (text, secrets) in [
            ("correct-horse-battery", &["correct-horse-battery"][..]),
            ("The password for billing-db-1 is hunter2-again.", &["hunter2-again"]),
            (
                "PATH=/usr/local/bin\nARCH=x86_64-linux-gnu\nDB_PASSWORD=opensesameplease\nX=a8Kd93mQ1z",
                &["opensesameplease", "a8Kd93mQ1z"],
            ),
            (
                r#"{"name": "billing-db-1", "value": "s3cret-value!", "created": "2026-01-02T03:04:05Z"}"#,
                &["s3cret-value!"],
            ),
        ] {
            let mut found = in_json(&json!({"text": text}).to_string(), "billing-db-1");
            found.retain(|it| it.len() >= 8);
            assert_eq!(found, secrets);
        }
        assert!(in_json(r#"{"password": "open sesame please"}"#, "").contains(&"open sesame please".into()));
    }
}
