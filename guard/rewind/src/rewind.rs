//! Going back to a restore point: first a plan that a person can read, and then the change.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::coverage::Gap;
use crate::diff::{self, ChangeKind, Difference};
use crate::error::{Error, Result};
use crate::history::{can_be_taken_back, concerns, end_of};
use crate::points::{Call, Point, Retention};
use crate::project::Project;
use crate::restore;
use crate::scan::Purpose;
use crate::tracked::PathSet;
use crate::tree::{Digest, Reason};

/// A rewind that has been worked out, and has changed nothing yet.
pub struct Rewind<'a> {
    project: &'a Project,
    pub point: Point,
    /// Empty if the project is as it was.
    pub steps: Vec<Step>,
    /// What has changed or is gone, and cannot be brought back.
    pub lost: Vec<Gap>,
    /// What stays as it is now, because no copy of it can be kept.
    pub left: Vec<Gap>,
    paths: Vec<PathBuf>,
    kept_by_point: PathSet,
    differences: Vec<Difference>,
}

/// What a rewind does to one path.
#[derive(Debug, PartialEq)]
pub struct Step {
    pub path: PathBuf,
    pub kind: ChangeKind,
    /// The path has changed since the point's own call, and that work is overwritten.
    pub overwrites_later_work: bool,
}

/// What came of a rewind.
pub struct Outcome {
    /// The point that takes this rewind back.
    pub point: String,
    /// The paths that could not be put back, each with the cause.
    pub failures: Vec<(PathBuf, String)>,
}

impl Project {
    /// Without `id`, it goes back to before the latest call that changed anything. `paths` are relative to the project,
    /// and limit it to those files and folders.
    pub fn plan_rewind(&self, id: Option<&str>, paths: &[PathBuf]) -> Result<Rewind<'_>> {
        let paths = if paths.is_empty() {
            vec![PathBuf::new()]
        } else {
            paths.to_vec()
        };
        let points = self.points()?;
        let index = match id {
            Some(id) => points
                .iter()
                .position(|point| point.id == id)
                .ok_or_else(|| Error::NoSuchPoint(id.into()))?,
            None => self.latest_change(&points, &paths)?,
        };
        let point = points[index].clone();
        let kept_by_point = self.paths_kept_in(point.before.0)?;
        let now = self.scan(Purpose::Rewind(&kept_by_point))?.0.top;

        let mut rewind = Rewind {
            project: self,
            point,
            steps: Vec::new(),
            lost: Vec::new(),
            left: Vec::new(),
            paths,
            kept_by_point,
            differences: Vec::new(),
        };
        rewind.differences = rewind.differences_from(now)?;
        rewind.require_known_paths()?;
        rewind.describe(end_of(&points, index, now), now)?;
        Ok(rewind)
    }

    fn latest_change(&self, points: &[Point], paths: &[PathBuf]) -> Result<usize> {
        let named: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
        let nothing = match named.join(" or ") {
            named if named.is_empty() => {
                Error::NothingChanged(format!("anything in {}", self.root.display()))
            }
            named => Error::NothingChanged(named),
        };
        if points.is_empty() {
            return Err(nothing);
        }
        let now = self.scan(Purpose::Listing)?.0.top;
        let is_wanted = |difference: &Difference| {
            can_be_taken_back(difference)
                && paths.iter().any(|path| difference.path.starts_with(path))
        };
        for (index, point) in points.iter().enumerate().rev() {
            if self
                .made_by(point, end_of(points, index, now))?
                .iter()
                .any(is_wanted)
            {
                return Ok(index);
            }
        }
        // No call was seen to do it, but a person or a program in the background may have.
        for (index, point) in points.iter().enumerate().rev() {
            if diff::between(&self.objects, point.before.0, now)?
                .iter()
                .any(is_wanted)
            {
                return Ok(index);
            }
        }
        Err(nothing)
    }

    fn paths_kept_in(&self, top: Digest) -> Result<PathSet> {
        let mut paths = Vec::new();
        let mut ahead = vec![(PathBuf::new(), top)];
        while let Some((folder, tree)) = ahead.pop() {
            for entry in self.objects.tree(tree)? {
                if entry.node.reason_not_kept().is_none() {
                    let path = entry.path_in(&folder);
                    ahead.extend(entry.node.tree().map(|tree| (path.clone(), tree)));
                    paths.push(path);
                }
            }
        }
        Ok(PathSet::of(
            paths
                .iter()
                .map(|path| path.as_os_str().as_bytes())
                .collect(),
        ))
    }
}

impl Rewind<'_> {
    /// Takes a restore point for `call`, and then puts the files back. It refuses if they have changed since the plan.
    pub fn apply(self, call: Call) -> Result<Outcome> {
        let project = self.project;
        let (now, _) = project.scan(Purpose::Rewind(&self.kept_by_point))?;
        let possible = possible(&self.differences_from(now.top)?);
        if possible != self::possible(&self.differences) {
            return Err(Error::ChangedMeanwhile);
        }
        let key = call.key.clone();
        let point = now.save(call, Retention::Week)?;
        let failures = restore::apply(&project.root, &project.objects, &possible)?;
        drop(now);
        // Without this mark, later changes by hand are listed with the rewind's own.
        if let Ok((after, _)) = project.scan(Purpose::Listing) {
            let _ = after.mark_end(&key);
        }
        Ok(Outcome { point, failures })
    }

    /// From the present state to the point's.
    fn differences_from(&self, now: Digest) -> Result<Vec<Difference>> {
        let mut differences = diff::between(&self.project.objects, now, self.point.before.0)?;
        differences.retain(|difference| {
            let is_chosen = self
                .paths
                .iter()
                .any(|path| difference.path.starts_with(path));
            // A folder on the way is made if it is missing, and otherwise left as it is.
            let is_missing_folder = difference
                .new
                .as_ref()
                .is_some_and(|node| node.tree().is_some())
                && difference
                    .old
                    .as_ref()
                    .is_none_or(|node| node.tree().is_none());
            let is_unkept_folder = difference
                .old_not_kept()
                .or(difference.new_not_kept())
                .is_some();
            is_chosen
                || (is_missing_folder || is_unkept_folder)
                    && concerns(&self.paths, &difference.path)
        });
        Ok(differences)
    }

    fn require_known_paths(&self) -> Result<()> {
        for path in &self.paths {
            let is_known = self.kept_by_point.reaches(path)
                || self.project.root.join(path).symlink_metadata().is_ok()
                || self.differences.iter().any(|difference| {
                    path.starts_with(&difference.path) && difference.new_not_kept().is_some()
                });
            if !is_known {
                return Err(Error::NoSuchPath(path.clone()));
            }
        }
        Ok(())
    }

    /// `end` is the project when the point's call had ended.
    fn describe(&mut self, end: Digest, now: Digest) -> Result<()> {
        let own = self.project.made_by(&self.point, end)?;
        let later = diff::between(&self.project.objects, end, now)?;
        let own = paths_of(&own);
        let later = paths_of(&later);
        for change in diff::changes(&possible(&self.differences)) {
            self.steps.push(Step {
                overwrites_later_work: later.contains(&*change.path)
                    || !own.contains(&*change.path),
                path: change.path,
                kind: change.kind,
            });
        }
        for difference in &self.differences {
            let gap = |reason| Gap {
                path: difference.path.clone(),
                reason,
            };
            match (difference.old_not_kept(), difference.new_not_kept()) {
                // It has only become worth keeping since.
                (None, Some(Reason::BuildOutput)) if difference.old.is_some() => {}
                (_, Some(reason)) => self.lost.push(gap(reason)),
                (Some(reason), None) => self.left.push(gap(reason)),
                (None, None) => {}
            }
        }
        Ok(())
    }
}

fn paths_of(differences: &[Difference]) -> HashSet<&Path> {
    differences
        .iter()
        .map(|difference| &*difference.path)
        .collect()
}

/// Nothing is overwritten or deleted that could not be brought back, and so neither is a folder that holds such a thing.
fn possible(differences: &[Difference]) -> Vec<Difference> {
    let staying = differences
        .iter()
        .filter(|difference| difference.old_not_kept().is_some());
    let staying: HashSet<_> = staying
        .flat_map(|difference| difference.path.ancestors())
        .collect();
    let mut possible = Vec::new();
    for difference in differences {
        let is_kept = difference
            .old_not_kept()
            .or(difference.new_not_kept())
            .is_none();
        let must_stay = difference.new.is_none() && staying.contains(&*difference.path);
        if is_kept && !must_stay {
            possible.push(difference.clone());
        }
    }
    possible
}
