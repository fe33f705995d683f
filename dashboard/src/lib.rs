//! A read-only view of the user's journal and the daemon's log: logs → index → REST and WebSocket → a page.
//!
//! No route approves, denies or changes anything.
//!
//! Start at [`serve`], which lists the routes. `follow` reads both logs into the index in `store`,
//! and each other module answers one route from it.

mod access;
mod assets;
mod chains;
mod changes;
mod event;
mod events;
mod export;
mod follow;
mod live;
mod metrics;
mod overview;
mod points;
mod reasons;
mod scan;
mod sessions;
mod sieve;
mod store;
mod undo;

use std::io::Write;
use std::net::SocketAddr;
use std::sync::{Arc, RwLock, RwLockReadGuard};

use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router, middleware};
use sysknife_base::{Code, Refusal, Result};
use sysknife_guard::Guard;
use sysknife_guard::token::Token;
use sysknife_protocol::Client;
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::reasons::Reasons;
use crate::store::Store;

/// Holds the token, if it is not to be random.
pub const TOKEN_VARIABLE: &str = "SYSKNIFE_DASHBOARD_TOKEN";
/// Used if it is free and no other is named.
const DEFAULT_PORT: u16 = 7475;

struct Dashboard {
    guard: Guard,
    daemon: Client,
    token: Token,
    is_local: bool,
    store: RwLock<Store>,
    reasons: Reasons,
    undo: undo::Answers,
    /// Wakes after each change of the store.
    changes: watch::Sender<()>,
}

type Shared = Arc<Dashboard>;

/// Prints its address, and serves until the process ends.
pub async fn serve(address: Option<SocketAddr>, guard: Guard, daemon: Client) -> Result<()> {
    let token = Token::new(TOKEN_VARIABLE)?;
    let (listener, address) = bind(address).await?;
    let url = format!("http://{address}/?{}", token.query());
    let store = RwLock::default();
    let changes = watch::Sender::new(());
    let is_local = address.ip().is_loopback();
    let dashboard = Arc::new(Dashboard {
        reasons: Reasons::of(&guard),
        undo: undo::Answers::default(),
        guard,
        daemon,
        token,
        is_local,
        store,
        changes,
    });
    follow::start(&dashboard).await;

    let routes = Router::new()
        .route("/api/events", get(events::list))
        .route("/api/export.csv", get(export::csv))
        .route("/api/overview", get(overview::get))
        .route("/api/status", get(overview::status))
        .route("/api/sessions", get(sessions::list))
        .route("/api/points", get(points::list))
        .route("/api/chains", get(chains::list))
        .route("/api/changes", get(changes::list))
        .route("/api/changes/{txn}", get(changes::show))
        .route(
            "/api/scan",
            post(scan::post).layer(DefaultBodyLimit::max(scan::MAX_BODY_BYTES)),
        )
        .route("/metrics", get(metrics::get))
        .route("/ws", get(live::connect))
        .fallback(get(assets::get))
        .layer(middleware::from_fn_with_state(
            Arc::clone(&dashboard),
            access::check,
        ))
        .with_state(dashboard);
    let _ = writeln!(std::io::stdout(), "{url}");
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    axum::serve(listener, routes)
        .await
        .map_err(|error| Refusal::unavailable(error.to_string(), "start it again"))
}

async fn bind(named: Option<SocketAddr>) -> Result<(TcpListener, SocketAddr)> {
    let choices: Vec<SocketAddr> = match named {
        Some(address) => vec![address],
        None => vec![
            ([127, 0, 0, 1], DEFAULT_PORT).into(),
            ([127, 0, 0, 1], 0).into(),
        ],
    };
    let bound = TcpListener::bind(&choices[..])
        .await
        .and_then(|listener| listener.local_addr().map(|address| (listener, address)));
    bound.map_err(|error| {
        Refusal::unavailable(
            format!("cannot listen on {}: {error}", choices[0]),
            "choose another port; 0 takes a free one",
        )
    })
}

impl Dashboard {
    fn store(&self) -> RwLockReadGuard<'_, Store> {
        self.store.read().expect("a panic aborts")
    }

    fn update<T>(&self, change: impl FnOnce(&mut Store) -> T) -> T {
        let result = change(&mut self.store.write().expect("a panic aborts"));
        self.changes.send_replace(());
        result
    }
}

/// Reading the logs may take a while, and must not hold up other requests.
async fn blocking<T: Send + 'static>(
    dashboard: &Shared,
    work: impl FnOnce(&Dashboard) -> T + Send + 'static,
) -> T {
    let dashboard = Arc::clone(dashboard);
    tokio::task::spawn_blocking(move || work(&dashboard))
        .await
        .expect("a panic aborts")
}

/// One word of a command that a person will paste into a shell.
fn quoted(text: &str) -> String {
    // Only a zero byte cannot be quoted, and no path has one.
    shlex::try_quote(text).unwrap_or_default().into()
}

/// A refusal, as an HTTP answer.
pub struct Failure(Refusal);

type Answer<T> = std::result::Result<Json<T>, Failure>;

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self(refusal)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = match self.0.code {
            Code::Limit => StatusCode::PAYLOAD_TOO_LARGE,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Code::Forbidden | Code::Protected => StatusCode::FORBIDDEN,
            _ => StatusCode::BAD_REQUEST,
        };
        (status, Json(self.0)).into_response()
    }
}
