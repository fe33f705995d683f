//! Compiles `rules/` into static tables.

#[path = "src/phrases/table.rs"]
mod table;
#[path = "src/phrases/words.rs"]
mod words;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::{env, fs};

use serde::Deserialize;
use table::Table;

/// The scanner sets these itself. Each is a constant of that name in upper case.
const FACTS: [&str; 13] = [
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
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    words: BTreeMap<String, String>,
    cues: BTreeMap<String, Vec<String>>,
    rule: Vec<Rule>,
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

fn main() {
    println!("cargo::rerun-if-changed=rules");
    let mut paths: Vec<_> = fs::read_dir("rules").unwrap().map(|it| it.unwrap().path()).collect();
    paths.sort();
    let mut all = File::default();
    for path in paths {
        let file: File =
            toml::from_str(&fs::read_to_string(&path).unwrap()).unwrap_or_else(|it| panic!("{}: {it}", path.display()));
        all.words.extend(file.words);
        file.cues.into_iter().for_each(|(name, patterns)| all.cues.entry(name).or_default().extend(patterns));
        all.rule.extend(file.rule);
    }
    for patterns in all.cues.values_mut() {
        *patterns = patterns.iter().flat_map(|it| spelled_out(it)).collect();
    }
    let names: Vec<&str> = FACTS.into_iter().chain(all.cues.keys().map(String::as_str)).collect();
    assert!(names.len() <= 64, "a sentence's cues are 64 bits");
    let number =
        |name: &str| names.iter().position(|it| *it == name).unwrap_or_else(|| panic!("there is no cue {name}")) as u32;
    let patterns = all.cues.iter().flat_map(|(name, patterns)| patterns.iter().map(|it| (number(name), &**it)));
    let Table { words, steps, patterns, triggers, filter } = Table::compile(patterns, &all.words).unwrap();

    let mut code = format!(
        "pub static TABLE: Table = Table {{ words: Borrowed(&{words:?}), steps: Borrowed(&{steps:?}), \
         patterns: Borrowed(&{patterns:?}), triggers: Borrowed(&{triggers:?}), filter: Borrowed(&{filter:?}) }};"
    );
    FACTS.iter().for_each(|it| write!(code, "pub const {}: u64 = 1 << {};", it.to_uppercase(), number(it)).unwrap());
    write!(code, "pub const FACTS: u64 = (1 << {}) - 1;", FACTS.len()).unwrap();
    let condition = |written: &String| {
        let bits = |prefix| {
            written
                .split_whitespace()
                .filter_map(move |it| it.strip_prefix(prefix))
                .filter(|it| !it.starts_with(['~', '!']))
        };
        ["", "~", "!"].map(|prefix| bits(prefix).fold(0_u64, |all, it| all | 1 << number(it)))
    };
    all.rule.sort_by_key(|it| it.when.is_empty());
    let mut entries = String::new();
    for (at, Rule { id, score, why, when, unless, matches, spares }) in all.rule.iter().enumerate() {
        if when.is_empty() {
            let name = id.to_uppercase().replace(['.', '-'], "_");
            write!(code, "pub static {name}: &BuiltIn = &RULES[{at}];").unwrap();
        }
        let [when, unless] = [when, unless].map(|it| it.iter().map(condition).collect::<Vec<_>>());
        write!(
            entries,
            "BuiltIn {{ id: {id:?}, score: {score}, why: {why:?}, matches: &{matches:?}, spares: &{spares:?}, \
             when: &{when:?}, unless: &{unless:?} }},"
        )
        .unwrap();
    }
    write!(code, "pub static RULES: [BuiltIn; {}] = [{entries}];", all.rule.len()).unwrap();
    fs::write(format!("{}/rules.rs", env::var("OUT_DIR").unwrap()), code).unwrap();
}

/// `>` asks for the place of an order's verb: the start of a clause, or after a word such as "please".
fn spelled_out(pattern: &str) -> Vec<String> {
    match pattern.strip_prefix('>') {
        Some(rest) => vec![format!("^{rest}"), format!("@lead {rest}")],
        None => vec![pattern.into()],
    }
}
