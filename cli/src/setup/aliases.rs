//! The part of `sysknife setup` that makes terminal clients start confined.

use std::path::PathBuf;

use serde::Serialize;
use sysknife_base::text::visible;
use sysknife_base::{Refusal, Result};
use sysknife_setup::alias::{ShellFile, Start, shell_files};
use sysknife_setup::doctor::{self, Check, Health};
use sysknife_setup::{Goal, Selection, boundary};

use super::edit::{Mode, State, agrees};
use crate::output::Output;
use crate::terminal::{self, BOLD};

/// What became of one shell's file.
#[derive(Serialize)]
pub struct File {
    shell: &'static str,
    pub path: PathBuf,
    pub state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    backup: Option<PathBuf>,
    #[serde(flatten)]
    problem: Option<Refusal>,
}

#[derive(Default)]
pub struct Outcome {
    pub files: Vec<File>,
    /// Why a client will still start unconfined.
    pub checks: Vec<Check>,
}

/// Gives each of `programs` an alias in each of the user's shells, if confinement works here.
///
/// The clients work without their aliases, so whatever prevents one is a warning.
pub async fn add(
    selection: &Selection<'_>,
    programs: &[&str],
    mode: Mode,
    output: Output,
) -> Outcome {
    let mut outcome = Outcome::default();
    let files = shell_files(selection.person, selection.launch);
    if programs.is_empty() || files.is_empty() {
        return outcome;
    }
    if let Err(refusal) = boundary::try_out(selection.launch).await {
        let detail = format!(
            "no alias was added, since nothing can be confined here: {}",
            refusal.error
        );
        outcome
            .checks
            .push(Health::Warn.check("confinement", detail, refusal.hint));
        return outcome;
    }
    for shell_file in &files {
        let file = edit(shell_file, Goal::Add, programs, mode, output);
        if let Some(problem) = &file.problem {
            let detail = format!("{} got no alias: {}", file.shell, problem.error);
            outcome
                .checks
                .push(Health::Warn.check("unconfined", detail, &problem.hint));
        }
        for program in programs {
            if let Start::OwnDefinition(path) = shell_file.start_of(program) {
                outcome.checks.push(doctor::own_definition(program, &path));
            }
        }
        outcome.files.push(file);
    }
    outcome
}

/// Takes the aliases of `programs` out. It does not need confinement to work.
pub fn remove(selection: &Selection, programs: &[&str], mode: Mode, output: Output) -> Outcome {
    let mut outcome = Outcome::default();
    for shell_file in shell_files(selection.person, selection.launch) {
        if !shell_file.has_alias(programs) {
            continue;
        }
        let file = edit(&shell_file, Goal::Remove, programs, mode, output);
        if let Some(problem) = &file.problem {
            Output { json: false }.refusal(problem);
        }
        outcome.files.push(file);
    }
    outcome
}

fn edit(shell_file: &ShellFile, goal: Goal, programs: &[&str], mode: Mode, output: Output) -> File {
    let mut file = File {
        shell: shell_file.shell.name,
        path: shell_file.path.clone(),
        state: State::Failed,
        diff: None,
        backup: None,
        problem: None,
    };
    let path = visible(&file.path.to_string_lossy());
    output.tell(&format!(
        "{BOLD}Starting confined, in {}{BOLD:#}: {path}\n",
        file.shell
    ));
    match carry_out(shell_file, goal, programs, mode, output, &mut file) {
        Ok(state) => file.state = state,
        Err(refusal) => file.problem = Some(refusal),
    }
    output.tell("\n");
    file
}

fn carry_out(
    shell_file: &ShellFile,
    goal: Goal,
    programs: &[&str],
    mode: Mode,
    output: Output,
    file: &mut File,
) -> Result<State> {
    let Some(edit) = shell_file.plan(goal, programs)? else {
        output.tell("There is nothing to add.\n");
        return Ok(State::Unchanged);
    };
    let diff = file.diff.insert(edit.diff());
    output.tell(&format!("{}\n", terminal::quoted(diff)));
    match mode {
        Mode::Show => return Ok(State::WouldChange),
        Mode::Ask if !agrees("Make this change?", output)? => return Ok(State::Declined),
        Mode::Ask | Mode::Write => {}
    }
    file.backup = shell_file.apply(goal, programs)?;
    match &file.backup {
        Some(backup) => {
            let backup = visible(&backup.to_string_lossy());
            output.tell(&format!("Done. The old file is {backup}.\n"));
        }
        None => output.tell("Done.\n"),
    }
    Ok(State::Changed)
}

/// What to know once an alias for `programs` has been added or removed.
pub fn advice(goal: Goal, programs: &[&str]) -> String {
    let example = programs.first().copied().unwrap_or_default();
    match goal {
        Goal::Add => format!(
            "In a new terminal, `{example}` starts confined to the project that you are in. \
             `command {example}` starts it unconfined, once."
        ),
        Goal::Remove => "Terminals that are open keep the aliases until you close them.".into(),
    }
}
