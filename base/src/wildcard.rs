//! Wildcards over one word, such as a name or a command's argument.
//!
//! `*` stands for any text, slashes included, and braces, backslashes and a leading `!` mean only themselves. That sets
//! these patterns apart from the globs over paths in policies and tasks, which the `fast-glob` crate matches.

/// Whether `pattern` covers all of `text`. It has `*`, `?` for one character, and nothing else.
pub fn matches_simple(pattern: &str, text: &str) -> bool {
    let pattern: Vec<char> = pattern.chars().collect();
    let text: Vec<char> = text.chars().collect();
    compare(&pattern, &text, |rest, character| {
        (rest[0] == character).then_some(1)
    })
}

/// Whether a shell's `pattern` covers all of `text`. It has `*`, and for one byte `?` or a class such as `[!a-z]`.
pub fn matches(pattern: &str, text: &str) -> bool {
    matches_bytes(pattern, text, u8::eq)
}

/// Like [`matches()`], but an ASCII letter outside a class matches in either case.
pub fn matches_any_case(pattern: &str, text: &str) -> bool {
    matches_bytes(pattern, text, u8::eq_ignore_ascii_case)
}

/// Whether a shell would take `text` for a pattern.
pub fn is_in(text: &str) -> bool {
    text.bytes().any(|byte| byte == b'*' || byte == b'?')
        || text
            .split_once('[')
            .is_some_and(|(_, rest)| rest.contains(']'))
}

fn matches_bytes(pattern: &str, text: &str, is_same: impl Fn(&u8, &u8) -> bool) -> bool {
    compare(pattern.as_bytes(), text.as_bytes(), |rest, byte| {
        if rest[0] == b'['
            && let Some(end) = rest.iter().position(|byte| *byte == b']')
        {
            is_in_class(&rest[1..end], byte).then_some(end + 1)
        } else {
            is_same(&rest[0], &byte).then_some(1)
        }
    })
}

/// `class` is what stands between the brackets.
fn is_in_class(class: &[u8], byte: u8) -> bool {
    let is_negated = matches!(class.first(), Some(b'!' | b'^'));
    let listed = &class[usize::from(is_negated)..];
    let is_in_range = |range: &[u8]| range[1] == b'-' && (range[0]..=range[2]).contains(&byte);
    let is_listed = listed.contains(&byte) || listed.windows(3).any(is_in_range);
    is_listed != is_negated
}

/// Handles `*` and `?`. For anything else, `fit` gets the rest of the pattern and one unit of the text, and returns how
/// much of the pattern that unit uses up. Only the last `*` is ever retried, so the time is never exponential.
fn compare<Unit: Copy + PartialEq + From<u8>>(
    pattern: &[Unit],
    text: &[Unit],
    fit: impl Fn(&[Unit], Unit) -> Option<usize>,
) -> bool {
    let star = Unit::from(b'*');
    let mut in_pattern = 0;
    let mut in_text = 0;
    // The places in the pattern and the text that follow the last `*`.
    let mut after_star = None;
    while let Some(&unit) = text.get(in_text) {
        let used = match &pattern[in_pattern..] {
            [] => None,
            [last] if *last == star => return true,
            [next, ..] if *next == star => {
                in_pattern += 1;
                after_star = Some((in_pattern, in_text));
                continue;
            }
            [next, ..] if *next == Unit::from(b'?') => Some(1),
            rest => fit(rest, unit),
        };
        if let Some(length) = used {
            in_pattern += length;
            in_text += 1;
        } else if let Some((pattern_place, text_place)) = &mut after_star {
            // The `*` takes one more unit.
            *text_place += 1;
            in_pattern = *pattern_place;
            in_text = *text_place;
        } else {
            return false;
        }
    }
    pattern[in_pattern..].iter().all(|unit| *unit == star)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_the_whole_name() {
        for (pattern, name) in [
            ("*", ".a"),
            ("*.gz", "a.gz.gz"),
            ("a.log.?", "a.log.1"),
            ("a*b*", "ab"),
            ("?", "é"),
        ] {
            assert!(matches_simple(pattern, name), "{pattern} {name}");
        }
        for (pattern, name) in [
            ("*.gz", "a.gz.txt"),
            ("a.log", "a.log.1"),
            ("a?", "a"),
            ("b*", "ab"),
        ] {
            assert!(!matches_simple(pattern, name), "{pattern} {name}");
        }
    }

    #[test]
    fn only_a_shells_pattern_has_classes() {
        assert!(matches("[a-c][!0-9][*]", "bx*"));
        assert!(!matches("[!0-9]", "7"));
        assert!(matches("a[", "a["));
        assert!(!matches_simple("[ab]", "a"));
        assert!(matches_simple("[ab]", "[ab]"));
    }

    #[test]
    fn a_word_is_not_matched_as_a_path() {
        assert!(matches_any_case("prod*", "PROD/db"));
        assert!(!matches("prod*", "PROD/db"));
        assert!(matches(r"!{a,b}\", r"!{a,b}\"));
    }
}
