//! Moving whole segments off the log.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::de::IgnoredAny;
use sysknife_audit::Row;
use sysknife_base::{Refusal, Result};
use sysknife_protocol::{Client, Request, Status};

/// Copies the segments that ended before `time` to `folder`, and only then has the daemon delete them.
pub async fn before(client: &Client, time: Timestamp, folder: &Path) -> Result<Vec<PathBuf>> {
    let Status { log, .. } = client.call(&Request::Status).await?;
    // In a log that was written without trees, this starts the first segment that can verify by itself.
    client.call::<String>(&Request::Checkpoint).await?;
    let refusal = |error: io::Error| {
        Refusal::unavailable(
            format!(
                "nothing was archived from {} to {}: {error}",
                log.display(),
                folder.display()
            ),
            "run it as root, with a folder that has room",
        )
    };
    let mut segments = sysknife_audit::segments(&log).map_err(refusal)?;
    // The last segment that began in time, and can be verified by itself, is the first to be kept.
    let mut cut = None;
    for (position, segment) in segments.iter().enumerate() {
        if let Some((seq, began)) = start(segment).map_err(refusal)?
            && position > 0
            && began <= time
        {
            cut = Some((position, seq));
        }
    }
    let Some((count, first_kept)) = cut else {
        return Ok(Vec::new());
    };
    segments.truncate(count);
    let copies = segments
        .iter()
        .map(|segment| copy(segment, folder))
        .collect::<io::Result<_>>()
        .map_err(refusal)?;
    client.call::<()>(&Request::Archive { first_kept }).await?;
    Ok(copies)
}

/// Its first row's number and time, if verification can begin there.
fn start(segment: &Path) -> io::Result<Option<(u64, Timestamp)>> {
    let mut found = None;
    sysknife_audit::each_line(segment, |line| {
        found = Row::<IgnoredAny>::of(line)
            .filter(|row| row.tree.is_some())
            .map(|row| (row.seq, row.time));
        Ok(false)
    })?;
    Ok(found)
}

fn copy(segment: &Path, folder: &Path) -> io::Result<PathBuf> {
    fs::create_dir_all(folder)?;
    if folder.canonicalize()? == segment.with_file_name("").canonicalize()? {
        return Err(io::Error::other("that is the log's own folder"));
    }
    let target = folder.join(segment.file_name().unwrap_or_default());
    let bytes = fs::read(segment)?;
    if target.symlink_metadata().is_err() {
        let mut new = tempfile::NamedTempFile::new_in(folder)?;
        io::Write::write_all(&mut new, &bytes)?;
        new.persist_noclobber(&target)?;
    }
    if target.is_symlink() || fs::read(&target)? != bytes {
        return Err(io::Error::other(format!(
            "{} is there already, and is another log's",
            target.display()
        )));
    }
    File::open(&target)?.sync_all()?;
    File::open(folder)?.sync_all()?;
    Ok(target)
}
