//! Finding the rows that may have the words of a search, without parsing them. [`Event::mentions`] then decides.
//!
//! [`Event::mentions`]: crate::event::Event::mentions

use std::os::unix::fs::FileExt;
use std::sync::Arc;

use memchr::memmem::Finder;

use crate::event::WORDS_OF_RESULTS;
use crate::reasons::Reasons;
use crate::store::{Entry, Found, Kind, Store, Verdict};

/// Neighbouring rows are read together, up to this much. It stays within a processor's cache.
const CHUNK_BYTES: u32 = 256 << 10;

pub struct Sieve {
    words: Vec<Word>,
    chunk: Vec<u8>,
}

/// One word in lower case, and where the page may show it although the stored line does not have it.
struct Word {
    text: String,
    /// Its longest part that a line has as it is typed.
    needle: Finder<'static>,
    // By their numbers in `Names`.
    agents: Vec<bool>,
    tools: Vec<bool>,
    rules: Vec<bool>,
    is_in_results: bool,
    /// By [`Verdict`].
    labels: Vec<bool>,
}

impl Sieve {
    pub fn new(words: &[String], store: &Store, reasons: &Reasons) -> Self {
        Self {
            words: words
                .iter()
                .map(|word| Word::new(word, store, reasons))
                .collect(),
            chunk: Vec::new(),
        }
    }

    /// Keeps those of `rows` that may have every word.
    pub fn sift(&mut self, rows: &mut Vec<Found>) {
        if self.words.is_empty() {
            return;
        }
        let mut order = Vec::from_iter(0..rows.len());
        order.sort_unstable_by_key(|at| (Arc::as_ptr(&rows[*at].file), rows[*at].entry.offset));
        let mut stays = vec![false; rows.len()];
        let mut rest = &order[..];
        while let Some(first) = rest.first().map(|at| &rows[*at]) {
            let start = first.entry.offset;
            let is_near = |row: &Found| {
                Arc::ptr_eq(&row.file, &first.file) && row.entry.offset - start < CHUNK_BYTES
            };
            let (near, far) = rest.split_at(rest.partition_point(|at| is_near(&rows[*at])));
            rest = far;
            let range = |entry: &Entry| {
                let from = (entry.offset - start) as usize;
                from..from + entry.length as usize
            };
            self.chunk
                .resize(range(&rows[near[near.len() - 1]].entry).end, 0);
            if first
                .file
                .read_exact_at(&mut self.chunk, start.into())
                .is_err()
            {
                continue;
            }
            self.chunk.make_ascii_lowercase();
            for at in near {
                let entry = &rows[*at].entry;
                let line = &self.chunk[range(entry)];
                stays[*at] = self
                    .words
                    .iter()
                    .all(|word| word.may_be_shown_for(entry) || word.may_be_in(line, entry.kind));
            }
        }
        let mut stays = stays.into_iter();
        rows.retain(|_| stays.next() == Some(true));
    }
}

impl Word {
    fn new(word: &str, store: &Store, reasons: &Reasons) -> Self {
        let has = |text: &str| text.to_lowercase().contains(word);
        // JSON escapes some of these, and the page puts the others between two values.
        let parts =
            word.split(|character: char| !character.is_ascii() || "\"\\/=:,".contains(character));
        let needle = parts.max_by_key(|part| part.len()).unwrap_or_default();
        let explains = |rule: &String| {
            reasons
                .known(rule)
                .is_none_or(|reason| has(&reason.why) || has(&reason.instead))
        };
        let names = &store.names;
        let is_size = word.len() <= 6 && word.contains('.') && word.parse::<f32>().is_ok();
        Self {
            text: word.into(),
            needle: Finder::new(needle).into_owned(),
            agents: names.agents.all().iter().map(|agent| has(agent)).collect(),
            tools: names
                .tools
                .all()
                .iter()
                .map(|tool| has(&tool.full_name()))
                .collect(),
            rules: names
                .rules
                .all()
                .iter()
                .map(|rules| has("why: instead:") || rules.iter().any(explains))
                .collect(),
            is_in_results: has(WORDS_OF_RESULTS) || is_size,
            labels: Verdict::LABELS.iter().map(|label| has(label)).collect(),
        }
    }

    fn may_be_shown_for(&self, entry: &Entry) -> bool {
        // A name that came after the search began counts as a match.
        let fits = |table: &[bool], number: u16| table.get(usize::from(number)) != Some(&false);
        let is_in_sentence = match entry.kind {
            Kind::Call | Kind::Read => false,
            Kind::Prompt | Kind::Result | Kind::Description => self.is_in_results,
            // These are few.
            Kind::Decision | Kind::Change | Kind::System => true,
        };
        is_in_sentence
            || fits(&self.agents, entry.agent)
            || fits(&self.tools, entry.tool)
            || entry.rules != 0 && fits(&self.rules, entry.rules)
            || entry
                .verdict
                .is_some_and(|verdict| self.labels[verdict as usize])
    }

    fn may_be_in(&self, line: &[u8], kind: Kind) -> bool {
        if !self.text.is_ascii() && line.is_ascii() {
            return false;
        }
        // The names of members are in every line, and are not searched. A read shows those of its arguments.
        let is_in_a_name = |at: usize| {
            let rest = &line[at..];
            let end = rest
                .iter()
                .position(|byte| !byte.is_ascii_lowercase() && *byte != b'_');
            end.is_some_and(|end| rest[end..].starts_with(b"\":"))
        };
        self.needle
            .find_iter(line)
            .any(|at| kind == Kind::Read || !is_in_a_name(at))
    }
}
