//! Power cuts. `SYSKNIFE_TEST_SEED` chooses other moments for them.

use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use crate::prelude::*;

const CUTS: u32 = 5;

/// Each start leaves a line on disk, so that the host itself says how often a step has run.
const TALLY: &str = r#"touch /srv/tally; cat >/etc/systemd/system/tally@.service <<END
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=sh -c 'echo %i >>/srv/tally; sync /srv/tally'
END
sync"#;

/// One plan, and what its clients were told before the power went.
struct Told {
    name: String,
    txn: Option<String>,
    approved: bool,
    outcome: Option<Value>,
}

impl Told {
    fn propose(host: &TestHost, name: String) -> Self {
        let tally = |end| {
            step(
                "service.restart",
                json!({"unit": format!("tally@{name}-{end}")}),
            )
        };
        let steps = [
            tally("first"),
            write_file(&format!("/srv/{name}"), &name),
            tally("last"),
        ];
        let plan = json!({"reason": name, "steps": steps});
        let answer = answer(
            host,
            &format!("echo '{plan}' | sysknife plan --json --file -"),
        );
        Self {
            name,
            txn: answer.map(|planned| planned["txn"].as_str().unwrap().into()),
            approved: false,
            outcome: None,
        }
    }

    fn approve(mut self, host: &TestHost) -> Self {
        host.approve(self.txn());
        self.approved = true;
        self
    }

    fn execute(&mut self, host: &TestHost) {
        // On a busy machine, an emulated run outlasts the usual wait.
        let answer = answer(
            host,
            &format!("sysknife execute --json --wait 600 {}", self.txn()),
        );
        self.outcome = answer
            .map(|mut ended| ended["state"].take())
            .filter(|state| state != "running");
    }

    fn txn(&self) -> &str {
        self.txn.as_deref().unwrap()
    }
}

/// None if the power went first.
fn answer(host: &TestHost, command: &str) -> Option<Value> {
    serde_json::from_str(&host.run_as("alice", command).stdout).ok()
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    (work(), start.elapsed())
}

/// A linear congruential generator, with Knuth's constants.
struct Chance(u64);

impl Chance {
    fn fraction(&mut self) -> f64 {
        self.0 = self
            .0
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        (self.0 >> 11) as f64 / (1u64 << 53) as f64
    }
}

#[test]
fn power_cuts_lose_nothing_acknowledged_and_run_nothing_twice() {
    let host = &*vm();
    let mut chance =
        Chance(std::env::var("SYSKNIFE_TEST_SEED").map_or(1, |seed| seed.parse().unwrap()));
    host.sh(TALLY);
    let mut all = Vec::new();
    for cut in 0..CUTS {
        let propose = |role| Told::propose(host, format!("{role}{cut}"));
        let idle = propose("idle").approve(host);
        let mut running = propose("running").approve(host);
        let mut approving = propose("approving");
        let mut terminal = host.terminal("bob", &format!("sysknife approve {}", approving.txn()));
        let word = terminal.word();

        // An undisturbed plan gives the scale, so that the cuts fall inside the work however fast this machine is.
        let (whole, proposal_time) = timed(|| propose("whole"));
        let mut whole = whole.approve(host);
        let ((), run_time) = timed(|| whole.execute(host));
        assert_eq!(whole.outcome, Some(json!("succeeded")));
        // Each cut falls in another fifth of the run. The other two requests are made shortly before it.
        let moment = (run_time + proposal_time)
            .mul_f64((f64::from(cut) + chance.fraction()) / f64::from(CUTS));
        let [approve_at, propose_at] = [0.5, 3.0]
            .map(|span| moment.saturating_sub(proposal_time.mul_f64(span * chance.fraction())));

        let proposing = thread::scope(|scope| {
            scope.spawn(|| running.execute(host));
            scope.spawn(|| {
                sleep(approve_at);
                terminal.type_line(&word).finish();
                approving.approved = terminal.screen().contains("approved");
            });
            let proposing = scope.spawn(|| {
                sleep(propose_at);
                propose("proposing")
            });
            sleep(moment);
            host.power_cut();
            proposing.join().unwrap()
        });
        assert_state(&host.agent().poke(idle.txn()), "expired");
        all.extend([idle, running, approving, whole, proposing]);
        assert_true_to_the_host(host, &all[all.len() - 5..]);
    }
    // Later cuts must have left the earlier records alone.
    assert_true_to_the_host(host, &all);
}

/// Asks for each plan to be run again, then compares what its clients were told, the log, and what ran.
fn assert_true_to_the_host(host: &TestHost, plans: &[Told]) {
    let mut agent = host.agent();
    let proposed = host.events("proposed");
    let states = plans.iter().map(|told| {
        let logged = proposed
            .iter()
            .find(|event| event["reason"] == *told.name)
            .map(|event| event["txn"].as_str().unwrap());
        assert!(
            told.txn.is_none() || told.txn.as_deref() == logged,
            "the proposal {} is lost",
            told.name
        );
        (
            logged,
            logged.map_or(json!("never proposed"), |txn| {
                agent.execute(txn)["state"].take()
            }),
        )
    });
    let states: Vec<_> = states.collect();
    host.assert_log_verifies();
    let log = events(&host.log());
    let on_disk = host.sh("cat /srv/tally; grep -s -d skip '' /srv/* | grep -v ^/srv/tally || :");

    for (told, (txn, state)) in plans.iter().zip(states) {
        let name = &told.name;
        let rows = |kind| {
            log.iter()
                .filter(|event| event["type"] == kind && txn.is_some_and(|txn| event["txn"] == txn))
                .count()
        };
        let marks = [
            format!("{name}-first"),
            format!("/srv/{name}:{name}"),
            format!("{name}-last"),
        ];
        let ran = marks.map(|mark| on_disk.lines().filter(|line| *line == mark).count());
        let approved = rows("approved");
        let started = rows("started");
        let told_of = (told.txn.is_some(), told.approved, &told.outcome);
        let story = format!(
            "{name}: {state}, ran {ran:?}, {approved} approved, {started} started, told {told_of:?}"
        );
        println!("{story}");

        assert!(
            !told.approved || approved == 1,
            "an approval is lost: {story}"
        );
        assert!(
            told.outcome
                .as_ref()
                .is_none_or(|outcome| *outcome == state),
            "an outcome is lost: {story}"
        );
        assert!(
            1 >= approved && approved >= started && started >= ran[0],
            "it ran twice or unapproved: {story}"
        );
        assert!(
            ran.is_sorted_by(|earlier, later| earlier >= later),
            "a step was lost or repeated: {story}"
        );
        let is_true = match state.as_str().unwrap() {
            "never proposed" | "proposed" => approved == 0,
            "expired" => approved == 1 && started == 0,
            "failed" => ran == [0; 3],
            "succeeded" => ran == [1; 3],
            "unknown" => started == 1,
            _ => false,
        };
        assert!(is_true, "the state is not true: {story}");
    }
}

#[test]
fn an_unconfirmed_change_to_sshd_is_reverted_after_a_power_cut_with_no_client() {
    const FILE: &str = "/etc/ssh/sshd_config.d/port.conf";
    let host = vm();
    let waiting = host.carry_out([
        write_file(FILE, "Port 2222\n"),
        step("service.restart", json!({"unit": "ssh"})),
    ]);
    assert_state(&waiting, "awaiting_confirmation");
    host.sh("ss -Htln sport 2222 | grep .");

    host.power_cut();
    // The log is read from its files: a request would start the daemon through its socket.
    let ending = || {
        host.events("ended")
            .into_iter()
            .find(|event| event["txn"] == waiting["txn"])
    };
    eventually("the transaction has ended", || ending().is_some());
    assert_state(&ending().unwrap(), "rolled_back");
    assert!(!host.exists(FILE));
    host.sh("ss -Htln sport 22 | grep .; test -z \"$(ss -Htln sport 2222)\"");
    host.assert_log_verifies();
}

#[test]
fn an_orderly_reboot_does_not_keep_an_unconfirmed_change_either() {
    const FILE: &str = "/etc/ssh/sshd_config.d/port.conf";
    let host = vm();
    let waiting = host.carry_out([
        write_file(FILE, "Port 2223\n"),
        step("service.restart", json!({"unit": "ssh"})),
    ]);
    assert_state(&waiting, "awaiting_confirmation");

    host.reboot();

    eventually("SSH is back on its port", || {
        !host.exists(FILE) && host.holds("ss -Htln sport 22 | grep .")
    });
    let txn = waiting["txn"].as_str().unwrap();
    eventually("it is on record", || {
        host.agent().show(txn)["state"] == "rolled_back"
    });
}

#[test]
fn the_reserve_frees_an_ext4_disk_that_is_full_even_for_root() {
    let host = vm();
    host.sh(
        "truncate -s 96M /var/tmp/small.img; mkfs.ext4 -q /var/tmp/small.img; mkdir /mnt/small
        mount -o loop /var/tmp/small.img /mnt/small",
    );
    host.configure(r#"state_dir = "/mnt/small/sysknife""#);
    host.sh(
        "sysknife doctor; cd /mnt/small; cat /dev/zero >hog || true; sync
        for n in $(seq 300); do head -c 1K /dev/zero >crumb$n || break; sync crumb$n; done",
    );
    assert!(!host.holds("head -c 8K /dev/zero >/mnt/small/more"));

    host.job([step("file.discard", json!({"path": "/mnt/small/hog"}))]);

    assert!(host.holds("head -c 8M /dev/zero >/mnt/small/more"));
    host.sh("sysknife audit verify --pubkey /mnt/small/sysknife/audit.pub");
    host.configure("");
}
