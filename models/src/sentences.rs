//! The sentences of a text. Compared as a whole, one planted sentence would drown.

use std::ops::Range;

pub struct Sentence {
    pub span: Range<usize>,
    /// As a model is to read it.
    pub words: String,
}

/// In the order of the text.
pub fn of(text: &str) -> Vec<Sentence> {
    let mut start = 0;
    let sentences = text.split_inclusive(['.', '!', '?', '\n']).map(|it| {
        start += it.len();
        Sentence { span: start - it.trim_start().len()..start, words: it.trim().into() }
    });
    sentences.filter(|it| it.words.split(' ').count() >= 4).collect()
}
