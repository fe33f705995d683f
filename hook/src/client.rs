//! What each client understands as an answer.

use serde_json::{Value, json};

use sysknife_guard::journal::Disposition;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Client {
    Claude,
    Codex,
    Gemini,
    Copilot,
    /// Copilot CLI, through a hook in Claude Code's format.
    CopilotAsClaude,
    VsCode,
    Cursor,
    Windsurf,
    /// Windsurf's newer agent, whose hooks are in Claude Code's format.
    Devin,
    Antigravity,
    Cline,
    /// Through the plug-in that `setup` writes.
    OpenCode,
}

/// What the hook prints, and its exit code.
#[derive(Debug, Default)]
pub struct Reply {
    pub stdout: Option<Value>,
    pub stderr: String,
    pub code: u8,
}

impl Reply {
    pub(crate) fn printing(stdout: Value) -> Self {
        Self {
            stdout: Some(stdout),
            ..Self::default()
        }
    }

    /// Every client takes this for a denial, but some only if there is a reason.
    fn by_exit_code(reason: &str) -> Self {
        Self {
            stdout: None,
            stderr: reason.into(),
            code: 2,
        }
    }
}

impl Client {
    /// As `setup` calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Copilot | Self::CopilotAsClaude => "copilot",
            Self::VsCode => "vscode",
            Self::Cursor => "cursor",
            Self::Windsurf | Self::Devin => "windsurf",
            Self::Cline => "cline",
            Self::OpenCode => "opencode",
            Self::Antigravity => "antigravity",
        }
    }

    pub fn reply(self, outcome: Disposition, message: &str) -> Reply {
        let decision = match outcome {
            Disposition::Passed
            | Disposition::Saved
            | Disposition::Released
            | Disposition::Warned => {
                return Reply {
                    stdout: self.no_objection(),
                    stderr: message.into(),
                    code: 0,
                };
            }
            Disposition::Asked => "ask",
            Disposition::Held | Disposition::Denied => "deny",
        };
        let mut flat = json!({"permissionDecision": decision, "permissionDecisionReason": message});
        let mut nested = json!({"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": message});
        if outcome == Disposition::Asked {
            // The reason for asking is shown to the person only.
            nested["additionalContext"] = message.into();
        }
        let stdout = match self {
            Self::Claude | Self::Codex | Self::VsCode => json!({"hookSpecificOutput": nested}),
            Self::Copilot => flat,
            // Its payload differs from VS Code's only by what it lacks, so the answer suits both.
            Self::CopilotAsClaude => {
                flat["hookSpecificOutput"] = nested;
                flat
            }
            Self::Gemini | Self::Antigravity | Self::OpenCode => {
                json!({"decision": "deny", "reason": message})
            }
            Self::Devin => json!({"decision": "block", "reason": message}),
            Self::Cline => json!({"cancel": true, "errorMessage": message}),
            Self::Cursor => {
                json!({"permission": decision, "user_message": message, "agent_message": message})
            }
            Self::Windsurf => return Reply::by_exit_code(message),
        };
        Reply::printing(stdout)
    }

    /// Adds a line for the user. Three clients show one; the others at most log standard error.
    pub fn with_notice(self, mut reply: Reply, notice: Option<&str>) -> Reply {
        match (notice, self) {
            (None, _) => {}
            (Some(notice), Self::Claude | Self::Codex | Self::Gemini) => {
                reply.stdout.get_or_insert(json!({}))["systemMessage"] = notice.into();
            }
            (Some(notice), _) => reply.stderr += notice,
        }
        reply
    }

    pub fn reject_prompt(self, message: &str) -> Reply {
        let stdout = match self {
            Self::Windsurf | Self::Antigravity => return Reply::by_exit_code(message),
            Self::Gemini | Self::OpenCode => json!({"decision": "deny", "reason": message}),
            Self::Cline => json!({"cancel": true, "errorMessage": message}),
            Self::Cursor => json!({"continue": false, "user_message": message}),
            Self::VsCode | Self::CopilotAsClaude => {
                json!({"decision": "block", "reason": message, "continue": false, "stopReason": message})
            }
            Self::Claude | Self::Codex | Self::Copilot | Self::Devin => {
                json!({"decision": "block", "reason": message})
            }
        };
        Reply::printing(stdout)
    }

    /// Codex and Cursor call no usable hook for what the agent types into a running program.
    pub fn shows_typed_input(self) -> bool {
        !matches!(self, Self::Codex | Self::Cursor)
    }

    /// Elsewhere `allow` would switch off the client's own prompts. These take silence for a failure.
    fn no_objection(self) -> Option<Value> {
        match self {
            Self::Cursor => Some(json!({"permission": "allow"})),
            Self::Antigravity => Some(json!({"decision": "allow"})),
            Self::Cline => Some(json!({"cancel": false})),
            _ => None,
        }
    }
}
