//! JSON that is shaped to trouble whatever reads it. The text is skimmed, since a parser would stop at the first oddity.

use std::borrow::Cow;
use std::collections::HashSet;

use crate::Scan;
use crate::rules::{SCHEMA_DEPTH, SCHEMA_PROTOTYPE, SCHEMA_REPEATED_NAME, SCHEMA_SIZE};

const MAX_LEVELS: usize = 32;
const FEW_NAMES: usize = 16;
const MAX_NAME_LENGTH: usize = 1000;
const MAX_NUMBER_LENGTH: usize = 100;

#[derive(Default)]
struct Level<'a> {
    /// The first names, which are quicker to compare than to hash.
    few: Vec<Cow<'a, str>>,
    more: HashSet<Cow<'a, str>>,
    is_in_constructor: bool,
}

impl<'a> Level<'a> {
    /// Whether `name` is new.
    fn insert(&mut self, name: Cow<'a, str>) -> bool {
        if self.few.contains(&name) {
            return false;
        }
        if self.few.len() == FEW_NAMES {
            return self.more.insert(name);
        }
        self.few.reserve_exact(FEW_NAMES - self.few.len());
        self.few.push(name);
        true
    }
}

pub fn judge(scan: &mut Scan) {
    let text = scan.text;
    let trimmed = scan.text.trim_start_matches('\u{feff}').trim();
    let opens = trimmed.starts_with(['{', '['])
        && trimmed[1..]
            .trim_start()
            .starts_with(|first: char| "\"{[".contains(first) || first.is_ascii_digit());
    if !opens || !trimmed.ends_with(['}', ']']) {
        return;
    }
    let bytes = text.as_bytes();
    let mut at = 0;
    let mut levels = Vec::<Level>::new();
    let mut last_name = Cow::from("");
    while let Some(byte) = bytes.get(at) {
        let start = at;
        at += 1;
        match byte {
            b'{' | b'[' if levels.len() == MAX_LEVELS => {
                return scan.report(SCHEMA_DEPTH, 0..text.len());
            }
            b'{' | b'[' => levels.push(Level {
                is_in_constructor: std::mem::take(&mut last_name) == "constructor",
                ..Level::default()
            }),
            b'}' | b']' => drop(levels.pop()),
            b'"' => {
                let Some(string) = take_string(text, &mut at) else {
                    return;
                };
                let is_name = match bytes.get(at) {
                    Some(next @ b'!'..=b'~') => *next == b':',
                    _ => text[at..].trim_start().starts_with(':'),
                };
                let (Some(level), true) = (levels.last_mut(), is_name) else {
                    if string.starts_with(['{', '[']) && scan.depth < 3 && scan.spend(string.len())
                    {
                        let inner = scan.inside(&string, judge);
                        inner.into_iter().take(1).for_each(|finding| {
                            scan.add(
                                &finding.rule,
                                finding.score,
                                start..at,
                                &finding.why,
                                &finding.evidence,
                            )
                        });
                    }
                    continue;
                };
                if string.len() > 8
                    && string.bytes().filter(|byte| *byte == b'_').count() >= 4
                    && string
                        .split(['.', '[', ']'])
                        .any(|part| part == "__proto__")
                    || string == "constructor.prototype"
                    || string == "prototype" && level.is_in_constructor
                {
                    scan.report(SCHEMA_PROTOTYPE, start..at);
                } else if string.len() > MAX_NAME_LENGTH {
                    scan.report(SCHEMA_SIZE, start..at);
                } else if !level.insert(string.clone())
                    && !string.starts_with(['/', '#'])
                    && !string.contains("comment")
                {
                    scan.report(SCHEMA_REPEATED_NAME, start..at);
                }
                last_name = string;
            }
            b'0'..=b'9' => {
                at += bytes[at..]
                    .iter()
                    .take_while(|byte| byte.is_ascii_digit() || b".eE+-".contains(byte))
                    .count();
                let is_whole_word = !bytes[start - 1].is_ascii_alphabetic()
                    && !bytes.get(at).is_some_and(u8::is_ascii_alphabetic);
                if is_whole_word
                    && (at - start > MAX_NUMBER_LENGTH
                        || at - start > 4 && text[start..at].parse().is_ok_and(f64::is_infinite))
                {
                    scan.report(SCHEMA_SIZE, start..at);
                }
            }
            _ => {}
        }
    }
}

/// `at` follows the opening quotation mark, and moves past the closing one.
fn take_string<'a>(text: &'a str, at: &mut usize) -> Option<Cow<'a, str>> {
    let start = *at;
    let mut has_escape = false;
    loop {
        let mark = *at + memchr::memchr2(b'"', b'\\', text.as_bytes().get(*at..)?)?;
        if text.as_bytes()[mark] == b'"' {
            *at = mark + 1;
            return Some(if has_escape {
                unescaped(&text[start..mark]).into()
            } else {
                text[start..mark].into()
            });
        }
        (*at, has_escape) = (mark + 2, true);
    }
}

/// Only as far as names and nested JSON need it.
fn unescaped(written: &str) -> String {
    let mut plain = String::new();
    let mut rest = written;
    while let Some((before, after)) = rest.split_once('\\') {
        let coded = after
            .strip_prefix('u')
            .and_then(|digits| char::from_u32(u32::from_str_radix(digits.get(..4)?, 16).ok()?));
        let literal = after.chars().next().filter(|next| "\"\\/".contains(*next));
        plain += before;
        plain.push(coded.or(literal).unwrap_or('\\'));
        rest = &after[if coded.is_some() {
            5
        } else {
            usize::from(literal.is_some())
        }..];
    }
    plain + rest
}
