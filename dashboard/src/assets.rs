//! The page, which is in the binary.

use axum::http::Uri;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::{Json, http::StatusCode};
use sysknife_base::Refusal;

macro_rules! assets {
    ($($name:literal),* $(,)?) => { [$(($name, include_str!(concat!("../assets/", $name)))),*] };
}

const ASSETS: [(&str, &str); 20] = assets![
    "index.html",
    "style.css",
    "icon.svg",
    "app.js",
    "api.js",
    "dom.js",
    "parts.js",
    "detail.js",
    "chart.js",
    "graph.js",
    "feed.js",
    "diff.js",
    "files.js",
    "filters.js",
    "views/overview.js",
    "views/events.js",
    "views/chains.js",
    "views/sessions.js",
    "views/session.js",
    "views/changes.js",
];

fn find(path: &str) -> Option<(&'static str, &'static str)> {
    let name = match path {
        "/" => "index.html",
        "/favicon.ico" => "icon.svg",
        _ => path.strip_prefix('/')?,
    };
    ASSETS.into_iter().find(|asset| asset.0 == name)
}

pub fn has(path: &str) -> bool {
    find(path).is_some()
}

pub async fn get(uri: Uri) -> Response {
    let Some((name, body)) = find(uri.path()) else {
        return (
            StatusCode::NOT_FOUND,
            Json(Refusal::invalid(
                "there is no such route",
                "docs/dashboard.md lists them",
            )),
        )
            .into_response();
    };
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        _ => "image/svg+xml",
    };
    ([(CONTENT_TYPE, kind)], body).into_response()
}
