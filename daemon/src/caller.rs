//! Who is on the other end of a connection, by the kernel's word alone.

use std::ffi::CString;
use std::fs;

use nix::unistd::{Gid, Group, Uid, User, getgrouplist};
use serde::{Deserialize, Serialize};
use sysknife_base::{Refusal, Result};
use sysknife_protocol::{Header, Person};

use crate::config::Config;
use crate::confinement::Peer;
use crate::host::Reader;

/// A user's ids, as the kernel checks them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Credentials {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

/// The user and the process that opened a connection.
#[derive(Clone, Debug)]
pub struct Caller {
    pub person: Person,
    pub credentials: Credentials,
    /// None if it has ended already, or lives in a PID namespace that the daemon cannot see.
    pub process: Option<Process>,
}

#[derive(Clone, Copy, Debug)]
pub struct Process {
    pub pid: i32,
    /// With the pid, this names one process for good.
    pub start_time: u64,
}

impl Caller {
    /// Completes what the kernel reports for the socket's peer with its name and groups.
    pub fn identify(peer: Peer) -> Self {
        let uid = peer.credentials.uid();
        let gid = peer.credentials.gid();
        let user = User::from_uid(uid.into()).ok().flatten();
        let process = peer.credentials.pid().and_then(|pid| {
            Some(Process {
                pid,
                start_time: stat_field(pid, START_TIME)?,
            })
        });

        // The groups that the process has, and those that it could take at will with `newgrp`.
        let mut groups = vec![gid];
        let status = process
            .and_then(|process| status(process.pid))
            .unwrap_or_default();
        let effective_uid = numbers(&status, "Uid:").nth(1);
        if effective_uid == Some(uid) {
            groups.extend(numbers(&status, "Groups:"));
        }
        let listed = user
            .as_ref()
            .and_then(|user| getgrouplist(&CString::new(&*user.name).ok()?, user.gid).ok());
        groups.extend(listed.into_iter().flatten().map(Gid::as_raw));
        groups.sort_unstable();
        groups.dedup();

        let name = user.map_or_else(|| uid.to_string(), |user| user.name);
        Self {
            person: Person {
                uid,
                name,
                confined: peer.is_confined,
            },
            credentials: Credentials { uid, gid, groups },
            process,
        }
    }

    /// The socket's mode keeps others out already; this holds even if someone loosens it.
    pub fn admit(&self, config: &Config) -> Result<()> {
        // Only root can take on another user's rights, so any other daemon would lend its own.
        let is_served = Uid::effective().is_root() && self.is_in(&config.socket_group);
        if self.has_daemons_uid() || is_served {
            return Ok(());
        }
        Err(Refusal::forbidden(
            format!("{} may not use this daemon", self.person.name),
            format!(
                "a daemon that runs as root serves the group {}; any other, only its own user",
                config.socket_group
            ),
        ))
    }

    /// Whether the caller can already do whatever the daemon can.
    pub fn is_privileged(&self) -> bool {
        self.has_daemons_uid() && !self.is_confined()
    }

    pub fn is_confined(&self) -> bool {
        self.person.confined
    }

    /// How the host is read for this caller.
    pub fn reader(&self) -> Reader<'_> {
        Reader {
            user: &self.credentials,
            is_confined: self.is_confined(),
        }
    }

    /// How the host was read when this caller's transaction was planned. They may have left confinement since.
    pub fn reader_for(&self, header: &Header) -> Reader<'_> {
        Reader {
            user: &self.credentials,
            is_confined: self.is_confined() || header.requester_confined,
        }
    }

    /// Whether what `uid` did, in confinement or not, is the caller's own. What the same user did outside is not a
    /// confined caller's, since it was done with rights that they lack.
    pub fn owns(&self, uid: u32, was_confined: bool) -> bool {
        uid == self.person.uid && (was_confined || !self.is_confined())
    }

    fn has_daemons_uid(&self) -> bool {
        [0, Uid::effective().as_raw()].contains(&self.person.uid)
    }

    pub fn is_approver(&self, config: &Config) -> bool {
        self.is_privileged() || self.is_entitled_by(&config.approval.approver_group)
    }

    /// Whether the administrator has vouched that no agent runs under this approver's account.
    pub fn approves_without_password(&self, config: &Config) -> bool {
        self.is_approver(config)
            && config
                .approval
                .accounts_without_agents
                .contains(&self.person.name)
    }

    /// Whether the caller is given every user's rows.
    pub fn is_auditor(&self, config: &Config) -> bool {
        self.is_privileged() || self.is_entitled_by(&config.audit.reader_group)
    }

    /// Confinement takes away what a group gives beyond the socket itself.
    fn is_entitled_by(&self, group: &str) -> bool {
        !self.is_confined() && self.is_in(group)
    }

    /// For a group that gives rights: one that cannot be looked up gives none.
    fn is_in(&self, group: &str) -> bool {
        Group::from_name(group)
            .ok()
            .flatten()
            .is_some_and(|group| self.credentials.groups.contains(&group.gid.as_raw()))
    }

    /// The calling process, if it is still there and has a terminal. Any process can get one, so this proves little.
    pub fn at_terminal(&self) -> Option<Process> {
        let process = self.process?;
        if stat_field(process.pid, START_TIME) != Some(process.start_time) {
            return None;
        }
        let input = fs::read_link(format!("/proc/{}/fd/0", process.pid)).unwrap_or_default();
        let reads_one = ["/dev/pts/", "/dev/tty"]
            .iter()
            .any(|start| input.to_string_lossy().starts_with(start));
        let has_one = stat_field(process.pid, TERMINAL).is_some_and(|device| device != 0);
        (reads_one || has_one).then_some(process)
    }

    /// Whether the caller came from a login or a process of `uid`, as through `sudo` or `su`.
    pub fn descends_from(&self, uid: u32) -> bool {
        if self.audit_login() == Some(uid) {
            return true;
        }
        // Every process descends from root's.
        uid != 0 && self.lineage().any(|pid| real_uid(pid) == Some(uid))
    }

    /// The account that the person logged in with, as far as can be told.
    pub fn login_uid(&self) -> u32 {
        let first_ordinary = || {
            self.lineage()
                .filter_map(real_uid)
                .filter(|uid| *uid != 0)
                .last()
        };
        self.audit_login()
            .or_else(first_ordinary)
            .unwrap_or(self.person.uid)
    }

    pub fn ssh_login(&self) -> SshLogin {
        const MS_PER_TICK: u64 = 10;
        // The nearest sshd was forked for this connection, and is shared by all sessions multiplexed over it.
        let is_sshd = |pid: &i32| {
            proc_text(*pid, "comm")
                .is_some_and(|name| ["sshd", "sshd-session"].contains(&name.trim_end()))
        };
        let came_by_ssh = |pid| {
            proc_text(pid, "environ").is_some_and(|all| {
                all.split('\0')
                    .any(|variable| variable.starts_with("SSH_CONNECTION="))
            })
        };
        match self
            .lineage()
            .find(is_sshd)
            .and_then(|pid| stat_field(pid, START_TIME))
        {
            Some(ticks) => SshLogin::MadeAt {
                boot_ms: ticks * MS_PER_TICK,
            },
            None if self.lineage().any(came_by_ssh) => SshLogin::Detached,
            None => SshLogin::None,
        }
    }

    fn audit_login(&self) -> Option<u32> {
        proc_text(self.process?.pid, "loginuid")?
            .parse()
            .ok()
            .filter(|uid| *uid != u32::MAX)
    }

    /// The calling process and its ancestors.
    fn lineage(&self) -> impl Iterator<Item = i32> {
        let parent = |pid: &i32| {
            stat_field(*pid, PARENT)
                .map(|parent| parent as i32)
                .filter(|parent| *parent > 1)
        };
        std::iter::successors(self.process.map(|process| process.pid), parent).take(64)
    }
}

pub enum SshLogin {
    None,
    MadeAt {
        boot_ms: u64,
    },
    /// Started over SSH, but cut loose from its connection, as under tmux.
    Detached,
}

fn real_uid(pid: i32) -> Option<u32> {
    numbers(&status(pid)?, "Uid:").next()
}

// Field numbers as in proc_pid_stat(5).
const PARENT: usize = 4;
const TERMINAL: usize = 7;
const START_TIME: usize = 22;

fn stat_field(pid: i32, number: usize) -> Option<u64> {
    // Field 2 is a name of the process's choosing, so count from its last closing bracket.
    proc_text(pid, "stat")?
        .rsplit_once(") ")?
        .1
        .split(' ')
        .nth(number - 3)?
        .parse()
        .ok()
}

fn status(pid: i32) -> Option<String> {
    proc_text(pid, "status")
}

fn proc_text(pid: i32, file: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).ok()?).into_owned())
}

fn numbers(status: &str, label: &str) -> impl Iterator<Item = u32> {
    let line = status
        .split('\n')
        .find_map(|line| line.strip_prefix(label))
        .unwrap_or_default();
    line.split_whitespace()
        .filter_map(|number| number.parse().ok())
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::CommandExt;
    use std::process::{Command, Stdio};

    use super::*;

    const STRANGER: u32 = 54321;

    fn caller(uid: u32, groups: &[u32]) -> Caller {
        let credentials = Credentials {
            uid,
            gid: uid,
            groups: groups.into(),
        };
        Caller {
            person: Person {
                uid,
                name: String::new(),
                confined: false,
            },
            credentials,
            process: None,
        }
    }

    #[test]
    fn only_root_the_daemons_own_user_and_the_named_groups_are_admitted_or_approve() {
        let mut config = Config {
            socket_group: "root".into(),
            ..Config::default()
        };
        let outsider = caller(STRANGER, &[STRANGER]);
        let member = caller(STRANGER, &[0]);
        assert!(outsider.admit(&config).is_err() && !member.is_approver(&config));
        assert_eq!(member.admit(&config).is_ok(), Uid::effective().is_root());

        config.approval.approver_group = "root".into();
        assert!(member.is_approver(&config) && !outsider.is_approver(&config));
        assert!(!member.is_auditor(&config));
        config.audit.reader_group = "root".into();
        assert!(member.is_auditor(&config) && !outsider.is_auditor(&config));
        for privileged in [0, Uid::effective().as_raw()].map(|uid| caller(uid, &[])) {
            assert!(privileged.admit(&config).is_ok() && privileged.is_approver(&config));
        }
    }

    #[test]
    fn a_confined_caller_is_admitted_but_has_no_standing_from_its_uid_or_its_groups() {
        let mut config = Config::default();
        config.approval.approver_group = "root".into();
        config.audit.reader_group = "root".into();
        let mut root = caller(0, &[0]);
        assert!(root.is_auditor(&config) && root.owns(0, false) && root.owns(0, true));

        root.person.confined = true;
        assert!(root.admit(&config).is_ok());
        assert!(!root.is_privileged() && !root.is_approver(&config) && !root.is_auditor(&config));
        assert!(root.owns(0, true) && !root.owns(0, false) && !root.owns(STRANGER, true));
    }

    #[test]
    fn root_that_came_from_a_users_process_is_still_that_user() {
        let user = if Uid::effective().is_root() {
            STRANGER + 1
        } else {
            Uid::effective().as_raw()
        };
        let mut child = Command::new("/bin/cat")
            .uid(user)
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        let root = Caller {
            process: Some(Process {
                pid: child.id() as i32,
                start_time: 0,
            }),
            ..caller(0, &[])
        };

        assert!(root.descends_from(user) && !root.descends_from(STRANGER));
        assert_eq!(root.descends_from(0), root.audit_login() == Some(0));
        assert_eq!(root.login_uid(), root.audit_login().unwrap_or(user));
        child.wait().unwrap();
    }
}
