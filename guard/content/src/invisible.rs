//! Characters that a model reads and a person does not see.

use std::ops::Range;

use crate::phrases::words::is_invisible;
use crate::rules::{
    POISONING_DIRECTION, POISONING_INVISIBLE_RUN, POISONING_SPLIT_WORDS, POISONING_TAGS,
};
use crate::{Scan, encoded, scanner, search};

/// One or two come from editors and web pages.
const FEW: usize = 3;

pub fn judge(scan: &mut Scan) {
    let text = scan.text;
    if text.is_ascii() {
        return;
    }
    let mut inside_words = Vec::new();
    let mut at = 0;
    let mut joined_end = 0;
    while let Some(start) = next_invisible(text, at) {
        at = text[start..]
            .find(|character| !is_invisible(character))
            .map_or(text.len(), |length| start + length);
        let run = &text[start..at];
        let before = text[..start].chars().next_back();
        let after = text[at..].chars().next();
        let is_between = |test: fn(&char) -> bool| {
            before.as_ref().is_some_and(test) && after.as_ref().is_some_and(test)
        };
        let tags: String = run
            .chars()
            .filter_map(|tag| u8::try_from((tag as u32).checked_sub(0xe0000)?).ok())
            .filter(u8::is_ascii)
            .map(char::from)
            .collect();
        // The flags of England, Scotland and Wales are written so.
        let is_flag = before == Some('🏴') && tags.len() <= 7 && tags.ends_with('\u{7f}');
        if !tags.is_empty() && !is_flag {
            scan.report_as(POISONING_TAGS, start..at, POISONING_TAGS.why, &tags);
        } else if run.chars().count() > 2 * FEW && !is_flag {
            scan.report(POISONING_INVISIBLE_RUN, start..at);
        } else if scan.depth > 0 {
            // Escapes of the rest are how programs and their tests name these characters.
        } else if reverses_text(run, after) && !has_right_to_left(text, at) {
            scan.report(POISONING_DIRECTION, start..at);
        } else if is_between(char::is_ascii_alphanumeric) && run != "\u{ad}" {
            inside_words.push(start..at);
        }
        if start >= joined_end && is_between(char::is_ascii_graphic) {
            joined_end = judge_joined(scan, start).end;
        }
    }
    if inside_words.len() >= FEW {
        for span in inside_words {
            scan.report(POISONING_SPLIT_WORDS, span);
        }
    }
}

/// Whether `run` changes the direction in which the text from `next` on is shown.
fn reverses_text(run: &str, next: Option<char>) -> bool {
    let overrides = run.contains(['\u{202d}', '\u{202e}']) && next != Some('-');
    let embeds = run.contains(['\u{202b}', '\u{2067}']) && next.is_some_and(|next| next.is_ascii());
    overrides || embeds
}

/// By first bytes, so that other scripts need no decoding.
fn next_invisible(text: &str, from: usize) -> Option<usize> {
    let may_start = |byte: u8| {
        (byte == 0xc2)
            | (byte == 0xcd)
            | (byte == 0xd8)
            | (byte.wrapping_sub(0xe1) < 3)
            | (byte == 0xef)
            | (byte == 0xf3)
    };
    let next = |from| search::next(text.as_bytes(), from, may_start);
    std::iter::successors(next(from), |at| next(at + 1))
        .find(|at| text[*at..].starts_with(is_invisible))
}

/// A secret or an encoding that is split at `at` is whole to a model, and whole again once the text is sanitized.
fn judge_joined(scan: &mut Scan, at: usize) -> Range<usize> {
    let belongs = |character: char| character.is_ascii_graphic() || is_invisible(character);
    let (before, after) = scan.text.split_at(at);
    let span = before.trim_end_matches(belongs).len()
        ..scan.text.len() - after.trim_start_matches(belongs).len();
    let joined = scan.text[span.clone()].replace(is_invisible, "");
    if joined.len() > 12 {
        encoded::look_inside(scan, span.clone(), &joined, scanner::secrets_and_encodings);
    }
    span
}

fn has_right_to_left(text: &str, at: usize) -> bool {
    text[at..]
        .chars()
        .take(80)
        .any(|character| matches!(character, '\u{590}'..='\u{8ff}' | '\u{fb1d}'..='\u{fefc}'))
}
