//! Reading stored lines from any row on, without verifying them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use serde::de::IgnoredAny;

use crate::line::{self, Row};
use crate::{Handover, segments};

/// Below this, reading on is faster than halving again.
const NEAR_BYTES: u64 = 16 << 10;

/// Gives `visit` each whole line from row `first` on, without its newline, for as long as it returns true. Rows that
/// have been archived are left out.
pub fn read_from(
    log: &Path,
    first: u64,
    mut visit: impl FnMut(&[u8]) -> io::Result<bool>,
) -> io::Result<()> {
    let all = segments(log)?;
    let start = all
        .iter()
        .rposition(|path| segments::first_seq(path).is_some_and(|seq| seq <= first))
        .unwrap_or(0);
    let mut line = Vec::new();
    let mut is_reached = first == 0;
    for segment in &all[start..] {
        let mut reader = BufReader::with_capacity(1 << 16, File::open(segment)?);
        if !is_reached {
            approach(&mut reader, first)?;
        }
        while next_line(&mut reader, &mut line)? {
            is_reached = is_reached || seq_of(&line).is_some_and(|seq| seq >= first);
            if is_reached && !visit(&line)? {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// Moves to the start of a line that is not after row `first`.
fn approach(reader: &mut BufReader<File>, first: u64) -> io::Result<()> {
    let mut low = 0;
    let mut high = reader.get_ref().metadata()?.len();
    let mut line = Vec::new();
    while high.saturating_sub(low) > NEAR_BYTES {
        let middle = low.midpoint(high);
        let start = reader.seek(SeekFrom::Start(middle))? + reader.skip_until(b'\n')? as u64;
        let is_whole = next_line(reader, &mut line)?;
        if is_whole && seq_of(&line).is_some_and(|seq| seq <= first) {
            low = start;
        } else {
            high = middle;
        }
    }
    reader.seek(SeekFrom::Start(low)).map(drop)
}

/// False at the end, and at a line that is still being written.
fn next_line(reader: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    reader
        .take(line::MAX_BYTES as u64)
        .read_until(b'\n', line)?;
    Ok(line.pop() == Some(b'\n'))
}

/// The number of the row on a stored line.
pub fn seq_of(line: &[u8]) -> Option<u64> {
    Row::<IgnoredAny>::of(line).map(|row| row.seq)
}

/// As [`read_from`], but from the start of any copy, and with a last line that is not whole.
///
/// Copying a log through Windows adds a BOM and carriage returns. Neither is inside what is signed or hashed.
pub fn each_line(log: &Path, mut visit: impl FnMut(&[u8]) -> io::Result<bool>) -> io::Result<()> {
    let mut buffer = Vec::new();
    for segment in segments(log)? {
        let mut reader = BufReader::with_capacity(1 << 16, File::open(segment)?);
        while reader
            .by_ref()
            .take(line::MAX_BYTES as u64)
            .read_until(b'\n', &mut buffer)?
            > 0
        {
            let line = buffer
                .strip_prefix("\u{feff}".as_bytes())
                .unwrap_or(&buffer);
            let line = line
                .strip_suffix(b"\r\n")
                .or(line.strip_suffix(b"\n"))
                .unwrap_or(line);
            if !line.is_empty() && !visit(line)? {
                return Ok(());
            }
            buffer.clear();
        }
    }
    Ok(())
}

#[derive(serde::Deserialize, serde::Serialize)]
struct Preamble {
    keys: Vec<Handover>,
}

/// The line that lets rows from the middle of a segment verify with the first key.
pub fn preamble(keys: Vec<Handover>) -> String {
    serde_json::to_string(&Preamble { keys }).expect("JSON serializes")
}

/// The handovers on a line that [`preamble`] made.
pub fn keys_in_preamble(line: &[u8]) -> Option<Vec<Handover>> {
    serde_json::from_slice::<Preamble>(line)
        .ok()
        .map(|preamble| preamble.keys)
}
