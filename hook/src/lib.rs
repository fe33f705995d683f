//! `sysknife hook`: the guard's channel for the hooks of agent clients. A client's payload comes in, and its own kind
//! of answer goes out.
//!
//! Start at [`answer`], which reads the payload, sends it through the guard's pipeline and words the reply. [`run`] is
//! the program around it, which denies if anything fails or takes too long.

mod client;
mod cline;
mod edits;
mod output;
mod payload;
mod plans;
mod powershell;
mod program;
mod salvage;
mod search;
mod servers;
mod tools;
mod unlisted;

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use sysknife_base::{Refusal, Result};
use sysknife_guard::content::Direction;
use sysknife_guard::handoffs::Key;
use sysknife_guard::journal::Disposition;
use sysknife_guard::policy::{self, Policy};
use sysknife_guard::{
    Channel, Content, Delivered, Folders, Guard, Masking, Origin, Rejection, Scheduling, Site,
    Stopped, ToolCall, waiting,
};
use sysknife_protocol::Transaction;

use crate::client::Client;
pub use crate::client::Reply;
use crate::output::Output;
use crate::payload::{Moment, Payload, Upcoming};
pub use crate::program::{DENIED, run};

/// What `setup` tells a client to wait. Most clients let a call through when their hook runs out of time.
pub const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);
/// When the hook gives up by itself, and denies.
pub const DEADLINE: Duration = Duration::from_secs(20);
const MAX_PAYLOAD_BYTES: usize = 64 << 20;
/// Of masked text that has to go into a denial's reason.
const MAX_QUOTED_BYTES: usize = 64 << 10;
const IN_PLACE_OF_A_FILE: &str = "This file holds a secret or personal data, so sysknife gives you its text with that \
    masked. Ask the user to make any change to it.";
const IN_PLACE_OF_A_SEARCH: &str = "This search would show a secret or personal data, so sysknife has run it for you, \
    ignoring case, and gives you the lines with that masked.";
/// The name of sysknife's own MCP server. A person approves its plans, so they are not scored as commands.
const OWN_SERVER: &str = "sysknife";

/// One start of the hook, as the guard sees it.
struct Hook {
    client: Client,
    origin: Origin,
    masking: Masking,
    /// For an MCP call.
    key: Option<Key>,
    was_also_proxied: bool,
    announce: fn(&Transaction),
}

impl Channel for Hook {
    fn origin(&self) -> Origin {
        self.origin.clone()
    }

    fn scheduling(&self) -> Scheduling {
        Scheduling::Blocking
    }

    fn announce(&self, hold: &Transaction) {
        (self.announce)(hold);
    }

    fn site(&self, call: &ToolCall) -> Site {
        if call.server.is_some() || tools::uses_open_terminal(&call.tool) {
            Site::Unknown
        } else {
            Site::Here
        }
    }

    fn sees_input(&self) -> bool {
        self.client.shows_typed_input()
    }

    fn masking(&self) -> Masking {
        self.masking
    }

    fn was_also_proxied(&self) -> bool {
        self.was_also_proxied
    }
}

/// The reply to one payload. `socket` is the daemon's, and `announce` tells the user of a new hold. An error means
/// that there is no verdict, so nothing may go on.
pub fn answer(
    input: &[u8],
    folders: Folders,
    socket: &Path,
    announce: fn(&Transaction),
) -> Result<Reply> {
    let mut payload = Payload::parse(input)?;
    let (moment, mut call, cwd) = payload.take_moment(&folders)?;
    let client = payload.client;
    let mut hook = Hook {
        client,
        origin: payload.origin(socket),
        masking: moment.masking(),
        key: Key::of(&call),
        was_also_proxied: false,
        announce,
    };
    let mut load_guard = || load_guard(&payload, folders.clone(), &cwd, &mut call);
    let reply = match moment {
        Moment::Other(reply) => Some(reply),
        Moment::Before => Some(admit(&load_guard()?, call, None, &mut hook)?),
        Moment::BeforeShowing(text) => Some(admit(&load_guard()?, call, Some(text), &mut hook)?),
        Moment::Prompt(text) => screen_prompt(&load_guard()?, call, &text, &hook)?,
        Moment::After(output) => screen_result(&load_guard()?, call, &output, &mut hook)?,
        Moment::BeforeRelay => {
            if let Some(key) = hook
                .key
                .filter(|_| call.server.as_deref() != Some(OWN_SERVER))
            {
                key.leave(&folders, hook.origin.session.as_deref(), None, false);
            }
            Some(client.reply(Disposition::Passed, ""))
        }
        Moment::AfterRelay(output) => {
            plans::note(&folders, &hook.origin, &call, &output);
            None
        }
    };
    Ok(reply.unwrap_or_else(|| payload.reply_to_other_event()))
}

/// None if the prompt may go on.
fn screen_prompt(guard: &Guard, call: ToolCall, text: &str, hook: &Hook) -> Result<Option<Reply>> {
    let prompt = Content {
        text,
        direction: Direction::Prompt,
        reading: None,
    };
    let rejection = verdict(guard.deliver_reported(call, prompt, hook))?.err();
    Ok(rejection.map(|rejection| hook.client.reject_prompt(&rejection.message)))
}

/// None if the result may go on as it is.
fn screen_result(
    guard: &Guard,
    call: ToolCall,
    output: &Output,
    hook: &mut Hook,
) -> Result<Option<Reply>> {
    let session = hook.origin.session.as_deref();
    plans::note(&guard.folders, &hook.origin, &call, output);
    if let Some(key) = &hook.key {
        hook.was_also_proxied = key.take_back(&guard.folders, session);
    }
    guard.note_end_of(&call, session);
    let json = output.json();
    Ok(
        match verdict(guard.deliver_reported(call, Content::result(&json), hook))? {
            Ok(Delivered::Unchanged) => {
                advice_on_confinement(&json, &guard.folders).map(|advice| output.warn(&advice))
            }
            Ok(Delivered::Masked(masked)) => Some(output.mask(&masked)),
            Ok(Delivered::Warned(warning)) => Some(output.warn(&warning)),
            Ok(Delivered::Exposed { warning, notice }) => Some(output.alert(&warning, &notice)),
            Err(rejection) => Some(output.withhold(&rejection.message)),
        },
    )
}

/// The reply before a call. `upcoming` is what the call would show, if no hook can change that afterwards.
fn admit(
    guard: &Guard,
    call: ToolCall,
    upcoming: Option<Upcoming>,
    hook: &mut Hook,
) -> Result<Reply> {
    let client = hook.client;
    // A search that cannot be checked fails here, before a row could say that it has passed.
    let shown = match upcoming {
        Some(Upcoming::File(text)) => Some((text, IN_PLACE_OF_A_FILE)),
        Some(Upcoming::Search(search)) => Some((search.lines(guard)?, IN_PLACE_OF_A_SEARCH)),
        None => None,
    };
    let admitted = match verdict(guard.admit(call, hook))? {
        Ok(admitted) => admitted,
        Err(rejection) => return Ok(client.reply(rejection.disposition, &rejection.message)),
    };
    // A proxy that the hook does not know of may get the call next.
    if let Some(key) = hook.key.take() {
        let session = hook.origin.session.as_deref();
        key.leave(&guard.folders, session, admitted.plain_row(), true);
    }
    if let Some((text, explanation)) = shown {
        let json = serde_json::Value::from(text).to_string();
        match verdict(guard.deliver(&admitted, Content::result(&json), hook))? {
            Ok(Delivered::Masked(masked)) => {
                return Ok(client.reply(Disposition::Denied, &quoted(explanation, &masked)));
            }
            Ok(_) => {}
            Err(rejection) => return Ok(client.reply(rejection.disposition, &rejection.message)),
        }
    }
    let reply = client.reply(admitted.disposition(), admitted.message());
    Ok(client.with_notice(reply, admitted.notice()))
}

/// Cursor cannot be given other text for a file or a search, but it tells the agent the reason of a denial.
fn quoted(explanation: &str, masked_json: &str) -> String {
    let masked: String = serde_json::from_str(masked_json).expect("masking keeps a string one");
    let shown = sysknife_base::text::prefix(&masked, MAX_QUOTED_BYTES);
    let extent = if shown.len() < masked.len() {
        " Only the start fits here."
    } else {
        ""
    };
    format!("{explanation}{extent}\n\n{shown}")
}

/// The answer when [`answer`] has failed, if the payload holds a result that can be replaced: an exit code would let
/// that through. `start` is what has been read of the payload. This opens no file, since one may be what hangs.
pub fn withhold(start: &[u8], rest: impl Read, cause: &Refusal) -> Option<Reply> {
    let output = Payload::of(salvage::fields(start, rest)?)
        .ok()?
        .take_output()?;
    if !output.can_be_replaced() {
        return None;
    }
    Some(output.withhold(&format!(
        "sysknife could not inspect this result, so it is withheld, though the call ran: {}\nhint: {}",
        sysknife_base::text::visible(&cause.error),
        cause.hint
    )))
}

/// The call that a payload asks about before it runs, and its folder. It is for `fuzz/`, which must start no dry-run.
#[doc(hidden)]
pub fn call_in(input: &[u8], folders: &Folders) -> Result<Option<(ToolCall, String)>> {
    let (moment, call, cwd) = Payload::parse(input)?.take_moment(folders)?;
    Ok(matches!(moment, Moment::Before | Moment::BeforeShowing(_)).then_some((call, cwd)))
}

/// The kernel gives a confined command only an error number, so the agent is told what may be behind it.
fn advice_on_confinement(result: &str, folders: &Folders) -> Option<String> {
    let project = folders.confined_to.as_deref()?;
    let has_any = |phrases: &[&str]| phrases.iter().any(|phrase| result.contains(phrase));
    let names_the_home = result.replace(project, "").contains(&folders.home);
    let was_refused = has_any(&[
        "Read-only file system",
        "EROFS",
        "Device or resource busy",
        "no new privileges",
    ]) || names_the_home
        && has_any(&["No such file", "ENOENT", "does not exist"]);
    was_refused.then(|| {
        format!(
            "sysknife confines this session to {project}. The user's other files are absent, and the system, git's hooks and \
             the clients' settings are read-only. If you need a path, ask the user to start you with \
             `sysknife run --allow-read PATH` or `--allow-write PATH`. For a change as root, use sysknife's tool `plan`."
        )
    })
}

/// Also completes the call of an unlisted tool, whose arguments the policy may describe.
fn load_guard(
    payload: &Payload,
    folders: Folders,
    cwd: &str,
    call: &mut ToolCall,
) -> Result<Guard> {
    let start = payload.first_folder(&folders)?;
    let policy_in = |folder: &str| {
        Policy::of_conversation(&folders, &start, policy::project_file(folder).as_deref())
    };
    let mut policy = policy_in(cwd)?;
    let is_unlisted = match &call.server {
        Some(server) => server != OWN_SERVER,
        None => tools::is_unlisted(&call.tool),
    };
    if !is_unlisted {
        return Ok(Guard::new(folders, policy, cwd));
    }
    let folder = unlisted::complete(call, &policy.tools, cwd, &folders.home)?;
    if folder != cwd {
        policy = policy_in(&folder)?;
    }
    Ok(Guard::new(folders, policy, &folder))
}

/// Runs the pipeline. The outer error is a failure to decide, and the inner one a decision against.
fn verdict<T>(
    pipeline: impl Future<Output = Result<T, Stopped>>,
) -> Result<Result<T, Box<Rejection>>> {
    match waiting::finish(pipeline) {
        Ok(passed) => Ok(Ok(passed)),
        Err(Stopped::Rejected(rejection)) => Ok(Err(rejection)),
        Err(Stopped::FlowHistory(cause) | Stopped::Journal(cause)) => Err(cause),
    }
}
