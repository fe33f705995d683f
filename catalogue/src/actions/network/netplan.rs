//! Editing an interface's definition in netplan's files. A later file can add to a list but never shorten it, so the
//! files that are there are edited.

use std::net::IpAddr;

use super::link::Setting;
use super::values::Prefix;
use super::yaml::{Item, Mapping, Unsupported};
use crate::actions::prelude::*;
use crate::lines;

const FOLDER: &str = "/etc/netplan";
const KINDS: [&str; 7] = ["ethernets", "bonds", "bridges", "vlans", "wifis", "tunnels", "dummy-devices"];

/// In the order in which they apply.
pub fn files(host: &dyn Host) -> Vec<String> {
    let entries = host.list(FOLDER).unwrap_or_default().into_iter().filter(|_| host.has(Program::Netplan));
    entries.filter(|it| it.name.ends_with(".yaml")).map(|it| format!("{FOLDER}/{}", it.name)).collect()
}

/// `id` is the name of the interface's definition, if it has one.
pub fn edit(plan: &mut Draft, interface: &str, id: Option<&str>, settings: &[Setting]) -> Result<()> {
    let Some(id) = id else { return define(plan, interface, settings) };
    let by_hand = |why: String| Refusal::invalid(why, "edit netplan's files with file.replace");
    let mut defining = Vec::new();
    for path in files(plan.host()) {
        let text = plan.text(&path)?;
        let unsupported = |_| by_hand(format!("{path} uses YAML anchors, braces or a pattern of names for {id}"));
        if edited(&text, id, &[], false).map_err(unsupported)?.is_some() {
            defining.push((path, text));
        }
    }
    if defining.is_empty() {
        return Err(by_hand(format!("no file in {FOLDER} has settings for {id}")));
    }
    for (index, (path, text)) in defining.iter().enumerate() {
        let new = edited(text, id, settings, index + 1 == defining.len());
        if let Some(new) = new.ok().flatten().filter(|new| new != text) {
            plan.write_setting(path, &new)?;
            if path.contains("cloud-init") {
                plan.note("cloud-init may write this file again at boot, unless its network configuration is off.");
            }
        }
    }
    Ok(())
}

fn define(plan: &mut Draft, interface: &str, settings: &[Setting]) -> Result<()> {
    let path = format!("{FOLDER}/90-sysknife-{interface}.yaml");
    let mut text = plan.text(&path)?;
    if text.is_empty() {
        text = format!("network:\n  version: 2\n  ethernets:\n    \"{interface}\":\n      dhcp4: false\n");
    }
    match edited(&text, interface, settings, true) {
        Ok(Some(new)) if new == text => Ok(()),
        // netplan complains of a file that others can read.
        Ok(Some(new)) => plan.write(&path, &new, Access { mode: Some(0o600), ..Access::default() }),
        _ => Err(Refusal::invalid(format!("{path} does not define {interface}"), "delete it with file.delete")),
    }
}

/// None if `text` does not define `id`. What is new goes into the last file that does; the others only lose what
/// stands in its way.
fn edited(
    text: &str,
    id: &str,
    settings: &[Setting],
    is_last: bool,
) -> std::result::Result<Option<String>, Unsupported> {
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    for kind in KINDS {
        let name = Mapping::document(&mut lines).descend(&["network", kind, id, "match"]);
        if name.is_ok_and(|it| it.is_some_and(|it| it.scalar("name").is_some_and(|name| name.contains(['*', '?'])))) {
            return Err(Unsupported);
        }
        let Some(mut definition) = Mapping::document(&mut lines).descend(&["network", kind, id])? else { continue };
        settings.iter().for_each(|setting| apply(&mut definition, *setting, is_last));
        if definition.is_empty() {
            // netplan refuses a definition without any key. This one says only what is the default.
            definition.set_scalar("renderer", Some("networkd"));
        }
        return Ok(Some(lines::joined(lines, text)));
    }
    Ok(None)
}

fn apply(definition: &mut Mapping, setting: Setting, is_last: bool) {
    match setting {
        Setting::Dhcp(wanted) => {
            let now = definition.scalar("dhcp4").map(|it| ["true", "yes", "on", "y"].contains(&&*it.to_lowercase()));
            if now.map_or(wanted && is_last, |now| now != wanted) {
                definition.set_scalar("dhcp4", Some(&wanted.to_string()));
            }
        }
        Setting::Address { ipv6, address } => {
            let mut items = definition.list("addresses");
            let same_version = |item: &Item| item.head().contains(':') == ipv6;
            let now = items.iter().filter(|it| same_version(it)).map(|it| Prefix::parse(it.head()));
            if !now.eq(address.map(Some)) {
                let count = items.len();
                items.retain(|it| !same_version(it));
                items.extend(address.filter(|_| is_last).map(|address| Item(vec![format!("\"{address}\"")])));
                if is_last || items.len() != count {
                    definition.set_list("addresses", &items);
                }
            }
        }
        Setting::Route { to, via } => {
            let gateway = (to.length == 0).then_some(if to.ip.is_ipv6() { "gateway6" } else { "gateway4" });
            let mut items = definition.list("routes");
            let routes = items.iter().filter(|it| destination(it) == Some(to)).map(|it| it.get("via"));
            let now = gateway.and_then(|key| definition.scalar(key)).map(Some).into_iter().chain(routes);
            let now: Vec<Option<IpAddr>> = now.map(|via| via?.parse().ok()).collect();
            if now.iter().copied().eq(via.map(Some)) || now.is_empty() && !is_last {
                return;
            }
            gateway.into_iter().for_each(|key| definition.set_scalar(key, None));
            items.retain(|it| destination(it) != Some(to));
            items.extend(
                via.filter(|_| is_last).map(|via| Item(vec![format!("to: \"{to}\""), format!("via: \"{via}\"")])),
            );
            definition.set_list("routes", &items);
        }
    }
}

/// For a route in the main table.
fn destination(route: &Item) -> Option<Prefix> {
    match route.get("to").filter(|_| route.get("table").is_none_or(|table| table == "254"))? {
        "default" => route.get("via")?.parse().ok().map(Prefix::everything),
        to => Prefix::parse(to),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moved(definition: &str) -> std::result::Result<String, Unsupported> {
        const HEAD: &str = "# Ours\nnetwork:\n  ethernets:\n    eth0: # uplink\n";
        const TAIL: &str = "\n    eth1:\n      addresses: [10.9.0.1/24]\n";
        let gateway = "10.1.0.1".parse().unwrap();
        let settings = [
            Setting::Address { ipv6: false, address: Prefix::parse("10.1.0.2/24") },
            Setting::Route { to: Prefix::everything(gateway), via: Some(gateway) },
        ];
        let new = edited(&format!("{HEAD}{definition}{TAIL}"), "eth0", &settings, true)?.unwrap();
        assert_eq!(edited(&new, "eth0", &settings, true)?.unwrap(), new);
        Ok(new.strip_prefix(HEAD).unwrap().strip_suffix(TAIL).unwrap().to_owned())
    }

    #[test]
    fn every_way_to_write_a_list_gives_the_same_result() {
        let expected = "      addresses:\n        - 'fd00::2/64'\n        - \"10.1.0.2/24\"\n      routes:\n        \
            - to: \"0.0.0.0/0\"\n          via: \"10.1.0.1\"\n";
        for definition in [
            "      addresses: [10.0.0.2/24, 'fd00::2/64'] # both\n      gateway4: 10.0.0.1\n",
            "      addresses: [\n        10.0.0.2/24,\n        'fd00::2/64'\n      ]\n      routes: [{to: default, via: 10.0.0.1}]\n",
            "      addresses:\n      - 10.0.0.2/24:\n          label: a\n      - 'fd00::2/64'\n      routes:\n      -   via: 10.0.0.1\n          to: default\n",
        ] {
            assert_eq!(moved(definition).unwrap(), expected, "{definition}");
        }
    }

    #[test]
    fn a_definition_that_other_interfaces_may_share_is_left_alone() {
        assert!(moved("      <<: *common\n").is_err());
        assert!(moved("      match:\n        name: \"en*\"\n").is_err());
    }

    #[test]
    fn white_space_of_several_bytes_before_a_dash_is_no_trouble() {
        let new = moved("      addresses:\n        \u{a0}- 10.0.0.2/24\n").unwrap();
        assert!(new.contains("10.1.0.2/24") && !new.contains("10.0.0.2"), "{new}");
    }
}
