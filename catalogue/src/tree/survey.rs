//! What a walk finds, and the rules that the preview and the worker both apply to it.

use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sysknife_base::wildcard::matches_simple;

use super::acl::{Acls, StoredAcls};
use crate::AsPlanned;
use crate::text::word;
use crate::{Bytes, EntryKind, Refusal, Result};

/// The result of a look at the host as root.
pub struct Seen<T> {
    pub found: Result<T>,
    /// Whether the requester could have learnt `found` without sysknife.
    pub public: bool,
}

/// A folder with all that is in it, or a single file, as a walk found it.
pub struct Tree {
    /// Free of links and `..`.
    pub path: String,
    /// The top first, and each folder before what is in it. Empty if nothing is at `path`.
    pub items: Vec<Item>,
    /// Mount points, which the walk did not enter.
    pub mounts: Vec<PathBuf>,
    pub is_mount_point: bool,
    /// What the step that made the top wrote on it to know it again.
    pub origin: Option<String>,
    /// Seconds since 1970.
    pub surveyed: i64,
}

/// One entry of a [`Tree`].
#[derive(Clone, Debug)]
pub struct Item {
    /// Relative to the top, for which it is empty.
    pub name: PathBuf,
    pub kind: EntryKind,
    pub inode: u64,
    pub bytes: u64,
    /// Seconds and nanoseconds.
    pub modified: (i64, i64),
    pub permissions: Permissions,
    pub stored_acls: StoredAcls,
    /// The flag that keeps even root from changing it.
    pub lock: Option<&'static str>,
    /// It has other names, which may lie anywhere on its file system.
    pub is_shared: bool,
    /// It has a set-id bit or capabilities.
    pub is_privileged: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Permissions {
    pub uid: u32,
    pub gid: u32,
    pub mode: u32,
}

impl Permissions {
    pub(crate) fn readable_by_all(is_folder: bool) -> u32 {
        if is_folder { 0o005 } else { 0o004 }
    }
}

impl Tree {
    pub fn empty(path: &str, surveyed: i64) -> Self {
        Self {
            path: path.into(),
            items: Vec::new(),
            mounts: Vec::new(),
            is_mount_point: false,
            origin: None,
            surveyed,
        }
    }

    pub fn top(&self) -> Option<&Item> {
        self.items.first()
    }

    pub fn path_of(&self, name: &Path) -> String {
        if name.as_os_str().is_empty() {
            self.path.clone()
        } else {
            format!("{}/{}", self.path, name.display())
        }
    }

    pub fn bytes(&self) -> u64 {
        self.items
            .iter()
            .fold(0, |sum, item| sum.saturating_add(item.bytes))
    }

    /// Refuses a change to `items` of this tree if one of them is immutable or append-only.
    pub fn refuse_locked<'i>(&self, items: impl IntoIterator<Item = &'i Item>) -> Result<()> {
        for item in items {
            if let Some(flag) = item.lock {
                return Err(Refusal::locked(&self.path_of(&item.name), flag));
            }
        }
        Ok(())
    }

    /// What an outcome says if `count` entries did not get the owner and mode that were asked for.
    pub fn remark_on_exempt(&self, count: usize) -> Option<String> {
        if count == 0 {
            return None;
        }
        let place = word(&self.path);
        Some(format!(
            "{count} set-id, special or hard-linked file(s) in {place} keep their owner and mode"
        ))
    }

    /// As [`Self::remark_on_exempt`], for a change of ACLs.
    pub fn remark_on_exempt_acls(&self, count: usize) -> Option<String> {
        let place = word(&self.path);
        (count > 0).then(|| {
            format!("{count} set-id, special or hard-linked file(s) in {place} keep their ACL")
        })
    }

    /// Changes when an entry comes or goes.
    pub fn names(&self) -> u64 {
        fingerprint(self.items.iter().map(|item| &item.name))
    }

    /// Changes when a file does too. It survives archiving, which drops sockets.
    pub fn contents(&self) -> u64 {
        let archived = self
            .items
            .iter()
            .filter(|item| item.kind != EntryKind::Other);
        fingerprint(archived.map(|item| {
            (
                &item.name,
                item.bytes,
                (item.kind == EntryKind::File).then_some(item.modified),
            )
        }))
    }
}

fn fingerprint(values: impl Iterator<Item = impl Hash>) -> u64 {
    let mut hasher = DefaultHasher::new();
    for value in values {
        value.hash(&mut hasher);
    }
    hasher.finish()
}

impl Item {
    pub fn acls(&self) -> Acls {
        self.stored_acls.with_mode(self.permissions.mode)
    }

    /// Not everyone may read it, or reach what is in it.
    pub fn is_private(&self) -> bool {
        let readable = Permissions::readable_by_all(self.kind == EntryKind::Directory);
        self.permissions.mode & readable != readable
    }

    /// Why its owner and mode are never changed. Whoever had a set-id file meanwhile could rewrite it before an undo.
    pub fn exemption(&self) -> Option<&'static str> {
        match self.kind {
            EntryKind::Other => Some("a device, a socket or a pipe"),
            _ if self.is_shared => Some("it has other hard links, which may lie elsewhere"),
            _ if self.is_privileged => Some("it has a set-id bit or capabilities"),
            _ => None,
        }
    }
}

/// The owner and modes that a tree is to have. What is left out stays.
pub struct Grant {
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub file_mode: Option<u32>,
    pub folder_mode: Option<u32>,
}

impl Grant {
    /// None if `item` is already so. A link keeps its owner: as root's, one that a user planted would be trusted.
    pub fn record(&self, item: &Item) -> Option<Record> {
        let from = item.permissions;
        let mode = match item.kind {
            EntryKind::File => self.file_mode,
            EntryKind::Directory => self.folder_mode,
            EntryKind::Link => return None,
            EntryKind::Other => None,
        };
        let uid = self.uid.unwrap_or(from.uid);
        let gid = self.gid.unwrap_or(from.gid);
        let to = Permissions {
            uid,
            gid,
            mode: mode.unwrap_or(from.mode),
        };
        if to == from {
            return None;
        }
        Some(Record {
            name: Bytes(item.name.as_os_str().as_bytes().into()),
            kind: item.kind,
            from,
            to,
        })
    }
}

/// A change to one entry's owner and mode.
#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    name: Bytes,
    kind: EntryKind,
    pub from: Permissions,
    pub to: Permissions,
}

impl Record {
    pub fn name(&self) -> &Path {
        OsStr::from_bytes(&self.name.0).as_ref()
    }

    pub fn reversed(&self) -> Self {
        Self {
            from: self.to,
            to: self.from,
            ..self.clone()
        }
    }

    /// Whether `item` is as it was, as it is to be, or halfway, as a crash can leave it.
    pub fn fits(&self, item: &Item) -> bool {
        let found = item.permissions;
        let ends = [self.from, self.to];
        item.kind == self.kind
            && item.exemption().is_none()
            && ends
                .iter()
                .any(|end| (end.uid, end.gid) == (found.uid, found.gid))
            && ends.iter().any(|end| end.mode == found.mode)
    }
}

/// Which files are old enough to go.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stale {
    /// For a file's own name, with `*` and `?`.
    pub pattern: String,
    /// Seconds since 1970. It stays as planned, so nothing that has aged since the preview is deleted.
    pub before: AsPlanned<i64>,
}

impl Stale {
    pub fn selects(&self, item: &Item) -> bool {
        let name = item.name.file_name().unwrap_or_default().to_string_lossy();
        item.kind == EntryKind::File
            && item.modified.0 < self.before.0
            && matches_simple(&self.pattern, &name)
    }
}
