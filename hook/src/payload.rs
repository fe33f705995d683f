//! Which client is calling, and about what. Clients load each other's hooks, so only the payload can tell.

use std::env;
use std::path::Path;

use serde_json::{Value, json};
use sysknife_base::{Refusal, Result};
use sysknife_shell::resolve;

use crate::client::{Client, Reply};
use crate::output::Output;
use crate::search::Search;
use crate::{MAX_PAYLOAD_BYTES, cline, edits, servers, tools};
use sysknife_guard::content::{PROMPT, without_half_characters};
use sysknife_guard::conversations::Conversation;
use sysknife_guard::holds::Delivery;
use sysknife_guard::journal::Disposition;
use sysknife_guard::{Folders, Masking, Origin, ToolCall, absolute, relays};

/// Devin sets this for its hooks. Its payload is otherwise like Claude Code's.
const DEVIN_FOLDER: &str = "DEVIN_PROJECT_DIR";

pub struct Payload {
    pub client: Client,
    event: String,
    fields: Value,
}

pub enum Moment {
    Prompt(String),
    Before,
    /// Cursor does not show the hook what a read or a search has returned.
    BeforeShowing(Upcoming),
    After(Output),
    /// A proxy or sysknife's own server will judge this MCP call.
    BeforeRelay,
    /// One of those has judged this result.
    AfterRelay(Output),
    /// There is nothing to judge, and this is the answer.
    Other(Reply),
}

/// What a call is about to show the agent.
pub enum Upcoming {
    File(String),
    Search(Search),
}

impl Moment {
    pub fn masking(&self) -> Masking {
        match self {
            Self::After(output) if output.can_be_replaced() => Masking::Possible,
            Self::BeforeShowing(_) => Masking::Possible,
            Self::After(_) => Masking::TooLate,
            _ => Masking::Impossible,
        }
    }
}

pub fn unreadable(cause: impl std::fmt::Display) -> Refusal {
    Refusal::invalid(
        format!("the hook's input cannot be read: {cause}"),
        "a client sends one JSON object on standard input; `sysknife check COMMAND` scores a command by hand",
    )
}

impl Payload {
    pub fn parse(input: &[u8]) -> Result<Self> {
        if input.len() > MAX_PAYLOAD_BYTES {
            return Err(unreadable(format!(
                "it is over {} MiB",
                MAX_PAYLOAD_BYTES >> 20
            )));
        }
        let text = str::from_utf8(input)
            .map_err(unreadable)?
            .trim_start_matches('\u{feff}');
        let fields = serde_json::from_str(text)
            .or_else(|_| serde_json::from_str(&without_half_characters(text)));
        Self::of(fields.map_err(unreadable)?)
    }

    pub fn of(fields: Value) -> Result<Self> {
        let is_cline = fields.get("clineVersion").is_some();
        let fields = if is_cline {
            cline::normalized(fields)
        } else {
            fields
        };
        let event = ["hook_event_name", "hookEventName", "agent_action_name"]
            .iter()
            .find_map(|name| fields[name].as_str());
        let has = |name: &str| fields.get(name).is_some();
        let client = match event {
            _ if is_cline => Client::Cline,
            Some(_) if fields["client"] == "opencode" => Client::OpenCode,
            Some(_) if has("agent_action_name") => Client::Windsurf,
            Some(event)
                if has("cursor_version")
                    || has("conversation_id")
                    || event.starts_with(char::is_lowercase) && !has("sessionId") =>
            {
                Client::Cursor
            }
            _ if has("toolCall") || has("workspacePaths") => Client::Antigravity,
            _ if has("toolName") => Client::Copilot,
            Some(event) if event.starts_with("Before") || event.starts_with("After") => {
                Client::Gemini
            }
            Some(_) if has("turn_id") => Client::Codex,
            Some(_) if fields["tool_name"] == "exec" || env::var_os(DEVIN_FOLDER).is_some() => {
                Client::Devin
            }
            Some(_) if has("hookEventName") || has("timestamp") && has("tool_use_id") => {
                Client::VsCode
            }
            Some(_) if has("timestamp") => Client::CopilotAsClaude,
            Some(_) => Client::Claude,
            None if has("sessionId") && !has("tool_name") && !has("toolArgs") => Client::Copilot,
            None => return Err(unreadable("it is not from a client that sysknife knows")),
        };
        Ok(Self {
            client,
            event: event.unwrap_or_default().into(),
            fields,
        })
    }

    /// Also the call that it is about, and its working folder.
    pub fn take_moment(&mut self, folders: &Folders) -> Result<(Moment, ToolCall, String)> {
        let other = |reply| Ok((Moment::Other(reply), ToolCall::default(), String::new()));
        let is_before = self.is_before_tool()?;
        let session = absolute(self.cwd().or_else(|| self.workspace()).as_deref())?;
        let moment = match self.take_prompt() {
            _ if is_before => match self.take_upcoming(&session, &folders.home) {
                Some(upcoming) => Moment::BeforeShowing(upcoming),
                None => Moment::Before,
            },
            Some(text) => {
                return Ok((
                    Moment::Prompt(text),
                    ToolCall {
                        tool: PROMPT.into(),
                        ..ToolCall::default()
                    },
                    session,
                ));
            }
            None => match self.take_output() {
                Some(output) => Moment::After(output),
                None => return other(self.reply_to_other_event()),
            },
        };
        let (name, mut arguments) = self.take_tool();
        let name = name
            .as_str()
            .ok_or_else(|| unreadable("it names no tool"))?;
        // Cursor and Copilot CLI may send the arguments as JSON in a string.
        if let Some(inner @ Value::Object(_)) = arguments
            .as_str()
            .and_then(|text| serde_json::from_str(text).ok())
        {
            arguments = inner;
        }
        if self.client == Client::Cursor && name.starts_with("MCP:") {
            self.carry_server_over(name, is_before, folders)?;
        }
        let readings = servers::readings(self.client, name, &self.fields);
        let is_relayed = readings
            .iter()
            .any(|(server, _)| relays::is_running(folders, server));
        let (mut call, folder) = match readings.into_iter().next() {
            None if is_before && tools::is_bookkeeping(name) => {
                return other(self.client.reply(Disposition::Passed, ""));
            }
            _ if !is_before && !tools::has_output(name) => {
                return other(self.reply_to_other_event());
            }
            Some((server, tool)) => (
                ToolCall {
                    tool,
                    arguments,
                    server: Some(server),
                    ..ToolCall::default()
                },
                None,
            ),
            None => match tools::call(name, arguments, &folders.home) {
                Err(_) if !is_before => (
                    ToolCall {
                        tool: name.into(),
                        ..ToolCall::default()
                    },
                    None,
                ),
                call => call?,
            },
        };
        let moment = match moment {
            Moment::After(output) if is_relayed => Moment::AfterRelay(output),
            _ if is_relayed => Moment::BeforeRelay,
            moment => moment,
        };
        let cwd = resolve(&session, folder.as_deref().unwrap_or("."));
        if self.client == Client::Cursor {
            edits::recognise_edit(&mut call, &cwd);
        }
        Ok((moment, call, cwd))
    }

    fn take_upcoming(&mut self, cwd: &str, home: &str) -> Option<Upcoming> {
        if self.client == Client::Cursor
            && self.fields["tool_name"] == "Grep"
            && self.event == "preToolUse"
        {
            return Search::of(&self.fields["tool_input"], cwd, home).map(Upcoming::Search);
        }
        if self.event != "beforeReadFile" {
            return None;
        }
        match self.fields.get_mut("content")?.take() {
            Value::String(text) if !text.is_empty() => Some(Upcoming::File(text)),
            _ => None,
        }
    }

    /// Cursor names the server before a call, but not with its result.
    fn carry_server_over(&mut self, tool: &str, is_before: bool, folders: &Folders) -> Result<()> {
        let Some(conversation) = self.conversation(folders) else {
            return Ok(());
        };
        let call = self.fields["tool_use_id"].as_str().unwrap_or(tool);
        match self.fields["mcp_server_name"].as_str() {
            Some(server) if is_before => conversation.note_server(call, server)?,
            None if !is_before => {
                self.fields["mcp_server_name"] = conversation.take_server(call).into();
            }
            _ => {}
        }
        Ok(())
    }

    fn conversation(&self, folders: &Folders) -> Option<Conversation> {
        let id = self.session()?;
        Some(Conversation::new(folders, self.client.name(), id))
    }

    /// The folder in which the conversation began. Codex names only the folder of each command.
    pub fn first_folder(&self, folders: &Folders) -> Result<String> {
        let now = absolute(self.workspace().or_else(|| self.cwd()).as_deref())?;
        match self.conversation(folders) {
            Some(conversation) => conversation.first_folder(&now),
            None => Ok(now),
        }
    }

    pub fn take_output(&mut self) -> Option<Output> {
        let is_after_tool =
            self.is_about_tool() && self.is_before_tool().is_ok_and(|is_before| !is_before);
        // Cursor reports a hook's denial as a failure, with that hook's own words.
        if !is_after_tool || self.fields["failure_type"] == "permission_denied" {
            return None;
        }
        Output::take(self.client, &self.event, &mut self.fields)
    }

    fn has_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.fields.get(name).is_some())
    }

    fn is_about_tool(&self) -> bool {
        self.has_any(&["toolName", "toolCall", "tool_name"]) || self.event == "post_mcp_tool_use"
    }

    fn is_before_tool(&self) -> Result<bool> {
        Ok(match (self.client, &*self.event) {
            (Client::Copilot | Client::Antigravity, _) => {
                self.is_about_tool() && !self.has_any(&["toolResult", "tool_response", "error"])
            }
            (
                Client::Cursor,
                "beforeShellExecution"
                | "beforeReadFile"
                | "beforeTabFileRead"
                | "beforeMCPExecution",
            ) => true,
            (
                Client::Windsurf,
                "pre_run_command" | "pre_read_code" | "pre_write_code" | "pre_mcp_tool_use",
            ) => true,
            (_, "PreToolUse" | "preToolUse" | "BeforeTool") => true,
            // A new name for the event before a tool must not pass for one that needs no answer.
            (_, event)
                if self.is_about_tool()
                    && !["post", "after", "permission"]
                        .iter()
                        .any(|start| event.to_lowercase().starts_with(start)) =>
            {
                return Err(unreadable(
                    "it is about a tool, at an event that sysknife does not know",
                ));
            }
            _ => false,
        })
    }

    fn take_prompt(&mut self) -> Option<String> {
        let events = [
            "",
            "UserPromptSubmit",
            "userPromptSubmitted",
            "BeforeAgent",
            "beforeSubmitPrompt",
            "pre_user_prompt",
        ];
        let prompt = ["/prompt", "/tool_info/user_prompt"]
            .iter()
            .find_map(|pointer| self.fields.pointer(pointer)?.as_str());
        if !events.contains(&&*self.event) || self.is_about_tool() {
            return None;
        }
        prompt.map(String::from)
    }

    /// Its name and its arguments.
    fn take_tool(&mut self) -> (Value, Value) {
        let mut take = |pointer: &str| {
            self.fields
                .pointer_mut(pointer)
                .map(Value::take)
                .unwrap_or_default()
        };
        match (self.client, &*self.event) {
            (Client::Copilot, _) => (take("/toolName"), take("/toolArgs")),
            (Client::Antigravity, _) => (take("/toolCall/name"), take("/toolCall/args")),
            (Client::Cursor, "beforeShellExecution") => {
                (json!("Shell"), json!({"command": take("/command")}))
            }
            (Client::Cursor, "beforeReadFile" | "beforeTabFileRead") => {
                (json!("Read"), json!({"file_path": take("/file_path")}))
            }
            (Client::Cursor, "beforeMCPExecution") => (
                json!(format!(
                    "MCP:{}",
                    take("/tool_name").as_str().unwrap_or_default()
                )),
                take("/tool_input"),
            ),
            (Client::Windsurf, "pre_run_command") => (json!("run_command"), take("/tool_info")),
            (Client::Windsurf, "pre_read_code") => (json!("read_code"), take("/tool_info")),
            (Client::Windsurf, "pre_write_code") => (json!("write_code"), take("/tool_info")),
            (Client::Windsurf, _) => (json!("mcp_tool_use"), take("/tool_info/mcp_tool_arguments")),
            _ => (take("/tool_name"), take("/tool_input")),
        }
    }

    pub fn origin(&self, socket: &Path) -> Origin {
        Origin {
            session: self.session().map(String::from),
            can_ask: self.can_ask(),
            delivery: self.delivery(),
            ..Origin::new(self.client.name(), socket)
        }
    }

    fn session(&self) -> Option<&str> {
        let names = [
            "session_id",
            "sessionId",
            "conversation_id",
            "conversationId",
            "trajectory_id",
        ];
        names.iter().find_map(|name| self.fields[name].as_str())
    }

    fn cwd(&self) -> Option<String> {
        self.fields["cwd"]
            .as_str()
            .filter(|cwd| !cwd.is_empty())
            .map(String::from)
    }

    fn workspace(&self) -> Option<String> {
        let given = ["/workspace_cwd", "/workspace_roots/0", "/workspacePaths/0"]
            .iter()
            .find_map(|pointer| self.fields.pointer(pointer)?.as_str());
        match given {
            None if self.client == Client::Claude => env::var("CLAUDE_PROJECT_DIR").ok(),
            None if self.client == Client::Devin => env::var(DEVIN_FOLDER).ok(),
            given => given.map(String::from),
        }
    }

    /// Codex takes `ask` for a failed hook and goes on, Gemini CLI can hang on it, and Cursor honours it only for a command.
    fn can_ask(&self) -> bool {
        match self.client {
            Client::Claude => {
                let is_codex = self.fields["transcript_path"]
                    .as_str()
                    .is_some_and(|path| path.contains("/rollout-"));
                !is_codex
                    && matches!(
                        self.fields["permission_mode"].as_str(),
                        Some("default" | "acceptEdits" | "plan")
                    )
            }
            Client::VsCode | Client::Copilot | Client::CopilotAsClaude => true,
            Client::Cursor => {
                // Its SDK, which says 1.0.0, runs the command where nobody can be asked. Its terminal program, whose
                // version is a date, can be unattended too.
                let version = self.fields["cursor_version"].as_str().unwrap_or_default();
                let is_editor = version != "1.0.0" && !version.starts_with("20");
                is_editor && self.event == "beforeShellExecution"
            }
            _ => false,
        }
    }

    fn delivery(&self) -> Option<Delivery> {
        let call_id = self.fields["tool_use_id"].as_str().map(String::from);
        (self.client == Client::Cursor).then(|| Delivery {
            event: self.event.clone(),
            call_id,
        })
    }

    pub fn reply_to_other_event(&self) -> Reply {
        let stdout = match (self.client, &*self.event) {
            (Client::Cursor, "beforeSubmitPrompt") => Some(json!({"continue": true})),
            (Client::Cursor | Client::Antigravity, _) => Some(json!({})),
            (Client::Cline, _) => Some(json!({"cancel": false})),
            _ => None,
        };
        Reply {
            stdout,
            ..Reply::default()
        }
    }
}
