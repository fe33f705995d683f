//! The actions, a module per domain.

mod access;
mod acl;
mod alternative;
mod authority;
mod boot;
mod certificate;
mod check;
mod container;
mod cron;
mod disk;
mod drop_ins;
mod fail2ban;
mod file;
mod firewall;
mod identity;
mod journal;
mod kernel;
mod locale;
mod network;
mod package;
mod postgres;
mod process;
mod program;
mod repository;
pub mod reversal;
mod selinux;
mod service;
mod spelling;
mod ssh_key;
mod sshd;
mod sudo;
mod sudoers;
mod sysctl;
mod system;
mod timer;
mod tree;
mod unit;
mod upgrades;
mod user;

pub const DOMAINS: &[prelude::Registry] = &[
    system::ACTIONS,
    process::ACTIONS,
    check::ACTIONS,
    journal::ACTIONS,
    file::ACTIONS,
    tree::ACTIONS,
    acl::ACTIONS,
    package::ACTIONS,
    repository::ACTIONS,
    upgrades::ACTIONS,
    alternative::ACTIONS,
    service::ACTIONS,
    unit::ACTIONS,
    timer::ACTIONS,
    cron::ACTIONS,
    user::ACTIONS,
    sudo::ACTIONS,
    ssh_key::ACTIONS,
    sshd::ACTIONS,
    fail2ban::ACTIONS,
    selinux::ACTIONS,
    firewall::ACTIONS,
    network::ACTIONS,
    disk::ACTIONS,
    kernel::ACTIONS,
    boot::ACTIONS,
    sysctl::ACTIONS,
    identity::ACTIONS,
    locale::ACTIONS,
    certificate::ACTIONS,
    authority::ACTIONS,
    container::ACTIONS,
    postgres::ACTIONS,
    program::ACTIONS,
    access::ACTIONS,
];

/// What every action needs.
mod prelude {
    pub use schemars::JsonSchema;
    pub use serde::{Deserialize, Serialize};
    pub use serde_json::json;

    pub use crate::step::{Access, Edit, Run};
    pub use crate::value::*;
    pub(crate) use crate::{
        Action, Change, Command, Draft, Fact, Goal, Host, Node, Program, Quoting, Reach, Read,
        Refusal, Result, Rights, Risk, Tag, own,
    };

    pub type Registry = &'static [fn() -> Action];
}
