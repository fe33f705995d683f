//! Finding the real path behind `..` and links, for paths that may not exist yet.

use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use sysknife_base::{Refusal, Result, text};

const MAX_LINKS: usize = 40;

pub struct Resolved {
    pub path: String,
    /// A link on the way that a user could have made.
    planted: Option<PathBuf>,
}

impl Resolved {
    pub fn trusted(self) -> Result<String> {
        let Some(link) = self.planted else {
            return Ok(self.path);
        };
        Err(Refusal::invalid(
            format!(
                "{} is a link that a user other than root controls",
                text::word(&link.to_string_lossy())
            ),
            format!(
                "if you mean {}, name that path itself",
                text::word(&self.path)
            ),
        ))
    }
}

/// The result is only a name: whoever opens it must refuse links, in case one has appeared since.
pub fn resolve(path: &str, follow_last: bool) -> io::Result<Resolved> {
    let mut real = PathBuf::from("/");
    let planted = walk(&mut real, path, follow_last)?;
    let path = real
        .into_os_string()
        .into_string()
        .map_err(|_| io::Error::other("it leads to a name that is not UTF-8"))?;
    Ok(Resolved { path, planted })
}

/// How far this thread's rights let it follow `path`, and whether a closed folder stopped it there.
pub fn reach(path: &str, follow_last: bool) -> (String, bool) {
    let mut real = PathBuf::from("/");
    let is_closed = walk(&mut real, path, follow_last)
        .is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
    if is_closed {
        real.pop();
    }
    (real.to_string_lossy().into_owned(), is_closed)
}

/// Moves `real` along `path`. Returns the first link on the way that a user could have made.
fn walk(real: &mut PathBuf, path: &str, follow_last: bool) -> io::Result<Option<PathBuf>> {
    let names = |path: &Path| path.iter().rev().map(PathBuf::from).collect::<Vec<_>>();
    let mut ahead = names(path.as_ref());
    let mut planted = None;
    let mut links = 0;
    while let Some(name) = ahead.pop() {
        match name.to_str() {
            Some(".") => continue,
            Some("..") => {
                real.pop();
            }
            _ => real.push(name),
        }
        let link = match real.symlink_metadata() {
            Ok(found) if found.is_symlink() && (follow_last || !ahead.is_empty()) => found,
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => continue,
        };
        links += 1;
        if links > MAX_LINKS {
            return Err(nix::errno::Errno::ELOOP.into());
        }
        ahead.extend(names(&real.read_link()?));
        let at = real.clone();
        real.pop();
        if !is_trusted(&link, &real.metadata()?) {
            planted.get_or_insert(at);
        }
    }
    Ok(planted)
}

/// Whoever can write to a folder can move root's links around in it, unless it is sticky.
fn is_trusted(link: &Metadata, folder: &Metadata) -> bool {
    let is_ours = |found: &Metadata| [0, rustix::process::getuid().as_raw()].contains(&found.uid());
    is_ours(link) && is_ours(folder) && (folder.mode() & 0o022 == 0 || folder.mode() & 0o1000 != 0)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn dots_and_links_are_resolved_as_the_kernel_would() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap().display().to_string();
        fs::set_permissions(&root, fs::Permissions::from_mode(0o755)).unwrap();
        fs::create_dir_all(format!("{root}/a/b")).unwrap();
        symlink("a/b", format!("{root}/link")).unwrap();
        symlink("loop", format!("{root}/loop")).unwrap();
        let real = |path: &str, follow| {
            resolve(&format!("{root}/{path}"), follow)
                .unwrap()
                .trusted()
                .unwrap()
        };

        assert_eq!(real("link/../x", false), format!("{root}/a/x"));
        assert_eq!(
            real("missing/..//link/./new/", false),
            format!("{root}/a/b/new")
        );
        assert_eq!(real("link", false), format!("{root}/link"));
        assert_eq!(real("link", true), format!("{root}/a/b"));
        assert!(resolve(&format!("{root}/loop/x"), false).is_err());

        fs::set_permissions(&root, fs::Permissions::from_mode(0o777)).unwrap();
        assert!(
            resolve(&format!("{root}/link/x"), false)
                .unwrap()
                .trusted()
                .is_err()
        );
    }
}
