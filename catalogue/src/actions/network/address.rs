//! An interface's address, changed in the files that it comes from at boot.

use std::net::IpAddr;
use std::time::Duration;

use super::kernel::{Link, Route};
use super::link;
use super::setting::Setting;
use super::values::{Address, HostAddress, Interface, Prefix, is_link_local};
use crate::actions::prelude::*;
use crate::text::word;

/// Give an interface a static address and gateway, or hand it to DHCP, now and at every boot.
///
/// The address takes the place of the interface's others of the same IP version. It needs NetworkManager, netplan or
/// systemd-networkd. It is rolled back unless the interface has the address, or a lease, within 20 seconds.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetAddress {
    /// Such as `eth0`.
    interface: Interface,
    /// With its prefix length, such as `192.0.2.10/24`.
    address: Option<HostAddress>,
    /// The default gateway. If left out, one that is configured stays.
    gateway: Option<Address>,
    /// Get the IPv4 address and gateway from DHCP instead.
    #[serde(default)]
    dhcp: bool,
}

impl Change for SetAddress {
    const NAME: &str = "network.set_address";
    const EXAMPLE: &str =
        r#"{"interface": "eth0", "address": "192.0.2.10/24", "gateway": "192.0.2.1"}"#;
    /// A DHCP server may first make sure that the address is free, and a request may be lost.
    const SETTLES_WITHIN: Duration = Duration::from_secs(20);

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let settings = match self.static_address()? {
            Some(address) => {
                plan.note("A gateway or DNS servers that came from DHCP go with it; dns.set_servers sets static ones.");
                self.static_settings(address)?
            }
            None => {
                let no_gateway = Setting::Route {
                    to: Prefix::everything([0u8; 4].into()),
                    via: None,
                };
                vec![
                    Setting::Dhcp(true),
                    Setting::Address {
                        ipv6: false,
                        address: None,
                    },
                    no_gateway,
                ]
            }
        };
        link::configure(
            plan,
            self,
            &Link::find(plan.host(), &self.interface)?,
            &settings,
        )
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let link = Link::find(host, &self.interface)?;
        let wanted = self.static_address()?;
        if let Some(unmet) = check_addresses(&link, wanted) {
            return Ok(unmet);
        }
        match &self.gateway {
            Some(gateway) => check_gateway(host, &link, gateway.ip()),
            None => Ok(Goal::Met),
        }
    }
}

impl SetAddress {
    /// None for DHCP.
    fn static_address(&self) -> Result<Option<Prefix>> {
        match (self.address.as_deref().and_then(Prefix::parse), self.dhcp) {
            (Some(address), false) => Ok(Some(address)),
            (None, true) if self.gateway.is_none() => Ok(None),
            _ => Err(Refusal::invalid(
                "an interface gets either a static address or DHCP",
                "give `address` and perhaps `gateway`, or only `dhcp`: true",
            )),
        }
    }

    fn static_settings(&self, address: Prefix) -> Result<Vec<Setting>> {
        let ipv6 = address.ip.is_ipv6();
        let mut settings = vec![Setting::Address {
            ipv6,
            address: Some(address),
        }];
        if !ipv6 {
            settings.push(Setting::Dhcp(false));
        }
        if let Some(gateway) = self.gateway.as_ref().map(Address::ip) {
            let is_neighbour = address.contains(gateway) || ipv6 && is_link_local(gateway);
            if gateway == address.ip || !is_neighbour {
                return Err(Refusal::invalid(
                    format!("the gateway {gateway} is not another host in the subnet of {address}"),
                    "check the gateway and the prefix length",
                ));
            }
            settings.push(Setting::Route {
                to: Prefix::everything(gateway),
                via: Some(gateway),
            });
        }
        Ok(settings)
    }
}

/// None if `link` has `wanted`, or a lease if that is None, and no rival of it.
fn check_addresses(link: &Link, wanted: Option<Prefix>) -> Option<Goal> {
    const HINT: &str = "another program or file may set the interface up; the journal of systemd-networkd or NetworkManager says more";
    let name = word(&link.name);
    let ipv6 = wanted.is_some_and(|address| address.ip.is_ipv6());
    let same_version = link
        .addresses
        .iter()
        .filter(|address| address.prefix.ip.is_ipv6() == ipv6);
    let (right, others): (Vec<_>, Vec<_>) = same_version
        .partition(|address| wanted.map_or(address.is_dynamic, |wanted| address.prefix == wanted));
    // What routers announce for IPv6 comes on top of a static address.
    let rival = others.iter().find(|address| !(ipv6 && address.is_dynamic));
    match (right.first(), wanted, rival) {
        (None, None, _) => Some(link.unmet(
            format!("{name} has got no lease"),
            "see that a DHCP server is on its network",
        )),
        (None, Some(wanted), _) => {
            Some(link.unmet(format!("{name} does not have the address {wanted}"), HINT))
        }
        (Some(address), _, _) if address.is_tentative => Some(link.unmet(
            format!("{name} cannot use {}", address.prefix),
            "another host may have that address",
        )),
        (Some(address), Some(wanted), _) if address.is_dynamic && !ipv6 => Some(Goal::unmet(
            format!("{name} has {wanted} only as a lease"),
            HINT,
        )),
        (Some(_), _, Some(rival)) => Some(Goal::unmet(
            format!("{name} also has the address {}", rival.prefix),
            HINT,
        )),
        (Some(_), _, None) => None,
    }
}

fn check_gateway(host: &dyn Host, link: &Link, gateway: IpAddr) -> Result<Goal> {
    let mut defaults = Route::all(host, gateway)?;
    defaults.retain(|route| route.to.length == 0);
    Ok(
        match defaults
            .iter()
            .position(|route| route.is_on(link) && route.via == Some(gateway))
        {
            Some(0) => Goal::Met,
            Some(_) => Goal::MetBut(format!("{} comes before that gateway", defaults[0])),
            None => link.unmet(
                format!("{} has no default route via {gateway}", word(&link.name)),
                "the journal of systemd-networkd or NetworkManager says why",
            ),
        },
    )
}
