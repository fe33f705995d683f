//! Verdicts already given, and questions under way. It keeps digests and no text.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, OnceLock};

use sha2::{Digest, Sha256};
use sysknife_content::Direction;

use super::{Failure, locked};

const MAX_VERDICTS: usize = 4096;

type Key = [u8; 32];
type Opinion = Result<bool, Failure>;

#[derive(Default)]
pub struct VerdictCache(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    opinions: HashMap<Key, Arc<OnceLock<Opinion>>>,
    /// Those that are verdicts, oldest first.
    settled: VecDeque<Key>,
}

impl VerdictCache {
    /// Those who come while `ask` runs wait for it and share what it returns. A failure is not kept for later ones.
    pub fn recall_or(
        &self,
        text: &str,
        direction: Direction,
        ask: impl FnOnce() -> Opinion,
    ) -> Opinion {
        let key = Sha256::new()
            .chain_update([direction as u8])
            .chain_update(text)
            .finalize()
            .into();
        let shared = locked(&self.0).opinions.entry(key).or_default().clone();
        *shared.get_or_init(|| {
            let opinion = ask();
            locked(&self.0).settle(key, opinion);
            opinion
        })
    }
}

impl Entries {
    fn settle(&mut self, key: Key, opinion: Opinion) {
        if opinion.is_err() {
            self.opinions.remove(&key);
            return;
        }
        self.settled.push_back(key);
        if self.settled.len() > MAX_VERDICTS
            && let Some(oldest) = self.settled.pop_front()
        {
            self.opinions.remove(&oldest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_verdict_makes_room_for_a_new_one() {
        let cache = VerdictCache::default();
        let recall = |number: usize, fresh| {
            cache.recall_or(&number.to_string(), Direction::Result, || Ok(fresh))
        };
        for number in 0..=MAX_VERDICTS {
            recall(number, true).unwrap();
        }
        assert_eq!(locked(&cache.0).opinions.len(), MAX_VERDICTS);
        assert_eq!((recall(1, false), recall(0, false)), (Ok(true), Ok(false)));
    }
}
