//! Bash's grammar. Parsing never fails: what follows a syntax error is read too, since part of it may run.

mod commands;
mod compound;
mod words;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::rc::Rc;

pub use self::words::unescape;

/// Byte offsets.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

pub struct Script<'a> {
    pub list: List<'a>,
    /// Where the first syntax error is.
    pub first_error: Option<usize>,
    pub is_too_deep: bool,
}

pub type List<'a> = Vec<Pipeline<'a>>;

pub struct Pipeline<'a> {
    /// How it depends on the one before.
    pub link: Link,
    pub commands: Vec<Command<'a>>,
    pub in_background: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Always,
    OnSuccess,
    OnFailure,
}

pub struct Command<'a> {
    pub kind: Kind<'a>,
    pub redirects: Vec<Redirect<'a>>,
}

pub enum Kind<'a> {
    Simple {
        assignments: Vec<Word<'a>>,
        words: Vec<Word<'a>>,
    },
    Subshell(List<'a>),
    Group(List<'a>),
    /// `if`, `while`, `case`, `[[` and `((`: words that are only expanded, and lists that may or may not run.
    Branches {
        words: Vec<Word<'a>>,
        lists: Vec<List<'a>>,
    },
    For {
        name: &'a str,
        words: Option<Vec<Word<'a>>>,
        body: List<'a>,
    },
    /// The body is kept as text, since it outlives the code that defines it.
    Function {
        name: &'a str,
        body: Word<'a>,
    },
}

pub enum Redirect<'a> {
    Read(Word<'a>),
    Write {
        target: Word<'a>,
        appends: bool,
        takes_output: bool,
    },
    HereString(Word<'a>),
    /// Filled in when the line has ended.
    HereDocument(Rc<OnceCell<Word<'a>>>),
}

pub struct Word<'a> {
    pub raw: &'a str,
    pub start: usize,
    /// None if `raw` means just itself, but for wildcards.
    pub parts: Option<Vec<Part<'a>>>,
}

pub enum Part<'a> {
    Bare(&'a str),
    Quoted(Cow<'a, str>),
    Parameter {
        name: &'a str,
        operator: &'a str,
        operand: Vec<Part<'a>>,
        is_quoted: bool,
    },
    Substitution {
        list: List<'a>,
        is_quoted: bool,
    },
    Backquoted {
        code: String,
        is_quoted: bool,
    },
    Process {
        list: List<'a>,
        is_output: bool,
    },
    Arithmetic(Vec<Part<'a>>),
    Array(Vec<Word<'a>>),
}

impl Word<'_> {
    pub fn span(&self) -> Span {
        Span {
            start: self.start,
            end: self.start + self.raw.len(),
        }
    }
}

/// `depth` is how many levels of nesting are still allowed.
pub fn parse(source: &str, depth: usize) -> Script<'_> {
    let mut parser = Parser::new(source, depth);
    let mut list = parser.list();
    while parser.peek().is_some() {
        parser.skip_stray_token();
        list.append(&mut parser.list());
    }
    Script {
        list,
        first_error: parser.first_error,
        is_too_deep: parser.is_too_deep,
    }
}

/// As between double quotes. None if it nests too deeply.
pub fn parse_quoted(source: &str, depth: usize) -> Option<Word<'_>> {
    let mut parser = Parser::new(source, depth);
    let mut parts = Vec::new();
    parser.expandable(None, &mut parts);
    (!parser.is_too_deep).then_some(Word {
        raw: source,
        start: 0,
        parts: Some(parts),
    })
}

/// The name in `name=…`, `name+=…` or `name[…]=…`, and where its value starts.
pub fn assigned_name(word: &str) -> Option<(&str, usize)> {
    let name = leading_name(word);
    let rest = &word[name.len()..];
    let rest = if rest.starts_with('[') {
        &rest[rest.find(']')? + 1..]
    } else {
        rest
    };
    let value = rest.strip_prefix('=').or(rest.strip_prefix("+="))?;
    (!name.is_empty()).then_some((name, word.len() - value.len()))
}

fn leading_name(text: &str) -> &str {
    let length = text
        .bytes()
        .take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
        .count();
    if text.starts_with(|first: char| first.is_ascii_digit()) {
        ""
    } else {
        &text[..length]
    }
}

struct Parser<'a> {
    source: &'a str,
    at: usize,
    depth: usize,
    first_error: Option<usize>,
    is_too_deep: bool,
    /// Those whose bodies start after this line.
    documents: Vec<PendingDocument<'a>>,
}

struct PendingDocument<'a> {
    delimiter: String,
    is_literal: bool,
    strips_tabs: bool,
    body: Rc<OnceCell<Word<'a>>>,
}

impl<'a> Parser<'a> {
    fn new(source: &'a str, depth: usize) -> Self {
        Self {
            source,
            at: 0,
            depth,
            first_error: None,
            is_too_deep: false,
            documents: Vec::new(),
        }
    }

    fn rest(&self) -> &'a str {
        &self.source[self.at..]
    }

    fn peek(&self) -> Option<u8> {
        self.ahead(0)
    }

    fn ahead(&self, bytes: usize) -> Option<u8> {
        self.source.as_bytes().get(self.at + bytes).copied()
    }

    fn eat(&mut self, text: &str) -> bool {
        let is_there = self.source.as_bytes()[self.at..].starts_with(text.as_bytes());
        if is_there {
            self.at += text.len();
        }
        is_there
    }

    fn expect(&mut self, text: &str) {
        if !self.eat(text) {
            self.fail();
        }
    }

    fn next_character(&mut self) -> &'a str {
        let character = &self.rest()[..self.rest().chars().next().map_or(0, char::len_utf8)];
        self.at += character.len();
        character
    }

    fn fail(&mut self) {
        self.first_error.get_or_insert(self.at);
    }

    fn skip_stray_token(&mut self) {
        self.fail();
        match self.keyword() {
            "" => drop(self.next_character()),
            keyword => self.at += keyword.len(),
        }
    }

    /// Every recursion goes through here.
    fn nested<T: Default>(&mut self, parse: impl FnOnce(&mut Self) -> T) -> T {
        if self.depth == 0 || self.is_too_deep {
            self.is_too_deep = true;
            self.at = self.source.len();
            return T::default();
        }
        self.depth -= 1;
        let parsed = parse(self);
        self.depth += 1;
        parsed
    }

    /// Parses as if the source ended at `end`, and goes on from there.
    fn up_to<T>(&mut self, end: usize, parse: impl FnOnce(&mut Self) -> T) -> T {
        let whole = self.source;
        self.source = &whole[..end];
        let parsed = parse(self);
        self.source = whole;
        self.at = end;
        parsed
    }

    /// A carriage return ends a word only at the end of a line. Elsewhere bash would not start a comment after it.
    fn is_at_word_end(&self, bytes: usize) -> bool {
        match self.ahead(bytes) {
            None | Some(b' ' | b'\t' | b'\n' | b';' | b'&' | b'|' | b'(' | b')' | b'<' | b'>') => {
                true
            }
            Some(b'\r') => matches!(self.ahead(bytes + 1), None | Some(b'\n')),
            _ => false,
        }
    }

    /// The next word, if it is short and plain enough to be a reserved one.
    fn keyword(&self) -> &'a str {
        let length = self
            .rest()
            .bytes()
            .take(9)
            .take_while(|byte| byte.is_ascii_lowercase() || b"{}[]!-".contains(byte))
            .count();
        if self.is_at_word_end(length) {
            &self.rest()[..length]
        } else {
            ""
        }
    }

    fn eat_keyword(&mut self, keyword: &str) -> bool {
        self.keyword() == keyword && self.eat(keyword)
    }

    /// Also skips a comment.
    fn skip_blanks(&mut self) {
        loop {
            match self.peek() {
                Some(b' ' | b'\t') => self.at += 1,
                Some(b'\r') if self.is_at_word_end(0) => self.at += 1,
                Some(b'\\') if self.ahead(1) == Some(b'\n') => self.at += 2,
                Some(b'#') => self.at += self.rest().find('\n').unwrap_or(self.rest().len()),
                _ => return,
            }
        }
    }

    fn skip_lines(&mut self) {
        self.skip_blanks();
        while self.eat("\n") {
            for document in std::mem::take(&mut self.documents) {
                self.document_body(document);
            }
            self.skip_blanks();
        }
    }
}
