//! Terminal colours. A model reads straight through them, so they must not part a word from its sentence or a secret
//! from its label.

use std::borrow::Cow;
use std::ops::Range;

const ESCAPE: u8 = 0x1b;
/// How JSON writes the escape character.
const JSON_ESCAPE: &str = "\\u001b";
const MAX_PARAMETER_BYTES: usize = 64;

/// A text without its control sequences, and the way back to the original's offsets.
pub struct Uncoloured {
    pub text: String,
    /// In order.
    cuts: Vec<Cut>,
}

/// A place where a sequence was taken out.
struct Cut {
    /// In the text without colours.
    at: usize,
    /// How many bytes this cut and those before it took out.
    removed: usize,
}

impl Uncoloured {
    /// None if `coloured` has no control sequence.
    pub fn of(coloured: &str) -> Option<Self> {
        let bytes = coloured.as_bytes();
        let mut text = String::new();
        let mut cuts = Vec::new();
        let mut copied = 0;
        for start in memchr::memchr2_iter(ESCAPE, b'\\', bytes) {
            let Some(length) = sequence_length(coloured, start) else {
                continue;
            };
            text += &coloured[copied..start];
            copied = start + length;
            cuts.push(Cut {
                at: text.len(),
                removed: copied - text.len(),
            });
        }
        if cuts.is_empty() {
            return None;
        }
        text += &coloured[copied..];
        Some(Self { text, cuts })
    }

    /// Where `span` is in the original. Sequences at its edges stay outside, so that a mask keeps its colour.
    pub fn original(&self, span: Range<usize>) -> Range<usize> {
        let start = span.start + self.removed_by(|cut| cut.at <= span.start);
        let end = span.end + self.removed_by(|cut| cut.at < span.end);
        start..end.max(start)
    }

    fn removed_by(&self, is_before: impl Fn(&Cut) -> bool) -> usize {
        let before = &self.cuts[..self.cuts.partition_point(is_before)];
        before.last().map_or(0, |cut| cut.removed)
    }
}

/// `text` without terminal colours and cursor movements. JSON stays valid.
pub fn without_colours(text: &str) -> Cow<'_, str> {
    match Uncoloured::of(text) {
        Some(plain) => plain.text.into(),
        None => text.into(),
    }
}

/// Only sequences that cannot carry words count. A window's title or a link stays, and is read like any other text.
fn sequence_length(text: &str, start: usize) -> Option<usize> {
    let (before, rest) = text.split_at(start);
    let introducer = if rest.as_bytes()[0] == ESCAPE {
        1
    } else if rest.starts_with(JSON_ESCAPE) && !before.ends_with('\\') {
        JSON_ESCAPE.len()
    } else {
        return None;
    };
    let body = &rest.as_bytes()[introducer..];
    // `tput sgr0` also selects the usual character set.
    if body.starts_with(b"(B") {
        return Some(introducer + 2);
    }
    let body = body.strip_prefix(b"[")?;
    let parameters = body
        .iter()
        .take(MAX_PARAMETER_BYTES)
        .take_while(|byte| matches!(byte, b'0'..=b'9' | b';' | b':' | b'?'))
        .count();
    let is_command = match body.get(parameters)? {
        b'm' | b'K' => true,
        // Without a number before it, the letter more likely starts a word.
        b'A'..=b'H' | b'J' | b'h' | b'l' => parameters > 0,
        _ => false,
    };
    is_command.then_some(introducer + 1 + parameters + 1)
}
