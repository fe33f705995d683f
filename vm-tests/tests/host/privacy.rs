//! No password reaches the permanent log, the system journal or the dashboard.

use crate::prelude::*;

const VALUE: &str = "tulip-7731";

/// Everything that keeps or shows what was asked for, but for the previews.
fn records(host: &TestHost) -> String {
    let request = r#"from raw_client import *
for one in call(connect(), {"history": {"limit": 99}})["Ok"]["transactions"]:
    print(one, call(connect(), {"show_masked": {"txn": one["txn"]}}))"#;
    let dashboard = host
        .run_as(
            "alice",
            &format!("cd /opt/guest; python3 -B -c '{request}'"),
        )
        .succeeded();
    [
        host.log(),
        host.sh("journalctl --sync; journalctl --all --output=cat"),
        dashboard,
    ]
    .concat()
}

#[test]
fn values_are_shown_to_the_approver_and_to_no_record() {
    let host = TestHost::boot();
    let steps = [
        step(
            "file.set_line",
            json!({"path": "/srv/a", "key": "word", "value": VALUE}),
        ),
        step(
            "file.set_line",
            json!({"path": "/srv/b", "line": format!("word {VALUE}")}),
        ),
        step(
            "unit.create",
            json!({"name": "app", "command": ["/bin/echo", format!("-p{VALUE}")]}),
        ),
        step(
            "timer.create",
            json!({"name": "job", "schedule": "daily", "command": ["/bin/echo", format!("a ${VALUE}")]}),
        ),
        step(
            "unit.override",
            json!({"unit": "app", "settings": [format!("Environment=A={VALUE}")]}),
        ),
        step(
            "sudo.grant",
            json!({"user": "carol", "commands": [format!("/usr/bin/id {VALUE}")]}),
        ),
        step(
            "unit.set_environment",
            json!({"unit": "app", "variables": [format!("B={VALUE}")]}),
        ),
    ];
    let mut agent = host.agent();
    let proposal = agent.call(
        "plan",
        json!({"reason": format!("The word is {VALUE}."), "steps": steps}),
    );
    let txn = proposal["txn"].as_str().unwrap();

    // Her own approval goes through polkit, which writes to the system journal.
    let screen = host
        .terminal("alice", &format!("sysknife approve {txn}"))
        .type_password(PASSWORD)
        .type_the_word()
        .succeeds();
    let done = agent.execute(txn);
    assert_state(&done, "succeeded");
    host.undo(&done);

    assert_mentions(&screen, &format!("The word is {VALUE}."));
    assert_mentions(&screen, &format!("variables=B={VALUE}"));
    let records = records(&host);
    assert_mentions(&records, "file.set_line path=/srv/a key=word value=***");
    assert_mentions(&records, "salted-sha256:");
    assert_omits(records, VALUE);
}

#[test]
fn a_request_that_is_refused_or_fails_leaves_no_value_behind_either() {
    let host = TestHost::boot();
    let mut agent = host.agent();
    let url = format!("http://localhost:9/hook/{VALUE}?key={VALUE}");
    let raw = |request: Value| {
        host.run_as(
            "alice",
            &format!("cd /opt/guest; python3 -B -c 'from raw_client import *; print(call(connect(), {request}))'"),
        )
        .succeeded()
    };

    for refused in [
        step(
            "unit.set_environment",
            json!({"unit": "ssh", "variables": [format!("not a name={VALUE}")]}),
        ),
        step(
            "unit.set_environment",
            json!({"unit": "ssh", "variables": format!("A={VALUE}")}),
        ),
        step(
            "unit.set_environment",
            json!({"unit": "absent", "variables": [format!("A={VALUE}")]}),
        ),
        step(
            "file.set_line",
            json!({"path": "/srv/a", "key": format!("a={VALUE}"), "value": "1"}),
        ),
        step(
            "check.http",
            json!({"url": format!("https://bob:{VALUE}@localhost/")}),
        ),
        step(
            "repository.add",
            json!({"name": "a", "url": format!("https://bob:{VALUE}@localhost/"), "key": ""}),
        ),
    ] {
        assert_mentions(
            raw(json!({"plan": {"reason": "", "steps": [refused]}})),
            "Err",
        );
    }
    agent.read("check.http", json!({"url": url, "contains": VALUE}));
    let failed = host.carry_out([step(
        "check.http",
        json!({"url": url, "timeout_seconds": 1}),
    )]);

    assert_state(&failed, "failed");
    assert_eq!(host.events("refused").len(), 6);
    assert_omits(records(&host), VALUE);
}

#[test]
fn a_new_file_with_a_secret_is_private_unless_told_otherwise() {
    let host = TestHost::boot();
    host.sh("touch /srv/old");
    let secret = format!("DB_PASSWORD={VALUE}\n");

    host.job([
        write_file("/srv/plain", "PasswordAuthentication no\n"),
        write_file("/srv/old", &secret),
        step(
            "file.write",
            json!({"path": "/srv/shared", "content": secret, "mode": "0640"}),
        ),
        write_file("/srv/new", &secret),
        step(
            "file.set_line",
            json!({"path": "/srv/line", "key": "api_token", "value": VALUE}),
        ),
    ]);

    assert_eq!(
        host.sh("cd /srv; stat -c %a plain old shared new line | xargs"),
        "644 644 640 600 600"
    );
    assert_omits(records(&host), VALUE);
}

#[test]
fn a_failing_service_does_not_show_the_requester_its_environment() {
    let host = TestHost::boot();
    host.sh(&format!(
        "(umask 077; echo WORD={VALUE} >/etc/app.env)
        printf '[Service]\nType=oneshot\nEnvironmentFile=/etc/app.env\nExecStart=sh -c \"echo no luck with $WORD; exit 1\"\n' \
            >/etc/systemd/system/app.service"
    ));

    let failed = host.carry_out([unit("service.start", "app")]);

    assert_mentions(&failed["detail"], "no luck with ***");
}
