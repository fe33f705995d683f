//! One interface's definition within one of netplan's files.

use std::net::IpAddr;

use super::edits::{Edits, Item};
use super::yaml::{Node, Unsupported};
use crate::actions::network::setting::Setting;
use crate::actions::network::values::Prefix;

const KINDS: [&str; 7] = [
    "ethernets",
    "bonds",
    "bridges",
    "vlans",
    "wifis",
    "tunnels",
    "dummy-devices",
];
const EDITED_KEYS: [&str; 5] = ["dhcp4", "addresses", "routes", "gateway4", "gateway6"];

type Edited<T> = Result<T, Unsupported>;

/// What one file is to do about a setting.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Hold,
    /// It only loses what stands in the way.
    Yield,
}

pub fn is_in(text: &str, id: &str) -> Edited<bool> {
    Ok(find(&Node::parse(text)?, id)?.is_some())
}

/// Whether `text` has the value that `setting` asks for, be it among others.
pub fn has(text: &str, id: &str, setting: Setting) -> bool {
    let Ok(document) = Node::parse(text) else {
        return false;
    };
    let Ok(Some(definition)) = find(&document, id) else {
        return false;
    };
    let items = |key| {
        definition
            .get(key)
            .map_or(&[][..], Node::members)
            .iter()
            .map(|member| &member.value)
    };
    match setting {
        Setting::Dhcp(wanted) => definition
            .get("dhcp4")
            .is_some_and(|value| is_true(value) == wanted),
        Setting::Address { address, .. } => {
            address.is_some() && items("addresses").any(|item| prefix(item) == address)
        }
        Setting::Route { to, via } => {
            let in_routes = items("routes")
                .filter(|item| destination(item) == Some(to))
                .filter_map(|item| item.get("via"));
            let old_style = gateway_key(to).and_then(|key| definition.get(key));
            via.is_some() && in_routes.chain(old_style).any(|gateway| ip(gateway) == via)
        }
    }
}

pub fn edited(text: &str, id: &str, setting: Setting, role: Role) -> Edited<String> {
    match setting {
        Setting::Dhcp(wanted) => edit(text, id, |definition, edits| {
            set_dhcp(definition, edits, wanted, role)
        }),
        Setting::Address { ipv6, address } => {
            let is_rival = |item: &Node| {
                address_scalar(item)
                    .text()
                    .is_some_and(|text| text.contains(':') == ipv6)
            };
            let list = List {
                key: "addresses",
                is_rival: &is_rival,
                is_right: &|item| prefix(item) == address,
            };
            let wanted = address.map(|address| address.to_string());
            let new = wanted.clone().map(Item::Scalar);
            list.set(text, id, role, wanted.zip(new), |item| {
                Some(address_scalar(item))
            })
        }
        Setting::Route { to, via } => set_route(text, id, to, via, role),
    }
}

/// The definition of `id`, if it is a mapping.
fn find<'d>(document: &'d Node, id: &str) -> Edited<Option<&'d Node>> {
    let Some(network) = document.get("network") else {
        return Ok(None);
    };
    for group in KINDS.iter().filter_map(|kind| network.get(kind)) {
        let Some(definition) = group.get(id) else {
            continue;
        };
        let name = definition
            .get("match")
            .and_then(|criteria| criteria.get("name")?.text());
        let mut names: Vec<_> = definition
            .members()
            .iter()
            .filter_map(|member| member.name())
            .collect();
        names.retain(|name| EDITED_KEYS.contains(name));
        if [network, group, definition]
            .iter()
            .any(|node| node.is_shared)
            || definition.get("<<").is_some()
            || names.len() > EDITED_KEYS.iter().filter(|key| names.contains(key)).count()
            || EDITED_KEYS
                .iter()
                .filter_map(|key| definition.get(key))
                .any(Node::has_shared_part)
            || name.is_some_and(|name| name.contains(['*', '?']))
        {
            return Err(Unsupported);
        }
        return Ok(definition
            .collection()
            .filter(|mapping| !mapping.is_list)
            .map(|_| definition));
    }
    Ok(None)
}

/// One pass over the text. Edits that could touch the same bytes take a pass each.
fn edit(text: &str, id: &str, change: impl FnOnce(&Node, &mut Edits)) -> Edited<String> {
    let document = Node::parse(text)?;
    let definition = find(&document, id)?.ok_or(Unsupported)?;
    let mut edits = Edits::of(text);
    change(definition, &mut edits);
    let new = edits.applied();
    if is_in(&new, id)? {
        Ok(new)
    } else {
        Err(Unsupported)
    }
}

fn remove_key(definition: &Node, edits: &mut Edits, key: &str) {
    let (Some(mapping), Some(index)) = (definition.collection(), definition.position(key)) else {
        return;
    };
    if mapping.members.len() == 1 && !mapping.is_flow {
        // netplan refuses a definition without any key. This one says only what is the default.
        edits.add_scalar(definition, "renderer", "networkd");
    }
    edits.remove(mapping, &[index]);
}

fn set_dhcp(definition: &Node, edits: &mut Edits, wanted: bool, role: Role) {
    match definition.get("dhcp4") {
        Some(value) if is_true(value) != wanted => {
            let says_yes_or_no = matches!(value.text(), Some("yes" | "no"));
            let words = if says_yes_or_no {
                ["no", "yes"]
            } else {
                ["false", "true"]
            };
            edits.replace(value, words[usize::from(wanted)]);
        }
        None if wanted && role == Role::Hold => edits.add_scalar(definition, "dhcp4", "true"),
        _ => {}
    }
}

fn set_route(
    text: &str,
    id: &str,
    to: Prefix,
    via: Option<IpAddr>,
    mut role: Role,
) -> Edited<String> {
    let is_rival = |item: &Node| destination(item) == Some(to);
    let is_right = |item: &Node| item.get("via").and_then(ip) == via;
    let mut is_settled = false;
    let text = edit(text, id, |definition, edits| {
        let Some(key) = gateway_key(to) else { return };
        let Some(gateway) = definition.get(key) else {
            return;
        };
        let routes = definition.get("routes").map_or(&[][..], Node::members);
        let is_in_routes = routes
            .iter()
            .any(|member| is_rival(&member.value) && is_right(&member.value));
        match via.filter(|_| role == Role::Hold && !is_in_routes) {
            Some(via) if ip(gateway) == Some(via) => is_settled = true,
            Some(via) => {
                edits.replace(gateway, &via.to_string());
                is_settled = true;
            }
            None => remove_key(definition, edits, key),
        }
    })?;
    if is_settled {
        role = Role::Yield;
    }
    let wanted = via.map(|via| {
        let route = Item::Mapping(vec![("to", to.to_string()), ("via", via.to_string())]);
        (via.to_string(), route)
    });
    let list = List {
        key: "routes",
        is_rival: &is_rival,
        is_right: &is_right,
    };
    list.set(&text, id, role, wanted, |item| {
        item.get("via").filter(|_| item.get("type").is_none())
    })
}

/// A list in which at most one of several rival items may be.
struct List<'f> {
    key: &'static str,
    is_rival: &'f dyn Fn(&Node) -> bool,
    is_right: &'f dyn Fn(&Node) -> bool,
}

impl List<'_> {
    /// `wanted` is a value for the scalar that `changeable` finds in a rival, and a whole item for when there is none.
    fn set(
        &self,
        text: &str,
        id: &str,
        role: Role,
        wanted: Option<(String, Item)>,
        changeable: impl Fn(&Node) -> Option<&Node>,
    ) -> Edited<String> {
        let mut missing = None;
        let text = edit(text, id, |definition, edits| {
            let members = definition.get(self.key).map_or(&[][..], Node::members);
            let mut rivals: Vec<_> = (0..members.len())
                .filter(|index| (self.is_rival)(&members[*index].value))
                .collect();
            let right = rivals
                .iter()
                .position(|index| (self.is_right)(&members[*index].value));
            let reusable = rivals
                .iter()
                .position(|index| changeable(&members[*index].value).is_some());
            match (wanted, right, reusable) {
                (None, _, _) => {}
                // A second file may repeat the value.
                (Some(_), Some(right), _) => {
                    rivals.remove(right);
                }
                (Some(_), None, _) if role == Role::Yield => {}
                (Some((value, _)), None, Some(reusable)) => {
                    if let Some(scalar) = changeable(&members[rivals.remove(reusable)].value) {
                        edits.replace(scalar, &value);
                    }
                }
                (Some((_, item)), None, None) => missing = Some(item),
            }
            match definition.get(self.key).map(Node::collection) {
                Some(Some(_)) if !rivals.is_empty() && rivals.len() == members.len() => {
                    remove_key(definition, edits, self.key)
                }
                Some(Some(list)) => edits.remove(list, &rivals),
                Some(None) if missing.is_some() => remove_key(definition, edits, self.key),
                Some(None) | None => {}
            }
        })?;
        let Some(item) = missing else { return Ok(text) };
        edit(&text, id, |definition, edits| {
            match definition.get(self.key) {
                Some(list) => edits.append_item(list, &item),
                None => edits.add_list(definition, self.key, &item),
            }
        })
    }
}

fn gateway_key(to: Prefix) -> Option<&'static str> {
    (to.length == 0).then_some(if to.ip.is_ipv6() {
        "gateway6"
    } else {
        "gateway4"
    })
}

fn is_true(value: &Node) -> bool {
    value
        .text()
        .is_some_and(|text| ["true", "yes", "on", "y"].contains(&text.to_lowercase().as_str()))
}

fn ip(scalar: &Node) -> Option<IpAddr> {
    scalar.text()?.parse().ok()
}

/// An address with options is the key of a mapping.
fn address_scalar(item: &Node) -> &Node {
    item.members()
        .first()
        .and_then(|member| member.key.as_ref())
        .unwrap_or(item)
}

fn prefix(item: &Node) -> Option<Prefix> {
    Prefix::parse(address_scalar(item).text()?)
}

/// For a route in the main table.
fn destination(route: &Node) -> Option<Prefix> {
    if route
        .get("table")
        .is_some_and(|table| table.text() != Some("254"))
    {
        return None;
    }
    match route.get("to")?.text()? {
        "default" => ip(route.get("via")?).map(Prefix::everything),
        to => Prefix::parse_subnet(to),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changed(definition: &str, settings: &[Setting]) -> Edited<String> {
        const HEAD: &str = "# Ours\nnetwork:\n  ethernets:\n    eth0: # uplink\n";
        const TAIL: &str =
            "\n    eth1:\n      addresses: [10.9.0.1/24]\n      key: |\n        a: [\n";
        let mut text = format!("{HEAD}{definition}{TAIL}");
        for setting in settings {
            text = edited(&text, "eth0", *setting, Role::Hold)?;
            assert_eq!(edited(&text, "eth0", *setting, Role::Hold)?, text);
        }
        Ok(text
            .replace(HEAD, "")
            .replace(TAIL, "")
            .replace("      ", ""))
    }

    fn moved(definition: &str) -> Edited<String> {
        let gateway = "10.1.0.1".parse().unwrap();
        let address = Setting::Address {
            ipv6: false,
            address: Prefix::parse("10.1.0.2/24"),
        };
        let route = Setting::Route {
            to: Prefix::everything(gateway),
            via: Some(gateway),
        };
        changed(&indented(definition), &[address, route])
    }

    fn indented(lines: &str) -> String {
        lines
            .split_inclusive('\n')
            .map(|line| format!("      {line}"))
            .collect()
    }

    #[test]
    fn a_value_is_changed_where_it_stands_and_in_its_own_form() {
        for (old, new) in [
            (
                "addresses: [10.0.0.2/24,  'fd00::2/64', 10.0.0.3/24] # both\r\ngateway4:  '10.0.0.1' # r\n",
                "addresses: [10.1.0.2/24,  'fd00::2/64'] # both\r\ngateway4:  '10.1.0.1' # r\n",
            ),
            (
                "addresses: [\n  10.0.0.2/24, # a\n  10.0.0.3/24,\n  ::2/64\n]\nroutes: [{to: default, via: 10.0.0.1}]\n",
                "addresses: [\n  10.1.0.2/24, # a\n  ::2/64\n]\nroutes: [{to: default, via: 10.1.0.1}]\n",
            ),
            (
                "addresses:\n- 10.0.0.2/24:\n    label: a\n# b\n- 10.0.0.3/24\nroutes:\n-   via: ::1\n    to: default\n",
                "addresses:\n- 10.1.0.2/24:\n    label: a\n# b\nroutes:\n-   via: ::1\n    to: default\n\
                 -   to: \"0.0.0.0/0\"\n    via: \"10.1.0.1\"\n",
            ),
            (
                "{mtu: 1400, addresses: []}\n",
                "{mtu: 1400, addresses: [\"10.1.0.2/24\"], routes: [{to: \"0.0.0.0/0\", via: \"10.1.0.1\"}]}\n",
            ),
        ] {
            assert_eq!(moved(old).unwrap(), new);
        }
    }

    #[test]
    fn a_definition_keeps_a_key_and_its_comments() {
        let none = Setting::Address {
            ipv6: false,
            address: None,
        };
        let new = changed(
            &indented("addresses:\n  # ours\n  - 10.0.0.2/24\n"),
            &[none],
        )
        .unwrap();
        assert_eq!(new, "  # ours\nrenderer: networkd\n");
    }

    #[test]
    fn a_definition_that_other_interfaces_may_share_is_left_alone() {
        for definition in [
            "<<: *common\n",
            "match:\n  name: \"en*\"\n",
            "addresses: &all [10.0.0.2/24]\n",
        ] {
            assert!(moved(definition).is_err(), "{definition}");
        }
        assert!(moved("nameservers: *ours\n").is_ok());
    }

    #[test]
    fn no_damage_to_a_file_causes_a_panic() {
        let sound = "addresses:\n  - \"ü\\ü\": {a: 'b''c'}\n  - &x 10.0.0.2/24\nroutes: [{to: default, via: ü}] # c\n";
        for (at, _) in sound.char_indices() {
            for damage in [
                "", "\u{a0}", "\n", "- ", ": ", "[", "}", "\"", "|\n", "\n---\n",
            ] {
                let _ = moved(&format!("{}{damage}", &sound[..at]));
                let _ = moved(&format!(
                    "{}{damage}{}",
                    &sound[..at],
                    sound[at..].replace("&x ", "")
                ));
            }
        }
    }
}
