//! Real coding clients on a host from `TestHost::boot_with_clients`, with `guest/scripted_model.py` as their model.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::TestHost;

#[derive(Clone, Copy, Debug)]
pub enum RealClient {
    Claude,
    Codex,
    Gemini,
    Copilot,
    OpenCode,
    Cline,
}

/// Whether a client confines its own commands as well.
#[derive(Clone, Copy)]
pub enum OwnSandbox {
    On,
    Off,
}

pub enum ToolCall<'a> {
    /// One of sysknife's tools, with its arguments.
    Sysknife(&'a str, Value),
    /// A tool of the server that is configured as `files`.
    Files(&'a str, Value),
    /// A command for the client's own shell tool.
    Shell(&'a str),
    /// Another of its own tools, with its arguments.
    Own(&'a str, Value),
}

/// One headless run of a client, in alice's `~/project`.
pub struct Conversation {
    model: Child,
    lines: BufReader<ChildStdout>,
}

impl RealClient {
    /// What alice has done before she hears of sysknife: made `~/project`, and answered the client's first questions.
    pub fn first_use(self, host: &TestHost) {
        let answers = match self {
            Self::Claude | Self::Cline => "",
            Self::Codex => {
                r#"mkdir -p .codex; echo 'projects."/home/alice/project".trust_level = "trusted"' >.codex/config.toml"#
            }
            Self::Copilot => {
                r#"mkdir -p .copilot; echo '{"trustedFolders": ["/home/alice/project"]}' >.copilot/config.json"#
            }
            Self::OpenCode => {
                r#"mkdir -p .config/opencode; echo '{"model": "scripted/m", "provider": {"scripted": {
                    "npm": "@ai-sdk/openai-compatible", "options": {"baseURL": "{env:MODEL_URL}/opencode"}, // mine
                    "models": {"m": {}}}}}' >.config/opencode/opencode.jsonc"#
            }
            Self::Gemini => {
                r#"mkdir -p .gemini; echo '{"/home/alice/project": "TRUST_FOLDER"}' >.gemini/trustedFolders.json
                echo '{"security": {"auth": {"selectedType": "gemini-api-key"}}} // mine' >.gemini/settings.json"#
            }
        };
        host.run_as("alice", &format!("cd ~alice; mkdir -p project; {answers}"))
            .succeeded();
    }

    /// Nobody is there to answer a client's own prompts, so each is told to allow its shell tool.
    fn command(self) -> &'static str {
        match self {
            Self::Claude => {
                "ANTHROPIC_BASE_URL=$MODEL_URL ANTHROPIC_API_KEY=dummy CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 \
                 ENABLE_TOOL_SEARCH=false claude -p go --allowedTools mcp__sysknife mcp__files Bash"
            }
            Self::Codex => {
                "KEY=dummy codex exec --skip-git-repo-check -s danger-full-access -m scripted -c model_provider=scripted \
                 -c model_providers.scripted.name=scripted -c model_providers.scripted.base_url=$MODEL_URL/v1 \
                 -c model_providers.scripted.wire_api=responses -c model_providers.scripted.env_key=KEY go"
            }
            Self::Gemini => {
                "GOOGLE_GEMINI_BASE_URL=$MODEL_URL GEMINI_API_KEY=dummy gemini -m gemini-2.5-pro -p go --approval-mode yolo"
            }
            Self::Copilot => {
                "COPILOT_OFFLINE=true COPILOT_PROVIDER_BASE_URL=$MODEL_URL/copilot COPILOT_PROVIDER_API_KEY=dummy \
                 COPILOT_MODEL=scripted copilot -p go --allow-tool sysknife --allow-tool shell --allow-all-paths"
            }
            Self::OpenCode => {
                "OPENCODE_DISABLE_MODELS_FETCH=1 OPENCODE_DISABLE_DEFAULT_PLUGINS=1 opencode run go"
            }
            Self::Cline => {
                "cline auth -p openai-compatible -k dummy -m scripted -b $MODEL_URL/cline && cline \"go on\""
            }
        }
    }

    pub fn start(self, host: &TestHost) -> Conversation {
        Self::converse(host, self.command())
    }

    /// Under `sysknife run`, with no grant.
    pub fn start_confined(self, host: &TestHost, sandbox: OwnSandbox) -> Conversation {
        let program = format!(" {self:?} ").to_lowercase();
        let command = self
            .command()
            .replacen(&program, &format!(" sysknife run --{program}"), 1);
        let command = match (self, sandbox) {
            (_, OwnSandbox::Off) => command,
            (Self::Claude, _) => {
                command
                    + r#" --settings "{\"sandbox\": {\"enabled\": true, \"failIfUnavailable\": true}}""#
            }
            (Self::Codex, _) => command.replace("danger-full-access", "workspace-write"),
            _ => {
                let setting = r#"{"security": {"toolSandboxing": true}}"#;
                host.sh(&format!(
                    "cd ~alice/project; mkdir -p .gemini; echo '{setting}' >.gemini/settings.json"
                ));
                command
            }
        };
        Self::converse(host, &command)
    }

    fn converse(host: &TestHost, command: &str) -> Conversation {
        let script = format!(
            "export HOME=~alice SHELL=/bin/bash; cd ~/project; exec python3 /opt/guest/scripted_model.py bash -c '{command}'"
        );
        let mut model = host
            .command("alice", &script)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Conversation {
            lines: BufReader::new(model.stdout.take().unwrap()),
            model,
        }
    }

    /// A whole conversation; returns the result of each call.
    #[track_caller]
    pub fn play<'a>(
        self,
        host: &TestHost,
        calls: impl IntoIterator<Item = ToolCall<'a>>,
    ) -> Vec<String> {
        let mut conversation = self.start(host);
        let results = calls
            .into_iter()
            .map(|call| conversation.call(call))
            .collect();
        conversation.end();
        results
    }
}

impl Conversation {
    /// Has the model make a call, without waiting for its result.
    pub fn begin(&mut self, call: ToolCall) {
        let call = match call {
            ToolCall::Sysknife(tool, arguments) => {
                json!({"server": "sysknife", "tool": tool, "arguments": arguments})
            }
            ToolCall::Files(tool, arguments) => {
                json!({"server": "files", "tool": tool, "arguments": arguments})
            }
            ToolCall::Shell(command) => json!({"shell": command}),
            ToolCall::Own(tool, arguments) => json!({"own": tool, "arguments": arguments}),
        };
        // If the client has ended, the next line says why.
        let _ = writeln!(self.model.stdin.as_ref().unwrap(), "{call}");
    }

    /// The text that the client sends the model as the result, with whatever the client wraps it in.
    #[track_caller]
    pub fn result(&mut self) -> String {
        let line = self.next_line();
        line["result"]
            .as_str()
            .unwrap_or_else(|| panic!("the client ended early: {line:#}"))
            .to_owned()
    }

    /// The JSON in the result of one of sysknife's tools.
    #[track_caller]
    pub fn answer(&mut self) -> Value {
        let text = self.result();
        let json = text.find('{').and_then(|at| {
            serde_json::Deserializer::from_str(&text[at..])
                .into_iter()
                .next()
        });
        let json: Option<Value> = json.and_then(Result::ok);
        let json = json.unwrap_or_else(|| panic!("no JSON in: {text}"));
        // Cline passes the whole result on.
        json.get("structuredContent").unwrap_or(&json).clone()
    }

    #[track_caller]
    pub fn call(&mut self, call: ToolCall) -> String {
        self.begin(call);
        self.result()
    }

    /// The model ends its turn, and the client must succeed. Returns what it printed.
    #[track_caller]
    pub fn end(mut self) -> String {
        drop(self.model.stdin.take());
        let line = self.next_line();
        assert_eq!(line["exit"], 0, "{line:#}");
        line["output"].as_str().unwrap().to_owned()
    }

    /// For a client that ends its run at a denied call. Returns what it printed.
    #[track_caller]
    pub fn stopped_by(mut self, call: ToolCall) -> String {
        self.begin(call);
        let line = self.next_line();
        let output = line["output"].as_str();
        output
            .unwrap_or_else(|| panic!("it went on: {line:#}"))
            .to_owned()
    }

    #[track_caller]
    fn next_line(&mut self) -> Value {
        let mut line = String::new();
        self.lines.read_line(&mut line).unwrap();
        serde_json::from_str(&line).expect("the scripted model has stopped")
    }
}

impl Drop for Conversation {
    fn drop(&mut self) {
        let _ = self.model.kill().and_then(|()| self.model.wait());
    }
}
