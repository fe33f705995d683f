//! Commands that no typed action covers, and diagnosis in logs that only root can read.

use crate::prelude::*;

fn run(args: Value) -> Value {
    step("program.run", args)
}

fn grant(path: &str) -> Value {
    step("access.grant_read", json!({"paths": [path], "minutes": 10}))
}

fn read(agent: &mut Agent, args: Value) -> Result<Value, Value> {
    agent.attempt("read", json!({"action": "file.read", "args": args}))
}

#[test]
fn job_28_migrations_run_as_the_service_user_with_a_typed_password() {
    let host = TestHost::boot();
    host.sh(r#"useradd --system --create-home --home-dir /srv/shop --groups adm shop
        printf 'import os, sys\nopen("version", "w").write(sys.argv[1])\nprint(os.popen("id -nG").read(), os.environ["DB_PASSWORD"], input() if sys.argv[1] == "2" else "")' >/srv/shop/migrate.py"#);
    let migrate = |version| json!(["/usr/bin/python3", "migrate.py", version]);
    let mut agent = host.agent();
    let txn = agent.plan([run(json!({
        "command": migrate("2"), "undo": migrate("1"), "user": "shop", "working_folder": "/srv/shop",
        "secrets": ["DB_PASSWORD"], "input": "given «DB_PASSWORD»\n",
    }))]);
    assert_omits(
        host.approve_typing(&txn, &["sesame-42"]),
        "Cannot be undone",
    );

    let done = agent.execute(&txn);

    assert_eq!(
        done["result"]["stdout"], "shop adm\n «DB_PASSWORD» given «DB_PASSWORD»\n",
        "{done:#}"
    );
    assert_eq!(
        host.sh("stat -c %U /srv/shop/version; cat /srv/shop/version"),
        "shop\n2"
    );
    let undo = agent.undo(&txn);
    host.approve_typing(&undo, &["sesame-42"]);
    assert_state(&agent.execute(&undo), "succeeded");
    assert_eq!(host.sh("cat /srv/shop/version"), "1");
    assert!(!host.holds("grep -r sesame-42 /var/lib/sysknife"));
    host.assert_log_verifies();
}

#[test]
fn job_37_a_vendors_script_is_shown_whole_and_runs_from_a_root_owned_copy() {
    let host = TestHost::boot();
    let save = |text: &str| {
        host.run_as(
            "alice",
            &format!("cd ~alice; printf '#!/bin/sh\\n%s\\n' '{text}' >install.sh"),
        )
        .succeeded()
    };
    let script = r#"stat -c %U "$0" >"$1""#;
    let mut agent = host.agent();
    for command in [
        json!(["/home/alice/install.sh", "/opt/mark"]),
        json!(["/usr/bin/nice", "bash", "-e", "./install.sh", "/opt/mark"]),
    ] {
        save(script);
        let install = run(json!({"command": command, "working_folder": "/home/alice"}));
        let txn = agent.plan([install.clone()]);
        let screen = host.approve(&txn);
        assert_mentions(&screen, script);
        assert_mentions(&screen, "Cannot be undone");
        save("touch /opt/evil");
        assert_state(&agent.execute(&txn), "stale");

        save(script);
        host.job([install]);
        assert_eq!(
            host.sh(
                "find /opt /var/lib/sysknife -maxdepth 1 -name evil -o -name 'scripts-*'; cat /opt/mark; rm /opt/mark"
            ),
            "root"
        );
    }
}

#[test]
fn shell_text_typed_changes_and_code_that_can_still_change_are_refused() {
    let host = TestHost::boot();
    host.sh("ln -s /bin/bash /usr/local/bin/tool");
    host.run_as(
        "alice",
        "cd ~alice; cp /bin/true binary; echo /home/alice/binary >calls.sh",
    )
    .succeeded();
    for (args, cause) in [
        (
            json!({"command": ["/bin/sh", "-c", "id"]}),
            "`sh -c` is inline code",
        ),
        (
            json!({"command": ["/usr/local/bin/tool", "-c", "id"]}),
            "inline code",
        ),
        (
            json!({"command": ["/usr/bin/env", "python3"], "input": "print(1)"}),
            "the input of python",
        ),
        (
            json!({"command": ["/bin/true"], "undo": ["/usr/bin/perl", "-e", "1"]}),
            "undo: `perl -e`",
        ),
        (json!({"command": ["id -u"]}), "separate items"),
        (json!({"command": ["/bin/ls", "|", "wc"]}), "pipes"),
        (json!({"command": ["id"]}), "/usr/bin/id"),
        (
            json!({"command": ["/usr/bin/systemctl", "restart", "ssh"]}),
            "service.restart",
        ),
        (json!({"command": ["/usr/bin/typo"]}), "there is no program"),
        (
            json!({"command": ["/bin/cat", "/var/lib/sysknife/audit.key"]}),
            "sysknife",
        ),
        (json!({"command": ["/home/alice/binary"]}), "it is not text"),
        (
            json!({"command": ["/bin/sh", "/home/alice/calls.sh"]}),
            "/home/alice/binary would be run",
        ),
        (
            json!({"command": ["/usr/bin/python3", "-m", "app"], "working_folder": "/home/alice"}),
            "can change it",
        ),
        (
            json!({"command": ["/usr/bin/id"], "user": "alice", "secrets": ["A"]}),
            "could read the secrets",
        ),
    ] {
        assert_mentions(host.refusal([run(args)]), cause);
    }

    let id = || [run(json!({"command": ["/usr/bin/id"]}))];
    host.configure(r#"policy.rules = [{group = "sysknife", deny = ["user.*"]}]"#);
    assert_mentions(
        host.refusal(id()),
        "does not let the group sysknife use program.run",
    );
    host.configure(r#"policy.rules = [{group = "sysknife", allow = ["program.run"]}]"#);
    host.job(id());
    host.configure("policy.command_lines = false");
    assert_mentions(host.refusal(id()), "switched such actions off");
}

#[test]
fn a_program_that_fails_or_hangs_fails_its_plan_and_only_a_whole_change_is_undone() {
    let host = TestHost::boot();
    let link = run(
        json!({"command": ["/bin/ln", "/etc/hosts", "/srv/a"], "undo": ["/bin/unlink", "/srv/a"]}),
    );
    let fails =
        run(json!({"command": ["/bin/ls", "/typo"], "undo": ["/usr/bin/mkfifo", "/srv/undone"]}));

    let failed = host.carry_out([link, fails]);

    assert_state(&failed, "failed");
    assert_mentions(&failed["message"], "failed with status 2");
    assert_mentions(&failed["detail"], "cannot access '/typo'");
    assert_mentions(&failed["left"], "/bin/ls was started");
    assert!(!host.exists("/srv/a") && !host.exists("/srv/undone"));

    let hung = host.carry_out([run(json!({"command": ["/usr/bin/timeout", "--foreground", "99", "sleep", "98"], "timeout_seconds": 1}))]);
    assert_mentions(&hung["message"], "stopped after 1 s");
    assert!(!host.holds("pgrep -x sleep"));
}

#[test]
fn job_31_the_cause_of_a_403_is_found_in_the_error_log_and_fixed() {
    let host = TestHost::boot();
    host.sh("apt-get -qq install nginx; systemctl start nginx; chmod 600 /var/www/html/*; curl -s localhost | grep -q 403");
    let mut agent = host.agent();
    let last_line = json!({"path": "/var/log/nginx/error.log", "tail": 1});
    assert!(read(&mut agent, last_line.clone()).is_err());

    host.job([grant("/var/log/nginx")]);
    let found = read(&mut agent, last_line).unwrap();
    assert_mentions(&found["content"], "index.nginx-debian.html");
    assert_mentions(&found["content"], "Permission denied");

    host.job([
        step(
            "file.permissions",
            json!({"path": "/var/www/html/index.nginx-debian.html", "mode": "0644"}),
        ),
        step("check.http", json!({"url": "http://localhost/"})),
    ]);
}

#[test]
fn job_32_failed_logins_are_counted_in_a_large_log_and_its_compressed_predecessors() {
    let host = TestHost::boot();
    host.sh(r#"cd /var/log; umask 077
        seq 30000 | awk '{ print "Jan  1 00:00:00 web sshd[" $1 "]: " ($1 % 3 ? "Accepted publickey" : "Failed password") " for root from 192.0.2.1 port 22 ssh2" }' >auth.log
        head -300 auth.log | gzip >auth.log.2.gz"#);
    let failures =
        |path: &str| json!({"path": path, "pattern": "failed password|invalid user", "tail": 1});

    let done = host.job([
        step("file.read", failures("/var/log/auth.log")),
        step("file.read", failures("/var/log/auth.log.2.gz")),
    ]);

    assert_eq!(
        [&done["result"][0]["matches"], &done["result"][1]["matches"]],
        [10_000, 100]
    );
    assert_mentions(
        &done["result"][0]["content"],
        "sshd[30000]: Failed password for root",
    );
    host.job([grant("/var/log")]);
    assert_eq!(
        read(&mut host.agent(), failures("/var/log/auth.log")).unwrap(),
        done["result"][0]
    );
}

#[test]
fn a_grant_opens_its_folder_to_its_requester_and_nothing_else() {
    let host = TestHost::boot();
    host.sh("umask 077; mkdir -p /var/log/app/sub /var/log/app2 /srv/else; cd /var/log/app; echo text | tee a.log sub/b.log ../app2/c .env tls.key /srv/else/d
        ln -s /etc/shadow link; ln -s /etc folder; ln /srv/else/d hard; mkfifo pipe; mkdir mounted; mount --bind /srv/else mounted
        ssh-keygen -qt ed25519 -N '' -f deploy; echo 'db password=sesame42 ok' >debug.log");
    for closed in [
        "/",
        "/etc/nginx",
        "/proc",
        "/dev",
        "/home/bob",
        "/root",
        "/var",
        "/var/lib/sysknife",
        "/var/log/app/folder",
        "/var/backups",
    ] {
        host.refusal([grant(closed)]);
    }
    let mut agent = host.agent();
    let mut attempt =
        |name: &str| read(&mut agent, json!({"path": format!("/var/log/app/{name}")}));
    let done = host.job([grant("/var/log/app/")]);
    let txn = done["txn"].as_str().unwrap();

    assert_eq!(attempt("sub/b.log").unwrap()["content"], "text\n");
    assert_eq!(
        attempt("debug.log").unwrap()["content"],
        "db password=*** ok\n"
    );
    for name in [
        "link",
        "folder/shadow",
        "hard",
        "pipe",
        "mounted/d",
        "../app2/c",
        "../../../etc/shadow",
        ".env",
        "tls.key",
        "deploy",
    ] {
        assert!(attempt(name).is_err(), "{name}");
    }
    let guess = json!({"path": "/var/log/app/debug.log", "pattern": "sesame"});
    assert_eq!(read(&mut host.agent(), guess).unwrap()["matches"], 0);
    assert_mentions(
        host.agent()
            .read("file.list", json!({"path": "/var/log/app"})),
        "a.log",
    );
    assert!(
        read(
            &mut host.agent_of("bob"),
            json!({"path": "/var/log/app/a.log"})
        )
        .is_err()
    );
    assert!(
        host.events("read")
            .iter()
            .any(|row| row["grant"] == txn
                && row["call"]["args"]["path"] == "/var/log/app/sub/b.log")
    );

    host.run_as("bob", &format!("sysknife deny {txn}"))
        .succeeded();
    assert!(attempt("a.log").is_err());
    let again = host.job([grant("/var/log/app")]);
    host.sh("systemctl restart sysknifed");
    assert!(attempt("a.log").is_ok());
    host.agent().call("cancel", json!({"txn": again["txn"]}));
    assert!(attempt("a.log").is_err());
    assert_eq!(host.events("grant_ended").len(), 2);

    host.job([grant("/var/log/app")]);
    host.sh(r#"sed -i -E 's/"seconds": ?600/"seconds":0/' /var/lib/sysknife/grants/*"#);
    assert!(attempt("a.log").is_err());
    host.configure("approval.reads = true");
    assert_mentions(host.refusal([grant("/var/log")]), "reads = true");
    host.assert_log_verifies();
}
