//! Harmless traffic is the same through the proxy as directly.

use serde_json::{Value, json};
use sysknife_vm_tests::{Agent, assert_mentions, assert_omits};

use crate::stage::{Stage, proxy, python, reference_server, script, words};

/// The Python client's modes: it tries revision 2026-07-28 first, or begins with the handshake.
const MODES: [&str; 2] = ["auto", "legacy"];

/// `routes` are threes from `Stage::routes`. Returns what was seen on the direct ones.
#[track_caller]
fn same_as_directly(routes: &[Value], seen: Vec<Value>) -> Vec<Value> {
    assert_eq!(seen.len(), routes.len());
    for (at, (route, proxied)) in routes.iter().zip(&seen).enumerate() {
        let direct = &seen[at - at % 3];
        for (step, expected) in direct.as_object().unwrap() {
            assert_eq!(&proxied[step], expected, "{step}, by {route}");
        }
    }
    seen.into_iter().step_by(3).collect()
}

/// Each route gets a folder of its own, which `prepare` fills.
fn in_folders(stage: &Stage, prepare: &str, server: impl Fn(&str) -> Vec<String>) -> Vec<Value> {
    let route = |mode| {
        let folder = stage.sh(&format!(
            "cd \"$(mktemp -d \"$PWD/project-XXXX\")\"; pwd; {prepare}"
        ));
        json!({"command": server(folder.trim()), "folder": folder.trim(), "mode": mode})
    };
    MODES
        .iter()
        .flat_map(|mode| stage.routes(|| route(mode)))
        .collect()
}

#[test]
fn the_filesystem_server_gives_the_same_results() {
    let stage = Stage::new();
    let routes = in_folders(&stage, "", |folder| reference_server("filesystem", folder));

    for seen in same_as_directly(&routes, stage.python_client("filesystem", &routes)) {
        assert_eq!(seen["revision"], "2025-11-25");
        assert_eq!(
            seen["read_text_file"]["structuredContent"]["content"],
            "żółć\nnew\n"
        );
        assert_mentions(&seen["search_files"], "FOLDER/docs/moved.txt");
        assert_mentions(&seen["missing"], "ENOENT");
    }
    assert_eq!(
        stage.sh("cat project-*/docs/moved.txt"),
        "żółć\nnew\n".repeat(6)
    );
    assert_eq!(
        stage
            .outcomes()
            .iter()
            .filter(|outcome| *outcome == "failed")
            .count(),
        4
    );
}

#[test]
fn the_git_server_gives_the_same_results_in_both_lifecycles() {
    let stage = Stage::new();
    let dates = [
        "GIT_AUTHOR_DATE=1700000000 +0000",
        "GIT_COMMITTER_DATE=1700000000 +0000",
    ];
    stage.sh("git config --global user.name Ada; git config --global user.email ada@localhost");
    let prepare = format!(
        "git init -qb main; echo one >README; git add .; env '{}' git commit -qm Start; echo two >>README",
        dates.join("' '")
    );
    let server = |folder: &str| {
        [
            words(&["env"]),
            words(&dates),
            python(&["-m", "mcp_server_git", "-r", folder]),
        ]
        .concat()
    };
    let routes = in_folders(&stage, &prepare, server);

    let seen = same_as_directly(&routes, stage.python_client("git", &routes));
    assert_eq!(
        [&seen[0]["revision"], &seen[1]["revision"]],
        ["2026-07-28", "2025-11-25"]
    );
    for answers in seen.iter() {
        assert_mentions(&answers["git_diff"], "+two");
    }
    assert_eq!(
        stage.sh("for it in project-*; do git -C $it log -1 --format=%s topic; done"),
        "Say more\n".repeat(6)
    );
}

#[test]
fn every_feature_of_server_everything_is_the_same_over_every_transport() {
    let stage = Stage::new();
    let servers = [
        json!({"command": reference_server("everything", "stdio"), "mode": "auto"}),
        json!({"url": stage.start_everything("streamableHttp"), "mode": "auto"}),
        json!({"url": stage.start_everything("sse"), "mode": "auto"}),
    ];
    let routes: Vec<_> = servers
        .iter()
        .flat_map(|server| stage.routes(|| server.clone()))
        .collect();

    for seen in same_as_directly(&routes, stage.typescript_client(&routes)) {
        for (step, expected) in [
            ("log", "1 root(s) received"),
            ("roots", "file:///srv/shop"),
            ("sampling", "a sampled reply"),
            ("elicitation", "Name: Ada"),
            ("urlElicitation", "User completed"),
            ("urlRequired", "-32042"),
            ("progress", "[1]"),
            ("cancelled", "enough"),
            ("document", "# Everything Server"),
            ("updated", "architecture.md"),
            ("prompt", "Oslo"),
            ("completion", "Support"),
            ("task", "python (snake)"),
            ("tasks", "completed"),
        ] {
            assert_mentions(&seen[step], expected);
        }
    }
    let outcomes = stage.outcomes();
    let count = |outcome| outcomes.iter().filter(|logged| *logged == outcome).count();
    assert_eq!(
        [count("cancelled"), count("deferred"), count("unknown")],
        [6, 6, 0],
        "{outcomes:?}"
    );

    // This client asks for 2026-07-28 first, which the server does not know.
    for seen in same_as_directly(&routes, stage.python_client("everything", &routes)) {
        assert_mentions(&seen["get-sum"], "is 5");
    }
}

/// Its addresses. `authority.pem` has signed its certificate.
fn start_sdk_server(stage: &Stage) -> Value {
    stage.make_certificates();
    serde_json::from_str(&stage.start(&python(&[
        &script("sdk_server.py"),
        "server.pem",
        "server.key",
    ])))
    .unwrap()
}

#[test]
fn a_server_of_the_newest_revision_is_the_same_over_every_transport_and_in_both_lifecycles() {
    let stage = Stage::new();
    let addresses = start_sdk_server(&stage);
    let servers = [
        json!({"url": addresses["http"], "mode": "auto"}),
        json!({"command": python(&[&script("sdk_server.py")]), "mode": "auto"}),
        json!({"url": addresses["http"], "mode": "legacy"}),
        json!({"url": addresses["sse"], "mode": "legacy"}),
    ];
    let routes: Vec<_> = servers
        .iter()
        .flat_map(|server| stage.routes(|| server.clone()))
        .collect();

    for (server, seen) in servers.iter().zip(same_as_directly(
        &routes,
        stage.python_client("sdk", &routes),
    )) {
        assert_eq!(seen["encoded"]["content"][0]["text"], "in  Zürich\n");
        assert_mentions(&seen["locate"], "in north");
        assert_mentions(&seen["greet"], "Hello, Ada");
        assert_eq!(seen["progress"], json!([1.0, 2.0]));
        if server["mode"] == "auto" {
            assert_eq!(seen["revision"], "2026-07-28");
            assert_mentions(&seen["change"], "note://today");
        }
    }
    assert_eq!(
        stage
            .outcomes()
            .iter()
            .filter(|outcome| *outcome == "input_required")
            .count(),
        4
    );
}

fn modern(mut params: Value) -> Value {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    params
}

#[test]
fn an_argument_is_repeated_in_its_header_once_the_tools_are_listed() {
    let stage = Stage::new();
    let url = start_sdk_server(&stage)["http"].take();
    stage.sh(r#"echo '{"tools": {"locate": {"arguments": {"region": "north"}}}}' >task.json"#);
    let options = words(&["--task", "task.json", "--url", url.as_str().unwrap()]);
    let mut agent = Agent::spawn(stage.command(&proxy(&options)));
    let call = |region| modern(json!({"name": "locate", "arguments": {"region": region}}));

    agent.begin("tools/call", call("north"));
    assert_eq!(agent.next_message()["error"]["code"], -32020);
    assert_mentions(
        agent.request("tools/list", modern(json!({}))),
        "x-mcp-header",
    );
    assert_mentions(agent.request("tools/call", call("north")), "in north");
    assert_mentions(agent.request("tools/call", call("south")), "task.argument");
}

#[test]
fn https_needs_a_trusted_certificate_for_that_host() {
    let stage = Stage::new();
    let addresses = start_sdk_server(&stage);
    let url = addresses["https"].as_str().unwrap();
    let authority = stage.path("authority.pem");
    let call = |url: &str, trusted: Option<&str>| {
        let mut command = stage.command(&proxy(&words(&["--url", url])));
        command.envs(trusted.map(|file| ("SSL_CERT_FILE", file)));
        Agent::spawn(command).request("tools/call", modern(json!({"name": "count"})))
    };

    let refused = call(url, None);
    assert_mentions(&refused, "UnknownIssuer");
    assert_omits(&refused, "counted");
    assert_mentions(
        call(&url.replace("127.0.0.1", "localhost"), Some(&authority)),
        "not valid for name",
    );
    assert_mentions(call(url, Some(&authority)), "counted");
}
