//! The ways in which an agent with this user's shell could become root without anyone's approval.

use std::path::Path;

use nix::unistd::{AccessFlags, Group, Uid, access};
use sysknife_protocol::Status;

use super::access::has_group;
use super::{Check, Health, ask, ask_polkit};
use crate::Person;

const NAME: &str = "agent rights";
const ROOT_GROUPS: [&str; 6] = ["docker", "lxd", "incus-admin", "libvirt", "disk", "root"];
const ROOT_SOCKETS: [&str; 5] = [
    "/run/docker.sock",
    "/run/podman/podman.sock",
    "/run/containerd/containerd.sock",
    "/var/lib/incus/unix.socket",
    "/var/snap/lxd/common/lxd/unix.socket",
];
const ROOT_FILES: [&str; 10] = [
    "/usr/bin/sysknifed",
    "/usr/local/bin",
    "/usr/local/bin/sysknifed",
    "/usr/local/sbin",
    "/etc/sysknife",
    "/etc/sysknife/daemon.toml",
    "/etc/systemd/system",
    "/etc/sudoers.d",
    "/etc/cron.d",
    "/etc/passwd",
];
const ROOT_ACTIONS: [&str; 5] = [
    "org.freedesktop.policykit.exec",
    "org.freedesktop.systemd1.manage-units",
    "org.freedesktop.systemd1.manage-unit-files",
    "org.freedesktop.packagekit.package-install-untrusted",
    "org.freedesktop.accounts.user-administration",
];

pub async fn checks(person: &Person, status: Option<&Status>) -> Vec<Check> {
    let user = &person.name;
    let warn = |detail: String, fix: &str| Health::Warn.check(NAME, detail, fix);
    if Uid::effective().is_root() {
        return vec![warn(
            format!("{user} is root, so an agent with a shell here needs no approval"),
            AS_ORDINARY,
        )];
    }
    let mut found = Vec::new();
    if status.is_some_and(|status| status.privileged) {
        found.push(warn(
            format!("{user} has the daemon's rights, so an agent here needs no approval"),
            AS_ORDINARY,
        ));
    } else if status.is_some_and(|status| status.approves_without_password) {
        found.push(warn(
            format!(
                "{user} approves without a password, so an agent with a shell here can approve other users' requests"
            ),
            "run no agent in this account, or take it out of `accounts_without_agents` in /etc/sysknife/daemon.toml",
        ));
    }
    let (sudo, doas, polkit) = tokio::join!(sudo(user), doas(user), polkit(user));
    found.extend(
        [sudo, doas, polkit]
            .into_iter()
            .flatten()
            .chain(groups(user))
            .chain(writable(user)),
    );
    if found.is_empty() {
        let detail = format!(
            "no sudo, doas or polkit rule and no group was found that makes {user} root unasked"
        );
        found.push(Health::Ok.check(NAME, detail, ""));
    }
    found
}

const AS_ORDINARY: &str = "run the agent as an ordinary user";

fn groups(user: &str) -> impl Iterator<Item = Check> {
    let has = move |group: &&str| {
        Group::from_name(group).ok().flatten().is_some_and(|entry| {
            has_group(entry.gid) || entry.mem.iter().any(|member| member == user)
        })
    };
    ROOT_GROUPS.into_iter().filter(has).map(move |group| {
        Health::Warn.check(
            NAME,
            format!("{user} is in the group {group}, through which an agent with a shell can become root"),
            format!("run `sudo gpasswd --delete {user} {group}`, then log out and in again"),
        )
    })
}

fn writable(user: &str) -> Option<Check> {
    // The group that usually opens a socket has a finding of its own.
    let mut candidates = Vec::new();
    if groups(user).next().is_none() {
        candidates.extend(ROOT_SOCKETS);
    }
    candidates.extend(ROOT_FILES);
    let open: Vec<_> = candidates
        .into_iter()
        .filter(|path| access(Path::new(path), AccessFlags::W_OK).is_ok())
        .collect();
    (!open.is_empty()).then(|| {
        Health::Warn.check(
            NAME,
            format!(
                "{user} can write to {}, and so decide what root runs",
                open.join(", ")
            ),
            format!(
                "sudo chown root:root {0} && sudo chmod go-w {0}",
                open.join(" ")
            ),
        )
    })
}

/// Listing runs nothing, and is not reported as an incident. `-k` ignores a remembered password without forgetting it.
async fn sudo(user: &str) -> Option<Check> {
    let (listing, remembered) =
        tokio::join!(ask("sudo", &["-n", "-k", "-l"]), ask("sudo", &["-n", "-l"]));
    let listing = listing?;
    let text = String::from_utf8_lossy(&listing.stdout);
    let free: Vec<_> = text
        .lines()
        .filter(|line| line.contains("NOPASSWD:") || line.contains("!authenticate"))
        .collect();
    if !free.is_empty() {
        return Some(Health::Warn.check(
            NAME,
            format!(
                "sudo asks {user} for no password: {}",
                free.iter().map(|line| line.trim()).collect::<Vec<_>>().join("; ")
            ),
            "`sudo grep -rE 'NOPASSWD|!authenticate' /etc/sudoers /etc/sudoers.d` finds the rule; give the account a \
             password, then remove the rule with visudo",
        ));
    }
    (!listing.status.success() && remembered?.status.success()).then(|| {
        Health::Warn.check(
            NAME,
            format!("sudo still remembers {user}'s password here, so an agent started from this terminal can use it"),
            "run `sudo -k` before starting an agent, or add `Defaults timestamp_timeout=0` with visudo",
        )
    })
}

async fn doas(user: &str) -> Option<Check> {
    ask("doas", &["-C", "/etc/doas.conf", "sh"])
        .await?
        .stdout
        .starts_with(b"permit nopass")
        .then(|| {
            Health::Warn.check(
                NAME,
                format!("doas asks {user} for no password"),
                "take `nopass` out of /etc/doas.conf",
            )
        })
}

async fn polkit(user: &str) -> Option<Check> {
    let mut allowed = Vec::new();
    for action in ROOT_ACTIONS {
        if ask_polkit(action).await?.status.success() {
            allowed.push(action);
        }
    }
    (!allowed.is_empty()).then(|| {
        Health::Warn.check(
            NAME,
            format!("a polkit rule lets {user} do this without a password: {}", allowed.join(", ")),
            "find the rule with `sudo grep -rlE 'Result.YES|=yes' /etc/polkit-1`, and narrow or remove it",
        )
    })
}
