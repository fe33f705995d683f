//! Where a file step may land, and what it keeps.

use crate::prelude::*;

#[test]
fn a_file_keeps_its_owner_mode_and_attributes_through_a_change_and_an_undo() {
    let host = TestHost::boot();
    let describe = "cd /srv/t; stat -c '%U:%G %a' file; getfattr -d -m - file folder; ls -A";
    host.sh("mkdir /srv/t; cd /srv/t; mkdir folder; echo old >file; chown carol:adm file; chmod 2754 file
        setfattr -n user.note -v mine file; setfattr -n trusted.note -v roots file; setfacl -d -m u:mallory:rw .");
    let before = host.sh(describe);
    let inode = host.sh("stat -c %i /srv/t/file");

    assert_state(
        &host.carry_out([write_file("/srv/t/file", "new\n")]),
        "succeeded",
    );

    assert_eq!(host.sh(describe), before);
    assert_ne!(
        host.sh("stat -c %i /srv/t/file"),
        inode,
        "it was written in place, where a reader could see half of it"
    );

    host.undo(&host.carry_out(
        ["/srv/t/file", "/srv/t/folder"].map(|path| step("file.delete", json!({"path": path}))),
    ));

    assert_eq!(
        (host.sh(describe), host.sh("cat /srv/t/file")),
        (before, "new".into())
    );
    host.carry_out([write_file("/srv/t/fresh", "")]);
    assert_mentions(host.sh("getfacl /srv/t/fresh 2>&1"), "mallory");
}

#[test]
fn a_link_that_a_user_made_is_never_followed() {
    let host = TestHost::boot();
    host.run_as(
        "alice",
        "ln -s /etc /tmp/folder; ln -s /etc/hosts /tmp/file; ln -s /root/.ssh ~alice/.ssh",
    )
    .succeeded();
    let mut agent = host.agent();

    assert_mentions(
        agent
            .try_plan([write_file("/tmp/folder/hosts", "")])
            .unwrap_err(),
        "if you mean /etc/hosts",
    );
    assert_mentions(
        agent.try_plan([write_file("/tmp/file", "")]).unwrap_err(),
        "never made through a link",
    );
    let key = sysknife_catalogue::find("ssh_key.add").unwrap().example()["key"].take();
    let outcome = host.carry_out([step("ssh_key.add", json!({"user": "alice", "key": key}))]);
    assert_state(&outcome, "failed");
    assert!(!host.exists("/root/.ssh/authorized_keys"));

    // Root's own links, such as /lib, are followed, and the preview names the real place.
    assert_mentions(
        &agent.try_plan([write_file("/lib/note", "")]).unwrap()["preview"],
        "Create /usr/lib/note",
    );
}

#[test]
fn a_link_swapped_in_after_the_approval_or_during_the_run_redirects_nothing() {
    let host = TestHost::boot();
    host.sh("mkdir /srv/victim; install -d -o alice /srv/drop /srv/drop/sub
        printf '[Service]\nType=oneshot\nExecStart=sh -c \"rmdir /srv/drop/sub; ln -s /srv/victim /srv/drop/sub\"\n' \
            >/etc/systemd/system/swap-it.service");
    let mut agent = host.agent();

    let txn = agent.plan([write_file("/srv/drop/file", "x")]);
    host.approve(&txn);
    host.run_as("alice", "ln -s /srv/victim/file /srv/drop/file")
        .succeeded();
    assert_state(&agent.execute(&txn), "stale");

    assert_state(
        &host.carry_out([
            unit("service.start", "swap-it"),
            write_file("/srv/drop/sub/file", "x"),
        ]),
        "failed",
    );
    assert_eq!(host.sh("ls -A /srv/victim"), "");
}

#[test]
fn a_plan_aimed_at_sysknife_itself_is_refused() {
    let host = TestHost::boot();
    let mut agent = host.agent();
    agent.read("system.info", json!({}));
    host.sh("ln -s /var/lib/sysknife /srv/link; ln -s /etc/sysknife/daemon.toml /srv/config; ln /var/lib/sysknife/audit.key /srv/hard
        rm -r /usr/local/share; mkdir /srv/bound; mount --bind /var/lib/sysknife /srv/bound
        ln -s /usr/local/lib/systemd/system/sysknifed.service /etc/systemd/system/alias.service; systemctl daemon-reload");

    let mut steps = vec![
        step(
            "file.directory",
            json!({"path": "/var/lib", "owner": "alice"}),
        ),
        step(
            "file.directory",
            json!({"path": "/usr/local/bin", "mode": "0777"}),
        ),
        step(
            "file.link",
            json!({"path": "/srv/new", "target": "/var/lib/sysknife/audit.key"}),
        ),
        step("file.read", json!({"path": "/var/lib/sysknife/audit.key"})),
        step(
            "file.read",
            json!({"path": "/proc/1/root/var/lib/sysknife/audit.key"}),
        ),
        step(
            "file.read",
            json!({"path": format!("/proc/{}/mem", host.sh("systemctl show -P MainPID sysknifed"))}),
        ),
        step(
            "file.link",
            json!({"path": "/usr/local/share/polkit-1", "target": "/home/alice"}),
        ),
        step(
            "file.directory",
            json!({"path": "/usr/local/share", "owner": "alice"}),
        ),
        unit("service.stop", "sysknifed"),
        unit("service.disable", "sysknifed.socket"),
        unit("service.stop", "alias"),
        step("package.remove", json!({"names": ["sysknife"]})),
        step(
            "user.join_group",
            json!({"name": "alice", "group": "sysknife-approvers"}),
        ),
        step(
            "user.leave_group",
            json!({"name": "bob", "group": "sysknife"}),
        ),
        step("user.delete", json!({"name": "sysknife-authorize"})),
        step("user.create", json!({"name": "sysknife-ship"})),
        step("user.create", json!({"name": "private", "system": true})),
        step(
            "user.set_shell",
            json!({"name": "polkitd", "shell": "/bin/bash"}),
        ),
        step(
            "file.copy",
            json!({"from": "/usr/bin/true", "to": "/srv/x", "group": "sysknife-approvers", "mode": "2755"}),
        ),
        step(
            "file.link",
            json!({"path": "/etc/systemd/system/a.service", "target": "/srv/later/sysknifed.service"}),
        ),
    ];
    for path in [
        "/etc/sysknife/daemon.toml",
        "/etc/ssh/../sysknife/./policy.toml",
        "/var/lib/sysknife/audit/00000000000000000000.jsonl",
        "/var/run/sysknife/daemon.sock",
        "/srv/link/audit.key",
        "/srv/config",
        "/srv/hard",
        "/srv/bound/audit.pub",
        "/usr/local/bin/sysknifed",
        "/bin/sysknife",
        "/etc/systemd/system/sysknifed.service.d/evil.conf",
        "/usr/share/polkit-1/actions/org.sysknife.policy",
        "/etc/polkit-1/rules.d/00-yes.rules",
        "/etc/group",
        "/etc/systemd/system/service.d/all.conf",
        "/var/lib/private/sysknife-forward/position",
    ] {
        steps.extend([
            write_file(path, "x"),
            step("file.delete", json!({"path": path})),
        ]);
    }
    for step in &steps {
        let answer = agent.try_plan([step.clone()]);
        assert!(
            answer
                .as_ref()
                .is_err_and(|refusal| refusal["code"] == "protected"),
            "{step}: {answer:?}"
        );
    }
    assert_eq!(
        (host.events("refused").len(), host.events("proposed").len()),
        (steps.len(), 0)
    );

    // Nor does a read get there by a way that planning could not see.
    host.sh("echo SYSKNIFE_DATABASE=hunter2 | install -m 600 /dev/stdin /etc/sysknife/ship.env
        systemd-run -q --unit=sysknife-other -p Type=exec -p EnvironmentFile=/etc/sysknife/ship.env sleep infinity");
    let read = |path: &str| step("file.read", json!({"path": path}));
    let link = step("file.link", json!({"path": "/root/etc", "target": "/etc"}));
    let environment = format!(
        "/proc/{}/environ",
        host.sh("systemctl show -P MainPID sysknife-other")
    );
    for steps in [
        vec![link, read("/root/etc/sysknife/ship.env")],
        vec![read(&environment)],
    ] {
        assert_mentions(&host.carry_out(steps)["message"], "is part of sysknife");
    }
}

#[test]
fn a_pipe_a_device_or_a_huge_file_is_refused_without_hanging() {
    let host = TestHost::boot();
    host.sh("mkfifo /srv/pipe; truncate -s 10G /srv/huge");
    let mut agent = host.agent();

    for path in ["/srv/pipe", "/dev/zero"] {
        assert_mentions(
            agent.try_plan([write_file(path, "")]).unwrap_err(),
            "a device, a socket or a pipe",
        );
        assert_mentions(
            agent
                .attempt("read", step("file.read", json!({"path": path})))
                .unwrap_err(),
            "not a regular file",
        );
    }
    assert_mentions(
        agent.try_plan([write_file("/srv/huge", "")]).unwrap_err(),
        "16 MiB",
    );
}
