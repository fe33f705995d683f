//! The servers that names are looked up on.

use std::time::Duration;

use super::resolv_conf::{self, FILE};
use super::values::{Address, DnsName};
use super::{installs, is_active, lookup, network_manager, resolved};
use crate::actions::prelude::*;

const STUB: &str = "127.0.0.53";

/// Show the DNS servers and search domains in use, and the entries of /etc/hosts.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Status {}

impl Read for Status {
    const NAME: &str = "dns.status";

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let text = host.text(FILE).unwrap_or_default();
        let resolved = resolv_conf::servers(&text).contains(&STUB)
            || text.contains("managed by man:systemd-resolved");
        // The servers behind the stub, those of every interface included.
        let upstream = if resolved {
            host.text(resolved::UPSTREAM_FILE).ok()
        } else {
            None
        };
        Ok(json!({
            "resolver": if resolved { "systemd-resolved" } else { "resolv.conf" },
            "servers": resolv_conf::servers(upstream.as_ref().unwrap_or(&text)),
            "search": resolv_conf::search(&text),
            "hosts": super::hosts::entries(&host.text(super::hosts::FILE).unwrap_or_default()),
        }))
    }
}

/// Set the DNS servers, and perhaps the search domains, now and at every boot.
///
/// It configures systemd-resolved where that is in use, or else NetworkManager if that writes /etc/resolv.conf, and
/// otherwise edits that file. With NetworkManager it is reverted unless a person confirms it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetServers {
    /// One to three addresses, the preferred one first.
    servers: Several<Address>,
    /// Domains to try for short names. If left out, they stay as they are.
    search: Option<Vec<DnsName>>,
}

impl Change for SetServers {
    const NAME: &str = "dns.set_servers";
    const EXAMPLE: &str = r#"{"servers": ["192.0.2.53"], "search": ["example.org"]}"#;
    const SETTLES_WITHIN: Duration = Duration::from_secs(3);

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        if self.servers.len() > 3 {
            return Err(Refusal::limit(
                "the C library asks at most three DNS servers",
                "name three or fewer",
            ));
        }
        if plan.is_idle() {
            check_sources(plan.host()).require(false)?;
        }
        plan.warn_of(
            Tag::GrantsAccess,
            "These servers decide where every name leads, those of package repositories included.",
        );
        match plan.file(FILE)? {
            _ if installs(plan, Program::Resolvectl) => self.through_resolved(plan),
            Some(Node::Link { target, .. }) if target.contains("/systemd/") => {
                self.through_resolved(plan)
            }
            Some(Node::Link { target, .. }) if target.contains("/NetworkManager/") => {
                self.through_network_manager(plan)
            }
            Some(Node::Link { target, .. }) => {
                Err(generated_by(&format!("the program behind {target}")))
            }
            _ => self.through_file(plan),
        }
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let sources = check_sources(host);
        if sources.is_unmet() {
            return Ok(sources);
        }
        // The link to resolved's file leads nowhere until that has run.
        let text = host.text(FILE).unwrap_or_default();
        let is_generated = host
            .text(resolved::UPSTREAM_FILE)
            .is_ok_and(|generated| generated == text);
        if resolv_conf::servers(&text).contains(&STUB) || is_generated {
            return resolved::goal(host, &self.servers(), self.search());
        }
        if !resolv_conf::has(&text, &self.servers(), self.search().as_deref()) {
            return Ok(Goal::unmet(
                format!("{FILE} names other servers or domains"),
                "another program may write it",
            ));
        }
        if asks_resolved_first(host)? {
            resolved::goal(host, &self.servers(), self.search())
        } else {
            Ok(Goal::Met)
        }
    }
}

impl SetServers {
    fn servers(&self) -> Vec<String> {
        self.servers
            .iter()
            .map(|server| server.ip().to_string())
            .collect()
    }

    fn search(&self) -> Option<Vec<&str>> {
        self.search
            .as_ref()
            .map(|names| names.iter().map(|name| &**name).collect())
    }

    fn through_file(&self, plan: &mut Draft) -> Result<()> {
        let text = plan.text(FILE)?;
        if resolv_conf::servers(&text).contains(&STUB) {
            return self.through_resolved(plan);
        }
        let comments: String = text
            .lines()
            .filter(|line| line.starts_with(['#', ';']))
            .collect();
        if comments.contains("NetworkManager") {
            return self.through_network_manager(plan);
        }
        let writers = ["resolvconf", "dhcpcd", "dhclient"];
        if let Some(writer) = writers.into_iter().find(|writer| comments.contains(writer)) {
            return Err(generated_by(writer));
        }
        plan.note("A DHCP client that is set to ask for DNS servers may write this file again.");
        plan.write_setting(
            FILE,
            &resolv_conf::edited(&text, &self.servers(), self.search().as_deref()),
        )?;
        if asks_resolved_first(plan.host())? {
            self.through_resolved(plan)
        } else {
            Ok(())
        }
    }

    fn through_network_manager(&self, plan: &mut Draft) -> Result<()> {
        if !is_active(plan.host(), network_manager::UNIT)? {
            return Err(generated_by("NetworkManager"));
        }
        let text = plan.host().text(FILE)?;
        if resolv_conf::servers(&text).contains(&STUB) {
            return self.through_resolved(plan);
        }
        let search = self.search().unwrap_or_else(|| resolv_conf::search(&text));
        network_manager::set_dns(plan, self, &self.servers(), &search)
    }

    fn through_resolved(&self, plan: &mut Draft) -> Result<()> {
        resolved::store(plan, &self.servers(), self.search())?;
        if self.needs_applying(plan)? {
            resolved::restart(plan)
        } else {
            Ok(())
        }
    }
}

fn check_sources(host: &dyn Host) -> Goal {
    Goal::met_if(
        lookup::sources(host)
            .iter()
            .any(|source| source == "dns" || source == "resolve"),
        format!("{} does not have names looked up in DNS", lookup::NSSWITCH),
        "add `dns` to its line `hosts` first",
    )
}

/// Whether the C library goes to systemd-resolved without reading resolv.conf.
fn asks_resolved_first(host: &dyn Host) -> Result<bool> {
    let first = lookup::sources(host)
        .into_iter()
        .find(|source| source == "dns" || source == "resolve");
    Ok(first.is_some_and(|source| source == "resolve") && is_active(host, resolved::UNIT)?)
}

fn generated_by(writer: &str) -> Refusal {
    Refusal::unavailable(
        format!("{FILE} is written by {writer}, which would undo the change"),
        "set the servers in that program's own files with file.replace",
    )
}
