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

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use rustix::fs::{Access, FileType, Mode, OFlags, StatVfsMountFlags, access, fstat, open, statvfs};

use crate::Context;
use crate::message::Request;
use crate::mounts::{Mounts, PRIVATE};
use crate::store::Store;

/// A tmpfs is mounted here, in the monitor's namespace. No other folder is sure to exist and not be needed.
const STAGING: &str = "/sys";
pub const ROOT: &str = "/sys/root";

const DEVICES: [&str; 5] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
];
/// A larger file in a rebuilt folder is shown read-only, not copied.
const MAX_COPY_BYTES: u64 = 16_000_000;
const NONE: Option<&str> = None;

pub struct View {
    pub store: Store,
    pub shadows: Vec<Shadow>,
    /// Places in the shadowed folder whose changes cannot be shown.
    pub unshadowed: Vec<PathBuf>,
    pub hidden: Hidden,
}

impl Drop for View {
    /// A store on disk cannot be removed while devices are mounted in it.
    fn drop(&mut self) {
        let _ = umount2(ROOT, MntFlags::MNT_DETACH);
    }
}

/// An overlay that takes writes.
pub struct Shadow {
    pub real: PathBuf,
    pub stand_ins: PathBuf,
    pub upper: PathBuf,
}

pub struct Hidden(BTreeSet<PathBuf>);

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

pub fn build(request: &Request, in_user_namespace: bool) -> io::Result<View> {
    let mounts = Mounts::read()?;
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)
        .while_doing("making the mounts private")?;
    mount(
        Some("tmpfs"),
        STAGING,
        Some("tmpfs"),
        MsFlags::empty(),
        Some("mode=755"),
    )
    .while_doing("mounting a tmpfs")?;
    fs::create_dir(ROOT)?;
    let store = Store::make(
        Path::new(STAGING).join("store"),
        request.disk_bytes,
        in_user_namespace,
    )?;
    let hidden = Hidden(request.hidden.iter().map(PathBuf::from).collect());
    let view = View {
        store,
        shadows: Vec::new(),
        unshadowed: Vec::new(),
        hidden,
    };
    let folder = Path::new(&request.folder);
    let homes: Vec<_> = request.homes.iter().map(Path::new).collect();

    // Sorted by path, so that a folder is mounted before what is in it.
    let mut waiting = BTreeMap::from([("/".into(), Part::Folder)]);
    let is_folder =
        |place: &&str| fs::symlink_metadata(place).is_ok_and(|metadata| metadata.is_dir());
    waiting.extend(
        PRIVATE
            .into_iter()
            .filter(is_folder)
            .chain(["/dev/shm"])
            .map(|place| (place.into(), Part::Private)),
    );
    waiting.extend(DEVICES.map(|device| (device.into(), Part::Device)));
    for home in homes.iter().filter(|home| {
        PRIVATE.iter().any(|place| home.starts_with(place)) && !home.starts_with(folder)
    }) {
        waiting.entry(home.into()).or_insert(Part::Folder);
    }
    waiting.insert(folder.into(), Part::Folder);

    let mut builder = Builder {
        view,
        folder,
        homes,
        mounts,
        in_user_namespace,
        waiting,
        copy_budget: request.disk_bytes,
    };
    let mut count = 0;
    while let Some((path, part)) = builder.waiting.pop_first() {
        count += 1;
        builder.add(&path, part, &count.to_string())?;
    }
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
    Ok(builder.view)
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Folder,
    File,
    Device,
    Private,
}

struct Builder<'a> {
    view: View,
    folder: &'a Path,
    homes: Vec<&'a Path>,
    mounts: Mounts,
    in_user_namespace: bool,
    waiting: BTreeMap<PathBuf, Part>,
    copy_budget: u64,
}

impl Builder<'_> {
    fn add(&mut self, path: &Path, part: Part, name: &str) -> io::Result<()> {
        let target = inside(path);
        let stored = self.view.store.path.join(name);
        let is_shadowed = path.starts_with(self.folder);
        if is_shadowed && part != Part::Folder && part != Part::Device {
            self.view.unshadowed.push(path.into());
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
            Part::Folder => match self.overlay(
                path,
                &Path::new(STAGING).join(name),
                is_shadowed.then_some(&stored),
            ) {
                Err(error) if path == self.folder || path == Path::new("/") => Err(error).at(path),
                // Such as FAT, or another user's FUSE mount. It stays an empty folder.
                Err(_) => {
                    self.waiting.retain(|waiting, part| {
                        !(waiting.starts_with(path) && *part == Part::File)
                    });
                    if is_shadowed {
                        self.view.unshadowed.push(path.into());
                    }
                    Ok(())
                }
                Ok(()) => Ok(()),
            },
        }
    }

    fn overlay(&mut self, real: &Path, layers: &Path, writes: Option<&PathBuf>) -> io::Result<()> {
        let stand_ins = layers.join("stand-ins");
        let stops = layers.join("stops");
        fs::create_dir_all(&stops)?;
        self.mirror_folder(real, &stand_ins)?;
        let mut options = format!("lowerdir={}:{}", stand_ins.display(), stops.display());

        // Named by descriptor, so that no character in its path has to be escaped.
        let handle = open_path(real, FileType::Directory)?;
        if self.view.hidden.covers(real) {
            self.stand_in_for_contents(real, &stand_ins)?;
        } else if self.mounts.below(real).next().is_some() {
            self.rebuild(real, &stand_ins)?;
        } else {
            self.hide_below(real, &stand_ins, &stops)?;
            options += &format!(":{}", path_of(&handle));
        }

        let mut flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
        flags.set(MsFlags::MS_RDONLY, writes.is_none());
        if let Some(writes) = writes {
            fs::create_dir_all(writes.join("work"))?;
            self.mirror_folder(real, &writes.join("upper"))?;
            options += &format!(
                ",upperdir={0}/upper,workdir={0}/work,volatile",
                writes.display()
            );
        }
        // Without these, a change need not appear in the upper layer under its own name.
        options += ",redirect_dir=nofollow,metacopy=off,index=off";
        if self.in_user_namespace {
            options += ",userxattr";
        }
        fs::create_dir_all(inside(real))?;
        mount(
            Some("overlay"),
            &inside(real),
            Some("overlay"),
            flags,
            Some(&*options),
        )
        .while_doing("mounting an overlay")?;
        if let Some(writes) = writes {
            self.view.shadows.push(Shadow {
                real: real.into(),
                stand_ins,
                upper: writes.join("upper"),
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
        make_way_to(self.folder)?;
        let is_covered_later =
            |path: &Path| path.starts_with(self.folder) && !real.starts_with(self.folder);
        for path in self
            .view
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
        if real.starts_with(self.folder) && !self.mounts.is_left_out(real) {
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
            .chain([self.folder])
            .chain(self.homes.iter().copied());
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
            } else if !status.is_file() || self.view.hidden.covers(&path) {
                self.stand_in(&path, &status, &copy)?;
            } else if !self.copied(&path, &status, &copy) {
                File::create(copy)?;
                self.waiting.insert(path, Part::File);
            }
        }
        Ok(())
    }

    fn copied(&mut self, real: &Path, status: &Metadata, copy: &Path) -> bool {
        if !real.starts_with(self.folder) || status.len() > self.copy_budget.min(MAX_COPY_BYTES) {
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
        let is_on_the_way = self.folder.starts_with(real) && real != self.folder;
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
    // A user may not clear a flag that the host has set.
    let present = statvfs(&target)?.f_flag;
    let mut flags =
        MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY | MsFlags::MS_NOSUID;
    flags.set(
        MsFlags::MS_NODEV,
        present.contains(StatVfsMountFlags::NODEV),
    );
    flags.set(
        MsFlags::MS_NOEXEC,
        present.contains(StatVfsMountFlags::NOEXEC),
    );
    Ok(mount(NONE, &target, NONE, flags, NONE)?)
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

fn path_of(handle: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", handle.as_raw_fd())
}
