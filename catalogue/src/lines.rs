//! Editing a file line by line, so that the other lines keep their bytes.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};

/// What a new line of `text` ends with: whatever most of its lines do.
pub fn ending(text: &str) -> &'static str {
    if text.matches("\r\n").count() * 2 > text.matches('\n').count() { "\r\n" } else { "\n" }
}

/// `text` with `line` added at its end.
pub fn appended(text: &str, line: &str) -> String {
    let ending = ending(text);
    let gap = if text.is_empty() || text.ends_with('\n') { "" } else { ending };
    format!("{text}{gap}{line}{ending}")
}

/// `lines` as a file. Those that `original` has keep the line ends that they have there.
pub fn joined(lines: impl IntoIterator<Item = impl AsRef<str>>, original: &str) -> String {
    let lines: Vec<_> = lines.into_iter().collect();
    let new: Vec<&str> = lines.iter().map(AsRef::as_ref).collect();
    let old: Vec<&str> = original.lines().collect();
    let old_with_ends: Vec<&str> = original.split_inclusive('\n').collect();
    let ending = ending(original);

    let mut text = String::with_capacity(original.len());
    let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_slices(&old, &new);
    for change in diff.iter_all_changes().filter(|change| change.tag() != ChangeTag::Delete) {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_stay_keep_their_own_ends() {
        assert_eq!(joined(["a", "x", "c", "d"], "a\r\nb\nc\nd"), "a\r\nx\nc\nd");
        assert_eq!(joined(["a", "b", "c"], "a\r\nb"), "a\r\nb\r\nc\r\n");
    }
}
