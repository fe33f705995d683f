//! The daemon as a service, under clients that misbehave.

use crate::prelude::*;

#[test]
fn the_first_request_starts_the_daemon_through_its_socket() {
    let host = TestHost::boot();
    assert!(!host.holds("systemctl is-active sysknifed"));

    host.sh("usermod -aG systemd-journal carol");
    let checks = host
        .run_as(
            "carol",
            "sysknife setup claude --yes >&2; sysknife doctor --json",
        )
        .json();

    assert!(
        checks["checks"]
            .as_array()
            .unwrap()
            .iter()
            .all(|check| check["status"] == "ok"),
        "{checks:#}"
    );
    assert!(host.holds("systemctl is-active sysknifed"));
    assert_eq!(
        host.sh("systemd-analyze verify --man=no sysknifed.service sysknifed.socket 2>&1"),
        ""
    );
    assert_eq!(
        host.run_as(
            "alice",
            "find /var/lib/sysknife -mindepth 1 -readable 2>/dev/null"
        )
        .stdout,
        "/var/lib/sysknife/audit.pub\n"
    );
    assert_omits(host.sh("ldd /usr/local/bin/sysknifed"), "glib");
    // Its scale ends at 100, for a service with no sandbox.
    host.sh("systemd-analyze security --threshold=55 sysknifed.service
        systemd-analyze security --threshold=20 sysknife-ship.service sysknife-forward.service");
}

#[test]
fn without_activation_the_daemon_binds_the_socket_itself() {
    let host = TestHost::boot();
    host.sh("systemctl stop sysknifed.socket; rmdir /run/sysknife; umask 077; setsid -f sysknifed >/dev/null 2>&1 </dev/null");
    eventually("it listens", || host.holds("sysknife pending"));

    assert_eq!(
        host.sh("stat -c '%a %U %G' /run/sysknife/daemon.sock"),
        "660 root sysknife"
    );
    assert_state(&host.carry_out([write_file("/srv/mark", "")]), "succeeded");
    assert_mentions(host.run_as("root", "sysknifed").stderr, "another sysknifed");
}

#[test]
fn garbage_oversized_frames_and_idle_connections_leave_the_daemon_serving() {
    let host = TestHost::boot();
    host.agent().read("system.info", json!({}));
    let daemon = host.sh("systemctl show -P MainPID sysknifed");

    let _nuisance = holding(&host, "carol", "nuisance.py");

    assert_state(&host.carry_out([write_file("/srv/mark", "")]), "succeeded");
    // Even the same user is served: a new connection takes the place of an idle one.
    assert_eq!(
        host.agent_of("carol").read("system.info", json!({}))["os_id"],
        "debian"
    );
    assert_eq!(host.sh("systemctl show -P MainPID sysknifed"), daemon);
    assert!(
        host.sh(&format!("ls /proc/{daemon}/fd | wc -l"))
            .parse::<u32>()
            .unwrap()
            < 160
    );
    assert!(
        host.events("refused")
            .iter()
            .any(|event| event["request"] == "frame" && event["by"]["name"] == "carol")
    );
    host.assert_log_verifies();
}

#[test]
fn one_users_pile_of_pending_requests_does_not_block_another() {
    let host = TestHost::boot();
    let mut greedy = host.agent_of("carol");
    let pile: Vec<_> = (0..128)
        .map(|_| greedy.plan([write_file("/srv/pile", "")]))
        .collect();

    assert_eq!(
        greedy.try_plan([write_file("/srv/pile", "")]).unwrap_err()["code"],
        "limit"
    );
    assert_state(&host.carry_out([write_file("/srv/mark", "")]), "succeeded");

    greedy.call("cancel", json!({"txn": pile[0]}));
    greedy.plan([write_file("/srv/pile", "")]);
}

#[test]
fn a_user_who_fills_their_share_of_the_disk_is_stopped_and_named() {
    let host = TestHost::boot();
    let mut greedy = host.agent_of("carol");
    let big = write_file("/srv/big", &"x".repeat(4 << 20));

    let refusal = (0..40)
        .find_map(|_| greedy.try_plan([big.clone()]).err())
        .unwrap();

    assert_mentions(refusal, "256 MiB a day");
    assert!(
        greedy
            .attempt("read", json!({"action": "system.info"}))
            .is_err()
    );
    assert_eq!(host.events("throttled").len(), 1);
    assert_mentions(
        host.agent().call("doctor", json!({})),
        "share of the log: carol",
    );
    assert_mentions(
        host.run_as("carol", "sysknife doctor").stdout,
        "FAIL  log: no row can be written: carol has filled",
    );
    assert_state(&host.carry_out([write_file("/srv/mark", "")]), "succeeded");
}
