//! The commands that need no daemon and no root.

mod allow;
mod batch;
mod chain;
mod check;
mod content_rules;
mod dashboard;
mod dry_run;
pub mod hook;
mod log;
mod login;
mod models;
mod policy;
mod proxy;
mod rewind;
mod rules;
mod run;
mod scan;
mod task;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, Subcommand};
use sysknife_base::Result;
use sysknife_guard::{Folders, Guard, absolute};
use sysknife_models_protocol::programs::SETTINGS_COMMAND;

use crate::exit::USAGE;
use crate::output::Output;
use crate::terminal;

#[derive(Subcommand)]
pub enum Command {
    /// Run a command, such as an agent, that the kernel holds to this project
    ///
    /// Exits with the command's exit code, or with 125 if it cannot be confined.
    Run(run::Options),
    /// Score a shell command from 0 to 100, without running it
    ///
    /// Exits with 0 if it is green, 2 if yellow (0 if the policy is permissive), 1 if red, and 3 on an error.
    Check(check::Options),
    /// Run a shell command on a throwaway view of the current folder, and list the files that it would change
    ///
    /// Exits with 0 if the dry-run was made, whatever the command's own exit code, and with 3 if it could not be.
    DryRun(dry_run::Options),
    /// Bring back what an agent's calls have changed or deleted in this project
    ///
    /// It shows what it would do, and asks. Exits with 0 if all was put back, 1 if not, and 3 on an error.
    Rewind(rewind::Options),
    /// Look for injections, secrets and other trouble in a text
    ///
    /// Exits with 0 to allow, 2 to sanitize, 1 to quarantine or block, and 3 on an error.
    Scan(scan::Options),
    /// Pull, list, remove or serve the optional models that read content after the patterns
    #[command(disable_help_flag = true)]
    Models {
        /// pull NAME [--revision REV | --from FOLDER], list, remove NAME, or serve [--policy FILE]
        #[arg(
            value_name = "COMMAND",
            trailing_var_arg = true,
            allow_hyphen_values = true
        )]
        words: Vec<OsString>,
    },
    /// What `models serve` runs to learn the policy
    #[command(name = SETTINGS_COMMAND, hide = true)]
    ModelSettings {
        #[command(flatten)]
        policy: NamedPolicy,
    },
    /// List what your agents have lately read and tried, which weighs on their next calls
    Chain(chain::Options),
    /// List what you have answered with `always`, or take such an answer back
    Allow(allow::Options),
    /// List the rules, or explain one
    Rules {
        /// A rule such as git.reset-hard, a group such as git, or `content` for the content firewall's
        rule: Option<String>,
        #[command(flatten)]
        policy: NamedPolicy,
    },
    /// Write a starter sysknife.toml in the current folder
    Init {
        #[command(flatten)]
        policy: NamedPolicy,
    },
    /// Let this version of the project's sysknife.toml loosen your own policy; needs a terminal
    Trust {
        /// Take the trust back
        #[arg(long)]
        revoke: bool,
        #[command(flatten)]
        policy: NamedPolicy,
    },
    /// Stand in front of an MCP server: score its calls, hold them to a task, inspect what comes back, and journal it all
    ///
    /// Exits with the server's exit code, or with 3 if it cannot start.
    Proxy(proxy::Options),
    /// Sign in to a remote MCP server that needs OAuth, so that the proxy can reach it
    ///
    /// Exits with 0 once the login is stored, and with 3 on an error.
    Login(login::Options),
    /// Write or check a task file for `proxy --task`
    #[command(subcommand)]
    Task(task::Command),
    /// List the calls that went through your hooks and proxies, oldest first
    ///
    /// For the changes that were made as root, see `sysknife history`.
    Log(log::Options),
    /// Serve a live, read-only page of what your agents did and what was stopped, and print its address
    Dashboard(dashboard::Options),
    /// Answer one hook of a coding client, for a tool or a prompt; `setup` installs it
    ///
    /// It reads the client's JSON on standard input. If anything fails it exits with 2, which denies the call.
    Hook {
        #[command(flatten)]
        policy: NamedPolicy,
    },
}

#[derive(Args)]
pub struct NamedPolicy {
    /// In place of your own policy and the project's; TOML, or JSON if it is named so
    #[arg(long = "policy", value_name = "FILE")]
    file: Option<PathBuf>,
}

pub fn run(command: Command, socket: &Path, output: Output) -> ExitCode {
    let outcome = match command {
        Command::Run(options) => Ok(run::run(options, socket)),
        Command::Check(options) => check::run(&options, output),
        Command::DryRun(options) => dry_run::run(&options, output),
        Command::Rewind(options) => rewind::run(&options, output),
        Command::Scan(options) => scan::run(&options, output),
        Command::Models { words } => Err(models::run(&words, output)),
        Command::ModelSettings { policy } => Ok(models::print_settings(&policy)),
        Command::Chain(options) => chain::run(&options, output),
        Command::Allow(options) => allow::run(&options, output),
        Command::Rules { rule, policy } => rules::run(rule.as_deref(), &policy, output),
        Command::Init { policy } => policy::init(&policy, output),
        Command::Trust { revoke, policy } => policy::trust(revoke, &policy, output),
        // Its standard output is the client's.
        Command::Proxy(options) => Ok(proxy::run(options, socket).unwrap_or_else(|refusal| {
            Output { json: false }.refusal(&refusal);
            USAGE.into()
        })),
        Command::Login(options) => login::run(options, output),
        Command::Task(command) => task::run(command, output),
        Command::Log(options) => log::run(&options, output),
        Command::Dashboard(options) => dashboard::run(&options, socket),
        Command::Hook { policy } => Ok(hook::run(policy.file.as_deref(), socket)),
    };
    outcome.unwrap_or_else(|refusal| {
        output.refusal(&refusal);
        USAGE.into()
    })
}

impl NamedPolicy {
    fn folders(&self) -> Result<Folders> {
        Folders::of_this_user(self.file.as_deref())
    }

    /// Says which of the policy's settings have no effect.
    fn guard(&self, cwd: Option<&str>) -> Result<Guard> {
        let guard = Guard::load(self.folders()?, &absolute(cwd)?)?;
        for setting in &guard.policy.ignored {
            terminal::progress(&format!("note: {setting}"));
        }
        Ok(guard)
    }
}
