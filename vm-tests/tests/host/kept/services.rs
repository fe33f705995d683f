//! Units and timers as people keep them.

use crate::prelude::*;

const CHANGEABLE: &str = "the requester can change it after the approval";

fn define(host: &TestHost, name: &str, text: &str) {
    host.sh(&format!(
        "printf '{text}\n' >/etc/systemd/system/{name}; systemctl daemon-reload"
    ));
}

fn timer(command: &[&str]) -> Value {
    step(
        "timer.create",
        json!({"name": "job", "schedule": "daily", "command": command}),
    )
}

#[test]
fn a_linked_unit_keeps_its_link_when_it_is_disabled_enabled_and_undone() {
    let host = TestHost::boot();
    host.sh(r"mkdir /opt/app; cd /opt/app
        printf '[Service]\nExecStart=/bin/sleep 1d\n[Install]\nWantedBy=multi-user.target\n' | tee {shop,blog}.service /etc/systemd/system/brief.service
        systemctl enable /opt/app/shop.service; systemctl link /opt/app/blog.service; systemctl enable --runtime brief");
    let states = || host.sh("systemctl is-enabled shop blog brief | xargs");

    let done = host.job([
        unit("service.disable", "shop"),
        unit("service.enable", "blog"),
        unit("service.enable", "brief"),
    ]);
    assert_eq!(states(), "linked enabled enabled");

    host.undo(&done);
    assert_eq!(states(), "enabled linked enabled-runtime");
}

#[test]
fn a_program_that_the_requester_can_change_does_not_run_as_anyone_else() {
    const SCRIPT: &str = "/home/alice/job.sh";
    let host = TestHost::boot();
    host.sh("printf '#!/bin/sh\ntrue\n' >/opt/fixed.sh; chmod 755 /opt/fixed.sh; cd /opt; install -o alice fixed.sh /home/alice/job.sh
        install -g sudo -m 775 fixed.sh group.sh; install fixed.sh acl.sh; setfacl -m u:alice:rw acl.sh
        ln -s /home/alice/job.sh link.sh; install fixed.sh /home/alice/roots.sh; tar -cf app.tar fixed.sh
        printf '#!/home/alice/venv/bin/python\n' >venv.py; chmod 755 venv.py
        printf '[Service]\nExecStart=/home/alice/job.sh\n' >/etc/systemd/system/old.service");
    let mut agent = host.agent();
    let create = |more: Value| {
        let mut args = json!({"name": "app", "command": ["/opt/fixed.sh"]});
        args.as_object_mut()
            .unwrap()
            .extend(more.as_object().unwrap().clone());
        step("unit.create", args)
    };

    let mut plans: Vec<_> = [
        &[SCRIPT][..],
        &["/bin/sh", SCRIPT],
        &[
            "/usr/bin/env",
            "nice",
            "bash",
            "-c",
            "date; /home/alice/job.sh",
        ],
        &["/opt/group.sh"],
        &["/opt/acl.sh"],
        &["/opt/link.sh"],
        &["/opt/venv.py"],
        &["/home/alice/roots.sh"],
        &["/bin/sh", "/tmp/not-yet.sh"],
    ]
    .into_iter()
    .map(|command| vec![timer(command)])
    .collect();
    plans.extend([
        vec![create(json!({"command": [SCRIPT], "user": "carol"}))],
        vec![create(json!({"command": ["/usr/bin/python3", "-m", "app"], "working_folder": "/home/alice"}))],
        vec![create(json!({"environment_file": "/home/alice/env"}))],
        vec![create(json!({})), step("file.permissions", json!({"path": "/opt/fixed.sh", "owner": "alice"}))],
        vec![
            step("archive.extract", json!({"archive": "/opt/app.tar", "path": "/opt/app", "owner": "alice"})),
            timer(&["/opt/app/fixed.sh"]),
        ],
        vec![step("unit.override", json!({"unit": "fstrim", "settings": [format!("ExecStartPre={SCRIPT}")]}))],
        vec![write_file("/etc/systemd/system/raw.service", &format!("[Service]\nUser=alice\nExecStart=+{SCRIPT}\n"))],
        vec![step(
            "file.link",
            json!({"path": "/etc/systemd/system/hers.service", "target": "/home/alice/hers.service"}),
        )],
        vec![write_file("/etc/cron.d/job", &format!("@daily root cd / && {SCRIPT}\n"))],
        vec![unit("service.start", "old")],
    ]);
    for steps in plans {
        println!("{}", json!(steps));
        assert_mentions(agent.try_plan(steps).unwrap_err(), CHANGEABLE);
    }

    agent.plan([create(json!({"command": [SCRIPT], "user": "alice"}))]);
    agent.plan([timer(&[
        "/usr/bin/tar",
        "-czf",
        "/tmp/home.tgz",
        "/home/alice",
        SCRIPT,
    ])]);
    agent.plan([timer(&["/bin/sh", "-c", "date >>/tmp/log 2>/dev/null"])]);
    let copy = step(
        "file.copy",
        json!({"from": SCRIPT, "to": "/usr/local/bin/job"}),
    );
    host.job([
        copy,
        timer(&["/usr/local/bin/job"]),
        unit("service.start", "job"),
    ]);

    // The timer is as planned, but `unchanged` would vouch for it.
    host.sh("chown alice /usr/local/bin/job");
    let again = agent.try_plan([timer(&["/usr/local/bin/job"])]);
    assert_mentions(again.unwrap_err(), CHANGEABLE);
}

#[test]
fn a_container_does_not_run_a_program_that_the_requester_can_change() {
    let host = TestHost::boot();
    host.sh("install /usr/bin/true /usr/bin/podman; install -d -o alice /srv/code");
    let run = |volume, command: &[&str]| {
        let args = json!({"name": "web", "image": "localhost/app", "volumes": [volume], "command": command});
        host.agent().try_plan([step("container.run", args)])
    };

    assert_mentions(
        run("/srv/code:/app:ro", &["/bin/sh", "/app/start.sh"]).unwrap_err(),
        CHANGEABLE,
    );
    assert_mentions(
        run("/srv/code:/usr/local/bin", &[]).unwrap_err(),
        CHANGEABLE,
    );
    assert_mentions(
        &run("/srv/code:/www", &["/bin/httpd", "-h", "/www"]).unwrap()["preview"],
        "The requester can change what is in /srv/code",
    );
}

#[test]
fn a_plan_does_not_kill_the_command_that_it_has_just_started() {
    let host = TestHost::boot();
    let create = step(
        "unit.create",
        json!({"name": "once", "command": ["/bin/sleep", "3"], "restart": "never"}),
    );

    let refusal = host.refusal([
        create,
        unit("service.start", "once"),
        unit("unit.delete", "once"),
    ]);
    assert_mentions(refusal, "would stop it before it has done its work");

    let slow = timer(&["/bin/sh", "-c", "sleep 2; touch /srv/done"]);
    host.job([
        slow,
        unit("service.start", "job"),
        step("timer.delete", json!({"name": "job"})),
    ]);
    assert!(host.exists("/srv/done"));
}

#[test]
fn a_secret_goes_with_its_timer_also_within_one_plan() {
    let host = TestHost::boot();
    let mut agent = host.agent();
    let txn = agent.plan([
        timer(&["/bin/true"]),
        step(
            "unit.set_environment",
            json!({"unit": "job", "secrets": ["TOKEN"]}),
        ),
        unit("service.start", "job"),
        step("timer.delete", json!({"name": "job"})),
    ]);
    host.approve_typing(&txn, &["tulip-7731"]);

    assert_state(&agent.execute(&txn), "succeeded");
    assert_eq!(
        host.sh("grep -rls tulip-7731 /etc || true; find /etc/systemd -name 'job.*'"),
        ""
    );
}

#[test]
fn a_start_succeeds_only_if_the_service_stays_up() {
    let host = TestHost::boot();
    define(
        &host,
        "dies.service",
        "[Service]\nExecStart=sh -c \"sleep 0.2; exit 3\"",
    );
    define(
        &host,
        "loops.service",
        "[Service]\nExecStart=false\nRestart=always\nRestartSec=5",
    );
    define(
        &host,
        "skipped.service",
        "[Unit]\nConditionPathExists=/absent\n[Service]\nExecStart=sleep 1d",
    );

    for (name, cause) in [
        ("dies", "did not stay up"),
        ("loops", "did not stay up"),
        ("skipped", "one of its conditions"),
    ] {
        assert_mentions(host.refusal([unit("service.start", name)]), cause);
    }
    assert_eq!(host.sh("systemctl show -P ActiveState loops"), "inactive");
}

#[test]
fn a_stop_sees_a_crash_loop_a_socket_and_what_goes_down_with_it() {
    let host = TestHost::boot();
    define(
        &host,
        "loops.service",
        "[Service]\nExecStart=false\nRestart=always\nRestartSec=60",
    );
    define(
        &host,
        "db.service",
        "[Service]\nExecStart=sleep 1d\n[Install]\nWantedBy=multi-user.target",
    );
    define(
        &host,
        "shop.service",
        "[Unit]\nRequires=db.service\n[Service]\nExecStart=sleep 1d\n[Install]\nWantedBy=multi-user.target",
    );
    define(&host, "echo.service", "[Service]\nExecStart=sleep 1d");
    define(&host, "echo.socket", "[Socket]\nListenStream=7777");
    host.sh("systemctl enable --now shop; systemctl start loops echo.socket");

    host.job([unit("service.stop", "loops")]);
    assert!(host.holds("systemctl show -P ActiveState loops | grep -x -e inactive -e failed"));
    assert_mentions(
        host.refusal([unit("service.stop", "echo")]),
        "echo.socket is active and starts it",
    );
    assert_mentions(
        host.refusal([unit("service.disable", "db")]),
        "shop.service still starts it",
    );

    host.undo(&host.job([unit("service.stop", "db")]));
    assert!(host.holds("systemctl is-active shop"));
}

#[test]
fn a_setting_that_systemd_ignores_or_a_later_drop_in_overrides_is_not_called_done() {
    let host = TestHost::boot();
    define(
        &host,
        "app.service",
        "[Service]\nExecStart=sleep 1d\nEnvironment=OLD=1",
    );
    host.sh("mkdir /etc/systemd/system/app.service.d; echo PORT=1 >/etc/app.env");
    define(
        &host,
        "app.service.d/zzz.conf",
        "[Service]\nRestart=no\nTasksMax=7\nEnvironmentFile=/etc/app.env",
    );
    let app = |action, more: Value| {
        let mut args = more;
        args["unit"] = "app".into();
        host.refusal([step(action, args)])
    };

    assert_mentions(
        app("unit.override", json!({"settings": ["Restrat=always"]})),
        "systemd ignores line 2",
    );
    assert_mentions(
        app("unit.override", json!({"settings": ["Restart=always"]})),
        "zzz.conf sets Restart otherwise",
    );
    assert_mentions(app("unit.limit", json!({"tasks": 9})), "another pids limit");
    assert_mentions(
        app("unit.set_environment", json!({"variables": ["PORT=2"]})),
        "/etc/app.env sets PORT too",
    );
    assert_eq!(host.sh("ls /etc/systemd/system/app.service.d"), "zzz.conf");
}

#[test]
fn a_process_that_ignores_the_signal_to_end_fails_the_step() {
    let host = TestHost::boot();
    host.sh("cp /bin/sleep /opt/deaf; systemd-run -p Type=exec sh -c 'trap \"\" TERM; exec /opt/deaf 1d'; until pgrep deaf; do sleep 0.05; done");

    let outcome = host.carry_out([step("process.signal", json!({"name": "deaf"}))]);

    assert_state(&outcome, "failed");
    assert_mentions(&outcome["left"], "pkill was started");
}

#[test]
fn a_program_is_found_behind_variables_patterns_scripts_and_new_memberships() {
    let host = TestHost::boot();
    host.sh(
        "install -o alice /usr/bin/true /home/alice/job; mkdir -p /etc/cron.d
        groupadd dev; install -D -g dev -m775 /usr/bin/true /opt/shared/run",
    );
    define(&host, "shop.service", "[Service]\nExecStart=sleep 1d");
    let timer = |command: Value| {
        step(
            "timer.create",
            json!({"name": "job", "schedule": "daily", "command": command}),
        )
    };
    let script = |path| {
        step(
            "file.write",
            json!({"path": path, "mode": "0755", "content": "#!/bin/sh\n# It's hers\nexec /home/alice/job\n"}),
        )
    };

    for steps in [
        vec![timer(json!(["/bin/bash", "-c", "~alice/job"]))],
        vec![timer(json!([
            "/bin/sh",
            "-c",
            "for job in /home/alice/*; do $job; done"
        ]))],
        vec![write_file(
            "/etc/cron.d/job",
            "HOME=/home/alice\n@daily root $HOME/job\n",
        )],
        vec![script("/etc/cron.daily/job")],
        vec![script("/opt/job"), timer(json!(["/opt/job"]))],
        vec![write_file(
            "/etc/logrotate.d/job",
            "/var/log/a {\npostrotate\n/home/alice/job\nendscript\n}\n",
        )],
        vec![
            step("user.join_group", json!({"name": "alice", "group": "dev"})),
            timer(json!(["/opt/shared/run"])),
        ],
        vec![step(
            "unit.set_environment",
            json!({"unit": "shop", "variables": ["PATH=/home/alice:/usr/bin"]}),
        )],
    ] {
        assert_mentions(host.refusal(steps), "the requester can change it");
    }

    let switching = |account| {
        let line = format!("@daily root /usr/sbin/runuser -u {account} -- /home/alice/job\n");
        [write_file("/etc/cron.d/job", &line)]
    };
    assert_mentions(host.refusal(switching("bob")), "run or loaded as bob");
    host.job(switching("alice"));
}

#[test]
fn a_stop_says_what_its_command_did_and_which_processes_stay() {
    let host = TestHost::boot();
    define(
        &host,
        "once.service",
        "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=true\nExecStop=true",
    );
    define(
        &host,
        "stays.service",
        "[Service]\nKillMode=none\nExecStart=sleep 1d",
    );
    host.sh("systemctl start once stays");
    let failing = step(
        "check.tcp",
        json!({"host": "localhost", "port": 9, "timeout_seconds": 1}),
    );

    assert_mentions(
        &host.carry_out([unit("service.stop", "once"), failing])["left"],
        "ran its stop command",
    );
    assert_mentions(
        &host.job([unit("service.stop", "stays")])["message"],
        "1 process(es) of stays.service still run",
    );
}

#[test]
fn a_later_plan_does_not_hand_the_requester_what_root_runs() {
    let host = TestHost::boot();
    host.sh("install -D /usr/bin/true /opt/job/run; install -D /usr/bin/true /opt/nightly/run; touch /opt/job/notes
        mkdir -p /etc/cron.d; echo '@daily root /opt/nightly/run' >/etc/cron.d/nightly");
    host.job([timer(&["/opt/job/run"])]);

    for (action, args) in [
        (
            "file.permissions",
            json!({"path": "/opt/job/run", "owner": "alice"}),
        ),
        (
            "file.permissions",
            json!({"path": "/opt/nightly/run", "mode": "0777"}),
        ),
        (
            "tree.permissions",
            json!({"path": "/opt/job", "owner": "alice"}),
        ),
    ] {
        assert_mentions(host.refusal([step(action, args)]), CHANGEABLE);
    }
    host.job([step(
        "file.permissions",
        json!({"path": "/opt/job/notes", "owner": "alice"}),
    )]);
}

#[test]
fn a_word_that_systemd_would_drop_from_an_environment_is_refused() {
    let host = TestHost::boot();
    define(&host, "shop.service", "[Service]\nExecStart=sleep 1d");
    let settings = ["Environment=PASSWORD=two words"];

    let refusal = host.refusal([step(
        "unit.override",
        json!({"unit": "shop", "settings": settings}),
    )]);

    assert_mentions(refusal, "not of the form NAME=value");
}
