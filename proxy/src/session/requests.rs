//! From the client to the server.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Instant;

use serde_json::value::RawValue;
use serde_json::{Value, json};
use sysknife_base::text::clipped;
use sysknife_guard::Judgement;
use sysknife_guard::journal::Ending;
use sysknife_guard::words::folded;

use super::reserved::Reservation;
use super::{ErrorForm, Kind, Outgoing, Session, Waiting, answers, framed, own_answer};
use crate::gate::{Answer, Gate, List, OrRejected, Passed, Rejection, Request, unreadable};
use crate::task;
use crate::wire::frame::{Frame, Outline, Outlined};
use crate::wire::json;
use crate::wire::message::{self, INVALID_REQUEST, Id, Message, PARSE_ERROR};

const MAX_WAITING: usize = 65_536;
const MAX_IN_A_BATCH: usize = 1024;
/// A task lets these through as they are: none reaches a tool, a resource or a prompt.
const HARMLESS: [&str; 5] = [
    "initialize",
    "ping",
    "server/discover",
    "logging/setLevel",
    "resources/unsubscribe",
];

/// What becomes of one message.
enum Route {
    /// It goes to the server, which is to answer it.
    Request {
        text: String,
        reservation: Reservation,
        waiting: Waiting,
    },
    /// It goes to the server, which is not.
    Onward(String),
    /// The proxy answers it, if it can be answered.
    Back(Option<String>),
    Unreadable(Outgoing),
}

pub async fn on_client(session: &RefCell<Session>, frame: Frame) -> Outgoing {
    let unreadable = |outline: &Outline, code, cause| {
        session.borrow_mut().unreadable_frame(outline, code, cause)
    };
    let text = match frame {
        Frame::Text(text) => text,
        Frame::Oversized(outline) => {
            return unreadable(&outline, INVALID_REQUEST, "it is larger than 64 MiB");
        }
        Frame::NotText(outline) => return unreadable(&outline, PARSE_ERROR, "it is not UTF-8"),
    };
    let messages = message::split(&text);
    let is_batch = messages[0].len() < text.len();
    if messages.len() > MAX_IN_A_BATCH {
        return unreadable(
            &Outline::default(),
            INVALID_REQUEST,
            "a batch may hold 1,024 messages",
        );
    }
    let mut routes = Vec::new();
    for text in messages {
        routes.push(route(session, text).await);
    }
    // Only now, so that no request is waited for, or timed, before its batch can be sent.
    session.borrow_mut().follow_routes(routes, is_batch)
}

async fn route(session: &RefCell<Session>, text: &str) -> Route {
    let message = match Message::parse(text) {
        Ok(message) => message,
        Err(cause) => {
            let is_json = serde_json::from_str::<&RawValue>(text).is_ok();
            let code = if is_json {
                INVALID_REQUEST
            } else {
                PARSE_ERROR
            };
            return Route::Unreadable(session.borrow_mut().unreadable_frame(
                &Outline::of(text.as_bytes()),
                code,
                &cause,
            ));
        }
    };
    match pass(session, &message).await {
        Ok(route) => route,
        Err(rejection) => Route::Back(refusal(&message, &rejection)),
    }
}

async fn pass(session: &RefCell<Session>, message: &Message<'_>) -> OrRejected<Route> {
    let Some(method) = message.method.as_deref() else {
        session.borrow_mut().take_clients_answer(message);
        return Ok(Route::Onward(message.text.into()));
    };
    let is_modern = message.version().is_some();
    session
        .borrow_mut()
        .learn_client(method, message, is_modern);
    let Some(id) = &message.id else {
        session.borrow_mut().notice(method, message)?;
        return Ok(Route::Onward(message.text.into()));
    };
    let reservation = session.borrow_mut().reserve(method, id)?;
    let token = message.progress_token().and_then(Id::of);
    let waiting_for = |kind| Waiting {
        kind,
        is_modern,
        token,
        heard_at: Instant::now(),
        is_answered: false,
        abandoned: None,
    };
    if !matches!(method, "tools/call" | "resources/read" | "prompts/get") {
        let kind = session.borrow().other_request(method, message)?;
        return Ok(Route::Request {
            text: message.text.into(),
            reservation,
            waiting: waiting_for(kind),
        });
    }

    let gate = Rc::clone(&session.borrow().gate);
    let client = session.borrow().client.clone();
    let (mut passed, text) = admit(&gate, &client, method, message, is_modern).await?;
    let earlier = passed.answer.take();
    let kind = if method == "tools/call" {
        Kind::Tool(passed.into())
    } else {
        Kind::Fetch(passed.into())
    };
    let waiting = waiting_for(kind);
    let Some(earlier) = earlier else {
        return Ok(Route::Request {
            text,
            reservation,
            waiting,
        });
    };

    let Answer {
        member,
        json,
        reading,
    } = &*earlier;
    let answer = format!(r#"{{"jsonrpc":"2.0","id":{},"{member}":{json}}}"#, id.0);
    let answer = Message::parse(&answer).expect("it was read before");
    Ok(Route::Back(
        answers::answer(session, id, waiting, &answer, reading).await,
    ))
}

/// Also returns the message as it is to be sent.
async fn admit(
    gate: &Gate,
    client: &str,
    method: &str,
    message: &Message<'_>,
    is_modern: bool,
) -> OrRejected<(Passed, String)> {
    let read = || {
        let params = message.params.ok_or("it has no params")?.get();
        let [name, uri, raw, state, inputs] = json::members(
            params,
            ["name", "uri", "arguments", "requestState", "inputResponses"],
        )?;
        let name = if method == "resources/read" {
            uri
        } else {
            name
        };
        let name = name
            .and_then(json::text)
            .filter(|name| !name.contains('\0'))
            .ok_or("it names nothing")?;
        let arguments = raw.map_or(Ok(Value::Null), |raw| json::strict(raw.get()))?;
        if !arguments.is_object() && !arguments.is_null() {
            return Err("its arguments are no object".to_string());
        }
        Ok((
            name,
            raw,
            arguments,
            state.and_then(json::text).unwrap_or_default(),
            inputs,
        ))
    };
    let (name, raw, arguments, state, inputs) =
        read().map_err(|cause| gate.refuse(client, method, &unreadable(method, &cause)))?;
    let inputs = inputs
        .and_then(|inputs| serde_json::from_str::<BTreeMap<String, &RawValue>>(inputs.get()).ok());
    for input in inputs.unwrap_or_default().values() {
        learn_roots(gate, input);
    }

    let state = is_modern.then_some(&*state);
    let request = if method == "tools/call" {
        Request {
            client,
            name: &name,
            subject: None,
            arguments,
            written: raw.map(RawValue::get),
            state,
        }
    } else {
        let arguments = json!({"of": name, "with": arguments});
        Request {
            client,
            name: method,
            subject: Some(&name),
            arguments,
            written: None,
            state,
        }
    };
    let (passed, scoped) = gate.admit(request).await?;
    let edits = match (raw, passed.admitted.masked_arguments()) {
        (Some(raw), _) if !scoped.rewritten.is_empty() => scoped.edits(raw).ok_or_else(|| {
            gate.refuse(
                client,
                &name,
                &unreadable(&name, "an argument's name is not whole text"),
            )
        })?,
        (Some(raw), Some(masked)) => vec![(raw, masked.into())],
        _ => Vec::new(),
    };
    Ok((passed, json::spliced(message.text, edits)))
}

impl Session {
    fn follow_routes(&mut self, routes: Vec<Route>, is_batch: bool) -> Outgoing {
        let mut outgoing = Outgoing::default();
        let mut onward = Vec::new();
        let mut back = Vec::new();
        for route in routes {
            match route {
                // The cancellation has gone ahead of it, so the server would never hear of that.
                Route::Request {
                    reservation,
                    waiting,
                    ..
                } if reservation.is_cancelled() => {
                    if let Some(call) = waiting.call() {
                        self.gate.end(call, Ending::Cancelled);
                    }
                }
                Route::Request {
                    text,
                    reservation,
                    waiting,
                } => {
                    let id = &reservation.id;
                    if let Some(token) = &waiting.token {
                        self.progress.insert(token.clone(), id.clone());
                    }
                    outgoing.awaited.push((id.clone(), waiting.token.clone()));
                    self.waiting.insert(
                        id.clone(),
                        Waiting {
                            heard_at: Instant::now(),
                            ..waiting
                        },
                    );
                    onward.push(text);
                }
                Route::Onward(text) => onward.push(text),
                Route::Back(answer) => back.extend(answer),
                Route::Unreadable(errors) => {
                    onward.extend(errors.to_server);
                    back.extend(errors.to_client);
                }
            }
        }
        outgoing.to_server.extend(framed(is_batch, onward));
        outgoing.to_client.extend(framed(is_batch, back));
        outgoing
    }

    /// Whoever waits for it gets an error: the client for a request, and the server for an answer.
    fn unreadable_frame(&mut self, outline: &Outline, code: i32, cause: &str) -> Outgoing {
        let rejection = self.refuse("(message)", &unreadable("the message", cause));
        let error = |id| {
            vec![message::error(
                id,
                code,
                &rejection.message,
                Some(details(&rejection)),
            )]
        };
        match &outline.id() {
            Some(Outlined::Answer(id)) if self.asked.remove(id) => Outgoing {
                to_server: error(Some(id)),
                ..Outgoing::default()
            },
            Some(Outlined::Request(id)) if !self.is_in_use(id) => Outgoing {
                to_client: error(Some(id)),
                ..Outgoing::default()
            },
            _ => Outgoing {
                to_client: error(None),
                ..Outgoing::default()
            },
        }
    }

    fn refuse(&self, name: &str, judgement: &Judgement) -> Box<Rejection> {
        self.gate.refuse(&self.client, name, judgement)
    }

    /// To one of the server's own requests.
    fn take_clients_answer(&mut self, answer: &Message) {
        if let Some(id) = &answer.id {
            self.asked.remove(id);
        }
        if let Some(result) = answer.result {
            learn_roots(&self.gate, result);
        }
    }

    fn learn_client(&mut self, method: &str, message: &Message, is_modern: bool) {
        let mut name = None;
        if method == "initialize" {
            self.has_handshake = true;
            name = message.param(&["clientInfo", "name"]);
        }
        if name.is_none() && is_modern {
            name = message.param(&["_meta", "io.modelcontextprotocol/clientInfo", "name"]);
        }
        if let Some(name) = name.and_then(json::text) {
            self.client = clipped(&name, 60);
        }
    }

    fn reserve(&mut self, method: &str, id: &Id) -> OrRejected<Reservation> {
        let is_full =
            |session: &Self| session.waiting.len() + session.reserved.count() >= MAX_WAITING;
        if is_full(self) {
            self.waiting
                .retain(|_, waiting| waiting.abandoned.is_none());
        }
        if is_full(self) {
            return Err(self.refuse(
                method,
                &unreadable(method, "65,536 requests are unanswered"),
            ));
        }
        if self.is_in_use(id) {
            return Err(self.refuse(
                method,
                &unreadable(method, "an unanswered request has the same id"),
            ));
        }
        Ok(self.reserved.reserve(id.clone()))
    }

    fn notice(&mut self, method: &str, message: &Message) -> OrRejected<()> {
        if method == "notifications/cancelled"
            && let Some(id) = message.param(&["requestId"]).and_then(Id::of)
        {
            self.cancel(&id);
        }
        // A server may run a call that has no id, though nobody would hear of it.
        let is_request = is_judged(method) || List::of(&folded(method)).is_some();
        if method.starts_with("notifications/") || (!is_request && self.gate.task.is_none()) {
            return Ok(());
        }
        Err(self.refuse(method, &unreadable(method, "a request needs an id")))
    }

    fn other_request(&self, method: &str, message: &Message) -> OrRejected<Kind> {
        if is_judged(method) || List::of(&folded(method)) != List::of(method) {
            return Err(self.refuse(
                method,
                &unreadable(method, "its method is in the wrong letter case"),
            ));
        }
        let text = |path: &[&str]| message.param(path).and_then(json::text).unwrap_or_default();
        let is_within = self.gate.task.as_ref().is_none_or(|task| match method {
            "resources/subscribe" => task.lists_resource(&text(&["uri"])),
            "completion/complete" => {
                text(&["ref", "type"]) == "ref/prompt" && task.lists_prompt(&text(&["ref", "name"]))
            }
            "subscriptions/listen" => message
                .params
                .and_then(|params| json::strict(params.get()).ok())
                .is_some_and(|params| {
                    let uris = params["notifications"]["resourceSubscriptions"].as_array();
                    uris.into_iter()
                        .flatten()
                        .all(|uri| uri.as_str().is_some_and(|uri| task.lists_resource(uri)))
                }),
            _ => {
                HARMLESS.contains(&method)
                    || List::of(method).is_some()
                    || method.starts_with("tasks/")
            }
        });
        if !is_within {
            return Err(self.refuse(
                method,
                &task::refusal(
                    "task.method",
                    method,
                    "the task does not allow this request",
                ),
            ));
        }
        Ok(match (method, List::of(method)) {
            (_, Some(list)) if list == List::Tools || self.gate.task.is_some() => Kind::List(list),
            ("tasks/get" | "tasks/result" | "tasks/cancel", _) => Kind::Poll(text(&["taskId"])),
            ("subscriptions/listen", _) => Kind::Lasting,
            _ => Kind::Other(clipped(method, 60)),
        })
    }
}

fn learn_roots(gate: &Gate, answer: &RawValue) {
    if let Some(roots) =
        json::at(answer, &["roots"]).and_then(|roots| json::strict(roots.get()).ok())
    {
        gate.places.borrow_mut().learn_roots(&roots);
    }
}

fn is_judged(method: &str) -> bool {
    ["tools/call", "resources/read", "prompts/get"].contains(&&*folded(method))
}

pub(super) fn details(rejection: &Rejection) -> Value {
    let mut details = json!({"verdict": rejection.verdict, "rules": rejection.rules});
    if let Some(txn) = &rejection.txn {
        details["txn"] = json!(txn);
    }
    details
}

fn refusal(message: &Message, rejection: &Rejection) -> Option<String> {
    let form = if message.is("tools/call") {
        ErrorForm::for_tool(message.version().is_some())
    } else {
        ErrorForm::Error
    };
    Some(own_answer(
        message.id.as_ref()?,
        form,
        &rejection.message,
        details(rejection),
    ))
}
