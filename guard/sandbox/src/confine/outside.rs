//! For the supervisor's helpers. They see the host's files, where the guard's state is, and the command cannot see them.
//! Each function must be called before the process starts a thread.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};

use crate::privileges::unshare_as_user;
use crate::view::{NONE, mount_tmpfs};

/// Through these, the C library would have the host look a name up.
const NAME_SERVICES: [&str; 4] = [
    "/run/systemd/resolve",
    "/run/nscd",
    "/run/avahi-daemon",
    "/run/dbus",
];

/// Puts this process into the network of the sandbox that has this [`pid`](super::Sandbox::pid).
pub fn join_network(pid: u32) -> io::Result<()> {
    let users = File::open(format!("/proc/{pid}/ns/user"))?;
    let network = File::open(format!("/proc/{pid}/ns/net"))?;
    if users.metadata()?.ino() != Path::new("/proc/self/ns/user").metadata()?.ino() {
        setns(users, CloneFlags::CLONE_NEWUSER)?;
    }
    setns(network, CloneFlags::CLONE_NEWNET)?;
    unshare(CloneFlags::CLONE_NEWNS)?;
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)?;
    for folder in NAME_SERVICES
        .map(Path::new)
        .into_iter()
        .filter(|folder| folder.is_dir())
    {
        mount_tmpfs(folder, "mode=755")?;
    }
    Ok(())
}

/// The next child has no network, and a PID namespace of its own. By that the daemon knows that it is confined.
pub fn leave_pid_namespace() -> io::Result<()> {
    let namespaces = CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWNET;
    unshare(namespaces).or_else(|_| unshare_as_user(namespaces))
}
