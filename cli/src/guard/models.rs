//! `sysknife models` hands over to a program of its own, which is no part of the default build.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use sysknife_base::{Refusal, Result};
use sysknife_models_protocol::programs::{
    self, INSTALL_HINT, SERVER, SYSKNIFE_VARIABLE, ServerSettings,
};

use super::NamedPolicy;
use crate::output::Output;

/// It returns only if that program cannot be started.
pub fn run(words: &[OsString], output: Output) -> Refusal {
    let Some(server) = programs::find(SERVER) else {
        let cause = format!("{SERVER} is neither beside sysknife nor on the PATH");
        return Refusal::unavailable(cause, INSTALL_HINT);
    };
    let mut command = Command::new(server);
    if let Ok(sysknife) = std::env::current_exe() {
        command.env(SYSKNIFE_VARIABLE, sysknife);
    }
    if output.json {
        command.arg("--json");
    }
    let error = command.args(words).exec();
    Refusal::unavailable(format!("{SERVER} cannot be started: {error}"), INSTALL_HINT)
}

/// Tells the model server what the policy names, or why the policy cannot be used.
pub fn print_settings(policy: &NamedPolicy) -> ExitCode {
    println!("{}", serde_json::json!(settings(policy)));
    ExitCode::SUCCESS
}

fn settings(policy: &NamedPolicy) -> Result<ServerSettings> {
    let guard = policy.guard(None)?;
    let folders = &guard.folders;
    let user_policy = folders
        .named_policy
        .as_ref()
        .unwrap_or(&folders.user_policy);
    Ok(ServerSettings {
        models: guard.policy.content.models.as_ref().clone(),
        user_policy: user_policy.display().to_string(),
    })
}
