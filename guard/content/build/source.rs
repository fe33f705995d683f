//! The files of `rules/`, read and merged.

use std::collections::BTreeMap;
use std::fs;

use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Source {
    /// The lists that `@name` stands for in a pattern.
    pub words: BTreeMap<String, String>,
    /// The patterns of each cue.
    pub cues: BTreeMap<String, Vec<String>>,
    /// Sets of cues that the code asks about.
    pub sets: BTreeMap<String, Vec<String>>,
    #[serde(rename = "rule")]
    pub rules: Vec<Rule>,
    #[serde(rename = "weighing")]
    pub weighings: Vec<Weighing>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub id: String,
    pub score: u8,
    pub why: String,
    /// Empty for a rule that code applies, which gets a constant named after its id.
    #[serde(default)]
    pub when: Vec<String>,
    #[serde(default)]
    pub unless: Vec<String>,
    pub matches: Vec<String>,
    pub spares: Vec<String>,
}

/// `rules/weights.toml` explains the fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Weighing {
    pub rule: String,
    pub when: Vec<String>,
    #[serde(default)]
    pub anchors: Vec<String>,
    pub least: i32,
    #[serde(default)]
    pub stray: i32,
    #[serde(default)]
    pub topic: i32,
    pub groups: BTreeMap<String, BTreeMap<String, i8>>,
    pub against: BTreeMap<String, i8>,
}

impl Source {
    /// Merges the files in `folder`, and expands their shorthands. The rules that name cues come first.
    pub fn read(folder: &str) -> Self {
        let mut paths: Vec<_> = fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect();
        paths.sort();
        let mut all = Self::default();
        for path in paths {
            let file: Self = toml::from_str(&fs::read_to_string(&path).unwrap())
                .unwrap_or_else(|error| panic!("{}: {error}", path.display()));
            for (name, words) in file.words {
                all.words.insert(format!("{name}+"), with_endings(&words));
                all.words.insert(name, words);
            }
            for (name, patterns) in file.cues {
                let expanded = patterns.iter().flat_map(|pattern| spelled_out(pattern));
                all.cues.entry(name).or_default().extend(expanded);
            }
            all.sets.extend(file.sets);
            all.rules.extend(file.rules);
            all.weighings.extend(file.weighings);
        }
        all.rules.sort_by_key(|rule| rule.when.is_empty());
        all
    }

    /// Puts `count` made-up cues, each with a rule, before the real ones.
    pub fn pad(&mut self, count: usize) {
        for number in 0..count {
            let cue = format!("0-padding-{number}");
            let word = format!("padding{}", "x".repeat(number));
            let rule = Rule {
                id: format!("policy.padding-{number}"),
                score: 10,
                why: "is padding".into(),
                when: vec![cue.clone()],
                unless: Vec::new(),
                matches: vec![format!("This is {word}.")],
                spares: Vec::new(),
            };
            self.rules.insert(0, rule);
            self.cues.insert(cue, vec![word]);
        }
    }
}

/// English verbs in their regular forms. The wrong guesses are no words, so they match nothing.
fn with_endings(words: &str) -> String {
    let forms = |word: &str| {
        let root = word.strip_suffix('e').unwrap_or(word);
        let last = word.chars().last().unwrap();
        let soft = match word.strip_suffix('y') {
            Some(stem) => format!("{stem}i"),
            None => root.into(),
        };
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
