//! The files of a log.

use std::io;
use std::path::{Path, PathBuf};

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
