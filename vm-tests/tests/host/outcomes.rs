//! What an outcome claims is what the host shows.

use crate::prelude::*;

fn failing_check() -> Value {
    step(
        "check.tcp",
        json!({"host": "localhost", "port": 9, "timeout_seconds": 1}),
    )
}

/// Returns the states that the runs ended in.
fn compare_each_run_with_the_host(fault: &str, seed: u32) -> Vec<String> {
    let host = TestHost::boot();
    host.sh("apt-get -qq install strace");
    let script = format!("cd /opt/guest; python3 -B fault_at_each_point.py {fault} {seed}");
    let screen = Terminal::run(host.command("root", &script)).succeeds();

    let mut states = Vec::new();
    for line in screen.lines() {
        let run: Value = line.parse().unwrap();
        let state = run["answer"]["state"].as_str().unwrap();
        if state == "succeeded" {
            assert_eq!(run["changed"], run["steps"], "{run:#}");
        } else {
            assert_left_names_what_changed(&run);
        }
        if run["answer"]["message"]
            .as_str()
            .unwrap()
            .contains("nothing was changed")
        {
            assert!(
                run["changed"] == json!([]) && run["answer"]["left"].is_null(),
                "{run:#}"
            );
        }
        if let Some(undo) = run.get("undo") {
            assert!(
                undo["answer"]["state"] == "succeeded" || undo["answer"]["state"] == "unchanged",
                "{run:#}"
            );
            assert_left_names_what_changed(undo);
        }
        assert_eq!(run["scratch"], json!([]), "{run:#}");
        states.push(state.to_owned());
    }
    host.assert_log_verifies();
    println!("{} runs", states.len());
    states
}

#[track_caller]
fn assert_left_names_what_changed(run: &Value) {
    let left = run["answer"]["left"].to_string();
    for action in run["changed"].as_array().unwrap() {
        assert!(left.contains(action.as_str().unwrap()), "{run:#}");
    }
}

#[test]
fn wherever_the_worker_is_killed_left_names_all_that_the_host_shows_and_an_offered_undo_works() {
    let states = compare_each_run_with_the_host("kill", 1);
    assert!(
        states.iter().filter(|state| *state == "unknown").count() > 50,
        "{states:?}"
    );
}

#[test]
fn whichever_system_call_fails_left_names_all_that_the_host_shows() {
    let states = compare_each_run_with_the_host("fail", 2);
    for state in ["failed", "rolled_back"] {
        assert!(
            states.iter().filter(|ended| *ended == state).count() > 10,
            "{states:?}"
        );
    }
}

#[test]
fn a_unit_that_has_run_to_its_end_is_not_called_rolled_back() {
    let host = TestHost::boot();
    host.sh("printf '[Service]\nType=oneshot\nExecStart=touch /srv/ran\n' >/etc/systemd/system/once.service");
    let short = step(
        "unit.create",
        json!({"name": "short", "command": ["/usr/bin/touch", "/srv/too"], "restart": "never"}),
    );
    let mut agent = host.agent();

    let txn = agent.plan([
        write_file("/srv/mark", ""),
        unit("service.start", "once"),
        failing_check(),
    ]);
    assert_mentions(
        host.approve(&txn),
        "Cannot be undone: what once.service does stays",
    );
    let outcome = agent.execute(&txn);
    assert_state(&outcome, "failed");
    assert_eq!(
        outcome["left"],
        json!(["service.start unit=once: once.service ran to its end, and what it did stays"])
    );
    assert!(host.exists("/srv/ran") && !host.exists("/srv/mark"));

    let outcome = host.carry_out([short, unit("service.start", "short"), failing_check()]);
    assert_state(&outcome, "failed");
    assert_mentions(&outcome["left"], "short.service ran to its end");
}

#[test]
fn an_undo_says_what_stays_and_the_undone_transaction_names_it() {
    let host = TestHost::boot();
    host.sh("echo x >/srv/log");
    let done = host.job([
        write_file("/srv/mark", ""),
        step("file.discard", json!({"path": "/srv/log"})),
    ]);
    assert!(done["left"].is_null() && done["undone_by"].is_null());
    let mut agent = host.agent();
    let txn = done["txn"].as_str().unwrap();

    let undo = agent.undo(txn);
    assert_mentions(
        host.approve(&undo),
        "Not taken back: file.discard path=/srv/log",
    );
    assert!(agent.show(txn)["undone_by"].is_null());
    let undone = agent.execute(&undo);

    assert_eq!(
        undone["left"],
        json!(["file.discard path=/srv/log: no copy is kept of what was deleted of /srv/log"])
    );
    host.sh("systemctl restart sysknifed");
    let original = agent.show(txn);
    assert_eq!(
        [&original["undone_by"], &original["left"]],
        [&undone["txn"], &undone["left"]]
    );
    assert_mentions(
        host.sh(&format!("sysknife show {txn}")),
        &format!("undone by {undo}"),
    );
    assert_mentions(
        host.sh("sysknife audit export --format csv"),
        "left: file.discard",
    );
}

#[test]
fn a_clean_rollback_has_nothing_left() {
    let host = TestHost::boot();
    let outcome = host.carry_out([
        write_file("/srv/mark", ""),
        step("group.create", json!({"name": "web"})),
        failing_check(),
    ]);
    assert_state(&outcome, "rolled_back");
    assert!(outcome["left"].is_null());
}

#[test]
fn a_program_that_reports_success_and_does_nothing_fails_its_step() {
    let host = TestHost::boot();
    host.sh("cp /usr/bin/true /usr/sbin/groupadd");
    let outcome = host.carry_out([step("group.create", json!({"name": "web"}))]);
    assert_state(&outcome, "failed");
    assert_mentions(
        &outcome["message"],
        "groupadd reported success, but the group web is not as it should be",
    );
}
