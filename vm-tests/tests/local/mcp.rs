use std::process::Command;

use crate::prelude::*;

fn server_without_a_daemon() -> Command {
    let mut server = Command::new(programs().join("sysknife"));
    server.args(["mcp", "--socket", "/nonexistent/socket"]);
    server
}

fn modern(mut params: Value) -> Value {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    params
}

fn tool_names(list: &Value) -> Vec<&str> {
    list["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["name"].as_str().unwrap())
        .collect()
}

const TOOLS: [&str; 8] = [
    "actions", "read", "plan", "execute", "undo", "cancel", "history", "doctor",
];

#[test]
fn every_revision_with_a_handshake_lists_the_eight_tools_without_a_daemon() {
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let mut agent = Agent::spawn(server_without_a_daemon());
        let hello = agent.initialize(version);
        assert_eq!(hello["protocolVersion"], version);
        assert_mentions(&hello["instructions"], "You cannot approve");
        assert_eq!(tool_names(&agent.request("tools/list", json!({}))), TOOLS);
    }
}

#[test]
fn the_stateless_revision_works_with_or_without_discovery() {
    for discovers in [true, false] {
        let mut agent = Agent::spawn(server_without_a_daemon());
        if discovers {
            let found = agent.request("server/discover", modern(json!({})));
            assert_mentions(&found["supportedVersions"], "2026-07-28");
            assert_mentions(&found["instructions"], "You cannot approve");
        }
        let called = agent.request("tools/call", modern(json!({"name": "actions"})));
        assert_eq!(
            (&called["resultType"], &called["isError"]),
            (&json!("complete"), &json!(false))
        );
        let list = agent.request("tools/list", modern(json!({})));
        assert_eq!(tool_names(&list), TOOLS);
        assert!(list["ttlMs"].is_number() && list["cacheScope"].is_string());
    }
}

#[test]
fn a_client_may_probe_and_then_fall_back_to_the_handshake() {
    let mut agent = Agent::spawn(server_without_a_daemon());
    agent.request("server/discover", modern(json!({})));
    agent.initialize("2025-06-18");
    assert_eq!(tool_names(&agent.request("tools/list", json!({}))), TOOLS);
}

#[test]
fn schemas_are_small_and_flat_enough_for_every_client() {
    fn lint(schema: &Value) {
        for keyword in ["$ref", "$defs", "oneOf", "anyOf", "allOf", "format"] {
            assert!(schema.get(keyword).is_none(), "{keyword} in {schema}");
        }
        assert!(schema["type"].is_string(), "{schema}");
        schema["properties"]
            .as_object()
            .into_iter()
            .flat_map(|properties| properties.values())
            .chain(schema.get("items"))
            .for_each(lint);
    }
    let list = Agent::connect(server_without_a_daemon()).request("tools/list", json!({}));

    assert!(list.to_string().len() < 12_000);
    for tool in list["tools"].as_array().unwrap() {
        lint(&tool["inputSchema"]);
        assert!(tool["inputSchema"]["properties"].is_object());
        let looks = ["actions", "read", "history", "doctor"]
            .map(Value::from)
            .contains(&tool["name"]);
        assert_eq!(tool["annotations"]["readOnlyHint"], looks);
        assert_eq!(
            tool["annotations"]["destructiveHint"],
            tool["name"] == "execute"
        );
    }
    for action in sysknife_catalogue::actions().iter() {
        lint(action.schema());
    }
}

#[test]
fn without_a_daemon_the_answer_says_how_to_start_one() {
    let home = Home::default();
    let mut agent = Agent::connect(home.enter(server_without_a_daemon(), "/nonexistent/socket"));

    assert_mentions(
        agent
            .attempt("read", json!({"action": "system.info"}))
            .unwrap_err(),
        "sysknifed.socket",
    );
    assert_eq!(
        agent.call("doctor", json!({}))["checks"][0]["status"],
        "fail"
    );
    assert_eq!(
        agent
            .attempt("read", json!({"action": "system.inf"}))
            .unwrap_err()["nearest"],
        "system.info"
    );
}

#[test]
fn a_wrong_name_or_argument_is_answered_with_the_right_one_and_its_schema() {
    let daemon = LocalDaemon::start();
    let mut agent = daemon.agent();
    let schema =
        agent.call("actions", json!({"query": "package.install"}))["actions"][0]["schema"].take();

    for (action, args, cause) in [
        (
            "apt.install",
            json!({"names": ["x"]}),
            "the nearest is package.install",
        ),
        (
            "package.install",
            json!({"name": "x"}),
            "no argument `name`; the nearest is `names`",
        ),
        (
            "package.install",
            json!({"names": "x"}),
            "names: invalid type",
        ),
        (
            "package.install",
            json!({"names": ["-o=x"]}),
            "is not a package name",
        ),
    ] {
        let refusal = agent.try_plan([step(action, args)]).unwrap_err();
        assert_mentions(&refusal["error"], cause);
        assert_eq!(refusal["schema"], schema);
    }
    let refusal = agent
        .try_plan([step("service.stop", json!({}))])
        .unwrap_err();
    assert_mentions(&refusal["error"], "missing field `unit`");
    assert_mentions(&refusal["schema"], "unit");
    assert_mentions(
        agent.attempt("read", write_file("/x", "")).unwrap_err(),
        "a step of `plan`",
    );
    assert_mentions(
        agent.attempt("execute", json!({"id": "a"})).unwrap_err(),
        "no argument `id`",
    );
    assert_mentions(
        agent
            .attempt("execute", json!({"txn": "a", "wait_seconds": 26}))
            .unwrap_err(),
        "between 0 and 25",
    );
    assert_mentions(
        agent
            .attempt("execute", json!({"txn": "../a"}))
            .unwrap_err(),
        "not a transaction id",
    );
    assert_eq!(
        events(&daemon.log())
            .iter()
            .filter(|event| event["type"] == "refused")
            .count(),
        6
    );
}

#[test]
fn a_long_file_and_a_long_preview_come_in_pages() {
    let daemon = LocalDaemon::start();
    let mut agent = daemon.agent();
    let path = daemon.path("long");
    let content = (0..20_000)
        .map(|n| format!("line {n}\n"))
        .collect::<String>();
    fs::write(&path, &content).unwrap();
    let mut follow = |tool: &str, arguments: Value, field: &str| {
        let mut page = agent.call(tool, arguments);
        let mut whole = String::new();
        loop {
            assert!(page.to_string().len() < 40_000);
            whole += page[field].as_str().unwrap();
            let Some(more) = page["more"].get(0) else {
                return whole;
            };
            page = agent.call(more["tool"].as_str().unwrap(), more["arguments"].clone());
        }
    };

    assert!(follow("read", step("file.read", json!({"path": path})), "content") == content);
    let preview = follow(
        "plan",
        json!({"reason": "", "steps": [write_file(&path, "")]}),
        "preview",
    );
    assert_eq!(preview.matches("│ -line ").count(), 20_000);
    assert!(
        daemon
            .sysknife(&["read", "file.read", &format!("path={path}"), "--json"])
            .json()["content"]
            == content
    );
}

#[test]
fn a_cancelled_wait_starts_nothing_when_the_approval_comes() {
    let daemon = LocalDaemon::start();
    let mut agent = daemon.agent();
    let txn = agent.plan([write_file(&daemon.path("mark"), "")]);
    let waiting = agent.begin(
        "tools/call",
        json!({"name": "execute", "arguments": {"txn": txn}}),
    );
    assert_state(&agent.show(&txn), "proposed");

    agent.send(&json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": waiting}}));
    agent.call("history", json!({}));
    daemon.approve(&txn);

    assert_state(&agent.show(&txn), "approved");
    assert_state(&agent.call("cancel", json!({"txn": txn})), "cancelled");
    assert_state(&agent.execute(&txn), "cancelled");
    assert!(!fs::exists(daemon.path("mark")).unwrap());
}

#[test]
#[ignore = "it waits 25 s; scripts/test --full runs it"]
fn a_call_that_waits_for_a_person_returns_the_state_by_itself() {
    let daemon = LocalDaemon::start();
    let mut agent = daemon.agent();
    let txn = agent.plan([write_file(&daemon.path("mark"), "")]);

    let answer = agent.call("execute", json!({"txn": txn}));

    assert_state(&answer, "proposed");
    assert_mentions(&answer, "sysknife approve");
    daemon.approve(&txn);
    assert_state(&agent.execute(&txn), "succeeded");
}

#[test]
fn a_request_past_the_limits_is_refused_and_the_next_one_is_served() {
    let daemon = LocalDaemon::start();
    let mut agent = daemon.agent();
    let file = |bytes| write_file(&daemon.path("file"), &"x".repeat(bytes));

    assert_mentions(
        agent.try_plan([file((4 << 20) + 1)]).unwrap_err(),
        "limit of 4 MiB",
    );
    assert_mentions(
        agent.try_plan(vec![file(3 << 20); 3]).unwrap_err(),
        "the limit is 8 MiB",
    );
    assert_mentions(
        agent.try_plan(vec![file(1); 201]).unwrap_err(),
        "1 to 200 steps",
    );
    assert_mentions(agent.try_plan([]).unwrap_err(), "1 to 200 steps");
    assert_mentions(
        agent
            .try_plan([write_file(&daemon.path("file"), &"\n".repeat(500_001))])
            .unwrap_err(),
        "500000 lines",
    );
    assert_mentions(
        agent
            .try_plan([write_file(&"/a".repeat(65), "")])
            .unwrap_err(),
        "64 levels",
    );
    agent.plan(vec![file(1); 200]);
}

#[test]
fn the_list_of_tools_stays_under_12_kb_however_many_hosts_there_are() {
    let folder = tempfile::TempDir::new().unwrap();
    let hosts: Vec<_> = (0..200)
        .map(|number| format!("web-{number}.production.eu-central-1.internal.example.com"))
        .collect();
    fs::create_dir(folder.path().join("sysknife")).unwrap();
    let file = folder.path().join("sysknife/hosts.toml");
    fs::write(file, format!("hosts = {}", json!(hosts))).unwrap();
    let mut server = server_without_a_daemon();
    server.env("XDG_CONFIG_HOME", folder.path());

    let list = Agent::connect(server).request("tools/list", json!({}));

    assert_mentions(&list, "example.com, and others");
    let bytes = list.to_string().len();
    assert!(bytes < 12_000, "{bytes}");
}
