//! Undoes changes to files that would later run outside, such as a git hook.
//!
//! What exists is mounted read-only. But nothing can be mounted where there is no file, and git must be able to change its
//! own settings. So those are compared with how they were, several times a second and when the command has ended.

mod files;
mod git_settings;
mod survey;

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use self::files::{Entries, Entry};
use self::survey::SETTINGS;
pub use self::survey::{Survey, named_git_folder};

const GIT_SETTINGS: [&str; 2] = ["config", "config.worktree"];

pub struct Watch {
    roots: Vec<PathBuf>,
    /// Files and folders, besides those of git.
    paths: BTreeSet<PathBuf>,
    git_folders: BTreeSet<PathBuf>,
    /// With their inodes. While one is mounted inside, any change to it is the user's own.
    pinned: BTreeMap<PathBuf, u64>,
    accepted: Entries,
}

/// One change that was taken back.
pub struct Undone {
    pub path: PathBuf,
    /// For git's settings, which ones.
    pub settings: Vec<String>,
    /// What the command had written.
    pub content: Option<Vec<u8>>,
    pub failure: Option<String>,
}

impl Watch {
    /// `hooks` is a further folder from which git runs hooks.
    pub fn start(roots: Vec<PathBuf>, survey: &Survey, hooks: Option<PathBuf>) -> Self {
        let settings = roots
            .iter()
            .flat_map(|root| SETTINGS.map(|name| root.join(name)));
        let pinned = survey
            .pinned
            .iter()
            .filter_map(|path| Some((path.clone(), inode_of(path)?)));
        let mut watch = Self {
            paths: settings
                .chain(survey.envrc_files.iter().cloned())
                .chain(hooks)
                .collect(),
            git_folders: survey
                .git_folders
                .iter()
                .cloned()
                .chain(roots.iter().map(|root| root.join(".git")))
                .collect(),
            pinned: pinned.collect(),
            accepted: Entries::new(),
            roots,
        };
        watch.accepted = watch.present();
        watch
    }

    /// Also searches the whole project for new repositories and `.envrc` files.
    pub fn undo_all(&mut self) -> Vec<Undone> {
        let survey = Survey::of(&self.roots);
        self.git_folders.extend(survey.git_folders);
        self.paths.extend(survey.envrc_files);
        self.undo_known()
    }

    pub fn undo_known(&mut self) -> Vec<Undone> {
        let present = self.present();
        self.accept_the_users_own(&present);
        let paths: BTreeSet<_> = present
            .keys()
            .chain(self.accepted.keys())
            .cloned()
            .collect();
        let mut undone = Vec::new();
        for path in paths {
            let now = present.get(&path);
            if now != self.accepted.get(&path) {
                undone.extend(self.judge(path, now));
            }
        }
        undone
    }

    fn present(&self) -> Entries {
        let mut entries = Entries::new();
        let of_git = self.git_folders.iter().flat_map(|folder| {
            ["hooks", "commondir"]
                .into_iter()
                .chain(GIT_SETTINGS)
                .map(|name| folder.join(name))
        });
        for path in self.paths.iter().cloned().chain(of_git) {
            if let Some(root) = self.root_of(&path) {
                files::gather(root, &path, &mut entries);
            }
        }
        entries
    }

    fn root_of(&self, path: &Path) -> Option<&Path> {
        self.roots
            .iter()
            .map(PathBuf::as_path)
            .find(|root| path.starts_with(root))
    }

    /// If the user replaces a pinned file, its mount is gone, and from then on it is watched like the others.
    fn accept_the_users_own(&mut self, present: &Entries) {
        for path in self.pinned.keys() {
            self.accepted.retain(|other, _| !other.starts_with(path));
            let below = present.iter().filter(|(other, _)| other.starts_with(path));
            self.accepted
                .extend(below.map(|(other, entry)| (other.clone(), entry.clone())));
        }
        self.pinned
            .retain(|path, inode| inode_of(path) == Some(*inode));
    }

    /// For a path that is no longer as it was accepted.
    fn judge(&mut self, path: PathBuf, now: Option<&Entry>) -> Option<Undone> {
        let mut wanted = self.accepted.get(&path).cloned();
        let mut settings = Vec::new();
        let git_folder = path
            .parent()
            .filter(|folder| self.git_folders.contains(*folder));
        match (now, git_folder) {
            // A repository may be deleted with all that is in it.
            (None, _)
                if self
                    .git_folders
                    .iter()
                    .any(|folder| path.starts_with(folder) && !folder.exists()) =>
            {
                wanted = None
            }
            (Some(Entry::File { content, mode }), Some(folder))
                if GIT_SETTINGS.iter().any(|name| path.ends_with(name)) =>
            {
                let old = match &wanted {
                    Some(Entry::File { content, .. }) => &content[..],
                    _ => &[],
                };
                if let Some((content, names)) =
                    git_settings::cleaned(old, content, folder, self.root_of(&path)?)
                {
                    wanted = Some(Entry::File {
                        content,
                        mode: *mode,
                    });
                    settings = names;
                }
            }
            (Some(Entry::File { content, .. }), Some(folder))
                if is_of_a_new_worktree(folder, content) =>
            {
                wanted = now.cloned()
            }
            (None, Some(_)) => wanted = None,
            // A new worktree has a copy of the project's own.
            (Some(entry), None) if path.ends_with(".envrc") && self.is_a_roots_envrc(entry) => {
                wanted = now.cloned()
            }
            (None, None)
                if path.ends_with(".envrc") && !path.parent().is_some_and(Path::exists) =>
            {
                wanted = None
            }
            _ => {}
        }
        let is_accepted = wanted.as_ref() == now;
        let failure = if is_accepted {
            None
        } else {
            files::put_back(&path, wanted.as_ref()).err()
        };
        match wanted {
            Some(entry) => self.accepted.insert(path.clone(), entry),
            None => self.accepted.remove(&path),
        };
        let content = match now {
            Some(Entry::File { content, .. }) => Some(content.clone()),
            _ => None,
        };
        (!is_accepted).then(|| Undone {
            path,
            settings,
            content,
            failure: failure.map(|error| error.to_string()),
        })
    }

    fn is_a_roots_envrc(&self, entry: &Entry) -> bool {
        self.roots
            .iter()
            .any(|root| self.accepted.get(&root.join(".envrc")) == Some(entry))
    }
}

/// Any other `commondir` would have git take its hooks and settings from a folder that is not watched.
fn is_of_a_new_worktree(git_folder: &Path, commondir: &[u8]) -> bool {
    git_folder
        .parent()
        .is_some_and(|folder| folder.ends_with("worktrees"))
        && commondir.trim_ascii() == b"../.."
}

fn inode_of(path: &Path) -> Option<u64> {
    path.symlink_metadata().ok().map(|found| found.ino())
}
