//! The daemon's health, and what the caller may do here.

use nix::unistd::Group;
use sysknife_catalogue::{Host, Rights};
use sysknife_protocol::Status;

use super::Handler;

impl Handler {
    pub(super) fn status(&self) -> Status {
        let daemon = &self.daemon;
        let caller = &self.caller;
        let log_folder = daemon.store.log_folder();
        let space = daemon
            .machine(caller, Rights::Root)
            .space(&log_folder.to_string_lossy());
        let groups = caller
            .credentials
            .groups
            .iter()
            .filter_map(|gid| Some(Group::from_gid((*gid).into()).ok()??.name));
        let groups = groups.collect();
        let approver = caller.is_approver(&daemon.config);
        let polkit_problem = daemon
            .polkit
            .helper_user()
            .err()
            .map(|cause| cause.to_string());
        let log = daemon.log();
        Status {
            version: env!("CARGO_PKG_VERSION").into(),
            user: caller.person.name.clone(),
            groups,
            confined: caller.is_confined(),
            privileged: caller.is_privileged(),
            approver,
            approves_without_password: caller.approves_without_password(&daemon.config),
            approver_group: daemon.config.approval.approver_group.clone(),
            polkit_problem,
            reads_need_approval: daemon.config.approval.reads,
            log: log_folder,
            log_rows: log.rows(),
            log_problem: log.log_problem(),
            key_problem: log.key_problem(),
            log_free_bytes: space.map_or(0, |space| space.available_bytes),
            log_reserve_bytes: daemon.store.reserve().bytes(),
            throttled: log.throttled(),
            public_key: log.first_key().to_pem(),
        }
    }
}
