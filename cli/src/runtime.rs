//! The asynchronous runtime, which only the commands that need it start.

/// Runs `work` to its end on this thread.
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .expect("a runtime");
    let outcome = runtime.block_on(work);
    // A thread may still be waiting on standard input.
    runtime.shutdown_background();
    outcome
}
