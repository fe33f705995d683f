//! The requester's commands, which mirror the MCP server's tools.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Subcommand;
use sysknife_base::Result;
use sysknife_client::Verbs;
use sysknife_protocol::{Client, MAX_WAIT_SECONDS, State, TxnId};

use crate::exit::UNDECIDED;
use crate::output::Output;
use crate::{input, render, terminal};

#[derive(Subcommand)]
pub enum Command {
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
    /// Serve MCP on standard input and output
    Mcp,
}

pub async fn run(command: Command, client: Client, output: Output) -> Result<ExitCode> {
    let verbs = Verbs::new(client);
    match command {
        Command::Actions { markdown: true, .. } => {
            terminal::print(sysknife_catalogue::reference().trim_end())
        }
        Command::Actions { query, .. } => {
            output.report(&verbs.actions(&query.join(" ")), render::actions)
        }
        Command::Read { action, args } => {
            let call = input::call(action, &args)?;
            output.report(&verbs.read(call).await?, render::value);
        }
        Command::Plan {
            file,
            reason,
            action,
            args,
        } => {
            let plan = input::plan(file.as_deref(), reason, action, &args)?;
            output.report(&verbs.plan(plan).await?, render::transaction);
        }
        Command::Execute { txn, wait } => return execute(&verbs, txn, wait, output).await,
        Command::Undo { txn } => output.report(&verbs.undo(txn).await?, render::transaction),
        Command::Cancel { txn } => output.report(&verbs.cancel(txn).await?, render::transaction),
        Command::Mcp => sysknife_mcp::serve(verbs).await?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn execute(verbs: &Verbs, txn: TxnId, wait_seconds: u32, output: Output) -> Result<ExitCode> {
    let transaction = verbs.execute(txn, wait_seconds, terminal::progress).await?;
    output.report(&transaction, render::transaction);
    Ok(match transaction.state {
        State::Succeeded | State::Unchanged => ExitCode::SUCCESS,
        state if state.is_final() => ExitCode::FAILURE,
        _ => UNDECIDED.into(),
    })
}
