//! JSON that is shaped to trouble whatever reads it. The text is skimmed, since a parser would stop at the first oddity.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use crate::Scan;
use crate::json::{Token, tokens};
use crate::rules::{SCHEMA_DEPTH, SCHEMA_PROTOTYPE, SCHEMA_REPEATED_NAME, SCHEMA_SIZE};

const MAX_LEVELS: usize = 32;
const FEW_NAMES: usize = 16;
const MAX_NAME_LENGTH: usize = 1000;
const MAX_NUMBER_LENGTH: usize = 100;

/// The names of one object, each with the place where it ends.
#[derive(Default)]
struct Level<'a> {
    /// The first names, which are quicker to compare than to hash.
    few: Vec<(Cow<'a, str>, usize)>,
    more: HashMap<Cow<'a, str>, usize>,
    is_in_constructor: bool,
}

impl<'a> Level<'a> {
    /// Returns where the name ended the last time, if it is not new.
    fn insert(&mut self, name: Cow<'a, str>, end: usize) -> Option<usize> {
        if let Some((_, earlier)) = self.few.iter_mut().find(|(known, _)| *known == name) {
            return Some(std::mem::replace(earlier, end));
        }
        if self.few.len() == FEW_NAMES {
            return self.more.insert(name, end);
        }
        self.few.reserve_exact(FEW_NAMES - self.few.len());
        self.few.push((name, end));
        None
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
    let mut levels = Vec::<Level>::new();
    let mut last_name = Cow::from("");
    for (token, span) in tokens(text) {
        match (token, levels.last_mut()) {
            (Token::Open, _) => {
                if levels.len() == MAX_LEVELS {
                    return scan.report(SCHEMA_DEPTH, 0..text.len());
                }
                levels.push(Level {
                    is_in_constructor: std::mem::take(&mut last_name) == "constructor",
                    ..Level::default()
                });
            }
            (Token::Close, _) => drop(levels.pop()),
            (Token::Name, Some(level)) => {
                last_name = string_at(text, &span);
                judge_name(scan, level, last_name.clone(), span);
            }
            (Token::Name | Token::String, _) => judge_nested(scan, &string_at(text, &span), span),
            (Token::Number, _) => judge_number(scan, span),
        }
    }
}

fn judge_name<'a>(scan: &mut Scan, level: &mut Level<'a>, name: Cow<'a, str>, span: Range<usize>) {
    let has_proto = name.len() > 8
        && name.bytes().filter(|byte| *byte == b'_').count() >= 4
        && name.split(['.', '[', ']']).any(|part| part == "__proto__");
    if has_proto
        || name == "constructor.prototype"
        || name == "prototype" && level.is_in_constructor
    {
        scan.report(SCHEMA_PROTOTYPE, span);
    } else if name.len() > MAX_NAME_LENGTH {
        scan.report(SCHEMA_SIZE, span);
    } else if let Some(earlier) = level.insert(name.clone(), span.end)
        && !has_same_value(scan.text, earlier, span.end)
        && !name.starts_with(['/', '#'])
        && !name.contains("comment")
    {
        scan.report(SCHEMA_REPEATED_NAME, span);
    }
}

/// Loggers repeat a member. If its value is the same, all readers agree.
fn has_same_value(text: &str, one: usize, other: usize) -> bool {
    let value = plain_value(&text[one..]);
    value.is_some() && value == plain_value(&text[other..])
}

/// The value after a name, as it is written. None for an object or a list.
fn plain_value(after_name: &str) -> Option<&str> {
    let value = after_name.trim_start().strip_prefix(':')?.trim_start();
    match value.as_bytes().first()? {
        b'{' | b'[' => None,
        b'"' => tokens(value).next().map(|(_, span)| &value[span]),
        _ => value.split([',', '}', '"']).next().map(str::trim_end),
    }
}

/// A string may hold JSON of its own.
fn judge_nested(scan: &mut Scan, string: &str, span: Range<usize>) {
    if string.starts_with(['{', '['])
        && scan.depth < 3
        && scan.spend(string.len())
        && let Some(finding) = scan.inside(string, judge).into_iter().next()
    {
        scan.add(
            &finding.rule,
            finding.score,
            span,
            &finding.why,
            &finding.evidence,
        );
    }
}

fn judge_number(scan: &mut Scan, span: Range<usize>) {
    let bytes = scan.text.as_bytes();
    let is_whole_word = !bytes[span.start - 1].is_ascii_alphabetic()
        && !bytes.get(span.end).is_some_and(u8::is_ascii_alphabetic);
    let number = &scan.text[span.clone()];
    let is_huge = number.len() > MAX_NUMBER_LENGTH
        || number.len() > 4 && number.parse().is_ok_and(f64::is_infinite);
    if is_whole_word && is_huge {
        scan.report(SCHEMA_SIZE, span);
    }
}

fn string_at<'a>(text: &'a str, span: &Range<usize>) -> Cow<'a, str> {
    let written = &text[span.start + 1..span.end - 1];
    if written.contains('\\') {
        unescaped(written).into()
    } else {
        written.into()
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
