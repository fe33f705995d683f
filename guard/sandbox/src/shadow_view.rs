//! The dry-run's view: all of the host, with one folder shadowed and the secrets hidden.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::mount::{MntFlags, umount2};

use crate::message::Request;
use crate::mounts::PRIVATE;
use crate::store::Store;
use crate::view::{self, Builder, DEVICES, Hidden, Overlays, Part, ROOT, STAGING};

pub struct View {
    pub store: Store,
    pub overlays: Overlays,
}

impl Drop for View {
    /// A store on disk cannot be removed while devices are mounted in it.
    fn drop(&mut self) {
        let _ = umount2(ROOT, MntFlags::MNT_DETACH);
    }
}

pub fn build(request: &Request, in_user_namespace: bool) -> io::Result<View> {
    let mounts = view::start_staging()?;
    let mut view = View {
        store: Store::make(
            Path::new(STAGING).join("store"),
            request.disk_bytes,
            in_user_namespace,
        )?,
        overlays: Overlays::default(),
    };
    let folder = Path::new(&request.folder);
    let homes: Vec<_> = request.homes.iter().map(Path::new).collect();
    let mut builder = Builder {
        overlays: Overlays {
            hidden: Hidden(request.hidden.iter().map(PathBuf::from).collect()),
            ..Overlays::default()
        },
        shadowed: Some(folder),
        store: view.store.path.clone(),
        waiting: parts(folder, &homes),
        known_paths: homes.into_iter().chain([folder]).collect(),
        replaced: BTreeMap::new(),
        mounts,
        in_user_namespace,
        mounts_as_nobody: false,
        copy_budget: request.disk_bytes,
        parts_added: 0,
    };
    builder.add_waiting()?;
    view::link_streams()?;
    view.overlays = builder.overlays;
    Ok(view)
}

fn parts(folder: &Path, homes: &[&Path]) -> BTreeMap<PathBuf, Part> {
    let mut parts = BTreeMap::from([("/".into(), Part::Folder)]);
    let is_folder =
        |place: &&str| fs::symlink_metadata(place).is_ok_and(|metadata| metadata.is_dir());
    for place in PRIVATE.into_iter().filter(is_folder).chain(["/dev/shm"]) {
        parts.insert(place.into(), Part::Private);
    }
    parts.extend(DEVICES.map(|device| (device.into(), Part::Device)));
    for home in homes {
        if PRIVATE.iter().any(|place| home.starts_with(place)) && !home.starts_with(folder) {
            parts.entry(home.into()).or_insert(Part::Folder);
        }
    }
    parts.insert(folder.into(), Part::Folder);
    parts
}
