//! Patterns of words, as flat numbers. The built-in ones are compiled at build time, so a process pays nothing for them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use super::words::{NUMBER, STEM_LETTERS, stem_of, word_at};

pub const FILTER_BITS: usize = 1 << 18;
const BUCKETS: usize = 1 << 12;
/// Stands for a step in `filter_bit`.
pub const TRIGGER: u32 = u32::MAX;

pub const MAX_GAP: u32 = 30;
/// A pattern is looked at when its rarest step turns up, which these are not.
const COMMON: &str = "a an the this that these those it its is are was be been to of in on for with as at by from and or not no do \
    if when you your my me i we our they their all any every each other should must can will may use file files user users data \
    now new from then what how have has de la le el die der das di en e o que no so but just also first an get set new please after before more some one \
    only up out there here about into than which would could does request message";

#[derive(Clone, Debug, Default)]
pub struct Table {
    /// Each step's words, sorted.
    pub words: Cow<'static, [u32]>,
    pub steps: Cow<'static, [Step]>,
    pub patterns: Cow<'static, [Pattern]>,
    /// Sorted by hash.
    pub triggers: Cow<'static, [Trigger]>,
    /// Where the triggers of each `bucket` start.
    pub buckets: Cow<'static, [u32]>,
    /// A bit for each trigger and for each word of each step, which spares nearly every word a search.
    pub filter: Cow<'static, [u64]>,
}

/// One place in a pattern, which any of several words may fill.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// Its words are `start..end` in `Table::words`.
    pub start: u32,
    pub end: u32,
    /// How many words may come between it and the step before.
    pub gap: u32,
}

impl Step {
    pub fn words(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Pattern {
    /// Its steps are `first..end` in `Table::steps`.
    pub first: u32,
    pub end: u32,
    /// The step whose words trigger it.
    pub rarest: u32,
    pub cue: u32,
    pub starts_clause: bool,
    pub ends_clause: bool,
}

/// A word that makes a pattern worth trying.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Trigger {
    pub hash: u32,
    /// Its place in `Table::patterns`.
    pub pattern: u32,
    /// The [`room`] that the pattern needs around the word.
    pub room: u32,
    /// The [`sketch`] of the words of another step. One of them must stand at `side`.
    pub companions: u64,
    pub side: Side,
}

/// Where a word stands, seen from a trigger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    JustBefore,
    JustAfter,
    Anywhere,
}

/// One bit of 64 for a word. Two sets of words whose bits do not meet have no word in common.
pub fn sketch(hash: u32) -> u64 {
    1 << (hash % 64)
}

pub fn filter_bit(step: u32, hash: u32) -> usize {
    (hash.wrapping_add(step).wrapping_mul(0x9e37_79b1) >> (32 - FILTER_BITS.ilog2())) as usize
}

pub fn bucket(hash: u32) -> usize {
    (hash >> (32 - BUCKETS.ilog2())) as usize
}

/// A bit for each word before a place and after it, and one if it starts a clause. Comparing these is far cheaper than
/// trying a pattern, and dismisses most uses of a verb.
pub fn room(before: usize, after: usize, starts_clause: bool) -> u32 {
    let bits = |words: usize| (1 << words.min(8)) - 1;
    bits(before) << 9 | bits(after) << 1 | u32::from(starts_clause)
}

impl Table {
    /// `patterns` are each a cue and its notation. `lists` are what `@name` stands for.
    pub fn compile<'a>(
        patterns: impl IntoIterator<Item = (u32, &'a str)>,
        lists: &BTreeMap<String, String>,
    ) -> Result<Self, String> {
        let mut table = Self::default();
        let common: Vec<_> = COMMON
            .split(' ')
            .filter_map(|word| hash_of(word).ok())
            .collect();
        for (cue, written) in patterns {
            table
                .add(cue, written, lists, &common)
                .map_err(|cause| format!("`{written}`: {cause}"))?;
        }
        table.triggers.to_mut().sort_unstable();
        let mut filter = vec![0_u64; FILTER_BITS / 64];
        let mut set = |bit: usize| filter[bit / 64] |= 1 << (bit % 64);
        for (number, step) in (0..).zip(&*table.steps) {
            for hash in &table.words[step.words()] {
                set(filter_bit(number, *hash));
            }
        }
        for trigger in &*table.triggers {
            set(filter_bit(TRIGGER, trigger.hash));
        }
        let buckets = (0..=BUCKETS)
            .map(|at| {
                table
                    .triggers
                    .partition_point(|trigger| bucket(trigger.hash) < at) as u32
            })
            .collect();
        Ok(Self {
            filter: filter.into(),
            buckets,
            ..table
        })
    }

    fn add(
        &mut self,
        cue: u32,
        written: &str,
        lists: &BTreeMap<String, String>,
        common: &[u32],
    ) -> Result<(), String> {
        let first = self.steps.len() as u32;
        let mut gap = 0;
        // The cost and the number of each step.
        let mut costs = Vec::new();
        for step in written
            .trim_start_matches('^')
            .trim_end_matches('$')
            .split_whitespace()
        {
            if let Some(count) = step.strip_prefix("..") {
                gap = count
                    .parse()
                    .ok()
                    .filter(|gap| *gap <= MAX_GAP)
                    .ok_or("a gap is ..1 to ..30")?;
                continue;
            }
            let hashes = hashes_of(step, lists)?;
            let is_common = |hash: &u32| *hash == NUMBER || common.contains(hash);
            let cost: usize = hashes
                .iter()
                .map(|hash| if is_common(hash) { 100 } else { 1 })
                .sum();
            costs.push((cost, self.steps.len() as u32));
            let start = self.words.len() as u32;
            let end = start + hashes.len() as u32;
            self.steps.to_mut().push(Step { start, end, gap });
            self.words.to_mut().extend(hashes);
            gap = 0;
        }
        if gap > 0 {
            return Err("a gap must have a word after it".into());
        }
        let (_, rarest) = costs.into_iter().min().ok_or("it has no word")?;
        let end = self.steps.len() as u32;
        let starts_clause = written.starts_with('^');
        let ends_clause = written.ends_with('$');
        let steps_before = (rarest - first) as usize;
        let steps_after = (end - 1 - rarest) as usize;
        let room = room(
            steps_before,
            steps_after,
            steps_before == 0 && starts_clause,
        );
        let pattern = self.patterns.len() as u32;
        let (companions, side) = self.best_companions(first..end, rarest);
        for &hash in &self.words[self.steps[rarest as usize].words()] {
            self.triggers.to_mut().push(Trigger {
                hash,
                pattern,
                room,
                companions,
                side,
            });
        }
        self.patterns.to_mut().push(Pattern {
            first,
            end,
            rarest,
            cue,
            starts_clause,
            ends_clause,
        });
        Ok(())
    }

    /// The sketch of the step that rules out the most uses of the `rarest` one.
    fn best_companions(&self, steps: Range<u32>, rarest: u32) -> (u64, Side) {
        let has_gap = |step: u32| self.steps[step as usize].gap > 0;
        let companions = steps.filter(|step| *step != rarest).map(|step| {
            let words = &self.words[self.steps[step as usize].words()];
            let sketched = words.iter().fold(0, |all, hash| all | sketch(*hash));
            let side = if step + 1 == rarest && !has_gap(rarest) {
                Side::JustBefore
            } else if step == rarest + 1 && !has_gap(step) {
                Side::JustAfter
            } else {
                Side::Anywhere
            };
            (sketched, side)
        });
        // A whole sentence has about ten times the chances of one word.
        let chance = |(sketched, side): &(u64, Side)| match side {
            Side::Anywhere => 10 * sketched.count_ones(),
            Side::JustBefore | Side::JustAfter => sketched.count_ones(),
        };
        companions
            .min_by_key(chance)
            .unwrap_or((u64::MAX, Side::Anywhere))
    }
}

/// The words of a step such as `a|b|@list`, sorted.
fn hashes_of(step: &str, lists: &BTreeMap<String, String>) -> Result<Vec<u32>, String> {
    let mut hashes = Vec::new();
    for choice in step.split('|') {
        let words = match choice.strip_prefix('@') {
            Some(list) => lists
                .get(list)
                .ok_or_else(|| format!("there is no list {choice}"))?,
            None => choice,
        };
        for word in words.split_whitespace() {
            hashes.push(hash_of(word)?);
        }
    }
    hashes.sort_unstable();
    hashes.dedup();
    Ok(hashes)
}

fn hash_of(written: &str) -> Result<u32, String> {
    if written == "#" {
        return Ok(NUMBER);
    }
    let is_stem = written.ends_with('*');
    let text = written.strip_suffix('*').unwrap_or(written);
    let is_pair = |end| text.chars().count() == 2 && !text.is_ascii() && end > 0;
    match word_at(text, 0).filter(|word| word.end == text.len() || is_pair(word.end)) {
        Some(word) if !is_stem => Ok(word.hash),
        Some(word) if word.stem == stem_of(word.hash) => Ok(word.stem),
        Some(_) => Err(format!(
            "a stem has {STEM_LETTERS} letters before its *, and {written} has not"
        )),
        None => Err(format!(
            "{written} is not one word: write punctuation as a space, and Chinese, Japanese and Korean in pairs"
        )),
    }
}
