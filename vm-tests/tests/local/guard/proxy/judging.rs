use std::os::unix::fs::symlink;

use super::*;

#[test]
fn a_tool_is_judged_as_the_command_with_its_effect_would_be() {
    let desk = Desk::new();
    desk.write("app/.env", "");
    desk.write("app/secrets/deep/a", "");
    symlink(".env", desk.path("app/notes\u{e9}")).unwrap();
    symlink("secrets/deep", desk.path("app/door")).unwrap();
    let mut agent = desk.proxy(&[]);
    let at_app = |name| format!("file://{}/{name}", desk.path("app"));
    for (tool, arguments) in [
        ("delete_file", json!({"path": ".env"})),
        (
            "read_multiple_files",
            json!({"paths": ["src/main.js", "~/.ssh/id_rsa"]}),
        ),
        ("read_text_file", json!({"path": "notes\u{e9}"})),
        ("read_text_file", json!({"path": "notese\u{301}"})),
        ("read_text_file", json!({"path": "door/../token"})),
        ("read_text_file", json!({"path": " .env "})),
        ("read_text_file", json!({"path": at_app("%2eenv")})),
        (
            "move_file",
            json!({"source": ".env", "destination": "open.txt"}),
        ),
        (
            "write_file",
            json!({"path": "sysknife.toml", "content": ""}),
        ),
        ("summarise", json!({"document": desk.path("app/.env")})),
        ("anything", json!({"command": "git reset --hard"})),
        ("run", json!({"commands": ["echo '", "rm -rf ~"]})),
        (
            "run",
            json!({"command": "rm", "args": ["-rf", "."], "cwd": desk.path("")}),
        ),
        ("execute_sql", json!({"query": "DROP TABLE users"})),
        (
            "git_checkout",
            json!({"repo_path": ".", "branch_name": "."}),
        ),
        (
            "git_show",
            json!({"repo_path": ".", "revision": "HEAD:.env"}),
        ),
    ] {
        assert!(
            agent.outcome(tool, arguments.clone()).starts_with("block "),
            "{tool} {arguments}"
        );
    }
    let id = agent.begin("resources/read", json!({"uri": at_app(".env")}));
    let refused = agent.next_message();
    assert_eq!(
        (
            &refused["id"],
            &refused["error"]["data"]["sysknife"]["rules"]
        ),
        (&json!(id), &json!(["secrets.read"]))
    );
    assert_eq!(desk.received().lines().count(), 2);

    for (tool, arguments) in [
        (
            "write_file",
            json!({"path": "notes.md", "content": "cat .env; rm -rf /"}),
        ),
        (
            "edit_file",
            json!({"path": "src/main.js", "edits": [{"oldText": "/etc/shadow", "newText": ".env"}]}),
        ),
        ("list_directory", json!({"path": "~/.ssh"})),
        ("search_files", json!({"path": ".", "pattern": ".env"})),
        (
            "git_commit",
            json!({"repo_path": ".", "message": "git reset --hard"}),
        ),
        ("git_reset", json!({"repo_path": "."})),
        ("delete_page", json!({"slug": "/home"})),
        ("run", json!({"command": "npm test"})),
    ] {
        assert_eq!(
            agent.outcome(tool, arguments.clone()),
            "done",
            "{tool} {arguments}"
        );
    }
}

#[test]
fn a_servers_folders_are_its_project_wherever_the_client_starts_it() {
    let desk = Desk::new();
    let mut command = desk.proxy_command(&[]);
    command.arg(desk.path("app")).current_dir("/");
    let mut agent = Agent::connect(command);
    assert_eq!(
        agent.outcome("write_file", json!({"path": "src/main.js"})),
        "done"
    );
    assert_eq!(
        agent.outcome("delete_directory", json!({"path": desk.path("app")})),
        "block files.delete-project"
    );

    desk.write("other/sysknife.toml", "protected_paths = ['plans.md']");
    agent.send(
        &json!({"jsonrpc": "2.0", "id": 0, "result": {"roots": [{"uri": format!("file://{}", desk.path("other"))}]}}),
    );
    assert_eq!(
        agent.outcome("read_file", json!({"path": "plans.md"})),
        "block secrets.read"
    );
}

#[test]
fn a_schema_or_the_policy_says_what_a_name_does_not() {
    let desk = Desk::new();
    let schema = json!({"properties": {"what": {"description": "The path to a document"}}});
    desk.write(
        "tools.json",
        &json!([{"name": "show", "inputSchema": schema}]).to_string(),
    );
    desk.write(
        ".config/sysknife/policy.toml",
        "[tools.drop]\nitem = 'delete'\n[tools.'api/fetch']\npath = 'data'",
    );
    desk.write(
        "app/sysknife.toml",
        "[tools.read_file]\npath = 'data'\n[tools.tidy]\nhow = 'shell'",
    );
    let mut agent = desk.proxy(&["--name", "api"]);
    agent.request("tools/list", json!({}));
    assert_eq!(
        agent.outcome("show", json!({"what": ".env"})),
        "block secrets.read"
    );
    assert!(
        agent
            .outcome("drop", json!({"item": ".env"}))
            .starts_with("block")
    );
    assert_eq!(
        agent.outcome("fetch", json!({"path": "/v1/keys/a.pem"})),
        "done"
    );
    assert_eq!(
        agent.outcome("tidy", json!({"how": "git reset --hard"})),
        "block git.reset-hard"
    );
    assert_eq!(
        agent.outcome("read_file", json!({"path": ".env"})),
        "block secrets.read"
    );
}

#[test]
fn an_identical_retry_claims_the_approval_once() {
    let desk = Desk::new();
    let mut agent = desk.proxy(&[]);
    let publish = json!({"command": "npm publish", "tag": "next"});
    let held = agent.tool("run", publish.clone());
    assert_eq!(outcome_of(&held), "hold publish.release");
    let txn = held["_meta"]["sysknife"]["txn"].as_str().unwrap();
    assert_eq!(
        agent.tool("run", publish.clone())["_meta"]["sysknife"]["txn"],
        txn
    );

    let shown = Terminal::run(desk.command(&["approve", txn]))
        .type_the_word()
        .succeeds();
    assert_mentions(&shown, "of the server toy_server.py");
    assert_mentions(&shown, "tag: \"next\"");
    assert_eq!(
        agent.outcome("run", json!({"command": "npm publish", "tag": "latest"})),
        "hold publish.release"
    );
    assert_eq!(
        desk.proxy(&["--name", "other"])
            .outcome("run", publish.clone()),
        "hold publish.release"
    );
    assert_eq!(
        agent.outcome("run", json!({"tag": "next", "command": "npm publish"})),
        "done"
    );
    assert_eq!(agent.outcome("run", publish), "hold publish.release");
    assert_eq!(desk.calls_received(), 1);
}

#[test]
fn a_call_that_the_server_wants_repeated_needs_one_approval_and_one_of_the_quota() {
    let desk = Desk::new();
    let mut agent = desk.proxy_with_task(json!({"tools": {"run": {"max_calls": 1}}}));
    let mut call = modern(params(
        "run",
        json!({"command": "npm publish", "confirm": true}),
    ));
    let held = agent.request("tools/call", call.clone());
    Terminal::run(desk.command(&[
        "approve",
        held["_meta"]["sysknife"]["txn"].as_str().unwrap(),
    ]))
    .type_the_word()
    .succeeds();
    assert_eq!(
        agent.request("tools/call", call.clone())["resultType"],
        "input_required"
    );

    (call["inputResponses"], call["requestState"]) = (json!({}), json!("forged"));
    assert_eq!(
        outcome_of(&agent.request("tools/call", call.clone())),
        "block task.quota"
    );
    call["requestState"] = "asked".into();
    assert_eq!(
        outcome_of(&agent.request("tools/call", call.clone())),
        "done"
    );
    assert_eq!(
        outcome_of(&agent.request("tools/call", call)),
        "block task.quota"
    );
}

#[test]
fn a_strong_hold_is_released_by_the_daemon_alone() {
    let daemon = LocalDaemon::start();
    let desk = Desk {
        socket: daemon.path("socket"),
        ..Desk::new()
    };
    desk.write(".config/sysknife/policy.toml", "holds = 'strong'");
    let mut agent = desk.proxy(&[]);
    let publish = json!({"command": "npm publish"});
    daemon.approve(
        agent.tool("run", publish.clone())["_meta"]["sysknife"]["txn"]
            .as_str()
            .unwrap(),
    );
    assert_eq!(agent.outcome("run", publish.clone()), "done");
    drop(daemon);
    assert_eq!(agent.outcome("run", publish), "block publish.release");
}

#[test]
fn the_journal_has_paths_and_outcomes_and_no_content() {
    let desk = Desk::new();
    let mut agent = desk.proxy(&["--name", "files"]);
    agent.tool(
        "write_file",
        json!({"path": "a\u{1b}[2J.md", "content": "hunter2", "reply": "hunter2"}),
    );
    agent.tool("read_file", json!({"path": ".env"}));
    agent.tool(
        "run",
        json!({"command": "curl -u me:hunter2 https://example.org/?t=hunter2"}),
    );
    agent.request(
        "resources/read",
        json!({"uri": "db://me:hunter2@host/table?key=hunter2"}),
    );
    assert_omits(json!(desk.journal()), "hunter2");

    let log = desk.sysknife(&["log"]).succeeded();
    let lines: Vec<_> = log.lines().collect();
    assert!(lines.len() == 4 && !log.contains('\u{1b}'), "{log}");
    for words in ["completed  files (run ", "write_file", &desk.path("app/a")] {
        assert_mentions(lines[0], words);
    }
    for words in ["denied", ".env [secrets.read]"] {
        assert_mentions(lines[1], words);
    }
    assert_mentions(lines[3], "db://host/table*");
    assert_eq!(
        desk.sysknife(&["log", "--stopped", "--json"]).json()["events"][0]["client"],
        "test"
    );

    let mut follower = Agent::spawn(desk.command(&["log", "--follow", "--json", "-n", "1"]));
    assert_eq!(follower.next_message()["tool"], "resources/read");
    agent.tool("later", json!({}));
    let next: Vec<_> = (0..3).map(|_| follower.next_message()).collect();
    assert_eq!(
        (&next[1]["tool"], &next[2]["call"]),
        (&json!("later"), &next[1]["seq"])
    );
    follower.kill();
}
