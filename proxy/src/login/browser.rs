//! The person's part of a sign-in: their browser opens a link, and returns to a port of this machine.

use std::collections::HashMap;
use std::convert::Infallible;
use std::env;
use std::net::Ipv4Addr;
use std::process::{Command, Stdio};
use std::time::Duration;

use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use reqwest::Url;
use rmcp::transport::auth::AuthorizationCallback;
use sysknife_base::text::clipped;
use sysknife_base::{Refusal, Result};
use tokio::net::TcpListener;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::spawn_local;

const PATIENCE: Duration = Duration::from_secs(5 * 60);

/// The address to which the browser returns.
pub struct Callback {
    listener: TcpListener,
    pub address: String,
}

impl Callback {
    pub async fn listen(port: u16) -> Result<Self> {
        let unavailable = |error| {
            Refusal::unavailable(
                format!("cannot listen on port {port} for the browser: {error}"),
                "choose another with --port",
            )
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .await
            .map_err(unavailable)?;
        let bound = listener.local_addr().map_err(unavailable)?;
        Ok(Self {
            listener,
            address: format!("http://{bound}/callback"),
        })
    }

    /// Waits for the browser that has opened `link`.
    pub async fn answer_to(self, link: &Url) -> Result<AuthorizationCallback> {
        let state = parameters(link).remove("state");
        let answer = tokio::time::timeout(PATIENCE, self.first_with(state))
            .await
            .map_err(|_| {
                Refusal::unavailable("nobody signed in within 5 minutes", "start again")
            })?;
        AuthorizationCallback::from_redirect_url(answer.as_str()).map_err(|_| {
            let mut said = parameters(&answer);
            let cause = said.remove("error_description").or(said.remove("error"));
            Refusal::invalid(
                format!(
                    "the sign-in was refused: {}",
                    clipped(&cause.unwrap_or("no code came back".into()), 300)
                ),
                "start again, and allow the access",
            )
        })
    }

    /// Any page or user can reach the port, so only a request that knows `state` ends the wait.
    async fn first_with(self, state: Option<String>) -> Url {
        let (sender, mut answers) = unbounded_channel();
        loop {
            let connection = tokio::select! {
                Some(answer) = answers.recv() => return answer,
                Ok((connection, _)) = self.listener.accept() => connection,
            };
            let sender = sender.clone();
            let state = state.clone();
            let service = service_fn(move |request| {
                std::future::ready(Ok::<_, Infallible>(reply(&request, &state, &sender)))
            });
            // A browser opens spare connections and sends nothing on them.
            spawn_local(
                http1::Builder::new()
                    .keep_alive(false)
                    .serve_connection(TokioIo::new(connection), service),
            );
        }
    }
}

fn reply(
    request: &Request<Incoming>,
    state: &Option<String>,
    answers: &UnboundedSender<Url>,
) -> Response<String> {
    let answer = Url::parse(&format!("http://127.0.0.1{}", request.uri()))
        .ok()
        .filter(|answer| parameters(answer).remove("state") == *state);
    let (status, text) = match answer {
        Some(answer) => {
            // Nobody waits for a second answer.
            let _ = answers.send(answer);
            (
                StatusCode::OK,
                "sysknife has the answer. You can close this page.\n",
            )
        }
        None => (
            StatusCode::NOT_FOUND,
            "This is not the sign-in that sysknife waits for.\n",
        ),
    };
    Response::builder()
        .status(status)
        .header("content-type", "text/plain")
        .body(text.into())
        .expect("the header is valid")
}

fn parameters(address: &Url) -> HashMap<String, String> {
    address.query_pairs().into_owned().collect()
}

/// Starts `$BROWSER`, or else the desktop's browser. Returns false if there is neither.
pub fn open_browser(link: &str) -> bool {
    let is_set = |name| env::var_os(name).filter(|value| !value.is_empty());
    let has_desktop = is_set("DISPLAY").or(is_set("WAYLAND_DISPLAY")).is_some();
    let Some(program) = is_set("BROWSER").or(has_desktop.then(|| "xdg-open".into())) else {
        return false;
    };
    // The proxy's own streams carry the conversation.
    let started = Command::new(program)
        .arg(link)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
    let Ok(mut browser) = started else {
        return false;
    };
    std::thread::spawn(move || browser.wait());
    true
}
