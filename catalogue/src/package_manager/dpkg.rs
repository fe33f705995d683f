//! dpkg's database of packages.

use std::collections::HashSet;

use super::unreadable;
use crate::{Host, Program, Result, text};

/// One package in dpkg's database.
pub struct Record {
    pub name: String,
    pub status: String,
    pub version: String,
    pub needs_unpacking: bool,
    /// Its `Provides` field, such as `awk, editor (= 2)`.
    provides: String,
}

impl Record {
    /// `native` is the host's own architecture.
    fn parse(line: &str, native: &str) -> Option<Self> {
        let [package, architecture, status, flag, version, provides] =
            line.split('\t').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        // A package that was hardly begun has no architecture yet.
        let is_foreign = ![native, "all", ""].contains(&architecture);
        Some(Self {
            name: if is_foreign {
                format!("{package}:{architecture}")
            } else {
                package.to_owned()
            },
            status: status.to_owned(),
            version: version.to_owned(),
            needs_unpacking: flag == "reinstreq",
            provides: provides.to_owned(),
        })
    }

    pub fn is_present(&self) -> bool {
        !["not-installed", "config-files"].contains(&&*self.status)
    }

    pub fn is_unfinished(&self) -> bool {
        self.needs_unpacking || self.is_present() && self.status != "installed"
    }

    /// The other names that it answers to.
    pub fn aliases(&self) -> HashSet<String> {
        let provided = self
            .provides
            .split(',')
            .filter_map(|item| item.split_whitespace().next());
        let mut aliases: HashSet<_> = provided.clone().map(str::to_owned).collect();
        if let Some((stem, architecture)) = self.name.split_once(':') {
            aliases.insert(stem.to_owned());
            aliases
                .extend(provided.map(|name| format!("{name}:{}", text::prefix(architecture, 64))));
        }
        aliases.remove(&self.name);
        aliases
    }
}

pub fn records(host: &dyn Host) -> Result<Vec<Record>> {
    let fields = [
        "Package",
        "Architecture",
        "db:Status-Status",
        "db:Status-Eflag",
        "Version",
        "Provides",
    ];
    let format = fields.map(|field| format!("${{{field}}}")).join(r"\t");
    let listing = host
        .query(&Program::DpkgQuery.with(["--show", &format!(r"--showformat={format}\n")]))?
        .text()?;
    let native = listing
        .lines()
        .find_map(|line| line.strip_prefix("dpkg\t")?.split('\t').next())
        .unwrap_or_default();
    listing
        .lines()
        .map(|line| Record::parse(line, native).ok_or_else(|| unreadable(Program::DpkgQuery)))
        .collect()
}

pub fn unfinished(host: &dyn Host) -> Result<Vec<Record>> {
    Ok(records(host)?
        .into_iter()
        .filter(Record::is_unfinished)
        .collect())
}
