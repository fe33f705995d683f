//! One server in a client's file, with the proxy and without.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::{ServerState, remote};
use crate::Launch;
use crate::server::NAME;

/// Where servers are listed by name, in a file or in one of Claude Code's `projects`.
const LISTS: [(&str, Dialect); 5] = [
    ("/mcpServers", Dialect::Usual),
    ("/servers", Dialect::Usual),
    // VS Code's settings.json.
    ("/mcp/servers", Dialect::Usual),
    ("/mcp", Dialect::OpenCode),
    ("/mcp_servers", Dialect::Codex),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Usual,
    OpenCode,
    Codex,
}

#[derive(Clone)]
pub struct Entry {
    pub name: String,
    pub project: Option<String>,
    /// Where `fields` are in the file.
    pub pointer: String,
    pub dialect: Dialect,
    pub fields: Map<String, Value>,
}

pub enum Kind {
    /// sysknife's own server, whose calls the daemon judges.
    Own,
    Proxied(Proxied),
    /// The program and its arguments. They need not be strings: a port may be a number.
    Program(Vec<Value>),
    Remote,
    Unclear(&'static str),
}

pub struct Proxied {
    pub program: String,
    /// The proxy's options, each with its value.
    pub options: Vec<(String, String)>,
    server: Vec<Value>,
}

pub fn all(values: &Value) -> Vec<Entry> {
    let step = |key: &str| format!("/{}", key.replace('~', "~0").replace('/', "~1"));
    let projects = values["projects"]
        .as_object()
        .into_iter()
        .flat_map(Map::keys);
    let holders = [(None, String::new())]
        .into_iter()
        .chain(projects.map(|project| (Some(project), format!("/projects{}", step(project)))));
    let mut entries = Vec::new();
    for ((project, holder), (list, dialect)) in
        holders.flat_map(|holder| LISTS.map(|list| (holder.clone(), list)))
    {
        let list = holder + list;
        for (name, server) in values
            .pointer(&list)
            .and_then(Value::as_object)
            .into_iter()
            .flatten()
        {
            // Cline keeps how to reach a server one level down.
            let inner = if server["transport"].is_object() {
                "/transport"
            } else {
                ""
            };
            let Some(fields) = server.pointer(inner).and_then(Value::as_object) else {
                continue;
            };
            if fields
                .get("command")
                .is_some_and(|command| !command.is_null() && !command.is_object())
                || remote::address(fields).is_some()
            {
                let pointer = format!("{list}{}{inner}", step(name));
                entries.push(Entry {
                    name: name.clone(),
                    project: project.cloned(),
                    pointer,
                    dialect,
                    fields: fields.clone(),
                });
            }
        }
    }
    entries
}

/// The proxy's command line, up to where the server is named.
pub fn proxy_words(launch: &Launch, name: &str) -> Vec<Value> {
    let mut words = vec![json!(launch.program), json!("proxy")];
    match name.chars().next() {
        Some('-') => words.push(json!(format!("--name={name}"))),
        Some(_) => words.extend([json!("--name"), json!(name)]),
        None => {}
    }
    words.extend(
        launch
            .socket
            .iter()
            .flat_map(|socket| [json!("--socket"), json!(socket)]),
    );
    words
}

/// Cursor takes a whole command line as `command`. Elsewhere a space is part of the program's path.
pub fn split(command: &str) -> Result<Vec<String>, &'static str> {
    if command.trim().is_empty() {
        return Err("its command is empty");
    }
    if !command.contains(char::is_whitespace) || Path::new(command).is_file() {
        return Ok(vec![command.into()]);
    }
    let pieces: Vec<_> = command.split_whitespace().collect();
    let has_arguments = pieces
        .get(1)
        .is_none_or(|second| second.starts_with(['-', '/']));
    if pieces[0].contains('/')
        && !command.starts_with(['"', '\''])
        && !Path::new(pieces[0]).is_file()
        && !has_arguments
    {
        if command.starts_with('/') {
            return Ok(vec![command.into()]);
        }
        return Err(
            "its command may be a path with a space, or have arguments; move those to `args`",
        );
    }
    let is_for_a_shell = |piece: &&str| {
        piece.starts_with(['&', '|', '<', '>', '#'])
            || piece.starts_with("2>")
            || piece.ends_with(';')
    };
    match shlex::split(command) {
        Some(words) if !pieces[0].contains('=') && !pieces.iter().any(is_for_a_shell) => Ok(words),
        _ => Err("its command is written for a shell; make it a program with `args`"),
    }
}

impl Entry {
    /// The same server in another version of the file.
    pub fn as_in(&self, values: &Value) -> Option<Self> {
        let fields = values.pointer(&self.pointer)?.as_object()?.clone();
        Some(Self {
            fields,
            ..self.clone()
        })
    }

    pub fn field(&self, key: &str) -> &Value {
        self.fields.get(key).unwrap_or(&Value::Null)
    }

    pub fn kind(&self, launch: &Launch) -> Kind {
        if remote::address(&self.fields).is_some()
            && !matches!(self.field("type").as_str(), Some("stdio" | "local"))
        {
            return match self.field("command").as_str().unwrap_or_default() {
                "" => Kind::Remote,
                _ => Kind::Unclear(
                    "it has both a command and an address, and clients differ on which counts",
                ),
            };
        }
        let words = match self.words() {
            Ok(words) => words,
            Err(reason) => return Kind::Unclear(reason),
        };
        let texts: Vec<_> = words
            .iter()
            .map(|word| word.as_str().map_or_else(|| word.to_string(), String::from))
            .collect();
        let is_sysknife = |word: &String| {
            *word == launch.program
                || word
                    .rsplit('/')
                    .next()
                    .is_some_and(|file_name| file_name.starts_with(NAME))
        };
        let verb = |at: usize| match texts.get(at + 1).map(String::as_str) {
            Some("--socket") => at + 3,
            Some(option) if option.starts_with("--socket=") => at + 2,
            _ => at + 1,
        };
        let runs = |at: usize, name: &str| {
            is_sysknife(&texts[at]) && texts.get(verb(at)).is_some_and(|word| word == name)
        };
        if runs(0, "proxy") {
            let end = texts
                .iter()
                .position(|word| word == "--")
                .unwrap_or(texts.len());
            let options = options(texts.get(verb(0) + 1..end).unwrap_or_default());
            let server = words.get(end + 1..).unwrap_or_default().to_vec();
            Kind::Proxied(Proxied {
                program: texts[0].clone(),
                options,
                server,
            })
        } else if (0..texts.len()).any(|at| runs(at, "mcp")) {
            Kind::Own
        } else if (0..texts.len()).any(|at| runs(at, "proxy")) {
            Kind::Unclear("it starts the proxy through another program")
        } else {
            Kind::Program(words)
        }
    }

    /// A server that is switched off is wrapped too, so that switching it on does not get around the proxy.
    pub fn wrap(&mut self, launch: &Launch, also_remote: bool) -> ServerState {
        match self.kind(launch) {
            Kind::Own => ServerState::Skipped("it is sysknife's own server"),
            Kind::Unclear(reason) => ServerState::Skipped(reason),
            Kind::Proxied(proxied) if proxied.program == launch.program => ServerState::Unchanged,
            Kind::Proxied(_) => {
                let mut words = self.words().expect("its kind is known");
                words[0] = json!(launch.program);
                self.set_words(words);
                ServerState::Repaired
            }
            Kind::Program(words) => {
                self.set_words(
                    [proxy_words(launch, &self.name), vec![json!("--")], words].concat(),
                );
                ServerState::Wrapped
            }
            Kind::Remote => remote::wrap(self, launch, also_remote)
                .map_or_else(ServerState::Skipped, |()| ServerState::Wrapped),
        }
    }

    /// `before` is the backup, which tells how the command was spelled. LibreChat `needs_args`, even if there are none.
    pub fn unwrap(&mut self, launch: &Launch, before: &Value, needs_args: bool) -> ServerState {
        let Kind::Proxied(proxied) = self.kind(launch) else {
            return ServerState::Unchanged;
        };
        if proxied
            .options
            .iter()
            .any(|(option, _)| ["--task", "--policy"].contains(&option.as_str()))
        {
            return ServerState::Skipped(
                "it has a task or a policy of its own, which would be lost; edit it by hand",
            );
        }
        if proxied.server.is_empty() {
            return remote::unwrap(self, &proxied)
                .map_or_else(ServerState::Skipped, |()| ServerState::Unwrapped);
        }
        if let Some(original) = self
            .as_in(before)
            .filter(|entry| entry.words().is_ok_and(|words| words == proxied.server))
        {
            for key in ["command", "args"] {
                match original.fields.get(key) {
                    Some(value) => self.fields.insert(key.into(), value.clone()),
                    None => self.fields.shift_remove(key),
                };
            }
        } else {
            self.set_words(proxied.server);
            self.fields
                .retain(|key, value| needs_args || key != "args" || *value != json!([]));
        }
        ServerState::Unwrapped
    }

    fn words(&self) -> Result<Vec<Value>, &'static str> {
        let command = match self.field("command") {
            Value::String(command) => split(command)?.into_iter().map(Value::from).collect(),
            Value::Array(words) if words.first().is_some_and(Value::is_string) => words.clone(),
            _ => return Err("its command names no program"),
        };
        match self.field("args") {
            Value::Null => Ok(command),
            Value::Array(args) => Ok([command, args.clone()].concat()),
            _ => Err("its `args` is not a list"),
        }
    }

    pub fn set_words(&mut self, mut words: Vec<Value>) {
        let command = self.field("command");
        if (command.is_array() || command.is_null() && self.dialect == Dialect::OpenCode)
            && self.field("args").is_null()
        {
            self.fields.insert("command".into(), words.into());
        } else {
            let args = words.split_off(1);
            let command = if command.is_array() {
                words.into()
            } else {
                words.remove(0)
            };
            self.fields
                .extend([("command".into(), command), ("args".into(), args.into())]);
        }
    }
}

fn options(words: &[String]) -> Vec<(String, String)> {
    let mut words = words.iter();
    std::iter::from_fn(|| {
        let word = words.next()?;
        Some(match word.split_once('=') {
            Some((option, value)) => (option.into(), value.into()),
            None => (word.clone(), words.next().cloned().unwrap_or_default()),
        })
    })
    .collect()
}
