//! The commands that install sysknife, connect clients to it, and check the result.

mod aliases;
mod clients;
mod doctor;
mod edit;
mod install;
mod snippet;
mod tour;
mod wrap;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Subcommand;
use sysknife_base::Result;
use sysknife_tour::Stage;

use crate::output::Output;
use crate::runtime::block_on;

#[derive(Subcommand)]
pub enum Command {
    /// Go through plan, approval, execution, undo and verification on a scratch root
    Try {
        /// Instead, watch an ordinary run and an attack on the dashboard, in a throwaway home
        #[arg(long)]
        dashboard: bool,
        #[command(subcommand)]
        stage: Option<Stage>,
    },
    /// Copy the programs to /usr/local, add the units, groups and polkit policy, and start the daemon
    ///
    /// Needs root. Running it again upgrades them, and keeps the key, the log, the configuration and pending work.
    Install {
        /// Only lay the files out under this folder, as a package holds them
        #[arg(long, value_name = "FOLDER")]
        stage: Option<PathBuf>,
    },
    /// Add sysknife's MCP server and its hook to your clients' configuration
    ///
    /// Where confinement works, a shell alias also makes each terminal client start under `sysknife run`.
    /// It shows each edit, asks, and keeps a backup. Under sudo it works for the user who ran sudo.
    Setup(clients::Options),
    /// Put the proxy in front of the MCP servers in your clients' configuration
    ///
    /// It does not ask, and keeps FILE.bak. It exits with 1 if a file could not be edited.
    WrapConfig(wrap::Options),
    /// Print a client's entry for a new MCP server behind the proxy
    Snippet(snippet::Options),
    /// Check the daemon, approval, the log, each client's entry, confinement, and whether an agent could become root anyway
    ///
    /// Exits with 1 if a check fails. Under sudo it also verifies the whole log.
    Doctor,
    /// Remove what `install` added, except for the log, the key, the configuration and the groups
    Uninstall,
}

/// `definition` gives the whole command line, from which the manual pages and completions are made.
pub fn run(
    command: Command,
    socket: &Path,
    definition: fn() -> clap::Command,
    output: Output,
) -> Result<ExitCode> {
    match command {
        Command::Try { stage, dashboard } => {
            return sysknife_tour::run(stage, dashboard, &tour::TerminalNarrator);
        }
        Command::Setup(options) => return block_on(clients::run(&options, socket, output)),
        Command::WrapConfig(options) => return wrap::run(&options, socket, output),
        Command::Doctor => return block_on(doctor::run(socket, output)),
        Command::Snippet(options) => snippet::run(&options, socket)?,
        Command::Install { stage: Some(root) } => install::stage(&root, definition(), output)?,
        Command::Install { stage: None } => install::install(definition(), output)?,
        Command::Uninstall => install::uninstall(definition(), output)?,
    }
    Ok(ExitCode::SUCCESS)
}
