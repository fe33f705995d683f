//! The folder that keeps what a project's confined commands write to caches and settings. It is never merged back.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::sys::statfs::{
    BTRFS_SUPER_MAGIC, EXT4_SUPER_MAGIC, F2FS_SUPER_MAGIC, TMPFS_MAGIC, XFS_SUPER_MAGIC, statfs,
};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use sha2::{Digest, Sha256};
use sysknife_guard::private;

const MAX_FILE_BYTES: u64 = 16 << 20;

pub struct Layer {
    /// What all runs in this project share. No command sees it.
    pub project_folder: PathBuf,
    folder: PathBuf,
    _lock: File,
}

impl Layer {
    /// Two overlays cannot share a layer, so a second run at the same time gets a second one.
    pub fn take(state: &Path, project: &Path) -> io::Result<Self> {
        let project_folder = state.join("run").join(name_for(project));
        for number in 1.. {
            let folder = project_folder.join(number.to_string());
            private::make_folder(&folder)?;
            let lock = File::open(&folder)?;
            if lock.try_lock().is_ok() {
                return Ok(Self {
                    folder: folder.canonicalize()?,
                    project_folder,
                    _lock: lock,
                });
            }
        }
        unreachable!("some layer is free")
    }

    /// Whether its file system is known to work as the upper layer of an overlay. NFS and overlayfs itself do not.
    pub fn can_be_overlaid(&self) -> bool {
        let fit = [
            EXT4_SUPER_MAGIC,
            XFS_SUPER_MAGIC,
            BTRFS_SUPER_MAGIC,
            F2FS_SUPER_MAGIC,
            TMPFS_MAGIC,
        ];
        statfs(&self.folder).is_ok_and(|found| fit.contains(&found.filesystem_type()))
    }

    /// Where the changes to the folder `path` are kept, if the host has that folder.
    pub fn over(&self, path: &Path) -> PathBuf {
        self.folder.join("over").join(name_for(path))
    }

    /// Where the folder `path` is kept, if nothing of the host's is shown in it.
    pub fn own(&self, path: &Path) -> PathBuf {
        self.folder.join("own").join(name_for(path))
    }
}

/// Its last name, for a person who looks into the state folder, and a digest of all of it.
fn name_for(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let plain: String = name
        .chars()
        .filter(char::is_ascii_alphanumeric)
        .take(40)
        .collect();
    format!(
        "{plain}-{}",
        hex::encode(&Sha256::digest(path.as_os_str().as_bytes())[..8])
    )
}

/// Reads a file that a confined command could have replaced by a link, a pipe or something huge.
pub fn read_untrusted(path: &Path) -> io::Result<Vec<u8>> {
    let flags = OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::openat2(
        CWD,
        path,
        flags,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    )?);
    let found = file.metadata()?;
    if !found.is_file() || found.len() > MAX_FILE_BYTES {
        return Err(io::Error::other("it is no ordinary file"));
    }
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Replaces whatever is at `path`, without following it. Its folder must be one that no command can replace.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    io::Write::write_all(&mut new, bytes)?;
    if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        fs::remove_dir_all(path)?;
    }
    new.persist(path)?;
    Ok(())
}
