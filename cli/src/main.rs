//! The `sysknife` command. It parses arguments, calls the crate that does the work, and renders the answer.
//!
//! Start at `arguments.rs`, which declares the groups of commands. Each group has a module with its own
//! `Command` and `run`. `output.rs` chooses between JSON and text, and `render.rs` writes the text.

mod approve;
mod approver;
mod arguments;
mod audit;
mod change;
mod confined;
mod exit;
mod guard;
mod help;
mod input;
mod output;
mod pager;
mod prompt;
mod remote;
mod render;
mod runtime;
mod screen;
mod setup;
mod terminal;
mod wrap;

use std::ffi::OsStr;
use std::process::ExitCode;

use clap::CommandFactory;
use clap::error::ErrorKind;
use sysknife_base::{Refusal, Result};
use sysknife_protocol::{Client, DEFAULT_SOCKET};
use sysknife_supervisor::{CANNOT_CONFINE, helper, inside};

use crate::arguments::{Arguments, Command, Internal};
use crate::exit::USAGE;
use crate::output::Output;
use crate::runtime::block_on;

fn main() -> ExitCode {
    let mut words = std::env::args_os().skip(1);
    let verb = words.next().unwrap_or_default();
    if verb == sysknife_proxy::reaper::COMMAND {
        return sysknife_proxy::reaper::run(&words.collect::<Vec<_>>()).into();
    }
    if verb == helper::COMMAND {
        return confined::or_else(helper::run(&words.collect::<Vec<_>>()), USAGE);
    }
    if verb == inside::SSH_COMMAND {
        let outcome = inside::ssh(&words.collect::<Vec<_>>());
        return confined::or_else(outcome.map(ExitCode::from), u8::MAX);
    }
    // It runs before each of an agent's calls, and building the parser would be a large part of its time.
    if verb == "hook" && words.len() == 0 {
        if inside::is_inside() {
            return confined::hook();
        }
        let socket = std::env::var_os("SYSKNIFE_SOCKET").unwrap_or_else(|| DEFAULT_SOCKET.into());
        return guard::hook::run(None, socket.as_ref());
    }
    parse_and_run(&verb)
}

/// Inlined, its large frame would have each hook touch a dozen more pages of stack.
#[inline(never)]
fn parse_and_run(verb: &OsStr) -> ExitCode {
    let misuse = match verb.to_str() {
        Some("hook") => guard::hook::DENIED,
        Some("run") => CANNOT_CONFINE,
        _ => USAGE,
    };
    let arguments = match Arguments::of_this_process() {
        Ok(arguments) => arguments,
        Err(error) => {
            let _ = error.print();
            if error.kind() == ErrorKind::UnknownArgument && (verb == "check" || verb == "dry-run")
            {
                eprintln!(
                    "hint: the command is one argument, in quotes: sysknife {} 'rm -r build'",
                    verb.display()
                );
            }
            return if error.use_stderr() {
                misuse.into()
            } else {
                ExitCode::SUCCESS
            };
        }
    };
    let output = Output {
        json: arguments.json,
    };
    if !arguments.host.is_empty() && !remote::can_run(&arguments.command) {
        output.refusal(&Refusal::invalid(
            "this command works on this host only",
            "leave out --host, or run it there through ssh",
        ));
        return misuse.into();
    }
    if inside::is_inside()
        && let Some(outcome) = confined::run(&arguments.command)
    {
        return confined::or_else(outcome, USAGE);
    }
    run(arguments, output).unwrap_or_else(|refusal| {
        output.refusal(&refusal);
        ExitCode::FAILURE
    })
}

fn run(arguments: Arguments, output: Output) -> Result<ExitCode> {
    let Arguments {
        command,
        socket,
        host,
        ..
    } = arguments;
    if !host.is_empty() {
        return block_on(remote::run(command, &host, output));
    }
    match command {
        Command::Setup(command) => setup::run(command, &socket, Arguments::command, output),
        Command::Change(command) => block_on(change::run(command, Client::new(socket), output)),
        Command::Approve(command) => block_on(approve::run(command, Client::new(socket), output)),
        Command::Audit(command) => block_on(audit::run(command, Client::new(socket), output)),
        Command::Guard(command) => Ok(guard::run(command, &socket, output)),
        Command::Internal(Internal::Relay) => {
            let relayed = block_on(sysknife_client::remote::relay(&Client::new(socket)));
            Ok(exit::failure_if(relayed.is_err()))
        }
        Command::Internal(Internal::DryRunStage { name }) => Ok(sysknife_sandbox::stage(&name)),
    }
}
