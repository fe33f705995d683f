//! The `sysknife` entry among a client's servers.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use sysknife_base::{Refusal, Result};
use sysknife_protocol::DEFAULT_SOCKET;

use crate::{Client, Scope};

pub const NAME: &str = "sysknife";

/// How a client starts sysknife. A desktop's `PATH` is short and some clients clear the environment, so it needs neither.
#[derive(Clone)]
pub struct Launch {
    pub program: String,
    pub socket: Option<String>,
}

impl Launch {
    /// This program, or its installed copy, which outlasts a build folder.
    pub fn of_this_program(socket: &Path) -> Result<Self> {
        let unusable = |cause: String| {
            Refusal::unavailable(cause, "install sysknife, and run the installed program")
        };
        let text = |path: PathBuf| {
            path.into_os_string()
                .into_string()
                .map_err(|path| unusable(format!("{} is not UTF-8", path.display())))
        };
        let this = std::env::current_exe()
            .map_err(|error| unusable(format!("cannot find this program: {error}")))?;
        let is_copy = |other: &PathBuf| {
            fs::read(other).is_ok_and(|other| fs::read(&this).is_ok_and(|own| own == other))
        };
        let installed = ["/usr/bin", "/usr/local/bin"]
            .map(|folder| Path::new(folder).join(NAME))
            .into_iter()
            .find(is_copy);
        let socket = std::path::absolute(socket)
            .ok()
            .filter(|path| path != Path::new(DEFAULT_SOCKET));
        Ok(Self {
            program: text(installed.unwrap_or(this))?,
            socket: socket.map(text).transpose()?,
        })
    }
}

#[derive(Clone, Copy)]
pub struct Server<'a> {
    pub client: &'static Client,
    pub scope: Scope,
    pub launch: &'a Launch,
}

impl Server<'_> {
    pub fn entry<'v>(&self, document: &'v Value) -> &'v Value {
        &document[self.client.servers][NAME]
    }

    /// The program and arguments of the entry, if it has any.
    pub fn words(&self, document: &Value) -> Vec<String> {
        let entry = self.entry(document);
        let listed = |value: &Value| {
            value
                .as_array()
                .cloned()
                .unwrap_or_else(|| vec![value.clone()])
        };
        let words = [listed(&entry["command"]), listed(&entry["args"])].concat();
        words
            .iter()
            .filter_map(|word| word.as_str().map(String::from))
            .collect()
    }

    /// Another program's entry may have the same name.
    pub fn is_in(&self, document: &Value) -> bool {
        self.words(document)
            .first()
            .is_some_and(|first| Path::new(first).ends_with(NAME) || *first == self.launch.program)
    }

    /// What the user has changed or added in the entry stays, except for the program.
    pub fn add(&self, document: &mut Value) -> std::result::Result<(), String> {
        let client = self.client;
        let is_ours = self.is_in(document);
        let mut args: Vec<_> = self.words(document).into_iter().skip(1).collect();
        if !is_ours
            || !args.iter().any(|argument| argument == "mcp")
            || self.launch.socket.is_some()
        {
            args = vec!["mcp".into()];
            args.extend(
                self.launch
                    .socket
                    .iter()
                    .flat_map(|socket| ["--socket".into(), socket.clone()]),
            );
        }
        let mut entry = self
            .entry(document)
            .as_object()
            .filter(|_| is_ours)
            .cloned()
            .unwrap_or_default();
        if client.command_is_list {
            entry.insert(
                "command".into(),
                json!([vec![self.launch.program.clone()], args].concat()),
            );
        } else {
            entry.extend([
                ("command".into(), json!(self.launch.program)),
                ("args".into(), json!(args)),
            ]);
        }
        let fields = client
            .project_fields
            .filter(|_| self.scope == Scope::Project)
            .unwrap_or(client.fields);
        for (key, value) in serde_json::from_str::<Map<_, _>>(fields).expect("a test reads each") {
            entry.entry(key).or_insert(value);
        }
        match &mut document[client.servers] {
            servers @ (Value::Null | Value::Object(_)) => servers[NAME] = entry.into(),
            _ => {
                return Err(format!(
                    "`{}` does not hold servers by name",
                    client.servers
                ));
            }
        }
        Ok(())
    }

    /// `before` is the document as it was without the entry.
    pub fn remove(&self, document: &mut Value, before: &Value) {
        let key = self.client.servers;
        if !self.is_in(document) {
            return;
        }
        let Some(servers) = document[key].as_object_mut() else {
            return;
        };
        match before[key].get(NAME) {
            Some(displaced) => servers.insert(NAME.into(), displaced.clone()),
            None => servers.shift_remove(NAME),
        };
        if servers.is_empty()
            && before.get(key).is_none()
            && let Some(fields) = document.as_object_mut()
        {
            fields.shift_remove(key);
        }
    }
}
