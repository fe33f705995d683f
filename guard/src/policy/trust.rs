//! Which version of a project's policy a person has allowed to loosen their own.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use sha2::{Digest, Sha256};
use sysknife_base::Result;

use super::{Layer, Policy, file};
use crate::journal::{Event, Journal};
use crate::{Folders, private};

#[derive(Serialize)]
pub struct Trusted {
    pub path: String,
    pub sha256: String,
    /// The settings that now take effect.
    pub loosens: Vec<String>,
    pub ignored: Vec<String>,
}

pub fn grant(folders: &Folders, path: &Path) -> Result<Trusted> {
    let text = file::read(path)?.ok_or_else(|| file::faulty(path, "there is no such file"))?;
    let (user, system) = Policy::of_user(folders)?;
    let policy = user
        .clone()
        .overlaid(Layer::parse(path, &text)?)
        .above(system.as_ref(), path);
    let sha256 = digest(text.as_bytes());
    let record = record_of(folders, path);
    let path = path.display().to_string();
    Journal::open(folders)?.record(&Event::Trusted {
        path: path.clone(),
        sha256: sha256.clone(),
    })?;
    private::write(&record, sha256.as_bytes())
        .map_err(|error| private::unusable(&record, error))?;
    Ok(Trusted {
        path,
        sha256,
        loosens: policy.loosenings(&user),
        ignored: policy.ignored,
    })
}

pub fn revoke(folders: &Folders, path: &Path) -> Result<()> {
    let record = record_of(folders, path);
    match fs::remove_file(&record) {
        Ok(()) => Journal::open(folders)?
            .record(&Event::Distrusted {
                path: path.display().to_string(),
            })
            .map(drop),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(private::unusable(&record, error)),
    }
}

pub(super) fn is_trusted(folders: &Folders, path: &Path, text: &str) -> bool {
    fs::read_to_string(record_of(folders, path))
        .is_ok_and(|recorded| recorded == digest(text.as_bytes()))
}

/// Trust belongs to a folder: neither a copy of the file nor a link to it shares it.
fn record_of(folders: &Folders, path: &Path) -> PathBuf {
    let folder = path.parent().unwrap_or(path);
    let folder = folder.canonicalize().unwrap_or_else(|_| folder.into());
    folders
        .state
        .join("trusted")
        .join(digest(folder.as_os_str().as_bytes()))
}

fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
