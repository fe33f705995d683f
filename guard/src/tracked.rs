//! Whether git tracks a file. The index is searched here, because running git would run what the repository configures.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

const MAX_INDEX_BYTES: u64 = 256 << 20;
/// An entry's flags end with the length of its name, in twelve bits.
const LENGTH_BITS: u16 = 0x0fff;

/// A repository's index. One that cannot be read, or whose names are compressed, seems to track nothing.
pub(crate) struct Index {
    project: PathBuf,
    bytes: Vec<u8>,
}

impl Index {
    pub fn of(project: &str) -> Self {
        let project = PathBuf::from(project);
        let path = git_folder(&project).join("index");
        let file = File::options()
            .read(true)
            .custom_flags(nix::libc::O_NONBLOCK)
            .open(path);
        let mut bytes = Vec::new();
        let _ = file.and_then(|file| file.take(MAX_INDEX_BYTES).read_to_end(&mut bytes));
        Self { project, bytes }
    }

    /// `path` is absolute.
    pub fn tracks(&self, path: &str) -> bool {
        let Ok(name) = Path::new(path).strip_prefix(&self.project) else {
            return false;
        };
        let name = name.as_os_str().as_encoded_bytes();
        let is_entry = |bytes: &[u8]| {
            let length = u16::from_be_bytes([bytes[0], bytes[1]]) & LENGTH_BITS;
            usize::from(length) == name.len() && bytes[2..].strip_suffix(b"\0") == Some(name)
        };
        !name.is_empty() && self.bytes.windows(name.len() + 3).any(is_entry)
    }
}

/// In a linked worktree, `.git` is a file that names the folder.
fn git_folder(project: &Path) -> PathBuf {
    let dot_git = project.join(".git");
    if dot_git.is_file()
        && let Ok(text) = fs::read_to_string(&dot_git)
        && let Some(folder) = text.trim().strip_prefix("gitdir: ")
    {
        return project.join(folder);
    }
    dot_git
}
