//! The local models, in the cache that Hugging Face's own tools use. Only `pull` reaches the network.

mod digest;
mod environment;
mod hub;
mod locked_folder;
mod manifest;
mod names;
mod progress;
mod record;
#[cfg(test)]
mod tests;
mod wanted;

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use sysknife_base::text::word;
use sysknife_base::{Refusal, Result};

use hub::Hub;
use locked_folder::LockedFolder;
use manifest::Manifest;
pub use record::{Files, Record, Source};

pub struct Store {
    cache: PathBuf,
    hub: Hub,
}

impl Store {
    pub fn of_this_user() -> Result<Self> {
        let Some(home) = std::env::home_dir().filter(|home| home.is_absolute()) else {
            return Err(Refusal::invalid(
                "this user's home folder is not known",
                "set HOME to an absolute path",
            ));
        };
        Ok(environment::store(&home, |name| std::env::var(name).ok()))
    }

    pub fn pull(&self, name: &str, revision: Option<&str>) -> Result<Record> {
        let (name, revision_in_url) = names::model(name)?;
        let revision = names::revision(revision.or(revision_in_url.as_deref()).unwrap_or("main"))?;
        let model = self.hub.find(&name, revision)?;
        let files = wanted::choose(&name, |file| model.describe(file))?;

        LockedFolder::change(&self.cache, &name, |locked| {
            let mut record = Record::new(
                &name,
                Source::Hub {
                    commit: model.commit.clone(),
                },
            );
            for (file, expected) in files {
                let digest =
                    locked.fetch(&model.commit, file, &expected, || model.download(file))?;
                record.files.insert(file.into(), digest);
            }
            locked.name_commit(revision, &model.commit)?;
            locked.record(record)
        })
    }

    pub fn import(&self, name: &str, folder: &Path) -> Result<Record> {
        let (name, _) = names::model(name)?;
        let folder = fs::read_dir(folder)
            .and_then(|_| folder.canonicalize())
            .map_err(unreadable(folder))?;
        let files = wanted::choose(&shown(&folder), |file| {
            wanted::size_in_folder(&folder.join(file))
        })?;

        LockedFolder::change(&self.cache, &name, |locked| {
            if locked.has_filled(&folder) {
                let error = format!(
                    "{} holds the pull of {name}, which a copy would replace",
                    shown(&folder)
                );
                return Err(Refusal::invalid(
                    error,
                    "use the model as it is, or give the copy another name",
                ));
            }
            let mut record = Record::new(
                &name,
                Source::Folder {
                    path: folder.to_string_lossy().into(),
                },
            );
            for (file, bytes) in files {
                let path = folder.join(file);
                let source = File::open(&path).map_err(unreadable(&path))?;
                record
                    .files
                    .insert(file.into(), locked.copy(file, bytes, source)?);
            }
            locked.record(record)
        })
    }

    /// In the order of their names.
    pub fn list(&self) -> Result<Vec<Record>> {
        let entries = if_present(fs::read_dir(&self.cache)).map_err(failed("read", &self.cache))?;
        let folders = entries
            .into_iter()
            .flatten()
            .flatten()
            .filter(|entry| entry.path().is_dir());
        let mut names: Vec<_> = folders
            .filter_map(|entry| names::of_folder(entry.file_name().to_str()?))
            .collect();
        names.sort();
        names
            .iter()
            .filter_map(|name| self.recorded(name).transpose())
            .collect()
    }

    pub fn remove(&self, name: &str) -> Result<Record> {
        let (name, _) = names::model(name)?;
        // A damaged record does not say which files to delete, and the user should hear that.
        self.recorded(&name)?;
        // An interrupted pull has files to clear away, though it has no record.
        let removed = if self.folder(&name).join(manifest::FILE).exists() {
            LockedFolder::change(&self.cache, &name, |locked| Ok(locked.forget()))?
        } else {
            None
        };
        removed.ok_or_else(|| {
            Refusal::invalid(
                self.not_pulled(&name),
                "`sysknife models list` shows what has been",
            )
        })
    }

    pub fn open(&self, name: &str) -> Result<Files> {
        let (name, _) = names::model(name)?;
        match self.recorded(&name)? {
            Some(record) => Ok(Files {
                folder: self.folder(&name),
                record,
            }),
            None => Err(Refusal::unavailable(
                self.not_pulled(&name),
                format!("run `sysknife models pull {name}`"),
            )),
        }
    }

    fn recorded(&self, name: &str) -> Result<Option<Record>> {
        Ok(Manifest::load(&self.folder(name), name)?.model)
    }

    fn folder(&self, name: &str) -> PathBuf {
        self.cache.join(names::folder(name))
    }

    fn not_pulled(&self, name: &str) -> String {
        format!("{name} has not been pulled into {}", shown(&self.cache))
    }
}

fn shown(path: &Path) -> String {
    word(&path.to_string_lossy())
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// For what goes wrong in the cache.
fn failed(verb: &str, path: &Path) -> impl Fn(io::Error) -> Refusal {
    move |error| {
        let hint =
            "check its permissions and the free space, or set HF_HUB_CACHE to another folder";
        Refusal::unavailable(format!("cannot {verb} {}: {error}", shown(path)), hint)
    }
}

/// For what goes wrong in the user's folder.
fn unreadable(path: &Path) -> impl Fn(io::Error) -> Refusal {
    move |error| {
        let hint = "give --from a readable folder that holds config.json and model.safetensors";
        Refusal::invalid(format!("cannot read {}: {error}", shown(path)), hint)
    }
}
