//! Just enough of the lexical grammar of Python, JavaScript, Perl, Ruby, PHP and awk to tell calls from strings.

use crate::program::Language;
use crate::syntax::unescape;

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    Name(&'a str),
    /// `interpolates` if names in it are replaced.
    Text {
        text: String,
        interpolates: bool,
    },
    /// In backquotes.
    Command(String),
    Mark(char),
}

pub fn read(code: &str, language: Language) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let mut rest = code;
    while let Some(first) = rest.chars().next() {
        let after = &rest[first.len_utf8()..];
        let has_slash_comments = matches!(language, Language::Javascript | Language::Php);
        let starts_term = matches!(
            tokens.last(),
            None | Some(Token::Mark(
                '(' | ',' | '=' | '~' | '!' | '&' | '|' | ';' | '\n' | '{' | '}'
            ))
        );
        rest = match first {
            ' ' | '\t' | '\r' => after,
            '#' if language != Language::Javascript => {
                &rest[rest.find('\n').unwrap_or(rest.len())..]
            }
            '/' if has_slash_comments && after.starts_with('/') => {
                &rest[rest.find('\n').unwrap_or(rest.len())..]
            }
            '/' if has_slash_comments && after.starts_with('*') => {
                after.split_once("*/").map_or("", |(_, rest)| rest)
            }
            '/' if starts_term && language != Language::Python => {
                tokens.push(Token::Text {
                    text: String::new(),
                    interpolates: false,
                });
                delimited(after, "/", true).1
            }
            '\'' | '"' | '`' => {
                let is_long = language == Language::Python
                    && (rest.starts_with("'''") || rest.starts_with("\"\"\""));
                let quote = &rest[..if is_long { 3 } else { 1 }];
                let is_one_line = !is_long
                    && first != '`'
                    && matches!(language, Language::Python | Language::Javascript);
                let (text, after) = delimited(&rest[quote.len()..], quote, is_one_line);
                let prefix = tokens.pop_if(|token| {
                    matches!(token, Token::Name("f" | "r" | "b" | "rb" | "rf" | "fr"))
                });
                let interpolates = match language {
                    Language::Python => {
                        matches!(prefix, Some(Token::Name(letters)) if letters.contains('f'))
                    }
                    Language::Javascript => first == '`',
                    _ => first == '"' && language != Language::Awk,
                };
                let is_command = first == '`' && language != Language::Javascript;
                tokens.push(if is_command {
                    Token::Command(text.into())
                } else {
                    Token::Text {
                        text: unescape(text),
                        interpolates,
                    }
                });
                after
            }
            _ if is_in_name(first) => {
                let (name, after) = rest.split_at(
                    rest.find(|character| !is_in_name(character))
                        .unwrap_or(rest.len()),
                );
                let is_operator = language == Language::Perl
                    || language == Language::Ruby && tokens.last() == Some(&Token::Mark('%'));
                if is_operator && let Some(rest) = quoting(name, after, &mut tokens) {
                    rest
                } else {
                    tokens.push(Token::Name(name));
                    after
                }
            }
            _ => {
                let access = ["::", "->", "?."]
                    .iter()
                    .find_map(|operator| rest.strip_prefix(operator));
                let joins = first == '.' && matches!(language, Language::Perl | Language::Php);
                tokens.push(Token::Mark(if access.is_some() {
                    '.'
                } else if joins {
                    '+'
                } else {
                    first
                }));
                access.unwrap_or(after)
            }
        };
    }
    tokens
}

pub fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '$')
}

/// Perl's `qw(…)` and `s/…/…/`, and Ruby's `%x(…)`. Returns what follows.
fn quoting<'a>(name: &str, after: &'a str, tokens: &mut Vec<Token<'a>>) -> Option<&'a str> {
    let close = ["()", "{}", "[]", "//", "||", "!!", "##"]
        .into_iter()
        .find(|pair| after.starts_with(&pair[..1]))?;
    if !matches!(
        name,
        "q" | "qq" | "qw" | "w" | "qx" | "x" | "m" | "qr" | "s" | "y" | "tr"
    ) {
        return None;
    }
    let (text, rest) = delimited(&after[1..], &close[1..], false);
    match name {
        "q" | "qq" => tokens.push(Token::Text {
            text: text.into(),
            interpolates: name == "qq",
        }),
        "qx" | "x" => tokens.push(Token::Command(text.into())),
        "qw" | "w" => {
            let words = text.split_whitespace().map(|word| Token::Text {
                text: word.into(),
                interpolates: false,
            });
            tokens.extend(words.flat_map(|word| [word, Token::Mark(',')]));
        }
        "s" | "y" | "tr" if close[..1] == close[1..] => {
            return Some(delimited(rest, &close[1..], false).1);
        }
        _ => {}
    }
    Some(rest)
}

/// The text before `close`, and what follows it.
fn delimited<'a>(text: &'a str, close: &str, is_one_line: bool) -> (&'a str, &'a str) {
    let mut characters = text.char_indices();
    while let Some((at, character)) = characters.next() {
        match character {
            '\\' => drop(characters.next()),
            '\n' if is_one_line => return text.split_at(at),
            _ if text[at..].starts_with(close) => return (&text[..at], &text[at + close.len()..]),
            _ => {}
        }
    }
    (text, "")
}
