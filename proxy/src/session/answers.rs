//! From the server to the client.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use serde_json::value::RawValue;
use sysknife_base::text::clipped;
use sysknife_guard::content::{Direction, Reading};
use sysknife_guard::journal::Ending;

use super::requests::details;
use super::reserved::Reservation;
use super::{Kind, Outgoing, Readings, Session, Waiting, framed, own_answer};
use crate::gate::{Gate, List, OrRejected, Passed};
use crate::tell;
use crate::wire::frame::{Frame, Outline, Outlined};
use crate::wire::json;
use crate::wire::message::{self, INVALID_REQUEST, Id, Message};

const MAX_REMEMBERED: usize = 4096;
const MAX_FINISHED: usize = 64;

/// `readings` answer the [`Session::questions`] about the frame.
pub async fn on_server(session: &RefCell<Session>, frame: Frame, readings: &Readings) -> Outgoing {
    let mut outgoing = Outgoing::default();
    let text = match frame {
        Frame::Text(text) => text,
        Frame::Oversized(outline) => {
            session.borrow_mut().broken(
                &outline,
                Ending::Oversized,
                "sent a message larger than 64 MiB",
                &mut outgoing,
            );
            return outgoing;
        }
        Frame::NotText(outline) => {
            session.borrow_mut().broken(
                &outline,
                Ending::Malformed,
                "sent bytes that are not UTF-8",
                &mut outgoing,
            );
            return outgoing;
        }
    };
    let messages = message::split(&text);
    let is_batch = messages[0].len() < text.len();
    let mut onward = Vec::new();
    // A request counts as unanswered until the whole frame can be sent.
    let mut reservations = Vec::new();
    for text in messages {
        match Message::parse(text) {
            Ok(message) => {
                onward.extend(relay(session, &message, readings, &mut reservations).await)
            }
            Err(cause) => {
                tell(&format!(
                    "the server printed what is no message: {}",
                    clipped(text, 300)
                ));
                let why = format!(
                    "sent a message that cannot be read: {}",
                    clipped(&cause, 200)
                );
                session.borrow_mut().broken(
                    &Outline::of(text.as_bytes()),
                    Ending::Malformed,
                    &why,
                    &mut outgoing,
                );
            }
        }
    }
    let gate = Rc::clone(&session.borrow().gate);
    gate.journal.caught_up().await;
    outgoing.to_client.extend(framed(is_batch, onward));
    outgoing
}

/// The message as the client gets it. An answer to no request is dropped: a client might take it for a list that nobody
/// has filtered.
async fn relay(
    session: &RefCell<Session>,
    message: &Message<'_>,
    readings: &Readings,
    reservations: &mut Vec<Reservation>,
) -> Option<String> {
    if let (None, Some(id)) = (&message.method, &message.id) {
        let reading = readings.of(id)?;
        let id = session.borrow().request_of(id);
        let waiting = session.borrow_mut().take(&id)?;
        reservations.push(session.borrow().reserved.reserve(id.clone()));
        return answer(session, &id, waiting, message, reading).await;
    }
    session.borrow_mut().take_note_of(message);
    let Some(part) = message.params.or(message.error) else {
        return Some(message.text.into());
    };
    let gate = Rc::clone(&session.borrow().gate);
    let client = session.borrow().client.clone();
    let name = message.method.as_deref().unwrap_or("error");
    let masked = gate
        .mask(
            &client,
            name,
            Direction::Result,
            part.get(),
            &Reading::default(),
        )
        .await;
    Some(replaced(message, part, masked))
}

/// The answer to the request `id` as the client gets it, unless the client has had another in its place.
pub(super) async fn answer(
    session: &RefCell<Session>,
    id: &Id,
    waiting: Waiting,
    message: &Message<'_>,
    reading: &Reading,
) -> Option<String> {
    let gate = Rc::clone(&session.borrow().gate);
    let client = session.borrow().client.clone();
    let is_wanted = matches!(waiting.abandoned, None | Some(Ending::Cancelled));
    let (member, part) = match message.result {
        Some(result) => ("result", result),
        None => ("error", message.error?),
    };
    let edits = match message.result {
        Some(result) => edits(&gate, &client, &waiting, result, reading).await,
        None => Ok(Vec::new()),
    };
    let edited = match edits {
        Ok(edits) => (!edits.is_empty()).then(|| json::spliced(part.get(), edits)),
        Err(cause) => {
            let why = format!("gave an answer that cannot be checked: {cause}");
            let failure = session
                .borrow()
                .failure(id, &waiting, Ending::Malformed, &why);
            return is_wanted.then_some(failure);
        }
    };
    let json = edited.as_deref().unwrap_or(part.get());
    let inspected = inspect(session, &client, &waiting.kind, member, json, reading).await;
    let error_form = waiting.error_form();
    match waiting.kind {
        Kind::Tool(call) | Kind::Fetch(call) => session.borrow_mut().end(call, message.result),
        // A task whose result is withheld will be asked for again.
        Kind::Poll(task) if inspected.is_ok() => session.borrow_mut().follow(&task, message.result),
        _ => {}
    }
    let text = match inspected {
        Ok(masked) => replaced(message, part, masked.or(edited)),
        Err(rejection) => own_answer(id, error_form, &rejection.message, details(&rejection)),
    };
    is_wanted.then_some(text)
}

/// The JSON to send instead, if it changes.
async fn inspect(
    session: &RefCell<Session>,
    client: &str,
    kind: &Kind,
    member: &'static str,
    json: &str,
    reading: &Reading,
) -> OrRejected<Option<String>> {
    let gate = Rc::clone(&session.borrow().gate);
    let (name, direction) = match kind {
        Kind::Tool(call) | Kind::Fetch(call) => {
            return gate.deliver(call, member, json, reading, true).await;
        }
        Kind::Poll(task) => {
            let call = session.borrow().call_of_task(task).cloned();
            if let Some(call) = call {
                return gate.deliver(&call, member, json, reading, false).await;
            }
            ("tasks/get", Direction::Result)
        }
        // Each tool has been inspected under its own name.
        Kind::List(List::Tools) if member == "result" => return Ok(None),
        Kind::Other(method) => (method.as_str(), Direction::Description),
        Kind::List(_) | Kind::Lasting => ("list", Direction::Description),
    };
    Ok(gate.mask(client, name, direction, json, reading).await)
}

async fn edits<'a>(
    gate: &Gate,
    client: &str,
    waiting: &Waiting,
    result: &'a RawValue,
    reading: &Reading,
) -> Result<Vec<(&'a RawValue, String)>, String> {
    if let Kind::List(list) = waiting.kind {
        return gate.filter(client, list, result, reading).await;
    }
    let (Some(task), Some(listing)) = (
        &gate.task,
        waiting.call().and_then(|call| call.listing.as_ref()),
    ) else {
        return Ok(Vec::new());
    };
    if task_id(result).is_some() {
        return Err("a listing that comes later, as a task's result, is not filtered".into());
    }
    match task.filtered(listing, &json::strict(result.get())?) {
        Some(filtered) => Ok(vec![(result, filtered.to_string())]),
        None => Ok(Vec::new()),
    }
}

/// `message`, with `new` in place of `part` if there is one.
fn replaced(message: &Message, part: &RawValue, new: Option<String>) -> String {
    match new {
        Some(new) => json::spliced(message.text, vec![(part, new)]),
        None => message.text.into(),
    }
}

impl Session {
    fn broken(&mut self, outline: &Outline, ending: Ending, why: &str, outgoing: &mut Outgoing) {
        match outline.id() {
            Some(Outlined::Request(id)) => outgoing.to_server.push(message::error(
                Some(&id),
                INVALID_REQUEST,
                &format!("sysknife: the server {why}"),
                None,
            )),
            Some(Outlined::Answer(id)) => outgoing.to_client.extend(self.fail(&id, ending, why)),
            None => {
                if ending == Ending::Oversized
                    && let [only] = &self.awaited()[..]
                {
                    outgoing.to_client.extend(self.fail(only, ending, why));
                } else {
                    self.garbled_at = Some(Instant::now());
                }
            }
        }
    }

    /// Of a request or a notice of the server's own.
    fn take_note_of(&mut self, message: &Message) {
        match (message.method.as_deref(), &message.id) {
            (Some("elicitation/create" | "sampling/createMessage"), Some(id))
                if self.asked.len() < MAX_REMEMBERED =>
            {
                self.asked.insert(id.clone());
            }
            (Some("notifications/cancelled"), _) => {
                if let Some(id) = message.param(&["requestId"]).and_then(Id::of) {
                    self.asked.remove(&id);
                }
            }
            (Some("notifications/progress"), _) => {
                if let Some(token) = message.progress_token().and_then(Id::of)
                    && let Some(id) = self.progress.get(&token)
                    && let Some(waiting) = self.waiting.get_mut(id)
                {
                    waiting.heard_at = Instant::now();
                }
            }
            _ => {}
        }
    }

    fn end(&mut self, call: Rc<Passed>, result: Option<&RawValue>) {
        let names = ["isError", "resultType", "requestState", "task", "taskId"];
        let [is_error, kind, state, task, id] = result
            .and_then(|result| json::members(result.get(), names).ok())
            .unwrap_or_default();
        let can_follow = task.or(id).is_some() && self.deferred.len() < MAX_REMEMBERED;
        let task = if can_follow {
            result.and_then(task_id)
        } else {
            None
        };
        let ending = if result.is_none() || is_error.is_some_and(|flag| flag.get() == "true") {
            Ending::Failed
        } else if kind.is_some_and(|kind| kind.get() == r#""input_required""#) {
            Ending::InputRequired
        } else if task.is_some() {
            Ending::Deferred
        } else {
            Ending::Completed
        };
        self.gate.end(&call, ending);
        match (ending, task) {
            (Ending::InputRequired, _) => self.gate.await_input(&call, state),
            (Ending::Deferred, Some(task)) => drop(self.deferred.insert(task, call)),
            _ => {}
        }
    }

    fn follow(&mut self, task: &str, result: Option<&RawValue>) {
        let Some(result) = result else { return };
        let is_true =
            |path: &[&str]| json::at(result, path).is_some_and(|flag| flag.get() == "true");
        let status = json::at(result, &["status"]).and_then(json::text);
        let ending = match status.as_deref() {
            _ if is_true(&["isError"]) || is_true(&["result", "isError"]) => Ending::Failed,
            None | Some("completed") => Ending::Completed,
            Some("failed") => Ending::Failed,
            Some("cancelled") => Ending::Cancelled,
            Some(_) => return,
        };
        let Some(call) = self.deferred.remove(task) else {
            return;
        };
        self.gate.end(&call, ending);
        self.finished.truncate(MAX_FINISHED - 1);
        self.finished.push_front((task.into(), call));
    }
}

fn task_id(result: &RawValue) -> Option<String> {
    json::at(result, &["task", "taskId"])
        .or_else(|| json::at(result, &["taskId"]))
        .and_then(json::text)
}
