//! A virtual machine, run by `boot-vm` and entered over SSH.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Mutex, OnceLock};

use super::{HERE, PATH};
use crate::Finished;

pub struct Vm {
    pub has_selinux: bool,
    boot: Child,
    answers: Mutex<BufReader<ChildStdout>>,
    /// The control socket of the one connection that all commands share. Its name outlasts a reboot.
    socket: OnceLock<String>,
}

impl Vm {
    /// It starts switched off.
    pub fn new(programs: &Path, has_selinux: bool) -> Self {
        let folder = Finished::of(
            Command::new(format!("{HERE}/build-vm")).args(has_selinux.then_some("selinux")),
        )
        .succeeded();
        let free_port = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let mut boot = Command::new(format!("{HERE}/boot-vm"))
            .arg(folder.trim())
            .arg(programs)
            .arg(free_port.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self {
            has_selinux,
            answers: Mutex::new(BufReader::new(boot.stdout.take().unwrap())),
            boot,
            socket: OnceLock::new(),
        }
    }

    pub fn power_on(&self) {
        let socket = self.order("on");
        self.socket.get_or_init(|| socket);
    }

    pub fn cut_power(&self) {
        self.order("cut");
    }

    pub fn await_shutdown(&self) {
        self.order("wait");
    }

    fn order(&self, order: &str) -> String {
        writeln!(self.boot.stdin.as_ref().unwrap(), "{order}").unwrap();
        let answer = self.answers.lock().unwrap().by_ref().lines().next();
        answer
            .unwrap_or_else(|| panic!("the virtual machine did not obey `{order}`"))
            .unwrap()
    }

    pub fn enter(&self, words: &[&str], on_terminal: bool) -> Command {
        let quoted: Vec<_> = words
            .iter()
            .map(|word| format!("'{}'", word.replace('\'', r"'\''")))
            .collect();
        let mut command = Command::new("ssh");
        // Without the shared connection ssh would dial one of its own; the proxy command makes it fail instead.
        command.args(["-F", "none", "-q", "-e", "none", "-o", "ProxyCommand=false"]);
        command.args([
            "-S",
            self.socket.get().map_or("none", String::as_str),
            if on_terminal { "-tt" } else { "-T" },
        ]);
        command
            .arg("guest")
            .arg(format!("exec env -i -C / PATH={PATH} {}", quoted.join(" ")));
        command
    }
}

impl Drop for Vm {
    fn drop(&mut self) {
        drop(self.boot.stdin.take());
        let _ = self.boot.wait();
    }
}
