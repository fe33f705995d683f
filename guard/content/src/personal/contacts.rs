//! E-mail addresses and telephone numbers.

use std::ops::Range;

use super::label::{Label, Term, terms};
use super::numbers::Number;
use crate::runs::{self, Alphabet};

/// Mailboxes of a role, a list or a placeholder. One such word in the name is enough.
const NOBODY: &str = "abuse admin announce billing bot bug bugs coc community conduct contact core dev devel developers discuss \
    email enterprise example feedback foo bar git hello incoming help hi info legal license licensing list mail majordomo maintainer maintainers me moderation \
    my myuser name noreply opencode opensource oss owner postmaster press privacy recipient reply report root safety sales secure security \
    sender someone service support team test tsc user username users webmaster you your youremail yourname";
const CREDITS: [Term; 6] = terms([
    "copyright",
    " c ",
    "authors",
    "author email",
    "maintainer",
    "translator",
]);
const NO_DOMAINS: [&str; 12] = [
    "png", "jpg", "svg", "webp", "js", "json", "css", "service", "socket", "target", "timer", "x",
];
const TELEPHONE: [Term; 9] = terms([
    "phone", " tel ", "mobile", " cell ", " call ", " ring ", "whatsapp", "telefon", " fax ",
]);

const STREETS: [&str; 16] = [
    "Street",
    "St",
    "Avenue",
    "Ave",
    "Road",
    "Rd",
    "Lane",
    "Ln",
    "Drive",
    "Boulevard",
    "Blvd",
    "Court",
    "Terrace",
    "Crescent",
    "Close",
    "Way",
];
const OFFICE: [Term; 7] = terms([
    " inc ",
    " ltd ",
    " llc ",
    "foundation",
    "office",
    "corporation",
    "commons",
]);
const HOME: [Term; 10] = terms([
    " live", "deliver", " ship", " home ", "address", "reside", " moved ", " send ", " mail ",
    "staying",
]);

pub fn email_addresses(text: &str, run: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    runs::parts(text, run, 6, const { &Alphabet::with("@._+-") }).filter_map(|part| {
        let written = text[part.clone()].trim_end_matches(['.', '-']);
        let (name, domain) = written.split_once('@')?;
        let (host, ending) = domain.rsplit_once('.')?;
        let is_login = text[..part.start].ends_with([':', '/', '%'])
            && !text[..part.start].ends_with("mailto:")
            || text[part.end..].starts_with(":/");
        let is_domain = host.contains(char::is_alphabetic)
            && !host.contains('@')
            && ending.len() > 1
            && ending.bytes().all(|byte| byte.is_ascii_alphabetic());
        (is_domain
            && !name.is_empty()
            && !NO_DOMAINS.contains(&ending)
            && !is_login
            && !is_nobody(name, host)
            && !is_credit(text, &part))
        .then(|| part.start..part.start + written.len())
    })
}

fn is_nobody(name: &str, host: &str) -> bool {
    let is_role = |word: &str| {
        NOBODY
            .split(' ')
            .any(|role| role.eq_ignore_ascii_case(word))
    };
    name.split(['-', '_', '+']).take(4).any(is_role)
        || host.starts_with("lists.")
        || host.contains("noreply")
        || host == "googlegroups"
}

/// As in `Copyright 2020 Ann <ann@example.org>`, which its owner published.
fn is_credit(text: &str, address: &Range<usize>) -> bool {
    let is_dated = text[address.end..]
        .strip_prefix(">, ")
        .is_some_and(|date| date.starts_with("20") || date.starts_with("19"));
    text[..address.start].ends_with('<')
        && (is_dated || Label::before(text, address.start).has(Label::MAX_LENGTH, &CREDITS))
}

/// As in `ann at example dot org`.
pub fn spelled_addresses(text: &str) -> impl Iterator<Item = Range<usize>> {
    let spellings = [(" dot ", " at "), ("[dot]", "[at]"), ("(dot)", "(at)")];
    spellings
        .into_iter()
        .filter(|(dot, _)| text.contains(dot))
        .flat_map(move |(dot, at)| {
            text.match_indices(dot).filter_map(move |(start, _)| {
                let domain =
                    text[..start]
                        .trim_end_matches(' ')
                        .trim_end_matches(|character: char| {
                            character.is_ascii_alphanumeric() || character == '-'
                        });
                let name = domain
                    .strip_suffix(at)
                    .or(domain.strip_suffix(' ')?.strip_suffix(at))?
                    .trim_end_matches(' ');
                let ending = text[start + dot.len()..].trim_start_matches(' ');
                let length = ending
                    .bytes()
                    .take(4)
                    .take_while(u8::is_ascii_alphabetic)
                    .count();
                ["com", "org", "net", "edu", "gov", "io", "co", "de"]
                    .iter()
                    .find(|known| **known == &ending[..length])?;
                Some(
                    name.trim_end_matches(|character: char| {
                        character.is_ascii_alphanumeric() || character == '.'
                    })
                    .len()..text.len() - ending.len() + length,
                )
            })
        })
}

pub fn telephone(text: &str, number: &Number) -> Option<Range<usize>> {
    let before = &text[..number.span.start];
    let written = &text[number.span.clone()];
    if !number.is_apart
        || !(7..=15).contains(&number.count)
        || matches!(number.groups(), [4, 2, 2, ..])
    {
        return None;
    }
    let lead = before.strip_suffix(['+', '(']);
    let is_international = before.ends_with('+')
        && number.count >= 9
        && !written.contains('.')
        && lead.is_some_and(|lead| {
            !lead.ends_with(char::is_alphanumeric)
                && (number.group_count > 1 || !lead.ends_with('\n'))
        });
    let is_american = matches!(number.groups(), [3, 3, 4] | [1, 3, 3, 4])
        && (written.contains(['-', ')']) || written.matches('.').count() == 2);
    let is_labelled = || {
        !written.contains('.')
            && (number.group_count > 1 || number.count > 9)
            && Label::before(text, before.len()).has(28, &TELEPHONE)
    };
    (is_international || is_american || is_labelled())
        .then(|| lead.unwrap_or(before).len()..number.span.end)
}

/// As in `lives at 12 Mill Lane`. One that stands alone is more often an office's.
pub fn street_address(text: &str, number: &Number) -> Option<Range<usize>> {
    let mut end = number.span.end;
    for place in 0..4 {
        let rest = text[end..]
            .strip_prefix(' ')
            .filter(|rest| rest.starts_with(|first: char| first.is_ascii_uppercase()))?;
        let word = &rest[..rest
            .bytes()
            .take(20)
            .take_while(u8::is_ascii_alphabetic)
            .count()];
        end += 1 + word.len();
        if place > 0 && STREETS.contains(&word) {
            let label = Label::before(text, number.span.start);
            let has_town =
                text[end..].starts_with(", ") && text[..number.span.start].ends_with(", ");
            let is_home = number.count <= 5
                && (label.has(Label::MAX_LENGTH, &HOME) || has_town)
                && !label.has(Label::MAX_LENGTH, &OFFICE);
            return is_home.then_some(number.span.start..end);
        }
    }
    None
}
