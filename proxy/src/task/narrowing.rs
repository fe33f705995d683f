//! A tool's definition, as the task leaves it. An agent that reads it need not find the limits by being refused.

use serde_json::{Value, json};
use sysknife_base::text::word;
use sysknife_guard::shape::Tool;

use super::{Grant, Task};

impl Task {
    /// Returns what is wrong with the task, going by the definition.
    pub fn narrow(&self, grant: &Grant, tool: &Tool, definition: &mut Value) -> Vec<String> {
        let name = word(definition["name"].as_str().unwrap_or_default());
        if let Some(limit) = grant.quota.limit {
            append(
                definition,
                &format!(
                    "The task allows at most {limit} {} of it.",
                    if limit == 1 { "call" } else { "calls" }
                ),
            );
        }
        let Some(schema) = definition
            .get_mut("inputSchema")
            .filter(|schema| schema["properties"].is_object())
        else {
            return Vec::new();
        };
        let mut faults = Vec::new();
        let mut paths = 0;
        for (argument, property) in schema["properties"].as_object_mut().into_iter().flatten() {
            if tool
                .roles(argument, property)
                .iter()
                .any(|role| role.is_path())
                && !grant.fixes(argument)
            {
                paths += 1;
                append(
                    property,
                    &format!("For this path, {}.", self.allowed(grant)),
                );
            }
        }
        if paths > 0 && grant.paths.is_empty() {
            faults.push(format!("{name} takes a path, and the task gives it none"));
        }
        for (argument, value) in &grant.arguments {
            let Some(property) = schema["properties"]
                .get_mut(argument)
                .and_then(Value::as_object_mut)
            else {
                faults.push(format!(
                    "the task fixes {}, which is no argument of {name}",
                    word(argument)
                ));
                continue;
            };
            // Models' interfaces know one or the other.
            property.extend([
                ("const".into(), value.clone()),
                ("enum".into(), json!([value])),
            ]);
            property.remove("default");
            let mut required = schema["required"].as_array().cloned().unwrap_or_default();
            if !value.is_null() && !required.contains(&json!(argument)) {
                required.push(json!(argument));
            }
            schema["required"] = required.into();
        }
        faults
    }

    pub fn tools(&self) -> impl Iterator<Item = &String> {
        self.tools.keys()
    }
}

fn append(described: &mut Value, sentence: &str) {
    let Some(members) = described.as_object_mut() else {
        return;
    };
    let before = members
        .get("description")
        .and_then(Value::as_str)
        .unwrap_or_default();
    members.insert(
        "description".into(),
        format!("{before} {sentence}").trim_start().into(),
    );
}
