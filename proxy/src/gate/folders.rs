//! The folders that a server works in. They say where a relative path starts, and what the project is.

use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use serde_json::Value;
use sysknife_base::Result;
use sysknife_guard::policy::{Policy, project_file};
use sysknife_guard::{Folders, Guard, absolute};
use sysknife_shell::resolve;

use crate::paths::{self, below};
use crate::task::Task;
use crate::{Server, tell};

const MAX_ROOTS: usize = 32;
const MAX_GUARDS: usize = 64;

pub struct Places {
    cwd: String,
    /// The task's root, or else `cwd`.
    start: (String, Rc<Guard>),
    has_project_file: bool,
    task_file: Option<String>,
    /// The client's roots, latest first, and then the folders on the server's command line.
    bases: Vec<String>,
    guards: HashMap<String, Rc<Guard>>,
}

impl Places {
    pub fn new(folders: &Folders, server: &Server, task: Option<&Task>) -> Result<Self> {
        let cwd = absolute(None)?;
        let root = task
            .filter(|task| task.has_root)
            .map(|task| task.root.clone());
        let start = root.clone().unwrap_or_else(|| cwd.clone());
        let file = project_file(&start).or_else(|| project_file(&cwd));
        let mut guard = Guard::new(
            folders.clone(),
            Policy::load(folders, file.as_deref())?,
            &start,
        );
        if let Some(task) = task {
            guard.defend(&task.file);
        }
        for line in &guard.policy.ignored {
            tell(line);
        }
        let words = if let Server::Program(words) = server {
            &words[1..]
        } else {
            &[]
        };
        let named = words
            .iter()
            .filter_map(|word| word.to_str()?.rsplit('=').next())
            .filter(|word| !word.is_empty());
        let named = named
            .map(|word| resolve(&cwd, &paths::spelled_out(word, &folders.home)))
            .filter(|path| Path::new(path).is_dir());
        Ok(Self {
            bases: root.into_iter().chain(named).collect(),
            start: (start, guard.into()),
            has_project_file: file.is_some(),
            task_file: task.map(|task| task.file.clone()),
            guards: HashMap::new(),
            cwd,
        })
    }

    pub fn start(&self) -> Rc<Guard> {
        Rc::clone(&self.start.1)
    }

    /// From a client's answer to `roots/list`.
    pub fn learn_roots(&mut self, roots: &Value) {
        for root in roots
            .as_array()
            .map_or(&[][..], Vec::as_slice)
            .iter()
            .take(MAX_ROOTS)
            .rev()
            .filter_map(|root| paths::of_uri(root["uri"].as_str()?))
        {
            let root = resolve("/", &root);
            self.bases.retain(|base| *base != root);
            self.bases.insert(0, root);
        }
        self.bases.truncate(2 * MAX_ROOTS);
    }

    /// Every path that `written` may stand for, the likeliest first. `folder` is the one that the call names.
    pub fn readings(&self, folder: Option<&str>, written: &str) -> Vec<String> {
        let mut readings = Vec::new();
        let home = &self.start.1.folders.home;
        let trimmed = Some(paths::trimmed(written)).filter(|trimmed| *trimmed != written);
        for path in [written]
            .into_iter()
            .chain(trimmed)
            .map(|path| paths::spelled_out(path, home))
        {
            let mut starts = folder
                .into_iter()
                .chain(self.bases.iter().chain([&self.cwd]).map(String::as_str));
            readings.extend(paths::readings(starts.next().unwrap_or_default(), &path));
            // From the less likely folders, only what is there: a server may well have been started in `/`.
            let others = starts
                .filter(|_| !path.starts_with('/'))
                .flat_map(|start| paths::readings(start, &path));
            readings.extend(others.filter(|path| Path::new(path).symlink_metadata().is_ok()));
        }
        readings.dedup();
        readings
    }

    /// For the folder that a call names, or else the server's folder that holds its first path.
    pub fn guard_for(&mut self, folder: Option<&str>, path: Option<&str>) -> Result<Rc<Guard>> {
        let holding = path.and_then(|path| {
            self.bases
                .iter()
                .filter(|base| below(base, path).is_some())
                .max_by_key(|base| base.len())
        });
        let Some(folder) = folder
            .or(holding.map(String::as_str))
            .filter(|folder| *folder != self.start.0)
        else {
            return Ok(self.start());
        };
        if let Some(guard) = self.guards.get(folder) {
            return Ok(Rc::clone(guard));
        }
        let Guard {
            folders, policy, ..
        } = &*self.start.1;
        let policy = match project_file(folder) {
            Some(file) if !self.has_project_file => Policy::load(folders, Some(&file))?,
            _ => policy.clone(),
        };
        let mut guard = Guard::new(folders.clone(), policy, folder);
        if let Some(file) = &self.task_file {
            guard.defend(file);
        }
        if self.guards.len() == MAX_GUARDS {
            self.guards.clear();
        }
        Ok(Rc::clone(
            self.guards.entry(folder.into()).or_insert(guard.into()),
        ))
    }
}
