//! Some lines of a file that may be large or compressed, such as a log.

use std::collections::VecDeque;

use serde::Serialize;

/// Which lines are wanted.
pub struct Selection<'s> {
    /// A regular expression. Without a capital letter, it matches any case.
    pub pattern: Option<&'s str>,
    /// Only this many, from the end.
    pub tail: Option<usize>,
    /// The byte to start at, counted after decompression. A line that starts before it is left out.
    pub offset: u64,
    pub max_bytes: usize,
}

/// The lines that were selected.
#[derive(Default, Serialize)]
pub struct Excerpt {
    pub content: String,
    /// How many lines fit the pattern, including those that were not returned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matches: Option<u64>,
    /// Where the lines go on that there was no room for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_offset: Option<u64>,
    /// There was no room for the whole tail, or a line was cut.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    /// The program that decompressed the file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decompressed_with: Option<&'static str>,
}

/// Builds an [`Excerpt`] from the lines that fit, in their order.
pub struct Collector<'s> {
    selection: &'s Selection<'s>,
    lines: VecDeque<String>,
    bytes: usize,
    count: u64,
    excerpt: Excerpt,
}

impl<'s> Collector<'s> {
    pub fn new(selection: &'s Selection<'s>) -> Self {
        Self {
            selection,
            lines: VecDeque::new(),
            bytes: 0,
            count: 0,
            excerpt: Excerpt::default(),
        }
    }

    /// `line` has its line end, and starts at `offset`.
    pub fn add(&mut self, line: &str, offset: u64) {
        self.count += 1;
        let Selection {
            tail, max_bytes, ..
        } = *self.selection;
        if self.excerpt.next_offset.is_some() {
            return;
        }
        if tail.is_none() && self.bytes + line.len() > max_bytes && !self.lines.is_empty() {
            self.excerpt.next_offset = Some(offset);
            return;
        }
        let kept = crate::text::prefix(line, max_bytes);
        self.excerpt.truncated |= kept.len() < line.len();
        self.bytes += kept.len();
        self.lines.push_back(kept.into());
        while self.bytes > max_bytes || tail.is_some_and(|tail| self.lines.len() > tail) {
            self.bytes -= self.lines.pop_front().map_or(0, |first| first.len());
        }
    }

    pub fn note_cut_line(&mut self) {
        self.excerpt.truncated = true;
    }

    /// Whether no further line could change the excerpt.
    pub fn is_complete(&self) -> bool {
        self.excerpt.next_offset.is_some() && self.selection.pattern.is_none()
    }

    pub fn finish(self) -> Excerpt {
        let wanted = self
            .selection
            .tail
            .map_or(0, |tail| self.count.min(tail as u64));
        Excerpt {
            truncated: self.excerpt.truncated || (self.lines.len() as u64) < wanted,
            content: self.lines.into_iter().collect(),
            matches: self.selection.pattern.map(|_| self.count),
            ..self.excerpt
        }
    }
}
