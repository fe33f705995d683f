//! Whether a caller is confined, by the kernel's word alone.
//!
//! `sysknife run` starts its command in a PID namespace of its own. A process can never leave its PID namespace, and
//! its children are born in it or below it. So the daemon needs no list of runs, and nothing that a caller says or
//! does can change the answer. A process in a container is in another PID namespace too, and is treated alike.

use std::fs;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;

use nix::errno::Errno;
use nix::sys::socket::{getsockopt, sockopt};
use tokio::net::unix::UCred;

/// What the kernel says of the process that opened a connection.
#[derive(Clone, Copy)]
pub struct Peer {
    pub credentials: UCred,
    /// It is not known to be in the daemon's own PID namespace.
    pub is_confined: bool,
}

impl Peer {
    /// Call it as soon as the connection is accepted. Without a pidfd, the pid may later name another process.
    pub fn of(stream: &tokio::net::UnixStream) -> std::io::Result<Self> {
        let credentials = stream.peer_cred()?;
        let is_outside = shares_pid_namespace(stream, credentials) == Some(true);
        Ok(Self {
            credentials,
            is_confined: !is_outside,
        })
    }
}

/// None if it cannot be told, as when the process has handed its connection on and ended.
fn shares_pid_namespace(stream: &impl AsFd, credentials: UCred) -> Option<bool> {
    // The kernel gives 0 for a process that is neither in this namespace nor in one below it.
    let pid = credentials.pid().filter(|pid| *pid > 0)?;
    let own_status = proc_text("self/status")?;
    let Some(own_depth) = depth(&own_status) else {
        let kernel_has_pid_namespaces = Path::new("/proc/self/ns/pid").exists();
        return Some(!kernel_has_pid_namespaces);
    };
    let peer_depth = match getsockopt(stream, sockopt::PeerPidfd) {
        Ok(pidfd) => depth_by_pidfd(&pidfd)?,
        // Before Linux 6.5. If /proc is that of another namespace, the pid means another process there.
        Err(Errno::ENOPROTOOPT) if own_depth == 1 => depth_by_pid(pid, credentials.uid())?,
        Err(_) => return None,
    };
    Some(peer_depth == own_depth)
}

fn depth_by_pidfd(pidfd: &OwnedFd) -> Option<usize> {
    depth(&proc_text(&format!("self/fdinfo/{}", pidfd.as_raw_fd()))?)
}

/// The peer may have ended, so whatever has its number now must at least be a process of the same user.
fn depth_by_pid(pid: i32, uid: u32) -> Option<usize> {
    let status = proc_text(&format!("{pid}/status"))?;
    let is_a_process = numbers(&status, "Tgid:")? == [i64::from(pid)];
    let effective_uid = *numbers(&status, "Uid:")?.get(1)?;
    if !is_a_process || effective_uid != i64::from(uid) {
        return None;
    }
    depth(&status)
}

/// In how many PID namespaces a process has a number, counted from that of /proc. None once it is gone.
fn depth(description: &str) -> Option<usize> {
    let pids = numbers(description, "NSpid:")?;
    let is_alive = pids.first().is_some_and(|pid| *pid > 0);
    is_alive.then_some(pids.len())
}

fn numbers(description: &str, label: &str) -> Option<Vec<i64>> {
    // The kernel escapes a newline in a process's name, so the name cannot forge a line.
    let line = description
        .split('\n')
        .find_map(|line| line.strip_prefix(label))?;
    line.split_whitespace()
        .map(|number| number.parse().ok())
        .collect()
}

fn proc_text(path: &str) -> Option<String> {
    let bytes = fs::read(Path::new("/proc").join(path)).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use nix::unistd::{Uid, gettid};

    use super::*;

    fn own_depth() -> usize {
        depth(&proc_text("self/status").unwrap()).unwrap()
    }

    #[test]
    fn a_process_that_is_gone_or_out_of_sight_has_no_depth() {
        assert_eq!(depth("Pid:\t71\nNSpid:\t71\t5\t1\n"), Some(3));
        assert_eq!(depth("Pid:\t-1\nNSpid:\t-1\n"), None);
        assert_eq!(depth("Pid:\t0\nNSpid:\t0\n"), None);
        assert_eq!(depth("Name:\tNSpid: 7\n"), None);
    }

    #[test]
    fn without_a_pidfd_the_pid_tells_a_namespace_and_nothing_once_the_process_is_gone() {
        let uid = Uid::effective().as_raw();
        // The inherited /proc gives the shell its number in this namespace.
        let script = "read pid rest </proc/self/stat; echo $pid; read end";
        let mut child = Command::new("unshare")
            .args(["--map-current-user", "--pid", "--fork", "sh", "-c", script])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let inside = lines.next().unwrap().unwrap().parse().unwrap();

        assert_eq!(depth_by_pid(child.id() as i32, uid), Some(own_depth()));
        assert_eq!(depth_by_pid(inside, uid), Some(own_depth() + 1));
        child.wait().unwrap();
        assert_eq!(depth_by_pid(inside, uid), None);
    }

    #[test]
    fn a_pid_that_has_gone_to_a_thread_or_to_another_user_tells_nothing() {
        let uid = Uid::effective().as_raw();
        let of_a_thread = std::thread::spawn(move || depth_by_pid(gettid().as_raw(), uid));
        assert_eq!(of_a_thread.join().unwrap(), None);
        assert_eq!(depth_by_pid(std::process::id() as i32, uid + 1), None);
    }
}
