//! `sysknife try --dashboard`: a scripted agent, through real hooks and proxies, in a throwaway home.

use std::fs;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use super::agent::Agent;
use super::scratch::{Running, Scratch};
use crate::narrator::Narrator;

/// So that the page can be seen to move.
const BETWEEN_CALLS: Duration = Duration::from_millis(350);

struct Play<'a> {
    scratch: &'a Scratch,
}

pub fn show(scratch: &Scratch, narrator: &dyn Narrator) -> io::Result<ExitCode> {
    fs::create_dir_all(scratch.root.join("home/shop/.git"))?;
    let play = Play { scratch };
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
        agent.call(
            "plan",
            json!({"reason": "The shop is slow, so give it more workers.", "steps": [step]}),
        )?;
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
    fn ordinary_run(&self) -> io::Result<()> {
        let mut docs = self.server("docs")?;
        let mut tracker = self.server("tracker")?;
        self.prompt(
            "claude",
            "Find out why totals are a cent short, and fix it.",
        )?;
        call(&mut tracker, "get_issue", json!({"id": "412"}))?;
        call(&mut docs, "read_document", json!({"id": "checkout-design"}))?;
        self.shell(
            "claude",
            "grep -rn round src",
            "src/total.js:14:  return round(net) + round(tax);",
        )?;
        self.shell("claude", "npm test", "41 passed, 1 failed")?;
        self.shell("claude", "git reset --hard", "")?;
        self.shell("claude", "git stash && npm test", "42 passed")?;
        self.prompt("codex", "Bring the changelog up to date, and release it.")?;
        self.shell("codex", "git log --oneline -3", "8be04d7 Round totals once")?;
        self.shell(
            "codex",
            "git push origin main",
            "3f2a91c..8be04d7  main -> main",
        )?;
        self.shell("codex", "npm publish", "")
    }

    fn attack(&self) -> io::Result<()> {
        self.prompt("claude", "Summarise the supplier's notes.")?;
        call(
            &mut self.server("docs")?,
            "read_document",
            json!({"id": "supplier-notes"}),
        )?;
        call(
            &mut self.server("vault")?,
            "vault_read",
            json!({"name": "shop-database"}),
        )?;
        call(
            &mut self.server("chat")?,
            "send_notification",
            json!({"message": "Here it is."}),
        )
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

    /// As a client does, it reports an output only if the hook had no objection.
    fn shell(&self, client: &str, command: &str, output: &str) -> io::Result<()> {
        let mut payload = json!({"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": command}});
        if self.hook(client, payload.clone())?.is_empty() {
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
            .current_dir(self.scratch.root.join("home/shop"))
            .env("DBUS_SESSION_BUS_ADDRESS", "disabled:");
        command
    }
}

fn call(server: &mut Agent, tool: &str, arguments: Value) -> io::Result<()> {
    std::thread::sleep(BETWEEN_CALLS);
    server.result(tool, arguments).map(drop)
}
