//! The content of files and folders, each in a file that is named by its SHA-256.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::store::make_private_folder;
use crate::tree::{Digest, Entry};

const BLOCK_BYTES: u64 = 4096;

pub struct Objects {
    folder: PathBuf,
}

/// The room that so many bytes take on a disk.
pub fn on_disk(bytes: u64) -> u64 {
    bytes.next_multiple_of(BLOCK_BYTES)
}

impl Objects {
    pub fn within(project_store: &Path) -> Self {
        Self {
            folder: project_store.join("objects"),
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn path(&self, digest: Digest) -> PathBuf {
        let name = hex::encode(digest.0);
        self.folder.join(&name[..2]).join(&name[2..])
    }

    /// What a kill has left half written is too short, and so does not count.
    pub fn has(&self, digest: Digest, size: usize) -> bool {
        fs::metadata(self.path(digest)).is_ok_and(|found| found.len() == size as u64)
    }

    /// It does not truncate, since another thread may be writing the same bytes.
    pub fn write(&self, digest: Digest, bytes: &[u8]) -> io::Result<()> {
        let path = self.path(digest);
        let mut options = File::options();
        options.write(true).create(true).truncate(false).mode(0o600);
        let mut file = match options.open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                make_private_folder(path.parent().expect("it is in a folder"))?;
                options.open(&path)?
            }
            opened => opened?,
        };
        file.write_all(bytes).inspect_err(|_| {
            let _ = fs::remove_file(&path);
        })
    }

    pub fn read(&self, digest: Digest) -> Result<Vec<u8>> {
        let path = self.path(digest);
        let bytes = fs::read(&path).map_err(Error::in_store(&path))?;
        if Digest::of(&bytes) != digest {
            return Err(Error::Damaged(path));
        }
        Ok(bytes)
    }

    pub fn tree(&self, digest: Digest) -> Result<Vec<Entry>> {
        postcard::from_bytes(&self.read(digest)?).map_err(|_| Error::Damaged(self.path(digest)))
    }

    pub fn size_on_disk(&self, digest: Digest) -> u64 {
        fs::metadata(self.path(digest)).map_or(0, |found| on_disk(found.len()))
    }

    /// Deletes all others, and returns the room that these take.
    pub fn retain(&self, wanted: &HashSet<Digest>) -> io::Result<u64> {
        let wanted: HashSet<_> = wanted.iter().map(|digest| self.path(*digest)).collect();
        let mut kept_bytes = 0;
        for group in fs::read_dir(&self.folder)? {
            for object in fs::read_dir(group?.path())? {
                let object = object?;
                if wanted.contains(&object.path()) {
                    kept_bytes += on_disk(object.metadata()?.len());
                } else {
                    fs::remove_file(object.path())?;
                }
            }
        }
        Ok(kept_bytes)
    }
}
