//! Being an HTTP server's client, for a client that knows nothing of HTTP.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use hyper::header::HeaderValue;
use hyper::{HeaderMap, Method, Response, StatusCode, Uri};
use reqwest::Body;
use sysknife_base::text::clipped;
use sysknife_guard::journal::Ending;
use tokio::task::{JoinSet, spawn_local};
use tokio::time::{sleep, timeout};

use super::remote::{Events, Failure, Remote, ending_of, is_stream};
use crate::link::Link;
use crate::session::TICK;
use crate::wire::frame::Frame;
use crate::wire::headers::{self, SESSION, VERSION};
use crate::wire::json;
use crate::wire::message::{self, Id, Message};

/// How long the next message waits for one that it must not overtake.
const ORDER_TIMEOUT: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(30);
const DELETE_TIMEOUT: Duration = Duration::from_secs(2);
/// Each is a connection, and a process may have 1,024 files open.
const MAX_EXCHANGES: usize = 512;
const MAX_FAILED_RESUMPTIONS: usize = 3;

struct Conversation {
    remote: Rc<Remote>,
    link: Rc<Link>,
    /// The session's id and its revision.
    headers: RefCell<HeaderMap>,
    /// The client's own, to be sent again if the server forgets the session.
    handshake: RefCell<Option<String>>,
    renewing: tokio::sync::Mutex<()>,
    legacy_endpoint: RefCell<Option<Uri>>,
    is_lost: Cell<bool>,
    /// The stream on which the server speaks unasked.
    unasked_stream: RefCell<JoinSet<()>>,
}

pub async fn serve(remote: &Rc<Remote>, link: &Rc<Link>) -> u8 {
    let conversation = Rc::new(Conversation {
        remote: Rc::clone(remote),
        link: Rc::clone(link),
        headers: RefCell::default(),
        handshake: RefCell::default(),
        renewing: Default::default(),
        legacy_endpoint: RefCell::default(),
        is_lost: Cell::new(false),
        unasked_stream: RefCell::default(),
    });
    let room = std::sync::Arc::new(tokio::sync::Semaphore::new(MAX_EXCHANGES));
    while let Some(text) = link.to_server.pop().await {
        let is_plain_request = message::all(&text).any(|message| {
            message.method.is_some() && message.id.is_some() && !message.is("initialize")
        });
        let conversation = Rc::clone(&conversation);
        let room = room.clone();
        let exchange = spawn_local(async move {
            let _place = if is_plain_request {
                room.acquire().await.ok()
            } else {
                None
            };
            conversation.exchange(text).await;
        });
        if !is_plain_request {
            let _ = timeout(ORDER_TIMEOUT, exchange).await;
        }
    }
    let _ = timeout(ORDER_TIMEOUT, async {
        while !link.is_idle() {
            sleep(TICK / 10).await
        }
    })
    .await;
    conversation.unasked_stream.borrow_mut().abort_all();
    let headers = conversation.headers.take();
    if headers.contains_key(SESSION) {
        let _ = timeout(
            DELETE_TIMEOUT,
            remote.send(Method::DELETE, &remote.url, headers, String::new()),
        )
        .await;
    }
    link.end("did not answer before the client left").await;
    conversation.is_lost.get().into()
}

impl Conversation {
    async fn exchange(self: Rc<Self>, text: String) {
        let ids: Vec<Id> = message::all(&text)
            .filter(|message| message.method.is_some())
            .filter_map(|message| message.id)
            .collect();
        // Closing the response is how a request is cancelled where there is no session.
        let settled = async {
            while ids.is_empty() || self.awaits(&ids) {
                sleep(TICK).await;
            }
        };
        tokio::select! {
            biased;
            () = settled => {}
            outcome = self.converse(&text, &ids) => if let Err(Failure { ending, why }) = outcome {
                self.link.fail(&ids, ending, &why);
            },
        }
    }

    fn awaits(&self, ids: &[Id]) -> bool {
        let session = self.link.session.borrow();
        ids.iter()
            .any(|id| session.awaits(id) && !session.has_answer(id))
    }

    async fn converse(self: &Rc<Self>, text: &str, ids: &[Id]) -> Result<(), Failure> {
        let message = Message::parse(text).ok();
        let is = |method| message.as_ref().is_some_and(|message| message.is(method));
        if is("initialize") {
            self.handshake.replace(Some(text.into()));
            self.headers.take();
        } else if is("notifications/cancelled") && self.handshake.borrow().is_none() {
            return Ok(());
        }
        let sent_with = self.headers.borrow().get(SESSION).cloned();
        let mut response = self.post(text, message.as_ref()).await?;
        let is_elsewhere = matches!(response.status().as_u16(), 400 | 404 | 405);
        if is("initialize") && is_elsewhere && self.fall_back().await
            || response.status() == StatusCode::NOT_FOUND && self.renew(sent_with).await
        {
            response = self.post(text, message.as_ref()).await?;
        }
        if !response.status().is_success() {
            return Err(self.refusal(response, ids).await);
        }
        if is("notifications/initialized") && self.legacy_endpoint.borrow().is_none() {
            self.run_unasked_stream(Rc::clone(self).listen());
        }
        if response.status() == StatusCode::ACCEPTED
            || self.legacy_endpoint.borrow().is_some()
            || ids.is_empty()
        {
            return Ok(());
        }
        if is("initialize")
            && let Some(id) = response.headers().get(SESSION)
        {
            self.headers.borrow_mut().insert(SESSION, id.clone());
        }
        let mut events = Events::of(response);
        let mut failed_resumptions = 0;
        loop {
            while let Some(frame) = events.next_message().await {
                if is("initialize") {
                    self.learn_version(&frame);
                }
                self.link.take_from_server(frame).await;
                if !self.awaits(ids) {
                    // Reading to its end lets the connection be used again.
                    spawn_local(timeout(PAUSE, async move { events.next().await.is_none() }));
                    return Ok(());
                }
            }
            let last = match &events.last_id {
                Some(last) if failed_resumptions < MAX_FAILED_RESUMPTIONS => last.clone(),
                _ => {
                    return Err(Failure::new(
                        Ending::Unknown,
                        "ended its response without an answer",
                    ));
                }
            };
            sleep(events.retry.unwrap_or(PAUSE).min(MAX_PAUSE)).await;
            match self.get(Some(&last)).await.ok().filter(is_stream) {
                Some(response) => {
                    events = Events::resumed(response, &events);
                    failed_resumptions = 0;
                }
                None => failed_resumptions += 1,
            }
        }
    }

    async fn post(
        &self,
        text: &str,
        message: Option<&Message<'_>>,
    ) -> Result<Response<Body>, Failure> {
        let mut headers = self.headers.borrow().clone();
        if let Some(message) = message
            && let Some(version) = message.version()
        {
            headers::mirror(message, &version, &mut headers);
            self.link.gate.mirror_arguments(message, &mut headers);
        }
        let url = self
            .legacy_endpoint
            .borrow()
            .clone()
            .unwrap_or_else(|| self.remote.url.clone());
        self.remote
            .send(Method::POST, &url, headers, text.into())
            .await
    }

    async fn get(&self, after: Option<&str>) -> Result<Response<Body>, Failure> {
        let mut headers = self.headers.borrow().clone();
        if let Some(id) = after
            && let Ok(id) = HeaderValue::try_from(id)
        {
            headers.insert("last-event-id", id);
        }
        self.remote
            .send(Method::GET, &self.remote.url, headers, String::new())
            .await
    }

    fn learn_version(&self, frame: &Frame) {
        let Frame::Text(text) = frame else { return };
        let version = message::all(text)
            .find_map(|message| json::text(json::at(message.result?, &["protocolVersion"])?));
        if let Some(version) = version
            && let Ok(version) = HeaderValue::try_from(version)
        {
            self.headers.borrow_mut().insert(VERSION, version);
        }
    }

    /// The server's own error passes if it names the request.
    async fn refusal(&self, response: Response<Body>, ids: &[Id]) -> Failure {
        let status = response.status();
        let mut said = String::new();
        if let Some(Frame::Text(text)) = Events::of(response).next_message().await {
            let cause = message::all(&text)
                .find_map(|message| json::text(json::at(message.error?, &["message"])?));
            if let Some(cause) = cause {
                said = format!(": {}", clipped(&cause, 300));
            }
            if message::all(&text).any(|message| message.id.is_some_and(|id| ids.contains(&id))) {
                self.link.take_from_server(Frame::Text(text)).await;
            }
        }
        let hint = match status.as_u16() {
            401 | 403 => format!("; {}", self.remote.how_to_sign_in()),
            300..=399 => "; a person should give the proxy the new address".into(),
            _ => String::new(),
        };
        Failure::new(
            ending_of(status),
            format!("answered with HTTP {status}{said}{hint}"),
        )
    }

    fn run_unasked_stream(&self, stream: impl Future<Output = ()> + 'static) {
        let mut unasked_stream = JoinSet::new();
        unasked_stream.spawn_local(stream);
        self.unasked_stream.replace(unasked_stream);
    }

    async fn listen(self: Rc<Self>) {
        let mut last_id = None;
        let mut pause = PAUSE;
        loop {
            match self.get(last_id.as_deref()).await {
                Ok(response) if is_stream(&response) => {
                    let mut events = Events::of(response);
                    while let Some(frame) = events.next_message().await {
                        self.link.take_from_server(frame).await;
                    }
                    last_id = events.last_id.or(last_id);
                    pause = events.retry.unwrap_or(PAUSE).min(MAX_PAUSE);
                }
                Ok(response) if !response.status().is_server_error() => return,
                _ => pause = MAX_PAUSE.min(2 * pause),
            }
            sleep(pause.max(TICK)).await;
        }
    }

    /// To HTTP+SSE, where all answers come on one stream and the session ends with it.
    async fn fall_back(self: &Rc<Self>) -> bool {
        let Some((mut events, endpoint)) = self.remote.open_legacy_stream(2 * ORDER_TIMEOUT).await
        else {
            return false;
        };
        self.legacy_endpoint.replace(Some(endpoint));
        let this = Rc::clone(self);
        self.run_unasked_stream(async move {
            while let Some(frame) = events.next_message().await {
                this.link.take_from_server(frame).await;
            }
            this.is_lost.set(true);
            this.link.end("closed its stream").await;
        });
        true
    }

    /// A server that has restarted knows no session, and the client cannot be told to start another.
    async fn renew(self: &Rc<Self>, forgotten: Option<HeaderValue>) -> bool {
        let _alone = self.renewing.lock().await;
        let (Some(forgotten), Some(handshake)) = (forgotten, self.handshake.borrow().clone())
        else {
            return false;
        };
        if self.headers.borrow().get(SESSION) != Some(&forgotten) {
            return true;
        }
        let Ok(response) = self
            .remote
            .send(Method::POST, &self.remote.url, HeaderMap::new(), handshake)
            .await
        else {
            return false;
        };
        if !response.status().is_success() {
            return false;
        }
        let Some(session) = response.headers().get(SESSION).cloned() else {
            return false;
        };
        Events::of(response).next_message().await;
        let mut headers = self.headers.borrow().clone();
        headers.insert(SESSION, session);
        let ready = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#.into();
        let is_ready = self
            .remote
            .send(Method::POST, &self.remote.url, headers.clone(), ready)
            .await
            .is_ok();
        self.headers.replace(headers);
        self.run_unasked_stream(Rc::clone(self).listen());
        is_ready
    }
}
