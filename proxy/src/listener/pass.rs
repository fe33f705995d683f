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
use super::reply::{self, Outlet, Reply};
use crate::server::remote::{Events, Remote, is_stream};
use crate::session::{self, Flow, Session, SharedGate, TICK};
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

pub struct Pass {
    gate: SharedGate,
    remote: Rc<Remote>,
    /// By the server's own ids, each with its last use.
    sessions: RefCell<HashMap<String, (SharedSession, Instant)>>,
    is_known_as_new: Cell<bool>,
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

impl Pass {
    pub fn new(gate: &SharedGate, remote: &Rc<Remote>) -> Self {
        Self {
            gate: Rc::clone(gate),
            remote: Rc::clone(remote),
            sessions: RefCell::default(),
            is_known_as_new: Cell::new(false),
        }
    }

    /// Whether the server turns out to speak HTTP+SSE, which is found out at the first handshake.
    pub async fn needs_bridge(&self, headers: &HeaderMap, frame: Option<&Frame>) -> bool {
        if !self.remote.is_old.get()
            && !self.is_known_as_new.get()
            && !headers.contains_key(SESSION)
            && is_handshake(frame)
        {
            self.remote
                .open_old_stream(std::time::Duration::from_secs(1))
                .await;
        }
        self.remote.is_old.get()
    }

    pub async fn answer(&self, head: Parts, frame: Option<Frame>) -> Reply {
        let mut headers = passed(&head.headers);
        let named = headers::get(&headers, SESSION).map(String::from);
        let known = named
            .as_ref()
            .and_then(|id| Some(Rc::clone(&self.sessions.borrow().get(id)?.0)));
        let session = known.unwrap_or_else(|| Rc::new(Session::new(&self.gate).into()));
        let mut flow = match frame {
            Some(frame) => session::on_client(&session, frame).await,
            None => Flow::default(),
        };
        let mut own = flow.to_client;
        let body = flow.to_server.pop().unwrap_or_default();
        if head.method == Method::POST && body.is_empty() {
            return reply::without_server(&own);
        }
        if let Some(message) = Message::parse(&body)
            .ok()
            .filter(|message| message.version().is_some() && self.gate.task.is_some())
        {
            self.gate.mirror_arguments(&message, &mut headers);
        }
        let mut exchange = Exchange {
            remote: Rc::clone(&self.remote),
            session: Rc::clone(&session),
            ids: flow.awaited.into_iter().map(|awaited| awaited.0).collect(),
            headers: headers
                .iter()
                .filter(|(name, _)| *name == SESSION || *name == VERSION)
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect(),
            is_resumable: false,
        };
        let response = match exchange
            .in_time(
                self.remote
                    .send(head.method.clone(), &self.remote.url, headers, body),
                &mut own,
            )
            .await
        {
            Some(Ok(response)) => response,
            Some(Err((_, why))) if exchange.ids.is_empty() => {
                return reply::refusal(StatusCode::BAD_GATEWAY, &format!("the server {why}"));
            }
            Some(Err((ending, why))) => {
                return reply::without_server(&[own, exchange.fail(ending, &why)].concat());
            }
            None => return reply::without_server(&own),
        };
        let status = response.status();
        let mut headers = passed(response.headers());
        let streams = is_stream(&response);
        self.is_known_as_new
            .update(|is_known| is_known || status.is_success());
        match headers::get(&headers, SESSION).map(String::from).or(named) {
            Some(id)
                if status == StatusCode::NOT_FOUND
                    || status.is_success() && head.method == Method::DELETE =>
            {
                drop(self.sessions.borrow_mut().remove(&id))
            }
            Some(id) if status.is_success() => self.remember(id, session),
            _ => {}
        }
        let mut events = Events::of(response);
        let mut reply = if streams {
            let (outlet, inlet) = reply::channel();
            spawn_local(exchange.relay(events, outlet));
            reply::stream(own, inlet)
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
                .min_by_key(|(_, session)| session.1)
                .map(|(id, _)| id.clone());
            oldest.map(|id| sessions.remove(&id));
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
        let flow = self.session.borrow_mut().tick(Some(&self.ids));
        self.for_client(flow)
    }

    fn is_settled(&self) -> bool {
        !self.ids.is_empty() && !self.ids.iter().any(|id| self.session.borrow().awaits(id))
    }

    /// Sends what is for the server.
    fn for_client(&self, flow: Flow) -> Vec<String> {
        for text in flow
            .to_server
            .into_iter()
            .filter(|_| self.headers.contains_key(SESSION))
        {
            let remote = Rc::clone(&self.remote);
            let headers = self.headers.clone();
            spawn_local(async move {
                remote
                    .send(Method::POST, &remote.url, headers, text)
                    .await
                    .is_ok()
            });
        }
        flow.to_client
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
            self.fail(
                if status.is_server_error() {
                    Ending::Unknown
                } else {
                    Ending::Failed
                },
                "",
            );
            // A client reads no result out of an error's body.
            return if let Some(Frame::Text(text)) = body {
                reply::json(status, text)
            } else {
                reply::empty(status)
            };
        }
        // The answers then come on another stream.
        self.is_resumable = status == StatusCode::ACCEPTED;
        if let Some(body) = body.filter(|_| !self.ids.is_empty() && !self.is_resumable) {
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

    async fn relay(mut self, mut events: Events, outlet: Outlet) {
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
                () = outlet.closed() => return,
            };
            self.is_resumable = events.last_id.is_some() && self.headers.contains_key(SESSION);
            for event in onward {
                is_over |= outlet.send(event).await.is_err();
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
            Some(frame) => Some(self.inspected(frame).await)
                .filter(|frames| !frames.is_empty())
                .map(|frames| reply::joined(&frames)),
            None => None,
        };
        Event { fields, data }
    }
}

impl Drop for Exchange {
    /// Without a session, a client cancels by hanging up.
    fn drop(&mut self) {
        match (self.is_resumable, self.headers.contains_key(SESSION)) {
            (true, _) => {}
            (_, true) => drop(self.fail(Ending::Unknown, "")),
            (_, false) => self
                .ids
                .iter()
                .for_each(|id| self.session.borrow_mut().cancel(id)),
        }
    }
}
