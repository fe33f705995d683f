//! Deleting old copies for undo. The log, and what `history` lists, stay.

use std::sync::Arc;
use std::time::Duration;

use crate::daemon::{Daemon, blocking};
use crate::worker::step_log;

pub async fn keep_tidy(daemon: Arc<Daemon>) {
    loop {
        // An undo that is under way may be using what would go.
        let turn = Arc::clone(&daemon.turn).lock_owned().await;
        let tidying = Arc::clone(&daemon);
        blocking(move || {
            prune(&tidying);
            drop(turn);
        })
        .await;
        let _ = tokio::time::timeout(Duration::from_secs(3600), daemon.has_run.notified()).await;
        // A burst of runs is tidied up after once.
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}

fn prune(daemon: &Daemon) {
    let store = &daemon.store;
    let limits = &daemon.config.undo;
    let oldest = jiff::Timestamp::now().as_second() - i64::from(limits.keep_days) * 24 * 3600;
    let mut ended = Vec::new();
    for (_, txn) in store.recent().unwrap_or_default() {
        let folder = store.folder(&txn);
        if !folder.is_pruned()
            && let Some(ending) = store.ending(&txn)
        {
            ended.push((folder, ending.at));
        }
    }
    // Plans that never ran come last, so that proposing cannot push out what undo needs.
    ended.sort_by_cached_key(|(folder, at)| std::cmp::Reverse((step_log::exists(folder), *at)));

    let mut bytes = 0;
    for (place, (folder, at)) in ended.iter().enumerate() {
        bytes += folder.bytes();
        let is_too_old = at.as_second() <= oldest;
        // The latest is kept whatever its size.
        let is_too_much = place > 0 && bytes > u64::from(limits.keep_mib) << 20;
        if is_too_old || is_too_much {
            folder.prune();
        }
    }
    store.reserve().refill();
}
