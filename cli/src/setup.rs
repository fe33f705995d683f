//! `sysknife setup`: show each edit, ask, and say what is left to do.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use serde::Serialize;
use sysknife_base::text::visible;
use sysknife_base::{Refusal, Result};
use sysknife_setup::doctor::{self, Check, Health};
use sysknife_setup::wrap::{Outcome, ServerFile, Wish, usual_files};
use sysknife_setup::{CLIENTS, Client, Goal, Launch, Part, Person, Scope, Target};

use crate::arguments::Setup;
use crate::render;
use crate::terminal::{self, BOLD, Output};
use crate::wrap::{self, Manner};

#[derive(Serialize)]
struct Report {
    files: Vec<File>,
    /// The files whose other servers were to be wrapped or unwrapped.
    wrapping: Vec<wrap::File>,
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

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Changed,
    Unchanged,
    WouldChange,
    Declined,
    Failed,
}

pub async fn run(
    options: &Setup,
    daemon: &sysknife_protocol::Client,
    output: Output,
) -> Result<ExitCode> {
    let person = Person::invoking()?;
    let launch = Launch::of_this_program(daemon.socket())?;
    let scope = if options.project {
        Scope::Project
    } else {
        Scope::User
    };
    let mut files = Vec::new();
    let mut checks = Vec::new();
    let clients = chosen(options, scope, &person, &launch)?;
    // Removal goes in the opposite order, so that each step finds the file as it left it.
    let mut wrapping = if options.remove {
        unwrap_servers(options, scope, &person, &launch, output)
    } else {
        Vec::new()
    };
    for &client in &clients {
        for target in wanted(options, client.targets(scope, &person, &launch)) {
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
            files.push(file);
            checks.extend(doctor::syntax(&target));
        }
    }
    if !options.remove {
        wrapping = offer_wrapping(
            options,
            &usual_files(&clients, &[scope], &person),
            &launch,
            output,
        );
    }
    if !options.remove && !options.only_hook {
        let status = doctor::status(daemon).await;
        checks.extend(
            doctor::reach(daemon, &person, &status)
                .into_iter()
                .filter(|check| check.status != Health::Ok),
        );
    }
    let report = Report {
        files,
        wrapping,
        checks,
    };
    output.report(&report, |report| summary(report, options));
    Ok(u8::from(!report.paths(State::Failed).is_empty()).into())
}

impl Report {
    fn paths(&self, state: State) -> BTreeSet<&PathBuf> {
        let own = self.files.iter().map(|file| (file.state, &file.path));
        own.chain(self.wrapping.iter().map(|file| (file.state, &file.path)))
            .filter(|entry| entry.0 == state)
            .map(|entry| entry.1)
            .collect()
    }
}

fn manner(options: &Setup) -> Manner {
    match (options.dry_run, options.yes) {
        (true, _) => Manner::Show,
        (_, true) => Manner::Write,
        _ => Manner::Ask,
    }
}

/// These are not sysknife's entries, so neither --yes nor answers from a pipe extend to them without --wrap.
fn offer_wrapping(
    options: &Setup,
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
    let can_ask = manner(options) == Manner::Ask
        && io::stdin().is_terminal()
        && !options.only_server
        && !options.only_hook;
    if options.wrap {
        return files
            .iter()
            .map(|file| wrap::edit(file, wish, manner(options), output))
            .collect();
    }
    let open: Vec<_> = files
        .iter()
        .filter(|file| file.plan(wish).is_ok_and(|plan| plan.changes()))
        .collect();
    if !open.is_empty() {
        output.tell(
            "Your other MCP servers can go behind the proxy, which scores and journals their calls",
        );
        output.tell(if can_ask {
            ".\n\n"
        } else {
            ": run `sysknife wrap-config`.\n\n"
        });
    }
    open.into_iter()
        .filter(|_| can_ask)
        .map(|file| wrap::edit(file, wish, Manner::Ask, output))
        .collect()
}

/// A wrapped server cannot start once sysknife is uninstalled.
fn unwrap_servers(
    options: &Setup,
    scope: Scope,
    person: &Person,
    launch: &Launch,
    output: Output,
) -> Vec<wrap::File> {
    if options.only_server || options.only_hook {
        return Vec::new();
    }
    let wish = Wish {
        launch,
        undo: true,
        remote: false,
        names: &[],
    };
    let is_wrapped = |file: &&ServerFile| {
        file.plan(wish).is_ok_and(|plan| {
            plan.servers
                .iter()
                .any(|server| server.outcome != Outcome::Unchanged)
        })
    };
    let clients = if options.clients.is_empty() {
        CLIENTS.iter().collect()
    } else {
        named(options)
    };
    let files = usual_files(&clients, &[scope], person);
    let edited = files
        .iter()
        .filter(is_wrapped)
        .map(|file| wrap::edit(file, wish, manner(options), output))
        .collect();
    let others = usual_files(&clients, &[scope, Scope::Project], person);
    for other in others.iter().skip(files.len()).filter(is_wrapped) {
        output.tell(&format!(
            "This project has wrapped servers too: run `{} --undo`.\n\n",
            visible(&other.wrap_command())
        ));
    }
    edited
}

fn named(options: &Setup) -> Vec<&'static Client> {
    CLIENTS
        .iter()
        .filter(|client| {
            options
                .clients
                .iter()
                .any(|id| id.eq_ignore_ascii_case(client.id))
        })
        .collect()
}

fn wanted<'a>(options: &Setup, targets: Vec<Target<'a>>) -> Vec<Target<'a>> {
    let part = options
        .only_server
        .then_some(Part::Server)
        .or(options.only_hook.then_some(Part::Hook));
    let Some(part) = part else { return targets };
    targets
        .into_iter()
        .filter_map(|target| target.only(part))
        .collect()
}

fn chosen(
    options: &Setup,
    scope: Scope,
    person: &Person,
    launch: &Launch,
) -> Result<Vec<&'static Client>> {
    let has_file = |client: &&'static Client| {
        !wanted(options, client.targets(scope, person, launch)).is_empty()
    };
    let named = named(options);
    if let Some(client) = named.iter().find(|client| !has_file(client)) {
        let (lacks, option) = if options.only_hook {
            ("hooks", "--only-hook")
        } else {
            ("file for a project", "--project")
        };
        return Err(Refusal::invalid(
            format!("{} has no {lacks}", client.title),
            format!("leave out {option}"),
        ));
    }
    if !named.is_empty() {
        return Ok(named);
    }
    let has_entry = |client: &'static Client| {
        client
            .targets(scope, person, launch)
            .iter()
            .any(|target| matches!(target.plan(Goal::Remove), Ok(Some(_))))
    };
    let found: Vec<_> = CLIENTS
        .iter()
        .filter(has_file)
        .filter(|client| client.is_installed(person) || options.remove && has_entry(client))
        .collect();
    if found.is_empty() && !options.remove {
        let ids: Vec<_> = CLIENTS.iter().map(|client| client.id).collect();
        return Err(Refusal::invalid(
            format!("no MCP client was found for {}", person.name),
            format!(
                "name one, as in `sysknife setup claude`: {}",
                ids.join(", ")
            ),
        ));
    }
    Ok(found)
}

fn edit(
    client: &Client,
    target: &Target,
    options: &Setup,
    output: Output,
    file: &mut File,
) -> Result<State> {
    let goal = if options.remove {
        Goal::Remove
    } else {
        Goal::Add
    };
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

pub fn agrees(question: &str, output: Output) -> Result<bool> {
    output.prompt(&format!("{question} [y/N] "));
    let mut answer = String::new();
    if io::stdin().read_line(&mut answer).unwrap_or(0) == 0 {
        output.tell("\n");
        return Err(Refusal::invalid(
            "nobody answered, so the file was left alone",
            "add --yes, or run this at a terminal",
        ));
    }
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

fn summary(report: &Report, options: &Setup) -> String {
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
    if options.dry_run {
        lines.push("This was a dry run: nothing was written.".into());
    } else if changed.is_empty() {
        lines.push(match report.paths(State::Changed).is_empty() {
            true => "Nothing was changed.".into(),
            false => format!("{BOLD}next:{BOLD:#} restart those clients"),
        });
    } else if options.remove {
        lines.push(format!("{BOLD}next:{BOLD:#} restart {titles}"));
    } else {
        lines.extend(
            changed
                .iter()
                .filter_map(|client| client.note)
                .map(String::from),
        );
        let then = match options.only_hook {
            true => "When a call is held, answer",
            false => "Then ask for something, such as \"install htop\", and answer",
        };
        lines.push(format!(
            "{BOLD}next:{BOLD:#} restart {titles}. {then} with `sysknife approve` in a terminal of your own."
        ));
    }
    lines.join("\n")
}
