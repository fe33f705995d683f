//! A client's own folder. What it writes there is kept in the layer, so nothing of it runs in an unconfined session.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::{Value, json};
use sysknife_guard::private;
use sysknife_sandbox::confine::Place;

use super::View;
use crate::clients::{CLAUDE, CLIENTS, Client};
use crate::layer::{self, read_untrusted};

/// Of Claude Code's state, these are taken from the user's own file at each start.
const CLAUDES_OUTSIDE_STATE: [&str; 3] = ["mcpServers", "oauthAccount", "primaryApiKey"];

/// The files with the client's login.
#[derive(Default)]
pub struct Logins(Vec<Login>);

struct Login {
    real: PathBuf,
    in_layer: PathBuf,
    copied: Option<Vec<u8>>,
}

impl View<'_> {
    pub(super) fn add_clients(&mut self) -> io::Result<Logins> {
        // Started from a shell inside, a client has a folder, but not the user's login.
        for client in &CLIENTS {
            let folder = client.usual_folder(&self.home);
            self.put(&folder, Place::Own(self.wishes.layer.own(&folder)));
            let is_started = self
                .wishes
                .client
                .is_some_and(|started| started.name == client.name);
            if !is_started {
                self.fix_missing_settings(client, &folder);
            }
        }
        match self.wishes.client {
            Some(client) => self.add_started_client(client),
            None => Ok(Logins::default()),
        }
    }

    fn add_started_client(&mut self, client: &Client) -> io::Result<Logins> {
        let layer = self.wishes.layer;
        let named = client.folder(&self.wishes.grants.home);
        private::make_folder(&named)?;
        // Where no overlay is possible, the folder starts with the user's settings, and copies of the files directly in it.
        let is_overlaid = layer.can_be_overlaid();
        let folder = self.show(&named, |real| {
            if is_overlaid {
                Place::Layered(layer.over(real))
            } else {
                Place::Own(layer.over(real).join("upper"))
            }
        });
        let folder = folder.ok_or(io::ErrorKind::NotFound)?;
        for name in client.other_folders {
            self.show(&self.home.join(name), |real| {
                Place::Layered(layer.over(real))
            });
        }
        self.layout
            .hidden
            .extend(client.hidden.iter().map(|name| folder.join(name)));
        for name in client.settings {
            let path = folder.join(name);
            if self
                .show(&path, |_| Place::Readable)
                .is_some_and(|real| real != path)
            {
                // A link in a layer could be replaced, so a copy takes its place.
                if let Ok(text) = fs::read_to_string(&path) {
                    self.put(&path, Place::Text(text));
                }
            }
        }
        self.fix_missing_settings(client, &folder);

        let upper = layer.over(&folder).join("upper");
        if !is_overlaid {
            copy_missing_files(&folder, &upper)?;
        }
        if client.name == CLAUDE {
            self.add_claudes_state(client, &folder, &upper)?;
        }
        let mut logins = Logins::default();
        for name in client.logins {
            let in_layer = upper.join(name);
            let real = folder.join(name);
            // The user's own file is the current one.
            let _ = fs::remove_file(&in_layer);
            let copied = fs::read(&real).ok().filter(|_| !is_overlaid);
            if let Some(login) = &copied {
                layer::replace(&in_layer, login)?;
            }
            logins.0.push(Login {
                real,
                in_layer,
                copied,
            });
        }
        Ok(logins)
    }

    /// Settings that the user does not have cannot be made either.
    fn fix_missing_settings(&mut self, client: &Client, folder: &Path) {
        for name in client.settings {
            let empty = match name.rsplit_once('.') {
                Some((_, "json")) => "{}\n",
                Some((_, "toml")) => "",
                _ => continue,
            };
            let path = folder.join(name);
            self.layout
                .places
                .entry(path)
                .or_insert_with(|| Place::Text(empty.into()));
        }
    }

    fn add_claudes_state(
        &mut self,
        claude: &Client,
        folder: &Path,
        upper: &Path,
    ) -> io::Result<()> {
        let grants = self.wishes.grants;
        // It keeps a project's conversations under the project's path. They can be resumed outside too.
        let plain = |character: char| {
            if character.is_ascii_alphanumeric() {
                character
            } else {
                '-'
            }
        };
        let name: String = grants
            .cwd
            .to_string_lossy()
            .chars()
            .map(plain)
            .take(200)
            .collect();
        let conversations = folder.join("projects").join(name);
        private::make_folder(&conversations)?;
        self.show(&conversations, |_| Place::Writable);

        let is_moved = std::env::var_os(claude.folder_variable).is_some();
        let users = if is_moved { folder } else { &grants.home }.join(".claude.json");
        let object = |bytes: Vec<u8>| serde_json::from_slice(&bytes).ok().filter(Value::is_object);
        let mut outside = fs::read(users).ok().and_then(object).unwrap_or(json!({}));
        if let Some(Value::Object(projects)) = outside.get_mut("projects") {
            projects.retain(|path, _| {
                grants.cwd.starts_with(path) || Path::new(path).starts_with(&grants.project)
            });
        }
        let own = upper.join(".claude.json");
        let mut state = read_untrusted(&own)
            .ok()
            .and_then(object)
            .unwrap_or_else(|| outside.clone());
        for name in CLAUDES_OUTSIDE_STATE {
            match outside.get(name) {
                Some(value) => state[name] = value.clone(),
                None if name == "mcpServers" => state[name] = json!({}),
                None => {}
            }
        }
        layer::replace(&own, state.to_string().as_bytes())
    }
}

fn copy_missing_files(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)?.flatten() {
        let copy = to.join(entry.file_name());
        if copy.symlink_metadata().is_err()
            && let Ok(bytes) = read_untrusted(&entry.path())
        {
            layer::replace(&copy, &bytes)?;
        }
    }
    Ok(())
}

impl Logins {
    /// Copies a login that has changed inside to the user's own file.
    pub fn copy_back(&mut self) -> io::Result<()> {
        for login in &mut self.0 {
            let Ok(bytes) = read_untrusted(&login.in_layer) else {
                continue;
            };
            // It may be half written.
            let is_whole = serde_json::from_slice::<Value>(&bytes).is_ok();
            if is_whole && login.copied.as_ref() != Some(&bytes) {
                private::write(&login.real, &bytes)?;
                login.copied = Some(bytes);
            }
        }
        Ok(())
    }
}
