//! Which files the command sees: the system, the toolchains, its project, and what a person has granted.

mod client;
mod home;
mod system;

use std::io;
use std::path::{Path, PathBuf};

use sysknife_guard::Folders;
use sysknife_sandbox::confine::{Layout, Place};

pub use self::client::Logins;
pub use self::home::GIT_SETTINGS;
use crate::clients::Client;
use crate::git::Repository;
use crate::grants::Grants;
use crate::layer::Layer;
use crate::watch::Survey;

pub const RUNTIME_FOLDER: &str = "/run/user/confined";

/// All that decides what the command sees.
pub struct Wishes<'a> {
    pub grants: &'a Grants,
    pub folders: &'a Folders,
    pub layer: &'a Layer,
    pub client: Option<&'a Client>,
    pub program: &'a Path,
    pub repository: &'a Repository,
    pub survey: &'a Survey,
    pub daemon: &'a Path,
}

/// A layout in the making. It takes paths as the user names them, with links and all.
struct View<'a> {
    layout: Layout,
    wishes: &'a Wishes<'a>,
    /// With no link in its path.
    home: PathBuf,
}

pub fn of(wishes: &Wishes) -> io::Result<(Layout, Logins)> {
    let home = &wishes.grants.home;
    let mut view = View {
        layout: Layout::default(),
        home: home.canonicalize().unwrap_or_else(|_| home.clone()),
        wishes,
    };
    view.add_system();
    view.add_home()?;
    let logins = view.add_clients()?;
    view.add_grants();
    view.add_programs()?;
    view.add_daemon();
    view.keep_guard_out_of_reach();
    view.close_the_ways_through_temporary_folders();
    Ok((view.layout, logins))
}

impl View<'_> {
    /// Shows what `path` leads to, if that exists. Returns its real path.
    fn show(&mut self, path: &Path, place: impl FnOnce(&Path) -> Place) -> Option<PathBuf> {
        let real = path.canonicalize().ok()?;
        self.put(&real, place(&real));
        // The first link on the way leads somewhere that may be reached through further ones.
        let mut ancestors: Vec<_> = path.ancestors().collect();
        while let Some(ancestor) = ancestors.pop() {
            let place = self.without_link_to_home(ancestor);
            if place.is_symlink() && !self.is_visible(&place) {
                let destination = ancestor.canonicalize().ok()?;
                self.put(&place, Place::Link(destination));
                break;
            }
        }
        Some(real)
    }

    fn put(&mut self, path: &Path, place: Place) {
        self.layout.places.insert(path.into(), place);
    }

    /// The home may be behind a link, which the layout has once.
    fn without_link_to_home(&self, path: &Path) -> PathBuf {
        match path.strip_prefix(&self.wishes.grants.home) {
            Ok(rest) => self.home.join(rest),
            Err(_) => path.into(),
        }
    }

    /// The nearest place that `path` is in.
    fn place_of(&self, path: &Path) -> Option<&Place> {
        path.ancestors()
            .find_map(|ancestor| self.layout.places.get(ancestor))
    }

    /// Whether the host's file at this real path is seen inside.
    fn is_visible(&self, path: &Path) -> bool {
        let place = self.place_of(path);
        matches!(
            place,
            Some(
                Place::System
                    | Place::Readable
                    | Place::Layered(_)
                    | Place::Writable
                    | Place::Pinned
            )
        )
    }

    /// A grant wins over the defaults for all that is below it.
    fn add_grants(&mut self) {
        let Wishes {
            grants,
            repository,
            survey,
            ..
        } = self.wishes;
        let readable = grants.read.iter().filter(|path| !grants.is_writable(path));
        let writable = grants.write.iter().chain(&repository.outer_folders);
        let granted = readable
            .map(|path| (path, Place::Readable))
            .chain(writable.map(|path| (path, Place::Writable)));
        let mut opened = Vec::new();
        for (path, place) in granted {
            let Ok(real) = path.canonicalize() else {
                continue;
            };
            self.layout
                .places
                .retain(|other, _| !other.starts_with(&real) || opened.contains(other));
            self.layout
                .hidden
                .retain(|hidden| !hidden.starts_with(&real));
            opened.extend(self.show(path, |_| place));
        }
        for path in &survey.sockets {
            self.put(path, Place::Covered);
        }
        for path in survey.pinned.iter().chain(&repository.other_worktrees) {
            self.pin(path, Place::Pinned);
        }
        for folder in &survey.fixed_folders {
            self.pin(folder, Place::Writable);
        }
        if !self.is_visible(&grants.cwd) && grants.cwd != self.home {
            self.layout
                .places
                .entry(grants.cwd.clone())
                .or_insert(Place::Empty);
        }
    }

    /// A mount cannot be moved, but the folder above it could. So each folder on the way becomes a mount too.
    fn pin(&mut self, path: &Path, place: Place) {
        if self.place_of(path) != Some(&Place::Writable) {
            return;
        }
        for folder in path.ancestors().skip(1) {
            if self.layout.places.contains_key(folder) {
                break;
            }
            self.put(folder, Place::Writable);
        }
        self.put(path, place);
    }

    /// The command connects to the daemon itself, so that the kernel can tell the daemon that it is confined.
    fn add_daemon(&mut self) {
        let socket = self.wishes.daemon;
        // With the whole folder, a socket that the daemon makes anew is seen too.
        let is_usual = socket == Path::new(sysknife_protocol::DEFAULT_SOCKET);
        let shown = if is_usual {
            socket.parent().unwrap_or(socket)
        } else {
            socket
        };
        if is_usual
            || socket
                .metadata()
                .is_ok_and(|found| std::os::unix::fs::FileTypeExt::is_socket(&found.file_type()))
        {
            self.show(shown, |_| Place::Connectable);
        }
    }

    /// No grant opens the guard's state, or lets its policy or its program be changed.
    fn keep_guard_out_of_reach(&mut self) {
        let folders = self.wishes.folders;
        if let Ok(state) = folders.state.canonicalize() {
            self.layout
                .places
                .retain(|path, _| !path.starts_with(&state));
            match self.place_of(&state) {
                Some(Place::Writable) => self.pin(&state, Place::Empty),
                _ if self.is_visible(&state) => self.put(&state, Place::Empty),
                _ => {}
            }
        }
        let policies = [
            folders.user_policy.parent(),
            folders.system_policy.parent(),
            folders.named_policy.as_deref(),
        ];
        for path in policies.into_iter().flatten() {
            if let Ok(real) = path.canonicalize() {
                self.pin(&real, Place::Pinned);
            }
        }
    }

    /// What is shown in /tmp must not get writable folders above it, where a write would seem to work and then be lost.
    fn close_the_ways_through_temporary_folders(&mut self) {
        let mut tops = Vec::new();
        for path in self.layout.places.keys() {
            let mut ancestors = path.ancestors().skip(1);
            let mut top = None;
            let holder = ancestors.find_map(|ancestor| {
                let place = self.layout.places.get(ancestor);
                top = if place.is_none() { Some(ancestor) } else { top };
                place
            });
            if holder == Some(&Place::Temporary) {
                tops.extend(top.map(Path::to_owned));
            }
        }
        for top in tops {
            self.put(&top, Place::Empty);
        }
    }
}
