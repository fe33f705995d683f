//! systemd's own report on a unit.

use crate::{Host, Program, Result};

/// All of a unit's properties, at one moment.
#[derive(Clone)]
pub struct Unit(String);

impl Unit {
    pub fn show(host: &dyn Host, name: &str) -> Result<Self> {
        host.query(&Program::Systemctl.with(["show", "--", name]))?
            .text()
            .map(Self)
    }

    /// Empty if the unit has no such property.
    pub fn get(&self, property: &str) -> &str {
        self.all(property).next().unwrap_or_default()
    }

    /// For a property that has a line for each of its values.
    pub fn all<'u>(&'u self, property: &str) -> impl Iterator<Item = &'u str> {
        self.0
            .lines()
            .filter_map(move |line| line.strip_prefix(property)?.strip_prefix('='))
    }

    /// For a property that lists units or files. systemd quotes a name with a backslash as for a shell.
    pub fn names(&self, property: &str) -> impl Iterator<Item = String> {
        self.get(property)
            .split_whitespace()
            .map(|name| name.trim_matches('"').replace(r"\\", r"\"))
    }

    pub fn exists(&self) -> bool {
        self.get("LoadState") != "not-found"
    }

    pub fn is_active(&self) -> bool {
        ["active", "reloading"].contains(&self.get("ActiveState"))
    }

    /// Not merely short of active, as a service is between two attempts to start.
    pub fn is_stopped(&self) -> bool {
        ["inactive", "failed"].contains(&self.get("ActiveState"))
    }
}
