//! Working in a tree that a hostile user may be changing meanwhile.
//!
//! Everything is reached from one open descriptor, through no link and no mount point, and is judged and changed through
//! a descriptor of its own. A user can thus decide only which of the entries that they control are found.

pub mod archive;
mod survey;
mod usage;

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, OpenHow, RenameFlags, ResolveFlag, openat2, renameat2};
use nix::unistd::{UnlinkatFlags, fchownat, unlinkat};
use rustix::fs::{RawDir, StatxFlags, statx};
pub use survey::{error, records, survey};
use sysknife_catalogue::tree::acl::{Acls, StoredAcls};
use sysknife_catalogue::tree::{Item, MAX_DEPTH, Permissions};
use sysknife_catalogue::{EntryKind, Inode};
pub(super) use usage::usage;

use super::{acl, by_descriptor, files, kind};

/// In the namespace that only root can read and write.
const ORIGIN: &str = "trusted.sysknife.origin";
const MAX_NAMES_IN_FOLDER: usize = 1_000_000;

/// One file, folder or link, held so that its name no longer matters. Holding it neither reads nor triggers anything.
pub struct Held {
    file: File,
    /// Relative to the top of its tree.
    pub name: PathBuf,
    pub found: Metadata,
}

pub enum Met<'w> {
    Entry(&'w Held),
    Mount(&'w Path),
    /// A folder that cannot be entered, or is over a limit.
    Obstacle(io::Error),
}

/// A real path as its folder, held open, and a name in it.
pub struct Spot {
    pub folder: Held,
    pub name: OsString,
}

impl Spot {
    pub fn open(path: &str) -> io::Result<Self> {
        let (folder, name) = files::open_parent(path)?;
        Ok(Self {
            folder: Held::top(folder)?,
            name: name.into(),
        })
    }

    /// What is there, as the top of a tree. It may be a mount point.
    pub fn hold(&self) -> io::Result<Option<Held>> {
        unless_gone(
            self.folder
                .open(self.name.as_ref(), ResolveFlag::empty())
                .and_then(Held::top),
        )
    }

    pub fn is_mount_point(&self) -> bool {
        self.folder
            .below(self.name.as_ref())
            .is_err_and(|error| error.kind() == ErrorKind::CrossesDevices)
    }

    /// Never replaces anything.
    pub fn rename(&self, to: &Self) -> io::Result<()> {
        Ok(renameat2(
            &self.folder.file,
            &*self.name,
            &to.folder.file,
            &*to.name,
            RenameFlags::RENAME_NOREPLACE,
        )?)
    }

    /// Whether `entry`, opened here, has no other name. A count of one is not enough: a user can link a file from
    /// elsewhere into the tree, and remove that link again between our opening and our counting.
    pub fn is_only_name_of(&self, entry: &Held) -> io::Result<bool> {
        if entry.found.is_dir() {
            return Ok(true);
        }
        // Reading a folder waits for any unlink in it to end. The kernel's name for the entry then ends in "(deleted)".
        RawDir::new(
            File::open(self.folder.path())?,
            &mut [MaybeUninit::uninit(); 512],
        )
        .next();
        let opened = std::fs::read_link(entry.path())?;
        let is_linked = !opened.as_os_str().as_bytes().ends_with(b" (deleted)");
        Ok(entry.found.nlink() == 1
            && is_linked
            && opened == std::fs::read_link(self.folder.path())?.join(&self.name))
    }

    pub fn remove(&self, is_folder: bool) -> io::Result<()> {
        let flags = if is_folder {
            UnlinkatFlags::RemoveDir
        } else {
            UnlinkatFlags::NoRemoveDir
        };
        unless_gone(unlinkat(&self.folder.file, &*self.name, flags).map_err(Into::into)).map(drop)
    }

    /// Removes `top`, which is here, with all that is in it.
    pub fn remove_tree(&self, top: &Held) -> io::Result<()> {
        // A program that is still writing there can leave a folder not quite empty.
        let attempt = || top.empty(0).and_then(|()| self.remove(true));
        attempt().or_else(|_| attempt()).or_else(|_| attempt())
    }
}

impl Held {
    pub fn top(file: File) -> io::Result<Self> {
        Ok(Self {
            found: file.metadata()?,
            file,
            name: PathBuf::new(),
        })
    }

    /// The entry `name` of this tree; None if it is no longer to be found without a link.
    pub fn below(&self, name: &Path) -> io::Result<Option<Self>> {
        let file = if name.as_os_str().is_empty() {
            self.file.try_clone()
        } else {
            self.open(name, ResolveFlag::RESOLVE_NO_XDEV)
        };
        unless_gone(file.and_then(|file| {
            Ok(Self {
                name: self.name.join(name),
                ..Self::top(file)?
            })
        }))
    }

    /// The entry `name` of this tree, with the spot where it is.
    pub fn locate(&self, name: &Path) -> io::Result<Option<(Spot, Self)>> {
        let (Some(above), Some(last)) = (name.parent(), name.file_name()) else {
            return Ok(None);
        };
        let Some(folder) = self.below(above)? else {
            return Ok(None);
        };
        Ok(folder.below(last.as_ref())?.map(|entry| {
            (
                Spot {
                    folder,
                    name: last.into(),
                },
                entry,
            )
        }))
    }

    pub fn spot(&self, name: impl Into<OsString>) -> io::Result<Spot> {
        Ok(Spot {
            folder: Self::top(self.file.try_clone()?)?,
            name: name.into(),
        })
    }

    /// Meets this entry, then all below it by name, each folder before what is in it.
    pub fn walk(&self, meet: &mut impl FnMut(Met) -> io::Result<()>) -> io::Result<()> {
        meet(Met::Entry(self))?;
        if !self.found.is_dir() {
            return Ok(());
        }
        let names = match self.names(self.name.iter().count()) {
            Ok(names) => names,
            Err(error) => return meet(Met::Obstacle(error)),
        };
        for name in names {
            match self.below(name.as_ref()) {
                Ok(Some(entry)) => entry.walk(meet)?,
                Ok(None) => {}
                Err(error) if error.kind() == ErrorKind::CrossesDevices => {
                    meet(Met::Mount(&self.name.join(name)))?
                }
                Err(error) => return meet(Met::Obstacle(error)),
            }
        }
        Ok(())
    }

    pub fn item(&self) -> Item {
        let found = &self.found;
        let kind = kind(&self.found);
        let has_capabilities = || {
            matches!(
                xattr::get_deref(self.path(), "security.capability"),
                Ok(Some(_))
            )
        };
        Item {
            name: self.name.clone(),
            kind,
            inode: found.ino(),
            bytes: if kind == EntryKind::File {
                found.len()
            } else {
                0
            },
            modified: (found.mtime(), found.mtime_nsec()),
            permissions: Permissions {
                uid: found.uid(),
                gid: found.gid(),
                mode: found.mode() & 0o7777,
            },
            stored_acls: match kind {
                EntryKind::Link => StoredAcls::default(),
                _ => acl::stored(&self.file, found.is_dir()),
            },
            lock: self.lock(),
            is_shared: kind != EntryKind::Directory && found.nlink() > 1,
            is_privileged: kind == EntryKind::File
                && (found.mode() & 0o6000 != 0 || has_capabilities()),
        }
    }

    /// statx tells this without opening the file.
    fn lock(&self) -> Option<&'static str> {
        let found = statx(
            &self.file,
            "",
            rustix::fs::AtFlags::EMPTY_PATH,
            StatxFlags::empty(),
        )
        .ok()?;
        // The two flags have the same bits here as for chattr.
        Inode {
            is_shared: false,
            flags: found.stx_attributes.bits() as u32,
            modified: None,
        }
        .lock()
    }

    /// As `chattr` sets them. Only files and folders have any.
    pub fn flags(&self) -> u32 {
        let has_flags = self.found.is_file() || self.found.is_dir();
        if has_flags {
            File::open(self.path()).map_or(0, |file| files::flags(&file))
        } else {
            0
        }
    }

    pub fn set_flags(&self, flags: u32) -> io::Result<()> {
        files::set_flags(&File::open(self.path())?, flags)
    }

    pub fn permissions_now(&self) -> io::Result<Permissions> {
        let found = self.file.metadata()?;
        Ok(Permissions {
            uid: found.uid(),
            gid: found.gid(),
            mode: found.mode() & 0o7777,
        })
    }

    pub fn set_permissions(&self, Permissions { uid, gid, mode }: Permissions) -> io::Result<()> {
        if (uid, gid) != (self.found.uid(), self.found.gid()) {
            let flags = AtFlags::AT_EMPTY_PATH | AtFlags::AT_SYMLINK_NOFOLLOW;
            fchownat(&self.file, "", Some(uid.into()), Some(gid.into()), flags)?;
        }
        if self.found.is_symlink() || mode == self.found.mode() & 0o7777 {
            return Ok(());
        }
        std::fs::set_permissions(self.path(), PermissionsExt::from_mode(mode))
    }

    pub fn set_acls(&self, wanted: &Acls) -> io::Result<()> {
        acl::store(&self.file, wanted)
    }

    pub fn origin(&self) -> Option<String> {
        if self.found.is_symlink() {
            return None;
        }
        let value = xattr::get_deref(self.path(), ORIGIN).ok()??;
        String::from_utf8(value).ok()
    }

    /// Where a file system cannot store it, the same step is refused a second time instead of being found done.
    pub fn set_origin(&self, origin: &str) {
        let _ = xattr::set_deref(self.path(), ORIGIN, origin.as_bytes());
    }

    /// Writes out all that is pending on the file system of this folder.
    pub fn sync(&self) -> io::Result<()> {
        Ok(rustix::fs::syncfs(File::open(self.path())?)?)
    }

    /// A name that leads to exactly this entry.
    pub fn path(&self) -> String {
        by_descriptor(&self.file)
    }

    /// As `path`, for a program that we start.
    pub fn path_for_child(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd())
    }

    fn open(&self, name: &Path, resolve: ResolveFlag) -> io::Result<File> {
        let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC);
        let how =
            how.resolve(resolve | ResolveFlag::RESOLVE_NO_SYMLINKS | ResolveFlag::RESOLVE_BENEATH);
        Ok(openat2(&self.file, name, how)?.into())
    }

    fn names(&self, depth: usize) -> io::Result<Vec<OsString>> {
        let Some(entries) = unless_gone(std::fs::read_dir(self.path()))? else {
            return Ok(Vec::new());
        };
        let entries = entries
            .take(MAX_NAMES_IN_FOLDER + 1)
            .map_while(|entry| unless_gone(entry).transpose());
        let mut names = entries
            .map(|entry| Ok(entry?.file_name()))
            .collect::<io::Result<Vec<_>>>()?;
        let longest = names.iter().map(|name| name.as_bytes().len()).max();
        if names.len() > MAX_NAMES_IN_FOLDER {
            return Err(over_limit(format!(
                "a folder in it has more than {MAX_NAMES_IN_FOLDER} entries"
            )));
        }
        if longest.is_some_and(|longest| {
            depth >= MAX_DEPTH || self.name.as_os_str().len() + longest > 4000
        }) {
            return Err(over_limit(format!(
                "it goes more than {MAX_DEPTH} folders or 4000 bytes of path deep"
            )));
        }
        names.sort();
        Ok(names)
    }

    fn empty(&self, depth: usize) -> io::Result<()> {
        for name in self.names(depth)? {
            let Some(entry) = self.below(name.as_ref())? else {
                continue;
            };
            if entry.found.is_dir() {
                entry.empty(depth + 1)?;
            }
            self.spot(name)?.remove(entry.found.is_dir())?;
        }
        Ok(())
    }
}

/// Removes whatever is at the real path `path`, which has a name from [`files::temporary_name`].
pub fn remove_scratch(path: &str) -> io::Result<()> {
    let Some(spot) = unless_gone(Spot::open(path))? else {
        return Ok(());
    };
    match spot.hold()? {
        Some(top) if top.found.is_dir() => spot.remove_tree(&top),
        Some(_) => spot.remove(false),
        None => Ok(()),
    }
}

fn over_limit(what: String) -> io::Error {
    io::Error::new(ErrorKind::FileTooLarge, what)
}

/// None if the name is gone, or something on the way to it is no longer a folder.
pub fn unless_gone<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome
        .as_ref()
        .err()
        .and_then(io::Error::raw_os_error)
        .map(Errno::from_raw)
    {
        Some(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP) => Ok(None),
        _ => outcome.map(Some),
    }
}
