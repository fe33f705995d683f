mod guards;

use sysknife_vm_tests::cases::services::{ACME, ACME_DIRECTORY, IMAGE, PODMAN};

use crate::prelude::*;

fn answers(port: u16) -> Value {
    step(
        "check.tcp",
        json!({"host": "127.0.0.1", "port": port, "timeout_seconds": 60}),
    )
}

fn replace(path: &str, old: &str, new: &str) -> Value {
    step(
        "file.replace",
        json!({"path": path, "old": old, "new": new}),
    )
}

/// One plan and one approval, at which the approver types `secret`.
fn job_typing(host: &TestHost, secret: &str, steps: impl IntoIterator<Item = Value>) -> Value {
    let mut agent = host.agent();
    let txn = agent.plan(steps);
    host.approve_typing(&txn, &[secret]);
    let done = agent.execute(&txn);
    assert_state(&done, "succeeded");
    done
}

#[track_caller]
fn item<'a>(list: &'a Value, key: &str, value: &str) -> &'a Value {
    let found = list
        .as_array()
        .unwrap()
        .iter()
        .find(|item| item[key] == value);
    found.unwrap_or_else(|| panic!("no {value} in {list:#}"))
}

#[test]
fn job_08_a_service_that_will_not_start_has_its_bad_line_found_and_fixed() {
    let host = TestHost::boot();
    host.sh("apt-get -qq install nginx; usermod -aG systemd-journal alice
        printf 'server {\n    lisen 8080;\n}\n' >/etc/nginx/conf.d/shop.conf; ! systemctl restart nginx; journalctl --sync");
    let mut agent = host.agent();

    item(
        &agent.read("service.list", json!({"failed": true}))["units"],
        "unit",
        "nginx.service",
    );
    assert_mentions(
        &agent.read("unit.show", json!({"unit": "nginx"}))["files"][0]["content"],
        "ExecStartPre=",
    );
    let complaints = agent.read(
        "journal.search",
        json!({"unit": "nginx", "pattern": "emerg"}),
    );
    assert_mentions(&complaints, "in /etc/nginx/conf.d/shop.conf:2");
    let file = agent.read("file.read", json!({"path": "/etc/nginx/conf.d/shop.conf"}));
    let bad_line = file["content"].as_str().unwrap().lines().nth(1).unwrap();
    host.job([
        replace("/etc/nginx/conf.d/shop.conf", bad_line, "    listen 8080;"),
        unit("service.reset_failed", "nginx"),
        unit("service.restart", "nginx"),
        answers(8080),
    ]);

    assert_mentions(
        host.sh("systemctl is-active nginx; curl -sSI localhost:8080"),
        "Server: nginx",
    );
}

#[test]
fn job_09_an_application_is_deployed_as_a_unit_with_an_environment_file() {
    const SERVER: &str = "import http.server as s, json, os, sys
json.dump({'args': sys.argv[1:], 'env': dict(os.environ)}, open('seen', 'w'))
s.HTTPServer(('127.0.0.1', int(os.environ['PORT'])), s.SimpleHTTPRequestHandler).serve_forever()\n";
    const SECRET: &str = r#"hunter2 "$x" \ '#`"#;
    let awkward = [
        "two words",
        "%h",
        "$PORT",
        "${PORT}",
        ";",
        "",
        r#"'"\n"#,
        "é",
    ];
    let host = TestHost::boot();
    let mut agent = host.agent();
    assert_eq!(
        agent.read("service.status", json!({"unit": "shop"}))["load"],
        "not-found"
    );

    let command = [&["/usr/bin/python3", "/opt/shop/server.py"], &awkward[..]].concat();
    let variables = ["PORT=8080", r#"MOTTO= 100% "$fresh" \"#];
    let steps = [
        step("user.create", json!({"name": "shop", "system": true})),
        write_file("/opt/shop/server.py", SERVER),
        step(
            "unit.create",
            json!({"name": "shop", "command": command, "user": "shop", "working_folder": "/var/lib/shop"}),
        ),
        step(
            "unit.set_environment",
            json!({"unit": "shop", "variables": variables, "secrets": ["TOKEN"]}),
        ),
        unit("service.enable", "shop"),
        unit("service.restart", "shop"),
        answers(8080),
    ];
    let done = job_typing(&host, SECRET, steps);

    let seen = || host.run_as("root", "curl -sS 127.0.0.1:8080/seen").json();
    assert_eq!(seen()["args"], json!(awkward));
    assert_eq!(seen()["env"]["MOTTO"], r#" 100% "$fresh" \"#);
    assert_eq!(seen()["env"]["TOKEN"], SECRET);
    assert_eq!(
        host.sh("systemctl is-enabled shop; ps -o user= -p $(systemctl show -P MainPID shop)"),
        "enabled\nshop"
    );
    let shown = agent.read("unit.show", json!({"unit": "shop"}));
    assert!(
        agent
            .attempt(
                "read",
                step("file.read", json!({"path": shown["environment_files"][0]}))
            )
            .is_err()
    );

    // A later change keeps the secret, and shows it to nobody who asks.
    let change = step(
        "unit.set_environment",
        json!({"unit": "shop", "variables": ["NEW=1"], "remove": ["MOTTO"]}),
    );
    assert_omits(agent.try_plan([change.clone()]).unwrap(), "hunter2");
    let changed = host.job([change, unit("service.restart", "shop"), answers(8080)]);
    let environment = &seen()["env"];
    assert_eq!(
        json!([
            environment["TOKEN"],
            environment["NEW"],
            environment["MOTTO"]
        ]),
        json!([SECRET, "1", null])
    );
    assert_omits(host.log() + &shown.to_string(), "hunter2");

    host.undo(&changed);
    host.undo(&done);
    assert_eq!(
        host.sh("systemctl show -P LoadState shop; find /etc -name 'shop*'"),
        "not-found"
    );
}

#[test]
fn job_10_a_nightly_backup_timer_is_added_and_later_moved() {
    let host = TestHost::boot();
    let mut agent = host.agent();
    assert_omits(agent.read("timer.list", json!({})), "\"backup.timer");

    let command = ["/usr/bin/tar", "-czf", "/var/backups/home.tar.gz", "/home"];
    host.job([step(
        "timer.create",
        json!({"name": "backup", "schedule": "02:30", "command": command}),
    )]);

    let listed = agent.read("timer.list", json!({}));
    let timer = item(&listed["timers"], "timer", "backup.timer");
    assert_eq!(
        (&timer["schedule"], &timer["at_boot"]),
        (&json!(["*-*-* 02:30:00"]), &json!("enabled"))
    );
    assert_mentions(&timer["next"], "02:30:00");

    host.job([step(
        "timer.reschedule",
        json!({"name": "backup", "schedule": "*:*:0/2"}),
    )]);

    assert_omits(
        host.sh("systemctl show -P TimersCalendar backup.timer"),
        "02:30:00 ;",
    );
    eventually("the timer has made a backup", || {
        host.holds("tar -tf /var/backups/home.tar.gz home/alice")
    });
}

#[test]
fn job_17_a_certificate_is_obtained_over_acme_and_served_by_nginx() {
    const SITE: &str = "server {
    listen 443 ssl;
    server_name shop.test www.shop.test;
    ssl_certificate /etc/letsencrypt/live/shop.test/fullchain.pem;
    ssl_certificate_key /etc/letsencrypt/live/shop.test/privkey.pem;
    root /var/www/html;
    index index.nginx-debian.html;
}\n";
    let host = TestHost::boot();
    host.sh(&format!("apt-get -qq install nginx; {ACME}"));
    let mut agent = host.agent();
    assert_eq!(
        agent.read("certificate.list", json!({}))["certificates"],
        json!([])
    );

    let domains = ["shop.test", "www.shop.test"];
    let obtain = step(
        "certificate.obtain",
        json!({"domains": domains, "webroot": "/var/www/html", "reload": "nginx", "directory": ACME_DIRECTORY}),
    );
    host.job([
        obtain.clone(),
        write_file("/etc/nginx/conf.d/shop.conf", SITE),
        unit("service.reload", "nginx"),
        answers(443),
    ]);

    assert_mentions(
        host.sh("curl -sS --cacert /opt/pebble/root.pem https://www.shop.test"),
        "Welcome to nginx",
    );
    let listed = &agent.read("certificate.list", json!({}))["certificates"][0];
    let end = "openssl x509 -noout -enddate -in /etc/letsencrypt/live/shop.test/cert.pem | cut -d= -f2 | date -uf - +%FT%TZ";
    assert_eq!(
        (&listed["domains"], &listed["expires"]),
        (&json!(domains), &json!(host.sh(end)))
    );
    assert_state(&agent.try_plan([obtain.clone()]).unwrap(), "unchanged");
    let with = |key: &str, value: &str| {
        let mut changed = obtain.clone();
        changed["args"][key] = value.into();
        changed
    };
    let shorter = agent
        .try_plan([with(
            "directory",
            &ACME_DIRECTORY[..ACME_DIRECTORY.len() - 1],
        )])
        .unwrap();
    assert_mentions(&shorter["preview"], "renewed by this authority: no → yes");
    assert_eq!(shorter["risk"], "medium");
    host.sh("install -d /home/alice/site /srv/site; install -d -o alice /srv/site/.well-known");
    assert_warns(
        &mut agent,
        with("webroot", "/home/alice/site"),
        "whoever can change /home/alice:",
    );
    assert_warns(
        &mut agent,
        with("webroot", "/srv/site"),
        "whoever can change /srv/site/.well-known:",
    );
    host.sh("chmod 600 /etc/letsencrypt/renewal/shop.test.conf");
    assert_omits(
        agent.try_plan([with("webroot", "/srv")]).unwrap(),
        "renewed by",
    );

    let served = || {
        host.sh("openssl s_client -connect shop.test:443 </dev/null | openssl x509 -noout -serial")
    };
    let first = served();
    host.sh("systemctl is-active certbot.timer; certbot renew --force-renewal --no-random-sleep-on-renew");
    eventually("nginx serves the renewed certificate", || served() != first);
}

#[test]
fn job_18_a_container_runs_as_a_service() {
    let host = TestHost::boot();
    host.sh(PODMAN);
    let mut agent = host.agent();
    let listed = agent.read("container.list", json!({}));
    assert_eq!(listed["containers"], json!([]));
    assert_eq!(listed["images"], json!([]));

    let container = json!({
        "name": "web",
        "image": IMAGE,
        "command": ["/bin/busybox", "httpd", "-f", "-h", "/www"],
        "ports": ["8080:80"],
        "volumes": ["/srv/site:/www:ro", "cache:/cache"],
        "secrets": ["TOKEN"],
    });
    let steps = [
        write_file("/srv/site/index.html", "Open\n"),
        step("container.run", container),
        answers(8080),
    ];
    job_typing(&host, "hunter2 \"$x\"", steps);

    assert_eq!(
        host.sh("curl -sS 127.0.0.1:8080; systemctl is-enabled container-web"),
        "Open\nenabled"
    );
    assert_mentions(
        host.sh("podman exec web /bin/busybox env"),
        "TOKEN=hunter2 \"$x\"",
    );
    assert!(!host.holds("podman exec web /bin/busybox touch /www/x"));
    let listed = agent.read("container.list", json!({}));
    let web = item(&listed["containers"], "name", "web");
    assert_eq!(
        (&web["state"], &web["unit"]),
        (&json!("running"), &json!("container-web.service"))
    );
    assert_omits(host.log() + &listed.to_string(), "hunter2");

    host.sh("podman kill web");
    eventually("systemd has started it again", || {
        host.holds("systemctl show -P NRestarts container-web | grep 1 && curl -sm2 127.0.0.1:8080")
    });

    let moved = json!({"name": "web", "image": IMAGE, "command": ["/bin/busybox", "httpd", "-f"], "ports": ["8081:80"]});
    let update = step("container.pull", json!({"image": IMAGE, "update": true}));
    assert_mentions(agent.try_plan([update]).unwrap(), "Cannot be undone");
    let moved = host.job([step("container.run", moved), answers(8081)]);
    assert!(!host.holds("curl -sm2 127.0.0.1:8080"));
    host.undo(&moved);
    eventually("the first definition is back", || {
        host.holds("curl -sm2 127.0.0.1:8080 | grep Open")
    });

    guards::volumes_cannot_reach_sysknife(&host);
    host.job([step("container.remove", json!({"name": "web"}))]);
    assert_eq!(
        host.sh("podman ps -aq; find /etc -name 'container-web*'; podman volume ls -q"),
        "cache"
    );
    guards::a_name_that_starts_another_containers_id_leaves_that_one_alone(&host);
}

#[test]
fn job_19_a_memory_hog_is_found_and_capped() {
    let host = TestHost::boot();
    host.sh(
        r#"printf '[Service]\nExecStart=python3 -c "import time; a = b\x27x\x27 * (90 << 20); time.sleep(999)"\n' \
        >/etc/systemd/system/indexer.service; systemctl start indexer"#,
    );
    let mut agent = host.agent();
    let mut largest =
        || agent.read("process.list", json!({"sort": "memory", "limit": 1}))["processes"][0].take();
    eventually("it has taken its memory", || {
        largest()["memory_bytes"].as_u64() > Some(90 << 20)
    });
    let hog = largest();

    host.job([step(
        "unit.limit",
        json!({"unit": hog["unit"], "memory_mib": 200}),
    )]);

    // nspawn records the limit and does not enforce it.
    let report = host.sh("systemctl show -p MemoryMax,MainPID indexer | sort");
    assert_eq!(
        report,
        format!("MainPID={}\nMemoryMax={}", hog["pid"], 200 << 20)
    );

    host.job([step("unit.limit", json!({"unit": "indexer", "tasks": 5}))]);
    let limits = &agent.read("unit.show", json!({"unit": "indexer"}))["limits"];
    assert_eq!(
        *limits,
        json!({"memory_bytes": 200 << 20, "cpu_time_per_second": null, "tasks": 5})
    );
}

#[test]
fn job_20_host_name_time_zone_and_ntp_are_set() {
    let host = TestHost::boot();
    let mut agent = host.agent();
    let before = agent.read("time.status", json!({}));
    let has_chrony = host.shape != Shape::Debian;
    assert_eq!(
        (&before["zone"], &before["ntp_installed"]),
        (&json!("Etc/UTC"), &json!(has_chrony))
    );

    let install = step("package.install", json!({"names": ["systemd-timesyncd"]}));
    let mut steps = vec![
        step("host.set_name", json!({"name": "web1"})),
        step("time.set_zone", json!({"zone": "Asia/Tokyo"})),
    ];
    steps.extend((!has_chrony).then_some(install));
    steps.push(step(
        "time.set_ntp",
        json!({"servers": ["ntp1.test", "ntp2.test"]}),
    ));
    host.job(steps);

    let (unit, servers) = match host.shape {
        Shape::Debian => ("systemd-timesyncd", "timesyncd_servers"),
        Shape::Ubuntu => ("chrony", "chrony_servers"),
        Shape::Fedora => ("chronyd", "chrony_servers"),
    };
    let report = host.sh(&format!(
        "hostnamectl --static; hostname; date +%Z; systemctl is-enabled {unit}; getent -s files hosts web1"
    ));
    assert_mentions(report, "web1\nweb1\nJST\nenabled\n127.0.0.1");
    let after = agent.read("time.status", json!({}));
    assert_eq!(
        json!([after["zone"], after[servers]]),
        json!(["Asia/Tokyo", ["ntp1.test", "ntp2.test"]])
    );
}

#[test]
fn job_22_postgresql_gets_new_settings_and_access_rules_and_is_reloaded() {
    let host = TestHost::boot();
    host.sh("apt-get -qq install postgresql");
    let query = |sql: &str| {
        host.run_as("postgres", &format!("cd /; psql -Atc \"{sql}\""))
            .succeeded()
            .trim()
            .to_owned()
    };
    query("create role app login");
    let started = query("select pg_postmaster_start_time()");
    let app_can_connect = || host.holds("psql -wh 127.0.0.1 -U app postgres -c 'select 1'");
    assert!(!app_can_connect());
    let mut agent = host.agent();

    let version =
        agent.read("file.list", json!({"path": "/etc/postgresql"}))["entries"][0]["name"].take();
    let version = version.as_str().unwrap();
    let folder = format!("/etc/postgresql/{version}/main");
    let heading = "# IPv4 local connections:\n";
    let rules = format!("{folder}/pg_hba.conf");
    assert!(
        agent
            .attempt("read", step("file.read", json!({"path": rules})))
            .is_err()
    );
    let steps = [
        write_file(&format!("{folder}/conf.d/tuning.conf"), "work_mem = 32MB\n"),
        replace(
            &rules,
            heading,
            &format!("{heading}host postgres app 127.0.0.1/32 trust\n"),
        ),
        unit("service.reload", &format!("postgresql@{version}-main")),
    ];
    assert_omits(agent.try_plan(steps.clone()).unwrap(), "scram-sha-256");
    let done = host.job(steps);

    eventually("the new rule and setting hold", || {
        app_can_connect() && query("show work_mem") == "32MB"
    });
    assert_eq!(query("select pg_postmaster_start_time()"), started);
    assert_eq!(host.sh(&format!("stat -c '%U %a' {rules}")), "postgres 640");

    host.undo(&done);
    eventually("the old ones hold again", || {
        !app_can_connect() && query("show work_mem") == "4MB"
    });
}
