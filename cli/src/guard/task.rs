//! `sysknife task`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Subcommand;
use serde_json::json;
use sysknife_base::{Result, text};
use sysknife_guard::Folders;
use sysknife_proxy::{Task, calls_of_run};

use crate::output::Output;
use crate::terminal;

#[derive(Subcommand)]
pub enum Command {
    /// Print the narrowest task that would have allowed a proxy's run, for a person to review
    Draft {
        /// The latest run of this server. Default: of any
        #[arg(long)]
        name: Option<String>,
        /// A run, as `sysknife log` shows it
        #[arg(long, value_name = "ID")]
        run: Option<String>,
    },
    /// Say whether the proxy would accept a task file
    Check { file: PathBuf },
}

pub fn run(command: Command, output: Output) -> Result<ExitCode> {
    let folders = Folders::of_this_user(None)?;
    match command {
        Command::Check { file } => {
            let task = Task::load(&file, &folders.home)?;
            let tools: Vec<_> = task.tools().map(|tool| text::word(tool)).collect();
            let summary = format!(
                "The task is valid. Its root is {}, and its tools are: {}",
                text::word(&task.root),
                tools.join(", ")
            );
            output.report(
                &json!({"root": task.root, "tools": task.tools().collect::<Vec<_>>()}),
                |_| summary,
            );
        }
        Command::Draft { name, run } => {
            let calls = calls_of_run(&folders, name, run)?;
            let draft = sysknife_proxy::draft(&calls);
            Output { json: true }.report(&draft.task, |_| String::new());
            let [run, server] =
                [&calls[0].run, &calls[0].server].map(|name| name.as_deref().unwrap_or_default());
            terminal::progress(&format!(
                "note: this is run {run} of {server}. The journal keeps no other arguments; fix any that matter under `arguments`"
            ));
            for note in &draft.notes {
                terminal::progress(&format!("note: {note}"));
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}
