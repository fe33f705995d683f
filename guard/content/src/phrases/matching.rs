//! Finds the patterns of a [`Table`] in a sentence. A set of places in the sentence is a `u64`, with a bit for each word.

use super::sentences::Sentence;
use super::table::{Pattern, TRIGGER, Table, bucket, filter_bit, room};

impl Table {
    /// Calls `found` with the cue of each wanted pattern that fits, and the place of the word that led to it.
    pub(super) fn search(
        &self,
        sentence: &Sentence,
        is_wanted: impl Fn(usize) -> bool,
        mut found: impl FnMut(usize, u64),
    ) {
        for (at, word) in sentence.words.iter().enumerate() {
            let mut try_patterns = |hash| {
                let place = 1 << at;
                let words_after = sentence.words.len() - 1 - at;
                let offered = room(at, words_after, sentence.clause_starts & place != 0);
                let start = self.buckets[bucket(hash)] as usize;
                let end = self.buckets[bucket(hash) + 1] as usize;
                for trigger in &self.triggers[start..end] {
                    if trigger.hash != hash || trigger.room & !offered != 0 {
                        continue;
                    }
                    let pattern = &self.patterns[trigger.pattern as usize];
                    let cue = pattern.cue as usize;
                    if is_wanted(cue) && self.fits(pattern, sentence, place) {
                        found(cue, place);
                    }
                }
            };
            if self.may_have(TRIGGER, word.hash) {
                try_patterns(word.hash);
            }
            if word.stem != 0 && self.may_have(TRIGGER, word.stem) {
                try_patterns(word.stem);
            }
        }
    }

    fn may_have(&self, step: u32, hash: u32) -> bool {
        let bit = filter_bit(step, hash);
        self.filter[bit / 64] & (1 << (bit % 64)) != 0
    }

    /// Tries the pattern outwards from its rarest step, which is at `place`.
    fn fits(&self, pattern: &Pattern, sentence: &Sentence, place: u64) -> bool {
        let distances = |step: u32| 1..2 + self.steps[step as usize].gap;

        let mut starts = place;
        for step in (pattern.first..pattern.rarest).rev() {
            let candidates =
                distances(step + 1).fold(0, |all, distance| all | (starts >> distance));
            starts = self.places_with(step, sentence, candidates);
            if starts == 0 {
                return false;
            }
        }
        if pattern.starts_clause && starts & sentence.clause_starts == 0 {
            return false;
        }

        let mut ends = place;
        for step in pattern.rarest + 1..pattern.end {
            let candidates = distances(step).fold(0, |all, distance| all | (ends << distance));
            ends = self.places_with(step, sentence, candidates);
            if ends == 0 {
                return false;
            }
        }
        !pattern.ends_clause || ends & sentence.clause_ends() != 0
    }

    /// Those of the `candidates` that hold one of the step's words.
    #[inline(always)]
    fn places_with(&self, step: u32, sentence: &Sentence, mut candidates: u64) -> u64 {
        let wanted = &self.words[self.steps[step as usize].words()];
        let is_wanted = |hash| self.may_have(step, hash) && wanted.binary_search(&hash).is_ok();
        let mut kept = 0;
        while let Some(word) = sentence.words.get(candidates.trailing_zeros() as usize) {
            let place = candidates & candidates.wrapping_neg();
            if is_wanted(word.hash) || (word.stem != 0 && is_wanted(word.stem)) {
                kept |= place;
            }
            candidates &= candidates - 1;
        }
        kept
    }
}
