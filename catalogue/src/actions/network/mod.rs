//! Interfaces, addresses, routes and names.

mod address;
mod dns;
mod hosts;
mod link;
mod netplan;
mod networkd;
mod ports;
mod state;
mod values;
mod yaml;

pub(super) use self::state::{default_interface, interfaces_towards};
pub(super) use self::values::{Address, DnsName};
use super::prelude::*;
use crate::package_manager::Manager;

pub const ACTIONS: Registry = &[
    Action::read::<ports::Ports>,
    Action::read::<state::Interfaces>,
    Action::read::<state::Routes>,
    Action::read::<state::RouteTo>,
    Action::change::<address::SetAddress>,
    Action::change::<address::AddRoute>,
    Action::change::<address::RemoveRoute>,
    Action::read::<dns::Status>,
    Action::change::<dns::SetServers>,
    Action::change::<hosts::SetHost>,
    Action::change::<hosts::RemoveHost>,
];

/// Whether an earlier step of the plan installs `program`.
pub(super) fn installs(plan: &Draft, program: Program) -> bool {
    plan.is_uncertain()
        && !plan.host().has(program)
        && Manager::of(plan.host())
            .and_then(|manager| manager.inventory(plan.host()))
            .is_ok_and(|now| plan.has_package(&now, program.package(), false))
}
