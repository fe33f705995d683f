//! unattended-upgrades, which apt's daily timers run.

use super::{Automatic, Enable, Scope, is_active};
use crate::actions::prelude::*;

/// apt reads the files in order of their names, and the last value wins.
const FILE: &str = "/etc/apt/apt.conf.d/zz-sysknife-upgrades";
const HEADING: &str = "// Written by sysknife's upgrades actions, which replace it whole.\n";
const TIMERS: [&str; 2] = ["apt-daily.timer", "apt-daily-upgrade.timer"];
const LISTS: [&str; 2] = [
    "Unattended-Upgrade::Allowed-Origins",
    "Unattended-Upgrade::Origins-Pattern",
];

/// The security archives of Debian and Ubuntu. Ubuntu's fixes may need packages of the release itself, which never changes.
const SECURITY: [&str; 5] = [
    "origin=Debian,codename=${distro_codename}-security",
    "origin=Ubuntu,archive=${distro_codename}",
    "origin=Ubuntu,archive=${distro_codename}-security",
    "origin=UbuntuESM,archive=${distro_codename}-infra-security",
    "origin=UbuntuESMApps,archive=${distro_codename}-apps-security",
];

pub fn origins(scope: Scope) -> Vec<&'static str> {
    match scope {
        Scope::Security => SECURITY.into(),
        Scope::All => vec!["origin=*"],
    }
}

pub fn report(host: &dyn Host) -> Result<Automatic> {
    let dump = host.query(&Program::AptConfig.with(["dump"]))?.text()?;
    let values = |key: &str| -> Vec<String> {
        let settings = dump.lines().filter_map(|line| line.split_once(' '));
        settings
            .filter(|(name, _)| name.eq_ignore_ascii_case(key))
            .map(|(_, value)| value.trim_matches(['"', ';']).to_owned())
            .collect()
    };
    let is_on = |key| {
        let off = ["", "0", "false", "no", "off"];
        values(key)
            .first()
            .map(|value| !off.contains(&&*value.to_lowercase()))
    };
    Ok(Automatic {
        enabled: host.has(Program::UnattendedUpgrade)
            && is_on("APT::Periodic::Enable") != Some(false)
            && is_on("APT::Periodic::Unattended-Upgrade") == Some(true)
            && is_active(host, TIMERS[1])?,
        reboot: is_on("Unattended-Upgrade::Automatic-Reboot") == Some(true),
        sources: LISTS
            .iter()
            .flat_map(|list| values(&format!("{list}::")))
            .collect(),
    })
}

/// Returns the timers that must run.
pub fn enable(plan: &mut Draft, wanted: &Enable) -> Result<Vec<&'static str>> {
    plan.require(Program::UnattendedUpgrade)?;
    let mut text = format!(
        "{HEADING}APT::Periodic::Enable \"1\";\n\
         APT::Periodic::Update-Package-Lists \"1\";\n\
         APT::Periodic::Unattended-Upgrade \"1\";\n\
         Unattended-Upgrade::Automatic-Reboot \"{}\";\n",
        wanted.reboot
    );
    for list in LISTS {
        text += &format!("#clear {list};\n");
    }
    for origin in origins(wanted.scope) {
        text += &format!("Unattended-Upgrade::Origins-Pattern:: \"{origin}\";\n");
    }
    write(plan, &text)?;
    Ok(TIMERS.into())
}

/// The timers stay, since they also refresh the lists and clean the cache.
pub fn disable(plan: &mut Draft) -> Result<()> {
    if plan.is_idle() && !plan.host().has(Program::UnattendedUpgrade) {
        return Ok(());
    }
    write(
        plan,
        &format!("{HEADING}APT::Periodic::Unattended-Upgrade \"0\";\n"),
    )
}

fn write(plan: &mut Draft, text: &str) -> Result<()> {
    // Reading it first settles that it is new, even after an install.
    plan.text(FILE)?;
    plan.write_setting(FILE, text)
}
