//! Where the judge is and the key that it wants. Every request goes through here.

use std::io::{ErrorKind, Write};
use std::net::IpAddr;
use std::time::Duration;

use serde_json::Value;
use sysknife_base::Refusal;
use sysknife_base::text::{clipped, visible};
use sysknife_models_protocol::settings::Api;
use ureq::config::ConfigBuilder;
use ureq::http::{Response, Uri};
use ureq::typestate::AgentScope;
use ureq::{Agent, Body, Error, RequestBuilder};

use super::{Deadline, Failure, Settings};

const ANTHROPIC_URL: &str = "https://api.anthropic.com/v1";
const ANTHROPIC_KEY_VARIABLE: &str = "ANTHROPIC_API_KEY";
const ANTHROPIC_VERSION: &str = "2023-06-01";
pub const MAX_REPLY_BYTES: u64 = 64 << 10;
const MAX_LOGGED_BYTES: usize = 300;
const DEFAULT_PAUSE: Duration = Duration::from_secs(30);
/// Local servers take any key, and one such as `none` is also a word of the text.
const MIN_REAL_KEY_LENGTH: usize = 8;

pub struct Endpoint {
    agent: Agent,
    api: Api,
    url: String,
    key: Option<String>,
}

pub struct Reply {
    pub status: u16,
    pub body: String,
    retry_after: Option<Duration>,
}

impl Endpoint {
    pub fn new(
        settings: &Settings,
        variable: impl Fn(&str) -> Option<String>,
        client: ConfigBuilder<AgentScope>,
    ) -> Result<Self, Refusal> {
        let url = settings
            .url
            .as_deref()
            .or((settings.api == Api::Anthropic).then_some(ANTHROPIC_URL));
        let url = url.unwrap_or_default().trim_end_matches('/');
        let address = address(url)?;
        let key = key(settings, variable)?;
        let is_local = address.host().is_some_and(is_loopback);
        if key.is_some() && !is_local && address.scheme_str() != Some("https") {
            return Err(Refusal::invalid(
                "models.judge.url is plain http to another machine, so anyone on the way could read the key",
                "use https://, or a tunnel that ends on 127.0.0.1",
            ));
        }
        // A redirect would take the text and the key to a server that nobody chose, and so would a proxy for loopback.
        let client = if is_local { client.proxy(None) } else { client }.max_redirects(0);
        Ok(Self {
            agent: client.build().into(),
            api: settings.api,
            url: url.into(),
            key,
        })
    }

    pub fn get(&self, path: &str, deadline: Deadline) -> Result<Reply, Failure> {
        let request = self.prepared(self.agent.get(format!("{}/{path}", self.url)), deadline);
        request
            .call()
            .and_then(read)
            .map_err(|error| self.failure(&error, deadline))
    }

    pub fn post(&self, path: &str, body: &Value, deadline: Deadline) -> Result<Reply, Failure> {
        let request = self.prepared(self.agent.post(format!("{}/{path}", self.url)), deadline);
        let response = request
            .content_type("application/json")
            .send(body.to_string());
        response
            .and_then(read)
            .map_err(|error| self.failure(&error, deadline))
    }

    /// The body of a success. That of an error is only for the operator.
    pub fn accept(
        &self,
        Reply {
            status,
            body,
            retry_after,
        }: Reply,
    ) -> Result<String, Failure> {
        let failure = match (status, retry_after) {
            (200..300, _) => return Ok(body),
            (429 | 503 | 529, Some(wait)) => Failure::Paused(wait),
            (429 | 529, None) => Failure::Paused(DEFAULT_PAUSE),
            (401 | 403, _) => Failure::KeyRefused(status),
            _ => Failure::Status(status),
        };
        self.log(failure, &body);
        Err(failure)
    }

    pub fn without_key(&self, text: &str) -> String {
        let key = self
            .key
            .as_ref()
            .filter(|key| key.len() >= MIN_REAL_KEY_LENGTH);
        key.map_or_else(
            || text.into(),
            |key| text.replace(key, &format!("{}key]", sysknife_content::MASK)),
        )
    }

    /// The key goes first, since clipping could leave half of it.
    pub fn fit_to_log(&self, words: &str) -> String {
        visible(&clipped(self.without_key(words).trim(), MAX_LOGGED_BYTES))
    }

    fn log(&self, failure: Failure, words: &str) {
        // `eprintln` would panic once the terminal has gone.
        drop(writeln!(
            std::io::stderr(),
            "the judge {failure}: {}",
            self.fit_to_log(words)
        ));
    }

    fn prepared<B>(&self, request: RequestBuilder<B>, deadline: Deadline) -> RequestBuilder<B> {
        let request = request
            .config()
            .timeout_global(Some(deadline.left()))
            .build();
        match (self.api, &self.key) {
            (Api::OpenAi, None) => request,
            (Api::OpenAi, Some(key)) => request.header("authorization", format!("Bearer {key}")),
            (Api::Anthropic, None) => request.header("anthropic-version", ANTHROPIC_VERSION),
            (Api::Anthropic, Some(key)) => request
                .header("anthropic-version", ANTHROPIC_VERSION)
                .header("x-api-key", key),
        }
    }

    fn failure(&self, error: &Error, deadline: Deadline) -> Failure {
        use ErrorKind::{ConnectionRefused, HostUnreachable, NetworkUnreachable};
        let failure = match error {
            Error::Timeout(_) => return deadline.missed(),
            Error::BodyExceedsLimit(_) => return Failure::Oversized,
            Error::HostNotFound | Error::ConnectionFailed | Error::ConnectProxyFailed(_) => {
                Failure::Unreachable
            }
            Error::Tls(_) | Error::Rustls(_) => Failure::Untrusted,
            Error::Io(cause)
                if cause
                    .get_ref()
                    .is_some_and(|inner| inner.is::<rustls::Error>()) =>
            {
                Failure::Untrusted
            }
            Error::Io(cause)
                if matches!(
                    cause.kind(),
                    ConnectionRefused | HostUnreachable | NetworkUnreachable
                ) =>
            {
                Failure::Unreachable
            }
            // The standard library has no kind for a name that does not resolve.
            Error::Io(cause) if cause.to_string().starts_with("failed to lookup") => {
                Failure::Unreachable
            }
            _ => Failure::Broken,
        };
        self.log(failure, &error.to_string());
        failure
    }
}

/// The refusal does not quote it, since it may hold a password.
fn address(url: &str) -> Result<Uri, Refusal> {
    let is_plain = |uri: &Uri| {
        matches!(uri.scheme_str(), Some("http" | "https"))
            && uri.authority().is_some_and(|authority| {
                !authority.host().is_empty() && !authority.as_str().contains('@')
            })
            && !url.contains(['?', '#'])
    };
    url.parse().ok().filter(is_plain).ok_or_else(|| {
        Refusal::invalid(
            "models.judge.url is not an address, or has a login or a query in it",
            "write it like http://127.0.0.1:8080/v1, and name the key's variable in key_variable",
        )
    })
}

fn key(
    settings: &Settings,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<String>, Refusal> {
    let usual = (settings.api == Api::Anthropic).then_some(ANTHROPIC_KEY_VARIABLE);
    let Some(name) = settings.key_variable.as_deref().or(usual) else {
        return Ok(None);
    };
    // Another server that speaks Anthropic's API may need none.
    let is_needed = settings.key_variable.is_some() || settings.url.is_none();
    // A key that was pasted in place of its variable's name is not repeated.
    let shown = if name.len() < 32 && name == name.to_ascii_uppercase() {
        name
    } else {
        "that key_variable names"
    };
    let hint = "set it to the key where `sysknife models serve` starts";
    match variable(name)
        .map(|key| key.trim().to_owned())
        .filter(|key| !key.is_empty())
    {
        None if is_needed => Err(Refusal::unavailable(
            format!("the judge has no key: the variable {shown} is not set"),
            hint,
        )),
        Some(key) if !key.bytes().all(|byte| byte.is_ascii_graphic()) => Err(Refusal::invalid(
            format!("the variable {shown} holds characters that no key has"),
            hint,
        )),
        key => Ok(key),
    }
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host
            .trim_matches(['[', ']'])
            .parse()
            .is_ok_and(|address: IpAddr| address.to_canonical().is_loopback())
}

fn read(mut response: Response<Body>) -> Result<Reply, Error> {
    let retry_after = response
        .headers()
        .get("retry-after")
        .and_then(|value| pause_in(value.to_str().ok()?));
    let body = match response
        .body_mut()
        .with_config()
        .limit(MAX_REPLY_BYTES)
        .read_to_vec()
    {
        // An error's status counts whatever becomes of its body.
        Err(_) if !response.status().is_success() => Vec::new(),
        body => body?,
    };
    Ok(Reply {
        status: response.status().as_u16(),
        body: String::from_utf8_lossy(&body).into(),
        retry_after,
    })
}

/// Seconds or a date, brought to between a second and an hour.
fn pause_in(retry_after: &str) -> Option<Duration> {
    let until_date = || {
        let date = jiff::fmt::rfc2822::DateTimeParser::new()
            .parse_timestamp(retry_after)
            .ok()?;
        Some(date.duration_since(jiff::Timestamp::now()).as_secs_f64())
    };
    let seconds: f64 = retry_after.parse().ok().or_else(until_date)?;
    Duration::try_from_secs_f64(seconds.clamp(1.0, 3600.0)).ok()
}
