//! What the kernel says about interfaces and routes.

use std::net::IpAddr;

use serde_json::Value;

use super::values::Address;
use crate::actions::prelude::*;

/// List the network interfaces, with their state and addresses.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Interfaces {}

impl Read for Interfaces {
    const NAME: &str = "network.interfaces";

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let interfaces = ip(host, &["address", "show"])?.into_iter().map(|link| {
            let addresses = link["addr_info"].as_array().into_iter().flatten().map(|info| {
                let address = format!("{}/{}", info["local"].as_str().unwrap_or_default(), info["prefixlen"]);
                json!({"address": address, "scope": info["scope"], "dynamic": info["dynamic"] == true})
            });
            json!({
                "name": link["ifname"],
                "state": link["operstate"].as_str().map(str::to_lowercase),
                "mac": link["address"],
                "mtu": link["mtu"],
                "part_of": link["master"],
                "addresses": addresses.collect::<Vec<_>>(),
            })
        });
        Ok(json!({"interfaces": interfaces.collect::<Vec<_>>()}))
    }
}

/// List the IPv4 and IPv6 routes of the main table.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Routes {}

impl Read for Routes {
    const NAME: &str = "network.routes";

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let mut routes = Vec::new();
        for (family, everything) in [("-4", "0.0.0.0/0"), ("-6", "::/0")] {
            routes.extend(ip(host, &[family, "route", "show"])?.iter().map(|route| {
                json!({
                    "to": route["dst"].as_str().map(|to| if to == "default" { everything } else { to }),
                    "via": route["gateway"],
                    "interface": route["dev"],
                    "metric": route["metric"],
                    "origin": route["protocol"],
                    "type": route["type"].as_str().unwrap_or("unicast"),
                })
            }));
        }
        Ok(json!({"routes": routes}))
    }
}

/// Show the interface, gateway and source address that packets to an address would use.
///
/// Nothing is sent. check.dns gives the addresses of a name.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RouteTo {
    /// An IPv4 or IPv6 address.
    address: Address,
}

impl Read for RouteTo {
    const NAME: &str = "network.route_to";
    const EXAMPLE: &str = r#"{"address": "192.0.2.7"}"#;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let answer = host.query(&Program::Ip.with([
            "-json",
            "route",
            "get",
            &self.address.ip().to_string(),
        ]))?;
        let route = &serde_json::from_str::<Value>(&answer.stdout).unwrap_or_default()[0];
        Ok(json!({
            "address": self.address,
            "routable": answer.succeeded(),
            "interface": route["dev"],
            "via": route["gateway"],
            "source": route["prefsrc"],
            "problem": (!answer.succeeded()).then(|| answer.stderr.trim().trim_start_matches("RTNETLINK answers: ")),
        }))
    }
}

pub fn default_interface(host: &dyn Host) -> Result<Option<String>> {
    if !host.has(Program::Ip) {
        return Ok(None);
    }
    for family in ["-4", "-6"] {
        if let Some(name) = ip(host, &[family, "route", "show", "default"])?
            .iter()
            .find_map(|route| route["dev"].as_str())
        {
            return Ok(Some(name.to_owned()));
        }
    }
    Ok(None)
}

/// The interface by which packets from `address`, or from afar, reach this host. If no route tells, all of them.
pub fn interfaces_towards(host: &dyn Host, address: Option<IpAddr>) -> Result<Vec<String>> {
    if !host.has(Program::Ip) {
        return Ok(Vec::new());
    }
    let routed = match address {
        Some(address) => route_to(host, address)?["dev"]
            .as_str()
            .filter(|name| *name != "lo")
            .map(str::to_owned),
        None => None,
    };
    if let Some(name) = routed.or(default_interface(host)?) {
        return Ok(vec![name]);
    }
    const MAX_INTERFACES: usize = 64;
    let links = ip(host, &["link", "show", "up"])?;
    let names = links
        .iter()
        .filter_map(|link| link["ifname"].as_str())
        .filter(|name| *name != "lo");
    Ok(names.take(MAX_INTERFACES).map(str::to_owned).collect())
}

/// The record of the route that packets to `address` would take; null if there is none.
pub fn route_to(host: &dyn Host, address: IpAddr) -> Result<Value> {
    let answer = host.query(&Program::Ip.with(["-json", "route", "get", &address.to_string()]))?;
    Ok(serde_json::from_str::<Value>(&answer.stdout).unwrap_or_default()[0].clone())
}

/// The records that `ip` prints.
pub fn ip(host: &dyn Host, args: &[&str]) -> Result<Vec<Value>> {
    serde_json::from_str(
        &host
            .query(&Program::Ip.with(["-json"]).args(args))?
            .text()?,
    )
    .map_err(|_| {
        Refusal::unavailable(
            "this host's `ip` does not print JSON",
            "upgrade its package",
        )
    })
}
