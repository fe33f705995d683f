//! dnf-automatic, and its successor in dnf 5.

use super::{Automatic, Enable, Scope, is_active};
use crate::actions::prelude::*;
use crate::actions::service::systemd::{look_up, set_at_boot, stop};
use crate::lines;
use crate::package_manager::dnf::Tool;

const FILE: &str = "/etc/dnf/automatic.conf";
const SECTION: &str = "[commands]";
const TIMER: &str = "dnf-automatic.timer";
const DNF5_TIMER: &str = "dnf5-automatic.timer";
/// It installs updates whatever the file says.
const INSTALLING_TIMER: &str = "dnf-automatic-install.timer";

pub fn upgrade_type(scope: Scope) -> &'static str {
    match scope {
        Scope::Security => "security",
        Scope::All => "default",
    }
}

pub fn report(host: &dyn Host) -> Result<Automatic> {
    let text = host.text(FILE).unwrap_or_default();
    let lines: Vec<_> = text.lines().collect();
    let value = |key| {
        let index = *places_of(&lines, key).last()?;
        Some(lines[index].split_once('=')?.1.trim().to_lowercase())
    };
    let applies =
        value("apply_updates").is_some_and(|it| ["1", "yes", "true", "on"].contains(&&*it));
    let is_scheduled = is_active(host, TIMER)? || is_active(host, DNF5_TIMER)?;
    Ok(Automatic {
        enabled: applies && is_scheduled || is_active(host, INSTALLING_TIMER)?,
        reboot: value("reboot").is_some_and(|when| when != "never"),
        sources: vec![value("upgrade_type").unwrap_or("default".into())],
    })
}

/// Returns the timers that must run.
pub fn enable(plan: &mut Draft, wanted: &Enable) -> Result<Vec<&'static str>> {
    let (timer, package) = if Tool::of(plan.host())?.is_dnf5 {
        (DNF5_TIMER, "dnf5-plugin-automatic")
    } else {
        (TIMER, "dnf-automatic")
    };
    let is_installed = look_up(plan, timer)?.exists;
    if !is_installed && !plan.is_uncertain() {
        return Err(Refusal::unavailable(
            format!("this host has no {timer}"),
            format!("install the package `{package}` in an earlier step"),
        ));
    }

    // The example that an earlier step is about to install only spells out the defaults, and is replaced.
    let is_coming = !is_installed && plan.file(FILE)?.is_none();
    let mut text = if is_coming {
        String::new()
    } else {
        plan.text(FILE)?
    };
    let reboot = if wanted.reboot {
        "when-needed"
    } else {
        "never"
    };
    text = with_setting(&text, "apply_updates", "yes");
    text = with_setting(&text, "upgrade_type", upgrade_type(wanted.scope));
    text = with_setting(&text, "reboot", reboot);
    plan.write_setting(FILE, &text)?;
    Ok(vec![timer])
}

pub fn disable(plan: &mut Draft) -> Result<()> {
    for timer in [TIMER, DNF5_TIMER, INSTALLING_TIMER] {
        let found = look_up(plan, timer)?;
        // In dnf 5 the old name is an alias.
        if found.exists && !found.is_masked && found.name == timer {
            stop(plan, timer)?;
            set_at_boot(plan, timer, false)?;
        }
    }
    Ok(())
}

/// The indexes of the lines of the section that set `key`.
fn places_of(lines: &[&str], key: &str) -> Vec<usize> {
    let mut section = "";
    let mut places = Vec::new();
    for (index, line) in lines.iter().map(|line| line.trim()).enumerate() {
        if line.starts_with('[') {
            section = line;
        }
        let sets_it = line
            .split_once('=')
            .is_some_and(|(name, _)| name.trim() == key);
        if sets_it && section.starts_with(SECTION) {
            places.push(index);
        }
    }
    places
}

fn with_setting(text: &str, key: &str, value: &str) -> String {
    let setting = format!("{key} = {value}");
    let mut lines: Vec<_> = text.lines().collect();
    let heading = lines
        .iter()
        .position(|line| line.trim().starts_with(SECTION));
    match (places_of(&lines, key).last(), heading) {
        (Some(&index), _)
            if lines[index]
                .split_once('=')
                .is_some_and(|(_, old)| old.trim() == value) => {}
        (Some(&index), _) => lines[index] = &setting,
        (None, Some(index)) => lines.insert(index + 1, &setting),
        (None, None) => lines.extend([SECTION, &setting]),
    }
    lines::joined(lines, text)
}
