//! Keeping the clock right with chrony.

use std::collections::HashSet;

use sysknife_base::wildcard::matches_simple;

use crate::actions::prelude::*;
use crate::actions::service::systemd::*;
use crate::lines;
use crate::systemd::Unit;

/// Debian's, and then the others'.
const UNITS: [&str; 2] = ["chrony.service", "chronyd.service"];
const MAIN_FILES: [&str; 2] = ["/etc/chrony/chrony.conf", "/etc/chrony.conf"];
const SOURCES: [&str; 3] = ["server", "pool", "peer"];
/// chrony's own limit on files that include each other.
const MAX_DEPTH: usize = 10;

/// chrony, on a host that has it.
pub struct Chrony {
    unit: &'static str,
    report: Unit,
}

impl Chrony {
    pub fn of(host: &dyn Host) -> Result<Option<Self>> {
        for unit in UNITS {
            let report = Unit::show(host, unit)?;
            if report.get("LoadState") == "loaded" {
                return Ok(Some(Self { unit, report }));
            }
        }
        Ok(None)
    }

    pub fn is_running(&self) -> bool {
        self.report.is_active()
    }

    fn starts_at_boot(&self) -> bool {
        self.report.get("UnitFileState") == "enabled"
    }

    /// The names and addresses that the running service has been given.
    pub fn servers(&self, host: &dyn Host) -> Result<Vec<String>> {
        if !self.report.is_active() {
            return Ok(Vec::new());
        }
        // Without `-a`, names that do not resolve are left out. A pool has several rows.
        let rows = host
            .query(&Program::Chronyc.with(["-c", "-N", "sources", "-a"]))?
            .text()?;
        let mut servers = Vec::new();
        for row in rows.lines().filter(|row| !row.starts_with('#')) {
            let name = row
                .split(',')
                .nth(2)
                .ok_or_else(|| Program::Chronyc.unexpected_report("upgrade its package"))?;
            if !servers.iter().any(|server| server == name) {
                servers.push(name.to_owned());
            }
        }
        Ok(servers)
    }

    pub fn plan(&self, plan: &mut Draft, enabled: bool, servers: Option<&[&str]>) -> Result<()> {
        if let Some(servers) = servers {
            store(plan, servers)?;
        }
        if !enabled {
            let disable = at_boot(plan, self.unit, "disable", "enable")?;
            plan.run(stopping(self.unit))?;
            return plan.run(disable);
        }
        let is_stale = self.report.is_active() && self.lacks(plan.host(), servers)?;
        keep_running(plan, self.unit, plan.changes_anything() || is_stale)
    }

    pub fn goal(&self, host: &dyn Host, enabled: bool, servers: Option<&[&str]>) -> Result<Goal> {
        let hint = format!("see service.status of {}", self.unit);
        if !enabled {
            return Ok(Goal::met_if(
                self.report.is_stopped() && !self.starts_at_boot(),
                "chrony still runs, or starts at boot",
                hint,
            ));
        }
        if !self.report.is_active() || !self.starts_at_boot() || self.lacks(host, servers)? {
            return Ok(Goal::unmet(
                "chrony is not running, does not start at boot, or lacks a server",
                hint,
            ));
        }
        let is_other = |server: &String| servers.is_some_and(|wanted| !wanted.contains(&&**server));
        let others = self.servers(host)?.into_iter().filter(is_other).count();
        Ok(match others {
            0 => Goal::Met,
            _ => Goal::MetBut(format!(
                "chrony also asks {others} other server(s), such as DHCP names"
            )),
        })
    }

    fn lacks(&self, host: &dyn Host, servers: Option<&[&str]>) -> Result<bool> {
        let in_use = self.servers(host)?;
        let is_missing = |wanted: &&str| !in_use.iter().any(|server| server == wanted);
        Ok(servers.unwrap_or_default().iter().any(is_missing))
    }
}

/// Turns each other source into a comment, wherever it is set, and adds those of `servers` that are missing.
fn store(plan: &mut Draft, servers: &[&str]) -> Result<()> {
    let exists = |path: &&str| plan.host().read(path, 0, 0).is_ok();
    let main = MAIN_FILES.into_iter().find(exists).ok_or_else(|| {
        Refusal::unavailable(
            "chrony has no chrony.conf in /etc or /etc/chrony",
            "write one with file.write",
        )
    })?;
    let mut present = HashSet::new();
    let mut files = vec![(main.to_owned(), 0)];
    let mut edits = Vec::new();
    while let Some((path, depth)) = files.pop() {
        let old = plan.text(&path)?;
        let mut new = String::new();
        for line in old.split_inclusive('\n') {
            let words: Vec<_> = line.split_whitespace().collect();
            if let [directive, values @ ..] = &words[..] {
                let directive = directive.to_ascii_lowercase();
                let source = values.first().filter(|_| SOURCES.contains(&&*directive));
                match source {
                    Some(name) if servers.contains(name) => drop(present.insert(name.to_string())),
                    Some(_) => new.push('#'),
                    None if depth < MAX_DEPTH => {
                        let more = included(plan.host(), &directive, values);
                        files.extend(more.into_iter().map(|path| (path, depth + 1)));
                    }
                    None => {}
                }
            }
            new += line;
        }
        edits.push((path, old, new));
    }
    let (_, _, main_text) = &mut edits[0];
    for server in servers {
        if present.insert(server.to_string()) {
            *main_text = lines::appended(main_text, &format!("server {server} iburst"));
        }
    }
    for (path, old, new) in edits {
        if old != new {
            plan.write_setting(&path, &new)?;
        }
    }
    Ok(())
}

/// The files that one directive has chrony read. Those below /run come from DHCP, which would write them again.
fn included(host: &dyn Host, directive: &str, values: &[&str]) -> Vec<String> {
    let mut files = Vec::new();
    for value in values.iter().filter(|value| !value.contains("/run/")) {
        let (folder, pattern) = match (directive, value.rsplit_once('/')) {
            ("confdir", _) => (*value, "*.conf"),
            ("sourcedir", _) => (*value, "*.sources"),
            ("include", Some(parts)) => parts,
            _ => continue,
        };
        let entries = host.list(folder).unwrap_or_default();
        let names = entries
            .iter()
            .filter(|entry| matches_simple(pattern, &entry.name));
        files.extend(names.map(|entry| format!("{folder}/{}", entry.name)));
    }
    files
}
