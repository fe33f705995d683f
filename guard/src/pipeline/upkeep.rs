//! Work that a call does on the side, since the guard has no process of its own.

use super::channel::Channel;
use crate::Guard;
use crate::journal::Journal;

impl Guard {
    /// Keeps the journal within the policy's limits. A failure stops no call, and `doctor` reports it.
    pub(super) async fn prune_journal(&self, channel: &impl Channel) {
        if !Journal::needs_pruning(&self.folders, self.policy.journal) {
            return;
        }
        let prune = |guard: &Self| Journal::prune(&guard.folders, guard.policy.journal);
        if channel.scheduling().attempt(|| prune(self)).is_none() {
            let _ = self.on_another_thread(prune).await;
        }
    }
}
