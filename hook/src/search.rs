//! Cursor's `Grep`, run beforehand, since no hook is shown the lines that it finds.
//!
//! Cursor runs ripgrep with `--hidden --follow --iglob`. It tells the hook neither whether case counts nor how many lines
//! of context it wants, so this search is the wider one in both.

use std::fmt::Write;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::{Duration, Instant};

use ignore::overrides::OverrideBuilder;
use ignore::{Walk, WalkBuilder};
use regex::{Regex, RegexBuilder};
use serde_json::Value;
use sysknife_base::{Refusal, Result};
use sysknife_guard::Guard;
use sysknife_shell::resolve;

use crate::tools;

/// On each side of a match. A protected file counts whole.
const CONTEXT_LINES: usize = 5;
const MAX_FILE_BYTES: u64 = 64 << 20;
const MAX_FOUND_BYTES: usize = 16 << 20;
/// It leaves the hook time to scan what was found.
const MAX_TIME: Duration = Duration::from_secs(10);

pub struct Search {
    pattern: String,
    glob: Option<String>,
    /// The file or folder that is searched.
    start: String,
    cwd: String,
}

impl Search {
    /// None for a search that shows no lines.
    pub fn of(arguments: &Value, cwd: &str, home: &str) -> Option<Self> {
        let text = |name: &str| arguments[name].as_str().filter(|text| !text.is_empty());
        if matches!(text("output_mode"), Some("files_with_matches" | "count")) {
            return None;
        }
        let start = text("file_path").or(text("path")).unwrap_or(".");
        Some(Self {
            pattern: arguments["pattern"].as_str()?.into(),
            glob: text("glob").map(String::from),
            start: resolve(cwd, &tools::expanded(start.into(), home)),
            cwd: cwd.into(),
        })
    }

    /// What it would show, each line as `PATH:NUMBER:TEXT`.
    pub fn lines(&self, guard: &Guard) -> Result<String> {
        let mut pattern = RegexBuilder::new(&self.pattern);
        pattern.case_insensitive(true).multi_line(true);
        let pattern = pattern.build().map_err(not_understood)?;
        let started = Instant::now();
        let mut found = String::new();
        // ripgrep also passes over what it cannot read.
        for entry in self.walk().map_err(not_understood)?.flatten() {
            let path = entry.path();
            if entry.file_type().is_some_and(|kind| kind.is_file())
                && let Some(text) = text_of(path, guard.folders.confined_to.as_deref())
                && pattern.is_match(&text)
            {
                let context = if guard.is_secret(path) {
                    text.len()
                } else {
                    CONTEXT_LINES
                };
                let name = path.strip_prefix(&self.cwd).unwrap_or(path).display();
                for (number, line) in lines_near(&pattern, &text, context) {
                    let _ = writeln!(found, "{name}:{number}:{line}");
                }
            }
            if found.len() > MAX_FOUND_BYTES || started.elapsed() > MAX_TIME {
                return Err(Refusal::invalid(
                    "this search takes over 10 s or finds over 16 MiB, so it cannot be checked for secrets",
                    "search a smaller folder, give a `glob`, or ask only for the names of the files that match",
                ));
            }
        }
        Ok(found)
    }

    fn walk(&self) -> Result<Walk, ignore::Error> {
        let mut globs = OverrideBuilder::new(&self.cwd);
        if let Some(glob) = &self.glob {
            globs.case_insensitive(true)?.add(glob)?;
        }
        let mut walk = WalkBuilder::new(&self.start);
        walk.hidden(false)
            .follow_links(true)
            .overrides(globs.build()?);
        for name in [".rgignore", ".cursorignore"] {
            walk.add_custom_ignore_filename(name);
        }
        Ok(walk.build())
    }
}

fn not_understood(cause: impl std::fmt::Display) -> Refusal {
    Refusal::invalid(
        format!("this search cannot be checked for secrets: {cause}"),
        "correct the pattern or the glob",
    )
}

/// Up to the first zero byte, where ripgrep takes a file for a binary one.
fn text_of(path: &Path, confined_to: Option<&str>) -> Option<String> {
    let file = File::open(path).ok()?;
    // The hook runs outside confinement, and must not read for the agent what the agent cannot. The open file is asked,
    // since a link on the way may have been swapped.
    if let Some(project) = confined_to {
        let real = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()?;
        real.starts_with(project).then_some(())?;
    }
    let mut bytes = Vec::new();
    let mut reader = BufReader::new(file.take(MAX_FILE_BYTES));
    reader.read_until(0, &mut bytes).ok()?;
    if bytes.last() == Some(&0) {
        // In a long file, it has printed the earlier matches by then.
        bytes.truncate(bytes.len() - bytes.len() % (64 << 10));
    }
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// The lines with a match or within `context` lines of one, with their numbers.
fn lines_near<'t>(pattern: &Regex, text: &'t str, context: usize) -> Vec<(usize, &'t str)> {
    let lines: Vec<_> = text.lines().collect();
    let ends: Vec<_> = text.match_indices('\n').map(|(at, _)| at).collect();
    let index_at = |offset| ends.partition_point(|end| *end < offset);
    let mut near = Vec::new();
    let mut next = 0;
    for found in pattern.find_iter(text) {
        let first = index_at(found.start()).saturating_sub(context).max(next);
        next = lines.len().min(index_at(found.end()) + context + 1);
        near.extend((first..next).map(|index| (index + 1, lines[index])));
    }
    near
}
