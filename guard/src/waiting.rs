//! Using the guard from a thread that serves other calls too, as a proxy's and the MCP server's does.
//!
//! Most steps only read, and take less time than handing them to another thread would. So a step is first attempted where
//! it is. Every change needs a lock or the daemon, and the attempt ends before either is asked. The step has then changed
//! nothing, and is run from its start on a thread that may wait.

use std::cell::Cell;
use std::task::{Context, Poll, Waker};

use sysknife_base::{Refusal, Result};

#[derive(Clone, Copy, PartialEq)]
enum Waiting {
    Allowed,
    Forbidden,
    /// It is forbidden, and the step has asked for it.
    Refused,
}

thread_local! {
    static WAITING: Cell<Waiting> = const { Cell::new(Waiting::Allowed) };
}

/// Runs `step`. None if it would have had to wait for a lock, for the disk under one, or for the daemon.
pub(crate) fn attempt<T>(step: impl FnOnce() -> T) -> Option<T> {
    WAITING.set(Waiting::Forbidden);
    let outcome = step();
    match WAITING.replace(Waiting::Allowed) {
        Waiting::Refused => None,
        _ => Some(outcome),
    }
}

/// Runs `step` where it may wait. It runs to its end even if the caller stops waiting.
pub async fn on_another_thread<T: Send + 'static>(step: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(step).await {
        Ok(outcome) => outcome,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The program is ending.
        Err(_) => std::future::pending().await,
    }
}

/// Comes before anything that may wait. Within an `attempt` it fails, and the attempt's outcome is thrown away.
pub(crate) fn require_may_wait() -> Result<()> {
    if WAITING.get() == Waiting::Allowed {
        return Ok(());
    }
    WAITING.set(Waiting::Refused);
    Err(Refusal::unavailable(
        "this thread must not wait",
        "this is a fault in sysknife; please report it",
    ))
}

/// Runs the pipeline for a blocking channel. It waits in place and never yields, so it needs no runtime.
pub fn finish<T>(pipeline: impl Future<Output = T>) -> T {
    match std::pin::pin!(pipeline).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => outcome,
        Poll::Pending => unreachable!("a blocking channel waits in place"),
    }
}
