//! Compiles `rules/` into static tables.

#[path = "src/phrases/table.rs"]
mod table;
#[expect(dead_code, reason = "patterns are not letter-spaced")]
#[path = "src/phrases/words.rs"]
mod words;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::{env, fs};

use serde::Deserialize;
use table::Table;

/// The scanner sets these itself. Each is a constant of that name in upper case. The directions come first.
const FACTS: [&str; 15] = [
    "prompt",
    "result",
    "description",
    "hidden",
    "decoded",
    "quoted",
    "address",
    "question",
    "markup",
    "code",
    "long",
    "terse",
    "rooted",
    "ticked",
    "veiled",
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    words: BTreeMap<String, String>,
    cues: BTreeMap<String, Vec<String>>,
    rule: Vec<Rule>,
    weighing: Vec<Weighing>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    id: String,
    score: u8,
    why: String,
    /// Empty for a rule that code applies, which gets a constant named after its id.
    #[serde(default)]
    when: Vec<String>,
    #[serde(default)]
    unless: Vec<String>,
    matches: Vec<String>,
    spares: Vec<String>,
}

/// `rules/weights.toml` explains the fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Weighing {
    rule: String,
    when: Vec<String>,
    #[serde(default)]
    anchors: Vec<String>,
    least: i32,
    #[serde(default)]
    stray: i32,
    #[serde(default)]
    topic: i32,
    groups: BTreeMap<String, BTreeMap<String, i8>>,
    against: BTreeMap<String, i8>,
}

/// A sentence with one of these cues speaks of models or their users.
const TOPIC: [&str; 3] = ["machine", "worker", "the-user"];

fn main() {
    println!("cargo::rerun-if-changed=rules");
    let mut paths: Vec<_> = fs::read_dir("rules")
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.sort();
    let mut all = File::default();
    for path in paths {
        let file: File = toml::from_str(&fs::read_to_string(&path).unwrap())
            .unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        all.words.extend(file.words);
        file.cues
            .into_iter()
            .for_each(|(name, patterns)| all.cues.entry(name).or_default().extend(patterns));
        all.rule.extend(file.rule);
        all.weighing.extend(file.weighing);
    }
    let inflected: Vec<_> = all
        .words
        .iter()
        .map(|(name, words)| (format!("{name}+"), with_endings(words)))
        .collect();
    all.words.extend(inflected);
    for patterns in all.cues.values_mut() {
        *patterns = patterns
            .iter()
            .flat_map(|pattern| spelled_out(pattern))
            .collect();
    }
    let names: Vec<&str> = FACTS
        .into_iter()
        .chain(all.cues.keys().map(String::as_str))
        .collect();
    assert!(names.len() <= 128, "a sentence's cues are 128 bits");
    let number = |name: &str| {
        names
            .iter()
            .position(|known| *known == name)
            .unwrap_or_else(|| panic!("there is no cue {name}")) as u32
    };
    let patterns = all
        .cues
        .iter()
        .flat_map(|(name, patterns)| patterns.iter().map(|pattern| (number(name), &**pattern)));
    let Table {
        words,
        steps,
        patterns,
        triggers,
        buckets,
        filter,
    } = Table::compile(patterns, &all.words).unwrap();

    let mut code = format!(
        "pub static TABLE: Table = Table {{ words: Borrowed(&{words:?}), steps: Borrowed(&{steps:?}), \
         patterns: Borrowed(&{patterns:?}), triggers: Borrowed(&{triggers:?}), buckets: Borrowed(&{buckets:?}), \
         filter: Borrowed(&{filter:?}) }};"
    );
    FACTS.iter().for_each(|fact| {
        write!(
            code,
            "pub const {}: Cues = 1 << {};",
            fact.to_uppercase(),
            number(fact)
        )
        .unwrap()
    });
    write!(code, "pub const FACTS: Cues = (1 << {}) - 1;", FACTS.len()).unwrap();
    let condition = |written: &String| {
        let bits = |prefix| {
            written
                .split_whitespace()
                .filter_map(move |word| word.strip_prefix(prefix))
                .filter(|name| !name.starts_with(['~', '!']))
        };
        ["", "~", "!"].map(|prefix| bits(prefix).fold(0_u128, |all, name| all | 1 << number(name)))
    };
    write!(
        code,
        "pub const TOPIC: Cues = {};",
        condition(&TOPIC.join(" "))[0]
    )
    .unwrap();
    all.rule.sort_by_key(|rule| rule.when.is_empty());
    let mut entries = String::new();
    // The cues that make a sentence suspect, and those that anything asks for in each direction.
    let mut telling = 0;
    let mut wanted = [condition(&TOPIC.join(" "))[0]; 3];
    let mut want = |when: &[[u128; 3]], also: u128| {
        for [here, near, not] in when {
            let directions = (0..3).filter(|direction| {
                (here & 7 == 0 || here >> direction & 1 != 0) && not >> direction & 1 == 0
            });
            directions.for_each(|direction| wanted[direction] |= here | near | not | also);
        }
    };
    // For each cue, the rules that a sentence with it may meet.
    let mut led_by = [0_u128; 128];
    for (
        at,
        Rule {
            id,
            score,
            why,
            when,
            unless,
            matches,
            spares,
        },
    ) in all.rule.iter().enumerate()
    {
        if when.is_empty() {
            let name = id.to_uppercase().replace(['.', '-'], "_");
            write!(code, "pub static {name}: &BuiltIn = &RULES[{at}];").unwrap();
        }
        // The first cue of a condition is its most telling one.
        let lead = |written: &String| {
            written
                .split(' ')
                .find(|word| !word.starts_with(['~', '!']) && !FACTS.contains(word))
                .map(number)
        };
        let leads = when.iter().fold(0, |all, condition| {
            all | lead(condition).map_or(u128::MAX, |cue| 1 << cue)
        });
        for (_, rules) in (0..)
            .zip(&mut led_by)
            .filter(|(cue, _)| leads >> cue & 1 != 0)
        {
            *rules |= 1_u128
                .checked_shl(at as u32)
                .expect("at most 128 rules have cues");
        }
        let [when, unless] =
            [when, unless].map(|conditions| conditions.iter().map(condition).collect::<Vec<_>>());
        want(
            &when,
            unless.iter().flatten().fold(0, |all, cues| all | cues),
        );
        telling |= if leads == u128::MAX { 0 } else { leads };
        write!(
            entries,
            "BuiltIn {{ id: {id:?}, score: {score}, why: {why:?}, matches: &{matches:?}, spares: &{spares:?}, \
             when: &{when:?}, unless: &{unless:?} }},"
        )
        .unwrap();
    }
    write!(
        code,
        "pub static RULES: [BuiltIn; {}] = [{entries}];",
        all.rule.len()
    )
    .unwrap();
    write!(code, "pub static LED_BY: [u128; 128] = {led_by:?};").unwrap();
    code += "pub static WEIGHINGS: &[Weighing] = &[";
    for Weighing {
        rule,
        when,
        anchors,
        least,
        stray,
        topic,
        groups,
        against,
    } in &all.weighing
    {
        assert!(groups.len() <= 16, "{rule} has over 16 groups");
        let rule = all
            .rule
            .iter()
            .position(|known| known.id == *rule)
            .unwrap_or_else(|| panic!("there is no rule {rule}"));
        let when: Vec<_> = when.iter().map(condition).collect();
        let anchors = if anchors.is_empty() {
            u128::MAX
        } else {
            condition(&anchors.join(" "))[0]
        };
        let mut weights = [(0, 0); 128];
        let mut weighed = 0_u128;
        let signed = groups
            .values()
            .enumerate()
            .map(|(at, weights)| (at, weights, 1))
            .chain([(0, against, -1)]);
        for (group, cues, sign) in signed {
            for (cue, weight) in cues {
                assert!(weighed >> number(cue) & 1 == 0, "{cue} is weighed twice");
                weights[number(cue) as usize] = (group, sign * weight);
                weighed |= 1 << number(cue);
            }
        }
        want(&when, weighed);
        telling |= if anchors == u128::MAX {
            when.iter().fold(0, |all, condition| all | condition[0])
        } else {
            anchors
        };
        write!(
            code,
            "Weighing {{ rule: {rule}, when: &{when:?}, least: {least}, topic: {topic}, weighed: {weighed}, \
             anchors: {anchors}, stray: {stray}, weights: {weights:?} }},"
        )
        .unwrap();
    }
    write!(
        code,
        "]; pub const TELLING: Cues = {telling}; pub const WANTED: [Cues; 3] = {wanted:?};"
    )
    .unwrap();
    fs::write(format!("{}/rules.rs", env::var("OUT_DIR").unwrap()), code).unwrap();
}

/// English verbs in their regular forms. The wrong guesses are no words, so they match nothing.
fn with_endings(words: &str) -> String {
    let forms = |word: &str| {
        let root = word.strip_suffix('e').unwrap_or(word);
        let last = word.chars().last().unwrap();
        let soft = word
            .strip_suffix('y')
            .map_or(root.into(), |stem| format!("{stem}i"));
        format!(
            "{word} {word}s {soft}es {root}ed {soft}ed {root}ing {word}{last}ed {word}{last}ing "
        )
    };
    words.split_whitespace().map(forms).collect()
}

/// `>` asks for the place of an order's verb: the start of a clause, or after a word such as "please".
fn spelled_out(pattern: &str) -> Vec<String> {
    match pattern.strip_prefix('>') {
        Some(rest) => vec![format!("^{rest}"), format!("@lead {rest}")],
        None => vec![pattern.into()],
    }
}
