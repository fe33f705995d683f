//! A client's hooks for tools and prompts: its payload in, its own kind of answer out.

mod client;
mod output;
mod payload;
mod salvage;
mod servers;
mod tools;

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use sysknife_base::{Refusal, Result};
use sysknife_protocol::Transaction;

pub use self::client::Reply;
use self::payload::{Moment, Payload};
use crate::content::{Direction, Inspection, Masking, ScreenedResult, Source};
use crate::flow::CallTraits;
use crate::journal::{Event, Journal};
use crate::policy::{self, Policy};
use crate::{Door, Folders, Guard, ToolCall};

/// What `setup` tells a client to wait. Most clients let a call through when their hook runs out of time.
pub const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);
/// When the hook gives up by itself, and denies.
pub const DEADLINE: Duration = Duration::from_secs(20);
pub const MAX_PAYLOAD_BYTES: usize = 64 << 20;

/// Also returns a hold that nobody has heard of yet.
pub fn answer(
    input: &[u8],
    folders: Folders,
    socket: &Path,
) -> Result<(Reply, Option<Box<Transaction>>)> {
    let mut payload = Payload::parse(input)?;
    let (moment, call, cwd) = match payload.take_moment(&folders)? {
        (Moment::Other(reply), ..) => return Ok((reply, None)),
        taken => taken,
    };
    // A command that is started outside the project is still under its policy.
    let project_file = policy::project_file(&cwd).or_else(|| {
        payload
            .folders()
            .filter(|folder| *folder != cwd)
            .find_map(|folder| policy::project_file(&folder))
    });
    let policy = Policy::load(&folders, project_file.as_deref())?;
    let guard = Guard::new(folders, policy, &cwd);
    let client = payload.client;
    let can_ask = payload.can_ask();
    let delivery = payload.delivery();
    let session = payload.session();
    let door = Door {
        can_ask,
        delivery,
        session,
        ..Door::new(client.name(), socket)
    };
    let (reply, decision) = match moment {
        Moment::Prompt(text) => {
            let ScreenedResult { decision, .. } = receive(
                &guard,
                &call,
                &text,
                Direction::Prompt,
                Masking::Impossible,
                &door,
            )?;
            (
                client.reply_to_prompt(decision.outcome, &decision.message),
                decision,
            )
        }
        Moment::After(output) => {
            let masking = if output.can_be_replaced() {
                Masking::Possible
            } else {
                Masking::TooLate
            };
            let reception = receive(
                &guard,
                &call,
                &output.json(),
                Direction::Result,
                masking,
                &door,
            )?;
            (output.reply(&reception), reception.decision)
        }
        _ => guard.decide(&call, &door).map(|decision| {
            (
                Some(client.reply(decision.outcome, &decision.message)),
                decision,
            )
        })?,
    };
    Ok((
        reply.unwrap_or_else(|| payload.reply_to_other_event()),
        decision.news,
    ))
}

/// The answer when [`answer`] has failed, if the payload holds a result that can be replaced: an exit code would let
/// that through. `start` is what has been read of the payload. This opens no file, since one may be what hangs.
pub fn withhold(start: &[u8], rest: impl Read, cause: &Refusal) -> Option<Reply> {
    let output = Payload::of(salvage::fields(start, rest)?)
        .ok()?
        .take_output()?;
    output.can_be_replaced().then(|| output.withhold(cause))
}

/// The call that a payload asks about before it runs, and its folder. It is for `fuzz/`, which must start no dry-run.
#[doc(hidden)]
pub fn call_in(input: &[u8], folders: &Folders) -> Result<Option<(ToolCall, String)>> {
    let (moment, call, cwd) = Payload::parse(input)?.take_moment(folders)?;
    Ok(matches!(moment, Moment::Before).then_some((call, cwd)))
}

/// A prompt is text, and a result JSON.
fn receive(
    guard: &Guard,
    call: &ToolCall,
    content: &str,
    direction: Direction,
    masking: Masking,
    door: &Door,
) -> Result<ScreenedResult> {
    let settings = guard
        .policy
        .content
        .settings(call.server.as_deref(), &call.tool);
    let mut inspection = match direction {
        Direction::Prompt => Inspection::of_text(content, direction, &settings),
        _ => Inspection::of_json(content, direction, &settings),
    };
    let nature = CallTraits::of(call, &guard.judge(call), &Value::Null);
    inspection.consult(nature.privacy());
    let reception = guard.receive(
        &inspection,
        &Source {
            call,
            nature: &nature,
            direction,
        },
        masking,
        door,
    )?;
    Journal::open(&guard.folders)?.record(&Event::Inspected(reception.row.clone()))?;
    Ok(reception)
}
