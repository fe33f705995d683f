//! The administrator's policy.

use crate::prelude::*;

#[test]
fn a_group_can_use_only_the_actions_that_the_policy_gives_it() {
    let host = TestHost::boot();
    host.sh("groupadd juniors; usermod -aG juniors carol");
    let mut junior = host.agent_of("carol");
    let earlier = junior.plan([write_file("/srv/mark", "")]);
    host.approve(&earlier);
    let done = junior.plan([write_file("/srv/done", "")]);
    host.approve(&done);
    junior.execute(&done);

    host.configure(
        r#"policy.rules = [{group = "juniors", allow = ["service.*"], deny = ["service.stop"]}]"#,
    );

    junior.read("service.status", json!({"unit": "ssh"}));
    junior.plan([unit("service.restart", "ssh")]);
    assert_mentions(
        junior
            .attempt("read", json!({"action": "system.info"}))
            .unwrap_err(),
        "group juniors",
    );
    assert_eq!(
        junior
            .try_plan([unit("service.restart", "ssh"), unit("service.stop", "ssh")])
            .unwrap_err()["code"],
        "forbidden"
    );
    assert_mentions(
        junior.attempt("undo", json!({"txn": done})).unwrap_err(),
        "use file.write",
    );
    assert_state(&junior.execute(&earlier), "stale");
    host.job([write_file("/srv/mark", "")]);
}

#[test]
fn a_group_that_is_renamed_deleted_or_made_anew_lifts_no_rule() {
    let host = TestHost::boot();
    host.sh("groupadd -g 4000 juniors; usermod -aG juniors carol");
    host.configure(
        r#"policy.rules = [{group = "juniors", allow = ["service.*"], deny = ["service.stop"]}]"#,
    );

    for change in [
        "groupmod -n interns juniors",
        "groupadd -g 4001 juniors",
        "groupdel interns; groupdel juniors",
    ] {
        host.sh(change);
        let mut junior = host.agent_of("carol");
        for forbidden in [unit("service.stop", "ssh"), write_file("/srv/mark", "")] {
            assert_mentions(
                junior.try_plan([forbidden]).unwrap_err(),
                "the rule binds everyone",
            );
        }
        junior.read("service.status", json!({"unit": "ssh"}));
    }

    host.sh("groupadd -g 4000 -U carol juniors");
    host.job([write_file("/srv/mark", "")]);
}

#[test]
fn no_plan_or_undo_changes_a_group_that_the_policy_names() {
    let host = TestHost::boot();
    host.sh("groupadd juniors; useradd -G juniors dave");
    let joined = host.job([step(
        "user.join_group",
        json!({"name": "carol", "group": "juniors"}),
    )]);
    host.configure(r#"policy.rules = [{group = "juniors", deny = ["service.stop"]}]"#);
    let mut agent = host.agent();

    for change in [
        step(
            "user.leave_group",
            json!({"name": "carol", "group": "juniors"}),
        ),
        step(
            "user.join_group",
            json!({"name": "alice", "group": "juniors"}),
        ),
        step("group.delete", json!({"name": "juniors"})),
        step("user.delete", json!({"name": "dave"})),
    ] {
        assert_eq!(agent.try_plan([change]).unwrap_err()["code"], "protected");
    }
    assert_eq!(
        agent
            .attempt("undo", json!({"txn": joined["txn"]}))
            .unwrap_err()["code"],
        "protected"
    );
}

#[test]
fn above_the_chosen_risk_two_different_people_must_approve() {
    let host = TestHost::boot();
    host.configure(r#"policy.two_approvers_above = "medium""#);
    host.job([write_file("/srv/harmless", "")]);
    let mut agent = host.agent();
    let txn = agent.plan([write_file("/etc/cron.d/job", "")]);
    let approve = format!("sysknife approve {txn}");

    let screen = host
        .terminal("alice", &approve)
        .type_the_word()
        .type_password(PASSWORD)
        .fails();
    assert_mentions(screen, "waiting for a second person");
    assert_mentions(
        host.terminal("alice", &approve).fails(),
        "a different person",
    );
    let as_root = host
        .terminal("alice", &format!("sudo -p 'Password: ' {approve}"))
        .type_password(PASSWORD)
        .fails();
    assert_mentions(as_root, "a different person");
    host.sh("systemctl restart sysknifed");
    assert_state(&agent.execute(&txn), "proposed");

    host.approve(&txn);
    assert_state(&agent.execute(&txn), "succeeded");
    assert_eq!(host.events("endorsed")[0]["by"]["name"], "alice");
    host.assert_log_verifies();
}

#[test]
fn copies_for_undo_are_kept_within_a_size_and_an_age() {
    let host = TestHost::boot();
    host.configure("undo.keep_mib = 3");
    host.sh("head -c 700K /dev/urandom >/srv/a; cp /srv/a /srv/b");
    let [older, newer] = ["/srv/a", "/srv/b"]
        .map(|path| host.job([step("file.delete", json!({"path": path}))])["txn"].take());
    let mut agent = host.agent();
    let mut is_gone = |txn: &Value| {
        agent.show(txn.as_str().unwrap())["preview"] == "The preview is no longer kept."
    };

    eventually("the older copy is gone", || is_gone(&older));
    assert!(!is_gone(&newer));
    host.configure("undo.keep_days = 0");
    eventually("the newer copy is gone", || is_gone(&newer));

    assert_mentions(
        agent.attempt("undo", json!({"txn": older})).unwrap_err(),
        "have been deleted",
    );
    assert_eq!(
        agent.call("history", json!({}))["transactions"][1]["txn"],
        older
    );
    assert!(
        host.sh("du -sk /var/lib/sysknife/transactions | cut -f1")
            .parse::<u32>()
            .unwrap()
            < 100
    );
}
