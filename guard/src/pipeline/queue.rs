//! Writing the rows of many calls in their order, without stopping the thread that serves them.

use std::collections::VecDeque;
use std::sync::{self, Arc};
use std::time::Duration;

use sysknife_base::{Refusal, Result};
use tokio::sync::{Mutex, MutexGuard, Notify};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::folders::Folders;
use crate::journal::{Event, Journal, Recorder};

/// One for each request that can be unanswered.
const MAX_POSTPONED: usize = 65_536;
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(20);
/// An answer waits this long for the row of its call's end, so that only a stuck lock lets it go first.
const WAIT_FOR_POSTPONED: Duration = Duration::from_millis(250);

/// The journal, for a process that serves many calls on one thread and must keep their order.
pub struct JournalQueue {
    /// Tells the user of a row that is lost.
    tell: fn(&str),
    folders: Folders,
    recorder: sync::Mutex<Recorder>,
    turn: Mutex<()>,
    /// Each call that has given up its turn during a long wait holds a clone.
    stepped_aside: Arc<()>,
    /// Those that found the journal locked, oldest first, each with the time when it did.
    postponed: sync::Mutex<VecDeque<(Event, Instant)>>,
    changed: Notify,
}

/// The right to write a row that a message waits for. Turns are given in the order in which they were asked for.
pub(super) struct QueueTurn<'a> {
    queue: &'a JournalQueue,
    _turn: MutexGuard<'a, ()>,
}

impl JournalQueue {
    /// A wait that is only ordinary, such as for a sync, does not change the order of calls.
    pub const KEEPS_ITS_PLACE: Duration = Duration::from_millis(250);

    pub fn new(folders: &Folders, tell: fn(&str)) -> Self {
        Self {
            tell,
            folders: folders.clone(),
            recorder: sync::Mutex::default(),
            turn: Mutex::default(),
            stepped_aside: Arc::default(),
            postponed: sync::Mutex::default(),
            changed: Notify::new(),
        }
    }

    pub(super) async fn turn(&self) -> QueueTurn<'_> {
        // `lock` now and then yields to other tasks although the turn is free, which would count as a delay.
        let turn = match self.turn.try_lock() {
            Ok(turn) => turn,
            Err(_) => self.turn.lock().await,
        };
        QueueTurn {
            queue: self,
            _turn: turn,
        }
    }

    /// For a row that nothing depends on. If the journal is locked, it is written once that ends.
    pub(super) fn record_soon(&self, event: Event) {
        let mut postponed = locked(&self.postponed);
        if postponed.is_empty() && self.is_done_with(&event) {
            return;
        }
        if postponed.len() == MAX_POSTPONED {
            return (self.tell)(
                "a row is lost: the journal is locked, and 65,536 others wait for it",
            );
        }
        postponed.push_back((event, Instant::now()));
        self.changed.notify_waiters();
    }

    /// Returns once no row is postponed, or the oldest has waited too long.
    pub async fn caught_up(&self) {
        while let Some(since) = self.postponed_since() {
            let deadline = since + WAIT_FOR_POSTPONED;
            if Instant::now() >= deadline
                || timeout_at(deadline, self.changed.notified()).await.is_err()
            {
                return;
            }
        }
    }

    /// Runs for as long as the proxy does.
    pub async fn keep_writing_postponed(&self) {
        loop {
            while self.postponed_since().is_none() {
                self.changed.notified().await;
            }
            if self.write_oldest_postponed() {
                self.changed.notify_waiters();
                tokio::task::yield_now().await;
            } else {
                sleep(BETWEEN_ATTEMPTS).await;
            }
        }
    }

    /// At the proxy's end, when there is nothing left to hold up.
    pub fn write_all_postponed(&self) {
        let postponed = std::mem::take(&mut *locked(&self.postponed));
        if postponed.is_empty() {
            return;
        }
        let write_all = || {
            let mut journal = Journal::open(&self.folders)?;
            for (event, _) in &postponed {
                journal.record(event)?;
            }
            Ok::<_, Refusal>(())
        };
        if let Err(refusal) = write_all() {
            (self.tell)(&format!(
                "up to {} rows are lost: {refusal}",
                postponed.len()
            ));
        }
    }

    fn postponed_since(&self) -> Option<Instant> {
        locked(&self.postponed).front().map(|(_, since)| *since)
    }

    /// False if the journal is still locked.
    fn write_oldest_postponed(&self) -> bool {
        let mut postponed = locked(&self.postponed);
        let is_done = postponed
            .front()
            .is_some_and(|(event, _)| self.is_done_with(event));
        if is_done {
            postponed.pop_front();
        }
        is_done
    }

    /// False if the journal is locked. A row that fails for another reason is reported, and not tried again.
    fn is_done_with(&self, event: &Event) -> bool {
        match self.try_record(event) {
            Ok(seq) => seq.is_some(),
            Err(refusal) => {
                (self.tell)(&refusal.error);
                true
            }
        }
    }

    fn try_record(&self, event: &Event) -> Result<Option<u64>> {
        locked(&self.recorder).try_record(&self.folders, event)
    }
}

impl QueueTurn<'_> {
    /// Keeps the turn during `work` if that ends soon. Otherwise those behind go ahead, and the turn that is returned
    /// is a later one.
    pub async fn during<T, E>(
        self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<(T, Self), E> {
        let queue = self.queue;
        // What one call is stuck at, the next may well be too, and their times must not add up.
        let is_anyone_stuck = Arc::strong_count(&queue.stepped_aside) > 1;
        let patience = if is_anyone_stuck {
            Duration::ZERO
        } else {
            JournalQueue::KEEPS_ITS_PLACE
        };
        let mut work = std::pin::pin!(work);
        if let Ok(outcome) = timeout(patience, &mut work).await {
            return Ok((outcome?, self));
        }
        drop(self);
        let stepped_aside = Arc::clone(&queue.stepped_aside);
        let outcome = work.await?;
        drop(stepped_aside);
        Ok((outcome, queue.turn().await))
    }

    /// Returns the row's `seq`, or None if another process has the journal open.
    pub fn try_record(&self, event: &Event) -> Result<Option<u64>> {
        self.queue.try_record(event)
    }
}

fn locked<T>(mutex: &sync::Mutex<T>) -> sync::MutexGuard<'_, T> {
    mutex.lock().expect("a panic ends the process")
}
