use serde_json::json;

use super::services::{ACME, ACME_DIRECTORY};
use super::{Table, case};

pub fn tables() -> Vec<Table> {
    vec![settings(), certificates(), programs()]
}

#[rustfmt::skip]
fn programs() -> Table {
    Table { setup: "mkdir -m700 /var/log/app; echo text >/var/log/app/a.log", snapshot: "ls /srv; ls /var/lib/sysknife/grants || true", cases: vec![
        case("", "program.run", json!({"command": ["/usr/bin/ln", "/etc/hosts", "/srv/a b"], "undo": ["/usr/bin/unlink", "/srv/a b"]}),
            "/usr/bin/ln /etc/hosts '/srv/a b'", "test -f '/srv/a b'").always_runs(),
        case("", "access.grant_read", json!({"paths": ["/var/log/app"], "minutes": 5}), "for 5 min",
            "runuser -u alice -- sysknife read file.read path=/var/log/app/a.log").always_runs(),
    ]}
}

#[rustfmt::skip]
fn settings() -> Table {
    let setup = "apt-get -qq install systemd-timesyncd logrotate >/dev/null";
    let snapshot = "files /etc/systemd /etc/sysctl.d /etc/logrotate.d /etc/hosts /etc/hostname /etc/localtime /etc/timezone
        sysctl net.ipv4.ip_default_ttl; hostname; timedatectl show -p Timezone";
    Table { setup, snapshot, cases: vec![
        case("", "sysctl.set", json!({"key": "net.ipv4.ip_default_ttl", "value": "77"}),
            "net.ipv4.ip_default_ttl: 64 → 77\n   ! This can cut access",
            "sysctl net.ipv4.ip_default_ttl | grep 77 && systemd-analyze cat-config sysctl.d | grep default_ttl | tail -1 | grep 77")
            .broken_by("echo net/ipv4/ip_default_ttl=9 >/etc/sysctl.d/zz.conf", "rm /etc/sysctl.d/zz.conf"),
        case("", "host.set_name", json!({"name": "web1.example.org"}), "the host name: testhost → web1.example.org",
            "hostname | grep web1 && hostnamectl --static | grep web1 && getent hosts web1 && ! grep testhost /etc/hosts")
            .broken_by("hostname other", "hostname web1.example.org"),
        case("", "time.set_zone", json!({"zone": "Asia/Tokyo"}), "a link to /usr/share/zoneinfo/Asia/Tokyo",
            "date +%Z | grep JST && timedatectl | grep Tokyo")
            .broken_by("ln -sf /usr/share/zoneinfo/UTC /etc/localtime; systemctl restart systemd-timedated; timedatectl
                ln -sf /usr/share/zoneinfo/Asia/Tokyo /etc/localtime", "systemctl stop systemd-timedated"),
        case("", "time.set_ntp", json!({"enabled": false}), "at boot: enabled → disabled", "! systemctl is-enabled systemd-timesyncd")
            .broken_by("systemctl enable systemd-timesyncd", "systemctl disable systemd-timesyncd"),
        case("systemctl disable systemd-timesyncd", "time.set_ntp", json!({"servers": ["ntp.test"]}), "+NTP=ntp.test",
            "systemctl is-enabled systemd-timesyncd && systemd-analyze cat-config systemd/timesyncd.conf | grep ^NTP | tail -1 | grep ntp.test")
            .broken_by("printf '[Time]\nNTP=\nNTP=other.test\n' >/etc/systemd/timesyncd.conf.d/zzz.conf",
                "rm /etc/systemd/timesyncd.conf.d/zzz.conf"),
        case("install -d -o carol -g adm /var/log/app; echo x >/var/log/app/a.log; chown carol:adm /var/log/app/a.log",
            "log.rotation", json!({"name": "app", "path": "/var/log/app/*.log", "keep": 3}), "su carol adm",
            "logrotate --debug /etc/logrotate.conf 2>&1 | grep '^rotating pattern: /var/log/app/.*3 rotations' \
                && logrotate --force /etc/logrotate.d/app && test $(zcat /var/log/app/a.log.1.gz) = x -a ! -s /var/log/app/a.log")
            .broken_by("sed -i '1i taboopat + ap?' /etc/logrotate.conf", "sed -i 1d /etc/logrotate.conf"),
        case("mkdir -p /var/log/journal; journalctl --flush", "journal.limit", json!({"megabytes": 48}), "+SystemMaxUse=48M",
            "journalctl --sync; journalctl -u systemd-journald | grep 'System Journal' | tail -1 | grep 'max 48.0M'").cannot_be_undone()
            .broken_by("cd /etc/systemd/journald.conf.d; printf '[Journal]\nSystemMaxUse=64M\n' >zz.conf
                systemctl restart systemd-journald; journalctl --sync; rm zz.conf", "systemctl restart systemd-journald"),
        case("echo ancient | systemd-cat; journalctl --sync", "journal.vacuum", json!({"keep_megabytes": 1}),
            "--vacuum-size=1M", "! journalctl -o cat | grep -qx ancient").always_runs().cannot_be_undone(),
    ] }
}

#[rustfmt::skip]
fn certificates() -> Table {
    // The account at the authority stays.
    let snapshot = "find /etc/letsencrypt -path '*shop.test*' | sort";
    Table { setup: ACME, snapshot, cases: vec![
        case("", "certificate.obtain", json!({"domains": ["shop.test"], "directory": ACME_DIRECTORY}), "--standalone",
            "cd /etc/letsencrypt/live/shop.test && openssl verify -CAfile /opt/pebble/root.pem -untrusted chain.pem cert.pem \
                && test \"$(openssl x509 -noout -pubkey -in cert.pem)\" = \"$(openssl pkey -pubout -in privkey.pem)\"")
            .broken_by("cd /etc/letsencrypt/live/shop.test; cp privkey.pem /root; cp /opt/pebble/key.pem privkey.pem",
                "cp /root/privkey.pem /etc/letsencrypt/live/shop.test"),
        case("certbot certonly -q -n --agree-tos --register-unsafely-without-email --standalone -d shop.test --server https://localhost:14000/dir
                cp -L /etc/letsencrypt/live/shop.test/cert.pem /root/first.pem",
            "certificate.renew", json!({"name": "shop.test"}), "--force-renewal",
            "! cmp /root/first.pem /etc/letsencrypt/live/shop.test/cert.pem").always_runs().cannot_be_undone(),
    ] }
}
