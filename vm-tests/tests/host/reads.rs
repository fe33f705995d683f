//! Reads against the real host. The jobs use the rest.

use crate::prelude::*;

#[track_caller]
fn row<'a>(rows: &'a Value, key: &str, value: impl Into<Value>) -> &'a Value {
    let value = value.into();
    rows.as_array()
        .unwrap()
        .iter()
        .find(|row| row[key] == value)
        .unwrap_or_else(|| panic!("no {key} {value} in {rows:#}"))
}

#[test]
fn reads_agree_with_the_hosts_own_tools_and_are_logged() {
    let host = TestHost::boot();
    host.sh("usermod -aG systemd-journal alice; apt-get -qq install ufw; ufw allow from 10.0.0.0/8 to any port 5432 proto tcp
        mkdir /srv/small; mount -t tmpfs -o size=1m tmpfs /srv/small; head -c 512K /dev/zero >/srv/small/half
        printf 'a\\377' >/srv/binary; systemctl start ssh
        systemd-run -q --wait --unit=broken sh -c 'echo The Needle; exit 7' || true; journalctl --sync");
    let sshd: u64 = host.sh("systemctl show -P MainPID ssh").parse().unwrap();
    let mut agent = host.agent();

    let system = agent.read("system.info", json!({}));
    assert_eq!(
        [&system["hostname"], &system["kernel"]],
        [&host.sh("uname -n"), &host.sh("uname -r")]
    );
    assert_eq!(
        system["memory_bytes"].to_string(),
        host.sh("free -b | awk '/Mem/ { print $2 }'")
    );

    let disks = agent.read("system.disks", json!({}));
    let small = row(&disks["disks"], "mount_point", "/srv/small");
    assert_eq!(
        [&small["total_bytes"], &small["used_percent"]],
        [1 << 20, 50]
    );

    let processes = agent.read("process.list", json!({"matching": "sshd"}));
    let process = row(&processes["processes"], "pid", sshd);
    assert_eq!(
        [&process["user"], &process["unit"]],
        ["root", "ssh.service"]
    );
    assert!(process["memory_bytes"].as_u64() > Some(1 << 20));

    let ports = agent.read("network.ports", json!({}));
    for address in ["0.0.0.0", "::"] {
        let listener = json!({"protocol": "tcp", "address": address, "port": 22, "pid": sshd, "process": "sshd"});
        assert!(
            ports["ports"].as_array().unwrap().contains(&listener),
            "{ports}"
        );
    }
    assert_eq!(
        agent.read("check.tcp", json!({"host": "localhost", "port": 22}))["reachable"],
        true
    );
    assert_eq!(
        agent.read("check.tcp", json!({"host": "localhost", "port": 9}))["reachable"],
        false
    );

    let status = agent.read("service.status", json!({"unit": "broken"}));
    assert_eq!(
        (&status["active"], &status["exit_status"]),
        (&json!("failed"), &json!(7))
    );
    row(
        &agent.read("service.list", json!({"failed": true}))["units"],
        "unit",
        "broken.service",
    );
    let found = agent.read(
        "journal.search",
        json!({"unit": "broken", "pattern": "^the needle", "since": "1 hour ago"}),
    );
    assert_eq!(
        (
            found["entries"].as_array().unwrap().len(),
            &found["entries"][0]["message"]
        ),
        (1, &json!("The Needle"))
    );
    assert_eq!(
        agent.read("journal.search", json!({"pattern": "no such words"})),
        json!({"entries": []})
    );

    assert_eq!(
        agent.read("file.read", json!({"path": "/etc/hostname"}))["content"],
        "testhost\n"
    );
    assert_eq!(
        agent.read("file.read", json!({"path": "/srv/binary"}))["content"],
        "Yf8="
    );
    assert_eq!(
        agent.read("file.list", json!({"path": "/srv/small"}))["entries"][0]["bytes"],
        512 << 10
    );

    let packages = agent.read(
        "package.status",
        json!({"names": ["bash", "hello", "no-such"]}),
    );
    assert_eq!(
        packages["packages"][0]["installed"],
        host.sh("dpkg-query -W -f '${Version}' bash")
    );
    assert!(
        packages["packages"][1]["installed"].is_null()
            && packages["packages"][1]["available"].is_string()
    );
    assert!(packages["packages"][2]["available"].is_null());
    assert_eq!(
        agent.read("package.updates", json!({})),
        json!({"updates": []})
    );

    assert_eq!(
        row(
            &agent.read("user.list", json!({}))["users"],
            "name",
            "carol"
        )["groups"],
        json!(["sysknife"])
    );
    assert_eq!(
        agent.read("sysctl.get", json!({"key": "net.ipv4.ip_default_ttl"}))["value"],
        "64"
    );

    // What the read returns is enough to name the rule for deletion.
    let mut rule = agent.read("firewall.status", json!({}))["rules"][0].take();
    rule.as_object_mut().unwrap().remove("text");
    assert_state(
        &host.carry_out([step("firewall.remove", rule)]),
        "succeeded",
    );
    assert_omits(host.sh("ufw show added"), "5432");

    assert_eq!(host.events("read").len(), 18);
}

#[test]
fn a_network_check_is_bound_by_the_rules_for_its_caller() {
    let host = TestHost::boot();
    host.sh("systemctl start ssh; nft -f /etc/nftables.conf; nft add rule inet filter output skuid alice reject");
    let ssh = json!({"host": "127.0.0.1", "port": 22, "timeout_seconds": 1});

    assert_eq!(
        host.agent_of("carol").read("check.tcp", ssh.clone())["reachable"],
        true
    );
    assert_eq!(
        host.agent().read("check.tcp", ssh.clone())["reachable"],
        false
    );
    assert_state(&host.carry_out([step("check.tcp", ssh)]), "failed");
}

#[test]
fn where_the_administrator_says_so_a_read_needs_approval() {
    let host = TestHost::boot();
    host.configure("approval.reads = true");
    let mut agent = host.agent();

    let proposed = agent.read("file.read", json!({"path": "/etc/hostname"}));
    let txn = proposed["txn"].as_str().unwrap();
    assert_omits(agent.poke(txn), "testhost");
    assert_omits(
        agent
            .try_plan([write_file("/etc/hostname", "other\n")])
            .unwrap(),
        "testhost",
    );

    host.approve(txn);
    assert_eq!(agent.execute(txn)["result"]["content"], "testhost\n");

    // Approval of a read does not lend it root's rights.
    let shadow = agent.read("file.read", json!({"path": "/etc/shadow"}))["txn"].take();
    host.approve(shadow.as_str().unwrap());
    assert_state(&agent.execute(shadow.as_str().unwrap()), "failed");
}

#[test]
fn only_an_auditor_is_given_other_users_rows() {
    let host = TestHost::boot();
    host.run_as("alice", "sysknife read file.read path=/etc/hostname")
        .succeeded();
    host.sh("usermod -aG sysknife bob; groupadd -f sysknife-auditors");
    let rows = |user| {
        let ask = "from raw_client import *; print(call(connect(), {'rows': {'from': 0}}))";
        host.run_as(user, &format!("cd /opt/guest; python3 -c \"{ask}\""))
            .succeeded()
    };

    assert_mentions(rows("alice"), "/etc/hostname");
    assert!(!rows("bob").contains("/etc/hostname"));
    assert_mentions(
        &host.run_as("bob", "sysknife audit export").stderr,
        "may not read the whole log",
    );

    host.sh("usermod -aG sysknife-auditors bob");
    assert_mentions(
        host.run_as("bob", "sysknife audit export").succeeded(),
        "/etc/hostname",
    );
    assert_mentions(
        &host.run_as("bob", "sysknife audit rotate-key").stderr,
        "only root",
    );
}
