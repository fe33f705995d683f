//! Mounts, kernel parameters, time and logs as people keep them.

use super::packages::{MAKE_IMMUTABLE, refused, unchanged};
use crate::prelude::*;

fn unmount(path: &str) -> Value {
    step("mount.remove", json!({"path": path}))
}

fn sysctl(key: &str, value: &str) -> Value {
    step("sysctl.set", json!({"key": key, "value": value}))
}

#[test]
fn a_change_to_fstab_answers_only_for_the_faults_that_it_adds() {
    let host = TestHost::boot();
    host.sh("mkdir -p /mnt/{usb,backup} /srv/{scratch,other}
        echo 'UUID=11111111-2222-3333-4444-555555555555 /mnt/usb ext4 defaults,nofail 0 2' >/etc/fstab
        echo 'tmpfs /srv/scratch tmpfs defaults' >>/etc/fstab; mount /srv/scratch; systemctl daemon-reload");
    let add = |line: &str| step("file.set_line", json!({"path": "/etc/fstab", "line": line}));

    host.job([
        unmount("/srv/scratch"),
        add("tmpfs /srv/other tmpfs size=1m,noauto 0 0"),
        add("LABEL=backup /mnt/backup ext4 nofail 0 2"),
    ]);

    assert_eq!(
        host.sh("findmnt --fstab -no TARGET | xargs"),
        "/mnt/usb /srv/other /mnt/backup"
    );
    for fault in ["LABEL=needed /srv/scratch ext4 defaults 0 2", "nonsense"] {
        assert_mentions(
            host.refusal([add(fault)]),
            "findmnt rejects the new /etc/fstab",
        );
    }
    host.sh("echo 'LABEL=lost /srv/scratch ext4 defaults 0 2' >>/etc/fstab");
    assert_mentions(
        &host.job([unmount("/srv/other")])["message"],
        "still finds the faults",
    );
}

#[test]
fn a_mount_point_goes_by_any_name_that_it_has_and_what_would_bring_it_back_is_named() {
    let host = TestHost::boot();
    host.sh(r"cd /srv; mkdir 'Shared VMs' Büro real; ln -s real link
        printf '# r\xe9seau\r\ntmpfs /srv/Shared\\040VMs tmpfs size=1m 0 0\ntmpfs /srv/Büro tmpfs\n' >/etc/fstab
        printf 'tmpfs /srv/link tmpfs size=1m\ntmpfs\t/srv/real/ tmpfs size=2m,noauto\n' >>/etc/fstab
        cp /etc/fstab /root; mount -a; mount -o remount,ro,noexec 'Shared VMs'");
    assert_mentions(
        refused(&host, unmount("/srv/link")),
        "leads through a link to /srv/real",
    );
    host.sh("mkdir /srv/real/below; mount -t tmpfs below $_");
    assert_mentions(
        refused(&host, unmount("/srv/real")),
        "/srv/real/below is mounted below",
    );
    host.sh("umount /srv/real/below");

    let done = host.job(["/srv/Shared VMs", "/srv/Büro", "/srv/real"].map(unmount));

    assert_eq!(
        host.sh("findmnt | grep /srv/ || cat -v /etc/fstab"),
        "# rM-iseau^M"
    );
    host.undo(&done);
    host.sh(
        "cmp /etc/fstab /root/fstab; findmnt /srv/Büro; findmnt '/srv/Shared VMs' | grep ro,noexec",
    );

    host.sh(r"cd /etc/systemd/system; mkdir /srv/unit; echo 'tmpfs /srv/unit tmpfs defaults' >>/etc/fstab
        printf '[Mount]\nWhat=tmpfs\nWhere=/srv/unit\nType=tmpfs\n[Install]\nWantedBy=local-fs.target\n' >srv-unit.mount
        printf '[Swap]\nWhat=/srv/swap\n[Install]\nWantedBy=swap.target\n' >srv-swap.swap
        systemctl enable srv-unit.mount srv-swap.swap");
    let brought_back = "srv-unit.mount brings /srv/unit back at boot";
    assert_mentions(&host.job([unmount("/srv/unit")])["message"], brought_back);
    assert_mentions(refused(&host, unmount("/srv/unit")), brought_back);
    assert_mentions(
        refused(&host, step("swap.remove", json!({"path": "/srv/swap"}))),
        "srv-swap.swap brings",
    );
}

#[test]
fn a_kernel_parameter_is_set_however_it_is_spelled_and_a_file_that_wins_at_boot_is_named() {
    let host = TestHost::boot();
    host.sh("ip link add eth0.103 type veth peer name p0
        echo 'net.ipv4.tcp_syncookies = 1' >/etc/sysctl.d/99-zz-hardening.conf");
    let spellings = [
        "net.ipv4.conf.eth0/103.rp_filter",
        "net/ipv4/conf/eth0.103/rp_filter",
        "net.ipv4.conf.eth0.103.rp_filter",
    ];
    let settings = [
        sysctl(spellings[2], "2"),
        sysctl("net.ipv4.ip_local_reserved_ports", "30002,30001"),
        sysctl("net.ipv4.ip_default_ttl", "0x41"),
        sysctl("net.ipv4.tcp_rmem", "5000"),
    ];

    let done = host.job(settings.clone());

    assert_state(&host.agent().try_plan(settings).unwrap(), "unchanged");
    host.sh("sysctl net.ipv4.conf.eth0/103.rp_filter=0; /lib/systemd/systemd-sysctl --prefix=/net/ipv4/conf/eth0.103");
    for key in spellings {
        assert_eq!(
            host.agent().read("sysctl.get", json!({"key": key}))["value"],
            "2"
        );
        unchanged(&host, sysctl(key, "2"));
    }
    let values = || host.sh("sysctl -n net.ipv4.ip_local_reserved_ports net.ipv4.ip_default_ttl");
    assert_eq!(values(), "30001-30002\n65");
    host.undo(&done);
    assert_eq!(values(), "\n64");

    let wins = "/etc/sysctl.d/99-zz-hardening.conf sets net.ipv4.tcp_syncookies to another value, and wins";
    let cookies = || sysctl("net.ipv4.tcp_syncookies", "2");
    assert_warns(&mut host.agent(), cookies(), wins);
    assert_mentions(&host.job([cookies()])["message"], wins);
    assert_mentions(refused(&host, cookies()), wins);
    let without_it = host.job([
        step(
            "file.delete",
            json!({"path": "/etc/sysctl.d/99-zz-hardening.conf"}),
        ),
        cookies(),
    ]);
    assert_omits(&without_it["message"], "wins");

    // Nothing is sealed from root, so the preview has both keys.
    host.sh("sysctl net.ipv4.tcp_fastopen_key=01d5ec4e-00000002-00000003-00000004");
    let mut root = host.agent_of("root");
    let txn = root.plan([sysctl("net.ipv4.tcp_fastopen_key", "5EC4E7-2-3-4")]);
    host.approve(&txn);
    assert_state(&host.see_through(&mut root, &txn), "succeeded");
    assert_eq!(host.sh("stat -c %a /etc/sysctl.d/*fastopen*"), "600");
    root.undo(&txn);
    assert_omits(host.log().to_lowercase(), "5ec4e");
}

#[test]
fn a_program_that_has_not_taken_up_its_file_is_made_to_and_a_later_file_is_named() {
    let host = TestHost::boot();
    // timesyncd is let run in the container, where it reaches no server and so sets no clock.
    host.sh(r"apt-get -qq install systemd-timesyncd; cd /etc/systemd; mkdir {journald,timesyncd}.conf.d
        mkdir system/systemd-timesyncd.service.d; printf '[Unit]\nConditionVirtualization=\nConditionCapability=\n' >$_/run.conf
        printf '[Service]\nAmbientCapabilities=\n' >>system/systemd-timesyncd.service.d/run.conf
        systemctl daemon-reload; systemctl start systemd-timesyncd
        printf '[Time]\nNTP=\nNTP=ntp.test\n' >timesyncd.conf.d/zz-servers.conf
        printf '[Journal]\nSystemMaxUse=48M\nMaxRetentionSec=9d\n' >journald.conf.d/90-size.conf
        printf '# B\xfcro\nweb1\n' >/etc/hostname
        timedatectl; ln -sf ../usr/share/zoneinfo/Asia/Tokyo /etc/localtime; echo Asia/Tokyo >/etc/timezone");
    let limit = step("journal.limit", json!({"megabytes": 48, "days": 9}));
    let servers = step("time.set_ntp", json!({"servers": ["ntp.test"]}));
    let zone = step("time.set_zone", json!({"zone": "Asia/Tokyo"}));
    let all = [
        zone,
        limit.clone(),
        servers.clone(),
        step("host.set_name", json!({"name": "web1"})),
    ];

    host.job(all.clone());

    assert_eq!(
        host.sh("timedatectl show --value -p Timezone"),
        "Asia/Tokyo"
    );
    assert_eq!(
        host.sh("timedatectl show-timesync --value -p SystemNTPServers; hostname"),
        "ntp.test\nweb1"
    );
    host.sh("journalctl -u systemd-journald | grep 'max 48.0M'");
    assert_state(&host.agent().try_plan(all).unwrap(), "unchanged");
    host.job([step("host.set_name", json!({"name": "web2"}))]);
    assert_eq!(host.sh("cat -v /etc/hostname"), "# BM-|ro\nweb2");

    host.sh(r"mkdir -p /run/systemd/journald.conf.d; printf '[Journal]\nSystemMaxUse = 1G\n' >$_/99-big.conf
        printf '[Time]\nNTP=other.test\n' >/etc/systemd/timesyncd.conf.d/zzz.conf");
    assert_mentions(
        refused(&host, limit),
        "/run/systemd/journald.conf.d/99-big.conf is read later",
    );
    assert_mentions(
        refused(&host, servers),
        "/etc/systemd/timesyncd.conf.d/zzz.conf is read later",
    );
}

#[test]
fn logs_are_rotated_despite_an_old_fault_and_a_vacuum_that_deletes_nothing_fails() {
    let host = TestHost::boot();
    host.sh(r"apt-get -qq install logrotate; mkdir /var/log/{app,php}; cd /etc/logrotate.d
        printf '/var/log/old.log {\n rotate many\n}\n' >aged; echo '/var/log/php/*.log {}' >php8.2.dpkg-old");
    let rotate = |name, path| step("log.rotation", json!({"name": name, "path": path}));

    let done = host.job([rotate("php8.2", "/var/log/php/*.log")]);

    assert_mentions(
        &done["message"],
        "logrotate still finds the faults that it found before",
    );
    host.sh("systemctl stop logrotate.timer; install -m 664 /dev/null /etc/logrotate.d/app");
    assert_mentions(
        unchanged(&host, rotate("php8.2", "/var/log/php/*.log")),
        "logrotate.timer is not active",
    );
    assert_mentions(
        refused(&host, rotate("app", "/var/log/app/*.log")),
        "logrotate ignores /etc/logrotate.d/app",
    );

    host.sh(&format!(
        "journalctl --rotate; file=$(ls /var/log/journal/*/system@*.journal | head -1)
        journalctl --sync; fallocate -l 9M $file; {MAKE_IMMUTABLE}"
    ));
    let vacuumed = host.carry_out([step("journal.vacuum", json!({"keep_megabytes": 1}))]);
    assert_state(&vacuumed, "failed");
    assert_mentions(&vacuumed["left"], "journal entries are deleted");
}
