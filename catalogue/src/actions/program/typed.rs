//! The commands whose change a typed action makes, with a preview and an undo that `program.run` cannot give.

use crate::execution::is_wrapper;

/// Programs, then the words of which one must be among the arguments, then the action. The first row that fits counts.
///
/// A word that ends in `*` stands for all that start so, and `-x` is also found in `-vxf`. `_` is any operand. No words means
/// any use, and no action means that such a use has none.
const TWINS: &[(&str, &str, &str)] = &[
    (
        "apt apt-get aptitude dnf dnf5 yum",
        "-s --simulate --dry-run --assumeno --download-only --downloadonly reinstall --reinstall history module group",
        "",
    ),
    (
        "apt apt-get aptitude dnf dnf5 yum",
        "install localinstall",
        "package.install",
    ),
    (
        "apt apt-get aptitude dnf dnf5 yum",
        "remove purge erase",
        "package.remove",
    ),
    ("apt apt-get aptitude", "update", "package.refresh"),
    (
        "apt apt-get aptitude dnf dnf5 yum",
        "upgrade dist-upgrade full-upgrade safe-upgrade update",
        "package.upgrade",
    ),
    (
        "apt apt-get dnf dnf5 yum",
        "autoremove autopurge",
        "package.autoremove",
    ),
    (
        "apt apt-get dnf dnf5 yum",
        "clean autoclean",
        "package.clean",
    ),
    ("dnf dnf5 yum", "makecache", "package.refresh"),
    ("apt-mark", "hold", "package.hold"),
    ("apt-mark", "unhold", "package.unhold"),
    (
        "add-apt-repository apt-add-repository",
        "",
        "repository.add",
    ),
    ("rpm", "-q --query", ""),
    ("dpkg rpm", "-i --install -U --upgrade", "package.install"),
    ("dpkg", "-r -P --remove --purge", "package.remove"),
    ("dpkg", "--configure", "package.repair"),
    ("rpm", "-e --erase", "package.remove"),
    ("pacman", "-Q --query -Ss -Si", ""),
    ("pacman", "-R --remove", "package.remove"),
    ("pacman", "-u --sysupgrade", "package.upgrade"),
    ("pacman", "-S -U --sync --upgrade", "package.install"),
    ("systemctl", "--user", ""),
    ("systemctl service invoke-rc.d", "start", "service.start"),
    ("systemctl service invoke-rc.d", "stop", "service.stop"),
    (
        "systemctl service invoke-rc.d",
        "restart try-restart condrestart",
        "service.restart",
    ),
    (
        "systemctl service invoke-rc.d",
        "reload force-reload reload-or-restart try-reload-or-restart",
        "service.reload",
    ),
    ("systemctl update-rc.d", "enable reenable", "service.enable"),
    ("systemctl update-rc.d", "disable", "service.disable"),
    ("systemctl", "mask", "service.mask"),
    ("systemctl", "unmask", "service.unmask"),
    ("systemctl", "reset-failed", "service.reset_failed"),
    ("systemctl", "daemon-reload", "service.reload_units"),
    ("systemctl", "edit set-property", "unit.override"),
    ("systemctl shutdown", "reboot --reboot", "system.reboot"),
    ("shutdown", "-r", "system.reboot"),
    ("reboot", "", "system.reboot"),
    ("nginx", "reload", "service.reload"),
    ("useradd adduser", "", "user.create"),
    ("userdel deluser", "", "user.delete"),
    ("groupadd addgroup", "", "group.create"),
    ("groupdel delgroup", "", "group.delete"),
    ("gpasswd", "-d --delete", "user.leave_group"),
    (
        "gpasswd usermod",
        "-a --add --append -G --groups*",
        "user.join_group",
    ),
    ("usermod", "-L --lock", "user.lock"),
    ("usermod", "-U --unlock", "user.unlock"),
    ("usermod chsh", "-s --shell*", "user.set_shell"),
    ("passwd", "-l --lock", "user.lock"),
    ("passwd", "-u --unlock", "user.unlock"),
    ("passwd", "-S --status -e --expire", ""),
    ("passwd chpasswd", "", "user.set_password"),
    ("usermod", "-p --password*", "user.set_password"),
    ("loginctl", "terminate-user kill-user", "user.end_logins"),
    ("rm", "-r -R --recursive", "tree.delete"),
    ("rm rmdir unlink", "", "file.delete"),
    ("find", "-delete", "tree.prune"),
    ("cp", "-r -R -a --recursive --archive", ""),
    ("install", "-d --directory", "file.directory"),
    ("cp install", "", "file.copy"),
    ("mv", "", "file.move"),
    ("mkdir", "", "file.directory"),
    ("ln", "-s --symbolic", "file.link"),
    ("chmod chown chgrp", "-R --recursive", "tree.permissions"),
    ("chmod chown chgrp", "", "file.permissions"),
    ("tee touch", "_", "file.write"),
    ("sed", "-i --in-place*", "file.replace"),
    ("truncate", "", "file.truncate"),
    (
        "tar",
        "-x --extract --get xf xzf xvf xvzf xzvf xjf xJf",
        "archive.extract",
    ),
    (
        "tar",
        "-c --create cf czf cvf cvzf czvf cjf cJf",
        "archive.create",
    ),
    ("setfacl", "-m --modify*", "acl.grant"),
    ("setfacl", "-x --remove", "acl.revoke"),
    ("crontab", "-l", ""),
    ("crontab", "", "cron.add"),
    ("ufw", "delete", "firewall.remove"),
    ("ufw", "route", ""),
    ("ufw", "allow", "firewall.allow"),
    ("ufw", "deny reject", "firewall.deny"),
    ("ufw", "enable", "firewall.enable"),
    ("ufw", "disable", "firewall.disable"),
    ("firewall-cmd", "--add-forward-port*", "firewall.forward"),
    (
        "firewall-cmd",
        "--add-port* --add-service*",
        "firewall.allow",
    ),
    (
        "firewall-cmd",
        "--remove-port* --remove-service*",
        "firewall.remove",
    ),
    ("iptables ip6tables", "-D -C", ""),
    ("iptables ip6tables", "DNAT REDIRECT", "firewall.forward"),
    ("iptables ip6tables", "OUTPUT FORWARD", ""),
    ("iptables ip6tables", "ACCEPT", "firewall.allow"),
    ("iptables ip6tables", "DROP REJECT", "firewall.deny"),
    ("fail2ban-client", "banip", "fail2ban.ban"),
    ("fail2ban-client", "unbanip unban", "fail2ban.unban"),
    ("sysctl", "-w --write =", "sysctl.set"),
    ("modprobe", "-r --remove -n --dry-run -c --showconfig", ""),
    ("modprobe", "", "kernel.load_module"),
    ("grubby", "--args*", "boot.add_parameters"),
    ("grubby", "--remove-args*", "boot.remove_parameters"),
    ("hostnamectl", "set-hostname", "host.set_name"),
    ("hostname", "_", "host.set_name"),
    ("setsebool", "", "selinux.set_boolean"),
    ("timedatectl", "set-timezone", "time.set_zone"),
    ("timedatectl", "set-ntp", "time.set_ntp"),
    ("localectl", "set-locale", "locale.set"),
    ("update-locale", "", "locale.set"),
    ("locale-gen", "", "locale.generate"),
    (
        "update-alternatives alternatives",
        "--set --config",
        "alternative.set",
    ),
    (
        "update-ca-certificates update-ca-trust",
        "",
        "authority.trust",
    ),
    ("certbot", "renew", "certificate.renew"),
    ("certbot", "certonly", "certificate.obtain"),
    ("mount", "remount* -a --all", ""),
    ("mount", "_", "mount.add"),
    ("umount", "", "mount.remove"),
    ("swapon mkswap", "_", "swap.add"),
    ("swapoff", "", "swap.remove"),
    ("mkfs mkfs.ext4 mkfs.xfs", "", "disk.format"),
    ("growpart", "", "disk.grow_partition"),
    ("lvcreate", "-s --snapshot -T --thin", ""),
    ("lvcreate", "", "lvm.create_volume"),
    ("lvextend", "", "lvm.grow_volume"),
    ("vgcreate", "", "lvm.create_group"),
    ("vgextend", "", "lvm.extend_group"),
    ("kill pkill killall", "", "process.signal"),
    ("journalctl", "--vacuum*", "journal.vacuum"),
    ("podman", "exec --rm volume secret pod", ""),
    ("podman", "pull", "container.pull"),
    ("podman", "run", "container.run"),
    ("createuser", "", "postgres.create_role"),
    ("dropuser", "", "postgres.drop_role"),
    ("createdb", "", "postgres.create_database"),
    ("dropdb", "", "postgres.drop_database"),
    ("pg_dump", "", "postgres.dump"),
    ("pg_restore", "-l --list", ""),
    ("pg_restore", "", "postgres.restore"),
];
/// How statements for psql start, in lower case.
const STATEMENTS: [(&str, &str); 6] = [
    ("create role ", "postgres.create_role"),
    ("create user ", "postgres.create_role"),
    ("create database ", "postgres.create_database"),
    ("drop role ", "postgres.drop_role"),
    ("drop user ", "postgres.drop_role"),
    ("drop database ", "postgres.drop_database"),
];

/// The program in `command`, and the action that makes its change.
pub fn twin<'c>(command: &'c [String], input: &str) -> Option<(&'c str, &'static str)> {
    let (program, arguments) = behind_wrappers(command)?;
    if arguments
        .iter()
        .any(|word| ["--help", "--version"].contains(&&**word))
    {
        return None;
    }
    let action = match (
        program,
        &Vec::from_iter(arguments.iter().map(String::as_str))[..],
    ) {
        ("psql", texts) => texts
            .iter()
            .chain([&input])
            .find_map(|text| action_of_statement(text))?,
        ("ip", ["route" | "r", "add", ..]) => "network.add_route",
        ("ip", ["route" | "r", "del" | "delete", ..]) => "network.remove_route",
        ("hostnamectl", ["hostname", _]) => "host.set_name",
        ("podman", ["network", "create", ..]) => "container.create_network",
        ("podman", ["rm", ..]) => "container.remove",
        _ => {
            let fits = |(programs, words, _): &&(&str, &str, &str)| {
                programs.split(' ').any(|name| name == program)
                    && (words.is_empty()
                        || words
                            .split(' ')
                            .any(|word| arguments.iter().any(|argument| matches(word, argument))))
            };
            TWINS.iter().find(fits)?.2
        }
    };
    (!action.is_empty()).then_some((program, action))
}

fn action_of_statement(text: &str) -> Option<&'static str> {
    let statement = text
        .trim_start_matches("--command=")
        .trim_start()
        .to_ascii_lowercase();
    let found = STATEMENTS
        .iter()
        .find(|(start, _)| statement.starts_with(start));
    found
        .filter(|_| !statement.contains(" user mapping "))
        .map(|(_, action)| *action)
}

/// Each wrapper has options of its own, so the command is taken to start at the first word that is known as a program.
fn behind_wrappers(command: &[String]) -> Option<(&str, &[String])> {
    let is_known = |name: &str| {
        ["psql", "ip"].contains(&name)
            || TWINS
                .iter()
                .any(|row| row.0.split(' ').any(|known| known == name))
    };
    for (at, word) in command.iter().enumerate() {
        let name = word.rsplit('/').next().unwrap_or(word);
        let previous = at.checked_sub(1).map_or("", |before| &command[before]);
        let is_value = ["-u", "-g", "--user", "-t"].contains(&previous);
        if is_known(name) && !is_value {
            return Some((name, &command[at + 1..]));
        }
        let is_for_wrapper = is_value
            || previous.ends_with("flock")
            || word.contains('=')
            || word.starts_with(|first: char| first == '-' || first.is_ascii_digit());
        if !is_wrapper(word) && (at == 0 || !is_for_wrapper) {
            break;
        }
    }
    None
}

fn matches(word: &str, argument: &str) -> bool {
    if let Some(start) = word.strip_suffix('*') {
        return argument.starts_with(start);
    }
    let is_cluster = argument.starts_with('-')
        && argument.len() <= 6
        && argument[1..]
            .chars()
            .all(|letter| letter.is_ascii_alphabetic());
    match word.as_bytes() {
        b"_" => !argument.starts_with('-'),
        b"=" => argument.contains('=') && !argument.starts_with('-'),
        [b'-', letter] => is_cluster && argument.contains(char::from(*letter)),
        _ => word == argument,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn action_for(command: &str) -> Option<&'static str> {
        let words: Vec<_> = command
            .split(' ')
            .map(|word| word.replace('~', " "))
            .collect();
        twin(&words, "").map(|(_, action)| action)
    }

    #[test]
    fn every_action_that_is_named_exists() {
        let named = TWINS
            .iter()
            .map(|row| row.2)
            .chain(STATEMENTS.map(|row| row.1));
        let further = [
            "network.add_route",
            "network.remove_route",
            "container.create_network",
        ];
        let missing: Vec<_> = named
            .chain(further)
            .filter(|name| !name.is_empty() && crate::find(name).is_err())
            .collect();
        assert_eq!(missing, [""; 0]);
    }

    #[test]
    fn a_change_that_an_action_makes_is_recognised_behind_wrappers() {
        for (command, action) in [
            ("/usr/bin/apt-get -y install nginx", "package.install"),
            (
                "/usr/bin/env DEBIAN_FRONTEND=noninteractive nice -n 5 apt purge nginx",
                "package.remove",
            ),
            ("/usr/bin/rpm -Uvh /a.rpm", "package.install"),
            ("/usr/bin/systemctl enable --now nginx", "service.enable"),
            ("/usr/sbin/service nginx restart", "service.restart"),
            ("/usr/sbin/usermod -aG sudo bob", "user.join_group"),
            ("/bin/busybox rm -rf /srv/a", "tree.delete"),
            (
                "/usr/bin/flock /run/lock/a chmod 644 /a",
                "file.permissions",
            ),
            ("/usr/bin/tee /etc/motd", "file.write"),
            ("/usr/sbin/sysctl vm.swappiness=1", "sysctl.set"),
            (
                "/usr/bin/sudo -u postgres createdb shop",
                "postgres.create_database",
            ),
            ("/usr/bin/psql -c CREATE~ROLE~shop", "postgres.create_role"),
        ] {
            assert_eq!(action_for(command), Some(action), "{command}");
        }
    }

    #[test]
    fn what_no_action_does_is_left_alone() {
        for command in [
            "/usr/bin/systemctl status nginx",
            "/usr/bin/rpm -qi nginx",
            "/usr/bin/apt-get -s install nginx",
            "/usr/bin/podman exec web rm /tmp/a",
            "/usr/bin/env npm install",
            "/opt/vendor/tool install",
            "/usr/sbin/usermod --comment Bob bob",
            "/usr/bin/cp -a /srv/a /srv/b",
            "/usr/bin/psql -c vacuum",
            "/usr/bin/chattr +i /a",
        ] {
            assert_eq!(action_for(command), None, "{command}");
        }
    }
}
