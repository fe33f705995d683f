//! `GET /ws`. Each connection reads the index from a cursor of its own, so one that stalls keeps nothing from the others,
//! and nothing piles up for it.

use std::time::Duration;

use axum::extract::ws::{Message, WebSocket};
use axum::extract::{State, WebSocketUpgrade};
use axum::response::Response;
use serde::Deserialize;
use serde_json::json;

use crate::events::Params;
use crate::store::{Cursor, Filter, Order};
use crate::{Shared, blocking};

const MAX_MESSAGE_EVENTS: usize = 500;
/// Between two messages, once a connection has caught up.
const PAUSE: Duration = Duration::from_millis(50);
const SEND_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Deserialize)]
pub struct Start {
    after: Option<Cursor>,
    /// Also say when events that were sent have changed since this revision.
    revision: Option<u32>,
    /// Only say that something has changed.
    #[serde(default)]
    quiet: bool,
}

pub async fn connect(
    State(dashboard): State<Shared>,
    Params(filter): Params<Filter>,
    Params(start): Params<Start>,
    upgrade: WebSocketUpgrade,
) -> Response {
    // Taken before the handshake is answered, so that whatever the client does next comes after it.
    let (end, epoch) = {
        let store = dashboard.store();
        (store.end(), store.epoch)
    };
    let epoch = start
        .after
        .is_none_or(|after| !after.is_after(end))
        .then_some(epoch);
    let upgrade = upgrade.max_message_size(1024).read_buffer_size(1024);
    upgrade.on_upgrade(move |socket| async move {
        stream(
            socket,
            &dashboard,
            filter,
            start.after.unwrap_or(end),
            epoch,
            start,
        )
        .await;
    })
}

/// `epoch` is the one that `cursor` belongs to, if any.
async fn stream(
    mut socket: WebSocket,
    dashboard: &Shared,
    filter: Filter,
    mut cursor: Cursor,
    epoch: Option<u32>,
    start: Start,
) -> Option<()> {
    let is_quiet = start.quiet;
    let mut known_revision = start.revision;
    let mut changes = dashboard.changes.subscribe();
    if cursor != dashboard.store().end() {
        dashboard.loaded().await;
    }
    loop {
        changes.mark_unchanged();
        let (end, current, revision) = {
            let store = dashboard.store();
            (store.end(), store.epoch, store.revision)
        };
        if epoch != Some(current) {
            return send(
                &mut socket,
                json!({"events": [], "cursor": end, "reset": true}).to_string(),
            )
            .await;
        }
        let filter = filter.clone();
        let search = move |dashboard: &crate::Dashboard| {
            if is_quiet {
                (Vec::new(), end)
            } else {
                dashboard.search(&filter, cursor, Order::OldestFirst, MAX_MESSAGE_EVENTS)
            }
        };
        let (events, reached) = blocking(dashboard, search).await;
        let is_behind = events.len() == MAX_MESSAGE_EVENTS;
        cursor = if is_behind {
            reached
        } else {
            reached.latest(end)
        };
        let is_revised = known_revision
            .as_mut()
            .is_some_and(|known| std::mem::replace(known, revision) != revision);
        if is_quiet || is_revised || !events.is_empty() {
            send(
                &mut socket,
                json!({"events": events, "cursor": cursor, "revision": revision}).to_string(),
            )
            .await?;
        }
        if !is_behind {
            tokio::time::sleep(PAUSE).await;
            loop {
                tokio::select! {
                    changed = changes.changed() => break changed.ok()?,
                    message = socket.recv() => drop(message?.ok()?),
                }
            }
        }
    }
}

async fn send(socket: &mut WebSocket, text: String) -> Option<()> {
    tokio::time::timeout(SEND_TIMEOUT, socket.send(Message::text(text)))
        .await
        .ok()?
        .ok()
}
