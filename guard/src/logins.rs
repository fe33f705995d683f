//! Where the user's logins to remote MCP servers are kept. They are in the state folder, which is a protected path.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::private;

const FOLDER: &str = "logins";
/// A file with this ending holds the address of a server that has asked for a login which the proxy could not get.
const WANTED: &str = "wanted";

/// The files of one server's login.
#[derive(Clone)]
pub struct LoginFiles {
    server: String,
    pub path: PathBuf,
}

impl LoginFiles {
    pub fn of(state: &Path, server: &str) -> Self {
        let name = hex::encode(&Sha256::digest(server)[..16]);
        Self {
            server: server.into(),
            path: state.join(FOLDER).join(format!("{name}.json")),
        }
    }

    pub fn save(&self, login: &[u8]) -> io::Result<()> {
        private::write(&self.path, login)?;
        remove_if_present(&self.path.with_extension(WANTED)).map(drop)
    }

    /// Returns whether there was anything to remove.
    pub fn remove(&self) -> io::Result<bool> {
        let was_wanted = remove_if_present(&self.path.with_extension(WANTED))?;
        Ok(remove_if_present(&self.path)? || was_wanted)
    }

    pub fn mark_as_wanted(&self) -> io::Result<()> {
        private::write(&self.path.with_extension(WANTED), self.server.as_bytes())
    }

    /// Waits until no other process renews this login. The lock lasts while the file is open.
    pub fn lock(&self) -> io::Result<File> {
        private::make_folder(self.path.parent().expect("it is in a folder"))?;
        let file = File::create(self.path.with_extension("lock"))?;
        file.lock()?;
        Ok(file)
    }
}

/// The servers that wait for the user to sign in.
pub fn wanted(state: &Path) -> Vec<String> {
    let entries = fs::read_dir(state.join(FOLDER)).into_iter().flatten();
    let mut servers: Vec<_> = entries
        .filter_map(|entry| Some(entry.ok()?.path()))
        .filter(|path| path.extension().is_some_and(|ending| ending == WANTED))
        .filter_map(|path| fs::read_to_string(path).ok())
        .collect();
    servers.sort();
    servers
}

fn remove_if_present(path: &Path) -> io::Result<bool> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        removal => removal.map(|()| true),
    }
}
