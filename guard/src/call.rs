//! One use of a tool, whichever client or server it belongs to.

use std::collections::BTreeSet;

use serde_json::Value;
use sysknife_base::text::{clipped, word};
use sysknife_content::Direction;
use sysknife_shell::{Access, Effect};

use crate::outline;

/// One use of a tool, in the terms that the guard judges: a command, accesses to files, and arguments.
#[derive(Debug, Default)]
pub struct ToolCall {
    pub kind: CallKind,
    pub tool: String,
    pub command: Option<String>,
    pub files: Vec<(Access, String)>,
    /// What a file tool puts into its one file, if that is known.
    pub edit: Option<Edit>,
    /// What else the channel knows it to do.
    pub effects: Vec<Effect>,
    /// Shown to the person who decides on a file tool's call, and never journalled.
    pub arguments: Value,
    /// The arguments as they came, if the channel can send masked ones in their place.
    pub written_arguments: Option<String>,
    /// The proxied server that has the tool. None for a client's own.
    pub server: Option<String>,
    /// What a person decides on, where that is not the call itself.
    pub subject: Option<String>,
    /// Some if that is content which has already come.
    pub content: Option<Direction>,
    /// What an answer of `always` recognises that content by, if not by `subject`.
    pub content_digest: Option<String>,
}

/// What a file tool puts into its file.
#[derive(Debug)]
pub enum Edit {
    /// The whole new content.
    Write(String),
    /// Each old passage, with what takes its place.
    Replace(Vec<(String, String)>),
}

/// What sort of tool is called.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum CallKind {
    /// A client's shell or file tool, or any tool of an MCP server.
    #[default]
    Tool,
    /// A client's own tool that fetches from the web, or searches it.
    Web,
    /// A read that `sysknife mcp` asks of the daemon.
    HostRead,
    /// A step of a plan. A person approves it in any case, so it is only checked for masks.
    PlanStep,
}

impl CallKind {
    /// The daemon decides on such a call, and logs it.
    pub(crate) fn is_for_the_daemon(self) -> bool {
        matches!(self, Self::HostRead | Self::PlanStep)
    }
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

    /// Whether its work may go on after it has answered.
    pub(crate) fn runs_in_background(&self) -> bool {
        let mut arguments = self.arguments.as_object().into_iter().flatten();
        let is_asked_to =
            arguments.any(|(name, value)| name.ends_with("ackground") && value == true);
        let starts_a_job = |command: &String| {
            command
                .replace("&&", "")
                .replace(">&", "")
                .replace("&>", "")
                .contains('&')
        };
        is_asked_to || self.command.as_ref().is_some_and(starts_a_job)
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

    /// In one line, for a person.
    pub(crate) fn described(&self) -> String {
        let arguments = self
            .command
            .clone()
            .unwrap_or_else(|| self.arguments.to_string());
        format!(
            "{} {}",
            word(&self.full_name()),
            clipped(&arguments.replace('\n', " "), 300)
        )
    }

    /// All of its text. The values come one after another, so that a secret in two arguments is whole again.
    pub(crate) fn all_text(&self) -> String {
        let mut text = String::new();
        let mut names = String::new();
        gather_text(&self.arguments, &mut text, &mut names);
        text += &names;
        if self.arguments.is_null()
            && let Some(command) = &self.command
        {
            text += command;
        }
        text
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

fn gather_text(value: &Value, text: &mut String, names: &mut String) {
    match value {
        Value::String(string) => text.extend([string, "\n"]),
        Value::Number(number) => text.extend([&number.to_string(), "\n"]),
        Value::Array(items) => {
            for item in items {
                gather_text(item, text, names);
            }
        }
        Value::Object(members) => {
            for (name, member) in members {
                names.extend([name, "\n"]);
                gather_text(member, text, names);
            }
        }
        Value::Null | Value::Bool(_) => {}
    }
}
