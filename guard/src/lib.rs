//! What stands between an agent and its own tools: call → findings → verdict → (hold → person) → journal.
//!
//! A [`Guard`] is one user's policy in one folder. [`Guard::judge`] only reads; [`Guard::screen`] adds what follows
//! from a call's content and the calls before it; [`Guard::decide`] enforces and records. [`Guard::receive`] does the
//! same for what comes back.

mod call;
pub mod content;
mod decision;
pub mod flow;
mod folders;
pub mod history;
pub mod holds;
pub mod hook;
pub mod journal;
mod links;
mod lock;
pub mod models;
mod outline;
pub mod policy;
pub mod private;
pub mod relays;
pub mod token;
mod verdict;
pub mod waiting;
pub mod words;

use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use sysknife_base::Result;
use sysknife_shell::{Rule, Surroundings};

pub use crate::call::ToolCall;
pub use crate::decision::{Decision, Door};
use crate::flow::FlowHistory;
pub use crate::folders::{Folders, absolute};
use crate::links::RealLinks;
pub use crate::links::real_path;
use crate::policy::Policy;
pub use crate::verdict::{Judgement, Level, Verdict};

pub struct Guard {
    pub folders: Folders,
    pub policy: Policy,
    cwd: String,
    project: Option<String>,
    own: Vec<String>,
    trail: Mutex<FlowHistory>,
}

impl Guard {
    /// `cwd` is absolute, and need not exist.
    pub fn new(folders: Folders, policy: Policy, cwd: &str) -> Self {
        let mut own = folders.own();
        let trail = FlowHistory::of(&folders).into();
        if policy.content.models.is_on() {
            own.extend(
                models::socket()
                    .parent()
                    .map(|folder| folder.to_string_lossy().into()),
            );
        }
        let mut guard = Self {
            project: None,
            own,
            trail,
            cwd: cwd.into(),
            folders,
            policy,
        };
        // Paths are judged from the project down, so starting inside a protected folder must not make it one.
        guard.project = guard
            .folders
            .project_of(cwd, || guard.is_secret(cwd.as_ref()));
        guard
    }

    pub fn load(folders: Folders, cwd: &str) -> Result<Self> {
        let policy = Policy::load(&folders, policy::project_file(cwd).as_deref())?;
        Ok(Self::new(folders, policy, cwd))
    }

    /// Keeps the agent from changing one more file that limits it.
    pub fn defend(&mut self, path: &str) {
        self.own.push(path.into());
    }

    pub fn judge(&self, call: &ToolCall) -> Judgement {
        let links = RealLinks::new([self.project.as_deref(), Some(&self.folders.home)]);
        let around = Surroundings {
            links: Some(&links),
            ..self.surroundings()
        };
        let command = call
            .command
            .as_deref()
            .map(|command| sysknife_shell::assess(command, &around));
        let files =
            (!call.files.is_empty()).then(|| sysknife_shell::assess_files(&call.files, &around));
        Judgement::of(command.into_iter().chain(files), &self.policy)
    }

    /// Whether a dry-run hides it.
    pub fn is_secret(&self, path: &Path) -> bool {
        sysknife_shell::is_secret(path, &self.surroundings())
    }

    /// What the policy's own rules do otherwise than their examples say.
    pub fn failed_examples(&self) -> Vec<String> {
        let around = Surroundings {
            allowlist: &[],
            ..self.surroundings()
        };
        let raises = |rule: &Rule, command| {
            sysknife_shell::assess(command, &around)
                .findings
                .iter()
                .any(|finding| finding.rule == rule.id)
        };
        let mut failed = Vec::new();
        for rule in &self.policy.rules {
            let missed = rule.matches.iter().filter(|example| !raises(rule, example));
            failed.extend(missed.map(|example| format!("{} does not match `{example}`", rule.id)));
            let hit = rule.spares.iter().filter(|example| raises(rule, example));
            failed.extend(hit.map(|example| format!("{} does not spare `{example}`", rule.id)));
        }
        failed
    }

    /// It reads the trail afresh.
    fn copy(&self) -> Self {
        Self {
            folders: self.folders.clone(),
            policy: self.policy.clone(),
            cwd: self.cwd.clone(),
            project: self.project.clone(),
            own: self.own.clone(),
            trail: FlowHistory::of(&self.folders).into(),
        }
    }

    fn trail(&self) -> MutexGuard<'_, FlowHistory> {
        self.trail.lock().expect("a panic ends the process")
    }

    fn surroundings(&self) -> Surroundings<'_> {
        Surroundings {
            cwd: &self.cwd,
            home: &self.folders.home,
            project: self.project.as_deref(),
            own: &self.own,
            protected: &self.policy.protected_paths,
            allowlist: &self.policy.allowlist,
            rules: &self.policy.rules,
            links: None,
        }
    }
}
