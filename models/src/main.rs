//! `sysknife-models` pulls the content firewall's optional models, and serves them to the guard.
//!
//! It is a program of its own, so that no hook has to load it; `sysknife models` hands over to it.
//! Start at `run`. `store` keeps the models' files, `server` listens on the user's socket, and
//! `tiers` passes each request to the local models or to the `judge`.

mod cache;
mod judge;
mod names;
mod policy;
mod sentences;
mod server;
mod similarity;
mod store;
mod tiers;
mod web;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use serde_json::{Value, json};
use sysknife_base::text::{size, visible, visible_lines};
use sysknife_base::{Refusal, Result};
use sysknife_models_protocol::programs::ServerSettings;

use crate::server::Server;
use crate::store::{Record, Store};
use crate::tiers::Tiers;

/// As for the guard's other commands.
const FAILED: u8 = 3;

/// The content firewall's optional models. Each is off until a policy names it.
#[derive(Parser)]
#[command(version, bin_name = "sysknife models", args_override_self = true)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON value
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Download a model into the Hugging Face cache, and record its digests
    Pull {
        /// Such as sentence-transformers/all-MiniLM-L6-v2
        name: String,
        /// A branch, tag or commit. Default: main
        #[arg(long, value_name = "REV")]
        revision: Option<String>,
        /// Copy it from this folder instead, with no network
        #[arg(long, value_name = "FOLDER", conflicts_with = "revision")]
        from: Option<PathBuf>,
    },
    /// List the models that have been pulled
    List,
    /// Delete a pulled model
    Remove { name: String },
    /// Keep the policy's models loaded for this user's scan, hook and proxy; prints one line once it answers
    Serve {
        /// In place of your own policy and the project's
        #[arg(long, value_name = "FILE")]
        policy: Option<PathBuf>,
    },
}

fn main() -> ExitCode {
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() {
                FAILED.into()
            } else {
                ExitCode::SUCCESS
            };
        }
    };
    let report = |answer: Value, text: String| {
        let shown = if arguments.json {
            answer.to_string()
        } else {
            visible_lines(&text)
        };
        let _ = writeln!(io::stdout(), "{shown}");
    };
    let Err(refusal) = run(arguments.command, report) else {
        return ExitCode::SUCCESS;
    };
    if arguments.json {
        report(json!(refusal), String::new());
    }
    eprintln!(
        "error: {}\nhint: {}",
        visible_lines(&refusal.error),
        visible(&refusal.hint)
    );
    FAILED.into()
}

fn run(command: Command, report: impl Fn(Value, String)) -> Result<()> {
    let store = Store::of_this_user()?;
    match command {
        Command::Pull {
            name,
            revision,
            from,
        } => {
            let record = match from {
                Some(folder) => store.import(&name, &folder)?,
                None => store.pull(&name, revision.as_deref())?,
            };
            let next =
                "next: name it under [models] in your policy, and run `sysknife models serve`";
            report(described(&record), format!("{}\n{next}", line(&record)));
        }
        Command::List => {
            let records = store.list()?;
            let mut lines: Vec<_> = records.iter().map(line).collect();
            if lines.is_empty() {
                lines.push("No model has been pulled: `sysknife models pull NAME`.".into());
            }
            report(
                json!({"models": records.iter().map(described).collect::<Vec<_>>()}),
                lines.join("\n"),
            );
        }
        Command::Remove { name } => {
            let record = store.remove(&name)?;
            report(described(&record), format!("Removed {}.", record.name));
        }
        Command::Serve { policy } => serve(policy.as_deref(), &store, report)?,
    }
    Ok(())
}

fn serve(named_policy: Option<&Path>, store: &Store, report: impl Fn(Value, String)) -> Result<()> {
    let ServerSettings {
        models,
        user_policy,
    } = policy::load(named_policy)?;
    if !models.is_on() {
        let example = r#"models = { embeddings = "sentence-transformers/all-MiniLM-L6-v2" }"#;
        return Err(Refusal::invalid(
            "the policy names no model",
            format!("start {user_policy} with {example}"),
        ));
    }
    let server = Server::reserve()?;
    let tiers = Tiers::load(&models, store)?;
    let names: Vec<_> = models
        .local()
        .chain(models.judge.iter().map(|judge| &*judge.model))
        .collect();
    server.serve(&tiers, |socket| {
        let text = format!("Serving {} at {}", names.join(", "), socket.display());
        report(
            json!({"socket": socket.to_string_lossy(), "models": names}),
            text,
        );
    })
}

fn described(record: &Record) -> Value {
    let Record {
        name,
        source,
        files,
    } = record;
    json!({"name": name, "source": source, "bytes": record.bytes(), "sha256": record.digest(), "files": files})
}

fn line(record: &Record) -> String {
    format!(
        "{}  {}  sha256 {}  {}",
        record.name,
        size(record.bytes()),
        &record.digest()[..16],
        record.source
    )
}
