//! Whether the processes that a command would end are the user's own, and run in this project.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, Stdio};

use sysknife_shell::Processes;

use super::{is_missing, text_of};
use crate::words::is_in;

/// A person may have unsaved work in one of these, or it guards the project.
const NEVER_ROUTINE: &str = "vi vim vim.basic vim.tiny nvim emacs nano micro hx kak code cursor zed sublime_text tmux screen \
    claude codex gemini sysknife";

/// True also if there is no such process.
pub fn are_the_projects_own(chosen: &Processes, project: &Path) -> bool {
    let Some(ids) = ids_of(chosen) else {
        return false;
    };
    // The agent itself is among these.
    let ancestors: Vec<u32> =
        std::iter::successors(Some(std::process::id()), |id| parent_of(*id)).collect();
    ids.into_iter().all(|id| {
        let folder = Path::new("/proc").join(id.to_string());
        is_missing(&folder) || !ancestors.contains(&id) && is_routine(&folder, project)
    })
}

fn is_routine(process: &Path, project: &Path) -> bool {
    let is_own = process
        .metadata()
        .is_ok_and(|found| found.uid() == nix::unistd::getuid().as_raw());
    let runs_in_project =
        fs::read_link(process.join("cwd")).is_ok_and(|cwd| cwd.starts_with(project));
    let name = fs::read_to_string(process.join("comm")).unwrap_or_default();
    // A person's terminal has a shell whose process leads its session.
    let is_a_terminals_shell = name.trim_end().ends_with("sh") && leads_a_terminal(process);
    is_own && runs_in_project && !is_in(NEVER_ROUTINE, name.trim_end()) && !is_a_terminals_shell
}

/// None if they cannot be found out.
fn ids_of(chosen: &Processes) -> Option<Vec<u32>> {
    match chosen {
        Processes::Id(id) => Some(vec![*id]),
        Processes::InFile(path) if is_missing(path.as_ref()) => Some(Vec::new()),
        Processes::InFile(path) => ids_in(&text_of(path.as_ref())?),
        Processes::OnPort(port) => using_port(*port),
        Processes::Matching(arguments) => {
            let output = Command::new("pgrep")
                .args(arguments)
                .stdin(Stdio::null())
                .output()
                .ok()?;
            // It exits with 1 if nothing matches.
            if !matches!(output.status.code(), Some(0 | 1)) {
                return None;
            }
            ids_in(str::from_utf8(&output.stdout).ok()?)
        }
    }
}

fn ids_in(text: &str) -> Option<Vec<u32>> {
    let ids = text
        .split_whitespace()
        .map(|id| id.parse().ok().filter(|id| *id > 0));
    ids.collect()
}

/// At either end of a connection, as `lsof` counts them. None if some socket's process cannot be seen.
fn using_port(port: u16) -> Option<Vec<u32>> {
    let ending = format!(":{port:04X}");
    let mut sockets = HashSet::new();
    for table in ["tcp", "tcp6", "udp", "udp6"] {
        for line in fs::read_to_string(format!("/proc/net/{table}"))
            .unwrap_or_default()
            .lines()
        {
            let fields: Vec<_> = line.split_whitespace().collect();
            // A closed connection lingers with the inode 0.
            if let [_, local, remote, _, _, _, _, _, _, inode, ..] = fields[..]
                && (local.ends_with(&ending) || remote.ends_with(&ending))
                && inode != "0"
            {
                sockets.insert(format!("socket:[{inode}]"));
            }
        }
    }
    let mut unseen = sockets.clone();
    let mut ids = Vec::new();
    for process in fs::read_dir("/proc").ok()?.flatten() {
        let Ok(id) = process.file_name().to_string_lossy().parse() else {
            continue;
        };
        for descriptor in fs::read_dir(process.path().join("fd"))
            .into_iter()
            .flatten()
            .flatten()
        {
            let target = fs::read_link(descriptor.path()).unwrap_or_default();
            if let Some(socket) = sockets.get(&*target.to_string_lossy()) {
                unseen.remove(socket);
                ids.push(id);
            }
        }
    }
    unseen.is_empty().then_some(ids)
}

fn parent_of(id: u32) -> Option<u32> {
    let fields = status_fields(&Path::new("/proc").join(id.to_string()))?;
    fields.get(1)?.parse().ok().filter(|parent| *parent > 0)
}

fn leads_a_terminal(process: &Path) -> bool {
    status_fields(process).is_some_and(|fields| match &fields[..] {
        [_, _, _, session, terminal, ..] => process.ends_with(session) && terminal != "0",
        _ => false,
    })
}

/// The fields of `stat` that follow the name: state, parent, group, session, terminal and so on.
fn status_fields(process: &Path) -> Option<Vec<String>> {
    let text = fs::read_to_string(process.join("stat")).ok()?;
    Some(
        text.rsplit_once(')')?
            .1
            .split_whitespace()
            .map(String::from)
            .collect(),
    )
}
