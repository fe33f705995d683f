//! `sysknife audit verify`.

use std::process::ExitCode;

use serde_json::json;
use sysknife_audit::PublicKey;
use sysknife_base::Result;
use sysknife_base::text::visible;
use sysknife_evidence::{Expected, Replay, Source, Status, Verdict};
use sysknife_protocol::{self as protocol, Client};
use sysknife_setup::doctor::{Check, Health};

use super::{Evidence, fleet};
use crate::UNDECIDED;
use crate::terminal::{BAD, CAUTION, GOOD, Output};

pub async fn run(
    evidence: &Evidence,
    fleet: &fleet::Options,
    client: &Client,
    output: Output,
) -> ExitCode {
    let status = match fleet.database {
        Some(_) => fleet::verify(fleet, evidence, output).await,
        None => one_log(evidence, client)
            .await
            .inspect(|verdict| output.report(verdict, describe))
            .map(|verdict| verdict.status),
    };
    exit_code(status.unwrap_or_else(|refusal| {
        if output.json {
            output.report(
                &json!({"status": Status::Unverifiable, "rows": 0, "cause": refusal.error}),
                |_| String::new(),
            );
        }
        Output { json: false }.refusal(&refusal);
        Status::Unverifiable
    }))
}

pub fn exit_code(status: Status) -> ExitCode {
    [0, 1, UNDECIDED][status as usize].into()
}

async fn one_log(evidence: &Evidence, client: &Client) -> Result<Verdict> {
    let (expected, source) = evidence.open(client).await?;
    Replay::new(expected).all(&source, |_| ()).await
}

/// `doctor`'s look at every row. None unless this user can read them.
pub async fn check(status: &protocol::Status) -> Option<Check> {
    let expected = Expected {
        key: PublicKey::from_pem(&status.public_key).ok()?,
        checkpoints: Vec::new(),
        approvers: None,
        is_partial: false,
    };
    let fix = format!(
        "keep a copy of {} as evidence, and find out who changed it",
        status.log.display()
    );
    let Verdict { rows, cause, .. } = Replay::new(expected)
        .all(&Source::Files(status.log.clone()), |_| ())
        .await
        .ok()?;
    Some(match cause {
        Some(cause) => Health::Fail.check("signatures", cause, fix),
        None => Health::Ok.check("signatures", format!("all {rows} rows verify"), fix),
    })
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
