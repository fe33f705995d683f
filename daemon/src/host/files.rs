//! Loading and changing one path. The path is real, and no link on the way to it is ever followed.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use nix::fcntl::{
    AT_FDCWD, AtFlags, OFlag, OpenHow, ResolveFlag, openat, openat2, readlinkat, renameat,
};
use nix::sys::stat::{Mode, SFlag, UtimensatFlags, fstatat, futimens, mkdirat, utimensat};
use nix::sys::time::TimeSpec;
use nix::unistd::{Gid, Group, Uid, UnlinkatFlags, User, fchownat, symlinkat, unlinkat};
use rustix::fs::{IFlags, ioctl_getflags, ioctl_setflags};
use sysknife_catalogue::AsPlanned;
use sysknife_catalogue::{Bytes, Inode, Meta, Node, Owner};
use xattr::FileExt;

use super::by_descriptor;
use crate::random;

/// The kernel computes these from the content, so a copy of the old ones would be wrong.
const DERIVED_ATTRIBUTES: [&str; 2] = ["security.ima", "security.evm"];
const ACLS: [&str; 2] = ["system.posix_acl_access", "system.posix_acl_default"];

/// A name in a folder that is held open, so that nothing above it can be swapped between looking and writing.
pub struct Place<'p> {
    folder: File,
    name: &'p OsStr,
}

/// Where what is put in a place comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Provenance {
    /// Only this gains access from the folder's default ACL.
    New,
    Edited,
    /// A copy that comes back or is moved. Only this keeps its old time.
    Restored,
}

pub fn load(path: &str) -> io::Result<Node> {
    match Place::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Node::Absent),
        place => place?.load(),
    }
}

/// The folder of the real path `path`, reached through no link, and the name in it.
pub fn open_parent(path: &str) -> io::Result<(File, &OsStr)> {
    let path = Path::new(path);
    let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC);
    let folder = openat2(
        AT_FDCWD,
        path.parent().unwrap_or(path),
        how.resolve(ResolveFlag::RESOLVE_NO_SYMLINKS),
    )?;
    Ok((folder.into(), path.file_name().unwrap_or(".".as_ref())))
}

/// Programs that read a whole folder of settings skip names with a leading dot or a trailing tilde.
pub fn temporary_name() -> String {
    format!(".sysknife-{}~", random::token(12))
}

/// The path of `name` in the folder of `path`.
pub fn beside(path: &str, name: &str) -> String {
    Path::new(path)
        .with_file_name(name)
        .to_string_lossy()
        .into_owned()
}

impl<'p> Place<'p> {
    pub fn open(path: &'p str) -> io::Result<Self> {
        open_parent(path).map(|(folder, name)| Self { folder, name })
    }

    pub fn load(&self) -> io::Result<Node> {
        let found = match fstatat(&self.folder, self.name, AtFlags::AT_SYMLINK_NOFOLLOW) {
            Err(nix::Error::ENOENT) => return Ok(Node::Absent),
            found => found?,
        };
        let special = || io::Error::other("it is a device, a socket or a pipe");
        match SFlag::from_bits_truncate(found.st_mode) & SFlag::S_IFMT {
            SFlag::S_IFLNK => {
                let target = readlinkat(&self.folder, self.name)?.into_string();
                let target = target
                    .map_err(|_| io::Error::other("it points to a name that is not UTF-8"))?;
                return Ok(Node::Link {
                    target,
                    owner: owner(found.st_uid, found.st_gid),
                    inode: AsPlanned(Inode {
                        modified: Some((found.st_mtime, found.st_mtime_nsec)),
                        ..Inode::default()
                    }),
                });
            }
            SFlag::S_IFREG | SFlag::S_IFDIR => {}
            _ => return Err(special()),
        }
        let file = self.open_name(self.name, OFlag::O_RDONLY)?;
        let meta = meta_of(&file)?;
        match file.metadata()?.file_type() {
            kind if kind.is_dir() => Ok(Node::Directory { meta }),
            kind if kind.is_file() => Ok(Node::File {
                content: content(&file)?,
                meta,
            }),
            _ => Err(special()),
        }
    }

    /// Turns `before` into `after`. Other programs see one or the other, never half a file: that is made under the
    /// name `scratch`.
    pub fn put(
        &self,
        before: &Node,
        after: &Node,
        provenance: Provenance,
        scratch: &str,
    ) -> io::Result<()> {
        let was_folder = matches!(before, Node::Directory { .. });
        let is_folder = matches!(after, Node::Directory { .. });
        if *before != Node::Absent && (*after == Node::Absent || was_folder != is_folder) {
            unlinkat(
                &self.folder,
                self.name,
                if was_folder {
                    UnlinkatFlags::RemoveDir
                } else {
                    UnlinkatFlags::NoRemoveDir
                },
            )?;
        }
        match after {
            Node::Absent => {}
            Node::Directory { meta } => {
                if !was_folder {
                    mkdirat(&self.folder, self.name, Mode::S_IRWXU)?;
                }
                let folder = self.open_name(self.name, OFlag::O_DIRECTORY)?;
                let is_the_one = match before {
                    Node::Directory { meta } => meta_of(&folder)? == *meta,
                    _ => is_fresh_folder(&folder)?,
                };
                if !is_the_one {
                    return Err(swapped());
                }
                if !was_folder {
                    disinherit(&folder, provenance)?;
                }
                set_meta(&folder, meta, provenance)?;
            }
            Node::File { content, meta } => {
                return self.put_file(meta, provenance, scratch, |mut file| {
                    file.write_all(&content.0)
                });
            }
            Node::Link {
                target,
                owner,
                inode,
            } => self.swap_in(scratch, |name| {
                let (uid, gid) = ids(owner)?;
                symlinkat(target.as_str(), &self.folder, name)?;
                let link = self.open_name(name, OFlag::O_PATH)?;
                if readlinkat(&link, "").map_err(|_| swapped())? != target.as_str() {
                    return Err(swapped());
                }
                if let Some(time) = old_time(inode, provenance) {
                    let itself = UtimensatFlags::NoFollowSymlink;
                    utimensat(&self.folder, name, &TimeSpec::UTIME_OMIT, &time, itself)?;
                }
                Ok(fchownat(
                    &link,
                    "",
                    Some(uid),
                    Some(gid),
                    AtFlags::AT_EMPTY_PATH | AtFlags::AT_SYMLINK_NOFOLLOW,
                )?)
            })?,
        }
        self.sync()
    }

    /// As [`Self::put`], for a file whose content `fill` writes. Until that has succeeded, only root can open it.
    pub fn put_file(
        &self,
        meta: &Meta,
        provenance: Provenance,
        scratch: &str,
        fill: impl FnOnce(&File) -> io::Result<()>,
    ) -> io::Result<()> {
        self.swap_in(scratch, |name| {
            let file = self.open_name(name, OFlag::O_RDWR | OFlag::O_CREAT | OFlag::O_EXCL)?;
            // Btrfs takes some flags only while a file is empty.
            set_flags(&file, meta.inode.0.flags)?;
            fill(&file)?;
            disinherit(&file, provenance)?;
            set_meta(&file, meta, provenance)
        })?;
        self.sync()
    }

    fn sync(&self) -> io::Result<()> {
        self.open_name(".".as_ref(), OFlag::O_DIRECTORY)?.sync_all()
    }

    fn swap_in(
        &self,
        scratch: &str,
        create: impl FnOnce(&OsStr) -> io::Result<()>,
    ) -> io::Result<()> {
        let name = OsStr::new(scratch);
        create(name)
            .and_then(|()| Ok(renameat(&self.folder, name, &self.folder, self.name)?))
            .inspect_err(|_| {
                let _ = unlinkat(&self.folder, name, UnlinkatFlags::NoRemoveDir);
            })
    }

    fn open_name(&self, name: &OsStr, flags: OFlag) -> io::Result<File> {
        let flags =
            flags | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        Ok(openat(&self.folder, name, flags, Mode::S_IRUSR | Mode::S_IWUSR)?.into())
    }
}

/// Takes away the ACL that `made` got from its folder, unless it is new there.
fn disinherit(made: &File, provenance: Provenance) -> io::Result<()> {
    for name in attributes(made)?.into_keys() {
        if provenance != Provenance::New && ACLS.contains(&&*name) {
            made.remove_xattr(name)?;
        }
    }
    Ok(())
}

pub(super) fn meta_of(file: &File) -> io::Result<Meta> {
    let found = file.metadata()?;
    let inode = Inode {
        modified: Some((found.mtime(), found.mtime_nsec())),
        flags: flags(file),
        is_shared: found.is_file() && found.nlink() > 1,
    };
    Ok(Meta {
        mode: found.mode() & 0o7777,
        owner: owner(found.uid(), found.gid()),
        attributes: attributes(file)?,
        inode: AsPlanned(inode),
    })
}

/// Those that `chattr` sets. A file system without any has none.
pub fn flags(file: &File) -> u32 {
    ioctl_getflags(file).map_or(0, |flags| (flags & IFlags::all()).bits())
}

/// Adds `wanted`, but for the two that would keep the file from being put in its place.
pub fn set_flags(file: &File, wanted: u32) -> io::Result<()> {
    let wanted = IFlags::from_bits_truncate(wanted) - IFlags::IMMUTABLE - IFlags::APPEND;
    // A file that was moved may have come to a file system without flags.
    match ioctl_getflags(file) {
        Ok(present) if !present.contains(wanted) => match ioctl_setflags(file, present | wanted) {
            Err(rustix::io::Errno::OPNOTSUPP) => Ok(()),
            set => Ok(set?),
        },
        _ => Ok(()),
    }
}

/// Whether it can be the one that we have just made. The mode does not tell, since some file systems dictate it.
fn is_fresh_folder(folder: &File) -> io::Result<bool> {
    Ok(std::fs::read_dir(by_descriptor(folder))?.next().is_none())
}

/// Whoever can write to a folder can rename anything in it, and so have root's new owner and mode land on something else.
fn swapped() -> io::Error {
    io::Error::other("another program has put something else in its place")
}

fn content(file: &File) -> io::Result<Bytes> {
    let mut bytes = Vec::new();
    if file
        .take(Node::MAX_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?
        > Node::MAX_BYTES
    {
        let limit = Node::MAX_BYTES >> 20;
        return Err(io::Error::new(
            ErrorKind::FileTooLarge,
            format!("it is over the {limit} MiB that are kept for undo"),
        ));
    }
    Ok(Bytes(bytes.into()))
}

fn attributes(file: &File) -> io::Result<BTreeMap<String, Bytes>> {
    let names = match file.list_xattr() {
        Err(error) if error.raw_os_error() == Some(nix::libc::EOPNOTSUPP) => {
            return Ok(BTreeMap::new());
        }
        names => names?,
    };
    let mut attributes = BTreeMap::new();
    for name in names {
        let name = name
            .into_string()
            .map_err(|_| io::Error::other("it has an attribute whose name is not UTF-8"))?;
        if let Some(value) = file.get_xattr(&name)?
            && !DERIVED_ATTRIBUTES.contains(&&*name)
        {
            attributes.insert(name, Bytes(value.into()));
        }
    }
    Ok(attributes)
}

/// In this order, because a change of owner clears set-id bits and capabilities, and an ACL rewrites the mode.
fn set_meta(file: &File, meta: &Meta, provenance: Provenance) -> io::Result<()> {
    let (uid, gid) = ids(&meta.owner)?;
    fchown(file, Some(uid.as_raw()), Some(gid.as_raw()))?;
    let present = attributes(file)?;
    for (name, value) in meta
        .attributes
        .iter()
        .filter(|(name, value)| present.get(*name) != Some(value))
    {
        file.set_xattr(name, &value.0)?;
    }
    file.set_permissions(Permissions::from_mode(meta.mode))?;
    set_flags(file, meta.inode.0.flags)?;
    if let Some(time) = old_time(&meta.inode, provenance) {
        futimens(file, &TimeSpec::UTIME_OMIT, &time)?;
    }
    file.sync_all()
}

/// None if what is put in place gets the present time.
fn old_time(inode: &Inode, provenance: Provenance) -> Option<TimeSpec> {
    let (seconds, nanoseconds) = inode.modified?;
    (provenance == Provenance::Restored).then(|| TimeSpec::new(seconds, nanoseconds))
}

/// Whether `node` is a file that is set-id, or belongs to anyone but a system account.
pub fn is_a_persons_or_set_id(node: &Node) -> bool {
    const FIRST_PERSON: u32 = 1000;
    let Node::File { meta, .. } = node else {
        return false;
    };
    meta.mode & 0o6000 != 0 || !ids(&meta.owner).is_ok_and(|(uid, _)| uid.as_raw() < FIRST_PERSON)
}

pub fn user_name(uid: u32) -> String {
    User::from_uid(uid.into())
        .ok()
        .flatten()
        .map_or_else(|| uid.to_string(), |user| user.name)
}

pub fn group_name(gid: u32) -> String {
    Group::from_gid(gid.into())
        .ok()
        .flatten()
        .map_or_else(|| gid.to_string(), |group| group.name)
}

pub fn owner(uid: u32, gid: u32) -> Owner {
    Owner {
        user: user_name(uid),
        group: group_name(gid),
    }
}

pub fn user_id(name: &str) -> io::Result<u32> {
    User::from_name(name)?.map_or_else(|| number(name, "user"), |user| Ok(user.uid.as_raw()))
}

pub fn group_id(name: &str) -> io::Result<u32> {
    Group::from_name(name)?.map_or_else(|| number(name, "group"), |group| Ok(group.gid.as_raw()))
}

fn number(name: &str, kind: &str) -> io::Result<u32> {
    name.parse()
        .map_err(|_| io::Error::other(format!("there is no {kind} {name}")))
}

fn ids(owner: &Owner) -> io::Result<(Uid, Gid)> {
    Ok((user_id(&owner.user)?.into(), group_id(&owner.group)?.into()))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_folder_that_is_swapped_in_does_not_get_the_mode_meant_for_another() {
        let scratch = tempfile::tempdir().unwrap();
        let [shown, private] =
            ["shown", "private"].map(|name| scratch.path().canonicalize().unwrap().join(name));
        for (folder, mode) in [(&shown, 0o755), (&private, 0o700)] {
            fs::create_dir(folder)
                .and_then(|()| fs::set_permissions(folder, Permissions::from_mode(mode)))
                .unwrap();
        }
        let place = Place::open(shown.to_str().unwrap()).unwrap();
        let before = place.load().unwrap();
        let after = Node::Directory {
            meta: Meta {
                mode: 0o777,
                ..before.meta().unwrap().clone()
            },
        };

        fs::rename(&private, &shown).unwrap();

        assert!(
            place
                .put(&before, &after, Provenance::Edited, "scratch")
                .is_err()
        );
        assert_eq!(shown.metadata().unwrap().mode() & 0o777, 0o700);
    }
}
