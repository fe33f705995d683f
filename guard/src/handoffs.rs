//! How the hook tells a proxy which conversation an MCP call belongs to. Only the hook is told that by the client.
//!
//! The hook leaves a note before the call, and the proxy that then gets the same tool and arguments claims it. Notes only
//! label rows of the journal, and decide nothing. So whatever fails here is passed over.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::conversations::stored_session;
use crate::{Folders, ToolCall, lock, private};

const FILE: &str = "handoffs.json";
/// The client may ask its user between the hook and the proxy.
const KEPT_FOR: SignedDuration = SignedDuration::from_mins(10);
const MAX_NOTES: usize = 256;
const PATIENCE: Duration = Duration::from_millis(50);

/// What a proxy learns from a note.
#[derive(Clone, Serialize, Deserialize)]
pub struct Handoff {
    pub session: Option<String>,
    /// The `seq` of a row that the hook has written for the same call, with nothing in it that the proxy's will lack.
    pub replaces: Option<u64>,
}

/// An MCP call, as the hook and a proxy both know it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Key {
    /// Clients join a server's name to its tool's and replace punctuation, so only letters and digits count.
    name: String,
    arguments: String,
}

#[derive(Serialize, Deserialize)]
struct Note {
    key: Key,
    time: Timestamp,
    handoff: Handoff,
    /// The hook will judge the result too, and must then know whether a proxy has had the call.
    awaits_result: bool,
    is_claimed: bool,
}

impl Key {
    /// None for a client's own tool.
    pub fn of(call: &ToolCall) -> Option<Self> {
        let mut arguments = match &call.arguments {
            Value::Null => Value::Object(Default::default()),
            arguments => arguments.clone(),
        };
        arguments.sort_all_objects();
        Some(Self {
            name: plain(&format!("{}{}", call.server.as_ref()?, call.tool)),
            arguments: hex::encode(&Sha256::digest(arguments.to_string())[..12]),
        })
    }

    pub fn leave(
        self,
        folders: &Folders,
        session: Option<&str>,
        replaces: Option<u64>,
        awaits_result: bool,
    ) {
        let note = Note {
            key: self,
            time: Timestamp::now(),
            handoff: Handoff {
                session: session.map(stored_session),
                replaces,
            },
            awaits_result,
            is_claimed: false,
        };
        edit(folders, |notes| {
            notes.drain(..notes.len().saturating_sub(MAX_NOTES - 1));
            notes.push(note);
            Some(())
        });
    }

    /// For the hook after the call. Removes the note, and returns whether a proxy has claimed it.
    pub fn take_back(&self, folders: &Folders, session: Option<&str>) -> bool {
        let session = session.map(stored_session);
        let is_own = |note: &Note| note.key == *self && note.handoff.session == session;
        let taken = edit(folders, |notes| {
            Some(notes.remove(notes.iter().rposition(is_own)?))
        });
        taken.is_some_and(|note| note.is_claimed)
    }
}

/// For a proxy. Of equal calls the latest counts, since the user may have declined an earlier one.
pub(crate) fn claim(folders: &Folders, call: &ToolCall) -> Option<Handoff> {
    if fs::metadata(folders.state.join(FILE)).ok()?.len() == 0 {
        return None;
    }
    let key = Key::of(call)?;
    // The proxy may have another name for the server than the client has.
    let tool = plain(&call.tool);
    let is_meant = |note: &Note| {
        !note.is_claimed && note.key.arguments == key.arguments && note.key.name.ends_with(&tool)
    };
    edit(folders, |notes| {
        let at = notes.iter().rposition(is_meant)?;
        notes[at].is_claimed = true;
        let handoff = notes[at].handoff.clone();
        if !notes[at].awaits_result {
            notes.remove(at);
        }
        Some(handoff)
    })
}

fn edit<T>(folders: &Folders, change: impl FnOnce(&mut Vec<Note>) -> Option<T>) -> Option<T> {
    private::make_folder(&folders.state).ok()?;
    let mut options = File::options();
    options.read(true).write(true).create(true).mode(0o600);
    let mut file = options.open(folders.state.join(FILE)).ok()?;
    lock::take_within(&file, PATIENCE).ok()?.then_some(())?;
    let mut old = Vec::new();
    file.read_to_end(&mut old).ok()?;
    let mut notes: Vec<Note> = serde_json::from_slice(&old).unwrap_or_default();
    notes.retain(|note| Timestamp::now().duration_since(note.time) < KEPT_FOR);
    let result = change(&mut notes);
    let new = if notes.is_empty() {
        Vec::new()
    } else {
        serde_json::to_vec(&notes).ok()?
    };
    if new != old {
        file.write_all_at(&new, 0).ok()?;
        file.set_len(new.len() as u64).ok()?;
    }
    result
}

fn plain(name: &str) -> String {
    name.chars()
        .filter(char::is_ascii_alphanumeric)
        .take(400)
        .collect()
}
