//! Shell wildcards over one word. Unlike in a path, `*` also matches a slash.

pub fn matches(pattern: &str, text: &str) -> bool {
    compare(pattern.as_bytes(), text.as_bytes(), |one, other| {
        one == other
    })
}

pub fn matches_any_case(pattern: &str, text: &str) -> bool {
    compare(pattern.as_bytes(), text.as_bytes(), |one, other| {
        one.eq_ignore_ascii_case(&other)
    })
}

pub fn is_in(text: &str) -> bool {
    text.bytes().any(|byte| byte == b'*' || byte == b'?')
        || text
            .split_once('[')
            .is_some_and(|(_, rest)| rest.contains(']'))
}

fn compare(pattern: &[u8], text: &[u8], same: impl Fn(u8, u8) -> bool) -> bool {
    let mut at = 0;
    let mut read = 0;
    let mut retry = None;
    while let Some(&byte) = text.get(read) {
        let length = match pattern.get(at) {
            Some(b'*') if at + 1 == pattern.len() => return true,
            Some(b'*') => {
                at += 1;
                retry = Some((at, read + 1));
                continue;
            }
            Some(b'?') => Some(1),
            Some(b'[') if pattern[at..].contains(&b']') => class(&pattern[at..], byte),
            Some(&wanted) => same(wanted, byte).then_some(1),
            None => None,
        };
        match (length, retry) {
            (Some(length), _) => (at, read) = (at + length, read + 1),
            (None, Some((star, from))) => (at, read, retry) = (star, from, Some((star, from + 1))),
            (None, None) => return false,
        }
    }
    pattern[at..].iter().all(|byte| *byte == b'*')
}

/// The length of the class that `pattern` starts with, if `byte` is in it.
fn class(pattern: &[u8], byte: u8) -> Option<usize> {
    let members = &pattern[1..pattern.iter().position(|byte| *byte == b']')?];
    let is_negated = matches!(members.first(), Some(b'!' | b'^'));
    let listed = &members[usize::from(is_negated)..];
    let is_member = listed.contains(&byte)
        || listed
            .windows(3)
            .any(|range| range[1] == b'-' && (range[0]..=range[2]).contains(&byte));
    (is_member != is_negated).then_some(members.len() + 2)
}
