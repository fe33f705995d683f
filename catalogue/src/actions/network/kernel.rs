//! Addresses and routes as the kernel has them, which is what the changes are judged by.

use std::net::IpAddr;

use serde_json::Value;

use super::state::ip;
use super::values::Prefix;
use crate::actions::prelude::*;
use crate::text::word;

pub struct Link {
    pub name: String,
    pub index: u64,
    /// The bond or bridge that it is part of.
    pub master: Option<String>,
    /// It is up, and yet nothing is at the other end.
    pub lacks_carrier: bool,
    /// Those with global scope.
    pub addresses: Vec<LinkAddress>,
}

pub struct LinkAddress {
    pub prefix: Prefix,
    /// It is leased, or comes from a router's announcement.
    pub is_dynamic: bool,
    /// The kernel is still asking whether another host has it, or has found that one does.
    pub is_tentative: bool,
}

impl Link {
    /// By its name or one of its alternative names.
    pub fn find(host: &dyn Host, name: &str) -> Result<Self> {
        let has_name = |link: &&Value| {
            link["ifname"] == name || items(&link["altnames"]).any(|other| other == name)
        };
        let links = ip(host, &["address", "show"])?;
        let Some(link) = links
            .iter()
            .filter(has_name)
            .find(|link| link["link_type"] != "loopback")
        else {
            return Err(Refusal::invalid(
                format!("there is no interface {} to configure", word(name)),
                "find its name with network.interfaces",
            ));
        };
        let mut addresses = Vec::new();
        for address in items(&link["addr_info"]).filter(|address| address["scope"] == "global") {
            let text = format!(
                "{}/{}",
                address["local"].as_str().unwrap_or_default(),
                address["prefixlen"]
            );
            addresses.push(LinkAddress {
                prefix: Prefix::parse(&text).ok_or_else(not_understood)?,
                is_dynamic: address["dynamic"] == true,
                is_tentative: address["tentative"] == true || address["dadfailed"] == true,
            });
        }
        Ok(Self {
            name: link["ifname"].as_str().ok_or_else(not_understood)?.into(),
            index: link["ifindex"].as_u64().ok_or_else(not_understood)?,
            master: link["master"].as_str().map(str::to_owned),
            lacks_carrier: items(&link["flags"]).any(|flag| flag == "NO-CARRIER"),
            addresses,
        })
    }

    /// Unmet, for `cause`, and with the lack of a carrier as the reason if that is so.
    pub fn unmet(&self, cause: String, hint: &str) -> Goal {
        if self.lacks_carrier {
            return Goal::unmet(format!("{cause}, as it has no carrier"), "connect it first");
        }
        Goal::unmet(cause, hint)
    }
}

/// A route of the main table. One with several next hops counts as one for each.
pub struct Route {
    pub to: Prefix,
    pub via: Option<IpAddr>,
    /// None for one that leads nowhere, such as a black hole.
    pub interface: Option<String>,
    pub metric: u64,
    /// Its gateway is declared to be on the link, whatever the subnets say.
    pub is_on_link: bool,
    /// Who added it, such as `static` for networkd or `dhcp`. `ip route add` gives `boot`.
    pub origin: String,
}

impl Route {
    /// Those for the version of IP that `like` has. Of routes to one subnet, the kernel takes the first.
    pub fn all(host: &dyn Host, like: IpAddr) -> Result<Vec<Self>> {
        let mut routes = Vec::new();
        for route in ip(
            host,
            &[if like.is_ipv6() { "-6" } else { "-4" }, "route", "show"],
        )? {
            let to = match route["dst"].as_str().ok_or_else(not_understood)? {
                "default" => Prefix::everything(like),
                to => Prefix::parse(to).ok_or_else(not_understood)?,
            };
            let origin = crate::text::clipped(route["protocol"].as_str().unwrap_or("boot"), 32);
            let hops = route["nexthops"]
                .as_array()
                .map_or(std::slice::from_ref(&route), Vec::as_slice);
            routes.extend(hops.iter().map(|hop| {
                Self {
                    to,
                    via: hop["gateway"]
                        .as_str()
                        .and_then(|gateway| gateway.parse().ok()),
                    interface: hop["dev"]
                        .as_str()
                        .filter(|name| *name != "lo")
                        .map(str::to_owned),
                    metric: route["metric"].as_u64().unwrap_or(0),
                    is_on_link: items(&hop["flags"]).any(|flag| flag == "onlink"),
                    origin: origin.clone(),
                }
            }));
        }
        Ok(routes)
    }

    pub fn is_on(&self, link: &Link) -> bool {
        self.interface.as_ref() == Some(&link.name)
    }
}

impl std::fmt::Display for Route {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "the route to {}", self.to)?;
        if let Some(via) = self.via {
            write!(formatter, " via {via}")?;
        }
        match &self.interface {
            Some(name) => write!(formatter, " on {}", word(name)),
            None => write!(formatter, " that discards packets"),
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn not_understood() -> Refusal {
    Refusal::unavailable(
        "what `ip` prints is not in a form that is understood",
        "upgrade its package",
    )
}
