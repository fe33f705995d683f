//! Where and how each client keeps its hooks, as data.

use super::Hooks;

const CLAUDE_READERS: &str = "Bash|Monitor|Read|Grep|WebFetch|WebSearch|mcp__.*";
/// It names an MCP tool `server-tool`, and none of its own has a hyphen.
const COPILOT_READERS: &str = "bash|read_bash|view|grep|rg|web_fetch|web_search|.+-.+";
const CURSOR_READERS: &str = "Shell|Read|Grep|WebFetch|WebSearch|MCP:.*";

pub const CLAUDE: Hooks = Hooks {
    user_file: "${CLAUDE_CONFIG_DIR:-~/.claude}/settings.json",
    project_file: ".claude/settings.json",
    key: "hooks",
    events: &[
        (
            "PreToolUse",
            "Bash|Monitor|Read|Grep|Write|Edit|MultiEdit|NotebookEdit|WebFetch|WebSearch|mcp__.*",
        ),
        ("PostToolUse", CLAUDE_READERS),
        ("PostToolUseFailure", CLAUDE_READERS),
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
        (
            "PreToolUse",
            "Bash|apply_patch|view_image|read_mcp_resource|mcp__.*",
        ),
        ("PostToolUse", "Bash|read_mcp_resource|mcp__.*"),
        ("UserPromptSubmit", ""),
    ],
    sample: r#"{"hook_event_name": "PreToolUse", "turn_id": "1", "tool_name": "Bash", "tool_input": {"command": "COMMAND"}}"#,
    ..CLAUDE
};

pub const GEMINI: Hooks = Hooks {
    user_file: "${GEMINI_CLI_HOME:-~}/.gemini/settings.json",
    project_file: ".gemini/settings.json",
    events: &[
        (
            "BeforeTool",
            "^(run_shell_command|read_file|read_many_files|grep_search|search_file_content|write_file|replace|\
             web_fetch|google_web_search|read_mcp_resource|mcp_.*)$",
        ),
        (
            "AfterTool",
            "^(run_shell_command|read_background_output|read_file|read_many_files|grep_search|search_file_content|\
             web_fetch|google_web_search|read_mcp_resource|mcp_.*)$",
        ),
        ("BeforeAgent", ""),
    ],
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
        ("postToolUse", COPILOT_READERS),
        ("postToolUseFailure", COPILOT_READERS),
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
        (
            "preToolUse",
            "Write|Edit|StrReplace|Delete|Grep|WebFetch|WebSearch",
        ),
        ("beforeMCPExecution", ""),
        ("postToolUse", CURSOR_READERS),
        ("postToolUseFailure", CURSOR_READERS),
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

pub const ANTIGRAVITY: Hooks = Hooks {
    user_file: "~/.gemini/config/hooks.json",
    project_file: ".agents/hooks.json",
    key: "sysknife",
    // Its after-tool event does not carry the output, and it has none for a prompt.
    events: &[(
        "PreToolUse",
        "run_command|send_command_input|view_file|grep_search|write_to_file|replace_file_content|\
         multi_replace_file_content|read_url_content|search_web|call_mcp_tool|mcp_.*",
    )],
    fields: r#"{"type": "command"}"#,
    sample: r#"{"toolCall": {"name": "run_command", "args": {"CommandLine": "COMMAND"}}}"#,
    ..CLAUDE
};
