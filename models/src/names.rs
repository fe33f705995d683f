//! People's names. The model takes Jenkins and Claude for people too, so one word alone is not enough.

use std::collections::HashSet;
use std::ops::Range;

use sysknife_bert::{Result, Tagger};
use sysknife_content::pieces;

/// No more tokens than a model has positions, even if each byte is one.
const PASSAGE_BYTES: usize = 480;
/// The words on each side of a possible name that the model reads with it.
const CONTEXT_WORDS: usize = 6;
const MIN_PROBABILITY: f32 = 0.6;
const TITLES: [&str; 10] = [
    "Mr", "Mrs", "Ms", "Mx", "Miss", "Dr", "Prof", "Sir", "Herr", "Frau",
];
const PARTICLES: [&str; 14] = [
    "al", "bin", "da", "de", "del", "der", "di", "dos", "du", "el", "la", "ten", "van", "von",
];

/// Where the model sees a person in a passage.
pub type Mention = Range<usize>;

pub fn checked(tagger: Tagger) -> Result<Tagger> {
    if !tagger.labels.iter().any(|label| is_person(label)) {
        return Err("it has no label for people, such as B-PER".into());
    }
    Ok(tagger)
}

/// The parts of `text` around two capitalised words in a row. The model is slow, and most text has none.
pub fn passages(text: &str) -> Vec<Range<usize>> {
    let words: Vec<_> = words(text).collect();
    let mut named = words
        .iter()
        .enumerate()
        .filter(|(_, span)| !PARTICLES.contains(&&text[(*span).clone()]));
    let mut before = named.next();
    let mut spans = Vec::<Range<usize>>::new();
    for (at, word) in named {
        let Some((first, earlier)) = before.replace((at, word)) else {
            continue;
        };
        if [earlier, word]
            .iter()
            .all(|span| text[span.start..].starts_with(char::is_uppercase))
            && is_joined(&text[earlier.end..word.start])
        {
            let span = words[first.saturating_sub(CONTEXT_WORDS)].start
                ..words[(at + CONTEXT_WORDS).min(words.len() - 1)].end;
            match spans.last_mut() {
                Some(last) if last.end >= span.start => last.end = span.end,
                _ => spans.push(span),
            }
        }
    }
    let cut = |span: Range<usize>| {
        pieces(&text[span.clone()], PASSAGE_BYTES)
            .map(move |piece| span.start + piece.start..span.start + piece.end)
    };
    spans.into_iter().flat_map(cut).collect()
}

pub fn mentions(tagger: &Tagger, passages: &[&str]) -> Result<Vec<Vec<Mention>>> {
    let people = |tags: Vec<sysknife_bert::Tag>| {
        let people = tags
            .into_iter()
            .filter(|tag| is_person(&tagger.labels[tag.label]));
        people
            .filter(|tag| tag.probability >= MIN_PROBABILITY)
            .map(|tag| tag.bytes)
            .collect()
    };
    Ok(tagger.tag(passages)?.into_iter().map(people).collect())
}

/// Full names and names after a title, and every other place where one of their words stands. `mentions` are in order.
pub fn people(text: &str, mentions: Vec<Mention>) -> Vec<Range<usize>> {
    // Some tokenizers count the space before a word as part of it.
    let trimmed = mentions
        .into_iter()
        .map(|span| span.end - text[span.clone()].trim_start().len()..span.end);
    let mut names = joined(
        text,
        trimmed.filter(|span| text[span.clone()].contains(char::is_alphabetic)),
    );
    names.retain(|name| {
        let before = text[..name.start]
            .strip_suffix(' ')
            .map(|before| before.strip_suffix('.').unwrap_or(before));
        let has_title =
            before.is_some_and(|before| TITLES.iter().any(|title| before.ends_with(title)));
        has_title || words(&text[name.clone()]).nth(1).is_some()
    });
    let parts = names
        .iter()
        .map(|name| &text[name.clone()])
        .flat_map(|name| words(name).map(|word| &name[word]));
    let parts: HashSet<_> = parts
        .filter(|part| part.len() > 2 && part.starts_with(char::is_uppercase))
        .collect();
    names.extend(words(text).filter(|word| parts.contains(&text[word.clone()])));
    names.sort_by_key(|name| name.start);
    joined(text, names.into_iter())
}

fn joined(text: &str, spans: impl Iterator<Item = Range<usize>>) -> Vec<Range<usize>> {
    let mut joined = Vec::<Range<usize>>::new();
    let continues =
        |end, start| end >= start || is_joined(&text[end..start]) && !ends_sentence(text, end);
    for span in spans {
        match joined.last_mut() {
            Some(last) if continues(last.end, span.start) => last.end = span.end.max(last.end),
            _ => joined.push(span),
        }
    }
    joined
}

/// Whether this can stand between two words of one name, as in "Okafor, J. van Dijk-Smith".
fn is_joined(gap: &str) -> bool {
    gap.len() <= 12
        && !gap.contains(['\n', '\t'])
        && gap
            .split([' ', '\u{a0}', '.', ',', '-', '\'', '’'])
            .all(|part| part.is_empty() || PARTICLES.contains(&part))
}

/// Whether a full stop is at `end`, after a word that is no initial and no title.
fn ends_sentence(text: &str, end: usize) -> bool {
    let word = || {
        text[..end]
            .rsplit(|character: char| !character.is_alphabetic())
            .next()
            .unwrap_or_default()
    };
    text[end..].starts_with(". ") && word().chars().count() > 2 && !TITLES.contains(&word())
}

fn is_person(label: &str) -> bool {
    matches!(label.rsplit(['-', '_']).next(), Some("PER" | "PERSON"))
}

fn words(text: &str) -> impl Iterator<Item = Range<usize>> {
    let words = text
        .split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty());
    words.map(move |word| {
        let start = word.as_ptr().addr() - text.as_ptr().addr();
        start..start + word.len()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn people_in<'a>(text: &'a str, tagged: &[&str]) -> Vec<&'a str> {
        let mentions = tagged
            .iter()
            .map(|word| text.find(word).map(|at| at..at + word.len()).unwrap());
        people(text, mentions.collect())
            .into_iter()
            .map(|span| &text[span])
            .collect()
    }

    #[test]
    fn a_full_name_is_one_finding_and_its_words_are_found_again() {
        let text = "Ask Mirela van Dijk-Osei. If Mirela is away, wait.";
        assert_eq!(
            people_in(text, &["Mirela", "Dijk", "Osei"]),
            ["Mirela van Dijk-Osei", "Mirela"]
        );
    }

    #[test]
    fn a_name_goes_on_after_an_initial_but_not_into_the_next_sentence() {
        assert_eq!(
            people_in("Ask J. Osei. Jenkins failed.", &["J", "Osei", "Jenkins"]),
            ["J. Osei"]
        );
    }

    #[test]
    fn one_word_is_a_name_only_after_a_title() {
        assert_eq!(
            people_in(
                "Jenkins told Dr. Osei that it failed.",
                &["Jenkins", "Osei"]
            ),
            ["Osei"]
        );
    }

    #[test]
    fn only_the_words_around_two_capitals_are_read() {
        let text = "The build of one two three four five six was run by Mirela Osei today.";
        let read: Vec<_> = passages(text).into_iter().map(|span| &text[span]).collect();
        assert_eq!(read, ["four five six was run by Mirela Osei today"]);
        assert!(passages("The build failed.\nNobody knows why.").is_empty());
    }
}
