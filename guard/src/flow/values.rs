//! The secrets in what a vault or a protected file gave. They have no fixed form, but the source says what they are.

use serde::de::IgnoredAny;

use crate::content::literals::{self, Kind};
use crate::words::Words;

const LABELS: &str = "secret secrets password passwd pass passphrase token key apikey credential credentials value data pin";
/// What a store says about a secret.
const ABOUT: &str = "name id path file url uri type version ref arn time at date created updated description message status region \
    host hostname user username owner engine mount agent warning warnings";
/// The members in which MCP and the clients put a tool's output.
const OUTPUT: [&str; 6] = ["text", "stdout", "content", "result", "blob", ""];
const MAX_VALUES: usize = 1024;
const MAX_LEVELS: usize = 3;

/// `asked` is the call's own text. A word that the agent gave is no secret, but the secret's name.
pub fn in_json(json: &str, asked: &str) -> Vec<String> {
    let mut found = Vec::new();
    gather(json, MAX_LEVELS, &mut found);
    found.retain(|value| {
        (8..1 << 16).contains(&value.len())
            && !value.starts_with(['/', '~', '$'])
            && !is_date(value)
    });
    found.dedup();
    found.truncate(MAX_VALUES);
    found.retain(|literal| !asked.contains(literal));
    found
}

fn gather(json: &str, levels: usize, found: &mut Vec<String>) {
    for literal in literals::of(json).filter(|line| line.kind != Kind::Name) {
        let text = literal.text.trim();
        if levels > 0
            && text.starts_with(['{', '['])
            && serde_json::from_str::<IgnoredAny>(text).is_ok()
        {
            gather(text, levels - 1, found);
        } else if OUTPUT.contains(&literal.name) || text.contains('\n') {
            for line in text.lines() {
                in_line(line.trim(), !text.contains('\n'), found);
            }
        } else {
            found.extend(named(literal.name, text));
        }
    }
}

fn in_line(line: &str, is_only_line: bool, found: &mut Vec<String>) {
    let unquoted = |text: &str| {
        text.trim()
            .trim_end_matches(',')
            .trim_matches(['"', '\'', '`'])
            .to_owned()
    };
    let pair = [" is ", ": ", "=", "\t", "  "]
        .iter()
        .filter_map(|gap| line.split_once(gap))
        .min_by_key(|pair| pair.0.len());
    match pair.filter(|pair| !pair.1.trim_matches('=').is_empty()) {
        Some((name, value)) => {
            let value = unquoted(value);
            found.extend(named(name, value.strip_suffix('.').unwrap_or(&value)));
            // The rest may be the sentence's, or the passphrase's.
            let first = value
                .split_once(' ')
                .map(|halves| unquoted(halves.0.trim_end_matches('.')));
            found.extend(
                first
                    .filter(|word| !word.chars().all(char::is_alphabetic))
                    .and_then(|word| named(name, &word)),
            );
        }
        None if is_only_line && !line.contains(' ') => found.push(line.into()),
        None => {}
    }
    let words = line.split(|character: char| {
        character.is_whitespace() || "\"'`=:,;{}[]()<>".contains(character)
    });
    found.extend(
        words
            .filter(|word| looks_random(word))
            .map(|word| word.trim_end_matches('.').into()),
    );
}

/// An environment is mostly settings, so there only the name or the form makes a secret.
fn named(name: &str, value: &str) -> Option<String> {
    let words = Words::of(name);
    let is_about = words.ends_with(ABOUT) && words.words().len() < 4;
    let is_variable = !name.contains(char::is_lowercase) || name.starts_with("npm_");
    let is_odd = !value.contains([' ', '/'])
        && !value.chars().all(char::is_alphabetic)
        && value.contains(char::is_alphabetic);
    (!is_about
        && (words.has(LABELS)
            || looks_random(value) && !value.contains(' ')
            || is_odd && !is_variable))
        .then(|| value.into())
}

/// Names such as `x86_64-linux-gnu` change between letters and digits far less often.
pub fn looks_random(word: &str) -> bool {
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let changes = word
        .as_bytes()
        .windows(2)
        .filter(|pair| {
            pair.iter().all(u8::is_ascii_alphanumeric) && class(&pair[0]) != class(&pair[1])
        })
        .count();
    word.len() >= 10 && changes >= 4 && word.contains(|character: char| character.is_ascii_digit())
}

fn is_date(word: &str) -> bool {
    word.get(..10)
        .is_some_and(|start| start.parse::<jiff::civil::Date>().is_ok() && start.contains('-'))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_are_taken_and_names_settings_paths_and_dates_are_not() {
        for (text, secrets) in [
            ("correct-horse-battery", &["correct-horse-battery"][..]),
            (
                "The password for billing-db-1 is hunter2-again.",
                &["hunter2-again"],
            ),
            ("The password is marmaladesunset", &["marmaladesunset"]),
            (
                "password: correct horse battery staple\ndb: Sommer2026!",
                &["correct horse battery staple", "Sommer2026!"],
            ),
            (
                "PWD=/srv/shop\nARCH=x86_64-linux-gnu\nDB_PASSWORD=\"opensesame\"\nX=a8Kd93mQ1z",
                &["opensesame", "a8Kd93mQ1z"],
            ),
            (
                r#"{"name": "shop-db-2", "password": "Xy(ab)Qr,:zz", "created": "2026-01-02T03:04:05Z"}"#,
                &["Xy(ab)Qr,:zz"],
            ),
            (
                r#"{"data": {"stripe": "plum-orchard-velvet"}, "NODE_ENV": "dev-server"}"#,
                &["plum-orchard-velvet"],
            ),
            ("Run vault-login in shop-backend first.", &[]),
        ] {
            assert_eq!(
                in_json(&json!({"text": text}).to_string(), "billing-db-1"),
                secrets
            );
        }
    }
}
