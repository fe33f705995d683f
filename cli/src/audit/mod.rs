//! `sysknife history` and `sysknife audit`.

pub mod fleet;
pub mod history;
mod verify;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Subcommand, ValueEnum};
use jiff::Timestamp;
use serde_json::json;
use sysknife_base::text::word;
use sysknife_base::{Refusal, Result};
use sysknife_client::Verbs;
use sysknife_evidence::database::SCHEMA;
use sysknife_evidence::inputs::{self, Inputs};
use sysknife_evidence::report::{self, Basis};
use sysknife_evidence::summary::Summary;
use sysknife_evidence::{Period, Replay, archive, export, forward};
use sysknife_protocol::{Client, Request, TxnId};

use crate::output::Output;
use crate::render;
use crate::terminal;

const DATABASE_VARIABLE: &str = "SYSKNIFE_DATABASE";

#[derive(Subcommand)]
pub enum Command {
    /// List what was changed and why, latest first
    History {
        txn: Option<TxnId>,
        #[command(flatten)]
        options: history::Options,
        #[command(flatten)]
        fleet: fleet::Options,
    },
    /// Work with the signed log
    #[command(subcommand)]
    Audit(Audit),
}

#[derive(Subcommand)]
pub enum Audit {
    /// Check that no row was changed, removed or moved, and that nothing ran unapproved
    ///
    /// Exits with 0 if the log is intact, 1 if it is broken, and 2 if it could not be verified.
    #[command(mut_arg("pubkey", |argument| argument.required_unless_present("database")))]
    Verify {
        #[command(flatten)]
        evidence: Evidence,
        #[command(flatten)]
        fleet: fleet::Options,
    },
    /// Print the log's first public key, which verifies all of it
    Pubkey,
    /// Print a signed checkpoint of every row so far; keep it off this host
    Checkpoint,
    /// Print the log's rows
    Export {
        #[arg(long, default_value = "jsonl", ignore_case = true)]
        format: Format,
        #[command(flatten)]
        times: Times,
        /// A folder of segments, or one file. Default: this host's log
        log: Option<PathBuf>,
    },
    /// Verify the log, and print one HTML page of who asked, who approved and what changed
    ///
    /// Exits as `verify` does.
    Report {
        #[command(flatten)]
        evidence: Evidence,
        #[command(flatten)]
        times: Times,
    },
    /// Sign from now on with a new key, and delete the old one; needs root
    RotateKey,
    /// Move old segments to another folder, and note that in the log; needs root
    Archive {
        /// Those that ended before this, such as "90 days ago"
        #[arg(long, value_name = "TIME")]
        before: String,
        folder: PathBuf,
    },
    /// Print each row as it is written, and checkpoints; sysknife-forward.service runs this
    Forward {
        /// Remembers where to go on
        #[arg(long, value_name = "FILE")]
        state: Option<PathBuf>,
    },
    /// Send the new rows and a checkpoint to PostgreSQL; sysknife-ship.timer runs this
    Ship {
        /// postgresql://ROLE:PASSWORD@HOST/NAME. Other users can see an argument, so prefer the variable
        #[arg(long, value_name = "URL", env = DATABASE_VARIABLE, hide_env_values = true)]
        database: String,
    },
    /// Print the SQL that prepares a database for `ship`
    Schema,
}

#[derive(Args)]
pub struct Evidence {
    /// The key from `audit pubkey`, kept somewhere that the host cannot write to
    #[arg(long, value_name = "FILE")]
    pubkey: Option<PathBuf>,
    /// From `audit checkpoint`: exposes a cut or rewritten log. May be repeated
    #[arg(long, value_name = "FILE")]
    checkpoint: Vec<PathBuf>,
    /// The enrolled SSH keys, to check the approvals that were signed
    #[arg(long, value_name = "FILE")]
    approvers: Option<PathBuf>,
    /// The log may start at any row, as an export of a period does
    #[arg(long)]
    partial: bool,
    /// A folder of segments, or one file. Default: this host's log, which needs root or the group sysknife-auditors
    log: Option<PathBuf>,
}

#[derive(Args)]
pub struct Times {
    /// Such as yesterday, "2 hours ago" or 2026-03-01
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Up to, and without, this time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Jsonl,
    Csv,
    Cef,
}

impl Command {
    /// Whether it works on the database of many hosts, and so asks no daemon.
    pub fn reads_the_database(&self) -> bool {
        match self {
            Self::History { fleet, .. } | Self::Audit(Audit::Verify { fleet, .. }) => {
                fleet.database.is_some()
            }
            Self::Audit(_) => false,
        }
    }
}

pub async fn run(command: Command, client: Client, output: Output) -> Result<ExitCode> {
    match command {
        Command::History {
            txn,
            options,
            fleet,
        } => {
            let query = options.query();
            if fleet.database.is_some() {
                return fleet::history(&fleet, txn, &query, output).await;
            }
            if output.json || txn.is_some() {
                let listing = Verbs::new(client).history(txn, &query).await?;
                output.report(&listing, render::listing);
            } else {
                terminal::print(&history::as_text(client, &query).await?);
            }
            Ok(ExitCode::SUCCESS)
        }
        Command::Audit(command) => audit(command, &client, output).await,
    }
}

async fn audit(command: Audit, client: &Client, output: Output) -> Result<ExitCode> {
    let as_text =
        |name: &str, text: String| output.report(&json!({name: text}), |_| text.trim_end().into());
    match command {
        Audit::Verify { evidence, fleet } => {
            return Ok(verify::run(&evidence, &fleet, client, output).await);
        }
        Audit::Report { evidence, times } => {
            let period = times.period()?;
            let (expected, source) = evidence.inputs().open(client).await?;
            let basis = Basis {
                log: expected.key.log_id(),
                period,
                is_key_pinned: evidence.pubkey.is_some(),
            };
            let mut summary = Summary::new(period);
            let verdict = Replay::new(expected)
                .all(&source, |row| summary.observe(row))
                .await?;
            as_text("html", report::page(summary, &verdict, &basis));
            if let Some(cause) = &verdict.cause {
                terminal::progress(&format!("warning: {cause}"));
            }
            return Ok(verify::exit_code(verdict.status));
        }
        Audit::Pubkey => as_text(
            "pubkey",
            inputs::OwnLog::find(client).await?.key()?.to_pem(),
        ),
        Audit::Checkpoint => as_text("checkpoint", client.call(&Request::Checkpoint).await?),
        Audit::Export { format, times, log } => {
            let format = match format {
                Format::Jsonl => export::Format::Jsonl,
                Format::Csv => export::Format::Csv,
                Format::Cef => export::Format::Cef,
            };
            export::write(
                &inputs::source(log, client).await?,
                format,
                times.period()?,
                io::stdout().lock(),
            )
            .await?;
        }
        Audit::RotateKey => {
            client.call::<()>(&Request::RotateKey).await?;
            output.report(&json!({"rotated": true}), |_| {
                "A new key signs from now on. The first public key still verifies the whole log.".into()
            });
        }
        Audit::Archive { .. } if client.host().is_some() => {
            return Err(Refusal::invalid(
                "a log is archived on its own host",
                "log in there",
            ));
        }
        Audit::Archive { before, folder } => {
            let copies = archive::before(client, time(&before)?, &folder).await?;
            output.report(&json!({"archived": copies}), |_| match copies.len() {
                0 => "No segment ended before then. A new one starts after 16 MiB, and with `audit rotate-key`.".into(),
                count => format!("Moved {count} segment(s) to {}.", word(&folder.to_string_lossy())),
            });
        }
        Audit::Forward { state } => {
            forward::run(client, state.as_deref(), io::BufWriter::new(io::stdout())).await?
        }
        Audit::Ship { database } => return fleet::ship(&database, client, output).await,
        Audit::Schema => as_text("sql", SCHEMA.into()),
    }
    Ok(ExitCode::SUCCESS)
}

fn time(text: &str) -> Result<Timestamp> {
    sysknife_client::since::parse(text, &jiff::ZonedDateTime::now())
}

impl Evidence {
    fn inputs(&self) -> Inputs {
        Inputs {
            pubkey: self.pubkey.clone(),
            checkpoints: self.checkpoint.clone(),
            approvers: self.approvers.clone(),
            is_partial: self.partial,
            log: self.log.clone(),
        }
    }
}

impl Times {
    fn period(&self) -> Result<Period> {
        let period = Period {
            since: self.since.as_deref().map(time).transpose()?,
            until: self.until.as_deref().map(time).transpose()?,
        };
        match period.since.zip(period.until) {
            Some((since, until)) if since >= until => Err(Refusal::invalid(
                "--until is not after --since",
                "for one day, name it and the next",
            )),
            _ => Ok(period),
        }
    }
}
