//! The policy's `[run]`: what a command may reach under `sysknife run`, besides its project.

use serde::Deserialize;

/// Every entry loosens the policy.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Run {
    pub hosts: Vec<String>,
    pub read: Vec<String>,
    pub write: Vec<String>,
    /// Of the host's loopback.
    pub ports: Vec<u16>,
    /// Names of variables, which may have wildcards.
    pub environment: Vec<String>,
}

impl Run {
    pub(super) fn overlay(&mut self, other: Self) {
        self.hosts.extend(other.hosts);
        self.read.extend(other.read);
        self.write.extend(other.write);
        self.ports.extend(other.ports);
        self.environment.extend(other.environment);
    }

    /// The grants that `floor` does not have.
    pub(super) fn loosenings(&self, floor: &Self) -> Vec<String> {
        let mut added = added("hosts", &self.hosts, &floor.hosts);
        added.extend(self::added("read", &self.read, &floor.read));
        added.extend(self::added("write", &self.write, &floor.write));
        added.extend(self::added("ports", &self.ports, &floor.ports));
        added.extend(self::added(
            "environment",
            &self.environment,
            &floor.environment,
        ));
        added
    }
}

fn added<T: PartialEq + std::fmt::Debug>(key: &str, entries: &[T], floor: &[T]) -> Vec<String> {
    let added = entries.iter().filter(|entry| !floor.contains(entry));
    added
        .map(|entry| format!("run.{key} = [{entry:?}]"))
        .collect()
}
