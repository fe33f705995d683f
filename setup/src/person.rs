//! Whose clients these are.

use std::ffi::CString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use nix::unistd::{self, Gid, Uid, User};
use sysknife_base::{Refusal, Result};

/// The user whose clients are set up or checked.
pub struct Person {
    pub name: String,
    pub home: PathBuf,
}

impl Person {
    pub fn current() -> Result<Self> {
        let account = User::from_uid(Uid::effective()).ok().flatten();
        let home = home_variable().or(account.as_ref().map(|user| user.dir.clone()));
        Ok(Self {
            name: account.map_or(Uid::effective().to_string(), |user| user.name),
            home: home
                .ok_or_else(|| Refusal::invalid("this user has no home folder", "set HOME"))?,
        })
    }

    /// Under sudo, the process gives up root for good and takes the rights of the login that ran sudo.
    pub fn invoking() -> Result<Self> {
        let Some(user) = behind_sudo() else {
            return Self::current();
        };
        let set_groups = || match login_groups(user.uid) {
            Some(groups) => unistd::setgroups(&groups),
            None => unistd::initgroups(
                &CString::new(user.name.as_str()).unwrap_or_default(),
                user.gid,
            ),
        };
        set_groups()
            .and_then(|()| unistd::setgid(user.gid))
            .and_then(|()| unistd::setuid(user.uid))
            .map_err(|error| {
                Refusal::unavailable(
                    format!("cannot become {}: {error}", user.name),
                    "run this without sudo",
                )
            })?;
        Ok(Self {
            home: home_variable()
                .filter(|home| owns(&user, home))
                .unwrap_or(user.dir),
            name: user.name,
        })
    }

    /// Expands a leading `${NAME:-default}` or `~`. Other paths are taken from the current folder.
    pub(crate) fn expand(&self, path: &str) -> PathBuf {
        if let Some((name, rest)) = path
            .strip_prefix("${")
            .and_then(|inner| inner.split_once(":-"))
            && let Some((default, rest)) = rest.split_once('}')
        {
            let folder = env::var_os(name)
                .map(PathBuf::from)
                .filter(|folder| folder.is_absolute());
            let folder = folder.unwrap_or_else(|| self.expand(default));
            return rest
                .strip_prefix('/')
                .map_or(folder.clone(), |rest| folder.join(rest));
        }
        match Path::new(path).strip_prefix("~") {
            Ok(rest) => self.home.join(rest),
            Err(_) => std::path::absolute(path).unwrap_or(path.into()),
        }
    }
}

fn home_variable() -> Option<PathBuf> {
    env::var_os("HOME")
        .map(PathBuf::from)
        .filter(|home| home.is_absolute())
}

fn owns(user: &User, folder: &Path) -> bool {
    folder
        .metadata()
        .is_ok_and(|metadata| metadata.uid() == user.uid.as_raw())
}

fn behind_sudo() -> Option<User> {
    let root = User::from_uid(Uid::effective())
        .ok()?
        .filter(|user| user.uid.is_root())?;
    let name = env::var("SUDO_USER")
        .or_else(|_| env::var("DOAS_USER"))
        .ok()?;
    let user = User::from_name(&name)
        .ok()?
        .filter(|user| !user.uid.is_root())?;
    // Root, with a home of its own choosing, means that home.
    home_variable()
        .is_none_or(|home| home == root.dir || owns(&user, &home))
        .then_some(user)
}

/// The groups of the nearest ancestor that is all `uid`'s. They are that login's, which may predate a change of groups.
fn login_groups(uid: Uid) -> Option<Vec<Gid>> {
    let mut pid = unistd::getppid().as_raw().unsigned_abs();
    loop {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        let numbers = |field: &str| -> Vec<u32> {
            let line = status
                .lines()
                .find_map(|line| line.strip_prefix(field))
                .unwrap_or_default();
            line.split_whitespace()
                .filter_map(|id| id.parse().ok())
                .collect()
        };
        if numbers("Uid:") == [uid.as_raw(); 4] {
            return Some(numbers("Groups:").into_iter().map(Gid::from_raw).collect());
        }
        pid = *numbers("PPid:").first()?;
    }
}
