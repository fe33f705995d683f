//! Words, with their quotes and substitutions.

use super::{Parser, Part, Word, assigned_name, leading_name};
use crate::value::without_marks;

impl<'a> Parser<'a> {
    /// None before an operator, and at the end.
    pub(super) fn word(&mut self) -> Option<Word<'a>> {
        let start = self.at;
        let mut parts = Vec::new();
        let mut bare = self.at;
        // Those of patterns such as `!(a|b)`.
        let mut parentheses = 0_usize;
        while let Some(byte) = self.peek() {
            let before = &self.source[start..self.at];
            let is_process = matches!(byte, b'<' | b'>') && self.ahead(1) == Some(b'(');
            let is_array = byte == b'('
                && assigned_name(before).is_some_and(|(_, value)| value == before.len());
            if is_process || is_array || matches!(byte, b'\\' | b'\'' | b'"' | b'$' | b'`') {
                if bare < self.at {
                    parts.push(Part::Bare(&self.source[bare..self.at]));
                }
                self.special(&mut parts);
                bare = self.at;
                continue;
            }
            match byte {
                b'(' if parentheses > 0 || before.ends_with(['!', '@', '*', '+', '?']) => {
                    parentheses += 1
                }
                b')' if parentheses > 0 => parentheses -= 1,
                b'|' | b' ' if parentheses > 0 => {}
                _ if self.is_at_word_end(0) => break,
                _ => {}
            }
            let is_plain = |byte: &u8| {
                byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'/' | b'_' | 0x80..)
            };
            self.at += 1 + self.source.as_bytes()[self.at + 1..]
                .iter()
                .take_while(|byte| is_plain(byte))
                .count();
        }
        let raw = &self.source[start..self.at];
        let is_plain = bare == start && !raw.contains(['{', '~', '(']);
        if !is_plain && bare < self.at {
            parts.push(Part::Bare(&self.source[bare..self.at]));
        }
        (!raw.is_empty()).then_some(Word {
            raw,
            start,
            parts: (!is_plain).then_some(parts),
        })
    }

    /// Whatever is not bare text, outside double quotes.
    fn special(&mut self, parts: &mut Vec<Part<'a>>) {
        if self.eat("\\") {
            let character = self.next_character();
            if character != "\n" {
                parts.push(Part::Quoted(character.into()));
            }
        } else if self.eat("'") {
            parts.push(Part::Quoted(self.until(b'\'', false).into()));
        } else if self.eat("$'") {
            let text = unescape(self.until(b'\'', true));
            parts.push(Part::Quoted(
                text.split('\0')
                    .next()
                    .unwrap_or_default()
                    .to_owned()
                    .into(),
            ));
        } else if self.eat("\"") || self.eat("$\"") {
            let before = parts.len();
            self.expandable(Some(b'"'), parts);
            if parts.len() == before {
                parts.push(Part::Quoted("".into()));
            }
            self.expect("\"");
        } else if self.rest().starts_with(['<', '>']) {
            let is_output = self.next_character() == ">";
            self.at += 1;
            parts.push(Part::Process {
                list: self.list(),
                is_output,
            });
            self.expect(")");
        } else if self.eat("(") {
            parts.push(Part::Array(self.nested(Self::array)));
            self.expect(")");
        } else {
            parts.push(self.substitution(false));
        }
    }

    fn array(&mut self) -> Vec<Word<'a>> {
        let mut words = Vec::new();
        self.skip_lines();
        while let Some(word) = self.word() {
            words.push(word);
            self.skip_lines();
        }
        words
    }

    /// The text up to `quote`, which is skipped.
    fn until(&mut self, quote: u8, has_escapes: bool) -> &'a str {
        let start = self.at;
        while let Some(byte) = self.peek() {
            self.at += if has_escapes && byte == b'\\' && self.ahead(1).is_some() {
                2
            } else {
                1
            };
            if byte == quote {
                return &self.source[start..self.at - 1];
            }
        }
        self.fail();
        &self.source[start..]
    }

    /// The inside of double quotes, or of a here-document.
    pub(super) fn expandable(&mut self, end: Option<u8>, parts: &mut Vec<Part<'a>>) {
        while let Some(byte) = self.peek().filter(|byte| Some(*byte) != end) {
            let is_special = |byte: u8| matches!(byte, b'\\' | b'$' | b'`') || Some(byte) == end;
            let length = match (byte, self.ahead(1)) {
                (b'$' | b'`', _) => {
                    parts.push(self.substitution(true));
                    continue;
                }
                (b'\\', Some(b'\n')) => {
                    self.at += 2;
                    continue;
                }
                (b'\\', Some(next)) if is_special(next) => {
                    self.at += 1;
                    1
                }
                _ => {
                    1 + self
                        .rest()
                        .bytes()
                        .skip(1)
                        .take_while(|byte| !is_special(*byte))
                        .count()
                }
            };
            parts.push(Part::Quoted(self.rest()[..length].into()));
            self.at += length;
        }
    }

    /// At `$` or a backquote.
    fn substitution(&mut self, is_quoted: bool) -> Part<'a> {
        if self.eat("`") {
            let code = self.until(b'`', true).split("\\\\").map(|piece| {
                let piece = piece.replace("\\`", "`").replace("\\$", "$");
                if is_quoted {
                    piece.replace("\\\"", "\"")
                } else {
                    piece
                }
            });
            return Part::Backquoted {
                code: code.collect::<Vec<_>>().join("\\"),
                is_quoted,
            };
        }
        self.at += 1;
        if let Some(part) = self.arithmetic() {
            return part;
        }
        // Bash 5.3 also runs `${ list; }`.
        let opens_group =
            self.peek() == Some(b'{') && matches!(self.ahead(1), Some(b' ' | b'\t' | b'\n' | b'|'));
        if opens_group || self.peek() == Some(b'(') {
            self.at += 1 + usize::from(opens_group);
            let outer = std::mem::take(&mut self.documents);
            let list = self.list();
            self.documents.splice(0..0, outer);
            self.expect(if opens_group { "}" } else { ")" });
            return Part::Substitution { list, is_quoted };
        }
        if self.eat("{") {
            return self
                .nested(|parser| Some(parser.parameter(is_quoted)))
                .unwrap_or(Part::Bare(""));
        }
        match self.parameter_name() {
            "" => Part::Quoted("$".into()),
            name => Part::Parameter {
                name,
                operator: "",
                operand: Vec::new(),
                is_quoted,
            },
        }
    }

    fn parameter_name(&mut self) -> &'a str {
        let is_special = self
            .peek()
            .is_some_and(|byte| byte.is_ascii_digit() || b"@*#?$!-".contains(&byte));
        let name = if is_special {
            &self.rest()[..1]
        } else {
            leading_name(self.rest())
        };
        self.at += name.len();
        name
    }

    /// From after `${`.
    fn parameter(&mut self, is_quoted: bool) -> Part<'a> {
        let name = self.parameter_name();
        let _ = self.eat("[@]") || self.eat("[*]");
        let operators = [
            ":-", ":=", ":?", ":+", "-", "=", "?", "+", "##", "#", "%%", "%",
        ];
        let operator = match operators.into_iter().find(|operator| self.eat(operator)) {
            Some(operator) => operator,
            None if self.peek() == Some(b'}') => "",
            None => "other",
        };
        let mut operand = Vec::new();
        while let Some(byte) = self.peek().filter(|byte| *byte != b'}') {
            let is_special = |byte: u8| {
                matches!(byte, b'\\' | b'"' | b'$' | b'`') || !is_quoted && b"'<>".contains(&byte)
            };
            if is_special(byte) && (!b"<>".contains(&byte) || self.ahead(1) == Some(b'(')) {
                self.special(&mut operand);
            } else {
                let length = 1 + self
                    .rest()
                    .bytes()
                    .skip(1)
                    .take_while(|byte| !is_special(*byte) && *byte != b'}')
                    .count();
                operand.push(Part::Bare(&self.rest()[..length]));
                self.at += length;
            }
        }
        self.expect("}");
        Part::Parameter {
            name,
            operator,
            operand,
            is_quoted,
        }
    }

    /// None unless `((` starts here and closes as `))`. Otherwise it opens two subshells.
    pub(super) fn arithmetic(&mut self) -> Option<Part<'a>> {
        let inside = self.rest().strip_prefix("((")?;
        let mut open = 1_usize;
        let length = inside.bytes().position(|byte| {
            open = open + usize::from(byte == b'(') - usize::from(byte == b')');
            open == 0
        })?;
        // In `sh` it is two subshells either way, and no sum starts with a name and another word.
        let mut words = inside[..length].split_whitespace();
        let is_command = words
            .next()
            .is_some_and(|first| leading_name(first) == first)
            && words.next().is_some_and(|second| {
                second
                    .trim_start_matches('-')
                    .starts_with(char::is_alphabetic)
            });
        if !inside[length..].starts_with("))") || is_command {
            return None;
        }
        let end = self.at + 2 + length;
        let mut parts = Vec::new();
        self.at += 2;
        self.up_to(end, |parser| {
            parser.nested(|parser| parser.expandable(None, &mut parts))
        });
        self.at += 2;
        Some(Part::Arithmetic(parts))
    }
}

/// Backslash escapes, as `$'…'`, `printf` and most languages read them.
pub fn unescape(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, escape)) = rest.split_once('\\') {
        plain += before;
        let (skipped, radix, most) = match escape.bytes().next() {
            Some(b'x') => (1, 16, 2),
            Some(b'u') => (1, 16, 4),
            Some(b'U') => (1, 16, 8),
            _ => (0, 8, 3),
        };
        let end = skipped
            + escape[skipped..]
                .chars()
                .take(most)
                .take_while(|digit| digit.is_digit(radix))
                .count();
        if let Some(character) = u32::from_str_radix(&escape[skipped..end], radix)
            .ok()
            .and_then(char::from_u32)
        {
            plain += &without_marks(character.encode_utf8(&mut [0; 4]));
            rest = &escape[end..];
            continue;
        }
        let mut characters = escape.chars();
        match characters.next() {
            Some('n') => plain.push('\n'),
            Some('t') => plain.push('\t'),
            Some('r') => plain.push('\r'),
            Some(quoted @ ('\\' | '\'' | '"')) => plain.push(quoted),
            other => plain.extend(std::iter::once('\\').chain(other)),
        }
        rest = characters.as_str();
    }
    plain + rest
}
