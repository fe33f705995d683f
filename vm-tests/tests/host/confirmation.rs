//! A change that can cut access stays only if a person confirms it.

use crate::prelude::*;

const DROP_IN: &str = "/etc/ssh/sshd_config.d/port.conf";
const SSH: &str = "ssh -q -i /root/key -o StrictHostKeyChecking=no -o ConnectTimeout=2";

/// bob can log in with /root/key.
fn host_with_ssh() -> TestHost {
    let host = TestHost::boot();
    host.sh(
        "ssh-keygen -q -N '' -f /root/key -t ed25519; install -D -o bob /root/key.pub /home/bob/.ssh/authorized_keys
        systemctl start ssh",
    );
    host
}

fn move_ssh(host: &TestHost) -> (Agent, String) {
    let mut agent = host.agent();
    let txn = agent.plan([
        write_file(DROP_IN, "Port 2222\n"),
        unit("service.restart", "ssh"),
    ]);
    assert_mentions(
        host.approve(&txn),
        "reverts by itself unless a person confirms",
    );
    let answer = agent.call("execute", json!({"txn": txn}));
    assert_state(&answer, "awaiting_confirmation");
    assert_mentions(&answer["message"], "it reverts in ");
    assert_eq!(answer["confirm_with"], format!("sysknife confirm {txn}"));
    (agent, txn)
}

fn logs_in(host: &TestHost, port: u16) -> bool {
    host.holds(&format!("{SSH} -p {port} bob@127.0.0.1 true"))
}

#[test]
fn moving_ssh_to_a_port_that_the_firewall_blocks_comes_back_by_itself_even_without_the_daemon() {
    let host = host_with_ssh();
    host.sh("nft -f /etc/nftables.conf; nft add rule inet filter input tcp dport 2222 reject");
    host.configure("approval.confirm_seconds = 6");
    let (mut agent, txn) = move_ssh(&host);
    host.sh("systemctl stop sysknifed.socket sysknifed");
    assert!(!logs_in(&host, 22) && !logs_in(&host, 2222));

    eventually("SSH is back", || logs_in(&host, 22));

    assert!(!host.exists(DROP_IN));
    host.sh("systemctl start sysknifed.socket");
    let outcome = agent.call("execute", json!({"txn": txn}));
    assert_state(&outcome, "rolled_back");
    assert_mentions(&outcome["message"], "nobody confirmed");
    assert_mentions(&outcome["hint"], "whether it cut access");
    host.assert_log_verifies();
}

#[test]
fn killing_the_worker_and_the_daemon_reverts_the_change_at_once() {
    let host = host_with_ssh();
    let (mut agent, txn) = move_ssh(&host);

    host.sh("pkill -KILL -x sysknifed");

    eventually("SSH is back", || logs_in(&host, 22));
    assert_state(&agent.call("execute", json!({"txn": txn})), "rolled_back");
}

#[test]
fn over_ssh_only_a_login_made_after_the_change_can_confirm() {
    let host = host_with_ssh();
    host.sh(&format!(
        "{SSH} -M -S /root/shared -f -N bob@127.0.0.1 >/dev/null 2>&1"
    ));
    let (mut agent, txn) = move_ssh(&host);
    let confirm = |options: &str, wrapper: &str| {
        Terminal::run(host.command(
            "root",
            &format!(
                "{SSH} -tt {options} bob@127.0.0.1 NO_COLOR=1 {wrapper} sysknife confirm {txn}"
            ),
        ))
    };

    // A new session on the old connection is not a new login.
    assert_mentions(
        confirm("-S /root/shared", "").fails(),
        "older than the change",
    );
    let detached =
        format!("'setsid -f sh -c \"sleep 0.5; sysknife confirm {txn}\" <&0; sleep 3; false' #");
    assert_mentions(confirm("-S /root/shared", &detached).fails(), "detached");
    assert_state(&agent.poke(&txn), "awaiting_confirmation");

    confirm("-p 2222", "").type_the_word().succeeds();
    assert_state(&agent.call("execute", json!({"txn": txn})), "succeeded");
    assert!(logs_in(&host, 2222));
    assert_eq!(host.events("confirmed")[0]["by"]["name"], "bob");
    host.assert_log_verifies();
}

#[test]
fn confirming_is_as_guarded_as_approving() {
    let host = host_with_ssh();
    let (mut agent, txn) = move_ssh(&host);
    let confirm = format!("sysknife confirm {txn}");

    host.terminal("alice", &confirm)
        .type_the_word()
        .type_password("guess")
        .fails();
    host.terminal("carol", &confirm).fails();
    assert_mentions(host.run_as("bob", &confirm).stderr, "at a terminal");
    assert_state(&agent.poke(&txn), "awaiting_confirmation");

    // A restart loses neither the wait nor the way to end it.
    host.sh("systemctl restart sysknifed");
    host.terminal("alice", &confirm)
        .type_the_word()
        .type_password(PASSWORD)
        .succeeds();
    assert_state(&agent.call("execute", json!({"txn": txn})), "succeeded");
}

#[test]
fn a_change_on_trial_can_be_given_up_early() {
    let host = host_with_ssh();
    let (mut agent, txn) = move_ssh(&host);

    agent.call("cancel", json!({"txn": txn}));

    assert_state(&agent.execute(&txn), "rolled_back");
    assert!(logs_in(&host, 22));
    assert_eq!(host.events("rejected").len(), 1);

    // The agent learns who turned it down and why, and is not told to try again.
    let (mut agent, txn) = move_ssh(&host);
    host.run_as(
        "bob",
        &format!("sysknife deny {txn} --reason 'the monitor uses port 22'"),
    )
    .succeeded();
    let outcome = agent.execute(&txn);
    assert_state(&outcome, "rolled_back");
    assert_eq!(
        outcome["denial"],
        json!({"by": "bob", "reason": "the monitor uses port 22"})
    );
    assert_mentions(
        &outcome["message"],
        "denied by bob: the monitor uses port 22",
    );
    assert_eq!(outcome["hint"], Value::Null);
    host.assert_log_verifies();
}

#[test]
fn history_since_lists_a_change_on_trial_that_was_proposed_earlier() {
    let host = host_with_ssh();
    let mut agent = host.agent();
    let txn = agent.plan([write_file(DROP_IN, "Port 2222\n")]);
    let since = host.sh("date -u +%FT%T.%NZ");
    host.approve(&txn);
    assert_state(&agent.execute(&txn), "awaiting_confirmation");

    assert_eq!(
        agent.call("history", json!({"since": since}))["transactions"][0]["txn"],
        txn
    );
}
