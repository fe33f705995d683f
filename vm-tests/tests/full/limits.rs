//! The limits of docs/limits.md that need a host. These boot containers, and move the clock of sysknife's own programs.

use std::fs::File;
use std::time::Duration;

use crate::prelude::*;

struct Clock<'h> {
    host: &'h TestHost,
    ahead: u64,
}

impl<'h> Clock<'h> {
    /// Through libfaketime, which reads the offset from a file at every call.
    fn of(host: &'h TestHost) -> Self {
        let library = format!(
            "/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1",
            std::env::consts::ARCH
        );
        let mut install = host.command(
            "root",
            "cat >/usr/lib/libfaketime.so; echo +0 >/etc/ahead; cd /etc/systemd/system
            for unit in sysknifed sysknife-worker-; do mkdir $unit.service.d; echo '[Service]
            Environment=LD_PRELOAD=/usr/lib/libfaketime.so FAKETIME_TIMESTAMP_FILE=/etc/ahead FAKETIME_NO_CACHE=1
            ' >$unit.service.d/clock.conf; done
            systemctl daemon-reload; systemctl restart sysknifed",
        );
        Finished::of(install.stdin(File::open(library).unwrap())).succeeded();
        Self { host, ahead: 0 }
    }

    fn skip(&mut self, seconds: u64) {
        self.ahead += seconds;
        self.host.sh(&format!(
            "echo +{} >/etc/ahead.new; mv /etc/ahead.new /etc/ahead",
            self.ahead
        ));
        // An idle daemon would sleep for as long as it had meant to.
        self.host.sh("sysknife pending");
        std::thread::sleep(Duration::from_secs(2));
    }

    /// `condition` holds on the host now, and 20 s before the limit, and stops holding at the limit.
    #[track_caller]
    fn assert_lasts(&mut self, seconds: u64, condition: &str) {
        eventually(condition, || self.host.holds(condition));
        self.skip(seconds - 20);
        assert!(self.host.holds(condition), "it ended early");
        self.skip(20);
        assert!(!self.host.holds(condition), "it goes on");
    }
}

fn hang(host: &TestHost, program: &str) {
    host.sh(&format!(
        "printf '#!/bin/sh\\nexec sleep 77777' | install /dev/stdin /usr/sbin/{program}"
    ));
}

const IS_HANGING: &str = "pgrep -fx 'sleep 77777'";
/// State 03 is that of a connection.
const IS_CONNECTED: &str = "grep ' 03 .*/daemon.sock' /proc/net/unix";

#[test]
fn an_idle_connection_lasts_a_minute_a_review_30_and_a_password_prompt_3() {
    let host = TestHost::boot();
    let mut clock = Clock::of(&host);
    let txn = host.agent().plan([write_file("/srv/file", "")]);

    let _idle = Agent::spawn(host.command(
        "alice",
        "cd /opt/guest; exec python3 -c 'import raw_client; kept = raw_client.connect(); open(0).read()'",
    ));
    clock.assert_lasts(60, IS_CONNECTED);

    let mut reader = host.terminal("alice", &format!("sysknife approve {txn}"));
    reader.word();
    clock.assert_lasts(30 * 60, IS_CONNECTED);

    let mut forgetful = host.terminal("alice", &format!("sysknife approve {txn}"));
    forgetful.type_the_word().wait_for("Password: ");
    clock.assert_lasts(3 * 60, "pgrep -x sysknife-author");
    assert_mentions(forgetful.fails(), "no password was given in time");
}

#[test]
fn a_reads_program_has_a_minute_and_the_listing_of_an_archive_5() {
    let host = TestHost::boot();
    let mut clock = Clock::of(&host);
    host.sh("tar -cf /srv/site.tar -C /etc hostname");
    for (program, seconds, command) in [
        ("apt-cache", 60, "read package.search word=nginx"),
        (
            "tar",
            300,
            "plan archive.extract archive=/srv/site.tar path=/srv/site",
        ),
    ] {
        hang(&host, program);
        let mut asking = Terminal::run(host.command("alice", &format!("sysknife {command}")));
        clock.assert_lasts(seconds, IS_HANGING);
        assert_mentions(asking.fails(), &format!("stopped after {seconds} s"));
    }
}

#[test]
fn a_step_waits_10_minutes_for_the_package_lock_and_4_hours_for_its_program() {
    let host = TestHost::boot();
    let mut clock = Clock::of(&host);
    let mut agent = host.agent();
    let mut holder =
        Terminal::run(host.command("root", "exec python3 /opt/guest/hold_apt_lock.py"));
    holder.wait_for("holding");
    let locked_out = agent.plan([step("package.install", json!({"names": ["hello"]}))]);
    let stuck = agent.plan([step("group.create", json!({"name": "shop"}))]);
    for txn in [&locked_out, &stuck] {
        host.approve(txn);
    }

    eventually("it waits", || {
        agent.poke(&locked_out)["message"]
            .as_str()
            .unwrap()
            .contains("lock")
    });
    clock.assert_lasts(
        10 * 60,
        &format!("systemctl show -P MainPID sysknife-worker-{locked_out} | grep -vx 0"),
    );
    assert_mentions(agent.execute(&locked_out), "lock for 10 minutes");

    hang(&host, "groupadd");
    agent.poke(&stuck);
    clock.assert_lasts(4 * 3600, IS_HANGING);
    assert_mentions(agent.execute(&stuck), "stopped after 14400 s");
}

#[test]
fn the_daemons_verdict_on_its_log_is_reused_for_30_seconds() {
    let host = TestHost::boot();
    let mut clock = Clock::of(&host);
    let verified =
        r#"cd /opt/guest; python3 -c 'from raw_client import *; print(call(connect(), "verify"))'"#;
    let first = host.sh(verified);
    host.agent().read("system.info", json!({}));

    clock.assert_lasts(30, &format!("test \"$({verified})\" = \"{first}\""));
}

#[test]
fn a_run_of_the_shipper_is_given_10_minutes() {
    let unit = TestHost::boot().sh("systemctl show -P TimeoutStartUSec sysknife-ship.service");
    assert_eq!(unit, "10min");
}

#[test]
fn a_search_returns_at_most_200_packages() {
    let found = TestHost::boot()
        .agent()
        .read("package.search", json!({"word": "e"}));
    assert!(found["matches"].as_u64() > Some(200));
    assert_eq!(found["packages"].as_array().unwrap().len(), 200);
}

#[test]
fn a_secret_has_at_most_2048_bytes() {
    let host = TestHost::boot();
    let txn = host
        .agent()
        .plan([step("user.set_password", json!({"name": "carol"}))]);
    let mut too_long = host.terminal("bob", &format!("sysknife approve {txn}"));
    too_long.type_secret(&"x".repeat(2049));

    assert_mentions(too_long.type_the_word().fails(), "1 to 2048 bytes");

    host.approve_typing(&txn, &[&"x".repeat(2048)]);
}
