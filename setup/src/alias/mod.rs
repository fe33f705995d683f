//! The shell aliases that make terminal clients start under `sysknife run`.
//!
//! Each is one marked line at the end of a shell's file. A [`ShellFile`] plans and applies that edit.

mod lines;
mod shell;

use std::fmt::Display;
use std::path::PathBuf;
use std::{fs, io};

use sysknife_base::{Refusal, Result};

use self::shell::SHELLS;
pub use self::shell::Shell;
use crate::{Goal, Launch, Person, config_file, diff};

/// A file that a shell reads when it starts at a terminal.
pub struct ShellFile<'a> {
    pub shell: &'static Shell,
    pub path: PathBuf,
    person: &'a Person,
    launch: &'a Launch,
}

/// What typing a client's name starts, as far as the shell's files tell.
#[derive(PartialEq)]
pub enum Start {
    /// The client itself.
    Plain,
    /// Setup's alias, or one of the user's own that uses `sysknife run`.
    Confined,
    /// Setup's alias, which names another copy of sysknife than this one.
    ThroughAnotherCopy,
    /// The user's own alias or function in that file. Setup's would silently take its place, so it adds none.
    OwnDefinition(PathBuf),
}

/// The file's text before and after. None stands for no file.
pub struct AliasEdit {
    old: Option<String>,
    new: Option<String>,
}

/// The shells' files that exist, and that of the login shell even if it does not.
pub fn shell_files<'a>(person: &'a Person, launch: &'a Launch) -> Vec<ShellFile<'a>> {
    let mut found = Vec::new();
    for shell in &SHELLS {
        let mut paths: Vec<_> = shell.files.iter().map(|file| person.expand(file)).collect();
        paths.dedup();
        let usual = paths[0].clone();
        paths.retain(|path| path.symlink_metadata().is_ok());
        if paths.is_empty() && shell.is_the_login_shell() {
            paths.push(usual);
        }
        found.extend(paths.into_iter().map(|path| ShellFile {
            shell,
            path,
            person,
            launch,
        }));
    }
    found
}

impl ShellFile<'_> {
    /// A file that cannot be read counts as empty.
    pub fn start_of(&self, program: &str) -> Start {
        let others = self.shell.other_files.iter();
        let others = others.map(|file| self.person.expand(&file.replace("PROGRAM", program)));
        for path in std::iter::once(self.path.clone()).chain(others) {
            let text = config_file::read(&path).ok().flatten().unwrap_or_default();
            if let Some(line) = lines::theirs(&text, program) {
                let is_confined = line.contains("sysknife run ");
                return if is_confined {
                    Start::Confined
                } else {
                    Start::OwnDefinition(path)
                };
            }
        }
        let text = self.read().ok().flatten().unwrap_or_default();
        match lines::ours(&text, program) {
            None => Start::Plain,
            Some(line) if self.is_current(line, program) => Start::Confined,
            Some(_) => Start::ThroughAnotherCopy,
        }
    }

    /// Whether setup has a line for one of `programs` here.
    pub fn has_alias(&self, programs: &[&str]) -> bool {
        let text = self.read().ok().flatten().unwrap_or_default();
        programs
            .iter()
            .any(|program| lines::ours(&text, program).is_some())
    }

    /// None if the file is as it should be.
    pub fn plan(&self, goal: Goal, programs: &[&str]) -> Result<Option<AliasEdit>> {
        let old = self.read()?;
        let text = old.clone().unwrap_or_default();
        let mut edited = text.clone();
        for program in programs {
            edited = match goal {
                Goal::Add => self.with_alias(edited, program)?,
                Goal::Remove => lines::without(&edited, program),
            };
        }
        if edited == text {
            return Ok(None);
        }
        let new = match goal {
            Goal::Add => Some(edited),
            Goal::Remove => self.as_it_was(edited),
        };
        Ok(Some(AliasEdit { old, new }))
    }

    /// Plans afresh, since the file may have been saved meanwhile. Returns the backup, if it made one.
    pub fn apply(&self, goal: Goal, programs: &[&str]) -> Result<Option<PathBuf>> {
        let Some(edit) = self.plan(goal, programs)? else {
            return Ok(None);
        };
        self.write(&edit).map_err(|error| {
            Refusal::unavailable(
                format!("cannot write {}: {error}", self.path.display()),
                "make it writable; if another tool manages it, add there what --dry-run shows",
            )
        })
    }

    fn write(&self, edit: &AliasEdit) -> io::Result<Option<PathBuf>> {
        config_file::require_writable(&self.path)?;
        let backup = config_file::backup_of(&self.path);
        // The backup is the file as it was without any alias, so a later edit does not replace it.
        let untouched = edit.old.as_ref().filter(|old| !lines::has_any(old));
        if let Some(old) = untouched {
            config_file::back_up(&backup, old)?;
        }
        match &edit.new {
            Some(new) => config_file::replace(&self.path, new)?,
            None => fs::remove_file(&self.path)?,
        }
        if edit.new.is_some() && edit.new == self.saved() {
            fs::remove_file(&backup)?;
        }
        Ok(untouched.map(|_| backup))
    }

    fn with_alias(&self, text: String, program: &str) -> Result<String> {
        let line = lines::line(self.shell, program, self.launch)
            .ok_or_else(|| self.unusable("the path of sysknife cannot be quoted"))?;
        Ok(match self.start_of(program) {
            Start::Plain => lines::appended(&text, &line),
            Start::ThroughAnotherCopy => lines::appended(&lines::without(&text, program), &line),
            Start::Confined | Start::OwnDefinition(_) => text,
        })
    }

    /// Options that the user has added after `run` do not make a line out of date.
    fn is_current(&self, line: &str, program: &str) -> bool {
        let wanted = lines::line(self.shell, program, self.launch).unwrap_or_default();
        wanted
            .split_once(" run ")
            .is_some_and(|(start, _)| line.trim_start().starts_with(&format!("{start} run ")))
    }

    /// Takes back what else the first edit did: it made the file, or gave it a final newline.
    fn as_it_was(&self, remainder: String) -> Option<String> {
        match self.saved() {
            Some(saved) if lines::with_final_newline(&saved) == remainder => Some(saved),
            None if remainder.is_empty() && !self.path.is_symlink() => None,
            _ => Some(remainder),
        }
    }

    fn saved(&self) -> Option<String> {
        config_file::read(&config_file::backup_of(&self.path)).unwrap_or_default()
    }

    fn read(&self) -> Result<Option<String>> {
        config_file::read(&self.path).map_err(|error| self.unusable(error))
    }

    fn unusable(&self, cause: impl Display) -> Refusal {
        Refusal::invalid(
            format!("{}: {cause}", self.path.display()),
            "the file was left alone; add an alias by hand, such as alias claude='sysknife run -- claude'",
        )
    }
}

impl AliasEdit {
    /// Only the lines that change, since people keep tokens in these files.
    pub fn diff(&self) -> String {
        let old = lines::with_final_newline(self.old.as_deref().unwrap_or_default());
        let new = lines::with_final_newline(self.new.as_deref().unwrap_or_default());
        diff::without_context(&old, &new)
    }
}
