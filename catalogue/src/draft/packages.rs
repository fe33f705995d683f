//! Package steps, each simulated on top of the ones before it.

use std::collections::HashSet;

use super::Draft;
use crate::Tag;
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
        names.retain(|name| find(&earlier.moves, name).is_none_or(|change| change.to.is_some()));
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
        let so_far = combined(&self.packages.request, &step);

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
            for change in &mut step.moves {
                let name = change.name.split(':').next().unwrap_or_default();
                change.bytes = sizes.get(name).copied();
            }
        }

        self.weigh_packages(&step)?;
        self.uncertain |= !step.exact || !step.moves.is_empty();
        self.part.steps.push(Step::Packages(step));
        Ok(())
    }

    /// Tells the approver what `step` puts at risk, and refuses to remove what sysknife needs.
    fn weigh_packages(&mut self, step: &Packages) -> Result<()> {
        if !step.exact || step.moves.iter().any(|change| change.to.is_some()) {
            self.warn_of(
                Tag::RunsCode,
                "Packages bring scripts that run as root, and may start services.",
            );
        }
        if step.moves.iter().any(|change| change.to.is_none()) {
            self.warn("Removing a package stops its services, and whatever relies on them.");
        }
        for removed in step
            .moves
            .iter()
            .filter(|change| change.from.is_some() && change.to.is_none())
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
        if step.manager == Manager::Pacman && !step.exact && self.packages.request.upgrade.is_none()
        {
            self.note(
                "Arch Linux does not support installing from newer lists without package.upgrade.",
            );
        }
        Ok(())
    }

    /// Adds the step that keeps `name` at its version, or that lets it be upgraded again.
    pub fn hold_package(&mut self, manager: Manager, name: &str, held: bool) -> Result<()> {
        match manager {
            Manager::Apt => self.run(apt_get::hold_step(name, held)),
            Manager::Dnf => {
                let tool = dnf::Tool::of(self.host())?;
                let settings = self.file(dnf::PLUGIN_SETTINGS)?;
                if !tool.is_dnf5 && settings.is_some_and(|node| node.meta().is_none()) {
                    return Err(Refusal::unavailable(
                        "dnf holds packages through its versionlock plug-in, which this host lacks",
                        "start the plan with package.install of python3-dnf-plugin-versionlock",
                    ));
                }
                let step = tool.hold_step(self.host(), name, held)?;
                self.depends_on(tool.list_of_holds());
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
        for package in &step.files {
            if !self.inspector.has_kept(&package.file.path) {
                return Err(super::copy_gone(&package.name));
            }
        }
        self.packages(step.clone())?;
        let Some(Step::Packages(planned)) = self.part.steps.last() else {
            return Ok(());
        };
        let was_recorded = |change: &Move| {
            find(&step.moves, &change.name).is_some_and(|recorded| recorded.same_versions(change))
        };
        match planned.moves.iter().find(|change| !was_recorded(change)) {
            None => Ok(()),
            Some(extra) => Err(Refusal::changed(format!("the package {}", extra.name))),
        }
    }

    /// What is installed by the time this step runs, as far as the earlier steps show.
    pub(super) fn inventory_by_then(&self, manager: Manager) -> Result<Inventory> {
        Ok(manager
            .inventory(self.host())?
            .after(&self.packages.request.moves))
    }

    /// Whether `name` is installed, or merely has configuration left, by the time this step runs.
    pub fn has_package(&self, inventory: &Inventory, name: &str, or_leftovers: bool) -> bool {
        match find(&self.packages.request.moves, name) {
            Some(change) => change.to.is_some(),
            None => inventory.has(name, or_leftovers),
        }
    }
}

/// One request that does `earlier` and then `step`.
fn combined(earlier: &Packages, step: &Packages) -> Packages {
    let removed: HashSet<_> = step.remove.iter().map(String::as_str).collect();
    let added: HashSet<_> = step
        .install
        .iter()
        .map(|target| without_version(target))
        .collect();
    let mut total = earlier.clone();
    total
        .install
        .retain(|target| !removed.contains(without_version(target)));
    total.remove.retain(|name| !added.contains(name.as_str()));
    total.install.extend_from_slice(&step.install);
    total.remove.extend_from_slice(&step.remove);
    total.files.extend_from_slice(&step.files);
    total.purge |= step.purge;
    total.is_way_back = step.is_way_back;
    total.upgrade = total.upgrade.max(step.upgrade);
    total.manager = step.manager;
    total.exact = step.exact;
    total
}

/// `moves` are sorted by name.
fn find<'m>(moves: &'m [Move], name: &str) -> Option<&'m Move> {
    moves
        .binary_search_by(|change| change.name.as_str().cmp(name))
        .ok()
        .map(|index| &moves[index])
}

fn without_version(target: &str) -> &str {
    target.split('=').next().unwrap_or(target)
}

/// The moves that lead from the host after `earlier` to the host after `total`.
fn beyond(earlier: &[Move], total: &[Move]) -> Vec<Move> {
    let mut moves = Vec::new();
    for change in total {
        match find(earlier, &change.name) {
            None => moves.push(change.clone()),
            Some(first) if first.to != change.to => moves.push(Move {
                from: first.to.clone(),
                ..change.clone()
            }),
            Some(_) => {}
        }
    }
    // What the total no longer does is taken back.
    for change in earlier {
        if find(total, &change.name).is_none() {
            moves.push(Move {
                from: change.to.clone(),
                to: change.from.clone(),
                ..change.clone()
            });
        }
    }
    moves.sort_by(|one, other| one.name.cmp(&other.name));
    moves
}
