//! The names by which sysknife is installed. No action may change them.

/// The user whom the polkit helper runs as.
pub const HELPER_USER: &str = "sysknife-authorize";
pub const PACKAGE: &str = "sysknife";

/// Whoever runs as one of these can approve, or can read the whole log. systemd makes up the last two as their units
/// start, but takes an account of that name if there is one.
pub const ACCOUNTS: [&str; 4] = [HELPER_USER, "polkitd", "sysknife-ship", "sysknife-forward"];

const TREES: [&str; 13] = [
    "/etc/sysknife",
    "/usr/lib/sysknife",
    "/usr/local/lib/sysknife",
    "/run/sysknife",
    "/var/lib/sysknife",
    "/var/lib/sysknife-forward",
    "/var/lib/private/sysknife-forward",
    "/etc/polkit-1",
    "/run/polkit-1",
    "/usr/lib/polkit-1",
    "/usr/share/polkit-1",
    "/usr/local/share/polkit-1",
    "/var/lib/polkit-1",
];

const UNIT_FOLDERS: [&str; 9] = [
    "/etc/systemd/system",
    "/etc/systemd/system.attached",
    "/etc/systemd/system.control",
    "/run/systemd/system",
    "/run/systemd/system.attached",
    "/run/systemd/system.control",
    "/run/systemd/transient",
    "/usr/lib/systemd/system",
    "/usr/local/lib/systemd/system",
];

/// Daemon, socket, workers, and their drop-in folders.
pub fn is_unit(name: &str) -> bool {
    name.starts_with("sysknife")
}

/// polkit vouches for approvers, and the daemon runs inside the slices.
pub fn rests_on_unit(name: &str) -> bool {
    ["polkit.service", "system.slice", "-.slice"].contains(&name)
}

/// What follows the folder, if `path` is in one that systemd reads units from.
pub fn below_unit_folder(path: &str) -> Option<&str> {
    UNIT_FOLDERS
        .iter()
        .find_map(|folder| path.strip_prefix(folder)?.strip_prefix('/'))
}

/// Whether the real path `path` is one of the files of an installation, wherever the daemon is configured to live.
pub fn is_installed_path(path: &str) -> bool {
    // The groups, which the user actions are there to change, how polkit checks a password, and the AppArmor profile.
    const FILES: [&str; 5] = [
        "/etc/apparmor.d/sysknife",
        "/etc/group",
        "/etc/gshadow",
        "/etc/pam.d/polkit-1",
        "/usr/lib/pam.d/polkit-1",
    ];
    // Their drop-ins apply to every unit of the type.
    const UNIT_TYPES: [&str; 4] = ["service", "socket", "timer", "slice"];
    const SHARED_FOLDERS: [&str; 6] = [
        "systemd",
        "sysusers.d",
        "tmpfiles.d",
        "bin",
        "sbin",
        "libexec",
    ];

    let in_system_folder = ["/etc", "/run", "/usr", "/lib", "/bin", "/sbin"]
        .iter()
        .any(|top| is_within(path, top));
    let mut below_shared = path
        .split('/')
        .skip_while(|name| !SHARED_FOLDERS.contains(name));
    let unit = below_unit_folder(path)
        .and_then(|below| below.split('/').next())
        .map(|name| name.strip_suffix(".d").unwrap_or(name));
    TREES.iter().any(|tree| is_within(path, tree))
        || FILES.contains(&path)
        || path.starts_with("/var/lib/dpkg/info/sysknife.")
        || unit.is_some_and(|unit| UNIT_TYPES.contains(&unit) || rests_on_unit(unit))
        || in_system_folder && below_shared.any(|name| name.starts_with("sysknife"))
}

/// Whether an installation keeps files below the folder `path`.
pub fn holds_installed_paths(path: &str) -> bool {
    TREES
        .iter()
        .chain(&UNIT_FOLDERS)
        .any(|own| is_within(own, path))
}

/// Whether `path` is `folder` or lies below it.
pub fn is_within(path: &str, folder: &str) -> bool {
    std::path::Path::new(path).starts_with(folder)
}

#[cfg(test)]
mod tests {
    use super::is_installed_path;

    #[test]
    fn every_place_that_systemd_or_polkit_would_read_is_covered() {
        for path in [
            "/etc/sysknife/policy.toml",
            "/etc/systemd/system/sysknifed.service.d/override.conf",
            "/run/systemd/system.control/sysknifed.socket",
            "/etc/systemd/system/sockets.target.wants/sysknifed.socket",
            "/etc/systemd/system/sysknife-.service.d/all-workers.conf",
            "/usr/lib/sysusers.d/sysknife.conf",
            "/usr/local/bin/sysknife",
            "/usr/lib/sysknife/apparmor.sh",
            "/etc/apparmor.d/sysknife",
            "/etc/polkit-1/rules.d/00-yes.rules",
            "/etc/group",
            "/etc/systemd/system/service.d/all.conf",
            "/run/systemd/system.control/system.slice.d/cap.conf",
            "/etc/systemd/system/polkit.service",
            "/etc/pam.d/polkit-1",
            "/var/lib/private/sysknife-forward/position",
            "/var/lib/dpkg/info/sysknife.prerm",
        ] {
            assert!(is_installed_path(path), "{path}");
        }
    }

    #[test]
    fn a_mere_mention_of_the_name_is_not() {
        for path in [
            "/etc/sysctl.d/99-sysknife-vm.swappiness.conf",
            "/etc/sysknife-notes",
            "/home/a/bin/sysknife.md",
        ] {
            assert!(!is_installed_path(path), "{path}");
        }
    }
}
