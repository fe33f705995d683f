//! The examples in the README and in docs/, as they are written there.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use sysknife_vm_tests::manual::{block_with, blocks};

use crate::prelude::*;

/// A user with a project, and a daemon of their own.
struct Reader(LocalDaemon);

impl Reader {
    fn new() -> Self {
        let reader = Self(LocalDaemon::start());
        // The daemon is this user's, so there is nothing to gain.
        reader.write("bin/sudo", "#!/bin/sh\nexec \"$@\"\n");
        fs::set_permissions(reader.0.path("bin/sudo"), PermissionsExt::from_mode(0o755)).unwrap();
        for file in [".git/HEAD", "edited", "gone", ".env"] {
            reader.write(&format!("app/{file}"), "old\n");
        }
        reader
    }

    fn write(&self, name: &str, text: &str) -> String {
        let path = self.0.path(name);
        fs::create_dir_all(path.rsplit_once('/').unwrap().0)
            .and_then(|()| fs::write(&path, text))
            .unwrap();
        path
    }

    fn run(&self, script: &str) -> Finished {
        let path = format!(
            "{}:{}:/usr/bin:/bin",
            programs().display(),
            self.0.path("bin")
        );
        let mut shell = Command::new("bash");
        shell
            .args(["-euo", "pipefail", "-c", script])
            .current_dir(self.0.path("app"))
            .env_clear();
        Finished::of(shell.envs([
            ("PATH", path),
            ("HOME", self.0.path("")),
            ("SYSKNIFE_SOCKET", self.0.path("socket")),
        ]))
    }
}

#[test]
fn each_transcript_is_what_its_command_prints() {
    // These show a history: `scripts/transcript` records the first, the tour makes the second, and an agent the third.
    let recorded = [
        "sysknife approve",
        "sysknife chain",
        "sysknife rewind --list",
    ];
    let reader = Reader::new();
    let texts = blocks("text");
    let transcripts = texts
        .iter()
        .filter_map(|block| block.1.strip_prefix("$ ")?.split_once('\n'));
    let transcripts: Vec<_> = transcripts
        .filter(|transcript| !recorded.contains(&transcript.0))
        .collect();
    assert!(transcripts.len() >= 4);
    for (command, shown) in transcripts {
        assert_eq!(
            reader.run(&format!("exec 2>&1; {command}")).stdout,
            shown,
            "{command}"
        );
    }
}

#[test]
fn each_settings_file_is_accepted_by_what_reads_it() {
    let mut reader = Reader::new();
    for (page, text) in blocks("toml") {
        let file = reader.write("example.toml", &text);
        match &*page {
            "docs/policy.md" if text.contains("[[policy.rules]]") => {
                // The group must exist.
                reader.0.configure(&text.replace("juniors", "daemon"));
                assert_mentions(
                    reader.run("sysknife pending --json").succeeded(),
                    "transactions",
                );
            }
            "docs/fleet.md" => {
                reader.write(".config/sysknife/hosts.toml", &text);
                assert_mentions(
                    reader.run("sysknife pending --host unlisted").stderr,
                    "not among the configured hosts",
                );
            }
            "docs/usage.md" | "docs/programs.md" => {
                let plan: Value = toml::from_str(&text).unwrap();
                for step in plan["steps"].as_array().unwrap() {
                    let action =
                        sysknife_catalogue::find(step["action"].as_str().unwrap()).unwrap();
                    action.validate(step["args"].as_object().unwrap()).unwrap();
                }
            }
            _ => assert_mentions(
                reader
                    .run(&format!("sysknife check --policy {file} ls"))
                    .succeeded(),
                "green",
            ),
        }
    }
    let task = block_with("json", "max_calls").replace("/home/dev/project", &reader.0.path("app"));
    reader
        .run(&format!(
            "sysknife task check {}",
            reader.write("task.json", &task)
        ))
        .succeeded();
}

#[test]
fn the_auditors_commands_lead_to_a_verified_report() {
    let reader = Reader::new();
    reader
        .0
        .agent()
        .plan([write_file(&reader.0.path("file"), "")]);
    // The second verifier needs a Python package, and has tests of its own.
    let commands = block_with("sh", "q1.html").replace("python3 ", "true ");

    assert_mentions(reader.run(&commands).succeeded(), "intact");

    assert_mentions(
        fs::read_to_string(reader.0.path("app/q1.html")).unwrap(),
        "<html",
    );
}

#[test]
fn the_guards_commands_set_it_up_and_verify_its_journal() {
    let reader = Reader::new();
    reader.write(".claude/settings.json", "{}");

    let first_steps =
        reader.run(&block_with("sh", "--only-hook").replace("--only-hook", "--only-hook --yes"));

    assert_mentions(first_steps.stdout, "git.reset-hard");
    let call = json!({"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "ls"}});
    reader
        .run(&format!("echo '{call}' | sysknife hook"))
        .succeeded();
    assert_mentions(
        reader
            .run(&block_with("sh", "cd ~/.local/state"))
            .succeeded(),
        "intact",
    );
}

#[test]
fn the_clients_are_connected_as_the_manual_says() {
    let reader = Reader::new();
    let commands =
        block_with("sh", "setup claude codex").replace("sysknife setup", "sysknife setup --yes");
    reader.write(".cursor/mcp.json", "{}");

    let report = reader.run(&commands).stdout;

    for client in ["cursor", "claude", "codex"] {
        assert_mentions(&report, &format!("ok    {client}: "));
    }
}

#[test]
fn a_task_is_drafted_from_a_run_checked_and_enforced() {
    let reader = Reader::new();
    let server = "npx -y @modelcontextprotocol/server-filesystem ~/project";
    let toy = concat!(
        "python3 ",
        env!("CARGO_MANIFEST_DIR"),
        "/guest/toy_server.py"
    );
    let call = |tool: &str| {
        let call = json!({"id": 1, "method": "tools/call", "params": {"name": tool, "arguments": {"path": "edited"}}});
        format!("{toy} <<<'{call}'")
    };
    let proxy = block_with("sh", "--name files")
        .lines()
        .find(|line| line.contains(server))
        .unwrap()
        .to_owned();
    assert_mentions(
        reader
            .run(&proxy.replace(server, &call("read_text_file")))
            .succeeded(),
        "done",
    );

    let under_task = reader
        .run(&block_with("sh", "task draft").replace(server, &call("write_file")))
        .succeeded();

    assert_mentions(under_task, "task.tool");
}

#[test]
fn the_dashboard_answers_the_manuals_requests() {
    let reader = Reader::new();
    let mut command = reader.0.command(&["dashboard", "--listen", "0"]);
    command
        .env("HOME", reader.0.path(""))
        .env_remove("XDG_STATE_HOME")
        .env_remove("XDG_CONFIG_HOME");
    let mut dashboard = Agent::spawn(command);
    let url = dashboard.next_line();
    let (address, token) = url.trim_end().split_once("/?token=").unwrap();

    let requests = block_with("sh", "/api/scan").replace("http://127.0.0.1:7475", address);
    let answers = reader
        .run(&format!("TOKEN={token}\n{requests}"))
        .succeeded();

    for words in ["\"events\":[", "\"verdict\":"] {
        assert_mentions(&answers, words);
    }
}
