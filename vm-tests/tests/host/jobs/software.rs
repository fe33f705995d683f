//! Databases, local packages, large files, cron, certificates, locales, alternatives, and secrets in files.

use sysknife_vm_tests::cases::services::{ACME, ACME_DIRECTORY};

use crate::prelude::*;

fn sh(host: &TestHost, script: &str) -> String {
    host.sh(&format!("{}{script}", cases::software::FUNCTIONS))
}

fn sha256(host: &TestHost, path: &str) -> String {
    host.sh(&format!("sha256sum <{path} | cut -c1-64"))
}

/// One plan and one approval, which must succeed. Returns what the approver saw, and the outcome.
#[track_caller]
fn job_typing(
    host: &TestHost,
    steps: impl IntoIterator<Item = Value>,
    secrets: &[&str],
) -> (String, Value) {
    let mut agent = host.agent();
    let txn = agent.plan(steps);
    let screen = host.approve_typing(&txn, secrets);
    println!("{screen}");
    let done = agent.execute(&txn);
    assert_state(&done, "succeeded");
    (screen, done)
}

/// Runs `script` between the approval and the execution, which must then not happen.
#[track_caller]
fn assert_stale_after(host: &TestHost, step: Value, script: &str) {
    let mut agent = host.agent();
    let txn = agent.plan([step]);
    host.approve(&txn);
    sh(host, script);
    assert_state(&agent.execute(&txn), "stale");
}

#[test]
fn job_26_postgres_is_installed_and_gets_a_role_with_a_typed_password_and_its_database() {
    const PASSWORD: &str = "tr0ub4dor-and-3";
    let host = TestHost::boot();
    host.sh("mkdir -p /etc/postgresql-common/createcluster.d; echo \"log_statement = 'all'\" >/etc/postgresql-common/createcluster.d/log.conf");
    let (screen, done) = job_typing(
        &host,
        [
            step("package.install", json!({"names": ["postgresql"]})),
            step(
                "postgres.create_role",
                json!({"name": "wiki", "password": true}),
            ),
            step(
                "postgres.create_database",
                json!({"name": "wiki", "owner": "wiki"}),
            ),
            step(
                "postgres.revoke",
                json!({"database": "wiki", "role": "public", "privileges": ["connect"]}),
            ),
            step(
                "postgres.grant",
                json!({"database": "wiki", "role": "wiki", "privileges": ["all"]}),
            ),
        ],
        &[PASSWORD],
    );
    sh(
        &host,
        &format!(
            "sql_as wiki {PASSWORD} wiki 'CREATE TABLE pages ()'; ! sql_as wiki wrong wiki 'SELECT 1'"
        ),
    );

    let server_log = host.sh("cat /var/log/postgresql/*.log");
    assert_mentions(&server_log, "CREATE ROLE");
    assert_omits(&server_log, "SCRAM-SHA-256$");
    assert_omits(
        format!("{screen}{done}{server_log}{}", host.sh("journalctl")),
        PASSWORD,
    );
    assert!(!host.holds(&format!("grep -r {PASSWORD} /var/lib/sysknife")));

    let mut agent = host.agent();
    let roles = agent.read("postgres.roles", json!({}));
    assert_eq!(roles["roles"][1]["name"], "wiki");
    assert_eq!(roles["roles"][1]["has_password"], true);
    let databases = agent.read("postgres.databases", json!({}));
    assert_eq!(databases["databases"][1]["owner"], "wiki");
    assert_eq!(
        databases["databases"][1]["privileges"]["public"],
        json!(["temporary"])
    );

    let drop_role = step("postgres.drop_role", json!({"name": "wiki"}));
    assert_mentions(host.refusal([drop_role.clone()]), "owns a database");
    let dropped = host.job([
        step("postgres.drop_database", json!({"name": "wiki"})),
        drop_role.clone(),
    ]);
    host.undo(&dropped);
    sh(&host, &format!("sql_as wiki {PASSWORD} wiki 'TABLE pages'"));
    assert_omits(host.sh("cat /var/log/postgresql/*.log"), "SCRAM-SHA-256$");

    host.sh("pg_ctlcluster $(ls /etc/postgresql) main stop");
    assert_mentions(host.refusal([drop_role]), "PostgreSQL does not answer");

    host.sh("pg_ctlcluster $(ls /etc/postgresql) main start");
    host.undo(&done);
    assert!(!host.holds("command -v psql"));
}

#[test]
fn job_27_a_database_is_dumped_and_restored_into_a_copy_whose_rows_are_counted() {
    let host = TestHost::boot();
    sh(&host, "start_postgres");
    let dump = |path: &str| step("postgres.dump", json!({"database": "shop", "path": path}));
    let restore = |path: &str, database: &str| {
        step(
            "postgres.restore",
            json!({"path": path, "database": database, "owner": "shop"}),
        )
    };
    let count = step("postgres.count_rows", json!({"database": "copy"}));
    let databases = || {
        sh(
            &host,
            "sql postgres 'SELECT datname FROM pg_database WHERE oid > 16000 ORDER BY 1'",
        )
    };

    let (_, done) = job_typing(
        &host,
        [
            dump("/var/backups/shop.dump"),
            restore("/var/backups/shop.dump", "copy"),
            count,
        ],
        &[],
    );
    assert_eq!(
        done["result"]["tables"][1],
        json!({"schema": "public", "name": "orders", "rows": 1234})
    );
    assert_eq!(
        sh(&host, "sql_as shop old copy 'SELECT count(*) FROM orders'"),
        "1234"
    );
    let alone = json!({"action": "postgres.count_rows", "args": {"database": "copy"}});
    assert_mentions(
        host.agent().attempt("read", alone).unwrap_err(),
        "as a step of a plan",
    );
    assert_mentions(
        host.refusal([restore("/var/backups/shop.dump", "shop")]),
        "already exists",
    );
    host.undo(&done);
    assert_eq!(databases(), "shop");
    assert!(!host.exists("/var/backups/shop.dump"));

    // A dump that would drop its original and connect to it gets no further than the copy.
    host.sh("cd /; runuser -u postgres -- pg_dump --create --clean shop >/home/alice/shop.sql; chown alice /home/alice/shop.sql");
    assert_state(
        &host.carry_out([restore("/home/alice/shop.sql", "copy")]),
        "rolled_back",
    );
    assert_stale_after(
        &host,
        restore("/home/alice/shop.sql", "copy"),
        "echo 'SELECT 1;' >/home/alice/shop.sql",
    );
    assert_eq!(databases(), "shop");

    // A rollback does not take away the only copy.
    let failed = host.carry_out([
        dump("/var/backups/last.sql"),
        step(
            "postgres.drop_database",
            json!({"name": "shop", "for_good": true}),
        ),
        step(
            "check.tcp",
            json!({"host": "127.0.0.1", "port": 9, "timeout_seconds": 1}),
        ),
    ]);
    assert_mentions(&failed["left"], "/var/backups/last.sql stays");
    host.job([restore("/var/backups/last.sql", "shop")]);
    assert_eq!(sh(&host, "sql shop 'SELECT count(*) FROM orders'"), "1234");
}

#[test]
fn job_29_a_downloaded_package_is_installed_upgraded_and_taken_back_with_each_package_manager() {
    for family in ["debian", "fedora", "arch"] {
        let host = TestHost::boot();
        sh(&host, &format!(
            "become {family}; publish base lib 1.0; refresh; publish downloads app 1.0 lib; publish downloads app 2.0 lib
            for n in 1 2; do install -o alice /srv/downloads/app?$n.0* \"/home/alice/app ($n)\"; done"
        ));
        let install = |path: &str| step("package.install", json!({"files": [path]}));
        let version = || host.sh("cat /opt/app/version");

        let (screen, first) = job_typing(&host, [install("/home/alice/app (1)")], &[]);
        assert_mentions(&screen, &sha256(&host, "'/home/alice/app (1)'"));
        assert_mentions(&screen, "Install app 1.0-1");
        assert_mentions(&screen, "Install lib 1.0-1");
        assert_state(
            &host
                .agent()
                .try_plan([install("/home/alice/app (1)")])
                .unwrap(),
            "unchanged",
        );
        host.sh("rm '/home/alice/app (1)'");

        let (screen, second) = job_typing(&host, [install("/home/alice/app (2)")], &[]);
        assert_mentions(&screen, "Replace app 1.0-1 → 2.0-1");
        assert_eq!(version(), "2.0");
        host.undo(&second);
        assert_eq!(version(), "1.0");
        host.undo(&first);
        assert!(!host.exists("/opt/app") && !host.exists("/opt/lib"));

        assert_mentions(host.refusal([install("/etc/hostname")]), "is text, which");
        assert_stale_after(
            &host,
            install("/home/alice/app (2)"),
            "cat /srv/downloads/app?1.0* >'/home/alice/app (2)'",
        );
        host.sh("truncate -s 100 '/home/alice/app (2)'");
        assert_mentions(
            host.refusal([install("/home/alice/app (2)")]),
            "download it again",
        );
    }
}

#[test]
fn job_30_a_large_program_is_shown_by_its_digest_and_undo_brings_back_the_one_before() {
    let host = TestHost::boot();
    host.sh("cd /home/alice; (cat /usr/bin/hostname; head -c 50M /dev/urandom) >tool; chown alice tool
        (cat /usr/bin/false; head -c 30M /dev/urandom) >/usr/local/bin/tool; chmod 750 /usr/local/bin/tool");
    let state = || host.sh("stat -c '%U %a %y' /usr/local/bin/tool; sha256sum /usr/local/bin/*");
    let before = state();
    let copy = |to: &str, owner: &str| {
        step(
            "file.copy",
            json!({"from": "/home/alice/tool", "to": to, "mode": "0755", "owner": owner}),
        )
    };

    let (screen, done) = job_typing(&host, [copy("/usr/local/bin/tool", "root")], &[]);
    assert_mentions(&screen, "an ELF program or library, 52");
    assert_mentions(&screen, &sha256(&host, "/home/alice/tool"));
    host.run_as("carol", "/usr/local/bin/tool").succeeded();
    host.undo(&done);
    assert_eq!(state(), before);

    assert_stale_after(
        &host,
        copy("/usr/local/bin/tool", "root"),
        "echo >>/home/alice/tool",
    );
    let failing = step(
        "check.tcp",
        json!({"host": "127.0.0.1", "port": 9, "timeout_seconds": 1}),
    );
    assert_state(
        &host.carry_out([copy("/usr/local/bin/tool", "root"), failing]),
        "rolled_back",
    );
    assert_eq!(state(), before);

    assert_mentions(
        host.refusal([copy("/etc/cron.daily/tool", "root")]),
        "must be shown",
    );
    let job = write_file("/etc/cron.d/tool", "@daily root /opt/new/tool\n");
    assert_mentions(
        host.refusal([copy("/opt/new/tool", "alice"), job.clone()]),
        "the requester can change it",
    );
    host.undo(&host.job([copy("/opt/new/tool", "root"), job]));
    assert!(!host.exists("/opt/new"));
}

#[test]
fn job_34_a_line_of_roots_crontab_is_changed_and_the_others_stay() {
    const TABLE: &str = "# nightly\nTOKEN=hunter2-hunter2\n15 3 * * *  /usr/bin/true backup\n0 * * * * /usr/bin/true sync";
    let host = TestHost::boot();
    host.sh(&format!("apt-get -qq install cron; echo '{TABLE}' | crontab -; install -o alice /usr/bin/true /home/alice/job"));
    let add = |user: &str, schedule: &str, command: &str| {
        step(
            "cron.add",
            json!({"user": user, "schedule": schedule, "command": command}),
        )
    };

    let (screen, done) = job_typing(
        &host,
        [
            step(
                "cron.change",
                json!({"user": "root", "containing": "backup", "schedule": "45 1 * * 1-5"}),
            ),
            add("root", "@weekly", "/usr/bin/true report"),
            add("alice", "@daily", "/home/alice/job"),
        ],
        &[],
    );
    assert_mentions(&screen, "-15 3 * * *  /usr/bin/true backup");
    assert_omits(format!("{screen}{done}{}", host.log()), "hunter2");
    assert_eq!(
        host.sh("crontab -l"),
        TABLE.replace("15 3 * * * ", "45 1 * * 1-5") + "\n@weekly /usr/bin/true report"
    );
    let mut agent = host.agent();
    assert_eq!(
        agent.read("cron.list", json!({"user": "alice"}))["jobs"],
        json!([{"schedule": "@daily", "command": "/home/alice/job"}])
    );
    assert_omits(
        agent
            .attempt(
                "read",
                json!({"action": "cron.list", "args": {"user": "root"}}),
            )
            .unwrap_err(),
        "backup",
    );
    assert_mentions(
        host.job([step("cron.list", json!({"user": "root"}))]),
        "true report",
    );
    host.undo(&done);
    assert_eq!(host.sh("crontab -l"), TABLE);
    assert!(!host.holds("crontab -u alice -l"));

    for (step, cause) in [
        (
            add("root", "@daily", "nice /home/alice/job"),
            "the requester can change it",
        ),
        (
            add("root", "61 * * * *", "true"),
            "the minute is not from 0 to 59",
        ),
        (add("root", "* * * * * *", "true"), "five fields"),
        (add("root", "@daily", "date +%F"), "percent sign"),
        (add("nobody-here", "@daily", "true"), "there is no user"),
        (
            step(
                "cron.remove",
                json!({"user": "root", "containing": "/usr/bin/true"}),
            ),
            "2 jobs have",
        ),
    ] {
        assert_mentions(host.refusal([step]), cause);
    }
}

#[test]
fn job_35_a_companys_authority_is_trusted_and_undo_distrusts_it() {
    let host = TestHost::boot();
    sh(
        &host,
        "new_authority corp; openssl x509 -in /srv/corp.pem -outform DER -out /srv/corp.cer",
    );
    let fingerprint =
        host.sh("openssl x509 -in /srv/corp.pem -noout -fingerprint -sha256 | cut -d= -f2");
    let last_day = host
        .sh("date -u +%F -d \"$(openssl x509 -in /srv/corp.pem -noout -enddate | cut -d= -f2)\"");
    let trust = |path: &str| step("authority.trust", json!({"name": "corp", "path": path}));
    let distrust = step("authority.distrust", json!({"fingerprint": fingerprint}));
    let is_trusted = || host.holds("openssl verify /srv/corp-server.pem");

    let (screen, done) = job_typing(&host, [trust("/srv/corp.cer")], &[]);
    for shown in ["CN=corp root", &last_day, &fingerprint] {
        assert_mentions(&screen, shown);
    }
    assert!(is_trusted());
    assert_eq!(
        host.agent().read("authority.list", json!({}))["authorities"][0]["fingerprint"],
        fingerprint
    );
    host.undo(&done);
    assert!(!is_trusted());
    assert_mentions(
        host.refusal([trust("/srv/corp-server.pem")]),
        "is not an authority's",
    );
    assert_mentions(
        host.refusal([trust("/etc/hostname")]),
        "no certificate in it",
    );

    // p11-kit is not at hand, so a script stands in for it. This shows only that the right files are used.
    for (family, source, bundle) in [
        (
            "fedora",
            "/etc/pki/ca-trust/source",
            "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        ),
        (
            "arch",
            "/etc/ca-certificates/trust-source",
            "/etc/ca-certificates/extracted/tls-ca-bundle.pem",
        ),
    ] {
        host.sh(&format!(
            "rm /etc/os-release; echo ID={family} >/etc/os-release; mkdir -p {source}/anchors $(dirname {bundle})
            echo '#!/bin/sh
            find {source}/anchors -type f -exec cat {{}} + >{bundle}' >/usr/bin/update-ca-trust; chmod +x /usr/bin/update-ca-trust
            ln -sf {bundle} /usr/lib/ssl/cert.pem"
        ));
        let text = host.sh("sed 's/$/\\r/' /srv/corp.pem");
        host.job([step(
            "authority.trust",
            json!({"name": "corp", "certificate": text}),
        )]);
        assert!(is_trusted());
        host.job([distrust.clone()]);
        assert!(!is_trusted());
    }
}

#[test]
fn job_36_a_locale_is_generated_and_set_and_an_editor_is_chosen_in_the_plan_that_installs_them() {
    let host = TestHost::boot();
    let (_, done) = job_typing(
        &host,
        [
            step(
                "package.install",
                json!({"names": ["locales", "nano", "vim-tiny"]}),
            ),
            step("locale.generate", json!({"name": "en_GB.utf8"})),
            step("locale.set", json!({"name": "de_DE.UTF-8"})),
            step(
                "alternative.set",
                json!({"name": "editor", "path": "/usr/bin/vim.tiny"}),
            ),
        ],
        &[],
    );
    host.sh("locale-gen; su -l carol -c 'locale mon' | grep März; editor --version | grep VIM");
    let mut agent = host.agent();
    let locales = agent.read("locale.list", json!({}));
    assert_eq!(locales["default"], "de_DE.UTF-8");
    assert_mentions(&locales["generated"], "en_GB.utf8");
    let editor = agent.read("alternative.list", json!({"name": "editor"}));
    assert_mentions(&editor["alternatives"][0]["choices"], "/bin/nano");
    assert_mentions(
        agent.read("alternative.list", json!({})),
        "/usr/bin/vim.tiny",
    );

    assert_mentions(
        host.refusal([step("locale.set", json!({"name": "xx_YY.UTF-8"}))]),
        "does not know the locale",
    );
    assert_mentions(
        host.refusal([step(
            "alternative.set",
            json!({"name": "editor", "path": "/bin/ed"}),
        )]),
        "/bin/nano",
    );
    let automatic = host.job([step("alternative.set", json!({"name": "editor"}))]);
    host.sh("editor --version | grep nano");
    host.undo(&automatic);

    host.undo(&done);
    assert!(!host.holds("locale -a | grep de_DE") && !host.exists("/usr/bin/editor"));
}

#[test]
fn job_41_a_certificate_that_is_not_due_is_renewed_now() {
    let host = TestHost::boot();
    host.sh(ACME);
    host.sh(&format!(
        "certbot certonly -q -n --agree-tos --register-unsafely-without-email --standalone -d shop.test \
            --server {ACME_DIRECTORY} --deploy-hook 'touch /run/reloaded'; rm /run/reloaded"
    ));
    let serial =
        || host.sh("openssl x509 -noout -serial -in /etc/letsencrypt/live/shop.test/cert.pem");
    let renew = |name: &str| step("certificate.renew", json!({"name": name}));
    let first = serial();

    let (screen, _) = job_typing(&host, [renew("shop.test")], &[]);
    assert_mentions(screen, ACME_DIRECTORY);
    assert_ne!(serial(), first);
    assert!(host.exists("/run/reloaded"));
    assert_mentions(
        host.refusal([renew("other.test")]),
        "no certificate named other.test",
    );
}

#[test]
fn job_42_files_hold_secrets_that_the_approver_types_and_the_requester_cannot_read() {
    const SECRETS: [&str; 2] = [
        "p4ss $word\\ '#",
        "yAnz5TF+lXXJte14tji3zlMNq+hd2rYUIgJBgB3fBmk=",
    ];
    let host = TestHost::boot();
    let env = |more: Value| {
        let mut args = json!({"path": "/srv/app/.env", "content": "A=«PASSWORD»\nB=«KEY»\nC=«PASSWORD»\n", "secrets": ["PASSWORD", "KEY"]});
        args.as_object_mut()
            .unwrap()
            .extend(more.as_object().unwrap().clone());
        step("file.write", args)
    };
    let [password, key] = SECRETS;

    let (screen, done) = job_typing(
        &host,
        [env(json!({"group": "www-data", "mode": "0640"}))],
        &SECRETS,
    );
    assert_eq!(
        host.sh("cat /srv/app/.env"),
        format!("A={password}\nB={key}\nC={password}")
    );
    assert_eq!(
        host.sh("stat -c '%U:%G %a' /srv/app/.env"),
        "root:www-data 640"
    );
    assert_omits(format!("{screen}{done}{}", host.log()), key);

    let set = step(
        "file.set_line",
        json!({"path": "/srv/app/.env", "key": "B", "value": "«NEW»", "secrets": ["NEW"]}),
    );
    let (_, changed) = job_typing(&host, [set], &["rotated-value"]);
    host.sh("grep -x B=rotated-value /srv/app/.env; stat -c %a /srv/app/.env | grep 640");
    host.undo(&changed);
    host.undo(&done);
    assert!(!host.exists("/srv/app"));

    host.sh("mkdir /srv/app; setfacl -d -m u:alice:r /srv/app");
    for (more, cause) in [
        (json!({"mode": "0644"}), "every user could read it"),
        (
            json!({"path": "/etc/systemd/system/app.service"}),
            "systemd shows",
        ),
        (json!({"owner": "alice"}), "the requester could read it"),
        (
            json!({"group": "sysknife", "mode": "0640"}),
            "the requester could read it",
        ),
        (
            json!({"group": "www-data", "mode": "0640"}),
            "whoever its ACL names",
        ),
        (json!({"secrets": ["TOKEN"]}), "write «TOKEN» where"),
    ] {
        assert_mentions(host.refusal([env(more)]), cause);
    }
    job_typing(&host, [env(json!({}))], &SECRETS);
    host.run_as("alice", "cat /srv/app/.env").failed();
}

#[test]
fn a_new_database_is_closed_to_the_public_and_a_grant_that_stays_is_named() {
    let host = TestHost::boot();
    sh(
        &host,
        "start_postgres; sql shop 'CREATE SCHEMA \"Sales 2\"; CREATE TABLE \"Sales 2\".leads (id serial)'",
    );
    let privileges = |action: &str, database: &str, role: &str, privilege: &str| {
        step(
            action,
            json!({"database": database, "role": role, "privileges": [privilege]}),
        )
    };
    let (_, done) = job_typing(
        &host,
        [
            step(
                "postgres.create_role",
                json!({"name": "crm", "password": true}),
            ),
            step(
                "postgres.create_database",
                json!({"name": "crm", "owner": "crm"}),
            ),
            privileges("postgres.revoke", "crm", "public", "connect"),
            privileges("postgres.grant", "crm", "crm", "all"),
            step(
                "postgres.grant",
                json!({"database": "shop", "role": "crm", "privileges": ["insert"], "schema": "Sales 2"}),
            ),
        ],
        &["crm-password"],
    );
    sh(
        &host,
        "sql_as crm crm-password shop 'INSERT INTO \"Sales 2\".leads DEFAULT VALUES'",
    );
    assert!(!host.holds(&format!(
        "{}sql_as shop old crm 'SELECT 1'",
        cases::software::FUNCTIONS
    )));
    assert_mentions(
        host.refusal([privileges("postgres.revoke", "shop", "crm", "connect")]),
        "still has CONNECT on shop",
    );
    assert_mentions(
        host.refusal([privileges("postgres.grant", "Shop", "crm", "connect")]),
        "no database Shop",
    );

    println!("{}", host.undo(&done));
    assert_eq!(
        sh(
            &host,
            "sql postgres \"SELECT count(*) FROM pg_roles WHERE rolname = 'crm'\""
        ),
        "0"
    );
}

#[test]
fn package_files_may_need_each_other_or_downgrade_and_sysknifes_own_is_refused() {
    let host = TestHost::boot();
    sh(&host, "become debian; publish base app 2.0; add app; publish downloads app 1.0; publish downloads sysknife 9.0
        publish downloads needy 1.0 'nowhere (>= 2)'
        cp /srv/repo/vim-tiny_* /srv/tiny.deb; cp /srv/repo/vim-common_* /srv/common.deb");
    let install = |files: &[&str]| step("package.install", json!({"files": files}));
    let files = [
        "/srv/tiny.deb",
        "/srv/common.deb",
        "/srv/downloads/app_1.0.deb",
    ];

    let (screen, done) = job_typing(
        &host,
        [step(
            "package.install",
            json!({"names": ["hello"], "files": files}),
        )],
        &[],
    );
    assert_mentions(&screen, "Install vim-tiny 2:");
    assert_mentions(&screen, "Replace app 2.0-1 → 1.0-1");
    host.sh("hello; vim.tiny --version; grep 1.0 /opt/app/version");
    host.undo(&done);
    host.sh("grep 2.0 /opt/app/version; test ! -e /usr/bin/vim.tiny -a ! -e /usr/bin/hello");

    assert_mentions(
        host.refusal([install(&["/srv/downloads/sysknife_9.0.deb"])]),
        "the package sysknife",
    );
    assert_mentions(
        host.refusal([install(&["/srv/tiny.deb", "/srv/tiny.deb"])]),
        "two of the files",
    );
    assert_mentions(
        host.refusal([step("package.install", json!({}))]),
        "give `names`, `files` or both",
    );
    let needy = host
        .agent()
        .try_plan([install(&["/srv/downloads/needy_1.0.deb"])])
        .unwrap();
    assert_mentions(&needy["preview"], "It needs nowhere, and may fail");

    host.sh("chmod 600 /srv/tiny.deb");
    let private = host
        .agent()
        .try_plan([install(&["/srv/tiny.deb"])])
        .unwrap();
    assert_omits(&private, "vim-tiny");
}
