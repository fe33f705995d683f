//! What the three processes tell each other, as one line of JSON each. Paths are `OsString`s, which keep any bytes.

use std::ffi::OsString;
use std::io::{self, BufRead, Write};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// From the caller to the monitor. No path in it leads through a link.
#[derive(Serialize, Deserialize)]
pub struct Request {
    pub command: String,
    pub folder: OsString,
    pub cwd: OsString,
    pub homes: Vec<OsString>,
    pub hidden: Vec<OsString>,
    pub time_to_run: Duration,
    /// From the same start as `time_to_run`.
    pub time_to_compare: Duration,
    pub output_bytes: u64,
    pub disk_bytes: u64,
}

/// From the monitor to init.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub command: String,
    pub cwd: OsString,
    pub file_bytes: u64,
    pub in_user_namespace: bool,
    /// The user and group to become.
    pub owner: Option<(u32, u32)>,
}

/// From init to the monitor.
#[derive(Serialize, Deserialize)]
pub enum Ending {
    NotStarted(String),
    Exited { code: i32, left_running: usize },
    TooManyProcesses,
}

pub fn send(to: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    to.write_all(&line).and_then(|()| to.flush())
}

pub fn receive<T: DeserializeOwned>(from: &mut impl BufRead) -> io::Result<T> {
    let mut line = String::new();
    if from.read_line(&mut line)? == 0 {
        return Err(io::Error::other("one of its processes ended early"));
    }
    Ok(serde_json::from_str(&line)?)
}
