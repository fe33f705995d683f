use std::process::Command;

use super::{Home, clients_with, program};
use crate::prelude::*;

const CLAUDE: &str = ".claude/settings.json";
const GEMINI: &str = ".gemini/settings.json";
const CODEX: &str = ".codex/hooks.json";

/// Each client's file, its before-tool events, and its other events. Antigravity has no others.
const EVENTS: [(&str, &str, &str, &str); 7] = [
    (
        "claude",
        CLAUDE,
        "PreToolUse",
        "PostToolUse PostToolUseFailure UserPromptSubmit",
    ),
    ("codex", CODEX, "PreToolUse", "PostToolUse UserPromptSubmit"),
    ("gemini", GEMINI, "BeforeTool", "AfterTool BeforeAgent"),
    (
        "vscode",
        ".copilot/hooks/sysknife-vscode.json",
        "PreToolUse",
        "PostToolUse UserPromptSubmit",
    ),
    (
        "copilot",
        ".copilot/hooks/sysknife.json",
        "preToolUse",
        "postToolUse postToolUseFailure userPromptSubmitted",
    ),
    (
        "cursor",
        ".cursor/hooks.json",
        "beforeShellExecution beforeReadFile preToolUse",
        "beforeMCPExecution postToolUse postToolUseFailure beforeSubmitPrompt",
    ),
    (
        "windsurf",
        ".codeium/windsurf/hooks.json",
        "pre_run_command pre_read_code pre_write_code",
        "pre_mcp_tool_use post_mcp_tool_use pre_user_prompt",
    ),
];

#[test]
fn each_client_with_hooks_gets_one_that_works_once_and_loses_it_again() {
    let home = Home::new();
    let setup = "setup --json --yes --only-hook claude cursor codex gemini vscode copilot windsurf antigravity";
    assert_eq!(clients_with("changed", home.run(setup)).len(), 9);

    let command = format!(
        "{} hook --socket {}",
        program(),
        home.path.join("socket").display()
    );
    for (file, place, key, mut handler) in [
        (
            CLAUDE,
            "/hooks/PreToolUse/0/hooks/0",
            "command",
            json!({"type": "command", "timeout": 30, "onFailure": "block"}),
        ),
        (
            ".codex/hooks.json",
            "/hooks/PreToolUse/0/hooks/0",
            "command",
            json!({"type": "command", "timeout": 30, "onFailure": "block"}),
        ),
        (
            GEMINI,
            "/hooks/BeforeTool/0/hooks/0",
            "command",
            json!({"type": "command", "timeout": 30_000, "name": "sysknife"}),
        ),
        (
            ".copilot/hooks/sysknife.json",
            "/hooks/preToolUse/0",
            "bash",
            json!({"type": "command", "timeoutSec": 30}),
        ),
        (
            ".copilot/hooks/sysknife-vscode.json",
            "/hooks/PreToolUse/0",
            "command",
            json!({"type": "command", "timeout": 30}),
        ),
        (
            ".cursor/hooks.json",
            "/hooks/beforeReadFile/0",
            "command",
            json!({"timeout": 30, "failClosed": true}),
        ),
        (
            ".codeium/windsurf/hooks.json",
            "/hooks/pre_write_code/0",
            "command",
            json!({"show_output": true}),
        ),
        (
            ".gemini/config/hooks.json",
            "/sysknife/PreToolUse/0/hooks/0",
            "command",
            json!({"type": "command", "timeout": 30}),
        ),
    ] {
        handler[key] = json!(command);
        assert_eq!(home.json(file).pointer(place), Some(&handler), "{file}");
    }
    let files = home.files();
    assert_eq!(clients_with("unchanged", home.run(setup)).len(), 9);
    for client in ["code", "copilot", "agy"] {
        home.write_script(&format!("bin/{client}"), "");
    }
    let report = home.doctor("doctor").stdout;
    assert_eq!(
        report
            .matches("it denies a forbidden command and passes a harmless one")
            .count(),
        8,
        "{report}"
    );
    assert_mentions(
        report,
        "the hook works, but Codex did not say whether it trusts it",
    );
    fs::remove_dir_all(home.path.join("bin")).unwrap();
    assert_eq!(home.files(), files);

    assert_eq!(
        clients_with("changed", home.run("setup --json --yes --remove")).len(),
        9
    );
    assert!(home.files().is_empty());
    assert_mentions(
        home.run("setup --only-hook roo").stderr,
        "Roo Code has no hooks",
    );
}

#[test]
fn doctor_misses_the_daemon_only_once_something_needs_it() {
    let home = Home::new();
    home.run("setup claude --yes --only-hook").succeeded();
    let report = home.run("doctor").succeeded();
    assert_omits(&report, "daemon");
    assert_mentions(&report, "ok    claude hook");

    home.write("project/sysknife.toml", "holds = 'strong'");
    assert_eq!(home.finding("daemon")["status"], "fail");

    home.write("project/sysknife.toml", "");
    home.run("setup claude --yes").succeeded();
    assert_eq!(home.finding("daemon")["status"], "fail");
}

#[test]
fn a_file_from_which_the_client_would_load_no_hook_is_named_with_the_line() {
    for (client, file, text, fault) in [
        ("claude", CLAUDE, "{\n// mine\n}", "comment, as on line 2"),
        (
            "codex",
            ".codex/hooks.json",
            "\u{feff}{}",
            "byte order mark",
        ),
    ] {
        let home = Home::with(file, text);
        home.write(".codex/config.toml", "\u{feff}# mine\n");

        let said = home.run(&format!("setup {client} --yes")).succeeded();

        assert_eq!(said.matches("cannot read a file").count(), 1, "{said}");
        assert_mentions(home.finding(&format!("{client} hook")), fault);
    }
}

#[test]
fn other_hooks_and_the_users_changes_stay_where_they_are() {
    let mine = json!({"type": "command", "command": "sysknife hook | tee log"});
    let before = json!({"hooks": {"Stop": [], "PreToolUse": [{"matcher": "*", "hooks": [mine]}]}});
    let home = Home::with(CLAUDE, &before.to_string());
    home.run("setup claude --yes").succeeded();

    let mut edited = home.json(CLAUDE);
    let ours = edited["hooks"]["PreToolUse"]
        .as_array_mut()
        .unwrap()
        .pop()
        .unwrap()["hooks"][0]
        .take();
    edited["hooks"]["PreToolUse"][0]["hooks"] = json!([ours, mine]);
    edited["hooks"]["PreToolUse"][0]["hooks"][0]["command"] =
        json!("/moved/sysknife hook --policy '/my policy.toml'");
    home.write(CLAUDE, &edited.to_string());
    home.run("setup claude --yes").succeeded();
    let groups = home.json(CLAUDE)["hooks"]["PreToolUse"].take();
    assert_eq!(
        (groups.as_array().unwrap().len(), &groups[0]["hooks"][1]),
        (1, &mine)
    );
    assert_mentions(
        &groups[0]["hooks"][0]["command"],
        &format!("{} hook --policy '/my policy.toml'", program()),
    );

    home.run("setup claude --yes --remove").succeeded();
    assert_eq!(home.json(CLAUDE), before);

    for faulty in [r#"{"hooks": []}"#, r#"{"hooks": {"PreToolUse": {}}}"#] {
        home.write(CLAUDE, faulty);
        assert_eq!(
            (home.run("setup claude --yes").code, home.read(CLAUDE)),
            (Some(1), faulty.into())
        );
    }
}

#[test]
fn the_server_and_the_hook_come_and_go_separately_in_a_file_that_holds_both() {
    let home = Home::with(GEMINI, "{} // mine\n");
    for line in [
        "setup gemini --yes --only-server",
        "setup gemini --yes",
        "setup gemini --yes --remove --only-server",
    ] {
        home.run(line).succeeded();
    }
    assert!(home.read(GEMINI).contains("BeforeTool") && !home.read(GEMINI).contains("mcpServers"));
    home.run("setup gemini --yes --remove").succeeded();
    assert_eq!(home.read(GEMINI), "{} // mine\n");
}

#[test]
fn a_path_with_spaces_and_quotes_reaches_the_shell_as_one_word() {
    let home = Home::new();
    Finished::of(
        home.command("setup claude --yes")
            .env("SYSKNIFE_SOCKET", "/it's a $(socket)"),
    )
    .succeeded();
    let command = home.json(CLAUDE)["hooks"]["PreToolUse"][0]["hooks"][0]["command"].take();
    let words = Finished::of(Command::new("sh").args([
        "-c",
        &format!("printf '%s\\n' {}", command.as_str().unwrap()),
    ]));
    assert_eq!(
        words.succeeded(),
        format!("{}\nhook\n--socket\n/it's a $(socket)\n", program())
    );
}

#[test]
fn doctor_names_what_is_wrong_with_a_hook_its_policy_or_its_journal() {
    let home = Home::new();
    let idle = home.write_script("idle/sysknife", "");
    let strict = home.write_script("strict/sysknife", "exit 1");
    let settings = |program: &str, timeout| {
        let it = json!([{"hooks": [{"command": format!("{program} hook"), "timeout": timeout}]}]);
        json!({"hooks": {"PreToolUse": it, "PostToolUse": it, "PostToolUseFailure": it, "UserPromptSubmit": it}})
    };
    let mut disabled = settings(&program(), 30);
    disabled["disableAllHooks"] = true.into();
    for (settings, status, detail) in [
        (json!({}), "warn", "are not guarded"),
        (settings("/moved/sysknife", 30), "fail", "does not start"),
        (
            settings(&idle, 30),
            "fail",
            "lets a forbidden command through",
        ),
        (settings(&strict, 30), "fail", "it fails"),
        (settings("sysknife", 30), "warn", "depends on PATH"),
        (settings(&program(), 5), "warn", "time-out"),
        (disabled, "fail", "disableAllHooks"),
        (settings(&program(), 30), "ok", "it denies"),
    ] {
        home.write(CLAUDE, &settings.to_string());
        let finding = home.finding("claude hook");
        assert_mentions(&finding["detail"], detail);
        assert_eq!(finding["status"], status);
    }

    home.write("project/sysknife.toml", "mode = 'permissive'");
    assert_mentions(home.finding("guard"), "sysknife trust");
    home.write(
        ".local/state/sysknife/audit/00000000000000000000.jsonl",
        "\n",
    );
    assert_mentions(home.run("doctor").stdout, "the journal cannot be continued");

    let script = home.write_script("project/sysknife", r#": >"$HOME/ran""#);
    home.write(
        &format!("project/{CLAUDE}"),
        &settings(&script, 30).to_string(),
    );
    assert_mentions(home.run("doctor").stdout, "so it was not run");
    assert!(!home.path.join("ran").exists());
}

#[test]
fn an_installation_with_only_before_tool_hooks_is_reported_completed_and_removed() {
    for (client, file, events, lacking) in EVENTS {
        let home = Home::new();
        let setup = format!("setup {client} --yes --only-hook");
        home.run(&setup).succeeded();
        let present = home.read(file);
        let mut partial = home.json(file);
        let hooks = &mut partial["hooks"];
        for event in lacking.split_whitespace() {
            assert_mentions(
                hooks.as_object_mut().unwrap().shift_remove(event).unwrap(),
                "sysknife hook",
            );
        }
        assert!(
            hooks.as_object().unwrap().keys().eq(events.split(' ')),
            "{hooks}"
        );
        let partial = format!("{partial:#}\n");

        home.write(file, &partial);
        let programs = ["code", "copilot", "agy"]
            .map(|program| home.write_script(&format!("bin/{program}"), ""));
        let finding = home.finding(&format!("{client} hook"));
        for program in programs.iter() {
            fs::remove_file(program).unwrap();
        }
        assert_eq!(finding["status"], "warn", "{finding}");
        assert_mentions(
            &finding["detail"],
            &format!("{}; run setup again", lacking.replace(' ', ", ")),
        );
        assert_mentions(&finding["fix"], &format!("sysknife setup {client}"));

        home.run(&setup).succeeded();
        assert_eq!(home.read(file), present);

        for text in [present, partial] {
            home.write(file, &text);
            home.run(&format!("{setup} --remove")).succeeded();
            assert!(home.files().is_empty(), "{text}");
        }
    }
}

#[test]
fn a_hook_that_only_some_tools_reach_is_reported_and_repaired() {
    let ours = json!({"command": format!("{} hook --policy /dev/null", program())});
    let mine = json!({"command": "lint"});
    for (group, kept) in [
        (json!({"matcher": "Bash|mcp__.*", "hooks": [ours]}), None),
        (
            json!({"matcher": "Bash|Read", "hooks": [ours, mine]}),
            Some(json!({"matcher": "Bash|Read", "hooks": [mine]})),
        ),
    ] {
        let home = Home::new();
        home.run("setup claude --yes --only-hook").succeeded();
        let mut settings = home.json(CLAUDE);
        settings["hooks"]["PreToolUse"] = json!([group]);
        home.write(
            CLAUDE,
            &settings
                .to_string()
                .replace("/dev/null", &home.write_script("policy.toml", "")),
        );
        assert_mentions(home.finding("claude hook"), "out of date for PreToolUse;");

        home.run("setup claude --yes --only-hook").succeeded();

        let mut groups = home.json(CLAUDE)["hooks"]["PreToolUse"].take();
        let repaired = groups.as_array_mut().unwrap().pop().unwrap();
        assert_eq!(repaired.get("matcher"), None);
        assert_mentions(repaired, "hook --policy");
        assert_eq!(groups.get(0), kept.as_ref());
        assert_eq!(home.finding("claude hook")["status"], "ok");
    }
}

#[test]
fn a_hook_that_is_a_file_of_its_own_is_written_checked_repaired_and_removed() {
    for (client, file) in [
        ("cline", "Documents/Cline/Hooks/PreToolUse"),
        ("opencode", ".config/opencode/plugins/sysknife.js"),
    ] {
        let home = Home::new();
        let setup = format!("setup {client} --yes");
        let finding = || home.finding(&format!("{client} hook"));
        home.run(&setup).succeeded();
        assert_eq!(finding()["status"], "ok");
        let written = home.read(file);

        home.write(file, &written.replace(&program(), "/moved/sysknife"));
        assert_mentions(finding(), "out of date");
        home.run(&setup).succeeded();
        assert_eq!(home.read(file), written);

        home.run(&format!("{setup} --remove")).succeeded();
        assert!(home.files().is_empty());

        home.write(file, "mine");
        assert_mentions(home.run(&setup).stderr, "a hook of your own");
        assert_eq!(finding()["status"], "warn");
        home.run(&format!("{setup} --remove")).succeeded();
        assert_eq!(home.read(file), "mine");
    }
}

#[test]
fn clines_script_cancels_the_call_if_the_hook_fails() {
    let home = Home::new();
    home.run("setup cline --yes --only-hook").succeeded();
    let mut script = Command::new(home.path.join("Documents/Cline/Hooks/PreToolUse"));
    let answer = Finished::fed(script.env("HOME", &home.path), "{");
    assert_eq!(answer.json()["cancel"], true);
}

#[test]
fn windsurf_is_not_ok_until_both_of_its_agents_have_the_hook() {
    let home = Home::new();
    home.run("setup windsurf --yes --only-hook").succeeded();
    fs::remove_file(home.path.join(".config/devin/config.json")).unwrap();
    assert_mentions(home.finding("windsurf hook"), "guarded only in part");

    home.run("setup windsurf --yes --only-hook --project")
        .succeeded();

    let ours = &home.json("project/.devin/hooks.v1.json")["PreToolUse"][0]["hooks"][0];
    assert_mentions(&ours["command"], "sysknife hook");
    assert_eq!(home.finding("windsurf hook")["status"], "ok");
}

#[test]
fn a_client_that_was_upgraded_is_not_ok_until_it_has_called_the_hook_again() {
    let home = Home::new();
    home.run("setup claude --yes --only-hook").succeeded();
    let begin = |session: &str| {
        let prompt =
            json!({"hook_event_name": "UserPromptSubmit", "session_id": session, "prompt": "go"});
        Finished::fed(&mut home.command("hook"), prompt.to_string()).succeeded();
    };
    begin("old");
    for note in home
        .path
        .join(".local/state/sysknife/conversations")
        .read_dir()
        .unwrap()
    {
        let note = fs::File::open(note.unwrap().path()).unwrap();
        note.set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    home.write_script("bin/claude", "");
    let report = home.run("doctor").stdout;
    assert_mentions(&report, "Claude Code was upgraded");
    assert_omits(report, "ok    claude hook");

    begin("new");

    assert_mentions(home.run("doctor").stdout, "ok    claude hook");
}

#[test]
fn doctor_names_each_event_at_which_codex_does_not_trust_the_hook() {
    let home = Home::new();
    home.run("setup codex --yes --only-hook").succeeded();
    let ours = home.json(CODEX)["hooks"]["PreToolUse"][0]["hooks"][0]["command"].take();
    let key = format!("{}:event:0:0", home.path.join(CODEX).display());
    let listed = |event, command: &Value, trust| json!({"key": key, "eventName": event, "command": command, "trustStatus": trust});
    for ([before, after, prompt], status, detail) in [
        (
            ["trusted", "untrusted", "untrusted"],
            "warn",
            "skips the hook for PostToolUse, UserPromptSubmit,",
        ),
        (
            ["modified", "trusted", "trusted"],
            "warn",
            "skips the hook for PreToolUse, in",
        ),
        (["trusted"; 3], "ok", "it denies"),
    ] {
        let hooks = [
            listed("preToolUse", &ours, before),
            listed("postToolUse", &ours, after),
            listed("postToolUse", &json!("sysknife hook | tee log"), "trusted"),
            listed("userPromptSubmit", &ours, prompt),
        ];
        let first = json!({"id": 1, "result": {}});
        let second = json!({"id": 2, "result": {"data": [{"hooks": hooks}]}});
        home.write_script(
            "bin/codex",
            &format!("read _; echo '{first}'; read _; read _; echo '{second}'"),
        );

        let finding = home.finding("codex hook");

        assert_mentions(&finding["detail"], detail);
        assert_eq!(finding["status"], status);
    }
}
