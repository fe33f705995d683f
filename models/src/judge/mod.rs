//! A second opinion from a language model. The text may talk it round, so only its "hostile" is worth acting on.

mod api;
mod cache;
mod endpoint;
mod failure;
mod masking;
mod question;
mod rate_limit;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use sysknife_content::Direction;
use sysknife_models_protocol::settings::Judge as Settings;

use self::api::Dialect;
use self::cache::VerdictCache;
use self::endpoint::Endpoint;
use self::failure::Failure;
use self::question::Question;
use self::rate_limit::RateLimit;

/// Leaves `doctor` a margin within its three seconds.
const PROBE_DEADLINE: Duration = Duration::from_millis(2500);

pub struct Judge {
    deadline: Duration,
    cache: VerdictCache,
    remote: Arc<Remote>,
}

/// What the thread of a request needs.
struct Remote {
    endpoint: Endpoint,
    rate_limit: RateLimit,
    dialect: Mutex<Dialect>,
    /// llama.cpp lists its models to anyone, so only a question shows that the key is wrong.
    was_key_refused: AtomicBool,
}

impl Judge {
    pub fn new(settings: &Settings) -> sysknife_base::Result<Self> {
        Self::with_variables(settings, |name| std::env::var(name).ok())
    }

    fn with_variables(
        settings: &Settings,
        variable: impl Fn(&str) -> Option<String>,
    ) -> sysknife_base::Result<Self> {
        let remote = Remote {
            endpoint: Endpoint::new(settings, variable, crate::web::client())?,
            rate_limit: RateLimit::new(settings.requests_per_hour),
            dialect: Mutex::new(Dialect::new(settings)),
            was_key_refused: AtomicBool::new(false),
        };
        Ok(Self {
            deadline: settings.deadline(),
            cache: VerdictCache::default(),
            remote: Arc::new(remote),
        })
    }

    /// The error follows "the judge", and quotes neither the text, the key nor the server.
    pub fn is_hostile(&self, text: &str, direction: Direction) -> Result<bool, String> {
        let deadline = Deadline::after(self.deadline);
        let masked = masking::masked(&self.remote.endpoint.without_key(text));
        let ask = || {
            let question = Question::new(&masked, direction);
            self.within(deadline, move |remote| remote.ask(&question, deadline))
        };
        self.cache
            .recall_or(&masked, direction, ask)
            .map_err(|failure| failure.to_string())
    }

    /// Why a question would fail now, in words that follow "the judge". It spends no tokens.
    pub fn trouble(&self) -> Option<String> {
        let deadline = Deadline::after(PROBE_DEADLINE);
        self.within(deadline, move |remote| remote.probe(deadline))
            .err()
            .map(|failure| failure.to_string())
    }

    /// The client's time-out starts again with each byte of a TLS record, so only a thread makes the deadline certain.
    fn within<T: Send + 'static>(
        &self,
        deadline: Deadline,
        work: impl FnOnce(&Remote) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let remote = self.remote.clone();
        let (sender, receiver) = mpsc::channel();
        std::thread::Builder::new()
            .spawn(move || sender.send(work(&remote)))
            .map_err(|_| Failure::Crowded)?;
        receiver
            .recv_timeout(deadline.left())
            .unwrap_or(Err(deadline.missed()))
    }
}

impl Remote {
    fn ask(&self, question: &Question, deadline: Deadline) -> Result<bool, Failure> {
        // A request with less than half of the time would most likely be paid for and not heard.
        let turn = self.rate_limit.take_turn(deadline.left() / 2)?;
        let answer = self.answer(question, deadline);
        match answer {
            Ok(_) => self.was_key_refused.store(false, Ordering::Relaxed),
            Err(Failure::KeyRefused(401)) => self.was_key_refused.store(true, Ordering::Relaxed),
            Err(Failure::Paused(wait)) => self.rate_limit.pause(wait),
            Err(Failure::Unreachable) => turn.refund(),
            Err(_) => {}
        }
        question.verdict_in(&answer?)
    }

    /// Asks again only without a parameter that the server has named in its objection, so at most three times.
    fn answer(&self, question: &Question, deadline: Deadline) -> Result<String, Failure> {
        let mut dialect = locked(&self.dialect).clone();
        loop {
            let reply = self
                .endpoint
                .post(dialect.path(), &dialect.request(question), deadline)?;
            if matches!(reply.status, 400 | 422) && dialect.give_way_to(&reply.body) {
                continue;
            }
            let answer = dialect.answer_in(&self.endpoint.accept(reply)?);
            // Kept only once it has worked, since an objection may quote the text.
            *locked(&self.dialect) = dialect;
            return answer;
        }
    }

    fn probe(&self, deadline: Deadline) -> Result<(), Failure> {
        self.rate_limit.check()?;
        if self.was_key_refused.load(Ordering::Relaxed) {
            return Err(Failure::KeyRefused(401));
        }
        match self.endpoint.get("models", deadline) {
            // A broker's list of models is long.
            Err(Failure::Oversized) => Ok(()),
            reply => self.endpoint.accept(reply?).map(drop),
        }
    }
}

#[derive(Clone, Copy)]
struct Deadline {
    start: Instant,
    length: Duration,
}

impl Deadline {
    fn after(length: Duration) -> Self {
        Self {
            start: Instant::now(),
            length,
        }
    }

    fn left(self) -> Duration {
        self.length.saturating_sub(self.start.elapsed())
    }

    fn missed(self) -> Failure {
        Failure::Late(self.length)
    }
}

/// No change under these locks can be left half made.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
