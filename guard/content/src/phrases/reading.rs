//! Every cue in a short passage, with its place. This is for a second look at what a rule has found.

use std::ops::Range;

use super::sentences;
use crate::Options;
use crate::colours::Uncoloured;
use crate::rules::{Cues, TABLE};

#[derive(Default)]
pub struct Reading {
    /// The cues of each sentence.
    sentences: Vec<Cues>,
    /// Each cue, with the word that led to it.
    words: Vec<(usize, Range<usize>)>,
}

pub fn read(passage: &str) -> Reading {
    let Some(plain) = Uncoloured::of(passage) else {
        return read_plain(passage);
    };
    let mut reading = read_plain(&plain.text);
    for (_, word) in &mut reading.words {
        *word = plain.original(word.clone());
    }
    reading
}

fn read_plain(passage: &str) -> Reading {
    let mut reading = Reading::default();
    sentences::each(passage, &Options::default(), |sentence| {
        let mut cues = sentence.facts();
        let note = |cue, place: u64| {
            let word = &sentence.words[place.trailing_zeros() as usize];
            cues.insert(cue);
            reading.words.push((cue, word.start..word.end));
        };
        TABLE.search(sentence, |_| true, note);
        reading.sentences.push(cues);
    });
    reading
}

impl Reading {
    pub fn cues(&self) -> Cues {
        self.sentences
            .iter()
            .fold(Cues::EMPTY, |all, cues| all | *cues)
    }

    pub fn first_sentence(&self) -> Cues {
        self.sentences.first().copied().unwrap_or_default()
    }

    pub fn last_sentence(&self) -> Cues {
        self.sentences.last().copied().unwrap_or_default()
    }

    /// The words that led to one of `cues`.
    pub fn words_with(&self, cues: Cues) -> impl Iterator<Item = &Range<usize>> {
        self.words
            .iter()
            .filter(move |(cue, _)| cues.contains(*cue))
            .map(|(_, word)| word)
    }

    /// Where the last word with a cue starts. A sentence in a string begins with the code around it, but ends inside.
    pub fn last_place(&self) -> usize {
        self.words.last().map_or(0, |(_, word)| word.start)
    }
}
