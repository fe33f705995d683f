//! From a request to the call that the guard judges, and to what the task makes of it.

use std::path::Path;
use std::rc::Rc;

use serde_json::Value;
use sysknife_guard::policy::Role;
use sysknife_guard::shape::{MAX_PATHS, Tool, Uses};
use sysknife_guard::{Guard, ToolCall};
use sysknife_shell::Access;

use super::{Gate, Request, unreadable};
use crate::paths;
use crate::task::scope::Scoped;
use crate::task::{self, Checked};

pub struct Translated {
    /// The guard of the folder that the call works in.
    pub guard: Rc<Guard>,
    pub call: ToolCall,
    pub uses: Uses,
    pub scoped: Checked<Scoped>,
    /// The paths in its arguments. A final slash stands for all that is in a folder.
    pub touched: Vec<String>,
}

impl Gate {
    pub(super) fn translate(&self, request: Request) -> Translated {
        let Request {
            name,
            subject,
            arguments,
            written,
            ..
        } = request;
        let start = self.start();
        let pins = self.pins.current();
        let mut uses = match subject {
            Some(_) => Uses::default(),
            None => Tool::new(
                &self.server,
                name,
                pins.definition(name),
                &start.policy.tools,
            )
            .uses(&arguments),
        };
        let scoped = self.scope(name, subject, &arguments, &mut uses);
        uses.paths.truncate(MAX_PATHS);

        let folder = uses.paths.first().filter(|path| path.role == Role::Folder);
        let folder =
            folder.map(|path| self.places.borrow().readings(None, &path.written).remove(0));
        let (mut files, touched) = self.files(&uses, folder.as_deref());
        files.extend(
            subject
                .and_then(paths::of_uri)
                .map(|path| (Access::Read, path)),
        );
        let guard = self
            .places
            .borrow_mut()
            .guard_for(folder.as_deref(), files.first().map(|file| &*file.1));
        let (guard, scoped) = match guard {
            Ok(guard) => (guard, scoped),
            Err(refusal) => (start, scoped.and(Err(unreadable(name, &refusal.error)))),
        };
        let mut call = ToolCall {
            command: uses.command(),
            files,
            arguments,
            ..self.bare_call(name)
        };
        // Arguments that the task rewrites cannot be masked as well.
        if scoped
            .as_ref()
            .is_ok_and(|scoped| scoped.rewritten.is_empty())
        {
            call.written_arguments = written.map(String::from);
        }
        Translated {
            guard,
            call,
            uses,
            scoped,
            touched,
        }
    }

    fn scope(
        &self,
        name: &str,
        subject: Option<&str>,
        arguments: &Value,
        uses: &mut Uses,
    ) -> Checked<Scoped> {
        if uses.paths.len() > MAX_PATHS {
            return Err(unreadable(name, "it names more than 10,000 paths"));
        }
        let Some(task) = &self.task else {
            return Ok(Scoped::default());
        };
        let Some(subject) = subject else {
            let grant = task.grant(name)?;
            grant.check_arguments(arguments)?;
            return task.check_paths(grant, uses, &self.folders.home);
        };
        let is_listed = match name {
            "prompts/get" => task.lists_prompt(subject),
            _ => task.lists_resource(subject),
        };
        if !is_listed {
            return Err(task::refusal(
                "task.resource",
                subject,
                "the task does not list this",
            ));
        }
        Ok(Scoped::default())
    }

    /// The accesses to score, and [`Translated::touched`].
    fn files(&self, uses: &Uses, folder: Option<&str>) -> (Vec<(Access, String)>, Vec<String>) {
        let places = self.places.borrow();
        let readings = uses.paths.iter().map(|path| {
            places.readings(folder.filter(|_| path.role != Role::Folder), &path.written)
        });
        let readings: Vec<_> = readings.collect();
        let wholes = uses.wholes(readings.iter().map(|paths| &*paths[0]));
        let mut files = Vec::new();
        let mut touched = Vec::new();
        for ((path, readings), is_whole) in uses.paths.iter().zip(&readings).zip(wholes) {
            let is_file = || readings.iter().any(|path| Path::new(path).is_file());
            if path.is_guess && !is_file() {
                continue;
            }
            let accesses = path.accesses(is_whole, is_file);
            files.extend(
                accesses
                    .iter()
                    .flat_map(|access| readings.iter().map(|path| (*access, path.clone()))),
            );
            touched.push(format!(
                "{}{}",
                readings[0],
                if is_whole { "/" } else { "" }
            ));
        }
        (files, touched)
    }
}
