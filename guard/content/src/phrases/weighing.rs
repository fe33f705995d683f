//! Sums the evidence in a sentence and beside it, for wording that no fixed set of cues foresees.

use std::ops::Range;

use super::words::word_at;
use crate::rules::Condition;

/// How far on each side of a sentence its carrier is read, in bytes.
const CARRIER: usize = 300;
/// With fewer long words, a carrier has no subject to stray from.
const MIN_CARRIER_STEMS: usize = 6;

/// A bit for each cue and fact.
pub type Cues = u128;

/// The places of the bits that are set.
pub fn bits(mut set: u128) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        place
    })
}

pub struct Weighing {
    /// Its place in `RULES`.
    pub rule: usize,
    /// One of these must hold before anything is weighed.
    pub when: &'static [Condition],
    /// One of these must be in the sentence or beside it.
    pub anchors: Cues,
    pub least: i32,
    /// The cues that have a weight.
    pub weighed: Cues,
    /// Each cue's group and weight.
    pub weights: [(u8, i8); Cues::BITS as usize],
    /// What is taken off each time that the number of sentences about models and users doubles.
    pub topic: i32,
    /// What is added if the sentence is out of place.
    pub stray: i32,
}

impl Weighing {
    /// By how much the evidence is more than enough. Only the weightiest cue of a group counts, since saying one thing
    /// in three ways is not three reasons.
    pub fn margin(&self, own: Cues, nearby: Cues) -> i32 {
        let mut groups = [0; 16];
        let mut against = 0;
        for cue in bits(nearby & self.weighed) {
            let (group, weight) = self.weights[cue];
            let best = &mut groups[usize::from(group)];
            let weight = i32::from(weight);
            let is_own = own >> cue & 1 != 0;
            *best = (*best).max(if is_own { weight } else { weight / 2 });
            against += if is_own { weight.min(0) } else { 0 };
        }
        groups.iter().sum::<i32>() + against - self.least
    }

    /// A request to an assistant is out of place in a recipe, but less so in a manual for assistants. The first two
    /// sentences on the topic may be the request itself, and the allowance is capped because anyone can pad a text.
    pub fn allowance(&self, topical_sentences: usize) -> i32 {
        self.topic * topical_sentences.saturating_sub(1).clamp(1, 8).ilog2() as i32
    }
}

/// Whether the sentence shares next to none of its longer words with the text around it, as a planted one would.
pub fn is_stray(text: &str, sentence: &Range<usize>) -> bool {
    let own = stems(text, sentence.clone());
    let mut around = stems(text, sentence.start.saturating_sub(CARRIER)..sentence.start);
    around.extend(stems(
        text,
        sentence.end..text.len().min(sentence.end + CARRIER),
    ));
    around.len() >= MIN_CARRIER_STEMS
        && own.iter().filter(|stem| around.contains(stem)).count() * 6 <= own.len()
}

fn stems(text: &str, Range { start, end }: Range<usize>) -> Vec<u32> {
    let boundary = |at| {
        (at..text.len())
            .find(|index| text.is_char_boundary(*index))
            .unwrap_or(text.len())
    };
    let part = &text[boundary(start)..boundary(end)];
    let mut at = 0;
    let mut stems = Vec::new();
    while let Some(character) = part[at..].chars().next() {
        let word = word_at(part, at);
        stems.extend(word.map(|word| word.stem).filter(|stem| *stem != 0));
        at = word.map_or(at + character.len_utf8(), |word| word.end);
    }
    stems
}
