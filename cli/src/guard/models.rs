//! `sysknife models` hands over to a program of its own, which is no part of the default install.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::Command;

use sysknife_base::Refusal;

use crate::terminal::Output;

const PROGRAM: &str = "sysknife-models";

/// It returns only if that cannot be started.
pub fn run(words: &[OsString], output: Output) -> Refusal {
    let beside = std::env::current_exe()
        .map(|program| program.with_file_name(PROGRAM))
        .ok()
        .filter(|path| path.exists());
    let error = Command::new(beside.unwrap_or(PROGRAM.into()))
        .args(output.json.then_some("--json"))
        .args(words)
        .exec();
    let cause = match error.kind() {
        ErrorKind::NotFound => format!("{PROGRAM} is neither beside sysknife nor on the PATH"),
        _ => format!("{PROGRAM} cannot be started: {error}"),
    };
    Refusal::unavailable(
        cause,
        "it is optional; in sysknife's source, run `cargo install --locked --path models`",
    )
}
