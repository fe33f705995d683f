//! Three hosts and a controller. Setting them up takes most of the time, so there is one test, in steps.

mod site;

use std::time::Instant;

use sysknife_vm_tests::manual::block_with;

use self::site::*;
use crate::prelude::*;

#[test]
fn three_hosts_are_installed_changed_in_one_rollout_and_audited() {
    let start = Instant::now();
    let site = Site::boot();
    macro_rules! steps {
        ($($step:ident,)*) => {$(
            eprintln!("{:>4} s: {}", start.elapsed().as_secs(), stringify!($step));
            $step(&site);
        )*};
    }
    steps![
        the_role_installs_and_a_second_run_changes_nothing,
        the_timers_ship_by_themselves,
        without_a_key_the_hosts_own_prompt_approves,
        one_plan_and_one_rollout_change_all_three,
        a_roll_out_stops_at_the_first_failure,
        an_agent_reaches_the_listed_hosts_only,
        the_documented_commands_reach_the_hosts_and_the_database,
        an_outage_of_the_database_loses_and_doubles_nothing,
        a_shipper_can_only_add_to_its_own_log,
        a_wrong_authority_or_name_is_refused,
        the_history_covers_all_hosts,
        the_auditor_checks_the_signed_approvals,
        rows_and_a_checkpoint_verify_on_the_collector,
        a_stopped_timer_is_silence,
        deleted_rows_are_a_gap_and_a_rewritten_log_is_a_fork,
        the_role_does_not_replace_a_key_that_differs,
    ];
}

fn the_role_installs_and_a_second_run_changes_nothing(site: &Site) {
    assert_omits(site.ansible("--diff -v").succeeded(), "p@ss");

    for (name, host) in NAMES.iter().zip(&site.hosts) {
        assert_eq!(
            site.controller
                .sh(&format!("cat /srv/site/keys/{name}.pub")),
            host.sh("sysknife audit pubkey")
        );
        assert_eq!(
            host.sh("stat -c '%a %U' /etc/sysknife/ship.env"),
            "600 root"
        );
        assert_mentions(host.sh("getent passwd ann"), "/nologin");
    }
    let programs = site
        .hosts
        .each_ref()
        .map(|host| host.sh("command -v sysknife"));
    assert_eq!(
        programs,
        [
            "/usr/bin/sysknife",
            "/usr/bin/sysknife",
            "/usr/local/bin/sysknife"
        ]
    );
    let members = site.hosts[2].sh("getent group sysknife{,-approvers,-auditors} | cut -d: -f4");
    assert_eq!(members, "alice,bob,carol\nbob\ncarol");

    let again = site.ansible("").succeeded();
    assert_eq!(again.matches("changed=0 ").count(), 3, "{again}");
}

fn the_timers_ship_by_themselves(site: &Site) {
    eventually("each has shipped", || {
        site.sql("select count(distinct host) from sysknife.checkpoints") == "3"
    });
    site.assert_verdict("", 0, ["intact"; 3]);
}

fn without_a_key_the_hosts_own_prompt_approves(site: &Site) {
    let proposed = site
        .alice("sysknife plan file.write path=/srv/prompt content=x --host web1 --json")
        .json();
    let txn = proposed["txn"].as_str().unwrap();
    let mut terminal = site
        .controller
        .terminal("alice", proposed["approve_with"].as_str().unwrap());
    terminal.type_the_word().type_password(PASSWORD).succeeds();

    site.alice(&format!("sysknife execute {txn} --host web1"))
        .succeeded();
    assert!(site.hosts[0].exists("/srv/prompt"));
    assert_eq!(site.hosts[0].events("approved")[0]["method"], "polkit");
}

fn one_plan_and_one_rollout_change_all_three(site: &Site) {
    site.alice(r#"echo 'key = "~/.ssh/id_approver"' >>~alice/.config/sysknife/hosts.toml"#)
        .succeeded();
    for (host, old) in site.hosts.iter().zip(["usual", "peculiar", "usual"]) {
        host.sh(&format!("echo {old} >/srv/notice"));
    }

    let screen = site
        .rollout("file.write path=/srv/notice content=new")
        .succeeds();

    assert_eq!(
        ["-usual", "-peculiar"].map(|word| screen.matches(word).count()),
        [1, 1],
        "{screen}"
    );
    assert!(
        screen
            .lines()
            .any(|line| line.contains("on web1, ") && line.contains("on web3, requested by")),
        "{screen}"
    );
    assert_mentions(&screen, "2 different previews");
    for host in &site.hosts {
        assert_eq!(host.sh("cat /srv/notice"), "new");
        let approved = host.events("approved").pop().unwrap();
        assert_eq!(
            [&approved["method"], &approved["by"]["name"]],
            ["ssh-key", "ann"]
        );
    }
}

fn a_roll_out_stops_at_the_first_failure(site: &Site) {
    for (host, program) in site.hosts.iter().zip(["true", "false", "true"]) {
        let unit = format!("[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart={program}");
        host.sh(&format!(
            "echo '{unit}' >/etc/systemd/system/shop.service; systemctl daemon-reload"
        ));
    }
    let approvals = site.hosts[2].events("approved");

    assert_mentions(
        site.rollout("service.start unit=shop").fails(),
        "Nothing was approved on web3",
    );

    assert_eq!(
        site.hosts
            .each_ref()
            .map(|host| host.holds("systemctl is-active shop")),
        [true, false, false]
    );
    assert_eq!(site.hosts[2].events("approved"), approvals);
    let left = site.alice("sysknife pending --host web3 --json").json()["transactions"][0].take();
    assert_state(&left, "proposed");
    site.alice(&format!("sysknife cancel {} --host web3", left["txn"]))
        .succeeded();
}

fn an_agent_reaches_the_listed_hosts_only(site: &Site) {
    let mut agent = site.controller.agent();
    let steps = [write_file("/srv/by-agent", "x")];
    let proposed = agent.call(
        "plan",
        json!({"host": "web2", "reason": "a test", "steps": steps}),
    );
    site.controller
        .terminal("alice", proposed["approve_with"].as_str().unwrap())
        .type_the_word()
        .succeeds();

    assert_state(
        &agent.call("execute", json!({"host": "web2", "txn": proposed["txn"]})),
        "succeeded",
    );
    assert_eq!(
        site.hosts
            .each_ref()
            .map(|host| host.exists("/srv/by-agent")),
        [false, true, false]
    );
    // web1's address, which ssh could reach.
    let unlisted = agent.attempt("history", json!({"host": "10.9.0.10"}));
    assert_mentions(unlisted.unwrap_err(), "not among the configured hosts");
}

fn the_documented_commands_reach_the_hosts_and_the_database(site: &Site) {
    let readme = block_with("sh", "--key ~/.ssh/id_approver");
    let remote: Vec<_> = readme
        .lines()
        .filter(|line| line.contains("--host"))
        .collect();
    // Smaller packages than nginx, and a unit that is there.
    for (package, commands) in [
        ("hello", block_with("sh", "--host web1")),
        ("busybox-static", remote.join("\n")),
    ] {
        let commands = commands
            .replace("unit=nginx", "unit=ssh")
            .replace("nginx", package);
        site.controller
            .terminal("alice", &commands)
            .type_the_word()
            .succeeds();
        for host in site.hosts.iter() {
            host.sh(&format!("dpkg --status {package}"));
        }
    }
    site.ship_all();
    let auditing = block_with("sh", "export SYSKNIFE_DATABASE");
    assert_mentions(
        site.as_role("ann", auditing.split_once('\n').unwrap().1)
            .succeeded(),
        "names=hello",
    );
}

fn an_outage_of_the_database_loses_and_doubles_nothing(site: &Site) {
    // The lock holds web1's run between its rows and its checkpoint.
    let lock = "systemd-run --uid postgres psql audit -c 'lock sysknife.checkpoints; select pg_sleep(600)'";
    let locks =
        |which: &str| site.sql(&format!("select count(*) from pg_locks where {which}")) != "0";
    site.controller.sh(lock);
    eventually("the table is locked", || {
        locks("mode = 'AccessExclusiveLock' and locktype = 'relation'")
    });
    site.hosts[0].sh("systemctl start --no-block sysknife-ship");
    eventually("a run waits", || locks("not granted"));
    site.database("stop -m immediate");

    site.rollout("file.write path=/srv/outage content=x")
        .succeeds();
    for host in &site.hosts {
        assert!(host.exists("/srv/outage") && !ships(host));
    }
    site.database("start");
    site.ship_all();
    site.ship_all();

    for (name, host) in NAMES.iter().zip(&site.hosts) {
        assert_eq!(
            site.sql(&format!(
                "select line from sysknife.rows where host = '{name}' order by seq"
            )),
            host.log()
        );
    }
    site.assert_verdict("", 0, ["intact"; 3]);
}

fn a_shipper_can_only_add_to_its_own_log(site: &Site) {
    let psql = |statement: &str| {
        site.as_role(
            "web1",
            &format!(r#"psql "$SYSKNIFE_DATABASE" -At -c "{statement}""#),
        )
    };
    for statement in [
        "select line from sysknife.rows",
        "select note from sysknife.checkpoints",
        "update sysknife.rows set line = ''",
        "update sysknife.logs set retired = true",
        "delete from sysknife.rows",
        "truncate sysknife.checkpoints",
        "insert into sysknife.rows (host, log, seq, line) values ('web2', '', 0, '')",
        "insert into sysknife.checkpoints (log, note, received) values ('', '', 'tomorrow')",
        "set role web2",
    ] {
        assert_mentions(psql(statement).failed(), "permission denied");
    }
    let last_rows = ["web1", "web2"].map(|name| {
        let log = site.sql(&format!(
            "select log from sysknife.logs where host = '{name}'"
        ));
        psql(&format!("select count(*) from sysknife.last_row('{log}')")).succeeded()
    });
    assert_eq!(last_rows, ["1\n", "0\n"]);
}

fn a_wrong_authority_or_name_is_refused(site: &Site) {
    let ship = |edit: &str| {
        let script =
            format!(r#"set -a; . <(sed '{edit}' /etc/sysknife/ship.env); sysknife audit ship"#);
        site.hosts[0].run_as("root", &script).failed()
    };
    site.hosts[0].sh(&format!(
        "echo '{}' >/srv/stranger.pem",
        site.controller.sh("cat /srv/site/stranger.pem")
    ));

    assert_mentions(
        ship("s,/etc/sysknife/database.pem,/srv/stranger.pem,"),
        "UnknownIssuer",
    );
    assert_mentions(ship("s,@controller/,@10.9.0.1/,"), "not valid for name");
    assert_mentions(
        ship("s,sslrootcert=,sslmode=disable\\&&,"),
        "only for a database on this machine",
    );
}

fn the_history_covers_all_hosts(site: &Site) {
    let history = site
        .as_role("ann", "sysknife history --database --limit 3 --json")
        .json();
    let mut hosts = column(&history["transactions"], "host");
    hosts.sort();
    assert_eq!(hosts, NAMES);
    assert_eq!(column(&history["transactions"], "state"), ["succeeded"; 3]);
    assert_eq!(
        site.as_role("ann", "sysknife history --database")
            .succeeded()
            .matches("/srv/notice")
            .count(),
        3
    );
}

fn the_auditor_checks_the_signed_approvals(site: &Site) {
    site.controller
        .sh("cd /srv/site; echo ann $(cat ann.pub) >enrolled; echo ann $(cat ~alice/.ssh/id_ed25519.pub) >other");
    site.assert_verdict("--approvers enrolled", 0, ["intact"; 3]);
    site.assert_verdict("--approvers other", 1, ["broken"; 3]);
}

fn rows_and_a_checkpoint_verify_on_the_collector(site: &Site) {
    let host = &site.hosts[0];
    install(host, "rsyslog");
    host.sh("sed s/collector.example.org/controller/ /mnt/files/rsyslog/host.conf >/etc/rsyslog.d/10-sysknife.conf
        rsyslogd -N1; systemctl restart rsyslog");
    add_rows(host, 1000);
    // Nothing listens yet, so the rows are in the queue, which must outlast rsyslog. A new start sends a checkpoint.
    host.sh("logger -t sysknife-audit '{\"sig\": \"not from the unit\"}'; systemctl restart rsyslog sysknife-forward");
    site.controller.sh(
        "cp /mnt/files/rsyslog/collector.conf /etc/rsyslog.d/10-sysknife.conf
        rsyslogd -N1; systemctl restart rsyslog",
    );

    await_copy_of_web1(site);

    host.agent()
        .plan((0..12).map(|number| write_file(&format!("/srv/{number}{}", "é x".repeat(60)), "")));
    assert!(host.log().lines().any(|line| line.len() > 7000));
    // Every row is sent again, which must do no harm.
    host.sh("systemctl stop sysknife-forward; rm /var/lib/sysknife-forward/position; systemctl start sysknife-forward");
    await_copy_of_web1(site);
}

/// By the commands in the documentation.
#[track_caller]
fn await_copy_of_web1(site: &Site) {
    let log = site.hosts[0].log();
    let verify = format!(
        "cd /var/log/sysknife; {}
        sysknife audit verify --json --pubkey /srv/site/keys/web1.pub --checkpoint web1.checkpoint web1.jsonl",
        block_with("sh", "web1.log")
    );
    eventually(
        "a checkpoint of every row verifies on the collector",
        || {
            let verified = site.controller.run_as("root", &verify);
            verified.code == Some(0) && verified.json()["checkpoint_rows"] == log.lines().count()
        },
    );
    assert!(site.controller.sh("cat /var/log/sysknife/web1.jsonl") == log);
}

fn a_stopped_timer_is_silence(site: &Site) {
    site.hosts[2].sh("systemctl stop sysknife-ship.timer sysknife-ship.service");
    site.sql("update sysknife.checkpoints set received = received - interval '16 minutes'");
    for host in &site.hosts[..2] {
        assert!(ships(host));
    }
    site.assert_verdict("", 2, ["intact", "intact", "silent"]);
}

fn deleted_rows_are_a_gap_and_a_rewritten_log_is_a_fork(site: &Site) {
    site.sql("delete from sysknife.rows where host = 'web1' and seq in (3, 4)");

    let host = &site.hosts[1];
    let rows = site.hosts[1].log().lines().count();
    host.sh("systemctl stop sysknife-ship.timer sysknife-forward sysknifed.socket sysknifed.service
        sed -i '\\,/srv/by-agent,,$d' /var/lib/sysknife/audit/*.jsonl; systemctl start sysknifed.socket");
    add_rows(host, rows);
    assert_omits(host.log(), "/srv/by-agent");
    host.assert_log_verifies();
    assert!(!ships(host));

    site.assert_verdict("", 1, ["gap", "fork", "silent"]);
}

fn the_role_does_not_replace_a_key_that_differs(site: &Site) {
    site.controller
        .sh("cd /srv/site/keys; cp web2.pub web1.pub");
    let run = site.ansible("--limit web1 --start-at-task 'Ask for the first public key'");

    assert_mentions(&run.stdout, "web1 has another key than");
    run.failed();
    assert!(
        site.controller
            .holds("cd /srv/site/keys; cmp web1.pub web2.pub")
    );
}
