//! The client of `sysknife models serve`: one line of JSON in each direction, within a deadline.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::time::Duration;

use sysknife_content::Tier;
pub use sysknife_models_protocol::{Found, Reply, Request, Unheard, Wanted, socket};
use sysknife_models_protocol::{MAX_LINE_BYTES, Sign, check_folder};

use crate::rules::{self, Rule};

/// The server ends at the deadline by itself, with what it has found by then.
const GRACE: Duration = Duration::from_secs(1);

/// The rule that a model's sign raises, and the tier that gives that sign.
pub(crate) fn rule_of(sign: Sign) -> (Rule, Tier) {
    match sign {
        Sign::Similar => (rules::SIMILAR, Tier::Embeddings),
        Sign::Doubtful => (rules::DOUBTFUL, Tier::Embeddings),
        Sign::Name => (rules::NAME, Tier::Entities),
        Sign::Injection => (rules::CLASSIFIED_INJECTION, Tier::Classifier),
        Sign::Toxicity => (rules::CLASSIFIED_TOXICITY, Tier::Classifier),
        Sign::Judged => (rules::JUDGED, Tier::Judge),
    }
}

/// Sends `request` to the server. If there is no reply in time, each tier that was asked is unheard.
pub fn ask(request: &Request, deadline: Duration) -> Reply {
    let line = serde_json::to_string(request).expect("it has no map") + "\n";
    exchange_within(line, deadline + GRACE).unwrap_or_else(|error| {
        let cause = match error.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => {
                "`sysknife models serve` is not running".into()
            }
            ErrorKind::TimedOut | ErrorKind::WouldBlock => {
                "`sysknife models serve` did not answer in time".into()
            }
            _ => format!("`sysknife models serve` gave no usable answer: {error}"),
        };
        Reply::without(request, &cause)
    })
}

/// Waits on another thread, because a socket's own time-outs start again with each byte, and none
/// covers connecting.
fn exchange_within(line: String, timeout: Duration) -> io::Result<Reply> {
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().spawn(move || sender.send(exchange(&line, timeout)).is_ok())?;
    receiver
        .recv_timeout(timeout)
        .unwrap_or(Err(ErrorKind::TimedOut.into()))
}

fn exchange(line: &str, timeout: Duration) -> io::Result<Reply> {
    let socket = socket();
    check_folder(&socket)?;
    let mut stream = UnixStream::connect(socket)?;
    stream.set_read_timeout(Some(timeout))?;
    stream.set_write_timeout(Some(timeout))?;
    stream.write_all(line.as_bytes())?;
    let mut reply = Vec::new();
    BufReader::new(stream.take(MAX_LINE_BYTES)).read_until(b'\n', &mut reply)?;
    serde_json::from_slice(&reply)
        .map_err(|_| io::Error::other("it ended, or is of another version"))
}
