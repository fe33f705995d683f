//! The system's, the user's and the project's policy, as one.

pub mod content;
mod file;
mod journal;
pub mod models;
mod rewind;
mod run;
mod tools;
pub mod trust;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use sysknife_base::Result;
use sysknife_shell::{Category, Rule};

use self::file::Layer;
pub use self::journal::JournalLimits;
pub use self::run::Run;
pub use self::tools::{Described, Role};
use crate::{Folders, Level};

pub const PROJECT_FILE: &str = "sysknife.toml";
pub const STARTER: &str = include_str!("starter.toml");

#[derive(Clone, Default)]
pub struct Policy {
    pub mode: Mode,
    pub thresholds: Thresholds,
    pub allowlist: Vec<String>,
    pub protected_paths: Vec<String>,
    pub rules: Vec<Rule>,
    pub tools: Vec<Described>,
    pub holds: Holds,
    pub journal: JournalLimits,
    /// The administrator's policy by itself, if there is one.
    pub system: Option<Arc<Policy>>,
    /// The administrator asks for strong holds, so a daemon of the user's own will not do.
    pub needs_root_daemon: bool,
    pub content: content::Content,
    pub rewind: rewind::Rewind,
    pub run: Run,
    /// The system's file has a `[run]`, and so no flag grants more.
    fixes_grants: bool,
    /// For a person: which settings have no effect, and why.
    pub ignored: Vec<String>,
}

// In each of these the stricter value is the greater.

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Permissive,
    #[default]
    Strict,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Holds {
    #[default]
    Terminal,
    Strong,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Thresholds {
    pub dry_run: u8,
    pub block: u8,
}

impl Thresholds {
    const USUAL: Self = Self {
        dry_run: 30,
        block: 70,
    };

    pub fn level(self, score: u8) -> Level {
        match score {
            _ if score >= self.block => Level::Red,
            _ if score >= self.dry_run => Level::Yellow,
            _ => Level::Green,
        }
    }
}

impl Default for Thresholds {
    fn default() -> Self {
        Self::USUAL
    }
}

/// A rule that protects the guard itself. No mode, threshold or standing approval lets it through.
pub(crate) fn is_own_rule(id: &str) -> bool {
    Category::of(id) == Category::SelfProtection
}

/// The nearest `sysknife.toml`.
pub fn project_file(cwd: &str) -> Option<PathBuf> {
    Path::new(cwd)
        .ancestors()
        .map(|folder| folder.join(PROJECT_FILE))
        .find(|file| file.symlink_metadata().is_ok())
}

impl Policy {
    pub fn load(folders: &Folders, project_file: Option<&Path>) -> Result<Self> {
        let (user, system) = Self::of_user(folders)?;
        // A confined command could name any folder, to have another project's file apply or its own.
        let confined = folders.confined_to.as_deref().map(self::project_file);
        let project_file = confined.as_ref().map_or(project_file, Option::as_deref);
        let (Some(path), None) = (project_file, &folders.named_policy) else {
            return Ok(user);
        };
        let text = file::read(path)?.unwrap_or_default();
        let mut policy = user.clone().overlaid(Layer::parse(path, &text)?);
        // Globs can overlap in ways that no list of loosenings foresees.
        let may_loosen = policy.content.has_paths() || !policy.loosenings(&user).is_empty();
        if may_loosen && !trust::is_trusted(folders, path, &text) {
            policy.hold_to(
                &user,
                path,
                "nobody has trusted this version of the file with `sysknife trust`",
            );
        }
        Ok(policy.above(system.as_ref(), path))
    }

    /// For a call under the project file `here`, in a conversation that began in the folder `start`. The policy that
    /// applies in `start` stays in force, and another project's file can only add to its limits.
    pub fn of_conversation(folders: &Folders, start: &str, here: Option<&Path>) -> Result<Self> {
        let first = project_file(start);
        // A conversation that began above several projects, as in the home folder, belongs to none of them.
        let is_unbound = first.is_none() && here.is_some_and(|file| file.starts_with(start));
        let is_fixed = folders.named_policy.is_some() || folders.confined_to.is_some();
        if is_fixed || is_unbound || first.as_deref() == here {
            return Self::load(folders, here);
        }
        let mut floor = Self::load(folders, first.as_deref())?;
        if let Some(project) = first.as_deref().and_then(Path::parent) {
            floor.keep_protecting(project);
        }
        let Some(path) = here else {
            return Ok(floor);
        };
        let text = file::read(path)?.unwrap_or_default();
        let mut policy = floor.clone().overlaid(Layer::parse(path, &text)?);
        policy.hold_to(&floor, path, "the conversation began in another project");
        Ok(policy)
    }

    /// A pattern that starts with `./` would otherwise be read only from the project that a call runs in.
    fn keep_protecting(&mut self, project: &Path) {
        let relative = self.protected_paths.iter();
        let anchored: Vec<_> = relative
            .filter_map(|pattern| pattern.strip_prefix("./"))
            .map(|rest| format!("{}/{rest}", project.display()))
            .collect();
        self.protected_paths.extend(anchored);
    }

    /// The first of these grants that the system's policy does not allow.
    pub fn forbidden_grant(&self, flags: &Run) -> Option<String> {
        flags
            .loosenings(&self.run)
            .into_iter()
            .find(|_| self.fixes_grants)
    }

    pub fn level(&self, rule: &str, score: u8) -> Level {
        let least = if is_own_rule(rule) {
            Thresholds::USUAL.level(score).max(Level::Yellow)
        } else {
            Level::Green
        };
        self.thresholds.level(score).max(least)
    }

    /// Also returns the system's, if there is one.
    fn of_user(folders: &Folders) -> Result<(Self, Option<Self>)> {
        let layer = |path| {
            file::read(path)?
                .map(|text| Layer::parse(path, &text))
                .transpose()
        };
        let system = layer(&folders.system_policy)?.map(|layer| Self {
            fixes_grants: layer.run.is_some(),
            needs_root_daemon: layer.holds == Some(Holds::Strong),
            ..Self::default().overlaid(layer)
        });
        let path = folders
            .named_policy
            .as_ref()
            .unwrap_or(&folders.user_policy);
        let user = match layer(path)? {
            None if folders.named_policy.is_some() => {
                return Err(file::faulty(path, "there is no such file"));
            }
            user => system
                .clone()
                .unwrap_or_default()
                .overlaid(user.unwrap_or_default()),
        };
        Ok((user.above(system.as_ref(), path), system))
    }

    fn overlaid(mut self, layer: Layer) -> Self {
        self.mode = layer.mode.unwrap_or(self.mode);
        self.holds = layer.holds.unwrap_or(self.holds);
        self.journal.overlay(layer.journal);
        self.content.overlay(layer.content, layer.models);
        self.rewind.overlay(layer.rewind);
        self.run.overlay(layer.run.unwrap_or_default());
        self.thresholds.dry_run = layer.thresholds.dry_run.unwrap_or(self.thresholds.dry_run);
        self.thresholds.block = layer.thresholds.block.unwrap_or(self.thresholds.block);
        self.allowlist.extend(layer.allowlist);
        self.protected_paths.extend(layer.protected_paths);
        self.rules.extend(layer.rule);
        for (tool, roles) in layer.tools {
            self.tools
                .extend(roles.into_iter().map(|(argument, role)| Described {
                    tool: tool.clone(),
                    argument,
                    role,
                }));
        }
        self
    }

    fn above(mut self, system: Option<&Self>, source: &Path) -> Self {
        if let Some(system) = system {
            self.hold_to(system, source, "nothing loosens the system's policy");
            self.system = Some(Arc::new(system.clone()));
        }
        self
    }

    /// The settings that are looser than in `floor`, over which this was laid.
    fn loosenings(&self, floor: &Self) -> Vec<String> {
        let Thresholds { dry_run, block } = self.thresholds;
        let added = &self.allowlist[floor.allowlist.len()..];
        let settings = [
            (self.mode < floor.mode).then(|| r#"mode = "permissive""#.into()),
            (self.holds < floor.holds).then(|| r#"holds = "terminal""#.into()),
            (dry_run > floor.thresholds.dry_run).then(|| format!("thresholds.dry_run = {dry_run}")),
            (block > floor.thresholds.block).then(|| format!("thresholds.block = {block}")),
            (!added.is_empty()).then(|| format!("allowlist = {added:?}")),
        ];
        let unjudged = self.tools[floor.tools.len()..]
            .iter()
            .filter(|described| described.is_loosening());
        let unjudged = unjudged
            .map(|described| format!("tools.{:?}.{:?}", described.tool, described.argument));
        settings
            .into_iter()
            .flatten()
            .chain(self.journal.loosenings(floor.journal))
            .chain(unjudged)
            .chain(self.run.loosenings(&floor.run))
            .chain(self.rewind.loosenings(floor.rewind))
            .chain(self.content.loosenings(&floor.content))
            .collect()
    }

    fn hold_to(&mut self, floor: &Self, source: &Path, reason: &str) {
        let ignored = self.loosenings(floor).into_iter();
        self.ignored.extend(
            ignored.map(|setting| format!("{}: {setting} is ignored: {reason}", source.display())),
        );
        self.mode = stricter(self.mode, floor.mode);
        self.holds = stricter(self.holds, floor.holds);
        self.journal.hold_to(floor.journal);
        self.content.hold_to(&floor.content);
        self.thresholds.dry_run = self.thresholds.dry_run.min(floor.thresholds.dry_run);
        self.thresholds.block = self.thresholds.block.min(floor.thresholds.block);
        self.rewind.hold_to(floor.rewind);
        self.run = floor.run.clone();
        self.allowlist.truncate(floor.allowlist.len());
        let added = self.tools.split_off(floor.tools.len());
        self.tools.extend(
            added
                .into_iter()
                .filter(|described| !described.is_loosening()),
        );
    }
}

fn stricter<T: PartialOrd>(one: T, other: T) -> T {
    if one < other { other } else { one }
}
