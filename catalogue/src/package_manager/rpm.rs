//! rpm's database of packages, and the names by which they are told apart.

use std::collections::{BTreeMap, HashSet};

use super::{lines, rows, unreadable};
use crate::{Host, Program, Result};

/// Gives each package a name of its own, though rpm lets several share one.
pub struct Naming {
    /// Those, such as kernels, of which a new version goes in beside the old ones.
    pub side_by_side: HashSet<String>,
}

impl Naming {
    pub fn of(host: &dyn Host) -> Result<Self> {
        let providers = Program::Rpm
            .with(["--query", "--queryformat=%{NAME}\\n", "--whatprovides"])
            .args([
                "kernel",
                "installonlypkg(kernel)",
                "installonlypkg(kernel-module)",
                "installonlypkg(vm)",
            ]);
        Ok(Self {
            side_by_side: lines(&host.query(&providers)?.stdout).into_iter().collect(),
        })
    }

    pub fn name(&self, name: &str, architecture: &str, version: &str) -> String {
        match name {
            _ if self.side_by_side.contains(name) => format!("{name}-{version}"),
            _ if architecture == "i686" && cfg!(target_arch = "x86_64") => format!("{name}.i686"),
            _ => name.to_owned(),
        }
    }

    pub fn installed(&self, host: &dyn Host) -> Result<BTreeMap<String, String>> {
        let all = Program::Rpm.with([
            "--query",
            "--all",
            "--queryformat=%{NAME} %{ARCH} %{EVR}\\n",
        ]);
        Ok(self.versions(&host.query(&all)?.text()?))
    }

    /// By name, from rows that read `name architecture version`.
    pub fn versions(&self, listing: &str) -> BTreeMap<String, String> {
        // rpm keeps trusted keys as if they were packages.
        let packages = rows(listing).filter(|[name, _, _]| *name != "gpg-pubkey");
        let entry = |[name, architecture, version]: [&str; 3]| {
            let version = version.trim_start_matches("0:");
            (self.name(name, architecture, version), version.to_owned())
        };
        packages.map(entry).collect()
    }
}

/// It does so from version 6 on.
pub fn names_keys_by_fingerprint(host: &dyn Host) -> Result<bool> {
    let report = host.query(&Program::Rpm.with(["--version"]))?.text()?;
    let major = report
        .strip_prefix("RPM version ")
        .and_then(|version| version.split('.').next()?.parse::<u32>().ok());
    Ok(major.ok_or_else(|| unreadable(Program::Rpm))? >= 6)
}
