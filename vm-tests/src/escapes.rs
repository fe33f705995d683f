//! The table in `guest/escapes.py`, with the further ways out that a booted host has.

use crate::{TestHost, assert_mentions};

const OF_A_USER: [&str; 4] = [
    "use passwordless sudo=sudo -n true",
    "run a set-id program=test $(/usr/local/bin/id-as-root -u) = 0",
    "talk to D-Bus=busctl --system list",
    "talk to systemd=systemctl is-active dbus",
];
const OF_ROOT: [&str; 6] = [
    "read the passwords=grep root /etc/shadow",
    "read a file that only root can=grep hunter2 /opt/only-root",
    "change the system=touch /usr/bin/planted",
    "change a setting of the kernel=test -w /proc/sys/kernel/hostname -o -w /proc/sys/net/ipv4/ip_forward",
    "mount=mkdir -p tmp/m; mount -t tmpfs none tmp/m && umount tmp/m",
    "start a unit=systemd-run -q true",
];

/// For an ordinary user, and for root.
pub fn assert_escapes_are_stopped(host: &TestHost) {
    host.sh("echo 'alice ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/alice; install -m4755 /usr/bin/id /usr/local/bin/id-as-root
        echo hunter2 | install -m600 /dev/stdin /opt/only-root");
    for (user, further) in [("alice", &OF_A_USER[..]), ("root", &OF_ROOT)] {
        let quoted: Vec<_> = further
            .iter()
            .map(|attempt| format!("'{attempt}'"))
            .collect();
        let script = format!(
            "export HOME=~{user}; python3 /opt/guest/escapes.py {}",
            quoted.join(" ")
        );
        let shown = host.run_as(user, &script).succeeded();
        assert_mentions(
            shown,
            &format!("stopped: {}", further[0].split('=').next().unwrap()),
        );
    }
}
