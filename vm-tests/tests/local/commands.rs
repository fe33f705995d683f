use std::process::Command;

use crate::prelude::*;

#[test]
fn the_command_line_has_the_same_verbs_and_exit_codes_for_scripts() {
    let daemon = LocalDaemon::start();
    let path = daemon.path("file");
    let plan = daemon
        .sysknife(&[
            "plan",
            "file.write",
            &format!("path={path}"),
            "content=42",
            "mode=0600",
            "--json",
        ])
        .json();
    let txn = plan["txn"].as_str().unwrap();
    assert_mentions(
        &plan["approve_with"],
        &format!("sysknife approve {txn} --socket "),
    );
    assert_eq!(
        daemon.sysknife(&["pending", "--json"]).json()["transactions"][0]["txn"],
        txn
    );
    assert_eq!(
        daemon.sysknife(&["execute", txn, "--wait", "0"]).code,
        Some(2)
    );

    Terminal::run(daemon.command(&["approve"]))
        .type_the_word()
        .succeeds();
    assert_mentions(daemon.sysknife(&["execute", txn]).succeeded(), "succeeded");
    assert_eq!(fs::read_to_string(&path).unwrap(), "42");

    let undo = daemon.sysknife(&["undo", txn, "--json"]).json()["txn"].take();
    daemon
        .sysknife(&["deny", undo.as_str().unwrap(), "--reason", "keep it"])
        .succeeded();
    let denied = daemon.sysknife(&["execute", undo.as_str().unwrap()]);
    assert_eq!(denied.code, Some(1));
    assert_mentions(denied.stdout, "keep it");

    assert_eq!(
        daemon.sysknife(&["history", "--json"]).json(),
        daemon.agent().call("history", json!({}))
    );
    assert_eq!(
        daemon
            .sysknife(&["history", "--limit", "1", "--json"])
            .json()["transactions"][0]["txn"],
        undo
    );
    assert_eq!(
        daemon
            .sysknife(&["history", "--since", "2100-01-01", "--json"])
            .json(),
        json!({"transactions": []})
    );
    assert_eq!(
        daemon.sysknife(&["show", "nosuch", "--json"]).json()["code"],
        "invalid"
    );
    assert_eq!(daemon.sysknife(&["no-such-command"]).code, Some(3));
}

#[test]
fn a_plan_comes_from_a_file_or_from_standard_input() {
    let daemon = LocalDaemon::start();
    let plan = json!({"reason": "from a file", "steps": [write_file(&daemon.path("file"), "x\n")]});
    fs::write(daemon.path("plan.json"), plan.to_string()).unwrap();

    let named = daemon
        .sysknife(&["plan", "--file", "plan.json", "--json"])
        .json();
    let piped = Finished::of(
        daemon
            .command(&["plan", "--file", "-", "--json"])
            .stdin(fs::File::open(daemon.path("plan.json")).unwrap()),
    );

    assert_mentions(&named["preview"], "from a file");
    assert_eq!(named["preview"], piped.json()["preview"]);
}

#[test]
fn proposals_approvals_and_history_survive_a_crash() {
    let mut daemon = LocalDaemon::start();
    let mut agent = daemon.agent();
    let [done, approved, waiting] =
        ["a", "b", "c"].map(|name| agent.plan([write_file(&daemon.path(name), "")]));
    daemon.approve(&done);
    agent.execute(&done);
    daemon.approve(&approved);

    daemon.crash_and_restart();

    assert_state(&agent.execute(&done), "succeeded");
    assert_state(&agent.execute(&approved), "succeeded");
    assert_state(&agent.execute(&waiting), "proposed");
}

#[test]
fn a_bad_configuration_stops_the_daemon_with_its_cause() {
    let daemon = LocalDaemon::start();
    fs::write(
        daemon.path("bad.toml"),
        "[approval]\nreceipt_seconds = 901\n",
    )
    .unwrap();

    for (file, cause) in [
        ("bad.toml", "from 1 to 900"),
        ("missing.toml", "No such file"),
    ] {
        let refused = Finished::of(
            Command::new(programs().join("sysknifed")).args(["--config", &daemon.path(file)]),
        );
        assert_eq!(refused.code, Some(1));
        assert_mentions(refused.stderr, cause);
    }
}

#[test]
fn at_a_terminal_the_reader_of_the_tour_decides() {
    let tour = || {
        let mut command = Command::new(programs().join("sysknife"));
        command.arg("try");
        Terminal::run(command)
    };
    let screen = tour().type_the_word().type_the_word().succeeds();
    assert_eq!(screen.matches("→ succeeded").count(), 2);
    assert_omits(screen, "plays the approver");

    let mut refusing = tour();
    refusing.word();
    let screen = refusing.type_line("deny").succeeds();
    assert_omits(&screen, "→ succeeded");
    assert_mentions(screen, "intact:");
}
