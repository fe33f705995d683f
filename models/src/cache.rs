//! A model's answers for recent passages. An agent reads the same files and tool lists again and again.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Instant;

use sha2::{Digest, Sha256};

/// As many again are kept from the generation before.
const MAX_ANSWERS: usize = 50_000;
/// Between rounds the deadline is checked, and other requests get their turn.
const ROUND_BYTES: usize = 3000;

type Key = [u8; 32];

pub struct AnswerCache<T>(Mutex<[HashMap<Key, T>; 2]>);

impl<T> Default for AnswerCache<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> AnswerCache<T> {
    /// One for each passage, or None where `model` did not get to it. `context` is what else an answer depends on.
    pub fn answers(
        &self,
        passages: &[&str],
        context: u8,
        deadline: Instant,
        model: impl Fn(&[&str]) -> sysknife_bert::Result<Vec<T>>,
    ) -> Vec<Option<T>> {
        let keys = passages.iter().map(|passage| {
            Sha256::new_with_prefix([context])
                .chain_update(passage)
                .finalize()
                .into()
        });
        let keys: Vec<Key> = keys.collect();
        let mut known: HashMap<_, _> = keys.iter().map(|key| (key, self.recall(key))).collect();
        let mut unknown: Vec<_> = keys
            .iter()
            .zip(passages)
            .filter(|(key, _)| known[key].is_none())
            .collect();
        let mut seen = std::collections::HashSet::new();
        unknown.retain(|(key, _)| seen.insert(*key));

        let mut rest = &unknown[..];
        let mut next_end = Instant::now();
        while !rest.is_empty() && next_end < deadline {
            let started = Instant::now();
            let mut bytes = 0;
            let mut count = 0;
            while count < rest.len() && bytes < ROUND_BYTES {
                bytes += rest[count].1.len();
                count += 1;
            }
            let (round, later) = rest.split_at(count);
            rest = later;
            let answers = model(
                &round
                    .iter()
                    .map(|(_, passage)| **passage)
                    .collect::<Vec<_>>(),
            );
            let answers = answers
                .inspect_err(|error| eprintln!("a model failed: {error}"))
                .unwrap_or_default();
            for ((key, _), answer) in round.iter().zip(answers) {
                self.keep(**key, answer.clone());
                known.insert(key, Some(answer));
            }
            next_end = Instant::now() + started.elapsed();
        }
        keys.iter().map(|key| known[key].clone()).collect()
    }

    fn recall(&self, key: &Key) -> Option<T> {
        self.0
            .lock()
            .expect("a panic ends the process")
            .iter()
            .find_map(|generation| generation.get(key))
            .cloned()
    }

    fn keep(&self, key: Key, answer: T) {
        let [recent, earlier] = &mut *self.0.lock().expect("a panic ends the process");
        if recent.len() == MAX_ANSWERS {
            *earlier = std::mem::take(recent);
        }
        recent.insert(key, answer);
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::time::Duration;

    use super::*;

    fn later() -> Instant {
        Instant::now() + Duration::from_secs(600)
    }

    #[test]
    fn a_passage_is_read_once_for_each_context() {
        let cache = AnswerCache::default();
        let read = Cell::new(0);
        let lengths = |passages: &[&str]| {
            read.update(|count| count + passages.len());
            Ok(passages.iter().map(|passage| passage.len()).collect())
        };
        assert_eq!(
            cache.answers(&["a", "bb", "a"], 0, later(), lengths),
            [Some(1), Some(2), Some(1)]
        );
        assert_eq!(cache.answers(&["bb"], 0, later(), lengths), [Some(2)]);
        assert_eq!(read.get(), 2);
        cache.answers(&["bb"], 1, later(), lengths);
        assert_eq!(read.get(), 3);
    }

    #[test]
    fn after_the_deadline_or_a_failure_only_what_is_remembered_is_answered() {
        let cache = AnswerCache::default();
        cache.answers(&["a"], 0, later(), |_| Ok(vec![1]));
        assert_eq!(
            cache.answers(&["b", "a"], 0, Instant::now(), |_| Ok(vec![2])),
            [None, Some(1)]
        );
        assert_eq!(
            cache.answers(&["b", "a"], 0, later(), |_| Err("broken".into())),
            [None, Some(1)]
        );
    }

    #[test]
    fn the_oldest_answers_are_forgotten() {
        let cache = AnswerCache::default();
        let key = |at: usize| Sha256::digest(at.to_le_bytes()).into();
        for at in 0..=2 * MAX_ANSWERS {
            cache.keep(key(at), at);
        }
        assert_eq!(
            [0, MAX_ANSWERS].map(|at| cache.recall(&key(at))),
            [None, Some(MAX_ANSWERS)]
        );
    }
}
