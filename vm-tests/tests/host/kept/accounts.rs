//! Accounts, keys and sudo rules as people keep them.

use crate::prelude::*;

/// Makes a key pair /tmp/NAME, and returns its public line.
fn new_key(host: &TestHost, name: &str) -> String {
    host.sh(&format!(
        "ssh-keygen -qt ed25519 -N '' -f /tmp/{name}; cat /tmp/{name}.pub"
    ))
}

fn logs_in(host: &TestHost, key: &str, user: &str) -> bool {
    let options = "-o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null";
    host.holds(&format!(
        "ssh -i /tmp/{key} {options} -l '{user}' 127.0.0.1 true"
    ))
}

fn key_step(action: &str, user: &str, key: &str) -> Value {
    step(action, json!({"user": user, "key": key}))
}

#[test]
fn keys_are_listed_added_and_removed_in_the_files_that_sshd_names() {
    let host = TestHost::boot();
    let [old, new] = ["old", "new"].map(|name| new_key(&host, name));
    host.sh("mkdir /etc/ssh/keys; cp /tmp/old.pub /etc/ssh/keys/mallory; usermod -p '*' mallory; usermod -p '*' carol
        echo 'AuthorizedKeysFile /etc/ssh/keys/%u' >/etc/ssh/sshd_config.d/keys.conf
        printf 'Match User carol\n AuthorizedKeysFile .keys/%%U .more\n' >>/etc/ssh/sshd_config
        cp /tmp/old.pub /home/carol/.more; systemctl restart ssh");

    assert_eq!(
        host.agent()
            .read("ssh_key.list", json!({"user": "mallory"}))["keys"][0]["file"],
        "/etc/ssh/keys/mallory"
    );
    for user in ["mallory", "carol"] {
        assert!(logs_in(&host, "old", user));
        host.job([
            key_step("ssh_key.remove", user, &old),
            key_step("ssh_key.add", user, &new),
        ]);
        assert!(!logs_in(&host, "old", user) && logs_in(&host, "new", user));
        host.job([step("ssh_key.clear", json!({"user": user}))]);
        assert!(!logs_in(&host, "new", user));
    }
}

#[test]
fn a_key_that_sshd_would_ignore_or_may_get_elsewhere_is_not_called_done() {
    let host = TestHost::boot();
    let key = new_key(&host, "key");

    host.sh("chmod 777 /home/mallory");
    assert_mentions(
        host.refusal([key_step("ssh_key.add", "mallory", &key)]),
        "others own or can write to /home/mallory",
    );
    assert!(!host.exists("/home/mallory/.ssh"));

    host.sh("printf 'AuthorizedKeysCommand /usr/bin/cat /tmp/key.pub\nAuthorizedKeysCommandUser nobody\n' >/etc/ssh/sshd_config.d/a.conf");
    for removal in [
        key_step("ssh_key.remove", "mallory", &key),
        step("ssh_key.clear", json!({"user": "mallory"})),
    ] {
        assert_mentions(host.refusal([removal]), "sshd also asks /usr/bin/cat");
    }
}

#[test]
fn a_keys_options_are_accepted_and_named() {
    let host = TestHost::boot();
    let key = new_key(&host, "key");
    host.sh(r#"install -d -m700 /root/.ssh; echo "no-pty,command=\"echo private\" $(cat /tmp/key.pub)" >/root/.ssh/authorized_keys"#);

    let refusal = host.refusal([key_step("ssh_key.add", "root", &key)]);
    assert_mentions(&refusal, r#"already, with the options no-pty,command="…""#);

    host.job([key_step(
        "ssh_key.add",
        "mallory",
        &format!(r#"restrict,command="echo private" {key}"#),
    )]);
    assert!(host.holds("grep ^restrict,command /home/mallory/.ssh/authorized_keys"));
    assert_omits(host.log(), "echo private");
}

#[test]
fn names_that_the_host_has_are_accepted_and_mean_only_that_account() {
    const JO: &str = "jo@corp.example";
    let host = TestHost::boot();
    let key = new_key(&host, "key");
    host.sh("useradd --badname -m -p '*' jo@corp.example; echo 'domain users:x:4500:' >>/etc/group; grpconv; systemctl start ssh");

    let done = host.job([
        step(
            "user.join_group",
            json!({"name": JO, "group": "domain users"}),
        ),
        step(
            "sshd.configure",
            json!({"allow_users": [JO], "allow_groups": ["domain users"]}),
        ),
        step(
            "file.write",
            json!({"path": "/srv/a", "content": "", "owner": JO, "group": "domain users"}),
        ),
        key_step("ssh_key.add", JO, &key),
        step(
            "sudo.grant",
            json!({"group": "domain users", "commands": ["/usr/bin/id"]}),
        ),
        step(
            "sudo.grant",
            json!({"user": JO, "commands": ["/usr/bin/ls"]}),
        ),
    ]);
    assert!(
        logs_in(&host, "key", JO)
            && host.holds(&format!("sudo -l -U {JO} id && sudo -l -U {JO} ls"))
    );

    host.job([step("user.lock", json!({"name": JO}))]);
    assert!(!logs_in(&host, "key", JO));
    host.undo(&done);
    let jo = json!({"name": JO});
    host.undo(&host.job([step("user.end_logins", jo.clone()), step("user.delete", jo)]));
    assert!(host.holds(&format!("id {JO}")));
    assert_mentions(
        host.refusal([step("user.create", json!({"name": "al@corp.example"}))]),
        "for a new user",
    );
}

#[test]
fn text_that_is_not_utf_8_keeps_its_bytes() {
    let host = TestHost::boot();
    let key = new_key(&host, "key");
    host.sh(r"install -d -o carol -m700 ~carol/.ssh; { printf '# B\xfcro\n'; cat /tmp/key.pub; } >~carol/.ssh/authorized_keys
        printf '# J\xf6rg\ncarol ALL=(ALL) ALL\n' >/etc/sudoers.d/old; chmod 440 /etc/sudoers.d/old
        printf '# B\xfcro\n' | tee -a /etc/hosts /etc/ssh/sshd_config; printf '# r\xe9glage\nworkers = 2\nx = 1\n' >/etc/app.conf");

    host.job([
        step("sshd.configure", json!({"root_login": "no"})),
        step(
            "dns.set_host",
            json!({"name": "db.example.org", "address": "192.0.2.7"}),
        ),
        step(
            "file.set_line",
            json!({"path": "/etc/app.conf", "key": "workers", "value": "8"}),
        ),
        step(
            "file.replace",
            json!({"path": "/etc/app.conf", "old": "x = 1", "new": "x = 2"}),
        ),
        key_step("ssh_key.remove", "carol", &key),
        step("sudo.revoke", json!({"user": "carol"})),
    ]);

    assert_eq!(
        host.sh("cat -v ~carol/.ssh/authorized_keys /etc/sudoers.d/old /etc/app.conf; cat -v /etc/hosts /etc/ssh/sshd_config | grep M-"),
        "# BM-|ro\n# JM-vrg\n# rM-iglage\nworkers = 8\nx = 2\n# BM-|ro\n# BM-|ro"
    );
}

#[test]
fn undoing_a_deletion_brings_back_the_names_bytes_ageing_ids_and_administrators() {
    const RECORDS: &str = "grep -ah soren /etc/{passwd,subuid,subgid} | cat -v; getent shadow soren | cut -d: -f3-; getent gshadow team";
    let host = TestHost::boot();
    host.sh(r"useradd -m soren; useradd later; sed -i 's/^\(soren:x:[0-9]*:[0-9]*:\)/\1S\xf8ren/' /etc/passwd
        chage -d 19000 -m 2 -M 90 -W 9 -I 14 soren; groupadd team; gpasswd -M soren team; gpasswd -A soren,carol team");
    let before = host.sh(RECORDS);

    for deletion in [
        step("user.delete", json!({"name": "soren"})),
        step("group.delete", json!({"name": "team"})),
    ] {
        host.undo(&host.job([deletion]));
        assert_eq!(host.sh(RECORDS), before);
    }
    assert_mentions(
        &host.events("ended")[1]["left"],
        "does not bring back the password",
    );
}

#[test]
fn undo_gives_accounts_groups_and_members_their_old_places() {
    const FILES: &str = "cd /etc; cat passwd group gshadow subuid subgid; cut -d: -f1 shadow; stat -c '%n %a %G' shadow gshadow; grpck -r";
    let host = TestHost::boot();
    host.sh("for name in ann ben cy; do useradd -m $name; done; groupadd team; groupadd crew; groupadd last
        gpasswd -M ann,ben,cy team; gpasswd -M ben,cy,ann crew; useradd -m dee");
    let before = host.sh(FILES);
    let delete = |kind: &str, name| step(&format!("{kind}.delete"), json!({"name": name}));
    let leave = |name| step("user.leave_group", json!({"name": name, "group": "team"}));

    for steps in [
        vec![leave("ann"), leave("ben")],
        vec![leave("ben"), leave("ann")],
        vec![delete("user", "ann"), delete("user", "ben")],
        vec![delete("user", "ben"), delete("group", "team")],
    ] {
        host.undo(&host.job(steps));
        assert_eq!(host.sh(FILES), before);
    }

    let done = host.job([leave("ben")]);
    host.sh("gpasswd -d ann team; gpasswd -a dee team");
    host.undo(&done);
    assert_eq!(host.sh("getent group team | cut -d: -f4"), "ben,cy,dee");
}

#[test]
fn a_revocation_follows_includes_and_names_what_still_grants() {
    let host = TestHost::boot();
    host.sh(r"echo '@include /etc/sudoers.local' >>/etc/sudoers
        printf '#%s ALL=(ALL) ALL\nMallory ALL=/usr/bin/id\n' $(id -u mallory) >/etc/sudoers.local
        printf 'User_Alias OPS = carol\nOPS ALL=(ALL) ALL\n' >/etc/sudoers.d/ops; chmod 440 /etc/sudoers.local /etc/sudoers.d/ops");
    let revoke = |user| step("sudo.revoke", json!({"user": user}));

    host.job([revoke("mallory")]);
    assert_mentions(host.sh("sudo -l -U mallory; visudo -c"), "not allowed");
    assert_mentions(
        host.refusal([revoke("carol")]),
        "alias in /etc/sudoers.d/ops",
    );
    assert_mentions(host.refusal([revoke("alice")]), "through the group sudo");

    host.sh("echo 'alice ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/alice");
    assert_mentions(
        &host.job([revoke("alice")])["message"],
        "sudo still lets alice run commands",
    );
    host.sh("echo 'mallory ALL=(ALL) !/usr/bin/id' >>/etc/sudoers.local");
    let grant = step(
        "sudo.grant",
        json!({"user": "mallory", "commands": ["/usr/bin/id"]}),
    );
    assert_mentions(
        host.refusal([grant]),
        "sudo does not let mallory run /usr/bin/id",
    );
}

#[test]
fn an_sshd_that_has_not_read_its_files_is_restarted_and_not_called_unchanged() {
    let host = TestHost::boot();
    host.sh("systemctl start ssh; sleep 0.1; echo 'PasswordAuthentication no' >/etc/ssh/sshd_config.d/a.conf");
    let configure = step("sshd.configure", json!({"password_login": false}));

    host.job([configure.clone()]);

    assert_mentions(
        host.run_as(
            "root",
            "ssh -o BatchMode=yes -o StrictHostKeyChecking=no 127.0.0.1",
        )
        .stderr,
        "denied (publickey)",
    );
    assert_state(&host.agent().try_plan([configure]).unwrap(), "unchanged");
}

#[test]
fn an_authority_in_the_keys_file_and_a_denied_account_are_named() {
    let host = TestHost::boot();
    let key = new_key(&host, "key");
    let authority = new_key(&host, "authority");
    host.job([key_step(
        "ssh_key.add",
        "carol",
        &format!("cert-authority {authority}"),
    )]);

    let removal = host
        .agent_of("root")
        .try_plan([key_step("ssh_key.remove", "carol", &key)]);
    assert_mentions(removal.unwrap_err(), "cert-authority line");
    host.sh("echo DenyUsers carol >/etc/ssh/sshd_config.d/deny.conf");
    assert_mentions(
        &host.job([key_step("ssh_key.add", "carol", &key)])["message"],
        "DenyUsers",
    );
}

#[test]
fn leaving_a_group_is_refused_while_another_with_its_number_gives_the_same_rights() {
    let host = TestHost::boot();
    host.sh("useradd jo; groupadd -g 4000 shop; groupadd -o -g 4000 -U jo twin");

    let refusal = host.refusal([step(
        "user.leave_group",
        json!({"name": "jo", "group": "shop"}),
    )]);

    assert_mentions(refusal, "still has the number of the group shop");
}
