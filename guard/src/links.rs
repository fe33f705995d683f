//! Following symbolic links for the scorer, which opens nothing itself.

use std::fs;
use std::path::{Component, Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
use sysknife_shell::Links;

/// As many as the kernel follows.
const MAX_LINKS: u8 = 40;
const MAX_PATH_LENGTH: usize = 4096;

pub struct RealLinks<'a> {
    /// The project and home. If one is itself behind a link, what is in it keeps the name that the policy knows.
    roots: [Option<&'a str>; 2],
}

impl<'a> RealLinks<'a> {
    pub fn new(roots: [Option<&'a str>; 2]) -> Self {
        Self { roots }
    }
}

impl Links for RealLinks<'_> {
    fn real_path(&self, path: &str) -> Option<String> {
        // These lead somewhere else for each process.
        if path.len() > MAX_PATH_LENGTH
            || ["/proc/", "/dev/fd/", "/dev/std"]
                .iter()
                .any(|start| path.starts_with(start))
        {
            return None;
        }
        let real = followed(path.as_ref(), MAX_LINKS).filter(|real| real != Path::new(path))?;
        let renamed = self.roots.iter().flatten().find_map(|root| {
            let inside = real.strip_prefix(fs::canonicalize(root).ok()?).ok()?;
            Some(
                Path::new(root)
                    .components()
                    .chain(inside.components())
                    .collect::<PathBuf>(),
            )
        });
        Some(renamed.unwrap_or(real).to_string_lossy().into_owned()).filter(|real| real != path)
    }
}

/// Unlike `canonicalize`, this also says where a file would be created. None if the links have no end.
pub fn real_path(path: &str) -> Option<String> {
    followed(path.as_ref(), MAX_LINKS)
        .map(|real| sysknife_shell::resolve("/", &real.to_string_lossy()))
}

fn followed(path: &Path, links_left: u8) -> Option<PathBuf> {
    let mut real = PathBuf::from("/");
    let mut names = path.strip_prefix("/").ok()?.components();
    if is_direct(path) {
        return Some(path.components().collect());
    }
    while let Some(name) = names.next() {
        if name == Component::ParentDir {
            real.pop();
            continue;
        }
        real.push(name);
        match fs::read_link(&real) {
            Ok(target) => {
                real.pop();
                return followed(
                    &real.join(target).join(names.as_path()),
                    links_left.checked_sub(1)?,
                );
            }
            Err(error) if error.kind() == std::io::ErrorKind::InvalidInput => {}
            Err(_) => break,
        }
    }
    real.extend(names);
    Some(real)
}

/// Whether it passes no link, as far as it exists. That takes one system call, and following it takes one for each name.
fn is_direct(path: &Path) -> bool {
    let how = OpenHow::new()
        .flags(OFlag::O_PATH | OFlag::O_CLOEXEC)
        .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    !path
        .components()
        .any(|component| component == Component::ParentDir)
        && matches!(openat2(AT_FDCWD, path, how), Ok(_) | Err(Errno::ENOENT))
}
