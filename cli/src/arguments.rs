//! The command line: its global options, and its groups of commands.

use std::path::PathBuf;

use clap::{CommandFactory, Parser, Subcommand};
use sysknife_protocol::DEFAULT_SOCKET;
use sysknife_sandbox::STAGE_COMMAND;

use crate::help::{self, Group};
use crate::{approve, audit, change, guard, setup};

/// Lets an AI agent change this Linux host, but only with a person's approval.
#[derive(Parser)]
#[command(
    version,
    after_help = "New here? `sysknife try` shows the whole flow and changes nothing.\n\
                  `sysknife help COMMAND` explains one command."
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

/// Declares the parser's commands and the help's headings at once, so that no command can lack a heading.
macro_rules! command_groups {
    ($($heading:literal => $variant:ident($commands:ty),)*) => {
        #[derive(Subcommand)]
        pub enum Command {
            $(#[command(flatten)] $variant($commands),)*
        }

        const GROUPS: &[Group] = &[
            $(Group { heading: $heading, add_to: <$commands>::augment_subcommands },)*
        ];
    };
}

command_groups! {
    "Try and set up" => Setup(setup::Command),
    "Read and change a host" => Change(change::Command),
    "Approve" => Approve(approve::Command),
    "Review the signed log" => Audit(audit::Command),
    "Guard an agent's own tools" => Guard(guard::Command),
    "Internal" => Internal(Internal),
}

/// What sysknife starts for itself. The help lists none of it.
#[derive(Subcommand)]
pub enum Internal {
    /// What --host starts on the other host
    #[command(hide = true)]
    Relay,
    #[command(name = STAGE_COMMAND, hide = true)]
    DryRunStage { name: String },
}

impl Arguments {
    /// Parses this process's arguments. As with clap, the help comes back as an error.
    pub fn of_this_process() -> Result<Self, clap::Error> {
        // The headings take as long to build as the parser, so only a run that may show them does.
        Self::try_parse().map_err(|error| with_headings().try_get_matches().err().unwrap_or(error))
    }
}

fn with_headings() -> clap::Command {
    help::with_headings(Arguments::command(), GROUPS)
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

    #[test]
    fn the_help_lists_each_visible_command_once_under_a_heading() {
        let help = with_headings().render_help().to_string();
        for command in Arguments::command().get_subcommands() {
            let start = format!("\n  {} ", command.get_name());
            let expected = usize::from(!command.is_hide_set());
            assert_eq!(help.matches(&start).count(), expected, "{start} in {help}");
        }
        assert!(help.starts_with("Lets an AI agent change"), "{help}");
        assert!(help.contains("\n\nApprove:\n  pending "), "{help}");
        assert!(help.contains("\n\nOptions:\n      --json"), "{help}");
        assert!(!help.contains("Internal"), "{help}");
    }
}
