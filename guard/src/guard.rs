//! One user's policy in one folder, and what can be asked of it without leaving a trace.

use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use sysknife_base::Result;
use sysknife_shell::{Rule, Surroundings};

use crate::call::ToolCall;
use crate::content::{Answer, Direction};
use crate::flow::FlowHistory;
use crate::folders::Folders;
use crate::judgement::Judgement;
use crate::links::RealLinks;
use crate::look::edits;
use crate::look::secrets::RealDisk;
use crate::pipeline::Site;
use crate::policy::content::Settings;
use crate::policy::{self, Policy};
use crate::secrets::Learnt;
use crate::{models, waiting};

/// One user's policy in one folder. [`Guard::admit`] and [`Guard::deliver`] enforce it.
pub struct Guard {
    pub folders: Folders,
    pub policy: Policy,
    pub(crate) cwd: String,
    pub(crate) project: Option<String>,
    /// The files that limit the agent, which it must not change.
    own: Vec<String>,
    flow_history: Mutex<FlowHistory>,
    pub(crate) learnt: Learnt,
}

impl Guard {
    /// `cwd` is absolute, and need not exist.
    pub fn new(folders: Folders, policy: Policy, cwd: &str) -> Self {
        let mut own = folders.own();
        let flow_history = FlowHistory::of(&folders).into();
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
            flow_history,
            learnt: Learnt::default(),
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

    /// With the policy that applies in `cwd`.
    pub fn load(folders: Folders, cwd: &str) -> Result<Self> {
        let policy = Policy::load(&folders, policy::project_file(cwd).as_deref())?;
        Ok(Self::new(folders, policy, cwd))
    }

    /// The same policy, for a command that the kernel holds to this project.
    pub fn confined_to(mut self, project: &str) -> Self {
        self.folders.confined_to = Some(project.into());
        Self::new(self.folders, self.policy, project)
    }

    pub fn project(&self) -> Option<&str> {
        self.project.as_deref()
    }

    /// Keeps the agent from changing one more file that limits it.
    pub fn defend(&mut self, path: &str) {
        self.own.push(path.into());
    }

    /// Scores a call's command and files. This is all that `sysknife check` does, and it changes nothing.
    pub fn judge(&self, call: &ToolCall) -> Judgement {
        self.judge_at(call, Site::Unknown)
    }

    /// Where the call is known to run here, a look at the disk can take findings back.
    pub(crate) fn judge_at(&self, call: &ToolCall, site: Site) -> Judgement {
        let links = RealLinks::new([self.project.as_deref(), Some(&self.folders.home)]);
        let disk = RealDisk {
            project: self.project.as_deref().map(Path::new),
        };
        let around = Surroundings {
            links: Some(&links),
            disk: (site == Site::Here).then_some(&disk),
            ..self.surroundings()
        };
        let command = call
            .command
            .as_deref()
            .map(|command| sysknife_shell::assess(command, &around));
        let mut files =
            (!call.files.is_empty()).then(|| sysknife_shell::assess_files(&call.files, &around));
        if let (Some(files), Site::Here) = (&mut files, site) {
            edits::refine(files, call, |path| {
                sysknife_shell::is_env_file(path, &around)
            });
        }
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

    /// The verdict on one text. `tool` is `TOOL`, `SERVER` or `SERVER/TOOL`, for the policy's settings.
    pub fn scan(&self, text: &str, direction: Direction, tool: Option<&str>) -> Result<Answer> {
        Answer::of(text, direction, tool, &self.policy.content)
    }

    pub(crate) fn settings_for(&self, call: &ToolCall) -> Settings {
        self.policy
            .content
            .settings(call.server.as_deref(), &call.tool)
    }

    /// Runs `step` where it may wait. It gets a copy of this guard, since it locks the flow history meanwhile.
    pub(crate) async fn on_another_thread<T: Send + 'static>(
        &self,
        step: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let copy = self.copy();
        waiting::on_another_thread(move || step(&copy)).await
    }

    /// The copy reads the flow history afresh.
    fn copy(&self) -> Self {
        Self {
            folders: self.folders.clone(),
            policy: self.policy.clone(),
            cwd: self.cwd.clone(),
            project: self.project.clone(),
            own: self.own.clone(),
            flow_history: FlowHistory::of(&self.folders).into(),
            learnt: self.learnt.clone(),
        }
    }

    pub(crate) fn flow_history(&self) -> MutexGuard<'_, FlowHistory> {
        self.flow_history.lock().expect("a panic ends the process")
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
            disk: None,
        }
    }
}
