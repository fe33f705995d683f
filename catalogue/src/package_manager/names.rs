//! What each family of distributions calls the packages that hints name.

use super::Manager;
use crate::{Program, Refusal};

/// Debian's name, Fedora's and Arch's, where they are not all the same.
const NAMES: &[[&str; 3]] = &[
    [
        "cloud-guest-utils",
        "cloud-utils-growpart",
        "cloud-guest-utils",
    ],
    ["cron", "cronie", "cronie"],
    ["fdisk", "util-linux", "util-linux"],
    ["gnupg", "gnupg2", "gnupg"],
    ["grub-common", "grub2-tools", "grub"],
    ["hostname", "hostname", "inetutils"],
    ["iproute2", "iproute", "iproute2"],
    ["iptables", "iptables-nft", "iptables"],
    ["iputils-ping", "iputils", "iputils"],
    ["libc-bin", "glibc-common", "glibc"],
    ["locales", "glibc-locale-source", "glibc"],
    ["mount", "util-linux", "util-linux"],
    ["netplan.io", "netplan", "netplan"],
    ["network-manager", "NetworkManager", "networkmanager"],
    ["nfs-common", "nfs-utils", "nfs-utils"],
    ["openssh-server", "openssh-server", "openssh"],
    ["pacman-package-manager", "pacman", "pacman"],
    ["passwd", "shadow-utils", "shadow"],
    ["postgresql", "postgresql-server", "postgresql"],
    ["postgresql-client", "postgresql", "postgresql"],
    ["procps", "procps-ng", "procps-ng"],
    ["selinux-utils", "libselinux-utils", "libselinux"],
    ["systemd-resolved", "systemd-resolved", "systemd"],
    ["systemd-timesyncd", "systemd-udev", "systemd"],
    ["udev", "systemd-udev", "systemd"],
    ["xz-utils", "xz", "xz"],
];

/// The name that a host with `manager` has for Debian's package `debian`.
pub fn package_name(manager: Option<Manager>, debian: &'static str) -> &'static str {
    let column = match manager {
        None | Some(Manager::Apt) => 0,
        Some(Manager::Dnf) => 1,
        Some(Manager::Pacman) => 2,
    };
    let row = NAMES.iter().find(|names| names[0] == debian);
    row.map_or(debian, |names| names[column])
}

/// The refusal for a host that lacks `program`.
pub fn missing_program(manager: Option<Manager>, program: Program) -> Refusal {
    let package = match (manager, program) {
        // Debian has it in dpkg.
        (Some(Manager::Dnf), Program::UpdateAlternatives) => "alternatives",
        _ => package_name(manager, program.debian_package()),
    };
    Refusal::unavailable(
        format!("this host has no `{}`", program.name()),
        format!("if the host should have it, install the package `{package}`"),
    )
}
