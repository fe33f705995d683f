//! Finding the process behind a socket that does not answer.

use std::fs;
use std::path::{Path, PathBuf};

use crate::DEFAULT_SOCKET;
use crate::process::Process;

const DAEMON: &str = "sysknifed";
const SYSTEMD_PID: u32 = 1;

/// `peer` is the pid that the kernel gave for the other end, if there was a connection.
pub fn behind(socket: &Path, peer: Option<u32>) -> Option<Process> {
    match peer {
        // The kernel names whoever made the socket, and not the service that it was handed to.
        Some(SYSTEMD_PID) => the_service(),
        Some(pid) => Process::of(pid),
        None if socket == Path::new(DEFAULT_SOCKET) => {
            the_service().or_else(|| by_descriptor(socket))
        }
        None => by_descriptor(socket),
    }
}

/// Workers are in units of their own.
fn the_service() -> Option<Process> {
    let is_in_the_unit = |process: &Process| {
        let groups =
            fs::read_to_string(format!("/proc/{}/cgroup", process.pid)).unwrap_or_default();
        groups
            .lines()
            .any(|group| group.ends_with("/sysknifed.service"))
    };
    Process::all().find(|process| process.program == DAEMON && is_in_the_unit(process))
}

fn by_descriptor(socket: &Path) -> Option<Process> {
    let listening = descriptor_name(socket)?;
    Process::all()
        .find(|process| process.pid != SYSTEMD_PID && !process.notes_on(&listening).is_empty())
}

/// What a descriptor for the listening socket links to in /proc, such as `socket:[4711]`.
fn descriptor_name(socket: &Path) -> Option<PathBuf> {
    const LISTENS: &str = "00010000";
    let table = fs::read("/proc/net/unix").ok()?;
    let ending = format!(" {}", std::path::absolute(socket).ok()?.display());
    for line in String::from_utf8_lossy(&table).lines() {
        let Some(fields) = line.strip_suffix(&ending) else {
            continue;
        };
        let fields: Vec<_> = fields.split_whitespace().collect();
        if let [_, _, _, LISTENS, _, _, inode] = fields[..] {
            return Some(format!("socket:[{inode}]").into());
        }
    }
    None
}
