//! Whether a request may be sent now: the hourly budget, a pause that the server asked for, and those under way.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::{Failure, locked};

const MAX_AT_ONCE: usize = 4;
const HOUR: Duration = Duration::from_secs(3600);

pub struct Allowance {
    ledger: Mutex<Ledger>,
    turn_ended: Condvar,
}

#[derive(Default)]
struct Ledger {
    per_hour: u32,
    /// When each request of the last hour began, oldest first.
    sent: VecDeque<Instant>,
    paused_until: Option<Instant>,
    under_way: usize,
}

/// The right to one request. Dropping it lets the next one go.
pub struct Turn<'a> {
    allowance: &'a Allowance,
    began: Instant,
}

impl Allowance {
    pub fn new(per_hour: u32) -> Self {
        Self {
            ledger: Mutex::new(Ledger {
                per_hour,
                ..Ledger::default()
            }),
            turn_ended: Condvar::new(),
        }
    }

    pub fn check(&self) -> Result<(), Failure> {
        locked(&self.ledger).check(Instant::now())
    }

    pub fn take_turn(&self, patience: Duration) -> Result<Turn<'_>, Failure> {
        let must_wait =
            |usage: &mut Ledger| usage.under_way >= MAX_AT_ONCE && usage.check(Instant::now()).is_ok();
        let waited = self
            .turn_ended
            .wait_timeout_while(locked(&self.ledger), patience, must_wait);
        let mut ledger = waited.unwrap_or_else(PoisonError::into_inner).0;
        let began = Instant::now();
        ledger.check(began)?;
        if ledger.under_way >= MAX_AT_ONCE {
            return Err(Failure::Crowded);
        }
        ledger.under_way += 1;
        ledger.sent.push_back(began);
        Ok(Turn {
            allowance: self,
            began,
        })
    }

    pub fn pause(&self, wait: Duration) {
        let mut ledger = locked(&self.ledger);
        ledger.paused_until = ledger.paused_until.max(Some(Instant::now() + wait));
    }
}

impl Ledger {
    fn check(&mut self, now: Instant) -> Result<(), Failure> {
        let expired = self
            .sent
            .partition_point(|sent| now.duration_since(*sent) >= HOUR);
        self.sent.drain(..expired);
        match self.paused_until {
            Some(end) if end > now => Err(Failure::Paused(end - now)),
            _ if self.sent.len() >= self.per_hour as usize => {
                Err(Failure::BudgetSpent(self.per_hour))
            }
            _ => Ok(()),
        }
    }
}

impl Turn<'_> {
    /// For a request that never left, or a server that was down would find the budget spent when it came back.
    pub fn refund(self) {
        let mut ledger = locked(&self.allowance.ledger);
        if let Ok(at) = ledger.sent.binary_search(&self.began) {
            ledger.sent.remove(at);
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        locked(&self.allowance.ledger).under_way -= 1;
        self.allowance.turn_ended.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_request_returns_to_the_budget_an_hour_after_it_was_sent() {
        let start = Instant::now();
        let mut ledger = Ledger {
            per_hour: 2,
            sent: [start, start + HOUR / 2].into(),
            ..Ledger::default()
        };
        assert_eq!(
            ledger.check(start + HOUR * 3 / 4),
            Err(Failure::BudgetSpent(2))
        );
        assert_eq!(ledger.check(start + HOUR), Ok(()));
        assert_eq!(ledger.sent.len(), 1);
    }

    #[test]
    fn a_pause_ends_and_a_shorter_one_does_not_cut_it_short() {
        let allowance = Allowance::new(1);
        allowance.pause(HOUR);
        allowance.pause(Duration::ZERO);
        assert!(matches!(allowance.check(), Err(Failure::Paused(_))));
        assert_eq!(
            locked(&allowance.ledger).check(Instant::now() + HOUR),
            Ok(())
        );
    }

    #[test]
    fn a_request_beyond_those_under_way_waits_for_one_to_end() {
        let allowance = Allowance::new(100);
        let mut turns: Vec<_> = (0..MAX_AT_ONCE)
            .map(|_| allowance.take_turn(Duration::ZERO).unwrap())
            .collect();
        assert_eq!(
            allowance.take_turn(Duration::ZERO).err(),
            Some(Failure::Crowded)
        );
        std::thread::scope(|scope| {
            let waiting = scope.spawn(|| allowance.take_turn(HOUR).is_ok());
            turns.pop();
            assert!(waiting.join().unwrap());
        });
    }
}
