//! The worker's own copies of package files.
//!
//! No repository offers a version that came from a file. So the copy stays in its transaction's folder, where the undo of
//! a later upgrade finds it for as long as copies for undo are kept.

use std::fs;
use std::path::PathBuf;

use sysknife_base::{Refusal, Result};
use sysknife_catalogue::package_manager::{Inventory, Manager};
use sysknife_catalogue::step::{LocalPackage, Move, Packages};

use super::Worker;
use crate::host::{pinned, tree};
use crate::store;

impl Worker<'_> {
    /// `step` with a copy in the place of each of the requester's files.
    pub(super) fn with_own_copies(&self, step: &Packages) -> Result<Packages> {
        let mut step = step.clone();
        let ending = step.manager.file_ending().trim_start_matches('.');
        for package in step.files.iter_mut().filter(|package| !package.is_kept) {
            let copy = self.keep_copy(&package.file, ending);
            package.file = copy.map_err(|error| tree::error(&package.file.path, error))?;
            package.is_kept = true;
        }
        Ok(step)
    }

    /// Lets later runs find the files that `step` has installed. Failing that only costs them a way back.
    pub(super) fn offer_for_undo(&self, step: &Packages) {
        for package in step.files.iter().filter(|_| !step.exact) {
            let name = file_name(step.manager, &package.name, &package.version);
            let _ = fs::rename(&package.file.path, self.step_log.folder.path(&name));
        }
    }

    /// The step from `now` back to `before`, with the files that earlier runs installed those versions from.
    pub(super) fn way_back(
        &self,
        before: &Inventory,
        now: &Inventory,
        manager: Manager,
    ) -> Option<Packages> {
        let mut step = before.way_back(now, manager)?;
        for Move { name, to, .. } in &step.moves {
            if let Some(version) = to
                && let Some(package) = self.installed_from(manager, name, version)
            {
                step.install
                    .retain(|target| *target != format!("{name}={version}"));
                step.files.push(package);
            }
        }
        Some(step)
    }

    fn installed_from(&self, manager: Manager, name: &str, version: &str) -> Option<LocalPackage> {
        let own_folder = fs::canonicalize(&self.step_log.folder.0).ok()?;
        let file_name = file_name(manager, name, version);
        let folders = own_folder.parent()?.read_dir().ok()?.flatten();
        let modified = |path: PathBuf| Some((path.metadata().ok()?.modified().ok()?, path));
        let (_, latest) = folders
            .filter_map(|folder| modified(folder.path().join(&file_name)))
            .max()?;
        // The older transaction's folder is emptied first.
        let kept = own_folder.join(&file_name);
        if !kept.exists() {
            fs::hard_link(latest, &kept).ok()?;
        }
        let path = kept.to_str()?;
        Some(LocalPackage {
            name: name.into(),
            version: version.into(),
            file: pinned::pin(path, &pinned::open(path).ok()?).ok()?,
            is_kept: true,
        })
    }
}

/// Fails unless `inventory` has each file's package at the version that the preview showed.
pub(super) fn require_versions(step: &Packages, inventory: &Inventory) -> Result<()> {
    for LocalPackage { name, version, .. } in &step.files {
        if inventory.installed.get(name) != Some(version) {
            return Err(Refusal::invalid(
                format!(
                    "{} does not install {name} {version} from its file",
                    step.manager
                ),
                "see with package.list whether it is held or excluded",
            ));
        }
    }
    Ok(())
}

/// A version may have characters that a package manager would not take in a path.
fn file_name(manager: Manager, name: &str, version: &str) -> String {
    let digest = store::digest(format!("{name} {version}").as_bytes());
    format!("package-{digest}{}", manager.file_ending())
}
