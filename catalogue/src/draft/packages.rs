//! Package steps, each simulated on top of the ones before it.

use std::collections::HashSet;

use super::Draft;
use crate::package_manager::{self, Inventory, Manager, apt_get, dnf, pacman};
use crate::step::{Move, Packages};
use crate::{Code, Refusal, Result, Step};

#[derive(Default)]
pub(super) struct SoFar {
    /// All package steps as one request, because a package manager can only simulate from the present.
    request: Packages,
    /// An earlier step changes what the manager goes by, such as its lists, so a simulation is only an estimate.
    estimated: bool,
    /// The manager has been found in working order, or an earlier step repairs it.
    intact: bool,
}

impl Draft<'_> {
    /// The host's package manager, if it is fit to make changes.
    pub fn package_manager(&mut self) -> Result<Manager> {
        let manager = Manager::of(self.host())?;
        if !self.packages.intact {
            manager.require_intact(self.host())?;
            self.packages.intact = true;
        }
        Ok(manager)
    }

    /// Declares that this action changes what the package manager would choose.
    pub fn unsettle_packages(&mut self) {
        self.packages.estimated = true;
    }

    /// Declares that this action finishes an interrupted run.
    pub fn packages_repaired(&mut self) {
        self.packages.intact = true;
        self.packages.estimated = true;
        self.uncertain = true;
    }

    /// What nothing needs any more, by the time this step runs.
    pub fn unneeded_packages(&mut self) -> Result<Vec<String>> {
        let manager = self.package_manager()?;
        let earlier = &self.packages.request;
        let mut names = manager.unneeded(self.host(), earlier)?;
        names.retain(|name| find(&earlier.moves, name).is_none_or(|one| one.to.is_some()));
        Ok(names)
    }

    /// Adds `step` with its `manager` and `moves` filled in.
    pub fn packages(&mut self, mut step: Packages) -> Result<()> {
        let manager = self.package_manager()?;
        if !step.adds() && step.remove.is_empty() {
            return Ok(());
        }
        step.manager = manager;
        step.exact = !self.packages.estimated || !step.adds();
        let mut so_far = self.packages.request.clone();
        let removed: HashSet<_> = step.remove.iter().map(String::as_str).collect();
        let added: HashSet<_> = step
            .install
            .iter()
            .map(|target| without_version(target))
            .collect();
        so_far
            .install
            .retain(|target| !removed.contains(without_version(target)));
        so_far.remove.retain(|name| !added.contains(name.as_str()));
        so_far.install.extend(step.install.clone());
        so_far.remove.extend(step.remove.clone());
        so_far.purge |= step.purge;
        so_far.upgrade = so_far.upgrade.max(step.upgrade);
        so_far.manager = manager;
        so_far.exact = step.exact;

        match manager.simulate(self.host(), &so_far) {
            Ok(total) => {
                step.moves = beyond(&self.packages.request.moves, &total);
                self.packages.request = Packages {
                    moves: total,
                    ..so_far
                };
            }
            // The fresh lists may know what the present ones do not.
            Err(refusal) if !step.exact && refusal.code == Code::Invalid => step.moves.clear(),
            Err(refusal) => return Err(refusal),
        }
        if !step.moves.is_empty() {
            let sizes = manager.sizes(self.host(), &step.moves)?;
            for one in &mut step.moves {
                one.bytes = one
                    .name
                    .split(':')
                    .next()
                    .and_then(|name| sizes.get(name))
                    .copied();
            }
        }

        if !step.exact || step.moves.iter().any(|one| one.to.is_some()) {
            self.warn("Packages bring scripts that run as root, and may start services.");
        }
        if step.moves.iter().any(|one| one.to.is_none()) {
            self.warn("Removing a package stops its services, and whatever relies on them.");
        }
        for removed in step
            .moves
            .iter()
            .filter(|one| one.from.is_some() && one.to.is_none())
        {
            package_manager::refuse_removing(&removed.name)?;
            if package_manager::carries_access(&removed.name) {
                self.cuts_access();
                self.note(format!(
                    "Reverting installs {} again, which may need a working network.",
                    removed.name
                ));
            }
        }
        if manager == Manager::Pacman && !step.exact && self.packages.request.upgrade.is_none() {
            self.note(
                "Arch Linux does not support installing from newer lists without package.upgrade.",
            );
        }
        self.uncertain |= !step.exact || !step.moves.is_empty();
        self.part.steps.push(Step::Packages(step));
        Ok(())
    }

    /// Adds the step that keeps `name` at its version, or that lets it be upgraded again.
    pub fn hold_package(&mut self, manager: Manager, name: &str, held: bool) -> Result<()> {
        match manager {
            Manager::Apt => self.run(apt_get::hold_step(name, held)),
            Manager::Dnf => {
                let settings = self.file(dnf::VERSIONLOCK_SETTINGS)?;
                if settings.is_some_and(|node| node.meta().is_none()) {
                    return Err(Refusal::unavailable(
                        "dnf holds packages through its versionlock plug-in, which this host lacks",
                        "start the plan with package.install of python3-dnf-plugin-versionlock",
                    ));
                }
                let step = dnf::hold_step(self.host(), name, held)?;
                self.depends_on(dnf::HOLDS);
                self.run(step)
            }
            Manager::Pacman => {
                let path = pacman::CONFIGURATION;
                let Some(text) = pacman::with_hold(&self.text(path)?, name, held) else {
                    return Err(Refusal::invalid(
                        format!("{path} has no [options] section"),
                        "add one with file.write",
                    ));
                };
                self.write_setting(path, &text)
            }
        }
    }

    pub(super) fn replay_packages(&mut self, step: &Packages) -> Result<()> {
        self.packages(step.clone())?;
        let Some(Step::Packages(planned)) = self.part.steps.last() else {
            return Ok(());
        };
        let was_recorded = |one: &Move| {
            find(&step.moves, &one.name).is_some_and(|recorded| recorded.same_versions(one))
        };
        match planned.moves.iter().find(|one| !was_recorded(one)) {
            None => Ok(()),
            Some(extra) => Err(Refusal::changed(format!("the package {}", extra.name))),
        }
    }

    /// Whether `name` is installed, or merely has configuration left, by the time this step runs.
    pub fn has_package(&self, inventory: &Inventory, name: &str, or_leftovers: bool) -> bool {
        match find(&self.packages.request.moves, name) {
            Some(one) => one.to.is_some(),
            None => inventory.has(name, or_leftovers),
        }
    }
}

/// `moves` are sorted by name.
fn find<'m>(moves: &'m [Move], name: &str) -> Option<&'m Move> {
    moves
        .binary_search_by(|one| one.name.as_str().cmp(name))
        .ok()
        .map(|index| &moves[index])
}

fn without_version(target: &str) -> &str {
    target.split('=').next().unwrap_or(target)
}

/// The moves that lead from the host after `earlier` to the host after `total`.
fn beyond(earlier: &[Move], total: &[Move]) -> Vec<Move> {
    let further = total
        .iter()
        .filter_map(|one| match find(earlier, &one.name) {
            None => Some(one.clone()),
            Some(first) => (first.to != one.to).then(|| Move {
                from: first.to.clone(),
                ..one.clone()
            }),
        });
    let dropped = earlier
        .iter()
        .filter(|one| find(total, &one.name).is_none());
    let taken_back = dropped.map(|one| Move {
        from: one.to.clone(),
        to: one.from.clone(),
        ..one.clone()
    });
    let mut moves: Vec<_> = further.chain(taken_back).collect();
    moves.sort_by(|one, other| one.name.cmp(&other.name));
    moves
}
