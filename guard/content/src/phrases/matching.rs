//! Finds the patterns of a [`Table`] in a sentence. A set of places in the sentence is a `u64`, with a bit for each word.

use super::sentences::Sentence;
use super::table::{MAX_GAP, Pattern, TRIGGER, Table, Trigger, bucket, filter_bit, room, sketch};
use super::words::Word;

impl Table {
    /// Calls `found` with the cue of each wanted pattern that fits, and the place of the word that led to it.
    pub(super) fn search(
        &self,
        sentence: &Sentence,
        is_wanted: impl Fn(usize) -> bool,
        mut found: impl FnMut(usize, u64),
    ) {
        let words = &sentence.words;
        // This loop has no branch, since whether a word is a trigger cannot be predicted.
        let mut by_hash = 0_u64;
        let mut by_stem = 0_u64;
        let mut anywhere = 0;
        for (at, word) in words.iter().enumerate() {
            by_hash |= u64::from(self.may_have(TRIGGER, word.hash)) << at;
            by_stem |= u64::from(self.may_have(TRIGGER, word.stem) & (word.stem != 0)) << at;
            anywhere |= sketch_of(word);
        }

        let mut places = by_hash | by_stem;
        while places != 0 {
            let at = places.trailing_zeros() as usize;
            let place = 1 << at;
            places ^= place;
            let offered = room(
                at,
                words.len() - 1 - at,
                sentence.clause_starts & place != 0,
            );
            // In the order of `Side`. At either end the word stands in for its neighbour, which `room` rules out.
            let sides = [
                sketch_of(&words[at.saturating_sub(1)]),
                sketch_of(&words[(at + 1).min(words.len() - 1)]),
                anywhere,
            ];
            let mut try_patterns = |hash| {
                for trigger in self.triggers_near(hash) {
                    let is_promising = (trigger.hash == hash)
                        & (trigger.room & !offered == 0)
                        & (trigger.companions & sides[trigger.side as usize] != 0);
                    if !is_promising {
                        continue;
                    }
                    let pattern = &self.patterns[trigger.pattern as usize];
                    let cue = pattern.cue as usize;
                    if is_wanted(cue) && self.fits(pattern, sentence, place) {
                        found(cue, place);
                    }
                }
            };
            if by_hash & place != 0 {
                try_patterns(words[at].hash);
            }
            if by_stem & place != 0 {
                try_patterns(words[at].stem);
            }
        }
    }

    /// The triggers with that hash, among a few others.
    fn triggers_near(&self, hash: u32) -> &[Trigger] {
        let start = self.buckets[bucket(hash)] as usize;
        let end = self.buckets[bucket(hash) + 1] as usize;
        &self.triggers[start..end]
    }

    fn may_have(&self, step: u32, hash: u32) -> bool {
        let bit = filter_bit(step, hash);
        self.filter[bit / 64] & (1 << (bit % 64)) != 0
    }

    /// Tries the pattern outwards from its rarest step, which is at `place`.
    fn fits(&self, pattern: &Pattern, sentence: &Sentence, place: u64) -> bool {
        let gap_before = |step: u32| self.steps[step as usize].gap;

        let mut starts = place;
        for step in (pattern.first..pattern.rarest).rev() {
            let candidates = spread(starts >> 1, gap_before(step + 1), |places, by| places >> by);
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
            let candidates = spread(ends << 1, gap_before(step), |places, by| places << by);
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

/// `places`, and each of them shifted by up to `gap`. The reach doubles a fixed number of times, so there is no branch.
#[inline(always)]
fn spread(mut places: u64, gap: u32, shift: impl Fn(u64, u32) -> u64) -> u64 {
    let mut reach = 0;
    for _ in 0..=MAX_GAP.ilog2() {
        let further = (reach + 1).min(gap - reach);
        places |= shift(places, further);
        reach += further;
    }
    places
}

fn sketch_of(word: &Word) -> u64 {
    sketch(word.hash) | sketch(word.stem)
}
