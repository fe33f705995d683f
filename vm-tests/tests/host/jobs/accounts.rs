//! Colleagues, and how they log in. Every login here is a real one, to the guest's own sshd.

use crate::prelude::*;

const SSH: &str =
    "ssh -F none -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o ConnectTimeout=20";

/// A host with a key pair, and its public half.
fn host_and_key() -> (TestHost, String) {
    let host = TestHost::boot();
    restart_sshd(&host);
    let key = host.sh("ssh-keygen -q -t ed25519 -N '' -C laptop -f /root/key; cat /root/key.pub");
    (host, key)
}

/// Where a socket starts sshd, it goes on listening on the socket's ports.
fn restart_sshd(host: &TestHost) {
    host.sh(&format!("systemctl restart {}", host.shape.ssh_unit()));
}

fn authorize(host: &TestHost, user: &str) {
    host.sh(&format!(
        "install -d -o {user} ~{user}/.ssh; install -o {user} /root/key.pub ~{user}/.ssh/authorized_keys"
    ));
}

fn with_key(user: &str, rest: &str) -> String {
    format!("{SSH} -o BatchMode=yes -i /root/key {user}@127.0.0.1 {rest}")
}

fn with_password(user: &str, password: &str, rest: &str) -> String {
    format!(
        "printf '#!/bin/sh\\necho {password}\\n' >/root/askpass; chmod +x /root/askpass
        SSH_ASKPASS=/root/askpass SSH_ASKPASS_REQUIRE=force {SSH} -o NumberOfPasswordPrompts=1 {user}@127.0.0.1 {rest}"
    )
}

#[track_caller]
fn assert_refused(host: &TestHost, login: &str, why: &str) {
    let attempt = host.run_as("root", login);
    assert_ne!(attempt.code, Some(0), "{login}");
    assert_mentions(attempt.stderr, why);
}

#[test]
fn job_04_add_a_colleague_with_a_key_and_sudo() {
    let (host, key) = host_and_key();
    let administrators = host.shape.administrators();
    let mut agent = host.agent();
    assert_omits(agent.read("user.list", json!({})), "dave");
    let groups = agent.read("group.list", json!({}));
    let sudo = groups["groups"]
        .as_array()
        .unwrap()
        .iter()
        .find(|group| group["name"] == administrators);
    assert_eq!(sudo.unwrap()["members"], json!(["alice"]));

    let done = host.job([
        step(
            "user.create",
            json!({"name": "dave", "full_name": "Dave D"}),
        ),
        step("group.create", json!({"name": "developers"})),
        step(
            "user.join_group",
            json!({"name": "dave", "group": "developers"}),
        ),
        step("ssh_key.add", json!({"user": "dave", "key": key})),
        step(
            "sudo.grant",
            json!({"user": "dave", "without_password": true}),
        ),
    ]);
    assert_eq!(
        host.sh(&with_key("dave", "'id -Gn; sudo -n id -un'")),
        "dave developers\nroot"
    );

    let rules = agent.read("sudo.list", json!({}));
    let file = "/etc/sudoers.d/sysknife-user-dave";
    assert_eq!(
        rules["rules"][1]["who"],
        json!([format!("%{administrators}")])
    );
    assert_eq!(
        rules["rules"][2],
        json!({"who": ["dave"], "all_commands": true, "without_password": true, "file": file})
    );
    assert_mentions(
        agent
            .attempt("read", step("ssh_key.list", json!({"user": "dave"})))
            .unwrap_err(),
        "ermission",
    );
    let listed = host.carry_out([step("ssh_key.list", json!({"user": "dave"}))]);
    assert_mentions(
        listed,
        &format!(
            r#""key":"{}","comment":"laptop""#,
            key.trim_end_matches(" laptop")
        ),
    );

    host.sh("loginctl terminate-user dave || true");
    eventually("dave has no processes", || !host.holds("pgrep -U dave"));
    host.undo(&done);
    assert_refused(&host, &with_key("dave", "true"), "Permission denied");
    assert!(!host.exists(file));
}

#[test]
fn job_05_remove_a_colleague() {
    let (host, _) = host_and_key();
    let administrators = host.shape.administrators();
    host.sh(&format!(
        "useradd -m -G {administrators} dave; echo dave:hunter2 | chpasswd
        echo 'dave ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/dave"
    ));
    authorize(&host, "dave");
    host.sh(&with_password("dave", "hunter2", "true"));
    host.sh(&format!(
        "systemd-run -q --unit=laptop {}",
        with_key("dave", "sudo tail -f /etc/hostname")
    ));
    host.sh("systemd-run -q --uid=dave sleep infinity");
    eventually("dave runs something as root", || {
        host.holds("pgrep -U root -x tail")
    });

    let mut agent = host.agent();
    let logins = agent.read("user.logins", json!({"name": "dave"}));
    assert_eq!(
        [
            &logins["logins"][0]["from"],
            &logins["logins"][0]["through"]
        ],
        ["127.0.0.1", "sshd"]
    );
    assert_mentions(agent.read("sudo.list", json!({})), "/etc/sudoers.d/dave");

    host.job([
        step("user.lock", json!({"name": "dave"})),
        step("ssh_key.clear", json!({"user": "dave"})),
        step(
            "user.leave_group",
            json!({"name": "dave", "group": administrators}),
        ),
        step("sudo.revoke", json!({"user": "dave"})),
        step("user.end_logins", json!({"name": "dave"})),
        step(
            "archive.create",
            json!({"path": "/home/dave", "archive": "/var/backups/dave.tar.gz"}),
        ),
    ]);
    assert_mentions(
        host.sh("stat -c %a /var/backups/dave.tar.gz; tar -tf /var/backups/dave.tar.gz"),
        "600\n./\n./.",
    );
    assert!(!host.holds("pgrep -U dave || pgrep -x tail"));
    eventually("the connection is closed", || {
        !host.holds("systemctl is-active laptop")
    });
    assert_eq!(
        agent.read("user.logins", json!({"name": "dave"}))["logins"],
        json!([])
    );
    assert_mentions(host.sh("sudo -l -U dave"), "not allowed");
    assert_refused(
        &host,
        &with_password("dave", "hunter2", "true"),
        "Permission denied",
    );
    assert_refused(&host, &with_key("dave", "true"), "Permission denied");
    // The lock holds even against a key that turns up again.
    authorize(&host, "dave");
    assert_refused(&host, &with_key("dave", "true"), "expired");
}

#[test]
fn a_sudo_preview_names_whoever_differs_only_by_letter_case() {
    let host = TestHost::boot();
    host.sh("groupadd Users; usermod -aG users carol; echo 'Mallory ALL=(ALL) ALL' >/etc/sudoers.d/typed");
    let mut agent = host.agent_of("root");
    let grant = step("sudo.grant", json!({"group": "Users"}));
    assert_warns(&mut agent, grant.clone(), "the rule is for users as well");
    host.job([grant]);
    host.sh("echo 'mallory ALL=(ALL) ALL' >/etc/sudoers.d/mallory; sudo -l -U carol id");

    let revoke = step("sudo.revoke", json!({"user": "mallory"}));
    assert_mentions(
        agent.try_plan([revoke]).unwrap(),
        "Delete /etc/sudoers.d/typed",
    );
}

#[test]
fn job_06_turn_off_root_and_password_logins() {
    let (host, _) = host_and_key();
    host.sh(
        "cd /etc/ssh/sshd_config.d; echo 'PasswordAuthentication yes' >50-cloud-init.conf
        printf 'PermitRootLogin yes\nKbdInteractiveAuthentication yes\n' >00-provider.conf",
    );
    restart_sshd(&host);
    for user in ["root", "alice"] {
        authorize(&host, user);
    }
    host.sh(&with_key("root", "true"));
    host.sh(&with_password("alice", PASSWORD, "true"));
    let logins = || {
        let settings = host.agent().read("sshd.settings", json!({}));
        json!([
            settings["root_login"],
            settings["password_login"],
            settings["keyboard_interactive_login"]
        ])
    };
    assert_eq!(logins(), json!(["yes", true, true]));

    host.job([step(
        "sshd.configure",
        json!({"root_login": "no", "password_login": false}),
    )]);
    assert_refused(&host, &with_key("root", "true"), "Permission denied");
    assert_refused(
        &host,
        &with_password("alice", PASSWORD, "true"),
        "Permission denied (publickey).",
    );
    assert_eq!(host.sh(&with_key("alice", "id -un")), "alice");
    assert_eq!(logins(), json!(["no", false, false]));
}

#[test]
fn job_07_move_ssh_to_another_port() {
    let (host, _) = host_and_key();
    authorize(&host, "alice");
    // ufw lets loopback through, so the logins come from a network namespace of their own.
    host.sh(
        "apt-get -qq install ufw; ufw allow 22/tcp; ufw --force enable
        echo 'Port 22' >>/etc/ssh/sshd_config
        ip netns add office; ip link add server type veth peer name desk netns office
        ip address add 192.0.2.1/24 dev server; ip link set server up
        ip -n office address add 192.0.2.2/24 dev desk; ip -n office link set desk up",
    );
    let login = |rest| {
        format!(
            "ip netns exec office {}",
            with_key("alice", rest).replace("127.0.0.1", "192.0.2.1")
        )
    };
    host.sh(&format!(
        "systemd-run -q --unit=open-login {}",
        login("sleep infinity")
    ));
    eventually("alice is logged in", || {
        host.holds("pgrep -U alice -x sleep")
    });
    let mut agent = host.agent();
    assert_eq!(agent.read("sshd.settings", json!({}))["ports"], json!([22]));
    assert_eq!(agent.read("firewall.status", json!({}))["active"], true);

    let done = host.job([
        step("firewall.allow", json!({"port": 2222})),
        step("sshd.configure", json!({"ports": [2222]})),
    ]);
    assert_eq!(host.sh(&login("-p 2222 id -un")), "alice");
    assert_refused(&host, &login("true"), "Connection refused");
    assert!(host.holds("systemctl is-active open-login"));
    assert_eq!(
        agent.read("sshd.settings", json!({}))["ports"],
        json!([2222])
    );

    host.undo(&done);
    assert_eq!(host.sh(&login("id -un")), "alice");
}

#[test]
fn job_21_set_up_fail2ban_and_unban_an_address() {
    let (host, _) = host_and_key();
    authorize(&host, "alice");
    host.sh("echo 'Port 2222' >>/etc/ssh/sshd_config; systemctl disable --now ssh.socket || true");
    restart_sshd(&host);
    let mut agent = host.agent();
    assert_mentions(
        agent
            .attempt("read", step("fail2ban.status", json!({})))
            .unwrap_err(),
        "package `fail2ban`",
    );

    host.job([
        step("package.install", json!({"names": ["fail2ban", "python3-systemd"]})),
        step(
            "fail2ban.jail",
            json!({"jail": "sshd", "max_failures": 2, "ban_seconds": 3600, "never_ban": ["10.0.0.0/8"]}),
        ),
    ]);
    assert_eq!(
        agent.read("fail2ban.check", json!({"jail": "sshd"}))["running"],
        true
    );
    let from_afar = "-p 2222 -b 127.0.0.9 true";
    // A ban that comes in the middle of a login leaves ssh waiting for minutes.
    let guess = with_password(
        "alice",
        "guess",
        &format!("-o ServerAliveInterval=3 {from_afar}"),
    );
    eventually("the guesser is banned", || {
        host.run_as("root", &guess)
            .stderr
            .contains("Connection refused")
    });
    assert_refused(&host, &with_key("alice", from_afar), "Connection refused");
    host.sh(&with_key("alice", "-p 2222 true"));
    let jail = &agent.read("fail2ban.status", json!({}))["jails"][0];
    assert_eq!(
        json!([jail["jail"], jail["ban_seconds"], jail["banned"]]),
        json!(["sshd", 3600, ["127.0.0.9"]])
    );

    let unbanned = host.job([step(
        "fail2ban.unban",
        json!({"jail": "sshd", "address": "127.0.0.9"}),
    )]);
    host.sh(&with_key("alice", from_afar));

    assert_mentions(agent.call("undo", json!({"txn": unbanned["txn"]})), TRIAL);
    // Where one of sshd's files is private, as cloud-init's is, only the approver sees this.
    let stricter = step("fail2ban.jail", json!({"jail": "sshd", "max_failures": 1}));
    assert_mentions(host.approve(&agent.plan([stricter])), "reverts by itself");
    let remove = |jail| [step("fail2ban.remove_jail", json!({"jail": jail}))];
    assert_mentions(
        agent.try_plan(remove("absent")).unwrap_err(),
        "there is no jail",
    );
    host.sh("umask 077; echo '[hidden]' >/etc/fail2ban/jail.d/private.local");
    let mut preview = |jail| {
        agent.try_plan(remove(jail)).unwrap()["preview"]
            .to_string()
            .replace(jail, "")
    };
    assert_eq!(preview("hidden"), preview("absent"));
}

#[test]
fn sshd_comes_back_on_its_old_port_if_the_new_one_is_taken() {
    let (host, _) = host_and_key();
    authorize(&host, "alice");
    host.sh("systemd-run -q python3 -m http.server --bind :: --directory /var/empty 8022");
    eventually("the port is taken", || host.holds("ss -Hltn | grep :8022"));

    let mut agent = host.agent();
    let txn = agent.plan([step("sshd.configure", json!({"ports": [8022]}))]);
    assert_mentions(host.approve(&txn), "Something listens on port 8022");
    assert_state(&agent.execute(&txn), "rolled_back");
    assert_eq!(host.sh(&with_key("alice", "id -un")), "alice");
}

#[test]
fn account_changes_that_cannot_work_or_would_reach_sysknife_are_refused() {
    let host = TestHost::boot();
    host.sh("echo 'ListenAddress 127.0.0.1:22' >>/etc/ssh/sshd_config");
    let own = "part of sysknife";
    let helper = "sysknife-authorize";
    let mut agent = host.agent();
    for (action, args, why) in [
        (
            "user.leave_group",
            json!({"name": "carol", "group": "carol"}),
            "carol is the primary group of carol",
        ),
        (
            "group.delete",
            json!({"name": "carol"}),
            "carol is the primary group of carol",
        ),
        (
            "group.create",
            json!({"name": "web", "gid": 27}),
            "the group sudo has the number 27",
        ),
        ("user.lock", json!({"name": "root"}), "sshd.configure"),
        (
            "user.lock",
            json!({"name": "nobody-at-all"}),
            "there is no user",
        ),
        ("user.end_logins", json!({"name": "root"}), "system account"),
        (
            "user.set_shell",
            json!({"name": "carol", "shell": "/bin/fish"}),
            "does not list /bin/fish",
        ),
        (
            "sudo.grant",
            json!({"user": "carol", "group": "sudo"}),
            "either `user` or `group`",
        ),
        ("sshd.configure", json!({}), "no setting is given"),
        (
            "sshd.configure",
            json!({"allow_users": ["alcie"]}),
            "there is no user alcie",
        ),
        (
            "sshd.configure",
            json!({"ports": [2222]}),
            "has a port of its own",
        ),
        ("group.delete", json!({"name": "sysknife-approvers"}), own),
        ("user.delete", json!({"name": "bob"}), own),
        ("user.end_logins", json!({"name": helper}), own),
        ("user.set_password", json!({"name": helper}), own),
        (
            "ssh_key.add",
            json!({"user": helper, "key": cases::accounts::KEY}),
            own,
        ),
        (
            "sudo.grant",
            json!({"user": "carol", "run_as": helper}),
            own,
        ),
    ] {
        assert_mentions(agent.try_plan([step(action, args)]).unwrap_err(), why);
    }
    let own_logins = agent
        .try_plan([step("user.end_logins", json!({"name": "alice"}))])
        .unwrap();
    assert_mentions(own_logins, "their own agent and terminal are killed too");
}

#[test]
fn giving_or_taking_an_administrators_rights_is_flagged_in_a_plan_and_in_an_undo() {
    let host = TestHost::boot();
    host.sh(r"groupadd ops -U mallory; groupadd -g 4500 numbered; groupadd aliased; groupadd plain; chage -E 1 carol
        printf '%s\n' '%ops, %#4500, %later, gone ALL=(ALL) ALL' 'User_Alias A = %aliased' 'A ALL=ALL' >/etc/sudoers.d/team");
    let mut agent = host.agent_of("root");
    let member = |action, name, group| step(action, json!({"name": name, "group": group}));
    let named = |action, name| step(action, json!({"name": name}));
    for name in ["docker", "later", "Later", "gone"] {
        assert_warns(&mut agent, named("user.create", name), "This grants root");
    }
    for group in ["ops", "numbered", "aliased"] {
        assert_warns(
            &mut agent,
            member("user.join_group", "carol", group),
            "This grants root",
        );
    }
    assert_eq!(
        agent
            .try_plan([member("user.join_group", "carol", "plain")])
            .unwrap()["risk"],
        "medium"
    );
    for change in [
        member("user.leave_group", "alice", "sudo"),
        member("user.leave_group", "mallory", "ops"),
        named("group.delete", "ops"),
        named("user.delete", "mallory"),
    ] {
        assert_warns(&mut agent, change, TRIAL);
    }

    let mut undo = |done: &Value| agent.attempt("undo", json!({"txn": done["txn"]}));
    let gives = host.carry_out([
        member("user.join_group", "carol", "sudo"),
        named("user.unlock", "carol"),
        step(
            "ssh_key.add",
            json!({"user": "carol", "key": cases::accounts::KEY}),
        ),
        step("sudo.grant", json!({"user": "carol"})),
    ]);
    assert_state(&gives, "succeeded");
    let proposal = undo(&gives).unwrap();
    assert_eq!(
        host.approve(proposal["txn"].as_str().unwrap())
            .matches(TRIAL)
            .count(),
        4
    );

    let takes = host.job([
        member("user.leave_group", "mallory", "ops"),
        named("user.lock", "mallory"),
    ]);
    let screen = host.approve(undo(&takes).unwrap()["txn"].as_str().unwrap());
    assert_mentions(&screen, "This grants root");
    assert_mentions(&screen, "This grants access");

    let created = host.job([named("user.create", "dave")]);
    host.sh("usermod -aG sysknife-approvers dave");
    assert_mentions(undo(&created).unwrap_err(), "part of sysknife");
}
