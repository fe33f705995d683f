//! Streamable HTTP in front of a server that has one pair of streams. Each session gets a server of its own, and
//! requests without a session share one.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use hyper::header::{ACCEPT, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::reply::{self, Reply};
use super::streams::{Originals, Stream, Streams};
use super::{is_handshake, not_allowed};
use crate::link::Link;
use crate::random_hex;
use crate::server::Upstream;
use crate::server::remote::EVENT_STREAM;
use crate::session::{SharedGate, TICK};
use crate::wire::frame::Frame;
use crate::wire::headers::{self, SESSION};
use crate::wire::json;
use crate::wire::message::{self, Message};
use crate::wire::sse::Event;

const MAX_SESSIONS: usize = 32;
const IDLE: Duration = Duration::from_secs(3600);
const IDLE_AFTER_LISTENING: Duration = Duration::from_secs(60);
const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// For a client to take one event, before its response is dropped so that the others can go on.
const SLOW_READER: Duration = Duration::from_secs(10);
/// The status of a response depends on the answer, if that comes this soon.
const QUICK_ANSWER: Duration = Duration::from_secs(5);
/// Stands for a session's id in the conversation that has none.
const SHARED: &str = "";

pub struct Bridge {
    gate: SharedGate,
    upstream: Upstream,
    conversations: Rc<RefCell<HashMap<String, Rc<Conversation>>>>,
    last_id: Cell<u64>,
}

struct Conversation {
    link: Rc<Link>,
    streams: RefCell<Streams>,
    is_shared: bool,
}

impl Bridge {
    pub fn new(gate: &SharedGate, upstream: Upstream) -> Self {
        Self {
            gate: Rc::clone(gate),
            upstream,
            conversations: Rc::default(),
            last_id: Cell::new(0),
        }
    }

    pub async fn answer(&self, head: Parts, frame: Option<Frame>) -> Reply {
        let takes_streams = head.headers.get_all(ACCEPT).iter().any(|value| {
            value
                .to_str()
                .is_ok_and(|accepted| accepted.contains(EVENT_STREAM))
        });
        let Some(id) = headers::get(&head.headers, SESSION).filter(|id| *id != SHARED) else {
            return match frame {
                Some(frame) if is_handshake(Some(&frame)) => self.begin(frame, takes_streams).await,
                Some(frame) => self.share(frame, takes_streams).await,
                None => not_allowed(),
            };
        };
        let Some(conversation) = self.conversations.borrow().get(id).cloned() else {
            return reply::refusal(
                StatusCode::NOT_FOUND,
                "that session has ended; send `initialize` again",
            );
        };
        match frame {
            Some(frame) => conversation.post(frame, takes_streams, None).await,
            None if head.method == Method::DELETE => {
                self.close(id);
                reply::empty(StatusCode::OK)
            }
            None => {
                let (sender, receiver) = reply::channel();
                reply::stream(conversation.streams.borrow_mut().listen(sender), receiver)
            }
        }
    }

    async fn begin(&self, handshake: Frame, takes_streams: bool) -> Reply {
        if self.conversations.borrow().len() >= MAX_SESSIONS {
            let conversations = self.conversations.borrow().clone();
            let idle = conversations
                .iter()
                .filter(|(_, conversation)| conversation.streams.borrow().open.is_empty());
            match idle.min_by_key(|(_, conversation)| conversation.streams.borrow().used_at) {
                Some((id, _)) => self.close(id),
                None => {
                    return reply::refusal(
                        StatusCode::SERVICE_UNAVAILABLE,
                        "32 sessions are in use; end one",
                    );
                }
            }
        }
        let id = random_hex(16);
        let mut reply = self.start(&id).post(handshake, takes_streams, None).await;
        reply
            .headers_mut()
            .insert(SESSION, HeaderValue::try_from(id).expect("hex"));
        reply
    }

    /// Different clients use the same ids and progress tokens, so the server is sent others.
    async fn share(&self, frame: Frame, takes_streams: bool) -> Reply {
        let mut frame = frame;
        let mut originals = None;
        if let Frame::Text(text) = &frame {
            match Message::parse(text) {
                Ok(
                    message @ Message {
                        method: Some(_),
                        id: Some(_),
                        raw_id: Some(id),
                        ..
                    },
                ) => {
                    self.last_id.update(|last| last + 1);
                    let token = message.progress_token();
                    originals = Some(Originals {
                        id: id.get().to_owned(),
                        token: token.map(|token| token.get().to_owned()),
                    });
                    let edits = token
                        .into_iter()
                        .chain([id])
                        .map(|raw| (raw, format!("\"s{}\"", self.last_id.get())));
                    frame = Frame::Text(json::spliced(text, edits.collect()));
                }
                Ok(message) if message.is("notifications/cancelled") => {
                    return reply::empty(StatusCode::ACCEPTED);
                }
                Err(_) if text.starts_with('[') => {
                    return reply::refusal(StatusCode::BAD_REQUEST, "a batch needs a session");
                }
                _ => {}
            }
        }
        let running = self.conversations.borrow().get(SHARED).cloned();
        running
            .unwrap_or_else(|| self.start(SHARED))
            .post(frame, takes_streams, originals)
            .await
    }

    fn start(&self, id: &str) -> Rc<Conversation> {
        let conversation = Rc::new(Conversation {
            link: Link::open(&self.gate),
            streams: Streams::new().into(),
            is_shared: id == SHARED,
        });
        self.conversations
            .borrow_mut()
            .insert(id.into(), Rc::clone(&conversation));
        let id = id.to_owned();
        let this = Rc::clone(&conversation);
        let all = Rc::clone(&self.conversations);
        let upstream = self.upstream.clone();
        spawn_local(async move {
            let serve = async {
                upstream.serve(&this.link).await;
            };
            let forget = async {
                this.watch().await;
                all.borrow_mut()
                    .retain(|other, conversation| *other != id || !Rc::ptr_eq(conversation, &this));
                this.link.to_server.close();
            };
            tokio::join!(serve, forget, this.deliver());
        });
        conversation
    }

    fn close(&self, id: &str) {
        if let Some(conversation) = self.conversations.borrow_mut().remove(id) {
            conversation.link.to_server.close();
        }
    }
}

/// Without a session, some errors also show in the response's status.
fn status_of(answer: &Message) -> StatusCode {
    let code = answer.error.and_then(|error| json::at(error, &["code"]));
    match code.map(|code| code.get()) {
        Some("-32601") => StatusCode::NOT_FOUND,
        Some("-32020" | "-32021" | "-32022") => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    }
}

impl Conversation {
    async fn post(&self, frame: Frame, takes_streams: bool, originals: Option<Originals>) -> Reply {
        self.link.to_server.room_unless_stalled().await;
        let outgoing = self.link.take_from_client(frame).await;
        let mut answers = outgoing.to_client;
        if let Some(originals) = &originals
            && let [answer] = &mut answers[..]
        {
            let ids = message::all(answer).filter_map(|message| message.raw_id);
            let edits = ids.map(|id| (id, originals.id.clone())).collect();
            *answer = json::spliced(answer, edits);
        }
        self.streams.borrow_mut().used_at = Instant::now();
        if outgoing.awaited.is_empty() {
            return reply::without_server(&answers);
        }
        let (sender, mut receiver) = reply::channel();
        self.streams.borrow_mut().open.push(Stream {
            sender,
            awaited: Some(outgoing.awaited),
            is_single: !takes_streams,
            originals,
        });
        if !takes_streams {
            while let Some(event) = receiver.recv().await {
                answers.extend(event.data);
            }
        } else if self.is_shared
            && let Ok(Some(event)) = timeout(QUICK_ANSWER, receiver.recv()).await
        {
            answers.extend(event.data);
        }
        let Some(answer) = answers
            .iter()
            .flat_map(|frame| message::all(frame))
            .find(|message| message.method.is_none() && (self.is_shared || !takes_streams))
        else {
            return if takes_streams {
                reply::stream(answers, receiver)
            } else {
                reply::without_server(&answers)
            };
        };
        let status = if self.is_shared {
            status_of(&answer)
        } else {
            StatusCode::OK
        };
        reply::json(status, reply::joined(&answers))
    }

    async fn deliver(&self) {
        while let Some(text) = self.link.to_client.pop().await {
            for message in message::all(&text) {
                let Some((sender, text)) =
                    self.streams.borrow_mut().route(&message, self.is_shared)
                else {
                    continue;
                };
                if timeout(SLOW_READER, sender.send(Event::message(text)))
                    .await
                    .is_err()
                {
                    self.streams
                        .borrow_mut()
                        .open
                        .retain(|stream| !stream.sender.same_channel(&sender));
                }
            }
        }
        self.streams.borrow_mut().open.clear();
    }

    /// Until the conversation is closed, or its client seems gone.
    async fn watch(&self) {
        let mut kept_alive_at = Instant::now();
        while timeout(TICK, self.link.to_server.closed()).await.is_err() {
            let mut streams = self.streams.borrow_mut();
            let hung_up: Vec<_> = streams
                .open
                .extract_if(.., |stream| stream.sender.is_closed())
                .filter_map(|stream| stream.awaited)
                .flatten()
                .collect();
            // Without a session, that is how a client cancels.
            if self.is_shared {
                for (id, _) in &hung_up {
                    self.link.session.borrow_mut().cancel(id);
                    self.link
                        .to_server
                        .push(message::cancellation(id, "the client hung up"));
                }
            }
            if self.link.to_client.is_empty() {
                let is_awaited = |(id, _): &(message::Id, _)| self.link.session.borrow().awaits(id);
                streams.open.retain(|stream| {
                    stream
                        .awaited
                        .as_ref()
                        .is_none_or(|awaited| awaited.iter().any(is_awaited))
                });
            }
            if kept_alive_at.elapsed() > KEEP_ALIVE {
                kept_alive_at = Instant::now();
                for stream in &streams.open {
                    let _ = stream.sender.try_send(Event::keep_alive());
                }
            }
            let max_idle = if streams.has_listened {
                IDLE_AFTER_LISTENING
            } else {
                IDLE
            };
            if !streams.open.is_empty() {
                streams.used_at = Instant::now();
            } else if streams.used_at.elapsed() > max_idle {
                return;
            }
        }
    }
}
