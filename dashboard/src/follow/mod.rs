//! Keeping the index up with the logs.

mod daemon;
mod journal;
mod verification;

use std::sync::Arc;

use crate::store::{Health, Log};
use crate::{Dashboard, Shared, blocking};

/// Returns once the latest rows are in the index. The older ones follow.
pub async fn start(dashboard: &Shared) {
    let mut journal = journal::Follower::default();
    let mut journal = blocking(dashboard, move |dashboard| {
        journal.catch_up(dashboard);
        journal
    })
    .await;
    let for_follower = Arc::clone(dashboard);
    std::thread::spawn(move || journal.follow(&for_follower));
    let for_verifier = Arc::clone(dashboard);
    std::thread::spawn(move || verification::watch(&for_verifier));
    daemon::start(dashboard).await;
}

impl Dashboard {
    /// Waits until the older rows are in the index too.
    pub async fn loaded(&self) {
        let _ = self
            .changes
            .subscribe()
            .wait_for(|()| !self.store().is_loading)
            .await;
    }

    fn report(&self, log: Log, health: Health) {
        if self.store().health[log as usize] != health {
            self.update(|store| store.health[log as usize] = health);
        }
    }
}
