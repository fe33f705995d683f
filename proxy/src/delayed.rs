//! Messages whose handling has to wait, for a lock, the disk or the daemon. Those behind them go ahead.

use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use sysknife_guard::JournalQueue;
use tokio::sync::Notify;

/// Each may occupy a thread. Past this, no more is read until one has ended.
const MAX_PLACES: usize = 256;
const BYTES_IN_A_PLACE: usize = 1 << 20;

/// Those of one direction.
#[derive(Default)]
pub struct Delayed {
    places_taken: Cell<usize>,
    changed: Notify,
}

impl Delayed {
    /// Handles a message of so many `bytes`, and returns when the next one may be read. Once begun, `handling` runs to
    /// its end even if the caller stops waiting.
    pub async fn handle(
        self: &Rc<Self>,
        bytes: usize,
        handling: impl Future<Output = ()> + 'static,
    ) {
        let mut handling = Box::pin(handling);
        let first_poll = poll_fn(|context| Poll::Ready(handling.as_mut().poll(context))).await;
        if first_poll.is_ready() {
            return;
        }
        let is_the_only_one = self.places_taken.get() == 0;
        let places = 1 + bytes / BYTES_IN_A_PLACE;
        self.places_taken.update(|taken| taken + places);
        let delayed = Rc::clone(self);
        tokio::task::spawn_local(async move {
            handling.await;
            delayed.places_taken.update(|taken| taken - places);
            delayed.changed.notify_waiters();
        });
        // Otherwise each of many messages behind a stuck lock would add this time to those that need no lock.
        if is_the_only_one {
            let _ = tokio::time::timeout(JournalQueue::KEEPS_ITS_PLACE, self.all_ended()).await;
        }
        while self.places_taken.get() >= MAX_PLACES {
            self.changed.notified().await;
        }
    }

    pub async fn all_ended(&self) {
        while self.places_taken.get() > 0 {
            self.changed.notified().await;
        }
    }
}
