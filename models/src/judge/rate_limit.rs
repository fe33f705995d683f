//! Whether a request may be sent now: the hourly budget, a pause that the server asked for, and those under way.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::{Failure, locked};

const MAX_IN_FLIGHT: usize = 4;
const HOUR: Duration = Duration::from_secs(3600);

pub struct RateLimit {
    usage: Mutex<Usage>,
    turn_ended: Condvar,
}

#[derive(Default)]
struct Usage {
    per_hour: u32,
    /// When each request of the last hour began, oldest first.
    sent: VecDeque<Instant>,
    paused_until: Option<Instant>,
    in_flight: usize,
}

/// The right to one request. Dropping it lets the next one go.
pub struct Turn<'a> {
    rate_limit: &'a RateLimit,
    began: Instant,
}

impl RateLimit {
    pub fn new(per_hour: u32) -> Self {
        Self {
            usage: Mutex::new(Usage {
                per_hour,
                ..Usage::default()
            }),
            turn_ended: Condvar::new(),
        }
    }

    pub fn check(&self) -> Result<(), Failure> {
        locked(&self.usage).check(Instant::now())
    }

    pub fn take_turn(&self, timeout: Duration) -> Result<Turn<'_>, Failure> {
        let must_wait = |usage: &mut Usage| {
            usage.in_flight >= MAX_IN_FLIGHT && usage.check(Instant::now()).is_ok()
        };
        let waited = self
            .turn_ended
            .wait_timeout_while(locked(&self.usage), timeout, must_wait);
        let mut usage = waited.unwrap_or_else(PoisonError::into_inner).0;
        let began = Instant::now();
        usage.check(began)?;
        if usage.in_flight >= MAX_IN_FLIGHT {
            return Err(Failure::Crowded);
        }
        usage.in_flight += 1;
        usage.sent.push_back(began);
        Ok(Turn {
            rate_limit: self,
            began,
        })
    }

    pub fn pause(&self, wait: Duration) {
        let mut usage = locked(&self.usage);
        usage.paused_until = usage.paused_until.max(Some(Instant::now() + wait));
    }
}

impl Usage {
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
        let mut usage = locked(&self.rate_limit.usage);
        if let Ok(at) = usage.sent.binary_search(&self.began) {
            usage.sent.remove(at);
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        locked(&self.rate_limit.usage).in_flight -= 1;
        self.rate_limit.turn_ended.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_request_returns_to_the_budget_an_hour_after_it_was_sent() {
        let start = Instant::now();
        let mut usage = Usage {
            per_hour: 2,
            sent: [start, start + HOUR / 2].into(),
            ..Usage::default()
        };
        assert_eq!(
            usage.check(start + HOUR * 3 / 4),
            Err(Failure::BudgetSpent(2))
        );
        assert_eq!(usage.check(start + HOUR), Ok(()));
        assert_eq!(usage.sent.len(), 1);
    }

    #[test]
    fn a_pause_ends_and_a_shorter_one_does_not_cut_it_short() {
        let rate_limit = RateLimit::new(1);
        rate_limit.pause(HOUR);
        rate_limit.pause(Duration::ZERO);
        assert!(matches!(rate_limit.check(), Err(Failure::Paused(_))));
        assert_eq!(
            locked(&rate_limit.usage).check(Instant::now() + HOUR),
            Ok(())
        );
    }

    #[test]
    fn a_request_beyond_those_under_way_waits_for_one_to_end() {
        let rate_limit = RateLimit::new(100);
        let mut turns: Vec<_> = (0..MAX_IN_FLIGHT)
            .map(|_| rate_limit.take_turn(Duration::ZERO).unwrap())
            .collect();
        assert_eq!(
            rate_limit.take_turn(Duration::ZERO).err(),
            Some(Failure::Crowded)
        );
        std::thread::scope(|scope| {
            let waiting = scope.spawn(|| rate_limit.take_turn(HOUR).is_ok());
            turns.pop();
            assert!(waiting.join().unwrap());
        });
    }
}
