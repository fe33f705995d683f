//! The cast of the black-box tests: a host, an agent and a person at a terminal. They run the built programs, so
//! `cargo build` comes first.

mod agent;
pub mod cases;
mod escapes;
mod home;
mod host;
pub mod installation;
mod local;
pub mod manual;
mod people;
pub mod ratings;
mod real_client;
mod terminal;
pub mod timing;

use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

pub use agent::Agent;
pub use escapes::assert_escapes_are_stopped;
pub use home::Home;
pub use host::{PASSWORD, Shape, TestHost};
pub use local::LocalDaemon;
pub use real_client::{Conversation, OwnSandbox, RealClient, ToolCall};
use serde_json::{Value, json};
pub use terminal::Terminal;

/// Generous, because tests share two cores with each other. Nothing is timed by it.
const PATIENCE: Duration = Duration::from_secs(90);

/// The folder of the programs that were built with this test.
pub fn programs() -> PathBuf {
    let folder = std::env::current_exe()
        .unwrap()
        .ancestors()
        .nth(2)
        .unwrap()
        .to_owned();
    assert!(folder.join("sysknifed").exists(), "run `cargo build` first");
    folder
}

pub fn step(action: &str, args: Value) -> Value {
    json!({"action": action, "args": args})
}

pub fn write_file(path: &str, content: &str) -> Value {
    step("file.write", json!({"path": path, "content": content}))
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(30));
    }
}

#[track_caller]
pub fn assert_mentions(text: impl ToString, expected: &str) {
    let text = text.to_string();
    assert!(text.contains(expected), "expected {expected:?} in:\n{text}");
}

#[track_caller]
pub fn assert_omits(text: impl ToString, unwanted: &str) {
    let text = text.to_string();
    assert!(
        !text.contains(unwanted),
        "did not expect {unwanted:?} in:\n{text}"
    );
}

#[track_caller]
pub fn assert_state(answer: &Value, state: &str) {
    assert_eq!(answer["state"], state, "{answer:#}");
}

pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self {
            code: output.status.code(),
            stdout,
            stderr,
        }
    }

    /// From a file, so that a program may stop reading early.
    pub fn fed(command: &mut Command, input: impl AsRef<[u8]>) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input.as_ref())
            .and_then(|()| file.rewind())
            .unwrap();
        Self::of(command.stdin(file))
    }

    #[track_caller]
    pub fn succeeded(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// What it said on standard error.
    #[track_caller]
    pub fn failed(self) -> String {
        assert!(
            self.code.is_some_and(|code| code != 0),
            "{:?}: {}{}",
            self.code,
            self.stdout,
            self.stderr
        );
        self.stderr
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}: {}{}", self.stdout, self.stderr))
    }
}

/// The events of a log, given the text of its segments.
pub fn events(log: &str) -> Vec<Value> {
    log.lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["row"]["event"].take())
        .collect()
}
