//! What each recorded call changed.

use std::path::{Path, PathBuf};

use crate::coverage::{self, Gap};
use crate::diff::{self, Change, Difference};
use crate::error::Result;
use crate::points::Point;
use crate::project::Project;
use crate::scan::Purpose;
use crate::tree::{Digest, Reason};

/// A restore point, with what its call changed.
pub struct Record {
    pub point: Point,
    /// What a rewind to this point takes back.
    pub changes: Vec<Change>,
    /// What the call changed or deleted although the point has no copy of it.
    pub lost: Vec<Gap>,
    /// All that the point has no copy of, apart from build output, dependencies and repositories.
    pub not_kept: Vec<Gap>,
    /// Why the point cannot be read, if so.
    pub damage: Option<String>,
}

impl Project {
    /// Latest first.
    pub fn history(&self) -> Result<Vec<Record>> {
        if !self.is_known() {
            return Ok(Vec::new());
        }
        let now = self.scan(Purpose::Listing)?.0.top;
        let points = self.points()?;
        let mut records = Vec::new();
        for (index, point) in points.iter().enumerate().rev() {
            let mut record = Record {
                point: point.clone(),
                changes: Vec::new(),
                lost: Vec::new(),
                not_kept: Vec::new(),
                damage: None,
            };
            if let Err(error) = self.fill_in(&mut record, end_of(&points, index, now)) {
                record.damage = Some(error.to_string());
            }
            records.push(record);
        }
        Ok(records)
    }

    fn fill_in(&self, record: &mut Record, end: Digest) -> Result<()> {
        let mut differences = self.made_by(&record.point, end)?;
        record.lost = differences.iter().filter_map(loss).collect();
        differences.retain(can_be_taken_back);
        record.changes = diff::changes(&differences);
        record.not_kept = coverage::gaps(&self.objects, record.point.before.0)?;
        record
            .not_kept
            .retain(|gap| gap.reason != Reason::Repository);
        Ok(())
    }

    /// The differences that the point's call has made, if the project was `end` afterwards.
    pub(crate) fn made_by(&self, point: &Point, end: Digest) -> Result<Vec<Difference>> {
        let mut differences = diff::between(&self.objects, point.before.0, end)?;
        if let Some(writes) = &point.call.writes {
            differences.retain(|difference| concerns(writes, &difference.path));
        }
        Ok(differences)
    }
}

/// The project when the call had ended. If nothing told of that, it is the next state that was seen.
pub(crate) fn end_of(points: &[Point], index: usize, now: Digest) -> Digest {
    let next = points.get(index + 1).map(|next| next.before);
    points[index].after.or(next).map_or(now, |tree| tree.0)
}

/// Whether `path` is one of `chosen`, is below one, or is a folder on the way to one.
pub(crate) fn concerns(chosen: &[PathBuf], path: &Path) -> bool {
    chosen
        .iter()
        .any(|chosen| path.starts_with(chosen) || chosen.starts_with(path))
}

/// For a difference from before a call to after it.
pub(crate) fn can_be_taken_back(difference: &Difference) -> bool {
    let is_new_and_left_out = difference.old.is_none() && difference.new_not_kept().is_some();
    difference.old_not_kept().is_none() && !is_new_and_left_out
}

fn loss(difference: &Difference) -> Option<Gap> {
    let reason = difference.old_not_kept()?;
    // If it is kept now, nothing tells whether it has changed.
    let has_changed = difference.new.is_none() || difference.new_not_kept().is_some();
    has_changed.then(|| Gap {
        path: difference.path.clone(),
        reason,
    })
}
