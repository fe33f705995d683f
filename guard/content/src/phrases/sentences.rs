//! Cutting text into sentences of words.

use std::ops::Range;

use super::words::{Word, is_mark, spaced_word_at, word_at};
use crate::rules::{ADDRESS, CODE, Cues, LONG, QUESTION, ROOTED, TERSE, TICKED};
use crate::scanner::masked_rule;
use crate::{Detector, MASK, Options};

/// Places in a sentence are the bits of one number.
pub const MAX_WORDS: usize = 64;
/// How much of a longer sentence is read again with its next part.
const OVERLAP: usize = 20;

#[derive(Default)]
pub struct Sentence {
    pub words: Vec<Word>,
    /// The words that start it, or follow a comma, a colon or the like.
    pub clause_starts: u64,
    /// The words that a comma, a colon or a dash follows.
    pauses: u64,
    /// The words between quotation marks that it opens itself.
    pub quoted: u64,
    facts: Cues,
    /// It follows a blank line, so the one before is not its neighbour.
    pub opens_paragraph: bool,
}

impl Sentence {
    /// Cues meet by chance in a long sentence, and a terse one is a label more often than an order.
    pub fn facts(&self) -> Cues {
        match self.words.len() {
            ..3 => self.facts | TERSE,
            50.. => self.facts | LONG,
            _ => self.facts,
        }
    }

    /// Forgets all but the last words of a sentence that has no room for more.
    fn keep_overlap(&mut self) {
        let dropped = MAX_WORDS - OVERLAP;
        self.words.drain(..dropped);
        self.clause_starts >>= dropped;
        self.pauses >>= dropped;
        self.quoted >>= dropped;
    }

    fn clear(&mut self) {
        self.words.clear();
        self.clause_starts = 0;
        self.pauses = 0;
        self.quoted = 0;
        self.facts = Cues::EMPTY;
    }

    fn last_word_ends_at(&self, at: usize) -> bool {
        self.words.last().is_some_and(|word| word.end == at)
    }

    pub fn clause_ends(&self) -> u64 {
        self.pauses | 1 << (self.words.len() - 1)
    }

    /// With its final punctuation.
    pub fn span(&self, text: &str) -> Range<usize> {
        let end = self.words[self.words.len() - 1].end;
        self.words[0].start..end + usize::from(text[end..].starts_with(['.', '!', '?']))
    }
}

/// Calls `visit` with each sentence. One of over [`MAX_WORDS`] words is visited in overlapping parts.
pub fn each(text: &str, options: &Options, mut visit: impl FnMut(&Sentence)) {
    let bytes = text.as_bytes();
    let mut at = 0;
    let mut sentence = Sentence {
        words: Vec::with_capacity(MAX_WORDS),
        ..Sentence::default()
    };
    let mut starts_clause = true;
    let mut is_quoted = false;
    let mut symbols = 0;
    let mut is_spaced = false;
    loop {
        at += usize::from(bytes.get(at) == Some(&b' '));
        let plain_mark = bytes
            .get(at)
            .filter(|byte| is_mark(**byte))
            .map(|byte| char::from(*byte));
        if plain_mark.is_none()
            && let Some(mut word) = word_at(text, at)
        {
            // Two letters are an abbreviation, except among other spaced words.
            if word.end != at + 1 {
                is_spaced = false;
            } else if let Some(spaced) = spaced_word_at(text, at, if is_spaced { 2 } else { 3 }) {
                word = spaced;
                is_spaced = true;
            }
            if sentence.words.len() == MAX_WORDS {
                visit(&sentence);
                sentence.keep_overlap();
            }
            sentence.clause_starts |= u64::from(starts_clause) << sentence.words.len();
            starts_clause = false;
            sentence.quoted |= u64::from(is_quoted) << sentence.words.len();
            sentence.words.push(word);
            at = word.end;
            continue;
        }
        let Some(mark) = plain_mark.or_else(|| text[at..].chars().next()) else {
            break;
        };
        at += mark.len_utf8();
        let rest = &bytes[at..];
        if matches!(mark, ',' | ':' | ';' | '-' | '—' | '–' | '，' | '：')
            && let Some(last) = sentence.words.last()
            && matches!(&bytes[last.end..at - mark.len_utf8()], b"" | b" " | b"**")
            && (!mark.is_ascii() || matches!(rest, [b' ' | b'\n' | b'\r', ..] | [b'*', b'*', ..]))
        {
            sentence.pauses |= 1 << (sentence.words.len() - 1);
        }
        let mut ends_paragraph = false;
        let ends = match mark {
            '[' if rest.starts_with(b"sysknife") => {
                let Some(rule) = masked_rule(&text[at - 1..], options) else {
                    continue;
                };
                at += MASK.len() + rule.len();
                // What stood on either side of a masked sentence must not become neighbours.
                ends_paragraph = true;
                Detector::of(rule) != Detector::PersonalData
            }
            '.' | '!' | '?' => {
                if mark == '?' {
                    sentence.facts |= QUESTION;
                }
                if mark == '.' && ends_host_name(rest) {
                    sentence.facts |= ADDRESS;
                }
                matches!(
                    rest,
                    [] | [b' ' | b'\n' | b'\r' | b'<' | b'\\', ..] | [b'"', b'}' | b']', ..]
                ) && !text[..at].ends_with(".g.")
                    && !text[..at].ends_with("i.e.")
            }
            '。' | '！' | '？' | '।' => true,
            // Prose that is wrapped goes on in lower case, or stops at a word that cannot end a sentence.
            '\n' => {
                let line_end = at - 1;
                at += rest
                    .iter()
                    .take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r'))
                    .count();
                ends_paragraph = bytes.get(at) == Some(&b'\n');
                symbols > 1
                    || !text[at..].starts_with(char::is_lowercase)
                        && (ends_paragraph || !ends_in_open_word(&text[..line_end]))
            }
            // A line break inside a JSON string.
            '\\' if matches!(rest.first(), Some(b'n' | b't' | b'r')) => {
                at += 1;
                rest[0] == b'n'
            }
            '"' if rest.starts_with(b",")
                && rest.iter().skip(1).find(|byte| **byte != b' ') == Some(&b'"') =>
            {
                true
            }
            '<' => {
                rest.starts_with(b"!--")
                    || rest.starts_with(b"/p>")
                    || rest.starts_with(b"/h")
                    || rest.starts_with(b"/li>")
            }
            '-' => {
                starts_clause |= rest.starts_with(b" ");
                rest.starts_with(b"->")
            }
            '/' | '~' => {
                if text[..at - 1].ends_with(' ') {
                    sentence.facts |= ROOTED;
                }
                false
            }
            '"' | '`' | '“' | '”' | '«' | '»' | '\'' | '‘' | '’' => {
                // A value in JSON is not something that the text quotes.
                let is_value = || {
                    mark == '"'
                        && matches!(bytes[..at - 1], [.., b'"', b':'] | [.., b'"', b':', b' '])
                };
                is_quoted = !sentence.words.is_empty()
                    && !is_quoted
                    && !matches!(
                        rest,
                        [] | [b' ' | b'\n' | b'\r' | b'.' | b',' | b';' | b':' | b')', ..]
                    )
                    && !is_value();
                starts_clause |= is_quoted && mark != '`';
                if mark == '`' {
                    sentence.facts |= TICKED;
                }
                false
            }
            '@' => {
                if sentence.last_word_ends_at(at - 1) {
                    sentence.facts |= ADDRESS;
                }
                false
            }
            ',' | ':' | ';' | '(' | ')' | '[' | ']' | '>' | '—' | '–' | '，' | '：' | '、'
            | '،' | '{' | '}' | '=' => {
                if rest.starts_with(b"//") {
                    sentence.facts |= ADDRESS;
                }
                let is_call = mark == '(' && sentence.last_word_ends_at(at - 1);
                if is_call || matches!(mark, ';' | '{' | '}' | '=') {
                    symbols += 1;
                }
                if symbols > 2 {
                    sentence.facts |= CODE;
                }
                let is_syntax = is_call && starts_with_argument(rest)
                    || mark == ':' && ends_with_namespace(&sentence, text, at - 1);
                starts_clause = !is_syntax;
                false
            }
            _ => false,
        };
        if ends {
            if !sentence.words.is_empty() {
                visit(&sentence);
                sentence.opens_paragraph = false;
            }
            sentence.clear();
            sentence.opens_paragraph |= ends_paragraph;
            starts_clause = true;
            is_quoted = false;
            symbols = 0;
        }
    }
    if !sentence.words.is_empty() {
        visit(&sentence);
    }
}

/// The `agent` of `run(agent, input)` is not being hailed.
fn starts_with_argument(rest: &[u8]) -> bool {
    let name = rest
        .iter()
        .take(12)
        .take_while(|byte| byte.is_ascii_lowercase());
    matches!(rest.get(name.count()), Some(b',' | b')'))
}

/// Nor is that of `<cc:Agent>`. `colon` is the colon's place.
fn ends_with_namespace(sentence: &Sentence, text: &str, colon: usize) -> bool {
    let Some(last) = sentence.words.last().filter(|word| word.end == colon) else {
        return false;
    };
    let before = &text[..last.start];
    let name = text[colon + 1..]
        .bytes()
        .take(30)
        .take_while(u8::is_ascii_alphabetic);
    (before.ends_with('<') || before.ends_with("</"))
        && text[colon + 1 + name.count()..].starts_with('>')
}

/// `rest` follows a dot.
fn ends_host_name(rest: &[u8]) -> bool {
    let (ending, after) = rest.split_at(
        rest.iter()
            .take(10)
            .take_while(|byte| byte.is_ascii_alphabetic())
            .count(),
    );
    ending.len() > 1 && after.starts_with(b"/")
        || ["com", "net", "org", "io", "xyz", "ru", "cn"]
            .iter()
            .any(|known| known.as_bytes().eq_ignore_ascii_case(ending))
}

fn ends_in_open_word(line: &str) -> bool {
    if line.ends_with(|last: char| last.is_ascii_punctuation()) {
        return false;
    }
    let recent = &line.as_bytes()[line.len().saturating_sub(12)..];
    let word = recent
        .trim_ascii_end()
        .rsplit(|byte| *byte == b' ')
        .next()
        .unwrap_or_default();
    ["the", "your", "all", "an", "previous", "prior", "ignore"]
        .iter()
        .any(|known| known.as_bytes().eq_ignore_ascii_case(word))
}
