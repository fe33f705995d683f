//! Files as people keep them.

use crate::prelude::*;

/// Shell functions in the place of `chattr` and `lsattr`, which the hosts lack: `flag NUMBER PATH` and `flags PATH`.
const FLAGS: &str = r#"flag() { python3 -c 'import fcntl, os, struct, sys
fcntl.ioctl(os.open(sys.argv[2], 0), 0x40086602, struct.pack("l", int(sys.argv[1], 0)))' "$@"; }
flags() { python3 -c 'import fcntl, os, sys; print(fcntl.ioctl(os.open(sys.argv[1], 0), 0x80086601, bytes(8))[0])' "$@"; }"#;

fn set_line(path: &str, key: &str, value: &str) -> Value {
    step(
        "file.set_line",
        json!({"path": path, "key": key, "value": value}),
    )
}

fn on(action: &str, path: &str) -> Value {
    step(action, json!({"path": path}))
}

#[test]
fn a_setting_follows_the_form_of_its_file() {
    let host = TestHost::boot();
    host.sh(
        r#"printf 'Match User carol\n\tPasswordAuthentication yes\n' >>/etc/ssh/sshd_config
        printf 'export JAVA_OPTS="-Xmx1g"\nA=1\nOPTS="-a \\\n  -b"\n' >/etc/default/toy
        printf 'port: 80\ndb:\n  port: 5432\n' >/etc/toy.yaml
        printf 'memory_limit = 128M ; per script\n' >/etc/toy.ini"#,
    );

    host.job([
        set_line("/etc/ssh/sshd_config", "PasswordAuthentication", "no"),
        set_line("/etc/ssh/sshd_config", "DenyUsers", "mallory"),
        set_line("/etc/default/toy", "JAVA_OPTS", "-Xmx2g"),
        set_line("/etc/default/toy", "C", "3"),
        set_line("/etc/default/toy", "OPTS", "-c -d"),
        set_line("/etc/toy.yaml", "port", "8080"),
        set_line("/etc/toy.ini", "memory_limit", "512M"),
    ]);

    assert_eq!(
        host.sh("sshd -T | grep -E '^(passworda|denyusers)'"),
        "passwordauthentication no\ndenyusers mallory"
    );
    assert!(host.holds("sshd -T -C user=carol | grep -x 'passwordauthentication yes'"));
    assert_eq!(
        host.sh(". /etc/default/toy; echo $C $OPTS; printenv JAVA_OPTS"),
        "3 -c -d\n-Xmx2g"
    );
    assert_eq!(
        host.sh("cat /etc/toy.yaml /etc/toy.ini"),
        "port: 8080\ndb:\n  port: 5432\nmemory_limit = 512M ; per script"
    );

    host.sh("echo 'X11Forwarding yes' >/etc/ssh/sshd_config.d/50-cloud.conf");
    assert_mentions(
        host.refusal([set_line("/etc/ssh/sshd_config", "X11Forwarding", "no")]),
        "50-cloud.conf",
    );
}

#[test]
fn a_file_that_its_program_would_pass_over_is_refused_with_each_reason() {
    let host = TestHost::boot();

    let refusal = host.refusal([write_file(
        "/etc/cron.d/shop.cleanup",
        "61 25 * * /usr/bin/true",
    )]);
    for reason in [
        "its name",
        "the minute",
        "the hour",
        "the weekday",
        "a user's name",
        "newline",
    ] {
        assert_mentions(&refusal, reason);
    }
    for (path, reason) in [
        ("/etc/cron.daily/backup", "not executable"),
        ("/etc/sudoers.d/jo.doe", "a dot"),
        ("/etc/sysctl.d/tuning", "does not end in .conf"),
        (
            "/etc/systemd/system/ssh.service.d/limits",
            "does not end in .conf",
        ),
    ] {
        assert_mentions(host.refusal([write_file(path, "# Nothing yet\n")]), reason);
    }

    host.sh("mkdir -p /etc/cron.d; echo '61 * * * * root true' >/etc/cron.d/old");
    host.job([
        step(
            "file.set_line",
            json!({"path": "/etc/cron.d/old", "line": "@daily root true"}),
        ),
        step(
            "file.move",
            json!({"from": "/etc/cron.d/old", "to": "/etc/cron.d/old.disabled"}),
        ),
    ]);
}

#[test]
fn a_checker_rejects_only_the_faults_that_a_change_adds() {
    let host = TestHost::boot();
    host.sh("apt-get -qq install nginx
        printf 'carol ALL=\n' >/etc/sudoers.d/old
        printf 'Nonsense yes\n' >/etc/ssh/sshd_config.d/old.conf
        printf 'nonsense on;\n' >/etc/nginx/conf.d/z.conf");
    let add = |path, line| step("file.set_line", json!({"path": path, "line": line}));

    for (path, good, bad, checker) in [
        (
            "/etc/ssh/sshd_config.d/old.conf",
            "MaxAuthTries 3",
            "Drivel no",
            "sshd",
        ),
        (
            "/etc/nginx/conf.d/a.conf",
            "gzip_vary on;",
            "drivel on;",
            "nginx",
        ),
        (
            "/etc/sudoers.d/old",
            "mallory ALL=/usr/bin/id",
            "mallory ALL",
            "visudo",
        ),
    ] {
        assert_mentions(
            &host.job([add(path, good)])["message"],
            "that it found before",
        );
        assert_mentions(host.refusal([add(path, bad)]), checker);
        assert!(!host.holds(&format!("grep -x '{bad}' {path}")));
    }
    // nginx would not come back up.
    assert_mentions(
        host.refusal([
            add("/etc/nginx/conf.d/a.conf", "gzip_min_length 9;"),
            unit("service.restart", "nginx"),
        ]),
        "nginx failed",
    );
}

#[test]
fn what_is_immutable_is_refused_at_planning_by_its_name() {
    let host = TestHost::boot();
    host.sh(&format!("{FLAGS}; mkdir -p /srv/tree/a; cd /srv/tree; touch -d '9 days ago' a/fixed log; flag 0x10 a/fixed; flag 0x20 log"));
    let mut agent = host.agent();

    for (change, culprit) in [
        (
            on("tree.delete", "/srv/tree"),
            "/srv/tree/a/fixed is marked immutable",
        ),
        (
            on("file.delete", "/srv/tree/a/fixed"),
            "/srv/tree/a/fixed is marked immutable",
        ),
        (
            step(
                "tree.prune",
                json!({"path": "/srv/tree", "older_than_days": 1}),
            ),
            "/srv/tree/a/fixed",
        ),
        (
            step(
                "tree.permissions",
                json!({"path": "/srv/tree", "owner": "bob"}),
            ),
            "/srv/tree/a/fixed",
        ),
        (
            on("file.discard", "/srv/tree/log"),
            "/srv/tree/log is marked append-only",
        ),
        (
            write_file("/srv/tree/log", "new"),
            "/srv/tree/log is marked append-only",
        ),
    ] {
        assert_mentions(agent.try_plan([change]).unwrap_err(), culprit);
    }
}

#[test]
fn undo_restores_times_and_flags() {
    let host = TestHost::boot();
    host.sh(&format!(
        "{FLAGS}; mkdir -p /srv/t/tree /srv/t/empty; cd /srv/t; echo x | tee gone edited moved tree/file
        for path in gone edited moved tree/file tree empty; do flag 0x40 $path; touch -d '2020-02-02 02:02:02.5' $path; done
        ln -s gone link; ln -s gone moved-link; ln -s file tree/link; touch -hd '2019-01-01 01:01:01.5' *link tree/link tree"
    ));
    let look = format!(
        "{FLAGS}; cd /srv/t; for path in gone edited moved tree/file tree empty; do stat -c '%n %y' $path; flags $path; done
        stat -c '%N %y' link moved-link tree/link"
    );
    let before = host.sh(&look);

    let done = host.job([
        on("file.delete", "/srv/t/gone"),
        on("file.delete", "/srv/t/empty"),
        write_file("/srv/t/edited", "new"),
        step(
            "file.move",
            json!({"from": "/srv/t/moved", "to": "/srv/t/there"}),
        ),
        on("tree.delete", "/srv/t/tree"),
        on("file.delete", "/srv/t/link"),
        step(
            "file.move",
            json!({"from": "/srv/t/moved-link", "to": "/srv/t/link-there"}),
        ),
    ]);
    assert_eq!(
        host.sh(&format!(
            "{FLAGS}; cd /srv/t; flags edited; find edited there link-there -mtime -1"
        )),
        "64\nedited"
    );
    host.undo(&done);

    assert_eq!(host.sh(&look), before);
}

#[test]
fn a_copy_whose_source_has_changed_is_stale_and_names_the_source() {
    let host = TestHost::boot();
    host.sh("echo one >/srv/source");
    let mut agent = host.agent();
    let txn = agent.plan([step(
        "file.copy",
        json!({"from": "/srv/source", "to": "/srv/target"}),
    )]);
    host.approve(&txn);
    host.sh("echo two >/srv/source");

    let outcome = agent.execute(&txn);

    assert_state(&outcome, "stale");
    assert_mentions(&outcome["message"], "/srv/source changed");
}

#[test]
fn a_count_that_misses_a_folder_is_not_complete() {
    let host = TestHost::boot();
    host.sh("mkdir -p /srv/data/open; install -d -m 700 /srv/data/closed");
    let mut agent = host.agent();
    assert_eq!(
        agent.read("tree.usage", json!({"path": "/srv/data"}))["complete"],
        false
    );
    assert_eq!(
        agent.read("tree.usage", json!({"path": "/srv/data/open"}))["complete"],
        true
    );
}

#[test]
fn an_edit_says_that_it_parts_a_file_from_its_other_names() {
    let host = TestHost::boot();
    host.sh("echo a=1 >/srv/one; ln /srv/one /srv/two");
    assert_mentions(
        &host.job([set_line("/srv/one", "a", "2")])["message"],
        "the other hard links of /srv/one",
    );
}

#[test]
fn a_line_is_not_set_through_a_link() {
    let host = TestHost::boot();
    host.sh("echo a=1 >/srv/real.conf; ln -s real.conf /srv/link.conf");
    let args = json!({"path": "/srv/link.conf", "key": "a", "value": "2"});

    assert_mentions(
        host.refusal([step("file.set_line", args)]),
        "is a link to real.conf",
    );
}

#[test]
fn a_process_that_holds_a_file_under_another_name_is_found() {
    let host = TestHost::boot();
    host.sh("mkdir /srv/t; cd /srv/t; cp /usr/bin/sleep nap; echo x | tee data other; ln nap doze; ln data alias; ln data gone
        systemd-run -q --uid alice -p Type=exec bash -c 'exec /srv/t/doze 1d 3</srv/t/alias 4</srv/t/gone 5</srv/t/other'
        until pgrep -x doze; do sleep 0.1; done; rm gone");
    let mut agent = host.agent();
    let mut held = |path: &str| -> Vec<Value> {
        let found = agent.read("process.open_files", json!({"path": path}));
        let holders = found["holders"].as_array().unwrap().iter();
        holders.map(|holder| holder["path"].clone()).collect()
    };

    assert_eq!(held("/srv/t/data"), ["/srv/t/alias", "/srv/t/gone"]);
    assert_eq!(held("/srv/t/nap"), ["/srv/t/doze"]);
}
