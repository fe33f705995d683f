//! A tool's output in an after-tool hook, and how each client lets it be replaced.

use serde_json::{Value, json};
use sysknife_base::Refusal;
use sysknife_base::text::visible;

use super::client::{Client, Reply};
use crate::content::ScreenedResult;
use crate::journal::Disposition;

/// Where each client puts what its model will read.
const PLACES: [&str; 10] = [
    "/tool_response/llmContent",
    "/tool_response",
    "/toolResult/textResultForLlm",
    "/tool_result/text_result_for_llm",
    "/tool_output",
    "/tool_info/mcp_result",
    "/error",
    "/error_message",
    "/toolResult",
    "/tool_result",
];
/// Claude Code passes the original on if these do not keep their values.
const TAGS: [&str; 3] = ["type", "mode", "media_type"];
/// A client reads these itself.
const BINARY: [&str; 2] = ["base64", "data"];

pub struct Output {
    client: Client,
    event: String,
    value: Value,
    is_failure: bool,
    is_from_server: bool,
}

impl Output {
    pub fn take(client: Client, event: &str, fields: &mut Value) -> Option<Self> {
        let place = PLACES
            .into_iter()
            .find(|place| fields.pointer(place).is_some_and(|value| !value.is_null()))?;
        let mut value = fields.pointer_mut(place)?.take();
        if let Some(inner) = value
            .as_str()
            .filter(|_| client == Client::Cursor)
            .and_then(|text| serde_json::from_str(text).ok())
        {
            value = inner;
        }
        let is_from_server = fields["tool_name"]
            .as_str()
            .is_some_and(|name| name.starts_with("MCP:"));
        Some(Self {
            client,
            event: event.into(),
            value,
            is_failure: place.starts_with("/error"),
            is_from_server,
        })
    }

    pub fn json(&self) -> String {
        self.value.to_string()
    }

    pub fn can_be_replaced(&self) -> bool {
        match self.client {
            Client::Claude
            | Client::Codex
            | Client::Gemini
            | Client::Copilot
            | Client::CopilotAsClaude => !self.is_failure,
            Client::Cursor => self.is_from_server && !self.is_failure,
            Client::VsCode | Client::Windsurf | Client::Antigravity => false,
        }
    }

    /// None if it passes as it is.
    pub fn reply(self, reception: &ScreenedResult) -> Option<Reply> {
        let message = &reception.decision.message;
        let stdout = match (&reception.masked, reception.decision.outcome) {
            (Some(masked), _) => self.replaced(
                serde_json::from_str(masked).expect("masking keeps JSON valid"),
                None,
            ),
            (_, Disposition::Passed | Disposition::Released) => return None,
            (_, Disposition::Warned) => self.warning(message),
            _ => self.replaced(withheld(self.value.clone(), message), Some(message)),
        };
        Some(Reply {
            stdout: Some(stdout),
            ..Reply::default()
        })
    }

    pub fn withhold(self, Refusal { error, hint, .. }: &Refusal) -> Reply {
        let message = format!(
            "sysknife could not inspect this result, so it is withheld, though the call ran: {}\nhint: {hint}",
            visible(error)
        );
        Reply {
            stdout: Some(self.replaced(withheld(self.value.clone(), &message), Some(&message))),
            ..Reply::default()
        }
    }

    fn replaced(&self, value: Value, message: Option<&str>) -> Value {
        let text = || message.map_or_else(|| as_text(&value), String::from);
        match self.client {
            Client::Codex => json!({"decision": "block", "reason": text()}),
            Client::Gemini => json!({"decision": "deny", "reason": text()}),
            Client::Copilot | Client::CopilotAsClaude => {
                json!({"modifiedResult": {"resultType": "success", "textResultForLlm": text()}})
            }
            Client::Cursor => json!({"updated_mcp_tool_output": value}),
            _ => {
                let mut answer = json!({"hookSpecificOutput": {"hookEventName": self.event, "updatedToolOutput": value}});
                // The person is shown the reason, and so is a model whose client is too old to replace anything.
                if let Some(message) = message {
                    (answer["decision"], answer["reason"]) = ("block".into(), message.into());
                }
                answer
            }
        }
    }

    fn warning(&self, message: &str) -> Value {
        let context = json!({"hookEventName": self.event, "additionalContext": message});
        match self.client {
            Client::Cursor => json!({"additional_context": message}),
            Client::Copilot | Client::CopilotAsClaude => json!({"additionalContext": message}),
            Client::VsCode => {
                json!({"decision": "block", "reason": message, "hookSpecificOutput": context})
            }
            Client::Antigravity => json!({}),
            _ => json!({"hookSpecificOutput": context}),
        }
    }
}

/// `value` in the same shape, with `message` for its longest text and nothing for the others.
fn withheld(mut value: Value, message: &str) -> Value {
    fn texts<'a>(value: &'a mut Value, found: &mut Vec<&'a mut String>) {
        match value {
            Value::String(text) => found.push(text),
            Value::Array(items) => items.iter_mut().for_each(|item| texts(item, found)),
            Value::Object(members) => {
                members.retain(|name, _| {
                    name.len() < 32
                        && name
                            .bytes()
                            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
                });
                let is_kept = |name: &str, it: &Value| {
                    let text = it
                        .as_str()
                        .filter(|text| !text.contains(char::is_whitespace));
                    text.is_some_and(|text| {
                        TAGS.contains(&name) && text.len() < 24
                            || BINARY.contains(&name) && text.len() > 1000
                    })
                };
                members
                    .iter_mut()
                    .filter(|(name, member)| !is_kept(name, member))
                    .for_each(|(_, member)| texts(member, found));
            }
            _ => {}
        }
    }
    let mut found = Vec::new();
    texts(&mut value, &mut found);
    found.sort_by_key(|text| std::cmp::Reverse((text.contains(' '), text.len())));
    found.into_iter().enumerate().for_each(|(at, text)| {
        *text = if at == 0 {
            message.into()
        } else {
            String::new()
        }
    });
    value
}

fn as_text(value: &Value) -> String {
    let parts = value.as_array().or(value["content"].as_array());
    let texts: Option<Vec<_>> =
        parts.and_then(|parts| parts.iter().map(|part| part["text"].as_str()).collect());
    let texts = texts
        .filter(|texts| !texts.is_empty())
        .map(|texts| texts.join("\n"));
    value
        .as_str()
        .map(String::from)
        .or(texts)
        .unwrap_or_else(|| value.to_string())
}
