//! What comes of starting a unit.
//!
//! `systemctl start` succeeds when a service has merely been forked, when a condition skips it, and when it has already
//! run to its end. Only systemd's report afterwards tells these apart.

use std::time::Duration;

use super::Run;
use crate::systemd::Unit;
use crate::{Host, Program, Refusal, Result};

/// How long a service that cannot report its readiness must stay up, to count as started.
const WATCH: Duration = Duration::from_secs(1);

/// What a unit is doing after a start that went well.
pub enum Started {
    Running,
    /// It did its work and ended well, so stopping it takes nothing back.
    Finished,
}

/// The unit that `step` starts or restarts.
pub fn unit_of(step: &Run) -> Option<&str> {
    let verb = step.command.args.first()?;
    let unit = step.command.args.last()?;
    let starts =
        step.command.program == Program::Systemctl && ["start", "restart"].contains(&&**verb);
    starts.then_some(unit)
}

/// For a unit that has run, or was started and has failed.
pub fn leaves(unit: &str) -> String {
    format!("{unit} was started, and whatever its program did may remain")
}

/// For a unit that `systemctl` says it has started.
pub fn observe(host: &dyn Host, unit: &str) -> Result<Started> {
    let first = Unit::show(host, unit)?;
    let reports_readiness = !["simple", "exec", "idle"].contains(&first.get("Type"));
    let last = if reports_readiness {
        first.clone()
    } else {
        host.pause(WATCH);
        Unit::show(host, unit)?
    };
    let failure = |cause: String| {
        Err(Refusal::invalid(
            format!("{unit} {cause}"),
            "its journal says why",
        ))
    };
    if first.get("InvocationID") != last.get("InvocationID") && last.is_active() {
        return failure("ended at once, and systemd had to start it again".into());
    }
    match (last.get("ActiveState"), last.get("Result")) {
        ("active" | "reloading", _) => Ok(Started::Running),
        // systemd forgets a unit that has ended, so only a skipped one that something else refers to says so itself.
        ("inactive", _) if is_skipped(host, unit, &last)? => {
            failure("was skipped, because one of its conditions is not met".into())
        }
        ("inactive", "success") => Ok(Started::Finished),
        (state, result) => failure(format!(
            "did not stay up: it is {state}, with the result {result}"
        )),
    }
}

fn is_skipped(host: &dyn Host, unit: &str, report: &Unit) -> Result<bool> {
    if !report.get("ConditionTimestamp").is_empty() {
        return Ok(
            report.get("ConditionResult") == "no" || report.get("Result") == "exec-condition"
        );
    }
    host.query(&Program::Journalctl.with(["--sync"]))?;
    let latest = Program::Journalctl.with([
        "--output=cat",
        "--lines=1",
        "--quiet",
        "_PID=1",
        &format!("UNIT={unit}"),
    ]);
    Ok(host
        .query(&latest)?
        .stdout
        .to_lowercase()
        .contains("skipped"))
}
