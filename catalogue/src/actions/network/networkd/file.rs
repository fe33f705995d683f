//! The text of a `.network` file. Lines that a change does not concern keep their bytes.

use std::net::IpAddr;

use crate::actions::network::setting::Setting;
use crate::actions::network::values::Prefix;
use crate::lines;

pub struct File {
    /// The first holds what comes before any heading.
    sections: Vec<Section>,
    ending: &'static str,
}

#[derive(Default)]
struct Section {
    name: String,
    /// The heading first.
    lines: Vec<Line>,
}

/// With its line end, and with the lines that it is continued on.
struct Line {
    text: String,
    /// Its key and value.
    assignment: Option<(String, String)>,
}

fn is_comment(line: &str) -> bool {
    line.trim_ascii_start().starts_with(['#', ';'])
}

impl Line {
    fn of(text: String) -> Self {
        let parts = text.lines().filter(|part| !is_comment(part));
        let joined = parts
            .map(|part| part.trim_end_matches('\\'))
            .collect::<Vec<_>>()
            .join(" ");
        let assignment = joined
            .split_once('=')
            .map(|(key, value)| (key.trim_ascii().into(), value.trim_ascii().into()));
        Self { text, assignment }
    }

    fn value(&self, key: &str) -> Option<&str> {
        self.assignment
            .as_ref()
            .filter(|(name, _)| name == key)
            .map(|(_, value)| value.as_str())
    }

    /// It keeps its indentation, the spaces around `=`, and its line end.
    fn set_value(&mut self, value: &str) {
        let Some((key, old)) = self.text.split_once('=') else {
            return;
        };
        let gap = &old[..old.len() - old.trim_start_matches([' ', '\t']).len()];
        let end = &old[old.trim_end_matches(['\r', '\n']).len()..];
        *self = Self::of(format!("{key}={gap}{value}{end}"));
    }

    fn is_remark(&self) -> bool {
        is_comment(&self.text) || self.text.trim_ascii().is_empty()
    }
}

impl Section {
    fn get(&self, key: &str) -> Option<&str> {
        self.lines.iter().rev().find_map(|line| line.value(key))
    }

    fn has_any(&self, keys: &[&str]) -> bool {
        keys.iter().any(|key| self.get(key).is_some())
    }

    /// For a `[Route]` in the main table.
    fn destination(&self) -> Option<Prefix> {
        if self.name != "Route"
            || self
                .get("Table")
                .is_some_and(|table| !["main", "254"].contains(&table))
        {
            return None;
        }
        match self.get("Destination") {
            Some(destination) => Prefix::parse_subnet(destination),
            None => ip(self.get("Gateway")?).map(Prefix::everything),
        }
    }

    /// Its comments stay, since they may be about what follows.
    fn dissolve(&mut self) {
        self.name.clear();
        self.lines.retain(Line::is_remark);
    }
}

fn ip(text: &str) -> Option<IpAddr> {
    text.parse().ok()
}

/// Where a file gives one of several rival values: on a line of `[Network]`, or in a section of its own.
struct Spot {
    section: usize,
    line: Option<usize>,
    is_right: bool,
    /// The rest of its section also fits another value.
    is_reusable: bool,
}

impl File {
    pub fn of(text: &str) -> Self {
        let mut sections = vec![Section::default()];
        let mut pending = String::new();
        let mut physical = text.split_inclusive('\n').peekable();
        while let Some(line) = physical.next() {
            let continues = if is_comment(line) {
                !pending.is_empty()
            } else {
                line.trim_end_matches(['\r', '\n']).ends_with('\\')
            };
            pending.push_str(line);
            if continues && physical.peek().is_some() {
                continue;
            }
            let heading = pending
                .trim_start_matches('\u{feff}')
                .trim_ascii()
                .strip_prefix('[');
            if let Some(name) = heading.and_then(|rest| rest.strip_suffix(']')) {
                sections.push(Section {
                    name: name.into(),
                    lines: Vec::new(),
                });
            }
            let last = sections.len() - 1;
            sections[last]
                .lines
                .push(Line::of(std::mem::take(&mut pending)));
        }
        Self {
            sections,
            ending: lines::ending(text),
        }
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        for line in self.sections.iter().flat_map(|section| &section.lines) {
            if !text.is_empty() && !text.ends_with('\n') {
                text.push_str(self.ending);
            }
            text.push_str(&line.text);
        }
        text
    }

    fn values<'f>(&'f self, section: &'f str, key: &'f str) -> impl Iterator<Item = &'f str> {
        let sections = self
            .sections
            .iter()
            .filter(move |other| other.name == section);
        sections
            .flat_map(|section| &section.lines)
            .filter_map(move |line| line.value(key))
    }

    pub fn is_only_for(&self, interface: &str) -> bool {
        let mut macs = self
            .values("Match", "MACAddress")
            .chain(self.values("Match", "PermanentMACAddress"));
        self.values("Match", "Name").eq([interface])
            || macs.next().is_some_and(|mac| !mac.contains(' ')) && macs.next().is_none()
    }

    pub fn needs_carrier(&self) -> bool {
        !self
            .values("Network", "ConfigureWithoutCarrier")
            .last()
            .is_some_and(is_true)
    }

    /// Makes it a file for `interface` alone.
    pub fn match_only(&mut self, interface: &str) {
        self.sections.retain(|section| section.name != "Match");
        self.sections.insert(
            0,
            self.section("Match", &[format!("Name={interface}"), String::new()]),
        );
    }

    fn line(&self, text: &str) -> Line {
        Line::of(format!("{text}{}", self.ending))
    }

    fn section(&self, name: &str, body: &[String]) -> Section {
        let mut lines = vec![self.line(&format!("[{name}]"))];
        lines.extend(body.iter().map(|text| self.line(text)));
        Section {
            name: name.into(),
            lines,
        }
    }

    /// `key` and `value` with the spaces that the file's first setting has between them.
    fn assignment(&self, key: &str, value: &str) -> String {
        let mut all = self.sections.iter().flat_map(|section| &section.lines);
        let is_spaced = all
            .find(|line| line.assignment.is_some())
            .is_some_and(|line| line.text.contains(" = "));
        if is_spaced {
            format!("{key} = {value}")
        } else {
            format!("{key}={value}")
        }
    }

    fn add_section(&mut self, name: &str, body: &[String]) {
        let last_line = self
            .sections
            .iter()
            .rev()
            .find_map(|section| section.lines.last());
        let mut section = self.section(name, body);
        if last_line.is_some_and(|line| !line.text.trim_ascii().is_empty()) {
            section.lines.insert(0, self.line(""));
        }
        self.sections.push(section);
    }

    fn add_to_network(&mut self, key: &str, value: &str) {
        let assignment = self.assignment(key, value);
        let line = self.line(&assignment);
        match self
            .sections
            .iter_mut()
            .rfind(|section| section.name == "Network")
        {
            Some(Section { lines, .. }) => {
                let last_setting = lines
                    .iter()
                    .rposition(|line| !line.is_remark())
                    .unwrap_or(0);
                lines.insert(last_setting + 1, line);
            }
            None => self.add_section("Network", &[assignment]),
        }
    }

    pub fn apply(&mut self, setting: Setting) {
        match setting {
            Setting::Address { ipv6, address } => self.set_address(ipv6, address),
            Setting::Route { to, via } => self.set_route(to, via),
            Setting::Dhcp(wanted) => self.set_dhcp(wanted),
        }
    }

    /// Whether it has a value that `setting` would have to replace.
    pub fn contradicts(&self, setting: Setting) -> bool {
        match setting {
            Setting::Address { ipv6, address } => self
                .addresses(ipv6, address)
                .iter()
                .any(|spot| !spot.is_right),
            Setting::Route { to, via } => self.routes(to, via).iter().any(|spot| !spot.is_right),
            Setting::Dhcp(wanted) => self.dhcp().is_some_and(|(ipv4, _)| ipv4 != wanted),
        }
    }

    /// Whether it is on for IPv4, and for IPv6.
    fn dhcp(&self) -> Option<(bool, bool)> {
        let value = self.values("Network", "DHCP").last()?.to_lowercase();
        let both = is_true(&value) || value == "both";
        Some((both || value.ends_with("v4"), both || value.ends_with("v6")))
    }

    fn set_dhcp(&mut self, wanted: bool) {
        let (ipv4, ipv6) = self.dhcp().unwrap_or_default();
        if ipv4 == wanted {
            return;
        }
        let value = match (wanted, ipv6) {
            (false, false) => "no",
            (false, true) => "ipv6",
            (true, false) => "ipv4",
            (true, true) => "yes",
        };
        let spots = self.network_lines("DHCP", |_| true, |_| false);
        if !self.settle(spots, "DHCP", Some(value)) {
            self.add_to_network("DHCP", value);
        }
    }

    fn addresses(&self, ipv6: bool, address: Option<Prefix>) -> Vec<Spot> {
        let is_rival = |text: &str| !text.is_empty() && text.contains(':') == ipv6;
        let is_right = |text: &str| address.is_some() && Prefix::parse(text) == address;
        let mut spots = self.network_lines("Address", is_rival, is_right);
        for (index, section) in self
            .sections
            .iter()
            .enumerate()
            .filter(|(_, section)| section.name == "Address")
        {
            if let Some(text) = section.get("Address").filter(|text| is_rival(text)) {
                let is_reusable = !section.has_any(&["Broadcast", "Peer"]);
                spots.push(Spot {
                    section: index,
                    line: None,
                    is_right: is_right(text),
                    is_reusable,
                });
            }
        }
        spots
    }

    fn set_address(&mut self, ipv6: bool, address: Option<Prefix>) {
        let value = address.map(|address| address.to_string());
        let is_settled = self.settle(self.addresses(ipv6, address), "Address", value.as_deref());
        if !is_settled && let Some(value) = value {
            self.add_to_network("Address", &value);
        }
    }

    fn routes(&self, to: Prefix, via: Option<IpAddr>) -> Vec<Spot> {
        let is_rival =
            |text: &str| ip(text).is_some_and(|gateway| Prefix::everything(gateway) == to);
        let is_right = |text: &str| via.is_some() && ip(text) == via;
        let mut spots = self.network_lines("Gateway", is_rival, is_right);
        for (index, section) in self
            .sections
            .iter()
            .enumerate()
            .filter(|(_, section)| section.destination() == Some(to))
        {
            let gateway = section.get("Gateway");
            let is_reusable =
                gateway.is_some() && !section.has_any(&["Type", "MultiPathRoute", "NextHop"]);
            spots.push(Spot {
                section: index,
                line: None,
                is_right: gateway.is_some_and(is_right),
                is_reusable,
            });
        }
        spots
    }

    fn set_route(&mut self, to: Prefix, via: Option<IpAddr>) {
        let value = via.map(|via| via.to_string());
        let is_settled = self.settle(self.routes(to, via), "Gateway", value.as_deref());
        if is_settled {
            return;
        }
        match value {
            Some(via) if to.length == 0 => self.add_to_network("Gateway", &via),
            Some(via) => {
                let body = [
                    self.assignment("Destination", &to.to_string()),
                    self.assignment("Gateway", &via),
                ];
                self.add_section("Route", &body);
            }
            None => {}
        }
    }

    fn network_lines(
        &self,
        key: &str,
        is_rival: impl Fn(&str) -> bool,
        is_right: impl Fn(&str) -> bool,
    ) -> Vec<Spot> {
        let mut spots = Vec::new();
        for (index, section) in self
            .sections
            .iter()
            .enumerate()
            .filter(|(_, section)| section.name == "Network")
        {
            for (number, line) in section.lines.iter().enumerate() {
                if let Some(text) = line.value(key).filter(|text| is_rival(text)) {
                    spots.push(Spot {
                        section: index,
                        line: Some(number),
                        is_right: is_right(text),
                        is_reusable: true,
                    });
                }
            }
        }
        spots
    }

    /// Leaves one of `spots`, with `value` for `key`, and removes the others. Returns false if none could be left.
    fn settle(&mut self, mut spots: Vec<Spot>, key: &str, value: Option<&str>) -> bool {
        let best = spots
            .iter()
            .position(|spot| spot.is_right)
            .or(spots.iter().position(|spot| spot.is_reusable));
        let kept = best
            .zip(value)
            .map(|(index, value)| (spots.remove(index), value));
        if let Some((spot, value)) = kept.as_ref().filter(|(spot, _)| !spot.is_right) {
            let lines = &mut self.sections[spot.section].lines;
            if let Some(number) = spot
                .line
                .or_else(|| lines.iter().rposition(|line| line.value(key).is_some()))
            {
                lines[number].set_value(value);
            }
        }
        for spot in spots {
            match spot.line {
                Some(number) => self.sections[spot.section].lines[number].text.clear(),
                None => self.sections[spot.section].dissolve(),
            }
        }
        for section in &mut self.sections {
            section.lines.retain(|line| !line.text.is_empty());
        }
        kept.is_some()
    }
}

fn is_true(value: &str) -> bool {
    ["yes", "y", "true", "t", "on", "1"].contains(&value.to_lowercase().as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moved(text: &str) -> String {
        let gateway = ip("10.1.0.1").unwrap();
        let mut file = File::of(text);
        file.apply(Setting::Address {
            ipv6: false,
            address: Prefix::parse("10.1.0.2/24"),
        });
        file.apply(Setting::Dhcp(false));
        file.apply(Setting::Route {
            to: Prefix::everything(gateway),
            via: Some(gateway),
        });
        file.text()
    }

    #[test]
    fn only_settings_of_the_same_ip_version_are_replaced_and_where_they_stand() {
        let text = "# Uplink\r\n[Network]\r\nDHCP = Yes\n#Address=10.9.9.9/8\r\nAddress=fd00::2/64\r\n\r\n\
            [Address]\r\n Address=10.0.0.2/24\r\n[Route]\r\nGateway=10.0.0.1\r\nMetric=5\r\n[Route]\r\nGateway=10.0.0.1\r\nTable=7";
        let expected = text
            .replace("Yes", "ipv6")
            .replace("10.0.0.2", "10.1.0.2")
            .replacen("10.0.0.1", "10.1.0.1", 1);
        assert_eq!(moved(text), expected);
    }

    #[test]
    fn a_continued_line_is_one_line_and_comments_outlive_their_section() {
        let text = "[Network]\nAddress = \\\n 10.0.0.2/24\nDNS = ::1 \\\n; x\n ::2\n[Address]\nAddress=10.0.0.3/24\n# next\n";
        let expected = "[Network]\nAddress = 10.1.0.2/24\nDNS = ::1 \\\n; x\n ::2\nGateway = 10.1.0.1\n# next\n";
        assert_eq!(moved(text), expected);
    }
}
