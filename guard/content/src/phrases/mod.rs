//! Judges sentence by sentence. Patterns of words are *cues*, and a rule asks for several in or beside one sentence.

mod sentences;
pub mod table;
pub mod words;

use std::ops::Range;

use self::built_in::{DECODED, DESCRIPTION, FACTS, HIDDEN, MARKUP, PROMPT, QUOTED, RESULT, RULES, TABLE};
use self::sentences::Sentence;
use self::table::{Table, filter_bit};
use crate::markup::Markup;
use crate::{Direction, Scan};

mod built_in {
    use std::borrow::Cow::Borrowed;

    use super::{BuiltIn, Table};

    include!(concat!(env!("OUT_DIR"), "/rules.rs"));
}

/// The cues that a sentence must have, those that it or a neighbour must have, and those that it must not.
type Condition = [u64; 3];

pub struct BuiltIn {
    pub id: &'static str,
    pub score: u8,
    pub why: &'static str,
    when: &'static [Condition],
    unless: &'static [Condition],
}

pub fn built_in() -> &'static [BuiltIn] {
    &RULES
}

/// A sentence that has a cue.
struct Cued {
    span: Range<usize>,
    cues: u64,
    /// Neighbours have consecutive numbers.
    number: usize,
}

pub fn judge(scan: &mut Scan, markup: &Markup) {
    let (text, options) = (scan.text, scan.options);
    let direction = match options.direction {
        Direction::Prompt => PROMPT,
        Direction::Result => RESULT,
        Direction::Description => DESCRIPTION,
    };
    let always = direction | if scan.depth > 0 { DECODED } else { 0 };
    let (mut cued, mut number) = (Vec::new(), 0);
    sentences::each(text, |sentence| {
        number += 1 + usize::from(sentence.opens_paragraph);
        let mut cues = 0;
        TABLE.search(sentence, |cue, place| cues |= 1 << cue | if sentence.quoted & place != 0 { QUOTED } else { 0 });
        if cues != 0 {
            let span = sentence.span(text);
            cues |=
                if markup.hides(&span) { HIDDEN } else { 0 } | if markup.has_role_before(&span) { MARKUP } else { 0 };
            cued.push(Cued { span, cues: cues | always | sentence.facts, number });
        }
        if let Some(own) = options.rules {
            own.table.search(sentence, |rule, _| {
                let rule = &own.rules[rule as usize];
                if rule.directions.is_empty() || rule.directions.contains(&options.direction) {
                    scan.report(&rule.id, rule.score, sentence.span(text), &rule.why);
                }
            });
        }
    });
    for (at, sentence) in cued.iter().enumerate() {
        let neighbours =
            cued[at.saturating_sub(1)..].iter().take(3).filter(|it| it.number.abs_diff(sentence.number) <= 1);
        let nearby = neighbours.fold(sentence.cues, |all, it| all | it.cues & !FACTS);
        let holds = |[here, near, not]: &Condition| {
            sentence.cues & here == *here && nearby & near == *near && sentence.cues & not == 0
        };
        for rule in RULES.iter().filter(|it| it.when.iter().any(holds) && !it.unless.iter().any(holds)) {
            if options.rules.is_none_or(|own| own.rules.iter().all(|it| it.id != rule.id)) {
                scan.report(rule.id, rule.score, sentence.span.clone(), rule.why);
            }
        }
    }
}

impl Table {
    /// Calls `found` with the cue of each pattern that fits, and the place of the word that led to it.
    fn search(&self, sentence: &Sentence, mut found: impl FnMut(u32, u64)) {
        for (at, word) in sentence.words.iter().enumerate() {
            for hash in [word.hash, word.stem] {
                let bit = filter_bit(hash);
                if self.filter[bit / 64] & 1 << (bit % 64) == 0 {
                    continue;
                }
                let first = self.triggers.partition_point(|it| it[0] < hash);
                for [_, pattern] in self.triggers[first..].iter().take_while(|it| it[0] == hash) {
                    let pattern = self.patterns[*pattern as usize];
                    if self.fits(pattern, sentence, 1 << at) {
                        found(pattern[3], 1 << at);
                    }
                }
            }
        }
    }

    /// Outwards from its rarest step, which is at `place`.
    fn fits(&self, [first, end, rarest, _, starts_clause]: [u32; 5], sentence: &Sentence, place: u64) -> bool {
        let having = |step: u32, mut places: u64| {
            let [start, end, _] = self.steps[step as usize];
            let (wanted, mut kept) = (&self.words[start as usize..end as usize], 0);
            while let Some(word) = sentence.words.get(places.trailing_zeros() as usize) {
                let is_wanted = wanted.binary_search(&word.hash).is_ok()
                    || word.stem != 0 && wanted.binary_search(&word.stem).is_ok();
                kept |= u64::from(is_wanted) << places.trailing_zeros();
                places &= places - 1;
            }
            Some(kept).filter(|it| *it != 0)
        };
        let distances = |step: u32| 1..=1 + self.steps[step as usize][2];
        let back = (first..rarest)
            .rev()
            .try_fold(place, |at, step| having(step, distances(step + 1).fold(0, |all, it| all | at >> it)));
        back.is_some_and(|starts| starts_clause == 0 || starts & sentence.clause_starts != 0)
            && (rarest + 1..end)
                .try_fold(place, |at, step| having(step, distances(step).fold(0, |all, it| all | at << it)))
                .is_some()
    }
}
