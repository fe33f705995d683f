//! The strings and numbers of a JSON text, where they stand, so that one can be replaced and the other bytes kept.

use std::borrow::Cow;
use std::ops::Range;

use sysknife_content::json::{Token, tokens};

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
    let mut tokens = tokens(json);
    let mut name = "";
    let mut outer = Vec::new();
    std::iter::from_fn(move || {
        loop {
            let (token, span) = tokens.next()?;
            let written = &json[span.clone()];
            let (kind, text) = match token {
                Token::Open => {
                    outer.push(name);
                    continue;
                }
                Token::Close => {
                    name = outer.pop()?;
                    continue;
                }
                Token::Name => {
                    name = unquoted(written);
                    (Kind::Name, unescaped(written))
                }
                Token::String => (Kind::String, unescaped(written)),
                Token::Number => (Kind::Number, written.into()),
            };
            return Some(Literal {
                span,
                text,
                kind,
                name,
                outer: outer.last().copied().unwrap_or_default(),
                depth: outer.len(),
            });
        }
    })
}

fn unquoted(literal: &str) -> &str {
    &literal[1..literal.len() - 1]
}

fn unescaped(literal: &str) -> Cow<'_, str> {
    if !literal.contains('\\') {
        return unquoted(literal).into();
    }
    serde_json::from_str(literal)
        .or_else(|_| serde_json::from_str(&without_half_characters(literal)))
        .map_or(unquoted(literal).into(), Cow::Owned)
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
