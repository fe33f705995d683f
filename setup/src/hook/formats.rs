//! Where and how each client keeps its hooks, as data.

use super::Hooks;
use super::script::{self, Script};

pub const CLAUDE: Hooks = Hooks {
    user_file: "${CLAUDE_CONFIG_DIR:-~/.claude}/settings.json",
    project_file: ".claude/settings.json",
    key: "hooks",
    project_key: None,
    events: &[
        ("PreToolUse", ""),
        ("PostToolUse", ""),
        ("PostToolUseFailure", ""),
        ("UserPromptSubmit", ""),
    ],
    is_nested: true,
    has_version: false,
    command_key: "command",
    timeout: Some(("timeout", 1)),
    fields: r#"{"type": "command", "onFailure": "block"}"#,
    sample: r#"{"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "COMMAND"}}"#,
};

pub const CODEX: Hooks = Hooks {
    user_file: "${CODEX_HOME:-~/.codex}/hooks.json",
    project_file: ".codex/hooks.json",
    events: &[
        ("PreToolUse", ""),
        ("PostToolUse", ""),
        ("UserPromptSubmit", ""),
    ],
    sample: r#"{"hook_event_name": "PreToolUse", "turn_id": "1", "tool_name": "Bash", "tool_input": {"command": "COMMAND"}}"#,
    ..CLAUDE
};

pub const GEMINI: Hooks = Hooks {
    user_file: "${GEMINI_CLI_HOME:-~}/.gemini/settings.json",
    project_file: ".gemini/settings.json",
    events: &[("BeforeTool", ""), ("AfterTool", ""), ("BeforeAgent", "")],
    timeout: Some(("timeout", 1000)),
    fields: r#"{"type": "command", "name": "sysknife"}"#,
    sample: r#"{"hook_event_name": "BeforeTool", "tool_name": "run_shell_command", "tool_input": {"command": "COMMAND"}}"#,
    ..CLAUDE
};

pub const VSCODE: Hooks = Hooks {
    user_file: "~/.copilot/hooks/sysknife-vscode.json",
    project_file: ".github/hooks/sysknife-vscode.json",
    events: &[
        ("PreToolUse", ""),
        ("PostToolUse", ""),
        ("UserPromptSubmit", ""),
    ],
    is_nested: false,
    // Copilot CLI reads the same folders, and wants it.
    has_version: true,
    fields: r#"{"type": "command"}"#,
    sample: r#"{"hookEventName": "PreToolUse", "tool_name": "run_in_terminal", "tool_input": {"command": "COMMAND"}}"#,
    ..CLAUDE
};

pub const COPILOT: Hooks = Hooks {
    user_file: "${COPILOT_HOME:-~/.copilot}/hooks/sysknife.json",
    project_file: ".github/hooks/sysknife.json",
    events: &[
        ("preToolUse", ""),
        ("postToolUse", ""),
        ("postToolUseFailure", ""),
        ("userPromptSubmitted", ""),
    ],
    command_key: "bash",
    timeout: Some(("timeoutSec", 1)),
    sample: r#"{"sessionId": "1", "toolName": "bash", "toolArgs": {"command": "COMMAND"}}"#,
    ..VSCODE
};

pub const CURSOR: Hooks = Hooks {
    user_file: "~/.cursor/hooks.json",
    project_file: ".cursor/hooks.json",
    events: &[
        ("beforeShellExecution", ""),
        ("beforeReadFile", ""),
        // All tools but those that have an event of their own.
        ("preToolUse", "^(?!(Shell|Read|MCP:.*)$)"),
        ("beforeMCPExecution", ""),
        ("postToolUse", ""),
        ("postToolUseFailure", ""),
        ("beforeSubmitPrompt", ""),
    ],
    fields: r#"{"failClosed": true}"#,
    sample: r#"{"hook_event_name": "beforeShellExecution", "conversation_id": "1", "command": "COMMAND"}"#,
    ..VSCODE
};

pub const WINDSURF: Hooks = Hooks {
    user_file: "~/.codeium/windsurf/hooks.json",
    project_file: ".windsurf/hooks.json",
    // Its events after a command or a read do not carry the output.
    events: &[
        ("pre_run_command", ""),
        ("pre_read_code", ""),
        ("pre_write_code", ""),
        ("pre_mcp_tool_use", ""),
        ("post_mcp_tool_use", ""),
        ("pre_user_prompt", ""),
    ],
    has_version: false,
    timeout: None,
    fields: r#"{"show_output": true}"#,
    sample: r#"{"agent_action_name": "pre_run_command", "tool_info": {"command_line": "COMMAND"}}"#,
    ..VSCODE
};

/// Windsurf's newer agent.
pub const DEVIN: Hooks = Hooks {
    user_file: "${XDG_CONFIG_HOME:-~/.config}/devin/config.json",
    project_file: ".devin/hooks.v1.json",
    project_key: Some(""),
    fields: r#"{"type": "command"}"#,
    sample: r#"{"hook_event_name": "PreToolUse", "tool_name": "exec", "tool_input": {"command": "COMMAND"}}"#,
    ..CODEX
};

pub const ANTIGRAVITY: Hooks = Hooks {
    user_file: "~/.gemini/config/hooks.json",
    project_file: ".agents/hooks.json",
    key: "sysknife",
    // Its after-tool event does not carry the output, and it has none for a prompt.
    events: &[("PreToolUse", "")],
    fields: r#"{"type": "command"}"#,
    sample: r#"{"toolCall": {"name": "run_command", "args": {"CommandLine": "COMMAND"}}}"#,
    ..CLAUDE
};

pub const CLINE_BEFORE: Script = Script {
    user_file: "~/Documents/Cline/Hooks/PreToolUse",
    project_file: ".clinerules/hooks/PreToolUse",
    text: script::for_cline,
    is_executable: true,
    sample: r#"{"clineVersion": "", "hookName": "PreToolUse", "preToolUse": {"toolName": "run_commands", "parameters": {"commands": "COMMAND"}}}"#,
};

pub const CLINE_AFTER: Script = Script {
    user_file: "~/Documents/Cline/Hooks/PostToolUse",
    project_file: ".clinerules/hooks/PostToolUse",
    ..CLINE_BEFORE
};

pub const CLINE_PROMPT: Script = Script {
    user_file: "~/Documents/Cline/Hooks/UserPromptSubmit",
    project_file: ".clinerules/hooks/UserPromptSubmit",
    ..CLINE_BEFORE
};

pub const OPENCODE: Script = Script {
    user_file: "${XDG_CONFIG_HOME:-~/.config}/opencode/plugins/sysknife.js",
    project_file: ".opencode/plugins/sysknife.js",
    text: script::for_opencode,
    is_executable: false,
    sample: r#"{"client": "opencode", "hook_event_name": "PreToolUse", "tool_name": "bash", "tool_input": {"command": "COMMAND"}}"#,
};
