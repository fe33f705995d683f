//! Routes, changed in the files that they come from at boot.

use std::time::Duration;

use super::kernel::{Link, Route};
use super::link;
use super::setting::Setting;
use super::state::route_to;
use super::values::{Address, Interface, Prefix, is_link_local};
use crate::actions::prelude::*;
use crate::text::word;

const SETTLES_WITHIN: Duration = Duration::from_secs(10);

/// Send traffic for a subnet through a gateway, now and at every boot.
///
/// It takes the place of the interface's route to the same subnet. It needs NetworkManager, netplan or systemd-networkd.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddRoute {
    /// An address or a subnet; `0.0.0.0/0` or `::/0` for the default route.
    to: Network,
    /// The gateway.
    via: Address,
    /// The interface that the gateway is on.
    interface: Interface,
}

impl Change for AddRoute {
    const NAME: &str = "network.add_route";
    const EXAMPLE: &str = r#"{"to": "10.20.0.0/16", "via": "192.0.2.1", "interface": "eth0"}"#;
    const SETTLES_WITHIN: Duration = SETTLES_WITHIN;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let to = destination(&self.to);
        let via = self.via.ip();
        if to.ip.is_ipv6() != via.is_ipv6() {
            return Err(Refusal::invalid(
                format!("{to} and {via} are of different IP versions"),
                "name a gateway of the same version",
            ));
        }
        let link = Link::find(plan.host(), &self.interface)?;
        // An earlier step may bring the subnet, or take a rival away.
        let is_as_now = plan.is_idle();
        link::configure(plan, self, &link, &[Setting::Route { to, via: Some(via) }])?;
        if is_as_now {
            self.foresee(plan.host(), &link)
        } else {
            Ok(())
        }
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let link = Link::find(host, &self.interface)?;
        let routes = self.rivals(host)?;
        Ok(match routes.iter().position(|route| self.is_wanted(route, &link)) {
            Some(0) => Goal::Met,
            Some(_) => Goal::Unmet(outranked_by(&routes[0])),
            None => link.unmet(
                format!("{} has no route to {} via {}", word(&link.name), destination(&self.to), self.via),
                "the gateway must be in one of the interface's subnets; the journal of systemd-networkd or NetworkManager says more",
            ),
        })
    }
}

impl AddRoute {
    /// The routes to the same subnet, the one in use first.
    fn rivals(&self, host: &dyn Host) -> Result<Vec<Route>> {
        let to = destination(&self.to);
        Ok(Route::all(host, to.ip)?
            .into_iter()
            .filter(|route| route.to == to)
            .collect())
    }

    fn is_wanted(&self, route: &Route, link: &Link) -> bool {
        route.is_on(link) && route.via == Some(self.via.ip())
    }

    /// Refuses a route that the kernel would not take, or would not use.
    fn foresee(&self, host: &dyn Host, link: &Link) -> Result<()> {
        let via = self.via.ip();
        let routes = self.rivals(host)?;
        if routes
            .first()
            .is_some_and(|route| self.is_wanted(route, link))
        {
            return Ok(());
        }
        // A route that is changed keeps its metric, and comes after others with the same.
        let replaced = routes
            .iter()
            .find(|route| route.is_on(link) && route.origin == "static");
        let metric = replaced.map_or(if via.is_ipv6() { 1024 } else { 0 }, |route| route.metric);
        let stays = |route: &&Route| !route.is_on(link) || route.origin == "kernel";
        if let Some(rival) = routes
            .iter()
            .filter(stays)
            .find(|route| route.metric <= metric)
        {
            return Err(outranked_by(rival));
        }

        let subnets: Vec<_> = link
            .addresses
            .iter()
            .filter(|address| address.prefix.ip.is_ipv6() == via.is_ipv6())
            .collect();
        let way = route_to(host, via)?;
        let is_neighbour = subnets.iter().any(|address| address.prefix.contains(via))
            || is_link_local(via)
            || way["dev"] == link.name && way["gateway"].is_null();
        // Without an address, networkd takes any gateway to be on the link. A file may also say so of the old one.
        if is_neighbour || subnets.is_empty() || replaced.is_some_and(|route| route.is_on_link) {
            return Ok(());
        }
        Err(Refusal::invalid(
            format!(
                "the gateway {via} is in none of the subnets of {}",
                word(&link.name)
            ),
            "see them with network.interfaces",
        ))
    }
}

fn outranked_by(rival: &Route) -> Refusal {
    Refusal::invalid(
        format!("{rival} comes first"),
        "take that away with network.remove_route in an earlier step",
    )
}

/// Remove a static route, now and at every boot.
///
/// It needs NetworkManager, netplan or systemd-networkd.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveRoute {
    /// The route's destination, as network.routes shows it.
    to: Network,
    /// The route's interface.
    interface: Interface,
}

impl Change for RemoveRoute {
    const NAME: &str = "network.remove_route";
    const EXAMPLE: &str = r#"{"to": "10.20.0.0/16", "interface": "eth0"}"#;
    const SETTLES_WITHIN: Duration = SETTLES_WITHIN;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let to = destination(&self.to);
        let link = Link::find(plan.host(), &self.interface)?;
        link::configure(plan, self, &link, &[Setting::Route { to, via: None }])?;
        let routes = Route::all(plan.host(), to.ip)?;
        let unlisted = routes
            .iter()
            .find(|route| route.to == to && route.is_on(&link) && route.origin != "static");
        match unlisted {
            Some(route) if !plan.changes_anything() => Err(not_configured(route)),
            _ => Ok(()),
        }
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let to = destination(&self.to);
        let link = Link::find(host, &self.interface)?;
        let routes = Route::all(host, to.ip)?;
        let (same, others): (Vec<_>, Vec<_>) = routes
            .iter()
            .partition(|route| route.to == to && route.is_on(&link));
        if let Some(route) = same.iter().find(|route| route.origin == "static") {
            return Ok(Goal::unmet(
                format!("{route} is still there"),
                "another file or program may add it",
            ));
        }
        if let Some(route) = same.first() {
            return Ok(Goal::StillGranted(not_configured(route)));
        }
        // Nobody takes a removal to mean that the default route stops carrying the traffic.
        let overlaps =
            |route: &Route| route.to.length > 0 && to.length > 0 && route.to.overlaps(to);
        let carrier = others
            .iter()
            .find(|route| route.to == to || route.is_on(&link) && overlaps(route));
        Ok(match carrier {
            Some(route) => Goal::still_granted(
                format!("{route} still takes that traffic"),
                "see network.routes",
            ),
            None => Goal::Met,
        })
    }
}

fn not_configured(route: &Route) -> Refusal {
    Refusal::invalid(
        format!(
            "{route} is not in the configuration of that interface; its origin is `{}`",
            word(&route.origin)
        ),
        "one from DHCP or the kernel follows network.set_address, and one added by hand lasts until the next boot",
    )
}

fn destination(network: &Network) -> Prefix {
    Prefix::parse_subnet(network).expect("validated")
}
