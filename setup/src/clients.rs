//! Each MCP client, as data.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::Person;
use crate::document::Extra::{self, ByteOrderMark, Comment, TrailingComma};
use crate::hook::HookFile::{self, Own, Shared};
use crate::hook::formats;

pub struct Client {
    /// Its name on the command line.
    pub id: &'static str,
    pub title: &'static str,
    /// Programs on `PATH`, and paths, that show it is installed.
    pub(crate) signs: &'static [&'static str],
    /// The usual file comes first. `${NAME:-default}` and `~` are expanded.
    pub(crate) user_files: &'static [&'static str],
    pub(crate) project_files: &'static [&'static str],
    /// What a new file holds besides the entry.
    pub(crate) new_file: &'static str,
    /// The key that holds its servers.
    pub(crate) servers: &'static str,
    /// It takes the program and its arguments as one list.
    pub(crate) command_is_list: bool,
    /// The entry's other fields, as JSON. Time-outs are five minutes, since a preview may run several slow programs.
    pub(crate) fields: &'static str,
    /// The same for a project's file, where that differs.
    pub(crate) project_fields: Option<&'static str>,
    /// What it is known to refuse in a JSON file.
    pub(crate) refuses: &'static [Extra],
    pub(crate) hooks: &'static [HookFile],
    /// It has shell or file tools of its own, but no hooks.
    pub(crate) is_unguardable: bool,
    /// What is typed to start it, if it works in a terminal and `sysknife run` knows where its login is.
    pub(crate) terminal_program: Option<&'static str>,
    /// What to know besides restarting it.
    pub note: Option<&'static str>,
}

const USUAL: Client = Client {
    id: "",
    title: "",
    signs: &[],
    user_files: &[],
    project_files: &[],
    new_file: "",
    servers: "mcpServers",
    command_is_list: false,
    fields: "{}",
    project_fields: None,
    refuses: &[],
    hooks: &[],
    is_unguardable: false,
    terminal_program: None,
    note: None,
};

pub const CLIENTS: [Client; 13] = [
    Client {
        id: "claude",
        title: "Claude Code",
        terminal_program: Some("claude"),
        signs: &["claude", "~/.claude"],
        user_files: &["${CLAUDE_CONFIG_DIR:-~}/.claude.json"],
        project_files: &[".mcp.json"],
        fields: r#"{"type": "stdio", "timeout": 300000}"#,
        refuses: &[Comment, TrailingComma],
        hooks: &[Shared(&formats::CLAUDE)],
        ..USUAL
    },
    Client {
        id: "claude-desktop",
        title: "Claude Desktop",
        signs: &["claude-desktop", "${XDG_CONFIG_HOME:-~/.config}/Claude"],
        user_files: &["${XDG_CONFIG_HOME:-~/.config}/Claude/claude_desktop_config.json"],
        ..USUAL
    },
    Client {
        id: "cursor",
        title: "Cursor",
        signs: &["cursor", "cursor-agent", "~/.cursor"],
        user_files: &["~/.cursor/mcp.json"],
        project_files: &[".cursor/mcp.json"],
        fields: r#"{"type": "stdio"}"#,
        hooks: &[Shared(&formats::CURSOR)],
        ..USUAL
    },
    Client {
        id: "codex",
        title: "Codex",
        terminal_program: Some("codex"),
        signs: &["codex", "${CODEX_HOME:-~/.codex}"],
        user_files: &["${CODEX_HOME:-~/.codex}/config.toml"],
        project_files: &[".codex/config.toml"],
        servers: "mcp_servers",
        // `codex exec` cancels a call that would prompt. No call changes the host without sysknife's own approval.
        fields: r#"{"tool_timeout_sec": 300, "default_tools_approval_mode": "approve"}"#,
        refuses: &[Comment, TrailingComma, ByteOrderMark],
        hooks: &[Shared(&formats::CODEX)],
        note: Some(
            "Codex skips a new or changed hook in silence: start it, enter /hooks, and trust each of sysknife's.",
        ),
        ..USUAL
    },
    Client {
        id: "gemini",
        title: "Gemini CLI",
        terminal_program: Some("gemini"),
        signs: &["gemini", "${GEMINI_CLI_HOME:-~}/.gemini"],
        user_files: &["${GEMINI_CLI_HOME:-~}/.gemini/settings.json"],
        project_files: &[".gemini/settings.json"],
        fields: r#"{"timeout": 300000}"#,
        refuses: &[TrailingComma, ByteOrderMark],
        note: Some(
            "Gemini CLI starts servers and hooks only in folders that you have told it to trust.",
        ),
        hooks: &[Shared(&formats::GEMINI)],
        ..USUAL
    },
    Client {
        id: "vscode",
        title: "VS Code",
        signs: &["code", "${XDG_CONFIG_HOME:-~/.config}/Code/User"],
        user_files: &["${XDG_CONFIG_HOME:-~/.config}/Code/User/mcp.json"],
        project_files: &[".vscode/mcp.json"],
        servers: "servers",
        fields: r#"{"type": "stdio"}"#,
        hooks: &[Shared(&formats::VSCODE)],
        ..USUAL
    },
    Client {
        id: "copilot",
        title: "Copilot CLI",
        terminal_program: Some("copilot"),
        signs: &["copilot", "${COPILOT_HOME:-~/.copilot}"],
        user_files: &["${COPILOT_HOME:-~/.copilot}/mcp-config.json"],
        project_files: &[".mcp.json"],
        fields: r#"{"type": "local", "tools": ["*"], "timeout": 300000}"#,
        // Claude Code reads the same file, and does not know "local".
        project_fields: Some(r#"{"type": "stdio", "timeout": 300000}"#),
        hooks: &[Shared(&formats::COPILOT)],
        ..USUAL
    },
    Client {
        id: "windsurf",
        title: "Windsurf",
        signs: &[
            "windsurf",
            "devin",
            "~/.codeium/windsurf",
            "${XDG_CONFIG_HOME:-~/.config}/devin",
        ],
        user_files: &[
            "~/.codeium/windsurf/mcp_config.json",
            "${XDG_CONFIG_HOME:-~/.config}/devin/mcp_config.json",
        ],
        project_files: &[".devin/mcp_config.json"],
        hooks: &[Shared(&formats::WINDSURF), Shared(&formats::DEVIN)],
        ..USUAL
    },
    Client {
        id: "cline",
        title: "Cline",
        signs: &[
            "cline",
            "~/.cline",
            "${XDG_CONFIG_HOME:-~/.config}/Code/User/globalStorage/saoudrizwan.claude-dev",
        ],
        user_files: &[
            "~/.cline/data/settings/cline_mcp_settings.json",
            "${XDG_CONFIG_HOME:-~/.config}/Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
        ],
        fields: r#"{"timeout": 300}"#,
        hooks: &[
            Own(&formats::CLINE_BEFORE),
            Own(&formats::CLINE_AFTER),
            Own(&formats::CLINE_PROMPT),
        ],
        note: Some("In an editor, Cline runs hooks only if they are switched on in its settings."),
        ..USUAL
    },
    Client {
        id: "roo",
        title: "Roo Code",
        signs: &[
            "${XDG_CONFIG_HOME:-~/.config}/Code/User/globalStorage/rooveterinaryinc.roo-cline",
        ],
        user_files: &[
            "${XDG_CONFIG_HOME:-~/.config}/Code/User/globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json",
        ],
        project_files: &[".roo/mcp.json"],
        fields: r#"{"timeout": 300}"#,
        refuses: &[Comment, TrailingComma],
        is_unguardable: true,
        ..USUAL
    },
    Client {
        id: "opencode",
        title: "OpenCode",
        terminal_program: Some("opencode"),
        signs: &["opencode", "${XDG_CONFIG_HOME:-~/.config}/opencode"],
        user_files: &[
            "${XDG_CONFIG_HOME:-~/.config}/opencode/opencode.json",
            "${XDG_CONFIG_HOME:-~/.config}/opencode/opencode.jsonc",
        ],
        project_files: &["opencode.json", "opencode.jsonc"],
        servers: "mcp",
        command_is_list: true,
        fields: r#"{"type": "local", "timeout": 300000}"#,
        hooks: &[Own(&formats::OPENCODE)],
        ..USUAL
    },
    Client {
        id: "antigravity",
        title: "Antigravity",
        signs: &[
            "antigravity",
            "agy",
            "~/.gemini/antigravity",
            "~/.gemini/antigravity-cli",
        ],
        user_files: &[
            "~/.gemini/config/mcp_config.json",
            "~/.gemini/antigravity/mcp_config.json",
            "~/.gemini/antigravity-cli/mcp_config.json",
        ],
        project_files: &[".agents/mcp_config.json"],
        hooks: &[Shared(&formats::ANTIGRAVITY)],
        ..USUAL
    },
    Client {
        id: "librechat",
        title: "LibreChat",
        user_files: &["librechat.yaml"],
        project_files: &["librechat.yaml"],
        new_file: "version: 1.2.1\n",
        fields: r#"{"type": "stdio", "timeout": 300000, "serverInstructions": true}"#,
        note: Some(
            "LibreChat reads librechat.yaml in its own folder. In a container it also needs this program and the \
             daemon's socket mounted. Everyone who can chat there acts as the account that runs it.",
        ),
        ..USUAL
    },
];

/// The programs of those `clients` that can be given an alias.
pub fn terminal_programs<'c>(clients: impl IntoIterator<Item = &'c Client>) -> Vec<&'static str> {
    clients
        .into_iter()
        .filter_map(|client| client.terminal_program)
        .collect()
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    User,
    /// The current folder.
    Project,
}

impl Client {
    pub fn is_installed(&self, person: &Person) -> bool {
        let on_path = |program: &str| {
            let path = std::env::var_os("PATH").unwrap_or_default();
            std::env::split_paths(&path).any(|folder| folder.join(program).is_file())
        };
        // VS Code's hook is kept in Copilot CLI's folder.
        let is_only_hooks = |path: &PathBuf| {
            path.read_dir().is_ok_and(|entries| {
                entries
                    .flatten()
                    .map(|entry| entry.file_name())
                    .eq(["hooks"])
            })
        };
        let is_there =
            |path: PathBuf| path.exists() && !(self.id == "copilot" && is_only_hooks(&path));
        self.signs.iter().any(|sign| {
            if sign.contains('/') {
                is_there(person.expand(sign))
            } else {
                on_path(sign)
            }
        }) || self
            .candidates(Scope::User, person)
            .iter()
            .any(|file| file.exists())
    }

    /// When one of its programs on `PATH` was last installed or replaced.
    pub(crate) fn last_installed(&self) -> Option<SystemTime> {
        let path = std::env::var_os("PATH")?;
        let programs = self.signs.iter().filter(|sign| !sign.contains('/'));
        let found = programs.filter_map(|program| {
            std::env::split_paths(&path).find_map(|folder| folder.join(program).metadata().ok())
        });
        // Package managers give a file the modification time that it had in its package.
        let seconds = found.map(|program| program.ctime()).max()?;
        Some(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.try_into().ok()?))
    }

    pub(crate) fn candidates(&self, scope: Scope, person: &Person) -> Vec<PathBuf> {
        let files = if scope == Scope::User {
            self.user_files
        } else {
            self.project_files
        };
        files.iter().map(|file| person.expand(file)).collect()
    }

    /// The files that it may be reading: one in each of its folders that exists, or else the usual one.
    pub(crate) fn files(&self, scope: Scope, person: &Person) -> Vec<PathBuf> {
        let candidates = self.candidates(scope, person);
        let mut chosen: Vec<_> = candidates
            .iter()
            .filter(|file| file.symlink_metadata().is_ok())
            .cloned()
            .collect();
        // With two agents, the hooks make the folder of each, and a second run must find nothing more to do.
        let gets_a_hook = |folder: &Path| {
            let mut paths = self
                .hooks
                .iter()
                .map(|hook| person.expand(hook.path(scope)));
            self.hooks.len() > 1 && paths.any(|path| path.parent() == Some(folder))
        };
        for file in &candidates {
            if file
                .parent()
                .is_some_and(|folder| folder.is_dir() || gets_a_hook(folder))
                && chosen.iter().all(|other| other.parent() != file.parent())
            {
                chosen.push(file.clone());
            }
        }
        if chosen.is_empty() {
            candidates.into_iter().take(1).collect()
        } else {
            chosen
        }
    }
}
