//! Which files hold servers, and what git thinks of them.

use std::collections::HashSet;
use std::path::Path;
use std::process::{Command, Stdio};

use super::ServerFile;
use crate::{Client, Person, Scope};

/// Those that exist, each once: clients share files, and in the home folder the project's are the user's.
pub fn usual_files(clients: &[&Client], scopes: &[Scope], person: &Person) -> Vec<ServerFile> {
    let mut files = Vec::new();
    let mut seen = HashSet::new();
    for (&scope, client) in scopes
        .iter()
        .flat_map(|scope| clients.iter().map(move |client| (scope, client)))
    {
        let is_projects = scope == Scope::Project || client.user_files == client.project_files;
        for path in client.candidates(scope, person) {
            if path.canonicalize().is_ok_and(|real| seen.insert(real)) {
                files.push(ServerFile { path, is_projects });
            }
        }
    }
    files
}

/// Through a link, it is the file at its end that changes.
pub fn is_tracked(file: &Path) -> bool {
    file.canonicalize().is_ok_and(|real| {
        git(
            &["--literal-pathspecs", "ls-files", "--error-unmatch"],
            &real,
        ) == Some(0)
    })
}

pub fn would_be_added(file: &Path) -> bool {
    git(&["check-ignore"], file) == Some(1)
}

/// Its exit code, which is 128 outside a repository.
fn git(args: &[&str], file: &Path) -> Option<i32> {
    let mut git = Command::new("git");
    // The folder may have come from anywhere, and its configuration can name a monitor for git to run.
    git.args(["-c", "core.fsmonitor=false"])
        .args(args)
        .arg("--")
        .arg(file.file_name()?)
        .current_dir(file.parent()?);
    git.stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()
        .ok()?
        .code()
}
