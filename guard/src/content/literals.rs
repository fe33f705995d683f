//! The strings and numbers of a JSON text, where they stand, so that one can be replaced and the other bytes kept.

use std::borrow::Cow;
use std::ops::Range;

pub struct Literal<'a> {
    pub span: Range<usize>,
    pub text: Cow<'a, str>,
    pub kind: Kind,
    /// Of the member that holds it, as it is written.
    pub name: &'a str,
    /// Of the member around that one.
    pub outer: &'a str,
    pub depth: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Name,
    String,
    Number,
}

/// `json` is valid.
pub fn of(json: &str) -> impl Iterator<Item = Literal<'_>> {
    let bytes = json.as_bytes();
    let mut at = 0;
    let mut name = "";
    let mut outer = Vec::new();
    std::iter::from_fn(move || {
        loop {
            let start = at;
            at += 1;
            let (kind, text) = match bytes.get(start)? {
                b'{' | b'[' => {
                    outer.push(name);
                    continue;
                }
                b'}' | b']' => {
                    name = outer.pop()?;
                    continue;
                }
                b'"' => {
                    at = string_end(json, start)?;
                    let is_name = json[at..].trim_ascii_start().starts_with(':');
                    name = if is_name {
                        &json[start + 1..at - 1]
                    } else {
                        name
                    };
                    (
                        if is_name { Kind::Name } else { Kind::String },
                        unescaped(&json[start..at]),
                    )
                }
                b'0'..=b'9' => {
                    at += bytes[at..]
                        .iter()
                        .take_while(|byte| byte.is_ascii_digit() || b".eE+-".contains(byte))
                        .count();
                    (Kind::Number, json[start..at].into())
                }
                _ => continue,
            };
            return Some(Literal {
                span: start..at,
                text,
                kind,
                name,
                outer: outer.last().copied().unwrap_or_default(),
                depth: outer.len(),
            });
        }
    })
}

fn string_end(json: &str, start: usize) -> Option<usize> {
    let is_escaped = |quote: usize| {
        json[..quote]
            .bytes()
            .rev()
            .take_while(|byte| *byte == b'\\')
            .count()
            % 2
            == 1
    };
    json[start + 1..]
        .match_indices('"')
        .map(|(at, _)| start + 1 + at)
        .find(|quote| !is_escaped(*quote))
        .map(|quote| quote + 1)
}

fn unescaped(literal: &str) -> Cow<'_, str> {
    let decode = || {
        serde_json::from_str(literal)
            .or_else(|_| serde_json::from_str(&without_half_characters(literal)))
            .ok()
    };
    literal
        .contains('\\')
        .then(decode)
        .flatten()
        .map_or(Cow::Borrowed(&literal[1..literal.len() - 1]), Cow::Owned)
}

/// JavaScript writes half of a surrogate pair where text was cut in the middle of an emoji.
pub fn without_half_characters(text: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut whole = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(at) = rest.find('\\') {
        whole += &rest[..at];
        rest = &rest[at..];
        let (length, is_half) = match (unit(rest), rest.get(6..).and_then(unit)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => (12, false),
            (Some(0xd800..0xe000), _) => (6, true),
            _ => (1 + usize::from(rest[1..].starts_with('\\')), false),
        };
        whole += if is_half { "\\ufffd" } else { &rest[..length] };
        rest = &rest[length..];
    }
    whole + rest
}
