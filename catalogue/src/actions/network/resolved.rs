//! The servers and domains of systemd-resolved.

use std::collections::BTreeSet;

use super::{drop_ins, file_name, is_active};
use crate::actions::prelude::*;
use crate::lines;
use crate::text::{clipped, word};

pub const UNIT: &str = "systemd-resolved.service";
/// A resolv.conf with the servers behind the stub.
pub const UPSTREAM_FILE: &str = "/run/systemd/resolve/resolv.conf";
const DROP_IN: &str = "/etc/systemd/resolved.conf.d/90-sysknife.conf";
/// This routing domain puts the servers before those that interfaces get from DHCP.
const ALL_NAMES: &str = "~.";

pub fn store(plan: &mut Draft, servers: &[String], search: Option<Vec<&str>>) -> Result<()> {
    refuse_later_drop_ins(plan, search.is_some())?;
    let old = plan.text(DROP_IN)?;
    let mut lines: Vec<_> = old.lines().map(str::to_owned).collect();
    if !lines.iter().any(|line| line.trim() == "[Resolve]") {
        lines.push("[Resolve]".into());
    }
    replace(&mut lines, "DNS", &servers.join(" "));
    match search {
        Some(search) => replace(
            &mut lines,
            "Domains",
            &[&search[..], &[ALL_NAMES]].concat().join(" "),
        ),
        None if lines.iter().any(|line| sets(line, "Domains")) => {}
        None => lines.push(format!("Domains={ALL_NAMES}")),
    }
    plan.write_setting(DROP_IN, &lines::joined(lines, &old))
}

pub fn restart(plan: &mut Draft) -> Result<()> {
    let running = Fact::succeeds(
        UNIT,
        Program::Systemctl.with(["is-active", "--", UNIT]),
        "active",
        "inactive",
    );
    let restart = Program::Systemctl.with(["restart", UNIT]);
    let stop = Program::Systemctl.with(["stop", UNIT]);
    plan.run(
        Run::new(restart)
            .sets(running, "active")
            .undone_by(stop)
            .reloading()
            .of_unit(UNIT),
    )
}

fn sets(line: &str, key: &str) -> bool {
    line.split_once('=')
        .is_some_and(|(name, _)| name.trim() == key)
}

/// The empty assignment clears what earlier files have listed.
fn replace(lines: &mut Vec<String>, key: &str, value: &str) {
    let place = lines
        .iter()
        .position(|line| sets(line, key))
        .unwrap_or(lines.len());
    lines.retain(|line| !sets(line, key));
    lines.splice(place..place, [format!("{key}="), format!("{key}={value}")]);
}

fn refuse_later_drop_ins(plan: &mut Draft, sets_domains: bool) -> Result<()> {
    for path in drop_ins(plan.host(), "resolved.conf")
        .iter()
        .filter(|path| file_name(path) > file_name(DROP_IN))
    {
        // A link to /dev/null is how a drop-in is masked.
        let text = match plan.file(path)? {
            Some(Node::Link { .. }) => plan.host().text(path).unwrap_or_default(),
            _ => plan.text(path)?,
        };
        if text
            .lines()
            .any(|line| sets(line, "DNS") || sets_domains && sets(line, "Domains"))
        {
            return Err(Refusal::invalid(
                format!(
                    "{} also sets servers or domains, and is read after {DROP_IN}",
                    word(path)
                ),
                "edit it with file.replace or delete it, which may be an earlier step",
            ));
        }
    }
    Ok(())
}

pub fn goal(host: &dyn Host, servers: &[String], search: Option<Vec<&str>>) -> Result<Goal> {
    const HINT: &str =
        "`systemd-analyze cat-config systemd/resolved.conf` shows which files set them";
    // resolvectl would start it, or wait long for it.
    if !is_active(host, UNIT)? {
        return Ok(Goal::unmet(
            format!("{UNIT} is not running"),
            "its journal says why",
        ));
    }
    let listing = host.query(&Program::Resolvectl.with(["dns"]))?.text()?;
    let mut wanted: Vec<&str> = Vec::new();
    for server in servers {
        if !wanted.contains(&server.as_str()) {
            wanted.push(server);
        }
    }
    if scopes(&listing)
        .iter()
        .find(|(scope, _)| *scope == "Global")
        .is_none_or(|(_, found)| *found != wanted)
    {
        return Ok(Goal::unmet("systemd-resolved asks other servers", HINT));
    }

    let listing = host.query(&Program::Resolvectl.with(["domain"]))?.text()?;
    let (global, links): (Vec<_>, Vec<_>) = scopes(&listing)
        .into_iter()
        .partition(|(scope, _)| *scope == "Global");
    let searched = global
        .iter()
        .flat_map(|(_, domains)| domains)
        .filter(|domain| !domain.starts_with('~'));
    if search.is_some_and(|wanted| normalised(searched) != normalised(wanted.iter())) {
        return Ok(Goal::unmet("systemd-resolved searches other domains", HINT));
    }
    Ok(
        match links.iter().find(|(_, domains)| !domains.is_empty()) {
            Some((link, _)) => {
                let link = crate::text::visible(&clipped(link, 100));
                Goal::MetBut(format!(
                    "the servers of {link} are still asked for its own domains"
                ))
            }
            None => Goal::Met,
        },
    )
}

/// What resolvectl lists for `Global` and for each link. A long list goes on in indented lines.
fn scopes(listing: &str) -> Vec<(&str, Vec<&str>)> {
    let mut scopes: Vec<(&str, Vec<&str>)> = Vec::new();
    for line in listing.lines() {
        match (line.split_once(':'), scopes.last_mut()) {
            (_, Some((_, values))) if line.starts_with(' ') => {
                values.extend(line.split_whitespace())
            }
            (Some((scope, values)), _) => scopes.push((scope, values.split_whitespace().collect())),
            (None, _) => {}
        }
    }
    scopes
}

/// resolvectl does not keep their order.
fn normalised<'d>(domains: impl Iterator<Item = &'d &'d str>) -> BTreeSet<String> {
    domains
        .map(|domain| domain.trim_end_matches('.').to_lowercase())
        .collect()
}
