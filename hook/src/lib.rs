//! `sysknife hook`: the guard's channel for the hooks of agent clients. A client's payload comes in, and its own kind
//! of answer goes out.
//!
//! Start at [`answer`], which reads the payload, sends it through the guard's pipeline and words the reply. [`run`] is
//! the program around it, which denies if anything fails or takes too long.

mod client;
mod edits;
mod output;
mod payload;
mod program;
mod salvage;
mod servers;
mod tools;

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use sysknife_base::{Refusal, Result};
use sysknife_guard::content::Direction;
use sysknife_guard::policy::{self, Policy};
use sysknife_guard::{
    Channel, Content, Delivered, Folders, Guard, Masking, Origin, Rejection, Scheduling, Site,
    Stopped, ToolCall, waiting,
};
use sysknife_protocol::Transaction;

pub use crate::client::Reply;
use crate::payload::{Moment, Payload};
pub use crate::program::{DENIED, run};

/// What `setup` tells a client to wait. Most clients let a call through when their hook runs out of time.
pub const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);
/// When the hook gives up by itself, and denies.
pub const DEADLINE: Duration = Duration::from_secs(20);
const MAX_PAYLOAD_BYTES: usize = 64 << 20;

/// One start of the hook, as the guard sees it.
struct Hook {
    origin: Origin,
    masking: Masking,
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

    fn masking(&self) -> Masking {
        self.masking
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
    let (moment, call, cwd) = payload.take_moment(&folders)?;
    let mut hook = Hook {
        origin: payload.origin(socket),
        masking: moment.masking(),
        announce,
    };
    let client = payload.client;
    let guard = || load_guard(&payload, folders, &cwd);
    let reply = match moment {
        Moment::Other(reply) => Some(reply),
        Moment::Before => match verdict(guard()?.admit(call, &mut hook))? {
            Ok(admitted) => {
                let reply = client.reply(admitted.disposition(), admitted.message());
                Some(client.with_notice(reply, admitted.notice()))
            }
            Err(rejection) => Some(client.reply(rejection.disposition, &rejection.message)),
        },
        Moment::Prompt(text) => {
            let prompt = Content {
                text: &text,
                direction: Direction::Prompt,
                reading: None,
            };
            match verdict(guard()?.deliver_reported(call, prompt, &hook))? {
                Ok(_) => None,
                Err(rejection) => Some(client.reject_prompt(&rejection.message)),
            }
        }
        Moment::After(output) => {
            let json = output.json();
            let guard = guard()?;
            guard.note_end_of(&call, hook.origin.session.as_deref());
            match verdict(guard.deliver_reported(call, Content::result(&json), &hook))? {
                Ok(Delivered::Unchanged) => {
                    advice_on_confinement(&json, &guard.folders).map(|advice| output.warn(&advice))
                }
                Ok(Delivered::Masked(masked)) => Some(output.mask(&masked)),
                Ok(Delivered::Warned(warning)) => Some(output.warn(&warning)),
                Ok(Delivered::Exposed { warning, notice }) => Some(output.alert(&warning, &notice)),
                Err(rejection) => Some(output.withhold(&rejection.message)),
            }
        }
    };
    Ok(reply.unwrap_or_else(|| payload.reply_to_other_event()))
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
    Ok(matches!(moment, Moment::Before).then_some((call, cwd)))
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

fn load_guard(payload: &Payload, folders: Folders, cwd: &str) -> Result<Guard> {
    // A command that is started outside the project is still under its policy.
    let project_file = policy::project_file(cwd).or_else(|| {
        payload
            .folders()
            .filter(|folder| folder != cwd)
            .find_map(|folder| policy::project_file(&folder))
    });
    let policy = Policy::load(&folders, project_file.as_deref())?;
    Ok(Guard::new(folders, policy, cwd))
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
