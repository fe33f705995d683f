//! `sysknife hook`. Most clients let a call through if their hook crashes or is slow, so here both deny.

use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{self, ExitCode};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use serde_json::Value;
use sysknife_base::text::{json_spelled_out, visible, visible_lines};
use sysknife_base::{Refusal, Result};
use sysknife_guard::Folders;
use sysknife_protocol::Transaction;

use crate::{DEADLINE, MAX_PAYLOAD_BYTES, Reply};

/// The exit code that every client takes for a denial.
pub const DENIED: u8 = 2;
/// With the deadline, less than a client waits.
const TIME_TO_WITHHOLD: Duration = Duration::from_secs(8);

static INPUT: OnceLock<Vec<u8>> = OnceLock::new();

/// Answers the payload on standard input. `policy` replaces the user's own, and the rest is as for [`crate::answer`].
pub fn run(policy: Option<&Path>, socket: &Path, announce: fn(&Transaction)) -> ExitCode {
    std::panic::set_hook(Box::new(|panic| {
        give_up(Refusal::unavailable(
            panic.to_string(),
            "this is a fault in sysknife; please report it",
        ))
    }));
    thread::spawn(|| {
        thread::sleep(DEADLINE);
        give_up(Refusal::unavailable(
            format!("there was no decision within {} s", DEADLINE.as_secs()),
            "try again; a person should look for a stopped sysknife, or a mount that does not answer",
        ));
    });
    let reply = reply(policy, socket, announce).unwrap_or_else(|refusal| give_up(refusal));
    while !is_first_to_answer() {
        thread::park();
    }
    if let Some(Err(error)) = reply.stdout.as_ref().map(print) {
        deny(&Refusal::unavailable(
            format!("the answer cannot be written: {error}"),
            "try again",
        ));
    }
    if !reply.stderr.is_empty() {
        let _ = writeln!(io::stderr(), "{}", reply.stderr);
    }
    reply.code.into()
}

fn reply(policy: Option<&Path>, socket: &Path, announce: fn(&Transaction)) -> Result<Reply> {
    let mut input = Vec::with_capacity(4096);
    io::stdin()
        .take(MAX_PAYLOAD_BYTES as u64 + 1)
        .read_to_end(&mut input)
        .map_err(|error| {
            Refusal::invalid(
                format!("standard input cannot be read: {error}"),
                "a client sends one JSON object there",
            )
        })?;
    let input = INPUT.get_or_init(|| input);
    crate::answer(input, Folders::of_this_user(policy)?, socket, announce)
}

fn is_first_to_answer() -> bool {
    static IS_ANSWERED: AtomicBool = AtomicBool::new(false);
    !IS_ANSWERED.swap(true, Ordering::SeqCst)
}

fn print(answer: &Value) -> io::Result<()> {
    writeln!(io::stdout(), "{}", json_spelled_out(answer.to_string()))
}

fn give_up(cause: Refusal) -> ! {
    if !is_first_to_answer() {
        // The other thread may still be making its answer.
        thread::sleep(TIME_TO_WITHHOLD);
    } else if withholding(cause.clone()).is_some_and(|answer| print(&answer).is_ok()) {
        process::exit(0)
    }
    deny(&cause)
}

fn deny(cause: &Refusal) -> ! {
    let error = visible_lines(&cause.error);
    let hint = visible(&cause.hint);
    let _ = writeln!(
        io::stderr(),
        "sysknife could not judge this call, so it is denied: {error}\nhint: {hint}"
    );
    process::exit(DENIED.into())
}

/// In a thread of its own: the payload may never end, and a second panic in this one would abort with no denial.
fn withholding(cause: Refusal) -> Option<Value> {
    let start = INPUT.get()?;
    let (sender, answer) = mpsc::channel();
    thread::Builder::new()
        .spawn(move || sender.send(crate::withhold(start, io::stdin(), &cause)))
        .ok()?;
    answer.recv_timeout(TIME_TO_WITHHOLD).ok()??.stdout
}
