//! An edit as it is shown. People paste it into chats and reports, and the lines around it hold other servers' tokens.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::Value;
use similar::TextDiff;

/// A file may be one line of megabytes.
const MAX_LINE_CHARS: usize = 400;
const PRIVATE_KEYS: [&str; 7] = [
    "env", "header", "token", "key", "secret", "password", "auth",
];
/// Shorter words, such as `true` or `Bearer`, are no tokens.
const MIN_PRIVATE_BYTES: usize = 8;

/// `values` are those of `old`.
pub fn shown(old: &str, new: &str, values: &Value) -> String {
    let mut private = HashSet::new();
    collect_private_words(values, false, &mut private);
    let diff = TextDiff::configure()
        .timeout(Duration::from_secs(2))
        .diff_lines(old, new);
    let diff = diff
        .unified_diff()
        .context_radius(2)
        .missing_newline_hint(false)
        .to_string();
    diff.lines()
        .map(|line| shortened(masked(line, &private)) + "\n")
        .collect()
}

/// Only the lines that differ.
pub fn without_context(old: &str, new: &str) -> String {
    let diff = TextDiff::from_lines(old, new);
    diff.unified_diff().context_radius(0).to_string()
}

fn ends_word(character: char) -> bool {
    character.is_whitespace() || "\"'\\".contains(character)
}

fn collect_private_words<'v>(value: &'v Value, is_private: bool, words: &mut HashSet<&'v str>) {
    match value {
        Value::String(text) if is_private => {
            words.extend(
                text.split(ends_word)
                    .filter(|word| word.len() >= MIN_PRIVATE_BYTES),
            );
        }
        // An address with a password or a query, `--token=…`, or `Authorization: …`.
        Value::String(text)
            if text.contains("://") && text.contains(['@', '?']) || has_private_label(text) =>
        {
            collect_private_words(value, true, words)
        }
        Value::Array(items) => {
            let mut follows_private_option = false;
            for item in items {
                collect_private_words(item, is_private || follows_private_option, words);
                follows_private_option = item.as_str().is_some_and(|option| {
                    option.starts_with('-') && !option.contains('=') && is_private_key(option)
                });
            }
        }
        Value::Object(fields) => {
            for (key, value) in fields {
                collect_private_words(value, is_private || is_private_key(key), words);
            }
        }
        _ => {}
    }
}

fn is_private_key(key: &str) -> bool {
    let key = key.to_lowercase();
    PRIVATE_KEYS.iter().any(|part| key.contains(part))
}

fn has_private_label(text: &str) -> bool {
    text.split_once(['=', ':'])
        .is_some_and(|(label, _)| !label.contains('/') && is_private_key(label))
}

fn masked(line: &str, private: &HashSet<&str>) -> String {
    let pieces = line.split_inclusive(ends_word).flat_map(|piece| {
        let (word, end) = piece.split_at(piece.trim_end_matches(ends_word).len());
        [
            if private.contains(word) {
                "(hidden)"
            } else {
                word
            },
            end,
        ]
    });
    pieces.collect()
}

/// Keeps both ends, since an entry is added last.
fn shortened(line: String) -> String {
    let head = line.char_indices().nth(MAX_LINE_CHARS / 2);
    let tail = line.char_indices().nth_back(MAX_LINE_CHARS / 2);
    match head.zip(tail) {
        Some(((head, _), (tail, _))) if head < tail => {
            format!("{} … {}", &line[..head], &line[tail..])
        }
        _ => line,
    }
}
