//! Interfaces, addresses, routes and names.

mod address;
mod dns;
mod hosts;
mod kernel;
mod link;
mod lookup;
mod netplan;
mod network_manager;
mod networkd;
mod ports;
mod resolv_conf;
mod resolved;
mod route;
mod setting;
mod state;
mod values;

use std::collections::BTreeMap;

pub(super) use self::state::{default_interface, interfaces_towards, route_to};
pub(super) use self::values::{Address, DnsName, Prefix};
use super::prelude::*;
use crate::package_manager::{Manager, package_name};

pub const ACTIONS: Registry = &[
    Action::read::<ports::Ports>,
    Action::read::<state::Interfaces>,
    Action::read::<state::Routes>,
    Action::read::<state::RouteTo>,
    Action::change::<address::SetAddress>,
    Action::change::<route::AddRoute>,
    Action::change::<route::RemoveRoute>,
    Action::read::<dns::Status>,
    Action::change::<dns::SetServers>,
    Action::change::<hosts::SetHost>,
    Action::change::<hosts::RemoveHost>,
];

/// Whether an earlier step of the plan installs `program`.
pub(super) fn installs(plan: &Draft, program: Program) -> bool {
    plan.is_uncertain()
        && !plan.host().has(program)
        && Manager::of(plan.host()).is_ok_and(|manager| {
            let package = package_name(Some(manager), program.debian_package());
            let inventory = manager.inventory(plan.host());
            inventory.is_ok_and(|now| plan.has_package(&now, package, false))
        })
}

fn is_active(host: &dyn Host, unit: &str) -> Result<bool> {
    Ok(host
        .query(&Program::Systemctl.with(["is-active", unit]))?
        .succeeded())
}

/// The drop-ins of a file of systemd's, such as `resolved.conf`, in the order in which they apply.
fn drop_ins(host: &dyn Host, file: &str) -> Vec<String> {
    let mut by_name = BTreeMap::new();
    for top in ["/usr/lib", "/usr/local/lib", "/run", "/etc"] {
        let folder = format!("{top}/systemd/{file}.d");
        for entry in host
            .list(&folder)
            .unwrap_or_default()
            .into_iter()
            .filter(|entry| entry.name.ends_with(".conf"))
        {
            by_name.insert(entry.name.clone(), format!("{folder}/{}", entry.name));
        }
    }
    by_name.into_values().collect()
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
