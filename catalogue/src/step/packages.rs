//! One run of the package manager.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Pinned;
use crate::text::{size, word};

/// Installs, upgrades and removes packages in one run of the package manager.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Packages {
    pub manager: Manager,
    pub upgrade: Option<Upgrade>,
    /// Names, or `name=version`.
    pub install: Vec<String>,
    pub remove: Vec<String>,
    /// Also delete the configuration and data of what is removed.
    pub purge: bool,
    /// Packages to mark as installed only for the sake of others.
    pub automatic: Vec<String>,
    /// Everything that the package manager said it would do, by name.
    pub moves: Vec<Move>,
    /// If true, the step fails rather than do anything but `moves`. False after a refresh, when they are an estimate.
    pub exact: bool,
    /// It takes back what another step did, and so may remove an essential package that the host did without before.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_way_back: bool,
    /// Packages to install from files. The package manager is given only copies that the worker has made.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<LocalPackage>,
}

/// A package in a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LocalPackage {
    /// As the package manager's records spell it.
    pub name: String,
    pub version: String,
    pub file: Pinned,
    /// `file` is a copy that a worker has made, and not the requester's.
    pub is_kept: bool,
}

/// One package that comes, goes or changes its version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    pub name: String,
    /// Versions; None is "not installed".
    pub from: Option<String>,
    pub to: Option<String>,
    /// Size on disk.
    pub bytes: Option<u64>,
}

impl Packages {
    pub fn has_effect(&self) -> bool {
        !self.exact || !self.moves.is_empty()
    }

    pub fn adds(&self) -> bool {
        self.upgrade.is_some() || !self.install.is_empty() || !self.files.is_empty()
    }

    /// The paths of the files that the package manager may be given.
    pub(crate) fn kept_files(&self) -> impl Iterator<Item = &String> {
        let kept = self.files.iter().filter(|package| package.is_kept);
        kept.map(|package| &package.file.path)
    }

    /// What may remain once the package manager has begun on `moves`, whatever is reversed afterwards.
    pub fn leaves(&self, moves: &[Move]) -> String {
        const MAX_NAMED: usize = 8;
        let mut names = moves
            .iter()
            .take(MAX_NAMED)
            .map(|change| &*change.name)
            .collect::<Vec<_>>()
            .join(", ");
        if moves.len() > MAX_NAMED {
            names += &format!(" and {} more", moves.len() - MAX_NAMED);
        }
        let purged = if self.purge {
            "; purged configuration and data are gone for good"
        } else {
            ""
        };
        format!(
            "{} was started on {names}, and what package scripts did may remain, such as accounts, files, and services \
             that they started or stopped{purged}",
            self.manager
        )
    }

    /// Whether it names exact versions, as only an undo does.
    pub(crate) fn pins_versions(&self) -> bool {
        self.install.iter().any(|name| name.contains('=')) || self.exact && !self.files.is_empty()
    }

    /// What was only estimated may add packages, but never take one away, unless that is how dnf and pacman upgrade.
    pub(crate) fn may_remove(&self) -> bool {
        self.exact
            || !self.remove.is_empty()
            || self.manager != Manager::Apt && self.upgrade.is_some()
    }

    /// Whether the approver agreed to `now`, which is what the package manager would do when the step's turn comes.
    pub fn allows(&self, now: &Move) -> bool {
        if self.exact {
            self.moves.iter().any(|shown| shown.same_versions(now))
        } else {
            now.to.is_some() || self.may_remove()
        }
    }

    /// The upgrade, the installation and the removal, as far as there are any.
    pub(crate) fn one_verb_each(&self) -> Vec<Self> {
        let empty = Self {
            manager: self.manager,
            exact: self.exact,
            ..Self::default()
        };
        let stages = [
            Self {
                upgrade: self.upgrade,
                ..empty.clone()
            },
            Self {
                install: self.install.clone(),
                files: self.files.clone(),
                ..empty.clone()
            },
            Self {
                remove: self.remove.clone(),
                purge: self.purge,
                ..empty
            },
        ];
        stages
            .into_iter()
            .filter(|stage| stage.adds() || !stage.remove.is_empty())
            .collect()
    }

    /// Lines for the preview.
    pub(crate) fn describe(&self) -> Vec<String> {
        let mut lines: Vec<String> = Vec::new();
        for LocalPackage { file, is_kept, .. } in &self.files {
            let origin = if *is_kept {
                "the copy that was kept".into()
            } else {
                word(&file.path)
            };
            lines.push(format!("From {origin}: {file}"));
        }
        if !self.exact && !self.files.is_empty() {
            lines.push("What is needed besides comes from the repositories, and nothing is removed. Expected:".into());
        } else if !self.exact {
            let what = match self.upgrade {
                Some(Upgrade::All) => "all updates".into(),
                Some(Upgrade::Security) => "the security updates".into(),
                None => self.install.join(", "),
            };
            let removed = if self.may_remove() {
                "only old kernels and what they replace"
            } else {
                "nothing"
            };
            lines.push(format!(
                "Install {what} and what they need, removing {removed}."
            ));
            lines.push(match self.moves.len() {
                0 => "Versions and sizes are not known until the earlier steps have run.".into(),
                _ => "The earlier steps decide the versions. Going by the present lists:".into(),
            });
        }
        for change in &self.moves {
            let size = change.bytes.map_or("size unknown".into(), size);
            lines.push(match (&change.from, &change.to) {
                (None, Some(to)) => format!("Install {} {to} ({size})", change.name),
                (Some(from), Some(to)) => format!("Replace {} {from} → {to} ({size})", change.name),
                (Some(from), None) => format!("Remove {} {from} ({size})", change.name),
                (None, None) => format!("Delete what is left of {}", change.name),
            });
        }
        if self.purge {
            lines.push(
                "! Cannot be fully undone: the configuration, logs and data of removed packages are deleted.".into(),
            );
        }
        if self.moves.iter().any(|change| change.from.is_some())
            || !self.exact && self.upgrade.is_some()
        {
            let source = if self.manager == Manager::Pacman {
                "pacman's cache or the"
            } else {
                "the"
            };
            let kept = if self.files.is_empty() {
                ""
            } else {
                ", or sysknife keeps the files that it installed them from"
            };
            lines.push(format!(
                "! Can be undone only while {source} repositories still offer the present versions{kept}."
            ));
        }
        lines
    }
}

impl Move {
    /// The version that comes, or else the one that goes.
    pub(crate) fn version(&self) -> Option<&str> {
        self.to.as_deref().or(self.from.as_deref())
    }

    pub fn same_versions(&self, other: &Self) -> bool {
        (&self.name, &self.from, &self.to) == (&other.name, &other.from, &other.to)
    }
}

/// A package manager. [`crate::package_manager`] knows how to ask and run each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Manager {
    #[default]
    Apt,
    Dnf,
    Pacman,
}

/// Which updates to apply. The later includes the earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Upgrade {
    Security,
    All,
}

impl fmt::Display for Manager {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Apt => "apt",
            Self::Dnf => "dnf",
            Self::Pacman => "pacman",
        })
    }
}
