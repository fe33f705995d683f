//! 64 clients on a booted host, among kills and a filling disk. `guest/soak` makes the load, and this judges it.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;
use sysknife_vm_tests::{Terminal, TestHost, events, eventually};

const USERS: [&str; 2] = ["alice", "carol"];
/// An allocator keeps some of what a burst took. In ten minutes, this is about 100 bytes for each request to the daemon.
const DAEMON_SLACK_KIB: u64 = 1024;
const CLIENT_SLACK_KIB: u64 = 128;

fn main() {
    let seconds: u32 = std::env::args()
        .nth(1)
        .and_then(|argument| argument.parse().ok())
        .expect("a number of seconds");
    let host = TestHost::boot_with(
        std::env::args()
            .nth(2)
            .expect("a folder of programs")
            .as_ref(),
    );
    host.sh("mkdir -p /srv/{disk,work,written} /etc/systemd/system/sysknifed.service.d
        mount -t tmpfs -o size=128m tmpfs /srv/disk
        for user in alice carol; do install -d -o $user -m 700 /srv/disk/$user; done
        printf '[Service]\nRestartSec=0\n' >/etc/systemd/system/sysknifed.service.d/quick.conf
        printf '[Service]\nType=oneshot\nExecStart=sh -c \"echo %%i >>/srv/runs\"\n' >/etc/systemd/system/count@.service
        systemctl daemon-reload");
    host.configure(r#"state_dir = "/srv/disk/state""#);

    let mut load =
        Terminal::run(host.command("root", &format!("cd /opt/guest; python3 -m soak {seconds}")));
    for _ in 0..seconds / 5 {
        println!("{}", load.wait_for("\n").trim());
    }
    load.succeeds();
    let report: Value = serde_json::from_str(&host.sh("cat /srv/soak.json")).unwrap();
    println!(
        "kills: {}\nturned away: {}",
        report["kills"], report["refused"]
    );
    assert!(
        report["kills"]["daemon"].as_u64() > Some(0),
        "the daemon was never killed"
    );
    let errors = host.sh("journalctl -q -u sysknifed");
    assert!(!errors.contains("panicked"), "{errors}");
    let ends: Vec<_> = errors
        .lines()
        .filter(|line| line.contains("Main process exited"))
        .collect();
    assert_eq!(
        Some(ends.len() as u64),
        report["kills"]["daemon"].as_u64(),
        "the daemon died unasked: {ends:#?}"
    );

    let growing = growth(report["samples"].as_array().unwrap());
    eventually("all runs have ended", || {
        host.holds("sysknife pending >/tmp/pending && ! grep running /tmp/pending")
    });
    let log = verified(&host, "/srv/disk/state");
    let journals = USERS
        .map(|user| verified(&host, &format!("/srv/disk/{user}/sysknife")))
        .concat();
    let rows: HashSet<_> = log.iter().chain(&journals).filter_map(key).collect();
    assert_nothing_is_lost(&report, &rows);
    assert_steps_ran_once(&host, &log);
    assert_calls_arrived_once(&host, &rows);
    assert!(growing.is_empty(), "{growing:#?}");
    println!("no acknowledged row is lost, nothing ran twice, and nothing grew");
}

fn verified(host: &TestHost, state: &str) -> Vec<Value> {
    host.sh(&format!(
        "sysknife audit verify --pubkey {state}/audit.pub {state}/audit"
    ));
    let rows = events(&host.sh(&format!("cat {state}/audit/*.jsonl")));
    println!("{state}: {} rows verify", rows.len());
    rows
}

/// A row as a client would name it: its kind, and the operation or the transaction.
fn key(event: &Value) -> Option<(&str, &str)> {
    let (kind, name) = match event["type"].as_str()? {
        "read" => ("read", &event["call"]["args"]["path"]),
        "call" if event["outcome"] != "passed" => return None,
        "call" => (
            if event["server"].is_null() {
                "hook"
            } else {
                "proxied"
            },
            &event["paths"][0],
        ),
        "ended" => (event["state"].as_str()?, &event["txn"]),
        kind => (kind, &event["txn"]),
    };
    Some((kind, name.as_str()?.rsplit('/').next()?))
}

fn assert_nothing_is_lost(report: &Value, rows: &HashSet<(&str, &str)>) {
    let mut counts = BTreeMap::<_, u32>::new();
    for told in report["acknowledged"].as_array().unwrap() {
        let kind = told[0].as_str().unwrap();
        let name = told[1].as_str().unwrap();
        assert!(
            rows.contains(&(kind, name)),
            "{told} was acknowledged, and has no row"
        );
        *counts.entry(kind).or_default() += 1;
    }
    println!("acknowledged: {counts:?}");
    for kind in ["read", "hook", "proxied", "succeeded"] {
        assert!(
            counts.contains_key(kind),
            "no {kind} was acknowledged, so this shows nothing"
        );
    }
}

fn assert_steps_ran_once(host: &TestHost, log: &[Value]) {
    let runs = host.sh("cat /srv/runs");
    let written = host.sh("ls /srv/written");
    let (ran, written): (HashSet<_>, HashSet<_>) =
        (runs.lines().collect(), written.lines().collect());
    assert_eq!(ran.len(), runs.lines().count(), "a step ran twice");
    let rows: HashSet<_> = log.iter().filter_map(key).collect();
    let proposals = log.iter().filter(|event| event["type"] == "proposed");
    let plans: HashMap<_, _> = proposals
        .map(|event| {
            (
                event["reason"].as_str().unwrap(),
                event["txn"].as_str().unwrap(),
            )
        })
        .collect();
    for name in ran.union(&written) {
        assert!(
            plans
                .get(name)
                .is_some_and(|txn| rows.contains(&("started", txn))),
            "{name} ran off the record"
        );
    }
    for (name, txn) in plans {
        let is = |state| rows.contains(&(state, txn));
        assert!(
            !is("succeeded") || ran.contains(name) && written.contains(name),
            "{txn} did not do all that it says"
        );
        assert!(
            is("succeeded") || is("unknown") || is("failed") || !written.contains(name),
            "{txn} left its file"
        );
    }
}

fn assert_calls_arrived_once(host: &TestHost, rows: &HashSet<(&str, &str)>) {
    let mut seen = HashSet::new();
    for name in host
        .sh("grep -ho 'op[0-9]*x[0-9]*' /home/*/received")
        .lines()
    {
        assert!(seen.insert(name), "{name} reached its server twice");
        assert!(
            rows.contains(&("proxied", name)),
            "{name} reached its server off the record"
        );
    }
}

/// Compares each process with itself, soon after the last kill and at the end. Returns what grew.
fn growth(samples: &[Value]) -> Vec<String> {
    let mut growing = Vec::new();
    for (program, slack) in [
        ("daemon", DAEMON_SLACK_KIB),
        ("proxy", CLIENT_SLACK_KIB),
        ("mcp", CLIENT_SLACK_KIB),
    ] {
        let of_program = || samples.iter().filter(|sample| sample["program"] == program);
        let pids: HashSet<_> = of_program()
            .filter(|sample| sample["window"] == "early")
            .map(|sample| &sample["pid"])
            .collect();
        for (measure, slack) in [("kib", slack), ("descriptors", 0)] {
            // Requests under way add to a sample, and a leak raises even the lowest.
            let lowest = |pid: &Value, window: &str| {
                let taken = of_program()
                    .filter(|sample| sample["pid"] == *pid && sample["window"] == window);
                taken
                    .filter_map(|sample| sample[measure].as_u64())
                    .min()
                    .unwrap_or_else(|| panic!("a {program} died unasked"))
            };
            let pairs = pids
                .iter()
                .map(|pid| (lowest(pid, "early"), lowest(pid, "late")));
            let (early, late) = pairs
                .max_by_key(|(early, late)| *late as i64 - *early as i64)
                .expect("no samples");
            let line = format!(
                "{program}, the worst of {}: {measure} from {early} to {late}",
                pids.len()
            );
            println!("{line}");
            growing.extend((late > early + slack).then_some(line));
        }
    }
    growing
}
