//! Units that systemd's generators make of other files, such as `/etc/fstab` and Podman's quadlets.
//!
//! Generators run only when systemd reloads, and what they make can be neither enabled nor disabled.

use super::systemd::{Unit, reloading_units};
use crate::actions::disk::units_of_fstab;
use crate::actions::prelude::*;
use crate::lines::setting;

const QUADLET_FOLDERS: [&str; 3] = [
    "/etc/containers/systemd",
    "/run/containers/systemd",
    "/usr/share/containers/systemd",
];

/// Has systemd run its generators.
pub fn reload(plan: &mut Draft) -> Result<()> {
    plan.assume(last_reload(), sources_so_far(plan));
    plan.run(reloading_units())
}

/// As [`reload`], if earlier steps have changed what generators read since the last one.
pub fn reload_if_due(plan: &mut Draft) -> Result<()> {
    if plan.assumed(&last_reload()).unwrap_or_default() == sources_so_far(plan) {
        return Ok(());
    }
    reload(plan)
}

/// Whether `unit` comes from a file that an earlier step writes.
pub fn is_foreseen(plan: &Draft, unit: &str) -> bool {
    let files = plan.rewritten(is_source);
    let mut units = files.iter().flat_map(|(path, text)| units_of(path, text));
    units.any(|name| name == unit)
}

/// Whether `unit` is generated, now or by this step's turn.
pub fn is_generated(plan: &Draft, unit: &str) -> Result<bool> {
    Ok(is_foreseen(plan, unit)
        || Unit::show(plan.host(), unit)?.get("UnitFileState") == "generated")
}

/// The goal of enabling `unit`, which for a generated one only its source can meet.
pub fn starts_at_boot(unit: &Unit) -> Goal {
    let is_wanted = ["WantedBy", "RequiredBy", "TriggeredBy"]
        .iter()
        .any(|key| !unit.get(key).is_empty());
    if !unit.exists() {
        return Goal::unmet(
            format!("nothing has generated {}", unit.get("Id")),
            "journal.search shows what the generator says; quadlets need Podman 4.4",
        );
    }
    Goal::met_if(
        unit.get("UnitFileState") != "generated" || is_wanted,
        format!(
            "{} is generated, and its source does not have it start at boot",
            unit.get("Id")
        ),
        "take `noauto` out of its line in /etc/fstab, or give its quadlet an [Install] section with WantedBy=",
    )
}

fn is_source(path: &str) -> bool {
    ["/etc/fstab", "/etc/crypttab"].contains(&path)
        || QUADLET_FOLDERS
            .iter()
            .any(|folder| own::is_within(path, folder))
}

fn units_of(path: &str, text: &str) -> Vec<String> {
    match path {
        "/etc/fstab" => units_of_fstab(text),
        "/etc/crypttab" => {
            let names = text
                .lines()
                .filter_map(|line| line.split_whitespace().next());
            names
                .map(|name| format!("systemd-cryptsetup@{}.service", name.replace('-', r"\x2d")))
                .collect()
        }
        _ => Vec::from_iter(unit_of_quadlet(path, text)),
    }
}

fn unit_of_quadlet(path: &str, text: &str) -> Option<String> {
    let (stem, kind) = path.rsplit('/').next()?.rsplit_once('.')?;
    let usual = match kind {
        "container" | "kube" => stem.to_owned(),
        "volume" | "network" | "pod" | "image" | "build" => format!("{stem}-{kind}"),
        _ => return None,
    };
    Some(format!(
        "{}.service",
        setting(text, "ServiceName", '=').unwrap_or(&usual)
    ))
}

fn sources_so_far(plan: &Draft) -> String {
    let files = plan.rewritten(is_source);
    files
        .iter()
        .map(|(path, text)| format!("{path}\0{text}\0"))
        .collect()
}

/// It is never observed. Its value is [`sources_so_far`] at that reload.
fn last_reload() -> Fact {
    Fact::output(
        "what generators have read",
        Program::Test.with(["generators"]),
        "",
    )
}
