//! Which files hold servers.

use std::collections::HashSet;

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
