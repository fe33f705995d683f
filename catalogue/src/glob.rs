//! Patterns for names, in which `*` stands for any text and `?` for one character.

/// Whether `pattern` covers the whole of `name`.
pub(crate) fn matches(pattern: &str, name: &str) -> bool {
    let pattern: Vec<_> = pattern.chars().collect();
    let name: Vec<_> = name.chars().collect();
    let mut in_pattern = 0;
    let mut in_name = 0;
    // Both positions after the latest `*`. On a mismatch, that star takes one more character.
    let mut after_star = None;
    while in_name < name.len() {
        match pattern.get(in_pattern) {
            Some('*') => {
                in_pattern += 1;
                after_star = Some((in_pattern, in_name));
            }
            Some(&wanted) if wanted == '?' || wanted == name[in_name] => {
                in_pattern += 1;
                in_name += 1;
            }
            _ => {
                let Some((pattern_start, name_start)) = after_star else {
                    return false;
                };
                in_pattern = pattern_start;
                in_name = name_start + 1;
                after_star = Some((in_pattern, in_name));
            }
        }
    }
    pattern[in_pattern..].iter().all(|rest| *rest == '*')
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_pattern_covers_the_whole_name() {
        for (pattern, name) in [
            ("*", ".a"),
            ("*.gz", "a.gz.gz"),
            ("a.log.?", "a.log.1"),
            ("a*b*", "ab"),
            ("?", "é"),
        ] {
            assert!(matches(pattern, name), "{pattern} {name}");
        }
        for (pattern, name) in [
            ("*.gz", "a.gz.txt"),
            ("a.log", "a.log.1"),
            ("a?", "a"),
            ("b*", "ab"),
        ] {
            assert!(!matches(pattern, name), "{pattern} {name}");
        }
    }
}
