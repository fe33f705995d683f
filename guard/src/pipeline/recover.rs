//! A yellow call needs no question if all that it would destroy can be brought back, or does not exist.

use std::fs;
use std::path::Path;

use sysknife_base::wildcard;
use sysknife_rewind::{Project, Retention, Snapshot};
use sysknife_shell::{Files, Loss};

use crate::guard::Guard;
use crate::judgement::Judgement;
use crate::links::real_path;
use crate::look::{is_missing, processes, text_of};
use crate::policy::{self, Holds};
use crate::restore_points::{self, Recorded, Subject};
use crate::verdict::{Level, Verdict};

const SHARED_BRANCHES: [&str; 6] = ["main", "master", "trunk", "develop", "prod*", "release*"];

/// Why a yellow call passes.
pub(super) enum Pass {
    /// It would destroy nothing that is not kept anyway.
    NothingAtStake,
    /// This restore point covers it, and is kept for a week.
    Saved(Recorded),
}

impl Guard {
    /// None if a person must decide.
    pub(super) fn pass_if_recoverable(&self, subject: Subject) -> Option<Pass> {
        let mut losses = self.losses_to_weigh(subject.judgement)?;
        losses.retain(|loss| !self.is_no_loss(loss));
        if losses.is_empty() {
            return Some(Pass::NothingAtStake);
        }
        let needs_copy = |loss: &&Loss| {
            matches!(
                loss,
                Loss::Deleted(_) | Loss::Changed(_) | Loss::Worktree(_)
            )
        };
        if !losses.iter().all(needs_copy) || !self.policy.rewind.enabled {
            return None;
        }
        let project = self.project_to_record(subject)?;
        let snapshot = restore_points::record(&project).ok()?;
        if !losses
            .iter()
            .all(|loss| is_covered(loss, &project, &snapshot))
        {
            return None;
        }
        let saved = restore_points::save(&project, &snapshot, subject, Retention::Week);
        saved.ok().map(Pass::Saved)
    }

    /// What the objections would lose. None where a person is asked in any case.
    fn losses_to_weigh<'a>(&self, judgement: &'a Judgement) -> Option<Vec<&'a Loss>> {
        let defends_the_guard = judgement
            .objections()
            .iter()
            .any(|finding| policy::is_own_rule(&finding.rule));
        if judgement.verdict != Verdict::Hold
            || defends_the_guard
            || self.policy.holds == Holds::Strong
        {
            return None;
        }
        let objected = judgement
            .stakes
            .iter()
            .filter(|stake| self.policy.thresholds.level(stake.score) > Level::Green);
        let losses: Vec<_> = objected.map(|stake| &stake.loss).collect();
        (!losses.is_empty() && !losses.contains(&&Loss::Irreversible)).then_some(losses)
    }

    fn is_no_loss(&self, loss: &Loss) -> bool {
        match loss {
            Loss::Deleted(files) => matches_nothing(files.base.as_ref(), &files.pattern),
            Loss::BranchName => true,
            Loss::CurrentBranch(folder) => is_on_own_branch(folder.as_ref()),
            // It can reach no process but its own.
            Loss::Processes(_) if self.folders.confined_to.is_some() => true,
            Loss::Processes(all) => {
                self.project
                    .as_deref()
                    .and_then(real_path)
                    .is_some_and(|project| {
                        all.iter()
                            .all(|chosen| processes::are_the_projects_own(chosen, project.as_ref()))
                    })
            }
            Loss::Changed(_) | Loss::Worktree(_) | Loss::Irreversible => false,
        }
    }
}

fn is_covered(loss: &Loss, project: &Project, snapshot: &Snapshot) -> bool {
    let covered = match loss {
        Loss::Deleted(Files { base, pattern }) | Loss::Changed(Files { base, pattern }) => {
            // The scorer has followed a link at the end, wherever the command would.
            let Some((folder, name)) = base.rsplit_once('/') else {
                return false;
            };
            let real = Path::new(&real_path(folder).unwrap_or_default()).join(name);
            let real = if Path::new(base)
                .canonicalize()
                .is_ok_and(|whole| whole == project.root())
                && !pattern.is_empty()
            {
                project.root().into()
            } else {
                real
            };
            let Ok(inside) = real.strip_prefix(project.root()) else {
                return false;
            };
            snapshot.covers(inside, &Vec::from_iter(pattern.iter().map(String::as_str)))
        }
        Loss::Worktree(folder) => {
            let folder = real_path(folder).unwrap_or_default();
            if repository_around(folder.as_ref()).is_none_or(|top| top != project.root()) {
                return false;
            }
            snapshot.covers_worktree()
        }
        _ => return false,
    };
    covered.unwrap_or(false)
}

/// A pattern with more than one part is not followed.
fn matches_nothing(base: &Path, pattern: &[String]) -> bool {
    if is_missing(base) {
        return true;
    }
    let ([name], Ok(mut entries)) = (pattern, fs::read_dir(base)) else {
        return false;
    };
    entries.all(|entry| {
        entry.is_ok_and(|entry| {
            !wildcard::matches_any_case(name, &entry.file_name().to_string_lossy())
        })
    })
}

fn repository_around(folder: &Path) -> Option<&Path> {
    folder
        .ancestors()
        .find(|folder| folder.join(".git").exists())
}

/// Whether the branch that is checked out is not one that a team shares.
fn is_on_own_branch(folder: &Path) -> bool {
    let head = repository_around(folder)
        .and_then(|top| text_of(&sysknife_rewind::git_folder(top).join("HEAD")));
    let branch = head
        .as_deref()
        .and_then(|head| head.trim().strip_prefix("ref: refs/heads/"));
    // A repository in the reftable format has only `.invalid` there.
    branch.is_some_and(|branch| {
        !branch.starts_with('.')
            && !SHARED_BRANCHES
                .iter()
                .any(|shared| wildcard::matches(shared, branch))
    })
}
