//! Patterns of words, as flat numbers. The built-in ones are compiled by `build.rs`, so a process pays nothing for them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::words::{NUMBER, STEM_LETTERS, stem_of, word_at};

pub const FILTER_BITS: usize = 1 << 18;
const BUCKETS: usize = 1 << 12;
/// Stands for a step in `filter_bit`.
pub const TRIGGER: u32 = u32::MAX;
pub const STARTS_CLAUSE: u32 = 1;
pub const ENDS_CLAUSE: u32 = 2;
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
    /// Its range in `words`, and how many words may come between it and the step before.
    pub steps: Cow<'static, [[u32; 3]]>,
    /// Its range in `steps`, its rarest step, its cue, and which of `STARTS_CLAUSE` and `ENDS_CLAUSE` it asks for.
    pub patterns: Cow<'static, [[u32; 5]]>,
    /// A word, a pattern whose rarest step has it, and the `room` that the pattern needs around it. Sorted.
    pub triggers: Cow<'static, [[u32; 3]]>,
    /// Where the triggers of each `bucket` start.
    pub buckets: Cow<'static, [u32]>,
    /// A bit for each trigger and for each word of each step, which spares nearly every word a search.
    pub filter: Cow<'static, [u64]>,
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
        let words = (0..)
            .zip(&*table.steps)
            .flat_map(|(step, [start, end, _])| {
                table.words[*start as usize..*end as usize]
                    .iter()
                    .map(move |hash| filter_bit(step, *hash))
            });
        let triggers = table
            .triggers
            .iter()
            .map(|trigger| filter_bit(TRIGGER, trigger[0]));
        words
            .chain(triggers)
            .for_each(|bit| filter[bit / 64] |= 1 << (bit % 64));
        let buckets = (0..=BUCKETS)
            .map(|at| {
                table
                    .triggers
                    .partition_point(|trigger| bucket(trigger[0]) < at) as u32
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
        let mut rarest = None;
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
            let mut hashes = Vec::new();
            for choice in step.split('|') {
                let words = choice
                    .strip_prefix('@')
                    .map_or(Some(choice), |list| lists.get(list).map(String::as_str));
                for word in words
                    .ok_or_else(|| format!("there is no list {choice}"))?
                    .split_whitespace()
                {
                    hashes.push(hash_of(word)?);
                }
            }
            hashes.sort_unstable();
            hashes.dedup();
            let cost: usize = hashes
                .iter()
                .map(|hash| {
                    if *hash == NUMBER || common.contains(hash) {
                        100
                    } else {
                        1
                    }
                })
                .sum();
            let range = [self.words.len(), self.words.len() + hashes.len()];
            rarest = rarest
                .into_iter()
                .chain([(cost, self.steps.len() as u32, range)])
                .min();
            self.steps
                .to_mut()
                .push([range[0] as u32, range[1] as u32, std::mem::take(&mut gap)]);
            self.words.to_mut().extend(hashes);
        }
        if gap > 0 {
            return Err("a gap must have a word after it".into());
        }
        let (_, step, [start, end]) = rarest.ok_or("it has no word")?;
        let pattern = self.patterns.len() as u32;
        let before = (step - first) as usize;
        let after = self.steps.len() - 1 - step as usize;
        let room = room(before, after, before == 0 && written.starts_with('^'));
        self.triggers.to_mut().extend(
            self.words[start..end]
                .iter()
                .map(|hash| [*hash, pattern, room]),
        );
        let edges = (STARTS_CLAUSE * u32::from(written.starts_with('^')))
            | (ENDS_CLAUSE * u32::from(written.ends_with('$')));
        self.patterns
            .to_mut()
            .push([first, self.steps.len() as u32, step, cue, edges]);
        Ok(())
    }
}

fn hash_of(written: &str) -> Result<u32, String> {
    let (text, is_stem) = written
        .strip_suffix('*')
        .map_or((written, false), |stem| (stem, true));
    let is_pair = |end| text.chars().count() == 2 && !text.is_ascii() && end > 0;
    match word_at(text, 0).filter(|word| word.end == text.len() || is_pair(word.end)) {
        _ if written == "#" => Ok(NUMBER),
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
