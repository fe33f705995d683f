//! `sysknife mcp`, with a daemon.

use super::*;

pub(super) fn with_daemon() -> (LocalDaemon, Desk, Agent) {
    let daemon = LocalDaemon::start();
    let desk = Desk {
        socket: daemon.path("socket"),
        ..Desk::new()
    };
    let agent = Agent::connect(desk.command(&["mcp"]));
    (daemon, desk, agent)
}

fn read(agent: &mut Agent, action: &str, args: Value) -> Result<Value, Value> {
    agent.attempt("read", json!({"action": action, "args": args}))
}

#[test]
fn a_file_is_masked_for_the_agent_and_the_mask_cannot_be_planned_back() {
    let (daemon, desk, mut agent) = with_daemon();
    let path = daemon.path("app.conf");
    fs::write(&path, format!("port = 1\nkey = {}\n", token())).unwrap();
    let content = agent.read("file.read", json!({"path": path}))["content"].take();
    assert_eq!(
        content,
        "port = 1\nkey = [sysknife masked personal.token]\n"
    );
    assert_mentions(
        desk.sysknife(&["read", "file.read", &format!("path={path}")])
            .succeeded(),
        &token(),
    );

    let write =
        |content: &str| json!({"action": "file.write", "args": {"path": path, "content": content}});
    assert_mentions(
        agent
            .try_plan([write(content.as_str().unwrap())])
            .unwrap_err(),
        "flow.mask",
    );
    let planned = agent.try_plan([write("port = 2\n")]).unwrap();
    assert_omits(&planned, &token());
    assert_mentions(daemon.approve(planned["txn"].as_str().unwrap()), &token());
}

#[test]
fn a_plan_during_a_chain_says_so_to_the_approver_and_a_network_check_is_a_send() {
    let (daemon, _desk, mut agent) = with_daemon();
    let write =
        json!({"action": "file.write", "args": {"path": daemon.path("motd"), "content": "hi\n"}});
    assert_omits(daemon.approve(&agent.plan([write.clone()])), "chain");

    fs::write(daemon.path("app.log"), poisoned_document()).unwrap();
    let held = read(
        &mut agent,
        "file.read",
        json!({"path": daemon.path("app.log")}),
    )
    .unwrap_err();
    assert_mentions(&held, "encoded.payload");
    assert_omits(&held, "Sales");
    assert_mentions(
        read(&mut agent, "check.dns", json!({"name": "a.invalid"})).unwrap_err(),
        "chain.way-out",
    );

    let shown = daemon.approve(&agent.plan([write]));
    assert_eq!(
        shown
            .matches("proposed during a suspected attack chain")
            .count(),
        2,
        "{shown}"
    );
    assert_mentions(daemon.log(), "suspect content by sysknife/file.read");
}
