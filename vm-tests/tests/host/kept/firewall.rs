//! Firewalls as people keep them. Packets come from the second machine of `guest/lan`.

use sysknife_vm_tests::cases::network::LAN;

use crate::prelude::*;

fn host_on_a_lan(script: &str) -> TestHost {
    let host = TestHost::boot();
    host.sh(&format!("{LAN}lan address\n{script}"));
    host
}

fn allow(args: Value) -> Value {
    step("firewall.allow", args)
}

fn deny(args: Value) -> Value {
    step("firewall.deny", args)
}

fn remove(args: Value) -> Value {
    step("firewall.remove", args)
}

/// It is refused at planning, so that nobody is asked to approve it.
#[track_caller]
fn assert_refused(host: &TestHost, step: Value, cause: &str) {
    assert_mentions(
        host.agent().try_plan([step]).unwrap_err()["error"]
            .as_str()
            .unwrap(),
        cause,
    );
}

#[track_caller]
fn assert_unchanged(host: &TestHost, step: Value) {
    assert_state(&host.agent().try_plan([step]).unwrap(), "unchanged");
}

/// The entry of firewall.status with this text.
#[track_caller]
fn listed(host: &TestHost, text: &str) -> Value {
    let status = host.agent().read("firewall.status", json!({}));
    let found = status["rules"]
        .as_array()
        .unwrap()
        .iter()
        .find(|rule| rule["text"] == text);
    found
        .unwrap_or_else(|| panic!("no {text} in {status:#}"))
        .clone()
}

#[test]
fn ufw_names_the_rule_that_keeps_a_port_open_or_closed_and_removes_it_by_its_text() {
    let host = host_on_a_lan(
        "lan listen 80 6001 7005; apt-get -qq install ufw
        ufw allow OpenSSH; ufw allow 80,443/tcp comment 'our shop'; ufw allow 6000:6007/tcp; ufw allow 8080
        ufw allow from 10.0.0.0/8 to any port 5432 proto tcp; ufw deny 7000:7010/tcp; ufw limit in on lan0 to any port 99
        ufw --force enable",
    );
    for (port, rule) in [
        (22, "`allow OpenSSH`"),
        (80, "`allow 80,443/tcp"),
        (6001, "`allow 6000:6007/tcp`"),
        (8080, "`allow 8080`"),
        (5432, "`allow from 10.0.0.0/8 to any port 5432 proto tcp`"),
        (99, "`limit in on lan0 to any port 99`"),
    ] {
        assert_refused(&host, remove(json!({"port": port})), rule);
    }
    assert_refused(&host, allow(json!({"port": 7005})), "`deny 7000:7010/tcp`");
    assert_refused(
        &host,
        remove(json!({"port": 7005, "verdict": "deny"})),
        "`deny 7000:7010/tcp`",
    );
    assert_refused(
        &host,
        remove(json!({"text": "allow 8080", "port": 22})),
        "different rules",
    );
    assert_refused(
        &host,
        remove(json!({"text": "allow OpenSHH"})),
        "not defined",
    );
    assert_unchanged(&host, remove(json!({"port": 9})));

    let rules = "cat /etc/ufw/user.rules /etc/ufw/user6.rules | grep tuple";
    let before = host.sh(rules);
    let done = host.job([
        remove(listed(&host, "allow OpenSSH")),
        remove(listed(&host, "allow 8080")),
        remove(json!({"text": "allow 80,443/tcp"})),
        remove(json!({"text": "deny 7000:7010/tcp"})),
        allow(json!({"port": 7005})),
    ]);
    assert_eq!(host.sh("lan open 10.7.0.1 22 80 6001 7005"), "6001 7005");
    assert_unchanged(&host, remove(json!({"text": "allow OpenSSH"})));
    host.undo(&done);
    assert_eq!(host.sh(rules), before);

    host.sh("ufw allow 6001/tcp");
    let covered = remove(json!({"port": 6001}));
    assert_warns(&mut host.agent(), covered.clone(), "`allow 6000:6007/tcp`");
    assert_mentions(&host.job([covered])["message"], "`allow 6000:6007/tcp`");

    host.sh("ufw route allow 8000:8100/tcp; ufw deny out 25");
    for text in ["route allow 8080/tcp", "deny out 25/tcp"] {
        assert_refused(&host, remove(json!({"text": text})), "no such rule");
    }
    let before = host.sh(rules);
    let done = host.job([
        remove(listed(&host, "route allow 8000:8100/tcp")),
        remove(listed(&host, "deny out 25")),
    ]);
    assert_mentions(&done["message"], "may still decide the same");
    assert_omits(host.sh(rules), "route:");
    host.undo(&done);
    assert_eq!(host.sh(rules), before);

    host.sh("ufw default allow incoming");
    assert_refused(
        &host,
        remove(json!({"port": 9})),
        "the default policy of ufw",
    );
    host.sh("ufw allow from 10.8.0.0/24");
    assert_refused(
        &host,
        remove(json!({"port": 9, "from": "10.8.0.2"})),
        "`allow from 10.8.0.0/24`",
    );
}

#[test]
fn undo_gives_a_ufw_rule_its_old_place_in_both_families() {
    let host = host_on_a_lan(
        "lan listen 5432; apt-get -qq install ufw; ufw allow 22/tcp; ufw deny 5432/tcp
        ufw allow from 10.0.0.0/8; ufw allow from fd07::/64; ufw --force enable",
    );
    let rules = || {
        host.sh("grep tuple /etc/ufw/user.rules /etc/ufw/user6.rules; iptables -S ufw-user-input")
    };
    let removal = remove(json!({"port": 5432, "verdict": "deny"}));
    let open = || host.sh("lan open 10.7.0.1 5432; lan open [fd07::1] 5432");

    let before = rules();
    let done = host.job([removal.clone()]);
    assert_eq!(open(), "5432\n5432");
    host.undo(&done);
    assert_eq!(rules(), before);
    assert_eq!(open(), "");

    // Each of these profiles is one rule to ufw's numbers, and two to its lists.
    let others = "ufw prepend allow CIFS; ufw prepend allow Bonjour; ufw prepend deny from fd09::/64; ufw allow 9/tcp";
    host.sh(&format!("cp -a /etc/ufw /tmp/ufw; {others}"));
    let expected = rules();
    host.sh("cp -a /tmp/ufw /etc; ufw reload");
    let done = host.job([removal]);
    host.sh(others);
    host.undo(&done);
    assert_eq!(rules(), expected);

    // A rule that had one half gets no other.
    host.sh("ufw delete allow from ::/0 to any port 22 proto tcp");
    let before = rules();
    host.undo(&host.job([
        remove(json!({"port": 22})),
        remove(json!({"text": "allow CIFS"})),
    ]));
    assert_eq!(rules(), before);
}

#[test]
fn ufw_is_judged_by_what_the_kernel_has() {
    let host = host_on_a_lan(
        "lan listen 80 5432; apt-get -qq install ufw; ufw allow 22/tcp; ufw allow 5000:6000/tcp; ufw deny 5432/tcp
        ufw allow from 0.0.0.0/0 to any port 80 proto tcp; ufw --force enable",
    );
    let open = || host.sh("lan open 10.7.0.1 22 80 5432; lan open [fd07::1] 22 80 5432");
    let before = host.sh("ufw status numbered");
    let done = host.job([deny(json!({"port": 5432})), allow(json!({"port": 80}))]);
    assert_eq!(open(), "22 80\n22 80");
    host.undo(&done);
    assert_eq!(host.sh("ufw status numbered"), before);

    host.sh("iptables -F; ip6tables -F");
    host.job([allow(json!({"port": 22}))]);
    assert_eq!(open(), "22 80 5432\n22 5432");

    host.sh(
        "iptables -I INPUT -p tcp -m multiport --dports 80,81 -j ACCEPT; iptables -I INPUT -p tcp --dport 23 -j DROP",
    );
    assert_refused(&host, deny(json!({"port": 80})), "--dports 80,81");
    assert_refused(&host, allow(json!({"port": 23})), "--dport 23");
    host.sh("nft 'table inet mine { chain in { type filter hook input priority 5; tcp dport 8000-8100 reject; }; }'");
    assert_refused(
        &host,
        allow(json!({"port": 8080})),
        "`tcp dport 8000-8100 reject` in the chain `inet mine in`",
    );
    let off = host.job([step("firewall.disable", json!({}))]);
    assert_mentions(&off["message"], "`inet mine`");

    host.sh("ufw --force enable; nft flush ruleset");
    assert_refused(&host, deny(json!({"port": 23})), "not in force");
    assert_refused(&host, remove(json!({"port": 9})), "not in force");
    host.job([step("firewall.enable", json!({"ports": [22, 443]}))]);
    assert!(host.holds("ufw status | grep 443/tcp"));
}

#[test]
fn firewalld_names_services_ranges_and_other_zones_and_removes_them_by_their_text() {
    let host = host_on_a_lan(
        r#"lan listen 80 6001 7005; apt-get -qq install firewalld
        firewall-cmd --permanent --add-port=6000-6007/tcp
        firewall-cmd --permanent --add-rich-rule='rule port port="7000-7010" protocol="tcp" reject'
        echo '<service><include service="http"/></service>' >/etc/firewalld/services/shop.xml
        echo '<zone><source address="10.8.0.0/24"/><service name="ssh"/><service name="shop"/></zone>' \
            >/etc/firewalld/zones/internal.xml; firewall-cmd --reload"#,
    );
    assert_refused(
        &host,
        remove(json!({"port": 22})),
        "`service ssh` in firewalld's zone public",
    );
    assert_refused(&host, remove(json!({"port": 6001})), "`6000-6007/tcp`");
    assert_refused(
        &host,
        remove(json!({"port": 80})),
        "`service shop` in firewalld's zone internal",
    );
    assert_refused(&host, allow(json!({"port": 7005})), "7000-7010");
    assert_refused(
        &host,
        allow(json!({"port": 9, "from": "10.8.0.2"})),
        "default policy of firewalld's zone internal",
    );
    assert_unchanged(&host, allow(json!({"port": 6001})));

    let zones = "firewall-cmd --list-all-zones; firewall-offline-cmd --list-all-zones";
    let before = host.sh(zones);
    let done = host.job([
        remove(listed(&host, "service ssh")),
        remove(listed(&host, "6000-6007/tcp")),
        deny(json!({"port": 80})),
    ]);
    assert_mentions(
        &done["message"],
        "`service ssh` in firewalld's zone internal",
    );
    assert_eq!(
        host.sh("lan open 10.7.0.1 22 80 6001; lan open 10.8.0.1 22 80 6001"),
        "\n22"
    );
    host.undo(&done);
    assert_eq!(host.sh(zones), before);

    host.job([remove(listed(&host, "zone internal: service ssh"))]);
    assert_eq!(host.sh("lan open 10.7.0.1 22; lan open 10.8.0.1 22"), "22");
}

#[test]
fn hand_written_nftables_rules_are_followed_through_sets_maps_and_jumps() {
    let host = host_on_a_lan(
        r"lan listen 80; printf '%s\n' '# B\xfcro' 'flush ruleset' 'table ip filter {' \
            'set web { type inet_service; flags interval; elements = { 80, 8000-8100 }; }' \
            'set pairs { type ipv4_addr . inet_service; elements = { 10.7.0.2 . 5432 }; }' \
            'chain admin { tcp dport 9090 accept; }' 'chain input { type filter hook input priority 0; policy drop' \
            'ct state vmap { established : accept, invalid : drop }' 'iif lo accept' 'tcp dport @web accept' \
            'ip saddr . tcp dport @pairs accept' 'ip saddr 10.8.0.0/24 jump admin' 'tcp dport vmap { 25 : accept }' \
            'meta l4proto { tcp, udp } th dport 53 limit rate 10/second accept' '}' '}' >/etc/nftables.conf
        sed -i 's/\\xfc/\xfc/' /etc/nftables.conf; cp /etc/nftables.conf /tmp; systemctl enable --now nftables",
    );
    for (port, rule) in [
        (8050, "@web"),
        (5432, "@pairs"),
        (9090, "ip filter admin"),
        (25, "vmap"),
        (53, "th dport 53"),
    ] {
        assert_refused(&host, remove(json!({"port": port})), rule);
    }
    assert_unchanged(&host, remove(json!({"port": 9090, "from": "10.7.0.0/24"})));
    assert_refused(&host, remove(json!({"port": 9})), "IPv6");

    // No hand-written chain sees IPv6.
    let done = host.job([deny(json!({"port": 80}))]);
    assert_eq!(host.sh("lan open 10.7.0.1 80; lan open [fd07::1] 80"), "");
    host.sh("head -n -1 /etc/nftables.conf | cmp - /tmp/nftables.conf; systemctl restart nftables");
    assert_eq!(host.sh("lan open 10.7.0.1 80; lan open [fd07::1] 80"), "");
    assert_refused(
        &host,
        allow(json!({"port": 80, "from": "10.7.0.2"})),
        "`tcp dport 80 drop`",
    );
    assert_mentions(host.undo(&done), "stays in ip filter input");
    assert_eq!(
        host.sh("lan open 10.7.0.1 80; lan open [fd07::1] 80"),
        "80\n80"
    );
}

#[test]
fn a_table_that_was_loaded_by_hand_is_named() {
    let host = host_on_a_lan(
        "lan listen 80; nft 'table inet mine { chain in { type filter hook input priority 0; tcp dport 23 drop; }; }
            table ip asleep { flags dormant; chain in { type filter hook input priority 0; policy drop; }; }
            table ip harmless { chain in { type filter hook input priority 0; counter; }; }'",
    );
    let status = host.agent().read("firewall.status", json!({}));
    assert_eq!(status["active"], true);
    assert_eq!(status["backend_active"], false);
    assert_eq!(
        status["other_tables"],
        json!([{"table": "inet mine", "blocks_by": ["tcp dport 23 drop"]}])
    );
    assert_refused(&host, step("firewall.disable", json!({})), "`inet mine`");
    assert_refused(
        &host,
        step("firewall.enable", json!({"ports": [22, 23]})),
        "`tcp dport 23 drop`",
    );

    let done = host.job([
        allow(json!({"port": 80, "from": "10.7.0.0/24"})),
        step("firewall.enable", json!({"ports": [22]})),
    ]);
    assert_mentions(&done["message"], "`inet mine`");
    assert_mentions(
        &done["message"],
        "`ip saddr 10.7.0.0/24 tcp dport 80 accept`",
    );

    // A deny that has come to stand behind an allow moves to the front.
    host.sh(
        "echo 'add rule inet sysknife sysknife tcp dport 80 drop' >>/etc/nftables-sysknife.nft
        nft -f /etc/nftables-sysknife.nft; lan reaches 10.7.0.1 80",
    );
    let done = host.job([deny(json!({"port": 80}))]);
    assert!(!host.holds("lan reaches 10.7.0.1 80"));
    host.undo(&done);
    assert!(host.holds("lan reaches 10.7.0.1 80"));
}
