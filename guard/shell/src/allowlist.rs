//! Which commands the policy's allowlist covers.

use sysknife_base::wildcard;

use crate::Surroundings;
use crate::value::{Value, has_unknown};

/// If an entry covers the command, how many of its last words only a final `*` accounts for.
pub fn covering(words: &[Value], around: &Surroundings) -> Option<usize> {
    around
        .allowlist
        .iter()
        .filter_map(|entry| covers(&entry.replace(['"', '\''], ""), words, around.home))
        .min()
}

/// If an entry such as `npm publish*` covers the start of the command, how many words that is.
pub fn covered_start(words: &[Value], around: &Surroundings) -> Option<usize> {
    let start_of = |entry: &String| {
        let entry = entry.replace(['"', '\''], "");
        let start = words.get(..entry.split_whitespace().count())?;
        let is_covered = entry.ends_with('*')
            && start.len() < words.len()
            && covers(&entry, start, around.home).is_some();
        is_covered.then_some(start.len())
    };
    around.allowlist.iter().filter_map(start_of).max()
}

/// Word by word, so that `rm -rf build*` does not cover `rm -rf build ~`.
fn covers(entry: &str, words: &[Value], home: &str) -> Option<usize> {
    if entry
        .split_whitespace()
        .eq(words.iter().flat_map(|word| word.text.split(' ')))
        && !wildcard::is_in(entry)
    {
        return Some(0);
    }
    let mut patterns = entry.split_whitespace().peekable();
    let mut rest = words;
    while let Some(pattern) = patterns.next() {
        if pattern == "*" && patterns.peek().is_none() {
            return Some(rest.len());
        }
        let word = &rest.split_off_first()?.text;
        let pattern = pattern
            .strip_prefix('~')
            .map_or(pattern.into(), |rest| format!("{home}{rest}"));
        let can_leave = has_unknown(word) || word.split('/').any(|name| name == "..");
        if pattern != *word && (can_leave || !wildcard::matches(&pattern, word)) {
            return None;
        }
    }
    rest.is_empty().then_some(0)
}
