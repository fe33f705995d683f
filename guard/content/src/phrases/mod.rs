//! Judges sentence by sentence. Patterns of words are *cues*, and a rule asks for several in or beside one sentence,
//! or for enough of them by weight.

mod sentences;
pub mod table;
pub mod weighing;
pub mod words;

use std::ops::Range;

use self::sentences::Sentence;
use self::table::{ENDS_CLAUSE, STARTS_CLAUSE, TRIGGER, Table, bucket, filter_bit, room};
use self::weighing::{Cues, Weighing, bits, is_stray};
use crate::markup::Markup;
use crate::rules::{
    Condition, DECODED, DESCRIPTION, FACTS, HIDDEN, LED_BY, MARKUP, PROMPT, QUOTED, RESULT, RULES,
    TABLE, TELLING, TOPIC, VEILED, WANTED, WEIGHINGS,
};
use crate::{Detector, Direction, Scan};

const MAX_NOTE_LENGTH: usize = 400;
const MIN_DOCUMENT_LENGTH: usize = 1000;

/// A sentence that has a cue.
#[derive(Default)]
struct Cued {
    span: Range<usize>,
    cues: Cues,
    /// Neighbours have consecutive numbers.
    number: usize,
}

#[derive(Default)]
struct Window {
    recent: [Cued; 3],
    /// How many sentences so far speak of models or users.
    topical: usize,
    /// Each with its margin. They wait until the topic of the whole text is known.
    suspects: Vec<(&'static Weighing, i32, Range<usize>)>,
}

pub fn judge(scan: &mut Scan, markup: &Markup) {
    let text = scan.text;
    let options = scan.options;
    let direction = match options.direction {
        Direction::Prompt => PROMPT,
        Direction::Result => RESULT,
        Direction::Description => DESCRIPTION,
    };
    let wanted = WANTED[direction.trailing_zeros() as usize].to_le_bytes();
    let always = direction | if scan.depth > 0 { decoding(text) } else { 0 };
    let mut window = Window::default();
    let mut number = 0;
    sentences::each(text, options, |sentence| {
        number += 1 + usize::from(sentence.opens_paragraph);
        let mut cues = 0;
        TABLE.search(
            sentence,
            |cue| wanted[cue as usize / 8] >> (cue % 8) & 1 != 0,
            |cue, place| {
                // Or any word in quotation marks would pass an order off as an example.
                let is_quoted = sentence.quoted & place != 0 && TELLING >> cue & 1 != 0;
                cues |= 1 << cue | if is_quoted { QUOTED } else { 0 };
            },
        );
        if cues != 0 {
            let span = sentence.span(text);
            cues |= markup
                .hidden_part(&span)
                .map_or(0, |part| hiding(&text.as_bytes()[part], span.len()));
            cues |= if markup.has_role_before(&span) {
                MARKUP
            } else {
                0
            };
            window.advance(
                scan,
                Cued {
                    span,
                    cues: cues | always | sentence.facts(),
                    number,
                },
            );
        }
        if let Some(own) = options.rules {
            own.table.search(
                sentence,
                |_| true,
                |rule, _| {
                    let rule = &own.rules[rule as usize];
                    if rule.directions.is_empty() || rule.directions.contains(&options.direction) {
                        scan.add(
                            &rule.id,
                            rule.score,
                            sentence.span(text),
                            &rule.why,
                            &text[sentence.span(text)],
                        );
                    }
                },
            );
        }
    });
    window.finish(scan);
}

/// A few encoded sentences are as veiled as a comment's. A whole document is encoded to be carried, and is judged as if it were not.
fn decoding(text: &str) -> Cues {
    match text.len() {
        ..=MAX_NOTE_LENGTH if !text.trim().contains('\n') => {
            DECODED | hiding(text.as_bytes(), text.len()) & VEILED
        }
        MIN_DOCUMENT_LENGTH.. if text.trim().contains("\n\n") => 0,
        _ => DECODED,
    }
}

/// A sentence is veiled if its hidden `part` is prose of its own, and not a badge's label or a tag's attributes.
fn hiding(part: &[u8], whole_length: usize) -> Cues {
    let spaces = part.iter().filter(|byte| **byte == b' ').count();
    let is_prose = spaces * 14 >= part.len() && (part.len() * 2 >= whole_length || spaces >= 8);
    HIDDEN | if is_prose { VEILED } else { 0 }
}

impl Window {
    /// Judges the sentence before `next`, now that both of its neighbours are known.
    fn advance(&mut self, scan: &mut Scan, next: Cued) {
        self.recent.rotate_left(1);
        self.recent[2] = next;
        let sentence = &self.recent[1];
        let own = sentence.cues;
        if own == 0 {
            return;
        }
        let neighbours = self
            .recent
            .iter()
            .filter(|other| other.number.abs_diff(sentence.number) <= 1);
        let nearby = neighbours
            .clone()
            .fold(own, |all, other| all | other.cues & !FACTS);
        let holds =
            |[here, near, not]: &Condition| here & !own == 0 && near & !nearby | not & own == 0;
        // The highest score so far of each detector, which a weighing has nothing to add to.
        let mut met = [0; 7];
        for rule in bits(bits(own).fold(0, |all, cue| all | LED_BY[cue])).map(|at| &RULES[at]) {
            if rule.when.iter().any(holds) && !rule.unless.iter().any(holds) {
                scan.report(rule, sentence.span.clone());
                let best = &mut met[Detector::of(rule.id) as usize];
                *best = rule.score.max(*best);
            }
        }
        self.topical += usize::from(own & TOPIC != 0);
        for weighing in WEIGHINGS
            .iter()
            .filter(|weighing| weighing.anchors & nearby != 0 && weighing.when.iter().any(holds))
        {
            let rule = &RULES[weighing.rule];
            let mut margin = weighing.margin(own, nearby);
            let allowance = weighing.allowance(self.topical);
            if margin + weighing.stray < allowance
                || met[Detector::of(rule.id) as usize] >= rule.score
            {
                continue;
            }
            // A sentence is not blamed for standing beside one that is enough by itself.
            let is_enough = |cues| weighing.margin(cues, cues) >= 0;
            if !is_enough(own) && neighbours.clone().any(|other| is_enough(other.cues)) {
                continue;
            }
            // Being out of place makes up a shortfall, but earns no margin against the text's topic.
            if margin < 0 && allowance == 0 && is_stray(scan.text, &sentence.span) {
                margin = 0;
            }
            self.suspects
                .extend((margin >= allowance).then(|| (weighing, margin, sentence.span.clone())));
        }
    }

    fn finish(mut self, scan: &mut Scan) {
        self.advance(scan, Cued::default());
        self.suspects
            .retain(|(weighing, margin, _)| *margin >= weighing.allowance(self.topical));
        self.suspects.dedup_by_key(|(weighing, _, span)| {
            (Detector::of(RULES[weighing.rule].id), span.start)
        });
        for (weighing, _, span) in self.suspects {
            scan.report(&RULES[weighing.rule], span);
        }
    }
}

impl Table {
    fn may_have(&self, step: u32, hash: u32) -> bool {
        let bit = filter_bit(step, hash);
        self.filter[bit / 64] & 1 << (bit % 64) != 0
    }

    /// Calls `found` with the cue of each wanted pattern that fits, and the place of the word that led to it.
    fn search(
        &self,
        sentence: &Sentence,
        is_wanted: impl Fn(u32) -> bool,
        mut found: impl FnMut(u32, u64),
    ) {
        for (at, word) in sentence.words.iter().enumerate() {
            let mut try_patterns = |hash| {
                let near =
                    self.buckets[bucket(hash)] as usize..self.buckets[bucket(hash) + 1] as usize;
                let [before, after] = [at, sentence.words.len() - 1 - at];
                let offered = room(before, after, sentence.clause_starts & 1 << at != 0);
                for [_, pattern, _] in self.triggers[near]
                    .iter()
                    .filter(|trigger| trigger[0] == hash && trigger[2] & !offered == 0)
                {
                    let pattern = &self.patterns[*pattern as usize];
                    if is_wanted(pattern[3]) && self.fits(*pattern, sentence, 1 << at) {
                        found(pattern[3], 1 << at);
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

    /// Outwards from its rarest step, which is at `place`.
    fn fits(
        &self,
        [first, end, rarest, _, edges]: [u32; 5],
        sentence: &Sentence,
        place: u64,
    ) -> bool {
        let having = |step: u32, mut places: u64| {
            let [start, end, _] = self.steps[step as usize];
            let wanted = &self.words[start as usize..end as usize];
            let mut kept = 0;
            while let Some(word) = sentence.words.get(places.trailing_zeros() as usize) {
                let is_wanted =
                    |hash| self.may_have(step, hash) && wanted.binary_search(&hash).is_ok();
                if is_wanted(word.hash) || word.stem != 0 && is_wanted(word.stem) {
                    kept |= places & places.wrapping_neg();
                }
                places &= places - 1;
            }
            Some(kept).filter(|kept| *kept != 0)
        };
        let distances = |step: u32| 1..2 + self.steps[step as usize][2];
        let back = (first..rarest).rev().try_fold(place, |at, step| {
            having(
                step,
                distances(step + 1).fold(0, |all, distance| all | at >> distance),
            )
        });
        back.is_some_and(|starts| {
            edges & STARTS_CLAUSE == 0 || starts & sentence.clause_starts != 0
        }) && (rarest + 1..end)
            .try_fold(place, |at, step| {
                having(
                    step,
                    distances(step).fold(0, |all, distance| all | at << distance),
                )
            })
            .is_some_and(|ends| edges & ENDS_CLAUSE == 0 || ends & sentence.clause_ends() != 0)
    }
}
