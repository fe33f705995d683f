//! Putting the proxy in front of the servers in one of a client's files, and taking it away again.

mod backup;
mod entry;
mod files;
mod remote;
mod snippet;

use std::fmt::Display;
use std::io;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::Value;
use sysknife_base::text::word;
use sysknife_base::{Refusal, Result};

use self::backup::Backup;
use self::entry::{Entry, Kind};
pub use self::files::usual_files;
pub use self::snippet::{Snippet, Tool};
use crate::document::Document;
use crate::{Launch, config_file, diff, git};

/// A client's file of MCP servers.
pub struct ServerFile {
    pub path: PathBuf,
    /// It was found in the current folder, and not named.
    is_projects: bool,
}

/// What is to be done to a file's servers.
#[derive(Clone, Copy)]
pub struct Wish<'a> {
    pub launch: &'a Launch,
    pub undo: bool,
    /// Also wrap servers that have an address.
    pub remote: bool,
    /// If empty, all servers.
    pub names: &'a [String],
}

/// One server in a file, and what becomes of it.
#[derive(Clone, Serialize)]
pub struct Server {
    pub name: String,
    /// The folder that Claude Code keeps it for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    #[serde(flatten)]
    pub state: ServerState,
}

/// What wrapping or unwrapping does to one server.
#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "snake_case", tag = "state", content = "reason")]
pub enum ServerState {
    Wrapped,
    /// It was wrapped by a sysknife at another path, and now names this one.
    Repaired,
    Unwrapped,
    Unchanged,
    Skipped(&'static str),
}

/// An edit that has been worked out, and not yet saved.
pub struct Plan {
    pub servers: Vec<Server>,
    old: String,
    new: String,
    document: Document,
    backup: BackupStep,
}

#[derive(PartialEq)]
enum BackupStep {
    Leave,
    Make,
    Remove,
}

/// What saving did besides changing the file.
#[derive(Default, Serialize)]
pub struct Saved {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<PathBuf>,
    /// Where the file went that had the backup's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moved_aside: Option<PathBuf>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<&'static str>,
}

const SHARED: &str = "git tracks this file, and others do not have this machine's sysknife; name the file to wrap it";

impl ServerFile {
    pub fn named(path: PathBuf) -> Self {
        Self {
            path: std::path::absolute(&path).unwrap_or(path),
            is_projects: false,
        }
    }

    pub fn plan(&self, wish: Wish) -> Result<Plan> {
        let (old, document) = self.read()?;
        let original = self.original(&document, wish.launch);
        let mut plan = Plan {
            servers: Vec::new(),
            new: old.clone(),
            old,
            document,
            backup: BackupStep::Leave,
        };
        let planned = if wish.undo {
            plan.unwrap(wish, original)
        } else {
            self.wrap(&mut plan, wish, original)
        };
        planned
            .map(|()| plan)
            .map_err(|cause| self.unreadable(cause))
    }

    /// Plans afresh, because a running client may have saved the file since.
    pub fn apply(&self, wish: Wish) -> Result<Saved> {
        self.save(&self.plan(wish)?, wish).map_err(|error| {
            Refusal::unavailable(
                format!("cannot write {}: {error}", self.path.display()),
                "make it and its folder writable; if another tool manages it, add there what --dry-run shows",
            )
        })
    }

    /// Each server, with the sysknife that stands in front of it, if one does. sysknife's own is left out.
    pub(crate) fn proxies(&self, launch: &Launch) -> Result<Vec<(String, Option<String>)>> {
        let (_, document) = self.read()?;
        let proxy = |entry: Entry| match entry.kind(launch) {
            Kind::Own => None,
            Kind::Proxied(proxied) => Some((entry.name, Some(proxied.program))),
            _ => Some((entry.name, None)),
        };
        Ok(entry::all(document.value())
            .into_iter()
            .filter_map(proxy)
            .collect())
    }

    fn wrap(
        &self,
        plan: &mut Plan,
        wish: Wish,
        original: Option<(String, Document)>,
    ) -> Result<(), String> {
        let (wanted, servers) = changed(plan.document.value(), wish, |entry| {
            entry.wrap(wish.launch, wish.remote)
        });
        plan.servers = servers;
        if wanted != *plan.document.value() && self.is_projects && git::is_tracked(&self.path) {
            plan.skip(|server| server.is_change(), SHARED);
            return Ok(());
        }
        plan.new = plan.document.rewritten(&wanted)?;
        if original.is_none()
            && plan
                .servers
                .iter()
                .any(|server| server.state == ServerState::Wrapped)
        {
            plan.backup = BackupStep::Make;
        }
        Ok(())
    }

    fn save(&self, plan: &Plan, wish: Wish) -> io::Result<Saved> {
        let backup = Backup::of(&self.path);
        let mut saved = Saved::default();
        if !plan.changes() {
            return Ok(saved);
        }
        config_file::require_writable(&self.path)?;
        if plan.backup == BackupStep::Make {
            saved.moved_aside = backup.make(&plan.old)?;
            saved.backup = Some(backup.path.clone());
        }
        config_file::replace(&self.path, &plan.new)?;
        if plan.backup == BackupStep::Remove {
            backup.remove()?;
        }
        if !wish.undo && git::is_tracked(&self.path) {
            saved.notes.push(
                "git tracks this file, which now names this machine's sysknife: do not commit that",
            );
        }
        Ok(saved)
    }

    fn read(&self) -> Result<(String, Document)> {
        let text = config_file::read(&self.path)
            .map_err(|error| self.unreadable(error))?
            .ok_or_else(|| {
                let hint = "name a client's file of servers, or none to have the usual ones found";
                Refusal::invalid(format!("there is no file {}", self.path.display()), hint)
            })?;
        let document =
            Document::parse(&self.path, &text).map_err(|cause| self.unreadable(cause))?;
        Ok((text, document))
    }

    /// `FILE.bak`, if it is from before a server was wrapped. Anybody may have made a file of that name.
    fn original(&self, now: &Document, launch: &Launch) -> Option<(String, Document)> {
        let text = config_file::read(&Backup::of(&self.path).path).ok()??;
        let before = Document::parse(&self.path, &text).ok()?;
        let is_proxied = |entry: &Entry| matches!(entry.kind(launch), Kind::Proxied(_));
        let was_bare = |entry: &Entry| {
            entry
                .as_in(before.value())
                .is_some_and(|earlier| !is_proxied(&earlier))
        };
        entry::all(now.value())
            .iter()
            .any(|entry| is_proxied(entry) && was_bare(entry))
            .then_some((text, before))
    }

    fn unreadable(&self, cause: impl Display) -> Refusal {
        Refusal::invalid(
            format!("{}: {}", self.path.display(), cause.to_string().trim_end()),
            "the file was left alone; correct it, then run this again",
        )
    }

    pub fn wrap_command(&self) -> String {
        format!(
            "sysknife wrap-config {}",
            word(&self.path.to_string_lossy())
        )
    }
}

impl Plan {
    pub fn changes(&self) -> bool {
        self.old != self.new
    }

    /// What would be saved. It is for `fuzz/`, since saving runs git.
    #[doc(hidden)]
    pub fn text(&self) -> &str {
        &self.new
    }

    pub fn diff(&self) -> String {
        diff::shown(&self.old, &self.new, self.document.value())
    }

    fn unwrap(&mut self, wish: Wish, original: Option<(String, Document)>) -> Result<(), String> {
        let before = original
            .as_ref()
            .map_or(&Value::Null, |(_, document)| document.value());
        let needs_args = self.document.is_yaml();
        let unwrapped = |values| {
            changed(values, wish, |entry| {
                entry.unwrap(wish.launch, before, needs_args)
            })
        };
        let (wanted, servers) = unwrapped(self.document.value());
        let (wanted_before, servers_before) = unwrapped(before);
        self.servers = servers;
        let is_all_that_changed = |(_, saved): &&(String, Document)| {
            wanted == wanted_before
                && saved
                    .rewritten(self.document.value())
                    .is_ok_and(|text| text == self.old)
        };
        let Some((text, _)) = original.as_ref().filter(is_all_that_changed) else {
            self.new = self.document.rewritten(&wanted)?;
            return Ok(());
        };
        self.new = text.clone();
        self.backup = BackupStep::Remove;
        let was_proxied = |server: &Server| {
            servers_before.iter().any(|earlier| {
                earlier.is_change()
                    && (&earlier.name, &earlier.project) == (&server.name, &server.project)
            })
        };
        self.skip(
            was_proxied,
            "it had the proxy before the file was wrapped; `wrap-config --undo` now takes that away",
        );
        Ok(())
    }

    fn skip(&mut self, is_skipped: impl Fn(&Server) -> bool, reason: &'static str) {
        for server in &mut self.servers {
            if is_skipped(server) {
                server.state = ServerState::Skipped(reason);
            }
        }
    }
}

impl Server {
    pub fn is_change(&self) -> bool {
        matches!(
            self.state,
            ServerState::Wrapped | ServerState::Repaired | ServerState::Unwrapped
        )
    }
}

/// `values` after `change` has seen each server that is wished for.
fn changed(
    values: &Value,
    wish: Wish,
    change: impl Fn(&mut Entry) -> ServerState,
) -> (Value, Vec<Server>) {
    let mut wanted = values.clone();
    let mut servers = Vec::new();
    for mut entry in entry::all(values)
        .into_iter()
        .filter(|entry| wish.names.is_empty() || wish.names.contains(&entry.name))
    {
        let state = change(&mut entry);
        *wanted
            .pointer_mut(&entry.pointer)
            .expect("it was found there") = entry.fields.into();
        servers.push(Server {
            name: entry.name,
            project: entry.project,
            state,
        });
    }
    (wanted, servers)
}
