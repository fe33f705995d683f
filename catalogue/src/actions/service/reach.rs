//! What else goes down when a unit is stopped, started or redefined.

use std::collections::BTreeSet;

use crate::actions::prelude::*;

// These lists hold names without the unit's type or instance.
const LOGIN_SERVERS: [&str; 3] = ["ssh", "sshd", "dropbear"];
const SESSIONS: [&str; 5] = [
    "user",
    "systemd-logind",
    "systemd-user-sessions",
    "dbus",
    "dbus-broker",
];
/// Starting one of these can cut a connection as well as stopping it.
const NETWORK: [&str; 16] = [
    "networking",
    "network",
    "ifup",
    "NetworkManager",
    "systemd-networkd",
    "dhcpcd",
    "wpa_supplicant",
    "wg-quick",
    "openvpn",
    "tailscaled",
    "ufw",
    "firewalld",
    "nftables",
    "iptables",
    "ip6tables",
    "netfilter-persistent",
];
/// As a target, or as the service `systemd-NAME` that does its work.
const HALTING: [&str; 18] = [
    "emergency",
    "rescue",
    "shutdown",
    "umount",
    "final",
    "halt",
    "poweroff",
    "reboot",
    "soft-reboot",
    "kexec",
    "exit",
    "factory-reset",
    "sleep",
    "suspend",
    "hibernate",
    "hybrid-sleep",
    "suspend-then-hibernate",
    "system-update",
];

fn stem(unit: &str) -> &str {
    unit.split(['.', '@']).next().unwrap_or(unit)
}

fn carries_access(unit: &str) -> bool {
    [&LOGIN_SERVERS[..], &SESSIONS, &NETWORK]
        .iter()
        .any(|list| list.contains(&stem(unit)))
        || unit.starts_with("user-") && unit.ends_with(".slice")
        || unit.starts_with("session-") && unit.ends_with(".scope")
}

fn halts(unit: &str) -> bool {
    let name = unit
        .strip_suffix(".target")
        .or_else(|| unit.strip_prefix("systemd-")?.strip_suffix(".service"));
    name.is_some_and(|name| HALTING.contains(&name))
        || [
            "emergency.service",
            "rescue.service",
            "system-update-cleanup.service",
        ]
        .contains(&unit)
        || unit.starts_with("initrd")
}

/// `unit`, and all that systemd stops along with it.
pub(super) fn with_dependents(host: &dyn Host, unit: &str) -> Result<BTreeSet<String>> {
    let mut found = BTreeSet::from([unit.to_owned()]);
    let mut newest = vec![unit.to_owned()];
    while !newest.is_empty() {
        let show = Program::Systemctl.with([
            "show",
            "--value",
            "--property=RequiredBy,BoundBy,ConsistsOf",
            "--",
        ]);
        let report = host.query(&show.args(newest))?.text()?;
        // A name with a backslash is quoted as for a shell.
        let names = report
            .split_whitespace()
            .map(|name| name.trim_matches('"').replace(r"\\", r"\"));
        newest = names.filter(|name| found.insert(name.clone())).collect();
    }
    Ok(found)
}

/// For a change that can take `unit` away. Returns whether that can cut access.
pub fn guard_access(plan: &mut Draft, unit: &str) -> Result<bool> {
    let affected = with_dependents(plan.host(), unit)?;
    // The worker would go down too, and with it the timer that reverts.
    if affected.iter().any(|name| own::is_unit(name)) {
        return Err(Refusal::protected(format!(
            "{unit}, which the daemon needs,"
        )));
    }
    let cuts_access = affected.iter().any(|name| carries_access(name));
    if cuts_access {
        plan.cuts_access();
    }
    Ok(cuts_access)
}

/// For a change to what `unit` is or may do.
pub fn guard_definition(plan: &mut Draft, unit: &str) -> Result<()> {
    if own::rests_on_unit(unit) {
        return Err(Refusal::protected(unit));
    }
    guard_access(plan, unit)?;
    Ok(())
}

/// For a change that starts `unit`, now or at boot.
pub fn refuse_halting(unit: &str) -> Result<()> {
    if halts(unit) {
        Err(Refusal::invalid(
            format!(
                "{unit} takes the host out of service, and nothing would be left running to revert that"
            ),
            "to restart the host, use system.reboot; anything else needs an administrator at the console",
        ))
    } else {
        Ok(())
    }
}

pub fn guard_start(plan: &mut Draft, unit: &str) -> Result<()> {
    if NETWORK.contains(&stem(unit)) {
        plan.cuts_access();
    }
    refuse_halting(unit)
}

/// For a restart or a reload.
pub fn guard_rereading(plan: &mut Draft, unit: &str) -> Result<()> {
    refuse_halting(unit)?;
    if guard_access(plan, unit)? {
        plan.warn("Reverting puts back only the files that this plan changes. Any earlier edit takes effect for good.");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::halts;

    #[test]
    fn an_ordinary_service_may_share_its_name_with_a_target_that_halts() {
        for unit in [
            "emergency.target",
            "rescue.service",
            "systemd-poweroff.service",
            "initrd-cleanup.service",
        ] {
            assert!(halts(unit), "{unit}");
        }
        for unit in [
            "sleep.service",
            "reboot.timer",
            "rescue-ssh.target",
            "multi-user.target",
        ] {
            assert!(!halts(unit), "{unit}");
        }
    }
}
