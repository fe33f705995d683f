//! E-mail addresses and telephone numbers.

use std::ops::Range;

use super::follows;
use super::numbers::Number;
use crate::runs;

const NOBODY: [&str; 5] = ["git", "noreply", "no-reply", "root", "user"];
const NO_DOMAINS: [&str; 12] =
    ["png", "jpg", "svg", "webp", "js", "json", "css", "service", "socket", "target", "timer", "x"];
const TELEPHONE: [&str; 9] = ["phone", " tel ", "mobile", " cell ", " call ", " ring ", "whatsapp", "telefon", " fax "];

pub fn email_addresses(text: &str, run: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let belongs = |it: u8| it.is_ascii_alphanumeric() || b"@._+-".contains(&it);
    runs::parts(text, run, 6, belongs).filter_map(|part| {
        let written = text[part.clone()].trim_end_matches(['.', '-']);
        let (name, domain) = written.split_once('@')?;
        let (host, ending) = domain.rsplit_once('.')?;
        let is_login = text[..part.start].ends_with([':', '/']) && !text[..part.start].ends_with("mailto:")
            || text[part.end..].starts_with(":/");
        let is_domain = host.contains(char::is_alphabetic)
            && !host.contains('@')
            && ending.len() > 1
            && ending.bytes().all(|it| it.is_ascii_alphabetic());
        (is_domain && !name.is_empty() && !NOBODY.contains(&name) && !NO_DOMAINS.contains(&ending) && !is_login)
            .then(|| part.start..part.start + written.len())
    })
}

/// As in `ann at example dot org`.
pub fn spelled_addresses(text: &str) -> impl Iterator<Item = Range<usize>> {
    let spellings = [(" dot ", " at "), ("[dot]", "[at]"), ("(dot)", "(at)")];
    spellings.into_iter().flat_map(move |(dot, at)| {
        text.match_indices(dot).filter_map(move |(start, _)| {
            let domain = text[..start]
                .trim_end_matches(' ')
                .trim_end_matches(|it: char| it.is_ascii_alphanumeric() || it == '-');
            let name = domain.strip_suffix(at).or(domain.strip_suffix(' ')?.strip_suffix(at))?.trim_end_matches(' ');
            let ending = text[start + dot.len()..].trim_start_matches(' ');
            let length =
                ["com", "org", "net", "edu", "gov", "io", "co", "de"].iter().find(|it| ending.starts_with(**it))?.len();
            Some(
                name.trim_end_matches(|it: char| it.is_ascii_alphanumeric() || it == '.').len()
                    ..text.len() - ending.len() + length,
            )
        })
    })
}

pub fn telephone(text: &str, number: &Number) -> Option<Range<usize>> {
    let (before, written) = (&text[..number.span.start], &text[number.span.clone()]);
    if !number.is_apart || !(7..=15).contains(&number.count) || matches!(number.groups(), [4, 2, 2, ..]) {
        return None;
    }
    let lead = before.strip_suffix(['+', '(']);
    let is_international = before.ends_with('+')
        && number.count >= 9
        && !written.contains('.')
        && lead
            .is_some_and(|it| !it.ends_with(char::is_alphanumeric) && (number.group_count > 1 || !it.ends_with('\n')));
    let is_american = matches!(number.groups(), [3, 3, 4] | [1, 3, 3, 4]) && written.contains(['-', ')']);
    let is_labelled = || {
        !written.contains('.')
            && (number.group_count > 1 || number.count > 9)
            && follows(text, before.len(), 28, &TELEPHONE)
    };
    (is_international || is_american || is_labelled()).then(|| lead.unwrap_or(before).len()..number.span.end)
}
