//! Each user's share of the disk, for log rows and stored plans.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use sysknife_protocol::Person;

/// About 600,000 reads. It can be spent at once, and comes back evenly.
pub const BYTES: u64 = 256 << 20;
const REFILL: Duration = Duration::from_secs(24 * 3600);
/// A user who has run out waits for this much, so that running out is one row and not a stream of them.
const RESUME_BYTES: f64 = (1 << 20) as f64;

#[derive(Default)]
pub struct Quotas(HashMap<u32, Account>);

struct Account {
    name: String,
    spent: f64,
    updated: Instant,
    throttled: bool,
}

#[derive(Debug, PartialEq)]
pub enum QuotaState {
    Good,
    JustRanOut,
    Throttled,
}

impl Quotas {
    pub fn standing(&mut self, user: &Person, now: Instant) -> QuotaState {
        let account = self.account(user, now);
        let was_throttled = account.throttled;
        let limit = if was_throttled {
            BYTES as f64 - RESUME_BYTES
        } else {
            BYTES as f64
        };
        account.throttled = account.spent >= limit;
        if !account.throttled {
            QuotaState::Good
        } else if was_throttled {
            QuotaState::Throttled
        } else {
            QuotaState::JustRanOut
        }
    }

    pub fn charge(&mut self, user: &Person, bytes: u64, now: Instant) {
        self.account(user, now).spent += bytes as f64;
    }

    pub fn throttled(&self) -> Vec<String> {
        self.0
            .values()
            .filter(|account| account.throttled)
            .map(|account| account.name.clone())
            .collect()
    }

    fn account(&mut self, user: &Person, now: Instant) -> &mut Account {
        let fresh = || Account {
            name: user.name.clone(),
            spent: 0.0,
            updated: now,
            throttled: false,
        };
        let account = self.0.entry(user.uid).or_insert_with(fresh);
        let refilled = BYTES as f64 * (now - account.updated).div_duration_f64(REFILL);
        account.spent = (account.spent - refilled).max(0.0);
        account.updated = now;
        account
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_user_running_out_is_noticed_once_and_costs_others_nothing() {
        let [alice, bob] = [1, 2].map(|uid| Person {
            uid,
            name: uid.to_string(),
            confined: false,
        });
        let mut quotas = Quotas::default();
        let start = Instant::now();
        quotas.charge(&alice, BYTES, start);

        assert_eq!(quotas.standing(&alice, start), QuotaState::JustRanOut);
        assert_eq!(
            quotas.standing(&alice, start + Duration::from_secs(60)),
            QuotaState::Throttled
        );
        assert_eq!(quotas.standing(&bob, start), QuotaState::Good);
        assert_eq!(quotas.throttled(), ["1"]);
        assert_eq!(
            quotas.standing(&alice, start + Duration::from_secs(600)),
            QuotaState::Good
        );
    }
}
