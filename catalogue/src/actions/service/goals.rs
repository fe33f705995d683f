//! Whether a unit that was stopped or disabled stays down.

use super::systemd::Unit;
use crate::actions::prelude::*;

pub fn stopped(host: &dyn Host, unit: &Unit) -> Result<Goal> {
    let name = unit.get("Id");
    if !unit.is_stopped() {
        let cause = format!("{name} is {}", unit.get("ActiveState"));
        return Ok(Goal::unmet(
            cause,
            "something starts it again; service.mask keeps it from starting",
        ));
    }
    let triggers = those(host, unit.names("TriggeredBy"), Unit::is_active)?;
    if triggers.is_empty() {
        return Ok(match survivors(host, unit) {
            0 => Goal::Met,
            count => Goal::MetBut(format!(
                "{count} process(es) of {name} still run, because of its KillMode"
            )),
        });
    }
    let cause = format!("{name} is not running, but {triggers} is active and starts it");
    let hint = format!("stop {triggers} too");
    // A timer's service is at rest most of the time, but whoever connects to a socket is served.
    Ok(if triggers.contains(".socket") {
        Goal::still_granted(cause, hint)
    } else {
        Goal::MetBut(cause)
    })
}

/// How many processes are still in the control group of a unit that has stopped.
fn survivors(host: &dyn Host, unit: &Unit) -> usize {
    if !["none", "process"].contains(&unit.get("KillMode")) {
        return 0;
    }
    let members = format!(
        "/sys/fs/cgroup/{}/{}/cgroup.procs",
        unit.get("Slice"),
        unit.get("Id")
    );
    host.text(&members).map_or(0, |pids| pids.lines().count())
}

pub fn not_started_at_boot(host: &dyn Host, unit: &Unit) -> Result<Goal> {
    // What is enabled only until the next boot is wanted by its target too.
    let is_temporary = unit.get("UnitFileState") == "enabled-runtime";
    let others = [
        "WantedBy",
        "RequiredBy",
        "BoundBy",
        "UpheldBy",
        "TriggeredBy",
    ]
    .into_iter()
    .flat_map(|key| unit.names(key));
    let others = others.filter(|other| !is_temporary || !other.ends_with(".target"));
    let starts_at_boot = |other: &Unit| match other.get("UnitFileState") {
        "enabled" => true,
        "static" | "generated" => other.is_active(),
        _ => false,
    };
    let starters = those(host, others, starts_at_boot)?;
    if starters.is_empty() {
        return Ok(Goal::Met);
    }
    Ok(Goal::still_granted(
        format!(
            "{} is not enabled, but {starters} still starts it",
            unit.get("Id")
        ),
        "disable that too, or use service.mask",
    ))
}

/// The units among `names` that fit, for a sentence.
fn those(
    host: &dyn Host,
    names: impl Iterator<Item = String>,
    fits: impl Fn(&Unit) -> bool,
) -> Result<String> {
    let mut fitting = Vec::new();
    for name in names.collect::<std::collections::BTreeSet<_>>() {
        if fits(&Unit::show(host, &name)?) {
            fitting.push(name);
        }
    }
    Ok(fitting.join(" and "))
}
