//! The strings and numbers of a JSON text, where they stand, so that one can be replaced and the other bytes kept.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::de::{Deserializer, Visitor};

pub struct Literal<'a> {
    pub span: Range<usize>,
    pub text: Cow<'a, str>,
    pub kind: Kind,
    /// Of the member that holds it, as it is written.
    pub name: &'a str,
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
    let (bytes, mut at, mut name, mut outer) = (json.as_bytes(), 0, "", Vec::new());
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
                    name = if is_name { &json[start + 1..at - 1] } else { name };
                    (if is_name { Kind::Name } else { Kind::String }, unescaped(&json[start..at]))
                }
                b'0'..=b'9' => {
                    at += bytes[at..].iter().take_while(|it| it.is_ascii_digit() || b".eE+-".contains(it)).count();
                    (Kind::Number, json[start..at].into())
                }
                _ => continue,
            };
            return Some(Literal { span: start..at, text, kind, name, depth: outer.len() });
        }
    })
}

fn string_end(json: &str, start: usize) -> Option<usize> {
    let is_escaped = |quote: usize| json[..quote].bytes().rev().take_while(|it| *it == b'\\').count() % 2 == 1;
    json[start + 1..].match_indices('"').map(|(at, _)| start + 1 + at).find(|it| !is_escaped(*it)).map(|it| it + 1)
}

/// Read as bytes, since half of a surrogate pair would make it no string at all.
fn unescaped(literal: &str) -> Cow<'_, str> {
    struct Lossy;

    impl Visitor<'_> for Lossy {
        type Value = String;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            Ok(String::from_utf8_lossy(bytes).into_owned())
        }
    }

    let decoded =
        literal.contains('\\').then(|| serde_json::Deserializer::from_str(literal).deserialize_bytes(Lossy).ok());
    decoded.flatten().map_or(Cow::Borrowed(&literal[1..literal.len() - 1]), Cow::Owned)
}
