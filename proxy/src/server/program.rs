//! A server on standard input and output.

use std::cell::Cell;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use sysknife_base::{Refusal, Result};
use tokio::io::BufReader;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

use super::reaper;
use crate::link::Link;
use crate::wire::frame;
use crate::{TOKEN_VARIABLE, tell};

/// How long a server may be silent after its input has ended, before it is stopped.
const GRACE: Duration = Duration::from_secs(2);
/// The same if it is still starting, and has been asked something.
const GRACE_WHILE_STARTING: Duration = Duration::from_secs(30);

pub fn require(program: &OsStr) -> Result<()> {
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    let is_there = if program.as_encoded_bytes().contains(&b'/') {
        Path::new(program).is_file()
    } else {
        std::env::split_paths(&path).any(|folder| folder.join(program).is_file())
    };
    if is_there {
        return Ok(());
    }
    Err(Refusal::invalid(
        format!("the server's program {} is not found", program.display()),
        "write its absolute path, and each of its arguments as a word of its own after `--`",
    ))
}

/// Tells the reaper to stop the server, however the proxy lets go of it.
struct Reaper(Child);

impl Reaper {
    fn stop(&self) {
        if let Some(pid) = self.0.id() {
            let _ = kill(Pid::from_raw(pid as i32), Signal::SIGTERM);
        }
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        self.stop();
    }
}

pub async fn serve(words: &[OsString], link: &Rc<Link>) -> u8 {
    let mut command = Command::new("/proc/self/exe");
    command
        .arg0("sysknife")
        .args([reaper::COMMAND, &std::process::id().to_string()])
        .args(words);
    // In a group of its own it outlives a client that kills the proxy's, and can clear up.
    let mut reaper = match command
        .env_remove(TOKEN_VARIABLE)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .process_group(0)
        .spawn()
    {
        Ok(child) => Reaper(child),
        Err(error) => {
            tell(&format!("the server cannot be started: {error}"));
            link.end("cannot be started").await;
            return 1;
        }
    };
    let input = reaper.0.stdin.take().expect("piped");
    let output = reaper.0.stdout.take().expect("piped");
    let mut output = BufReader::with_capacity(64 << 10, output);
    let answers = Cell::new(0_u64);
    let read = async {
        while let Some(frame) = frame::next_line(&mut output).await {
            link.take_from_server(frame).await;
            answers.update(|count| count + 1);
        }
    };
    let write = async {
        link.to_server.write_to(input).await;
        std::future::pending().await
    };
    let stop = async {
        link.to_server.closed().await;
        let started = tokio::time::Instant::now();
        loop {
            let before = answers.get();
            sleep(GRACE).await;
            let is_answering = !link.is_idle() && (before == 0 || answers.get() > before);
            if !is_answering || started.elapsed() > GRACE_WHILE_STARTING {
                break;
            }
        }
        reaper.stop();
        sleep(GRACE).await;
    };
    tokio::select! {
        () = read => {}
        () = stop => {}
        never = write => never,
    }
    let status = match timeout(GRACE, reaper.0.wait()).await {
        Ok(status) => status,
        Err(_) => {
            reaper.stop();
            reaper.0.wait().await
        }
    };
    let code = status
        .ok()
        .and_then(|status| status.code())
        .map_or(1, |code| code as u8);
    link.end(&format!("ended with exit code {code}")).await;
    code
}
