//! How `sysknife` and `sysknife-models` start each other.
//!
//! `sysknife models` hands over to `sysknife-models`. Only `sysknife` can read and combine policy
//! files, so the server runs its hidden [`SETTINGS_COMMAND`] once, at start-up.

use std::env;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};
use serde::{Deserialize, Serialize};

use crate::settings::Models;

/// The program that pulls and serves models. It is no part of the default build.
pub const SERVER: &str = "sysknife-models";

/// What to tell a user who lacks [`SERVER`].
pub const INSTALL_HINT: &str =
    "it is optional; in sysknife's source, run `cargo install --locked --path models`";

/// The variable in which `sysknife models` leaves its own path for the server.
pub const SYSKNIFE_VARIABLE: &str = "SYSKNIFE_PROGRAM";

/// The command of `sysknife` that prints a `Result<ServerSettings, Refusal>` as JSON.
pub const SETTINGS_COMMAND: &str = "model-settings";

/// What the server needs to know of the policy in force.
#[derive(Serialize, Deserialize)]
pub struct ServerSettings {
    pub models: Models,
    /// The file in which the user would name a model.
    pub user_policy: String,
}

/// Looks for the program `name` beside the running one, and then on the `PATH`.
pub fn find(name: &str) -> Option<PathBuf> {
    if let Ok(running) = env::current_exe() {
        let beside = running.with_file_name(name);
        if beside.exists() {
            return Some(beside);
        }
    }
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(|path| is_executable(path))
}

fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, AccessFlags::X_OK).is_ok()
}
