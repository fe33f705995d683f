//! Whether this login may use the socket and read the system journal.

use std::fs::{self, File};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use nix::unistd::{self, Gid, Group, Uid, User};

use super::{Check, Health};
use crate::Person;

pub fn checks(person: &Person, socket: &Path, is_served: bool) -> impl Iterator<Item = Check> {
    // A daemon that serves this user has its reasons, such as being theirs.
    let group = group(person, socket).filter(|check| !is_served || check.status == Health::Ok);
    [mode(socket), group, journal(person)].into_iter().flatten()
}

fn mode(socket: &Path) -> Option<Check> {
    let found = socket.metadata().ok()?;
    let socket = socket.display();
    let mode = found.mode() & 0o777;
    let (health, detail) = if found.file_type().is_socket() {
        let health = if mode == 0o660 {
            Health::Ok
        } else {
            Health::Warn
        };
        (health, format!("{socket} has mode {mode:04o}"))
    } else {
        (Health::Fail, format!("{socket} is not a socket"))
    };
    Some(health.check(
        "socket",
        detail,
        "`sudo systemctl restart sysknifed.socket` makes it anew, with mode 0660",
    ))
}

pub fn group(person: &Person, socket: &Path) -> Option<Check> {
    let group = match socket.metadata() {
        _ if Uid::effective().is_root() => return None,
        Ok(found) => Group::from_gid(found.gid().into()),
        Err(_) => Group::from_name("sysknife"),
    };
    let group = group.ok()??;
    let user = &person.name;
    Some(match missing(person, &group) {
        Some((detail, fix)) => Health::Fail.check("group", detail, fix),
        None => Health::Ok.check(
            "group",
            format!("{user} is in the group {}", group.name),
            "",
        ),
    })
}

fn journal(person: &Person) -> Option<Check> {
    let machines = ["/run/log/journal", "/var/log/journal"]
        .into_iter()
        .flat_map(fs::read_dir)
        .flatten()
        .flatten();
    let attempts = machines.map(|machine| File::open(machine.path().join("system.journal")));
    let readable = attempts.filter(|attempt| {
        !attempt
            .as_ref()
            .is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
    });
    if readable
        .map(|attempt| attempt.is_ok())
        .reduce(|one, other| one && other)?
    {
        return Some(Health::Ok.check(
            "journal",
            format!("{} can read the system journal", person.name),
            "",
        ));
    }
    let (cause, fix) = missing(person, &Group::from_name("systemd-journal").ok()??)?;
    Some(Health::Warn.check(
        "journal",
        format!("an agent cannot read the logs of services: {cause}"),
        fix,
    ))
}

/// Why this login lacks `group`, and what to do about it.
fn missing(person: &Person, group: &Group) -> Option<(String, String)> {
    let user = &person.name;
    let name = &group.name;
    if has_group(group.gid) {
        return None;
    }
    let is_primary = User::from_name(user)
        .ok()
        .flatten()
        .is_some_and(|account| account.gid == group.gid);
    if is_primary || group.mem.contains(user) {
        return Some((
            format!("{user} has joined the group {name}, but not yet in this login"),
            format!(
                "log out and in again (a desktop may need a reboot), or start the client after `newgrp {name}`"
            ),
        ));
    }
    Some((
        format!("{user} is not in the group {name}"),
        format!("run `sudo usermod -aG {name} {user}`, then log out and in again"),
    ))
}

pub fn has_group(gid: Gid) -> bool {
    Gid::effective() == gid || unistd::getgroups().is_ok_and(|groups| groups.contains(&gid))
}
