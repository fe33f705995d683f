//! What a caller may read through the daemon.
//!
//! A caller outside confinement reads with their own rights. For a confined one that would undo the confinement, which
//! hides most of their files. So they read as nobody. Many personal files are readable by everyone, so they are also
//! kept from the folders where such files are.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use sysknife_base::{Refusal, Result, text};

use super::path::reach;
use super::rights;
use crate::caller::Credentials;

const NOBODY_ID: u32 = 65534;
static NOBODY: LazyLock<Credentials> = LazyLock::new(|| Credentials {
    uid: NOBODY_ID,
    gid: NOBODY_ID,
    groups: vec![NOBODY_ID],
});

const PERSONAL_FOLDERS: [&str; 5] = ["/home", "/root", "/tmp", "/var/tmp", "/dev/shm"];

const HINT: &str = "a confined caller reads as nobody, and nothing in a home or a temporary folder; read the \
    project's files directly, and send any other read as a step of a plan, which a person approves";

/// The one on whose behalf the host is read.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    /// The real user. What they can change goes by this, whether or not they are confined.
    pub user: &'a Credentials,
    pub is_confined: bool,
}

impl<'a> Reader<'a> {
    /// The rights that their reads have.
    pub fn rights(self) -> &'a Credentials {
        if self.is_confined { &NOBODY } else { self.user }
    }

    /// Refuses if the daemon cannot take on those rights, as when it is not root. It must not lend its own instead.
    pub fn require_rights(self) -> Result<()> {
        if !self.is_confined || rights::as_user(self.rights(), || Ok(())).is_ok() {
            return Ok(());
        }
        Err(Refusal::forbidden(
            "a confined caller reads as nobody, and only a daemon that runs as root can do that",
            "run it outside `sysknife run`",
        ))
    }

    /// Whether the real path `real` is closed to them, whatever its mode.
    pub fn is_kept_from(self, real: impl AsRef<Path>) -> bool {
        if !self.is_confined {
            return false;
        }
        let real = real.as_ref();
        let is_personal = personal_folders().any(|folder| real.starts_with(folder));
        is_personal || self.owns_it_or_a_folder_above(real)
    }

    /// Whether `path` is, or leads to, something closed. It need not exist, so that a refusal does not tell whether it does.
    pub fn is_kept_from_the_way_to(self, path: &str) -> bool {
        if !self.is_confined {
            return false;
        }
        let leads_there = |follow_last| self.is_kept_from(reach(path, follow_last).0);
        self.is_kept_from(path) || leads_there(false) || leads_there(true)
    }

    /// Whether a walk through the folder at the real path `real` would enter a personal folder.
    pub fn is_kept_from_part_of(self, real: &str) -> bool {
        self.closed_folders().any(|folder| folder.starts_with(real))
    }

    /// The personal folders that are closed to them, with their own home wherever that is.
    pub fn closed_folders(self) -> impl Iterator<Item = PathBuf> {
        let mut folders = Vec::new();
        if self.is_confined {
            folders.extend(personal_folders());
            let account = nix::unistd::User::from_uid(self.user.uid.into());
            let home = account.ok().flatten().map(|account| account.dir);
            let home = home.and_then(|home| home.canonicalize().ok());
            // Some system accounts have / for a home.
            folders.extend(home.filter(|home| self.is_kept_from(home)));
        }
        folders.into_iter()
    }

    /// Says why `path` could not be read, and what to do.
    pub fn error(self, path: &str, error: &io::Error) -> Refusal {
        let mut refusal = super::file_error(path, error);
        if self.is_confined && error.kind() == io::ErrorKind::PermissionDenied {
            refusal.hint = HINT.into();
        }
        refusal
    }

    /// The refusal for a path that they are kept from.
    pub fn closed(path: &str) -> Refusal {
        Refusal::forbidden(
            format!("{} is closed to a confined caller", text::word(path)),
            HINT,
        )
    }

    /// This finds a home or a checkout in an unusual place. Root owns the system too, and so does not count.
    fn owns_it_or_a_folder_above(self, real: &Path) -> bool {
        // What everyone may know of a process belongs to its user, and a list of processes would silently lack theirs.
        if self.user.uid == 0 || real.starts_with("/proc") {
            return false;
        }
        real.ancestors()
            .filter_map(|path| path.symlink_metadata().ok())
            .any(|found| found.uid() == self.user.uid)
    }
}

/// As real paths, since /home is a link on some systems.
fn personal_folders() -> impl Iterator<Item = PathBuf> {
    PERSONAL_FOLDERS
        .into_iter()
        .map(|folder| Path::new(folder).canonicalize().unwrap_or(folder.into()))
}
