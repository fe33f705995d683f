//! Files that have a checker of their own. It goes by the path, so no action can write one unchecked.

pub(crate) mod cron;
mod faults;
mod names;

pub use faults::Faults;
pub(crate) use names::why_ignored;

use crate::own::{below_unit_folder, is_within};
use crate::step::Run;
use crate::{Command, Program};

const UNIT_TYPES: [&str; 8] = [
    "service",
    "socket",
    "timer",
    "mount",
    "automount",
    "path",
    "slice",
    "target",
];

/// For a file that is live as soon as it is in place: judges the new content, saved as `candidate`, beforehand.
pub fn of_candidate(path: &str, candidate: &str) -> Option<Command> {
    let command = match path {
        _ if path == "/etc/sudoers" || is_within(path, "/etc/sudoers.d") => {
            Program::Visudo.with(["--check", "--file"])
        }
        _ if is_sshd_config(path) => Program::Sshd.with(["-t", "-f"]),
        "/etc/fstab" => Program::Findmnt.with(["--verify", "--tab-file"]),
        "/etc/nftables.conf" | "/etc/sysconfig/nftables.conf" => {
            Program::Nft.with(["--check", "--file"])
        }
        _ => return None,
    };
    Some(command.arg(candidate))
}

/// A check of several files together, which may be inconsistent halfway through a plan. It is due before their program
/// next reads them, and a failure rolls them back.
#[derive(PartialEq)]
pub(crate) struct Due {
    pub command: Command,
    /// The start of the name of the unit that reads them; empty for systemd itself.
    reader: &'static str,
}

impl Due {
    pub fn after_changing(path: &str, is_file: bool) -> Option<Self> {
        let (command, reader) = match path {
            _ if is_within(path, "/etc/nginx") => (Program::Nginx.with(["-t"]), "nginx"),
            _ if is_sshd_config(path) => (Program::Sshd.with(["-t"]), "ssh"),
            _ if is_within(path, "/etc/nftables.d") => (
                Program::Nft.with(["--check", "--file", "/etc/nftables.conf"]),
                "nft",
            ),
            _ => (
                Program::SystemdAnalyze.with([
                    "verify",
                    "--man=no",
                    "--",
                    unit_of(path).filter(|_| is_file)?,
                ]),
                "",
            ),
        };
        Some(Self { command, reader })
    }

    pub fn precedes(&self, step: &Run) -> bool {
        let unit = step
            .unit
            .as_deref()
            .or(step.command.args.last().map(String::as_str))
            .unwrap_or_default();
        step.command.program == Program::Systemctl && unit.starts_with(self.reader)
    }

    /// systemd passes over a unit's faulty lines, but the others do not start with any.
    pub fn check_before(self, step: &Run) -> Run {
        let starts_reader = !self.reader.is_empty()
            && step
                .command
                .args
                .iter()
                .any(|verb| verb.ends_with("start") || verb == "reload");
        if starts_reader {
            Run::check(self.command)
        } else {
            Run::check_for_new_faults(self.command)
        }
    }
}

pub(crate) fn is_sshd_config(path: &str) -> bool {
    path == "/etc/ssh/sshd_config" || is_within(path, "/etc/ssh/sshd_config.d")
}

/// The unit that the file or drop-in `path` belongs to.
pub(crate) fn unit_of(path: &str) -> Option<&str> {
    let below = below_unit_folder(path)?;
    let unit = below.split_once(".d/").map_or(below, |(unit, _)| unit);
    let (name, kind) = unit.rsplit_once('.')?;
    // `user-.slice.d` applies to a family of units, and names none.
    (UNIT_TYPES.contains(&kind) && !name.contains('/') && !name.ends_with('-')).then_some(unit)
}

/// Whether a mistake in `path` can lock people out of the host.
pub(crate) fn guards_access(path: &str) -> bool {
    const FOLDERS: [&str; 8] = [
        "/etc/netplan",
        "/etc/network",
        "/etc/NetworkManager",
        "/etc/systemd/network",
        "/etc/ufw",
        "/etc/default/ufw",
        "/etc/firewalld",
        "/etc/hosts.deny",
    ];
    is_sshd_config(path)
        || path.starts_with("/etc/nftables")
        || unit_of(path).is_some_and(|unit| unit.starts_with("ssh"))
        || FOLDERS.iter().any(|folder| is_within(path, folder))
}

/// Whether `path` is, or is in, the folder of somebody's SSH keys.
pub(crate) fn holds_keys(path: &str) -> bool {
    path.split('/').any(|name| name == ".ssh")
}

/// Opening a port, stopping a firewall or starting sshd is safe, but taking that back is not.
pub(crate) fn reversal_cuts_access(step: &Run) -> bool {
    let firewalls = [Program::Ufw, Program::Nft, Program::FirewallCmd];
    let guards = |unit: &String| {
        ["ssh", "firewalld", "ufw", "nftables"]
            .iter()
            .any(|name| unit.starts_with(name))
    };
    firewalls.contains(&step.command.program)
        || !step.again_after_undo && step.unit.as_ref().is_some_and(guards)
}

#[cfg(test)]
mod tests {
    use super::unit_of;

    #[test]
    fn a_drop_in_belongs_to_its_unit_and_a_link_folder_to_none() {
        assert_eq!(
            unit_of("/etc/systemd/system/app.service"),
            Some("app.service")
        );
        assert_eq!(
            unit_of("/etc/systemd/system/app.timer.d/late.conf"),
            Some("app.timer")
        );
        for path in [
            "multi-user.target.wants/app.service",
            "service.d/all.conf",
            "user-.slice.d/cap.conf",
            "notes.txt",
        ] {
            assert_eq!(
                unit_of(&format!("/etc/systemd/system/{path}")),
                None,
                "{path}"
            );
        }
    }
}
