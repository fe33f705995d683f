//! Selecting lines from a file of any size, in bounded memory and time.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use regex::{Regex, RegexBuilder};
use sysknife_base::{Refusal, Result};
use sysknife_catalogue::Program;
use sysknife_catalogue::excerpt::{Collector, Excerpt, Selection};
use sysknife_catalogue::privacy::{HIDDEN, Mask};
use sysknife_catalogue::tree::Compression;

use super::program;

const MAX_TIME: Duration = Duration::from_secs(60);
/// The rest of a longer line is left out.
const MAX_LINE_BYTES: u64 = 1 << 20;
const BLOCK_BYTES: usize = 64 << 10;

pub struct Search<'s> {
    pub selection: &'s Selection<'s>,
    pub pattern: Option<Regex>,
    /// They are masked before the pattern is tried, which could otherwise spell them out.
    pub masks_secrets: bool,
}

pub fn compile(pattern: &str) -> Result<Regex> {
    let mut builder = RegexBuilder::new(pattern);
    builder.case_insensitive(!pattern.contains(char::is_uppercase));
    builder.build().map_err(|error| {
        Refusal::invalid(
            "`pattern` is not a regular expression that can be used",
            r"put `\` before each of ( ) [ ] * + ? that is meant as itself",
        )
        .with_detail(error.to_string())
    })
}

pub fn compression_of(file: &File) -> io::Result<Option<Compression>> {
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut first_block = [0; 512];
    file.read_at(&mut first_block, 0)?;
    Ok(Compression::of_content(&first_block))
}

impl Search<'_> {
    pub fn in_plain(&self, mut file: File) -> io::Result<Excerpt> {
        let mut start = self.selection.offset;
        if let (Some(lines), None) = (self.selection.tail, &self.pattern) {
            start = start.max(start_of_tail(&file, lines, self.selection.max_bytes)?);
        }
        // The byte before it tells whether a line starts there.
        let position = file.seek(SeekFrom::Start(start.saturating_sub(1)))?;
        self.in_stream(file, position, start)
    }

    pub fn in_compressed(&self, file: File, decompressor: Program) -> Result<Excerpt> {
        let mut running = program::start_filter(&decompressor.with(["-dc"]), file)?;
        let output = running.stdout.take().expect("it is piped");
        let excerpt = self.in_stream(output, 0, self.selection.offset);
        let has_read_all = excerpt
            .as_ref()
            .is_ok_and(|found| found.next_offset.is_none() || self.pattern.is_some());
        if !has_read_all {
            let _ = running.kill();
        }
        let has_succeeded = running.wait().is_ok_and(|status| status.success());
        let name = decompressor.name();
        match excerpt {
            Ok(_) if has_read_all && !has_succeeded => Err(Refusal::invalid(
                format!("{name} cannot decompress the file"),
                "it is damaged, or still being written; try again, or read the file that it was made from",
            )),
            Ok(excerpt) => Ok(Excerpt {
                decompressed_with: Some(name),
                ..excerpt
            }),
            Err(error) => Err(Refusal::limit(error.to_string(), "read a smaller file")),
        }
    }

    /// `stream` is at the byte `position` of the file. Lines that begin before `start` are passed over.
    fn in_stream(&self, stream: impl Read, mut position: u64, start: u64) -> io::Result<Excerpt> {
        let began = Instant::now();
        let mut stream = BufReader::with_capacity(BLOCK_BYTES, stream);
        let mut collector = Collector::new(self.selection);
        let mut piece = Vec::new();
        let mut is_line_start = true;
        let mut is_in_key = false;
        while !collector.is_complete() {
            piece.clear();
            let count = stream
                .by_ref()
                .take(MAX_LINE_BYTES)
                .read_until(b'\n', &mut piece)?;
            if count == 0 {
                break;
            }
            if began.elapsed() > MAX_TIME {
                return Err(io::Error::other(format!(
                    "it cannot be searched within {} s; give a later `offset`",
                    MAX_TIME.as_secs()
                )));
            }
            let offset = position;
            position += count as u64;
            let starts_line = std::mem::replace(&mut is_line_start, piece.ends_with(b"\n"));
            if offset < start || !starts_line {
                continue;
            }
            let mut line = String::from_utf8_lossy(&piece);
            if self.masks_secrets {
                line = masked(&line, &mut is_in_key).into();
            }
            if self
                .pattern
                .as_ref()
                .is_none_or(|pattern| pattern.is_match(line.trim_end_matches(['\r', '\n'])))
            {
                if count as u64 == MAX_LINE_BYTES && !is_line_start {
                    collector.note_cut_line();
                    line += "\n";
                }
                collector.add(&line, offset);
            }
        }
        Ok(collector.finish())
    }
}

/// A private key goes on over several lines.
fn masked(line: &str, is_in_key: &mut bool) -> String {
    let was_in_key = *is_in_key;
    *is_in_key = (was_in_key || line.contains("-----BEGIN ") && line.contains("PRIVATE KEY"))
        && !line.contains("-----END ");
    if was_in_key || *is_in_key {
        return format!("{HIDDEN}\n");
    }
    Mask::default().apply_to_output(line)
}

/// An offset with at least the last `lines` lines after it, or more of them than there is room for.
fn start_of_tail(file: &File, lines: usize, max_bytes: usize) -> io::Result<u64> {
    let length = file.metadata()?.len();
    let mut block = vec![0; BLOCK_BYTES];
    let mut start = length;
    let mut line_ends = 0;
    while start > 0 && line_ends <= lines && length - start <= max_bytes as u64 + 2 * MAX_LINE_BYTES
    {
        start = start.saturating_sub(BLOCK_BYTES as u64);
        let count = file.read_at(&mut block, start)?;
        // The first block of the file overlaps the second, but then the search is over anyway.
        line_ends += block[..count].iter().filter(|byte| **byte == b'\n').count();
    }
    Ok(start)
}
