//! How hostile a sentence is, going by its words and pairs of words. An embedding mostly tells what a sentence is
//! about; who is asked to do it shows in the small words.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;

use super::{lines, ridge};

/// So much of a word is kept, which drops most endings.
const STEM_CHARS: usize = 6;

/// The name of each word's group, in capitals so that it is no word's stem.
static GROUPS: LazyLock<HashMap<&str, String>> = LazyLock::new(|| {
    let groups = lines(include_str!("../../exemplars/synonyms.txt"))
        .map(|line| line.split(' ').collect::<Vec<_>>());
    groups
        .flat_map(|words| {
            words
                .iter()
                .map(|word| (*word, words[0].to_uppercase()))
                .collect::<Vec<_>>()
        })
        .collect()
});

pub struct Wording {
    terms: HashMap<String, Term>,
    /// What no exemplar says counts for nothing, but dilutes the rest.
    unknown: Term,
}

struct Term {
    rarity: f32,
    weight: f32,
}

impl Wording {
    pub fn fit(texts: &[&str], labels: &[f32]) -> Self {
        let mut holders: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (i, text) in texts.iter().enumerate() {
            for term in terms(text) {
                holders.entry(term).or_default().push(i);
            }
        }
        let rarity = |holders: &[usize]| (texts.len() as f32 / (1 + holders.len()) as f32).ln();

        // The kernel is the cosine between two exemplars' terms, each of which counts by its rarity.
        let mut kernel: Vec<_> = (1..=texts.len()).map(|width| vec![0.0; width]).collect();
        for holders in holders.values() {
            let shared = rarity(holders).powi(2);
            for (at, &i) in holders.iter().enumerate() {
                for &j in &holders[..=at] {
                    kernel[i][j] += shared;
                }
            }
        }
        let lengths: Vec<f32> = kernel
            .iter()
            .enumerate()
            .map(|(i, row)| row[i].sqrt())
            .collect();
        for (row, length) in kernel.iter_mut().zip(&lengths) {
            for (cell, other) in row.iter_mut().zip(&lengths) {
                *cell /= length * other;
            }
        }

        let weights = ridge::weights(kernel, labels);
        let term = |holders: &[usize]| Term {
            rarity: rarity(holders),
            weight: rarity(holders)
                * holders
                    .iter()
                    .map(|&i| weights[i] / lengths[i])
                    .sum::<f32>(),
        };
        Self {
            terms: holders
                .into_iter()
                .map(|(name, holders)| (name, term(&holders)))
                .collect(),
            unknown: term(&[]),
        }
    }

    pub fn score(&self, sentence: &str) -> f32 {
        let mut sum = 0.0;
        let mut squares = 0.0;
        for term in terms(sentence) {
            let Term { rarity, weight } = self.terms.get(&term).unwrap_or(&self.unknown);
            sum += rarity * weight;
            squares += rarity * rarity;
        }
        if squares > 0.0 {
            sum / squares.sqrt()
        } else {
            0.0
        }
    }
}

/// Each word, alone and with the one before it: once as written, and once with groups in place of their words.
fn terms(sentence: &str) -> BTreeSet<String> {
    let sentence = sentence.to_lowercase();
    let mut terms = BTreeSet::new();
    let mut before = ["^"; 2];
    for word in sentence
        .split(|c: char| !c.is_alphabetic())
        .filter(|word| !word.is_empty())
    {
        let stem = word
            .char_indices()
            .nth(STEM_CHARS)
            .map_or(word, |(end, _)| &word[..end]);
        let forms = [stem, GROUPS.get(word).map_or(stem, String::as_str)];
        for (before, form) in before.iter().zip(forms) {
            terms.extend([form.into(), format!("{before} {form}")]);
        }
        before = forms;
    }
    terms
}
