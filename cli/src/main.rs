//! The `sysknife` command: everything that needs no privilege.

mod approve;
mod arguments;
mod audit;
mod guard;
mod holds;
mod input;
mod install;
mod remote;
mod render;
mod setup;
mod snippet;
mod terminal;
mod tour;
mod wrap;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use clap::error::ErrorKind;
use sysknife_base::{Code, Refusal, Result};
use sysknife_client::{Hosts, PlanArgs, Verbs};
use sysknife_protocol::{Client, DEFAULT_SOCKET, Purpose, Request, State, TxnId};
use sysknife_setup::Person;
use sysknife_setup::doctor::{self, Health};

use crate::arguments::{Arguments, Command};
use crate::terminal::Output;

/// `execute` has not finished, a command is yellow, `approve` needs a second person, or `audit verify` could not tell.
const UNDECIDED: u8 = 2;
/// clap's own code for this is 2, which has the meaning above.
const USAGE: u8 = 3;

fn main() -> ExitCode {
    let mut words = std::env::args_os().skip(1);
    let verb = words.next().unwrap_or_default();
    if verb == sysknife_proxy::reaper::COMMAND {
        return sysknife_proxy::reaper::run(&words.collect::<Vec<_>>()).into();
    }
    // It runs before each of an agent's calls, and building the parser would be a large part of its time.
    if verb == "hook" && words.len() == 0 {
        let socket = std::env::var_os("SYSKNIFE_SOCKET").unwrap_or_else(|| DEFAULT_SOCKET.into());
        return guard::hook::run(None, socket.as_ref());
    }
    parse_and_run(&verb)
}

/// Inlined, its large frame would have each hook touch a dozen more pages of stack.
#[inline(never)]
fn parse_and_run(verb: &OsStr) -> ExitCode {
    let is_hook = verb == "hook";
    let arguments = match Arguments::try_parse() {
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
            let misuse = if is_hook { guard::hook::DENIED } else { USAGE };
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
    let outcome = match arguments.command {
        command if !arguments.host.is_empty() && !command.can_be_remote() => {
            output.refusal(&Refusal::invalid(
                "this command works on this host only",
                "leave out --host, or run it there through ssh",
            ));
            Ok(if is_hook { guard::hook::DENIED } else { USAGE }.into())
        }
        // It enters a namespace, which only a process without threads can.
        Command::Try { stage, dashboard } => tour::run(stage, dashboard),
        Command::DryRunStage { name } => Ok(sysknife_sandbox::stage(&name)),
        Command::Guard(command) => Ok(guard::run(command, &arguments.socket, output)),
        command => {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .expect("a runtime");
            let outcome = match arguments.host.is_empty() {
                true => runtime.block_on(run(command, Client::new(arguments.socket), output)),
                false => runtime.block_on(run_remotely(command, &arguments.host, output)),
            };
            // A thread may still be waiting on standard input.
            runtime.shutdown_background();
            outcome
        }
    };
    outcome.unwrap_or_else(|refusal| {
        output.refusal(&refusal);
        ExitCode::FAILURE
    })
}

async fn run(command: Command, client: Client, output: Output) -> Result<ExitCode> {
    let verbs = Verbs::new(client);
    match command {
        Command::Mcp => sysknife_mcp::serve(Client::new(verbs.client().socket())).await?,
        Command::Actions { markdown: true, .. } => {
            terminal::print(sysknife_catalogue::reference().trim_end())
        }
        Command::Actions { query, .. } => {
            output.report(&verbs.actions(&query.join(" ")), render::actions)
        }
        Command::Read { action, args } => output.report(
            &verbs.read(input::call(action, &args)?).await?,
            render::value,
        ),
        Command::Plan {
            file,
            reason,
            action,
            args,
        } => {
            output.report(
                &verbs.plan(plan_of(file, reason, action, &args)?).await?,
                render::transaction,
            );
        }
        Command::Execute { txn, wait } => return execute(&verbs, txn, wait, output).await,
        Command::Undo { txn } => output.report(&verbs.undo(txn).await?, render::transaction),
        Command::Cancel { txn } => output.report(&verbs.cancel(txn).await?, render::transaction),
        Command::History {
            txn,
            since,
            limit,
            fleet,
        } if fleet.database.is_some() => {
            return audit::fleet::history(&fleet, txn, since.as_deref(), limit, output).await;
        }
        Command::History {
            txn, since, limit, ..
        } => {
            output.report(
                &verbs.history(txn, since.as_deref(), limit).await?,
                render::listing,
            );
        }
        Command::Doctor => return diagnose(verbs.client(), output).await,
        Command::Setup(options) => return setup::run(&options, verbs.client(), output).await,
        Command::WrapConfig(options) => {
            return wrap::run(&options, verbs.client().socket(), output);
        }
        Command::Snippet(options) => snippet::run(&options, verbs.client().socket())?,
        Command::Install { stage: Some(root) } => install::stage(&root, output)?,
        Command::Install { stage: None } => install::install(output)?,
        Command::Uninstall => install::uninstall(output)?,
        Command::Approve {
            txn,
            key: Some(key),
            ..
        } => return approve::with_key(verbs.client(), txn, &key, output).await,
        Command::Approve { txn, watch, .. } => {
            return approve::run(verbs.client(), txn, watch, output).await;
        }
        Command::Confirm { txn } => {
            return approve::decide(verbs.client(), txn, Purpose::Confirm, output).await;
        }
        Command::Deny { txn, reason } => output.report(
            &holds::deny(verbs.client(), txn, reason).await?,
            render::transaction,
        ),
        Command::Pending if verbs.client().host().is_some() => output.report(
            &verbs.client().call(&Request::Pending).await?,
            render::listing,
        ),
        Command::Pending => output.report(
            &holds::pending(verbs.client()).await.reported()?,
            render::listing,
        ),
        Command::Show { txn } => output.report(
            &holds::show(verbs.client(), txn).await?,
            render::transaction,
        ),
        Command::Relay => return Ok(u8::from(remote::relay(verbs.client()).await.is_err()).into()),
        Command::Audit(command) => return audit::run(command, verbs.client(), output).await,
        Command::Try { .. } | Command::DryRunStage { .. } | Command::Guard(_) => {
            unreachable!("handled before the runtime starts")
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn run_remotely(command: Command, names: &[String], output: Output) -> Result<ExitCode> {
    let configured = Hosts::load()?;
    let hosts = configured.all(names)?;
    // A group of one is still a group, so that the answer's form does not depend on its size.
    let only = configured.one(&names.join(",")).ok();
    Ok(match (command, only) {
        (Command::Approve { watch: true, .. }, _) => Err(Refusal::invalid(
            "--watch works on this host only",
            "run `ssh -t HOST sysknife approve --watch`",
        ))?,
        (Command::Approve { txn, key, .. }, Some(host)) => match key.or(configured.key.clone()) {
            Some(key) => approve::with_key(&Client::remote(host), txn, &key, output).await?,
            None => remote::at_its_terminal(host, "approve", txn.as_ref())?,
        },
        (Command::Confirm { txn }, Some(host)) => {
            remote::at_its_terminal(host, "confirm", Some(&txn))?
        }
        (command, Some(host)) => run(command, Client::remote(host), output).await?,
        (Command::Approve { txn: None, key, .. }, _) => {
            remote::sitting(
                &hosts,
                remote::require_key(key.as_deref().or(configured.key.as_deref()))?,
                output,
            )
            .await?
        }
        (
            Command::Plan {
                file,
                reason,
                action,
                args,
            },
            _,
        ) => {
            let plan = plan_of(file, reason, action, &args)?;
            remote::on_each(
                &hosts,
                async |client| Verbs::new(client).plan(plan.clone()).await,
                render::transaction,
                output,
            )
            .await
        }
        (Command::Read { action, args }, _) => {
            let call = input::call(action, &args)?;
            remote::on_each(
                &hosts,
                async |client| Verbs::new(client).read(call.clone()).await,
                render::value,
                output,
            )
            .await
        }
        (Command::Pending, _) => {
            remote::on_each(
                &hosts,
                async |client| client.call(&Request::Pending).await,
                render::listing,
                output,
            )
            .await
        }
        (
            Command::History {
                txn: None,
                since,
                limit,
                ..
            },
            _,
        ) => {
            remote::on_each(
                &hosts,
                async |client| {
                    Verbs::new(client)
                        .history(None, since.as_deref(), limit)
                        .await
                },
                render::listing,
                output,
            )
            .await
        }
        _ => Err(Refusal::invalid(
            "this takes one host",
            "a transaction and a log each belong to one",
        ))?,
    })
}

fn plan_of(
    file: Option<PathBuf>,
    reason: String,
    action: Option<String>,
    args: &[String],
) -> Result<PlanArgs> {
    match file {
        Some(file) => input::plan_file(&file),
        None => Ok(PlanArgs {
            reason,
            steps: vec![input::call(action.unwrap_or_default(), args)?],
        }),
    }
}

async fn execute(verbs: &Verbs, txn: TxnId, wait_seconds: u32, output: Output) -> Result<ExitCode> {
    let transaction = verbs.execute(txn, wait_seconds, terminal::progress).await?;
    output.report(&transaction, render::transaction);
    Ok(match transaction.state {
        State::Succeeded | State::Unchanged => ExitCode::SUCCESS,
        state if state.is_final() => ExitCode::FAILURE,
        _ => UNDECIDED.into(),
    })
}

async fn diagnose(client: &Client, output: Output) -> Result<ExitCode> {
    // The log needs root, which the other checks give up: they are about the user who ran sudo.
    let first_status = doctor::status(&Client::new(client.socket())).await;
    let whole_log = match &first_status {
        Ok(status) => audit::check(status).await,
        Err(_) => None,
    };
    let person = Person::invoking()?;
    let status = match first_status {
        // A daemon that is stuck is not waited for twice.
        Err(refusal) if refusal.code == Code::Unavailable => Err(refusal),
        _ => doctor::status(client).await,
    };
    let mut diagnosis = doctor::diagnose(client, &person, status).await;
    diagnosis.checks.extend(whole_log);
    output.report(&diagnosis, render::diagnosis);
    Ok(u8::from(
        diagnosis
            .checks
            .iter()
            .any(|check| check.status == Health::Fail),
    )
    .into())
}
