//! Turns a bash command into effects and a score from 0 to 100. It runs nothing and opens nothing.
//!
//! Start at [`assess`]. It parses the command (`syntax/`), follows it as a shell would with whatever values can be known
//! (`walk/`), and applies the [`Rule`]s in `rules/` to each program and path that it meets. [`assess_files`] judges a
//! file tool's call by the same rules.

mod allowlist;
mod arguments;
mod disposable;
mod find;
mod hazard;
mod loss;
mod pattern;
mod place;
mod program;
mod protected;
mod rules;
mod script;
mod sql;
mod syntax;
mod value;
mod walk;

use std::path::Path;

use serde::{Deserialize, Serialize};

pub use crate::loss::{Files, Loss, Processes, Stake};
pub use crate::pattern::Pattern;
pub use crate::place::{Extent, Place, resolve};
pub use crate::rules::{Category, Rule, built_in, by_id};
use crate::walk::Walk;
pub use crate::walk::network::{UNKNOWN_HOST, host_of, hosts_in};

/// A longer command is not read, and trips the rule `guard.limit`.
pub const MAX_COMMAND_BYTES: usize = 4 << 20;

/// Where a command would run, and under which policy. Folders are absolute and have no `.`, `..` or final slash.
#[derive(Clone, Copy, Default)]
pub struct Surroundings<'a> {
    pub cwd: &'a str,
    pub home: &'a str,
    pub project: Option<&'a str>,
    /// The guard's files and folders, where they are not in the usual places.
    pub own: &'a [String],
    /// The policy's patterns for further paths that count as secrets.
    pub protected: &'a [String],
    /// The commands and paths that the policy allows.
    pub allowlist: &'a [String],
    /// The policy's own rules, which apply besides the built-in ones.
    pub rules: &'a [Rule],
    pub links: Option<&'a dyn Links>,
    /// Without it, a file is a secret whenever its name says so.
    pub disk: Option<&'a dyn Disk>,
}

/// Lets the caller look at files that only their names make secrets.
pub trait Disk {
    /// Whether this access to `path` shows no secret and destroys none.
    fn is_harmless(&self, access: Access, path: &str) -> bool;
}

/// Lets the caller resolve symbolic links, since this crate does no I/O.
pub trait Links {
    /// Where `path` leads, if that is somewhere else.
    fn real_path(&self, path: &str) -> Option<String>;
}

/// What is done to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Access {
    /// Its content is shown.
    Read,
    /// Its content goes to another file or into a program.
    Copy,
    /// It is made if it is missing.
    Create,
    /// It is appended to, or changed in part.
    Edit,
    /// Its content is lost.
    Replace,
    /// Something is put at it, or in it if it is a folder.
    Put,
    /// Whatever another folder lacks is deleted from it.
    Mirror,
    Move,
    Delete,
    DeleteTree,
    /// Its mode or owner changes.
    Permit,
    PermitTree,
}

impl Access {
    pub fn changes(self) -> bool {
        !matches!(self, Self::Read | Self::Copy)
    }
}

/// Something that a command is seen to do, whether or not a rule objects to it.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    File {
        access: Access,
        path: String,
    },
    /// No `hosts` stands for the project's own remotes and registries.
    Network {
        hosts: Vec<String>,
        has_data: bool,
    },
}

/// One rule that a command trips, and where.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub rule: String,
    pub score: u8,
    /// The words at fault, and their byte offsets in the command.
    pub words: String,
    pub span: [usize; 2],
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    pub why: String,
    pub instead: String,
    /// The steps to send to the tool `plan`, where typed actions do the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steps: Option<serde_json::Value>,
    /// A dry-run can show what it does.
    #[serde(skip)]
    pub is_local: bool,
}

impl Finding {
    pub fn category(&self) -> Category {
        Category::of(&self.rule)
    }
}

/// All that is known about a command.
#[derive(Debug, Default)]
pub struct Assessment {
    /// That of the worst finding.
    pub score: u8,
    /// The worst comes first.
    pub findings: Vec<Finding>,
    pub effects: Vec<Effect>,
    /// What the findings would lose. Each finding has at least one.
    pub stakes: Vec<Stake>,
    /// It runs a program that is not known only to read, or it changes a file.
    pub may_write: bool,
    /// It starts a shell or an interpreter that runs whatever is typed into it later.
    pub opens_prompt: bool,
}

/// Judges a bash command. It cannot fail: a syntax error or a limit that is reached is a finding too.
pub fn assess(command: &str, around: &Surroundings) -> Assessment {
    Walk::command(&value::without_marks(command), around)
}

/// Whether it is bash, within the limit of nesting.
pub fn is_valid(command: &str) -> bool {
    let script = syntax::parse(command, walk::MAX_DEPTH);
    script.first_error.is_none() && !script.is_too_deep
}

/// A file tool's call, by the same rules as the command that would do the same.
pub fn assess_files(files: &[(Access, String)], around: &Surroundings) -> Assessment {
    Walk::files(files, around)
}

/// Whether a dry-run should hide it.
pub fn is_secret(path: &Path, around: &Surroundings) -> bool {
    place::Target::new(&path.to_string_lossy(), false).protection(around, Access::Read)
        == Some(Place::Secret)
}

/// Whether it is a `.env` file of the project, which only its name protects.
pub fn is_env_file(path: &str, around: &Surroundings) -> bool {
    place::Target::new(path, false).is_env_file(around)
}
