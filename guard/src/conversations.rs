//! What the hook remembers from one of its starts to the next. Each note is a small file, named after its client and a
//! digest of what it is about.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};
use sysknife_base::Result;

use crate::{Folders, private};

/// A conversation that is taken up again after this long counts as a new one.
const KEPT_FOR: Duration = Duration::from_secs(90 * 24 * 60 * 60);

/// One conversation of one client.
pub struct Conversation {
    folder: PathBuf,
    stem: String,
}

/// A conversation's id as the journal, restore points and handoffs hold it, so that they match however long it is.
pub fn stored_session(id: &str) -> String {
    sysknife_base::text::clipped(id, 80)
}

impl Conversation {
    pub fn new(folders: &Folders, client: &str, id: &str) -> Self {
        Self {
            folder: folder_of(folders),
            stem: format!("{client}-{}", digest(id)),
        }
    }

    /// The folder in which it began. If it is new, that is `now`.
    pub fn first_folder(&self, now: &str) -> Result<String> {
        if let Ok(first) = fs::read_to_string(self.folder.join(&self.stem))
            && first.starts_with('/')
        {
            return Ok(first);
        }
        self.forget_old_notes();
        self.write(&self.stem, now)?;
        Ok(now.into())
    }

    /// For a client that names a call's server before the call, but not with its result.
    pub fn note_server(&self, call: &str, server: &str) -> Result<()> {
        self.write(&self.name_for(call), server)
    }

    pub fn take_server(&self, call: &str) -> Option<String> {
        let path = self.folder.join(self.name_for(call));
        let server = fs::read_to_string(&path).ok()?;
        let _ = fs::remove_file(path);
        Some(server)
    }

    fn name_for(&self, call: &str) -> String {
        format!("{}-{}", self.stem, digest(call))
    }

    /// It is not synced, since that would slow the hook down, and a power cut ends the conversation's client too.
    fn write(&self, name: &str, text: &str) -> Result<()> {
        private::make_folder(&self.folder)
            .and_then(|()| fs::write(self.folder.join(name), text))
            .map_err(|error| private::unusable(&self.folder, error))
    }

    fn forget_old_notes(&self) {
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let age = written(&entry).and_then(|time| time.elapsed().ok());
            if age.is_some_and(|age| age > KEPT_FOR) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}

/// When the hook last saw `client` begin a conversation.
pub fn last_begun(folders: &Folders, client: &str) -> Option<SystemTime> {
    let start = format!("{client}-");
    let entries = fs::read_dir(folder_of(folders)).ok()?.flatten();
    entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(&start))
        .filter_map(|entry| written(&entry))
        .max()
}

fn folder_of(folders: &Folders) -> PathBuf {
    folders.state.join("conversations")
}

fn written(entry: &fs::DirEntry) -> Option<SystemTime> {
    entry.metadata().ok()?.modified().ok()
}

fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}
