//! Skimming JSON: its brackets, strings and numbers, where they stand. Nothing is validated or decoded, so skimming goes
//! on where a parser would stop at the first oddity.

use std::ops::Range;

/// What a piece of JSON is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token {
    /// `{` or `[`.
    Open,
    /// `}` or `]`.
    Close,
    /// A string that a colon follows.
    Name,
    String,
    /// Without its sign.
    Number,
}

/// Each token with its span, which for a string includes the quotation marks. They end at a string that is not closed.
pub fn tokens(text: &str) -> impl Iterator<Item = (Token, Range<usize>)> {
    let bytes = text.as_bytes();
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let start = at;
            at += 1;
            let token = match bytes.get(start)? {
                b'{' | b'[' => Token::Open,
                b'}' | b']' => Token::Close,
                b'"' => {
                    at = string_end(bytes, at)?;
                    let is_name = match bytes.get(at) {
                        Some(next @ b'!'..=b'~') => *next == b':',
                        _ => text[at..].trim_start().starts_with(':'),
                    };
                    if is_name { Token::Name } else { Token::String }
                }
                b'0'..=b'9' => {
                    let is_in_number =
                        |byte: &&u8| byte.is_ascii_digit() || b".eE+-".contains(byte);
                    at += bytes[at..].iter().take_while(is_in_number).count();
                    Token::Number
                }
                _ => continue,
            };
            return Some((token, start..at));
        }
    })
}

/// The place after the closing quotation mark. `at` follows the opening one.
fn string_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        let mark = at + memchr::memchr2(b'"', b'\\', bytes.get(at..)?)?;
        if bytes[mark] == b'"' {
            return Some(mark + 1);
        }
        at = mark + 2;
    }
}
