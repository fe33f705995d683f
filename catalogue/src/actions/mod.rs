//! The actions, a module per domain.

mod certificate;
mod check;
mod container;
mod disk;
mod drop_ins;
mod fail2ban;
mod file;
mod firewall;
mod identity;
mod journal;
mod kernel;
mod network;
mod package;
mod process;
mod repository;
pub mod reversal;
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
mod user;

pub const DOMAINS: &[prelude::Registry] = &[
    system::ACTIONS,
    process::ACTIONS,
    check::ACTIONS,
    journal::ACTIONS,
    file::ACTIONS,
    tree::ACTIONS,
    package::ACTIONS,
    repository::ACTIONS,
    service::ACTIONS,
    unit::ACTIONS,
    timer::ACTIONS,
    user::ACTIONS,
    sudo::ACTIONS,
    ssh_key::ACTIONS,
    sshd::ACTIONS,
    fail2ban::ACTIONS,
    firewall::ACTIONS,
    network::ACTIONS,
    disk::ACTIONS,
    kernel::ACTIONS,
    sysctl::ACTIONS,
    identity::ACTIONS,
    certificate::ACTIONS,
    container::ACTIONS,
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
        Refusal, Result, Rights, Risk, own,
    };

    pub type Registry = &'static [fn() -> Action];
}
