//! Reading a person's answers.

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::time::Duration;

use nix::sys::termios::{FlushArg, LocalFlags, SetArg, Termios, tcflush, tcgetattr, tcsetattr};
use sysknife_base::{Refusal, Result};
use tokio::net::unix::pipe::Receiver;
use tokio::time::timeout;

use crate::output::Output;

/// Asks a terminal what it is (primary device attributes). The reply ends in `c`.
const IDENTIFY: &str = "\x1b[c";
const TIME_TO_IDENTIFY: Duration = Duration::from_secs(1);
/// How long an offer stays open where no person is known to be reading.
const TIME_TO_TAKE_AN_OFFER: Duration = Duration::from_secs(2);

/// Returns the next line that is typed, without its end.
pub fn ask(prompt: &str, output: Output) -> Result<String> {
    show(prompt, output);
    read_line()
}

/// As [`ask`], but the question can be withdrawn by dropping it.
pub async fn answer(prompt: &str, output: Output) -> Result<String> {
    show(prompt, output);
    wait_for_input().await?;
    read_line()
}

/// As [`answer`], without echo.
pub async fn hidden_answer(prompt: &str, output: Output) -> Result<String> {
    let _silent = Mode::set(LocalFlags::ECHO, LocalFlags::ECHONL)?;
    answer(prompt, output).await
}

/// As [`answer`], for a question that may be left open. A person has as long as they need. A program on a bare
/// pseudo-terminal may be waiting for the prompt that comes next, so its silence soon counts as an empty line.
pub async fn offer(prompt: &str, output: Output) -> Result<String> {
    if terminal_identifies_itself(output).await? {
        return answer(prompt, output).await;
    }
    match timeout(TIME_TO_TAKE_AN_OFFER, answer(prompt, output)).await {
        Ok(typed) => typed,
        Err(_) => {
            output.prompt("\n");
            Ok(String::new())
        }
    }
}

/// Whether a terminal emulator is at the other end. Each one replies to this, back to the VT100.
async fn terminal_identifies_itself(output: Output) -> Result<bool> {
    if std::env::var_os("TERM").is_some_and(|name| name == "dumb") {
        return Ok(false);
    }
    let _raw = Mode::set(LocalFlags::ECHO | LocalFlags::ICANON, LocalFlags::empty())?;
    let _ = tcflush(io::stdin(), FlushArg::TCIFLUSH);
    output.control(IDENTIFY);
    let read_reply = async {
        let mut reply = Vec::new();
        while !(reply.contains(&0x1b) && reply.ends_with(b"c")) {
            wait_for_input().await.ok()?;
            let mut bytes = [0; 64];
            let count = nix::unistd::read(io::stdin(), &mut bytes).ok()?;
            reply.extend(bytes.get(..count).filter(|bytes| !bytes.is_empty())?);
        }
        Some(())
    };
    Ok(matches!(
        timeout(TIME_TO_IDENTIFY, read_reply).await,
        Ok(Some(()))
    ))
}

fn show(prompt: &str, output: Output) {
    // Keys pressed before the prompt was on screen are not an answer to it.
    let _ = tcflush(io::stdin(), FlushArg::TCIFLUSH);
    output.prompt(prompt);
}

/// It only watches the terminal, which stays blocking for the shell that shares it.
async fn wait_for_input() -> Result<()> {
    let input = io::stdin().as_fd().try_clone_to_owned();
    let input = input.and_then(Receiver::from_owned_fd_unchecked);
    let input = input.map_err(unreadable)?;
    input.readable().await.map_err(unreadable)
}

fn read_line() -> Result<String> {
    let mut typed = String::new();
    io::stdin().read_line(&mut typed).map_err(unreadable)?;
    Ok(typed.trim_end_matches(['\r', '\n']).into())
}

/// Other settings for the terminal, until it is dropped.
struct Mode {
    usual: Termios,
}

impl Mode {
    fn set(off: LocalFlags, on: LocalFlags) -> Result<Self> {
        let usual = tcgetattr(io::stdin()).map_err(unreadable)?;
        let mut changed = usual.clone();
        changed.local_flags = usual.local_flags.difference(off).union(on);
        tcsetattr(io::stdin(), SetArg::TCSANOW, &changed).map_err(unreadable)?;
        Ok(Self { usual })
    }
}

impl Drop for Mode {
    fn drop(&mut self) {
        // What is half typed may be a secret, and must not reach the next prompt or the shell.
        let _ = tcsetattr(io::stdin(), SetArg::TCSAFLUSH, &self.usual);
    }
}

fn unreadable(error: impl std::fmt::Display) -> Refusal {
    Refusal::invalid(format!("cannot read the answer: {error}"), "try again")
}

pub fn require_terminal() -> Result<()> {
    if io::stdin().is_terminal() {
        return Ok(());
    }
    Err(Refusal::forbidden(
        "approving needs a person at a terminal",
        "run `sysknife approve` in one",
    ))
}
