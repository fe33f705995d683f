//! Files that have a checker of their own. It goes by the path, so no action can write one unchecked.

pub(crate) mod cron;
mod faults;
mod names;

pub use faults::Faults;
pub(crate) use names::why_ignored;

use crate::own::{below_unit_folder, is_within};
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
    let command = if path == "/etc/sudoers" || is_within(path, "/etc/sudoers.d") {
        Program::Visudo.with(["--check", "--file"])
    } else if is_sshd_config(path) {
        Program::Sshd.with(["-t", "-f"])
    } else if path == "/etc/fstab" {
        Program::Findmnt.with(["--verify", "--tab-file"])
    } else if ["/etc/nftables.conf", "/etc/sysconfig/nftables.conf"].contains(&path) {
        Program::Nft.with(["--check", "--file"])
    } else {
        return None;
    };
    Some(command.arg(candidate))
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

/// A file with one of these endings is put out of service on purpose.
const PARKED: [&str; 9] = [
    "~",
    ".off",
    ".disabled",
    ".bak",
    ".old",
    ".orig",
    ".save",
    ".example",
    "README",
];

/// Whether a file of this name is hidden, or put out of service on purpose.
fn is_parked(name: &str) -> bool {
    name.starts_with('.') || PARKED.iter().any(|ending| name.ends_with(ending))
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
