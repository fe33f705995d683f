//! Just enough YAML to find where each value of a netplan file stands, so that an edit can leave all other bytes alone.

use std::ops::Range;

const MAX_DEPTH: usize = 32;

#[derive(Debug)]
pub struct Node {
    /// From its first character to the end of its last value.
    pub span: Range<usize>,
    pub kind: Kind,
    /// It has an anchor or a tag, or is an alias, so it may be in use elsewhere.
    pub is_shared: bool,
}

#[derive(Debug)]
pub enum Kind {
    /// Without its quotes. It is empty for a key that has no value.
    Scalar(String),
    Collection(Collection),
}

/// A mapping or a list.
#[derive(Debug)]
pub struct Collection {
    /// It is written in braces or brackets.
    pub is_flow: bool,
    pub is_list: bool,
    pub members: Vec<Member>,
}

#[derive(Debug)]
pub struct Member {
    /// From its key or dash.
    pub span: Range<usize>,
    /// None in a list.
    pub key: Option<Node>,
    pub value: Node,
}

/// It is not YAML, or uses a part of the language that netplan files have no need for.
#[derive(Debug)]
pub struct Unsupported;

type Parsed<T> = Result<T, Unsupported>;

impl Node {
    pub fn parse(text: &str) -> Parsed<Self> {
        let start = if text.starts_with('\u{feff}') {
            '\u{feff}'.len_utf8()
        } else {
            0
        };
        let mut parser = Parser {
            text,
            at: start,
            line_start: start,
        };
        parser.skip_blank();
        if parser.is_at_marker("---") {
            parser.at += "---".len();
            parser.skip_blank();
        }
        let document = if parser.has_ended() {
            parser.nothing(start)
        } else {
            parser.block(0)?
        };
        parser.skip_blank();
        if parser.peek().is_none() || parser.is_at_marker("...") {
            Ok(document)
        } else {
            Err(Unsupported)
        }
    }

    pub fn text(&self) -> Option<&str> {
        match &self.kind {
            Kind::Scalar(text) => Some(text),
            Kind::Collection(_) => None,
        }
    }

    pub fn collection(&self) -> Option<&Collection> {
        match &self.kind {
            Kind::Collection(collection) => Some(collection),
            Kind::Scalar(_) => None,
        }
    }

    pub fn members(&self) -> &[Member] {
        self.collection()
            .map_or(&[], |collection| &collection.members)
    }

    /// Of several members with this key, the last.
    pub fn position(&self, key: &str) -> Option<usize> {
        self.members()
            .iter()
            .rposition(|member| member.name() == Some(key))
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        Some(&self.members()[self.position(key)?].value)
    }

    pub fn has_shared_part(&self) -> bool {
        self.is_shared
            || self
                .members()
                .iter()
                .any(|member| member.value.has_shared_part())
    }

    fn of(start: usize, end: usize, collection: Collection) -> Self {
        Self {
            span: start..end,
            kind: Kind::Collection(collection),
            is_shared: false,
        }
    }

    fn block(is_list: bool, members: Vec<Member>) -> Self {
        let start = members.first().map_or(0, |member| member.span.start);
        let end = members.last().map_or(0, |member| member.span.end);
        Self::of(
            start,
            end,
            Collection {
                is_flow: false,
                is_list,
                members,
            },
        )
    }
}

impl Member {
    pub fn name(&self) -> Option<&str> {
        self.key.as_ref()?.text()
    }
}

struct Parser<'t> {
    text: &'t str,
    /// It only ever stops at an ASCII character or the start of a token, and so never within a character.
    at: usize,
    line_start: usize,
}

impl Parser<'_> {
    fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    fn column(&self) -> usize {
        self.at - self.line_start
    }

    fn is_blank_at(&self, at: usize) -> bool {
        self.text
            .as_bytes()
            .get(at)
            .is_none_or(u8::is_ascii_whitespace)
    }

    fn is_at_sign(&self, sign: u8) -> bool {
        self.peek() == Some(sign) && self.is_blank_at(self.at + 1)
    }

    fn is_at_marker(&self, marker: &str) -> bool {
        self.column() == 0
            && self.text[self.at..].starts_with(marker)
            && self.is_blank_at(self.at + marker.len())
    }

    fn has_ended(&self) -> bool {
        self.peek().is_none() || self.is_at_marker("---") || self.is_at_marker("...")
    }

    fn skip_while(&mut self, skips: impl Fn(u8) -> bool) {
        while self.peek().is_some_and(&skips) {
            self.at += 1;
        }
    }

    fn skip_spaces(&mut self) {
        self.skip_while(|byte| byte == b' ' || byte == b'\t');
    }

    /// Skips white space and comments.
    fn skip_blank(&mut self) {
        loop {
            self.skip_while(|byte| byte != b'\n' && byte.is_ascii_whitespace());
            match self.peek() {
                Some(b'#') => self.skip_while(|byte| byte != b'\n'),
                Some(b'\n') => {
                    self.at += 1;
                    self.line_start = self.at;
                }
                _ => return,
            }
        }
    }

    fn nothing(&self, at: usize) -> Node {
        Node {
            span: at..at,
            kind: Kind::Scalar(String::new()),
            is_shared: false,
        }
    }

    fn block(&mut self, depth: usize) -> Parsed<Node> {
        let column = self.column();
        if self.is_at_sign(b'-') {
            return self.block_list(column, depth);
        }
        let first = self.inline(false, depth)?;
        self.skip_spaces();
        if self.is_at_sign(b':') {
            self.block_mapping(column, first, depth)
        } else {
            Ok(first)
        }
    }

    fn block_list(&mut self, column: usize, depth: usize) -> Parsed<Node> {
        let mut members = Vec::new();
        while !self.has_ended() && self.column() == column && self.is_at_sign(b'-') {
            let start = self.at;
            self.at += 1;
            let value = self.value(column, true, depth + 1)?;
            members.push(Member {
                span: start..value.span.end,
                key: None,
                value,
            });
            self.skip_blank();
        }
        Ok(Node::block(true, members))
    }

    fn block_mapping(&mut self, column: usize, mut key: Node, depth: usize) -> Parsed<Node> {
        let mut members = Vec::new();
        loop {
            self.at += 1;
            let value = self.value(column, false, depth + 1)?;
            let end = value.span.end;
            members.push(Member {
                span: key.span.start..end,
                key: Some(key),
                value,
            });
            self.skip_blank();
            if self.has_ended() || self.column() < column && self.line_start >= end {
                return Ok(Node::block(false, members));
            }
            if self.column() != column || self.line_start < end {
                return Err(Unsupported);
            }
            key = self.inline(false, depth)?;
            self.skip_spaces();
            if !self.is_at_sign(b':') {
                return Err(Unsupported);
            }
        }
    }

    /// What follows the colon or dash of a member at `column`.
    fn value(&mut self, column: usize, is_item: bool, depth: usize) -> Parsed<Node> {
        if depth > MAX_DEPTH {
            return Err(Unsupported);
        }
        let sign_end = self.at;
        self.skip_blank();
        let is_on_new_line = self.line_start > sign_end;
        // A list may stand level with its key.
        let is_level_list = !is_item && self.column() == column && self.is_at_sign(b'-');
        if self.has_ended() || is_on_new_line && self.column() <= column && !is_level_list {
            return Ok(self.nothing(sign_end));
        }
        match self.peek() {
            Some(b'&' | b'!') => {
                self.skip_while(|byte| !byte.is_ascii_whitespace());
                Ok(Node {
                    is_shared: true,
                    ..self.value(column, is_item, depth + 1)?
                })
            }
            Some(b'|' | b'>') => Ok(self.block_scalar(column)),
            _ if is_on_new_line || is_item => self.block(depth),
            _ => self.inline(false, depth),
        }
    }

    /// Such as a certificate. Its text is of no interest.
    fn block_scalar(&mut self, column: usize) -> Node {
        let start = self.at;
        let mut next_line = start;
        for (index, line) in self.text[start..].split_inclusive('\n').enumerate() {
            let content = line.trim_ascii();
            if index > 0
                && !content.is_empty()
                && line.len() - line.trim_ascii_start().len() <= column
            {
                break;
            }
            if !content.is_empty() {
                self.at = next_line + line.trim_ascii_end().len();
            }
            next_line += line.len();
        }
        Node {
            span: start..self.at,
            kind: Kind::Scalar("|".into()),
            is_shared: false,
        }
    }

    fn inline(&mut self, is_in_flow: bool, depth: usize) -> Parsed<Node> {
        if depth > MAX_DEPTH {
            return Err(Unsupported);
        }
        match self.peek() {
            Some(b'[') => self.flow(b']', depth),
            Some(b'{') => self.flow(b'}', depth),
            Some(quote @ (b'"' | b'\'')) => self.quoted(quote),
            _ => self.plain(is_in_flow),
        }
    }

    fn flow(&mut self, closer: u8, depth: usize) -> Parsed<Node> {
        let start = self.at;
        let is_list = closer == b']';
        let mut members = Vec::new();
        self.at += 1;
        self.skip_blank();
        while self.peek() != Some(closer) {
            members.push(self.flow_member(is_list, depth + 1)?);
            self.skip_blank();
            if self.peek() == Some(b',') {
                self.at += 1;
                self.skip_blank();
            } else if self.peek() != Some(closer) {
                return Err(Unsupported);
            }
        }
        self.at += 1;
        Ok(Node::of(
            start,
            self.at,
            Collection {
                is_flow: true,
                is_list,
                members,
            },
        ))
    }

    fn flow_member(&mut self, is_list: bool, depth: usize) -> Parsed<Member> {
        let first = self.inline(true, depth)?;
        if is_list {
            return Ok(Member {
                span: first.span.clone(),
                key: None,
                value: first,
            });
        }
        self.skip_blank();
        if self.peek() != Some(b':') {
            return Err(Unsupported);
        }
        self.at += 1;
        self.skip_blank();
        let value = self.inline(true, depth)?;
        Ok(Member {
            span: first.span.start..value.span.end,
            key: Some(first),
            value,
        })
    }

    fn quoted(&mut self, quote: u8) -> Parsed<Node> {
        let start = self.at;
        self.at += 1;
        loop {
            let next = self.text.as_bytes().get(self.at + 1).copied();
            match self.peek().ok_or(Unsupported)? {
                b'\\' if quote == b'"' => self.at += 2,
                b'\'' if quote == b'\'' && next == Some(quote) => self.at += 2,
                byte if byte == quote => break,
                _ => self.at += 1,
            }
        }
        self.at += 1;
        let text = self.text[start + 1..self.at - 1].to_owned();
        Ok(Node {
            span: start..self.at,
            kind: Kind::Scalar(text),
            is_shared: false,
        })
    }

    fn plain(&mut self, is_in_flow: bool) -> Parsed<Node> {
        let start = self.at;
        let mut end = start;
        while let Some(byte) = self.peek() {
            let is_comment = byte == b'#' && end < self.at;
            if byte == b'\n'
                || is_comment
                || self.is_at_sign(b':')
                || is_in_flow && b",[]{}".contains(&byte)
            {
                break;
            }
            self.at += 1;
            if !byte.is_ascii_whitespace() {
                end = self.at;
            }
        }
        self.at = end;
        let text = &self.text[start..end];
        if text.is_empty() {
            return Err(Unsupported);
        }
        Ok(Node {
            span: start..end,
            kind: Kind::Scalar(text.into()),
            is_shared: text.starts_with(['*', '&', '!']),
        })
    }
}
