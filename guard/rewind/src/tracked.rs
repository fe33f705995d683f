//! The files that git tracks. They are kept even where `.gitignore` or their names would rule them out.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::store::replace_file;

/// Paths relative to the project.
#[derive(Default)]
pub struct PathSet {
    /// Each path ends with a zero byte, and they are sorted.
    bytes: Vec<u8>,
}

impl PathSet {
    pub fn of(mut paths: Vec<&[u8]>) -> Self {
        paths.sort_unstable();
        let mut bytes = paths.join(&0);
        bytes.push(0);
        Self { bytes }
    }

    /// Asks git only if its index has changed since the list in `cache` was made.
    pub fn tracked_in(project: &Path, cache: &Path) -> Self {
        let Some(stamp) = index_stamp(project) else {
            return Self::default();
        };
        if let Ok(mut bytes) = fs::read(cache)
            && bytes.starts_with(stamp.as_bytes())
        {
            bytes.drain(..stamp.len());
            return Self { bytes };
        }
        let Some(bytes) = list_files(project, &[]) else {
            return Self::default();
        };
        // Without the cache, git is asked again next time.
        let _ = replace_file(cache, &[stamp.as_bytes(), &bytes].concat());
        Self { bytes }
    }

    /// Whether it has `path`, or something below it.
    pub fn reaches(&self, path: &Path) -> bool {
        let path = path.as_os_str().as_bytes();
        let folder = [path, b"/"].concat();
        self.first_from(path) == path || self.first_from(&folder).starts_with(&folder)
    }

    /// The first path that does not sort before `wanted`, found by bisecting the bytes. Empty if there is none.
    fn first_from(&self, wanted: &[u8]) -> &[u8] {
        let mut first: &[u8] = &[];
        let mut rest = &self.bytes[..];
        while !rest.is_empty() {
            let before_middle = rest[..rest.len() / 2].iter().rposition(|byte| *byte == 0);
            let (earlier, later) = rest.split_at(before_middle.map_or(0, |end| end + 1));
            let path = later.split(|byte| *byte == 0).next().unwrap_or_default();
            if path < wanted {
                rest = later.get(path.len() + 1..).unwrap_or_default();
            } else {
                first = path;
                rest = earlier;
            }
        }
        first
    }
}

/// Whether the project's repository tracks the file at `path`.
pub fn is_tracked(project: &Path, path: &Path) -> bool {
    // For a folder, git lists what is in it.
    !path.is_dir() && list_files(project, &[path]).is_some_and(|listed| !listed.is_empty())
}

fn list_files(project: &Path, paths: &[&Path]) -> Option<Vec<u8>> {
    let output = Command::new("git")
        // The repository's own settings could otherwise name a program to run.
        .args(["-c", "core.fsmonitor=false", "--literal-pathspecs"])
        .args(["ls-files", "-z", "--"])
        .args(paths)
        .current_dir(project)
        .env_remove("GIT_DIR")
        .env_remove("GIT_WORK_TREE")
        .env_remove("GIT_INDEX_FILE")
        .stdin(Stdio::null())
        .output()
        .ok()?;
    output.status.success().then_some(output.stdout)
}

fn index_stamp(project: &Path) -> Option<String> {
    let index = fs::metadata(git_folder(project).join("index")).ok()?;
    Some(format!(
        "{} {} {}.{}\n",
        index.ino(),
        index.len(),
        index.ctime(),
        index.ctime_nsec()
    ))
}

/// The folder of the project's repository. In a linked worktree or a submodule, `.git` is a file that names it.
pub fn git_folder(project: &Path) -> PathBuf {
    let usual = project.join(".git");
    if !usual.is_file() {
        return usual;
    }
    let text = fs::read_to_string(&usual).unwrap_or_default();
    project.join(text.trim_start_matches("gitdir:").trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_reaches_its_paths_and_their_folders_only() {
        let set = PathSet::of(vec![b"dist/app.js", b"a", b"dist-notes", b"z/y/x"]);
        for path in ["a", "dist", "dist/app.js", "dist-notes", "z", "z/y/x"] {
            assert!(set.reaches(path.as_ref()), "{path}");
        }
        for path in ["b", "dis", "dist/app", "a/b", "z/x", "zz"] {
            assert!(!set.reaches(path.as_ref()), "{path}");
        }
    }
}
