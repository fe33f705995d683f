//! The root daemon and its confined callers.

use crate::prelude::*;

const UNSHARE: &str = "unshare --map-current-user --pid --fork";
const SECRET: &str = "the plum is ripe";

fn confined_agent(host: &TestHost, user: &str) -> Agent {
    Agent::connect(host.command(user, &format!("exec {UNSHARE} sysknife mcp")))
}

#[test]
fn a_confined_caller_reads_as_nobody_and_a_login_on_the_same_host_as_itself() {
    let host = TestHost::boot();
    host.sh(&format!(
        "chmod 755 /home/alice /root; mkdir /srv/checkout
        for file in /home/alice/notes /root/notes /srv/checkout/notes /etc/for-sudoers /etc/for-root; do
            echo {SECRET} >$file
        done
        head -c 2M /dev/zero >/home/alice/plum.iso
        chown -R alice /home/alice /srv/checkout; ln -s /home/alice/notes /etc/link
        chgrp sudo /etc/for-sudoers; chmod 640 /etc/for-sudoers; chmod 600 /etc/for-root
        systemd-run -q --unit idle --uid alice --setenv 'TOKEN={SECRET}' -p Type=exec sleep 600"
    ));
    let pid = host.sh("systemctl show --value -p MainPID idle");
    let environment = format!("/proc/{pid}/environ");

    for (user, path) in [
        ("alice", "/home/alice/notes"),
        ("alice", "/etc/link"),
        ("alice", "/etc/../home/alice/notes"),
        ("alice", "/srv/checkout/notes"),
        ("alice", "/etc/for-sudoers"),
        ("alice", &environment),
        ("root", "/root/notes"),
        ("root", "/etc/for-root"),
    ] {
        let read = format!("sysknife read file.read path={path}");
        assert_mentions(host.run_as(user, &read).succeeded(), SECRET);
        let refused = host.run_as(user, &format!("{UNSHARE} {read}")).failed();
        assert_mentions(refused, "a confined caller reads as nobody");
    }

    let mut agent = confined_agent(&host, "alice");
    let release = agent.read("file.read", json!({"path": "/etc/os-release"}));
    assert_mentions(release, "Debian");
    let status = agent.read("service.status", json!({"unit": "idle"}));
    assert_mentions(status, "running");
    for (action, args) in [
        ("disk.usage", json!({})),
        ("tree.usage", json!({"path": "/", "limit": 500})),
    ] {
        assert_omits(agent.read(action, args), "plum.iso");
    }
    assert_mentions(host.agent().read("disk.usage", json!({})), "plum.iso");

    host.sh("echo old >/etc/motd");
    let public = agent.try_plan([write_file("/etc/motd", "new\n")]).unwrap();
    assert_mentions(&public["preview"], "-old");
    let copy = step(
        "file.copy",
        json!({"from": "/home/alice/notes", "to": "/etc/notes"}),
    );
    let sealed = agent.try_plan([copy]).unwrap();
    assert_omits(&sealed, SECRET);
    assert_mentions(host.approve(sealed["txn"].as_str().unwrap()), SECRET);
    assert_state(&agent.execute(sealed["txn"].as_str().unwrap()), "succeeded");
    host.assert_log_verifies();
}

#[test]
fn neither_root_nor_an_approver_approves_from_confinement_and_the_real_user_still_owns_their_programs()
 {
    let host = TestHost::boot();
    let txn = host.agent().plan([write_file("/etc/motd", "hello\n")]);
    for user in ["root", "bob", "alice"] {
        let approve = format!("{UNSHARE} sysknife approve {txn}");
        assert_mentions(
            host.terminal(user, &approve).fails(),
            "a confined process cannot approve",
        );
        let denied = host.run_as(user, &format!("{UNSHARE} sysknife deny {txn}"));
        assert_mentions(denied.failed(), "there is no transaction");
    }
    assert_state(&host.agent().show(&txn), "proposed");

    host.sh("install -o alice -m 755 /bin/true /opt/job");
    let unit = step(
        "unit.create",
        json!({"name": "job", "command": ["/opt/job"], "user": "root"}),
    );
    let refusal = confined_agent(&host, "alice").try_plan([unit]).unwrap_err();
    assert_mentions(refusal, "can change");

    let own = step(
        "unit.create",
        json!({"name": "job", "command": ["/opt/job"], "user": "alice"}),
    );
    let mut agent = confined_agent(&host, "alice");
    assert_warns(
        &mut agent,
        own.clone(),
        "The confined requester may be able to change /opt/job",
    );
    assert_omits(host.agent().try_plan([own]).unwrap(), "confined");
}

#[test]
fn a_client_that_setup_has_confined_plans_and_executes_and_is_approved_only_outside() {
    let host = TestHost::boot();
    host.sh(
        r#"printf '#!/bin/sh\nexec sysknife "$@"\n' >/usr/local/bin/codex; chmod +x /usr/local/bin/codex
        install -d -o alice ~alice/project"#,
    );
    host.run_as("alice", "sysknife setup --yes").succeeded();
    let typed = |line: &str| host.terminal("alice", &format!("cd ~/project; bash -ic '{line}'"));

    let outside = typed("command codex doctor").succeeds();
    assert_mentions(&outside, "ok    confinement: a script under");
    assert_omits(&outside, "unconfined");
    let inside = typed("codex doctor").succeeds();
    assert_mentions(&inside, "ok    daemon");
    assert_mentions(&inside, "this is inside `sysknife run`");

    let mut agent = Agent::connect(host.command(
        "alice",
        "export HOME=~alice; cd ~/project; exec sysknife run -- codex mcp",
    ));
    assert_mentions(agent.call("doctor", json!({})), "is inside `sysknife run`");
    let txn = agent.plan([write_file("/etc/motd", "hello\n")]);
    let refused = typed(&format!("codex approve {txn}")).fails();
    assert_mentions(refused, "outside");
    assert_mentions(host.approve(&txn), "requested by alice (confined)");
    assert_state(&agent.execute(&txn), "succeeded");
}
