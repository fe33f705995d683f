//! Keeping the journal within the policy's limits of size and age.
//!
//! Only whole segments are deleted, and a signed row says so first. What remains verifies if its first row carries the
//! tree of the rows before it, so a cut is made only before such a segment.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use sysknife_audit::Opening;
use sysknife_base::{Refusal, Result};

use super::{Event, Journal};
use crate::policy::JournalLimits;
use crate::{Folders, private};

/// A segment ends at this fraction of a limit, so that deleting one takes only a small part of the journal.
const SEGMENTS_IN_A_LIMIT: u8 = 8;
/// An attempt may read the whole journal, so one that has failed is not repeated by each call.
const AFTER_A_FAILURE: Duration = Duration::from_secs(3600);

struct Segment {
    path: PathBuf,
    bytes: u64,
}

/// What the limits demand now.
enum Step {
    StartSegment,
    /// Delete the segments before the row with this `seq`.
    DeleteBefore(u64),
    DeleteAll,
}

impl Journal {
    /// The size of all segments. 0 if there is no journal.
    pub fn bytes(folders: &Folders) -> u64 {
        let segments = segments_in(&folders.state.join("audit")).unwrap_or_default();
        segments.iter().map(|segment| segment.bytes).sum()
    }

    /// Whether a call should run [`Self::prune`]. It takes no lock.
    pub(crate) fn needs_pruning(folders: &Folders, limits: JournalLimits) -> bool {
        limits.are_set()
            && next_step(&folders.state.join("audit"), limits).is_ok_and(|step| step.is_some())
            && !has_failed_lately(folders)
    }

    /// Deletes what is beyond the limits.
    pub fn prune(folders: &Folders, limits: JournalLimits) -> Result<()> {
        if !limits.are_set() {
            return Ok(());
        }
        let mut journal = Self::open(folders)?;
        let Err(error) = journal.take_step(limits) else {
            let _ = std::fs::remove_file(failure_mark(folders));
            return Ok(());
        };
        let _ = private::write(&failure_mark(folders), b"");
        Err(Refusal::unavailable(
            format!("the journal cannot be kept within its limits: {error}"),
            format!(
                "see that its disk has room; if it does not verify, move {} and the keys beside it aside",
                journal.log.display()
            ),
        ))
    }

    fn take_step(&mut self, limits: JournalLimits) -> io::Result<()> {
        let Some(step) = next_step(&self.log, limits)? else {
            return Ok(());
        };
        if !self.writer.rebuild_tree(u64::MAX)? {
            return Err(io::Error::other("some of its rows are missing"));
        }
        let now = Timestamp::now();
        let first_kept = match step {
            Step::DeleteBefore(seq) => seq,
            Step::StartSegment | Step::DeleteAll => {
                let seq = self.writer.rows();
                self.writer.start_segment(now, &Event::SegmentStarted {})?;
                seq
            }
        };
        if matches!(step, Step::StartSegment) {
            return Ok(());
        }
        let event = Event::JournalPruned { first_kept };
        self.writer.archive(first_kept, now, &event)
    }
}

fn next_step(log: &Path, limits: JournalLimits) -> io::Result<Option<Step>> {
    let segments = segments_in(log)?;
    let Some(last) = segments.last() else {
        return Ok(None);
    };
    let too_large = count_beyond_size(&segments, limits);
    let too_old = count_beyond_age(&segments, limits)?;

    // The size is a promise about the disk, so that cut may take more. No row goes for its age before its time.
    let mut cut = 0;
    if too_large > 0 {
        cut = first_cut(&segments, too_large..segments.len())?.unwrap_or(segments.len());
    }
    if too_old > cut {
        cut = first_cut(&segments, (cut + 1..=too_old).rev())?.unwrap_or(cut);
    }
    Ok(match segments.get(cut) {
        None => Some(Step::DeleteAll),
        Some(kept) if cut > 0 => Some(Step::DeleteBefore(opening(kept)?.seq)),
        Some(_) => is_complete(last, limits)?.then_some(Step::StartSegment),
    })
}

/// How many of the oldest segments must go.
fn count_beyond_size(segments: &[Segment], limits: JournalLimits) -> usize {
    let max_bytes = limits.max_bytes().unwrap_or(u64::MAX);
    let mut total: u64 = segments.iter().map(|segment| segment.bytes).sum();
    if total <= max_bytes {
        return 0;
    }
    // Leaving room for a whole segment keeps the next cut from following at once.
    let target = max_bytes - max_bytes / u64::from(SEGMENTS_IN_A_LIMIT);
    let mut count = 0;
    while total > target {
        total -= segments[count].bytes;
        count += 1;
    }
    count
}

/// How many of the oldest segments have only rows that are too old.
fn count_beyond_age(segments: &[Segment], limits: JournalLimits) -> io::Result<usize> {
    let Some(max_age) = limits.max_age() else {
        return Ok(0);
    };
    let is_too_old = |time| Timestamp::now().duration_since(time) > max_age;
    for (count, segment) in segments.iter().enumerate() {
        if !sysknife_audit::last_time(&segment.path)?.is_some_and(is_too_old) {
            return Ok(count);
        }
    }
    Ok(segments.len())
}

/// The first of `places` before which the journal can be cut. It always can at its end.
fn first_cut(
    segments: &[Segment],
    places: impl Iterator<Item = usize>,
) -> io::Result<Option<usize>> {
    for place in places {
        if place == segments.len() || opening(&segments[place])?.has_tree {
            return Ok(Some(place));
        }
    }
    Ok(None)
}

fn is_complete(last: &Segment, limits: JournalLimits) -> io::Result<bool> {
    if let Some(max_bytes) = limits.max_bytes()
        && last.bytes >= max_bytes / u64::from(SEGMENTS_IN_A_LIMIT)
    {
        return Ok(true);
    }
    let Some(max_age) = limits.max_age() else {
        return Ok(false);
    };
    let age = Timestamp::now().duration_since(opening(last)?.time);
    Ok(age >= max_age / i32::from(SEGMENTS_IN_A_LIMIT))
}

fn opening(segment: &Segment) -> io::Result<Opening> {
    sysknife_audit::opening(&segment.path)?
        .ok_or_else(|| io::Error::other(format!("{} starts with no row", segment.path.display())))
}

fn segments_in(log: &Path) -> io::Result<Vec<Segment>> {
    let paths = match sysknife_audit::segments(log) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        paths => paths?,
    };
    let mut segments = Vec::new();
    for path in paths {
        let bytes = path.metadata()?.len();
        segments.push(Segment { path, bytes });
    }
    Ok(segments)
}

fn failure_mark(folders: &Folders) -> PathBuf {
    folders.state.join("pruning-failed")
}

fn has_failed_lately(folders: &Folders) -> bool {
    let failed = failure_mark(folders)
        .metadata()
        .and_then(|mark| mark.modified());
    failed.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < AFTER_A_FAILURE))
}
