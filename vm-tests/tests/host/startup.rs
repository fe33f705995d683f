//! A daemon that cannot start, or is stuck, under the real systemd.

use crate::prelude::*;

const CONFIG: &str = "/etc/sysknife/daemon.toml";
const NOTE: &str = "/run/sysknife/daemon.sock.failed";

/// It changes with each start, whoever causes it.
fn invocation(host: &TestHost) -> String {
    host.sh("systemctl show -P InvocationID sysknifed")
}

#[test]
fn a_start_that_fails_fails_the_restart_once_and_tells_clients_why() {
    let host = TestHost::boot();
    host.agent().read("system.info", json!({}));
    let state = "/var/lib/sysknife";
    let segment = format!("{state}/audit/00000000000000000000.jsonl");
    for (fault, cause, repair) in [
        (
            format!("echo 'socket_gruop = \"a\"' >{CONFIG}"),
            "line 1, column 1: unknown field `socket_gruop`",
            format!(": >{CONFIG}"),
        ),
        (
            format!("echo approval.receipt_seconds = 901 >{CONFIG}"),
            "from 1 to 900",
            format!(": >{CONFIG}"),
        ),
        (
            format!("echo damage >>{segment}"),
            "the log cannot be continued",
            format!("sed -i '$d' {segment}"),
        ),
        (
            format!("mv {state} /srv/state; touch {state}"),
            state,
            format!("rm {state}; mv /srv/state {state}"),
        ),
    ] {
        host.sh(&fault);

        assert_mentions(
            host.run_as("root", "systemctl restart sysknifed").failed(),
            "sysknifed.service failed",
        );

        let failed_start = invocation(&host);
        assert_mentions(host.run_as("alice", "sysknife history").failed(), cause);
        assert_mentions(
            host.agent().attempt("history", json!({})).unwrap_err(),
            cause,
        );
        assert_mentions(host.run_as("alice", "sysknife doctor").stdout, cause);
        assert_mentions(
            host.run_as("mallory", "sysknife history").failed(),
            "may not connect",
        );
        assert_eq!(invocation(&host), failed_start);
        assert!(host.holds("systemctl is-failed sysknifed"));

        host.sh(&repair);
        host.sh("systemctl restart sysknifed");
        host.agent().read("system.info", json!({}));
    }
    host.assert_log_verifies();
}

#[test]
fn a_start_through_the_socket_that_fails_answers_its_clients_and_is_not_repeated_for_a_minute() {
    let host = TestHost::boot();
    host.sh(&format!("echo typo >{CONFIG}"));

    let errors = host
        .run_as(
            "alice",
            "for n in $(seq 30); do sysknife history & done; wait",
        )
        .stderr;

    assert_eq!(
        errors
            .matches(&format!("sysknifed cannot start: {CONFIG}: "))
            .count(),
        30,
        "{errors}"
    );
    // Clients of an earlier release do not look for the note.
    let careless = "import raw_client\nfor _ in range(25): print(raw_client.call(raw_client.connect(), 'status'))";
    let answers = host
        .run_as(
            "alice",
            &format!("cd /opt/guest; python3 -c \"{careless}\""),
        )
        .succeeded();
    assert_eq!(answers.matches("cannot start").count(), 25);
    eventually("the start has ended", || {
        host.holds("systemctl is-failed sysknifed")
    });
    let failed_start = invocation(&host);
    host.sh("sleep 1; systemctl is-active sysknifed.socket");
    assert_eq!(invocation(&host), failed_start);

    host.sh(&format!(": >{CONFIG}; touch -d '-2 minutes' /run/sysknife/daemon.sock; touch -d '-50 seconds' {NOTE}"));
    host.run_as("alice", "sysknife history").failed();
    host.sh(&format!("touch -d '-60 seconds' {NOTE}"));
    host.run_as("alice", "sysknife history").succeeded();
    assert!(!host.exists(NOTE));
}

#[test]
fn a_daemon_that_is_ended_by_any_signal_comes_back_unasked() {
    let host = TestHost::boot();
    host.sh("systemctl start sysknifed");
    for signal in ["KILL", "TERM", "INT", "HUP", "ABRT"] {
        let before = invocation(&host);

        host.sh(&format!(
            "kill -{signal} $(systemctl show -P MainPID sysknifed)"
        ));

        eventually(signal, || {
            invocation(&host) != before && host.holds("systemctl is-active sysknifed")
        });
    }
    host.sh("systemctl stop sysknifed; sleep 0.5");
    assert!(!host.holds("systemctl is-active sysknifed"));
}

#[test]
fn a_stopped_service_is_named_to_an_ordinary_user_though_the_socket_is_systemds() {
    let host = TestHost::boot();
    let pid = host.sh("systemctl start sysknifed; systemctl show -P MainPID sysknifed");

    host.sh(&format!("kill -STOP {pid}"));

    assert_mentions(
        host.run_as("alice", "sysknife audit report").failed(),
        &format!("pid {pid} (sysknifed, stopped)"),
    );
    host.sh("systemctl restart sysknifed");
    host.run_as("alice", "sysknife history").succeeded();
}
