//! Where a step runs if it has to wait, and when a row is written.

use std::sync::Arc;

use sysknife_base::Result;

use super::queue::{JournalQueue, QueueTurn};
use crate::folders::Folders;
use crate::journal::{Event, Journal};
use crate::waiting;

/// What a channel does about a step that has to wait for a lock, the disk or the daemon.
#[derive(Clone)]
pub enum Scheduling {
    /// The process serves one call, so it just waits. [`waiting::finish`] runs the pipeline without a runtime.
    Blocking,
    /// The thread serves other calls too, so such a step runs on another.
    Concurrent,
    /// The same, and calls keep their order by taking turns in this queue.
    Queued(Arc<JournalQueue>),
}

/// The right to write the next row that a call or a result waits for.
pub(super) enum Turn<'a> {
    Blocking,
    Concurrent,
    Queued(QueueTurn<'a>),
}

impl Scheduling {
    pub(super) fn is_blocking(&self) -> bool {
        matches!(self, Self::Blocking)
    }

    /// Runs `step` on this thread. None if it has changed nothing, and must be run again where it may wait.
    pub(super) fn attempt<T>(&self, step: impl FnOnce() -> T) -> Option<T> {
        match self {
            Self::Blocking => Some(step()),
            Self::Concurrent | Self::Queued(_) => waiting::attempt(step),
        }
    }

    pub(super) async fn turn(&self) -> Turn<'_> {
        match self {
            Self::Blocking => Turn::Blocking,
            Self::Concurrent => Turn::Concurrent,
            Self::Queued(queue) => Turn::Queued(queue.turn().await),
        }
    }

    /// For a row that nothing depends on. A queue postpones it while the journal is locked.
    pub(super) async fn record_soon(&self, folders: &Folders, event: Event) -> Result<()> {
        if let Self::Queued(queue) = self {
            queue.record_soon(event);
        } else {
            self.turn().await.record(folders, event).await?;
        }
        Ok(())
    }
}

impl Turn<'_> {
    /// Does `work`. In a queue, long work lets other calls go ahead, and the turn that is returned is a later one.
    pub async fn during<T, E>(
        self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<(T, Self), E> {
        let Self::Queued(turn) = self else {
            return Ok((work.await?, self));
        };
        let (outcome, turn) = turn.during(work).await?;
        Ok((outcome, Self::Queued(turn)))
    }

    /// Returns the row's `seq`.
    pub async fn record(&self, folders: &Folders, event: Event) -> Result<u64> {
        match self {
            Self::Blocking => return Journal::open(folders)?.record(&event),
            Self::Queued(turn) if event.is_routine() => {
                if let Some(seq) = turn.try_record(&event)? {
                    return Ok(seq);
                }
            }
            Self::Queued(_) | Self::Concurrent => {}
        }
        let folders = folders.clone();
        waiting::on_another_thread(move || Journal::open(&folders)?.record(&event)).await
    }
}
