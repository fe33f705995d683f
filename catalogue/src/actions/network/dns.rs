//! The servers that names are looked up on.

use super::installs;
use super::values::{Address, DnsName};
use crate::actions::prelude::*;
use crate::lines;

const RESOLV_CONF: &str = "/etc/resolv.conf";
const RESOLVED: &str = "systemd-resolved.service";
const STUB: &str = "127.0.0.53";

/// Show the DNS servers and search domains in use, and the entries of /etc/hosts.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Status {}

impl Read for Status {
    const NAME: &str = "dns.status";

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let text = host.text(RESOLV_CONF).unwrap_or_default();
        let resolved = values(&text, "nameserver").contains(&STUB) || text.contains("managed by man:systemd-resolved");
        // The servers behind the stub, those of every interface included.
        let upstream = resolved.then(|| host.text("/run/systemd/resolve/resolv.conf").ok()).flatten();
        Ok(json!({
            "resolver": if resolved { "systemd-resolved" } else { "resolv.conf" },
            "servers": values(upstream.as_ref().unwrap_or(&text), "nameserver"),
            "search": values(&text, "search").into_iter().filter(|it| *it != ".").collect::<Vec<_>>(),
            "hosts": super::hosts::entries(&host.text(super::hosts::FILE).unwrap_or_default()),
        }))
    }
}

/// Set the DNS servers, and perhaps the search domains, now and at every boot.
///
/// It configures systemd-resolved where that is in use, and otherwise edits /etc/resolv.conf.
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

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        if self.servers.len() > 3 {
            return Err(Refusal::limit("the C library asks at most three DNS servers", "name three or fewer"));
        }
        let servers: Vec<_> = self.servers.iter().map(|it| it.ip().to_string()).collect();
        let search = self.search.as_ref().map(|names| names.iter().map(|it| &**it).collect::<Vec<_>>());
        let generated = |by: &str| {
            Refusal::unavailable(
                format!("{RESOLV_CONF} is written by {by}, which would undo the change"),
                "set the servers in that program's own files with file.replace",
            )
        };
        plan.warn("These servers decide where every name leads, those of package repositories included.");
        match plan.file(RESOLV_CONF)? {
            _ if installs(plan, Program::Resolvectl) => through_resolved(plan, &servers, search),
            Some(Node::Link { target, .. }) if target.contains("/systemd/") => through_resolved(plan, &servers, search),
            Some(Node::Link { target, .. }) => Err(generated(&format!("the program behind {target}"))),
            _ => {
                let text = plan.text(RESOLV_CONF)?;
                let comments: String = text.lines().filter(|line| line.starts_with(['#', ';'])).collect();
                if values(&text, "nameserver").contains(&STUB) {
                    return through_resolved(plan, &servers, search);
                }
                let mut writers = ["NetworkManager", "resolvconf", "dhcpcd", "dhclient"].into_iter();
                if let Some(writer) = writers.find(|it| comments.contains(it)) {
                    return Err(generated(writer));
                }
                plan.note("A DHCP client that is set to ask for DNS servers may write this file again.");
                plan.write_setting(RESOLV_CONF, &edited(&text, &servers, search))
            }
        }
    }
}

fn through_resolved(plan: &mut Draft, servers: &[String], search: Option<Vec<&str>>) -> Result<()> {
    const DROP_IN: &str = "/etc/systemd/resolved.conf.d/90-sysknife.conf";
    let old = plan.text(DROP_IN)?;
    // The routing domain `~.` puts these servers before those that interfaces get from DHCP.
    let domains = match search {
        Some(search) => format!("Domains=\nDomains={}\n", [&search[..], &["~."]].concat().join(" ")),
        None => old.find("Domains=").map_or("Domains=~.\n", |at| &old[at..]).to_owned(),
    };
    plan.write_setting(DROP_IN, &format!("[Resolve]\nDNS=\nDNS={}\n{domains}", servers.join(" ")))?;
    if !plan.changes_anything() {
        return Ok(());
    }
    let running =
        Fact::succeeds(RESOLVED, Program::Systemctl.with(["is-active", "--", RESOLVED]), "active", "inactive");
    let [restart, stop] = ["restart", "stop"].map(|verb| Program::Systemctl.with([verb, RESOLVED]));
    plan.run(Run::new(restart).sets(running, "active").undone_by(stop).reloading().of_unit(RESOLVED))
}

fn edited(text: &str, servers: &[String], search: Option<Vec<&str>>) -> String {
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    let mut replace = |keywords: &[&str], new: Vec<String>| {
        let is_old = |line: &String| line.split_whitespace().next().is_some_and(|it| keywords.contains(&it));
        let at = lines.iter().position(is_old).unwrap_or(lines.len());
        lines.retain(|line| !is_old(line));
        lines.splice(at..at, new);
    };
    if values(text, "nameserver") != servers {
        replace(&["nameserver"], servers.iter().map(|it| format!("nameserver {it}")).collect());
    }
    if let Some(search) = search.filter(|search| values(text, "search") != *search) {
        replace(
            &["search", "domain"],
            Vec::from_iter((!search.is_empty()).then(|| format!("search {}", search.join(" ")))),
        );
    }
    lines::joined(lines, text)
}

/// The words after `keyword` on all of its lines.
fn values<'a>(text: &'a str, keyword: &str) -> Vec<&'a str> {
    let lines = text.lines().map(|line| line.split_whitespace().take_while(|word| !word.starts_with(['#', ';'])));
    lines.filter_map(|mut words| (words.next()? == keyword).then_some(words)).flatten().collect()
}
