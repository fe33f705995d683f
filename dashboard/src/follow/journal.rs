//! Reading the user's journal: its latest segment first, then the older ones, and whatever is added meanwhile.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::Dashboard;
use crate::store::{Log, Segment, Summary};

const POLL: Duration = Duration::from_millis(100);
/// Of 16 MiB each: about two million rows.
const MAX_SEGMENTS: usize = 80;
/// Rows that are added under one lock.
const BATCH_ROWS: usize = 2048;
const JOURNAL: usize = Log::Journal as usize;

#[derive(Default)]
pub struct Follower {
    /// The latest segment, and how much of it has been read.
    latest: Option<(PathBuf, Arc<File>, u64)>,
    /// Still to be read, the oldest first.
    older: Vec<PathBuf>,
    /// The first segment at the last look.
    oldest: Option<PathBuf>,
}

impl Follower {
    pub fn follow(&mut self, dashboard: &Dashboard) -> ! {
        loop {
            match self.older.pop() {
                Some(path) => {
                    let _ =
                        open(dashboard, &path, true).and_then(|file| index(dashboard, &file, 0, 0));
                }
                None if dashboard.store().is_loading => {
                    dashboard.update(|store| store.is_loading = false)
                }
                None => std::thread::sleep(POLL),
            }
            self.catch_up(dashboard);
        }
    }

    /// What cannot be read is left for the verification to report.
    pub fn catch_up(&mut self, dashboard: &Dashboard) {
        let mut paths = sysknife_audit::segments(&dashboard.guard.folders.state.join("audit"))
            .unwrap_or_default();
        // A pruned segment would stay on the page, and on the disk for as long as it is open here.
        let is_pruned = self.oldest.as_ref().is_some_and(|path| !path.exists());
        let latest = self.latest.as_ref();
        if is_pruned || latest.is_some_and(|(path, file, read)| !is_still(path, file, *read)) {
            *self = Self::default();
            dashboard.update(|store| store.forget(Log::Journal));
        }
        self.oldest = paths.first().cloned();
        match &self.latest {
            Some((latest, ..)) => paths.retain(|path| path > latest),
            None if paths.len() > 1 => {
                self.older = paths
                    .drain(..paths.len() - 1)
                    .rev()
                    .take(MAX_SEGMENTS - 1)
                    .rev()
                    .collect();
                dashboard.update(|store| store.is_loading = true);
            }
            None => {}
        }
        // The list was taken first, so a segment that has a successor in it is complete.
        self.read_latest(dashboard);
        for path in paths {
            let Ok(file) = open(dashboard, &path, false) else {
                return;
            };
            self.latest = Some((path, file, 0));
            self.read_latest(dashboard);
        }
    }

    fn read_latest(&mut self, dashboard: &Dashboard) {
        if let Some((_, file, read)) = &mut self.latest {
            let last = dashboard.store().segments[JOURNAL].len() - 1;
            *read = index(dashboard, file, *read, last).unwrap_or(*read);
        }
    }
}

fn is_still(path: &Path, file: &File, read: u64) -> bool {
    path.metadata().is_ok_and(|named| {
        named.len() >= read && file.metadata().is_ok_and(|open| open.ino() == named.ino())
    })
}

fn open(dashboard: &Dashboard, path: &Path, is_older: bool) -> io::Result<Arc<File>> {
    let file = Arc::new(File::open(path)?);
    let segment = Segment {
        file: Arc::clone(&file),
        first_seq: sysknife_audit::first_seq(path).unwrap_or(0),
        entries: Vec::new(),
    };
    dashboard.update(|store| {
        let segments = &mut store.segments[JOURNAL];
        for earlier in segments.iter_mut() {
            earlier.entries.shrink_to_fit();
        }
        segments.insert(if is_older { 0 } else { segments.len() }, segment);
        segments.drain(..segments.len().saturating_sub(MAX_SEGMENTS));
    });
    Ok(file)
}

/// Returns where the whole lines end.
fn index(dashboard: &Dashboard, file: &File, mut offset: u64, segment: usize) -> io::Result<u64> {
    let mut reader = BufReader::with_capacity(1 << 16, file);
    let mut line = Vec::new();
    let mut summaries = Vec::new();
    reader.seek(SeekFrom::Start(offset))?;
    loop {
        line.clear();
        reader.read_until(b'\n', &mut line)?;
        let is_whole = line.pop() == Some(b'\n');
        if is_whole {
            summaries.extend(Summary::of(&line, offset));
            offset += line.len() as u64 + 1;
        }
        if summaries.len() == BATCH_ROWS || !is_whole && !summaries.is_empty() {
            dashboard
                .update(|store| store.add(Log::Journal, segment, std::mem::take(&mut summaries)));
        }
        if !is_whole {
            return Ok(offset);
        }
    }
}
