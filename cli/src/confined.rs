//! The commands that work differently inside `sysknife run`.

use std::process::ExitCode;

use sysknife_base::{Refusal, Result};
use sysknife_supervisor::inside;

use crate::arguments::Command;
use crate::output::Output;
use crate::{change, guard};

/// None if the command runs inside as it does outside.
pub fn run(command: &Command) -> Option<Result<ExitCode>> {
    use guard::Command::{Allow, Chain, Dashboard, Hook, Log, Proxy, Rewind, Trust};
    let code = match command {
        Command::Guard(Hook { .. }) => return Some(Ok(hook())),
        Command::Guard(Proxy(options)) => inside::proxy(options.for_supervisor()),
        Command::Change(change::Command::Mcp) => inside::mcp(),
        // They would find none of the user's state, and answer as if there were none.
        Command::Guard(Allow(_) | Chain(_) | Dashboard(_) | Log(_) | Rewind(_) | Trust { .. }) => {
            Err(Refusal::forbidden(
                "this command is for a person, and the guard's state is not seen inside `sysknife run`",
                "ask the user to run it in a terminal of their own",
            ))
        }
        _ => return None,
    };
    Some(code.map(ExitCode::from))
}

pub fn hook() -> ExitCode {
    or_else(inside::hook().map(ExitCode::from), guard::hook::DENIED)
}

/// Reports a refusal on standard error alone, and gives the `failure` code for it.
pub fn or_else(outcome: Result<ExitCode>, failure: u8) -> ExitCode {
    outcome.unwrap_or_else(|refusal| {
        Output { json: false }.refusal(&refusal);
        failure.into()
    })
}
