//! Compares the view with the real folder, wherever an upper layer shows that something was touched.
//!
//! No process is left in the sandbox by now, and no link is followed.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use rustix::fs::{Mode, OFlags, open};
use sha2::{Digest, Sha256};

use crate::report::{Change, Effect, Kind, relative};
use crate::shadow_view::View;
use crate::view::{Shadow, inside, moved};

/// A path that is still to be looked at.
struct Pending {
    path: PathBuf,
    /// Whether its parent was a folder before the command ran.
    had_parent: bool,
    /// Whether its parent is one now.
    has_parent: bool,
}

/// A path that may have changed.
struct Pair {
    path: PathBuf,
    before: Option<Side>,
    after: Option<Side>,
}

#[derive(Clone, Copy, PartialEq)]
struct Side {
    kind: Kind,
    mode: u32,
}

/// Also returns whether the list is complete. Names come first, so that a lack of time costs hashes before rows.
pub fn changes(view: &View, folder: &Path, deadline: Instant) -> (Vec<Change>, bool) {
    let mut comparison = Comparison {
        deadline,
        pairs: Vec::new(),
        buffer: vec![0; 1 << 16],
        is_complete: true,
    };
    for shadow in &view.overlays.shadows {
        let mut waiting = vec![Pending {
            path: shadow.real.clone(),
            had_parent: true,
            has_parent: true,
        }];
        while let Some(next) = waiting.pop() {
            let visited = comparison.visit(shadow, next, &mut waiting);
            comparison.is_complete &= visited.is_ok();
            if comparison.check_time().is_err() {
                comparison.is_complete &= waiting.is_empty();
                break;
            }
        }
    }
    let pairs = std::mem::take(&mut comparison.pairs);
    let mut changes: Vec<_> = pairs
        .iter()
        .filter_map(|pair| comparison.change(pair, view, folder))
        .collect();
    changes.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    (changes, comparison.is_complete)
}

struct Comparison {
    deadline: Instant,
    pairs: Vec<Pair>,
    buffer: Vec<u8>,
    is_complete: bool,
}

impl Comparison {
    /// Notes the path if it may have changed, and adds what is in it to `waiting`.
    fn visit(
        &mut self,
        shadow: &Shadow,
        next: Pending,
        waiting: &mut Vec<Pending>,
    ) -> io::Result<()> {
        let Pending {
            path,
            had_parent,
            has_parent,
        } = next;
        let [stand_in, upper] =
            [&shadow.stand_ins, &shadow.upper].map(|layer| moved(&path, &shadow.real, layer));
        let before = if !had_parent {
            None
        } else if let Some(hidden) = side(&stand_in)? {
            Some(hidden)
        } else {
            side(&path)?
        };
        let after = if has_parent {
            side(&inside(&path))?
        } else {
            None
        };
        let [was_folder, is_folder] =
            [before, after].map(|side| side.is_some_and(|side| side.kind == Kind::Folder));

        let mut names = if is_folder {
            names_in(&upper)?
        } else {
            BTreeSet::new()
        };
        // The top of an overlay cannot have been replaced, so there the upper layer has every deletion.
        if was_folder && path != shadow.real {
            let remaining = if is_folder {
                names_in(&inside(&path))?
            } else {
                BTreeSet::new()
            };
            let former = names_in(&path);
            self.is_complete &= former.is_ok();
            let former = former.unwrap_or_default();
            names.extend(former.into_iter().filter(|name| !remaining.contains(name)));
        }
        waiting.extend(names.iter().map(|name| Pending {
            path: path.join(name),
            had_parent: was_folder,
            has_parent: is_folder,
        }));

        let pair = match (was_folder, is_folder) {
            (true, true) if before == after => return Ok(()),
            // A folder that comes or goes is told by its files, if it has any.
            (true, false) if !names.is_empty() => Pair {
                path,
                before: None,
                after,
            },
            (false, true) if !names.is_empty() => Pair {
                path,
                before,
                after: None,
            },
            _ => Pair {
                path,
                before,
                after,
            },
        };
        self.pairs.push(pair);
        Ok(())
    }

    fn change(&mut self, pair: &Pair, view: &View, folder: &Path) -> Option<Change> {
        let Pair {
            path,
            before,
            after,
        } = pair;
        let (change, kind) = match (before, after) {
            (None, None) => return None,
            (None, Some(after)) => (Effect::Created, after.kind),
            (Some(_), Some(after)) => (Effect::Modified, after.kind),
            (Some(before), None) => (Effect::Deleted, before.kind),
        };
        // The hash of a short secret would give it away.
        let protected = view.overlays.hidden.covers(path);
        let mut hash = |path: &Path, side: &Option<Side>| {
            if protected {
                return None;
            }
            let hashed = self.hash(path, side.as_ref()?.kind);
            self.is_complete &= hashed.is_ok();
            hashed.ok()?
        };
        let sha256_before = hash(path, before);
        let sha256_after = hash(&inside(path), after);
        if before == after && sha256_before.is_some() && sha256_before == sha256_after {
            return None;
        }
        let modes = before
            .zip(*after)
            .filter(|(before, after)| before.kind == after.kind && before.mode != after.mode);
        let octal = |side: Side| format!("{:04o}", side.mode);
        let mode_before = modes.map(|(before, _)| octal(before));
        let mode_after = modes.map(|(_, after)| octal(after));
        let path = relative(path, folder);
        Some(Change {
            path,
            change,
            kind,
            sha256_before,
            sha256_after,
            mode_before,
            mode_after,
            protected,
        })
    }

    fn hash(&mut self, path: &Path, kind: Kind) -> io::Result<Option<String>> {
        let mut hasher = Sha256::new();
        self.check_time()?;
        match kind {
            Kind::Folder | Kind::Special => return Ok(None),
            Kind::Link => hasher.update(path.read_link()?.as_os_str().as_bytes()),
            Kind::File => {
                let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
                let mut file = File::from(open(path, flags, Mode::empty())?);
                while let count @ 1.. = file.read(&mut self.buffer)? {
                    self.check_time()?;
                    hasher.update(&self.buffer[..count]);
                }
            }
        }
        Ok(Some(hex::encode(hasher.finalize())))
    }

    fn check_time(&self) -> io::Result<()> {
        if Instant::now() < self.deadline {
            Ok(())
        } else {
            Err(io::ErrorKind::TimedOut.into())
        }
    }
}

fn side(path: &Path) -> io::Result<Option<Side>> {
    let kind = |status: &Metadata| {
        if status.is_file() {
            Kind::File
        } else if status.is_dir() {
            Kind::Folder
        } else if status.is_symlink() {
            Kind::Link
        } else {
            Kind::Special
        }
    };
    match path.symlink_metadata() {
        Ok(status) => Ok(Some(Side {
            kind: kind(&status),
            mode: status.mode() & 0o7777,
        })),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

fn names_in(folder: &Path) -> io::Result<BTreeSet<OsString>> {
    fs::read_dir(folder)?
        .map(|entry| Ok(entry?.file_name()))
        .collect()
}
