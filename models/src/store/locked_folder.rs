//! One model's folder, locked for a change. A file is written aside, and renamed once it is whole and checked.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use sysknife_base::{Code, Refusal, Result};

use super::digest::{Digest, Expected, Hasher};
use super::manifest::{self, Manifest};
use super::record::{IMPORTS, Record};
use super::wanted::CONFIG;
use super::{failed, if_present, names, progress};

/// The lock allows fixed names, so what a killed pull leaves is found by the next.
const INCOMING: &str = "sysknife-incoming.incomplete";
const DRAFT: &str = "sysknife-draft.incomplete";

pub struct LockedFolder {
    folder: PathBuf,
    manifest: Manifest,
}

impl LockedFolder {
    /// If `work` fails, the model stays as it was.
    pub fn change<T>(
        cache: &Path,
        name: &str,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let _lock = lock(cache, name).map_err(failed("write in", cache))?;
        let folder = cache.join(names::folder(name));
        let manifest = match Manifest::load(&folder, name) {
            Err(damaged) if damaged.code == Code::Changed => Manifest::empty(),
            other => other?,
        };
        fs::create_dir_all(folder.join("snapshots")).map_err(failed("write in", &folder))?;
        let mut locked = Self { folder, manifest };
        locked.save()?;
        let outcome = work(&mut locked);
        let tidied = locked.tidy();
        let value = outcome?;
        tidied?;
        Ok(value)
    }

    pub fn fetch<R: Read>(
        &mut self,
        commit: &str,
        file: &str,
        expected: &Expected,
        download: impl FnOnce() -> Result<R>,
    ) -> Result<Digest> {
        let blob = format!("blobs/{}", expected.etag);
        let link = format!("snapshots/{commit}/{file}");
        if let Some(digest) = expected.found_at(&self.folder.join(&link)) {
            progress::done(file, digest.bytes, "already in the cache");
            return Ok(digest);
        }
        let (digest, how) = match expected.found_at(&self.folder.join(&blob)) {
            Some(digest) => (digest, "already in the cache"),
            None => {
                let hasher = self.receive(file, expected.bytes, download()?, expected.hasher())?;
                let digest = expected.check(hasher).ok_or_else(|| {
                    let error = format!(
                        "{file} does not match the hub's digest and size, so it was discarded"
                    );
                    Refusal::unavailable(
                        error,
                        "pull again; if it recurs, a proxy or mirror is altering the file",
                    )
                })?;
                self.adopt(&blob)?;
                (digest, "downloaded")
            }
        };
        let target = "../".repeat(link.matches('/').count()) + &blob;
        self.fresh(INCOMING)
            .and_then(|incoming| symlink(target, incoming))
            .map_err(failed("make a link in", &self.folder))?;
        self.adopt(&link)?;
        progress::done(file, digest.bytes, how);
        Ok(digest)
    }

    pub fn copy(&mut self, file: &str, bytes: u64, source: File) -> Result<Digest> {
        let digest = self
            .receive(file, bytes, source, Hasher::default())?
            .finish();
        if digest.bytes != bytes {
            return Err(Refusal::new(
                Code::Changed,
                format!("{file} changed while it was copied"),
                "pull again",
            ));
        }
        self.adopt(&format!("{IMPORTS}/{}", digest.sha256))?;
        progress::done(file, bytes, "copied");
        Ok(digest)
    }

    /// A ref to another tool's snapshot stays, since that tool may need files which sysknife does not take.
    pub fn name_commit(&self, revision: &str, commit: &str) -> Result<()> {
        let place = format!("refs/{revision}");
        let is_theirs = |named: String| {
            !self
                .manifest
                .made
                .contains(&format!("snapshots/{}/{CONFIG}", named.trim()))
        };
        if revision == commit || fs::read_to_string(self.folder.join(&place)).is_ok_and(is_theirs) {
            return Ok(());
        }
        self.write(&place, commit.as_bytes())
    }

    pub fn has_filled(&self, real_folder: &Path) -> bool {
        self.folder.canonicalize().is_ok_and(|own| {
            real_folder.starts_with(&own)
                && self
                    .manifest
                    .made
                    .iter()
                    .any(|place| own.join(place).starts_with(real_folder))
        })
    }

    pub fn record(&mut self, record: Record) -> Result<Record> {
        let previous = self.manifest.model.replace(record.clone());
        if let Err(refusal) = self.save() {
            self.manifest.model = previous;
            return Err(refusal);
        }
        Ok(record)
    }

    pub fn forget(&mut self) -> Option<Record> {
        self.manifest.model.take()
    }

    fn receive(
        &self,
        file: &str,
        bytes: u64,
        source: impl Read,
        mut hasher: Hasher,
    ) -> Result<Hasher> {
        let unwritable = failed("write in", &self.folder);
        let mut incoming = self
            .fresh(INCOMING)
            .and_then(File::create_new)
            .map_err(&unwritable)?;
        // One byte more shows that a source is too long.
        let mut source = progress::bar(file, bytes).wrap_read(source.take(bytes + 1));
        let mut buffer = vec![0; 1 << 16];
        loop {
            match source.read(&mut buffer) {
                Ok(0) => return incoming.sync_all().map(|()| hasher).map_err(&unwritable),
                Ok(count) => {
                    hasher.update(&buffer[..count]);
                    incoming.write_all(&buffer[..count]).map_err(&unwritable)?;
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => {
                    return Err(Refusal::unavailable(
                        format!("{file} stopped arriving: {error}"),
                        "pull again",
                    ));
                }
            }
        }
    }

    /// Moves the incoming file to `place`. What only mends another tool's file stays that tool's.
    fn adopt(&mut self, place: &str) -> Result<()> {
        let path = self.folder.join(place);
        if fs::symlink_metadata(&path).is_err() && self.manifest.made.insert(place.into()) {
            self.save()?;
        }
        move_to(&self.folder.join(INCOMING), &path).map_err(failed("write", &path))
    }

    fn tidy(&mut self) -> Result<()> {
        let folder = self.folder.clone();
        let stuck = failed("delete from", &folder);
        self.fresh(INCOMING)
            .and(self.fresh(DRAFT))
            .and_then(|_| self.manifest.sweep(&folder))
            .map_err(&stuck)?;
        if self.manifest.model.is_some() {
            return self.save();
        }
        fs::remove_file(folder.join(manifest::FILE)).map_err(&stuck)?;
        if fs::read_dir(&folder).map_err(&stuck)?.count() == 1 {
            // This fails, as it should, if other tools have snapshots.
            fs::remove_dir(folder.join("snapshots"))
                .and_then(|()| fs::remove_dir(&folder))
                .ok();
        }
        Ok(())
    }

    fn save(&self) -> Result<()> {
        self.write(
            manifest::FILE,
            &serde_json::to_vec_pretty(&self.manifest).expect("its keys are strings"),
        )
    }

    fn write(&self, place: &str, content: &[u8]) -> Result<()> {
        let path = self.folder.join(place);
        let written = self.fresh(DRAFT).and_then(|draft| {
            let mut file = File::create_new(&draft)?;
            file.write_all(content)?;
            file.sync_all()?;
            move_to(&draft, &path)
        });
        written.map_err(failed("write", &path))
    }

    /// The path of `name`, with nothing there.
    fn fresh(&self, name: &str) -> io::Result<PathBuf> {
        let path = self.folder.join(name);
        if_present(fs::remove_file(&path)).map(|_| path)
    }
}

fn move_to(from: &Path, to: &Path) -> io::Result<()> {
    if let Some(parent) = to.parent() {
        fs::create_dir_all(parent)?;
    }
    fs::rename(from, to)
}

/// Beside huggingface_hub's locks, where it outlives the model's folder.
fn lock(cache: &Path, name: &str) -> io::Result<File> {
    let locks = cache.join(".locks").join(names::folder(name));
    fs::create_dir_all(&locks)?;
    let file = File::options()
        .create(true)
        .append(true)
        .open(locks.join("sysknife.lock"))?;
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        progress::say(&format!(
            "waiting for another sysknife to finish with {name}"
        ));
    }
    file.lock().map(|()| file)
}
