//! A home, and programs that the kernel ends if they pass a cap.

use std::cell::OnceCell;
use std::io::{Read, Write};
use std::ops::Deref;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;

use super::{Tried, expect};
use crate::prelude::*;

/// For each process. Processor time, unlike the clock's, does not depend on what else the machine is doing.
#[derive(Clone, Copy)]
pub struct Cap {
    pub mib: usize,
    pub seconds: u32,
}

impl Cap {
    /// `--data` is all the address space that can be written to. `--as` would add what malloc reserves for each thread.
    fn prlimit(self) -> Command {
        let mut command = Command::new("prlimit");
        command.args([
            format!("--data={}", self.mib << 20),
            format!("--cpu={}", self.seconds),
            "--core=0".into(),
        ]);
        command
    }
}

pub struct Bench {
    cap: Cap,
    daemon: OnceCell<LocalDaemon>,
    home: Home,
}

impl Deref for Bench {
    type Target = Home;

    fn deref(&self) -> &Home {
        &self.home
    }
}

impl Bench {
    pub fn new(cap: Cap) -> Self {
        Self {
            cap,
            daemon: OnceCell::new(),
            home: Home::default(),
        }
    }

    /// A file that is filled up with a hole. Returns its path.
    pub fn grow(&self, name: &str, bytes: usize) -> String {
        fs::create_dir_all(Path::new(&self.path(name)).parent().unwrap()).unwrap();
        let file = fs::File::options()
            .append(true)
            .create(true)
            .open(self.path(name))
            .unwrap();
        file.set_len(bytes as u64).unwrap();
        self.path(name)
    }

    pub fn daemon(&self) -> &LocalDaemon {
        self.daemon.get_or_init(|| {
            let daemon = LocalDaemon::start();
            Finished::of(self.cap.prlimit().arg(format!("--pid={}", daemon.pid()))).succeeded();
            daemon
        })
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.cap.prlimit();
        command.arg(programs().join("sysknife")).args(args);
        self.enter(
            command,
            &self
                .daemon
                .get()
                .map_or(self.path("no-daemon"), |daemon| daemon.path("socket")),
        )
    }

    #[track_caller]
    pub fn feed(&self, args: &[&str], input: &str) -> Finished {
        let finished = Finished::fed(&mut self.command(args), input);
        assert!(
            finished.code.is_some(),
            "it was ended at its cap: {}",
            finished.stderr
        );
        finished
    }

    /// What it prints if it succeeds, and otherwise all that it said.
    #[track_caller]
    pub fn run(&self, args: &[&str], input: &str) -> Result<String, String> {
        let Finished {
            code,
            stdout,
            stderr,
        } = self.feed(args, input);
        if code == Some(0) {
            Ok(stdout)
        } else {
            Err(stdout + &stderr)
        }
    }

    pub fn read(&self, action: &str, args: &[&str]) -> Result<Value, String> {
        self.daemon();
        self.run(&[&["--json", "read", action], args].concat(), "")
            .map(|answer| serde_json::from_str(&answer).unwrap())
    }

    /// The daemon's answers to requests that no command has checked first.
    pub fn ask(&self, requests: impl IntoIterator<Item = Value>) -> Vec<Value> {
        let mut daemon = UnixStream::connect(self.daemon().path("socket")).unwrap();
        let ask = |request: Value| {
            let body = request.to_string();
            daemon
                .write_all(&[&(body.len() as u32).to_be_bytes(), body.as_bytes()].concat())
                .unwrap();
            next_frame(&mut daemon)
        };
        requests.into_iter().map(ask).collect()
    }

    /// Each is a row of the daemon's log.
    pub fn be_refused(&self, times: usize) {
        self.ask((0..times).map(|_| json!({"show": {"txn": "abcdef"}})));
    }

    pub fn agent(&self) -> Agent {
        self.daemon();
        Agent::connect(self.command(&["mcp"]))
    }

    pub fn plan(&self, steps: impl IntoIterator<Item = Value>) -> Result<String, String> {
        let answer = self
            .agent()
            .try_plan(steps)
            .map_err(|refusal| refusal.to_string())?;
        assert_state(&answer, "proposed");
        Ok(answer["txn"].as_str().unwrap().into())
    }

    /// Plans, approves and executes, so the steps must stay within the home.
    pub fn carry_out(&self, steps: impl IntoIterator<Item = Value>) -> Tried {
        let txn = self.plan(steps)?;
        Terminal::run(self.command(&["approve", &txn]))
            .type_the_word()
            .succeeds();
        let done = self.agent().execute(&txn);
        expect(done["state"] == "succeeded", done)
    }
}

pub fn next_frame(daemon: &mut UnixStream) -> Value {
    let mut length = [0; 4];
    daemon.read_exact(&mut length).unwrap();
    let mut body = vec![0; u32::from_be_bytes(length) as usize];
    daemon.read_exact(&mut body).unwrap();
    serde_json::from_slice(&body).unwrap()
}
