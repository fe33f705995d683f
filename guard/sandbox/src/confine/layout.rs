//! What a confined command sees. It starts from nothing, and has only what the layout names.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use nix::mount::{MsFlags, mount};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};
use serde::{Deserialize, Serialize};

use crate::Context;
use crate::view::{
    self, Builder, DEVICES, Hidden, NONE, Overlays, Part, ROOT, STAGING, inside, path_of, restrict,
};

/// Each path is absolute, and leads through no link of the host's.
#[derive(Default, Serialize, Deserialize)]
pub struct Layout {
    pub places: BTreeMap<PathBuf, Place>,
    /// Within a [`Place::System`], [`Place::Readable`] or [`Place::Layered`] folder, these are empty.
    pub hidden: Vec<PathBuf>,
    /// Files directly in such a folder, with the text that each has inside.
    pub replaced: BTreeMap<PathBuf, String>,
}

/// What is at one path inside.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Place {
    /// The host's folder, read-only. Even root reads only what anybody can.
    System,
    /// The host's file or folder, read-only.
    Readable,
    /// The host's folder, whose changes go to this layer and never reach the host.
    Layered(PathBuf),
    /// The host's own file or folder.
    Writable,
    /// It lies in a writable folder, and can be neither changed nor moved.
    Pinned,
    /// A socket or a pipe in a writable folder, which leads nowhere inside.
    Covered,
    /// The host's socket, or a folder with sockets, which can be connected to.
    Connectable,
    /// This folder or file of the host, which is the sandbox's own and outlasts it.
    Own(PathBuf),
    /// A folder that starts empty, and ends with the sandbox.
    Temporary,
    /// A read-only folder, with nothing but the places below it.
    Empty,
    /// A read-only file.
    Text(String),
    Link(PathBuf),
}

struct Assembly<'a> {
    builder: Builder<'a>,
    /// These are made read-only last, when all that is in them is there.
    to_seal: Vec<PathBuf>,
}

/// Builds the view at [`ROOT`]. `before_sealing` can still add to the empty folders.
pub fn build<T>(
    layout: &Layout,
    in_user_namespace: bool,
    before_sealing: impl FnOnce() -> io::Result<T>,
) -> io::Result<T> {
    let builder = Builder {
        mounts: view::start_staging()?,
        overlays: Overlays {
            hidden: Hidden(layout.hidden.iter().cloned().collect()),
            ..Overlays::default()
        },
        shadowed: None,
        store: STAGING.into(),
        known_paths: layout.places.keys().map(PathBuf::as_path).collect(),
        replaced: layout.replaced.clone(),
        in_user_namespace,
        mounts_as_nobody: false,
        waiting: BTreeMap::new(),
        copy_budget: 0,
        parts_added: 0,
    };
    let mut assembly = Assembly {
        builder,
        to_seal: vec![ROOT.into()],
    };
    view::mount_tmpfs(ROOT.as_ref(), "mode=755")?;
    assembly.add_kernel_folders()?;
    let mut writable: Vec<&Path> = Vec::new();
    for (path, place) in &layout.places {
        // What is in the host's own folders is there already, and nothing may be made in them.
        let is_there = writable.iter().any(|folder| path.starts_with(folder));
        if !is_there || !matches!(place, Place::Link(_)) {
            assembly.add(path, place, is_there).at(path)?;
        }
        if *place == Place::Writable {
            writable.push(path);
        }
    }
    let outcome = before_sealing()?;
    for folder in &assembly.to_seal {
        restrict(folder, MsFlags::MS_RDONLY)?;
    }
    Ok(outcome)
}

impl Assembly<'_> {
    fn add_kernel_folders(&mut self) -> io::Result<()> {
        for folder in ["/dev/pts", "/proc", "/sys"] {
            fs::create_dir_all(inside(folder.as_ref()))?;
        }
        for device in DEVICES.into_iter().chain(["/dev/tty"]) {
            self.builder.waiting.insert(device.into(), Part::Device);
        }
        self.builder.add_waiting()?;
        view::link_streams()?;
        symlink("pts/ptmx", inside("/dev/ptmx".as_ref()))?;
        let flags = MsFlags::MS_NOSUID | MsFlags::MS_NOEXEC;
        let options = Some("newinstance,ptmxmode=0666,mode=0620");
        mount(
            Some("devpts"),
            &inside("/dev/pts".as_ref()),
            Some("devpts"),
            flags,
            options,
        )
        .while_doing("mounting /dev/pts")?;
        // Programs count processors here. A container may forbid it, and they then make do.
        let flags = flags | MsFlags::MS_NODEV | MsFlags::MS_RDONLY;
        let _ = mount(
            Some("sysfs"),
            &inside("/sys".as_ref()),
            Some("sysfs"),
            flags,
            NONE,
        );
        Ok(())
    }

    fn add(&mut self, path: &Path, place: &Place, is_there: bool) -> io::Result<()> {
        let target = inside(path);
        let is_folder = match place {
            Place::Text(_) | Place::Link(_) | Place::Covered => false,
            Place::Own(source) => !source.is_file(),
            Place::Temporary | Place::Empty => true,
            _ => path.is_dir(),
        };
        if !is_there {
            make_mount_point(path, is_folder)?;
        }
        match place {
            Place::System | Place::Readable if is_folder => {
                self.builder.mounts_as_nobody =
                    *place == Place::System && !self.builder.in_user_namespace;
                self.builder.waiting.insert(path.into(), Part::Folder);
                self.builder.add_waiting()
            }
            Place::Layered(layer) => {
                self.builder.mounts_as_nobody = false;
                if self.builder.add_layered(path, layer).is_ok() {
                    return Ok(());
                }
                // NFS and overlayfs cannot hold a layer. Tools still work, though what they cache ends with the run.
                self.builder.parts_added += 1;
                let in_memory = Path::new(STAGING).join(self.builder.parts_added.to_string());
                self.builder.add_layered(path, &in_memory)
            }
            Place::System | Place::Readable | Place::Pinned | Place::Connectable => {
                bind(path, &target, MsFlags::MS_RDONLY)
            }
            Place::Writable => bind(path, &target, MsFlags::MS_NODEV),
            Place::Own(source) => {
                if is_folder {
                    fs::create_dir_all(source)?;
                }
                bind(source, &target, MsFlags::MS_NODEV)
            }
            Place::Covered => self.add_text(&target, ""),
            Place::Text(text) => self.add_text(&target, text),
            Place::Temporary => view::mount_tmpfs(&target, "mode=1777"),
            Place::Empty => {
                self.to_seal.push(target.clone());
                view::mount_tmpfs(&target, "mode=755")
            }
            Place::Link(destination) => {
                fs::remove_file(&target)?;
                symlink(destination, target)
            }
        }
    }

    fn add_text(&mut self, target: &Path, text: &str) -> io::Result<()> {
        self.builder.parts_added += 1;
        let source = Path::new(STAGING).join(self.builder.parts_added.to_string());
        fs::write(&source, text)?;
        bind(&source, target, MsFlags::MS_RDONLY)
    }
}

/// An earlier run may have left links in the sandbox's own folders. They would lead to the host's files from here, so
/// whatever is in the way is removed. Nothing else changes these folders meanwhile.
fn make_mount_point(path: &Path, is_folder: bool) -> io::Result<()> {
    let mut target = PathBuf::from(ROOT);
    let mut names = path.iter().skip(1).peekable();
    while let Some(name) = names.next() {
        target.push(name);
        let wants_folder = is_folder || names.peek().is_some();
        match target.symlink_metadata() {
            Ok(found) if found.is_dir() && wants_folder || found.is_file() && !wants_folder => {
                continue;
            }
            Ok(found) if found.is_dir() => fs::remove_dir_all(&target)?,
            Ok(_) => fs::remove_file(&target)?,
            Err(_) => {}
        }
        if wants_folder {
            fs::create_dir(&target)?;
        } else {
            File::create_new(&target)?;
        }
    }
    Ok(())
}

fn bind(source: &Path, target: &Path, flags: MsFlags) -> io::Result<()> {
    // Another confined command may be at work in the same project, and could put a link in either place.
    let source = open_without_links(source)?;
    let handle = open_without_links(target)?;
    let kind = FileType::from_raw_mode(rustix::fs::fstat(&source)?.st_mode);
    if kind == FileType::Fifo {
        return Err(io::Error::other("it is a pipe"));
    }
    mount(
        Some(&*path_of(&source)),
        &*path_of(&handle),
        NONE,
        MsFlags::MS_BIND | MsFlags::MS_REC,
        NONE,
    )?;
    restrict(path_of(&open_without_links(target)?).as_ref(), flags)
}

fn open_without_links(path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    Ok(rustix::fs::openat2(
        CWD,
        path,
        flags,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    )?)
}
