use std::process::Stdio;

use super::{Desk, JOURNAL};
use crate::prelude::*;

const CLIENTS: [&str; 8] = [
    "claude",
    "codex",
    "gemini",
    "copilot",
    "vscode",
    "cursor",
    "windsurf",
    "antigravity",
];

#[test]
fn each_client_gets_its_own_answer_to_green_yellow_and_red() {
    let desk = Desk::new();
    for client in CLIENTS {
        let decide = |command| desk.decision(client, &desk.shell(client, command));
        assert_eq!(decide("git status").0, "none", "{client}");

        let (decision, reason) = decide("ls && git reset --hard");
        assert_eq!(decision, "deny", "{client}");
        assert_mentions(reason, "`git reset --hard`");

        let (decision, reason) = decide(&format!("npm publish --tag {client}"));
        let asks = ["claude", "copilot", "vscode", "cursor"].contains(&client);
        assert_eq!(
            (&*decision, reason.contains("sysknife holds")),
            (if asks { "ask" } else { "deny" }, !asks),
            "{client}"
        );
        assert_mentions(reason, "To stop being asked");
        assert_eq!(desk.journal().last().unwrap()["client"], client);
    }
    let mut unattended = desk.shell("claude", "npm publish");
    unattended["permission_mode"] = "bypassPermissions".into();
    assert_mentions(desk.decision("claude", &unattended).1, "sysknife approve");
}

#[test]
fn file_tools_are_judged_by_their_paths() {
    let desk = Desk::new();
    type Input = fn(&str) -> Value;
    let file_path: Input = |path| json!({"file_path": path, "content": "new"});
    let patch: Input = |path| json!({"command": format!("*** Begin Patch\r\n*** Add File: a.js\r\n+a\r\n *** Delete File: {path}\r\n*** End Patch")});
    let tools: [(&str, &[&str], Input); 12] = [
        ("claude", &["Read", "Write", "Edit", "MultiEdit"], file_path),
        (
            "claude",
            &["NotebookEdit"],
            |path| json!({"notebook_path": path}),
        ),
        (
            "claude",
            &["Grep"],
            |path| json!({"pattern": ".", "path": path}),
        ),
        (
            "codex",
            &["apply_patch"],
            |path| json!({"command": format!("*** Begin Patch\n*** Update File: a.js\n*** Move to: {path}\n*** End Patch")}),
        ),
        ("gemini", &["read_file", "write_file", "replace"], file_path),
        (
            "gemini",
            &["read_many_files"],
            |path| json!({"include": ["a.js", path]}),
        ),
        ("copilot", &["view", "create", "edit"], |path| {
            json!({"path": path}).to_string().into()
        }),
        (
            "vscode",
            &["editFiles"],
            |path| json!({"files": ["a.js", path]}),
        ),
        (
            "vscode",
            &["multi_replace_string_in_file"],
            |path| json!({"replacements": [{"filePath": path}]}),
        ),
        ("cursor", &["Read", "Write"], file_path),
        ("windsurf", &["pre_read_code", "pre_write_code"], file_path),
        (
            "antigravity",
            &["write_to_file"],
            |path| json!({"TargetFile": path}),
        ),
    ];
    for (client, names, input) in tools {
        for tool in names {
            let decide = |path: &str| {
                desk.decision(client, &desk.payload(client, tool, input(path)))
                    .0
            };
            assert_eq!(
                [
                    decide(&desk.path("app/src/main.js")),
                    decide("src/../../.ssh/id_rsa")
                ],
                ["none", "deny"],
                "{client} {tool}"
            );
        }
    }
    let decide = |client, tool, input| desk.decision(client, &desk.payload(client, tool, input)).0;
    desk.write("app/.env", "A=1\n");
    assert_eq!(decide("codex", "apply_patch", patch(".env")), "deny");
    assert_eq!(
        decide(
            "codex",
            "Bash",
            json!({"command": format!("apply_patch <<'E'\n{}\nE", patch(".env")["command"].as_str().unwrap())})
        ),
        "deny"
    );
    assert_eq!(decide("claude", "Edit", file_path("package.json")), "ask");
    assert_eq!(decide("claude", "Grep", json!({"pattern": ".env"})), "none");
    assert_eq!(
        decide("claude", "Grep", json!({"pattern": ".", "glob": "*.pem"})),
        "deny"
    );
    assert_eq!(
        decide(
            "claude",
            "mcp__db__query",
            json!({"command": "DEL session:1"})
        ),
        "none"
    );
    assert_eq!(
        decide(
            "gemini",
            "run_shell_command",
            json!({"command": "cat config", "dir_path": "~/.kube"})
        ),
        "deny"
    );
}

#[test]
fn a_command_started_elsewhere_stays_under_the_projects_policy() {
    let desk = Desk::new();
    desk.write("app/sysknife.toml", "protected_paths = ['plan']");
    let payload = desk.payload(
        "gemini",
        "run_shell_command",
        json!({"command": "cat app/plan", "dir_path": ".."}),
    );
    assert_eq!(desk.decision("gemini", &payload).0, "deny");
}

#[test]
fn a_yellow_command_is_dry_run_only_where_that_can_tell_and_its_output_stays_out() {
    let desk = Desk::new();
    let (_, reason) = desk.decision(
        "codex",
        &desk.shell("codex", "cat src/main.js; chmod 777 src/main.js"),
    );
    assert_mentions(&reason, "src/main.js (mode ");
    assert_omits(reason, "old\n");
    assert_omits(
        desk.decision("codex", &desk.shell("codex", "npm publish"))
            .1,
        "dry-run:",
    );

    let asked = desk
        .hook(&desk.shell("claude", "chmod 777 src/main.js"))
        .json();
    assert_mentions(
        &asked["hookSpecificOutput"]["additionalContext"],
        "Nothing real was changed",
    );
}

#[test]
fn a_permissive_policy_passes_yellow_in_silence_and_still_denies_red() {
    let desk = Desk::new();
    desk.write(".config/sysknife/policy.toml", "mode = 'permissive'");
    let decide = |command| desk.decision("codex", &desk.shell("codex", command)).0;
    assert_eq!(
        [decide("npm publish"), decide("git reset --hard")],
        ["none", "deny"]
    );
}

#[test]
fn events_at_which_no_tool_is_about_to_run_get_no_objection() {
    let desk = Desk::new();
    let mut after = desk.shell("claude", "git reset --hard");
    after["hook_event_name"] = "PostToolUse".into();
    let mut copilot_after = desk.shell("copilot", "git reset --hard");
    copilot_after["toolResult"] = json!({});
    let prompts = [
        json!({"hook_event_name": "BeforeAgent", "prompt": "go"}),
        json!({"sessionId": "1", "prompt": "go"}),
    ];
    for payload in [after, copilot_after].iter().chain(&prompts) {
        assert_eq!(desk.hook(payload).succeeded(), "", "{payload}");
    }
}

#[test]
fn whatever_goes_wrong_denies_with_a_reason() {
    #[track_caller]
    fn assert_denies(finished: Finished, cause: &str) {
        assert_eq!((finished.code, &*finished.stdout), (Some(2), ""));
        assert_mentions(finished.stderr, cause);
    }
    let desk = Desk::new();
    let green = desk.shell("gemini", "ls");
    let nested = "[".repeat(100_000);
    for input in [
        "",
        "{",
        "[]",
        "{}",
        "null",
        &nested,
        r#"{"hook_event_name": "PreToolUse"}"#,
    ] {
        assert_denies(desk.feed(&["hook"], input), "cannot be read");
    }
    assert_denies(
        desk.hook(&desk.payload("claude", "Bash", json!({"command": 7}))),
        "has no command",
    );
    assert_denies(
        desk.hook(&desk.payload("claude", "Write", json!({"target": ".env"}))),
        "has no path",
    );
    assert_denies(
        desk.hook(&json!({"hook_event_name": "ToolStart", "tool_name": "Bash"})),
        "does not know",
    );
    assert_denies(
        desk.feed(&["hook", "--nonsense"], green.to_string()),
        "--nonsense",
    );
    assert_denies(
        desk.feed(&["hook", "--policy", "missing.toml"], green.to_string()),
        "no such file",
    );

    desk.write(".local/state", "a file in the way");
    assert_denies(desk.hook(&green), ".local/state");
    fs::remove_file(desk.path(".local/state")).unwrap();

    desk.hook(&green).succeeded();
    desk.write(
        JOURNAL,
        &fs::read_to_string(desk.path(JOURNAL))
            .unwrap()
            .replace(r#""ls""#, r#""id""#),
    );
    assert_denies(desk.hook(&green), "the journal cannot be continued");
}

#[test]
fn a_hook_that_cannot_finish_denies_before_the_client_gives_up() {
    let desk = Desk::new();
    let mut hook = desk
        .command(&["hook"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let _never_closed = hook.stdin.take();
    let output = hook.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert_mentions(
        String::from_utf8_lossy(&output.stderr),
        "no decision within 20 s",
    );
}

#[test]
fn the_journal_has_every_call_with_its_paths_and_no_content_or_secret() {
    let desk = Desk::new();
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                desk.hook(&desk.shell("claude", "TOKEN=hunter2 make; cat >>notes <<E\nhunter2\nE"))
                    .succeeded()
            });
        }
    });
    let whole = fs::read_to_string(desk.path(JOURNAL)).unwrap();
    desk.write(JOURNAL, &format!("{whole}{{\"sig\":\"torn"));
    desk.hook(&desk.payload(
        "gemini",
        "write_file",
        json!({"file_path": "../.ssh/id_rsa", "content": "hunter2"}),
    ));

    let journal = desk.journal();
    assert_eq!(
        (journal.len(), &journal[0]["paths"]),
        (17, &json!([desk.path("app/notes")]))
    );
    assert_eq!(
        [
            &journal[16]["tool"],
            &journal[16]["verdict"],
            &journal[16]["paths"][0]
        ],
        ["write_file", "block", &desk.path(".ssh/id_rsa")]
    );
    assert_omits(json!(journal), "hunter2");
}
