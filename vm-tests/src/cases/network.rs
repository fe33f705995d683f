//! A table per back end. Effects are shown with packets from the second machine of `guest/lan`.

use serde_json::json;

use super::{Case, Table, case};

/// A setup script, run after the second machine has been plugged in.
macro_rules! on_a_lan {
    ($script:literal) => {
        concat!(
            "ln -s /opt/guest/lan /usr/local/bin; lan plug; systemctl start ssh || systemctl start sshd\n",
            $script
        )
    };
}

pub const LAN: &str = on_a_lan!("");

pub const NETWORKD: &str = on_a_lan!(
    r"printf '# Uplink\n[Match]\nName=lan0\n\n[Network]\nAddress=10.7.0.1/24\nGateway=10.7.0.2\nIPv6AcceptRA=no\n' \
        >/etc/systemd/network/10-lan.network
    systemctl enable --now systemd-networkd; networkctl reload; lan settle"
);

pub const NETPLAN: &str = on_a_lan!(
    r"apt-get -qq install netplan.io
    printf '%s\n' '# Uplink' network: '  version: 2' '  ethernets:' '    lan0:' '      addresses: [10.7.0.1/24] # ours' \
        '      accept-ra: false' '      routes:' '      - to: default' '        via: 10.7.0.2' >/etc/netplan/50-lan.yaml
    chmod 600 /etc/netplan/*; netplan generate; systemctl restart systemd-networkd; lan settle"
);

pub fn tables() -> Vec<Table> {
    vec![
        ufw(),
        firewalld(),
        nftables(),
        hand_written_nftables(),
        addresses(NETWORKD),
        addresses(NETPLAN),
        names(),
    ]
}

/// A script that changes the kernel's rules behind a firewall's back, and one that mends that.
#[derive(Clone, Copy)]
struct Flush {
    by: &'static str,
    mended_by: &'static str,
}

const ANOTHER_TABLE_BLOCKS: &str = "nft 'table inet mine { chain in { type filter hook input priority 0; tcp dport 5432 drop; }; }'";

/// The same for every firewall. The script `on` leaves it on, with 22 open and 5432 closed.
#[rustfmt::skip]
fn rules(on: &'static str, flush: Flush) -> Vec<Case> {
    vec![
        case(on, "firewall.allow", json!({"port": 5432, "from": "10.7.0.9/24"}),
            "absent → present", "lan reaches 10.7.0.1 5432 && ! lan reaches 10.8.0.1 5432")
            .broken_by(ANOTHER_TABLE_BLOCKS, "nft delete table inet mine"),
        case("", "firewall.deny", json!({"port": 22, "from": "fd07::/64"}),
            "can cut access", "! lan reaches [fd07::1] 22 && lan reaches 10.7.0.1 22")
            .broken_by(flush.by, flush.mended_by),
    ]
}

/// For a firewall that is off at first. The script `on` must also open 53, which `open` does behind its back.
#[rustfmt::skip]
fn switches_and_rules(on: &'static str, flush: Flush, open: &'static str) -> Vec<Case> {
    let mut cases = vec![case("", "firewall.enable", json!({"ports": [22]}),
        "off → on", "[ \"$(lan open 10.7.0.1 22 53) $(lan open [fd07::1] 22 53)\" = '22 22' ]")
        .broken_by(flush.by, flush.mended_by)];
    cases.extend(rules(on, flush));
    cases.extend([
        case("", "firewall.remove", json!({"port": 53, "protocol": "any"}), "present → absent", "! lan reaches 10.7.0.1 53")
            .broken_by(open, flush.mended_by),
        case("", "firewall.disable", json!({}), "on → off", "lan reaches 10.7.0.1 5432")
            .broken_by(ANOTHER_TABLE_BLOCKS, "nft delete table inet mine"),
    ]);
    cases
}

#[rustfmt::skip]
fn ufw() -> Table {
    let flush = Flush { by: "iptables -F ufw-user-input; ip6tables -I ufw6-user-input -j ACCEPT", mended_by: "ufw reload" };
    let open = "iptables -I ufw-user-input -p tcp -j ACCEPT";
    let mut cases = switches_and_rules("ufw allow 22/tcp; ufw allow 53 comment 'our DNS'; ufw --force enable", flush, open);
    cases.push(case("ufw limit 5432/tcp", "firewall.deny", json!({"port": 5432}),
        "`limit 5432/tcp`: present → absent", "! lan reaches 10.7.0.1 5432").broken_by(open, flush.mended_by));
    // Put back last, the rule would come after the one that denies its port.
    cases.push(case("ufw deny 50:60/tcp", "firewall.remove", json!({"port": 53, "protocol": "any"}),
        "present → absent", "! lan reaches 10.7.0.1 53").broken_by("ufw prepend allow DNS", "ufw delete allow DNS"));
    Table {
        setup: on_a_lan!("lan address; lan listen 53 5432; apt-get -qq install ufw"),
        snapshot: "ufw show added; ufw status numbered; files /etc/ufw/ufw.conf; lan open 10.7.0.1 22 53 5432",
        cases,
    }
}

fn firewalld() -> Table {
    Table {
        setup: on_a_lan!(
            "lan address; lan listen 53 5432; apt-get -qq install firewalld
            firewall-cmd --state; systemctl disable --now firewalld
            firewall-offline-cmd --remove-service-from-zone=ssh --remove-service-from-zone=dhcpv6-client"
        ),
        snapshot: "sort /etc/firewalld/zones/public.xml; systemctl is-enabled firewalld || true
            lan open 10.7.0.1 22 53 5432",
        cases: switches_and_rules(
            "firewall-offline-cmd --add-port=22/tcp --add-port=53/tcp --add-port=53/udp
            systemctl enable --now firewalld; firewall-cmd --state",
            Flush { by: "nft flush chain inet firewalld filter_INPUT", mended_by: "firewall-cmd --reload" },
            "firewall-cmd --add-service=dns",
        ),
    }
}

fn nftables() -> Table {
    Table {
        setup: on_a_lan!("lan address; lan listen 53 5432; nft add table ip other"),
        snapshot: "files /etc/nftables*; nft list table ip other; nft list ruleset | sort
            systemctl is-enabled nftables || true; lan open 10.7.0.1 22 53 5432",
        cases: switches_and_rules(
            r#"printf '%s\n' 'table inet sysknife {' 'chain sysknife {' 'iifname lo return' \
                'ct state established,related return' 'tcp dport 22 accept' 'tcp dport 53 accept' '}' 'chain input {' \
                'type filter hook input priority 0; policy drop;' 'meta l4proto 58 accept' 'jump sysknife' '}' '}' \
                >/etc/nftables-sysknife.nft
            nft -f /etc/nftables-sysknife.nft; echo 'include "/etc/nftables-sysknife.nft"' >>/etc/nftables.conf"#,
            Flush {
                by: "nft list table inet sysknife >/tmp/table; nft flush chain inet sysknife input",
                mended_by: "nft delete table inet sysknife; nft -f /tmp/table",
            },
            "nft list table inet sysknife >/tmp/table; nft insert rule inet sysknife input tcp dport 50-60 accept",
        ),
    }
}

fn hand_written_nftables() -> Table {
    Table {
        setup: on_a_lan!(
            "lan address; lan listen 5432
            sed -i '/hook input/a policy drop; meta l4proto 58 accept; tcp dport 22 accept' /etc/nftables.conf
            systemctl enable --now nftables; nft add table ip other"
        ),
        snapshot: "files /etc/nftables*; nft list table ip other; lan open 10.7.0.1 22 5432; lan open [fd07::1] 22",
        cases: rules(
            "",
            Flush {
                by: "nft list table inet filter >/tmp/table; nft insert rule inet filter input accept",
                mended_by: "nft delete table inet filter; nft -f /tmp/table",
            },
        ),
    }
}

#[rustfmt::skip]
fn addresses(setup: &'static str) -> Table {
    let snapshot = "lan settle; files /etc/netplan /etc/systemd/network; ip -4 -brief address; ip route";
    Table { setup, snapshot, cases: vec![
        case("", "network.set_address", json!({"interface": "lan0", "address": "10.8.0.5/24", "gateway": "10.8.0.2"}),
            "can cut access", "lan settle; lan reaches 10.8.0.5 22 && ! lan reaches 10.7.0.1 22 && ip route | grep 'default via 10.8.0.2'")
            .broken_by("ip address add 10.7.0.1/24 dev lan0", "ip address delete 10.7.0.1/24 dev lan0"),
        case("", "network.add_route", json!({"to": "10.20.0.9/16", "via": "10.7.0.2", "interface": "lan0"}),
            "10.20.0.0/16", "lan settle; ip route | grep '10.20.0.0/16 via 10.7.0.2'")
            .broken_by("ip route delete 10.20.0.0/16", "ip route add 10.20.0.0/16 via 10.7.0.2 proto static"),
        case("", "network.remove_route", json!({"to": "0.0.0.0/0", "interface": "lan0"}),
            "10.7.0.2", "lan settle; ! ip route get 10.20.0.1 && lan reaches 10.7.0.1 22")
            .broken_by("ip route add default via 10.7.0.2", "ip route delete default"),
        case("apt-get -qq install dnsmasq-base
            lan peer dnsmasq --port=0 --no-ping --dhcp-range=10.7.0.77,10.7.0.77 --dhcp-leasefile=/tmp/leases",
            "network.set_address", json!({"interface": "lan0", "dhcp": true}),
            "10.7.0.1/24", "ip -4 address show lan0 | grep 10.7.0.77.*dynamic && lan reaches 10.7.0.77 22")
            .broken_by("ip address delete 10.7.0.77/24 dev lan0", "networkctl reconfigure lan0; lan leased"),
    ] }
}

#[rustfmt::skip]
fn names() -> Table {
    let setup = on_a_lan!(r"lan address; apt-get -qq install dnsmasq-base
        touch /tmp/names; lan peer dnsmasq --no-resolv --no-hosts --addn-hosts=/tmp/names --host-record=db.lan.test,10.7.0.9
        rm -f /etc/resolv.conf; printf '# Ours\nnameserver 127.0.0.1\noptions timeout:1\n' >/etc/resolv.conf
        printf '10.7.0.3  Old.Test  keep.test # rack 2\r\n' >>/etc/hosts");
    let snapshot = "files /etc/hosts /etc/resolv.conf /etc/systemd/resolved.conf*; getent hosts db.lan.test || true";
    let servers = json!({"servers": ["10.7.0.2"], "search": ["lan.test"]});
    Table { setup, snapshot, cases: vec![
        case("", "dns.set_host", json!({"name": "old.test", "address": "10.7.0.4"}),
            "keep.test # rack 2", "getent hosts old.test | grep 10.7.0.4 && getent hosts keep.test | grep 10.7.0.3")
            .broken_by("sed -i.old 's/^hosts:.*/hosts: dns/' /etc/nsswitch.conf", "mv /etc/nsswitch.conf.old /etc/nsswitch.conf"),
        case("", "dns.remove_host", json!({"name": "old.test"}), "Old.Test", "! getent hosts old.test && getent hosts keep.test")
            .broken_by("echo 10.7.0.4 old.test >/tmp/names; cp /etc/resolv.conf /tmp; echo nameserver 10.7.0.2 >/etc/resolv.conf
                kill -HUP $(cat /run/dnsmasq.pid)", "cp /tmp/resolv.conf /etc"),
        case("", "dns.set_servers", servers.clone(), "+nameserver 10.7.0.2", "getent hosts db | grep 10.7.0.9")
            .broken_by("sed -i.old 's/^hosts:.*/hosts: files/' /etc/nsswitch.conf", "mv /etc/nsswitch.conf.old /etc/nsswitch.conf"),
        case("apt-get -qq install systemd-resolved", "dns.set_servers", servers,
            "+DNS=10.7.0.2", "resolvectl dns | grep 10.7.0.2 && getent hosts db | grep 10.7.0.9")
            .broken_by(r"printf '[Resolve]\nDNS=\nDNS=127.0.0.9\n' >/etc/systemd/resolved.conf.d/99-vpn.conf; systemctl restart systemd-resolved",
                "rm /etc/systemd/resolved.conf.d/99-vpn.conf; systemctl reset-failed; systemctl restart systemd-resolved"),
    ] }
}
