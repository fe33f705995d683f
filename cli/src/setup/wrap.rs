//! `sysknife wrap-config`, and its part in `setup`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use serde::Serialize;
use sysknife_base::text::visible;
use sysknife_base::{Refusal, Result};
use sysknife_setup::wrap::{Saved, Server, ServerFile, ServerState, Wish, usual_files};
use sysknife_setup::{CLIENTS, Launch, Person, Scope};

use super::edit::{Mode, State, agrees};
use crate::exit;
use crate::output::Output;
use crate::terminal::{self, BOLD, CAUTION, GOOD};

#[derive(Args)]
pub struct Options {
    /// A client's JSON, TOML or YAML. Default: the usual files of yours and of the current folder
    file: Option<PathBuf>,
    /// Take the proxy away again
    #[arg(long)]
    undo: bool,
    /// Also wrap servers that have an address. One that needs OAuth then has you sign in again
    #[arg(long, conflicts_with = "undo")]
    remote: bool,
    /// Only this server; may be repeated
    #[arg(long = "server", value_name = "NAME")]
    servers: Vec<String>,
    /// Only show the edits
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct Report {
    files: Vec<File>,
}

#[derive(Serialize)]
pub struct File {
    pub path: PathBuf,
    pub state: State,
    pub servers: Vec<Server>,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
    #[serde(flatten)]
    saved: Saved,
    #[serde(flatten)]
    problem: Option<Refusal>,
}

pub fn run(options: &Options, socket: &Path, output: Output) -> Result<ExitCode> {
    let person = Person::invoking()?;
    let launch = Launch::of_this_program(socket)?;
    let wish = Wish {
        launch: &launch,
        undo: options.undo,
        remote: options.remote,
        names: &options.servers,
    };
    let found = match &options.file {
        Some(path) => vec![ServerFile::named(path.clone())],
        None => usual_files(&CLIENTS.each_ref(), &[Scope::User, Scope::Project], &person),
    };
    require_named_servers(&found, wish)?;
    let mode = if options.dry_run {
        Mode::Show
    } else {
        Mode::Write
    };
    let files: Vec<_> = found
        .iter()
        .map(|file| edit(file, wish, mode, output))
        .collect();
    let failed = files.iter().any(|file| file.state == State::Failed);
    output.report(&Report { files }, |report| summary(&report.files, options));
    Ok(exit::failure_if(failed))
}

fn require_named_servers(files: &[ServerFile], wish: Wish) -> Result<()> {
    let may_have = |file: &ServerFile, name| {
        file.plan(wish).map_or(true, |plan| {
            plan.servers.iter().any(|server| server.name == name)
        })
    };
    match wish
        .names
        .iter()
        .find(|name| !files.iter().any(|file| may_have(file, name.as_str())))
    {
        Some(name) => Err(Refusal::invalid(
            format!("no server is named {name}"),
            "`sysknife wrap-config --dry-run` lists them",
        )),
        None => Ok(()),
    }
}

/// Tells the person as it goes. A failure is part of the answer, so that the other files get their turn.
pub fn edit(file: &ServerFile, wish: Wish, mode: Mode, output: Output) -> File {
    let mut report = File {
        path: file.path.clone(),
        state: State::Failed,
        servers: Vec::new(),
        diff: None,
        saved: Saved::default(),
        problem: None,
    };
    match attempt(file, wish, mode, output, &mut report) {
        Ok(state) => report.state = state,
        Err(refusal) => {
            Output { json: false }.refusal(&refusal);
            output.tell("\n");
            report.problem = Some(refusal);
        }
    }
    report
}

fn attempt(
    file: &ServerFile,
    wish: Wish,
    mode: Mode,
    output: Output,
    report: &mut File,
) -> Result<State> {
    let plan = file.plan(wish)?;
    report.diff = plan.changes().then(|| plan.diff());
    let mut lines = vec![format!("{BOLD}{}{BOLD:#}", shown(&file.path))];
    lines.extend(
        plan.servers
            .iter()
            .map(|server| line(server, wish.undo, mode == Mode::Write)),
    );
    if mode != Mode::Write
        && let Some(diff) = &report.diff
    {
        lines.push(terminal::quoted(diff));
    }
    let state = match mode {
        _ if !plan.changes() => State::Unchanged,
        Mode::Show => State::WouldChange,
        Mode::Ask => {
            output.prompt(&(std::mem::take(&mut lines).join("\n") + "\n"));
            let question = if wish.undo {
                "Take the proxy away from these servers?"
            } else {
                "Put the proxy in front of these servers?"
            };
            if agrees(question, output)? {
                State::Changed
            } else {
                State::Declined
            }
        }
        Mode::Write => State::Changed,
    };
    if state == State::Changed {
        report.saved = file.apply(wish)?;
        let Saved {
            backup,
            moved_aside,
            notes,
        } = &report.saved;
        if let Some(path) = backup {
            lines.push(format!("The old file is {}.", shown(path)));
        }
        if let Some(path) = moved_aside {
            lines.push(format!(
                "The file that had that name is now {}.",
                shown(path)
            ));
        }
        for note in notes {
            lines.push(format!("{CAUTION}note:{CAUTION:#} {note}"));
        }
    }
    if !plan.servers.is_empty() {
        output.tell(
            &(lines
                .into_iter()
                .map(|line| line + "\n")
                .collect::<String>()
                + "\n"),
        );
    }
    report.servers = plan.servers;
    Ok(state)
}

fn line(server: &Server, undo: bool, is_done: bool) -> String {
    let tense = |done, planned| format!("{GOOD}{}{GOOD:#}", if is_done { done } else { planned });
    let what = match server.state {
        ServerState::Wrapped => tense("wrapped", "to be wrapped"),
        ServerState::Repaired => tense("now names this sysknife", "to name this sysknife"),
        ServerState::Unwrapped => tense("unwrapped", "to be unwrapped"),
        ServerState::Unchanged => if undo {
            "not wrapped"
        } else {
            "wrapped already"
        }
        .into(),
        ServerState::Skipped(reason) => format!("{CAUTION}left alone{CAUTION:#}: {reason}"),
    };
    let project = server
        .project
        .as_ref()
        .map(|project| format!(" (in {})", visible(project)))
        .unwrap_or_default();
    format!("  {}{project}: {what}", visible(&server.name))
}

fn shown(path: &Path) -> String {
    visible(&path.to_string_lossy())
}

fn summary(files: &[File], options: &Options) -> String {
    let failed = files.iter().filter(|file| file.state == State::Failed);
    let mut lines: Vec<_> = failed
        .map(|file| format!("{} was left alone; see the error above.", shown(&file.path)))
        .collect();
    let is_changed = files.iter().any(|file| file.state == State::Changed);
    lines.push(if lines.is_empty() && files.iter().all(|file| file.servers.is_empty()) {
        let place = options.file.as_deref().map_or("the clients' usual files".into(), shown);
        format!("There is no MCP server in {place}. `sysknife snippet` prints an entry for a new one.")
    } else if options.dry_run {
        "This was a dry run: nothing was written.".into()
    } else if !is_changed {
        "Nothing was changed.".into()
    } else if options.undo {
        format!("{BOLD}next:{BOLD:#} restart those clients")
    } else {
        format!("{BOLD}next:{BOLD:#} restart those clients. `sysknife log` then shows their calls, and --undo takes this back.")
    });
    lines.join("\n")
}
