//! What each terminal client needs inside: its folder, its login and its API. Only the client that is started gets them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub struct Client {
    pub name: &'static str,
    package: &'static str,
    /// Its folder in the home, and the variable that moves it.
    folder: &'static str,
    pub folder_variable: &'static str,
    /// In its folder. Nothing inside can change these.
    pub settings: &'static [&'static str],
    /// In its folder. A token that it renews inside is copied back, since the old one stops working.
    pub logins: &'static [&'static str],
    /// In its folder. They hold copies of the user's variables, or of other projects' files.
    pub hidden: &'static [&'static str],
    /// Further folders in the home that it needs.
    pub other_folders: &'static [&'static str],
    /// Its keys, and where its API is.
    pub variables: &'static [&'static str],
    pub hosts: &'static [&'static str],
}

pub const CLAUDE: &str = "claude";

pub const CLIENTS: [Client; 5] = [
    Client {
        name: CLAUDE,
        package: "@anthropic-ai/claude-code",
        folder: ".claude",
        folder_variable: "CLAUDE_CONFIG_DIR",
        settings: &[
            "settings.json",
            "settings.local.json",
            "CLAUDE.md",
            "hooks",
            "commands",
            "agents",
            "skills",
        ],
        logins: &[".credentials.json"],
        hidden: &[
            "shell-snapshots",
            "session-env",
            "file-history",
            "debug",
            "ide",
            "projects",
        ],
        other_folders: &[],
        variables: &["ANTHROPIC_*", "CLAUDE_CODE_*"],
        hosts: &[
            "*.anthropic.com",
            "claude.ai",
            "*.claude.ai",
            "*.claude.com",
        ],
    },
    Client {
        name: "codex",
        package: "@openai/codex",
        folder: ".codex",
        folder_variable: "CODEX_HOME",
        settings: &["config.toml", "hooks.json", "AGENTS.md", "rules"],
        logins: &["auth.json"],
        hidden: &["shell_snapshots", "log"],
        other_folders: &[],
        variables: &["OPENAI_*", "CODEX_*"],
        hosts: &[
            "api.openai.com",
            "auth.openai.com",
            "chatgpt.com",
            "*.chatgpt.com",
        ],
    },
    Client {
        name: "gemini",
        package: "@google/gemini-cli",
        folder: ".gemini",
        folder_variable: "",
        settings: &[
            "settings.json",
            "GEMINI.md",
            "extensions",
            "commands",
            "policies",
        ],
        logins: &["oauth_creds.json", "google_accounts.json"],
        hidden: &[],
        other_folders: &[],
        variables: &["GEMINI_*", "GOOGLE_API_KEY", "GOOGLE_GEMINI_BASE_URL"],
        hosts: &[
            "generativelanguage.googleapis.com",
            "cloudcode-pa.googleapis.com",
            "oauth2.googleapis.com",
        ],
    },
    Client {
        name: "copilot",
        package: "@github/copilot",
        folder: ".copilot",
        folder_variable: "COPILOT_HOME",
        settings: &["mcp-config.json", "hooks"],
        logins: &[],
        hidden: &["logs"],
        other_folders: &[],
        variables: &["COPILOT_*"],
        hosts: &["*.githubcopilot.com", "api.github.com"],
    },
    Client {
        name: "opencode",
        package: "opencode-ai",
        folder: ".config/opencode",
        folder_variable: "",
        settings: &["opencode.json", "opencode.jsonc", "plugin", "plugins"],
        logins: &[],
        hidden: &[],
        other_folders: &[".local/share/opencode", ".opencode"],
        variables: &["OPENCODE_*", "ANTHROPIC_*", "OPENAI_*"],
        hosts: &[
            "opencode.ai",
            "*.opencode.ai",
            "models.dev",
            "api.anthropic.com",
            "api.openai.com",
        ],
    },
];

impl Client {
    /// The client that `command` starts, also through `env` or `npx`.
    pub fn started_by(command: &[OsString]) -> Option<&'static Self> {
        let is_launcher = |word: &&str| {
            matches!(file_name(word), "env" | "npx" | "bunx")
                || word.starts_with('-')
                || word.contains('=')
        };
        let program = command
            .iter()
            .filter_map(|word| word.to_str())
            .find(|word| !is_launcher(word))?;
        let is_it = |client: &&Self| {
            file_name(program) == client.name
                || program
                    .strip_prefix(client.package)
                    .is_some_and(|version| version.is_empty() || version.starts_with('@'))
        };
        CLIENTS.iter().find(is_it)
    }

    pub fn usual_folder(&self, home: &Path) -> PathBuf {
        home.join(self.folder)
    }

    pub fn folder(&self, home: &Path) -> PathBuf {
        let moved = std::env::var_os(self.folder_variable).map(PathBuf::from);
        moved
            .filter(|folder| folder.is_absolute())
            .unwrap_or_else(|| self.usual_folder(home))
    }

    /// The values of the settings whose names end in `ending`, in any letter case and in TOML or JSON.
    pub fn settings_named(&self, ending: &str, home: &Path) -> Vec<String> {
        let mut values = Vec::new();
        for name in self
            .settings
            .iter()
            .filter(|name| name.contains(".json") || name.ends_with(".toml"))
        {
            let text = std::fs::read_to_string(self.folder(home).join(name)).unwrap_or_default();
            for (at, _) in text.to_ascii_lowercase().match_indices(ending) {
                let rest = text[at + ending.len()..].trim_start_matches(['"', ' ', '\t']);
                let value = rest
                    .strip_prefix([':', '='])
                    .and_then(|rest| rest.trim_start().strip_prefix(['"', '\'']));
                values.extend(
                    value
                        .and_then(|value| value.split(['"', '\'']).next())
                        .map(String::from),
                );
            }
        }
        values
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
