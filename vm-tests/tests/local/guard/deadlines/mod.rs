//! What happens when the daemon, a relay or the holder of a lock is stuck. Clients wait side by side, to save time.

mod daemon;
mod doctor;
mod locks;
mod proxy;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::Desk;
use super::proxy::{Calls, outcome_of};
use crate::prelude::*;

const POLICY: &str = ".config/sysknife/policy.toml";
const STATE: &str = ".local/state/sysknife";

/// A stopped process that holds the lock on one of the guard's folders, until it is dropped.
struct Holder(Child);

impl Holder {
    fn of_journal(desk: &Desk) -> Self {
        Self::of(desk, "audit")
    }

    fn of_trail(desk: &Desk) -> Self {
        Self::of(desk, "trail")
    }

    fn of(desk: &Desk, name: &str) -> Self {
        let folder = desk.path(&format!("{STATE}/{name}"));
        fs::create_dir_all(&folder).unwrap();
        let mut command = Command::new("flock");
        command.args(["--no-fork", &folder, "sh", "-c", "echo holding; read line"]);
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        BufReader::new(process.stdout.take().unwrap())
            .read_line(&mut String::new())
            .unwrap();
        stop(process.id());
        Self(process)
    }

    /// As an error names it.
    fn name(&self) -> String {
        format!("pid {} (sh, stopped)", self.0.id())
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

impl Desk {
    /// With strong holds, which `daemon` decides.
    fn with_daemon(daemon: &LocalDaemon) -> Self {
        let desk = Self {
            socket: daemon.path("socket"),
            ..Self::new()
        };
        desk.write(POLICY, "holds = 'strong'");
        desk
    }

    /// What `doctor` says under that name.
    #[track_caller]
    fn finding(&self, name: &str) -> Value {
        let report = self.sysknife(&["doctor", "--json"]).json();
        let checks = report["checks"].as_array().unwrap();
        checks
            .iter()
            .find(|check| check["name"] == name)
            .unwrap()
            .clone()
    }

    /// Runs all the command lines at once. Each must fail, and mention `cause`.
    #[track_caller]
    fn assert_all_fail(&self, lines: &[&str], cause: &str) {
        let start = |line: &&str| {
            let words: Vec<_> = line.split(' ').collect();
            self.command(&words)
                .stdin(Stdio::null())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap()
        };
        let running: Vec<_> = lines.iter().map(start).collect();
        for (line, process) in lines.iter().zip(running) {
            let output = process.wait_with_output().unwrap();
            let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
            assert!(!output.status.success(), "`{line}` succeeded: {said}");
            assert!(
                said.contains(cause),
                "`{line}` does not mention {cause:?}: {said}"
            );
        }
    }
}

struct Dashboard {
    url: String,
    _process: Agent,
}

impl Dashboard {
    fn start(desk: &Desk) -> Self {
        let mut process = Agent::spawn(desk.command(&["dashboard", "--listen", "0"]));
        Self {
            url: process.next_line().trim_end().into(),
            _process: process,
        }
    }

    fn get(&self, path: &str) -> Value {
        let (address, token) = self
            .url
            .trim_start_matches("http://")
            .split_once("/?token=")
            .unwrap();
        let mut connection = TcpStream::connect(address).unwrap();
        write!(
            connection,
            "GET {path} HTTP/1.0\r\nHost: {address}\r\nAuthorization: Bearer {token}\r\n\r\n"
        )
        .unwrap();
        let response = std::io::read_to_string(connection).unwrap();
        let (_head, body) = response.split_once("\r\n\r\n").unwrap();
        serde_json::from_str(body).unwrap()
    }
}

fn stop(pid: u32) {
    kill(Pid::from_raw(pid as i32), Signal::SIGSTOP).unwrap();
    eventually("it has stopped", || {
        fs::read_to_string(format!("/proc/{pid}/stat"))
            .unwrap()
            .contains(") T ")
    });
}

fn resume(pid: u32) {
    kill(Pid::from_raw(pid as i32), Signal::SIGCONT).unwrap();
}

/// Sends a call without waiting for its answer, and returns its id.
fn begin_call(agent: &mut Agent, tool: &str, arguments: Value) -> u64 {
    agent.begin("tools/call", json!({"name": tool, "arguments": arguments}))
}

/// The result of the next message, which must answer `id`. So whatever else is unanswered has been overtaken.
#[track_caller]
fn next_answer(agent: &mut Agent, id: u64) -> Value {
    let mut answer = agent.next_message();
    assert_eq!(answer["id"], id, "{answer}");
    answer["result"].take()
}

#[track_caller]
fn assert_ping_comes_first(agent: &mut Agent) {
    let ping = agent.begin("ping", json!({}));
    next_answer(agent, ping);
}
