//! Editing the `.network` file of an interface.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::link::Setting;
use super::values::Prefix;
use crate::actions::prelude::*;
use crate::lines;

const FOLDER: &str = "/etc/systemd/network";

/// A file that is for this interface alone is edited. Any other is copied, with its drop-ins, to one that is.
pub fn edit(plan: &mut Draft, interface: &str, in_force: Option<&str>, settings: &[Setting]) -> Result<()> {
    let own = format!("{FOLDER}/00-sysknife-{interface}.network");
    let (mut path, mut text) = (own.clone(), plan.text(&own)?);
    if let Some(in_force) = in_force {
        let drop_ins = drop_ins(plan.host(), in_force);
        if in_force == own && !drop_ins.is_empty() {
            return Err(Refusal::invalid(format!("{own} has drop-ins"), "merge them into it with file.write"));
        }
        if text.is_empty() {
            text = plan.text(in_force)?;
            if in_force.starts_with(FOLDER) && drop_ins.is_empty() && File::of(&text).is_only_for(interface) {
                path = in_force.to_owned();
            } else {
                let parts = [in_force].into_iter().chain(drop_ins.iter().map(String::as_str));
                text = parts.map(|part| copyable(plan, part)).collect::<Result<Vec<_>>>()?.join("\n");
            }
        }
    }
    let mut file = File::of(&text);
    settings.iter().for_each(|setting| file.apply(*setting));
    if file.text(&text) == text {
        return Ok(());
    }
    if path == own && plan.text(&own)?.is_empty() {
        if let Some(in_force) = in_force {
            if name(in_force) < name(&own) {
                return Err(Refusal::invalid(
                    format!("{in_force} may be for several interfaces, and would come before {own}"),
                    "give it a name that sorts later, or edit it with file.replace",
                ));
            }
            plan.note(format!("{in_force} no longer applies to {interface}: this copy of it does."));
        }
        file.sections.retain(|section| section.name() != "Match");
        file.sections.insert(0, Section(vec!["[Match]".into(), format!("Name={interface}"), String::new()]));
    }
    plan.write_setting(&path, &file.text(&text))
}

fn copyable(plan: &mut Draft, path: &str) -> Result<String> {
    match plan.file(path)? {
        Some(node @ Node::File { .. }) if !node.is_private() => plan.text(path),
        _ => Err(Refusal::invalid(
            format!("{path} would have to be copied, and is not a plain file that everyone may read"),
            "edit it with file.replace",
        )),
    }
}

fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// In the order in which they apply.
fn drop_ins(host: &dyn Host, file: &str) -> Vec<String> {
    let mut found = BTreeMap::new();
    for top in ["/usr/lib", "/run", "/etc"] {
        let folder = format!("{top}/systemd/network/{}.d", name(file));
        for entry in host.list(&folder).unwrap_or_default().into_iter().filter(|it| it.name.ends_with(".conf")) {
            found.insert(entry.name.clone(), format!("{folder}/{}", entry.name));
        }
    }
    found.into_values().collect()
}

struct File {
    sections: Vec<Section>,
}

/// Its lines, the heading first.
struct Section(Vec<String>);

impl Section {
    fn name(&self) -> &str {
        self.0[0].trim().strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or_default()
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().rev().find_map(|line| value(line, key))
    }

    /// For a `[Route]` in the main table.
    fn destination(&self) -> Option<Prefix> {
        if self.name() != "Route" || self.get("Table").is_some_and(|table| !["main", "254"].contains(&table)) {
            return None;
        }
        self.get("Destination").map_or_else(|| Some(Prefix::everything(ip(self.get("Gateway")?)?)), Prefix::parse)
    }
}

fn value<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    line.split_once('=').filter(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
}

fn ip(text: &str) -> Option<IpAddr> {
    text.parse().ok()
}

impl File {
    fn of(text: &str) -> Self {
        let mut sections: Vec<Section> = Vec::new();
        for line in text.lines() {
            match sections.last_mut() {
                Some(section) if !line.trim_start().starts_with('[') => section.0.push(line.into()),
                _ => sections.push(Section(vec![line.into()])),
            }
        }
        Self { sections }
    }

    fn text(&self, original: &str) -> String {
        lines::joined(self.sections.iter().flat_map(|section| &section.0), original)
    }

    fn values<'a>(&'a self, section: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
        let sections = self.sections.iter().filter(move |it| it.name() == section);
        sections.flat_map(|it| &it.0).filter_map(move |line| value(line, key))
    }

    fn is_only_for(&self, interface: &str) -> bool {
        let mut macs = self.values("Match", "MACAddress").chain(self.values("Match", "PermanentMACAddress"));
        self.values("Match", "Name").eq([interface])
            || macs.next().is_some_and(|mac| !mac.contains(' ')) && macs.next().is_none()
    }

    /// Puts `new` in the place of the `key` lines of `[Network]` whose value is `replaced`.
    fn set(&mut self, key: &str, replaced: impl Fn(&str) -> bool, new: Option<String>) {
        let mut new = new.map(|value| format!("{key}={value}"));
        for section in self.sections.iter_mut().filter(|it| it.name() == "Network") {
            let lines = section.0.drain(..);
            section.0 = lines
                .filter_map(|it| if value(&it, key).is_some_and(&replaced) { new.take() } else { Some(it) })
                .collect();
        }
        let Some(line) = new else { return };
        match self.sections.iter_mut().rfind(|it| it.name() == "Network") {
            Some(Section(lines)) => lines.insert(lines.iter().rposition(|it| it.contains('=')).unwrap_or(0) + 1, line),
            None => self.append(vec!["[Network]".into(), line]),
        }
    }

    fn append(&mut self, lines: Vec<String>) {
        if let Some(Section(last)) = self.sections.last_mut().filter(|it| it.0.last().is_some_and(|it| !it.is_empty()))
        {
            last.push(String::new());
        }
        self.sections.push(Section(lines));
    }

    fn apply(&mut self, setting: Setting) {
        match setting {
            Setting::Address { ipv6, address } => self.set_address(ipv6, address),
            Setting::Route { to, via } => self.set_route(to, via),
            Setting::Dhcp(wanted) => {
                let now = self.values("Network", "DHCP").last().unwrap_or("no").to_lowercase();
                let both = ["yes", "y", "true", "t", "on", "1", "both"].contains(&&*now);
                if wanted != (both || now.ends_with("v4")) {
                    let new = [["no", "ipv6"], ["ipv4", "yes"]][usize::from(wanted)]
                        [usize::from(both || now.ends_with("v6"))];
                    self.set("DHCP", |_| true, Some(new.into()));
                }
            }
        }
    }

    fn set_address(&mut self, ipv6: bool, address: Option<Prefix>) {
        let same_version = |text: &str| text.contains(':') == ipv6;
        let now = self.values("Network", "Address").chain(self.values("Address", "Address"));
        if now.filter(|it| same_version(it)).map(Prefix::parse).eq(address.map(Some)) {
            return;
        }
        self.sections.retain(|it| it.name() != "Address" || !it.get("Address").is_some_and(same_version));
        self.set("Address", same_version, address.map(|it| it.to_string()));
    }

    fn set_route(&mut self, to: Prefix, via: Option<IpAddr>) {
        let is_gateway = |text: &str| ip(text).is_some_and(|it| Prefix::everything(it) == to);
        let routes =
            self.sections.iter().filter(|it| it.destination() == Some(to)).map(|it| it.get("Gateway").and_then(ip));
        if self.values("Network", "Gateway").filter(|it| is_gateway(it)).map(ip).chain(routes).eq(via.map(Some)) {
            return;
        }
        self.sections.retain(|it| it.destination() != Some(to));
        self.set("Gateway", is_gateway, via.filter(|_| to.length == 0).map(|it| it.to_string()));
        if let Some(via) = via.filter(|_| to.length > 0) {
            self.append(vec!["[Route]".into(), format!("Destination={to}"), format!("Gateway={via}")]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_settings_of_the_same_ip_version_are_replaced() {
        let text = "# Uplink\r\n[Network]\r\nDHCP = Yes\r\n#Address=10.9.9.9/8\r\nAddress=fd00::2/64\r\n\r\n\
            [Address]\r\nAddress=10.0.0.2/24\r\n[Route]\r\nGateway=10.0.0.1\r\n[Route]\r\nGateway=10.0.0.1\r\nTable=7\r\n";
        let (mut file, gateway) = (File::of(text), ip("10.1.0.1").unwrap());
        file.apply(Setting::Address { ipv6: false, address: Prefix::parse("10.1.0.2/24") });
        file.apply(Setting::Dhcp(false));
        file.apply(Setting::Route { to: Prefix::everything(gateway), via: Some(gateway) });
        assert_eq!(
            file.text(text),
            "# Uplink\r\n[Network]\r\nDHCP=ipv6\r\n#Address=10.9.9.9/8\r\nAddress=fd00::2/64\r\nAddress=10.1.0.2/24\r\n\
            Gateway=10.1.0.1\r\n\r\n[Route]\r\nGateway=10.0.0.1\r\nTable=7\r\n"
        );
    }
}
