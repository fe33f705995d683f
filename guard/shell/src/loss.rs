//! What a finding is afraid of losing. A caller that can look at the disk may find that nothing would be lost for good.

use serde::Deserialize;

use crate::place::{Target, file_name, is_listed};
use crate::value::has_unknown;

/// Files that a later `git commit`, `cd`, `npm install` or start of an editor runs without being asked.
const RUN_LATER: &str = ".envrc .husky .githooks package.json .pre-commit-config.yaml lefthook.y*ml .lefthook.y*ml \
    .mise.toml mise.toml .npmrc .yarnrc.yml .pnpmfile.cjs .vscode .devcontainer .mcp.json .claude .cursor .codex .gemini";

/// What is at stake in one finding.
#[derive(Clone, Debug, PartialEq)]
pub struct Stake {
    /// That of the finding.
    pub score: u8,
    pub loss: Loss,
}

/// What a command would destroy.
#[derive(Clone, Debug, PartialEq)]
pub enum Loss {
    /// No copy could bring it back, or it is not known before the command runs.
    Irreversible,
    Deleted(Files),
    /// Their content or their modes.
    Changed(Files),
    /// Uncommitted changes in the repository around this folder.
    Worktree(String),
    /// Only a name for some commits, which git keeps.
    BranchName,
    /// The server's version of the branch that is checked out in this folder. Git keeps those commits too.
    CurrentBranch(String),
    Processes(Vec<Processes>),
}

/// What `pattern` matches in the folder `base`, or `base` itself if the pattern is empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Files {
    pub base: String,
    /// The parts between slashes. `**` stands for any depth.
    pub pattern: Vec<String>,
}

/// How a command chooses the processes that it ends.
#[derive(Clone, Debug, PartialEq)]
pub enum Processes {
    Id(u32),
    /// Those whose ids are in this file.
    InFile(String),
    OnPort(u16),
    /// Those that `pgrep` finds with these arguments.
    Matching(Vec<String>),
}

/// What a program's description can say of one of its rules.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Loses {
    /// The files that the program changes.
    Files,
    Worktree,
    BranchName,
    CurrentBranch,
    Processes,
}

impl Files {
    /// None if they are not known, or run by themselves later.
    pub(crate) fn of(target: &Target) -> Option<Self> {
        let rest = &target.path[target.base.len()..];
        // `find` marks a test that it cannot follow in this way. It only narrows what `**` has matched.
        let rest = rest.replace("**/\u{fdd0}", "**/*");
        if !target.base.starts_with('/')
            || has_unknown(&rest)
            || may_be_expanded(target.base)
            || runs_later(target.path)
        {
            return None;
        }
        let parts = rest.split('/').filter(|part| !part.is_empty());
        Some(Self {
            base: target.base.into(),
            pattern: parts.map(String::from).collect(),
        })
    }
}

/// Some programs and tools expand a pattern themselves, so no file need have that very name.
pub(crate) fn may_be_expanded(path: &str) -> bool {
    path.contains(['*', '?', '{'])
}

/// Whether `path` names such a file, or a folder of them. A folder that merely has one somewhere in it does not count.
pub(crate) fn runs_later(path: &str) -> bool {
    let mut last_names = path.trim_end_matches('/').rsplit('/').take(3);
    last_names.any(|name| {
        is_listed(RUN_LATER, name) && (name == file_name(path) || !is_worktree_of_a_client(path))
    })
}

/// Claude Code keeps whole projects there.
fn is_worktree_of_a_client(path: &str) -> bool {
    path.contains("/worktrees/")
}
