//! Who may ask, and what a browser may do with the answer.

use std::net::IpAddr;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use sysknife_base::Refusal;
use sysknife_guard::token::is_loopback;

use crate::{Shared, assets};

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// The page's own files hold nothing of the user's, and need no token.
pub async fn check(State(dashboard): State<Shared>, request: Request, next: Next) -> Response {
    let authorization = request
        .headers()
        .get(AUTHORIZATION)
        .and_then(|value| value.to_str().ok());
    let mut response = if !is_own(request.headers(), dashboard.is_local) {
        let refusal = Refusal::forbidden(
            "the request names a foreign Host or Origin",
            "use the address that was printed",
        );
        (StatusCode::FORBIDDEN, Json(refusal)).into_response()
    } else if assets::has(request.uri().path())
        || dashboard.token.is_in(authorization, request.uri().query())
    {
        next.run(request).await
    } else {
        let hint = "send the one that `sysknife dashboard` printed, as `Authorization: Bearer` or in the address";
        let refusal = Refusal::forbidden("the token is missing or wrong", hint);
        (
            StatusCode::UNAUTHORIZED,
            [(WWW_AUTHENTICATE, "Bearer")],
            Json(refusal),
        )
            .into_response()
    };
    for (name, value) in HEADERS {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}

/// The port may differ, as through an SSH tunnel. A name that anyone's DNS could point here is foreign.
fn is_own(headers: &HeaderMap, is_local: bool) -> bool {
    let [host] = headers.get_all(HOST).iter().collect::<Vec<_>>()[..] else {
        return false;
    };
    let Ok(host) = Authority::try_from(host.as_bytes()) else {
        return false;
    };
    let is_this_machine = |name: &str| {
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || nix::unistd::gethostname().is_ok_and(|hostname| hostname.eq_ignore_ascii_case(name))
    };
    let is_same = |origin: &HeaderValue| {
        origin
            .to_str()
            .ok()
            .and_then(|origin| origin.split_once("://"))
            .is_some_and(|(_, origin_host)| host == origin_host)
    };
    !host.as_str().contains('@')
        && (is_loopback(host.host()) || !is_local && is_this_machine(host.host()))
        && headers.get_all(ORIGIN).iter().all(is_same)
}
