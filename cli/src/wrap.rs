//! Fitting text into the columns of a terminal. The text has no colours yet, and no control character but tabs.

use unicode_width::UnicodeWidthChar;

/// Cuts `text` into rows of at most `columns`, between words where it can. The first row starts at column `first`, and
/// the others at `later`. No character is dropped, so the rows of a file's line add up to that line.
pub fn rows(text: &str, first: usize, later: usize, columns: usize) -> Vec<&str> {
    let mut rows = Vec::new();
    let mut start = 0;
    let mut end = 0;
    let mut column = first;
    for word in text.split_inclusive(' ') {
        // A word that no row can hold is cut where it stands.
        if advance(column, word) > columns && advance(later, word) <= columns && end > start {
            rows.push(&text[start..end]);
            start = end;
            column = later;
        }
        for character in word.chars() {
            if step(column, character) > columns && end > start {
                rows.push(&text[start..end]);
                start = end;
                column = later;
            }
            column = step(column, character);
            end += character.len_utf8();
        }
    }
    rows.push(&text[start..]);
    rows
}

/// `text` on one row of at most `columns`. It loses its middle, since the end of a path says as much as its start.
pub fn shortened(text: &str, columns: usize) -> String {
    let text = text.replace('\t', " ");
    if width(&text) <= columns {
        return text;
    }
    let room = columns.saturating_sub(1);
    let head: String = fitting(text.chars(), room - room / 3).collect();
    let tail: Vec<_> = fitting(text.chars().rev(), room / 3).collect();
    let tail: String = tail.iter().rev().collect();
    format!("{head}…{tail}")
}

/// The columns that `text` takes, from the margin.
pub fn width(text: &str) -> usize {
    advance(0, text)
}

fn fitting(characters: impl Iterator<Item = char>, columns: usize) -> impl Iterator<Item = char> {
    let mut column = 0;
    characters.take_while(move |character| {
        column = step(column, *character);
        column <= columns
    })
}

fn advance(column: usize, text: &str) -> usize {
    text.chars().fold(column, step)
}

fn step(column: usize, character: char) -> usize {
    if character == '\t' {
        column / 8 * 8 + 8
    } else {
        column + character.width().unwrap_or(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_end_between_words_and_add_up_to_the_text() {
        assert_eq!(
            rows("one two  three four", 0, 2, 10),
            ["one two  ", "three ", "four"]
        );
        assert_eq!(rows("a 0123456789xy", 0, 0, 10), ["a 01234567", "89xy"]);
        assert_eq!(rows("", 0, 0, 10), [""]);
    }

    #[test]
    fn wide_characters_and_tabs_cannot_push_a_row_past_the_edge() {
        assert_eq!(
            rows("日本語日本語日本語", 5, 5, 19),
            ["日本語日本語日", "本語"]
        );
        assert_eq!(rows("a\t\t\tb", 5, 5, 19), ["a\t\t", "\tb"]);
    }

    #[test]
    fn a_shortened_line_keeps_both_ends() {
        assert_eq!(shortened("path=/srv/www/shop/.env", 16), "path=/srv/…/.env");
        assert_eq!(shortened("日本語日本語", 8), "日本…語");
    }
}
