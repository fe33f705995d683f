//! The approval screen of a plan with sealed steps or secrets, and what the history tells of such a plan.

use crate::prelude::*;

fn host_with_a_private_file() -> TestHost {
    let host = TestHost::boot();
    host.sh("umask 077; echo root-only >/srv/private");
    host
}

/// The rating on the last screen's line for that step.
#[track_caller]
fn rating(screen: &str, number: usize) -> &str {
    let start = format!("{number:>3}. ");
    let line = screen
        .lines()
        .rev()
        .find_map(|line| line.strip_prefix(&start));
    line.expect(screen).split(' ').next().unwrap()
}

#[test]
fn a_step_after_a_sealed_one_has_its_own_rating_for_the_approver_alone() {
    let host = host_with_a_private_file();
    let mut agent = host.agent();
    let steps = [
        write_file("/srv/private", "new\n"),
        write_file("/srv/harmless", ""),
        step(
            "sysctl.set",
            json!({"key": "net.ipv4.ip_default_ttl", "value": "77"}),
        ),
    ];
    let proposal = agent.try_plan(steps.clone()).unwrap();
    let txn = proposal["txn"].as_str().unwrap();
    assert_eq!(proposal["risk"], "high");
    assert_eq!(proposal["risk_is_assumed"], true);
    assert_omits(&proposal["preview"], " risk]");

    let mut terminal = host.terminal("alice", &format!("sysknife approve {txn}"));
    terminal.wait_for("press Enter: ");
    let before = terminal.screen();
    assert_eq!(
        [1, 2, 3].map(|number| rating(&before, number)),
        ["sealed"; 3]
    );
    assert_omits(before, "lock you out");
    // A program that knows nothing of that prompt gets the next one all the same.
    let after = terminal.type_password(PASSWORD).type_the_word().succeeds();
    assert_eq!(rating(&after, 2), "low");
    assert_mentions(&after, "path=/srv/harmless  [low risk]");
    assert_mentions(&after, "can lock you out]");

    // The policy cannot go by a rating that the requester could then read off the log.
    host.configure(r#"policy.two_approvers_above = "medium""#);
    let mild = host.agent().plan(steps[..2].to_vec());
    let mut terminal = host.terminal("bob", &format!("sysknife approve {mild}"));
    let screen = terminal.type_the_word().fails();
    assert_omits(&screen, "high");
    assert_mentions(&screen, "waiting for a second person");
}

#[test]
fn a_plan_can_be_denied_before_any_password_signature_or_secret() {
    let host = host_with_a_private_file();
    let mut agent = host.agent();

    for options in ["", "--key /nonexistent"] {
        let txn = agent.plan([write_file("/srv/private", "new\n")]);
        let command = format!("TERM=xterm sysknife approve {txn} {options}");
        let mut terminal = host.terminal("alice", &command);
        terminal.identify_as_an_emulator().wait_for("press Enter: ");
        // A person may take longer than a program is given.
        std::thread::sleep(std::time::Duration::from_secs(3));
        let screen = terminal.type_line("deny not that file").fails();
        assert_omits(&screen, "Password");
        assert_omits(&screen, "root-only");
        assert_eq!(agent.execute(&txn)["denial"]["reason"], "not that file");
    }

    let txn = agent.plan([step("user.set_password", json!({"name": "carol"}))]);
    let mut terminal = host.terminal("bob", &format!("sysknife approve {txn}"));
    terminal.wait_for("Enter «");
    terminal.wait_for(": ");
    terminal.type_line("deny thy father").fails();
    assert_state(&agent.execute(&txn), "denied");
    assert_omits(host.log(), "thy father");

    // The console also lets go of a request whose password prompt is open.
    let mut console = host.terminal("alice", "sysknife approve --watch");
    let cancelled = agent.plan([write_file("/srv/one", "")]);
    console.type_the_word().wait_for("Password: ");
    agent.call("cancel", json!({"txn": cancelled}));
    console.wait_for("is cancelled now");
    let wanted = agent.plan([write_file("/srv/two", "")]);
    console.type_the_word().type_password(PASSWORD);
    console.wait_for(&format!("{wanted} approved"));
}

#[test]
fn history_finds_units_and_accounts_and_a_sealed_path_only_once_it_has_run() {
    let host = TestHost::boot();
    host.sh("install -d -m 700 /srv/closed; ln -s /srv/target /srv/closed/link; mkdir /srv/target");
    let mut agent = host.agent();
    let count = |filter: Value| {
        let answer = host.agent_of("bob").call("history", filter);
        answer["transactions"].as_array().unwrap().len()
    };

    let sealed = agent.plan([write_file("/srv/closed/link/file", "x")]);
    assert_eq!(count(json!({"path": "/srv/closed"})), 1);
    assert_eq!(count(json!({"path": "/srv/target"})), 0);
    host.approve(&sealed);
    assert_state(&agent.execute(&sealed), "succeeded");
    assert_eq!(count(json!({"path": "/srv/target"})), 1);

    agent.plan([unit("service.restart", "fstrim")]);
    host.agent_of("carol")
        .plan([step("user.create", json!({"name": "dave"}))]);
    assert_eq!(count(json!({"unit": "fstrim.service"})), 1);
    assert_eq!(count(json!({"unit": "fstrim", "user": "carol"})), 0);
    for (user, expected) in [("alice", 2), ("carol", 1), ("dave", 1), ("bob", 0)] {
        assert_eq!(count(json!({"user": user})), expected, "{user}");
    }
}

#[test]
fn the_guard_scores_a_command_and_its_undo_and_then_the_undo_alone() {
    let host = TestHost::boot();
    host.sh("printf '#!/bin/sh\\n' >/usr/local/bin/git; chmod +x /usr/local/bin/git");
    let mut agent = host.agent();
    let args =
        json!({"command": ["/usr/bin/id"], "undo": ["/usr/local/bin/git", "reset", "--hard"]});
    let txn = agent.plan([step("program.run", args)]);

    let screen = host.approve(&txn);

    let (_, last) = screen.rsplit_once("──").unwrap();
    assert_mentions(last, "[runs code]\n            guard: green, score 0");
    assert_mentions(last, "guard, on its undo: red, score 85: throws away");
    let done = agent.execute(&txn);
    assert_mentions(host.undo(&done), "guard: red, score 85");
}
