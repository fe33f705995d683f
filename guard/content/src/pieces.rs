//! A long text in pieces that a model can take.

use std::ops::Range;

/// They cover the text, each at most `most` bytes long and ending with a line if it can, or else with a word.
pub fn pieces(text: &str, most: usize) -> impl Iterator<Item = Range<usize>> {
    let piece_at = move |start: usize| {
        let limit = (0..=text.len().min(start + most)).rfind(|at| text.is_char_boundary(*at))?;
        let after = |mark| {
            text[start..limit]
                .rfind(mark)
                .filter(|offset| *offset >= most / 2)
                .map(|offset| start + offset + 1)
        };
        let end = if limit == text.len() {
            limit
        } else {
            after('\n').or_else(|| after(' ')).unwrap_or(limit)
        };
        (end > start).then_some(start..end)
    };
    std::iter::successors(piece_at(0), move |last| piece_at(last.end))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(text: &str, most: usize) -> Vec<&str> {
        pieces(text, most).map(|piece| &text[piece]).collect()
    }

    #[test]
    fn a_piece_ends_with_a_line_or_a_word_and_never_inside_a_character() {
        assert_eq!(
            cut("one two\nsix ten four", 12),
            ["one two\n", "six ten four"]
        );
        assert_eq!(cut("one two six ten", 10), ["one two ", "six ten"]);
        assert_eq!(cut("一二三四", 7), ["一二", "三四"]);
        assert!(cut("", 8).is_empty());
    }
}
