//! The HTTP headers that repeat parts of a message. Decisions are made on the message alone.

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::HeaderMap;
use hyper::header::{HeaderName, HeaderValue};
use serde_json::Value;

use super::json;
use super::message::Message;

pub const SESSION: &str = "mcp-session-id";
pub const VERSION: &str = "mcp-protocol-version";
const METHOD: &str = "mcp-method";
const NAME: &str = "mcp-name";

pub fn get<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub fn name_of(message: &Message) -> Option<String> {
    let key = match message.method.as_deref()? {
        "tools/call" | "prompts/get" => "name",
        "resources/read" => "uri",
        "tasks/get" | "tasks/update" | "tasks/cancel" => "taskId",
        _ => return None,
    };
    json::text(message.param(&[key])?)
}

/// For a request that has a [`Message::version`].
pub fn mirror(message: &Message, version: &str, headers: &mut HeaderMap) {
    headers.insert(VERSION, encoded(version));
    if let Some(method) = &message.method {
        headers.insert(METHOD, encoded(method));
    }
    if let Some(name) = name_of(message) {
        headers.insert(NAME, encoded(&name));
    }
}

/// The arguments that a tool's schema marks with `x-mcp-header`.
pub fn mirror_arguments(schema: &Value, arguments: &Value, headers: &mut HeaderMap) {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let header = property["x-mcp-header"]
            .as_str()
            .and_then(|suffix| HeaderName::try_from(format!("mcp-param-{suffix}")).ok());
        match (header, &arguments[name]) {
            (Some(header), Value::String(text)) => drop(headers.insert(header, encoded(text))),
            (Some(header), value @ (Value::Bool(_) | Value::Number(_))) => {
                drop(headers.insert(header, encoded(&value.to_string())))
            }
            (_, inner) => mirror_arguments(property, inner, headers),
        }
    }
}

/// A header that says otherwise than the message. A server that trusted it would do what nobody judged.
pub fn contradiction(message: &Message, headers: &HeaderMap) -> Option<&'static str> {
    let expected = [
        (METHOD, message.method.clone()),
        (NAME, name_of(message)),
        (VERSION, message.version()),
    ];
    let differs = |name, expected: &str| {
        headers
            .get_all(name)
            .iter()
            .any(|value| decoded(value).as_deref() != Some(expected.as_bytes()))
    };
    expected
        .into_iter()
        .find(|(name, expected)| {
            expected
                .as_ref()
                .is_some_and(|expected| differs(*name, expected))
        })
        .map(|(name, _)| name)
}

fn encoded(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && packed(text).is_none();
    let text = if is_plain {
        text.into()
    } else {
        format!("=?base64?{}?=", BASE64_STANDARD.encode(text))
    };
    HeaderValue::try_from(text).expect("it is printable ASCII")
}

fn decoded(value: &HeaderValue) -> Option<Vec<u8>> {
    let text = value.to_str().ok()?;
    match packed(text) {
        Some(base64) => BASE64_STANDARD.decode(base64).ok(),
        None => Some(text.into()),
    }
}

fn packed(text: &str) -> Option<&str> {
    text.strip_prefix("=?base64?")?.strip_suffix("?=")
}
