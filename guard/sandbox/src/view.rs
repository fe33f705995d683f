//! The file system that the command sees.
//!
//! Every folder of the host is shown through an overlay, never bound. An overlay has inodes of its own, so a socket or
//! a FIFO seen through it is not the host's, wherever it lies. From the top, an overlay's layers are:
//!
//! | Layer | Holds |
//! |---|---|
//! | upper | the command's writes; only in the shadowed folder |
//! | stand-ins | an empty file or folder for each hidden one |
//! | stops | a file where a hidden folder is, which keeps the real folder from being merged in |
//! | real | the host's folder |
//!
//! A user may not overlay a folder that has a mount below it. Such a folder is *rebuilt* among the stand-ins, and each
//! folder in it gets an overlay of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::ops::Bound;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};

use nix::mount::{MsFlags, mount};
use nix::unistd::{Gid, Uid, setfsgid, setfsuid};
use rustix::fs::{Access, FileType, Mode, OFlags, StatVfsMountFlags, access, fstat, open, statvfs};

use crate::Context;
use crate::mounts::Mounts;

/// A tmpfs is mounted here, in the monitor's namespace. No other folder is sure to exist and not be needed.
pub const STAGING: &str = "/sys";
pub const ROOT: &str = "/sys/root";

pub const DEVICES: [&str; 5] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
];
/// A larger file in a rebuilt folder is shown read-only, not copied.
const MAX_COPY_BYTES: u64 = 16_000_000;
/// Without these nothing can run, so they must not stay empty.
const ESSENTIAL: [&str; 3] = ["/", "/etc", "/usr"];
pub const NONE: Option<&str> = None;

/// What a [`Builder`] has made of the host's folders.
#[derive(Default)]
pub struct Overlays {
    pub shadows: Vec<Shadow>,
    /// Places in the shadowed folder whose changes cannot be shown.
    pub unshadowed: Vec<PathBuf>,
    pub hidden: Hidden,
}

/// An overlay that takes writes.
pub struct Shadow {
    pub real: PathBuf,
    pub stand_ins: PathBuf,
    pub upper: PathBuf,
}

#[derive(Default)]
pub struct Hidden(pub BTreeSet<PathBuf>);

impl Hidden {
    pub fn covers(&self, path: &Path) -> bool {
        path.ancestors().any(|ancestor| self.0.contains(ancestor))
    }

    fn outermost_below<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = &'a PathBuf> {
        let later = self
            .0
            .range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
        later
            .take_while(move |path| path.starts_with(folder))
            .filter(|path| !path.parent().is_some_and(|up| self.covers(up)))
    }
}

/// Where the monitor finds the command's view of a host path.
pub fn inside(path: &Path) -> PathBuf {
    moved(path, "/".as_ref(), ROOT.as_ref())
}

pub fn moved(path: &Path, from: &Path, to: &Path) -> PathBuf {
    to.components()
        .chain(path.components().skip(from.components().count()))
        .collect()
}

/// Covers [`STAGING`] with a tmpfs, and returns the host's mounts as they were before.
pub fn start_staging() -> io::Result<Mounts> {
    let mounts = Mounts::read()?;
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)
        .while_doing("making the mounts private")?;
    mount_tmpfs(STAGING.as_ref(), "mode=755")?;
    fs::create_dir(ROOT)?;
    Ok(mounts)
}

pub fn mount_tmpfs(target: &Path, options: &str) -> io::Result<()> {
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
    mount(Some("tmpfs"), target, Some("tmpfs"), flags, Some(options))
        .while_doing("mounting a tmpfs")
}

/// Gives `/dev` its links to the standard streams.
pub fn link_streams() -> io::Result<()> {
    for (name, target) in [
        ("fd", ""),
        ("stdin", "/0"),
        ("stdout", "/1"),
        ("stderr", "/2"),
    ] {
        symlink(
            format!("/proc/self/fd{target}"),
            inside("/dev".as_ref()).join(name),
        )?;
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Folder,
    File,
    Device,
    Private,
}

/// Where an overlay's writes go.
#[derive(Clone, Copy)]
enum Writes<'a> {
    Refused,
    /// Into this new folder, from which the dry-run reads them.
    Shadowed(&'a Path),
    /// Into this folder, which holds those of earlier runs.
    Kept(&'a Path),
}

/// Shows folders of the host. The dry-run and confinement each tell it which.
pub struct Builder<'a> {
    pub overlays: Overlays,
    /// The folder whose changes a dry-run lists.
    pub shadowed: Option<&'a Path>,
    /// Holds the shadowed folder's writes, and the private folders.
    pub store: PathBuf,
    /// These can be reached even through a folder that cannot be listed.
    pub known_paths: Vec<&'a Path>,
    /// Files directly in a shown folder, with the text that each has inside.
    pub replaced: BTreeMap<PathBuf, String>,
    pub mounts: Mounts,
    pub in_user_namespace: bool,
    /// Root owns the system's secrets, and so needs no privilege to read them. An overlay that nobody has mounted
    /// shows only what anybody can read.
    pub mounts_as_nobody: bool,
    /// Sorted by path, so that a folder is mounted before what is in it.
    pub waiting: BTreeMap<PathBuf, Part>,
    pub copy_budget: u64,
    pub parts_added: usize,
}

impl Builder<'_> {
    /// Adds all that is waiting, and what that brings with it.
    pub fn add_waiting(&mut self) -> io::Result<()> {
        while let Some((path, part)) = self.waiting.pop_first() {
            self.add(&path, part)?;
        }
        Ok(())
    }

    /// Shows a folder whose changes go to `layer`, and stay there for later runs.
    pub fn add_layered(&mut self, path: &Path, layer: &Path) -> io::Result<()> {
        self.overlay(path, Writes::Kept(layer))?;
        self.add_waiting()
    }

    fn is_shadowed(&self, path: &Path) -> bool {
        self.shadowed.is_some_and(|folder| path.starts_with(folder))
    }

    fn next_name(&mut self) -> String {
        self.parts_added += 1;
        self.parts_added.to_string()
    }

    fn add(&mut self, path: &Path, part: Part) -> io::Result<()> {
        let target = inside(path);
        let name = self.next_name();
        let stored = self.store.join(name);
        let is_shadowed = self.is_shadowed(path);
        if is_shadowed && part != Part::Folder && part != Part::Device {
            self.overlays.unshadowed.push(path.into());
        }
        match part {
            Part::Device => File::create(&target)
                .and_then(|_| bind_read_only(path, FileType::CharacterDevice))
                .at(path),
            Part::File => bind_read_only(path, FileType::RegularFile).at(path),
            // It lies in something that is not shown.
            Part::Private if fs::create_dir_all(&target).is_err() => Ok(()),
            Part::Private => {
                fs::create_dir(&stored)?;
                // In a sticky folder, `>/dev/null` would be refused, as the device is another user's.
                let mode = if path == Path::new("/dev") {
                    0o755
                } else {
                    0o1777
                };
                fs::set_permissions(&stored, Permissions::from_mode(mode))?;
                mount(Some(&stored), &target, NONE, MsFlags::MS_BIND, NONE).at(path)
            }
            Part::Folder => {
                let writes = if is_shadowed {
                    Writes::Shadowed(&stored)
                } else {
                    Writes::Refused
                };
                let Err(error) = self.overlay(path, writes) else {
                    return Ok(());
                };
                if self.shadowed == Some(path)
                    || ESSENTIAL
                        .iter()
                        .any(|essential| path == Path::new(essential))
                {
                    return Err(error).at(path);
                }
                // Such as FAT, or another user's FUSE mount. It stays an empty folder.
                self.waiting
                    .retain(|waiting, part| !(waiting.starts_with(path) && *part == Part::File));
                if is_shadowed {
                    self.overlays.unshadowed.push(path.into());
                }
                Ok(())
            }
        }
    }

    fn overlay(&mut self, real: &Path, writes: Writes) -> io::Result<()> {
        let layers = Path::new(STAGING).join(self.next_name());
        let stand_ins = layers.join("stand-ins");
        let stops = layers.join("stops");
        fs::create_dir_all(&stops)?;
        self.mirror_folder(real, &stand_ins)?;
        let mut options = format!("lowerdir={}:{}", stand_ins.display(), stops.display());

        // Named by descriptor, so that no character in its path has to be escaped.
        let handle = open_path(real, FileType::Directory)?;
        if self.overlays.hidden.covers(real) {
            self.stand_in_for_contents(real, &stand_ins)?;
        } else if self.mounts.below(real).next().is_some() {
            self.rebuild(real, &stand_ins)?;
        } else {
            self.hide_below(real, &stand_ins, &stops)?;
            options += &format!(":{}", path_of(&handle));
        }
        for (path, text) in self
            .replaced
            .iter()
            .filter(|(path, _)| path.parent() == Some(real))
        {
            let copy = moved(path, real, &stand_ins);
            self.waiting.remove(path);
            let _ = fs::remove_file(&copy);
            fs::write(copy, text)?;
        }

        let mut flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
        let mut _layer = None;
        match writes {
            Writes::Refused => flags |= MsFlags::MS_RDONLY,
            Writes::Shadowed(folder) => {
                fs::create_dir_all(folder.join("work"))?;
                self.mirror_folder(real, &folder.join("upper"))?;
                options += &format!(
                    ",upperdir={0}/upper,workdir={0}/work,volatile",
                    folder.display()
                );
            }
            Writes::Kept(folder) => {
                fs::create_dir_all(folder.join("work"))?;
                fs::create_dir_all(folder.join("upper"))?;
                let layer = _layer.insert(open_path(folder, FileType::Directory)?);
                options += &format!(",upperdir={0}/upper,workdir={0}/work", path_of(layer));
            }
        }
        // Without these, a change need not appear in the upper layer under its own name.
        options += ",redirect_dir=nofollow,metacopy=off,index=off";
        if self.in_user_namespace {
            options += ",userxattr";
        }
        fs::create_dir_all(inside(real))?;
        let mount_it = || {
            mount(
                Some("overlay"),
                &inside(real),
                Some("overlay"),
                flags,
                Some(&*options),
            )
        };
        let mounted = if self.mounts_as_nobody {
            as_nobody(mount_it)
        } else {
            mount_it()
        };
        mounted.while_doing("mounting an overlay")?;
        if let Writes::Shadowed(folder) = writes {
            self.overlays.shadows.push(Shadow {
                real: real.into(),
                stand_ins,
                upper: folder.join("upper"),
            });
        }
        Ok(())
    }

    fn hide_below(&self, real: &Path, stand_ins: &Path, stops: &Path) -> io::Result<()> {
        let make_way_to = |path: &Path| -> io::Result<()> {
            let above: Vec<_> = path
                .ancestors()
                .skip(1)
                .take_while(|ancestor| ancestor.starts_with(real))
                .collect();
            for folder in above.into_iter().rev() {
                let copy = moved(folder, real, stand_ins);
                if !copy.exists() {
                    self.mirror_folder(folder, &copy)?;
                }
            }
            Ok(())
        };
        if let Some(folder) = self.shadowed {
            make_way_to(folder)?;
        }
        let is_covered_later = |path: &Path| self.is_shadowed(path) && !self.is_shadowed(real);
        for path in self
            .overlays
            .hidden
            .outermost_below(real)
            .filter(|path| !is_covered_later(path))
        {
            let status = match path.symlink_metadata() {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                // What the monitor may not look at, the command may not either.
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => continue,
                status => status?,
            };
            make_way_to(path)?;
            self.stand_in(path, &status, &moved(path, real, stand_ins))?;
            if status.is_dir() {
                let stop = moved(path, real, stops);
                fs::create_dir_all(stop.parent().unwrap_or(stops))?;
                File::create(stop)?;
            }
        }
        Ok(())
    }

    fn stand_in(&self, real: &Path, status: &Metadata, copy: &Path) -> io::Result<()> {
        if status.is_dir() {
            self.mirror_folder(real, copy)?;
            return self.stand_in_for_contents(real, copy);
        }
        File::create(copy)?;
        copy_rights(real, status, copy, 0)
    }

    /// Names are kept only in the shadowed folder, where deleting them has to show.
    fn stand_in_for_contents(&self, real: &Path, copy: &Path) -> io::Result<()> {
        if self.is_shadowed(real) && !self.mounts.is_left_out(real) {
            for entry in fs::read_dir(real).into_iter().flatten().flatten() {
                if let Ok(status) = entry.metadata() {
                    self.stand_in(&entry.path(), &status, &copy.join(entry.file_name()))?;
                }
            }
        }
        Ok(())
    }

    fn rebuild(&mut self, real: &Path, stand_ins: &Path) -> io::Result<()> {
        let mut paths: BTreeSet<_> = fs::read_dir(real)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .collect();
        // A folder that cannot be listed may still be passed through.
        let known = self
            .mounts
            .below(real)
            .chain(self.known_paths.iter().copied());
        paths.extend(
            known
                .flat_map(Path::ancestors)
                .filter(|path| path.parent() == Some(real))
                .map(Path::to_owned),
        );

        for path in paths {
            let copy = moved(&path, real, stand_ins);
            let Ok(status) = path.symlink_metadata() else {
                continue;
            };
            if status.is_symlink() {
                symlink(path.read_link()?, copy)?;
            } else if status.is_dir() {
                self.mirror_folder(&path, &copy)?;
                if !self.mounts.is_left_out(&path) {
                    self.waiting.entry(path).or_insert(Part::Folder);
                }
            } else if !status.is_file() || self.overlays.hidden.covers(&path) {
                self.stand_in(&path, &status, &copy)?;
            } else if !self.copied(&path, &status, &copy) {
                File::create(copy)?;
                self.waiting.insert(path, Part::File);
            }
        }
        Ok(())
    }

    fn copied(&mut self, real: &Path, status: &Metadata, copy: &Path) -> bool {
        if !self.is_shadowed(real) || status.len() > self.copy_budget.min(MAX_COPY_BYTES) {
            return false;
        }
        self.copy_budget -= status.len();
        fs::copy(real, copy)
            .and_then(|_| File::open(copy)?.set_modified(status.modified()?))
            .and_then(|()| copy_rights(real, status, copy, 0))
            .is_ok()
    }

    fn mirror_folder(&self, real: &Path, copy: &Path) -> io::Result<()> {
        fs::create_dir(copy)?;
        // The folder's owner, whom root becomes, has to get there.
        let is_on_the_way = self
            .shadowed
            .is_some_and(|folder| folder.starts_with(real) && real != folder);
        copy_rights(
            real,
            &real.symlink_metadata()?,
            copy,
            if is_on_the_way { 0o111 } else { 0 },
        )
    }
}

/// A user namespace has one user. There, a copy of someone else's file gets the rights that this user has to the real one.
fn copy_rights(real: &Path, status: &Metadata, copy: &Path, more: u32) -> io::Result<()> {
    let mut mode = status.mode() & 0o7777;
    if chown(copy, Some(status.uid()), Some(status.gid())).is_err()
        && copy.metadata()?.uid() != status.uid()
    {
        let rights = [
            (Access::READ_OK, 0o400),
            (Access::WRITE_OK, 0o200),
            (Access::EXEC_OK, 0o100),
        ];
        let held = rights
            .into_iter()
            .filter(|(right, _)| access(real, *right).is_ok());
        mode = held.fold(mode & !0o700, |mode, (_, bit)| mode | bit);
    }
    fs::set_permissions(copy, Permissions::from_mode(mode | more))
}

fn as_nobody<T>(work: impl FnOnce() -> T) -> T {
    const NOBODY: u32 = 65534;
    let group = setfsgid(Gid::from_raw(NOBODY));
    let user = setfsuid(Uid::from_raw(NOBODY));
    let outcome = work();
    setfsuid(user);
    setfsgid(group);
    outcome
}

fn bind_read_only(real: &Path, kind: FileType) -> io::Result<()> {
    // What has gone or changed since it was listed stays an empty file.
    let Ok(handle) = open_path(real, kind) else {
        return Ok(());
    };
    let target = inside(real);
    mount(
        Some(&*path_of(&handle)),
        &target,
        NONE,
        MsFlags::MS_BIND,
        NONE,
    )?;
    restrict(&target, MsFlags::MS_RDONLY)
}

/// Adds `flags` to the mount at `target`, and forbids set-id programs there.
pub fn restrict(target: &Path, mut flags: MsFlags) -> io::Result<()> {
    // A user may not clear a flag that the host has set.
    let present = statvfs(target)?.f_flag;
    for (reported, flag) in [
        (StatVfsMountFlags::RDONLY, MsFlags::MS_RDONLY),
        (StatVfsMountFlags::NODEV, MsFlags::MS_NODEV),
        (StatVfsMountFlags::NOEXEC, MsFlags::MS_NOEXEC),
    ] {
        if present.contains(reported) {
            flags |= flag;
        }
    }
    flags |= MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_NOSUID;
    Ok(mount(NONE, target, NONE, flags, NONE)?)
}

fn open_path(path: &Path, kind: FileType) -> io::Result<OwnedFd> {
    let handle = open(
        path,
        OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
        Mode::empty(),
    )?;
    if FileType::from_raw_mode(fstat(&handle)?.st_mode) != kind {
        return Err(io::Error::other("it was replaced meanwhile"));
    }
    Ok(handle)
}

pub fn path_of(handle: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", handle.as_raw_fd())
}
