//! Cline's payload, put into the form that the other clients share. Its editor extension and its terminal program
//! differ in the names of their events and in how they pass a call.

use serde_json::{Map, Value, json};

pub fn normalized(mut fields: Value) -> Value {
    let mut take = |pointer: &str| {
        fields
            .pointer_mut(pointer)
            .map(Value::take)
            .unwrap_or_default()
    };
    let mut common = json!({
        "session_id": take("/taskId"),
        "workspace_roots": take("/workspaceRoots"),
    });
    let name = take("/hookName");
    let (event, mut call, exact_input) = match name.as_str().unwrap_or_default() {
        "PreToolUse" | "tool_call" => ("PreToolUse", take("/preToolUse"), take("/tool_call/input")),
        "PostToolUse" | "tool_result" => (
            "PostToolUse",
            take("/postToolUse"),
            take("/tool_result/input"),
        ),
        "UserPromptSubmit" | "prompt_submit" => {
            common["hook_event_name"] = "UserPromptSubmit".into();
            common["prompt"] = take("/userPromptSubmit/prompt");
            return common;
        }
        other => (other, take("/preToolUse"), Value::Null),
    };
    common["hook_event_name"] = event.into();
    if event != "PreToolUse" && !call.is_object() {
        return common;
    }
    let mut member = |name: &str| call.get_mut(name).map(Value::take).unwrap_or_default();
    common["tool_name"] = member("toolName");
    common["tool_response"] = unpacked(member("result"));
    let mut input = match (exact_input, member("parameters")) {
        (Value::Null, Value::Object(parameters)) => parameters
            .into_iter()
            .map(|(name, value)| (name, unpacked(value)))
            .collect::<Map<_, _>>()
            .into(),
        (exact, _) => exact,
    };
    if common["tool_name"] == "use_mcp_tool" && input.is_object() {
        common["mcp_context"] =
            json!({"server_name": input["server_name"], "tool_name": input["tool_name"]});
        input = input["arguments"].take();
    }
    common["tool_input"] = input;
    common
}

/// Cline turns each list or object into JSON in a string.
fn unpacked(value: Value) -> Value {
    value
        .as_str()
        .filter(|text| text.starts_with(['[', '{']))
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or(value)
}
