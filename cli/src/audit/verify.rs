//! `sysknife audit verify`.

use std::process::ExitCode;

use serde_json::json;
use sysknife_base::Result;
use sysknife_base::text::visible;
use sysknife_evidence::{Replay, Status, Verdict};
use sysknife_protocol::Client;

use super::{Evidence, fleet};
use crate::exit::UNDECIDED;
use crate::output::Output;
use crate::terminal::{BAD, CAUTION, GOOD};

pub async fn run(
    evidence: &Evidence,
    fleet: &fleet::Options,
    client: &Client,
    output: Output,
) -> ExitCode {
    let status = match fleet.database {
        Some(_) => fleet::verify(fleet, evidence, output).await,
        None => one_log(evidence, client, output).await,
    };
    match status {
        Ok(status) => exit_code(status),
        Err(refusal) => {
            if output.json {
                let answer =
                    json!({"status": Status::Unverifiable, "rows": 0, "cause": refusal.error});
                output.report(&answer, |_| String::new());
            }
            Output { json: false }.refusal(&refusal);
            exit_code(Status::Unverifiable)
        }
    }
}

pub fn exit_code(status: Status) -> ExitCode {
    match status {
        Status::Intact => ExitCode::SUCCESS,
        Status::Broken => ExitCode::FAILURE,
        Status::Unverifiable => UNDECIDED.into(),
    }
}

async fn one_log(evidence: &Evidence, client: &Client, output: Output) -> Result<Status> {
    let (expected, source) = evidence.inputs().open(client).await?;
    let verdict = Replay::new(expected).all(&source, |_| ()).await?;
    output.report(&verdict, describe);
    Ok(verdict.status)
}

fn describe(verdict: &Verdict) -> String {
    let rows = verdict.rows;
    let cause = visible(verdict.cause.as_deref().unwrap_or_default());
    match (verdict.status, verdict.chain) {
        (Status::Intact, _) => format!(
            "{GOOD}intact{GOOD:#}: {rows} rows are signed by this key and in order, and nothing ran without a fresh, unspent approval.\n{}",
            verdict.reservations().join("\n")
        ),
        (_, Status::Broken) => {
            format!("{BAD}broken{BAD:#}: {cause}. The {rows} rows before it verify.")
        }
        (Status::Broken, _) => {
            format!(
                "{BAD}broken{BAD:#}: {cause}. By themselves, its {rows} rows are signed and in order."
            )
        }
        _ => format!(
            "{CAUTION}not verified{CAUTION:#}: {cause}. By themselves, its {rows} rows are signed and in order."
        ),
    }
}
