//! Names that /etc/hosts answers.

use std::net::IpAddr;

use super::values::{Address, DnsName};
use crate::actions::prelude::*;
use crate::lines;

pub const FILE: &str = "/etc/hosts";

/// Make a name lead to an address on this host, through /etc/hosts.
///
/// It takes the place of the name's other addresses of the same IP version.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetHost {
    /// Such as `db.example.org`.
    name: DnsName,
    /// An IPv4 or IPv6 address.
    address: Address,
}

impl Change for SetHost {
    const NAME: &str = "dns.set_host";
    const EXAMPLE: &str = r#"{"name": "db.example.org", "address": "192.0.2.7"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let (name, address, text) = (changeable(&self.name)?, self.address.ip(), plan.text(FILE)?);
        let mut lines = without(&text, name, |old| old != address && old.is_ipv6() == address.is_ipv6());
        let mut entries = text.lines().filter_map(entry);
        if !entries.any(|(old, names)| old == address && names.iter().any(|it| it.eq_ignore_ascii_case(name))) {
            lines.push(format!("{address}\t{name}"));
        }
        plan.write_setting(FILE, &lines::joined(lines, &text))
    }
}

/// Take a name out of /etc/hosts.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveHost {
    /// Other names on the same line stay.
    name: DnsName,
}

impl Change for RemoveHost {
    const NAME: &str = "dns.remove_host";
    const EXAMPLE: &str = r#"{"name": "db.example.org"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let (name, text) = (changeable(&self.name)?, plan.text(FILE)?);
        let new = lines::joined(without(&text, name, |_| true), &text);
        if new == text { Ok(()) } else { plan.write_setting(FILE, &new) }
    }
}

pub fn entries(text: &str) -> Vec<serde_json::Value> {
    text.lines().filter_map(entry).map(|(address, names)| json!({"address": address, "names": names})).collect()
}

fn changeable(name: &str) -> Result<&str> {
    let name = name.trim_end_matches('.');
    if name.eq_ignore_ascii_case("localhost") {
        return Err(Refusal::invalid("programs rely on localhost being this host", "use another name"));
    }
    Ok(name)
}

fn entry(line: &str) -> Option<(IpAddr, Vec<&str>)> {
    let mut words = line.split('#').next()?.split_whitespace();
    Some((words.next()?.parse().ok()?, words.collect()))
}

/// The lines of `text`, less `name` wherever its address is `unwanted`.
fn without(text: &str, name: &str, unwanted: impl Fn(IpAddr) -> bool) -> Vec<String> {
    let edited = |line: &str| match entry(line) {
        Some((address, mut names)) if unwanted(address) && names.iter().any(|it| it.eq_ignore_ascii_case(name)) => {
            names.retain(|it| !it.eq_ignore_ascii_case(name));
            let comment = line.find('#').map(|at| format!(" {}", &line[at..])).unwrap_or_default();
            (!names.is_empty()).then(|| format!("{address}\t{}{comment}", names.join(" ")))
        }
        _ => Some(line.to_owned()),
    };
    text.lines().filter_map(edited).collect()
}
