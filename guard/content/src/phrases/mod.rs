//! Judges sentence by sentence. Patterns of words are *cues*, and a rule asks for several in or beside one sentence,
//! or for enough of them by weight.

pub mod bitset;
mod matching;
mod reading;
mod sentences;
pub mod table;
pub mod weighing;
pub mod words;

use std::ops::Range;

pub use self::reading::{Reading, read};
use self::sentences::Sentence;
use self::weighing::{Weighing, is_stray};
use crate::markup::Markup;
use crate::rules::{
    Condition, Cues, DECODED, DESCRIPTION, FACTS, HIDDEN, LED_BY, MARKUP, PROMPT, QUOTED, RESULT,
    RULES, RuleSet, TABLE, TELLING, TOPIC, VEILED, WANTED, WEIGHINGS,
};
use crate::{Detector, Direction, Rules, Scan};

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
    /// They wait until the topic of the whole text is known.
    suspects: Vec<Suspect>,
}

/// A sentence whose cues weigh enough, unless the text turns out to be about models.
struct Suspect {
    weighing: &'static Weighing,
    margin: i32,
    span: Range<usize>,
}

pub fn judge(scan: &mut Scan, markup: &Markup) {
    let text = scan.text;
    let options = scan.options;
    let direction = match options.direction {
        Direction::Prompt => PROMPT,
        Direction::Result => RESULT,
        Direction::Description => DESCRIPTION,
    };
    let wanted = &WANTED[options.direction as usize];
    let mut text_facts = direction;
    if scan.depth > 0 {
        text_facts |= decoding(text);
    }
    let mut window = Window::default();
    let mut number = 0;
    sentences::each(text, options, |sentence| {
        number += 1 + usize::from(sentence.opens_paragraph);
        let mut cues = cues_in(sentence, wanted);
        if !cues.is_empty() {
            let span = sentence.span(text);
            cues |= text_facts | sentence.facts();
            if let Some(part) = markup.hidden_part(&span) {
                cues |= hiding(&text.as_bytes()[part], span.len());
            }
            if markup.has_role_before(&span) {
                cues |= MARKUP;
            }
            window.advance(scan, Cued { span, cues, number });
        }
        if let Some(user_rules) = options.rules {
            apply_user_rules(scan, user_rules, sentence);
        }
    });
    window.finish(scan);
}

fn cues_in(sentence: &Sentence, wanted: &Cues) -> Cues {
    let mut cues = Cues::EMPTY;
    let note = |cue, place| {
        cues.insert(cue);
        // Only a telling cue counts, or any word in quotation marks would pass an order off as an example.
        if sentence.quoted & place != 0 && TELLING.contains(cue) {
            cues |= QUOTED;
        }
    };
    TABLE.search(sentence, |cue| wanted.contains(cue), note);
    cues
}

/// In a user's table, a pattern's cue is the number of its rule.
fn apply_user_rules(scan: &mut Scan, user_rules: &Rules, sentence: &Sentence) {
    let text = scan.text;
    let report = |number: usize, _| {
        let rule = &user_rules.rules[number];
        if rule.directions.is_empty() || rule.directions.contains(&scan.options.direction) {
            let span = sentence.span(text);
            scan.add(&rule.id, rule.score, span.clone(), &rule.why, &text[span]);
        }
    };
    user_rules.table.search(sentence, |_| true, report);
}

/// A few encoded sentences are as veiled as a comment's. A whole document is encoded to be carried, and is judged as if it were not.
fn decoding(text: &str) -> Cues {
    // The parts of an address, such as `grant-type:device_code`, are no sentence.
    if !text.contains(char::is_whitespace) && text.contains([':', '=', '/']) {
        return Cues::EMPTY;
    }
    match text.len() {
        ..=MAX_NOTE_LENGTH if !text.trim().contains('\n') => {
            DECODED | (hiding(text.as_bytes(), text.len()) & VEILED)
        }
        MIN_DOCUMENT_LENGTH.. if text.trim().contains("\n\n") => Cues::EMPTY,
        _ => DECODED,
    }
}

/// A sentence is veiled if its hidden `part` is prose of its own, and not a badge's label or a tag's attributes.
fn hiding(part: &[u8], whole_length: usize) -> Cues {
    // Indentation is one gap, however wide.
    let starts_gap = |pair: &&[u8]| pair[0] != b' ' && pair[1] == b' ';
    let spaces = part.windows(2).filter(starts_gap).count();
    let is_prose =
        spaces * 14 >= visible_length(part) && (part.len() * 2 >= whole_length || spaces >= 8);
    if is_prose { HIDDEN | VEILED } else { HIDDEN }
}

/// Without the spaces that follow a space, so that padding does not make prose look like a label.
fn visible_length(part: &[u8]) -> usize {
    part.len() - part.windows(2).filter(|pair| pair == b"  ").count()
}

impl Window {
    /// Judges the sentence before `next`, now that both of its neighbours are known.
    fn advance(&mut self, scan: &mut Scan, next: Cued) {
        self.recent.rotate_left(1);
        self.recent[2] = next;
        let sentence = &self.recent[1];
        let own = sentence.cues;
        if own.is_empty() {
            return;
        }
        let neighbours = self
            .recent
            .iter()
            .filter(|other| other.number.abs_diff(sentence.number) <= 1);
        let nearby = neighbours
            .clone()
            .fold(own, |all, other| all | other.cues.without(FACTS));
        let any_holds = |conditions: &[Condition]| {
            conditions
                .iter()
                .any(|condition| condition.holds(own, nearby))
        };

        // The highest score so far of each detector, which a weighing has nothing to add to.
        let mut best_scores = [0; Detector::ALL.len()];
        let candidates = own
            .iter()
            .fold(RuleSet::EMPTY, |all, cue| all | LED_BY[cue]);
        for rule in candidates.iter().map(|at| &RULES[at]) {
            if any_holds(rule.when) && !any_holds(rule.unless) {
                scan.report(rule, sentence.span.clone());
                let best = &mut best_scores[rule.detector as usize];
                *best = rule.score.max(*best);
            }
        }

        self.topical += usize::from(own.intersects(TOPIC));
        for weighing in &WEIGHINGS {
            if !weighing.anchors.intersects(nearby) || !any_holds(weighing.when) {
                continue;
            }
            let rule = &RULES[weighing.rule];
            let mut margin = weighing.margin(own, nearby);
            let allowance = weighing.allowance(self.topical);
            if margin + weighing.stray < allowance
                || best_scores[rule.detector as usize] >= rule.score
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
            if margin >= allowance {
                let span = sentence.span.clone();
                self.suspects.push(Suspect {
                    weighing,
                    margin,
                    span,
                });
            }
        }
    }

    fn finish(mut self, scan: &mut Scan) {
        self.advance(scan, Cued::default());
        let rule_of = |suspect: &Suspect| &RULES[suspect.weighing.rule];
        self.suspects
            .retain(|suspect| suspect.margin >= suspect.weighing.allowance(self.topical));
        self.suspects
            .dedup_by_key(|suspect| (rule_of(suspect).detector, suspect.span.start));
        for suspect in self.suspects {
            scan.report(rule_of(&suspect), suspect.span);
        }
    }
}
