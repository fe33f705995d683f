//! Reading text line by line, and editing it so that the other lines keep their bytes.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};

/// What a new line of `text` ends with: whatever most of its lines do.
pub fn ending(text: &str) -> &'static str {
    if text.matches("\r\n").count() * 2 > text.matches('\n').count() {
        "\r\n"
    } else {
        "\n"
    }
}

/// `text` with `line` added at its end.
pub fn appended(text: &str, line: &str) -> String {
    let ending = ending(text);
    let gap = if text.is_empty() || text.ends_with('\n') {
        ""
    } else {
        ending
    };
    format!("{text}{gap}{line}{ending}")
}

/// All of `text`, cut after each line that is not continued by a backslash, or by a quoted value that has yet to close.
pub fn statements(text: &str) -> Vec<&str> {
    let mut statements = Vec::new();
    let mut rest = text;
    // Once a quote has been found never to close, looking for it again would take quadratic time.
    let mut unclosed = Vec::new();
    while !rest.is_empty() {
        let end_of_line = |from: usize| {
            rest[from..]
                .find('\n')
                .map_or(rest.len(), |at| from + at + 1)
        };
        let mut end = end_of_line(0);
        if !rest.trim_start_matches([' ', '\t']).starts_with(['#', ';']) {
            if let Some((at, quote)) =
                opening_quote(&rest[..end]).filter(|(_, quote)| !unclosed.contains(quote))
            {
                match quoted_length(&rest[at..], quote) {
                    Some(length) => end = end_of_line(at + length),
                    None => unclosed.push(quote),
                }
            }
            while end < rest.len() && is_continued(&rest[..end]) {
                end = end_of_line(end);
            }
        }
        statements.push(&rest[..end]);
        rest = &rest[end..];
    }
    statements
}

/// The quote with which the value after the first `=` begins, and where it is.
fn opening_quote(line: &str) -> Option<(usize, char)> {
    let value = line.split_once('=')?.1.trim_start();
    let quote = value
        .chars()
        .next()
        .filter(|first| ['"', '\''].contains(first))?;
    Some((line.len() - value.len(), quote))
}

/// How far the closing quote is from the start of `value`, which may also be in TOML's or Python's triple quotes.
fn quoted_length(value: &str, quote: char) -> Option<usize> {
    let triple = quote.to_string().repeat(3);
    match value.strip_prefix(&triple) {
        Some(inside) => Some(triple.len() + inside.find(&triple)?),
        None => Some(1 + closing_quote(&value[1..], quote)?),
    }
}

/// Where in `text` the `quote` is that ends a value. Only between double quotes does a backslash escape.
pub fn closing_quote(text: &str, quote: char) -> Option<usize> {
    let mut is_escaped = false;
    text.find(|character| {
        let closes = character == quote && !is_escaped;
        is_escaped = quote == '"' && character == '\\' && !is_escaped;
        closes
    })
}

fn is_continued(text: &str) -> bool {
    let line = text.strip_suffix('\n').unwrap_or(text);
    let line = line.strip_suffix('\r').unwrap_or(line);
    (line.len() - line.trim_end_matches('\\').len()) % 2 == 1
}

/// `lines` as a file. Those that `original` has keep the line ends that they have there.
pub fn joined(lines: impl IntoIterator<Item = impl AsRef<str>>, original: &str) -> String {
    let lines: Vec<_> = lines.into_iter().collect();
    let new: Vec<&str> = lines.iter().map(AsRef::as_ref).collect();
    let old: Vec<&str> = original.lines().collect();
    let old_with_ends: Vec<&str> = original.split_inclusive('\n').collect();
    let ending = ending(original);

    let mut text = String::with_capacity(original.len());
    let diff = TextDiff::configure()
        .timeout(Duration::from_secs(1))
        .diff_slices(&old, &new);
    for change in diff
        .iter_all_changes()
        .filter(|change| change.tag() != ChangeTag::Delete)
    {
        if !text.is_empty() && !text.ends_with('\n') {
            text.push_str(ending);
        }
        match change.old_index() {
            Some(index) => text.push_str(old_with_ends[index]),
            None => text.extend([change.value(), ending]),
        }
    }
    text
}

/// The lines that differ, each after a `-` or a `+`.
pub fn difference(old: &str, new: &str) -> String {
    let old: Vec<_> = old.split_terminator('\n').collect();
    let new: Vec<_> = new.split_terminator('\n').collect();
    TextDiff::configure()
        .timeout(Duration::from_secs(1))
        .diff_slices(&old, &new)
        .iter_all_changes()
        .filter(|change| change.tag() != ChangeTag::Equal)
        .map(|change| format!("{}{}\n", change.tag(), change.value()))
        .collect()
}

/// `text` with each run of white space made one blank, and none at its ends.
pub fn single_spaced(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The value on the first line of `text` that starts with `key` and `separator`.
pub fn setting<'a>(text: &'a str, key: &str, separator: char) -> Option<&'a str> {
    text.lines()
        .find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(separator)?.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_stay_keep_their_own_ends() {
        assert_eq!(joined(["a", "x", "c", "d"], "a\r\nb\nc\nd"), "a\r\nx\nc\nd");
        assert_eq!(joined(["a", "b", "c"], "a\r\nb"), "a\r\nb\r\nc\r\n");
    }
}
