use std::os::unix::fs::symlink;

use super::*;

fn desk_with_docs() -> Desk {
    let desk = Desk::new();
    for file in [
        "docs/a.md",
        "docs/sub/b.md",
        "docs-private/c.md",
        "out/old.txt",
    ] {
        desk.write(&format!("app/{file}"), "");
    }
    symlink("../src", desk.path("app/docs/out")).unwrap();
    symlink("../src/new.js", desk.path("app/docs/dangling")).unwrap();
    symlink("app", desk.path("alias")).unwrap();
    desk
}

#[test]
fn every_path_must_be_within_the_globs_after_dots_and_links() {
    let desk = desk_with_docs();
    let docs = json!({"paths": ["docs/**"]});
    let mut agent = desk.proxy_with_task(json!({"tools": {
        "read_file": docs, "read_multiple_files": docs, "write_file": docs, "git_add": docs, "run": docs, "unknown": docs,
        "move_file": {"paths": ["docs/*", "out/*"]}, "get_file_info": {},
    }}));
    for (tool, arguments) in [
        ("read_file", json!({"path": "src/main.js"})),
        ("read_file", json!({"path": "docs-private/c.md"})),
        ("read_file", json!({"path": "docs/../src/main.js"})),
        ("read_file", json!({"path": "docs/out/main.js"})),
        ("read_file", json!({"path": "docs/out "})),
        (
            "read_file",
            json!({"path": "docs/a.md", "Path": "src/main.js"}),
        ),
        ("read_file", json!({"path": "~/app/src/main.js"})),
        (
            "read_file",
            json!({"path": format!("file://{}/docs/%2e%2e/src/main.js", desk.path("app"))}),
        ),
        ("read_file", json!({"path": "/proc/self/cwd/docs/a.md"})),
        ("read_file", json!({})),
        (
            "read_multiple_files",
            json!({"paths": ["docs/a.md", "src/main.js"]}),
        ),
        ("write_file", json!({"path": "docs/dangling"})),
        (
            "move_file",
            json!({"source": "docs/a.md", "destination": "src/a.md"}),
        ),
        (
            "move_file",
            json!({"source": "docs/sub", "destination": "out/sub"}),
        ),
        ("git_add", json!({"repo_path": ".", "files": ["."]})),
        (
            "git_add",
            json!({"repo_path": "..", "files": ["app/docs/a.md"]}),
        ),
        ("git_add", json!({"repo_path": "docs", "files": [":/src"]})),
        ("run", json!({"command": "cat docs/a.md > src/main.js"})),
        (
            "unknown",
            json!({"path": "docs/a.md", "also": "/etc/hostname"}),
        ),
        ("get_file_info", json!({"path": "docs/a.md"})),
    ] {
        assert_eq!(
            agent.outcome(tool, arguments.clone()),
            "block task.path",
            "{tool} {arguments}"
        );
    }
    assert_eq!(
        agent.outcome("read_multiple_files", json!({"paths": "[\"src/main.js\"]"})),
        "block task.argument"
    );
    assert_eq!(
        agent.outcome("edit_file", json!({"path": "docs/a.md"})),
        "block task.tool"
    );
    assert_eq!(
        agent.outcome("read_file", json!({"path": "docs/.env"})),
        "block secrets.read"
    );
    assert_eq!(desk.calls_received(), 0);

    for (tool, arguments) in [
        (
            "read_file",
            json!({"path": desk.path("alias/docs/sub/b.md")}),
        ),
        (
            "write_file",
            json!({"path": "docs/new/[id].md", "content": "/etc/hostname"}),
        ),
        (
            "move_file",
            json!({"source": "docs/a.md", "destination": "out/a.md"}),
        ),
        (
            "git_add",
            json!({"repo_path": desk.path("app"), "files": ["docs"]}),
        ),
        ("run", json!({"command": "cat docs/a.md 2>/dev/null"})),
    ] {
        assert_eq!(
            agent.outcome(tool, arguments.clone()),
            "done",
            "{tool} {arguments}"
        );
    }
}

#[test]
fn a_folder_a_link_and_an_unclear_path_are_each_refused_for_their_own_reason() {
    const WHOLE: &str = "all that is in this folder";
    const UNCLEAR: &str = "in different ways";
    const OUTSIDE: &str = "outside the task";
    let desk = desk_with_docs();
    symlink("../docs/a.md", desk.path("app/src/in")).unwrap();
    let docs = json!({"paths": ["docs/**"]});
    let winding = desk.path("app/docs/sub/../a.md");
    let mut agent = desk.proxy_with_task(json!({"tools": {
        "read_file": docs, "list_directory": docs, "delete_file": docs, "grep": docs, "stat": docs, "git_add": docs,
        "rg": {"paths": ["docs/*"]}, "note": {}, "get_file_info": {"arguments": {"path": "src/main.js"}}, "run": docs,
    }}));
    for (tool, arguments, reason) in [
        ("delete_file", json!({"path": "docs"}), WHOLE),
        ("rg", json!({"path": "docs/sub"}), WHOLE),
        ("grep", json!({"path": "src"}), WHOLE),
        (
            "read_file",
            json!({"path": format!("file://{winding}")}),
            UNCLEAR,
        ),
        (
            "read_file",
            json!({"path": "docs/a.md", "also": winding}),
            UNCLEAR,
        ),
        (
            "git_add",
            json!({"repo_path": "docs", "files": ["sub/../a.md"]}),
            UNCLEAR,
        ),
        ("delete_file", json!({"path": "src/in"}), OUTSIDE),
        ("run", json!({"command": "true", "cwd": "src"}), OUTSIDE),
    ] {
        let answer = agent.tool(tool, arguments.clone());
        assert_eq!(outcome_of(&answer), "block task.path", "{tool} {arguments}");
        assert_mentions(&answer["content"], reason);
    }
    for (tool, arguments) in [
        ("list_directory", json!({"path": "docs"})),
        ("stat", json!({"path": "docs"})),
        ("read_file", json!({"path": "src/in"})),
        ("note", json!({"text": "/etc/hostname"})),
        ("get_file_info", json!({"path": "src/main.js"})),
    ] {
        assert!(
            !agent.outcome(tool, arguments.clone()).starts_with("block"),
            "{tool} {arguments}"
        );
    }
}

#[test]
fn a_path_that_starts_at_a_folder_of_the_call_is_sent_as_it_is() {
    let desk = desk_with_docs();
    let mut agent = desk.proxy_with_task(json!({"tools": {"git_add": {"paths": ["docs/**"]}}}));
    assert_eq!(
        agent.outcome("git_add", json!({"repo_path": "docs", "files": ["a.md"]})),
        "done"
    );
    assert_mentions(
        desk.received(),
        &json!({"repo_path": desk.path("app/docs"), "files": ["a.md"]}).to_string(),
    );
}

#[test]
fn a_fixed_argument_is_compared_by_value_and_in_full() {
    let desk = Desk::new();
    let large = 1_u64 << 53;
    let fixed = json!({"list": [1, large], "fields": {"a": 1}});
    let mut agent = desk.proxy_with_task(json!({"tools": {"set": {"arguments": fixed}}}));
    for (list, fields, outcome) in [
        (json!([1.0, large]), json!({"a": 1.0}), "done"),
        (
            json!([1, large + 1]),
            json!({"a": 1}),
            "block task.argument",
        ),
        (json!([1]), json!({"a": 1}), "block task.argument"),
        (json!([1, large]), json!({"a": 2}), "block task.argument"),
        (json!([1, large]), json!({}), "block task.argument"),
    ] {
        assert_eq!(
            agent.outcome("set", json!({"list": list, "fields": fields})),
            outcome,
            "{list} {fields}"
        );
    }
}

#[test]
fn a_repeated_call_leaves_the_rest_of_the_quota() {
    let desk = Desk::new();
    let mut agent = desk.proxy_with_task(json!({"tools": {"run": {"max_calls": 2}}}));
    let mut call = modern(params("run", json!({"confirm": true})));
    assert_eq!(
        agent.request("tools/call", call.clone())["resultType"],
        "input_required"
    );
    (call["inputResponses"], call["requestState"]) = (json!({}), json!("asked"));
    assert_eq!(outcome_of(&agent.request("tools/call", call)), "done");

    assert_eq!(
        [(); 2].map(|()| agent.outcome("run", json!({}))),
        ["done", "block task.quota"]
    );
}

#[test]
fn an_argument_that_the_server_ignores_cannot_stand_in_for_the_path_that_it_uses() {
    let desk = desk_with_docs();
    let tool =
        |name, argument: &str| json!({"name": name, "inputSchema": {"properties": {argument: {}}}});
    desk.write(
        "tools.json",
        &json!([tool("read_file", "path"), tool("git_diff", "repo_path")]).to_string(),
    );
    let docs = json!({"paths": ["docs/**"]});
    let mut agent = desk
        .proxy_with_task(json!({"tools": {"read_file": docs, "git_diff": docs, "git_add": docs}}));
    for _before_and_after_the_list in 0..2 {
        for (tool, arguments) in [
            ("read_file", json!({"path": "src/main.js", "cwd": "docs"})),
            (
                "read_file",
                json!({"path": "src/main.js", "directory": "docs", "command": "ls"}),
            ),
            (
                "read_file",
                json!({"what": "src/main.js", "other": desk.path("app/docs/a.md")}),
            ),
            (
                "git_diff",
                json!({"repo_path": ".", "files": ["docs/a.md"]}),
            ),
            (
                "git_add",
                json!({"cwd": "docs", "repo_path": ".", "files": ["src"]}),
            ),
        ] {
            assert!(
                agent
                    .outcome(tool, arguments.clone())
                    .starts_with("block task."),
                "{arguments}"
            );
        }
        agent.request("tools/list", json!({}));
    }
}

#[test]
fn the_server_is_sent_the_very_path_that_was_checked() {
    let desk = desk_with_docs();
    let mut agent =
        desk.proxy_with_task(json!({"tools": {"read_multiple_files": {"paths": ["docs/**"]}}}));
    agent.send_line(r#"{"id":9,"method":"tools/call","params":{"name":"read_multiple_files","arguments":{"n":1.0e1,"paths":["docs/out/../a.md"]}}}"#);
    agent.finish(9);
    assert_mentions(
        desk.received(),
        &format!(
            r#"{{"n":1.0e1,"paths":["{}"]}}"#,
            desk.path("app/docs/a.md")
        ),
    );
}

#[test]
fn a_root_behind_a_link_allows_its_paths_by_either_name() {
    let desk = desk_with_docs();
    desk.write(
        "task.toml",
        "\u{feff}# Reading\r\nroot = 'alias'\r\n\r\n[tools.read_file]\r\npaths = ['./docs/**/*']\r\n",
    );
    let mut agent = desk.proxy(&["--task", &desk.path("task.toml")]);
    for path in [
        "docs/a.md".into(),
        desk.path("alias/docs/a.md"),
        desk.path("app/docs/a.md"),
    ] {
        assert_eq!(agent.outcome("read_file", json!({"path": path})), "done");
    }
}

#[test]
fn fixed_arguments_must_match_exactly_and_are_in_the_narrowed_schema() {
    let desk = Desk::new();
    let schema = json!({"properties": {"path": {"type": "string"}, "content": {"type": "string"}}, "required": ["path"]});
    desk.write(
        "tools.json",
        &json!([{"name": "write_file", "inputSchema": schema, "new": 1}, {"name": "other"}])
            .to_string(),
    );
    let grant =
        json!({"paths": ["out/status.txt"], "arguments": {"content": "done\n"}, "max_calls": 1});
    let mut agent = desk.proxy_with_task(json!({"tools": {"write_file": grant}}));
    let list = agent.request("tools/list", json!({}));
    let [tool] = &list["tools"].as_array().unwrap()[..] else {
        panic!("{list}")
    };
    assert_eq!(
        (
            &tool["inputSchema"]["properties"]["content"]["const"],
            &tool["new"]
        ),
        (&json!("done\n"), &json!(1))
    );
    assert_eq!(tool["inputSchema"]["required"], json!(["path", "content"]));
    assert_mentions(
        &tool["inputSchema"]["properties"]["path"],
        &desk.path("app/out/status.txt"),
    );

    desk.write("task.json", r#"{"tools": {"write_file": {}, "other": {}}}"#);
    for mut arguments in [
        json!({}),
        json!({"content": "done"}),
        json!({"content": ["done\n"]}),
        json!({"content": "done\n", "CONTENT": ""}),
    ] {
        arguments["path"] = "out/status.txt".into();
        assert_eq!(
            agent.outcome("write_file", arguments),
            "block task.argument"
        );
    }
    assert_eq!(agent.outcome("other", json!({})), "block task.tool");
    assert_eq!(
        agent.outcome(
            "write_file",
            json!({"path": "out/status.txt", "content": "done\n"})
        ),
        "done"
    );
}

#[test]
fn a_hundred_concurrent_calls_against_a_quota_of_three_reach_the_server_three_times() {
    let desk = Desk::new();
    let mut agent =
        desk.proxy_with_task(json!({"max_calls": 4, "tools": {"hang": {"max_calls": 3}, "a": {}}}));
    for _ in 0..100 {
        agent.begin("tools/call", params("hang", json!({})));
    }
    for _ in 0..97 {
        assert_eq!(
            outcome_of(&agent.next_message()["result"]),
            "block task.quota"
        )
    }
    assert_eq!(
        [(); 2].map(|()| agent.outcome("a", json!({}))),
        ["done", "block task.quota"]
    );
    assert_eq!(desk.received().matches("hang").count(), 3);
}

#[test]
fn resources_prompts_and_unknown_requests_are_refused_unless_listed() {
    let desk = Desk::new();
    let mut agent = desk.proxy_with_task(
        json!({"tools": {}, "resources": ["note://open/*"], "prompts": ["greet"]}),
    );
    for (method, params) in [
        ("resources/read", json!({"uri": "note://closed/1"})),
        (
            "resources/read",
            json!({"uri": "note://open/%2e%2e/closed/1"}),
        ),
        ("resources/subscribe", json!({"uri": "note://closed/1"})),
        (
            "subscriptions/listen",
            json!({"notifications": {"resourceSubscriptions": ["note://closed/1"]}}),
        ),
        ("prompts/get", json!({"name": "closed"})),
        (
            "completion/complete",
            json!({"ref": {"type": "ref/resource", "uri": "note://closed/{id}"}}),
        ),
        ("vendor/closed", json!({})),
    ] {
        agent.begin(method, params);
        assert_eq!(
            agent.next_message()["error"]["data"]["sysknife"]["verdict"],
            "block",
            "{method}"
        );
    }
    agent.send(&json!({"jsonrpc": "2.0", "method": "vendor/closed"}));
    assert_eq!(
        agent.request("resources/list", json!({})),
        json!({"resources": [{"uri": "note://open/1"}]})
    );
    agent.request("resources/read", json!({"uri": "note://open/1"}));
    agent.request("prompts/get", json!({"name": "greet"}));
    assert_omits(desk.received(), "closed");
}

#[test]
fn a_listing_in_an_unknown_form_shows_nothing_that_cannot_be_placed() {
    let desk = desk_with_docs();
    let mut agent = desk.proxy_with_task(
        json!({"tools": {"ls": {"paths": [".", "out"]}, "read_file": {"paths": ["docs/*.md"]}}}),
    );
    let mut listed = |path, reply| agent.outcome("ls", json!({"path": path, "reply": reply}));
    assert_eq!(
        listed(
            ".",
            "docs/\nsrc/\ndocs/a.md\ndocs/sub\n3 more, among them src"
        ),
        "docs/\ndocs/a.md"
    );
    assert_eq!(listed(".", r#"{"entries": ["docs", "src"]}"#), "");
    assert_eq!(listed("out", "1 file: old.txt"), "1 file: old.txt");
}

#[test]
fn a_faulty_task_is_refused_before_the_server_starts() {
    let desk = Desk::new();
    let with = |grant: &str| format!(r#"{{"root": "app", "tools": {{"a": {grant}}}}}"#);
    for (task, cause) in [
        (
            r#"{"tools": {}, "maxcalls": 1}"#.into(),
            "unknown field `maxcalls`",
        ),
        (
            r#"{"tools": {}, "max_calls": 1, "max_calls": 9}"#.into(),
            "twice",
        ),
        (r#"{"root": "app"}"#.into(), "missing field `tools`"),
        (r#"{"root": "nowhere", "tools": {}}"#.into(), "is no folder"),
        (r#"{"tools": {"a": {"paths": ["b"]}}}"#.into(), "no root"),
        (r#"{"tools": {"*": {}}}"#.into(), "one tool"),
        (with(r#"{"path": ["b"]}"#), "tools.a.path"),
        (with(r#"{"max_calls": -1}"#), "tools.a.max_calls"),
        (with(r#"{"max_calls": null}"#), "null"),
        (with("[]"), "a table"),
        (with(r#"{"paths": "docs"}"#), "tools.a.paths"),
        (with(r#"{"paths": ["docs/../../b"]}"#), "under the root"),
        (with(r#"{"paths": ["/etc/**"]}"#), "outside the root"),
        (with(r#"{"paths": ["!docs"]}"#), "no exceptions"),
        (with(r#"{"paths": ["docs/[a"]}"#), "docs/[a"),
        (String::new(), "task.json"),
    ] {
        desk.write("task.json", &task);
        let finished =
            desk.sysknife(&["proxy", "--task", "../task.json", "--", "touch", "started"]);
        assert_eq!(finished.code, Some(3), "{task}");
        assert_mentions(finished.stderr, cause);
    }
    assert!(!fs::exists(desk.path("app/started")).unwrap());

    desk.write(
        "task.json",
        "\u{feff}// Mine\r\n{\"tools\": {\"a\": {},},}\r\n",
    );
    assert_mentions(
        desk.sysknife(&["task", "check", "../task.json"])
            .succeeded(),
        "valid",
    );
}

#[test]
fn the_agent_cannot_rewrite_its_task_for_the_next_start() {
    let desk = Desk::new();
    desk.write(
        "app/task.json",
        r#"{"root": ".", "tools": {"write_file": {"paths": ["**"]}}}"#,
    );
    assert!(
        desk.proxy(&["--task", "task.json"])
            .outcome("write_file", json!({"path": "task.json"}))
            .starts_with("block guard.")
    );
}

#[test]
fn a_draft_allows_the_run_again_and_nothing_more() {
    let desk = desk_with_docs();
    assert_mentions(desk.sysknife(&["task", "draft"]).stderr, "no call");
    desk.proxy(&[]).tool("earlier", json!({}));
    let run = [
        ("read_file", json!({"path": "docs/a.md"})),
        ("read_file", json!({"path": "docs/[id].md"})),
        ("list_directory", json!({"path": "."})),
        (
            "move_file",
            json!({"source": "docs/sub", "destination": "out/sub"}),
        ),
        ("git_add", json!({"repo_path": ".", "files": ["out"]})),
        ("add", json!({"a": 1})),
    ];
    let mut agent = desk.proxy(&[]);
    for (tool, arguments) in run.iter() {
        assert_eq!(agent.outcome(tool, arguments.clone()), "done");
    }
    agent.tool("read_file", json!({"path": ".env"}));

    let draft = desk.sysknife(&["task", "draft"]);
    assert_mentions(&draft.stderr, "did not pass");
    let task = draft.json();
    assert_eq!(
        (&task["root"], &task["max_calls"]),
        (&json!(desk.path("app")), &json!(6))
    );
    assert_eq!(
        task["tools"]["read_file"],
        json!({"paths": ["docs/\\[id\\].md", "docs/a.md"], "max_calls": 2})
    );
    let mut agent = desk.proxy_with_task(task);
    assert_eq!(
        agent.outcome("read_file", json!({"path": "docs/i.md"})),
        "block task.path"
    );
    assert_eq!(agent.outcome("earlier", json!({})), "block task.tool");
    for (tool, arguments) in run.iter() {
        assert!(
            !agent.outcome(tool, arguments.clone()).starts_with("block"),
            "{tool}"
        )
    }
    assert_eq!(agent.outcome("add", json!({})), "block task.quota");
}
