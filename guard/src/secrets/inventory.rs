//! A project's protected files with the fingerprints of their secrets, cached between hooks.
//!
//! A new file changes its folder, so one `stat` of each known file and folder shows whether the cache is current.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::fs;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::index::{Index, Key, Secret};
use super::stamp::Stamp;
use super::{entries, selection};
use crate::private;
use crate::words::{Words, is_in};

/// What is in these is not the project's own.
const SKIPPED: &str = ".git .hg .svn .jj node_modules bower_components vendor target .venv venv \
    site-packages __pycache__ .tox .cache .gradle .terraform .next .nuxt .yarn .pnpm-store Pods";
const EXAMPLES: &str = "example examples sample template tmpl tpl dist defaults";
/// The shallowest folders are watched. A new file in another is found by the next search.
const MAX_WATCHED_FOLDERS: usize = 512;
const QUICKLY_CHECKED_FOLDERS: usize = 16;
const BETWEEN_SEARCHES: SignedDuration = SignedDuration::from_mins(5);
const MAX_SEARCH_TIME: Duration = Duration::from_secs(2);
const MAX_FILES: usize = 512;
const MAX_SECRETS_IN_A_FILE: usize = 1024;
/// A secret that was moved or replaced may still be valid, and is still in copies and logs.
const FORMER_KEPT: SignedDuration = SignedDuration::from_hours(24);
const MAX_FORMER: usize = 1024;
const UNUSED_CACHE_KEPT: Duration = Duration::from_secs(30 * 24 * 3600);

/// Where to look, and for what.
pub struct Project<'a> {
    pub root: &'a Path,
    /// Whether the folders below `root` count.
    pub is_searched: bool,
    /// The policy's `protected_paths`.
    pub patterns: &'a [String],
    pub is_protected: &'a dyn Fn(&Path) -> bool,
}

/// How many of the watched folders are looked at. The known files always are.
#[derive(Clone, Copy, PartialEq)]
pub enum Thoroughness {
    Quick,
    Full,
}

/// Paths are relative to the project.
#[derive(Serialize, Deserialize)]
pub struct Inventory {
    key: Key,
    /// The shallowest first.
    folders: Vec<(String, Stamp)>,
    /// When to search again. None while every folder is watched.
    next_search: Option<Timestamp>,
    files: BTreeMap<String, KnownFile>,
    /// Secrets that have left their files, each with the time when that was noticed.
    former: Vec<(Secret, Timestamp)>,
}

#[derive(Default, Serialize, Deserialize)]
struct KnownFile {
    stamp: Stamp,
    secrets: Vec<Secret>,
    /// Digests of the values that it shows to be no secrets.
    public: Vec<u64>,
}

impl Inventory {
    /// From the cache in `caches`, as far as that is current.
    pub fn up_to_date(project: &Project, caches: &Path) -> Self {
        let cache = caches.join(cache_name(project));
        let stored = fs::read(&cache).unwrap_or_default();
        let mut inventory = match serde_json::from_slice::<Self>(&stored) {
            Ok(cached) if cached.is_current(project.root, Thoroughness::Full) => return cached,
            Ok(cached) => cached,
            Err(_) => {
                remove_unused(caches);
                Self::empty()
            }
        };
        inventory.find_files(project);
        inventory.read_changed_files(project.root);
        // Without a cache, the next call only takes longer.
        let _ = inventory.save(caches, &cache);
        inventory
    }

    pub fn is_current(&self, root: &Path, thoroughness: Thoroughness) -> bool {
        let count = match thoroughness {
            Thoroughness::Quick => QUICKLY_CHECKED_FOLDERS,
            Thoroughness::Full => usize::MAX,
        };
        let mut folders = self.folders.iter().take(count);
        let mut files = self.files.iter();
        !self.is_search_due()
            && files.all(|(path, file)| file.stamp.matches(&root.join(path)))
            && folders.all(|(path, stamp)| stamp.matches(&root.join(path)))
    }

    pub fn index(&self) -> Index {
        let files = || self.files.values();
        let public: HashSet<_> = files().flat_map(|file| &file.public).collect();
        let former = self.former.iter().filter(|(_, since)| is_recent(*since));
        let secrets = files()
            .flat_map(|file| &file.secrets)
            .chain(former.map(|(secret, _)| secret))
            .filter(|secret| !public.contains(&secret.digest()));
        Index::new(self.key, secrets)
    }

    fn empty() -> Self {
        Self {
            key: Key::random(),
            folders: Vec::new(),
            next_search: Some(Timestamp::UNIX_EPOCH),
            files: BTreeMap::new(),
            former: Vec::new(),
        }
    }

    fn is_search_due(&self) -> bool {
        self.next_search
            .is_some_and(|time| time <= Timestamp::now())
    }

    /// Lists the folders that have changed, and whatever is below them and not watched.
    fn find_files(&mut self, project: &Project) {
        let mut queue = VecDeque::new();
        if self.is_search_due() {
            self.folders.clear();
            self.next_search = None;
            queue.push_back(String::new());
        }
        let watched: HashSet<_> = self.folders.iter().map(|(path, _)| path.clone()).collect();
        for (path, stamp) in std::mem::take(&mut self.folders) {
            if stamp.matches(&project.root.join(&path)) {
                self.folders.push((path, stamp));
            } else {
                queue.push_back(path);
            }
        }

        let started = Instant::now();
        while started.elapsed() < MAX_SEARCH_TIME
            && let Some(folder) = queue.pop_front()
        {
            let mut below = self.list(project, folder);
            below.retain(|path| !watched.contains(path));
            queue.extend(below);
        }
        if self.folders.is_empty() {
            // The project does not exist yet, so there is no folder whose change could be noticed.
            self.next_search = Some(Timestamp::UNIX_EPOCH);
        } else if self.folders.len() > MAX_WATCHED_FOLDERS || !queue.is_empty() {
            self.next_search
                .get_or_insert(Timestamp::now() + BETWEEN_SEARCHES);
        }
        self.folders
            .sort_by_cached_key(|(path, _)| Path::new(path).components().count());
        self.folders.truncate(MAX_WATCHED_FOLDERS);
    }

    /// Notes a folder and its protected files, and returns the folders in it. Links to folders are not followed.
    fn list(&mut self, project: &Project, folder: String) -> Vec<String> {
        let absolute = project.root.join(&folder);
        let Some(stamp) = Stamp::before_reading(&absolute) else {
            return Vec::new();
        };
        let mut below = Vec::new();
        for entry in fs::read_dir(&absolute).into_iter().flatten().flatten() {
            let Ok(name) = entry.file_name().into_string() else {
                continue;
            };
            let relative = || Path::new(&folder).join(&name).display().to_string();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                if project.is_searched && !is_in(SKIPPED, &name) {
                    below.push(relative());
                }
            } else if self.has_room_for(&name) && is_wanted(project, &name, &entry.path()) {
                self.files.entry(relative()).or_default();
            }
        }
        self.folders.push((folder, stamp));
        below
    }

    /// A large protected folder must not crowd out the `.env` files below it.
    fn has_room_for(&self, name: &str) -> bool {
        let factor = if entries::is_dotenv(name) { 2 } else { 1 };
        self.files.len() < factor * MAX_FILES
    }

    fn read_changed_files(&mut self, root: &Path) {
        let now = Timestamp::now();
        for (path, known) in std::mem::take(&mut self.files) {
            if known.stamp.matches(&root.join(&path)) {
                self.files.insert(path, known);
                continue;
            }
            let former = known.secrets.into_iter().map(|secret| (secret, now));
            self.former.extend(former);
            if let Some(file) = KnownFile::read(root, &path, self.key) {
                self.files.insert(path, file);
            }
        }
        let secrets = self.files.values().flat_map(|file| &file.secrets);
        let current: HashSet<_> = secrets.map(Secret::digest).collect();
        self.former
            .retain(|(secret, since)| is_recent(*since) && !current.contains(&secret.digest()));
        let excess = self.former.len().saturating_sub(MAX_FORMER);
        self.former.drain(..excess);
    }

    /// It is not synced, since a damaged cache is made anew.
    fn save(&self, caches: &Path, cache: &Path) -> io::Result<()> {
        private::make_folder(caches)?;
        let mut new = tempfile::NamedTempFile::new_in(caches)?;
        new.write_all(&serde_json::to_vec(self)?)?;
        new.persist(cache)?;
        Ok(())
    }
}

impl KnownFile {
    /// None if it is gone.
    fn read(root: &Path, path: &str, key: Key) -> Option<Self> {
        let absolute = root.join(path);
        let mut file = Self {
            stamp: Stamp::before_reading(&absolute)?,
            ..Self::default()
        };
        let is_example = is_example(&absolute.file_name()?.to_string_lossy());
        let project_name = root.file_name().unwrap_or_default().to_string_lossy();
        for entry in entries::in_file(&absolute) {
            let secrets = selection::secrets_in(&entry);
            if is_example || selection::names_an_account(&entry.name) {
                let shown = secrets.iter().filter(|_| is_example).chain([&entry.value]);
                file.public.extend(shown.map(|value| key.digest_of(value)));
                continue;
            }
            for value in secrets.iter().filter(|value| **value != project_name) {
                file.secrets.extend(key.secret(value, path, &entry));
            }
        }
        file.secrets.truncate(MAX_SECRETS_IN_A_FILE);
        file.public.truncate(MAX_SECRETS_IN_A_FILE);
        Some(file)
    }
}

fn is_wanted(project: &Project, name: &str, path: &Path) -> bool {
    // `prod.env` is not protected by its name, but holds the same.
    entries::is_dotenv(name) || !entries::is_source_code(name) && (project.is_protected)(path)
}

/// As `.env.example` is, and `example.com.key` is not.
fn is_example(name: &str) -> bool {
    let words = Words::of(name);
    words.has(EXAMPLES) && (entries::is_dotenv(name) || !words.starts_with(EXAMPLES))
}

fn is_recent(since: Timestamp) -> bool {
    Timestamp::now().duration_since(since) < FORMER_KEPT
}

/// Policies that protect different paths do not share a cache.
fn cache_name(project: &Project) -> String {
    let mut digest = Sha256::new_with_prefix(project.root.as_os_str().as_bytes());
    for pattern in project.patterns {
        digest.update(format!("\0{pattern}"));
    }
    format!("{}.json", hex::encode(&digest.finalize()[..16]))
}

fn remove_unused(caches: &Path) {
    for entry in fs::read_dir(caches).into_iter().flatten().flatten() {
        let modified = entry.metadata().and_then(|found| found.modified());
        let age = modified.ok().and_then(|time| time.elapsed().ok());
        if age > Some(UNUSED_CACHE_KEPT) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
