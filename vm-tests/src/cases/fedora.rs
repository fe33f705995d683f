//! What a host that is shaped like Fedora does with programs of its own: NetworkManager and chrony.

use serde_json::json;

use super::{Table, case};

/// A setup script. The second machine of `guest/lan` is at the other end of lan0.
pub const NETWORK_MANAGER: &str = "ln -s /opt/guest/lan /usr/local/bin; lan plug
    nmcli connection add type ethernet ifname lan0 con-name 'Uplink: office' ipv6.method link-local ipv4.method manual \
        ipv4.addresses 10.7.0.1/24 ipv4.gateway 10.7.0.2 ipv4.dns 10.7.0.2 ipv4.dns-search office.test \
        ipv4.routes '10.30.0.0/16 10.7.0.2 50 mtu=1400'
    until nmcli connection up 'Uplink: office'; do sleep 0.2; done";

pub fn tables() -> Vec<Table> {
    vec![network_manager(), chrony()]
}

#[rustfmt::skip]
fn network_manager() -> Table {
    let snapshot = "nmcli -f ipv4,ipv6 connection show 'Uplink: office'; cat /etc/resolv.conf; files /etc/NetworkManager/conf.d
        sleep 1; ip -brief address show lan0 scope global; ip route";
    let reapply = "nmcli device reapply lan0; sleep 2";
    Table { setup: NETWORK_MANAGER, snapshot, cases: vec![
        case("", "network.set_address", json!({"interface": "lan0", "address": "10.7.0.5/24", "gateway": "10.7.0.3"}),
            "ipv4.addresses: 10.7.0.1/24 → 10.7.0.5/24", "lan reaches 10.7.0.5 22 && ip route | grep 'default via 10.7.0.3'")
            .broken_by("ip route del default", reapply),
        case("", "network.set_address", json!({"interface": "lan0", "address": "fd07::1/64", "gateway": "fd07::2"}),
            "ipv6.method: link-local → manual", "lan reaches [fd07::1] 22")
            .broken_by("ip address del fd07::1/64 dev lan0", reapply),
        case("lan peer ip address add 10.7.0.3/24 dev eth0; apt-get -qq install dnsmasq-base
            lan peer dnsmasq --port=0 --no-ping --dhcp-range=10.7.0.100,10.7.0.100 --dhcp-leasefile=/run/leases",
            "network.set_address", json!({"interface": "lan0", "dhcp": true}), "ipv4.method: manual → auto", "lan reaches 10.7.0.100 22")
            .broken_by("nmcli device disconnect lan0", "nmcli connection up 'Uplink: office'"),
        case("", "network.add_route", json!({"to": "10.20.0.0/16", "via": "10.7.0.3", "interface": "lan0"}),
            "10.20.0.0/16 10.7.0.3", "ip route get 10.20.0.1 | grep 'via 10.7.0.3'")
            .broken_by("ip route del 10.20.0.0/16", reapply),
        case("", "network.remove_route", json!({"to": "10.30.0.0/16", "interface": "lan0"}), "→ none", "! ip route | grep ^10.30")
            .broken_by("ip route add 10.30.0.0/16 via 10.7.0.2", "ip route del 10.30.0.0/16"),
        case("", "network.remove_route", json!({"to": "0.0.0.0/0", "interface": "lan0"}), "ipv4.gateway: 10.7.0.2 → none",
            "! ip route | grep ^default")
            .broken_by("ip route add default via 10.7.0.2", "ip route del default"),
        case("", "dns.set_servers", json!({"servers": ["10.7.0.9", "fd07::9"]}), "+servers=10.7.0.9,fd07::9",
            "grep -v '^#' /etc/resolv.conf | xargs | grep -x 'search office.test nameserver 10.7.0.9 nameserver fd07::9'")
            .broken_by("sed -i s/0.9/0.8/ /etc/resolv.conf", "nmcli general reload dns-rc"),
    ] }
}

#[rustfmt::skip]
fn chrony() -> Table {
    let setup = r"printf 'include /etc/chrony/*.conf\r\n' >>/etc/chrony.conf
        printf 'Server old.invalid\nserver ntp.invalid maxpoll 8\n' >/etc/chrony/site.conf; systemctl restart chronyd";
    let snapshot = "files /etc/chrony*; systemctl is-enabled chronyd; chronyc -c -N sources -a | cut -d, -f3";
    Table { setup, snapshot, cases: vec![
        case("", "time.set_ntp", json!({"servers": ["ntp.invalid", "10.7.0.2"]}), "+#pool 2.ntp.invalid",
            "chronyc -c -N sources -a | cut -d, -f3 | sort | xargs | grep -x '10.7.0.2 ntp.invalid' && grep ^server.*maxpoll /etc/chrony/*")
            .broken_by("chronyc delete 10.7.0.2", "systemctl restart chronyd"),
        case("", "time.set_ntp", json!({"enabled": false}), "at boot: enabled → disabled", "! pgrep chronyd")
            .broken_by("systemctl start chronyd", "systemctl stop chronyd"),
    ] }
}
