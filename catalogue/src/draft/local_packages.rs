//! Packages that come from files.
//!
//! The package manager runs as root, so it sees no such file before the approval. The preview goes by the file's header,
//! and what the file needs from the repositories is an estimate.

use super::Draft;
use crate::package_manager::local::Header;
use crate::package_manager::{self, Manager};
use crate::step::{LocalPackage, Move, Packages};
use crate::text::word;
use crate::{Code, Pinned, Refusal, Result, Step, Tag};

impl Draft<'_> {
    /// Adds the step that installs the package files at `paths`, with what they need.
    pub(crate) fn install_files(&mut self, paths: &[&str]) -> Result<()> {
        let manager = self.package_manager()?;
        let inventory = self.inventory_by_then(manager)?;
        let mut step = Packages {
            manager,
            ..Packages::default()
        };
        let mut names = Vec::new();
        let mut needs = Vec::new();
        for path in paths {
            let (file, header) = self.read_package(manager, path)?;
            package_manager::refuse_own(&header.name)?;
            if names.contains(&header.name) {
                return Err(Refusal::invalid(
                    format!("two of the files hold {}", header.name),
                    "name one file for each package",
                ));
            }
            names.push(header.name.clone());
            let from = inventory.installed.get(&header.name).cloned();
            if from.as_ref() == Some(&header.version) {
                continue;
            }
            step.moves.push(Move {
                name: header.name.clone(),
                from,
                to: Some(header.version.clone()),
                bytes: header.bytes,
            });
            step.files.push(LocalPackage {
                name: header.name,
                version: header.version,
                file,
                is_kept: false,
            });
            needs.extend(header.needs);
        }
        if step.files.is_empty() {
            return Ok(());
        }
        let held = manager.held(self.host())?;
        if let Some(package) = step
            .files
            .iter()
            .find(|package| held.contains(&package.name))
            && self.is_idle()
        {
            return Err(Refusal::invalid(
                format!("{} is held", package.name),
                "release it with package.unhold in an earlier step",
            ));
        }
        needs.retain(|choices| {
            !choices
                .iter()
                .any(|name| names.contains(name) || inventory.has(name, false))
        });
        step.moves.extend(self.estimate_needs(manager, &needs)?);
        self.warn_of(
            Tag::RunsCode,
            "A package runs its scripts as root, and no repository vouches for a file. \
             Compare the SHA-256 with its vendor's.",
        );
        self.unsettle_packages();
        self.uncertain = true;
        self.part.steps.push(Step::Packages(step));
        Ok(())
    }

    fn read_package(&mut self, manager: Manager, path: &str) -> Result<(Pinned, Header)> {
        let (file, report) = self
            .pin(path, Some(&manager.header_reader()))
            .or_else(|refusal| {
                let (file, _) = self.pin(path, None)?;
                require_package(manager, &file)?;
                Err(Refusal {
                    hint: "the file may be damaged or incomplete; download it again".into(),
                    ..refusal.within(word(path))
                })
            })?;
        require_package(manager, &file)?;
        let header = manager.header(self.host(), &report);
        Ok((file, header.map_err(|refusal| refusal.within(word(path)))?))
    }

    /// What the repositories would add to meet `needs`.
    fn estimate_needs(&mut self, manager: Manager, needs: &[Vec<String>]) -> Result<Vec<Move>> {
        if needs.is_empty() {
            return Ok(Vec::new());
        }
        let host = self.host();
        let provided = manager.providers(host, &needs.concat())?;
        let unmet = needs
            .iter()
            .filter(|choices| !choices.iter().any(|name| provided.contains_key(name)));
        let request = Packages {
            manager,
            install: unmet.map(|choices| choices[0].clone()).collect(),
            ..Packages::default()
        };
        if !request.adds() {
            return Ok(Vec::new());
        }
        let mut moves = match manager.simulate(host, &request) {
            Ok(moves) => moves,
            // Another choice, or lists that an earlier step fetches, may still do.
            Err(refusal) if refusal.code == Code::Invalid => {
                let names = request.install.join(", ");
                self.note(format!(
                    "It needs {names}, and may fail: by the present lists, {}.",
                    refusal.error
                ));
                return Ok(Vec::new());
            }
            Err(refusal) => return Err(refusal),
        };
        let sizes = manager.sizes(host, &moves)?;
        for change in &mut moves {
            change.bytes = sizes.get(&change.name).copied();
        }
        Ok(moves)
    }
}

fn require_package(manager: Manager, file: &Pinned) -> Result<()> {
    if manager.installs(file.file_type) {
        return Ok(());
    }
    Err(Refusal::invalid(
        format!(
            "{} is {}, which {manager} cannot install",
            word(&file.path),
            file.file_type
        ),
        format!(
            "download the {} file for this distribution",
            manager.file_ending()
        ),
    ))
}
