//! One thing to set in the files of an interface, whichever program reads them.

use std::net::IpAddr;

use super::values::Prefix;

#[derive(Clone, Copy)]
pub enum Setting {
    /// The only static address of its IP version.
    Address { ipv6: bool, address: Option<Prefix> },
    /// For IPv4.
    Dhcp(bool),
    /// The only route to `to` in the main table.
    Route { to: Prefix, via: Option<IpAddr> },
}
