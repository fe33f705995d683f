//! Drift, failure, crashes and a log that cannot be written.

use crate::prelude::*;

/// A plan that stays in its middle step until `/run/go` exists.
fn start_slow_plan(host: &TestHost) -> String {
    host.sh("printf '[Service]\nType=oneshot\nExecStart=sh -c \"echo x >>/srv/runs; until [ -e /run/go ]; do sleep 0.1; done\"\n' \
        >/etc/systemd/system/slow.service");
    let mut agent = host.agent();
    let txn = agent.plan([
        write_file("/srv/first", ""),
        unit("service.start", "slow"),
        write_file("/srv/last", ""),
    ]);
    host.approve(&txn);
    assert_state(&agent.poke(&txn), "running");
    eventually("the slow step runs", || host.exists("/srv/runs"));
    txn
}

#[test]
fn a_host_that_changed_after_the_approval_makes_the_plan_stale() {
    let host = TestHost::boot();
    host.sh("echo old >/srv/file");
    let mut agent = host.agent();
    for (step, drift, named) in [
        (
            write_file("/srv/file", "new\n"),
            "echo theirs >/srv/file",
            "/srv/file",
        ),
        (
            write_file("/srv/file", "new\n"),
            "chmod 664 /srv/file",
            "/srv/file",
        ),
        (
            write_file("/srv/fresh", "new\n"),
            "touch /srv/fresh",
            "/srv/fresh",
        ),
        (
            unit("service.stop", "ssh"),
            "systemctl stop ssh",
            "ssh.service",
        ),
        (
            step("package.install", json!({"names": ["cowsay"]})),
            "apt-get -qq install libtext-charwidth-perl",
            "packages",
        ),
    ] {
        let txn = agent.plan([write_file("/srv/mark", ""), step]);
        host.approve(&txn);
        host.sh(drift);

        let outcome = agent.execute(&txn);
        assert_state(&outcome, "stale");
        assert_mentions(&outcome["message"], named);
    }
    assert!(!host.exists("/srv/mark") && host.events("started").is_empty());
}

#[test]
fn a_change_that_does_not_matter_leaves_the_plan_fresh() {
    let host = TestHost::boot();
    host.sh("echo old >/srv/file");
    let mut agent = host.agent();
    let txn = agent.plan([
        write_file("/srv/file", "new\n"),
        step("package.install", json!({"names": ["hello"]})),
    ]);
    host.approve(&txn);

    host.sh("touch /srv/file /srv/neighbour; apt-get -qq update; systemctl restart sysknifed");

    assert_state(&agent.execute(&txn), "succeeded");
}

#[test]
fn a_failed_check_rolls_back_packages_users_and_files() {
    let host = TestHost::boot();
    host.sh("echo old >/srv/file");

    let outcome = host.carry_out([
        step("package.install", json!({"names": ["hello"]})),
        step("user.create", json!({"name": "dave"})),
        write_file("/srv/file", "new\n"),
        step(
            "check.tcp",
            json!({"host": "127.0.0.1", "port": 9, "timeout_seconds": 1}),
        ),
        write_file("/srv/never", ""),
    ]);

    assert_state(&outcome, "rolled_back");
    assert_mentions(&outcome["message"], "Connection refused");
    assert_eq!(host.sh("cat /srv/file"), "old");
    assert!(!host.holds("hello") && !host.holds("id dave") && !host.exists("/srv/never"));
    assert_mentions(
        host.agent()
            .attempt("undo", json!({"txn": outcome["txn"]}))
            .unwrap_err(),
        "nothing that can be undone",
    );
}

#[test]
fn a_rollback_that_cannot_finish_says_what_is_left() {
    let host = TestHost::boot();
    host.sh("printf '[Service]\nType=oneshot\nExecStart=sh -c \"echo theirs >/srv/first; exit 3\"\n' >/etc/systemd/system/meddle.service");

    let outcome = host.carry_out([
        write_file("/srv/first", ""),
        write_file("/srv/second", ""),
        unit("service.start", "meddle"),
    ]);

    assert_state(&outcome, "failed");
    assert_mentions(
        &outcome["left"],
        "file.write path=/srv/first: not rolled back",
    );
    assert_mentions(&outcome["left"], "meddle.service was started");
    assert_eq!(host.events("ended")[0]["left"], outcome["left"]);
    assert_eq!(host.sh("cat /srv/first"), "theirs");
    assert!(!host.exists("/srv/second"));
}

#[test]
fn work_outlives_its_client_and_the_daemon() {
    let host = TestHost::boot();
    let txn = start_slow_plan(&host);

    host.sh("pkill -KILL -u alice || true; systemctl kill -s KILL sysknifed");
    eventually("a new daemon answers", || host.holds("sysknife pending"));
    assert_mentions(&host.agent().poke(&txn)["message"], "step 2 of 3");
    host.sh("touch /run/go");

    assert_state(&host.agent().execute(&txn), "succeeded");
    assert!(host.exists("/srv/last"));
    assert_eq!(host.sh("cat /srv/runs"), "x");
    host.assert_log_verifies();
}

#[test]
fn a_killed_worker_leaves_an_unknown_state_that_can_be_undone() {
    let host = TestHost::boot();
    let txn = start_slow_plan(&host);

    host.sh(&format!(
        "systemctl kill -s KILL sysknife-worker-{txn} || true"
    ));

    let outcome = host.agent().execute(&txn);
    assert_state(&outcome, "unknown");
    assert_mentions(&outcome["message"], "step 2 of 3");
    host.undo(&outcome);
    assert!(!host.exists("/srv/first") && !host.exists("/srv/last"));
}

#[test]
fn changes_wait_their_turn_while_reads_carry_on() {
    let host = TestHost::boot();
    let slow = start_slow_plan(&host);
    let mut agent = host.agent();
    let next = agent.plan([write_file("/srv/next", "")]);
    host.approve(&next);

    assert_state(&agent.poke(&next), "approved");
    assert_eq!(agent.read("system.info", json!({}))["os_id"], "debian");
    assert!(agent.attempt("cancel", json!({"txn": slow})).is_err());

    host.sh("touch /run/go");
    assert_state(&agent.call("execute", json!({"txn": next})), "succeeded");
    assert_state(&agent.show(&slow), "succeeded");
}

#[test]
fn while_the_log_cannot_be_written_nothing_runs() {
    let host = TestHost::boot();
    host.sh("mkdir -m 700 /var/lib/sysknife/audit; mount -t tmpfs -o size=64k,mode=700 tmpfs /var/lib/sysknife/audit");
    let mut agent = host.agent();
    let txn = agent.plan([write_file("/srv/mark", "")]);
    host.approve(&txn);

    host.sh("cat /dev/zero >/var/lib/sysknife/audit/filler || true");
    // The segment's last page still has some room.
    eventually("the disk is full", || {
        agent
            .attempt("read", json!({"action": "system.info"}))
            .is_err()
    });
    assert_mentions(
        agent.attempt("execute", json!({"txn": txn})).unwrap_err(),
        "log cannot be written",
    );
    assert!(agent.try_plan([write_file("/srv/other", "")]).is_err() && !host.exists("/srv/mark"));
    assert_eq!(host.run_as("alice", "sysknife doctor").code, Some(1));

    host.sh("rm /var/lib/sysknife/audit/filler");
    assert_state(&agent.execute(&txn), "succeeded");
    host.assert_log_verifies();
}

#[test]
fn undo_over_someone_elses_change_is_refused_with_the_difference() {
    let host = TestHost::boot();
    let done = host.carry_out([write_file("/srv/file", "mine\n")]);
    host.sh("echo theirs >>/srv/file");

    let refusal = host
        .agent()
        .attempt("undo", json!({"txn": done["txn"]}))
        .unwrap_err();

    assert_mentions(&refusal["detail"], "+theirs");
    assert_omits(host.log(), "theirs");
}

#[test]
fn a_long_step_reports_progress_over_mcp_and_in_the_terminal() {
    let host = TestHost::boot();
    let txn = start_slow_plan(&host);
    let mut agent = host.agent();

    let call = agent.begin(
        "tools/call",
        json!({"name": "execute", "arguments": {"txn": txn}, "_meta": {"progressToken": 7}}),
    );
    let progress = agent.next_message();
    assert_eq!(
        (&progress["method"], &progress["params"]["progressToken"]),
        (&json!("notifications/progress"), &json!(7))
    );
    assert_mentions(&progress["params"]["message"], "step 2 of 3: service.start");
    let mut terminal = host.terminal("alice", &format!("sysknife execute {txn}"));
    terminal.wait_for("step 2 of 3");

    host.sh("touch /run/go");
    assert_state(&agent.finish(call)["structuredContent"], "succeeded");
    terminal.succeeds();
}

#[test]
fn job_25_what_changed_yesterday_and_undo_it() {
    let host = TestHost::boot();
    host.sh("echo old >/srv/file");
    host.job([
        write_file("/srv/file", "new\n"),
        step("package.install", json!({"names": ["hello"]})),
    ]);
    host.sh("systemctl restart sysknifed");

    let history = host.agent().call("history", json!({"since": "yesterday"}));
    let change = &history["transactions"][0];
    assert_eq!(
        change["steps"],
        json!(["file.write path=/srv/file", "package.install names=hello"])
    );
    assert_mentions(
        host.run_as("alice", "sysknife history --since yesterday")
            .stdout,
        "file.write path=/srv/file",
    );
    host.undo(change);

    assert_eq!(host.sh("cat /srv/file"), "old");
    assert!(!host.holds("hello"));
}
