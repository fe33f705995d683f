//! Naming the process that a wait was for. All of this comes from /proc, and is only for error messages.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use sysknife_base::text::word;

/// A process as it was when it was looked at.
pub struct Process {
    /// In this process's PID namespace.
    pub pid: u32,
    /// The kernel's short name for it. Its arguments are left out, since they can hold secrets.
    pub program: String,
    /// The letter that `ps` shows.
    state: char,
}

impl Process {
    /// None if it has ended, or is hidden from this user.
    pub fn of(pid: u32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The name is in brackets, and may have brackets and spaces of its own.
        let (_, rest) = stat.split_once('(')?;
        let (program, rest) = rest.rsplit_once(") ")?;
        let state = rest.chars().next()?;
        Some(Self {
            pid,
            program: program.into(),
            state,
        })
    }

    /// Every process that this user can see, in the order of their ids.
    pub fn all() -> impl Iterator<Item = Self> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| Self::of(entry.file_name().to_str()?.parse().ok()?))
    }

    /// Whether SIGCONT would let it go on.
    pub fn is_stopped(&self) -> bool {
        self.state == 'T'
    }

    /// The kernel's notes on each of its descriptors for `target`. There are none for another user's process.
    pub fn notes_on(&self, target: &Path) -> Vec<String> {
        let folder = PathBuf::from(format!("/proc/{}", self.pid));
        let mut notes = Vec::new();
        for descriptor in fs::read_dir(folder.join("fd"))
            .into_iter()
            .flatten()
            .flatten()
        {
            // The link is only read: following it could lead into a mount that does not answer.
            if fs::read_link(descriptor.path()).is_ok_and(|opened| opened == target) {
                notes.extend(fs::read_to_string(
                    folder.join("fdinfo").join(descriptor.file_name()),
                ));
            }
        }
        notes
    }
}

impl fmt::Display for Process {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let state = match self.state {
            'T' => "stopped",
            't' => "stopped by a debugger",
            'D' => "waiting for a disk or a mount",
            'R' => "running",
            'Z' | 'X' => "ending",
            _ => "sleeping",
        };
        write!(
            formatter,
            "pid {} ({}, {state})",
            self.pid,
            word(&self.program)
        )
    }
}
