//! Reading a person's answers.

use std::io::{self, IsTerminal};

use nix::sys::termios::{FlushArg, LocalFlags, SetArg, tcflush, tcgetattr, tcsetattr};
use sysknife_base::text::visible;
use sysknife_base::{Refusal, Result};

use crate::output::Output;

/// Returns the next line that is typed, without its end.
pub fn ask(prompt: &str, output: Output) -> Result<String> {
    // Keys pressed before the prompt was on screen are not an answer to it.
    let _ = tcflush(io::stdin(), FlushArg::TCIFLUSH);
    output.prompt(prompt);
    let mut typed = String::new();
    io::stdin().read_line(&mut typed).map_err(unreadable)?;
    Ok(typed.trim_end_matches(['\r', '\n']).into())
}

/// Asks twice, without echo.
pub fn ask_secret(mark: &str, output: Output) -> Result<String> {
    let usual = tcgetattr(io::stdin()).map_err(unreadable)?;
    let mut silent = usual.clone();
    silent.local_flags = silent
        .local_flags
        .difference(LocalFlags::ECHO)
        .union(LocalFlags::ECHONL);
    tcsetattr(io::stdin(), SetArg::TCSANOW, &silent).map_err(unreadable)?;
    let typed = [
        format!("Enter {}: ", visible(mark)),
        "Enter it again: ".into(),
    ]
    .map(|prompt| ask(&prompt, output));
    tcsetattr(io::stdin(), SetArg::TCSANOW, &usual).map_err(unreadable)?;
    let [first, second] = typed;
    if first == second {
        first
    } else {
        Err(Refusal::invalid(
            "the two entries differ, so nothing was approved",
            "try again",
        ))
    }
}

fn unreadable(error: impl std::fmt::Display) -> Refusal {
    Refusal::invalid(format!("cannot read the answer: {error}"), "try again")
}

pub fn require_terminal() -> Result<()> {
    if io::stdin().is_terminal() {
        return Ok(());
    }
    Err(Refusal::forbidden(
        "approving needs a person at a terminal",
        "run `sysknife approve` in one",
    ))
}
