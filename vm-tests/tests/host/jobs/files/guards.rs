//! What tree steps must leave alone, keep to themselves, or refuse.

use crate::prelude::*;

const OUTSIDE: &str = "find /srv/outside -printf '%p %m %u:%g %s\n' | sort";

fn refusal(host: &TestHost, action: &str, args: Value) -> Value {
    host.agent_of("root")
        .try_plan([step(action, args)])
        .unwrap_err()
}

#[test]
fn links_and_mounts_lead_no_step_out_of_its_tree() {
    let host = TestHost::boot();
    host.sh("mkdir -p /srv/outside /srv/tree/mount; cd /srv; echo precious | tee outside/file >outside/linked
        ln -s /srv/outside tree/folder; ln -s /srv/outside/file tree/file; ln outside/linked tree/hard
        install -m 4755 /dev/null tree/suid; touch tree/plain; touch -d '9 days ago' outside/* tree/plain
        mount --bind outside tree/mount");
    let before = host.sh(OUTSIDE);
    assert_mentions(
        refusal(&host, "tree.delete", json!({"path": "/srv/tree"})),
        "/srv/tree/mount is a mount point",
    );
    assert_mentions(
        refusal(&host, "file.truncate", json!({"path": "/srv/tree/hard"})),
        "other hard links",
    );
    assert_mentions(
        refusal(&host, "file.truncate", json!({"path": "/srv/tree/file"})),
        "is a link",
    );
    assert_mentions(
        refusal(&host, "tree.delete", json!({"path": "/srv/tree/folder"})),
        "is a link",
    );
    assert_mentions(
        refusal(
            &host,
            "file.permissions",
            json!({"path": "/srv/tree/hard", "mode": "666"}),
        ),
        "hard links",
    );

    host.job([
        step(
            "tree.permissions",
            json!({"path": "/srv/tree", "owner": "carol", "file_mode": "600", "folder_mode": "755"}),
        ),
        step("archive.create", json!({"path": "/srv/tree", "archive": "/srv/tree.tar"})),
    ]);
    assert_eq!(
        host.sh("cd /srv/tree; stat -c %U%a plain suid file | xargs"),
        "carol600 root4755 root777"
    );
    assert_eq!(
        host.sh("tar -tf /srv/tree.tar | sort | xargs"),
        "./ ./file ./folder ./hard ./plain ./suid"
    );
    host.job([step(
        "tree.prune",
        json!({"path": "/srv/tree", "older_than_days": 1}),
    )]);
    assert_eq!(
        host.sh("ls /srv/tree | xargs; umount /srv/tree/mount"),
        "file folder mount suid"
    );
    host.job([step("tree.delete", json!({"path": "/srv/tree"}))]);
    assert_eq!(host.sh(OUTSIDE), before);
    assert_eq!(host.sh("ls -A /srv | xargs"), "outside repo tree.tar");
}

#[test]
fn folders_that_keep_turning_into_links_lead_nowhere() {
    let host = TestHost::boot();
    host.sh("mkdir -p /srv/outside /srv/tree; cd /srv; touch -d '9 days ago' outside/{1..40}
        for n in {1..20}; do cp -a outside tree/d$n; ln -s /srv/outside tree/l$n; done; chown -hR carol tree");
    let swap = "import ctypes, itertools
swap = ctypes.CDLL(None).renameat2
print('swapping', flush=True)
for n in itertools.cycle(range(1, 21)): swap(-100, b'/srv/tree/d%d' % n, -100, b'/srv/tree/l%d' % n, 2)";
    let before = host.sh(OUTSIDE);
    // An earlier step starts the swapping, so that it begins after the plan has been found fresh.
    host.sh(&format!(
        "cat >/opt/swap.py <<'END'\n{swap}\nEND
        printf '[Service]\nUser=carol\nExecStart=python3 /opt/swap.py\nExecStartPost=sleep 1\n' >/etc/systemd/system/swapper.service"
    ));
    host.job([
        unit("service.start", "swapper"),
        step(
            "tree.permissions",
            json!({"path": "/srv/tree", "group": "adm", "file_mode": "666"}),
        ),
        step(
            "tree.permissions",
            json!({"path": "/srv/tree", "owner": "carol", "file_mode": "600"}),
        ),
        step(
            "tree.prune",
            json!({"path": "/srv/tree", "older_than_days": 1, "pattern": "1*"}),
        ),
    ]);
    assert!(host.holds("systemctl is-active swapper && systemctl stop swapper"));
    assert!(host.holds("find /srv/tree -type f -perm 600 | grep -q ."));
    assert_eq!(host.sh(OUTSIDE), before);
}

#[test]
fn own_files_settings_and_oversized_trees_are_refused() {
    let host = TestHost::boot();
    host.sh("mkdir -p /srv/{alias,big} /srv/deep/$(printf 'd/%.0s' {1..70}); mount --bind /var/lib /srv/alias
        truncate -s 300M /srv/big/file");
    for path in [
        "/",
        "/var/lib",
        "/var/lib/sysknife/audit",
        "/etc/systemd",
        "/usr/local/bin",
        "/srv/alias",
    ] {
        for (action, args) in [
            ("tree.delete", json!({"path": path, "discard": true})),
            ("tree.permissions", json!({"path": path, "owner": "carol"})),
            ("tree.prune", json!({"path": path, "older_than_days": 0})),
            (
                "archive.create",
                json!({"path": path, "archive": "/tmp/a.tar"}),
            ),
            ("file.move", json!({"from": path, "to": "/tmp/moved"})),
        ] {
            assert_eq!(
                refusal(&host, action, args)["code"],
                "protected",
                "{action} {path}"
            );
        }
    }
    for action in ["file.discard", "file.truncate"] {
        assert_eq!(
            refusal(
                &host,
                action,
                json!({"path": "/var/lib/sysknife/audit.key"})
            )["code"],
            "protected"
        );
        assert_mentions(
            refusal(&host, action, json!({"path": "/etc/hosts"})),
            "shown and checked file by file",
        );
    }
    assert_mentions(
        refusal(&host, "tree.delete", json!({"path": "/srv/deep"})),
        "more than 64 folders",
    );
    assert_mentions(
        refusal(&host, "tree.delete", json!({"path": "/srv/big"})),
        "set `discard`",
    );
}

#[test]
fn an_archive_is_unpacked_only_as_shown_and_only_inside_its_folder() {
    let host = TestHost::boot();
    host.sh("mkdir -p /srv/outside /tmp/in/real; cd /tmp/in; echo x >real/file; ln -s /srv/outside link; mkfifo pipe
        tar -cPf ../dots.tar --transform 's,^real,../outside,' real/file; tar -cPf ../absolute.tar /tmp/in/real/file
        tar -cf ../through.tar --transform 's,^real,link,' link real/file; tar -cf ../pipe.tar pipe
        chmod 4777 real/file; tar -cf ../link.tar link real; tar -cf ../plain.tar real; echo junk >../junk.tar");
    let unpack = |name: &str, links| json!({"archive": format!("/tmp/{name}.tar"), "path": "/srv/app", "outside_links": links});
    for (name, cause) in [
        ("dots", "would land outside"),
        ("absolute", "would land outside"),
        ("through", "through a link"),
        ("pipe", "not a file, a folder or a link"),
        ("junk", "does not look like a tar archive"),
    ] {
        assert_mentions(refusal(&host, "archive.extract", unpack(name, true)), cause);
    }
    assert_mentions(
        refusal(&host, "archive.extract", unpack("link", false)),
        "may lead out",
    );

    // Before approval tar has no rights, even for root's plan and for a file that only root can read.
    host.sh(r#"cd /tmp; tar -C in -czf private.tar real; chmod 600 private.tar
        printf '#!/bin/sh\nid -u >>/tmp/listers; exec /usr/bin/gzip "$@"\n' | install /dev/stdin /usr/sbin/gzip"#);
    for user in ["alice", "root"] {
        host.agent_of(user)
            .plan([step("archive.extract", unpack("private", false))]);
    }
    assert_eq!(
        host.sh("rm /usr/sbin/gzip; xargs </tmp/listers"),
        "65530 65530"
    );

    let mut agent = host.agent();
    let txn = agent.plan([step("archive.extract", unpack("plain", false))]);
    host.approve(&txn);
    host.sh("sed -i 's/\\x00x$/\\x00y/' /tmp/plain.tar");
    assert_state(&agent.execute(&txn), "stale");

    let done = host.job([step("archive.extract", unpack("link", true))]);
    assert_eq!(
        host.sh("stat -c %a /srv/app/real/file; ls -A /srv/outside; touch /srv/app/new"),
        "755"
    );
    assert_mentions(
        agent
            .attempt("undo", json!({"txn": done["txn"]}))
            .unwrap_err(),
        "/srv/app/new was modified",
    );
}

#[test]
fn private_trees_are_shown_only_to_the_approver_and_their_last_copy_is_never_undone() {
    let host = TestHost::boot();
    host.sh("chmod 700 /home/carol; head -c 3M /dev/zero | tee /home/carol/diary >/var/log/large");
    let mut agent = host.agent();
    let summary = agent.read("disk.usage", json!({}));
    let home = summary["places"]
        .as_array()
        .unwrap()
        .iter()
        .find(|place| place["path"] == "/home")
        .unwrap();
    assert!(home["bytes"].as_u64().unwrap() >= 3 << 20);
    assert_mentions(&summary, "/var/log/large");
    assert_omits(&summary, "diary");
    let usage = agent.read("tree.usage", json!({"path": "/home"}));
    assert!(usage["unreadable"].as_u64().unwrap() >= 1);
    assert_omits(usage, "diary");
    let done = host.job([
        step("tree.usage", json!({"path": "/home"})),
        step(
            "tree.usage",
            json!({"path": "/var/lib", "limit": 500, "depth": 9}),
        ),
    ]);
    assert_mentions(&done, "/home/carol/diary");
    assert_omits(&done, "sysknife/audit");

    let steps = [
        step(
            "archive.create",
            json!({"path": "/home/carol", "archive": "/var/backups/carol.tgz"}),
        ),
        step("tree.delete", json!({"path": "/home/carol"})),
    ];
    let proposal = agent.try_plan(steps).unwrap();
    let txn = proposal["txn"].as_str().unwrap();
    assert_omits(&proposal, "diary");
    assert_mentions(host.approve(txn), "/home/carol/diary (3.1 MB)");
    assert_state(&agent.execute(txn), "succeeded");
    assert_omits(host.log(), "diary");

    host.sh(&format!("rm /var/lib/sysknife/transactions/{txn}/kept-*"));
    let undo = agent.undo(txn);
    assert_mentions(host.approve(&undo), "the copy of /home/carol is gone");
    assert_state(&agent.execute(&undo), "failed");

    let done = host.job([
        step(
            "archive.create",
            json!({"path": "/home/mallory", "archive": "/var/backups/mallory.tgz"}),
        ),
        step(
            "tree.delete",
            json!({"path": "/home/mallory", "discard": true}),
        ),
        step("file.write", json!({"path": "/srv/note", "content": ""})),
    ]);
    host.undo(&done);
    assert_eq!(
        host.sh("ls /var/backups | grep tgz | xargs"),
        "carol.tgz mallory.tgz"
    );
}

#[test]
fn a_failure_rolls_tree_steps_back() {
    const STATE: &str = "find /srv -path /srv/repo -prune -o -printf '%p %m %u:%g\n' | sort";
    let host = TestHost::boot();
    host.sh("mkdir -p /srv/app/sub /srv/data; echo v1 >/srv/app/sub/file; tar -C /srv/app -cf /tmp/new.tar .");
    let before = host.sh(STATE);
    let mut steps = vec![
        step(
            "archive.create",
            json!({"path": "/srv/app", "archive": "/srv/app.tar"}),
        ),
        step("tree.delete", json!({"path": "/srv/app"})),
        step(
            "archive.extract",
            json!({"archive": "/tmp/new.tar", "path": "/srv/app"}),
        ),
        step(
            "tree.permissions",
            json!({"path": "/srv/app", "owner": "carol"}),
        ),
        step(
            "file.move",
            json!({"from": "/srv/data", "to": "/srv/app/data"}),
        ),
    ];
    let done = host.job(steps.clone());
    assert_eq!(
        host.sh("cd /srv/app; stat -c %U sub/file data | xargs"),
        "carol root"
    );
    host.undo(&done);
    assert_eq!(host.sh(STATE), before);

    steps.push(step(
        "check.tcp",
        json!({"host": "localhost", "port": 9, "timeout_seconds": 1}),
    ));
    assert_state(&host.carry_out(steps), "rolled_back");
    assert_eq!(host.sh(STATE), before);
}

#[test]
fn copies_moves_and_rotation_rules_pass_their_checkers() {
    let host = TestHost::boot();
    host.sh("apt-get -qq install logrotate >/dev/null; echo 'not a rule' >/srv/rule; chmod 440 /srv/rule");
    for action in ["file.copy", "file.move"] {
        let done = host.carry_out([step(
            action,
            json!({"from": "/srv/rule", "to": "/etc/sudoers.d/rule"}),
        )]);
        assert_mentions(done, "visudo");
        assert!(host.exists("/srv/rule") && !host.exists("/etc/sudoers.d/rule"));
    }
    for (path, cause) in [
        (
            "/var/log/dpkg*.log",
            "/etc/logrotate.d/dpkg already rotates",
        ),
        ("/var/lib/sysknife/audit/*.jsonl", "part of sysknife"),
        ("/tmp/a.log", "other users can write to /tmp"),
    ] {
        assert_mentions(
            refusal(&host, "log.rotation", json!({"name": "app", "path": path})),
            cause,
        );
    }
}

#[test]
fn a_plan_says_what_it_opens_up_and_trusts_nothing_that_it_cannot_see() {
    const TRIAL: &str = "reverts by itself";
    let host = TestHost::boot();
    host.sh("apt-get -qq install logrotate >/dev/null; cd /srv; mkdir -p open keys /dev/shm/a ~bob/.ssh
        touch open/file ~bob/.ssh/authorized_keys; install -m 640 /dev/null keys/key; tar -C open -cf open.tar .
        truncate -s 9M image; ln -s /srv/image /dev/shm/a/disk");
    let mut agent = host.agent_of("root");
    let mut answer = |steps: &[Value]| {
        agent
            .try_plan(steps.to_vec())
            .unwrap_or_else(|refusal| refusal)
    };
    let pack = |path| {
        step(
            "archive.create",
            json!({"path": path, "archive": "/srv/a.tar"}),
        )
    };
    let permit =
        |path, key: &str, value| step("file.permissions", json!({"path": path, key: value}));
    let rotate = || {
        step(
            "log.rotation",
            json!({"name": "app", "path": "/var/log/app/*.log"}),
        )
    };
    let unpack = |path, owner| {
        step(
            "archive.extract",
            json!({"archive": "/srv/open.tar", "path": path, "owner": owner}),
        )
    };

    for (steps, says) in [
        (vec![pack("/srv/keys")], "what not everyone may read"),
        (
            vec![pack("/srv/open"), permit("/srv/a.tar", "mode", "0644")],
            "can open it to others",
        ),
        (
            vec![pack("/srv/open"), permit("/srv/a.tar", "owner", "carol")],
            "can open it to others",
        ),
        (
            vec![permit("/srv/keys/key", "group", "adm")],
            "files of root's to a group",
        ),
        (
            vec![step("tree.delete", json!({"path": "/home/bob/.ssh"}))],
            TRIAL,
        ),
        (vec![permit("/home/bob", "mode", "0775")], TRIAL),
        (
            vec![step("journal.limit", json!({"megabytes": 16}))],
            "[medium risk] [not reversible]",
        ),
        (
            vec![step(
                "disk.format",
                json!({"device": "/dev/shm/a/disk", "erase": true}),
            )],
            "there is no block device",
        ),
        (
            vec![
                step(
                    "file.directory",
                    json!({"path": "/var/log/app", "owner": "carol"}),
                ),
                rotate(),
            ],
            "su carol root",
        ),
        (
            vec![unpack("/var/log/app", "carol"), rotate()],
            "in a second plan",
        ),
        (vec![rotate()], "is not a folder"),
        (
            vec![step(
                "file.directory",
                json!({"path": "/var/log", "owner": "carol"}),
            )],
            "hands files of root's",
        ),
        (
            vec![step(
                "file.directory",
                json!({"path": "/tmp", "mode": "0777"}),
            )],
            "Every user can then write",
        ),
        (
            vec![step(
                "file.directory",
                json!({"path": "/home/alice", "owner": "carol"}),
            )],
            "a user's home",
        ),
        (
            vec![permit("/home/alice", "owner", "carol")],
            "a user's home",
        ),
        (
            vec![step(
                "file.link",
                json!({"path": "/var/log/a.log", "target": "/etc/shadow"}),
            )],
            "reaches what it points to",
        ),
        (
            vec![step(
                "user.join_group",
                json!({"name": "carol", "group": "input"}),
            )],
            "otherwise root's alone",
        ),
    ] {
        assert_mentions(answer(&steps), says);
    }
    // What an earlier step writes is read before anyone has approved it.
    let after_writing = |main: String, other: String| {
        let files = [
            write_file("/etc/ssh/sshd_config", &main),
            write_file("/etc/ssh/other", &other),
        ];
        [
            &files[..],
            &[step("sshd.configure", json!({"root_login": "no"}))],
        ]
        .concat()
    };
    let stars = format!("Include sshd_config.d/{}x\n", "*".repeat(50_000));
    assert_state(&answer(&after_writing(stars, String::new())), "proposed");
    let endless = after_writing(
        "Include other\n".repeat(20_000),
        format!("#{}\n", " ".repeat(100_000)),
    );
    assert_mentions(answer(&endless), "include too much");
    for harmless in [pack("/srv/open"), permit("/srv/open/file", "group", "adm")] {
        assert_eq!(answer(&[harmless])["risk"], "low");
    }
    host.sh("mount -t tmpfs homes /home; echo 'homes /home tmpfs defaults' >>/etc/fstab");
    assert_mentions(
        answer(&[step("mount.remove", json!({"path": "/home"}))]),
        TRIAL,
    );
    host.sh("umount /home");

    // A parent that an earlier step makes is judged when it is there.
    let swap = step("swap.add", json!({"path": "/srv/app/swap", "size": "16M"}));
    let done = host.carry_out([unpack("/srv/app", "carol"), swap]);
    assert_state(&done, "rolled_back");
    assert_mentions(&done["message"], "/srv/app has changed");
}
