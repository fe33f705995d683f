//! The everyday jobs whose steps differ on a host that is shaped like Fedora. `scripts/test --full` runs the others from
//! `tests/host` on that shape.

use sysknife_vm_tests::cases::fedora::NETWORK_MANAGER;

use crate::prelude::*;

fn host_on_a_lan() -> TestHost {
    let host = TestHost::boot_shaped(Shape::Fedora);
    host.sh(NETWORK_MANAGER);
    host
}

#[test]
fn each_change_through_network_manager_and_chrony_is_previewed_applied_found_unchanged_and_undone()
{
    for table in cases::fedora::tables() {
        table.check(&TestHost::boot_shaped(Shape::Fedora));
    }
}

#[test]
fn nginx_is_installed_with_dnf5_and_served_through_firewalld() {
    let host = host_on_a_lan();
    let site = "server {\n  listen 8080;\n  root /var/www/shop;\n}\n";
    let done = host.job([
        step("package.install", json!({"names": ["nginx"]})),
        write_file("/var/www/shop/index.html", "Open\n"),
        write_file("/etc/nginx/conf.d/shop.conf", site),
        step("firewall.allow", json!({"port": 8080})),
        step("service.reload", json!({"unit": "nginx"})),
        step(
            "check.http",
            json!({"url": "http://127.0.0.1:8080/", "contains": "Open"}),
        ),
    ]);
    assert_eq!(
        host.sh("lan peer curl -sS 10.7.0.1:8080; lan open 10.7.0.1 80 8080"),
        "Open\n8080"
    );

    host.undo(&done);
    assert!(!host.holds("rpm -q nginx || firewall-cmd --query-port=8080/tcp"));
}

#[test]
fn ssh_moves_to_another_port_and_one_subnet_reaches_the_database() {
    let host = host_on_a_lan();
    host.sh("lan listen 5432; ip address add 10.8.0.1/24 dev lan0");
    let done = host.job([
        step("firewall.allow", json!({"port": 2222})),
        step("sshd.configure", json!({"ports": [2222]})),
        step(
            "firewall.allow",
            json!({"port": 5432, "from": "10.7.0.0/24"}),
        ),
    ]);
    assert_eq!(
        host.sh("lan open 10.7.0.1 22 2222 5432; lan open 10.8.0.1 22 2222 5432"),
        "2222 5432\n2222"
    );

    host.undo(&done);
    assert_eq!(host.sh("lan open 10.7.0.1 22 2222 5432"), "22");
}

#[test]
fn an_address_that_nobody_confirms_is_taken_back_and_a_confirmed_one_outlasts_a_restart() {
    let host = host_on_a_lan();
    host.sh("ip address add 10.99.0.1/24 dev lan0");
    let moved = || {
        let address = json!({"interface": "lan0", "address": "10.8.0.5/24", "gateway": "10.8.0.2"});
        let route = json!({"to": "10.30.0.0/16", "via": "10.8.0.2", "interface": "lan0"});
        [
            step("network.set_address", address),
            step("network.add_route", route),
        ]
    };
    assert_mentions(
        host.agent().try_plan(moved()).unwrap(),
        "by hand: the address 10.99.0.1",
    );

    host.configure("approval.confirm_seconds = 3");
    let waiting = host.carry_out(moved());
    assert_state(&waiting, "awaiting_confirmation");
    let state = || host.agent().show(waiting["txn"].as_str().unwrap())["state"].take();
    eventually("it is taken back", || state() == "rolled_back");
    eventually("access is back", || host.holds("lan reaches 10.7.0.1 22"));

    host.configure("");
    host.job(moved());
    host.sh(
        "systemctl stop NetworkManager; ip address flush dev lan0; systemctl start NetworkManager",
    );
    eventually("it comes back from the profile", || {
        host.holds(
            "lan reaches 10.8.0.5 22 && ip route | grep '10.30.0.0/16 via 10.8.0.2.* metric 50'",
        )
    });
}

#[test]
fn a_member_of_wheel_approves_with_their_password() {
    let host = TestHost::boot_shaped(Shape::Fedora);
    let mut agent = host.agent();
    let txn = agent.plan([write_file("/etc/motd", "Hello\n")]);
    let mut terminal = host.terminal("alice", &format!("sysknife approve {txn}"));
    terminal.type_the_word().type_password(PASSWORD).succeeds();
    assert_state(&agent.execute(&txn), "succeeded");
}
