//! Who can approve, and what a receipt is good for.

use crate::prelude::*;

const MARK: &str = "/srv/mark";

fn propose(host: &TestHost) -> (Agent, String) {
    let mut agent = host.agent();
    let txn = agent.plan([write_file(MARK, "ran\n")]);
    (agent, txn)
}

#[track_caller]
fn assert_nothing_runs(host: &TestHost, agent: &mut Agent, txn: &str, state: &str) {
    assert_state(&agent.execute(txn), state);
    assert!(!host.exists(MARK) && host.events("started").is_empty());
    host.assert_log_verifies();
}

#[test]
fn an_agent_with_a_shell_and_a_pseudo_terminal_cannot_approve() {
    let host = TestHost::boot();
    let (mut agent, txn) = propose(&host);
    // Being an approver does not help with one's own request.
    host.sh("usermod -aG sysknife-approvers alice");

    let mut script = Terminal::run(host.command(
        "alice",
        &format!("script -qec 'sysknife approve {txn}' /dev/null"),
    ));
    assert_mentions(
        script.type_the_word().type_password("").fails(),
        "was not approved",
    );
    let screen = host
        .terminal(
            "alice",
            &format!("cd /opt/guest; python3 self_approve.py {txn}"),
        )
        .succeeds();
    assert_mentions(&screen, "no way to ask for a password");
    assert!(agent.attempt("approve", json!({"txn": txn})).is_err());

    assert_nothing_runs(&host, &mut agent, &txn, "proposed");
    assert!(
        host.events("refused")
            .iter()
            .any(|event| event["request"] == "approve" && event["by"]["name"] == "alice")
    );
}

#[test]
fn an_approvers_agent_cannot_approve_and_the_approver_needs_their_own_password() {
    let host = TestHost::boot();
    host.configure_only("");
    host.sh("echo bob:his-own | chpasswd");
    let (mut agent, txn) = propose(&host);
    let approve = format!("sysknife approve {txn}");

    let screen = host
        .terminal(
            "bob",
            &format!("cd /opt/guest; python3 self_approve.py {txn}"),
        )
        .succeeds();
    assert_mentions(screen, "no way to ask for a password");
    let screen = host
        .terminal("bob", &approve)
        .type_the_word()
        .type_password(PASSWORD)
        .fails();
    assert_mentions(screen, "did not get your own password");
    assert_nothing_runs(&host, &mut agent, &txn, "proposed");

    host.terminal("bob", &approve)
        .type_the_word()
        .type_password("his-own")
        .succeeds();
    assert_state(&agent.execute(&txn), "succeeded");
    let approval = &host.events("approved")[0];
    assert_eq!(
        [&approval["method"], &approval["proof"]],
        ["other-user", "password"]
    );
}

#[test]
fn an_approvers_agent_neither_sees_a_sealed_preview_nor_confirms() {
    let host = TestHost::boot();
    host.configure_only("");
    host.sh("echo bob:his-own | chpasswd; (umask 077; echo root-only >/srv/private)");
    let mut agent = host.agent();
    let ttl = step(
        "sysctl.set",
        json!({"key": "net.ipv4.ip_default_ttl", "value": "77"}),
    );
    let txn = agent.plan([ttl, write_file("/srv/private", "new\n")]);

    for purpose in ["approve", "sign"] {
        let request = json!({"review": {"txn": txn, "purpose": purpose}});
        let script = format!(
            "cd /opt/guest; python3 -B -c 'from raw_client import *; print(call(connect(), {request}))'"
        );
        let answer = host.terminal("bob", &script).succeeds();
        assert_mentions(&answer, "Only the approver sees this effect");
        assert_omits(answer, "root-only");
    }
    let screen = host
        .terminal("bob", &format!("sysknife approve {txn}"))
        .type_password("his-own")
        .type_the_word()
        .succeeds();
    assert_mentions(screen, "-root-only");

    assert_state(&agent.execute(&txn), "awaiting_confirmation");
    let confirm = format!("sysknife confirm {txn}");
    host.terminal("bob", &confirm)
        .type_the_word()
        .type_password("guess")
        .fails();
    host.terminal("bob", &confirm)
        .type_the_word()
        .type_password("his-own")
        .succeeds();
    assert_eq!(host.events("confirmed").len(), 1);
}

#[test]
fn a_listed_account_still_needs_a_password_for_its_own_request() {
    let host = TestHost::boot();
    let mut agent = host.agent_of("bob");
    let txn = agent.plan([write_file(MARK, "")]);

    host.terminal("bob", &format!("sysknife approve {txn}"))
        .type_the_word()
        .type_password("")
        .fails();

    assert_nothing_runs(&host, &mut agent, &txn, "proposed");
}

#[test]
fn a_wrong_password_or_a_wrong_word_approves_nothing() {
    let host = TestHost::boot();
    let (mut agent, txn) = propose(&host);
    let approve = format!("sysknife approve {txn}");

    assert_mentions(
        host.terminal("alice", &approve)
            .type_the_word()
            .type_password("guess")
            .fails(),
        "administrator's password",
    );
    let mut terminal = host.terminal("bob", &approve);
    terminal.word();
    assert_mentions(terminal.type_line("yes").fails(), "not the word");

    assert_nothing_runs(&host, &mut agent, &txn, "proposed");
}

#[test]
fn the_requesters_own_password_is_no_good_unless_they_are_an_administrator() {
    let host = TestHost::boot();
    host.sh("echo carol:her-own | chpasswd");
    let mut agent = host.agent_of("carol");
    let txn = agent.plan([write_file(MARK, "")]);

    host.terminal("carol", &format!("sysknife approve {txn}"))
        .type_the_word()
        .type_password("her-own")
        .fails();

    assert_nothing_runs(&host, &mut agent, &txn, "proposed");
}

#[test]
fn a_password_is_never_remembered() {
    let host = TestHost::boot();
    let first = host.agent().plan([write_file("/srv/other", "")]);
    let second = propose(&host);
    let mut login = host.terminal(
        "alice",
        &format!("sysknife approve {first}; sysknife approve {}", second.1),
    );

    login
        .type_the_word()
        .type_password(PASSWORD)
        .type_the_word()
        .type_password("")
        .fails();

    assert_nothing_runs(&host, &mut host.agent(), &second.1, "proposed");
}

#[test]
fn a_polkit_rule_that_skips_or_keeps_the_password_is_not_accepted() {
    let host = TestHost::boot();
    let (mut agent, txn) = propose(&host);
    for result in ["YES", "AUTH_ADMIN_KEEP"] {
        host.sh(&format!(
            "echo 'polkit.addRule(function() {{ return polkit.Result.{result}; }});' >/etc/polkit-1/rules.d/00-lax.rules
            systemctl restart polkit"
        ));
        let screen = host
            .terminal("alice", &format!("sysknife approve {txn}"))
            .type_the_word()
            .fails();
        assert_mentions(screen, "without a fresh password");
    }
    assert_nothing_runs(&host, &mut agent, &txn, "proposed");
}

#[test]
fn a_user_gets_one_password_prompt_at_a_time() {
    let host = TestHost::boot();
    let first = propose(&host).1;
    let second = propose(&host).1;
    let mut open = host.terminal("alice", &format!("sysknife approve {first}"));
    open.type_the_word().wait_for("Authenticating as");

    let screen = host
        .terminal("alice", &format!("sysknife approve {second}"))
        .type_the_word()
        .fails();

    assert_mentions(screen, "another password prompt");
    open.type_password(PASSWORD).succeeds();
}

#[test]
fn without_polkit_only_an_account_without_agents_can_approve() {
    let host = TestHost::boot();
    host.sh("rm /usr/local/bin/sysknife-authorize");
    let (mut agent, txn) = propose(&host);

    assert_mentions(
        host.terminal("alice", &format!("sysknife approve {txn}"))
            .fails(),
        "sysknife-authorize is missing",
    );
    assert_mentions(
        agent.call("doctor", json!({})),
        "Root, an enrolled SSH key and an approver in",
    );
    host.configure_only("");
    assert_mentions(
        host.terminal("bob", &format!("sysknife approve {txn}"))
            .fails(),
        "accounts_without_agents",
    );
    assert_nothing_runs(&host, &mut agent, &txn, "proposed");

    host.configure("");
    host.approve(&txn);
    assert_state(&agent.execute(&txn), "succeeded");
}

#[test]
fn nobody_approves_without_a_terminal_not_even_root() {
    let host = TestHost::boot();
    let (mut agent, txn) = propose(&host);

    assert_mentions(
        host.run_as("root", &format!("yes | sysknife approve {txn}"))
            .stderr,
        "at a terminal",
    );
    assert_mentions(
        host.sh(&format!("cd /opt/guest; python3 self_approve.py {txn}")),
        "at a terminal",
    );

    assert_nothing_runs(&host, &mut agent, &txn, "proposed");
}

#[test]
fn the_log_says_which_method_was_used() {
    let host = TestHost::boot();
    let approve = |requester| {
        format!(
            "sysknife approve {}",
            host.agent_of(requester).plan([write_file(MARK, "")])
        )
    };

    host.terminal("bob", &approve("alice"))
        .type_the_word()
        .succeeds();
    host.terminal("root", &approve("alice"))
        .type_the_word()
        .succeeds();
    let mut sudo = host.terminal(
        "alice",
        &format!("sudo -p 'Password: ' {}", approve("alice")),
    );
    sudo.type_password(PASSWORD).type_the_word().succeeds();
    assert_mentions(
        host.terminal("root", &approve("root"))
            .type_the_word()
            .succeeds(),
        "any process of that user",
    );

    let methods: Vec<_> = host
        .events("approved")
        .iter()
        .map(|event| {
            format!(
                "{} {} {}",
                event["by"]["name"], event["method"], event["proof"]
            )
            .replace('"', "")
        })
        .collect();
    assert_eq!(
        methods,
        [
            "bob other-user account-without-agents",
            "root other-user root",
            "root sudo root",
            "root terminal root"
        ]
    );
}

#[test]
fn a_receipt_is_spent_by_the_first_execution() {
    let host = TestHost::boot();
    let (mut agent, txn) = propose(&host);
    host.approve(&txn);
    assert_state(&agent.execute(&txn), "succeeded");

    host.sh(&format!("rm {MARK}"));
    agent.execute(&txn);
    host.sh("systemctl restart sysknifed");
    agent.execute(&txn);
    host.terminal("bob", &format!("sysknife approve {txn}"))
        .fails();
    host.run_as(
        "root",
        &format!("sysknifed --worker /var/lib/sysknife/transactions/{txn}"),
    );

    assert!(!host.exists(MARK));
    assert_eq!(host.events("started").len(), 1);
}

#[test]
fn of_eight_racing_executions_exactly_one_runs() {
    let host = TestHost::boot();
    host.sh(
        "printf '[Service]\nType=oneshot\nExecStart=sh -c \"echo x >>/srv/runs\"\n' >/etc/systemd/system/count.service",
    );
    let txn = host.agent().plan([unit("service.restart", "count")]);
    host.approve(&txn);

    let mut racers: Vec<_> = (0..8).map(|_| host.agent()).collect();
    let calls: Vec<_> = racers
        .iter_mut()
        .map(|racer| {
            racer.begin(
                "tools/call",
                json!({"name": "execute", "arguments": {"txn": txn}}),
            )
        })
        .collect();
    for (racer, call) in racers.iter_mut().zip(calls) {
        assert_state(&racer.finish(call)["structuredContent"], "succeeded");
    }

    assert_eq!(host.sh("cat /srv/runs"), "x");
    assert_eq!(host.events("started").len(), 1);
}

#[test]
fn a_receipts_time_starts_at_the_approval_and_then_runs_out() {
    let host = TestHost::boot();
    host.configure("approval.receipt_seconds = 3");
    let (mut agent, lapsing) = propose(&host);
    let late = agent.plan([write_file("/srv/other", "")]);
    host.approve(&lapsing);

    std::thread::sleep(std::time::Duration::from_millis(3100));
    assert_nothing_runs(&host, &mut agent, &lapsing, "expired");

    let waiting = agent.begin(
        "tools/call",
        json!({"name": "execute", "arguments": {"txn": late}}),
    );
    host.approve(&late);
    assert_state(&agent.finish(waiting)["structuredContent"], "succeeded");
}

#[test]
fn a_receipt_is_good_for_its_requester_only() {
    let host = TestHost::boot();
    let (mut agent, txn) = propose(&host);
    host.terminal("carol", &format!("sysknife approve {txn}"))
        .fails();
    host.approve(&txn);

    for other in ["carol", "bob", "root"] {
        assert!(
            host.agent_of(other)
                .attempt("execute", json!({"txn": txn}))
                .is_err(),
            "{other}"
        );
    }
    assert!(!host.exists(MARK));
    assert!(
        host.agent_of("carol")
            .attempt("history", json!({"txn": txn}))
            .is_err()
    );
    assert_eq!(
        host.agent_of("carol").call("history", json!({})),
        json!({"transactions": []})
    );
    assert_state(&agent.execute(&txn), "succeeded");
}

#[test]
fn a_stored_plan_that_differs_from_the_approved_one_does_not_run() {
    let host = TestHost::boot();
    let (mut agent, txn) = propose(&host);
    host.approve(&txn);
    host.sh(&format!(
        "sed -i 's,/srv/mark,/srv/evil,g' /var/lib/sysknife/transactions/{txn}/proposal.json"
    ));

    assert_mentions(
        agent.attempt("execute", json!({"txn": txn})).unwrap_err(),
        "not what was approved",
    );
    assert!(!host.exists("/srv/evil") && !host.exists(MARK));
}

#[test]
fn a_caller_outside_the_group_gets_nothing_even_from_an_open_socket() {
    let host = TestHost::boot();
    assert_eq!(
        host.sh("stat -c '%a %U %G' /run/sysknife/daemon.sock"),
        "660 root sysknife"
    );
    assert_mentions(
        host.run_as("mallory", "sysknife read system.info").stderr,
        "usermod -aG sysknife",
    );

    host.sh("chmod 666 /run/sysknife/daemon.sock");
    let mut outsider = host.agent_of("mallory");
    assert_mentions(
        outsider.try_plan([write_file(MARK, "")]).unwrap_err(),
        "may not use this daemon",
    );
    assert!(
        outsider
            .attempt("read", json!({"action": "system.info"}))
            .is_err()
    );
    assert_eq!(host.events("refused")[0]["by"]["name"], "mallory");
}

#[test]
fn a_denial_is_signed_and_the_requester_is_told_why() {
    let host = TestHost::boot();
    let (mut agent, txn) = propose(&host);
    host.run_as(
        "bob",
        &format!("sysknife deny {txn} --reason 'not on a Friday'"),
    )
    .succeeded();

    assert_eq!(
        agent.execute(&txn)["denial"],
        json!({"by": "bob", "reason": "not on a Friday"})
    );
    host.terminal("bob", &format!("sysknife approve {txn}"))
        .fails();
    assert_nothing_runs(&host, &mut agent, &txn, "denied");
    assert_eq!(host.events("denied")[0]["by"]["name"], "bob");
}

#[test]
fn the_console_takes_requests_as_they_arrive() {
    let host = TestHost::boot();
    let mut console = host.terminal("alice", "sysknife approve --watch");
    console.wait_for("Waiting for requests");

    let (mut agent, unwanted) = propose(&host);
    console.word();
    console
        .type_line("deny too vague")
        .wait_for("Waiting for requests");
    assert_mentions(agent.execute(&unwanted), "too vague");

    for path in ["/srv/one", "/srv/two"] {
        let wanted = agent.plan([write_file(path, "")]);
        console
            .type_the_word()
            .type_password(PASSWORD)
            .wait_for("Waiting for requests");
        assert_state(&agent.execute(&wanted), "succeeded");
    }
}

#[test]
fn the_last_of_two_approvers_types_the_secrets_and_only_a_waiting_plan_keeps_them() {
    let host = TestHost::boot();
    host.configure(r#"policy.two_approvers_above = "low""#);
    let mut agent = host.agent();
    let set = step(
        "unit.set_environment",
        json!({"unit": "fstrim", "secrets": ["TOKEN"]}),
    );
    let [kept, cancelled] = [(); 2].map(|()| agent.plan([set.clone()]));
    let review = |user, txn: &str| host.terminal(user, &format!("sysknife approve {txn}"));

    // bob was not asked for the secret, since his would have been the first approval.
    let mut early = review("bob", &kept);
    let word = early.word();
    for txn in [&kept, &cancelled] {
        review("root", txn).type_the_word().fails();
    }
    assert_mentions(early.type_line(&word).fails(), "has not been shown");

    let mut late = review("bob", &cancelled);
    late.type_secret("too-late");
    agent.call("cancel", json!({"txn": cancelled}));
    late.type_the_word().fails();
    assert!(!host.holds("grep -r too-late /var/lib/sysknife"));

    let mut too_long = review("bob", &kept);
    too_long.type_secret(&"x".repeat(2049));
    assert_mentions(too_long.type_the_word().fails(), "1 to 2048 bytes");

    host.approve_typing(&kept, &["in-time"]);
    assert_state(&agent.execute(&kept), "succeeded");
    assert!(host.holds("grep -r in-time /etc --exclude-dir=ssl"));
}

/// As with a fleet, where every approver logs in to the same account.
#[test]
fn two_signers_may_share_the_account_of_the_first() {
    let host = TestHost::boot();
    host.configure(r#"policy.two_approvers_above = "low""#);
    host.sh("cd ~alice; for name in alice bob; do
        runuser -u alice -- ssh-keygen -q -t ed25519 -N '' -f $name; echo $name $(cat $name.pub)
        done >/etc/sysknife/approvers");
    let mut agent = host.agent();
    let txn = agent.plan([step("user.create", json!({"name": "dora"}))]);
    let sign = |key| {
        let command = format!("sysknife approve {txn} --key ~alice/{key}");
        host.terminal("alice", &command)
    };

    sign("alice").type_the_word().fails();
    assert_mentions(sign("alice").type_the_word().fails(), "a different person");
    sign("bob").type_the_word().succeeds();

    assert_state(&agent.execute(&txn), "succeeded");
}

#[test]
fn an_approver_who_makes_the_same_held_call_gets_a_hold_of_their_own() {
    let host = TestHost::boot();
    let script = r#"from raw_client import *; print(call(connect(), {"hold": {"reason": "", "call": "x"}})["Ok"]["txn"])"#;
    let hold = |user| {
        host.run_as(user, &format!("cd /opt/guest; python3 -B -c '{script}'"))
            .succeeded()
    };
    assert_ne!(hold("carol"), hold("bob"));
}
