//! From the server to the client.

use std::time::Instant;

use serde_json::value::RawValue;
use sysknife_catalogue::text::clipped;
use sysknife_guard::content::{Direction, Reading};
use sysknife_guard::journal::Ending;

use super::requests::details;
use super::{Flow, Kind, Readings, Session, Waiting, framed, own_answer};
use crate::gate::{Admitted, List, Passed};
use crate::tell;
use crate::wire::frame::{Frame, Outline};
use crate::wire::json;
use crate::wire::message::{self, INVALID_REQUEST, Id, Message};

const MOST_REMEMBERED: usize = 4096;
const MOST_FINISHED: usize = 64;

impl Session {
    /// `readings` answer the [`Session::questions`] about it.
    pub fn on_server(&mut self, frame: Frame, readings: &Readings) -> Flow {
        let mut flow = Flow::default();
        match frame {
            Frame::Oversized(outline) => {
                self.broken(&outline, Ending::Oversized, "sent a message larger than 64 MiB", &mut flow)
            }
            Frame::NotText(outline) => {
                self.broken(&outline, Ending::Malformed, "sent bytes that are not UTF-8", &mut flow)
            }
            Frame::Text(text) => {
                let (messages, mut onward) = (message::split(&text), Vec::new());
                let is_batch = messages[0].len() < text.len();
                for text in messages {
                    match Message::parse(text) {
                        Ok(message) => onward.extend(self.relay(&message, readings)),
                        Err(cause) => {
                            tell(&format!("the server printed what is no message: {}", clipped(text, 300)));
                            let why = format!("sent a message that cannot be read: {}", clipped(&cause, 200));
                            self.broken(&Outline::of(text.as_bytes()), Ending::Malformed, &why, &mut flow);
                        }
                    }
                }
                flow.to_client.extend(framed(is_batch, onward));
            }
        }
        flow
    }

    fn broken(&mut self, outline: &Outline, ending: Ending, why: &str, flow: &mut Flow) {
        match outline.id() {
            Some((id, true)) => flow.to_server.push(message::error(
                Some(&id),
                INVALID_REQUEST,
                &format!("sysknife: the server {why}"),
                None,
            )),
            Some((id, false)) => flow.to_client.extend(self.fail(&id, ending, why)),
            None => match (ending == Ending::Oversized).then(|| self.awaited()).as_deref() {
                Some([only]) => flow.to_client.extend(self.fail(only, ending, why)),
                _ => self.garbled_at = Some(Instant::now()),
            },
        }
    }

    fn relay(&mut self, message: &Message, readings: &Readings) -> Option<String> {
        match (message.method.as_deref(), &message.id) {
            (None, Some(id)) => return self.answer(id, message, readings.of(id)?),
            (Some("elicitation/create" | "sampling/createMessage"), Some(id)) if self.asked.len() < MOST_REMEMBERED => {
                self.asked.insert(id.clone());
            }
            (Some("notifications/cancelled"), _) => {
                message.param(&["requestId"]).and_then(Id::of).iter().for_each(|id| _ = self.asked.remove(id));
            }
            (Some("notifications/progress"), _) => {
                let request = message.progress_token().and_then(Id::of).and_then(|token| self.progress.get(&token));
                request.and_then(|id| self.waiting.get_mut(id)).into_iter().for_each(|it| it.heard_at = Instant::now());
            }
            _ => {}
        }
        let masked = message.params.or(message.error).and_then(|part| {
            let name = message.method.as_deref().unwrap_or("error");
            let mut gate = self.gate.borrow_mut();
            Some((part, gate.receive_masked(&self.client, name, Direction::Result, part.get(), &Reading::default())?))
        });
        Some(json::spliced(message.text, masked.into_iter().collect()))
    }

    /// An answer to no request is dropped: a client might take it for a list that nobody has filtered.
    pub(super) fn answer(&mut self, id: &Id, message: &Message, reading: &Reading) -> Option<String> {
        let id = self.request_of(id);
        let mut waiting = self.take(&id)?;
        let is_wanted = matches!(waiting.abandoned, None | Some(Ending::Cancelled));
        let edits = match message.result {
            Some(result) => self.edits(&waiting, result, reading),
            None => Ok(Vec::new()),
        };
        let (member, part) = message.result.map(|it| ("result", it)).or(message.error.map(|it| ("error", it)))?;
        let edited = match edits {
            Ok(edits) => (!edits.is_empty()).then(|| json::spliced(part.get(), edits)),
            Err(cause) => {
                let why = format!("gave an answer that cannot be checked: {cause}");
                return Some(self.failure(&id, &waiting, Ending::Malformed, &why)).filter(|_| is_wanted);
            }
        };
        let inspected = self.inspect(&mut waiting.kind, member, edited.as_deref().unwrap_or(part.get()), reading);
        let text = match &inspected {
            Ok(masked) => {
                json::spliced(message.text, masked.clone().or(edited).map(|it| (part, it)).into_iter().collect())
            }
            Err(stopped) => {
                let is_tools = matches!(waiting.kind, Kind::Tool(_));
                own_answer(&id, is_tools.then_some(waiting.is_modern), &stopped.message, details(stopped))
            }
        };
        match waiting.kind {
            Kind::Tool(call) | Kind::Fetch(call) => self.end(*call, message.result),
            // A task whose result is withheld will be asked for again.
            Kind::Poll(task) if inspected.is_ok() => self.follow(&task, message.result),
            _ => {}
        }
        is_wanted.then_some(text)
    }

    /// The JSON to send instead, if it changes.
    fn inspect(
        &mut self,
        kind: &mut Kind,
        member: &'static str,
        json: &str,
        reading: &Reading,
    ) -> Admitted<Option<String>> {
        let (mut gate, client) = (self.gate.borrow_mut(), &self.client);
        match kind {
            Kind::Tool(call) | Kind::Fetch(call) => gate.receive(client, call, member, json, reading, true),
            Kind::Poll(task) => match self.deferred.get_mut(task).or(self
                .finished
                .iter_mut()
                .find(|it| it.0 == *task)
                .map(|it| &mut it.1))
            {
                Some(call) => gate.receive(client, call, member, json, reading, false),
                None => Ok(gate.receive_masked(client, "tasks/get", Direction::Result, json, reading)),
            },
            // Each tool has been inspected under its own name.
            Kind::List(List::Tools) if member == "result" => Ok(None),
            Kind::Other(method) => Ok(gate.receive_masked(client, method, Direction::Description, json, reading)),
            Kind::List(_) | Kind::Lasting => {
                Ok(gate.receive_masked(client, "list", Direction::Description, json, reading))
            }
        }
    }

    fn edits<'a>(
        &self,
        waiting: &Waiting,
        result: &'a RawValue,
        reading: &Reading,
    ) -> Result<Vec<(&'a RawValue, String)>, String> {
        let mut gate = self.gate.borrow_mut();
        if let Kind::List(list) = waiting.kind {
            return gate.filter(&self.client, list, result, reading);
        }
        let (Some(task), Some(listing)) = (&gate.task, waiting.call().and_then(|it| it.listing.as_ref())) else {
            return Ok(Vec::new());
        };
        if task_id(result).is_some() {
            return Err("a listing that comes later, as a task's result, is not filtered".into());
        }
        Ok(task
            .filtered(listing, &json::strict(result.get())?)
            .map(|it| (result, it.to_string()))
            .into_iter()
            .collect())
    }

    fn end(&mut self, call: Passed, result: Option<&RawValue>) {
        let names = ["isError", "resultType", "requestState", "task", "taskId"];
        let [is_error, kind, state, task, id] =
            result.and_then(|it| json::members(it.get(), names).ok()).unwrap_or_default();
        let task = task.or(id).and(result).and_then(task_id).filter(|_| self.deferred.len() < MOST_REMEMBERED);
        let ending = match () {
            () if result.is_none() || is_error.is_some_and(|it| it.get() == "true") => Ending::Failed,
            () if kind.is_some_and(|it| it.get() == r#""input_required""#) => Ending::InputRequired,
            () if task.is_some() => Ending::Deferred,
            () => Ending::Completed,
        };
        let mut gate = self.gate.borrow_mut();
        gate.end(&call, ending);
        match (ending, task) {
            (Ending::InputRequired, _) => gate.await_input(&call, state),
            (Ending::Deferred, Some(task)) => drop(self.deferred.insert(task, call)),
            _ => {}
        }
    }

    fn follow(&mut self, task: &str, result: Option<&RawValue>) {
        let Some(result) = result else { return };
        let ending = match json::at(result, &["status"]).and_then(json::text).as_deref() {
            _ if [&["isError"][..], &["result", "isError"]]
                .iter()
                .any(|it| json::at(result, it).is_some_and(|it| it.get() == "true")) =>
            {
                Ending::Failed
            }
            None | Some("completed") => Ending::Completed,
            Some("failed") => Ending::Failed,
            Some("cancelled") => Ending::Cancelled,
            Some(_) => return,
        };
        let Some(call) = self.deferred.remove(task) else { return };
        self.gate.borrow_mut().end(&call, ending);
        self.finished.truncate(MOST_FINISHED - 1);
        self.finished.push_front((task.into(), call));
    }
}

fn task_id(result: &RawValue) -> Option<String> {
    json::at(result, &["task", "taskId"]).or_else(|| json::at(result, &["taskId"])).and_then(json::text)
}
