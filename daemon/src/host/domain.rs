//! Starting a program in this process's own SELinux domain.
//!
//! A policy moves programs such as sshd and restorecon into confined domains, which may not use the files that stand
//! for their standard input and output here. The kernel then puts /dev/null in their place, and tells nobody: a check
//! would pass with no input, and a report would be empty.

use std::fs;
use std::io;
use std::path::Path;
use std::process::{Child, Command};

use sysknife_base::SELINUX_MODE_FILE;

const OWN: &str = "/proc/thread-self/attr/current";
const OF_NEXT_PROGRAM: &str = "/proc/thread-self/attr/exec";
/// Only from their own domains may these start package scripts, and those domains may use any file.
const PACKAGE_MANAGERS: [&str; 4] = ["dnf", "dnf5", "dpkg", "rpm"];

pub fn has_selinux() -> bool {
    Path::new(SELINUX_MODE_FILE).exists()
}

pub fn spawn(command: &mut Command) -> io::Result<Child> {
    let program = Path::new(command.get_program());
    let needs_its_own = PACKAGE_MANAGERS.iter().any(|name| program.ends_with(name));
    if needs_its_own || !has_selinux() {
        return command.spawn();
    }
    fs::write(OF_NEXT_PROGRAM, fs::read(OWN)?)?;
    let child = command.spawn();
    // It would hold for every later child of this thread.
    fs::write(OF_NEXT_PROGRAM, "\n")?;
    child
}
