//! Where the command's writes go.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::mount::{MsFlags, mount};
use rustix::fs::{XattrFlags, setxattr, statvfs};
use tempfile::TempDir;

use crate::Context;

/// An empty file takes no block, so each is charged this much.
const BYTES_PER_FILE: u64 = 1024;

pub struct Store {
    pub path: PathBuf,
    limit: u64,
    free_at_first: Free,
    _on_disk: Option<TempDir>,
}

struct Free {
    bytes: u64,
    files: u64,
}

impl Store {
    pub fn make(place: PathBuf, limit: u64, in_user_namespace: bool) -> io::Result<Self> {
        // The margin holds the overlays' own files, and lets the monitor see that the limit was reached.
        let size = limit.saturating_add(limit / 8 + 1_000_000);
        let options = format!("mode=755,size={size},nr_inodes={}", size / BYTES_PER_FILE);
        fs::create_dir(&place)?;
        mount(
            Some("tmpfs"),
            &place,
            Some("tmpfs"),
            MsFlags::MS_NOSUID | MsFlags::MS_NODEV,
            Some(&*options),
        )
        .while_doing("mounting a tmpfs")?;

        // An unprivileged overlay cannot replace a folder without user attributes, which tmpfs has from Linux 6.6.
        let on_disk = if in_user_namespace && !takes_attributes(&place) {
            Some(on_disk()?)
        } else {
            None
        };
        let path = on_disk
            .as_ref()
            .map_or(place, |folder| folder.path().to_owned());
        Ok(Self {
            free_at_first: free(&path)?,
            path,
            limit,
            _on_disk: on_disk,
        })
    }

    /// Going by free space counts files that were deleted but are still open.
    pub fn is_full(&self) -> io::Result<bool> {
        let first = &self.free_at_first;
        let now = free(&self.path)?;
        let files = first
            .files
            .saturating_sub(now.files)
            .saturating_mul(BYTES_PER_FILE);
        Ok(now.bytes == 0 || first.bytes.saturating_sub(now.bytes).max(files) >= self.limit)
    }
}

fn on_disk() -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    builder
        .prefix("sysknife-dry-run-")
        .permissions(fs::Permissions::from_mode(0o700));
    let folder = builder.tempdir_in("/var/tmp")?;
    if !takes_attributes(folder.path()) {
        return Err(io::Error::other(
            "neither tmpfs nor /var/tmp takes extended attributes",
        ));
    }
    Ok(folder)
}

fn takes_attributes(folder: &Path) -> bool {
    setxattr(folder, "user.sysknife", b"", XattrFlags::empty()).is_ok()
}

fn free(path: &Path) -> io::Result<Free> {
    let status = statvfs(path)?;
    Ok(Free {
        bytes: status.f_bavail.saturating_mul(status.f_frsize),
        files: status.f_ffree,
    })
}
