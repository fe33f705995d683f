//! Streamable HTTP on both sides: one request for one request, so that sessions, status codes and resumption stay
//! the server's own.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Instant;

use hyper::header::CONTENT_TYPE;
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, StatusCode};
use sysknife_guard::journal::Ending;
use tokio::task::spawn_local;

use super::is_handshake;
use super::reply::{self, EventSender, Reply};
use crate::server::remote::{Events, Failure, Remote, ending_of, is_stream};
use crate::session::{self, Outgoing, Session, SharedGate, TICK};
use crate::wire::frame::Frame;
use crate::wire::headers::{self, SESSION, VERSION};
use crate::wire::message::{Id, Message};
use crate::wire::sse::Event;

const MAX_SESSIONS: usize = 1024;
/// They belong to one connection, to the proxy's own token, or to a body as it was before.
const NOT_PASSED: [&str; 17] = [
    "accept-encoding",
    "authorization",
    "connection",
    "content-encoding",
    "content-length",
    "cookie",
    "expect",
    "host",
    "keep-alive",
    "origin",
    "proxy-authorization",
    "referer",
    "set-cookie",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

type SharedSession = Rc<RefCell<Session>>;

pub struct PassThrough {
    gate: SharedGate,
    remote: Rc<Remote>,
    /// By the server's own ids, each with its last use.
    sessions: RefCell<HashMap<String, (SharedSession, Instant)>>,
    is_known_streamable: Cell<bool>,
}

/// One request and its response.
struct Exchange {
    remote: Rc<Remote>,
    session: SharedSession,
    ids: Vec<Id>,
    /// The session's id and revision, for messages of the proxy's own.
    headers: HeaderMap,
    is_resumable: bool,
}

impl PassThrough {
    pub fn new(gate: &SharedGate, remote: &Rc<Remote>) -> Self {
        Self {
            gate: Rc::clone(gate),
            remote: Rc::clone(remote),
            sessions: RefCell::default(),
            is_known_streamable: Cell::new(false),
        }
    }

    /// Whether the server turns out to speak HTTP+SSE, which is found out at the first handshake.
    pub async fn needs_bridge(&self, headers: &HeaderMap, frame: Option<&Frame>) -> bool {
        if !self.remote.is_legacy_sse.get()
            && !self.is_known_streamable.get()
            && !headers.contains_key(SESSION)
            && is_handshake(frame)
        {
            self.remote
                .open_legacy_stream(std::time::Duration::from_secs(1))
                .await;
        }
        self.remote.is_legacy_sse.get()
    }

    pub async fn answer(&self, head: Parts, frame: Option<Frame>) -> Reply {
        let mut headers = passed(&head.headers);
        let named = headers::get(&headers, SESSION).map(String::from);
        let known = named
            .as_ref()
            .and_then(|id| Some(Rc::clone(&self.sessions.borrow().get(id)?.0)));
        let session = known.unwrap_or_else(|| Rc::new(Session::new(&self.gate).into()));
        let mut outgoing = match frame {
            Some(frame) => session::on_client(&session, frame).await,
            None => Outgoing::default(),
        };
        let mut own = outgoing.to_client;
        let body = outgoing.to_server.pop().unwrap_or_default();
        if head.method == Method::POST && body.is_empty() {
            return reply::without_server(&own);
        }
        if self.gate.task.is_some()
            && let Ok(message) = Message::parse(&body)
            && message.version().is_some()
        {
            self.gate.mirror_arguments(&message, &mut headers);
        }
        let mut exchange = Exchange {
            remote: Rc::clone(&self.remote),
            session: Rc::clone(&session),
            ids: outgoing.awaited.into_iter().map(|(id, _)| id).collect(),
            headers: headers
                .iter()
                .filter(|(name, _)| *name == SESSION || *name == VERSION)
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect(),
            is_resumable: false,
        };
        let sending = self
            .remote
            .send(head.method.clone(), &self.remote.url, headers, body);
        let response = match exchange.in_time(sending, &mut own).await {
            Some(Ok(response)) => response,
            Some(Err(Failure { why, .. })) if exchange.ids.is_empty() => {
                return reply::refusal(StatusCode::BAD_GATEWAY, &format!("the server {why}"));
            }
            Some(Err(Failure { ending, why })) => {
                return reply::without_server(&[own, exchange.fail(ending, &why)].concat());
            }
            None => return reply::without_server(&own),
        };
        let status = response.status();
        let mut headers = passed(response.headers());
        let streams = is_stream(&response);
        if status.is_success() {
            self.is_known_streamable.set(true);
        }
        if let Some(id) = headers::get(&headers, SESSION).map(String::from).or(named) {
            let is_deleted = status.is_success() && head.method == Method::DELETE;
            if is_deleted || status == StatusCode::NOT_FOUND {
                self.sessions.borrow_mut().remove(&id);
            } else if status.is_success() {
                self.remember(id, session);
            }
        }
        let mut events = Events::of(response);
        let mut reply = if streams {
            let (sender, receiver) = reply::channel();
            spawn_local(exchange.relay(events, sender));
            reply::stream(own, receiver)
        } else {
            let body = exchange
                .in_time(events.next_message(), &mut own)
                .await
                .flatten();
            exchange.conclude(status, body, own).await
        };
        // The body's type is the proxy's to say. The server's other headers replace the proxy's own.
        headers.remove(CONTENT_TYPE);
        reply.headers_mut().extend(headers);
        reply
    }

    fn remember(&self, id: String, session: SharedSession) {
        let mut sessions = self.sessions.borrow_mut();
        sessions.insert(id, (session, Instant::now()));
        if sessions.len() > MAX_SESSIONS {
            let oldest = sessions
                .iter()
                .min_by_key(|(_, (_, used_at))| *used_at)
                .map(|(id, _)| id.clone());
            if let Some(id) = oldest {
                sessions.remove(&id);
            }
        }
    }
}

fn passed(headers: &HeaderMap) -> HeaderMap {
    headers
        .iter()
        .filter(|(name, _)| !NOT_PASSED.contains(&name.as_str()))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

impl Exchange {
    /// None if its requests have all timed out, or were cancelled, first. The proxy's own answers go to `own`.
    async fn in_time<T>(&self, work: impl Future<Output = T>, own: &mut Vec<String>) -> Option<T> {
        let mut work = std::pin::pin!(work);
        loop {
            if let Ok(done) = tokio::time::timeout(TICK, &mut work).await {
                return Some(done);
            }
            if !self.ids.is_empty() {
                own.append(&mut self.tick());
                if self.is_settled() {
                    return None;
                }
            }
        }
    }

    fn tick(&self) -> Vec<String> {
        let outgoing = self.session.borrow_mut().tick(Some(&self.ids));
        self.for_client(outgoing)
    }

    fn is_settled(&self) -> bool {
        !self.ids.is_empty() && !self.ids.iter().any(|id| self.session.borrow().awaits(id))
    }

    /// Sends what is for the server.
    fn for_client(&self, outgoing: Outgoing) -> Vec<String> {
        if !self.headers.contains_key(SESSION) {
            return outgoing.to_client;
        }
        for text in outgoing.to_server {
            let remote = Rc::clone(&self.remote);
            let headers = self.headers.clone();
            spawn_local(async move {
                remote
                    .send(Method::POST, &remote.url, headers, text)
                    .await
                    .is_ok()
            });
        }
        outgoing.to_client
    }

    async fn inspected(&self, frame: Frame) -> Vec<String> {
        let questions = self.session.borrow_mut().questions(&frame);
        let readings = questions.answered().await;
        let session = Rc::clone(&self.session);
        // In a task of its own, so that the call's end is journalled even if the client hangs up during a wait.
        let inspecting =
            spawn_local(async move { session::on_server(&session, frame, &readings).await });
        self.for_client(inspecting.await.expect("a panic ends the process"))
    }

    fn fail(&self, ending: Ending, why: &str) -> Vec<String> {
        self.ids
            .iter()
            .filter_map(|id| self.session.borrow_mut().fail(id, ending, why))
            .collect()
    }

    /// For a response that is no stream.
    async fn conclude(
        &mut self,
        status: StatusCode,
        body: Option<Frame>,
        mut answers: Vec<String>,
    ) -> Reply {
        if !status.is_success() {
            self.fail(ending_of(status), "");
            // A client reads no result out of an error's body.
            return if let Some(Frame::Text(text)) = body {
                reply::json(status, text)
            } else {
                reply::empty(status)
            };
        }
        // The answers then come on another stream.
        self.is_resumable = status == StatusCode::ACCEPTED;
        if let Some(body) = body
            && !self.ids.is_empty()
            && !self.is_resumable
        {
            answers.extend(self.inspected(body).await);
        }
        if !self.is_resumable {
            answers.extend(self.fail(Ending::Malformed, "gave a response that holds no answer"));
        }
        if answers.is_empty() {
            reply::empty(status)
        } else {
            reply::json(StatusCode::OK, reply::joined(&answers))
        }
    }

    async fn relay(mut self, mut events: Events, sender: EventSender) {
        let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + TICK, TICK);
        loop {
            let mut is_over = false;
            let onward = tokio::select! {
                event = events.next() => match event {
                    Some(event) => vec![self.inspected_event(event).await],
                    None => {
                        is_over = true;
                        let failed = if self.is_resumable { Vec::new() } else { self.fail(Ending::Unknown, "ended its response without an answer") };
                        failed.into_iter().map(Event::message).collect()
                    }
                },
                _ = ticks.tick() => {
                    let own = self.tick();
                    is_over = self.is_settled();
                    own.into_iter().map(Event::message).collect()
                }
                () = sender.closed() => return,
            };
            self.is_resumable = events.last_id.is_some() && self.headers.contains_key(SESSION);
            for event in onward {
                is_over |= sender.send(event).await.is_err();
            }
            if is_over {
                return;
            }
        }
    }

    /// An event of any name is inspected, since not every client looks at the name.
    async fn inspected_event(&self, Event { fields, data }: Event<Frame>) -> Event<String> {
        let data = match data {
            Some(Frame::Text(text)) if text.is_empty() => Some(text),
            Some(frame) => {
                let frames = self.inspected(frame).await;
                (!frames.is_empty()).then(|| reply::joined(&frames))
            }
            None => None,
        };
        Event { fields, data }
    }
}

impl Drop for Exchange {
    /// Without a session, a client cancels by hanging up.
    fn drop(&mut self) {
        if self.is_resumable {
            return;
        }
        if self.headers.contains_key(SESSION) {
            self.fail(Ending::Unknown, "");
        } else {
            for id in &self.ids {
                self.session.borrow_mut().cancel(id);
            }
        }
    }
}
