//! Takes secrets out of a text before it leaves. It errs towards masking, and no policy can switch it off.

use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;
use sysknife_base::text::is_hidden;
use sysknife_content::{Detector, Finding, Options, Tier, sanitized, scan};

/// How the names of secrets end, and how many words of the value are masked. To mask them all would let any order
/// hide from the judge behind `key:`.
const SECRET_NAMES: [(&str, usize); 3] = [
    ("passphrase mnemonic cookie", 24),
    (
        "password passwd pass pwd pw secret credential authorization",
        8,
    ),
    (
        "key apikey token auth pin passcode signature sig salt session sessionid dsn",
        2,
    ),
];

const MAX_BLOCK_LINES: usize = 24;

/// A name and what leads to its value: `NAME=`, `"name": `, `<name>`, `--name `, or a `value:` of its own.
static NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"--([\w-]+) +|<([\w.-]+)>|([\w.-]+)[\\"'\]]*(?:,?\s*[\\"']*\b[Vv]alue[\\"']*)?[ \t]*(?:=>|:=|[:=])[ \t]*"#,
    )
});
/// Where a value without quotes ends.
static VALUE_END: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"\n|</|[ &][\w.-]+=[^=\s]| --\w|, *\\?""#));
/// The scanner spares these if they are weak or look like examples.
static LOGIN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?:://[^\s/:@]*:([^\s/]+)@|\bBearer +(\S+)| (?:-u|--user) +[^\s:]+:(\S+))")
});
static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"\S+"));
static RUN: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\w+/-]{20,}=*"));
static UNBROKEN_RUN: LazyLock<Regex> = LazyLock::new(|| pattern(r"[A-Za-z0-9]{20,}"));

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

pub fn masked(text: &str) -> String {
    let text = &without_hidden_characters(text);
    let mut findings = scan(
        text,
        &Options {
            masks_contacts: true,
            ..Options::default()
        },
    );
    // What is encoded too deeply to follow may hold anything.
    findings.retain(|finding| {
        finding.detector == Detector::PersonalData
            || matches!(&*finding.rule, "encoded.personal-data" | "encoded.layers")
    });
    findings.extend(
        named_values(text)
            .chain(logins(text))
            .chain(random_runs(text))
            .map(secret),
    );
    findings.sort_by_key(|finding| finding.span[0]);
    sanitized(text, &findings)
}

/// They can split a secret so that it is not recognised, or spell one.
fn without_hidden_characters(text: &str) -> String {
    let shown = |character: char| match character {
        '\r' => None,
        '\n' | '\t' => Some(character),
        _ if character.is_whitespace() => Some(' '),
        _ => Some(character).filter(|character| !is_hidden(*character)),
    };
    text.chars().filter_map(shown).collect()
}

fn secret(span: Range<usize>) -> Finding {
    let (why, evidence) = Default::default();
    let span = [span.start, span.end];
    Finding {
        detector: Detector::PersonalData,
        tier: Tier::Patterns,
        rule: "secret".into(),
        score: 0,
        span,
        why,
        evidence,
    }
}

fn named_values(text: &str) -> impl Iterator<Item = Range<usize>> {
    // Found once, or a text that is all names would be searched again for each.
    let word_ends: Vec<_> = WORD.find_iter(text).map(|word| word.end()).collect();
    let is_between_cookies = |at: usize| text[..at].ends_with(';') && text[at..].starts_with(' ');
    let value_ends: Vec<_> = VALUE_END
        .find_iter(text)
        .map(|end| end.start())
        .filter(|at| !is_between_cookies(*at))
        .collect();
    NAME.captures_iter(text).filter_map(move |found| {
        let max_words = secret_words(found.iter().skip(1).flatten().next()?.as_str())?;
        let value = value_at(text, found.get(0)?.end(), &value_ends);
        let last_word_end =
            word_ends.get(word_ends.partition_point(|end| *end <= value.start) + max_words - 1);
        Some(value.start..value.end.min(*last_word_end.unwrap_or(&value.end)))
            .filter(|span| !span.is_empty())
    })
}

/// How many words to mask, if `name` is that of a secret. `apiKey` and `DB_PASS_2` are, and `monkey` is not.
fn secret_words(name: &str) -> Option<usize> {
    let mut spaced = String::new();
    for character in name.chars() {
        if character.is_ascii_uppercase()
            && spaced.ends_with(|last: char| last.is_ascii_lowercase())
        {
            spaced.push(' ');
        }
        spaced.push(character);
    }
    let spaced = spaced.to_ascii_lowercase();
    let has = |ending: &str| {
        let mut words = spaced.split(|character: char| !character.is_ascii_alphabetic());
        words.any(|word| {
            let mut forms = [word, word.strip_suffix('s').unwrap_or(word)].into_iter();
            // A short one also ends ordinary words, which in capitals are the rarer reading: ACCESSKEY, DBPASS.
            let may_be_joined = ending.len() > 4
                || !name.contains(|character: char| character.is_ascii_lowercase());
            forms.any(|form| form == ending || may_be_joined && form.ends_with(ending))
        })
    };
    SECRET_NAMES
        .iter()
        .find(|(endings, _)| endings.split(' ').any(has))
        .map(|entry| entry.1)
}

fn value_at(text: &str, start: usize, value_ends: &[usize]) -> Range<usize> {
    let rest = &text[start..];
    if let Some(quote) = ["\"\"\"", "'''", "\\\"", "\"", "'"]
        .into_iter()
        .find(|quote| rest.starts_with(quote))
    {
        let inside = &rest[quote.len()..];
        let end = inside
            .match_indices(quote)
            .map(|found| found.0)
            .find(|at| !inside[..*at].ends_with('\\'));
        return start + quote.len()..start + quote.len() + end.unwrap_or(inside.len());
    }
    let (line, below) = rest.split_once('\n').unwrap_or((rest, ""));
    // YAML and spread-out JSON put it on the lines below.
    if line
        .trim_matches([' ', '|', '>', '-', '+', '[', '{'])
        .is_empty()
        && below.starts_with([' ', '\t', '-'])
    {
        let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t', '-']).len();
        let depth = indent(below);
        let block = below
            .split_inclusive('\n')
            .take_while(|line| indent(line) >= depth)
            .take(MAX_BLOCK_LINES);
        let first = text.len() - below.len();
        return first + depth..first + block.map(str::len).sum::<usize>();
    }
    start
        ..*value_ends
            .get(value_ends.partition_point(|end| *end < start))
            .unwrap_or(&text.len())
}

fn logins(text: &str) -> impl Iterator<Item = Range<usize>> {
    LOGIN
        .captures_iter(text)
        .filter_map(|found| Some(found.iter().skip(1).flatten().next()?.range()))
}

fn random_runs(text: &str) -> impl Iterator<Item = Range<usize>> {
    let is_no_word =
        |run: &str| run.len() >= 32 || run.contains(|character: char| character.is_ascii_digit());
    let unbroken = UNBROKEN_RUN
        .find_iter(text)
        .filter(move |run| is_no_word(run.as_str()));
    RUN.find_iter(text)
        .filter(|run| is_jumbled(run.as_str()))
        .chain(unbroken)
        .map(|run| run.range())
}

/// Paths and names seldom change between letters and digits, or to a capital. Keys do at every second or third place.
fn is_jumbled(run: &str) -> bool {
    let is_change = |pair: &&[u8]| {
        pair.iter().all(u8::is_ascii_alphanumeric)
            && pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
            || pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase()
    };
    run.as_bytes().windows(2).filter(is_change).count() * 5 > run.len()
}
