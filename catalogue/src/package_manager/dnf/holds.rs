//! Version locks. dnf 4 has them in a plug-in, and dnf5 has them built in.

use std::collections::HashSet;

use sysknife_base::wildcard::matches_simple;

use super::tool::{NO_REPOSITORIES, Tool};
use crate::package_manager::{HELD, NOT_HELD, hold_or_release, literal, unreadable};
use crate::step::Run;
use crate::{Command, Fact, Host, Program, Refusal, Result, text};

pub const PLUGIN_SETTINGS: &str = "/etc/dnf/plugins/versionlock.conf";
const PLUGIN_LIST: &str = "/etc/dnf/plugins/versionlock.list";
const DNF5_LIST: &str = "/etc/dnf/versionlock.toml";
const DNF5_ENTRY: &str = "Package name: ";

/// One entry of the list.
struct Entry {
    /// A name, or a pattern for names with or without versions.
    pattern: String,
    /// The package that it keeps at one version, if it is such as `versionlock add` writes.
    holds: Option<String>,
}

impl Tool {
    pub fn list_of_holds(&self) -> &'static str {
        if self.is_dnf5 { DNF5_LIST } else { PLUGIN_LIST }
    }

    pub(super) fn held(&self, host: &dyn Host) -> Result<HashSet<String>> {
        Ok(held_by(self.entries(host)?))
    }

    pub(super) fn holds_in_force(&self, host: &dyn Host) -> Result<HashSet<String>> {
        if self.is_dnf5 {
            return self.held(host);
        }
        let output = host.query(&self.listing())?;
        if !output.succeeded() {
            return Err(Refusal::unavailable(
                "dnf does not run its versionlock plug-in, and so holds nothing",
                "set `enabled = 1` in /etc/dnf/plugins/versionlock.conf, and `plugins=1` in dnf.conf",
            ));
        }
        Ok(held_by(plugin_entries(&output.stdout)))
    }

    /// Whether an entry other than the plain hold on `name` covers that package.
    pub(super) fn is_locked_otherwise(
        &self,
        host: &dyn Host,
        name: &str,
        version: &str,
    ) -> Result<bool> {
        Ok(self.entries(host)?.iter().any(|entry| {
            entry.holds.as_deref() != Some(name) && covers(&entry.pattern, name, version)
        }))
    }

    /// The step that sets or lifts the hold on `name`.
    pub fn hold_step(&self, host: &dyn Host, name: &str, held: bool) -> Result<Run> {
        let installed =
            host.query(&Program::Rpm.with(["--query", "--queryformat=%{NAME}\\n", name]))?;
        if installed.succeeded()
            && let Some(whole) = installed.stdout.lines().next()
            && whole != name
        {
            return Err(Refusal::invalid(
                format!("dnf holds all architectures and versions of {whole} together"),
                format!("name it as {whole}"),
            ));
        }
        let fact = if self.is_dnf5 {
            let is_rival = |entry: &Entry| entry.pattern == name && entry.holds.is_none();
            // `versionlock delete` takes all of a name's entries, and `add` would not bring such a one back.
            if self.entries(host)?.iter().any(is_rival) {
                return Err(Refusal::invalid(
                    format!("{DNF5_LIST} has other conditions for {name} than one version"),
                    "edit it with file.replace",
                ));
            }
            Fact::has_line(
                name,
                self.listing(),
                &format!("{DNF5_ENTRY}{name}"),
                HELD,
                NOT_HELD,
            )
        } else {
            let entry = format!("^{}-[0-9]+:", literal(name));
            let listed = Program::Grep.with(["--quiet", "--extended-regexp", &entry, PLUGIN_LIST]);
            Fact::succeeds(name, listed, HELD, NOT_HELD)
        };
        let lock = |verb| self.with(["versionlock", verb, NO_REPOSITORIES, name]);
        Ok(hold_or_release(held, fact, lock("add"), lock("delete")))
    }

    fn listing(&self) -> Command {
        let list = self.with(["versionlock", "list", "--quiet"]);
        self.question(list.args(self.no_repositories()))
    }

    fn entries(&self, host: &dyn Host) -> Result<Vec<Entry>> {
        if !self.is_dnf5 {
            return Ok(plugin_entries(&host.text(PLUGIN_LIST).unwrap_or_default()));
        }
        let output = host.query(&self.listing())?;
        if !output.succeeded() {
            return Err(unreadable(output.program));
        }
        Ok(dnf5_entries(&output.stdout))
    }
}

fn held_by(entries: Vec<Entry>) -> HashSet<String> {
    entries
        .into_iter()
        .filter_map(|entry| entry.holds)
        .collect()
}

/// `dnf versionlock add` writes `name-epoch:version-release.*`.
fn plugin_entries(list: &str) -> Vec<Entry> {
    let held_name = |line: &str| {
        let (name, _epoch) = line.split_once(':')?.0.rsplit_once('-')?;
        (!line.starts_with(['#', '!'])).then(|| name.to_owned())
    };
    let entry = |line: &str| Entry {
        pattern: line.into(),
        holds: held_name(line),
    };
    list.lines().map(str::trim).map(entry).collect()
}

/// Each is a name and then its conditions, one on each line.
fn dnf5_entries(listing: &str) -> Vec<Entry> {
    let entry = |record: &str| {
        let mut lines = record
            .lines()
            .filter(|line| !line.is_empty() && !line.starts_with('#'));
        let name = lines.next().unwrap_or_default();
        let conditions: Vec<_> = lines.collect();
        let is_hold = matches!(conditions[..], [only] if only.starts_with("evr = "));
        Entry {
            pattern: name.into(),
            holds: (is_hold && !name.contains(['*', '?', '['])).then(|| name.into()),
        }
    };
    listing.split(DNF5_ENTRY).skip(1).map(entry).collect()
}

pub fn covers(pattern: &str, name: &str, version: &str) -> bool {
    spellings(name, version)
        .iter()
        .any(|spelling| matches_simple(pattern, spelling))
}

/// The ways in which a pattern may spell a package. It may be of any architecture.
fn spellings(name: &str, version: &str) -> Vec<String> {
    let version = text::prefix(version, 200);
    let (epoch, full) = version.split_once(':').unwrap_or(("0", version));
    let short = full.split('-').next().unwrap_or(full);
    let mut spellings = vec![name.to_owned(), format!("{name}-{short}")];
    for exact in [
        format!("{name}-{full}"),
        format!("{name}-{epoch}:{full}"),
        format!("{epoch}:{name}-{full}"),
    ] {
        spellings.extend(
            [".noarch", &format!(".{}", std::env::consts::ARCH), ""]
                .map(|end| format!("{exact}{end}")),
        );
    }
    spellings
}
