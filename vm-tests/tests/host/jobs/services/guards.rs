//! What the actions on units, timers, processes and containers refuse.

use sysknife_vm_tests::cases::services::IMAGE;

use crate::prelude::*;

const OWN: &str = "part of sysknife";

#[test]
fn changes_to_units_that_cannot_be_right_are_refused_with_their_cause() {
    let host = TestHost::boot();
    host.sh(
        "ln -s $(systemctl show -P FragmentPath sysknifed) /etc/systemd/system/alias.service; systemctl daemon-reload",
    );
    let mut agent = host.agent();
    let setting = |line: &str| json!({"unit": "fstrim", "settings": [line]});
    let approvers = host.sh("getent group sysknife-approvers | cut -d: -f3");
    let timer = |name: &str, schedule: &str| json!({"name": name, "schedule": schedule, "command": ["/bin/true"]});
    for (action, args, cause) in [
        (
            "unit.create",
            json!({"name": "sysknifed", "command": ["/bin/true"]}),
            OWN,
        ),
        (
            "unit.create",
            json!({"name": "a", "command": ["/bin/true"], "user": "sysknife-authorize"}),
            OWN,
        ),
        (
            "unit.create",
            json!({"name": "a", "command": ["/bin/true"], "environment_file": "/var/lib/sysknife/audit.key"}),
            OWN,
        ),
        (
            "unit.create",
            json!({"name": "a", "command": ["/bin/true"], "user": "nobody2"}),
            "no user nobody2",
        ),
        (
            "unit.create",
            json!({"name": "a", "command": ["echo hello"]}),
            "absolute path",
        ),
        (
            "unit.create",
            json!({"name": "ssh", "command": ["/bin/true"]}),
            "unit.override",
        ),
        ("unit.delete", json!({"unit": "ssh"}), "service.mask"),
        ("unit.delete", json!({"unit": "alias"}), OWN),
        (
            "unit.limit",
            json!({"unit": "system.slice", "tasks": 1}),
            OWN,
        ),
        ("unit.limit", json!({"unit": "fstrim"}), "no limit is given"),
        (
            "unit.override",
            setting("ExecStartPre=-/usr/local/bin/sysknife"),
            OWN,
        ),
        (
            "unit.override",
            setting(&format!("SupplementaryGroups=adm {approvers}")),
            OWN,
        ),
        (
            "unit.override",
            json!({"unit": "fstrim", "unit_settings": ["Conflicts=sysknifed.socket"]}),
            OWN,
        ),
        (
            "unit.set_environment",
            json!({"unit": "fstrim", "variables": ["A=«B»"], "secrets": ["B"]}),
            "PORT=8080",
        ),
        ("service.mask", json!({"unit": "polkit"}), OWN),
        ("service.stop", json!({"unit": "sysinit.target"}), OWN),
        ("service.restart", json!({"unit": "sysinit.target"}), OWN),
        ("service.mask", json!({"unit": "sysinit.target"}), OWN),
        ("service.stop", json!({"unit": "system.slice"}), OWN),
        (
            "service.start",
            json!({"unit": "emergency.target"}),
            "out of service",
        ),
        (
            "service.restart",
            json!({"unit": "runlevel0.target"}),
            "out of service",
        ),
        (
            "service.enable",
            json!({"unit": "reboot.target"}),
            "out of service",
        ),
        ("timer.create", timer("a", "25:00"), "does not understand"),
        ("timer.create", timer("a", "2001-01-01"), "never comes"),
        ("timer.create", timer("ssh", "daily"), "already a service"),
        ("timer.delete", json!({"name": "fstrim"}), "service.disable"),
        ("process.signal", json!({"name": "sysknifed"}), OWN),
        ("process.signal", json!({"name": "systemd"}), OWN),
        (
            "time.set_zone",
            json!({"zone": "Mars/Olympus"}),
            "knows no time zone",
        ),
        ("time.set_ntp", json!({}), "install the package"),
        (
            "container.pull",
            json!({"image": IMAGE}),
            "install the package",
        ),
    ] {
        assert_mentions(agent.try_plan([step(action, args)]).unwrap_err(), cause);
    }
    let family = [
        step(
            "unit.create",
            json!({"name": "apt-", "command": ["/bin/true"]}),
        ),
        step("unit.limit", json!({"unit": "apt-", "tasks": 1})),
    ];
    assert_mentions(
        agent.try_plan(family).unwrap_err(),
        "to every apt-*.service",
    );
    assert_warns(
        &mut agent,
        step("unit.limit", json!({"unit": "user-.slice", "tasks": 500})),
        "every user-*.slice",
    );
    agent.plan([unit("service.mask", "suspend.target")]);
    assert_warns(
        &mut agent,
        unit("service.start", "modprobe@dummy"),
        "can make new code run as root",
    );
}

#[test]
fn one_plan_unmasks_enables_and_starts_a_unit() {
    let host = TestHost::boot();
    host.sh("systemctl disable --now apt-daily.timer; systemctl mask apt-daily.timer");

    let done = host.job(
        ["service.unmask", "service.enable", "service.start"]
            .map(|action| unit(action, "apt-daily.timer")),
    );

    assert!(
        host.holds("systemctl is-enabled apt-daily.timer && systemctl is-active apt-daily.timer")
    );
    host.undo(&done);
    assert_eq!(
        host.sh(
            "systemctl show -P LoadState apt-daily.timer; find /etc -path '*wants/apt-daily.timer'"
        ),
        "masked"
    );
}

#[test]
fn changes_to_the_units_that_carry_a_login_wait_for_a_confirmation() {
    let host = TestHost::boot();
    host.sh(
        r"cd /etc/systemd/system; mkdir ssh.service.d; printf '[Unit]\nRequires=a\\x2db.target\n' >ssh.service.d/a.conf
        printf '[Unit]\nRequires=base.target\n' >'a\x2db.target'; echo '[Unit]' >base.target
        systemctl daemon-reload; systemctl stop nftables; systemctl start base.target ssh",
    );
    let mut agent = host.agent();
    for change in [
        unit("service.start", "nftables"),
        unit("service.restart", "nftables"),
        unit("service.reload", "ssh"),
        unit("service.stop", "base.target"),
        unit("service.stop", "systemd-user-sessions"),
        step("unit.limit", json!({"unit": "user.slice", "tasks": 1})),
        step("unit.limit", json!({"unit": "user-1000.slice", "tasks": 1})),
    ] {
        assert_warns(&mut agent, change, TRIAL);
    }
    for action in ["service.stop", "service.disable"] {
        let outcome = host.carry_out([unit(action, "sshd")]);
        assert_state(&outcome, "awaiting_confirmation");
        host.confirm(outcome["txn"].as_str().unwrap());
    }
    assert!(!host.holds("systemctl is-active ssh || systemctl is-enabled ssh"));

    let enabled = host.carry_out([unit("service.enable", "ssh")]);
    assert_state(&enabled, "succeeded");
    assert_mentions(agent.call("undo", json!({"txn": enabled["txn"]})), TRIAL);
}

pub fn volumes_cannot_reach_sysknife(host: &TestHost) {
    host.sh("ln -s /var/lib /srv/link; mkdir /home/alice/data");
    let mut agent = host.agent();
    let run = |source: &str| {
        step(
            "container.run",
            json!({"name": "b", "image": IMAGE, "volumes": [format!("{source}:/a")]}),
        )
    };
    for source in [
        "/etc",
        "/var",
        "/run",
        "/var/lib/sysknife/audit",
        "/usr/local/bin",
        "/usr/lib/tmpfiles.d",
        "/dev",
    ] {
        assert_mentions(agent.try_plan([run(source)]).unwrap_err(), OWN);
    }
    for (source, cause) in [
        ("/srv/link", "is a link"),
        ("/srv/link/sysknife", OWN),
        ("/home/alice/data", "swap"),
    ] {
        assert_mentions(agent.try_plan([run(source)]).unwrap_err(), cause);
    }
    let link = step("file.link", json!({"path": "/srv/later", "target": "/var"}));
    assert!(agent.try_plan([link, run("/srv/later/lib")]).is_err());
}

pub fn a_name_that_starts_another_containers_id_leaves_that_one_alone(host: &TestHost) {
    let name = &host.sh(&format!(
        "podman create --name stranger {IMAGE} /bin/busybox true"
    ))[..2];
    let names = || host.sh("podman ps --all --format '{{.Names}}' | sort");

    host.job([step(
        "container.run",
        json!({"name": name, "image": IMAGE, "command": ["/bin/busybox", "sleep", "999"]}),
    )]);
    assert_eq!(names(), format!("{name}\nstranger"));

    host.job([step("container.remove", json!({"name": name}))]);
    assert_eq!(names(), "stranger");
}
