//! Where a result comes from, which decides how strictly it is judged and what its alarm is called.

use std::ffi::OsStr;
use std::path::Path;

use sysknife_base::Result;
use sysknife_base::text::clipped;

use super::channel::CallContext;
use crate::call::CallKind;
use crate::content::files::ShownFiles;
use crate::flow::{Extent, Scope, Sensitivity, Trust};
use crate::guard::Guard;
use crate::links::real_path;
use crate::policy::content::Settings;
use crate::words::Words;

/// Folders that package managers and browsers fill from the network.
const DEPENDENCIES: [&str; 4] = [
    "node_modules",
    "site-packages",
    "bower_components",
    "Downloads",
];
const MAX_NAMED_SOURCES: usize = 3;
const MAX_SOURCE_BYTES: usize = 160;

/// From the most trusted to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Provenance {
    /// The project's own files, and the output of tools that reach no network.
    Project,
    /// A file elsewhere on this machine. It may be anything, such as a page that the client has saved.
    Machine,
    /// The network, a download or a server.
    Outside,
}

impl Guard {
    pub(super) fn provenance(&self, context: &CallContext) -> Result<Provenance> {
        let CallContext { call, traits, .. } = context;
        let sources = &traits.sources;
        // Of a tool that is neither a shell nor about files, nothing is known.
        let is_understood =
            call.command.is_some() || !call.files.is_empty() || is_search(&call.tool);
        if call.kind != CallKind::Tool
            || call.server.is_some()
            || !is_understood
            || traits.trust == Trust::Untrusted
            || sources.extent == Extent::Network
            || self.reads_a_download(context)?
        {
            return Ok(Provenance::Outside);
        }
        let of_files = sources
            .shown
            .iter()
            .map(|path| self.provenance_of_file(path));
        Ok(of_files.max().unwrap_or(Provenance::Project))
    }

    pub(super) fn reads_a_download(&self, context: &CallContext) -> Result<bool> {
        let sources = &context.traits.sources;
        let mut paths = sources.shown.iter().chain(&sources.used).peekable();
        if paths.peek().is_none() {
            return Ok(false);
        }
        let mut history = self.flow_history();
        let state = history.current()?;
        Ok(paths.any(|path| state.is_download(path)))
    }

    fn provenance_of_file(&self, path: &str) -> Provenance {
        let Some(path) = real_path(path) else {
            return Provenance::Outside;
        };
        let project = self.project.as_deref().and_then(real_path);
        let inside = project
            .as_ref()
            .and_then(|root| Path::new(&path).strip_prefix(root).ok());
        let is_dependency = |name: &OsStr| DEPENDENCIES.iter().any(|known| name == *known);
        if inside.unwrap_or(Path::new(&path)).iter().any(is_dependency) {
            return Provenance::Outside;
        }
        let (Some(project), Some(inside)) = (&project, inside) else {
            return Provenance::Machine;
        };
        let is_clone = |folder: &Path| {
            !folder.as_os_str().is_empty() && Path::new(project).join(folder).join(".git").is_dir()
        };
        if inside.ancestors().any(is_clone) {
            Provenance::Outside
        } else {
            Provenance::Project
        }
    }

    /// A protected file holds no samples, whatever its folder is called.
    pub(super) fn shown_files<'a>(&'a self, context: &'a CallContext) -> ShownFiles<'a> {
        let project = match context.traits.sensitivity {
            Sensitivity::Secret => None,
            Sensitivity::Ordinary | Sensitivity::Private => self.project.as_deref(),
        };
        ShownFiles::new(project, &self.cwd, context.traits.sources.whole())
    }

    /// The strictest of the settings for the files that the result shows. Output that is no file has the tool's own.
    pub(super) fn settings_for_result(&self, context: &CallContext) -> Settings {
        let CallContext { call, traits, .. } = context;
        let policy = &self.policy.content;
        if !policy.has_paths() || traits.sources.shown.is_empty() {
            return self.settings_for(call);
        }
        let mut files: Vec<_> = traits
            .sources
            .shown
            .iter()
            .map(|path| self.spellings(path))
            .collect();
        if traits.sources.extent != Extent::Whole {
            files.push(Vec::new());
        }
        policy.settings_for_files(call.server.as_deref(), &call.tool, &files)
    }

    /// The ways in which a glob may name the file that `path` leads to.
    fn spellings(&self, path: &str) -> Vec<String> {
        let Some(path) = real_path(path) else {
            return Vec::new();
        };
        let below = |folder: &str| {
            let inside = Path::new(&path).strip_prefix(real_path(folder)?).ok()?;
            Some(inside.to_string_lossy().into_owned())
        };
        let mut spellings = Vec::new();
        spellings.extend(self.project.as_deref().and_then(below));
        spellings.extend(below(&self.folders.home).map(|inside| format!("~/{inside}")));
        spellings.push(path);
        spellings
    }

    pub(super) fn scope_of(&self, context: &CallContext) -> Scope {
        let is_for_the_daemon = context.call.kind.is_for_the_daemon();
        Scope::of_call(self.project.as_deref(), &context.origin, is_for_the_daemon)
    }

    /// The hosts, the files or the command that a result came from, for a person who wonders about an alarm.
    pub(super) fn source_of(&self, context: &CallContext) -> Option<String> {
        let CallContext { call, traits, .. } = context;
        let mut names: Vec<&str> = Vec::new();
        if let Some(way) = &traits.way_out {
            names.extend(way.destinations.iter().map(String::as_str));
        }
        let root = format!("{}/", self.project.as_deref().unwrap_or(&self.cwd));
        for path in &traits.sources.shown {
            names.push(path.strip_prefix(&root).unwrap_or(path));
        }
        if names.is_empty() {
            names.extend(call.arguments["path"].as_str());
        }
        names.truncate(MAX_NAMED_SOURCES);
        let source = if names.is_empty() {
            call.command.as_ref().map(|_| call.outline())?
        } else {
            names.join(", ")
        };
        Some(clipped(&source, MAX_SOURCE_BYTES))
    }
}

/// A search that names no folder covers the working one.
fn is_search(tool: &str) -> bool {
    let words = Words::of(tool);
    words.has("grep rg glob") || words.has("search") && words.has("file files")
}
