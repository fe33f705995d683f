//! `--host`: the same commands, on one other host or on several.

use std::path::Path;
use std::process::ExitCode;

use serde::Serialize;
use serde_json::json;
use sysknife_base::{Refusal, Result};
use sysknife_client::rollout::{Ending, Rollout};
use sysknife_client::{Hosts, Verbs, remote};
use sysknife_protocol::{Client, Purpose, Request, TxnId};

use crate::approver::TerminalApprover;
use crate::arguments::Command;
use crate::exit::{self, USAGE};
use crate::output::Output;
use crate::terminal::{self, BOLD};
use crate::{approve, audit, change, input, render};

/// Whether `command` takes `--host`.
pub fn can_run(command: &Command) -> bool {
    match command {
        Command::Change(command) => !matches!(command, change::Command::Mcp),
        Command::Approve(_) => true,
        Command::Audit(command) => !command.reads_the_database(),
        Command::Setup(_) | Command::Guard(_) | Command::Internal(_) => false,
    }
}

pub async fn run(mut command: Command, names: &[String], output: Output) -> Result<ExitCode> {
    let configured = Hosts::load()?;
    let hosts = configured.all(names)?;
    if let Command::Approve(approve::Command::Approve { watch, key, .. }) = &mut command {
        if *watch {
            return Err(Refusal::invalid(
                "--watch works on this host only",
                "run `ssh -t HOST sysknife approve --watch`",
            ));
        }
        if key.is_none() {
            key.clone_from(&configured.key);
        }
    }
    // A group of one is still a group, so that the answer's form does not depend on its size.
    match configured.one(&names.join(",")) {
        Ok(host) => on_one(command, host, output).await,
        Err(_) => on_several(command, &hosts, output).await,
    }
}

async fn on_one(command: Command, host: &str, output: Output) -> Result<ExitCode> {
    match command {
        Command::Approve(approve::Command::Approve { txn, key: None, .. }) => {
            at_its_terminal(host, Purpose::Approve, txn.as_ref(), output)
        }
        Command::Approve(approve::Command::Confirm { txn }) => {
            at_its_terminal(host, Purpose::Confirm, Some(&txn), output)
        }
        Command::Approve(command) => approve::run(command, Client::remote(host), output).await,
        Command::Change(command) => change::run(command, Client::remote(host), output).await,
        Command::Audit(command) => audit::run(command, Client::remote(host), output).await,
        Command::Setup(_) | Command::Guard(_) | Command::Internal(_) => {
            unreachable!("`can_run` refuses these")
        }
    }
}

async fn on_several(command: Command, hosts: &[&str], output: Output) -> Result<ExitCode> {
    match command {
        Command::Approve(approve::Command::Approve { txn: None, key, .. }) => {
            roll_out(hosts, key.as_deref(), output).await
        }
        Command::Approve(approve::Command::Pending) => {
            let ask = async |client: Client| client.call(&Request::Pending).await;
            Ok(report_each(hosts, ask, render::listing, output).await)
        }
        Command::Change(change::Command::Plan {
            file,
            reason,
            action,
            args,
        }) => {
            let plan = input::plan(file.as_deref(), reason, action, &args)?;
            let ask = async |client: Client| Verbs::new(client).plan(plan.clone()).await;
            Ok(report_each(hosts, ask, render::transaction, output).await)
        }
        Command::Change(change::Command::Read { action, args }) => {
            let call = input::call(action, &args)?;
            let ask = async |client: Client| Verbs::new(client).read(call.clone()).await;
            Ok(report_each(hosts, ask, render::value, output).await)
        }
        Command::Audit(audit::Command::History {
            txn: None, options, ..
        }) => {
            let query = options.query();
            if output.json {
                let ask = async |client: Client| Verbs::new(client).history(None, &query).await;
                return Ok(report_each(hosts, ask, render::listing, output).await);
            }
            let ask = async |client: Client| audit::history::as_text(client, &query).await;
            Ok(report_each(hosts, ask, String::clone, output).await)
        }
        _ => Err(Refusal::invalid(
            "this takes one host",
            "a transaction and a log each belong to one",
        )),
    }
}

/// Exits as the other host's sysknife did. A higher code is ssh's own, or a shell's.
fn at_its_terminal(
    host: &str,
    purpose: Purpose,
    txn: Option<&TxnId>,
    output: Output,
) -> Result<ExitCode> {
    let status = remote::at_its_terminal(host, purpose, txn, &TerminalApprover::new(output))?;
    Ok(match status.code().map(u8::try_from) {
        Some(Ok(code)) if code <= USAGE => code.into(),
        _ => ExitCode::FAILURE,
    })
}

async fn roll_out(hosts: &[&str], key: Option<&Path>, output: Output) -> Result<ExitCode> {
    let Some(key) = key else {
        return Err(Refusal::invalid(
            "approving on several hosts takes an enrolled SSH key",
            "name it with --key, or as `key` in hosts.toml",
        ));
    };
    let operator = &TerminalApprover::new(output);
    let report = Rollout {
        hosts,
        key,
        operator,
    }
    .run()
    .await?;
    if output.json {
        terminal::print(&terminal::json(
            &json!({"transactions": report.transactions}),
        ));
    }
    Ok(exit::failure_if(report.ending != Ending::Completed))
}

/// Asks every host, and reports each answer under its name. It fails if any host does.
async fn report_each<T: Serialize>(
    hosts: &[&str],
    ask: impl AsyncFn(Client) -> Result<T>,
    describe: impl Fn(&T) -> String,
    output: Output,
) -> ExitCode {
    let answers = remote::ask_each(hosts, ask).await;
    if output.json {
        let mut entries = Vec::new();
        for (host, answer) in hosts.iter().zip(&answers) {
            let mut entry = match answer {
                Ok(value) => json!(value),
                Err(refusal) => json!(refusal),
            };
            entry["host"] = json!(host);
            entries.push(entry);
        }
        terminal::print(&terminal::json(&json!({"hosts": entries})));
    } else {
        for (host, answer) in hosts.iter().zip(&answers) {
            terminal::print(&format!("{BOLD}── {host}{BOLD:#}"));
            match answer {
                Ok(value) => terminal::print(&describe(value)),
                Err(refusal) => output.refusal(refusal),
            }
        }
    }
    exit::failure_if(answers.iter().any(Result::is_err))
}
