//! Finds what must be hidden.
//!
//! The file system is touched only on a second thread, so that a mount which does not answer cannot hold the caller
//! past its time limit.

use std::collections::{BTreeSet, VecDeque};
use std::fs::{self, FileType};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Instant;

use nix::unistd::geteuid;
use sysknife_base::{Code, Refusal, Result};

use crate::mounts::Mounts;
use crate::{Context, Job};

/// How far home and /etc are searched.
const MAX_DEPTH: usize = 3;
/// After this many names, a search outside the shadowed folder ends.
const MAX_NAMES: usize = 20_000;

pub struct Survey {
    pub folder: PathBuf,
    pub cwd: PathBuf,
    pub homes: Vec<PathBuf>,
    pub hidden: BTreeSet<PathBuf>,
    pub is_partial: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Area {
    Shadowed,
    Home,
    Above,
    Etc,
}

struct Entry {
    path: PathBuf,
    kind: FileType,
    /// Only its owner or group may read it. Known only where it matters: for root, in /etc.
    is_restricted: bool,
}

pub fn survey(job: &Job, homes: &[PathBuf], deadline: Instant) -> Result<Survey> {
    let reader = Reader::start(deadline);
    let given = [job.folder, job.cwd].map(Path::to_owned);
    let (folder, cwd, mounts) =
        reader
            .call(move || locate(&given[0], &given[1]))?
            .map_err(|error| {
                Refusal::invalid(
                    format!("{error}, so nothing ran"),
                    "start the dry-run in a project's folder",
                )
            })?;
    if [job.folder, &folder]
        .iter()
        .flat_map(|path| path.ancestors())
        .any(|path| !is_git(path) && (job.is_protected)(path))
    {
        let error = "this folder is protected, so nothing ran";
        return Err(Refusal::new(
            Code::Protected,
            error,
            "start the dry-run in another folder",
        ));
    }

    let mut search = Search {
        job,
        reader: &reader,
        mounts,
        found: Vec::new(),
        is_partial: false,
    };
    search.walk(job.folder, Area::Shadowed)?;
    for home in homes {
        search.walk(home, Area::Home)?;
    }
    for above in folder.ancestors().skip(1) {
        search.walk(above, Area::Above)?;
    }
    search.walk("/etc".as_ref(), Area::Etc)?;

    let Search {
        found, is_partial, ..
    } = search;
    let homes = homes.to_vec();
    reader.call(move || {
        let hidden = found
            .iter()
            .filter_map(|path| real_place(path, &folder))
            .collect();
        let homes = homes
            .iter()
            .filter_map(|home| home.canonicalize().ok())
            .filter(|home| home.is_dir())
            .collect();
        Survey {
            folder,
            cwd,
            homes,
            hidden,
            is_partial,
        }
    })
}

fn locate(given: &Path, cwd: &Path) -> io::Result<(PathBuf, PathBuf, Mounts)> {
    let folder = given.canonicalize().at(given)?;
    let cwd = cwd.canonicalize().at(cwd)?;
    if !given.is_absolute() || !cwd.starts_with(&folder) {
        return Err(io::Error::other(
            "the command would start outside the shadowed folder",
        ));
    }
    if folder.starts_with("/proc") || folder.starts_with("/sys") || folder == Path::new("/dev") {
        return Err(io::Error::other(
            "the kernel's own folders cannot be shadowed",
        ));
    }
    fs::read_dir(&folder).at(&folder)?;
    Ok((folder, cwd, Mounts::read()?))
}

/// A protected link protects what it leads to, unless that is installed software or holds the whole folder.
fn real_place(path: &Path, folder: &Path) -> Option<PathBuf> {
    let place = match path.canonicalize() {
        Ok(place) => place,
        Err(_) if path.is_symlink() => return None,
        Err(_) => path.to_owned(),
    };
    let is_software = path.is_symlink() && !place.starts_with(folder) && place.starts_with("/usr");
    (!is_software && !folder.starts_with(&place)).then_some(place)
}

fn is_git(path: &Path) -> bool {
    path.as_os_str().as_bytes().ends_with(b"/.git")
}

struct Search<'a> {
    job: &'a Job<'a>,
    reader: &'a Reader,
    mounts: Mounts,
    found: Vec<PathBuf>,
    is_partial: bool,
}

impl Search<'_> {
    /// Breadth first, so that a search which is cut short has seen the likeliest places.
    fn walk(&mut self, top: &Path, area: Area) -> Result<()> {
        let (deepest, most) = match area {
            Area::Shadowed => (usize::MAX, usize::MAX),
            Area::Home | Area::Etc => (MAX_DEPTH, MAX_NAMES),
            Area::Above => (1, MAX_NAMES),
        };
        if area == Area::Above && self.mounts.is_left_out(top) {
            return Ok(());
        }
        let mut waiting = VecDeque::from([(top.to_owned(), 1, false)]);
        let mut seen = 0;
        while !waiting.is_empty() {
            // Several at a time, since waking a thread costs as much as listing a folder.
            let batch: Vec<_> = waiting.drain(..waiting.len().min(64)).collect();
            let folders: Vec<_> = batch.iter().map(|(folder, ..)| folder.clone()).collect();
            let listings = self.reader.call(move || {
                Vec::from_iter(folders.iter().map(|folder| list(folder, area, most)))
            })?;
            for ((folder, depth, is_hidden), listing) in batch.into_iter().zip(listings) {
                let entries = match listing {
                    Ok(entries) => entries,
                    Err(error)
                        if matches!(
                            error.kind(),
                            ErrorKind::NotFound | ErrorKind::NotADirectory
                        ) =>
                    {
                        continue;
                    }
                    // What cannot be listed may still be opened by name.
                    Err(_) => {
                        if matches!(area, Area::Shadowed | Area::Home) {
                            self.found.push(folder);
                        }
                        continue;
                    }
                };
                seen += entries.len();
                for entry in entries {
                    let Entry {
                        path,
                        kind,
                        is_restricted,
                    } = entry;
                    if is_git(&path) {
                        continue;
                    }
                    self.reader.check_time()?;
                    let hide = is_hidden || is_restricted || (self.job.is_protected)(&path);
                    if hide && (!is_hidden || kind.is_symlink()) {
                        self.found.push(path.clone());
                    }
                    // ~/.config is often a link into a folder of dotfiles.
                    let leads_on = kind.is_dir() || kind.is_symlink() && area == Area::Home;
                    if leads_on && depth < deepest && !self.mounts.is_left_out(&path) {
                        waiting.push_back((path, depth + 1, hide));
                    }
                }
                if seen >= most {
                    self.is_partial = true;
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

fn list(folder: &Path, area: Area, most: usize) -> io::Result<Vec<Entry>> {
    // Root owns /etc/shadow and the like, and so needs no capability to read them.
    let by_mode = area == Area::Etc && geteuid().is_root();
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)?.take(most) {
        let entry = entry?;
        let is_restricted = by_mode
            && entry
                .metadata()
                .is_ok_and(|metadata| metadata.mode() & 0o004 == 0);
        entries.push(Entry {
            path: entry.path(),
            kind: entry.file_type()?,
            is_restricted,
        });
    }
    if area == Area::Home {
        entries.sort_by_cached_key(|entry| {
            entry
                .path
                .file_name()
                .is_some_and(|name| !name.as_bytes().starts_with(b"."))
        });
    }
    Ok(entries)
}

struct Reader {
    tasks: Sender<Box<dyn FnOnce() + Send>>,
    deadline: Instant,
}

impl Reader {
    fn start(deadline: Instant) -> Self {
        let (tasks, queue): (_, Receiver<Box<dyn FnOnce() + Send>>) = mpsc::channel();
        std::thread::spawn(move || {
            for task in queue {
                task();
            }
        });
        Self { tasks, deadline }
    }

    fn call<T: Send + 'static>(&self, task: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        let (sender, answer) = mpsc::channel();
        let _ = self.tasks.send(Box::new(move || drop(sender.send(task()))));
        answer
            .recv_timeout(self.deadline.saturating_duration_since(Instant::now()))
            .map_err(|_| out_of_time())
    }

    fn check_time(&self) -> Result<()> {
        if Instant::now() < self.deadline {
            Ok(())
        } else {
            Err(out_of_time())
        }
    }
}

fn out_of_time() -> Refusal {
    Refusal::new(
        Code::Limit,
        "time ran out in the search for protected files, so nothing ran",
        "start the dry-run in a smaller folder, or allow more time",
    )
}
