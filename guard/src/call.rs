//! One use of a tool, whichever client or server it belongs to.

use std::collections::BTreeSet;

use serde_json::Value;
use sysknife_base::text::{clipped, word};
use sysknife_shell::Access;

use crate::content::Direction;
use crate::outline;

#[derive(Debug, Default)]
pub struct ToolCall {
    pub tool: String,
    pub command: Option<String>,
    pub files: Vec<(Access, String)>,
    /// Shown to the person who decides on a file tool's call, and never journalled.
    pub arguments: Value,
    /// The proxied server that has the tool. None for a client's own.
    pub server: Option<String>,
    /// What a person decides on, where that is not the call itself.
    pub subject: Option<String>,
    /// Some if that is content which has already come.
    pub content: Option<Direction>,
    /// A client's own tool that fetches from the web, or searches it.
    pub is_web: bool,
}

impl ToolCall {
    pub fn shell(command: impl Into<String>) -> Self {
        Self {
            tool: "shell".into(),
            command: Some(command.into()),
            ..Self::default()
        }
    }

    /// `SERVER/TOOL`, or a client's own `TOOL`.
    pub fn full_name(&self) -> String {
        self.server.as_ref().map_or_else(
            || self.tool.clone(),
            |server| format!("{server}/{}", self.tool),
        )
    }

    /// All that an approval covers. Two calls are the same if this is.
    pub(crate) fn in_full(&self, cwd: &str) -> String {
        if let Some(subject) = &self.subject {
            return subject.clone();
        }
        if let (Some(command), None) = (&self.command, &self.server) {
            return format!("In {}, run:\n{command}", word(cwd));
        }
        let argument = |(name, value): (&String, &Value)| match value
            .as_str()
            .filter(|text| text.contains('\n'))
        {
            Some(text) => format!("\n{}:\n    {}", word(name), text.replace('\n', "\n    ")),
            None => format!("\n{}: {value}", word(name)),
        };
        let mut sorted = self.arguments.clone();
        sorted.sort_all_objects();
        let arguments = match &sorted {
            Value::Object(arguments) => arguments.iter().map(argument).collect(),
            other => argument((&"input".into(), other)),
        };
        let server = self.server.as_ref().map_or(String::new(), |server| {
            format!(" of the server {}", word(server))
        });
        format!(
            "In {}, call {}{server} with:{arguments}",
            word(cwd),
            word(&self.tool)
        )
    }

    /// One line that is fit for a log.
    pub(crate) fn outline(&self) -> String {
        let paths = || {
            let paths: BTreeSet<_> = self
                .files
                .iter()
                .take(20)
                .map(|(_, path)| format!(" {}", word(path)))
                .collect();
            String::from_iter(paths)
        };
        clipped(
            &self
                .command
                .as_deref()
                .map_or_else(|| word(&self.tool) + &paths(), outline::of),
            300,
        )
    }
}
