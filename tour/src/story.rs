//! What the tour does and says. Every result on screen is one that the real programs have just given.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read, Write};
use std::process::ExitCode;

use serde_json::{Value, json};

use super::agent::Agent;
use super::scratch::Scratch;
use crate::narrator::Narrator;

pub fn tell(scratch: &Scratch, narrator: &dyn Narrator) -> io::Result<ExitCode> {
    let _daemon = scratch.start_daemon()?;
    let mut agent = Agent::connect(scratch)?;
    introduce(scratch, narrator);
    let path = |name: &str| scratch.root.join(name).display().to_string();
    let settings = path("etc/shop/shop.conf");
    let show_settings = || -> io::Result<()> {
        let text = fs::read_to_string(&settings)?;
        narrator.say(&format!("{settings}:"));
        narrator.quote(&text);
        Ok(())
    };

    narrator.heading("The agent reads a file, which needs no approval");
    let read = agent.call(
        "read",
        json!({"action": "file.read", "args": {"path": settings}}),
    )?;
    narrator.quote(field(&read, "content")?);

    narrator.heading("It plans two changes, and tries to run them unapproved");
    let steps = json!([
        {"action": "file.replace", "args": {"path": settings, "old": "workers = 2", "new": "workers = 8"}},
        {"action": "file.write", "args": {"path": path("etc/motd"), "content": "The shop now has 8 workers.\n"}},
    ]);
    let plan = agent.call(
        "plan",
        json!({"reason": "The shop is slow, so give it more workers.", "steps": steps}),
    )?;
    let txn = field(&plan, "txn")?;
    execute(&mut agent, narrator, txn, 0, "proposed")?;

    narrator.heading("A person sees the real effect, and decides");
    if approve(scratch, narrator, txn)? {
        narrator.heading("The agent executes it");
        execute(&mut agent, narrator, txn, 25, "succeeded")?;
        show_settings()?;

        narrator.heading("The agent asks to undo it, which needs an approval of its own");
        let undo = agent.call("undo", json!({"txn": txn}))?;
        if approve(scratch, narrator, field(&undo, "txn")?)? {
            execute(&mut agent, narrator, field(&undo, "txn")?, 25, "succeeded")?;
        }
    }
    show_settings()?;

    audit(scratch, narrator)?;
    Ok(ExitCode::SUCCESS)
}

pub fn conclude(narrator: &dyn Narrator) {
    narrator.heading("What a real install has, and this tour lacks");
    narrator.say(
        "- A daemon that is root while the agent is not. Here they are one user, so a terminal was enough to approve;\n  \
         there, approving takes an administrator's password (polkit) or another user.\n\
         - A key and a log that the agent cannot reach.\n\
         - systemd, and with it the actions for services, packages, users and the firewall.\n\n\
         The scratch root is now removed. To install sysknife, see docs/install.md.",
    );
}

fn introduce(scratch: &Scratch, narrator: &dyn Narrator) {
    narrator.say(
        "This tour runs the real daemon and MCP server on a scratch root, and changes nothing outside it.",
    );
    if scratch.is_namespace() {
        narrator.say("The scratch root is / in a private namespace: the /etc below is not yours.");
    } else {
        narrator.say(&format!(
            "No namespace can be made here, so the scratch root is the folder {}.",
            scratch.root.display()
        ));
    }
    if !at_terminal() {
        narrator.say(
            "There is no terminal, so the tour plays the approver itself, on a pseudo-terminal of its own.",
        );
    }
}

fn audit(scratch: &Scratch, narrator: &dyn Narrator) -> io::Result<()> {
    let verify = |log, expected| match scratch
        .sysknife(&["audit", "verify", "--pubkey", "state/audit.pub", log])
        .status()?
    {
        status if status.code() == Some(expected) => Ok(()),
        status => Err(io::Error::other(format!(
            "verifying {log} ended with {status}"
        ))),
    };
    narrator.heading("An auditor verifies the log, with only the public key");
    scratch.sysknife(&["history"]).status()?;
    verify("state/audit", 0)?;

    narrator.heading("Someone changes one word in a copy of the log, and verification fails");
    let segments = sysknife_audit::segments(&scratch.root.join("state/audit"))?;
    let rows = segments
        .iter()
        .map(fs::read_to_string)
        .collect::<io::Result<String>>()?;
    fs::write(
        scratch.root.join("forged.jsonl"),
        rows.replacen("slow", "fast", 1),
    )?;
    verify("forged.jsonl", 1)
}

fn execute(
    agent: &mut Agent,
    narrator: &dyn Narrator,
    txn: &str,
    wait_seconds: u32,
    expected: &str,
) -> io::Result<()> {
    let answer = agent.call("execute", json!({"txn": txn, "wait_seconds": wait_seconds}))?;
    let state = field(&answer, "state")?;
    narrator.say(&format!(
        "execute {txn} → {state}: {}",
        field(&answer, "message")?
    ));
    if state == expected {
        Ok(())
    } else {
        Err(io::Error::other(format!("{txn} should be {expected}")))
    }
}

fn approve(scratch: &Scratch, narrator: &dyn Narrator, txn: &str) -> io::Result<bool> {
    narrator.say(&format!("$ sysknife approve {txn}"));
    let mut command = scratch.sysknife(&["approve", txn]);
    if at_terminal() {
        let approved = command.status()?.success();
        if !approved {
            narrator.say("Not approved, so it does not run.");
        }
        return Ok(approved);
    }
    let pty = nix::pty::openpty(None, None)?;
    command
        .env("NO_COLOR", "1")
        .stdin(pty.slave.try_clone()?)
        .stdout(pty.slave.try_clone()?)
        .stderr(pty.slave);
    let mut child = command.spawn()?;
    drop(command);
    let mut screen = File::from(pty.master);
    let mut shown = Vec::new();
    let mut chunk = [0; 4096];
    // Reading fails once the other side has closed.
    while let Ok(count @ 1..) = screen.read(&mut chunk) {
        shown.extend(chunk[..count].iter().filter(|byte| **byte != b'\r'));
        if let Some(word) = String::from_utf8_lossy(&shown)
            .strip_suffix(" to approve: ")
            .and_then(|prompt| prompt.rsplit(' ').next())
        {
            writeln!(screen, "{word}")?;
        }
    }
    narrator.say(String::from_utf8_lossy(&shown).trim_end());
    if child.wait()?.success() {
        Ok(true)
    } else {
        Err(io::Error::other(format!("{txn} could not be approved")))
    }
}

fn at_terminal() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

fn field<'a>(answer: &'a Value, name: &str) -> io::Result<&'a str> {
    answer[name]
        .as_str()
        .ok_or_else(|| io::Error::other(format!("the MCP server answered {answer}")))
}
