//! Who listens where.

use std::collections::HashMap;
use std::net::IpAddr;

use crate::actions::prelude::*;

/// List listening TCP and UDP ports, each with the process behind it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ports {}

#[derive(Serialize)]
struct Listener {
    protocol: &'static str,
    address: IpAddr,
    port: u16,
    pid: Option<u32>,
    process: Option<String>,
}

impl Read for Ports {
    const NAME: &str = "network.ports";
    const RIGHTS: Rights = Rights::Root;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let owners = socket_owners(host)?;
        let mut ports = Vec::new();
        // The kernel's state 0A is a listening TCP socket, and 07 an unconnected UDP one.
        for (protocol, listening) in [("tcp", "0A"), ("udp", "07")] {
            // A host without IPv6 has no such table.
            let table = host.text(&format!("/proc/net/{protocol}"))?
                + &host
                    .text(&format!("/proc/net/{protocol}6"))
                    .unwrap_or_default();
            ports.extend(table.lines().filter_map(|line| {
                let fields: Vec<_> = line.split_whitespace().collect();
                if fields.get(3) != Some(&listening) {
                    return None;
                }
                let (address, port) = parse_endpoint(fields.get(1)?)?;
                let pid = owners.get(&format!("socket:[{}]", fields.get(9)?)).copied();
                let process = pid.and_then(|pid| host.text(&format!("/proc/{pid}/comm")).ok());
                Some(Listener {
                    protocol,
                    address,
                    port,
                    pid,
                    process: process.map(|name| name.trim().into()),
                })
            }));
        }
        ports.sort_by_key(|port| (port.protocol, port.port, port.address));
        Ok(json!({"ports": ports}))
    }
}

fn socket_owners(host: &dyn Host) -> Result<HashMap<String, u32>> {
    let mut owners = HashMap::new();
    for pid in host
        .list("/proc")?
        .iter()
        .filter_map(|entry| entry.name.parse::<u32>().ok())
    {
        let open = host.list(&format!("/proc/{pid}/fd")).unwrap_or_default();
        for socket in open
            .into_iter()
            .filter_map(|entry| entry.target)
            .filter(|target| target.starts_with("socket:"))
        {
            // The lowest pid is usually the parent of the rest.
            owners
                .entry(socket)
                .and_modify(|lowest: &mut u32| *lowest = pid.min(*lowest))
                .or_insert(pid);
        }
    }
    Ok(owners)
}

/// `0100007F:0050` is 127.0.0.1 port 80: the address is printed as 32-bit words in the machine's byte order.
fn parse_endpoint(endpoint: &str) -> Option<(IpAddr, u16)> {
    let (address, port) = endpoint.split_once(':')?;
    let words = (0..address.len())
        .step_by(8)
        .map(|at| u32::from_str_radix(address.get(at..at + 8)?, 16).ok());
    let bytes: Vec<u8> = words
        .collect::<Option<Vec<_>>>()?
        .into_iter()
        .flat_map(u32::to_ne_bytes)
        .collect();
    let short = <[u8; 4]>::try_from(&*bytes).map(IpAddr::from);
    let address = short
        .or_else(|_| <[u8; 16]>::try_from(&*bytes).map(IpAddr::from))
        .ok()?;
    Some((address, u16::from_str_radix(port, 16).ok()?))
}
