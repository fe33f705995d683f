//! From the client to the server.

use std::time::Instant;

use serde_json::value::RawValue;
use serde_json::{Value, json};
use sysknife_catalogue::text::clipped;
use sysknife_guard::Judgement;

use super::{Flow, Kind, Session, Waiting, framed, own_answer};
use crate::gate::{Admitted, Answer, List, Request, Stopped, unreadable};
use crate::task;
use crate::wire::frame::{Frame, Outline};
use crate::wire::json;
use crate::wire::message::{self, INVALID_REQUEST, Id, Message, PARSE_ERROR};

const MOST_WAITING: usize = 65_536;
const MOST_IN_A_BATCH: usize = 1024;
/// A task lets these through as they are: none reaches a tool, a resource or a prompt.
const HARMLESS: [&str; 5] = ["initialize", "ping", "server/discover", "logging/setLevel", "resources/unsubscribe"];

enum Route {
    /// With the message's new text, if it has to change.
    Onward(Option<String>),
    /// The answer that the server gave before.
    Back(Option<String>),
}

impl Session {
    pub fn on_client(&mut self, frame: Frame) -> Flow {
        let mut flow = Flow::default();
        let text = match frame {
            Frame::Text(text) => text,
            Frame::Oversized(outline) => {
                return self.unreadable_frame(&outline, INVALID_REQUEST, "it is larger than 64 MiB");
            }
            Frame::NotText(outline) => return self.unreadable_frame(&outline, PARSE_ERROR, "it is not UTF-8"),
        };
        let (messages, mut onward, mut back) = (message::split(&text), Vec::new(), Vec::new());
        let is_batch = messages[0].len() < text.len();
        if messages.len() > MOST_IN_A_BATCH {
            return self.unreadable_frame(&Outline::default(), INVALID_REQUEST, "a batch may hold 1,024 messages");
        }
        for text in messages {
            match Message::parse(text) {
                Ok(message) => match self.pass(&message, &mut flow) {
                    Ok(Route::Onward(changed)) => onward.push(changed.unwrap_or_else(|| text.into())),
                    Ok(Route::Back(answer)) => back.extend(answer),
                    Err(stopped) => back.extend(refusal(&message, &stopped)),
                },
                Err(cause) => {
                    let code =
                        if serde_json::from_str::<&RawValue>(text).is_ok() { INVALID_REQUEST } else { PARSE_ERROR };
                    let mut refused = self.unreadable_frame(&Outline::of(text.as_bytes()), code, &cause);
                    back.append(&mut refused.to_client);
                    onward.append(&mut refused.to_server);
                }
            }
        }
        flow.to_server.extend(framed(is_batch, onward));
        flow.to_client.extend(framed(is_batch, back));
        flow
    }

    /// Whoever waits for it gets an error: the client for a request, and the server for an answer.
    fn unreadable_frame(&mut self, outline: &Outline, code: i32, cause: &str) -> Flow {
        let stopped = self.refuse("(message)", &unreadable("the message", cause));
        let error = |id| vec![message::error(id, code, &stopped.message, Some(details(&stopped)))];
        match &outline.id() {
            Some((id, false)) if self.asked.remove(id) => Flow { to_server: error(Some(id)), ..Flow::default() },
            Some((id, true)) if !self.waiting.contains_key(id) => {
                Flow { to_client: error(Some(id)), ..Flow::default() }
            }
            _ => Flow { to_client: error(None), ..Flow::default() },
        }
    }

    fn refuse(&self, name: &str, judgement: &Judgement) -> Box<Stopped> {
        self.gate.borrow_mut().refuse(&self.client, name, judgement)
    }

    fn pass(&mut self, message: &Message, flow: &mut Flow) -> Admitted<Route> {
        let Some(method) = message.method.as_deref() else {
            message.id.iter().for_each(|id| _ = self.asked.remove(id));
            message.result.into_iter().for_each(|it| self.learn_roots(it));
            return Ok(Route::Onward(None));
        };
        let client = message.param(&["clientInfo", "name"]).filter(|_| method == "initialize");
        let version = message.version();
        let client = client
            .or_else(|| version.as_ref().and(message.param(&["_meta", "io.modelcontextprotocol/clientInfo", "name"])));
        client.and_then(json::text).into_iter().for_each(|it| self.client = clipped(&it, 60));
        self.has_handshake |= method == "initialize";

        let Some(id) = &message.id else { return self.notice(method, message).map(|()| Route::Onward(None)) };
        if self.waiting.len() >= MOST_WAITING {
            self.waiting.retain(|_, it| it.abandoned.is_none());
        }
        if self.waiting.len() >= MOST_WAITING {
            return Err(self.refuse(method, &unreadable(method, "65,536 requests are unanswered")));
        }
        if self.waiting.contains_key(id) {
            return Err(self.refuse(method, &unreadable(method, "an unanswered request has the same id")));
        }
        let (mut kind, changed) = match method {
            "tools/call" | "resources/read" | "prompts/get" => self.call(method, message, version.is_some())?,
            _ => (self.other_request(method, message)?, None),
        };
        let earlier = if let Kind::Tool(call) | Kind::Fetch(call) = &mut kind { call.answer.take() } else { None };
        let token = message.progress_token().and_then(Id::of);
        self.progress.extend(token.clone().map(|it| (it, id.clone())));
        flow.awaited.extend(earlier.is_none().then(|| (id.clone(), token.clone())));
        let waiting = Waiting {
            kind,
            is_modern: version.is_some(),
            token,
            heard_at: Instant::now(),
            is_answered: false,
            abandoned: None,
        };
        self.waiting.insert(id.clone(), waiting);
        let Some(Answer { member, json, reading }) = earlier else { return Ok(Route::Onward(changed)) };
        let answer = format!(r#"{{"jsonrpc":"2.0","id":{},"{member}":{json}}}"#, id.0);
        Ok(Route::Back(self.answer(id, &Message::parse(&answer).expect("it was read before"), &reading)))
    }

    fn notice(&mut self, method: &str, message: &Message) -> Admitted<()> {
        if method == "notifications/cancelled" {
            message.param(&["requestId"]).and_then(Id::of).iter().for_each(|id| self.cancel(id));
        }
        // A server may run a call that has no id, though nobody would hear of it.
        let is_request = is_judged(method) || List::of(&json::folded(method)).is_some();
        match method.starts_with("notifications/") || !is_request && self.gate.borrow().task.is_none() {
            true => Ok(()),
            false => Err(self.refuse(method, &unreadable(method, "a request needs an id"))),
        }
    }

    fn call(&mut self, method: &str, message: &Message, is_modern: bool) -> Admitted<(Kind, Option<String>)> {
        let read = || {
            let params = message.params.ok_or("it has no params")?.get();
            let [name, uri, raw, state, inputs] =
                json::members(params, ["name", "uri", "arguments", "requestState", "inputResponses"])?;
            let name = if method == "resources/read" { uri } else { name };
            let name = name.and_then(json::text).filter(|it| !it.contains('\0')).ok_or("it names nothing")?;
            let arguments = raw.map_or(Ok(Value::Null), |it| json::strict(it.get()))?;
            if !arguments.is_object() && !arguments.is_null() {
                return Err("its arguments are no object".to_string());
            }
            Ok((name, raw, arguments, state.and_then(json::text).unwrap_or_default(), inputs))
        };
        let (name, raw, arguments, state, inputs) =
            read().map_err(|cause| self.refuse(method, &unreadable(method, &cause)))?;
        let inputs =
            inputs.and_then(|it| serde_json::from_str::<std::collections::BTreeMap<String, &RawValue>>(it.get()).ok());
        inputs.into_iter().flatten().for_each(|(_, it)| self.learn_roots(it));

        let (client, state, is_tool) = (&*self.client, is_modern.then_some(&*state), method == "tools/call");
        let request = match is_tool {
            true => Request { client, name: &name, subject: None, arguments, written: raw.map(RawValue::get), state },
            false => Request {
                client,
                name: method,
                subject: Some(&name),
                arguments: json!({"of": name, "with": arguments}),
                written: None,
                state,
            },
        };
        let (mut passed, scoped) = self.gate.borrow_mut().admit(request)?;
        let changed = match raw.filter(|_| !scoped.rewritten.is_empty()).map(|it| scoped.edits(it)) {
            Some(None) => return Err(self.refuse(&name, &unreadable(&name, "an argument's name is not whole text"))),
            edits => edits
                .flatten()
                .or(raw.zip(passed.masked.take()).map(|it| vec![it]))
                .map(|it| json::spliced(message.text, it)),
        };
        Ok((if is_tool { Kind::Tool(passed.into()) } else { Kind::Fetch(passed.into()) }, changed))
    }

    fn other_request(&self, method: &str, message: &Message) -> Admitted<Kind> {
        if is_judged(method) || List::of(&json::folded(method)) != List::of(method) {
            return Err(self.refuse(method, &unreadable(method, "its method is in the wrong letter case")));
        }
        let text = |path: &[&str]| message.param(path).and_then(json::text).unwrap_or_default();
        let is_within = self.gate.borrow().task.as_ref().is_none_or(|task| match method {
            "resources/subscribe" => task.lists_resource(&text(&["uri"])),
            "completion/complete" => {
                text(&["ref", "type"]) == "ref/prompt" && task.lists_prompt(&text(&["ref", "name"]))
            }
            "subscriptions/listen" => message.params.and_then(|it| json::strict(it.get()).ok()).is_some_and(|params| {
                let uris = params["notifications"]["resourceSubscriptions"].as_array();
                uris.into_iter().flatten().all(|it| it.as_str().is_some_and(|it| task.lists_resource(it)))
            }),
            _ => HARMLESS.contains(&method) || List::of(method).is_some() || method.starts_with("tasks/"),
        });
        if !is_within {
            return Err(
                self.refuse(method, &task::refusal("task.method", method, "the task does not allow this request"))
            );
        }
        Ok(match (method, List::of(method)) {
            (_, Some(list)) if list == List::Tools || self.gate.borrow().task.is_some() => Kind::List(list),
            ("tasks/get" | "tasks/result" | "tasks/cancel", _) => Kind::Poll(text(&["taskId"])),
            ("subscriptions/listen", _) => Kind::Lasting,
            _ => Kind::Other(clipped(method, 60)),
        })
    }

    fn learn_roots(&self, answer: &RawValue) {
        if let Some(roots) = json::at(answer, &["roots"]).and_then(|it| json::strict(it.get()).ok()) {
            self.gate.borrow_mut().places.learn_roots(&roots);
        }
    }
}

fn is_judged(method: &str) -> bool {
    ["tools/call", "resources/read", "prompts/get"].contains(&&*json::folded(method))
}

pub(super) fn details(stopped: &Stopped) -> Value {
    let mut details = json!({"verdict": stopped.verdict, "rules": stopped.rules});
    stopped.txn.iter().for_each(|txn| details["txn"] = json!(txn));
    details
}

fn refusal(message: &Message, stopped: &Stopped) -> Option<String> {
    let tool = message.is("tools/call").then(|| message.version().is_some());
    Some(own_answer(message.id.as_ref()?, tool, &stopped.message, details(stopped)))
}
