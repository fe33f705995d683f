//! Reading the user's journal. This checks no signature; `audit verify` does.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Seek, SeekFrom};
use std::path::PathBuf;

use jiff::Timestamp;
use serde::Serialize;
use sysknife_base::Result;

use crate::journal::Event;
use crate::{Folders, private};

#[derive(Serialize)]
pub struct Row {
    pub seq: u64,
    pub time: Timestamp,
    #[serde(flatten)]
    pub event: Event,
}

/// Reads back from the journal's end, and on from there.
pub struct History {
    log: PathBuf,
    /// The last segment, and how much of it has been read.
    end: Option<(PathBuf, u64)>,
}

impl History {
    pub fn of(folders: &Folders) -> Self {
        Self {
            log: folders.state.join("audit"),
            end: None,
        }
    }

    /// Latest first, for as long as `visit` returns true. Older segments are not opened.
    pub fn back(&mut self, mut visit: impl FnMut(Row) -> bool) -> Result<()> {
        for segment in self.segments()?.into_iter().rev() {
            let (lines, length) = self.lines(&segment, 0)?;
            self.end.get_or_insert((segment, length));
            if !lines
                .iter()
                .rev()
                .filter_map(|line| row(line))
                .all(&mut visit)
            {
                break;
            }
        }
        Ok(())
    }

    /// The rows that were added since the last look.
    pub fn news(&mut self) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        self.onwards(|row| rows.push(row))?;
        Ok(rows)
    }

    /// As `news`, one at a time. If there has been no look yet, that is every row.
    pub fn onwards(&mut self, mut visit: impl FnMut(Row)) -> Result<()> {
        let segments = self.segments()?;
        for segment in segments {
            let start = match &self.end {
                Some((last, _)) if segment < *last => continue,
                Some((last, length)) if segment == *last => *length,
                _ => 0,
            };
            let (lines, length) = self.lines(&segment, start)?;
            lines
                .iter()
                .filter_map(|line| row(line))
                .for_each(&mut visit);
            self.end = Some((segment, length));
        }
        Ok(())
    }

    fn segments(&self) -> Result<Vec<PathBuf>> {
        match sysknife_audit::segments(&self.log) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            segments => segments.map_err(|error| private::unusable(&self.log, error)),
        }
    }

    /// The whole lines from `start` on, and where they end.
    fn lines(&self, segment: &PathBuf, start: u64) -> Result<(Vec<Vec<u8>>, u64)> {
        let read = || -> io::Result<_> {
            let mut file = BufReader::new(File::open(segment)?);
            let mut lines = Vec::new();
            let mut end = start;
            file.seek(SeekFrom::Start(start))?;
            loop {
                let mut line = Vec::new();
                file.read_until(b'\n', &mut line)?;
                if !line.ends_with(b"\n") {
                    return Ok((lines, end));
                }
                end += line.len() as u64;
                lines.push(line);
            }
        };
        match read() {
            // It was pruned after it was listed.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok((Vec::new(), start)),
            lines => lines.map_err(|error| private::unusable(segment, error)),
        }
    }
}

/// None for an event that only a later release knows.
fn row(line: &[u8]) -> Option<Row> {
    sysknife_audit::Row::of(line.strip_suffix(b"\n")?).map(|row| Row {
        seq: row.seq,
        time: row.time,
        event: row.event,
    })
}
