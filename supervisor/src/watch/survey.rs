//! Finds what in the writable folders leads outside: sockets now, and files that some program will run later.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};

use crate::layer::read_untrusted;

/// In a writable folder itself. The user's client, editor or guard obeys each.
pub const SETTINGS: [&str; 25] = [
    "sysknife.toml",
    ".envrc",
    ".mcp.json",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".claude/hooks",
    ".codex/config.toml",
    ".codex/hooks.json",
    ".gemini/settings.json",
    ".gemini/.env",
    ".cursor/hooks.json",
    ".cursor/mcp.json",
    ".github/hooks",
    ".windsurf/hooks.json",
    ".devin/hooks.v1.json",
    ".devin/config.json",
    ".clinerules/hooks",
    ".agents/hooks.json",
    ".roo/mcp.json",
    ".vscode/tasks.json",
    ".vscode/settings.json",
    ".vscode/mcp.json",
    "opencode.json",
    "opencode.jsonc",
    ".opencode/plugins",
];
/// These are large, and no program looks for a repository or a socket in them.
const PASSED_OVER: [&str; 4] = [
    "node_modules",
    "__pycache__",
    "site-packages",
    ".fingerprint",
];
const BULK_OF_A_REPOSITORY: [&str; 5] = ["objects", "refs", "logs", "lfs", "hooks"];

#[derive(Default)]
pub struct Survey {
    /// Sockets that a process of the host listens on, and pipes.
    pub sockets: Vec<PathBuf>,
    /// What is made read-only.
    pub pinned: Vec<PathBuf>,
    /// What can be changed, but not replaced by another folder.
    pub fixed_folders: Vec<PathBuf>,
    /// Each folder that git would take for a repository's own.
    pub git_folders: Vec<PathBuf>,
    pub envrc_files: Vec<PathBuf>,
}

impl Survey {
    /// `roots` have no links in their paths.
    pub fn of(roots: &[PathBuf]) -> Self {
        let mut survey = Self::default();
        let mut ahead = roots.to_vec();
        while let Some(folder) = ahead.pop() {
            survey.look_into(&folder, roots, &mut ahead);
        }
        survey.git_folders.sort();
        survey.git_folders.dedup();
        for root in roots {
            let git = root.join(".git");
            let hooks = [git.join("hooks"), root.join("hooks")].into_iter();
            let hooks = hooks.filter(|hooks| {
                hooks
                    .parent()
                    .is_some_and(|folder| survey.git_folders.iter().any(|git| git == folder))
            });
            let settings = SETTINGS.iter().map(|name| root.join(name));
            // Only what is there can be mounted on. The rest is watched.
            let is_there = |path: &PathBuf| {
                path.canonicalize().is_ok_and(|real| real == *path)
                    && (path.is_file() || path.is_dir())
            };
            let pinned: Vec<_> = settings.chain(hooks).filter(is_there).collect();
            survey.pinned.extend(pinned);
            match git.symlink_metadata() {
                Ok(found) if found.is_dir() => survey.fixed_folders.push(git),
                Ok(found) if found.is_file() => survey.pinned.push(git),
                _ => {}
            }
        }
        survey
    }

    fn look_into(&mut self, folder: &Path, roots: &[PathBuf], ahead: &mut Vec<PathBuf>) {
        let entries: Vec<_> = fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .collect();
        let has = |name: &str| entries.iter().any(|entry| entry.file_name() == name);
        let is_git_folder = has("HEAD") && (has("objects") || has("commondir"));
        if is_git_folder {
            self.git_folders.push(folder.into());
        }
        for entry in &entries {
            let Ok(kind) = entry.file_type() else {
                continue;
            };
            let name = entry.file_name();
            let is_in = |names: &[&str]| names.iter().any(|listed| name == *listed);
            if kind.is_dir() {
                let is_bulk = is_in(&PASSED_OVER) || is_git_folder && is_in(&BULK_OF_A_REPOSITORY);
                if !is_bulk {
                    ahead.push(entry.path());
                }
            } else if kind.is_fifo() || kind.is_socket() && is_listened_on(&entry.path()) {
                self.sockets.push(entry.path());
            } else if name == ".envrc" {
                self.envrc_files.push(entry.path());
            } else if name == ".git" {
                // It may name a folder that is passed over.
                let named = named_git_folder(&entry.path());
                self.git_folders
                    .extend(named.filter(|named| roots.iter().any(|root| named.starts_with(root))));
            }
        }
    }
}

/// For a `.git` that is a file or a link.
pub fn named_git_folder(dot_git: &Path) -> Option<PathBuf> {
    let real = dot_git.canonicalize().ok()?;
    if real.is_dir() {
        return Some(real);
    }
    let text = String::from_utf8(read_untrusted(&real).ok()?).ok()?;
    dot_git
        .with_file_name(text.strip_prefix("gitdir:")?.trim())
        .canonicalize()
        .ok()
}

/// A datagram makes no connection that the listener would notice. A socket that was only left behind must stay
/// uncovered, or a server inside could not replace it.
fn is_listened_on(socket: &Path) -> bool {
    let tried = UnixDatagram::unbound().and_then(|probe| probe.connect(socket));
    !tried.is_err_and(|error| error.kind() == std::io::ErrorKind::ConnectionRefused)
}
