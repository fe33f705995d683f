//! `sysknife setup`: show each edit, ask, and say what is left to do.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use clap::builder::PossibleValue;
use serde::Serialize;
use sysknife_base::text::visible;
use sysknife_base::{Refusal, Result};
use sysknife_setup::doctor::{self, Check, Health};
use sysknife_setup::wrap::{ServerFile, ServerState, Wish, usual_files};
use sysknife_setup::{
    CLIENTS, Client, Goal, Launch, Part, Person, Scope, Selection, Target, terminal_programs,
};

use super::edit::{Mode, State, agrees};
use super::{aliases, wrap};
use crate::output::Output;
use crate::terminal::{self, BOLD};
use crate::{exit, render};

#[derive(Args)]
pub struct Options {
    /// Default: those that are installed
    #[arg(value_name = "CLIENT", ignore_case = true, value_parser = CLIENTS.map(|client| PossibleValue::new(client.id).help(client.title)))]
    clients: Vec<String>,
    /// Edit the project's files in the current folder, not your own
    #[arg(long)]
    project: bool,
    /// Leave the hook out: connect only the MCP server
    #[arg(long, conflicts_with = "only_hook")]
    only_server: bool,
    /// Leave the MCP server out: only guard the client's own tools, which needs no daemon
    #[arg(long)]
    only_hook: bool,
    /// Only add or remove the shell aliases that make terminal clients start confined
    #[arg(long, conflicts_with_all = ["only_server", "only_hook", "project", "wrap"])]
    only_alias: bool,
    /// Leave your shells' files alone, so that clients start confined only under `sysknife run`
    #[arg(long, conflicts_with = "only_alias")]
    no_alias: bool,
    /// Also put the proxy in front of the clients' other servers, as wrap-config does
    #[arg(long, conflicts_with = "remove")]
    wrap: bool,
    /// Only show the edits
    #[arg(long)]
    dry_run: bool,
    /// Take out what setup and wrap-config added
    #[arg(long)]
    remove: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

#[derive(Default, Serialize)]
struct Report {
    files: Vec<File>,
    /// The files whose other servers were to be wrapped or unwrapped.
    wrapping: Vec<wrap::File>,
    /// The shells' files.
    aliases: Vec<aliases::File>,
    /// What still keeps a client from its file, or this login from the daemon.
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct File {
    client: &'static str,
    path: PathBuf,
    state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    backup: Option<PathBuf>,
    #[serde(flatten)]
    problem: Option<Refusal>,
}

pub async fn run(options: &Options, socket: &Path, output: Output) -> Result<ExitCode> {
    let person = Person::invoking()?;
    let launch = Launch::of_this_program(socket)?;
    let scope = if options.project {
        Scope::Project
    } else {
        Scope::User
    };
    let selection = Selection {
        ids: &options.clients,
        scope,
        part: options.part(),
        goal: options.goal(),
        person: &person,
        launch: &launch,
    };
    let clients = selection.clients()?;
    let mut report = Report::default();
    if !options.only_alias {
        edit_clients(&selection, &clients, options, output, &mut report);
    }
    let programs = aliased_programs(&clients, options);
    let aliases = match options.goal() {
        Goal::Add => aliases::add(&selection, &programs, options.mode(), output).await,
        Goal::Remove => aliases::remove(&selection, &programs, options.mode(), output),
    };
    report.aliases = aliases.files;
    report.checks.extend(aliases.checks);
    if !options.remove && !options.only_hook && !options.only_alias {
        let daemon = &sysknife_protocol::Client::new(socket);
        let status = doctor::status(daemon).await;
        report.checks.extend(
            doctor::reach(daemon, &person, &status)
                .into_iter()
                .filter(|check| check.status != Health::Ok),
        );
    }
    output.report(&report, |report| summary(report, options, &programs));
    // An alias that stays would keep its client from starting once sysknife is gone.
    let is_alias_left = options.remove && report.has_alias_file(State::Failed);
    let has_failed = is_alias_left || !report.paths(State::Failed).is_empty();
    Ok(exit::failure_if(has_failed))
}

/// The programs whose aliases this run adds or removes.
fn aliased_programs(clients: &[&'static Client], options: &Options) -> Vec<&'static str> {
    if options.no_alias || options.project || options.part().is_some() {
        return Vec::new();
    }
    // A client that was uninstalled may have left nothing but its alias.
    if options.remove && options.clients.is_empty() {
        return terminal_programs(&CLIENTS);
    }
    terminal_programs(clients.iter().copied())
}

/// Edits the clients' own files.
fn edit_clients(
    selection: &Selection,
    clients: &[&'static Client],
    options: &Options,
    output: Output,
    report: &mut Report,
) {
    // Removal goes in the opposite order, so that each step finds the file as it left it.
    if options.remove {
        report.wrapping = unwrap_servers(selection, options.mode(), output);
    }
    for &client in clients {
        for target in selection.targets(client) {
            let mut file = File {
                client: client.id,
                path: target.path.clone(),
                state: State::Failed,
                diff: None,
                backup: None,
                problem: None,
            };
            match edit(client, &target, options, output, &mut file) {
                Ok(state) => file.state = state,
                Err(refusal) => {
                    Output { json: false }.refusal(&refusal);
                    output.tell("\n");
                    file.problem = Some(refusal);
                }
            }
            report.files.push(file);
            report.checks.extend(doctor::syntax(&target));
        }
    }
    if !options.remove {
        let files = usual_files(clients, &[selection.scope], selection.person);
        report.wrapping = offer_wrapping(options, &files, selection.launch, output);
    }
}

impl Report {
    fn has_alias_file(&self, state: State) -> bool {
        self.aliases.iter().any(|file| file.state == state)
    }

    fn paths(&self, state: State) -> BTreeSet<&PathBuf> {
        let own = self.files.iter().map(|file| (file.state, &file.path));
        let wrapped = self.wrapping.iter().map(|file| (file.state, &file.path));
        own.chain(wrapped)
            .filter(|(found, _)| *found == state)
            .map(|(_, path)| path)
            .collect()
    }
}

impl Options {
    fn mode(&self) -> Mode {
        if self.dry_run {
            Mode::Show
        } else if self.yes {
            Mode::Write
        } else {
            Mode::Ask
        }
    }

    fn goal(&self) -> Goal {
        if self.remove { Goal::Remove } else { Goal::Add }
    }

    fn part(&self) -> Option<Part> {
        if self.only_server {
            Some(Part::Server)
        } else if self.only_hook {
            Some(Part::Hook)
        } else {
            None
        }
    }
}

/// These are not sysknife's entries, so neither --yes nor answers from a pipe extend to them without --wrap.
fn offer_wrapping(
    options: &Options,
    files: &[ServerFile],
    launch: &Launch,
    output: Output,
) -> Vec<wrap::File> {
    let wish = Wish {
        launch,
        undo: false,
        remote: false,
        names: &[],
    };
    let edit = |file: &ServerFile| wrap::edit(file, wish, options.mode(), output);
    if options.wrap {
        return files.iter().map(edit).collect();
    }
    let unwrapped: Vec<_> = files
        .iter()
        .filter(|file| file.plan(wish).is_ok_and(|plan| plan.changes()))
        .collect();
    if unwrapped.is_empty() {
        return Vec::new();
    }
    output.tell(
        "Your other MCP servers can go behind the proxy, which scores and journals their calls",
    );
    let can_ask =
        options.mode() == Mode::Ask && io::stdin().is_terminal() && options.part().is_none();
    if !can_ask {
        output.tell(": run `sysknife wrap-config`.\n\n");
        return Vec::new();
    }
    output.tell(".\n\n");
    unwrapped.into_iter().map(edit).collect()
}

/// A wrapped server cannot start once sysknife is uninstalled.
fn unwrap_servers(selection: &Selection, mode: Mode, output: Output) -> Vec<wrap::File> {
    if selection.part.is_some() {
        return Vec::new();
    }
    let wish = Wish {
        launch: selection.launch,
        undo: true,
        remote: false,
        names: &[],
    };
    let is_wrapped = |file: &&ServerFile| {
        file.plan(wish).is_ok_and(|plan| {
            plan.servers
                .iter()
                .any(|server| server.state != ServerState::Unchanged)
        })
    };
    let clients = if selection.ids.is_empty() {
        CLIENTS.iter().collect()
    } else {
        selection.named_clients()
    };
    let files = usual_files(&clients, &[selection.scope], selection.person);
    let mut edited = Vec::new();
    for file in files.iter().filter(is_wrapped) {
        edited.push(wrap::edit(file, wish, mode, output));
    }
    let others = usual_files(
        &clients,
        &[selection.scope, Scope::Project],
        selection.person,
    );
    for other in others.iter().skip(files.len()).filter(is_wrapped) {
        output.tell(&format!(
            "This project has wrapped servers too: run `{} --undo`.\n\n",
            visible(&other.wrap_command())
        ));
    }
    edited
}

fn edit(
    client: &Client,
    target: &Target,
    options: &Options,
    output: Output,
    file: &mut File,
) -> Result<State> {
    let goal = options.goal();
    output.tell(&format!(
        "{BOLD}{}{BOLD:#}: {}\n",
        client.title,
        visible(&target.path.to_string_lossy())
    ));
    let Some(edit) = target.plan(goal)? else {
        output.tell(if options.remove {
            "It has no sysknife entry.\n\n"
        } else {
            "It is set up already.\n\n"
        });
        return Ok(State::Unchanged);
    };
    output.tell(&format!(
        "{}\n",
        terminal::quoted(file.diff.insert(edit.diff()))
    ));
    let state = if options.dry_run {
        State::WouldChange
    } else if options.yes || agrees("Make this change?", output)? {
        file.backup = target.apply(goal)?;
        State::Changed
    } else {
        State::Declined
    };
    let backup = file
        .backup
        .as_ref()
        .map(|path| format!(" The old file is {}.", visible(&path.to_string_lossy())));
    output.tell(&match state {
        State::Changed => format!("Done.{}\n\n", backup.unwrap_or_default()),
        _ => "\n".into(),
    });
    Ok(state)
}

fn summary(report: &Report, options: &Options, aliased: &[&str]) -> String {
    let is_changed = |client: &&Client| {
        report
            .files
            .iter()
            .any(|file| file.client == client.id && file.state == State::Changed)
    };
    let changed: Vec<_> = CLIENTS.iter().filter(is_changed).collect();
    let titles = changed
        .iter()
        .map(|client| client.title)
        .collect::<Vec<_>>()
        .join(", ");
    let mut lines = Vec::new();
    // A group that is missing explains why the daemon does not answer.
    let is_explained = |check: &&Check| {
        check.name == "daemon"
            && report
                .checks
                .iter()
                .any(|other| other.name == "group" && other.fix == check.fix)
    };
    lines.extend(
        report
            .checks
            .iter()
            .filter(|check| !is_explained(check))
            .map(render::check),
    );
    let failed = report.paths(State::Failed).into_iter();
    lines.extend(failed.map(|path| {
        format!(
            "{} was left alone; see the error above.",
            visible(&path.to_string_lossy())
        )
    }));
    let has_changed_aliases = report.has_alias_file(State::Changed);
    if has_changed_aliases {
        lines.push(aliases::advice(options.goal(), aliased));
    }
    if options.dry_run {
        lines.push("This was a dry run: nothing was written.".into());
    } else if changed.is_empty() {
        if !report.paths(State::Changed).is_empty() {
            lines.push(format!("{BOLD}next:{BOLD:#} restart those clients"));
        } else if !has_changed_aliases {
            lines.push("Nothing was changed.".into());
        }
    } else if options.remove {
        lines.push(format!("{BOLD}next:{BOLD:#} restart {titles}"));
    } else {
        lines.extend(
            changed
                .iter()
                .filter_map(|client| client.note)
                .map(String::from),
        );
        let then = if options.only_hook {
            "When a call is held, answer"
        } else {
            "Then ask for something, such as \"install htop\", and answer"
        };
        lines.push(format!(
            "{BOLD}next:{BOLD:#} restart {titles}. {then} with `sysknife approve` in a terminal of your own."
        ));
    }
    lines.join("\n")
}
