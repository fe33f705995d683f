//! Which conversation has proposed a change as root. The daemon does not learn that, and its answer passes the hook.

use sysknife_guard::conversations::stored_session;
use sysknife_guard::journal::{Event, Journal};
use sysknife_guard::{Folders, Origin, ToolCall};

use crate::OWN_SERVER;
use crate::output::Output;

/// The calls whose answer may be a new transaction.
const VERBS: [&str; 2] = ["plan", "undo"];
const NEXT_STEP: &str = "sysknife approve ";

/// The row only labels the transaction, so a failure to write it does not withhold the result.
pub fn note(folders: &Folders, origin: &Origin, call: &ToolCall, output: &Output) {
    let proposes = |verb: &&str| match &call.command {
        Some(command) => {
            command.contains("sysknife") && command.split_whitespace().any(|word| word == *verb)
        }
        None => call.server.as_deref() == Some(OWN_SERVER) && call.tool == *verb,
    };
    let Some(session) = origin
        .session
        .as_deref()
        .filter(|_| VERBS.iter().any(proposes))
    else {
        return;
    };
    let answer = output.json();
    let Some((_, rest)) = answer.split_once(NEXT_STEP) else {
        return;
    };
    let mut words = rest.split(|character: char| !character.is_ascii_alphanumeric());
    let Some(Ok(txn)) = words.next().map(str::parse) else {
        return;
    };
    let event = Event::Planned {
        client: origin.client.clone(),
        session: stored_session(session),
        txn,
    };
    let _ = Journal::open(folders).and_then(|mut journal| journal.record(&event));
}
