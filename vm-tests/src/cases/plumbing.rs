//! Cases for ACLs, mounts, forwarding, boot parameters and upgrades. The one for NFS needs a kernel, and is in `disks`.

use super::services::PODMAN;
use super::*;

/// Installs GRUB with a menu for one kernel. A container has no disk to probe, so that one program is a stand-in.
pub const GRUB: &str = r#"apt-get -qq install grub2-common
    printf '#!/bin/sh\ncase "$*" in *=device*) echo /dev/vda1;; *=fs) echo ext2;; esac\n' >/usr/sbin/grub-probe
    mkdir -p /boot/grub /etc/default/grub.d; echo kernel >/boot/vmlinuz-6.1.0-1-amd64
    printf '# Ours\nGRUB_CMDLINE_LINUX_DEFAULT="quiet  loglevel=3" # as it was\n' >/etc/default/grub
    echo "GRUB_CMDLINE_LINUX='console=tty0'" >/etc/default/grub.d/50-cloud.cfg
    update-grub"#;

pub fn tables() -> Vec<Table> {
    vec![files_and_ports(), boot_and_upgrades(), networks()]
}

#[rustfmt::skip]
fn files_and_ports() -> Table {
    let setup = r"ln -s /opt/guest/lan /usr/local/bin; lan plug; lan address; lan listen 8080
        mkdir -p /srv/site/sub; echo hello >/srv/site/sub/page; chmod -R o= /srv/site
        setfacl -m u:bob:rw,m::r /srv/site/sub/page; printf '# kept as it is \r\n' >>/etc/fstab";
    let snapshot = "files /srv/site /srv/shown /etc/fstab /etc/nftables*; getfacl -Rp /srv/site; nft list ruleset
        findmnt -rno TARGET,OPTIONS | grep /srv/ || :";
    Table { setup, snapshot, cases: vec![
        case("", "acl.grant", json!({"path": "/srv/site", "user": "carol", "permissions": "rwX", "recursive": true, "default": true}),
            "+default:user:carol:rwx", "runuser -u carol -- test -w /srv/site/sub/page && getfacl /srv/site/sub | grep default:user:carol")
            .broken_by("chmod g-w /srv/site/sub/page", "chmod g+w /srv/site/sub/page"),
        case("setfacl -Rm g:carol:rX,d:g:carol:rX /srv/site", "acl.revoke", json!({"path": "/srv/site", "group": "carol", "recursive": true}),
            "-group:carol:r-x", "! runuser -u carol -- ls /srv/site && ! getfacl -R /srv/site | grep carol")
            .broken_by("getfacl -p /srv/site >/root/acl; setfacl -m g:carol:rx /srv/site", "setfacl --restore /root/acl"),
        case("", "mount.bind", json!({"source": "/srv/site", "path": "/srv/shown", "read_only": true}),
            "+/srv/site /srv/shown none bind,ro,nodev,nosuid,nofail 0 0",
            "grep hello /srv/shown/sub/page && ! test -w /srv/shown && systemctl show -P WantedBy srv-shown.mount | grep local-fs")
            .broken_by("mount -o remount,bind,rw /srv/shown", "mount -o remount,bind,ro,nodev,nosuid /srv/shown"),
        case("", "firewall.forward", json!({"port": 80, "to_port": 8080}),
            "redirect to :8080", "lan reaches 10.7.0.1 80 && lan reaches [fd07::1] 80")
            .broken_by("nft flush ruleset", "nft -f /etc/nftables-sysknife-forward.nft"),
        case(r#"printf '%s\n' '# forward 80/tcp to 8080' 'table inet sysknife_forward {' 'chain prerouting {' \
                'type nat hook prerouting priority -100' 'fib daddr type local tcp dport 80 redirect to :8080 comment "80/tcp_to_8080"' '}' \
                'chain postrouting { type nat hook postrouting priority 100; }' '}' >/etc/nftables-sysknife-forward.nft
            nft -f /etc/nftables-sysknife-forward.nft"#,
            "firewall.remove_forward", json!({"port": 80}), "ends the forward of 80/tcp to 8080", "! lan reaches 10.7.0.1 80")
            .broken_by("nft 'table ip mine { chain in { type nat hook prerouting priority 0; tcp dport 80 redirect to 8080; }; }'",
                "nft delete table ip mine"),
    ] }
}

#[rustfmt::skip]
fn boot_and_upgrades() -> Table {
    let snapshot = "files /etc/default /boot/grub/grub.cfg /etc/apt/apt.conf.d";
    Table { setup: GRUB, snapshot, cases: vec![
        case("", "boot.add_parameters", json!({"parameters": ["loglevel=7", "console=ttyS0,115200"]}), "at the next reboot",
            "grep -m1 'linux.*vmlinuz' /boot/grub/grub.cfg | grep 'ro console=tty0 loglevel=7 console=ttyS0,115200 quiet *$'")
            .broken_by("sed -i s/loglevel=7// /boot/grub/grub.cfg", "update-grub"),
        case("", "boot.remove_parameters", json!({"parameters": ["quiet", "console"]}), "+GRUB_CMDLINE_LINUX=''",
            "! grep -E 'linux.*(quiet|console)' /boot/grub/grub.cfg")
            .broken_by("sed -i 's/loglevel=3/& quiet/' /boot/grub/grub.cfg", "update-grub"),
        case("apt-get -qq install unattended-upgrades", "upgrades.enable", json!({"scope": "all"}), "installed as root with no approval",
            r"unattended-upgrade --dry-run --debug | grep -x 'Allowed origins are: origin=\*' && systemctl is-active apt-daily-upgrade.timer")
            .broken_by("systemctl stop apt-daily-upgrade.timer", "systemctl start apt-daily-upgrade.timer"),
        case("", "upgrades.disable", json!({}), "wait until someone installs them",
            "apt-config dump | grep -x 'APT::Periodic::Unattended-Upgrade \"0\";'")
            .broken_by("echo 'APT::Periodic::Unattended-Upgrade \"1\";' >/etc/apt/apt.conf.d/zzz", "rm /etc/apt/apt.conf.d/zzz"),
    ] }
}

#[rustfmt::skip]
fn networks() -> Table {
    let snapshot = "podman network inspect $(podman network ls -q) | grep -vE '\"(id|created|network_interface)\"'";
    Table { setup: PODMAN, snapshot, cases: vec![
        case("", "container.create_network", json!({"name": "shop", "subnet": "10.89.5.0/24", "internal": true}),
            "the network shop: absent → present", "podman network inspect shop | grep 10.89.5.0/24")
            .broken_by("podman network rm shop; podman network create shop",
                "podman network rm shop; podman network create --internal --subnet 10.89.5.0/24 shop"),
        case("podman network create --subnet 10.89.6.0/24 --gateway 10.89.6.9 --ip-range 10.89.6.128/25 --opt mtu=1400 --disable-dns old",
            "container.remove_network", json!({"name": "old"}), "present → absent", "! podman network exists old")
            .broken_by("podman network create old", "podman network rm old"),
    ] }
}
