//! Writing the journal's rows without stopping the proxy's thread.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use sysknife_base::{Refusal, Result};
use sysknife_guard::journal::{Event, Journal, Recorder};
use sysknife_guard::{Folders, waiting};
use tokio::sync::{Mutex, MutexGuard, Notify};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::delayed::KEEPS_ITS_PLACE;
use crate::tell;

/// One for each request that can be unanswered.
const MAX_POSTPONED: usize = 65_536;
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(20);
/// An answer waits this long for the row of its call's end, so that only a stuck lock lets it go first.
const WAIT_FOR_POSTPONED: Duration = Duration::from_millis(250);

pub struct Rows {
    folders: Folders,
    recorder: RefCell<Recorder>,
    turn: Mutex<()>,
    /// Each call that has given up its turn during a long wait holds a clone.
    stepped_aside: Rc<()>,
    /// Those that found the journal locked, oldest first, each with the time when it did.
    postponed: RefCell<VecDeque<(Event, Instant)>>,
    changed: Notify,
}

/// The right to write a row that a message waits for. Turns are given in the order in which they were asked for.
pub struct Turn<'a> {
    rows: &'a Rows,
    _turn: MutexGuard<'a, ()>,
}

impl Rows {
    pub fn new(folders: &Folders) -> Self {
        Self {
            folders: folders.clone(),
            recorder: RefCell::default(),
            turn: Mutex::default(),
            stepped_aside: Rc::default(),
            postponed: RefCell::default(),
            changed: Notify::new(),
        }
    }

    pub async fn turn(&self) -> Turn<'_> {
        // `lock` now and then yields to other tasks although the turn is free, which would count as a delay.
        let turn = match self.turn.try_lock() {
            Ok(turn) => turn,
            Err(_) => self.turn.lock().await,
        };
        Turn {
            rows: self,
            _turn: turn,
        }
    }

    /// For a row that nothing depends on. If the journal is locked, it is written once that ends.
    pub fn record_soon(&self, event: Event) {
        let mut postponed = self.postponed.borrow_mut();
        if postponed.is_empty() && self.is_done_with(&event) {
            return;
        }
        if postponed.len() == MAX_POSTPONED {
            return tell("a row is lost: the journal is locked, and 65,536 others wait for it");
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
        let postponed = self.postponed.take();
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
            tell(&format!(
                "up to {} rows are lost: {refusal}",
                postponed.len()
            ));
        }
    }

    fn postponed_since(&self) -> Option<Instant> {
        self.postponed.borrow().front().map(|(_, since)| *since)
    }

    /// False if the journal is still locked.
    fn write_oldest_postponed(&self) -> bool {
        let mut postponed = self.postponed.borrow_mut();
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
                tell(&refusal.error);
                true
            }
        }
    }

    fn try_record(&self, event: &Event) -> Result<Option<u64>> {
        self.recorder.borrow_mut().try_record(&self.folders, event)
    }
}

impl Turn<'_> {
    /// Keeps the turn during `work` if that ends soon. Otherwise those behind go ahead, and the turn that is returned
    /// is a later one.
    pub async fn during<T, E>(
        self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<(T, Self), E> {
        let rows = self.rows;
        // What one call is stuck at, the next may well be too, and their times must not add up.
        let is_anyone_stuck = Rc::strong_count(&rows.stepped_aside) > 1;
        let patience = if is_anyone_stuck {
            Duration::ZERO
        } else {
            KEEPS_ITS_PLACE
        };
        let mut work = std::pin::pin!(work);
        if let Ok(outcome) = timeout(patience, &mut work).await {
            return Ok((outcome?, self));
        }
        drop(self);
        let stepped_aside = Rc::clone(&rows.stepped_aside);
        let outcome = work.await?;
        drop(stepped_aside);
        Ok((outcome, rows.turn().await))
    }

    /// Returns the row's `seq`.
    pub async fn record(&self, event: Event) -> Result<u64> {
        if event.is_routine()
            && let Some(seq) = self.rows.try_record(&event)?
        {
            return Ok(seq);
        }
        let folders = self.rows.folders.clone();
        waiting::on_another_thread(move || Journal::open(&folders)?.record(&event)).await
    }
}
