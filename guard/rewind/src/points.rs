//! A project's list of restore points, as JSON Lines.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::tree::Digest;

const FILE: &str = "points.jsonl";
const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);

/// The project as it was just before one call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Point {
    pub id: String,
    pub time: Timestamp,
    #[serde(flatten)]
    pub call: Call,
    pub retention: Retention,
    pub(crate) before: Tree,
    /// The project when the call had ended, if anything told of that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) after: Option<Tree>,
}

/// The call that a point was taken for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Call {
    /// The client's id of the conversation.
    pub session: Option<String>,
    pub tool: String,
    /// One line, with no secret in it.
    pub summary: String,
    /// It is the same at the call's start and at its end.
    pub key: String,
    /// For a file tool, the only paths that it changes, relative to the project.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub writes: Option<Vec<PathBuf>>,
}

/// When a point may be deleted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Retention {
    /// When it is old, or its room is needed.
    Usual,
    /// Not within a week, whatever the limits. Somebody relies on it instead of having been asked.
    Week,
}

/// A top tree's digest, written in hex.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Tree(pub Digest);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Line {
    Point(Point),
    /// The latest call with this key has ended.
    Ended {
        key: String,
        after: Tree,
    },
}

impl Point {
    pub(crate) fn age(&self) -> Duration {
        Timestamp::now()
            .duration_since(self.time)
            .try_into()
            .unwrap_or_default()
    }

    pub(crate) fn must_stay(&self) -> bool {
        self.retention == Retention::Week && self.age() < WEEK
    }
}

impl TryFrom<String> for Tree {
    type Error = hex::FromHexError;

    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        hex::FromHex::from_hex(text).map(|bytes| Self(Digest(bytes)))
    }
}

impl From<Tree> for String {
    fn from(tree: Tree) -> Self {
        hex::encode(tree.0.0)
    }
}

/// `r` and six characters that are hard to mistake for each other.
pub(crate) fn new_id() -> String {
    const ALPHABET: &[u8] = b"23456789abcdefghjkmnpqrstuvwxyz";
    let mut bytes = [0; 6];
    getrandom::fill(&mut bytes).expect("the kernel has random numbers");
    let characters = bytes.map(|byte| char::from(ALPHABET[usize::from(byte) % ALPHABET.len()]));
    format!("r{}", String::from_iter(characters))
}

/// Oldest first. A line that a kill or a full disk has cut short is no point.
pub(crate) fn read(project_store: &Path) -> Result<Vec<Point>> {
    let path = project_store.join(FILE);
    let bytes = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        read => read.map_err(Error::in_store(&path))?,
    };
    let mut points: Vec<Point> = Vec::new();
    for line in bytes.split(|byte| *byte == b'\n') {
        match serde_json::from_slice(line) {
            Ok(Line::Point(point)) => points.push(point),
            Ok(Line::Ended { key, after }) => {
                if let Some(point) = points.iter_mut().rfind(|point| point.call.key == key) {
                    point.after.get_or_insert(after);
                }
            }
            Err(_) => {}
        }
    }
    Ok(points)
}

pub(crate) fn append(project_store: &Path, line: &Line) -> Result<()> {
    let path = project_store.join(FILE);
    let append = || {
        let mut file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .mode(0o600)
            .open(&path)?;
        let mut bytes = if ends_within_a_line(&file)? {
            vec![b'\n']
        } else {
            Vec::new()
        };
        serde_json::to_writer(&mut bytes, line)?;
        bytes.push(b'\n');
        file.write_all(&bytes)
    };
    append().map_err(Error::in_store(&path))
}

fn ends_within_a_line(file: &File) -> io::Result<bool> {
    let Some(offset) = file.metadata()?.len().checked_sub(1) else {
        return Ok(false);
    };
    let mut last = [0];
    file.read_exact_at(&mut last, offset)?;
    Ok(last != *b"\n")
}

/// This is synced, since the objects of all other points are deleted next.
pub(crate) fn replace(project_store: &Path, points: &[Point]) -> io::Result<()> {
    let mut bytes = Vec::new();
    for point in points {
        serde_json::to_writer(&mut bytes, &Line::Point(point.clone()))?;
        bytes.push(b'\n');
    }
    let mut new = tempfile::NamedTempFile::new_in(project_store)?;
    new.write_all(&bytes)?;
    new.as_file().sync_all()?;
    new.persist(project_store.join(FILE))?;
    Ok(())
}
