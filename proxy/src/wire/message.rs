//! The outside of a JSON-RPC message.

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::json;

pub const PARSE_ERROR: i32 = -32700;
pub const INVALID_REQUEST: i32 = -32600;
pub const HEADER_MISMATCH: i32 = -32020;
/// The first code that JSON-RPC leaves to applications and MCP does not use.
pub const PROXY_ERROR: i32 = -32010;

const MAX_ID_LENGTH: usize = 1024;

/// A request's id or a progress token, as JSON in one spelling.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Id(pub String);

impl Id {
    pub fn of(raw: &RawValue) -> Option<Self> {
        let text = raw.get();
        if text.len() > MAX_ID_LENGTH {
            return None;
        }
        if text == "-0" {
            return Some(Self("0".into()));
        }
        if text.starts_with('"') {
            return Some(Self(Value::from(json::text(raw)?).to_string()));
        }
        let unsigned = text.trim_start_matches('-');
        if unsigned.bytes().all(|byte| byte.is_ascii_digit()) {
            return Some(Self(text.into()));
        }
        // JavaScript answers 1.0 with 1. Adding zero turns -0.0 into 0.
        let number = text.parse::<f64>().ok()? + 0.0;
        number.is_finite().then(|| Self(number.to_string()))
    }

    /// `"1"` for `1`, and the reverse. Some servers answer so, and some clients accept it.
    pub fn in_other_type(&self) -> Self {
        Self(if self.0.starts_with('"') {
            self.0.trim_matches('"').into()
        } else {
            format!("\"{}\"", self.0)
        })
    }
}

pub struct Message<'a> {
    pub text: &'a str,
    pub raw_id: Option<&'a RawValue>,
    /// None for a notification, and for an error that answers no request.
    pub id: Option<Id>,
    /// None for an answer.
    pub method: Option<String>,
    pub params: Option<&'a RawValue>,
    pub result: Option<&'a RawValue>,
    pub error: Option<&'a RawValue>,
}

/// The messages in a frame. Only a batch has several.
pub fn split(frame: &str) -> Vec<&str> {
    if frame.starts_with('[')
        && let Ok(batch) = serde_json::from_str::<Vec<&RawValue>>(frame)
        && !batch.is_empty()
    {
        return batch.into_iter().map(RawValue::get).collect();
    }
    vec![frame]
}

/// Those that can be read.
pub fn all(frame: &str) -> impl Iterator<Item = Message<'_>> {
    split(frame)
        .into_iter()
        .filter_map(|text| Message::parse(text).ok())
}

fn method_name(raw: &RawValue) -> Option<String> {
    let is_odd = |character: char| character.is_control() || character.is_whitespace();
    json::text(raw).filter(|name| !name.contains(is_odd))
}

impl<'a> Message<'a> {
    pub fn parse(text: &'a str) -> Result<Self, String> {
        let [raw_id, method, params, result, error] =
            json::members(text, ["id", "method", "params", "result", "error"])?;
        let [params, error] =
            [params, error].map(|member| member.filter(|raw| raw.get() != "null"));
        let method = match method {
            Some(raw) => Some(method_name(raw).ok_or("its method is no name")?),
            None => None,
        };
        let result =
            result.filter(|raw| raw.get() != "null" || error.is_none() && method.is_none());
        let id = raw_id.and_then(Id::of);
        if u8::from(method.is_some()) + u8::from(result.is_some()) + u8::from(error.is_some()) != 1
        {
            return Err("it must have exactly one of method, result and error".into());
        }
        if id.is_none() && (result.is_some() || raw_id.is_some_and(|raw| raw.get() != "null")) {
            return Err("its id is no string or number of at most 1,024 bytes".into());
        }
        Ok(Self {
            text,
            raw_id,
            id,
            method,
            params,
            result,
            error,
        })
    }

    pub fn is(&self, method: &str) -> bool {
        self.method.as_deref() == Some(method)
    }

    pub fn param(&self, path: &[&str]) -> Option<&'a RawValue> {
        json::at(self.params?, path)
    }

    /// Only requests without a handshake, from revision 2026-07-28 on, carry it.
    pub fn version(&self) -> Option<String> {
        json::text(self.param(&["_meta", "io.modelcontextprotocol/protocolVersion"])?)
    }

    pub fn progress_token(&self) -> Option<&'a RawValue> {
        self.param(if self.is("notifications/progress") {
            &["progressToken"]
        } else {
            &["_meta", "progressToken"]
        })
    }
}

pub fn result(id: &Id, result: &Value) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, id.0)
}

pub fn error(id: Option<&Id>, code: i32, message: &str, data: Option<Value>) -> String {
    let mut error = json!({"code": code, "message": message});
    if let Some(data) = data {
        error["data"] = json!({"sysknife": data});
    }
    format!(
        r#"{{"jsonrpc":"2.0","id":{},"error":{error}}}"#,
        id.map_or("null", |id| &id.0)
    )
}

pub fn cancellation(id: &Id, reason: &str) -> String {
    format!(
        r#"{{"jsonrpc":"2.0","method":"notifications/cancelled","params":{{"requestId":{},"reason":{}}}}}"#,
        id.0,
        json!(reason)
    )
}
