//! A tool's output in an after-tool hook, and how each client lets it be replaced.

use serde_json::{Value, json};

use crate::client::{Client, Reply};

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
        if client == Client::Cursor
            && let Some(text) = value.as_str()
            && let Ok(inner) = serde_json::from_str(text)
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
            | Client::CopilotAsClaude
            | Client::OpenCode => !self.is_failure,
            Client::Cursor => self.is_from_server && !self.is_failure,
            Client::VsCode
            | Client::Windsurf
            | Client::Devin
            | Client::Antigravity
            | Client::Cline => false,
        }
    }

    pub fn mask(&self, masked: &str) -> Reply {
        let value = serde_json::from_str(masked).expect("masking keeps JSON valid");
        Reply::printing(self.replaced(value, None))
    }

    /// Puts `message` in place of the output.
    pub fn withhold(&self, message: &str) -> Reply {
        let value = withheld(self.value.clone(), message);
        Reply::printing(self.replaced(value, Some(message)))
    }

    fn replaced(&self, value: Value, message: Option<&str>) -> Value {
        let text = || message.map_or_else(|| as_text(&value), String::from);
        match self.client {
            Client::Codex => json!({"decision": "block", "reason": text()}),
            Client::Gemini => json!({"decision": "deny", "reason": text()}),
            Client::Copilot | Client::CopilotAsClaude => {
                json!({"modifiedResult": {"resultType": "success", "textResultForLlm": text()}})
            }
            Client::OpenCode => json!({"output": text()}),
            Client::Cursor => json!({"updated_mcp_tool_output": value}),
            _ => {
                let mut answer = json!({"hookSpecificOutput": {"hookEventName": self.event, "updatedToolOutput": value}});
                // The person is shown the reason, and so is a model whose client is too old to replace anything.
                if let Some(message) = message {
                    answer["decision"] = "block".into();
                    answer["reason"] = message.into();
                }
                answer
            }
        }
    }

    pub fn warn(&self, message: &str) -> Reply {
        let context = json!({"hookEventName": self.event, "additionalContext": message});
        let stdout = match self.client {
            Client::Cursor => json!({"additional_context": message}),
            Client::Copilot | Client::CopilotAsClaude => json!({"additionalContext": message}),
            Client::VsCode => {
                json!({"decision": "block", "reason": message, "hookSpecificOutput": context})
            }
            Client::Cline => json!({"cancel": false, "contextModification": message}),
            Client::OpenCode => json!({"warning": message}),
            Client::Antigravity => json!({}),
            _ => json!({"hookSpecificOutput": context}),
        };
        Reply::printing(stdout)
    }

    /// Warns the agent, and gives the person `notice`. A client with no field for that gets it on standard error.
    pub fn alert(&self, warning: &str, notice: &str) -> Reply {
        let mut reply = self.warn(warning);
        match (self.client, &mut reply.stdout) {
            (Client::Claude | Client::Codex | Client::Gemini | Client::VsCode, Some(answer)) => {
                answer["systemMessage"] = notice.into();
            }
            _ => reply.stderr = notice.into(),
        }
        reply
    }
}

/// `value` in the same shape, with `message` for its longest text and nothing for the others.
fn withheld(mut value: Value, message: &str) -> Value {
    let mut texts = Vec::new();
    gather_texts(&mut value, &mut texts);
    texts.sort_by_key(|text| std::cmp::Reverse((text.contains(' '), text.len())));
    for (rank, text) in texts.into_iter().enumerate() {
        *text = if rank == 0 {
            message.into()
        } else {
            String::new()
        };
    }
    value
}

/// Also removes the members whose names could carry a message themselves.
fn gather_texts<'a>(value: &'a mut Value, texts: &mut Vec<&'a mut String>) {
    match value {
        Value::String(text) => texts.push(text),
        Value::Array(items) => {
            for item in items {
                gather_texts(item, texts);
            }
        }
        Value::Object(members) => {
            members.retain(|name, _| {
                name.len() < 32
                    && name
                        .bytes()
                        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            });
            for (name, member) in members {
                if !is_for_the_client(name, member) {
                    gather_texts(member, texts);
                }
            }
        }
        _ => {}
    }
}

fn is_for_the_client(name: &str, member: &Value) -> bool {
    let Some(text) = member.as_str() else {
        return false;
    };
    let is_tag = TAGS.contains(&name) && text.len() < 24;
    let is_binary = BINARY.contains(&name) && text.len() > 1000;
    (is_tag || is_binary) && !text.contains(char::is_whitespace)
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
