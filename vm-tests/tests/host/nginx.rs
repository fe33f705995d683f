use crate::prelude::*;

#[test]
fn the_official_client_sets_up_nginx_with_one_password_and_undoes_it() {
    let host = TestHost::boot();
    let mut agent =
        Agent::spawn(host.command("alice", "exec python3 /opt/guest/official_client.py"));
    assert_eq!(
        agent.request("tools/list", json!({}))["tools"]
            .as_array()
            .unwrap()
            .len(),
        8
    );
    assert_eq!(
        agent.read("package.status", json!({"names": ["nginx"]}))["packages"][0]["installed"],
        Value::Null
    );

    let txn = agent.plan([
        step("package.install", json!({"names": ["nginx"]})),
        write_file("/var/www/shop/index.html", "<h1>Open</h1>\n"),
        write_file("/etc/nginx/sites-available/shop", "server { listen 8080; root /var/www/shop; }\n"),
        step(
            "file.link",
            json!({"path": "/etc/nginx/sites-enabled/shop", "target": "/etc/nginx/sites-available/shop"}),
        ),
        step("file.delete", json!({"path": "/etc/nginx/sites-enabled/default"})),
        step("file.replace", json!({"path": "/etc/nginx/nginx.conf", "old": "sendfile on;", "new": "sendfile off;"})),
        unit("service.enable", "nginx"),
        unit("service.restart", "nginx"),
        step("check.tcp", json!({"host": "localhost", "port": 8080})),
    ]);
    // The agent waits while the person decides.
    let waiting = agent.begin(
        "tools/call",
        json!({"name": "execute", "arguments": {"txn": txn}}),
    );
    let screen = host
        .terminal("alice", &format!("sysknife approve {txn}"))
        .type_the_word()
        .type_password(PASSWORD)
        .succeeds();
    let version = host.sh("apt-cache show nginx-common | sed -n 's/^Version: //p'");
    assert_mentions(&screen, &format!("Install nginx-common {version} ("));
    assert_mentions(&screen, "+server { listen 8080;");
    assert_mentions(
        &screen,
        "nginx.service: not known until an earlier step has run → active",
    );
    assert_mentions(
        &screen,
        &format!(
            "Approve sysknife transaction {txn}: high risk, 9 step(s): package.install names=nginx;"
        ),
    );
    agent.finish(waiting);
    assert_state(&agent.execute(&txn), "succeeded");
    assert_eq!(host.sh("curl -sS localhost:8080"), "<h1>Open</h1>");

    let undo = agent.undo(&txn);
    let screen = host
        .terminal("alice", &format!("sysknife approve {undo}"))
        .type_the_word()
        .type_password(PASSWORD)
        .succeeds();
    assert_mentions(&screen, &format!("Remove nginx-common {version} ("));
    assert_state(&agent.execute(&undo), "succeeded");
    assert!(!host.holds("curl -s localhost:8080") && !host.holds("dpkg -s nginx-common"));
    assert!(!host.exists("/etc/nginx") && !host.exists("/var/www/shop"));

    // The auditor has a copy of the log and the public key: no root, no group, no daemon.
    host.sh(
        "sysknife audit pubkey >/tmp/key.pem; systemctl stop sysknifed.socket sysknifed
        cp -r /var/lib/sysknife/audit /tmp/log; chmod -R a+rX /tmp/log",
    );
    let verdict = host
        .run_as(
            "mallory",
            "sysknife audit verify --json --pubkey /tmp/key.pem /tmp/log",
        )
        .json();
    assert_eq!(
        verdict,
        json!({"status": "intact", "rows": host.log().lines().count(), "chain": "intact"})
    );
    let approvals = host.events("approved");
    assert_eq!(
        (
            approvals.len(),
            &approvals[0]["method"],
            &approvals[0]["by"]["name"]
        ),
        (2, &json!("polkit"), &json!("alice"))
    );
    assert_mentions(
        &host.events("proposed")[0],
        &format!("Install nginx-common {version}"),
    );
    assert_omits(host.log(), "listen 8080");
}

#[test]
fn a_bad_configuration_is_rolled_back_and_the_old_site_is_served_again() {
    let host = TestHost::boot();
    host.sh("apt-get -qq install nginx");

    let outcome = host.carry_out([
        write_file("/etc/nginx/conf.d/bad.conf", "sevrer {}\n"),
        unit("service.restart", "nginx"),
    ]);

    assert_state(&outcome, "rolled_back");
    assert_mentions(&outcome["detail"], r#"unknown directive \"sevrer\""#);
    assert!(!host.exists("/etc/nginx/conf.d/bad.conf"));
    assert_mentions(host.sh("curl -sS localhost"), "Welcome to nginx");
    assert_omits(host.log(), "sevrer");
}

#[test]
fn undoing_a_reload_puts_the_file_back_first() {
    let host = TestHost::boot();
    host.sh("apt-get -qq install nginx");
    let site = write_file("/etc/nginx/conf.d/extra.conf", "server { listen 8081; }\n");
    let done = host.carry_out([
        site,
        unit("service.reload", "nginx"),
        step("check.tcp", json!({"host": "::1", "port": 80})),
    ]);
    eventually("the new port answers", || {
        host.holds("curl -s localhost:8081")
    });

    host.undo(&done);

    eventually("the new port is closed", || {
        !host.holds("curl -s localhost:8081")
    });
    assert!(host.holds("curl -s localhost"));
}
