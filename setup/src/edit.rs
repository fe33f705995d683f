//! Putting sysknife into one of a client's files, and taking it out again.

use std::fmt::Display;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use sysknife_base::{Refusal, Result};
use sysknife_guard::Folders;

use crate::document::Document;
use crate::hook::script::{self, Script};
use crate::hook::{Hook, HookFile};
use crate::server::Server;
use crate::{Client, Launch, Person, Scope, config_file, diff};

/// Whether sysknife is to be put into a file or taken out.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Add,
    Remove,
}

/// One of the two things that setup adds to a client.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Server,
    Hook,
}

/// One file, and what belongs in it.
pub struct Target<'a> {
    pub path: PathBuf,
    pub(crate) client: &'static Client,
    pub(crate) scope: Scope,
    pub(crate) server: Option<Server<'a>>,
    pub(crate) hook: Option<Hook<'a>>,
    /// If the whole file is the hook.
    pub(crate) script: Option<(&'static Script, &'a Launch)>,
    /// The user's folder for sysknife's state.
    state: PathBuf,
}

/// A file's text before and after a change. None stands for no file.
pub struct Edit {
    old: Option<String>,
    new: Option<String>,
    /// Whether `old` becomes the backup.
    backs_up: bool,
    /// What `old` holds, for the diff to hide its tokens.
    values: Value,
}

impl Client {
    pub fn targets<'a>(
        &'static self,
        scope: Scope,
        person: &Person,
        launch: &'a Launch,
    ) -> Vec<Target<'a>> {
        let target = |path, server| Target {
            path,
            client: self,
            scope,
            server,
            hook: None,
            script: None,
            state: Folders::at_home(&person.home, None).state,
        };
        let server = || {
            Some(Server {
                client: self,
                scope,
                launch,
            })
        };
        let mut targets: Vec<_> = self
            .files(scope, person)
            .into_iter()
            .map(|path| target(path, server()))
            .collect();
        for file in self.hooks {
            let path = person.expand(file.path(scope));
            let format = match *file {
                HookFile::Shared(format) => format,
                HookFile::Own(script) => {
                    targets.push(Target {
                        script: Some((script, launch)),
                        ..target(path, None)
                    });
                    continue;
                }
            };
            let hook = Some(Hook {
                format,
                scope,
                launch,
            });
            match targets.iter_mut().find(|target| target.path == path) {
                Some(shared) => shared.hook = hook,
                None => targets.push(Target {
                    hook,
                    ..target(path, None)
                }),
            }
        }
        targets
    }
}

impl Target<'_> {
    /// None if `part` does not belong in this file.
    pub fn only(self, part: Part) -> Option<Self> {
        match part {
            Part::Server => self.server.is_some().then_some(Self { hook: None, ..self }),
            Part::Hook => (self.hook.is_some() || self.script.is_some()).then_some(Self {
                server: None,
                ..self
            }),
        }
    }

    /// Whether the whole file is sysknife's, so that nothing in it is parsed.
    pub fn is_script(&self) -> bool {
        self.script.is_some()
    }

    pub(crate) fn setup_command(&self) -> String {
        format!(
            "sysknife setup {}{}",
            self.client.id,
            if self.scope == Scope::Project {
                " --project"
            } else {
                ""
            }
        )
    }

    /// None if the file is as it should be.
    pub fn plan(&self, goal: Goal) -> Result<Option<Edit>> {
        let old = config_file::read(&self.path).map_err(|error| self.unreadable(error))?;
        if let Some((script, launch)) = self.script {
            return self.plan_script(script, launch, old, goal);
        }
        let text = old.as_deref().unwrap_or(self.client.new_file);
        let document = self.parse(text)?;
        let has_entry = self.is_in(document.value());
        let new = match goal {
            Goal::Add => Some(self.with_entry(&document)?),
            Goal::Remove if has_entry => self.without_entry(&document, text)?,
            Goal::Remove => old.clone(),
        };
        // The backup is the file as it was without the entry, so a later edit does not replace it.
        // A file that holds only what setup wrote needs none.
        let needs_none =
            || self.backup().exists() || matches!(self.without_entry(&document, text), Ok(None));
        let backs_up = old.is_some() && goal == Goal::Add && !(has_entry && needs_none());
        let has_stray_backup = has_entry
            && self.backup_outside().is_some()
            && config_file::backup_of(&self.path).exists();
        Ok((old != new || has_stray_backup).then_some(Edit {
            old,
            new,
            backs_up,
            values: document.value().clone(),
        }))
    }

    fn plan_script(
        &self,
        script: &Script,
        launch: &Launch,
        old: Option<String>,
        goal: Goal,
    ) -> Result<Option<Edit>> {
        let is_users_own = old.as_deref().is_some_and(|text| !script::is_ours(text));
        let new = match goal {
            Goal::Add if is_users_own => {
                return Err(Refusal::invalid(
                    format!("{} is a hook of your own", self.path.display()),
                    format!(
                        "move it away and run `{}` again, or have it pass its input to `sysknife hook` and print the answer",
                        self.setup_command()
                    ),
                ));
            }
            Goal::Add => Some(script.text_for(launch)),
            Goal::Remove => old.clone().filter(|_| is_users_own),
        };
        let is_switched_off =
            goal == Goal::Add && script.is_executable && !is_executable(&self.path);
        Ok((old != new || is_switched_off).then_some(Edit {
            old,
            new,
            backs_up: false,
            values: Value::Null,
        }))
    }

    /// Whether sysknife is in the file now.
    pub(crate) fn is_set_up(&self) -> bool {
        if self.script.is_some() {
            return config_file::read(&self.path)
                .is_ok_and(|text| text.is_some_and(|text| script::is_ours(&text)));
        }
        self.read()
            .is_ok_and(|found| found.is_some_and(|document| self.is_in(document.value())))
    }

    /// Plans afresh, because a running client may have saved the file since. Returns the backup, if it made one.
    pub fn apply(&self, goal: Goal) -> Result<Option<PathBuf>> {
        let Some(edit) = self.plan(goal)? else {
            return Ok(None);
        };
        let write = || {
            config_file::require_writable(&self.path)?;
            self.move_backup_out_of_the_project()?;
            if let (Some(old), true) = (&edit.old, edit.backs_up) {
                config_file::back_up(&self.backup(), old)?;
            }
            match &edit.new {
                Some(new) => config_file::replace(&self.path, new)?,
                None => fs::remove_file(&self.path)?,
            }
            if edit.new.is_some() && self.script.is_some_and(|(script, _)| script.is_executable) {
                fs::set_permissions(&self.path, fs::Permissions::from_mode(0o755))?;
            }
            if edit.new.is_some()
                && edit.new == config_file::read(&self.backup()).unwrap_or_default()
            {
                fs::remove_file(self.backup())?;
            }
            Ok(edit.backs_up.then(|| self.backup()))
        };
        write().map_err(|error: std::io::Error| {
            Refusal::unavailable(
                format!("cannot write {}: {error}", self.path.display()),
                "make it writable; if another tool manages it, add there what --dry-run shows",
            )
        })
    }

    /// The file's values, or None if there is no file.
    pub(crate) fn read(&self) -> Result<Option<Document>> {
        config_file::read(&self.path)
            .map_err(|error| self.unreadable(error))?
            .map(|text| self.parse(&text))
            .transpose()
    }

    fn with_entry(&self, document: &Document) -> Result<String> {
        let mut wanted = document.value().clone();
        let unreadable = |cause: String| self.unreadable(cause);
        if let Some(server) = &self.server {
            server.add(&mut wanted).map_err(unreadable)?;
        }
        if let Some(hook) = &self.hook {
            hook.add(&mut wanted).map_err(unreadable)?;
        }
        document.rewritten(&wanted).map_err(unreadable)
    }

    pub(crate) fn is_in(&self, document: &Value) -> bool {
        self.server
            .as_ref()
            .is_some_and(|server| server.is_in(document))
            || self.hook.as_ref().is_some_and(|hook| hook.is_in(document))
    }

    fn without_entry(&self, document: &Document, text: &str) -> Result<Option<String>> {
        let backup = config_file::read(&self.backup()).unwrap_or_default();
        let before = backup
            .as_deref()
            .and_then(|text| self.parse(text).ok())
            .filter(|saved| !self.is_in(saved.value()));
        let server = self.server.filter(|server| server.is_in(document.value()));
        let hook = self.hook.filter(|hook| hook.is_in(document.value()));
        let present = Self {
            path: self.path.clone(),
            server,
            hook,
            state: self.state.clone(),
            ..*self
        };
        // An entry that lacks an event, or names another copy of sysknife, is compared as setup would leave it.
        let completed = present.with_entry(document);
        let text = completed.as_deref().unwrap_or(text);
        // If nothing else has changed, the old bytes come back.
        if before.as_ref().is_some_and(|before| {
            present
                .with_entry(before)
                .is_ok_and(|edited| edited == text)
        }) {
            return Ok(backup);
        }
        let new_file = present.with_entry(&self.parse(self.client.new_file)?)?;
        if before.is_none() && text == new_file && !self.path.is_symlink() {
            return Ok(None);
        }
        let mut wanted: Value = document.value().clone();
        let before = before.map_or(json!({}), |saved| saved.value().clone());
        if let Some(server) = &self.server {
            server.remove(&mut wanted, &before);
        }
        if let Some(hook) = &self.hook {
            hook.remove(&mut wanted, &before);
        }
        document
            .rewritten(&wanted)
            .map(Some)
            .map_err(|cause| self.unreadable(cause))
    }

    /// The first release put each backup beside its file.
    fn backup(&self) -> PathBuf {
        let beside = config_file::backup_of(&self.path);
        match self.backup_outside() {
            Some(outside) if !beside.exists() => outside,
            _ => beside,
        }
    }

    /// For a project's file, whose backup could be committed with the tokens in it.
    fn backup_outside(&self) -> Option<PathBuf> {
        let is_projects =
            self.scope == Scope::Project || self.client.user_files == self.client.project_files;
        let from_root = self.path.strip_prefix("/").ok()?;
        is_projects.then(|| self.state.join("backups").join(from_root))
    }

    fn move_backup_out_of_the_project(&self) -> std::io::Result<()> {
        let beside = config_file::backup_of(&self.path);
        if let Some(outside) = self.backup_outside()
            && let Some(text) = config_file::read(&beside)?
        {
            config_file::back_up(&outside, &text)?;
            fs::remove_file(beside)?;
        }
        Ok(())
    }

    fn parse(&self, text: &str) -> Result<Document> {
        Document::parse(&self.path, text).map_err(|cause| self.unreadable(cause))
    }

    fn unreadable(&self, cause: impl Display) -> Refusal {
        Refusal::invalid(
            format!("{}: {}", self.path.display(), cause.to_string().trim_end()),
            format!(
                "the file was left alone; correct it, then run `sysknife setup {}`",
                self.client.id
            ),
        )
    }
}

impl Edit {
    pub fn diff(&self) -> String {
        let [old, new] = [&self.old, &self.new].map(|text| text.as_deref().unwrap_or_default());
        diff::shown(old, new, &self.values)
    }
}

fn is_executable(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|found| found.permissions().mode() & 0o100 != 0)
}
