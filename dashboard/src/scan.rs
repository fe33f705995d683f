//! `POST /api/scan`.

use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use axum::extract::rejection::BytesRejection;
use serde::Deserialize;
use sysknife_base::Refusal;
use sysknife_guard::content::{self, Direction};

use crate::{Answer, Shared, blocking};

pub const MAX_BODY_BYTES: usize = 16 << 20;

#[derive(Deserialize)]
struct Question {
    text: String,
    #[serde(default)]
    direction: Direction,
    tool: Option<String>,
}

pub async fn post(
    State(dashboard): State<Shared>,
    body: Result<Bytes, BytesRejection>,
) -> Answer<content::Answer> {
    let body = body.map_err(|_| {
        Refusal::limit(
            "the body is over 16 MiB, or was cut off",
            "scan it in parts",
        )
    })?;
    let Question {
        text,
        direction,
        tool,
    } = serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body)).map_err(
        |error| {
            Refusal::invalid(
                format!("the body cannot be read: {error}"),
                r#"send {"text": "…"}"#,
            )
        },
    )?;
    Ok(Json(
        blocking(&dashboard, move |dashboard| {
            dashboard.guard.scan(&text, direction, tool.as_deref())
        })
        .await?,
    ))
}
