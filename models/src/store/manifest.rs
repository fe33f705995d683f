//! `sysknife.json` in a model's folder: its record, and which files there are sysknife's to delete.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sysknife_base::{Code, Refusal, Result};

use super::record::{IMPORTS, Record};
use super::{failed, if_present, shown};

pub const FILE: &str = "sysknife.json";
const FORMAT: u64 = 1;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    format: u64,
    /// `None` until the first pull is complete.
    pub model: Option<Record>,
    /// Each is listed before it is made, so an interrupted pull strands nothing.
    pub made: BTreeSet<String>,
}

impl Manifest {
    pub fn empty() -> Self {
        Self {
            format: FORMAT,
            model: None,
            made: BTreeSet::new(),
        }
    }

    /// A damaged one is refused with `Code::Changed`.
    pub fn load(folder: &Path, name: &str) -> Result<Self> {
        let path = folder.join(FILE);
        let Some(text) = if_present(fs::read(&path)).map_err(failed("read", &path))? else {
            return Ok(Self::empty());
        };
        let json: Value = serde_json::from_slice(&text).unwrap_or_default();
        if json["format"].as_u64() > Some(FORMAT) {
            let error = format!("{} was written by a newer sysknife", shown(&path));
            return Err(Refusal::unavailable(
                error,
                "upgrade sysknife, or set HF_HUB_CACHE to another folder",
            ));
        }
        Self::deserialize(json)
            .ok()
            .filter(|manifest| manifest.is_well_formed(name))
            .ok_or_else(|| {
                let hint = format!("run `sysknife models pull {name}`, or delete that file");
                Refusal::new(
                    Code::Changed,
                    format!("the record {} is damaged", shown(&path)),
                    hint,
                )
            })
    }

    fn is_well_formed(&self, name: &str) -> bool {
        let stays_inside = |place: &Path| {
            ["blobs", "snapshots", IMPORTS]
                .iter()
                .any(|folder| place.starts_with(folder))
                && place
                    .components()
                    .all(|part| matches!(part, Component::Normal(_)))
        };
        self.made.iter().map(Path::new).all(stays_inside)
            && self
                .model
                .iter()
                .all(|record| record.name == name && record.is_well_formed())
    }

    /// Deletes what sysknife made and nothing needs any more.
    pub fn sweep(&mut self, folder: &Path) -> io::Result<()> {
        let needed: Vec<_> = self
            .model
            .iter()
            .flat_map(|record| record.files.keys().map(|file| record.place_of(file)))
            .collect();
        let unneeded = self
            .made
            .iter()
            .filter(|place| !needed.contains(place))
            .cloned();
        let (blobs, others): (Vec<_>, Vec<_>) =
            unneeded.partition(|place| place.starts_with("blobs/"));
        for place in &others {
            delete(folder, &folder.join(place))?;
            self.made.remove(place);
        }

        // A ref to a missing snapshot makes huggingface_hub call the whole folder corrupt.
        let commits = others
            .iter()
            .filter_map(|place| place.strip_prefix("snapshots/")?.split('/').next());
        let gone: Vec<_> = commits
            .filter(|commit| !folder.join("snapshots").join(commit).exists())
            .collect();
        for path in files_under(&folder.join("refs"))? {
            if fs::read_to_string(&path).is_ok_and(|commit| gone.contains(&commit.trim())) {
                delete(folder, &path)?;
            }
        }

        // Revisions share blobs, whoever fetched them.
        let links = files_under(&folder.join("snapshots"))?;
        let linked: Vec<_> = links
            .iter()
            .filter_map(|link| fs::read_link(link).ok())
            .collect();
        for blob in blobs
            .iter()
            .filter(|blob| !linked.iter().any(|target| target.ends_with(blob)))
        {
            delete(folder, &folder.join(blob))?;
            self.made.remove(blob);
        }
        Ok(())
    }
}

/// With the folders that this leaves empty, but for `snapshots`, which huggingface_hub requires.
fn delete(folder: &Path, path: &Path) -> io::Result<()> {
    if_present(fs::remove_file(path))?;
    for parent in path
        .ancestors()
        .skip(1)
        .take_while(|parent| *parent != folder && *parent != folder.join("snapshots"))
    {
        fs::remove_dir(parent).ok();
    }
    Ok(())
}

pub fn files_under(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in if_present(fs::read_dir(folder))?.into_iter().flatten() {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            files.extend(files_under(&entry.path())?);
        } else {
            files.push(entry.path());
        }
    }
    Ok(files)
}
