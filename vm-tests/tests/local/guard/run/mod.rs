//! `sysknife run`, as whoever runs the tests. The host tests repeat the boundary's table as an ordinary user.

mod files;
mod guard;
mod network;
mod terminal;
mod work;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use super::Desk;
use crate::prelude::*;

const GUEST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/guest");

/// A process that prints a line when it is ready, and ends with the test.
struct Running {
    process: Child,
    first_line: String,
}

impl Running {
    fn start(mut command: Command) -> Self {
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut first_line = String::new();
        BufReader::new(process.stdout.as_mut().unwrap())
            .read_line(&mut first_line)
            .unwrap();
        first_line.pop();
        Self {
            process,
            first_line,
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

impl Desk {
    /// With a real repository, and a user whom git knows.
    fn at_work() -> Self {
        let desk = Self::new();
        desk.write(
            ".gitconfig",
            "[user]\nname = Ann\nemail = ann@example.org\n",
        );
        desk.outside("rm -r .git; git init -qb main; git add .; git commit -qm start")
            .succeeded();
        desk
    }

    /// A shell in `app`, with sysknife and this machine's tools on its `PATH`.
    fn script(&self, script: &str) -> Command {
        let mut shell = self.enter(Command::new("bash"), &self.socket);
        let path = format!(
            "{}:{}",
            programs().display(),
            std::env::var("PATH").unwrap()
        );
        shell
            .env("PATH", path)
            .env("TERM", "dumb")
            .args(["-ec", script]);
        // Their shims find the real programs by these.
        for (name, usual) in [("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")] {
            shell.env(
                name,
                std::env::var_os(name)
                    .map_or(std::env::home_dir().unwrap().join(usual), Into::into),
            );
        }
        shell
    }

    fn outside(&self, script: &str) -> Finished {
        Finished::of(&mut self.script(script))
    }

    fn confined(&self, options: &str, script: &str) -> Command {
        let mut command = self.script(&format!("exec sysknife run {options} -- bash -ec \"$0\""));
        command.arg(script);
        command
    }

    fn inside(&self, script: &str) -> Finished {
        self.inside_with("", script)
    }

    fn inside_with(&self, options: &str, script: &str) -> Finished {
        Finished::of(&mut self.confined(options, script))
    }

    /// Serves the folder `site`. Its first line is the port.
    fn forge(&self, arguments: &str) -> Running {
        self.write("site/hello", "hello\n");
        Running::start(self.script(&format!(
            "cd ~/site; exec python3 {GUEST}/forge.py {arguments}"
        )))
    }

    fn waiting_hold(&self) -> String {
        let pending =
            || self.sysknife(&["pending", "--json"]).json()["transactions"][0]["txn"].clone();
        eventually("something waits", || pending().is_string());
        pending().as_str().unwrap().into()
    }
}
