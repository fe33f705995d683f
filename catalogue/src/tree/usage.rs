//! Where space goes.

use std::time::Duration;

use serde::Serialize;

pub struct UsageQuery {
    /// Folders are reported down to this many levels.
    pub depth: usize,
    /// How many folders to report, and how many files.
    pub count: usize,
    /// Name only what every user could list.
    pub public_names: bool,
    pub time: Duration,
}

/// Sizes are of the blocks in use, and a file with several names counts once.
#[derive(Default, Serialize)]
pub struct Usage {
    pub bytes: u64,
    pub entries: u64,
    pub largest_folders: Vec<Large>,
    pub largest_files: Vec<Large>,
    /// Mount points, which are not counted.
    pub mount_points: Vec<String>,
    /// How many folders could not be entered.
    pub unreadable: u64,
    /// False if a folder could not be entered, or the walk ran out of time or depth.
    pub complete: bool,
}

#[derive(Serialize)]
pub struct Large {
    pub path: String,
    pub bytes: u64,
    pub modified: jiff::Timestamp,
}
