//! What is installed, and the way from one such record back to another.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::Manager;
use crate::step::{Move, Packages};

/// The package manager's record of the host at one moment.
#[derive(Clone, Default)]
pub struct Inventory {
    /// Versions, by the name that the manager uses: with an architecture only if that is foreign.
    pub installed: BTreeMap<String, String>,
    /// Removed, but with their configuration still on disk.
    pub leftovers: HashSet<String>,
    /// Installed only for the sake of others.
    pub automatic: HashSet<String>,
}

impl Inventory {
    /// Whether `name` is installed, or merely has configuration left.
    pub fn has(&self, name: &str, or_leftovers: bool) -> bool {
        self.installed.contains_key(name) || or_leftovers && self.leftovers.contains(name)
    }

    pub fn no_longer_automatic(&self, now: &Self) -> Vec<String> {
        self.automatic
            .difference(&now.automatic)
            .filter(|name| now.installed.contains_key(*name))
            .cloned()
            .collect()
    }

    /// As it will be if all of `moves` are made.
    pub fn after(&self, moves: &[Move]) -> Self {
        let mut after = self.clone();
        for change in moves {
            match &change.to {
                Some(version) => after.installed.insert(change.name.clone(), version.clone()),
                None => after.installed.remove(&change.name),
            };
        }
        after
    }

    /// Whether the manager's records show `change` as made. With `purge`, a removal must leave no configuration.
    pub fn shows(&self, change: &Move, purge: bool) -> bool {
        let installed = self.installed.get(&change.name);
        match &change.to {
            Some(version) => installed == Some(version),
            // dnf keeps several kernels, and removes only the oldest.
            None if installed.is_some() => installed != change.from.as_ref(),
            None => !purge || !self.leftovers.contains(&change.name),
        }
    }

    /// The step that leads from `now` back to this inventory; None if they agree.
    pub fn way_back(&self, now: &Self, manager: Manager) -> Option<Packages> {
        let mut step = Packages {
            manager,
            exact: true,
            is_way_back: true,
            ..Packages::default()
        };
        let names: BTreeSet<_> = self.installed.keys().chain(now.installed.keys()).collect();
        for name in names {
            let from = now.installed.get(name).cloned();
            let to = self.installed.get(name).cloned();
            match &to {
                _ if from == to => continue,
                Some(version) => step.install.push(format!("{name}={version}")),
                None => step.remove.push(name.clone()),
            }
            if to.is_some() && self.automatic.contains(name) {
                step.automatic.push(name.clone());
            }
            step.moves.push(Move {
                name: name.clone(),
                from,
                to,
                bytes: None,
            });
        }
        // Configuration that was there before the plan is not the plan's to delete.
        let had_configuration = step.remove.iter().any(|name| self.leftovers.contains(name));
        step.purge = manager == Manager::Apt && !step.remove.is_empty() && !had_configuration;
        (!step.moves.is_empty()).then_some(step)
    }
}
