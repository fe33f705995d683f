//! Requests to an HTTP server.

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::Bytes;
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderName, HeaderValue, LOCATION};
use hyper::{HeaderMap, Method, Response, StatusCode, Uri};
use reqwest::{Body, Client, Url};
use sysknife_base::{Refusal, Result};
use sysknife_guard::Folders;
use sysknife_guard::journal::Ending;

use super::transport;
use crate::login::Renewal;
use crate::wire::frame::{Collector, Frame};
use crate::wire::{headers, sse};

pub const EVENT_STREAM: &str = "text/event-stream";
pub const JSON: &str = "application/json";
const MAX_REDIRECTS: usize = 3;

pub struct Remote {
    pub url: Uri,
    /// It speaks HTTP+SSE, the transport of revision 2024-11-05.
    pub is_legacy_sse: Cell<bool>,
    headers: HeaderMap,
    client: Client,
    /// None if the user gives the credentials in a header or in the address.
    login: Option<Rc<Renewal>>,
}

/// A request that the server did not answer.
pub struct Failure {
    /// Whether it may have taken effect.
    pub ending: Ending,
    /// The reason, worded to follow "the server".
    pub why: String,
}

impl Failure {
    pub fn new(ending: Ending, why: impl Into<String>) -> Self {
        Self {
            ending,
            why: why.into(),
        }
    }
}

/// For a status that is no success. A server that breaks down may have acted first.
pub fn ending_of(status: StatusCode) -> Ending {
    if status.is_server_error() {
        Ending::Unknown
    } else {
        Ending::Failed
    }
}

impl Remote {
    pub fn new(url: &str, written_headers: &[String], folders: &Folders) -> Result<Self> {
        let address = expanded(url)?;
        let faulty =
            || Refusal::invalid("--url is no HTTP address", "write it as https://host/mcp");
        let url = address
            .parse::<Uri>()
            .ok()
            .filter(|url| matches!(url.scheme_str(), Some("http" | "https")))
            .ok_or_else(faulty)?;
        let parsed = Url::parse(&address).map_err(|_| faulty())?;
        let mut headers = HeaderMap::new();
        for (at, written) in written_headers.iter().enumerate() {
            // The header is not quoted, since it is likely to hold a token.
            let faulty = || {
                Refusal::invalid(
                    format!("--header number {} is no header", at + 1),
                    "write it as 'Name: value'",
                )
            };
            let (name, value) = written.split_once(':').ok_or_else(faulty)?;
            let value = HeaderValue::try_from(expanded(value)?.trim()).map_err(|_| faulty())?;
            headers.append(
                HeaderName::try_from(name.trim()).map_err(|_| faulty())?,
                value,
            );
        }
        let has_credentials = headers.contains_key(AUTHORIZATION) || !parsed.username().is_empty();
        let login = Renewal::of(&address, folders).filter(|_| !has_credentials);
        Ok(Self {
            url,
            is_legacy_sse: Cell::new(false),
            headers,
            client: transport::client(&parsed)?,
            login,
        })
    }

    /// What a person can do about a server that refuses the proxy.
    pub fn how_to_sign_in(&self) -> String {
        let by_header = "give the proxy a token with --header 'Authorization: Bearer ${NAME}'";
        match &self.login {
            Some(login) => format!(
                "a person can sign in with `{}`, or {by_header}",
                login.command()
            ),
            None => format!("a person can {by_header}"),
        }
    }

    pub async fn send(
        &self,
        method: Method,
        url: &Uri,
        mut headers: HeaderMap,
        body: String,
    ) -> Result<Response<Body>, Failure> {
        if method == Method::POST {
            // Another charset would make the server read other text than was judged.
            headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
        }
        let accepted = if method == Method::GET {
            EVENT_STREAM
        } else {
            "application/json, text/event-stream"
        };
        headers
            .entry(ACCEPT)
            .or_insert(HeaderValue::from_static(accepted));
        headers.extend(self.headers.clone());
        let body = Bytes::from(body);
        let Some(login) = &self.login else {
            return self.follow(&method, url, &headers, &body).await;
        };
        let token = login.token();
        headers.extend(token.as_deref().and_then(bearer));
        let response = self.follow(&method, url, &headers, &body).await?;
        // Nobody wants to sign in only to end a session.
        if method == Method::DELETE {
            return Ok(response);
        }
        let Some(token) = login.after(&response, token).await else {
            return Ok(response);
        };
        headers.remove(AUTHORIZATION);
        headers.extend(bearer(&token));
        self.follow(&method, url, &headers, &body).await
    }

    /// Sends one request, and again wherever the server redirects it within its own origin.
    async fn follow(
        &self,
        method: &Method,
        url: &Uri,
        headers: &HeaderMap,
        body: &Bytes,
    ) -> Result<Response<Body>, Failure> {
        let mut url = url.clone();
        for _ in 0..MAX_REDIRECTS {
            let request = self
                .client
                .request(method.clone(), url.to_string())
                .headers(headers.clone())
                .body(body.clone());
            let response = request.send().await.map_err(|error| {
                let is_unsent = error.is_connect() || error.is_builder();
                let cause = transport::root_cause(&error.without_url());
                if is_unsent {
                    Failure::new(Ending::Failed, format!("cannot be reached: {cause}"))
                } else {
                    Failure::new(Ending::Unknown, format!("broke off: {cause}"))
                }
            })?;
            let response = Response::from(response);
            if !matches!(response.status().as_u16(), 307 | 308) {
                return Ok(response);
            }
            let location = headers::get(response.headers(), LOCATION.as_str());
            match location.and_then(|location| self.at_same_origin(location)) {
                Some(moved) => url = moved,
                None => return Ok(response),
            }
        }
        Err(Failure::new(Ending::Failed, "redirects in a circle"))
    }

    /// None for another origin, which must not be sent the credentials.
    pub fn at_same_origin(&self, reference: &str) -> Option<Uri> {
        let folder = &self.url.path()[..=self.url.path().rfind('/')?];
        let target: Uri = match reference {
            _ if reference.starts_with('?') => {
                format!("{}{reference}", self.url.path()).parse().ok()?
            }
            _ if reference.starts_with('/')
                || reference.starts_with("http:")
                || reference.starts_with("https:") =>
            {
                reference.parse().ok()?
            }
            _ => format!("{folder}{reference}").parse().ok()?,
        };
        let origin = |url: &Uri| {
            (
                url.scheme().cloned(),
                url.host().map(str::to_lowercase),
                url.port_u16().filter(|port| ![80, 443].contains(port)),
            )
        };
        if target.host().is_some() && origin(&target) != origin(&self.url) {
            return None;
        }
        let mut parts = self.url.clone().into_parts();
        parts.path_and_query = target.path_and_query().cloned();
        Uri::from_parts(parts).ok()
    }

    /// If the server speaks HTTP+SSE: its one stream, and where messages are posted.
    pub async fn open_legacy_stream(&self, patience: Duration) -> Option<(Events, Uri)> {
        let open = async {
            let response = self
                .send(Method::GET, &self.url, HeaderMap::new(), String::new())
                .await
                .ok()
                .filter(is_stream)?;
            let mut events = Events::of(response);
            loop {
                let event = events.next().await?;
                if let (Some("endpoint"), Some(Frame::Text(endpoint))) =
                    (event.field("event"), &event.data)
                {
                    return Some((events, self.at_same_origin(endpoint)?));
                }
            }
        };
        let opened = tokio::time::timeout(patience, open).await.ok().flatten();
        if opened.is_some() {
            self.is_legacy_sse.set(true);
        }
        opened
    }
}

fn bearer(token: &str) -> Option<(HeaderName, HeaderValue)> {
    Some((AUTHORIZATION, format!("Bearer {token}").try_into().ok()?))
}

/// With `${NAME}` taken from the environment, so that a token need not be on the command line.
fn expanded(text: &str) -> Result<String> {
    let mut whole = String::new();
    let mut rest = text;
    while let Some((before, from_name)) = rest.split_once("${")
        && let Some((name, after)) = from_name.split_once('}')
    {
        let value = std::env::var(name).map_err(|_| {
            Refusal::invalid(
                format!("the variable {name} is not set"),
                "set it in the `env` of the server's entry",
            )
        })?;
        whole.extend([before, &value]);
        rest = after;
    }
    Ok(whole + rest)
}

pub fn is_stream(response: &Response<Body>) -> bool {
    let kind = headers::get(response.headers(), CONTENT_TYPE.as_str()).unwrap_or_default();
    response.status().is_success() && kind.to_ascii_lowercase().starts_with(EVENT_STREAM)
}

/// A response's events. A body that is no stream is one event.
pub struct Events {
    body: Option<Body>,
    stream: Option<sse::Reader>,
    whole: Collector,
    ready: VecDeque<sse::Event<Frame>>,
    /// From where, and after how long, the server lets the stream be resumed.
    pub last_id: Option<String>,
    pub retry: Option<Duration>,
}

impl Events {
    pub fn of(response: Response<Body>) -> Self {
        let stream = is_stream(&response).then(sse::Reader::default);
        Self {
            body: Some(response.into_body()),
            stream,
            whole: Collector::default(),
            ready: VecDeque::new(),
            last_id: None,
            retry: None,
        }
    }

    pub fn resumed(response: Response<Body>, earlier: &Self) -> Self {
        Self {
            last_id: earlier.last_id.clone(),
            retry: earlier.retry,
            ..Self::of(response)
        }
    }

    /// Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Option<sse::Event<Frame>> {
        while self.ready.is_empty() {
            let Some(Ok(piece)) = self.body.as_mut()?.frame().await else {
                self.body = None;
                if let Some(frame) = self.whole.finish() {
                    self.ready.push_back(sse::Event {
                        fields: String::new(),
                        data: Some(frame),
                    });
                }
                continue;
            };
            let bytes = piece.into_data().unwrap_or_default();
            match &mut self.stream {
                Some(stream) => stream.push(&bytes, &mut self.ready),
                None => self.whole.push(&bytes),
            }
        }
        let event = self.ready.pop_front()?;
        if let Some(id) = event.field("id") {
            self.last_id = Some(id.into());
        }
        if let Some(Ok(milliseconds)) = event.field("retry").map(str::parse) {
            self.retry = Some(Duration::from_millis(milliseconds));
        }
        Some(event)
    }

    pub async fn next_message(&mut self) -> Option<Frame> {
        loop {
            let event = self.next().await?;
            if event.is_message()
                && !matches!(&event.data, Some(Frame::Text(text)) if text.is_empty())
                && event.data.is_some()
            {
                return event.data;
            }
        }
    }
}
