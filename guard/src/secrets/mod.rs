//! The secrets in a project's protected files, recognised by value wherever they are printed.
//!
//! | Module | Job |
//! |---|---|
//! | `inventory` | which files are protected, and whether any has changed |
//! | `entries`, `dotenv` | the names and values in one file |
//! | `selection` | which of those values are secrets |
//! | `index`, `decoding` | their keyed fingerprints, and finding them in a text |
//! | `masking` | replacing them in a JSON message |
//! | `summary` | what an agent may know of a `.env` file |

mod decoding;
mod dotenv;
mod entries;
mod index;
mod inventory;
mod masking;
mod selection;
mod stamp;
pub(crate) mod summary;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use sysknife_base::Result;

pub(crate) use self::index::{Index, Source};
use self::inventory::{Inventory, Project, Thoroughness};
pub(crate) use self::masking::mask_json;
use crate::{Guard, waiting};

/// A proxy may serve thousands of calls a second, so it looks at the deeper folders only this often.
const BETWEEN_FULL_CHECKS: Duration = Duration::from_secs(1);

/// What this process has learnt. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct Learnt(Arc<Mutex<Option<Snapshot>>>);

#[derive(Clone)]
struct Snapshot {
    inventory: Arc<Inventory>,
    index: Arc<Index>,
    fully_checked: Instant,
}

impl Learnt {
    fn slot(&self) -> MutexGuard<'_, Option<Snapshot>> {
        self.0.lock().expect("a panic ends the process")
    }

    /// None if there is nothing yet, or if the project has changed.
    fn current(&self, root: &Path) -> Option<Arc<Index>> {
        let mut slot = self.slot();
        let snapshot = slot.as_mut()?;
        let thoroughness = if snapshot.fully_checked.elapsed() < BETWEEN_FULL_CHECKS {
            Thoroughness::Quick
        } else {
            Thoroughness::Full
        };
        if !snapshot.inventory.is_current(root, thoroughness) {
            return None;
        }
        if thoroughness == Thoroughness::Full {
            snapshot.fully_checked = Instant::now();
        }
        Some(Arc::clone(&snapshot.index))
    }
}

impl Guard {
    /// The fingerprints of the secrets that the project's protected files hold now, or have lately held.
    pub(crate) fn project_secrets(&self) -> Result<Arc<Index>> {
        let root = self.secrets_root();
        if let Some(index) = self.learnt.current(root) {
            return Ok(index);
        }
        waiting::require_may_wait()?;
        let project = Project {
            root,
            // Home and the system's folders are no project, and too large to search.
            is_searched: self.project.is_some(),
            patterns: &self.policy.protected_paths,
            is_protected: &|path| self.is_secret(path),
        };
        let inventory = Inventory::up_to_date(&project, &self.folders.state.join("learnt"));
        let index = Arc::new(inventory.index());
        *self.learnt.slot() = Some(Snapshot {
            inventory: Arc::new(inventory),
            index: Arc::clone(&index),
            fully_checked: Instant::now(),
        });
        Ok(index)
    }

    /// Reads a secret from its file again, since only its fingerprints are kept.
    pub(crate) fn values_of(&self, source: &Source) -> Vec<String> {
        let path = self.secrets_root().join(&source.file);
        let mut values = Vec::new();
        for entry in entries::in_file(&path) {
            if entry.label() == source.name {
                values.extend(selection::secrets_in(&entry));
            }
        }
        values
    }

    pub(crate) fn secrets_root(&self) -> &Path {
        Path::new(self.project.as_ref().unwrap_or(&self.cwd))
    }
}
