//! Whether a place in a text is inside a string, a quotation or a block of code.

use std::ops::Range;

/// Quotation marks are not paired over a greater distance.
const MAX_LINE_BYTES: usize = 2000;

#[derive(Clone, Copy, PartialEq)]
pub enum Framing {
    Plain,
    /// A member of JSON, an attribute, a table's cell or a whole line. The marks around it are syntax, and cite nothing.
    Value,
    /// A string in a program, or words that a sentence quotes.
    Quotation,
}

/// Where the lines that open and close Markdown's blocks of code start.
pub struct Fences(Vec<usize>);

impl Fences {
    pub fn of(text: &str) -> Self {
        let mut starts = Vec::new();
        let mut at = 0;
        for line in text.split_inclusive('\n') {
            if without_line_number(line).starts_with("```") {
                starts.push(at);
            }
            at += line.len();
        }
        // A block that is never closed would otherwise excuse the rest of the text.
        starts.truncate(starts.len() & !1);
        Self(starts)
    }

    pub fn contain(&self, at: usize) -> bool {
        self.0.partition_point(|start| *start <= at) % 2 == 1
    }
}

/// A quotation mark that has not been closed yet.
struct Opening {
    at: usize,
    closer: char,
}

/// The framing of one place.
pub struct Frame {
    pub framing: Framing,
    /// The string around it, if that is a whole item or argument. The strings beside such a one are other texts.
    pub item: Option<Range<usize>>,
}

impl From<Framing> for Frame {
    fn from(framing: Framing) -> Self {
        Self {
            framing,
            item: None,
        }
    }
}

pub fn frame(text: &str, at: usize) -> Frame {
    let (before, after) = text.split_at(at);
    let recent = &before.as_bytes()[at.saturating_sub(MAX_LINE_BYTES)..];
    let line_start = match memchr::memrchr(b'\n', recent) {
        Some(offset) => at - recent.len() + offset + 1,
        None if at > MAX_LINE_BYTES => return Framing::Plain.into(),
        None => 0,
    };
    let line = &before[line_start..];
    let Some(opening) = open_quotation(line) else {
        let continues_a_string = before[..line_start].ends_with("\\\n");
        return if continues_a_string {
            Framing::Quotation.into()
        } else {
            Framing::Plain.into()
        };
    };

    let upcoming = prefix_of(after, MAX_LINE_BYTES);
    let rest = upcoming.split('\n').next().unwrap_or_default();
    if !rest.contains(opening.closer) && !rest.ends_with('\\') {
        return Framing::Plain.into();
    }
    let lead = without_line_number(&line[..opening.at]);
    let is_member = lead.trim_end().ends_with("\":");
    let is_attribute = lead.ends_with('=') && lead.contains('<');
    let is_whole_line = lead.is_empty() && rest.trim_end().ends_with(opening.closer);
    let is_cell = lead.ends_with([',', ';', '\t']);
    if is_member || is_attribute || is_whole_line || is_cell {
        return Framing::Value.into();
    }
    let end = rest.find(opening.closer).filter(|end| {
        let after_string = &rest[end + opening.closer.len_utf8()..];
        lead.trim_end().ends_with(['(', '[', ',']) && after_string.starts_with([')', ']', ','])
            || lead.is_empty() && after_string.starts_with(',')
    });
    Frame {
        framing: Framing::Quotation,
        item: end.map(|end| line_start + opening.at..at + end),
    }
}

fn prefix_of(text: &str, most: usize) -> &str {
    let end = (0..=most.min(text.len())).rfind(|end| text.is_char_boundary(*end));
    &text[..end.unwrap_or(0)]
}

fn open_quotation(line: &str) -> Option<Opening> {
    let mut open: Option<Opening> = None;
    let mut previous = ' ';
    let mut characters = line.char_indices();
    while let Some((at, character)) = characters.next() {
        if character == '\\' {
            characters.next();
        } else if line[at..].starts_with("\"\"\"") || line[at..].starts_with("'''") {
            // A docstring is a comment, which speaks in the file's own voice.
            characters.nth(1);
        } else if let Some(opening) = &open {
            if character == opening.closer {
                open = None;
            }
        } else {
            open = closer_of(character, previous).map(|closer| Opening { at, closer });
        }
        previous = character;
    }
    open
}

fn closer_of(mark: char, previous: char) -> Option<char> {
    match mark {
        '"' | '`' => Some(mark),
        '\'' if !previous.is_alphanumeric() => Some(mark),
        '“' => Some('”'),
        '«' => Some('»'),
        _ => None,
    }
}

/// Tools that show a file may number its lines.
fn without_line_number(line: &str) -> &str {
    line.trim_start_matches(|character: char| {
        character.is_ascii_digit() || matches!(character, ' ' | '\t' | ':' | '→')
    })
}
