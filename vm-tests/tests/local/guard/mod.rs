//! The guard's commands, for a user with a home of their own and no daemon.

mod always;
mod check;
mod clients;
mod content;
mod deadlines;
mod holds;
mod hook;
mod pipeline;
mod proxy;
mod pruning;
mod rewind;
mod run;
mod secrets;

use std::ops::Deref;
use std::process::Command;

use crate::prelude::*;

const JOURNAL: &str = ".local/state/sysknife/audit/00000000000000000000.jsonl";

struct Desk {
    home: Home,
    socket: String,
}

impl Deref for Desk {
    type Target = Home;

    fn deref(&self) -> &Home {
        &self.home
    }
}

impl Desk {
    fn new() -> Self {
        let home = Home::default();
        home.write("app/src/main.js", "old\n");
        Self {
            socket: home.path("no-daemon"),
            home,
        }
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.enter(Command::new(programs().join("sysknife")), &self.socket);
        command.args(args);
        command
    }

    fn sysknife(&self, args: &[&str]) -> Finished {
        Finished::of(&mut self.command(args))
    }

    fn feed(&self, args: &[&str], input: impl AsRef<[u8]>) -> Finished {
        Finished::fed(&mut self.command(args), input)
    }

    fn hook(&self, payload: &Value) -> Finished {
        self.feed(&["hook"], payload.to_string())
    }

    /// As `client` sends it before a tool runs in `app`.
    fn payload(&self, client: &str, tool: &str, input: Value) -> Value {
        let cwd = self.path("app");
        let mut payload = match client {
            "claude" => {
                json!({"hook_event_name": "PreToolUse", "permission_mode": "default", "tool_use_id": "1"})
            }
            "codex" => {
                json!({"hook_event_name": "PreToolUse", "permission_mode": "default", "tool_use_id": "1", "turn_id": "1"})
            }
            "gemini" => {
                json!({"hook_event_name": "BeforeTool", "timestamp": "2026-01-01T00:00:00Z"})
            }
            "vscode" => {
                json!({"hookEventName": "PreToolUse", "sessionId": "1", "timestamp": "2026-01-01T00:00:00Z"})
            }
            "cursor" => {
                json!({"hook_event_name": "preToolUse", "conversation_id": "1", "workspace_roots": [cwd]})
            }
            "copilot" => {
                return json!({"sessionId": "1", "timestamp": 1, "cwd": cwd, "toolName": tool, "toolArgs": input});
            }
            "windsurf" => {
                return json!({"agent_action_name": tool, "trajectory_id": "1", "tool_info": input});
            }
            "antigravity" => {
                return json!({"toolCall": {"name": tool, "args": input}, "conversationId": "1", "workspacePaths": [cwd]});
            }
            _ => panic!("{client}"),
        };
        (payload["cwd"], payload["tool_name"], payload["tool_input"]) =
            (cwd.into(), tool.into(), input);
        payload
    }

    fn shell(&self, client: &str, command: &str) -> Value {
        let cwd = self.path("app");
        match client {
            "claude" | "codex" => self.payload(client, "Bash", json!({"command": command})),
            "gemini" => self.payload(client, "run_shell_command", json!({"command": command})),
            "vscode" => self.payload(client, "run_in_terminal", json!({"command": command})),
            "copilot" => self.payload(
                client,
                "bash",
                json!({"command": command, "description": "d"}),
            ),
            "windsurf" => self.payload(
                client,
                "pre_run_command",
                json!({"command_line": command, "cwd": cwd}),
            ),
            "antigravity" => self.payload(
                client,
                "run_command",
                json!({"CommandLine": command, "Cwd": cwd}),
            ),
            _ => {
                json!({"hook_event_name": "beforeShellExecution", "conversation_id": "1", "command": command, "cwd": cwd})
            }
        }
    }

    /// What `client` makes of the answer: `none`, `ask` or `deny`, and the reason.
    #[track_caller]
    fn decision(&self, client: &str, payload: &Value) -> (String, String) {
        let finished = self.hook(payload);
        let (decision, reason) = match client {
            "windsurf" if finished.code == Some(2) && finished.stdout.is_empty() => {
                return ("deny".into(), finished.stderr);
            }
            "cursor" => ("/permission", "/agent_message"),
            "gemini" | "antigravity" => ("/decision", "/reason"),
            "copilot" => ("/permissionDecision", "/permissionDecisionReason"),
            _ => (
                "/hookSpecificOutput/permissionDecision",
                "/hookSpecificOutput/permissionDecisionReason",
            ),
        };
        let no_objection = match client {
            "cursor" => "{\"permission\":\"allow\"}\n",
            "antigravity" => "{\"decision\":\"allow\"}\n",
            _ => "",
        };
        let answer = finished.succeeded();
        if answer == no_objection {
            return ("none".into(), String::new());
        }
        let answer: Value = serde_json::from_str(&answer).unwrap();
        let text = |pointer| {
            answer
                .pointer(pointer)
                .and_then(Value::as_str)
                .unwrap_or_else(|| panic!("{answer}"))
                .into()
        };
        (text(decision), text(reason))
    }

    /// Also checks that it verifies.
    #[track_caller]
    fn journal(&self) -> Vec<Value> {
        let state = self.path(".local/state/sysknife");
        self.sysknife(&[
            "audit",
            "verify",
            "--pubkey",
            &format!("{state}/audit.pub"),
            &format!("{state}/audit"),
        ])
        .succeeded();
        events(&fs::read_to_string(self.path(JOURNAL)).unwrap())
    }
}
