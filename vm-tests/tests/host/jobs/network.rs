//! Jobs about the firewall, addresses and names. The other end of each is the second machine of `guest/lan`.

use sysknife_vm_tests::cases::network::{LAN, NETPLAN, NETWORKD};

use crate::prelude::*;

fn host_on_a_lan(script: &str) -> TestHost {
    let host = TestHost::boot();
    host.sh(&format!("{LAN}lan address\n{script}"));
    host
}

#[track_caller]
fn refusal(host: &TestHost, action: &str, args: Value) -> Value {
    host.agent().try_plan([step(action, args)]).unwrap_err()
}

#[test]
fn job_01_installs_nginx_adds_a_site_and_opens_443() {
    let host = host_on_a_lan(
        "apt-get -qq install ufw; ufw --force enable; cd /etc/ssl
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=shop.test \
            -addext subjectAltName=DNS:shop.test -keyout private/shop.key -out shop.crt
        cat shop.crt >>certs/ca-certificates.crt",
    );
    assert_eq!(
        host.agent().read("firewall.status", json!({}))["rules"],
        json!([])
    );

    let site = "server {\n  listen 443 ssl;\n  server_name shop.test;\n  root /var/www/shop;\n  \
        ssl_certificate /etc/ssl/shop.crt;\n  ssl_certificate_key /etc/ssl/private/shop.key;\n}\n";
    // Opening a port asks for no confirmation.
    let done = host.carry_out([
        step("package.install", json!({"names": ["nginx"]})),
        write_file("/var/www/shop/index.html", "<h1>Open</h1>\n"),
        write_file("/etc/nginx/conf.d/shop.conf", site),
        step("firewall.allow", json!({"port": 443})),
        unit("service.reload", "nginx"),
        step(
            "check.http",
            json!({"url": "https://shop.test/", "address": "127.0.0.1", "contains": "Open"}),
        ),
    ]);

    assert_state(&done, "succeeded");
    assert_eq!(
        host.sh("lan peer curl -sS --resolve shop.test:443:10.7.0.1 https://shop.test/"),
        "<h1>Open</h1>"
    );
    assert_eq!(host.sh("lan open 10.7.0.1 80 443"), "443");
}

#[test]
fn job_14_allows_5432_from_one_subnet_only() {
    let host = host_on_a_lan(
        "lan listen 5432; apt-get -qq install firewalld; firewall-cmd --permanent --add-port=5432/tcp
        firewall-cmd --reload; firewall-cmd --add-port=9000/tcp",
    );
    let mut status = host.agent().read("firewall.status", json!({}));
    assert_eq!(
        (&status["backend"], &status["active"]),
        (&json!("firewalld"), &json!(true))
    );
    let mut too_wide = status["rules"][0].take();
    assert_eq!(
        too_wide.as_object_mut().unwrap().remove("text").unwrap(),
        "5432/tcp"
    );

    host.job([
        step(
            "firewall.allow",
            json!({"port": 5432, "from": "10.7.0.0/24"}),
        ),
        step("firewall.remove", too_wide),
    ]);

    let only_that_subnet = "lan reaches 10.7.0.1 5432 && ! lan reaches 10.8.0.1 5432";
    assert!(host.holds(only_that_subnet));
    assert!(
        host.holds("firewall-cmd --query-port=9000/tcp"),
        "a live rule of somebody else's was lost"
    );
    assert_eq!(
        host.agent().read("firewall.status", json!({}))["rules"][0]["from"],
        "10.7.0.0/24"
    );
    host.sh("systemctl restart firewalld; firewall-cmd --state");
    assert!(host.holds(only_that_subnet));

    let off = host.job([step("firewall.disable", json!({}))]);
    assert_mentions(
        host.agent().call("undo", json!({"txn": off["txn"]})),
        "reverts by itself",
    );
}

#[test]
fn job_15_turns_the_firewall_on_with_22_80_and_443_open() {
    let host = host_on_a_lan("lan listen 80 443 5432; nft add table ip other");
    let backend = if host.shape == Shape::Ubuntu {
        "ufw"
    } else {
        "nftables"
    };
    let status = host.agent().read("firewall.status", json!({}));
    assert_eq!(
        (&status["backend"], &status["active"]),
        (&json!(backend), &json!(false))
    );

    host.job([step("firewall.enable", json!({"ports": [22, 80, 443]}))]);

    let open = || host.sh("lan open 10.7.0.1 22 80 443 5432; lan open [fd07::1] 22 80 443 5432");
    assert_eq!(open(), "22 80 443\n22 80 443");
    assert!(host.holds("nft list table ip other"));
    assert_eq!(
        host.agent().read("firewall.status", json!({}))["rules"][2]["port"],
        443
    );
    assert_eq!(
        host.agent()
            .read("check.tcp", json!({"host": "localhost", "port": 5432}))["reachable"],
        true
    );
    // What a boot does.
    host.sh(&format!(
        "nft flush ruleset; systemctl is-enabled {backend}; systemctl restart {backend}"
    ));
    assert_eq!(open(), "22 80 443\n22 80 443");
}

#[test]
fn a_firewall_is_installed_and_turned_on_by_one_plan() {
    for firewall in ["ufw", "firewalld"] {
        let host = host_on_a_lan("lan listen 80 5432");
        let enable = step("firewall.enable", json!({"ports": [80]}));
        host.job([
            step("package.install", json!({"names": [firewall]})),
            enable.clone(),
        ]);
        assert_eq!(
            host.agent().read("firewall.status", json!({}))["backend"],
            firewall
        );
        assert_eq!(host.sh("lan open 10.7.0.1 80 5432"), "80");
        if firewall == "ufw" {
            // `unchanged` would say what is in a file that alice can no longer read.
            assert_state(
                &host.agent().try_plan([enable.clone()]).unwrap(),
                "unchanged",
            );
            host.sh("chmod 600 /etc/default/ufw");
            assert_state(&host.agent().try_plan([enable]).unwrap(), "proposed");
        }
    }
}

#[test]
fn a_hand_written_firewall_keeps_its_rules_and_gains_ours_at_boot() {
    let host = host_on_a_lan(
        "lan listen 80 5432; sed -i '/hook input/a tcp dport { 22, 25 } accept; counter drop' /etc/nftables.conf",
    );
    assert_mentions(
        refusal(&host, "firewall.enable", json!({"ports": [22]})),
        "not in force",
    );
    host.sh("nft -f /etc/nftables.conf");
    assert_mentions(
        refusal(&host, "firewall.allow", json!({"port": 80})),
        "does not load it",
    );
    host.sh("systemctl enable nftables");
    assert_mentions(
        refusal(&host, "firewall.remove", json!({"port": 22})),
        "hand-written",
    );
    assert_mentions(
        refusal(&host, "firewall.disable", json!({})),
        "hand-written",
    );

    assert_state(
        &host.carry_out([step("firewall.allow", json!({"port": 80}))]),
        "succeeded",
    );

    host.sh("systemctl restart nftables");
    assert_eq!(host.sh("lan open 10.7.0.1 22 80 5432"), "22 80");
}

#[test]
fn job_16_changes_a_static_address() {
    let host = TestHost::boot();
    host.sh(&format!("{NETWORKD}; apt-get -qq install iputils-ping"));
    let mut agent = host.agent();
    let lan = agent.read("network.interfaces", json!({}))["interfaces"][1].take();
    assert_eq!(
        [&lan["name"], &lan["state"], &lan["addresses"][0]["address"]],
        ["lan0", "up", "10.7.0.1/24"]
    );
    let route = agent.read("network.routes", json!({}))["routes"][0].take();
    assert_eq!(
        [&route["to"], &route["via"], &route["interface"]],
        ["0.0.0.0/0", "10.7.0.2", "lan0"]
    );
    let moved = |gateway| {
        [
            step(
                "network.set_address",
                json!({"interface": "lan0", "address": "10.8.0.5/24", "gateway": gateway}),
            ),
            step("check.ping", json!({"host": gateway, "timeout_seconds": 3})),
        ]
    };

    // Nobody has this address.
    assert_state(&host.carry_out(moved("10.8.0.3")), "rolled_back");
    eventually("the old address is back", || {
        host.holds("lan reaches 10.7.0.1 22")
    });

    host.job(moved("10.8.0.2"));

    assert!(host.holds("lan reaches 10.8.0.5 22 && ! lan reaches 10.7.0.1 22"));
    host.sh(
        "ip address flush dev lan0 scope global; systemctl restart systemd-networkd; lan settle",
    );
    eventually("it comes back from the files", || {
        host.holds("lan reaches 10.8.0.5 22 && ping -c1 -W1 10.20.0.1")
    });
}

#[test]
fn an_address_is_set_only_where_networkd_has_the_say_and_only_on_that_interface() {
    let host = host_on_a_lan("ip link add lan1 type veth peer name other1");
    let address = json!({"interface": "lan0", "address": "10.7.0.5/24"});
    assert_mentions(
        refusal(&host, "network.set_address", address.clone()),
        "neither by systemd-networkd",
    );
    host.sh("systemctl start systemd-networkd");
    assert_mentions(
        refusal(&host, "network.set_address", address.clone()),
        "neither by systemd-networkd",
    );
    let astray = json!({"interface": "lan0", "address": "10.7.0.5/24", "gateway": "10.8.0.2"});
    assert_mentions(
        refusal(&host, "network.set_address", astray),
        "not another host in the subnet",
    );
    host.sh(
        r"printf '[Match]\nName=lan*\n[Network]\nConfigureWithoutCarrier=yes\nIPv6AcceptRA=no\nAddress=fd07::1/64\n' \
        >/etc/systemd/network/50-all.network; networkctl reload; lan settle",
    );

    host.job([
        step("network.set_address", address),
        step(
            "network.add_route",
            json!({"to": "10.20.0.0/16", "via": "10.7.0.2", "interface": "lan0"}),
        ),
        step(
            "network.set_address",
            json!({"interface": "other1", "address": "10.9.0.1/24"}),
        ),
    ]);

    eventually("the new address answers", || {
        host.holds("lan reaches 10.7.0.5 22 && lan reaches [fd07::1] 22")
    });
    eventually("the rest is set", || {
        host.holds("ip route get 10.20.0.1 && ip address show other1 | grep 10.9.0.1")
    });
    assert_omits(host.sh("ip address show lan1"), "10.7.0.5");
}

#[test]
fn netplan_gets_a_file_for_a_new_interface_and_loses_an_address_from_every_old_one() {
    let host = TestHost::boot();
    host.sh(&format!(
        r"{NETPLAN}; ip link add lan1 type veth peer name other1; ip link set other1 up
        printf 'network:\r\n    ethernets:\r\n        lan0:\r\n            addresses:\r\n            - 10.8.0.1/24\r\n' \
            >/etc/netplan/10-first.yaml; netplan generate; networkctl reload; lan settle"
    ));

    host.job([
        step(
            "network.set_address",
            json!({"interface": "lan0", "address": "10.7.0.5/24"}),
        ),
        step(
            "network.set_address",
            json!({"interface": "lan1", "address": "fd09::1/64", "gateway": "fe80::1"}),
        ),
    ]);

    eventually("one address is left", || {
        host.sh("ip -4 -brief address show lan0 | xargs | cut -d' ' -f3-") == "10.7.0.5/24"
    });
    eventually("lan1 is set up", || {
        host.holds("ip -6 route | grep 'default via fe80::1 dev lan1'")
    });
    assert!(
        host.holds(
            "ip route | grep 'default via 10.7.0.2' && grep Uplink /etc/netplan/50-lan.yaml"
        )
    );
}

#[test]
fn a_firewall_and_an_address_that_nobody_confirms_are_taken_back() {
    let host = TestHost::boot();
    host.sh(NETWORKD);
    host.configure("approval.confirm_seconds = 3");

    for lockout in [
        step("firewall.enable", json!({"ports": [80]})),
        step(
            "network.set_address",
            json!({"interface": "lan0", "address": "10.9.0.1/24"}),
        ),
    ] {
        let waiting = host.carry_out([lockout]);
        assert_state(&waiting, "awaiting_confirmation");
        eventually("access is cut", || !host.holds("lan reaches 10.7.0.1 22"));
        eventually("access is back", || host.holds("lan reaches 10.7.0.1 22"));
        let state = || host.agent().show(waiting["txn"].as_str().unwrap())["state"].take();
        eventually("it is on record", || state() == "rolled_back");
    }
}

#[test]
fn job_24_finds_out_why_an_application_cannot_reach_its_database() {
    let host = TestHost::boot();
    host.sh(&format!(
        "{NETWORKD}; apt-get -qq install dnsmasq-base; lan peer lan listen 5432
        sed -i /Gateway/d /etc/systemd/network/10-lan.network; networkctl reload; lan settle
        lan peer dnsmasq --no-resolv --no-hosts --host-record=db.lan.test,10.20.0.1
        rm -f /etc/resolv.conf; echo nameserver 10.7.0.2 >/etc/resolv.conf; echo 10.7.0.2 db.lan.test >>/etc/hosts"
    ));
    let mut agent = host.agent();
    let name = json!({"name": "db.lan.test", "address": "10.20.0.1"});
    let port = json!({"host": "db.lan.test", "port": 5432});
    assert_eq!(
        agent.read("check.dns", name.clone())["problem"],
        "it leads to 10.7.0.2, not 10.20.0.1"
    );
    let dns = agent.read("dns.status", json!({}));
    assert_eq!(
        (&dns["servers"], &dns["hosts"][1]["names"]),
        (&json!(["10.7.0.2"]), &json!(["db.lan.test"]))
    );
    assert_eq!(
        agent.read("network.route_to", json!({"address": "10.20.0.1"}))["problem"],
        "Network is unreachable"
    );
    assert_eq!(
        agent.read("check.tcp", json!({"host": "10.20.0.1", "port": 5432}))["reachable"],
        false
    );

    host.job([
        step("dns.remove_host", json!({"name": "db.lan.test"})),
        step(
            "network.add_route",
            json!({"to": "10.20.0.0/16", "via": "10.7.0.2", "interface": "lan0"}),
        ),
        step("check.dns", name),
        step("check.tcp", port),
    ]);

    host.sh("getent hosts db.lan.test | grep 10.20.0.1; : </dev/tcp/db.lan.test/5432");
    let route = agent.read("network.route_to", json!({"address": "10.20.0.1"}));
    assert_eq!(
        [&route["interface"], &route["via"], &route["source"]],
        ["lan0", "10.7.0.2", "10.7.0.1"]
    );
}

#[test]
fn checks_tell_what_works_from_what_does_not() {
    let host = host_on_a_lan(
        "apt-get -qq install iputils-ping; mkdir /srv/site; echo Needle in a haystack >/srv/site/index.html
        systemd-run -q --unit=site python3 -m http.server -d /srv/site 8000
        systemd-run -q --unit=flapping -p Restart=always -p RestartSec=0 -p StartLimitIntervalSec=0 sleep 0.7",
    );
    eventually("the site is up", || host.holds("curl -s localhost:8000"));
    let mut agent = host.agent();
    let mut problem = |action, args| agent.read(action, args)["problem"].take();

    let found = "http://localhost:8000/";
    let missing = "http://localhost:8000/missing";
    assert_eq!(
        problem("check.http", json!({"url": found, "contains": "Needle"})),
        Value::Null
    );
    assert_eq!(
        problem("check.http", json!({"url": found, "contains": "Pin"})),
        "the text is not in the body"
    );
    assert_eq!(
        problem("check.http", json!({"url": missing})),
        "the status is 404"
    );
    assert_eq!(
        problem("check.http", json!({"url": missing, "status": 404})),
        Value::Null
    );
    assert_mentions(
        problem("check.http", json!({"url": "http://localhost:8001"})),
        "connect",
    );
    assert_eq!(
        problem("check.unit", json!({"unit": "site", "steady_seconds": 1})),
        Value::Null
    );
    assert!(
        problem(
            "check.unit",
            json!({"unit": "flapping", "steady_seconds": 2})
        )
        .is_string()
    );
    assert_eq!(
        problem("check.unit", json!({"unit": "no-such"})),
        "there is no such unit"
    );

    assert_omits(
        agent.read("check.http", json!({"url": found, "contains": "Needle"})),
        "haystack",
    );
    for url in [
        "file:///srv/site/index.html",
        "http://user@localhost:8000/",
        "http://localhost:8000/a b",
    ] {
        assert_mentions(
            agent
                .attempt("read", step("check.http", json!({"url": url})))
                .unwrap_err(),
            "is not an http",
        );
    }

    host.sh("sysctl net.ipv4.ping_group_range='1 0'");
    let ping = |address| step("check.ping", json!({"host": address, "timeout_seconds": 1}));
    assert_mentions(
        agent.attempt("read", ping("10.7.0.2")).unwrap_err(),
        "ping_group_range",
    );
    host.sh("sysctl net.ipv4.ping_group_range='0 65535'");
    assert!(agent.call("read", ping("10.7.0.2"))["milliseconds"].is_number());
    assert_eq!(agent.call("read", ping("10.7.0.3"))["reachable"], false);

    let failing = step("check.http", json!({"url": missing, "timeout_seconds": 1}));
    assert_state(
        &host.carry_out([write_file("/srv/site/new", ""), failing]),
        "rolled_back",
    );
}

#[test]
fn a_lost_packet_does_not_fail_a_check_and_a_silent_server_does() {
    let host = host_on_a_lan(
        "apt-get -qq install dnsmasq-base iputils-ping; systemd-run -q python3 -m http.server -d /srv 8000
        lan peer dnsmasq --no-resolv --no-hosts --host-record=site.lan.test,10.7.0.1,fd07::1
        rm -f /etc/resolv.conf; echo nameserver 10.7.0.2 >/etc/resolv.conf",
    );
    eventually("the site is up", || {
        host.holds("curl -s site.lan.test:8000")
    });
    let lose = |packets: &str| {
        host.sh(&format!(
            "lan peer nft 'flush ruleset; table inet lossy {{ chain input {{ type filter hook input priority 0
            {packets} counter drop; }}; }}'"
        ))
    };
    let dns = step(
        "check.dns",
        json!({"name": "site.lan.test", "timeout_seconds": 2}),
    );
    let http = step(
        "check.http",
        json!({"url": "http://site.lan.test:8000/", "timeout_seconds": 2}),
    );
    let ping = step("check.ping", json!({"host": "10.7.0.2"}));

    // A lookup is two queries, one for each version of IP.
    let lookup = "udp dport 53 limit rate 1/hour burst 2 packets";
    let echo = "icmp type 8 limit rate 1/hour burst 1 packets";
    for (packets, check) in [(lookup, dns.clone()), (lookup, http), (echo, ping)] {
        lose(packets);
        host.job([check]);
        assert_omits(host.sh("lan peer nft list ruleset"), "counter packets 0");
    }

    lose("udp dport 53");
    assert_mentions(
        &host.carry_out([dns])["message"],
        "no DNS server answered in time",
    );
}
