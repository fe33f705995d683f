//! The command line.

use std::path::PathBuf;

use clap::builder::PossibleValue;
use clap::{Args, Parser, Subcommand};
use sysknife_protocol::{DEFAULT_SOCKET, MAX_WAIT_SECONDS, TxnId};
use sysknife_sandbox::STAGE_COMMAND;
use sysknife_setup::CLIENTS;

use crate::audit::{Audit, fleet};
use crate::tour::Stage;
use crate::{guard, snippet, wrap};

/// Lets an AI agent change this Linux host, but only with a person's approval.
#[derive(Parser)]
#[command(
    version,
    after_help = "New here? `sysknife try` shows the whole flow and changes nothing."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON value
    #[arg(long, global = true)]
    pub json: bool,
    /// The daemon's socket
    #[arg(long, global = true, value_name = "PATH", env = "SYSKNIFE_SOCKET", default_value = DEFAULT_SOCKET)]
    pub socket: PathBuf,
    /// Another host from your hosts.toml, over SSH. For plan, read, approve, pending and history also several, a group, or all
    #[arg(long, global = true, value_name = "NAME", value_delimiter = ',')]
    pub host: Vec<String>,
}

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
    /// Add sysknife's MCP server and its hook to your clients' configuration
    ///
    /// It shows each edit, asks, and keeps a backup. Under sudo it works for the user who ran sudo.
    Setup(Setup),
    /// Put the proxy in front of the MCP servers in your clients' configuration
    ///
    /// It does not ask, and keeps FILE.bak. It exits with 1 if a file could not be edited.
    WrapConfig(wrap::Options),
    /// Print a client's entry for a new MCP server behind the proxy
    Snippet(snippet::Options),
    /// Serve MCP on standard input and output
    Mcp,
    /// List or search the actions; an exact name shows its arguments
    Actions {
        query: Vec<String>,
        /// Print the reference page
        #[arg(long, conflicts_with_all = ["query", "json"])]
        markdown: bool,
    },
    /// Run an action that only reads
    Read {
        action: String,
        #[arg(value_name = "KEY=VALUE")]
        args: Vec<String>,
    },
    /// Propose a change and show its effect; nothing runs yet
    Plan {
        #[arg(required_unless_present = "file")]
        action: Option<String>,
        /// A list is written a,b or by repeating the key
        #[arg(value_name = "KEY=VALUE")]
        args: Vec<String>,
        /// Read {reason, steps} as JSON or TOML; - is JSON on standard input
        #[arg(long, conflicts_with_all = ["action", "reason"])]
        file: Option<PathBuf>,
        /// Why, for the person who approves
        #[arg(
            long,
            value_name = "TEXT",
            default_value = "requested on the command line"
        )]
        reason: String,
    },
    /// See a request's real effect at a terminal, and approve it
    Approve {
        /// Default: each one that is pending
        txn: Option<TxnId>,
        /// Stay open, and show requests as they arrive
        #[arg(long, conflicts_with_all = ["txn", "json"])]
        watch: bool,
        /// Sign with this enrolled SSH key, in place of a password. With --host, the default is `key` in hosts.toml
        #[arg(long, value_name = "FILE", conflicts_with = "watch")]
        key: Option<PathBuf>,
    },
    /// Keep a change that would otherwise revert on its timer
    Confirm { txn: TxnId },
    /// Turn a request down, or revert a change that awaits confirmation
    Deny {
        txn: TxnId,
        /// What the requester is told
        #[arg(
            long,
            value_name = "TEXT",
            default_value = "",
            hide_default_value = true
        )]
        reason: String,
    },
    /// Wait for the approval, run the plan once, and wait for the outcome
    ///
    /// Exits with 0 if it succeeded or changed nothing, 2 if it is still waiting or running, and 1 otherwise.
    Execute {
        txn: TxnId,
        #[arg(long, value_name = "SECONDS", default_value_t = MAX_WAIT_SECONDS)]
        wait: u32,
    },
    /// Propose the reverse of a transaction
    Undo { txn: TxnId },
    /// Withdraw a request of your own that has not started, or that awaits confirmation
    Cancel { txn: TxnId },
    /// List what is waiting or running
    Pending,
    /// Show one transaction with its preview
    Show { txn: TxnId },
    /// List transactions, latest first
    History {
        txn: Option<TxnId>,
        /// Such as yesterday, "2 hours ago" or 2026-03-01
        #[arg(long, value_name = "TIME")]
        since: Option<String>,
        /// Default: 20
        #[arg(long, value_name = "COUNT")]
        limit: Option<usize>,
        #[command(flatten)]
        fleet: fleet::Options,
    },
    /// Check the daemon, approval, the log, each client's entry, and whether an agent could become root anyway
    ///
    /// Exits with 1 if a check fails. Under sudo it also verifies the whole log.
    Doctor,
    /// Copy the programs to /usr/local, add the units, groups and polkit policy, and start the daemon
    ///
    /// Needs root. Running it again upgrades them, and keeps the key, the log, the configuration and pending work.
    Install {
        /// Only lay the files out under this folder, as a package holds them
        #[arg(long, value_name = "FOLDER")]
        stage: Option<PathBuf>,
    },
    /// Remove what `install` added, except for the log, the key, the configuration and the groups
    Uninstall,
    /// Work with the signed log
    #[command(subcommand)]
    Audit(Audit),
    #[command(flatten)]
    Guard(guard::Command),
    /// What --host starts on the other host
    #[command(hide = true)]
    Relay,
    #[command(name = STAGE_COMMAND, hide = true)]
    DryRunStage { name: String },
}

#[derive(Args)]
pub struct Setup {
    /// Default: those that are installed
    #[arg(value_name = "CLIENT", ignore_case = true, value_parser = CLIENTS.map(|client| PossibleValue::new(client.id).help(client.title)))]
    pub clients: Vec<String>,
    /// Edit the project's files in the current folder, not your own
    #[arg(long)]
    pub project: bool,
    /// Leave the hook out: connect only the MCP server
    #[arg(long, conflicts_with = "only_hook")]
    pub only_server: bool,
    /// Leave the MCP server out: only guard the client's own tools, which needs no daemon
    #[arg(long)]
    pub only_hook: bool,
    /// Also put the proxy in front of the clients' other servers, as wrap-config does
    #[arg(long, conflicts_with = "remove")]
    pub wrap: bool,
    /// Only show the edits
    #[arg(long)]
    pub dry_run: bool,
    /// Take out what setup and wrap-config added
    #[arg(long)]
    pub remove: bool,
    /// Do not ask
    #[arg(long, short)]
    pub yes: bool,
}

impl Command {
    pub fn can_be_remote(&self) -> bool {
        match self {
            Self::History { fleet, .. } | Self::Audit(Audit::Verify { fleet, .. }) => {
                fleet.database.is_none()
            }
            Self::Read { .. }
            | Self::Plan { .. }
            | Self::Approve { .. }
            | Self::Confirm { .. }
            | Self::Deny { .. } => true,
            Self::Execute { .. }
            | Self::Undo { .. }
            | Self::Cancel { .. }
            | Self::Pending
            | Self::Show { .. } => true,
            Self::Audit(_) | Self::Actions { .. } => true,
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use super::*;

    #[test]
    fn each_command_in_the_documentations_scripts_is_understood() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        let pages = fs::read_dir(root.join("docs"))
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .chain([root.join("README.md")]);
        let text: String = pages
            .filter_map(|page| fs::read_to_string(page).ok())
            .collect();
        let lines = text
            .split("```sh\n")
            .skip(1)
            .flat_map(|script| script.lines().take_while(|line| *line != "```"));
        let commands: Vec<_> = lines
            .map(|line| line.trim_start_matches("sudo "))
            .filter(|line| line.starts_with("sysknife "))
            .collect();
        assert!(commands.len() > 40);
        for command in commands {
            let words = shlex::split(command)
                .unwrap()
                .into_iter()
                .take_while(|word| !word.starts_with(['>', '|']));
            Arguments::try_parse_from(words).unwrap_or_else(|error| panic!("{command}: {error}"));
        }
    }
}
