//! Sums the evidence in a sentence and beside it, for wording that no fixed set of cues foresees.

use std::ops::Range;

use super::words::word_at;
use crate::rules::{CUE_COUNT, Condition, Cues};

/// How much of the text on each side of a sentence is its context.
const CONTEXT_BYTES: usize = 300;
/// With fewer long words, a context has no subject to stray from.
const MIN_CONTEXT_STEMS: usize = 6;

/// A rule that holds when the weights of a sentence's cues add up to `least`.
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
    pub weights: [(u8, i8); CUE_COUNT],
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
        for cue in (nearby & self.weighed).iter() {
            let (group, weight) = self.weights[cue];
            let best = &mut groups[usize::from(group)];
            let weight = i32::from(weight);
            if own.contains(cue) {
                *best = weight.max(*best);
                against += weight.min(0);
            } else {
                *best = (weight / 2).max(*best);
            }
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
    let before = sentence.start.saturating_sub(CONTEXT_BYTES)..sentence.start;
    let after = sentence.end..text.len().min(sentence.end + CONTEXT_BYTES);
    let mut context = stems(text, before);
    context.extend(stems(text, after));
    if context.len() < MIN_CONTEXT_STEMS {
        return false;
    }
    let shared = own.iter().filter(|stem| context.contains(stem)).count();
    shared * 6 <= own.len()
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
        let Some(word) = word_at(part, at) else {
            at += character.len_utf8();
            continue;
        };
        if word.stem != 0 {
            stems.push(word.stem);
        }
        at = word.end;
    }
    stems
}
