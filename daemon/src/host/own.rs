//! This daemon's own files, wherever it has been configured to keep them.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sysknife_base::{Refusal, Result, text};
use sysknife_catalogue::own;

use super::path::resolve;
use crate::config::Config;
use crate::{keys, polkit};

#[derive(Clone, Serialize, Deserialize)]
pub struct OwnFiles {
    /// Each both as configured and as its real path.
    paths: Vec<PathBuf>,
    state: PathBuf,
}

impl OwnFiles {
    pub fn new(config: &Config, program: &Path) -> Self {
        let real = |path: &Path, follow_last| {
            resolve(&path.to_string_lossy(), follow_last)
                .map_or_else(|_| path.to_owned(), |resolved| resolved.path.into())
        };
        let programs = [
            program.to_owned(),
            program.with_file_name("sysknife"),
            program.with_file_name(polkit::HELPER),
        ];
        let approver_keys = config.approver_keys();
        let named = [
            &config.path,
            &approver_keys,
            &config.state_dir,
            &config.socket,
        ]
        .into_iter()
        .chain(&programs);
        let paths = named
            .flat_map(|path| [path.clone(), real(path, false), real(path, true)])
            .collect();
        Self {
            paths,
            state: real(&config.state_dir, true),
        }
    }

    /// Devices and inodes, because hard links and bind mounts give a file a second name.
    pub fn identities(&self) -> Vec<(u64, u64)> {
        let key = self.state.join("audit.key");
        self.paths
            .iter()
            .chain([&key])
            .filter_map(|path| identity(path))
            .collect()
    }

    /// Refuses the real path `path` if it is one of ours, lies inside one, or is one under another name.
    pub fn refuse_inside(&self, path: &str) -> Result<()> {
        let ours = self.identities();
        let is_ours = |path: &Path| {
            self.paths.iter().any(|own| own == path)
                || identity(path).is_some_and(|found| ours.contains(&found))
        };
        if own::is_installed_path(path) || Path::new(path).ancestors().any(is_ours) {
            return Err(Refusal::protected(text::word(path)));
        }
        Ok(())
    }

    /// Whoever owns a folder above our files can swap them.
    pub fn refuse_above(&self, path: &str) -> Result<()> {
        let holds_ours = self.paths.iter().any(|own| own.starts_with(path));
        if holds_ours || own::holds_installed_paths(path) {
            return Err(Refusal::protected(text::word(path)));
        }
        Ok(())
    }

    /// Refuses what no read may return with root's rights, such as the database's password. Planning has judged the path
    /// already, but an earlier step may have made a link since.
    pub fn refuse_to_root(&self, opened: &Path) -> Result<()> {
        if !opened.starts_with("/proc") {
            return self.refuse_inside(&opened.to_string_lossy());
        }
        let is_ours = |groups: String| groups.split('/').any(own::is_unit);
        if opened.ends_with("environ")
            && std::fs::read_to_string(opened.with_file_name("cgroup")).is_ok_and(is_ours)
        {
            return Err(Refusal::protected(opened.display()));
        }
        Ok(())
    }

    /// Refuses what no read may return, whatever rights it has. `opened` is the kernel's name for the open file.
    pub fn refuse_secret(&self, opened: &Path) -> Result<()> {
        let is_state = opened.starts_with(&self.state) && opened != self.state.join(keys::PUBLIC);
        // A process may read its own memory map and environment whatever its rights, and this one is the daemon.
        let mut in_proc = opened.strip_prefix("/proc").into_iter().flatten();
        let is_daemon = in_proc
            .next()
            .is_some_and(|pid| Path::new("/proc/self/task").join(pid).exists())
            && in_proc.next().is_some_and(|entry| {
                ![
                    "net",
                    "mounts",
                    "mountinfo",
                    "stat",
                    "status",
                    "cmdline",
                    "comm",
                    "cgroup",
                ]
                .iter()
                .any(|name| entry == *name)
            });
        // The key is in memory too.
        let is_memory =
            opened.starts_with("/proc") && (opened.ends_with("mem") || opened.ends_with("kcore"));
        if is_state || is_daemon || is_memory {
            Err(Refusal::protected(text::word(&opened.to_string_lossy())))
        } else {
            Ok(())
        }
    }
}

pub fn identity(path: &Path) -> Option<(u64, u64)> {
    path.symlink_metadata()
        .ok()
        .map(|found| (found.dev(), found.ino()))
}
