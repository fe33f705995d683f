//! What is worth keeping: a project's own files and small ignored ones, but no build output and no dependencies.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::tracked::PathSet;
use crate::tree::Reason;

const MAX_FILE_BYTES: u64 = 100 << 20;
const MAX_IGNORED_FILE_BYTES: u64 = 16 << 20;
const MAX_IGNORED_FOLDER_BYTES: u64 = 64 << 20;
const MAX_IGNORED_FOLDER_ENTRIES: usize = 2000;

/// No person makes a folder of such a name.
const ALWAYS_OUTPUT: &str = "node_modules bower_components __pycache__ __pypackages__ .mypy_cache .pytest_cache .ruff_cache \
    .tox .nox .next .nuxt .svelte-kit .turbo .parcel-cache .angular .gradle .terraform .dart_tool .stack-work .zig-cache \
    .pnpm-store CMakeFiles DerivedData";
/// These hold output only if git ignores them.
const OUTPUT_IF_IGNORED: &str = "target build _build .build dist dist-newstyle obj vendor deps Pods coverage htmlcov .cache \
    .nyc_output .output _site zig-out cdk.out storybook-static";
const OUTPUT_ENDINGS: &str = "o obj a so dll dylib rlib class pyc pyo gcda gcno tsbuildinfo";
/// By one of these files, a tool marks a folder as its own.
const OUTPUT_MARKS: [&str; 3] = ["CACHEDIR.TAG", "pyvenv.cfg", "conda-meta"];

/// How the entries of a folder are treated.
#[derive(Clone, Copy, PartialEq)]
pub enum Zone {
    Work,
    /// Git ignores the folder, which is small.
    Ignored,
    /// The folder is not worth keeping, but it holds something that is wanted.
    WantedOnly(Reason),
}

/// The `.gitignore` files that apply in a folder, the nearest first.
pub struct Ignores<'a> {
    own: Gitignore,
    outer: Option<&'a Ignores<'a>>,
}

pub struct Selection<'a> {
    project: &'a Path,
    tracked_cache: PathBuf,
    tracked: OnceLock<PathSet>,
    also_wanted: &'a PathSet,
}

impl<'a> Ignores<'a> {
    pub fn of_repository(project: &Path) -> Self {
        Self::read(Path::new(""), &project.join(".git/info/exclude"), None)
    }

    fn read(folder: &Path, file: &Path, outer: Option<&'a Self>) -> Self {
        let mut builder = GitignoreBuilder::new(Path::new("/").join(folder));
        // Reading a pipe would never end. A line that cannot be understood only means that more is kept.
        if file.is_file() {
            let _ = builder.add(file);
        }
        let own = builder.build().unwrap_or_else(|_| Gitignore::empty());
        Self { own, outer }
    }

    fn ignore(&self, path: &Path, is_folder: bool) -> bool {
        let path = Path::new("/").join(path);
        let levels = std::iter::successors(Some(self), |level| level.outer);
        levels
            .map(|level| level.own.matched(&path, is_folder))
            .find(|found| !found.is_none())
            .is_some_and(|found| found.is_ignore())
    }
}

impl<'a> Selection<'a> {
    pub fn new(project: &'a Path, project_store: &Path, also_wanted: &'a PathSet) -> Self {
        Self {
            project,
            tracked_cache: project_store.join("tracked"),
            tracked: OnceLock::new(),
            also_wanted,
        }
    }

    /// For a folder that has a `.gitignore`.
    pub fn ignores_in<'i>(&self, folder: &Path, outer: &'i Ignores<'i>) -> Ignores<'i> {
        let file = self.project.join(folder).join(".gitignore");
        Ignores::read(folder, &file, Some(outer))
    }

    /// How the folder's entries are treated, or why it is left out whole. `outer` is the zone that it is in.
    pub fn folder(&self, path: &Path, outer: Zone, ignores: &Ignores) -> Result<Zone, Reason> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name == ".git" {
            return Err(Reason::Repository);
        }
        let reason = match outer {
            Zone::WantedOnly(reason) => reason,
            _ if is_listed(ALWAYS_OUTPUT, &name) => Reason::BuildOutput,
            Zone::Work if !ignores.ignore(path, true) => return Ok(Zone::Work),
            _ if is_output_folder(&self.project.join(path)) => Reason::BuildOutput,
            Zone::Work if !is_small(&self.project.join(path)) => Reason::LargeIgnored,
            Zone::Work | Zone::Ignored => return Ok(Zone::Ignored),
        };
        self.wanted_despite(path, reason)
    }

    /// For a folder that turns out to have one of these `names` in it, also if git does not ignore it.
    pub fn marked_folder<'n>(
        &self,
        path: &Path,
        zone: Zone,
        mut names: impl Iterator<Item = &'n [u8]>,
    ) -> Result<Zone, Reason> {
        let is_marked = names.any(|name| OUTPUT_MARKS.iter().any(|mark| mark.as_bytes() == name));
        // `python -m venv .` marks a folder that has a person's files too, so the name must agree.
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if is_marked && (name.contains("env") || is_listed(OUTPUT_IF_IGNORED, &name)) {
            return self.wanted_despite(path, Reason::BuildOutput);
        }
        Ok(zone)
    }

    /// Why the file is left out, if it is. `path` is only worked out for the few files that may be.
    pub fn file(
        &self,
        name: &[u8],
        size: u64,
        zone: Zone,
        ignores: &Ignores,
        path: impl Fn() -> PathBuf,
    ) -> Option<Reason> {
        let is_ignored = || zone == Zone::Ignored || ignores.ignore(&path(), false);
        let reason = match zone {
            Zone::WantedOnly(reason) => Some(reason),
            _ if has_output_ending(name) && is_ignored() => Some(Reason::BuildOutput),
            _ if size > MAX_IGNORED_FILE_BYTES && is_ignored() => Some(Reason::LargeIgnored),
            _ => None,
        };
        match reason {
            Some(reason) if !self.is_wanted(&path()) => Some(reason),
            _ => (size > MAX_FILE_BYTES).then_some(Reason::TooLarge),
        }
    }

    fn wanted_despite(&self, folder: &Path, reason: Reason) -> Result<Zone, Reason> {
        if self.is_wanted(folder) {
            Ok(Zone::WantedOnly(reason))
        } else {
            Err(reason)
        }
    }

    fn is_wanted(&self, path: &Path) -> bool {
        let tracked = || PathSet::tracked_in(self.project, &self.tracked_cache);
        self.also_wanted.reaches(path) || self.tracked.get_or_init(tracked).reaches(path)
    }
}

fn is_listed(list: &str, name: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == name)
}

fn has_output_ending(name: &[u8]) -> bool {
    let Some(dot) = name.iter().rposition(|byte| *byte == b'.') else {
        return false;
    };
    let mut endings = OUTPUT_ENDINGS.as_bytes().split(|byte| *byte == b' ');
    endings.any(|ending| ending == &name[dot + 1..])
}

/// For a folder that git ignores.
fn is_output_folder(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    is_listed(ALWAYS_OUTPUT, &name)
        || is_listed(OUTPUT_IF_IGNORED, &name)
        || name.ends_with(".egg-info")
        || OUTPUT_MARKS.iter().any(|mark| folder.join(mark).exists())
}

/// Counts before anything is copied, so that a folder is kept whole or not at all.
fn is_small(folder: &Path) -> bool {
    let mut entries = 0;
    let mut bytes = 0;
    let mut ahead = vec![folder.to_owned()];
    while let Some(folder) = ahead.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(found) = entry.metadata() else {
                continue;
            };
            entries += 1;
            if found.is_file() && found.len() <= MAX_IGNORED_FILE_BYTES {
                bytes += found.len();
            }
            if entries > MAX_IGNORED_FOLDER_ENTRIES || bytes > MAX_IGNORED_FOLDER_BYTES {
                return false;
            }
            if found.is_dir() && entry.file_name() != ".git" && !is_output_folder(&entry.path()) {
                ahead.push(entry.path());
            }
        }
    }
    true
}
