//! The daemon, on a booted host. The argument is the folder of release programs.

use serde_json::{Value, json};
use sysknife_vm_tests::timing::{median, rate, timed};
use sysknife_vm_tests::{Agent, TestHost, assert_mentions, assert_state, write_file};

const READS: usize = 20_000;

fn main() {
    let host = TestHost::boot_with(
        std::env::args()
            .nth(1)
            .expect("a folder of programs")
            .as_ref(),
    );
    let memory = || {
        host.sh(
            "awk '/VmRSS/ { printf \"%.1f MB\", $2 * 1024 / 1e6 }' /proc/$(systemctl show -P MainPID sysknifed)/status",
        )
    };
    let mut agent = host.agent();
    agent.call("doctor", json!({}));
    println!("idle daemon, resident: {}", memory());

    let file = json!({"action": "file.read", "args": {"path": "/etc/passwd"}});
    for call in [&json!({"action": "system.info"}), &file] {
        let mut times: Vec<_> = (0..READS)
            .map(|_| timed(|| read(&mut agent, call)))
            .collect();
        times.sort();
        let action = &call["action"];
        let [median, slow] = [READS / 2, READS * 99 / 100].map(|rank| times[rank]);
        println!(
            "{action} through MCP, {READS} times: median {median:.0?}, 99th percentile {slow:.0?}"
        );
    }
    println!("idle daemon after those reads, resident: {}", memory());
    for count in [6, 60] {
        let mut agents: Vec<_> = (0..count).map(|_| host.agent()).collect();
        println!(
            "{count} agents at once: {:.0} reads a second",
            rate(&mut agents, 30_000 / count, |agent| read(agent, &file))
        );
    }
    verify(&host);
    write(&host, &mut agent);
}

fn read(agent: &mut Agent, call: &Value) {
    assert_eq!(
        agent.request("tools/call", json!({"name": "read", "arguments": call}))["isError"],
        false
    );
}

fn verify(host: &TestHost) {
    let rows: f64 = host
        .sh("cat /var/lib/sysknife/audit/*.jsonl | wc -l")
        .parse()
        .unwrap();
    let rate = rows / median((0..5).map(|_| timed(|| host.assert_log_verifies()))).as_secs_f64();
    let openssl: f64 = host
        .sh("openssl speed -seconds 2 ed25519 2>/dev/null | awk 'END { print $NF }'")
        .parse()
        .unwrap();
    println!(
        "verifying {rows} rows: {rate:.0} a second, {:.1} times OpenSSL's {openssl:.0} signatures",
        rate / openssl
    );
}

/// Each run changes every line. Ansible gathers no facts, and its modules are piped, which is its fastest.
fn write(host: &TestHost, agent: &mut Agent) {
    host.sh("apt-get -qq install ansible-core");
    for bytes in [2_000, 20_000] {
        let content = |run: usize| {
            String::from_iter((0..bytes / 20).map(|line| format!("key{line:05} = {run:08}\n")))
        };
        let own = median((0..21).map(|run| {
            let mut txn = String::new();
            let planning = timed(|| txn = agent.plan([write_file("/srv/file", &content(run))]));
            host.approve(&txn);
            planning
                + timed(|| assert_state(&agent.call("execute", json!({"txn": txn})), "succeeded"))
        }));
        let ansible = median((0..5).map(|run| {
            let task = json!({"copy": {"dest": "/srv/file", "content": content(run)}});
            let play = json!([{"hosts": "localhost", "gather_facts": false, "tasks": [task]}]);
            host.sh(&format!("printf %s '{play}' >/root/play.json"));
            let command = "LC_ALL=C.UTF-8 ANSIBLE_PIPELINING=1 ansible-playbook /root/play.json </dev/null 2>&1 | cat";
            timed(|| assert_mentions(host.sh(command), "changed=1"))
        }));
        println!(
            "plan and execute a write of {bytes} bytes, without the person's time: {own:.0?}, {:.0} times as fast as ansible-playbook ({ansible:.0?})",
            ansible.div_duration_f64(own)
        );
    }
}
