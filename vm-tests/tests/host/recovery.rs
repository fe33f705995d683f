//! Kills at random points, and a full disk.

use std::collections::HashSet;

use crate::prelude::*;

#[test]
fn after_200_kills_nothing_ran_twice_or_unapproved_and_no_acknowledged_row_is_lost() {
    let host = TestHost::boot();
    host.sh("mkdir /srv/kills /etc/systemd/system/sysknifed.service.d
        printf '[Service]\nRestartSec=0\n' >/etc/systemd/system/sysknifed.service.d/quick.conf
        printf '[Service]\nType=oneshot\nExecStart=sh -c \"echo %%i >>/srv/runs\"\n' >/etc/systemd/system/count@.service
        systemctl daemon-reload");

    let screen =
        Terminal::run(host.command("root", "cd /opt/guest; python3 kill_at_random.py 200"))
            .succeeds();

    // Each line is something that the daemon had acknowledged: `proposed TXN NUMBER`, `approved TXN` or `STATE TXN`.
    let told: Vec<Vec<_>> = screen
        .lines()
        .filter(|line| *line != "kill")
        .map(|line| line.split(' ').collect())
        .collect();
    assert_eq!(screen.lines().count() - told.len(), 200);
    eventually("all runs have ended", || {
        host.holds("sysknife pending >/tmp/pending && ! grep running /tmp/pending")
    });
    host.assert_log_verifies();
    let log = events(&host.log());
    let logged = |kind: &str, txn: &str| {
        log.iter()
            .find(|event| event["type"] == kind && event["txn"] == txn)
    };
    let runs = host.sh("cat /srv/runs");
    assert_eq!(
        runs.lines().count(),
        runs.lines().collect::<HashSet<_>>().len(),
        "a step ran twice"
    );
    let written = host.sh("ls /srv/kills");

    let mut explained = 0;
    for words in &told {
        match words[..] {
            ["proposed", txn, number] => {
                assert!(logged("proposed", txn).is_some(), "{txn}");
                let succeeded =
                    logged("ended", txn).is_some_and(|event| event["state"] == "succeeded");
                let [ran, wrote] =
                    [&runs, &written].map(|list| list.lines().any(|line| line == number));
                assert_eq!([ran, wrote], [succeeded; 2], "{txn} is not in a true state");
                explained += usize::from(ran && logged("approved", txn).is_some());
            }
            ["approved", txn] => assert!(logged("approved", txn).is_some(), "{txn}"),
            [state, txn] => assert_eq!(logged("ended", txn).unwrap()["state"], state),
            _ => panic!("{words:?}"),
        }
    }
    assert_eq!(explained, runs.lines().count());
    let successes = screen
        .split("proposed ")
        .filter_map(|story| Some(story.split_once("succeeded")?.0));
    let survivors = successes.filter(|story| story.contains("kill")).count();
    println!("{explained} plans succeeded, {survivors} of them across a kill");
    assert!(
        survivors >= 10,
        "too few plans lived through a kill for this to show anything"
    );
}

#[test]
fn a_torn_last_row_is_set_aside_and_recorded() {
    let host = TestHost::boot();
    host.job([write_file("/srv/mark", "")]);
    host.sh("systemctl stop sysknifed; printf '{\"sig\":\"half' >>$(ls /var/lib/sysknife/audit/*.jsonl)");

    host.job([write_file("/srv/other", "")]);

    let aside = host.events("daemon_started")[1]["torn_row"].take();
    assert_eq!(host.sh(&format!("cat {aside}")), "{\"sig\":\"half");
    host.assert_log_verifies();
}

#[test]
fn on_a_full_disk_the_reserve_carries_a_plan_and_once_it_is_spent_nothing_is_lost() {
    let host = TestHost::boot();
    host.sh("mkdir /srv/disk; mount -t tmpfs -o size=4m tmpfs /srv/disk");
    host.configure(r#"state_dir = "/srv/disk/state""#);
    let mut agent = host.agent();
    agent.read("system.disks", json!({}));
    let fill = || host.sh("cat /dev/zero >>/srv/disk/hog 2>/dev/null || true");
    fill();

    // Reads cannot use it all up.
    let reads = (0..10_000)
        .take_while(|_| {
            agent
                .attempt("read", json!({"action": "system.info"}))
                .is_ok()
        })
        .count();
    assert!((100..10_000).contains(&reads));
    let done = host.job([write_file("/srv/mark", "")]);

    let approved = agent.plan([write_file("/srv/later", "")]);
    host.approve(&approved);
    let refusal =
        (0..100).find_map(|_| (fill(), agent.try_plan([write_file("/srv/never", "")]).err()).1);
    assert_mentions(refusal.unwrap(), "No space left");
    fill();
    assert!(
        agent.attempt("execute", json!({"txn": approved})).is_err() && !host.exists("/srv/later")
    );

    host.sh("rm /srv/disk/hog");
    assert_state(&agent.execute(&approved), "succeeded");
    host.undo(&done);
    eventually("the reserve has grown back", || {
        host.holds("test $(stat -c %s /srv/disk/state/reserve) -gt 500000")
    });
    let verdict = host
        .run_as(
            "root",
            "sysknife audit verify --json --pubkey /srv/disk/state/audit.pub",
        )
        .json();
    assert!(verdict["status"] == "intact" && verdict["rows"].as_u64() > Some(reads as u64));
}
