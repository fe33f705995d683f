//! The narrowest task that would have allowed a run, as far as the journal tells.

use std::collections::BTreeSet;
use std::path::Path;

use sysknife_base::text::word;
use sysknife_base::{Refusal, Result};
use sysknife_guard::history::History;
use sysknife_guard::journal::{Disposition, Entry, Event};
use sysknife_guard::{Folders, real_path};

pub use super::file::TaskFile;
use super::globs::escaped;
use crate::paths::below;

/// A task that was written from the journal, for a person to review.
pub struct Draft {
    pub task: TaskFile,
    /// What the person who reviews it must know.
    pub notes: BTreeSet<String>,
}

/// Drafts the narrowest task for these calls. Those that were denied, or held and never released, are left out.
pub fn draft(run: &[Entry]) -> Draft {
    let mut task = TaskFile::default();
    let mut notes = BTreeSet::new();
    let (passed, stopped): (Vec<_>, Vec<_>) = run
        .iter()
        .partition(|entry| matches!(entry.outcome, Disposition::Passed | Disposition::Released));
    notes.extend(stopped.iter().map(|entry| {
        format!(
            "a call of {} did not pass, and is left out",
            word(&entry.tool)
        )
    }));
    let real = |path: &String| {
        let is_whole = path.starts_with('/') && !path.contains('…');
        if is_whole { real_path(path) } else { None }
    };
    let all: Vec<_> = passed
        .iter()
        .filter(|entry| entry.subject.is_none())
        .flat_map(|entry| &entry.paths)
        .filter_map(real)
        .collect();
    let start = passed
        .first()
        .and_then(|entry| real_path(&entry.cwd))
        .filter(|cwd| all.iter().any(|path| below(cwd, path).is_some()));
    let root = start.or(all.first().cloned()).and_then(|start| {
        let holds_all = |folder: &&Path| {
            folder.is_dir() && all.iter().all(|path| Path::new(path).starts_with(folder))
        };
        Some(
            Path::new(&start)
                .ancestors()
                .find(holds_all)?
                .to_string_lossy()
                .into_owned(),
        )
    });
    for entry in passed.iter().filter(|entry| !entry.continues) {
        *task.max_calls.get_or_insert(0) += 1;
        if let Some(subject) = &entry.subject {
            if entry.tool == "prompts/get" {
                task.prompts.push(subject.clone());
            } else {
                task.resources.push(subject.clone());
            }
            continue;
        }
        let grant = task.tools.entry(entry.tool.clone()).or_default();
        *grant.max_calls.get_or_insert(0) += 1;
        for path in &entry.paths {
            let Some(glob) =
                real(path).and_then(|path| Some(escaped(below(root.as_ref()?, &path)?)))
            else {
                notes.insert(format!(
                    "{} used paths that the journal does not hold whole; add them",
                    word(&entry.tool)
                ));
                continue;
            };
            if path.ends_with('/') {
                grant.paths.push(format!("{glob}/**"));
            }
            grant.paths.push(glob);
        }
        if entry.command.is_some() {
            notes.insert(format!(
                "{} runs commands, which paths do not confine; fix the command under `arguments`",
                word(&entry.tool)
            ));
        }
    }
    for list in task
        .tools
        .values_mut()
        .map(|grant| &mut grant.paths)
        .chain([&mut task.resources, &mut task.prompts])
    {
        list.sort();
        list.dedup();
    }
    task.root = root;
    task.max_calls.get_or_insert(0);
    Draft { task, notes }
}

/// The journalled calls of `run`, or else of the latest run of the server `name`: oldest first, and never none.
pub fn calls_of_run(
    folders: &Folders,
    name: Option<String>,
    mut run: Option<String>,
) -> Result<Vec<Entry>> {
    let mut calls = Vec::new();
    History::of(folders).back(|row| {
        if let Event::Call(entry @ Entry { run: Some(_), .. }) = row.event
            && (name.is_none() || entry.server == name)
            && (run.is_none() || entry.run == run)
        {
            run.clone_from(&entry.run);
            calls.push(entry);
        }
        true
    })?;
    calls.reverse();
    if calls.is_empty() {
        return Err(Refusal::invalid(
            "the journal has no call of such a run",
            "let the agent work through `sysknife proxy` once; `sysknife log` shows its calls",
        ));
    }
    Ok(calls)
}
