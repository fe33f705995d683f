//! `sysknife hook`.

use std::path::Path;
use std::process::ExitCode;

pub use sysknife_hook::DENIED;
use sysknife_protocol::Transaction;

pub fn run(policy: Option<&Path>, socket: &Path) -> ExitCode {
    sysknife_hook::run(policy, socket, announce)
}

/// Only a new hold needs a runtime, so the hook starts none before.
fn announce(hold: &Transaction) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    if let Ok(runtime) = runtime {
        runtime.block_on(async { sysknife_client::notify(hold) });
    }
}
