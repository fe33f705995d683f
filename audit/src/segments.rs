//! The files of a log.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::de::IgnoredAny;

use crate::Row;
use crate::file::{head, last_line};

/// What a segment's first row says. Nothing of it is verified.
pub struct Opening {
    pub seq: u64,
    pub time: Timestamp,
    /// The log verifies from here on without the rows before.
    pub has_tree: bool,
}

/// The segments of the folder `log` in order, or `log` itself if it is one exported file.
pub fn segments(log: &Path) -> io::Result<Vec<PathBuf>> {
    if log.metadata()?.is_dir() {
        in_folder(log)
    } else {
        Ok(vec![log.to_owned()])
    }
}

pub(crate) fn in_folder(log: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = log
        .read_dir()?
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| {
        path.extension()
            .is_some_and(|extension| extension == "jsonl")
    });
    paths.sort();
    Ok(paths)
}

/// Named after its first row, and padded so that names sort in order.
pub(crate) fn path_for(log: &Path, first_seq: u64) -> PathBuf {
    log.join(format!("{first_seq:020}.jsonl"))
}

pub fn first_seq(segment: &Path) -> Option<u64> {
    segment.file_stem()?.to_str()?.parse().ok()
}

/// None if the segment starts with no row.
pub fn opening(segment: &Path) -> io::Result<Option<Opening>> {
    head(segment, |row| Opening {
        seq: row.seq,
        time: row.time,
        has_tree: row.tree.is_some(),
    })
}

/// The time of the segment's last row, unverified. None if it ends with no whole row.
pub fn last_time(segment: &Path) -> io::Result<Option<Timestamp>> {
    let file = File::open(segment)?;
    let line = last_line(&file, file.metadata()?.len())?;
    Ok(Row::<IgnoredAny>::of(&line).map(|row| row.time))
}
