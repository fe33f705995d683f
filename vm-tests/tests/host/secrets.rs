//! Neither reading nor planning shows an agent what its user may not see.

use crate::prelude::*;

const SECRET: &str = "hunter2";

fn host_with_a_secret() -> TestHost {
    let host = TestHost::boot();
    host.sh(&format!(
        "echo password={SECRET} >/srv/secret; chmod 600 /srv/secret
        mkdir -m 700 /srv/private; echo {SECRET} >/srv/private/{SECRET}; echo {SECRET} >/srv/private/open"
    ));
    host
}

#[test]
fn a_read_has_only_the_callers_rights() {
    let host = host_with_a_secret();
    host.sh(&format!(
        "logger {SECRET}; journalctl --sync; install -m 640 -g sudo /etc/hostname /srv/for-admins"
    ));
    host.run_as("alice", "ln -s /srv/secret /tmp/link")
        .succeeded();
    let mut agent = host.agent();
    assert_eq!(
        agent.read("file.read", json!({"path": "/srv/for-admins"}))["content"],
        "testhost\n"
    );
    let daemon = host.sh("systemctl show -P MainPID sysknifed");

    for path in [
        "/srv/secret",
        "/srv/private/open",
        "/tmp/link",
        "/proc/1/root/srv/secret",
        "/proc/1/environ",
        "/proc/self/environ",
        "/proc/thread-self/maps",
        &format!("/proc/{daemon}/maps"),
        "/var/lib/sysknife/audit.key",
    ] {
        assert!(
            agent
                .attempt("read", step("file.read", json!({"path": path})))
                .is_err(),
            "{path}"
        );
    }
    for path in ["/srv/private", "/proc/self/fd"] {
        assert!(
            agent
                .attempt("read", step("file.list", json!({"path": path})))
                .is_err(),
            "{path}"
        );
    }
    let journal = agent.read("journal.search", json!({"limit": 1000}));
    assert_omits(&journal, SECRET);
    assert_mentions(&journal["note"], "systemd-journal");
    assert!(
        host.agent_of("root")
            .attempt(
                "read",
                step("file.read", json!({"path": "/var/lib/sysknife/audit.key"}))
            )
            .is_err()
    );
}

#[test]
fn no_answer_before_approval_depends_on_a_file_that_the_requester_cannot_read() {
    let host = host_with_a_secret();
    let mut agent = host.agent();
    let replace = |old| {
        step(
            "file.replace",
            json!({"path": "/srv/secret", "old": old, "new": "x"}),
        )
    };
    let delete = |path| step("file.delete", json!({"path": path}));
    let mut answer = |steps: Vec<Value>| {
        let txn = agent.plan(steps);
        let all = json!([
            agent.poke(&txn),
            agent.show(&txn),
            host.run_as("alice", &format!("sysknife show {txn}")).stdout
        ]);
        assert_omits(&all, SECRET);
        let shown = &all[1];
        // The requester can read their own rows too.
        let row = host.events("proposed").pop().unwrap();
        [
            &shown["risk"],
            &shown["message"],
            &shown["preview"],
            &row["paths"],
            &row["summary"],
        ]
        .map(|value| value.to_string().replace("/open", "/none"))
    };

    // A right guess and a wrong one look the same.
    let guess = |password| vec![write_file("/srv/secret", &format!("password={password}\n"))];
    assert_eq!(answer(guess(SECRET)), answer(guess("letmein")));
    assert_eq!(
        answer(vec![replace("hunt")]),
        answer(vec![replace("absent")])
    );
    assert_eq!(
        answer(vec![delete("/srv/private/open")]),
        answer(vec![delete("/srv/private/none")])
    );
    // Nor can a later step read what an earlier one would make readable.
    let open_up = step(
        "file.write",
        json!({"path": "/srv/secret", "content": "", "mode": "0644"}),
    );
    answer(vec![replace("password"), open_up, delete("/srv/secret")]);
    answer(vec![delete("/srv/private")]);
    // Anyone can watch the disk's free space, so a right guess must take no more of it than a wrong one.
    let [right, wrong] = ["hunt", "hint"].map(|old| {
        let txn = agent.plan([step(
            "file.replace",
            json!({"path": "/srv/secret", "old": old, "new": "x".repeat(9999)}),
        )]);
        let stored = host.sh(&format!(
            "wc -c </var/lib/sysknife/transactions/{txn}/proposal.json"
        ));
        (txn, stored.parse::<u64>().unwrap())
    });
    assert!(right.1.abs_diff(wrong.1) < 10, "{right:?} {wrong:?}");
    assert_omits(host.log(), SECRET);
    assert_mentions(
        host.sh(&format!("sysknife show {}", right.0)),
        &format!("-password={SECRET}"),
    );
    assert_mentions(host.approve(&wrong.0), "This step will fail");
    assert_state(&agent.execute(&wrong.0), "failed");
    assert_eq!(host.events("started")[0]["paths"], json!(["/srv/secret"]));
}

#[test]
fn the_diff_of_a_root_only_file_is_shown_only_after_the_password() {
    let host = host_with_a_secret();
    let mut agent = host.agent();
    let txn = agent.plan([write_file("/srv/secret", "password=new\n")]);
    let approve = format!("sysknife approve {txn}");

    assert_omits(
        host.terminal(
            "alice",
            &format!("cd /opt/guest; python3 self_approve.py {txn}"),
        )
        .succeeds(),
        SECRET,
    );
    assert_omits(
        host.terminal("alice", &approve)
            .type_password("guess")
            .fails(),
        SECRET,
    );
    assert_state(&agent.poke(&txn), "proposed");

    let screen = host
        .terminal("alice", &approve)
        .type_password(PASSWORD)
        .type_the_word()
        .succeeds();
    assert_mentions(screen, &format!("-password={SECRET}"));
    let done = agent.execute(&txn);
    assert_state(&done, "succeeded");

    // The way back holds the old content, and is sealed in turn.
    assert_omits(agent.call("undo", json!({"txn": txn})), SECRET);
    assert_mentions(host.undo(&done), &format!("+password={SECRET}"));
    assert_eq!(
        host.sh("stat -c %a /srv/secret; cat /srv/secret"),
        format!("600\npassword={SECRET}")
    );
}

#[test]
fn undoing_the_deletion_of_a_root_only_file_does_not_show_it() {
    let host = host_with_a_secret();
    let done = host.carry_out([step("file.delete", json!({"path": "/srv/secret"}))]);

    assert_omits(
        host.agent().call("undo", json!({"txn": done["txn"]})),
        SECRET,
    );
}

#[test]
fn a_sealed_step_that_cannot_work_is_shown_as_such_to_the_approver_and_runs_nothing() {
    let host = host_with_a_secret();
    let mut agent = host.agent();
    let txn = agent.plan([
        write_file("/srv/mark", ""),
        step(
            "file.replace",
            json!({"path": "/srv/secret", "old": "absent", "new": "x"}),
        ),
    ]);

    assert_mentions(host.approve(&txn), "This step will fail");
    assert_state(&agent.execute(&txn), "failed");
    assert!(!host.exists("/srv/mark"));
}

#[test]
fn a_root_only_file_can_be_read_as_a_step_that_says_so() {
    let host = host_with_a_secret();
    let mut agent = host.agent();
    let txn = agent.plan([step("file.read", json!({"path": "/srv/secret"}))]);

    assert_mentions(
        host.approve(&txn),
        "The requester receives what is in /srv/secret",
    );
    assert_mentions(&agent.execute(&txn)["result"]["content"], SECRET);
    assert_omits(host.agent_of("bob").show(&txn), SECRET);
    assert_omits(host.log(), SECRET);
}

#[test]
fn an_approved_read_cannot_be_pointed_at_another_file() {
    let host = host_with_a_secret();
    let mut agent = host.agent();
    host.run_as("alice", "install -m 0 /dev/null /tmp/harmless")
        .succeeded();
    let txn = agent.plan([step("file.read", json!({"path": "/tmp/harmless"}))]);
    host.approve(&txn);

    host.run_as("alice", "ln -sf /srv/secret /tmp/harmless")
        .succeeded();

    assert_omits(agent.execute(&txn), SECRET);
}

#[test]
fn a_later_step_gives_nothing_away_about_a_sealed_one() {
    let host = host_with_a_secret();
    host.sh("cp -p /srv/secret /etc/systemd/secret");
    let mut agent = host.agent();
    let mut preview = |guess| {
        let probe = step(
            "file.replace",
            json!({"path": "/etc/systemd/secret", "old": guess, "new": "x"}),
        );
        agent
            .try_plan([
                probe,
                step("file.delete", json!({"path": "/srv/none"})),
                unit("service.start", "none"),
            ])
            .unwrap()["preview"]
            .take()
    };

    assert_eq!(preview("hunt"), preview("absent"));

    // Nor does a refusal to touch sysknife, which a name in a private archive or a hidden link can bring about.
    host.sh(&format!(
        "cd /srv/private; ln -s /etc/sysknife link; mkdir -p in/bin; touch in/bin/sysknife-{SECRET}; tar -C in -cf a.tar bin"
    ));
    for probe in [
        step(
            "archive.extract",
            json!({"archive": "/srv/private/a.tar", "path": "/usr/local/app"}),
        ),
        write_file("/srv/private/link/daemon.toml", ""),
        step("tree.delete", json!({"path": "/srv/private/link/x"})),
    ] {
        let txn = agent.plan([probe]);
        assert_omits(agent.show(&txn), "part of sysknife");
        assert_mentions(host.approve(&txn), "part of sysknife");
        assert_state(&agent.execute(&txn), "failed");
    }
}

#[test]
fn a_file_that_appears_during_the_run_passes_on_neither_its_mode_nor_its_content() {
    let host = TestHost::boot();
    host.sh(&format!("install -d -o alice /srv/drop
        echo 'install -o alice -m 4755 /dev/null /srv/drop/planted; umask 77; echo {SECRET} >/srv/made' >/opt/meanwhile"));
    let done = host.carry_out([
        write_file(
            "/etc/systemd/system/meanwhile.service",
            "[Service]\nType=oneshot\nExecStart=sh /opt/meanwhile\n",
        ),
        unit("service.start", "meanwhile"),
        step(
            "file.write",
            json!({"path": "/srv/drop/planted", "content": "x", "owner": "root"}),
        ),
        step("file.delete", json!({"path": "/srv/made"})),
    ]);

    assert_eq!(host.sh("stat -c '%U %a' /srv/drop/planted"), "root 644");
    assert_omits(
        host.agent().call("undo", json!({"txn": done["txn"]})),
        SECRET,
    );
}

#[test]
fn showing_another_users_plan_uses_the_viewers_rights() {
    let host = host_with_a_secret();
    let txn = host.agent_of("root").plan([
        write_file("/srv/open", "for all\n"),
        write_file("/srv/secret", ""),
    ]);

    let shown = host.agent_of("bob").show(&txn);

    assert_mentions(&shown, "+for all");
    assert_omits(shown, SECRET);
}

#[test]
fn an_enrolled_key_unseals_a_preview_and_no_other_does() {
    let host = host_with_a_secret();
    host.run_as(
        "alice",
        "cd ~alice; for key in own other; do ssh-keygen -q -t ed25519 -N '' -f $key; done",
    )
    .succeeded();
    host.sh("echo alice $(cat ~alice/own.pub) >/etc/sysknife/approvers");
    let txn = host
        .agent()
        .plan([write_file("/srv/secret", "password=new\n")]);
    let sign = |key| {
        host.terminal(
            "alice",
            &format!("sysknife approve {txn} --key ~alice/{key}"),
        )
    };

    assert_omits(sign("other").fails(), SECRET);
    assert_mentions(
        sign("own").type_the_word().succeeds(),
        &format!("-password={SECRET}"),
    );
}
