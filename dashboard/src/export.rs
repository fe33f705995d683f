//! `GET /api/export.csv`.

use std::convert::Infallible;

use axum::body::Body;
use axum::extract::State;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use sysknife_base::text::cell;

use crate::event::Event;
use crate::events::{Paging, Params};
use crate::store::{Filter, Order};
use crate::{Shared, blocking};

const COLUMNS: [&str; 13] = [
    "time", "log", "seq", "kind", "verdict", "outcome", "score", "agent", "server", "tool",
    "summary", "rules", "txn",
];
const BATCH_EVENTS: usize = 1000;

/// Everything that the filter lets through, newest first, and no faster than it is taken.
pub async fn csv(
    State(dashboard): State<Shared>,
    Params(filter): Params<Filter>,
    Params(paging): Params<Paging>,
) -> impl IntoResponse {
    dashboard.loaded().await;
    let start = (
        paging.before.unwrap_or_else(|| dashboard.store().end()),
        paging.limit.unwrap_or(usize::MAX),
    );
    let rows = stream::unfold(start, move |(cursor, left)| {
        let dashboard = dashboard.clone();
        let filter = filter.clone();
        async move {
            if left == 0 {
                return None;
            }
            let limit = left.min(BATCH_EVENTS);
            blocking(&dashboard, move |dashboard| {
                let (events, cursor) = dashboard.search(&filter, cursor, Order::NewestFirst, limit);
                Some((
                    lines(events.iter().map(cells)),
                    (
                        cursor,
                        if events.len() < limit {
                            0
                        } else {
                            left - limit
                        },
                    ),
                ))
            })
            .await
        }
    });
    let body = stream::iter([lines([COLUMNS.map(String::from)])])
        .chain(rows)
        .map(Ok::<_, Infallible>);
    let headers = [
        (CONTENT_TYPE, "text/csv; charset=utf-8"),
        (
            CONTENT_DISPOSITION,
            "attachment; filename=\"sysknife-events.csv\"",
        ),
    ];
    (headers, Body::from_stream(body))
}

fn cells(event: &Event) -> [String; 13] {
    let Event {
        time,
        log,
        seq,
        kind,
        verdict,
        outcome,
        score,
        agent,
        server,
        tool,
        summary,
        rules,
        txn,
        ..
    } = event;
    let mut values = json!([
        time,
        log,
        seq,
        kind,
        verdict,
        outcome,
        score,
        agent,
        server,
        tool,
        summary,
        rules.join(" "),
        txn
    ]);
    std::array::from_fn(|at| match values[at].take() {
        Value::Null => String::new(),
        Value::String(text) => cell(&text),
        other => other.to_string(),
    })
}

fn lines(records: impl IntoIterator<Item = [String; 13]>) -> Vec<u8> {
    let mut writer = csv::WriterBuilder::new()
        .terminator(csv::Terminator::CRLF)
        .from_writer(Vec::new());
    for record in records {
        writer.write_record(record).expect("memory can be written");
    }
    writer.into_inner().expect("memory can be written")
}
