//! What is known of a word, or of what a command prints, without running anything.

use std::borrow::Cow;
use std::ops::{BitOr, BitOrAssign};

use crate::syntax::Span;

// Unicode sets these code points aside for a program's internal use.
/// Some text that cannot be known.
pub const UNKNOWN: char = '\u{fdd0}';
/// The same, but it may be empty.
pub const MAYBE_EMPTY: char = '\u{fdd1}';
/// The gap between two words.
pub const GAP: char = '\u{fdd2}';
// These four stand for `{`, `,`, `}` and `~` outside quotes.
pub const OPEN: char = '\u{fdd3}';
pub const COMMA: char = '\u{fdd4}';
pub const CLOSE: char = '\u{fdd5}';
pub const TILDE: char = '\u{fdd6}';

/// So that input cannot pass for a mark. Offsets stay the same.
pub fn without_marks(text: &str) -> Cow<'_, str> {
    let is_mark = |character| (UNKNOWN..=TILDE).contains(&character);
    if !text.is_ascii() && text.contains(is_mark) {
        text.replace(is_mark, "\u{fffd}").into()
    } else {
        text.into()
    }
}

pub fn has_unknown(text: &str) -> bool {
    !text.is_ascii() && text.contains([UNKNOWN, MAYBE_EMPTY])
}

pub fn shown(text: &str) -> String {
    text.replace([UNKNOWN, MAYBE_EMPTY], "…").replace(GAP, " ")
}

#[derive(Clone, Debug, Default)]
pub struct Value {
    pub text: String,
    /// Its wildcards stand for files.
    pub is_glob: bool,
    pub taint: Taint,
    pub span: Span,
}

impl Value {
    pub fn of(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    pub fn unknown(taint: Taint) -> Self {
        Self {
            taint,
            ..Self::of(MAYBE_EMPTY)
        }
    }

    pub fn glob(text: impl Into<String>) -> Self {
        Self {
            is_glob: true,
            ..Self::of(text)
        }
    }

    /// Other text from the same origin.
    pub fn with(&self, text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..*self
        }
    }

    pub fn push(&mut self, other: &Self) {
        self.text += &other.text;
        self.is_glob |= other.is_glob;
        self.taint |= other.taint;
    }

    pub fn joined<'a>(values: impl IntoIterator<Item = &'a Self>, separator: char) -> Self {
        let mut values = values.into_iter();
        let mut all = values.next().cloned().unwrap_or_default();
        for value in values {
            all.text.push(separator);
            all.push(value);
            all.span.end = all.span.end.max(value.span.end);
        }
        all
    }

    /// As `xargs` and `read` take them. A list of files has one on each line.
    pub fn items(&self, by_line: bool) -> impl Iterator<Item = Self> {
        let is_gap = move |character: char| {
            character == '\n'
                || character == '\0'
                || !by_line && !self.is_glob && character.is_whitespace()
        };
        self.text
            .split(is_gap)
            .filter(|item| !item.is_empty())
            .map(|item| self.with(item.replace(MAYBE_EMPTY, "\u{fdd0}")))
    }
}

/// Where text has come from.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Taint(u8);

impl Taint {
    pub const DOWNLOADED: Self = Self(1);
    pub const DECODED: Self = Self(2);
    /// A protected file, or the whole environment.
    pub const SECRET: Self = Self(4);
    /// A variable named like a password. Sending one to its service is ordinary.
    pub const CREDENTIAL: Self = Self(8);
    /// A shell that takes its commands from a stream.
    pub const SHELL: Self = Self(16);
    /// The ids of the processes that a program or a file has listed.
    pub const PROCESS_IDS: Self = Self(32);
    /// A secret everywhere but at GitHub, which issued it.
    pub const GITHUB_TOKEN: Self = Self(64);

    pub fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn of<'a>(values: impl IntoIterator<Item = &'a Value>) -> Self {
        values
            .into_iter()
            .fold(Self::default(), |all, value| all | value.taint)
    }
}

impl BitOr for Taint {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Taint {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}
