//! Setup under sudo, doctor's findings, and the desktop notification.

use crate::prelude::*;

/// The findings of that name, as `status: detail -> fix`.
#[track_caller]
fn findings(host: &TestHost, user: &str, name: &str) -> String {
    let report = host.run_as(user, "sysknife doctor --json").json();
    let named = report["checks"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|check| check["name"] == name);
    let line = |check: &Value| {
        assert_eq!(check["fix"].is_null(), check["status"] == "ok", "{check}");
        let [status, detail, fix] =
            ["status", "detail", "fix"].map(|key| check[key].as_str().unwrap_or_default());
        format!("{status}: {detail} -> {fix}\n")
    };
    named.map(line).collect()
}

/// A copy of an installed program that reports another version.
fn other_version(program: &str, copy: &str) -> String {
    let version = env!("CARGO_PKG_VERSION");
    let other = version.replace(|character: char| character.is_ascii_digit(), "9");
    format!(
        r#"python3 -c 'import sys; sys.stdout.buffer.write(sys.stdin.buffer.read().replace(b"{version}", b"{other}"))' \
            </usr/local/bin/{program} >/tmp/copy; install -D /tmp/copy {copy}"#
    )
}

#[test]
fn a_newcomer_under_sudo_gets_their_own_files_and_is_told_each_next_step() {
    let host = TestHost::boot();
    host.sh("useradd -m -s /bin/bash dave; echo 'dave ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/dave; cd ~dave
        install -d -o dave .cursor; echo {} >.cursor/mcp.json; chown dave:root .cursor/mcp.json; chmod 640 .cursor/*");

    let first = host
        .run_as("dave", "sudo sysknife setup --yes cursor codex")
        .succeeded();
    assert_mentions(&first, "dave is not in the group sysknife");
    assert_mentions(&first, "sudo usermod -aG sysknife dave");
    assert_mentions(&first, "sudo usermod -aG systemd-journal dave");
    assert_eq!(
        host.sh("find ~dave ! -user dave; find /root -name .cursor -o -name .codex"),
        ""
    );
    assert_eq!(
        host.sh("stat -c '%U:%G %a' ~dave/.cursor/mcp.json"),
        "dave:root 640"
    );
    assert_mentions(
        host.sh("cat ~dave/.codex/config.toml"),
        "\"/usr/local/bin/sysknife\"\nargs = [\"mcp\"]\n",
    );

    let same_login =
        "sudo usermod -aG sysknife,systemd-journal dave; sudo sysknife setup; sysknife setup";
    let second = host.run_as("dave", same_login).succeeded();
    for group in ["sysknife", "systemd-journal"] {
        assert_eq!(
            second
                .matches(&format!(
                    "joined the group {group}, but not yet in this login"
                ))
                .count(),
            2
        );
    }

    assert_omits(
        host.run_as("dave", "sudo sysknife setup").succeeded(),
        "fix:",
    );
    let doctor = host.run_as("dave", "sudo sysknife doctor").succeeded();
    for finding in [
        "ok    signatures",
        "ok    codex: /home/dave/",
        "ok    approval",
        "sudo asks dave for no password",
    ] {
        assert_mentions(&doctor, finding);
    }

    // Root's rights are gone before any file is opened.
    host.sh("echo {} >/etc/roots.json; ln -s /etc/roots.json ~dave/.claude.json");
    assert_mentions(
        host.run_as("dave", "sudo sysknife setup --yes claude")
            .stderr,
        "cannot write",
    );
    assert_eq!(host.sh("cat /etc/roots.json"), "{}");
}

#[test]
fn doctor_finds_what_makes_an_agent_root_anyway() {
    let host = TestHost::boot();
    let rights = |user| findings(&host, user, "agent rights");
    assert_mentions(rights("alice"), "ok: ");
    assert_mentions(rights("root"), "warn: root is root");
    assert_mentions(rights("bob"), "warn: bob approves without a password");
    let after_sudo = format!("echo {PASSWORD} | sudo -S true; sysknife doctor");
    assert_mentions(
        host.terminal("alice", &after_sudo).succeeds(),
        "sudo still remembers alice's password",
    );

    host.sh(r#"groupadd docker; usermod -aG docker carol; setfacl -m u:carol:rwx /etc/systemd/system
        echo 'carol ALL=(root) NOPASSWD: /usr/bin/apt-get' >/etc/sudoers.d/carol
        echo 'polkit.addRule(function (action, subject) { if (subject.user == "carol") return polkit.Result.YES; });' \
            >/etc/polkit-1/rules.d/00-carol.rules
        systemctl restart polkit"#);

    let found = rights("carol");
    for finding in [
        "sudo gpasswd --delete carol docker",
        "NOPASSWD: /usr/bin/apt-get",
        "carol can write to /etc/systemd/system",
        "without a password: org.freedesktop.policykit.exec, org.freedesktop.systemd1.manage-units",
    ] {
        assert_mentions(&found, finding);
    }
    assert_mentions(
        findings(&host, "carol", "approval"),
        "a polkit rule skips or remembers the password",
    );
    assert_mentions(rights("alice"), "ok: ");
}

#[test]
fn doctor_tells_an_approver_of_a_rule_that_weakens_their_own_password() {
    let host = TestHost::boot();
    host.sh("usermod -aG sysknife-approvers carol");
    assert_mentions(
        findings(&host, "carol", "approval"),
        "other users' with their own",
    );

    host.sh(r#"echo 'polkit.addRule(function (action) {
            if (action.id == "org.sysknife.approve-for-another") return polkit.Result.AUTH_SELF_KEEP; });' \
            >/etc/polkit-1/rules.d/00-keep.rules
        systemctl restart polkit"#);

    assert_mentions(
        findings(&host, "carol", "approval"),
        "remembers the password for org.sysknife.approve-for-another",
    );
    assert_mentions(findings(&host, "alice", "approval"), "ok: ");
}

#[test]
fn doctor_finds_each_fault_of_the_installation() {
    let host = TestHost::boot();
    let finding = |name| findings(&host, "alice", name);
    assert_mentions(
        findings(&host, "mallory", "daemon"),
        "-> run `sudo usermod -aG sysknife mallory`",
    );

    host.sh(&other_version("sysknife", "/opt/old/sysknife"));
    host.run_as("alice", "/opt/old/sysknife setup --yes cursor")
        .succeeded();
    assert_mentions(finding("cursor"), "it starts sysknife 9");
    host.sh(&other_version("sysknifed", "/usr/local/bin/sysknifed"));
    host.sh("systemctl restart sysknifed; systemctl mask --now polkit; chmod 666 /run/sysknife/daemon.sock");
    assert_mentions(finding("daemon"), "warn: sysknifed 9");
    assert_mentions(
        finding("socket"),
        "has mode 0666 -> `sudo systemctl restart sysknifed.socket`",
    );
    assert_mentions(finding("approval"), "warn: a password may not be accepted");

    host.sh(
        "cd /var/lib/sysknife; chmod 644 audit.key; sed -i '1s/\"seq\":0/\"seq\":1/' audit/*.jsonl",
    );
    assert_mentions(finding("key"), "fail: /var/lib/sysknife/audit.key");
    assert_mentions(finding("log"), "fail: no row can be written");
    assert_mentions(findings(&host, "root", "signatures"), "fail: ");

    host.sh("systemctl stop sysknifed.socket sysknifed");
    assert_mentions(
        finding("daemon"),
        "sudo systemctl enable --now sysknifed.socket",
    );
    host.sh("rm -f /usr/local/bin/sysknifed /run/sysknife/daemon.sock");
    assert_mentions(finding("daemon"), "fail: sysknifed is not installed");
}

#[test]
fn doctor_fails_on_a_state_folder_that_is_read_only_or_full() {
    let host = TestHost::boot();
    let guard = || findings(&host, "alice", "guard");
    host.sh("install -d -o alice ~alice/.local; mount -t tmpfs -o size=256k,uid=$(id -u alice) tmpfs ~alice/.local");
    assert_mentions(guard(), "ok: ");

    host.sh("mount -o remount,ro ~alice/.local");
    assert_mentions(guard(), "Read-only file system");

    // The journal's last block still has room for doctor's own row.
    host.sh("mount -o remount,rw ~alice/.local; cat /dev/zero >~alice/.local/hog || true");
    assert_mentions(
        guard(),
        "fail: cannot use /home/alice/.local/state/sysknife: No space left",
    );

    host.sh("rm ~alice/.local/hog; chmod a-w ~alice/.local/state/sysknife/audit/*.jsonl");
    assert_mentions(guard(), "Permission denied");
}

#[test]
fn a_waiting_request_is_announced_on_the_desktop_without_a_button_or_the_agents_words() {
    let host = TestHost::boot();
    let bus = "DBUS_SESSION_BUS_ADDRESS=unix:path=/run/user/$UID/bus";
    host.sh("install -d -o alice -m 700 /run/user/$(id -u alice)");
    let session = format!(
        r#"export {bus}; dbus-daemon --session --fork --address="$DBUS_SESSION_BUS_ADDRESS"
        exec python3 /opt/guest/notification_listener.py"#
    );
    let mut desktop = Terminal::run(host.command("alice", &session));
    desktop.wait_for("holding\r\n");
    let mut next = || serde_json::from_str::<Value>(&desktop.wait_for("\n")).unwrap();

    // Nothing waits for the first two, and the third has no desktop.
    let mut agent = host.agent();
    agent.read("system.info", json!({}));
    assert_state(
        &agent
            .try_plan([step("file.delete", json!({"path": "/srv/none"}))])
            .unwrap(),
        "unchanged",
    );
    host.agent_of("carol").plan([write_file("/srv/carols", "")]);

    let txn = agent.plan([write_file("/srv/<b>urgent", "")]);
    let shown = next();
    assert_mentions(&shown["title"], "alice asks for a");
    assert_eq!(
        shown["body"],
        format!("file.write\nIn a terminal: sysknife approve {txn}")
    );
    assert_eq!(shown["has_buttons"], false);
    assert_state(&agent.poke(&txn), "proposed");

    let mut in_session = Agent::connect(host.command("alice", &format!("{bus} exec sysknife mcp")));
    let txn = in_session.plan([
        write_file("/etc/ssh/sshd_config.d/port.conf", "Port 2222\n"),
        unit("service.restart", "ssh"),
    ]);
    assert_mentions(next(), &format!("sysknife approve {txn}"));
    host.approve(&txn);
    assert_state(
        &in_session.call("execute", json!({"txn": txn})),
        "awaiting_confirmation",
    );
    assert_mentions(next(), &format!("sysknife confirm {txn}"));
}
