use serde_json::json;

use super::{Table, case};

pub const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g laptop";

pub fn tables() -> Vec<Table> {
    vec![users(), sudo(), sshd(), fail2ban()]
}

#[rustfmt::skip]
fn users() -> Table {
    let setup = "echo ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g >/etc/ssh/keys";
    // alice's MCP server keeps its own state in her home.
    let snapshot = "files /home | grep -v /home/alice/.local; sort /etc/passwd /etc/group; getent shadow carol mallory; getent shadow erin | cut -d: -f8";
    Table { setup, snapshot, cases: vec![
        case("", "user.create", json!({"name": "dave", "full_name": "Dave D"}),
            "the account dave: absent → present", "getent passwd dave | grep ':Dave D:/home/dave:/bin/bash' && test -d /home/dave")
            .broken_by("usermod -l david dave", "usermod -l dave david"),
        case("groupadd -g 4321 erin; useradd -m -e 1 -u 4000 -g erin -G adm,mail -c Erin erin", "user.delete", json!({"name": "erin"}),
            "does not bring back the password", "! id erin && test -d /home/erin")
            .broken_by("useradd -M -N -u 4001 erin", "userdel erin"),
        case("", "user.join_group", json!({"name": "carol", "group": "sudo"}), "This grants root", "id carol | grep sudo")
            .broken_by("gpasswd -d carol sudo", "gpasswd -a carol sudo"),
        case("chage -E -1 erin", "user.leave_group", json!({"name": "erin", "group": "adm"}), "yes → no", "! id erin | grep adm")
            .broken_by("usermod -g adm erin", "usermod -g 4321 erin"),
        case("", "ssh_key.add", json!({"user": "carol", "key": KEY}), "+ssh-ed25519 ",
            "cd /home/carol; ssh-keygen -lf $(sshd -T -C user=carol | awk '/^authorizedkeysfile/ {print $2}') &&
            test \"$(stat -c '%a%U' .ssh .ssh/* | xargs)\" = '700carol 600carol'")
            .broken_by("echo AuthorizedKeysFile /etc/ssh/other >/etc/ssh/sshd_config.d/keys.conf", "rm /etc/ssh/sshd_config.d/keys.conf"),
        case("mkdir /home/bob/.ssh; printf '# mine\\r\\nno-pty ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g old\\r\\n' >/home/bob/.ssh/authorized_keys",
            "ssh_key.remove", json!({"user": "bob", "key": KEY}), "-no-pty ssh-ed25519 ", 
            "cd /home/bob; test $(cat $(sshd -T -C user=bob | sed -n 's/^authorizedkeysfile//p') | wc -c) = 8")
            .broken_by("echo AuthorizedKeysFile /etc/ssh/keys >/etc/ssh/sshd_config.d/keys.conf", "rm /etc/ssh/sshd_config.d/keys.conf"),
        case("cp /home/bob/.ssh/authorized_keys /home/bob/.ssh/authorized_keys2", "ssh_key.clear", json!({"user": "bob"}),
            "may shut out the requester or the approver", 
            "cd /home/bob; ! cat $(sshd -T -C user=bob | sed -n 's/^authorizedkeysfile//p') | grep .")
            .broken_by("echo AuthorizedKeysFile /etc/ssh/keys >/etc/ssh/sshd_config.d/keys.conf", "rm /etc/ssh/sshd_config.d/keys.conf"),
        case("echo mallory:old | chpasswd; chage -E 40000 mallory", "user.lock", json!({"name": "mallory"}),
            "40000 → 1", "getent shadow mallory | grep '^mallory:![$].*:1:$'")
            .broken_by("chage -E -1 mallory", "chage -E 1 mallory"),
        case("usermod -L -e 1 mallory", "user.unlock", json!({"name": "mallory"}), "This grants access", "getent shadow mallory | grep '^mallory:[$].*::$'")
            .broken_by("chage -E 2 mallory", "chage -E -1 mallory"),
        case("", "user.set_shell", json!({"name": "mallory", "shell": "/bin/bash"}), "/bin/sh → /bin/bash", "getent passwd mallory | grep :/bin/bash$")
            .broken_by("usermod -s /bin/dash mallory", "usermod -s /bin/bash mallory"),
        case("", "group.create", json!({"name": "web", "gid": 4400}), "the group web: absent → present", "getent group web | grep :4400:")
            .broken_by("groupmod -g 4401 web", "groupmod -g 4400 web"),
        case("groupadd -U carol,mallory team", "group.delete", json!({"name": "team"}), "carol, mallory", "! getent group team")
            .broken_by("groupadd team", "groupdel team"),
        case("", "user.set_password", json!({"name": "carol"}), "whoever knows the new password",
            "echo 'a: \"new\" $one' | setpriv --reuid mallory su carol -c true")
            .typing("a: \"new\" $one").always_runs().cannot_be_undone(),
        case("systemd-run -q --uid=erin -p PAMName=login sleep infinity; timeout 60 sh -c 'until pgrep -U erin -x sleep; do sleep 0.1; done'",
            "user.end_logins", json!({"name": "erin"}), "processes of erin: some → none", "! pgrep -U erin").cannot_be_undone()
            .broken_by("systemd-run -q --unit job -p Type=exec --uid=erin sleep infinity", "systemctl stop job"),
    ] }
}

#[rustfmt::skip]
fn sudo() -> Table {
    let setup = "useradd -m j.doe; useradd -m ALL; groupadd ops -U mallory";
    Table { setup, snapshot: "files /etc/sudoers /etc/sudoers.d", cases: vec![
        case("", "sudo.grant", json!({"user": "j.doe", "commands": ["/usr/bin/echo a=b,c:d", "/usr/bin/id"], "without_password": true}), "This grants root",
            "as='runuser -u j.doe -- sudo -n'; $as /usr/bin/echo a=b,c:d && $as id -u && ! $as /usr/bin/echo other")
            .broken_by("echo 'j.doe ALL=(ALL) !ALL' >/etc/sudoers.d/zz", "rm /etc/sudoers.d/zz"),
        case("", "sudo.grant", json!({"group": "ops", "run_as": "www-data"}), "+%ops ALL=(www-data) ALL",
            "sudo -l -U mallory -u www-data id && ! sudo -l -U mallory id && ! runuser -u mallory -- sudo -n -u www-data id")
            .broken_by("echo '%ops ALL=(ALL) !ALL' >/etc/sudoers.d/zz", "rm /etc/sudoers.d/zz"),
        case("", "sudo.grant", json!({"user": "ALL"}), "can run anything as root", "sudo -l -U ALL id && ! sudo -l -U mallory id")
            .broken_by("sed -i '/^@includedir/s/^/# /' /etc/sudoers", "sed -i '/^# @includedir/s/^# //' /etc/sudoers"),
        case("printf 'mallory ALL = /usr/bin/id, \\\\\\n  /usr/bin/ls # old\\n' >>/etc/sudoers; echo 'mallory ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/90-cloud",
            "sudo.revoke", json!({"user": "mallory"}), "Delete /etc/sudoers.d/90-cloud", "sudo -l -U mallory | grep 'not allowed' && sudo -l -U alice id")
            .broken_by("gpasswd -a mallory sudo", "gpasswd -d mallory sudo"),
        case("gpasswd -a carol ops; echo '%ops ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/ops", "sudo.revoke", json!({"group": "ops"}),
            "Delete /etc/sudoers.d/ops", "! runuser -u carol -- sudo -n id")
            .broken_by("printf 'User_Alias OPS = %%ops\\nOPS ALL=(ALL) NOPASSWD:ALL\\n' >/etc/sudoers.d/zz", "rm /etc/sudoers.d/zz"),
    ] }
}

#[rustfmt::skip]
fn sshd() -> Table {
    let snapshot = "files /etc/ssh /etc/systemd/system; ss -Hltn | awk '{print $4}' | sort";
    Table { setup: "", snapshot, cases: vec![
        case("printf 'port=22\\r\\nPort 2200 # old\\r\\nallowusers mallory\\r\\nChallengeResponseAuthentication yes\\r\\n' >/etc/ssh/sshd_config.d/00-first.conf
            printf 'Match User carol\\n PasswordAuthentication yes\\n' >>/etc/ssh/sshd_config; systemctl restart ssh",
            "sshd.configure", json!({"ports": [2222, 2022], "password_login": false, "allow_users": ["alice", "bob"]}), "a Match block sets PasswordAuthentication otherwise",
            "test \"$(sshd -T | grep -E '^(port|allowusers|passwordauth.*|kbd.*) ' | cut -d' ' -f2 | xargs)\" = '2022 2222 no no alice bob' &&
            ssh-keyscan -p 2222 127.0.0.1 && ! ssh-keyscan 127.0.0.1")
            .broken_by("echo Port 22 >/etc/ssh/sshd_config.d/zz.conf; systemctl reset-failed; systemctl restart ssh; rm /etc/ssh/sshd_config.d/zz.conf",
                "systemctl restart ssh"),
        case("printf '# No Include here.\\r\\nUsePAM yes\\r\\npermitrootlogin  yes\\r\\nAllowUsers bob\\r\\nMatch all\\r\\nPermitRootLogin yes' >/etc/ssh/sshd_config; systemctl reset-failed; systemctl restart ssh",
            "sshd.configure", json!({"root_login": "no", "allow_users": [], "allow_groups": ["sudo"]}), "Change /etc/ssh/sshd_config (",
            "test \"$(sshd -T -C user=root | grep -E '^(permitroot.*|allowusers|allowgroups) ' | xargs)\" = 'permitrootlogin no allowgroups sudo'")
            .broken_by("sed -i '1i PermitRootLogin yes' /etc/ssh/sshd_config", "sed -i 1d /etc/ssh/sshd_config; systemctl restart ssh"),
        case("systemctl reset-failed; systemctl stop ssh.service; systemctl start ssh.socket ssh.service",
            "sshd.configure", json!({"ports": [2222]}), "ssh.socket.d", "ssh-keyscan -p 2222 127.0.0.1 && ! ssh-keyscan 127.0.0.1")
            .broken_by("/opt/guest/override ssh.socket [Socket] ListenStream= ListenStream=22; systemctl stop ssh.service; systemctl restart ssh.socket",
                "/opt/guest/override ssh.socket; systemctl reset-failed; systemctl stop ssh.service; systemctl restart ssh.socket"),
    ] }
}

#[rustfmt::skip]
fn fail2ban() -> Table {
    let setup = "apt-get -qq install fail2ban python3-systemd
        printf '[sshd]\\nbackend = systemd\\nport = 22\\nbanaction = nftables-multiport\\n' >/etc/fail2ban/jail.local; systemctl restart fail2ban";
    let snapshot = "timeout 60 sh -c 'until fail2ban-client status sshd; do sleep 0.2; done' >/dev/null
        files /etc/fail2ban/jail.d; fail2ban-client banned";
    Table { setup, snapshot, cases: vec![
        case("touch /var/log/app.log", "fail2ban.jail", json!({"jail": "app", "filter": "nginx-http-auth", "log": "/var/log/app.log", "ports": [80, 443], "max_failures": 2}),
            "+port = 80,443", "fail2ban-client status app | grep /var/log/app.log && test $(fail2ban-client get app maxretry) = 2")
            .broken_by("fail2ban-client set app maxretry 9", "fail2ban-client set app maxretry 2"),
        case("", "fail2ban.remove_jail", json!({"jail": "sshd"}), "+enabled = false", "fail2ban-client ping && ! fail2ban-client status sshd")
            .broken_by("fail2ban-client add sshd systemd; fail2ban-client start sshd", "fail2ban-client stop sshd"),
        case("", "fail2ban.ban", json!({"jail": "sshd", "address": "2001:DB8:0::7"}), "not banned → banned", "nft list ruleset | grep 2001:db8::7")
            .broken_by("nft flush set inet f2b-table addr6-set-sshd", "nft add element inet f2b-table addr6-set-sshd { 2001:db8::7 }"),
        case("fail2ban-client set sshd banip 192.0.2.7", "fail2ban.unban", json!({"jail": "sshd", "address": "192.0.2.7"}), "banned → not banned", "! nft list ruleset | grep 192.0.2.7")
            .broken_by("nft add element inet f2b-table addr-set-sshd { 192.0.2.7 }", "nft flush set inet f2b-table addr-set-sshd"),
    ] }
}
