//! What all connections share.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use sysknife_base::{Refusal, Result};
use sysknife_catalogue::Rights;
use sysknife_protocol::Verified;
use tokio::sync::Notify;

use crate::caller::Caller;
use crate::config::Config;
use crate::host::{Machine, OwnFiles, Planning, Reader};
use crate::polkit::Polkit;
use crate::store::Store;
use crate::transaction_log::TransactionLog;

pub struct Daemon {
    pub config: Config,
    pub store: Store,
    pub own: OwnFiles,
    pub polkit: Polkit,
    /// Found at start-up, because after an upgrade the kernel reports the old, deleted file.
    pub program: PathBuf,
    /// Held from the last look at the host until the worker has finished, so changes never overlap.
    pub turn: Arc<tokio::sync::Mutex<()>>,
    /// Woken when a row has been written without a sync.
    pub unsynced: Notify,
    /// Woken when a run has ended, so that old copies can be deleted.
    pub has_run: Notify,
    /// The last verification of the whole log.
    pub verified: Mutex<Option<(Verified, Instant)>>,
    log: Mutex<TransactionLog>,
}

impl Daemon {
    pub fn start(config: Config) -> Result<Self> {
        let program = std::env::current_exe().map_err(|error| {
            Refusal::unavailable(format!("cannot find this program: {error}"), "mount /proc")
        })?;
        let store = Store::open(&config.state_dir)?;
        Ok(Self {
            log: Mutex::new(TransactionLog::open(store.clone())?),
            own: OwnFiles::new(&config, &program),
            polkit: Polkit::beside(&program),
            turn: Arc::default(),
            unsynced: Notify::new(),
            has_run: Notify::new(),
            verified: Mutex::default(),
            config,
            store,
            program,
        })
    }

    /// Locks the log. This may wait for the disk, so it must not be called on the async thread.
    pub fn log(&self) -> MutexGuard<'_, TransactionLog> {
        self.log.lock().expect("a panic aborts")
    }

    /// The host, as a read sees it.
    pub fn machine<'d>(&'d self, caller: &'d Caller, rights: Rights) -> Machine<'d> {
        Machine::new(&self.own, caller.reader(), rights)
    }

    /// The host, as planning sees it.
    pub fn planning<'d>(&'d self, requester: Reader<'d>) -> Planning<'d> {
        Planning::new(&self.own, requester, &self.config)
    }

    /// A sync for each read would cost more than the read, so their rows reach the disk together.
    pub async fn sync_reads(self: Arc<Self>) {
        loop {
            self.unsynced.notified().await;
            tokio::time::sleep(Duration::from_secs(1)).await;
            let daemon = Arc::clone(&self);
            blocking(move || daemon.log().sync()).await;
        }
    }
}

/// Runs `work` on a thread that may block. It runs to its end even if the caller stops waiting.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The daemon is shutting down.
        Err(_) => std::future::pending().await,
    }
}
