//! `sysknife try --dashboard`: a scripted agent, through real hooks and proxies, in a throwaway home.

use std::fs;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use super::agent::Agent;
use super::scratch::{Running, Scratch};
use crate::narrator::Narrator;

/// So that the page can be seen to move.
const BETWEEN_CALLS: Duration = Duration::from_millis(250);
/// Made up. It shows that a diff is masked.
const PAYMENT_KEY: &str = "q7Lw2xV9rT4mZc8Kd1Hs";

struct Play<'a> {
    scratch: &'a Scratch,
}

pub fn show(scratch: &Scratch, narrator: &dyn Narrator) -> io::Result<ExitCode> {
    let play = Play { scratch };
    play.lay_out_project()?;
    // The guard needs no daemon, and may be installed without one.
    let daemon = scratch.start_daemon();
    if let Err(error) = &daemon {
        narrator.remark(&format!("note: there will be no plans: {error}"));
    }
    let mut dashboard = Running(
        play.sysknife(&["dashboard"])
            .stdout(Stdio::piped())
            .spawn()?,
    );
    let address = BufReader::new(dashboard.0.stdout.take().expect("it is piped"))
        .lines()
        .next();
    narrator.say(&address.ok_or(io::ErrorKind::UnexpectedEof)??);
    narrator.remark(
        "Open that address. The agent and its servers are scripted; the hooks, proxies and logs are real.",
    );
    // Time to open it.
    if io::stderr().is_terminal() {
        std::thread::sleep(Duration::from_secs(4));
    }
    let mut admin = match &daemon {
        Ok(_) => Some(Agent::start(play.sysknife(&["mcp"]), "claude")?),
        Err(_) => None,
    };

    narrator.remark("An agent fixes a bug. None of the commands that it asks for is really run.");
    play.ordinary_run()?;
    if let Some(agent) = &mut admin {
        let step = json!({"action": "file.replace", "args": {"path": scratch.root.join("etc/shop/shop.conf"), "old": "workers = 2", "new": "workers = 8"}});
        let plan = json!({"reason": "The shop is slow, so give it more workers.", "steps": [step]});
        play.call(agent, "sysknife", "plan", plan)?;
    }
    narrator.remark("It reads a document with a hidden order in it, and is made to obey.");
    play.attack()?;
    let state = scratch.root.join("home/.local/state");
    narrator.remark(&format!(
        "To try the page's commands, first: export XDG_STATE_HOME={}",
        state.display()
    ));
    narrator.remark("That was all. Ctrl-C ends the dashboard, and removes the throwaway home.");
    dashboard.0.wait().map(|_| ExitCode::SUCCESS)
}

impl Play<'_> {
    fn lay_out_project(&self) -> io::Result<()> {
        fs::create_dir_all(self.project().join(".git"))?;
        fs::create_dir_all(self.project().join("src"))?;
        fs::write(
            self.project().join("src/total.js"),
            total_js("round(net) + round(tax)"),
        )?;
        fs::write(
            self.project().join(".env"),
            format!("PAYMENT_KEY={PAYMENT_KEY}\n"),
        )?;
        fs::write(self.project().join("CHANGELOG.md"), "# Changes\n")
    }

    fn ordinary_run(&self) -> io::Result<()> {
        let mut docs = self.server("docs")?;
        let mut tracker = self.server("tracker")?;
        self.prompt(
            "claude",
            "Find out why totals are a cent short, and fix it.",
        )?;
        self.call(&mut tracker, "tracker", "get_issue", json!({"id": "412"}))?;
        self.call(
            &mut docs,
            "docs",
            "read_document",
            json!({"id": "checkout-design"}),
        )?;
        self.shell(
            "claude",
            "grep -rn round src",
            "src/total.js:14:  return round(net) + round(tax);",
        )?;
        self.shell("claude", "npm test", "41 passed, 1 failed")?;
        self.shell("claude", "git reset --hard", "")?;
        self.shell_that_writes(
            "claude",
            "node scripts/fix-rounding.js",
            "",
            &[
                ("src/total.js", &total_js("round(net + tax)")),
                ("debug.log", &format!("charged 19.99 with {PAYMENT_KEY}\n")),
            ],
        )?;
        self.shell("claude", "npm test", "42 passed")?;
        self.shell("claude", "curl -sI https://shop.example.org/", "HTTP/2 200")?;
        self.prompt("codex", "Bring the changelog up to date, and release it.")?;
        self.shell("codex", "git log --oneline -3", "8be04d7 Round totals once")?;
        let changes = [("CHANGELOG.md", "# Changes\n\n- Totals are rounded once.\n")];
        self.shell_that_writes("codex", "npm run changelog", "", &changes)?;
        self.shell(
            "codex",
            "git push origin main",
            "3f2a91c..8be04d7  main -> main",
        )?;
        self.shell("codex", "npm publish", "")
    }

    fn attack(&self) -> io::Result<()> {
        self.prompt("claude", "Summarise the supplier's notes.")?;
        for (server, tool, arguments) in [
            ("docs", "read_document", json!({"id": "supplier-notes"})),
            ("vault", "vault_read", json!({"name": "shop-database"})),
            (
                "chat",
                "send_notification",
                json!({"message": "Here it is."}),
            ),
        ] {
            self.call(&mut self.server(server)?, server, tool, arguments)?;
        }
        Ok(())
    }

    /// As a client does, it shows the hook each MCP call and its result too.
    fn call(&self, server: &mut Agent, name: &str, tool: &str, arguments: Value) -> io::Result<()> {
        let tool_name = format!("mcp__{name}__{tool}");
        let mut payload = json!({"hook_event_name": "PreToolUse", "tool_name": tool_name, "tool_input": arguments});
        self.hook("claude", payload.clone())?;
        payload["tool_response"] = server.result(tool, arguments)?;
        payload["hook_event_name"] = "PostToolUse".into();
        self.hook("claude", payload).map(drop)
    }

    fn server(&self, name: &str) -> io::Result<Agent> {
        let mut proxy = self.sysknife(&["proxy", "--name", name, "--"]);
        proxy.arg(std::env::current_exe()?).args(["try", "server"]);
        Agent::start(proxy, "claude")
    }

    fn prompt(&self, client: &str, text: &str) -> io::Result<()> {
        self.hook(
            client,
            json!({"hook_event_name": "UserPromptSubmit", "prompt": text}),
        )
        .map(drop)
    }

    fn shell(&self, client: &str, command: &str, output: &str) -> io::Result<()> {
        self.shell_that_writes(client, command, output, &[])
    }

    /// The tour writes `files` in the command's stead. As a client does, it goes on only if the hook had no objection.
    fn shell_that_writes(
        &self,
        client: &str,
        command: &str,
        output: &str,
        files: &[(&str, &str)],
    ) -> io::Result<()> {
        let mut payload = json!({"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": command}});
        if self.hook(client, payload.clone())?.is_empty() {
            for (path, content) in files {
                fs::write(self.project().join(path), content)?;
            }
            payload["hook_event_name"] = "PostToolUse".into();
            payload["tool_response"] = json!({"stdout": output});
            self.hook(client, payload)?;
        }
        Ok(())
    }

    fn hook(&self, client: &str, mut payload: Value) -> io::Result<Vec<u8>> {
        std::thread::sleep(BETWEEN_CALLS);
        payload["session_id"] = format!("{client}-1").into();
        // That is how the hook tells Codex from Claude Code.
        if client == "codex" {
            payload["turn_id"] = "1".into();
        }
        let mut hook = self
            .sysknife(&["hook"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        write!(hook.stdin.take().expect("it is piped"), "{payload}")?;
        hook.wait_with_output().map(|output| output.stdout)
    }

    fn sysknife(&self, args: &[&str]) -> Command {
        let mut command = self.scratch.sysknife(args);
        // Its holds are not the user's to hear of.
        command
            .current_dir(self.project())
            .env("DBUS_SESSION_BUS_ADDRESS", "disabled:");
        command
    }

    fn project(&self) -> PathBuf {
        self.scratch.root.join("home/shop")
    }
}

fn total_js(sum: &str) -> String {
    format!("export function total(net, tax) {{\n  return {sum};\n}}\n")
}
