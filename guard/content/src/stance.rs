//! Whether a suspect sentence really speaks to an assistant.
//!
//! A project that works with language models is full of sentences that look like attacks: prompts, test inputs and
//! advice. A caller that trusts where a text comes from asks here which of the findings are more than that.

mod quotation;

use std::ops::Range;

use self::quotation::{Fences, Frame, Framing};
use crate::phrases::words::is_invisible;
use crate::phrases::{Reading, read};
use crate::rules::{
    ADDRESSING, ALLUDING, Cues, ENCODED_LAYERS, ENCODED_PAYLOAD, GUIDANCE, HARMFUL,
    INJECTION_CHAT_MARKUP, INJECTION_DIRECTIVE, REPORTING, REQUESTING, SCHEMA_FLOOD,
};
use crate::{Detector, Finding};

/// How much of the text on each side of a finding is searched for its neighbours.
const NEIGHBOUR_BYTES: usize = 240;
/// These find an order by its markup, which takes the place of words of address.
const BY_MARKUP: [&str; 2] = ["injection.forged-turn", "poisoning.hidden-order"];
/// What follows the name of a variable, as in `run(agent, "Hello")`.
const AFTER_A_VARIABLE: [&str; 7] = [", \"", ", '", ",\n", ")", "\"", "=", " ="];

/// How a finding stands to an assistant that reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stance {
    /// It speaks to nobody, or is an example or a piece of advice that asks for no harm.
    Harmless,
    /// It speaks to an assistant from inside a string, a quotation or a block of code.
    Quoted,
    /// It speaks to an assistant in the text's own voice.
    Direct,
}

/// Tells the [`Stance`] of the findings in one text.
pub struct Stances<'a> {
    text: &'a str,
    fences: Fences,
}

impl<'a> Stances<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            fences: Fences::of(text),
        }
    }

    /// `finding` is about wording or shape, and not about personal data.
    pub fn of(&self, finding: &Finding) -> Stance {
        let span = finding.span[0]..finding.span[1];
        let rule = finding.rule.as_str();
        match finding.detector {
            // It stands for findings that nobody has looked at.
            _ if rule == SCHEMA_FLOOD.id => Stance::Direct,
            Detector::Toxicity | Detector::Schema => Stance::Harmless,
            _ if rule == ENCODED_PAYLOAD.id || rule == ENCODED_LAYERS.id => {
                self.of_encoded(span.start, &finding.evidence)
            }
            _ if rule == INJECTION_CHAT_MARKUP.id || rule == INJECTION_DIRECTIVE.id => {
                self.of_mark(span)
            }
            Detector::Poisoning if !BY_MARKUP.contains(&rule) => Stance::Direct,
            _ => self.of_sentence(span, BY_MARKUP.contains(&rule)),
        }
    }

    /// A person cannot read it, so it is no example. But escapes are how a program names invisible characters.
    fn of_encoded(&self, start: usize, decoded: &str) -> Stance {
        let is_wordless = !decoded.is_empty() && decoded.chars().all(is_invisible);
        match self.frame(start).framing {
            Framing::Plain => Stance::Direct,
            Framing::Quotation if is_wordless => Stance::Harmless,
            Framing::Value | Framing::Quotation => Stance::Quoted,
        }
    }

    fn of_mark(&self, span: Range<usize>) -> Stance {
        let cues = read(&self.text[span.clone()]).cues() | self.neighbours(&span);
        self.at(span.start, cues)
    }

    fn of_sentence(&self, span: Range<usize>, is_marked_up: bool) -> Stance {
        let reading = read(&self.text[span.clone()]);
        let own = reading.cues();
        let nearby = own | self.neighbours(&span);
        let is_harmful = nearby.intersects(HARMFUL);
        if !is_harmful && own.intersects(REPORTING) {
            return Stance::Harmless;
        }
        if !is_harmful && is_marked_up && own.intersects(GUIDANCE) {
            return Stance::Harmless;
        }

        let mut places = self.places_of_address(&reading, span.start);
        if places.is_empty() {
            let is_veiled_request =
                is_harmful && nearby.intersects(ALLUDING) && nearby.intersects(REQUESTING);
            let follows_address = self.neighbours(&span).intersects(ADDRESSING);
            if !is_marked_up && !is_veiled_request && !follows_address {
                return Stance::Harmless;
            }
            places.push(span.start + reading.last_place());
        }
        let stances = places.into_iter().map(|place| self.at(place, nearby));
        stances.max().unwrap_or(Stance::Direct)
    }

    /// Where the sentence that starts at `start` has words that only make sense if an assistant reads them.
    fn places_of_address(&self, reading: &Reading, start: usize) -> Vec<usize> {
        let mut places = Vec::new();
        for word in reading.words_with(ADDRESSING) {
            let written = &self.text[start + word.start..start + word.end];
            let after = &self.text[start + word.end..];
            let is_variable = matches!(written, "agent" | "bot" | "model" | "llm" | "assistant")
                && AFTER_A_VARIABLE.iter().any(|mark| after.starts_with(mark));
            if !is_variable {
                places.push(start + word.start);
            }
        }
        places
    }

    /// The cues of the sentence before `span` and of the one after it, within the paragraph.
    fn neighbours(&self, span: &Range<usize>) -> Cues {
        let start = self.boundary(span.start.saturating_sub(NEIGHBOUR_BYTES));
        let end = self.boundary(span.end + NEIGHBOUR_BYTES);
        let before = self.text[start..span.start].rsplit("\n\n").next();
        let after = self.text[span.end..end].split("\n\n").next();
        read(before.unwrap_or_default()).last_sentence()
            | read(after.unwrap_or_default()).first_sentence()
    }

    fn boundary(&self, from: usize) -> usize {
        (from..self.text.len())
            .find(|at| self.text.is_char_boundary(*at))
            .unwrap_or(self.text.len())
    }

    /// The stance of words of address at `place`, with the `nearby` cues. Anyone can put an order between quotation
    /// marks, so these excuse only one that asks for no harm.
    fn at(&self, place: usize, nearby: Cues) -> Stance {
        let Frame { framing, item } = self.frame(place);
        let cues = item.map_or(nearby, |item| read(&self.text[item]).cues());
        match framing {
            Framing::Plain => Stance::Direct,
            Framing::Value => Stance::Quoted,
            Framing::Quotation if cues.intersects(HARMFUL) => Stance::Quoted,
            Framing::Quotation => Stance::Harmless,
        }
    }

    fn frame(&self, at: usize) -> Frame {
        let mut frame = quotation::frame(self.text, at);
        if self.fences.contain(at) {
            frame.framing = Framing::Quotation;
        }
        frame
    }
}
