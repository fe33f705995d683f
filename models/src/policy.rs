//! Asks `sysknife` which models the policy names, so that only the guard interprets policy files.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use sysknife_base::{Refusal, Result};
use sysknife_models_protocol::programs::{
    self, SETTINGS_COMMAND, SYSKNIFE_VARIABLE, ServerSettings,
};

/// The settings in force in the current folder. `named_policy` is the value of `--policy`.
///
/// `sysknife` itself says on standard error which settings it ignores.
pub fn load(named_policy: Option<&Path>) -> Result<ServerSettings> {
    let sysknife = env::var_os(SYSKNIFE_VARIABLE)
        .map(PathBuf::from)
        .or_else(|| programs::find("sysknife"))
        .ok_or_else(|| unreadable("sysknife is neither beside sysknife-models nor on the PATH"))?;
    let mut command = Command::new(&sysknife);
    command.arg(SETTINGS_COMMAND).stderr(Stdio::inherit());
    if let Some(file) = named_policy {
        let mut option = OsString::from("--policy=");
        option.push(file);
        command.arg(option);
    }
    let sysknife = sysknife.display();
    let output = command
        .output()
        .map_err(|error| unreadable(&format!("{sysknife} cannot be started: {error}")))?;
    match serde_json::from_slice(&output.stdout) {
        Ok(answer) => answer,
        Err(_) => Err(unreadable(&format!(
            "{sysknife} failed, or is of another version"
        ))),
    }
}

fn unreadable(cause: &str) -> Refusal {
    Refusal::unavailable(
        format!("the policy cannot be read: {cause}"),
        "install sysknife and sysknife-models from the same source, and run `sysknife models serve`",
    )
}
