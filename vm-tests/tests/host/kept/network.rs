//! Addresses, routes, names and bans as people keep them.

use sysknife_vm_tests::cases::network::{LAN, NETPLAN, NETWORKD};

use crate::prelude::*;

fn host_with(setup: &str, script: &str) -> TestHost {
    let host = TestHost::boot();
    host.sh(&format!("{setup}\n{script}"));
    host
}

/// Every byte of a file, with those that are not plain text spelled out.
fn bytes(host: &TestHost, path: &str) -> String {
    host.sh(&format!("cat --show-all {path}"))
}

/// It is refused at planning. root asks, since others are not told this much about a private file.
#[track_caller]
fn assert_refused(host: &TestHost, step: Value, cause: &str) {
    assert_mentions(
        host.agent_of("root").try_plan([step]).unwrap_err()["error"]
            .as_str()
            .unwrap(),
        cause,
    );
}

fn set_address(interface: &str, address: &str) -> Value {
    step(
        "network.set_address",
        json!({"interface": interface, "address": address}),
    )
}

fn add_route(to: &str, via: &str) -> Value {
    step(
        "network.add_route",
        json!({"to": to, "via": via, "interface": "lan0"}),
    )
}

fn remove_route(to: &str) -> Value {
    step(
        "network.remove_route",
        json!({"to": to, "interface": "lan0"}),
    )
}

fn set_host(name: &str, address: &str) -> Value {
    step("dns.set_host", json!({"name": name, "address": address}))
}

fn remove_host(name: &str) -> Value {
    step("dns.remove_host", json!({"name": name}))
}

#[test]
fn names_are_judged_by_the_c_library_and_their_files_keep_every_other_byte() {
    let host = host_with(
        LAN,
        r"lan address; apt-get -qq install dnsmasq-base
        lan peer dnsmasq --no-resolv --no-hosts --host-record=db.lan.test,10.7.0.9
        printf '# B\xfcro\r\n10.7.0.3   one.test  two.test\t*.dev # r\xe9seau\r\n  10.7.0.4 solo.test # ours\n::7 last.test' >/etc/hosts
        rm -f /etc/resolv.conf; printf '# B\xfcro\r\nnameserver\t10.7.0.2\r\nsearch lan.test\ndomain old.test\n' >/etc/resolv.conf",
    );
    let before = bytes(&host, "/etc/hosts /etc/resolv.conf");
    // The file seems to say so already, but the carriage return and the last line spoil that.
    let servers = step(
        "dns.set_servers",
        json!({"servers": ["10.7.0.2"], "search": ["lan.test"]}),
    );
    let done = host.job([
        servers.clone(),
        remove_host("one.test"),
        remove_host("*.dev"),
        set_host("solo.test", "10.7.0.5"),
        set_host("db.example.org", "192.0.2.7"),
    ]);
    assert_eq!(
        bytes(&host, "/etc/hosts"),
        "# BM-|ro^M$\n10.7.0.3   two.test # rM-iseau^M$\n  10.7.0.5 solo.test # ours$\n::7 last.test^M$\n\
         192.0.2.7^Idb.example.org^M$"
    );
    assert_eq!(
        bytes(&host, "/etc/resolv.conf"),
        "# BM-|ro^M$\nnameserver^I10.7.0.2$\nsearch lan.test$"
    );
    host.sh("getent hosts db | grep 10.7.0.9");

    assert_refused(
        &host,
        remove_host("db.lan.test"),
        "still leads to 10.7.0.9, through `dns`",
    );
    assert_refused(&host, set_host("*.test", "10.7.0.5"), "not a host name");
    host.sh("sed -i 's/^hosts:.*/hosts: dns [!UNAVAIL=continue] files/' /etc/nsswitch.conf");
    assert_refused(
        &host,
        set_host("db.lan.test", "10.7.0.5"),
        "`dns` is asked before /etc/hosts",
    );
    host.undo(&done);
    assert_eq!(bytes(&host, "/etc/hosts /etc/resolv.conf"), before);

    host.sh("sed -i 's/^hosts:.*/hosts: files dns/' /etc/nsswitch.conf; apt-get -qq install systemd-resolved");
    host.job([servers.clone()]);
    host.sh("systemctl stop systemd-resolved");
    host.job([servers.clone()]);
    host.sh(r"getent hosts db; printf '[Resolve]\nDNS=10.7.0.8\n' >/etc/systemd/resolved.conf.d/vpn.conf");
    assert_refused(&host, servers, "vpn.conf");
}

#[test]
fn addresses_and_routes_are_judged_by_the_kernel() {
    let host = host_with(
        NETWORKD,
        r"printf '; B\xfcro\r\n[Match]\nName = lan0\n[Network]\n Address = 10.7.0.1/24\r\nIPv6AcceptRA = no\nDomains = a \\\n b\n' \
            >/etc/systemd/network/10-lan.network
        ip link property add dev lan0 altname uplink-to-the-office; networkctl reload; lan settle
        ip link add 'dmz+1' type veth peer name far; ip link set 'dmz+1' up",
    );
    let route = add_route("10.20.0.0/16", "10.7.0.2");
    host.job([
        set_address("uplink-to-the-office", "10.7.0.5/24"),
        add_route("0.0.0.0/0", "10.7.0.2"),
        route.clone(),
    ]);
    assert_eq!(
        bytes(&host, "/etc/systemd/network/10-lan.network"),
        "; BM-|ro^M$\n[Match]$\nName = lan0$\n[Network]$\n Address = 10.7.0.5/24^M$\nIPv6AcceptRA = no$\nDomains = a \\$\n b$\n\
         Gateway = 10.7.0.2$\n$\n[Route]$\nDestination = 10.20.0.0/16$\nGateway = 10.7.0.2$"
    );

    // The files are right, so only the kernel needs mending.
    host.sh("ip route delete 10.20.0.0/16; ip address add 10.9.0.1/24 dev lan0");
    assert_warns(
        &mut host.agent(),
        route.clone(),
        "by hand: the address 10.9.0.1",
    );
    host.job([route]);
    host.sh("ip route | grep 10.20.0.0/16");

    assert_refused(
        &host,
        remove_route("10.20.1.0/24"),
        "the route to 10.20.0.0/16 via 10.7.0.2",
    );
    assert_refused(
        &host,
        add_route("10.30.0.0/16", "10.99.0.1"),
        "none of the subnets",
    );
    host.sh("ip route add blackhole 10.30.0.0/16; ip route add 10.40.0.0/16 via 10.7.0.2");
    assert_refused(
        &host,
        add_route("10.30.0.0/16", "10.7.0.2"),
        "discards packets",
    );
    assert_refused(
        &host,
        remove_route("10.40.0.0/16"),
        "not in the configuration",
    );
    let undone = host.undo(&host.job([remove_route("10.20.0.0/16")]));
    assert_mentions(undone, "added to lan0 by hand: the route to 10.40.0.0/16");

    assert_refused(&host, set_address("dmz+1", "10.9.0.1/24"), "no carrier");
    host.sh("ip link set far up");
    host.job([set_address("dmz+1", "10.9.0.1/24")]);
    host.sh("ip address show 'dmz+1' | grep 10.9.0.1");

    let no_server = host.carry_out([step(
        "network.set_address",
        json!({"interface": "lan0", "dhcp": true}),
    )]);
    assert_state(&no_server, "rolled_back");
    assert_mentions(&no_server["message"], "no lease");
    eventually("the old address is back", || {
        host.holds("lan reaches 10.7.0.5 22")
    });
}

#[test]
fn netplan_files_keep_their_form_and_one_that_would_win_is_named() {
    let host = host_with(
        NETPLAN,
        r#"printf '%s\r\n' '# Büro' network: '    ethernets:' '        lan0:' '            accept-ra: no' \
            "            addresses: [ '10.7.0.1/24',  fd07::1/64 ]  # ours" '            routes:' '            # the way out' \
            '            -   {to: default, via: 10.7.0.2, metric: 50}' >/etc/netplan/50-lan.yaml
        netplan generate; networkctl reload; lan settle"#,
    );
    let before = bytes(&host, "/etc/netplan/50-lan.yaml");
    let moved = json!({"interface": "lan0", "address": "10.8.0.5/24", "gateway": "10.8.0.2"});
    host.job([step("network.set_address", moved)]);
    let expected = before
        .replace("10.7.0.1", "10.8.0.5")
        .replace("10.7.0.2", "10.8.0.2");
    assert_eq!(bytes(&host, "/etc/netplan/50-lan.yaml"), expected);

    // An edit that nobody has applied is not yet the goal.
    host.sh("sed -i s/10.8.0.5/10.8.0.6/ /etc/netplan/50-lan.yaml");
    host.job([set_address("lan0", "10.8.0.6/24")]);
    host.sh("lan reaches 10.8.0.6 22");

    host.sh("mkdir -p /run/netplan; echo 'network: {ethernets: {lan0: {dhcp4: true}}}' >/run/netplan/zz.yaml");
    assert_refused(
        &host,
        set_address("lan0", "10.8.0.7/24"),
        "/run/netplan/zz.yaml",
    );
    host.sh(
        r"rm /run/netplan/zz.yaml; cd /etc/systemd/network; mkdir 10-netplan-lan0.network.d
        printf '[Network]\nAddress=10.9.0.1/24\n' >10-netplan-lan0.network.d/more.conf",
    );
    assert_refused(&host, set_address("lan0", "10.8.0.7/24"), "more.conf");
}

#[test]
fn jails_and_bans_are_judged_by_the_running_server_and_the_kernel() {
    let host = host_with(
        LAN,
        r"lan address; apt-get -qq install fail2ban python3-systemd; touch /var/log/app.log
        printf '%s\n' [DEFAULT] 'banaction = nftables-multiport' [sshd] 'backend = systemd' 'port = 22' \
            [My.App] 'enabled = true' 'filter = nginx-http-auth' 'logpath = /var/log/app.log' 'port = 80' \
            >/etc/fail2ban/jail.local
        systemctl restart fail2ban; timeout 60 sh -c 'until fail2ban-client status My.App; do sleep 0.2; done'",
    );
    let limits = step(
        "fail2ban.jail",
        json!({"jail": "My.App", "max_failures": 2, "never_ban": ["FD00::1/16"]}),
    );
    host.job([limits.clone()]);
    assert_state(
        &host.agent().try_plan([limits.clone()]).unwrap(),
        "unchanged",
    );
    host.sh("fail2ban-client set My.App maxretry 9");
    host.job([limits.clone()]);
    assert_eq!(host.sh("fail2ban-client get My.App maxretry"), "2");

    let in_jail = |action, jail| step(action, json!({"jail": jail, "address": "10.7.0.2"}));
    host.job([in_jail("fail2ban.ban", "sshd")]);
    assert_refused(
        &host,
        in_jail("fail2ban.unban", "My.App"),
        "the jail sshd still bans 10.7.0.2",
    );
    host.sh("nft flush ruleset; lan reaches 10.7.0.1 22");
    host.job([in_jail("fail2ban.ban", "sshd")]);
    assert!(!host.holds("lan reaches 10.7.0.1 22"));
    host.sh("fail2ban-client set My.App banip 10.7.0.2");
    assert_mentions(
        &host.job([in_jail("fail2ban.unban", "sshd")])["message"],
        "the jail My.App still bans",
    );

    host.sh(r"printf '[My.App]\nenabled = true\nmaxretry: 7\n' >/etc/fail2ban/jail.d/zzz.local");
    assert_refused(&host, limits, "zzz.local sets `maxretry`");
    assert_refused(
        &host,
        step("fail2ban.remove_jail", json!({"jail": "My.App"})),
        "zzz.local sets `enabled`",
    );
    assert_refused(
        &host,
        step("fail2ban.jail", json!({"jail": "a;b"})),
        "there is no jail",
    );
}
