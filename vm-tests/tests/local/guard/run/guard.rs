//! The hook, the proxy and the MCP server inside, whose state stays outside.

use super::super::proxy::Calls;
use super::{Desk, GUEST};
use crate::prelude::*;

impl Desk {
    fn hook_inside(&self, payload: &Value) -> String {
        Finished::fed(&mut self.confined("", "sysknife hook"), payload.to_string()).succeeded()
    }
}

#[test]
fn a_hook_inside_is_judged_outside_and_only_a_person_there_can_release_its_hold() {
    let desk = Desk::new();
    let publish = desk.shell("codex", "npm publish");
    assert_mentions(
        desk.hook_inside(&desk.shell("codex", "git reset --hard")),
        "git.reset-hard",
    );
    assert_mentions(desk.hook_inside(&publish), "holds this call");
    let hold = desk.waiting_hold();

    assert!(!Terminal::run(desk.confined("", &format!("sysknife approve {hold}"))).finish());
    assert_mentions(desk.inside("sysknife trust").failed(), "for a person");
    assert_mentions(desk.hook_inside(&publish), "holds this call");

    desk.approve(&hold);
    assert_eq!(desk.hook_inside(&publish), "");
    let row = desk.journal().pop().unwrap();
    assert_eq!(
        (&row["outcome"], &row["confined"]),
        (&json!("released"), &json!(true))
    );
}

#[test]
fn a_hook_inside_cannot_make_the_guard_look_at_another_project() {
    let desk = Desk::new();
    desk.write("other/.git/HEAD", "");
    desk.write("other/.env", "THEIR_NAME=1\n");
    desk.write("other/sysknife.toml", "not a policy");
    let elsewhere = |command: &str| {
        let mut payload = desk.shell("codex", command);
        payload["cwd"] = desk.path("other").into();
        desk.hook_inside(&payload)
    };

    assert_omits(elsewhere("cat .env"), "THEIR_NAME");
    assert_omits(elsewhere("chmod 777 .env"), "dry-run");
    assert_eq!(elsewhere("make"), "");
    assert_omits(
        desk.outside("cat ~/.local/state/sysknife/rewind/*/project")
            .succeeded(),
        "other",
    );
}

#[test]
fn the_agent_is_told_what_is_behind_a_refused_write() {
    let desk = Desk::new();
    let mut payload = desk.shell("claude", "touch ~/x");
    payload["hook_event_name"] = "PostToolUseFailure".into();
    payload["error"] = "touch: cannot touch '/x': Read-only file system".into();

    assert_mentions(desk.hook_inside(&payload), "--allow-write");
    assert_eq!(desk.hook(&payload).succeeded(), "");
}

#[test]
fn a_proxy_inside_guards_outside_while_its_server_is_confined() {
    let desk = Desk::new();
    fs::copy(format!("{GUEST}/toy_server.py"), desk.path("app/toy.py")).unwrap();
    let mut agent = Agent::connect(desk.confined("", "HOME=$PWD exec sysknife proxy -- sh -c 'echo $SYSKNIFE_CONFINED >where; exec python3 toy.py'"));

    agent.tool("run", json!({"command": "ls"}));
    assert_mentions(agent.tool("run", json!({"command": "rm -rf /"})), "blocked");

    assert_eq!(
        desk.outside("cat where; grep -c tools/call received")
            .succeeded(),
        "1\n1\n"
    );
    assert!(
        desk.journal()
            .iter()
            .any(|row| row["outcome"] == "denied" && row["confined"] == true)
    );
}

#[test]
fn a_proxy_inside_reaches_a_url_only_through_the_supervisor_and_has_none_of_its_variables() {
    let desk = Desk::new();
    let forge = desk.forge("");
    let port = &forge.first_line;
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {}});
    let proxy = |options: &str, header: &str| {
        let script = format!(
            "{{ echo '{call}'; sleep 1; }} | MINE=a sysknife proxy --url http://127.0.0.1:{port}/mcp --header 'X: {header}'"
        );
        Finished::of(desk.confined(options, &script).env("HOST_TOKEN", "hunter2"))
    };
    let was_reached = || fs::exists(desk.path("site/requests")).unwrap();

    proxy("", "${MINE}");
    assert_mentions(
        proxy(&format!("--allow-port {port}"), "${HOST_TOKEN}").failed(),
        "HOST_TOKEN",
    );
    assert!(!was_reached());

    proxy(&format!("--allow-port {port}"), "${MINE}");
    assert!(was_reached());
}

#[test]
fn the_mcp_server_works_inside_and_reads_none_of_the_users_files() {
    let daemon = LocalDaemon::start();
    let desk = Desk {
        socket: daemon.path("socket"),
        ..Desk::new()
    };
    let key = desk.write("notes", "hunter2");
    desk.outside("chmod 600 ~/notes").succeeded();
    let mut agent = Agent::connect(desk.confined("", "exec sysknife mcp"));

    assert!(
        agent
            .attempt("read", json!({"action": "system.info"}))
            .is_ok()
    );
    assert!(
        agent
            .attempt(
                "read",
                json!({"action": "file.read", "args": {"path": key}})
            )
            .is_err()
    );
    assert_omits(
        desk.inside(&format!("sysknife read file.read path={key}"))
            .failed(),
        "hunter2",
    );
}

#[test]
fn inside_any_process_may_be_stopped_since_no_other_can_be_reached() {
    let desk = Desk::new();
    let mut elsewhere = std::process::Command::new("sleep")
        .arg("60")
        .spawn()
        .unwrap();
    let stop = desk.shell("claude", "pkill sleep");

    let outside = desk.hook(&stop).succeeded();
    let inside = desk.hook_inside(&stop);
    elsewhere.kill().unwrap();
    elsewhere.wait().unwrap();

    assert_mentions(outside, r#""ask""#);
    assert_eq!(inside, "");
}
