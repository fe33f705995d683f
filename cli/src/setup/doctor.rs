//! `sysknife doctor`.

use std::path::Path;
use std::process::ExitCode;

use sysknife_audit::PublicKey;
use sysknife_base::{Code, Result};
use sysknife_evidence::{Expected, Replay, Source, Verdict};
use sysknife_protocol::{Client, Status};
use sysknife_setup::Person;
use sysknife_setup::doctor::{self, Check, Health};

use crate::output::Output;
use crate::{exit, render};

pub async fn run(socket: &Path, output: Output) -> Result<ExitCode> {
    // The log needs root, which the other checks give up: they are about the user who ran sudo.
    let first_status = doctor::status(&Client::new(socket)).await;
    let whole_log = match &first_status {
        Ok(status) => check_signatures(status).await,
        Err(_) => None,
    };
    let person = Person::invoking()?;
    let client = Client::new(socket);
    let status = match first_status {
        // A daemon that is stuck is not waited for twice.
        Err(refusal) if refusal.code == Code::Unavailable => Err(refusal),
        _ => doctor::status(&client).await,
    };
    let mut diagnosis = doctor::diagnose(&client, &person, status).await;
    diagnosis.checks.extend(whole_log);
    output.report(&diagnosis, render::diagnosis);
    let has_failed = diagnosis
        .checks
        .iter()
        .any(|check| check.status == Health::Fail);
    Ok(exit::failure_if(has_failed))
}

/// Verifies every row. None unless this user can read them.
async fn check_signatures(status: &Status) -> Option<Check> {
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
