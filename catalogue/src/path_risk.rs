//! How much a change to one file can do.

use std::path::Path;

use crate::own::is_within;
use crate::tree::Permissions;
use crate::{Node, Risk, checker};

const RUNS_AS_ROOT: &str = "A file like this one can make new code run as root.";
pub(crate) const OPEN_TO_ALL: &str = "Every user can then write there.";
const GRANTS_ACCESS: &str = "This decides who can log in or become root.";

/// Matched as string prefixes, so `/etc/sudo` covers `sudoers` and `sudo.conf`.
const ACCESS: [&str; 13] = [
    "/etc/sudo",
    "/etc/doas",
    "/etc/passwd",
    "/etc/shadow",
    "/etc/pam.",
    "/etc/security",
    "/etc/ssh",
    "/etc/nsswitch",
    "/etc/login.defs",
    "/etc/subuid",
    "/etc/subgid",
    "/etc/userdb",
    "/etc/dbus-1",
];
/// Data that no program executes.
const INERT: [&str; 8] = [
    "/etc/motd",
    "/etc/issue",
    "/etc/issue.net",
    "/var/www",
    "/srv",
    "/tmp",
    "/var/tmp",
    "/var/log",
];
/// Settings whose format has no way to name a program.
const SETTINGS: [&str; 7] = [
    "/etc/hosts",
    "/etc/hostname",
    "/etc/resolv.conf",
    "/etc/timezone",
    "/etc/localtime",
    "/home",
    "/mnt",
];
/// Almost any other file here is a program, or can name one for root to run: a hook, a module, a handler.
const SYSTEM: [&str; 24] = [
    "/etc",
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/boot",
    "/efi",
    "/dev",
    "/root",
    "/run",
    "/opt",
    "/snap",
    "/nix",
    "/var/lib",
    "/var/spool",
    "/var/snap",
    "/var/cache/apt",
    "/var/cache/debconf",
    "/var/cache/dnf",
    "/var/cache/libdnf5",
    "/var/cache/pacman",
];

/// The risk of changing `path`, and what to tell the approver if it is high.
pub(crate) fn of(path: &str) -> (Risk, Option<&'static str>) {
    let within = |folders: &[&str]| folders.iter().any(|folder| is_within(path, folder));
    if ACCESS.iter().any(|start| path.starts_with(start)) || checker::holds_keys(path) {
        (Risk::High, Some(GRANTS_ACCESS))
    } else if within(&INERT) {
        (Risk::Low, None)
    } else if is_within(path, "/home")
        && (path.contains("/.") || path.split('/').nth(3) == Some("bin"))
    {
        (
            Risk::High,
            Some("This can make new code run as that user, who may be an administrator."),
        )
    } else if within(&SYSTEM) && !within(&SETTINGS) && !is_within(path, "/dev/shm") {
        (Risk::High, Some(RUNS_AS_ROOT))
    } else {
        (Risk::Medium, None)
    }
}

/// What makes a file or a link dangerous, even where its path is not.
pub(crate) fn of_node(path: &str, node: &Node) -> Option<&'static str> {
    if let Node::Link { target, .. } = node {
        let warning =
            "Whatever reads or writes this link as root reaches what it points to, now and later.";
        return (!is_harmless_link(path, target)).then_some(warning);
    }
    let Node::File { meta, .. } = node else {
        return None;
    };
    if meta.mode & 0o6000 != 0 || meta.attributes.contains_key("security.capability") {
        Some(
            "This file gives its own rights to whoever runs it, which can make new code run as root.",
        )
    } else {
        (meta.mode & 0o111 != 0 && meta.owner.user == "root").then_some(RUNS_AS_ROOT)
    }
}

/// Root prints `/etc/motd` to whoever logs in, and appends to logs, wherever they lead.
fn is_harmless_link(path: &str, target: &str) -> bool {
    let data = ["/srv", "/var/www", "/var/log", "/mnt"];
    let places: &[&str] = match path {
        "/etc/localtime" => &["/usr/share/zoneinfo"],
        _ if is_within(path, "/etc") => &[],
        _ => &data,
    };
    let leads_to = Path::new(path).with_file_name(target);
    !leads_to.iter().any(|name| name == ".." || name == ".ssh")
        && places.iter().any(|place| leads_to.starts_with(place))
}

/// What others gain when the owner or the mode of `path` changes.
pub(crate) fn of_handover(
    path: &str,
    is_folder: bool,
    from: Permissions,
    to: Permissions,
) -> Vec<&'static str> {
    let gained = to.mode & !from.mode;
    let readable = Permissions::readable_by_all(is_folder);
    let had = if from.gid == to.gid {
        from.mode >> 3
    } else {
        from.mode
    };
    let to_user = to.uid != from.uid && to.uid != 0;
    let to_group = to.gid != 0 && (to.mode >> 3) & !had & 0o7 != 0;
    // Whoever can write to a home decides what its owner runs.
    let is_personal =
        from.mode & readable != readable || Path::new(path).parent() == Some("/home".as_ref());
    let loses_sticky_bit = from.mode & !to.mode & 0o1000 != 0;
    let findings = [
        (
            from.uid == 0 && to_user,
            "This hands files of root's to another user, who can then read and rewrite them.",
        ),
        (
            from.uid == 0 && to_group,
            "This opens files of root's to a group, whose members can then read or rewrite them.",
        ),
        (
            from.uid != 0 && is_personal && (to_user || to_group),
            "This opens a user's home or private files to others.",
        ),
        (
            gained & readable != 0,
            "This lets every user read what some could not read before.",
        ),
        (
            gained & 0o002 != 0 || loses_sticky_bit && to.mode & 0o002 != 0,
            OPEN_TO_ALL,
        ),
    ];
    findings
        .into_iter()
        .filter_map(|(holds, warning)| holds.then_some(warning))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_can_reach_root_is_rated_highest_and_says_why() {
        for path in [
            "/etc/sudoers.d/bob",
            "/etc/cron.d/job",
            "/etc/ld.so.preload",
            "/etc/apt/apt.conf.d/hook",
            "/etc/a-program-nobody-listed/hooks.conf",
            "/var/spool/cron/crontabs/root",
            "/usr/local/bin/ls",
            "/srv/git/.ssh/authorized_keys",
            "/home/bob/.bashrc",
            "/home/bob/bin/sudo",
            "/var/cache/apt/archives/a.deb",
            "/efi/loader/entries/a.conf",
        ] {
            assert!(matches!(of(path), (Risk::High, Some(_))), "{path}");
        }
        assert_eq!(of("/etc/motd").0, Risk::Low);
        assert_eq!(of("/etc/hosts").0, Risk::Medium);
    }

    #[test]
    fn a_link_is_harmless_only_if_it_leads_to_data() {
        for (path, target) in [
            ("/srv/app/current", "v2"),
            ("/var/www/a", "/srv/a"),
            ("/etc/localtime", "/usr/share/zoneinfo/UTC"),
        ] {
            assert!(is_harmless_link(path, target), "{path}");
        }
        for (path, target) in [
            ("/etc/motd", "shadow"),
            ("/etc/motd", "/srv/a"),
            ("/var/log/a", "/tmp/a"),
            ("/srv/a", "/srv/../etc"),
        ] {
            assert!(!is_harmless_link(path, target), "{path} {target}");
        }
    }
}
