//! The guard under a system policy, with the system's daemon deciding.

use crate::prelude::*;

/// The hook's answer to Claude Code: empty, or a denial.
#[track_caller]
fn attempt(host: &TestHost, variables: &str, command: &str) -> String {
    let payload = json!({"hook_event_name": "PreToolUse", "permission_mode": "default", "cwd": "/home/alice/app",
        "tool_name": "Bash", "tool_input": {"command": command}});
    let answer = host
        .run_as(
            "alice",
            &format!("echo '{payload}' | HOME=~alice {variables} sysknife hook"),
        )
        .succeeded();
    assert!(
        answer.is_empty() || answer.contains(r#""permissionDecision":"deny""#),
        "{answer}"
    );
    answer
}

#[test]
fn a_strong_hold_takes_a_password_and_nothing_of_the_users_own_releases_it() {
    let host = TestHost::boot();
    host.sh("mkdir -p /etc/sysknife; echo 'holds = \"strong\"' >/etc/sysknife/policy.toml");
    host.run_as(
        "alice",
        r#"cd ~alice; mkdir -p .config/sysknife own
        printf '%s\n' 'holds = "terminal"' 'mode = "permissive"' 'allowlist = ["npm *"]' >.config/sysknife/policy.toml
        printf '%s\n' "socket = '$PWD/own/socket'" "state_dir = '$PWD/own/state'" >own/daemon.toml
        setsid sysknifed --config own/daemon.toml &>/dev/null &"#,
    )
    .succeeded();
    eventually("her own daemon listens", || {
        host.exists("/home/alice/own/socket")
    });
    assert_mentions(
        attempt(&host, "SYSKNIFE_SOCKET=~alice/own/socket", "npm publish"),
        "is not root's",
    );

    let held = attempt(&host, "", "npm publish");
    let txn = &held.split_once("sysknife approve ").expect(&held).1[..6];
    host.sh(r#"sed -i "s/\"is_strong\":true,\"answer\":null/\"is_strong\":false,\"answer\":{\"approved\":{\"at\":\"$(
        date -u +%FT%TZ)\",\"covers_rules\":true}}/" ~alice/.local/state/sysknife/holds/*; grep -q covers_rules ~alice/.local/state/sysknife/holds/*"#);
    assert_mentions(attempt(&host, "", "npm publish"), txn);

    let mut person = host.terminal("alice", &format!("sysknife approve {txn}"));
    assert_mentions(
        person.type_the_word().type_password(PASSWORD).succeeds(),
        "run:\n   │ npm publish",
    );
    assert_mentions(
        host.run_as("alice", &format!("sysknife execute {txn}"))
            .stderr,
        "make the held call again",
    );
    host.sh("systemctl stop sysknifed.socket sysknifed");
    assert_mentions(attempt(&host, "", "npm publish"), "not listening");
    assert_eq!(attempt(&host, "", "git status"), "");

    host.sh("systemctl start sysknifed.socket");
    assert_eq!(attempt(&host, "", "npm publish"), "");
    assert_mentions(attempt(&host, "", "npm publish"), "sysknife approve");
    assert_eq!(host.events("approved")[0]["method"], "polkit");
    host.assert_log_verifies();
}
