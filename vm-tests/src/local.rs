//! A daemon of the test's own user in a temporary folder, with no systemd and no polkit.

use std::fs;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::{Agent, Finished, Terminal, eventually, programs};

pub struct LocalDaemon {
    process: Child,
    folder: TempDir,
}

impl LocalDaemon {
    pub fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().display();
        fs::write(
            folder.path().join("daemon.toml"),
            format!("socket = '{root}/socket'\nstate_dir = '{root}/state'\n"),
        )
        .unwrap();
        Self {
            process: listen(&folder),
            folder,
        }
    }

    /// Kills the daemon, which leaves its socket behind, and starts another.
    pub fn crash_and_restart(&mut self) {
        self.process
            .kill()
            .and_then(|()| self.process.wait())
            .unwrap();
        self.process = listen(&self.folder);
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Adds `settings`, and restarts the daemon.
    pub fn configure(&mut self, settings: &str) {
        let file = self.path("daemon.toml");
        fs::write(&file, fs::read_to_string(&file).unwrap() + settings).unwrap();
        self.crash_and_restart();
    }

    pub fn path(&self, name: &str) -> String {
        self.folder
            .path()
            .canonicalize()
            .unwrap()
            .join(name)
            .display()
            .to_string()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(programs().join("sysknife"));
        command
            .args(args)
            .env("SYSKNIFE_SOCKET", self.path("socket"))
            .current_dir(self.folder.path());
        // Keeps notifications off the desktop of whoever runs the tests.
        command.env("DBUS_SESSION_BUS_ADDRESS", "disabled:");
        command.env("XDG_STATE_HOME", self.path("user-state"));
        command
    }

    pub fn sysknife(&self, args: &[&str]) -> Finished {
        Finished::of(&mut self.command(args))
    }

    pub fn agent(&self) -> Agent {
        Agent::connect(self.command(&["mcp"]))
    }

    /// Returns what the approver saw.
    #[track_caller]
    pub fn approve(&self, txn: &str) -> String {
        Terminal::run(self.command(&["approve", txn]))
            .type_the_word()
            .succeeds()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("state/audit/00000000000000000000.jsonl")).unwrap()
    }
}

fn listen(folder: &TempDir) -> Child {
    let mut daemon = Command::new(programs().join("sysknifed"));
    let daemon = daemon
        .arg("--config")
        .arg(folder.path().join("daemon.toml"))
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    eventually("the daemon listens", || {
        UnixStream::connect(folder.path().join("socket")).is_ok()
    });
    daemon
}

impl Drop for LocalDaemon {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
