//! Grants to read folders. Each is a file in the state folder, which a worker writes and which ends by being deleted.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sysknife_base::Result;
use sysknife_protocol::{Receipt, TxnId};

use crate::clock;
use crate::store::{Folder, unusable};

#[derive(Serialize, Deserialize)]
pub struct Grant {
    pub txn: TxnId,
    /// Real paths.
    pub folders: Vec<String>,
    /// Whose it is, and how long it lasts. Like an approval, it is held to two clocks and ends with a reboot.
    pub receipt: Receipt,
    pub requester_confined: bool,
}

/// The folder of the grants.
pub struct Grants(Folder);

impl Grants {
    pub fn in_state_folder(state: &Path) -> Self {
        Self(Folder(state.join("grants")))
    }

    pub fn give(&self, name: &str, grant: &Grant) -> Result<()> {
        let made = DirBuilder::new()
            .mode(0o700)
            .recursive(true)
            .create(self.path());
        made.map_err(|error| unusable(self.path(), &error))?;
        self.0.save(name, grant)
    }

    pub fn end(&self, name: &str) -> Result<()> {
        match fs::remove_file(self.path().join(name)) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(unusable(self.path(), &error)),
            _ => Ok(()),
        }
    }

    /// Those that still last, each with its name. The others are deleted.
    pub fn current(&self) -> Vec<(String, Grant)> {
        let now = clock::now();
        let mut current = Vec::new();
        for entry in fs::read_dir(self.path())
            .into_iter()
            .flatten()
            .filter_map(io::Result::ok)
        {
            let name = entry.file_name().to_string_lossy().into_owned();
            match self.0.load::<Grant>(&name) {
                Ok(grant) if grant.receipt.is_fresh(&now) => current.push((name, grant)),
                Ok(_) => drop(self.end(&name)),
                Err(_) => {}
            }
        }
        current
    }

    fn path(&self) -> &PathBuf {
        &self.0.0
    }
}
