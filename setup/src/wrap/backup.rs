//! `FILE.bak`. People and editors use that name too, so a file that has it steps aside and later comes back.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::{config_file, git};

pub struct Backup<'a> {
    pub path: PathBuf,
    file: &'a Path,
}

impl<'a> Backup<'a> {
    pub fn of(file: &'a Path) -> Self {
        Self {
            path: with_suffix(file, ".bak"),
            file,
        }
    }

    /// Returns where it put the file that was in the way.
    pub fn make(&self, text: &str) -> io::Result<Option<PathBuf>> {
        let mut aside = None;
        if is_taken(&self.path) {
            aside = self.places_aside().find(|place| !is_taken(place));
        }
        git::ignore(&self.path)?;
        if let Some(place) = &aside {
            git::ignore(place)?;
            fs::rename(&self.path, place)?;
        }
        config_file::create_like(&self.path, text, self.file)?;
        Ok(aside)
    }

    pub fn remove(&self) -> io::Result<()> {
        match self
            .places_aside()
            .take_while(|place| is_taken(place))
            .last()
        {
            Some(latest) => fs::rename(latest, &self.path),
            None => fs::remove_file(&self.path),
        }
    }

    fn places_aside(&self) -> impl Iterator<Item = PathBuf> {
        (1..).map(|number| with_suffix(self.file, &format!(".before-wrap-{number}.bak")))
    }
}

fn is_taken(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
