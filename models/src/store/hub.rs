//! Asks the hub about a model's files, and for them.

use std::io::Read;
use std::time::Duration;

use sysknife_base::text::{clipped, visible};
use sysknife_base::{Refusal, Result};
use ureq::http::{Method, Request, Response, StatusCode, Uri};
use ureq::{Agent, Body, Proxy};

use super::digest::{Expected, SHA1_DIGITS, SHA256_DIGITS, is_hex};
use super::wanted::{CONFIG, within_limit};
use crate::web;

const MAX_REDIRECTS: usize = 10;
const CHECK_ENDPOINT: &str =
    "check that HF_ENDPOINT is unset, or is a mirror's address such as https://hub.example.com";

pub struct Hub {
    pub endpoint: String,
    pub token: Option<String>,
    pub is_offline: bool,
    pub proxy: Option<Proxy>,
    /// How long the hub may be silent. A download as a whole has no deadline.
    pub timeout: Duration,
}

/// A model at one commit.
pub struct Model<'a> {
    hub: &'a Hub,
    agent: Agent,
    origin: String,
    name: &'a str,
    pub commit: String,
}

impl Hub {
    pub fn find<'a>(&'a self, name: &'a str, revision: &str) -> Result<Model<'a>> {
        if self.is_offline {
            let hint = format!("unset it, or run `sysknife models pull {name} --from FOLDER`");
            return Err(Refusal::unavailable(
                format!("HF_HUB_OFFLINE is set, so {name} was not pulled"),
                hint,
            ));
        }
        let origin = origin(&self.endpoint)
            .ok_or_else(|| Refusal::invalid("HF_ENDPOINT is not a URL", CHECK_ENDPOINT))?;
        let mut model = Model {
            hub: self,
            agent: self.agent(),
            origin,
            name,
            commit: String::new(),
        };
        let answer = model.ask(Method::HEAD, &revision.replace('/', "%2F"), CONFIG)?;
        if answer.status() == StatusCode::NOT_FOUND {
            return Err(not_found(name, revision, header(&answer, "x-error-code")));
        }
        let is_as_asked = |commit: &&str| !is_hex(revision, SHA1_DIGITS) || *commit == revision;
        let commit = header(&answer, "x-repo-commit")
            .filter(|commit| is_hex(commit, SHA1_DIGITS))
            .filter(is_as_asked);
        model.commit = commit
            .ok_or_else(|| model.strange(&format!("did not name the commit of {revision}")))?
            .into();
        Ok(model)
    }

    fn agent(&self) -> Agent {
        let timeout = Some(self.timeout);
        let client = web::client().proxy(self.proxy.clone()).max_redirects(0);
        let client = client
            .timeout_resolve(timeout)
            .timeout_connect(timeout)
            .timeout_recv_response(timeout);
        client
            .timeout_per_read(timeout)
            .timeout_per_write(timeout)
            .build()
            .into()
    }
}

impl Model<'_> {
    pub fn describe(&self, file: &str) -> Result<Option<Expected>> {
        let answer = self.ask(Method::HEAD, &self.commit, file)?;
        if answer.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let either = |linked, plain| header(&answer, linked).or(header(&answer, plain));
        let etag = either("x-linked-etag", "etag")
            .map(|etag| etag.trim_start_matches("W/").trim_matches('"'));
        let etag = etag.filter(|etag| is_hex(etag, SHA1_DIGITS) || is_hex(etag, SHA256_DIGITS));
        let bytes = either("x-linked-size", "content-length").and_then(|size| size.parse().ok());
        let (etag, bytes) = etag
            .zip(bytes)
            .ok_or_else(|| self.strange(&format!("gave no digest and size of {file}")))?;
        Ok(Some(Expected {
            etag: etag.into(),
            bytes: within_limit(file, bytes)?,
        }))
    }

    pub fn download(&self, file: &str) -> Result<impl Read + use<>> {
        let answer = self.ask(Method::GET, &self.commit, file)?;
        match answer.status() {
            StatusCode::OK => Ok(answer.into_body().into_reader()),
            _ => Err(self.strange(&format!("listed {file} but did not send it"))),
        }
    }

    /// Redirects are followed here, because the hub states digests on them, and the token must survive only some.
    fn ask(&self, method: Method, revision: &str, file: &str) -> Result<Response<Body>> {
        let mut url = format!(
            "{}/{}/resolve/{revision}/{file}",
            self.hub.endpoint, self.name
        );
        let mut stated = Vec::new();
        for _ in 0..=MAX_REDIRECTS {
            let mut answer = self.send(&method, &url)?;
            for (name, value) in stated {
                answer.headers_mut().insert(name, value);
            }
            let kept = ["x-repo-commit", "x-linked-etag", "x-linked-size"];
            stated = kept
                .iter()
                .filter_map(|&name| Some((name, answer.headers().get(name)?.clone())))
                .collect();
            let status = answer.status();
            if !status.is_redirection() {
                let is_answer = status.is_success() || status == StatusCode::NOT_FOUND;
                return if is_answer {
                    Ok(answer)
                } else {
                    Err(self.refused(status))
                };
            }
            if method == Method::HEAD && stated.len() == kept.len() {
                return Ok(answer);
            }
            let next = header(&answer, "location").and_then(|location| redirected(&url, location));
            url = next.ok_or_else(|| {
                self.strange("redirected to an address that is malformed or not encrypted")
            })?;
        }
        Err(self.strange("redirected too often"))
    }

    fn send(&self, method: &Method, url: &str) -> Result<Response<Body>> {
        let origin = origin(url).unwrap_or_default();
        let mut request = Request::builder()
            .method(method)
            .uri(url)
            .header("accept-encoding", "identity");
        if let Some(token) = &self.hub.token
            && origin == self.origin
        {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let request = request.body(()).map_err(|_| {
            Refusal::invalid(
                "the hub's token has characters that no token has",
                "check HF_TOKEN, or the token file",
            )
        })?;
        self.agent.run(request).map_err(|error| {
            let hint = format!(
                "check the network and HTTPS_PROXY, or run `sysknife models pull {} --from FOLDER`",
                self.name
            );
            Refusal::unavailable(
                format!(
                    "cannot reach {origin}: {}",
                    visible(&clipped(&error.to_string(), 200))
                ),
                hint,
            )
        })
    }

    fn refused(&self, status: StatusCode) -> Refusal {
        let Self { name, origin, .. } = self;
        let (cause, hint) = match status.as_u16() {
            401 if self.hub.token.is_some() => (
                "did not accept the token for",
                "check the name, and that HF_TOKEN or the token file is current",
            ),
            // The hub does not tell strangers whether a private model exists.
            401 => (
                "has no public model",
                "check the name; a private or gated model needs HF_TOKEN",
            ),
            403 => (
                "forbids access to",
                "accept the model's terms on its page, with the account of HF_TOKEN",
            ),
            429 => (
                "has had too many requests to serve",
                "wait a few minutes, or set HF_TOKEN for a higher limit",
            ),
            _ => ("failed to serve", "pull again later"),
        };
        let error = format!("{origin} {cause} {name} (HTTP {})", status.as_u16());
        match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Refusal::forbidden(error, hint),
            _ => Refusal::unavailable(error, hint),
        }
    }

    fn strange(&self, what: &str) -> Refusal {
        Refusal::unavailable(format!("{} {what}", self.origin), CHECK_ENDPOINT)
    }
}

fn not_found(name: &str, revision: &str, code: Option<&str>) -> Refusal {
    let error = match code {
        Some("RevisionNotFound") => format!("{name} has no revision {revision}"),
        Some("EntryNotFound") => format!("{name} has no {CONFIG}, so it is not a BERT model"),
        _ => format!("the hub has no model {name} at revision {revision} (HTTP 404)"),
    };
    Refusal::invalid(error, "check the name and the revision on the model's page")
}

fn header<'a>(answer: &'a Response<Body>, name: &str) -> Option<&'a str> {
    answer.headers().get(name)?.to_str().ok()
}

/// Scheme, host and port, without any password.
fn origin(url: &str) -> Option<String> {
    let uri: Uri = url.parse().ok()?;
    let scheme = uri
        .scheme_str()
        .filter(|scheme| ["http", "https"].contains(scheme))?;
    Some(format!(
        "{scheme}://{}",
        uri.authority()?.as_str().rsplit('@').next()?
    ))
}

pub fn redirected(from: &str, location: &str) -> Option<String> {
    let uri: Uri = from.parse().ok()?;
    let scheme = uri.scheme_str()?;
    let url = match location.as_bytes() {
        [b'/', b'/', ..] => format!("{scheme}:{location}"),
        [b'/', ..] => format!("{scheme}://{}{location}", uri.authority()?),
        _ => location.into(),
    };
    (origin(&url)?.starts_with("https:") || scheme == "http").then_some(url)
}
