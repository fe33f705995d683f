//! One ufw rule, in the two forms that ufw writes: the command of `ufw show added`, and the tuple in its files.

use serde::{Deserialize, Serialize};

use crate::firewall::filter::{Criteria, Family, Field, criteria};
use crate::firewall::rule::{Protocol, Rule, Verdict};
use crate::{Command, Program};

/// A part that is None matches anything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    is_routed: bool,
    /// `allow`, `limit`, `deny` or `reject`.
    action: String,
    log: Option<String>,
    is_outgoing: bool,
    interface_in: Option<String>,
    interface_out: Option<String>,
    from: End,
    to: End,
    protocol: Option<String>,
    comment: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct End {
    address: Option<String>,
    ports: Option<String>,
    profile: Option<String>,
}

const ACTIONS: [&str; 4] = ["allow", "limit", "deny", "reject"];

fn unless_any(word: &str) -> Option<String> {
    (!["any", "0.0.0.0/0", "::/0", "-"].contains(&word)).then(|| word.to_owned())
}

impl Spec {
    pub fn of_rule(rule: &Rule) -> Self {
        Self {
            action: rule.either("allow", "deny").into(),
            from: End {
                address: rule.from.clone(),
                ..End::default()
            },
            to: End {
                ports: Some(rule.port.to_string()),
                ..End::default()
            },
            protocol: (rule.protocol != Protocol::Any).then(|| rule.protocol.name().into()),
            ..Self::default()
        }
    }

    /// From what follows `### tuple ###`. A rule for a profile has one tuple for each of the profile's protocols.
    pub fn of_tuple(tuple: &str) -> Option<Self> {
        let (tuple, comment) = match tuple.split_once(" comment=") {
            Some((tuple, hex)) => (tuple, Some(decoded(hex.trim())?)),
            None => (tuple, None),
        };
        let fields: Vec<_> = tuple.split_whitespace().collect();
        let [
            action,
            protocol,
            to_ports,
            to,
            from_ports,
            from,
            ref rest @ ..,
        ] = fields[..]
        else {
            return None;
        };
        let (to_profile, from_profile, way) = match *rest {
            [] => ("-", "-", "in"),
            [way] => ("-", "-", way),
            [to, from] => (to, from, "in"),
            [to, from, way] => (to, from, way),
            _ => return None,
        };
        let end = |address, ports, profile: &str| End {
            address: unless_any(address),
            ports: unless_any(ports),
            profile: (profile != "-").then(|| profile.replace("%20", " ")),
        };
        let interface = |prefix| {
            way.split('!')
                .find_map(|part| part.strip_prefix(prefix))
                .map(str::to_owned)
        };
        let mut action_and_log = action.trim_start_matches("route:").split('_');
        Some(Self {
            is_routed: action.starts_with("route:"),
            action: action_and_log
                .next()
                .filter(|action| ACTIONS.contains(action))?
                .into(),
            log: action_and_log.next().map(str::to_owned),
            is_outgoing: way.starts_with("out"),
            interface_in: interface("in_"),
            interface_out: interface("out_"),
            from: end(from, from_ports, from_profile),
            to: end(to, to_ports, to_profile),
            protocol: unless_any(protocol),
            comment,
        })
    }

    /// From a line of `ufw show added`, less its first word.
    pub fn of_text(text: &str) -> Option<Self> {
        let mut spec = Self::default();
        let all = words(text);
        let mut words = &all[..];
        if let ["route", rest @ ..] = words {
            spec.is_routed = true;
            words = rest;
        }
        spec.action = words
            .first()
            .filter(|action| ACTIONS.contains(action))?
            .to_string();
        words = &words[1..];
        while !words.is_empty() {
            words = spec.take_clause(words)?;
        }
        Some(spec)
    }

    /// Returns the words after the clause.
    fn take_clause<'w>(&mut self, words: &'w [&'w str]) -> Option<&'w [&'w str]> {
        let (clause, rest) = match words {
            ["in" | "out", "on", _, ..] => words.split_at(3),
            ["from" | "to", _, "port" | "app", _, ..] => words.split_at(4),
            ["from" | "to" | "proto" | "comment", _, ..] => words.split_at(2),
            _ => words.split_at_checked(1)?,
        };
        match *clause {
            ["in"] => {}
            ["out"] => self.is_outgoing = true,
            [log @ ("log" | "log-all")] => self.log = Some(log.into()),
            ["in", "on", name] => self.interface_in = Some(name.into()),
            ["out", "on", name] => {
                self.interface_out = Some(name.into());
                self.is_outgoing = self.interface_in.is_none();
            }
            ["from", ref end @ ..] => self.from = End::of_words(end)?,
            ["to", ref end @ ..] => self.to = End::of_words(end)?,
            ["proto", protocol] => self.protocol = unless_any(protocol),
            ["comment", comment] => self.comment = Some(comment.into()),
            [target] if self.to == End::default() => {
                let (ports, protocol) = target.split_once('/').unwrap_or((target, "any"));
                match criteria::ports(ports) {
                    Some(_) => self.to.ports = Some(ports.into()),
                    None => self.to.profile = Some(target.into()),
                }
                self.protocol = unless_any(protocol);
            }
            _ => return None,
        }
        Some(rest)
    }

    /// As `ufw show added` prints it, less its first word.
    pub fn text(&self) -> String {
        let quoted = |word: String| {
            if word.contains(' ') {
                format!("'{word}'")
            } else {
                word
            }
        };
        let mut words: Vec<_> = self
            .prefix()
            .into_iter()
            .chain(self.words(None))
            .map(quoted)
            .collect();
        words.extend(
            self.comment
                .as_ref()
                .map(|comment| format!("comment '{comment}'")),
        );
        words.join(" ")
    }

    /// The text without the comment, which ufw ignores when it deletes.
    pub fn identity(&self) -> String {
        Self {
            comment: None,
            ..self.clone()
        }
        .text()
    }

    /// The command that adds it, for one version of IP if `only` says so. `place` is empty, `prepend` or `insert N`.
    pub fn adding(&self, place: &[String], only: Option<Family>) -> Command {
        let command = Program::Ufw
            .with(self.prefix())
            .args(place)
            .args(self.words(only));
        match &self.comment {
            Some(comment) => command.args(["comment", comment]),
            None => command,
        }
    }

    pub fn deleting(&self, only: Option<Family>) -> Command {
        Program::Ufw
            .with(self.prefix())
            .arg("delete")
            .args(self.words(only))
    }

    fn prefix(&self) -> Option<String> {
        self.is_routed.then(|| "route".into())
    }

    fn words(&self, only: Option<Family>) -> Vec<String> {
        let mut words = vec![self.action.clone()];
        if let Some(name) = &self.interface_in {
            words.extend(["in".into(), "on".into(), name.clone()]);
        }
        match &self.interface_out {
            Some(name) => words.extend(["out".into(), "on".into(), name.clone()]),
            None if self.is_outgoing => words.push("out".into()),
            None => {}
        }
        words.extend(self.log.clone());

        let has_interface = self.interface_in.is_some() || self.interface_out.is_some();
        let is_short = only.is_none()
            && !has_interface
            && self.from == End::default()
            && self.to.address.is_none();
        match (&self.to.profile, &self.to.ports, &self.protocol) {
            (Some(profile), _, _) if is_short => words.push(profile.clone()),
            (None, Some(ports), Some(protocol)) if is_short => {
                words.push(format!("{ports}/{protocol}"))
            }
            (None, Some(ports), None) if is_short => words.push(ports.clone()),
            _ => words.extend(self.long_form(only, has_interface)),
        }
        words
    }

    fn long_form(&self, only: Option<Family>, has_interface: bool) -> Vec<String> {
        let mut from = self.from.clone();
        // Naming all addresses of one version is how ufw is told to leave the other alone.
        if from.address.is_none()
            && let Some(family) = only
        {
            from.address = Some(everywhere(family).into());
        }
        let mut words = [from.words("from"), self.to.words("to")].concat();
        if words.is_empty() && !has_interface {
            words.extend(["to".into(), "any".into()]);
        }
        if self.profiles().is_empty()
            && let Some(protocol) = &self.protocol
        {
            words.extend(["proto".into(), protocol.clone()]);
        }
        words
    }

    /// The line that ufw stores for a rule without profiles or interfaces, up to the comment.
    pub fn plain_tuple(&self, family: Family) -> String {
        let log = self
            .log
            .as_ref()
            .map(|log| format!("_{log}"))
            .unwrap_or_default();
        let protocol = self.protocol.as_deref().unwrap_or("any");
        let ports = self.to.ports.as_deref().unwrap_or("any");
        let to = everywhere(family);
        let from = self.from.address.as_deref().unwrap_or(to);
        format!(
            "### tuple ### {}{log} {protocol} {ports} {to} any {from} in",
            self.action
        )
    }

    pub fn verdict(&self) -> Verdict {
        if ["allow", "limit"].contains(&self.action.as_str()) {
            Verdict::Allow
        } else {
            Verdict::Deny
        }
    }

    pub fn is_incoming(&self) -> bool {
        !self.is_routed && !self.is_outgoing
    }

    pub fn profiles(&self) -> Vec<&str> {
        [&self.to, &self.from]
            .into_iter()
            .filter_map(|end| end.profile.as_deref())
            .collect()
    }

    /// None if it is for both versions of IP.
    pub fn family(&self) -> Option<Family> {
        let address = self.from.address.as_ref().or(self.to.address.as_ref())?;
        Some(if address.contains(':') {
            Family::V6
        } else {
            Family::V4
        })
    }

    /// ufw would overwrite a stored rule that differs only by a comment, logging or a rate limit, so these do not count.
    pub fn as_rule(&self) -> Option<Rule> {
        let is_plain = self.is_incoming()
            && self.interface_in.is_none()
            && self.profiles().is_empty()
            && self.to.address.is_none()
            && self.from.ports.is_none();
        if !is_plain {
            return None;
        }
        let ports = self.to.ports.as_deref()?;
        Rule::of_words(
            self.verdict(),
            ports,
            self.protocol.as_deref().unwrap_or("any"),
            self.from.address.as_deref(),
        )
    }

    /// With the ports of one line of the profile that it names first, such as `137,138/udp`.
    pub fn with_profile_ports(&self, line: &str) -> Self {
        let (ports, protocol) = line.split_once('/').unwrap_or((line, "any"));
        let mut spec = self.clone();
        let end = if spec.to.profile.is_some() {
            &mut spec.to
        } else {
            &mut spec.from
        };
        end.ports = Some(ports.into());
        spec.protocol = unless_any(protocol).or(spec.protocol);
        spec
    }

    pub fn criteria(&self) -> Criteria {
        let mut wanted = Criteria::default();
        if let Some(name) = &self.interface_in {
            wanted.require_parsed(Field::Interface, criteria::interface(name), false);
        }
        match &self.protocol {
            Some(protocol) => wanted.require(Field::Protocol, criteria::protocol(protocol)),
            None if self.to.ports.is_none() && self.from.ports.is_none() => {}
            None => wanted.require(Field::Protocol, criteria::tcp_and_udp()),
        }
        self.from
            .require(&mut wanted, Field::Source, Field::SourcePort);
        self.to
            .require(&mut wanted, Field::Destination, Field::Port);
        wanted
    }
}

impl End {
    fn of_words(words: &[&str]) -> Option<Self> {
        let end = Self {
            address: unless_any(words.first()?),
            ..Self::default()
        };
        match words[1..] {
            [] => Some(end),
            ["port", ports] => Some(Self {
                ports: Some(ports.into()),
                ..end
            }),
            ["app", profile] => Some(Self {
                profile: Some(profile.into()),
                ..end
            }),
            _ => None,
        }
    }

    fn words(&self, keyword: &str) -> Vec<String> {
        if *self == Self::default() {
            return Vec::new();
        }
        let mut words = vec![
            keyword.to_owned(),
            self.address.clone().unwrap_or_else(|| "any".into()),
        ];
        match (&self.profile, &self.ports) {
            (Some(profile), _) => words.extend(["app".into(), profile.clone()]),
            (None, Some(ports)) => words.extend(["port".into(), ports.clone()]),
            (None, None) => {}
        }
        words
    }

    fn require(&self, wanted: &mut Criteria, address_field: Field, port_field: Field) {
        if let Some(address) = &self.address {
            wanted.require_network(address_field, address, false);
        }
        if let Some(ports) = &self.ports {
            wanted.require_parsed(port_field, criteria::ports(ports), false);
        }
    }
}

fn everywhere(family: Family) -> &'static str {
    match family {
        Family::V4 => "0.0.0.0/0",
        Family::V6 => "::/0",
    }
}

/// What stands in single quotes is one word. ufw takes no such quote within a name or a comment.
fn words(text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for (index, part) in text.split('\'').enumerate() {
        if index % 2 == 1 {
            words.push(part)
        } else {
            words.extend(part.split_whitespace())
        }
    }
    words
}

fn decoded(hex: &str) -> Option<String> {
    let mut bytes = Vec::new();
    for start in (0..hex.len()).step_by(2) {
        bytes.push(u8::from_str_radix(hex.get(start..start + 2)?, 16).ok()?);
    }
    Some(crate::text::decode(&bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Both columns are from ufw 0.36.2.
    #[test]
    fn a_tuple_reads_as_ufw_shows_it() {
        for (tuple, text) in [
            (
                "allow tcp 80,443 ::/0 any ::/0 WWW%20Full - in",
                "allow 'WWW Full'",
            ),
            (
                "limit_log tcp 99 0.0.0.0/0 any 0.0.0.0/0 in",
                "limit log 99/tcp",
            ),
            (
                "allow any 77 0.0.0.0/0 any 0.0.0.0/0 in_lan0",
                "allow in on lan0 to any port 77",
            ),
            ("allow any 53 0.0.0.0/0 any 0.0.0.0/0 out", "allow out 53"),
            (
                "allow esp any 0.0.0.0/0 any 1.2.3.4 in",
                "allow from 1.2.3.4 proto esp",
            ),
            (
                "deny any 53 0.0.0.0/0 any 0.0.0.0/0 DNS - in comment=782079",
                "deny DNS comment 'x y'",
            ),
            (
                "allow_log-all any 5 0.0.0.0/0 53 0.0.0.0/0 - DNS in",
                "allow log-all from any app DNS to any port 5",
            ),
            (
                "allow_log any any 0.0.0.0/0 any 0.0.0.0/0 in",
                "allow log to any",
            ),
            (
                "route:allow any 5 ::/0 any ::/0 in_lan0!out_x",
                "route allow in on lan0 out on x to any port 5",
            ),
            (
                "route:allow any any 0.0.0.0/0 any 0.0.0.0/0 out_x",
                "route allow out on x",
            ),
        ] {
            assert_eq!(Spec::of_tuple(tuple).unwrap().text(), text);
            assert_eq!(Spec::of_text(text).unwrap().text(), text);
        }
    }
}
