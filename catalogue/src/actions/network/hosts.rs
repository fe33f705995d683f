//! Names that /etc/hosts answers.

use std::net::IpAddr;
use std::ops::Range;
use std::time::Duration;

use super::lookup::{self, Answer};
use super::values::{Address, DnsName, ListedName};
use crate::actions::prelude::*;
use crate::lines;
use crate::text::word;

pub const FILE: &str = "/etc/hosts";
/// systemd-resolved looks at the file again at most this often.
const CACHED_FOR: Duration = Duration::from_secs(2);

/// Make a name lead to an address on this host, through /etc/hosts.
///
/// It takes the place of the name's other addresses of the same IP version.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetHost {
    /// Such as `db.example.org`.
    name: ListedName,
    /// An IPv4 or IPv6 address.
    address: Address,
}

impl Change for SetHost {
    const NAME: &str = "dns.set_host";
    const EXAMPLE: &str = r#"{"name": "db.example.org", "address": "192.0.2.7"}"#;
    const SETTLES_WITHIN: Duration = CACHED_FOR.saturating_mul(2);

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let name = changeable(&self.name)?;
        let address = self.address.ip();
        let text = plan.text(FILE)?;
        let is_listed = text
            .lines()
            .filter_map(Entry::of)
            .any(|entry| entry.has(name));
        if !is_listed && let Err(problem) = DnsName::try_from(self.name.to_string()) {
            return Err(Refusal::invalid(
                problem,
                "a new name has letters, digits, dots and dashes",
            ));
        }
        // The lookup would carry a confined requester's words out. The goal is checked all the same, once it is approved.
        if plan.is_idle() && !plan.inspector().requester_is_confined() {
            self.refuse_if_outranked(plan.host(), name)?;
        }
        plan.write_setting(FILE, &with(&text, name, address))
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let name = changeable(&self.name)?;
        let address = self.address.ip();
        let hint = format!(
            "see the line `hosts` in {}, and whether a cache such as nscd runs",
            lookup::NSSWITCH
        );
        let Answer::Addresses(found) = lookup::ask(host, name, None)? else {
            let is_in_file = matches!(lookup::ask(host, name, Some("files"))?, Answer::Addresses(found) if self.is_met_by(&found));
            let slow = format!(
                "a lookup of {} waits for another source before it reads {FILE}",
                word(name)
            );
            return Ok(if is_in_file {
                Goal::MetBut(slow)
            } else {
                Goal::unmet(slow, hint)
            });
        };
        if !self.is_met_by(&found) {
            let rival = found.iter().find(|other| !is_same(**other, address));
            let result = rival.map_or("has no address".into(), |rival| format!("leads to {rival}"));
            return Ok(Goal::unmet(format!("{} {result}", word(name)), hint));
        }
        Ok(
            match found.iter().find(|other| !is_same(**other, address)) {
                Some(other) => Goal::MetBut(format!("{} also leads to {other}", word(name))),
                None => Goal::Met,
            },
        )
    }
}

impl SetHost {
    fn is_met_by(&self, found: &[IpAddr]) -> bool {
        let address = self.address.ip();
        found.iter().any(|other| is_same(*other, address))
            && !found.iter().any(|other| is_rival(*other, address))
    }

    /// Refuses a name for which the C library would not get as far as the file.
    fn refuse_if_outranked(&self, host: &dyn Host, name: &str) -> Result<()> {
        let hint = format!(
            "put `files` first on the line `hosts` in {}",
            lookup::NSSWITCH
        );
        for source in lookup::sources(host) {
            if ["files", "resolve"].contains(&source.as_str()) {
                return Ok(());
            }
            if let Answer::Addresses(found) = lookup::ask(host, name, Some(&source))?
                && let Some(first) = found.first()
                && !self.is_met_by(&found)
            {
                let cause = format!(
                    "`{source}` is asked before {FILE}, and says that {} is {first}",
                    word(name)
                );
                return Err(Refusal::invalid(cause, hint));
            }
        }
        Err(Refusal::invalid(
            format!(
                "{} does not have names looked up in {FILE}",
                lookup::NSSWITCH
            ),
            hint,
        ))
    }
}

/// Take a name out of /etc/hosts.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveHost {
    /// Other names on the same line stay.
    name: ListedName,
}

impl Change for RemoveHost {
    const NAME: &str = "dns.remove_host";
    const EXAMPLE: &str = r#"{"name": "db.example.org"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let name = changeable(&self.name)?;
        let text = plan.text(FILE)?;
        let edit = |line| Entry::of(line).map_or(line.to_owned(), |entry| entry.without(name));
        let new: String = text.split_inclusive('\n').map(edit).collect();
        if new == text {
            plan.goal_asks_the_network();
            Ok(())
        } else {
            plan.write_setting(FILE, &new)
        }
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let name = changeable(&self.name)?;
        let mut goal = Goal::Met;
        for source in lookup::sources(host) {
            let mut answer = lookup::ask(host, name, Some(&source))?;
            if source == "resolve"
                && matches!(&answer, Answer::Addresses(found) if !found.is_empty())
            {
                host.pause(CACHED_FOR);
                answer = lookup::ask(host, name, Some(&source))?;
            }
            let Answer::Addresses(found) = answer else {
                goal = Goal::MetBut(format!(
                    "`{source}` did not say in time whether it knows {}",
                    word(name)
                ));
                continue;
            };
            let Some(address) = found.first() else {
                continue;
            };
            let cause = format!(
                "{} still leads to {address}, through `{source}`",
                word(name)
            );
            if source == "files" {
                return Ok(Goal::unmet(
                    cause,
                    format!("edit its line in {FILE} with file.replace"),
                ));
            }
            return Ok(Goal::still_granted(
                cause,
                "change it there, or override it with dns.set_host",
            ));
        }
        Ok(goal)
    }
}

pub fn entries(text: &str) -> Vec<serde_json::Value> {
    let describe = |entry: Entry| json!({"address": entry.address, "names": entry.names().collect::<Vec<_>>()});
    text.lines().filter_map(Entry::of).map(describe).collect()
}

fn changeable(name: &str) -> Result<&str> {
    let name = name.trim_end_matches('.');
    if name.eq_ignore_ascii_case("localhost") {
        return Err(Refusal::invalid(
            "programs rely on localhost being this host",
            "use another name",
        ));
    }
    Ok(name)
}

/// An IPv4 address may also be written as one of IPv6.
fn is_same(one: IpAddr, other: IpAddr) -> bool {
    one.to_canonical() == other.to_canonical()
}

fn is_rival(one: IpAddr, other: IpAddr) -> bool {
    !is_same(one, other) && one.to_canonical().is_ipv6() == other.to_canonical().is_ipv6()
}

/// `text` with `address` as the only one of its version for `name`.
fn with(text: &str, name: &str, address: IpAddr) -> String {
    let is_right = |entry: Entry| {
        is_same(entry.address, address)
            && entry.names().any(|other| other.eq_ignore_ascii_case(name))
    };
    let mut is_settled = text.lines().filter_map(Entry::of).any(is_right);
    let mut new = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        match Entry::of(line).filter(|entry| is_rival(entry.address, address) && entry.has(name)) {
            Some(entry)
                if !is_settled && entry.names().all(|other| other.eq_ignore_ascii_case(name)) =>
            {
                new += &entry.with_address(address);
                is_settled = true;
            }
            Some(entry) => new += &entry.without(name),
            None => new += line,
        }
    }
    if is_settled {
        new
    } else {
        lines::appended(&new, &format!("{address}\t{name}"))
    }
}

/// A line that gives an address its names.
struct Entry<'t> {
    line: &'t str,
    address: IpAddr,
    /// Where the address and each name stand.
    words: Vec<Range<usize>>,
}

impl<'t> Entry<'t> {
    fn of(line: &'t str) -> Option<Self> {
        let mut words = Vec::new();
        let mut start = 0;
        for word in line
            .split('#')
            .next()?
            .split([' ', '\t', '\r', '\n', '\x0b', '\x0c'])
        {
            if !word.is_empty() {
                words.push(start..start + word.len());
            }
            start += word.len() + 1;
        }
        Some(Self {
            line,
            address: line[words.first()?.clone()].parse().ok()?,
            words,
        })
    }

    fn names(&self) -> impl Iterator<Item = &'t str> {
        self.words[1..].iter().map(|span| &self.line[span.clone()])
    }

    fn has(&self, name: &str) -> bool {
        self.names().any(|other| is_spelling_of(other, name))
    }

    fn with_address(&self, address: IpAddr) -> String {
        format!(
            "{}{address}{}",
            &self.line[..self.words[0].start],
            &self.line[self.words[0].end..]
        )
    }

    /// The line less `name` and one gap beside it; nothing if it has no other name.
    fn without(&self, name: &str) -> String {
        if !self.has(name) {
            return self.line.into();
        }
        let mut kept = String::new();
        for pair in self
            .words
            .windows(2)
            .filter(|pair| !is_spelling_of(&self.line[pair[1].clone()], name))
        {
            // The first name that stays takes over the gap after the address, and so the column.
            let gap = if kept.is_empty() {
                self.words[0].end..self.words[1].start
            } else {
                pair[0].end..pair[1].start
            };
            kept += &self.line[gap];
            kept += &self.line[pair[1].clone()];
        }
        if kept.is_empty() {
            return kept;
        }
        let last = self.words.len() - 1;
        format!(
            "{}{kept}{}",
            &self.line[..self.words[0].end],
            &self.line[self.words[last].end..]
        )
    }
}

fn is_spelling_of(listed: &str, name: &str) -> bool {
    listed.trim_end_matches('.').eq_ignore_ascii_case(name)
}
