//! Whether requests can be made, approved and logged, and whether an agent could go around all that.

mod access;
mod clients;
mod codex;
mod confinement;
mod daemon;
mod guard;
mod hooks;
mod journal;
mod models;
mod proxies;
mod rights;

use std::process::{Output, Stdio};
use std::time::Duration;

use serde::Serialize;
use sysknife_base::Result;
use sysknife_protocol::{Client, Request, Status};

pub use self::clients::syntax;
pub use self::confinement::own_definition;
use crate::{Launch, Person, boundary};

/// Everything that `doctor` found.
#[derive(Serialize)]
pub struct Diagnosis {
    pub checks: Vec<Check>,
}

/// One finding, with its remedy unless all is well.
#[derive(Serialize)]
pub struct Check {
    pub name: String,
    pub status: Health,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Ok,
    Warn,
    Fail,
}

impl Health {
    pub fn check(
        self,
        name: impl Into<String>,
        detail: impl Into<String>,
        fix: impl Into<String>,
    ) -> Check {
        Check {
            name: name.into(),
            status: self,
            detail: detail.into(),
            fix: (self != Self::Ok).then(|| fix.into()),
        }
    }
}

/// What the daemon says of itself, or why it says nothing.
pub async fn status(client: &Client) -> Result<Status> {
    client
        .try_call_within(&Request::Status, PATIENCE_WITH_THE_DAEMON)
        .await?
}

/// `status` is what [`status`] gave for `person`.
pub async fn diagnose(client: &Client, person: &Person, status: Result<Status>) -> Diagnosis {
    if boundary::is_inside() || status.as_ref().is_ok_and(|status| status.confined) {
        return diagnose_from_inside(client, person, status).await;
    }
    let mut checks = reach(client, person, &status);
    let status = status.ok();
    if let Some(status) = &status {
        checks.push(daemon::approval(status).await);
        checks.push(daemon::key(status));
        checks.push(daemon::log(client, status).await);
    }
    match Launch::of_this_program(client.socket()) {
        Ok(launch) => {
            if !client.socket().exists() && hooks::stand_alone(person, &launch) {
                // Whoever has set up only the guard needs no daemon, and no word about one.
                checks.clear();
            }
            let (servers, hooks, confinement) = tokio::join!(
                clients::checks(person, &launch),
                hooks::checks(person, &launch),
                confinement::checks(person, &launch)
            );
            checks.extend(
                servers
                    .into_iter()
                    .chain(hooks)
                    .chain(proxies::checks(person, &launch))
                    .chain(confinement),
            );
        }
        Err(refusal) => checks.push(Health::Fail.check("clients", refusal.error, refusal.hint)),
    }
    checks.push(guard::check(person).await);
    checks.extend(journal::check(person).await);
    checks.extend(models::check(person).await);
    checks.extend(rights::checks(person, status.as_ref()).await);
    Diagnosis { checks }
}

/// The user's files, groups and polkit are out of sight there, so checks on them would report faults that do not exist.
async fn diagnose_from_inside(
    client: &Client,
    person: &Person,
    status: Result<Status>,
) -> Diagnosis {
    let mut checks = Vec::new();
    if client.socket().exists() {
        checks.push(daemon::answers(&status, client.socket(), person));
    }
    if let Ok(status) = &status {
        checks.push(daemon::key(status));
        checks.push(daemon::log(client, status).await);
    }
    checks.push(confinement::inside());
    Diagnosis { checks }
}

/// What stands between this login and the daemon.
pub fn reach(client: &Client, person: &Person, status: &Result<Status>) -> Vec<Check> {
    let mut checks = vec![daemon::answers(status, client.socket(), person)];
    checks.extend(access::checks(person, client.socket(), status.is_ok()));
    checks
}

/// For each thing that is asked. A client may cut the whole call off at 30 seconds.
const PATIENCE: Duration = Duration::from_secs(10);
/// A little longer than a silent daemon is waited for, so that the error says that it is silent.
const PATIENCE_WITH_THE_DAEMON: Duration = Duration::from_secs(12);

/// None if the program is missing or hangs.
async fn ask(program: &str, args: &[&str]) -> Option<Output> {
    let mut command = tokio::process::Command::new(program);
    command
        .args(args)
        .env("LC_ALL", "C")
        .stdin(Stdio::null())
        .kill_on_drop(true);
    tokio::time::timeout(PATIENCE, command.output())
        .await
        .ok()?
        .ok()
}

/// polkit's answer for this process, without a prompt: 0 is yes, 1 no, 2 only after a password, and 127 an error.
async fn ask_polkit(action: &str) -> Option<Output> {
    ask(
        "pkcheck",
        &[
            "--action-id",
            action,
            "--process",
            &std::process::id().to_string(),
        ],
    )
    .await
}
