//! Whether the models that the policy names answer.

use std::time::Duration;

use sysknife_guard::content::{Direction, Tier};
use sysknife_guard::models::{self, Request, Wanted};
use sysknife_guard::{Folders, Guard, absolute};
use sysknife_models_protocol::programs;

use super::{Check, Health};
use crate::Person;

const PATIENCE: Duration = Duration::from_secs(4);

/// None if the policy names no model, or cannot be read.
pub async fn check(person: &Person) -> Option<Check> {
    let guard = Guard::load(Folders::at_home(&person.home, None), &absolute(None).ok()?).ok()?;
    let named = Some(guard.policy.content.models).filter(|models| models.is_on())?;
    let wanted = Wanted::all(&named);
    let direction = Direction::Result;
    let tiers: Vec<_> = wanted
        .tiers()
        .into_iter()
        .chain(named.judge.as_ref().map(|_| Tier::Judge))
        .collect();
    let local = Request::Read {
        wanted,
        texts: Vec::new(),
        direction,
        milliseconds: 0,
    };
    let judge = named.judge.clone().map(|judge| Request::Opinion {
        judge,
        texts: Vec::new(),
        direction,
    });
    let ask = move || {
        [local]
            .into_iter()
            .chain(judge)
            .flat_map(|question| models::ask(&question, PATIENCE).unheard)
            .collect()
    };
    let unheard: Vec<_> = tokio::task::spawn_blocking(ask).await.ok()?;
    if unheard.is_empty() {
        let names: Vec<_> = tiers.into_iter().map(Tier::name).collect();
        return Some(Health::Ok.check("models", format!("answering: {}", names.join(", ")), ""));
    }
    let causes: Vec<_> = unheard
        .iter()
        .map(|missing| format!("{}: {}", missing.tier.name(), missing.cause))
        .collect();
    let meanwhile = if named.holds_when_down() {
        "content is held"
    } else {
        "content passes without that tier"
    };
    let fix = if unheard
        .iter()
        .all(|tier| tier.cause.starts_with("the judge"))
    {
        "check the judge's server, its key, and models.judge in the policy"
    } else if programs::find(programs::SERVER).is_none() {
        "in sysknife's source, run `cargo install --locked --path models`; then start `sysknife models serve` as this user"
    } else {
        "start `sysknife models serve` as this user, or restart it if the policy has changed"
    };
    Some(Health::Fail.check(
        "models",
        format!("{}; meanwhile {meanwhile}", causes.join("; ")),
        fix,
    ))
}
