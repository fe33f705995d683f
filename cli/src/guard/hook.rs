//! `sysknife hook`.

use std::path::Path;
use std::process::ExitCode;

pub use sysknife_hook::DENIED;

pub fn run(policy: Option<&Path>, socket: &Path) -> ExitCode {
    sysknife_hook::run(policy, socket, sysknife_client::notify_blocking)
}
