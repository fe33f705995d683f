//! Whether a call's paths are the task's.

use serde_json::Value;
use serde_json::value::RawValue;
use sysknife_guard::policy::Role;
use sysknife_guard::real_path;
use sysknife_guard::shape::{PathUse, Uses, takes_folder};
use sysknife_shell::{Access, Effect, resolve};

use super::listing::Listing;
use super::{Checked, Grant, Task, refusal};
use crate::paths::{self, below};
use crate::wire::json;

/// A call that is within the task.
#[derive(Default)]
pub struct Scoped {
    /// Paths that were made absolute, by their JSON pointers.
    pub rewritten: Vec<(String, String)>,
    pub listing: Option<Listing>,
}

struct Located {
    absolute: String,
    stays_as_written: bool,
    is_unclear: bool,
}

impl Task {
    /// A server may start a relative path anywhere, and resolve `..` before or after links. So the server is sent
    /// the absolute path that was checked.
    pub fn check_paths(&self, grant: &Grant, uses: &mut Uses, home: &str) -> Checked<Scoped> {
        self.check_shape(grant, uses)?;
        let folder = uses.paths.first().filter(|path| path.role == Role::Folder);
        let folder =
            folder.map(|folder| resolve(&self.root, &paths::spelled_out(&folder.written, home)));
        let locate = |path: &PathUse| {
            let spelled = paths::spelled_out(&path.written, home);
            let starts_from_folder = path.role != Role::Folder && !spelled.starts_with('/');
            let base = if starts_from_folder {
                folder.as_ref()
            } else {
                None
            };
            let stays_as_written =
                base.is_some() || path.is_guess || paths::of_uri(&path.written).is_some();
            let is_git_pattern =
                uses.is_git && (spelled.starts_with(':') || spelled.contains(['*', '?', '[']));
            let is_unclear = paths::trimmed(&path.written) != path.written
                || spelled.contains('\u{fffd}')
                || stays_as_written && spelled.split('/').any(|name| name == "..")
                || is_git_pattern && !grant.paths.cover_all_in("");
            Located {
                absolute: resolve(base.unwrap_or(&self.root), &spelled),
                stays_as_written,
                is_unclear,
            }
        };
        let located: Vec<_> = uses.paths.iter().map(locate).collect();
        let wholes = uses.wholes(located.iter().map(|path| &*path.absolute));
        let has_files = uses
            .paths
            .iter()
            .any(|path| path.role != Role::Folder && !path.is_guess);

        let mut scoped = Scoped::default();
        for ((path, located), is_whole) in uses.paths.iter_mut().zip(located).zip(wholes) {
            let Located {
                absolute,
                stays_as_written,
                is_unclear,
            } = located;
            if grant.paths.is_empty() && (path.is_guess || grant.fixes(&path.argument)) {
                continue;
            }
            let is_within = |reading: &String| {
                self.covers(
                    grant,
                    reading,
                    path.role,
                    is_whole,
                    path.role == Role::Folder && has_files,
                )
            };
            if is_unclear
                || !is_within(&absolute)
                || !paths::in_other_unicode_form(&absolute)
                    .iter()
                    .all(is_within)
            {
                let why = if is_unclear {
                    "servers read such a path in different ways"
                } else if is_whole {
                    "all that is in this folder would have to be within the task"
                } else {
                    "this path is outside the task"
                };
                return Err(refusal(
                    "task.path",
                    &path.written,
                    &format!("{why}; {}", self.allowed(grant)),
                ));
            }
            if path.role == Role::List {
                scoped
                    .listing
                    .get_or_insert_default()
                    .folders
                    .push(absolute.clone());
            }
            if !stays_as_written
                && absolute != path.written
                && absolute != path.written.trim_end_matches('/')
            {
                let slash = if path.written.ends_with('/') { "/" } else { "" };
                scoped
                    .rewritten
                    .push((path.pointer.clone(), format!("{absolute}{slash}")));
            }
            path.written = absolute;
        }
        Ok(scoped)
    }

    /// A path that the server ignores must not stand in for the one that it uses.
    fn check_shape(&self, grant: &Grant, uses: &Uses) -> Checked {
        if let Some(argument) = uses
            .malformed
            .iter()
            .find(|argument| !grant.fixes(argument))
        {
            return Err(refusal(
                "task.argument",
                argument,
                "a path must be a string, and several must be a list",
            ));
        }
        if let Some(argument) = uses
            .undeclared
            .iter()
            .find(|argument| !grant.fixes(argument))
        {
            return Err(refusal(
                "task.argument",
                argument,
                "the tool has no such argument",
            ));
        }
        if let Some(second) = uses.paths.get(1).filter(|path| path.role == Role::Folder) {
            return Err(refusal(
                "task.argument",
                &second.argument,
                "the call names two folders to work in",
            ));
        }
        if !grant.paths.is_empty()
            && uses.commands.is_empty()
            && uses.paths.iter().all(|path| path.is_guess)
        {
            return Err(refusal(
                "task.path",
                "",
                &format!(
                    "no argument of the call is known to be a path, and {}",
                    self.allowed(grant)
                ),
            ));
        }
        Ok(())
    }

    /// The files that a command is seen to touch. It may well touch others.
    pub fn check_effects(&self, grant: &Grant, uses: &Uses, effects: &[Effect]) -> Checked {
        if uses
            .commands
            .iter()
            .all(|(argument, _)| grant.fixes(argument))
        {
            return Ok(());
        }
        for effect in effects {
            let Effect::File { access, path } = effect else {
                continue;
            };
            let role = Role::File(*access);
            if path != "/dev/null"
                && (path.contains('…')
                    || !self.covers(grant, path, role, takes_folder(role, false, path), false))
            {
                return Err(refusal(
                    "task.path",
                    path,
                    &format!("this path is outside the task; {}", self.allowed(grant)),
                ));
            }
        }
        Ok(())
    }

    fn covers(
        &self,
        grant: &Grant,
        path: &str,
        role: Role,
        is_whole: bool,
        is_only_a_start: bool,
    ) -> bool {
        let is_covered = |real: Option<String>| {
            let Some(inside) = real
                .as_deref()
                .and_then(|real| below(&self.real_root, real))
            else {
                return false;
            };
            let itself = grant.paths.cover(inside);
            let all_in_it = grant.paths.cover_all_in(inside);
            match role {
                _ if is_only_a_start => true,
                Role::File(Access::Delete | Access::DeleteTree | Access::Move) if is_whole => {
                    itself && all_in_it
                }
                _ if is_whole => all_in_it,
                Role::List | Role::Inspect | Role::Folder | Role::File(Access::Create) => {
                    itself || all_in_it
                }
                _ => itself,
            }
        };
        // These act on a link itself, wherever it leads.
        let own_place = || {
            path.rsplit_once('/')
                .and_then(|(folder, name)| Some(resolve(&real_path(&format!("{folder}/"))?, name)))
        };
        let takes_link = matches!(
            role,
            Role::File(
                Access::Delete | Access::DeleteTree | Access::Move | Access::Put | Access::Replace
            )
        );
        // What is under /proc leads somewhere else for each process.
        let is_fixed = path.len() <= paths::MAX_BYTES
            && !["/proc/", "/dev/fd/"]
                .iter()
                .any(|prefix| path.starts_with(prefix));
        is_fixed && is_covered(real_path(path)) && (!takes_link || is_covered(own_place()))
    }

    pub(super) fn allowed(&self, grant: &Grant) -> String {
        if grant.paths.is_empty() {
            "the task gives this tool no paths".into()
        } else {
            format!("the task allows only {}", grant.paths.shown(&self.root))
        }
    }
}

impl Scoped {
    /// The strings in `arguments` to replace. None if one cannot be found beyond doubt.
    pub fn edits<'a>(&self, arguments: &'a RawValue) -> Option<Vec<(&'a RawValue, String)>> {
        let mut paths = self
            .rewritten
            .iter()
            .map(|(pointer, path)| (pointer.clone(), Value::from(&**path).to_string()))
            .collect();
        let mut edits = Vec::new();
        json::find_pointers(arguments, &mut String::new(), &mut paths, &mut edits);
        paths.is_empty().then_some(edits)
    }
}
