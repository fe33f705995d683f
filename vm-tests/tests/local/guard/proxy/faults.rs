use std::path::Path;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::*;

#[test]
fn a_call_that_hangs_times_out_and_is_cancelled() {
    let desk = Desk::new();
    let mut agent = desk.proxy(&["--timeout", "3"]);
    let working = agent.begin(
        "tools/call",
        json!({"name": "work", "arguments": {"steps": 45}, "_meta": {"progressToken": "p"}}),
    );
    let hung = agent.tool("hang", json!({}));
    assert_eq!(outcome_of(&hung), "timed_out");
    assert_mentions(&hung, "may or may not have taken effect");
    assert_eq!(outcome_of(&agent.finish(working)), "done");
    assert_mentions(desk.received(), "notifications/cancelled");
    assert_eq!(
        desk.outcomes(),
        ["passed", "passed", "timed_out", "completed"]
    );
}

#[test]
fn a_server_that_dies_fails_its_call_and_ends_the_proxy_with_its_code() {
    let desk = Desk::new();
    let mut agent = desk.proxy(&[]);
    let result = agent.request("tools/call", modern(params("die", json!({}))));
    assert_eq!(
        (outcome_of(&result), &result["resultType"]),
        ("unknown".into(), &json!("complete"))
    );
    assert_eq!(agent.exit_code(), Some(7));
    assert_eq!(desk.outcomes(), ["passed", "unknown"]);
}

#[test]
fn garbage_fails_only_the_call_whose_answer_it_was() {
    let desk = Desk::new();
    // The garbage goes out as an argument first.
    desk.write(".config/sysknife/policy.toml", "content.off = ['schema']");
    let mut agent = desk.proxy(&[]);
    for line in [
        r#"{"id":ID,"result":{"conte"#,
        r#"{"result":{"a":"BYTE"},"id":ID}"#,
        r#"{"id":ID,"result":{},"result":{}}"#,
        "Segmentation fault",
    ] {
        assert_eq!(
            agent.outcome("print", json!({"lines": [line]})),
            "malformed",
            "{line}"
        );
    }
    let lines = [
        "a stray line of a log",
        "",
        r#"{"id":ID,"result":{"content":[{"text":"fine"}]}}"#,
    ];
    assert_eq!(agent.outcome("print", json!({"lines": lines})), "fine");
    assert_eq!(
        desk.outcomes()[6..],
        ["passed", "malformed", "passed", "completed"]
    );
}

#[test]
fn a_hundred_megabytes_fail_one_call_and_twenty_pass() {
    let desk = Desk::new();
    let mut agent = desk.proxy(&[]);
    let asking = agent.begin("tools/call", params("ask", json!({})));
    assert_eq!(agent.next_message()["method"], "elicitation/create");
    assert_eq!(
        agent.outcome("flood", json!({"bytes": 100_000_000})),
        "oversized"
    );
    assert_eq!(
        agent.outcome("flood", json!({"bytes": 20_000_000})).len(),
        20_000_000
    );
    agent.send(&json!({"jsonrpc": "2.0", "id": asking, "result": {"action": "accept"}}));
    assert_eq!(outcome_of(&agent.finish(asking)), "accept");
    assert_eq!(
        desk.outcomes(),
        [
            "passed",
            "passed",
            "oversized",
            "passed",
            "completed",
            "completed"
        ]
    );
}

#[test]
fn all_of_a_servers_processes_end_with_the_client_however_it_goes() {
    for signal in [None, Some(Signal::SIGTERM), Some(Signal::SIGKILL)] {
        let desk = Desk::new();
        let mut command = desk.proxy_command(&[]);
        command.arg("--stubborn");
        let mut agent = Agent::connect(command);
        let pids = agent.outcome("spawn", json!({}));
        agent.begin("tools/call", params("hang", json!({})));
        eventually("the call has arrived", || desk.calls_received() == 2);
        signal.map(|signal| kill(Pid::from_raw(agent.pid() as i32), signal));
        agent.exit_code();
        eventually("the processes are gone", || {
            pids.split(' ')
                .all(|pid| !Path::new("/proc").join(pid).exists())
        });
        let last = desk.sysknife(&["log", "-n", "1"]).succeeded();
        assert_mentions(
            last,
            if signal == Some(Signal::SIGKILL) {
                "unanswered"
            } else {
                "unknown"
            },
        );
    }
}

#[test]
fn without_a_journal_no_call_goes_on() {
    let desk = Desk::new();
    let mut agent = desk.proxy(&[]);
    agent.tool("a", json!({}));
    desk.write(super::super::JOURNAL, "damaged\n");
    assert_eq!(agent.outcome("a", json!({})), "block guard.journal");
    assert_eq!(desk.calls_received(), 1);
}

#[test]
fn what_cannot_start_says_why_and_prints_nothing_for_the_client() {
    let desk = Desk::new();
    for (arguments, cause) in [
        (&["--", "no-such-server"][..], "no-such-server is not found"),
        (&["--url", "example.org/mcp"], "no HTTP address"),
        (
            &["--url", "http://127.0.0.1:1/", "--header", "hunter2"],
            "--header number 1",
        ),
        (
            &["--url", "http://127.0.0.1:1/", "--header", "A: ${UNSET}"],
            "UNSET is not set",
        ),
        (&["--task", "missing.json", "--", "true"], "missing.json"),
        (&["--policy", "missing.toml", "--", "true"], "missing.toml"),
    ] {
        let finished = desk.sysknife(&[&["proxy", "--json"], arguments].concat());
        assert_eq!((finished.code, &*finished.stdout), (Some(3), ""));
        assert_mentions(&finished.stderr, cause);
        assert_omits(&finished.stderr, "hunter2");
    }
}
