//! Approval by a signature, with the real `ssh-keygen`.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::prelude::*;

struct Desk {
    daemon: LocalDaemon,
    user: String,
}

impl Desk {
    /// With the keys `enrolled` and `other`.
    fn new() -> Self {
        let daemon = LocalDaemon::start();
        for key in ["enrolled", "other"] {
            let mut generate = Command::new("ssh-keygen");
            Finished::of(generate.args(["-q", "-t", "ed25519", "-N", "", "-f", &daemon.path(key)]))
                .succeeded();
        }
        let desk = Self {
            daemon,
            user: Finished::of(Command::new("id").arg("-un"))
                .succeeded()
                .trim()
                .into(),
        };
        desk.enrol("USER KEY\n");
        desk
    }

    fn enrol(&self, lines: &str) {
        let key = fs::read_to_string(self.daemon.path("enrolled.pub")).unwrap();
        let file = self.daemon.path("approvers");
        fs::write(
            &file,
            lines.replace("USER", &self.user).replace("KEY", key.trim()),
        )
        .unwrap();
        for (path, mode) in [(file, 0o644), (self.daemon.path(""), 0o700)] {
            fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
        }
    }

    fn plan(&self) -> String {
        self.daemon
            .agent()
            .plan([write_file(&self.daemon.path("file"), "new")])
    }

    fn sign(&self, txn: &str, key: &str) -> Terminal {
        let mut terminal =
            Terminal::run(
                self.daemon
                    .command(&["approve", txn, "--key", &self.daemon.path(key)]),
            );
        terminal.type_the_word();
        terminal
    }

    fn verdict(&self, log: &str) -> Value {
        let args = [
            "--json",
            "audit",
            "verify",
            "--pubkey",
            "state/audit.pub",
            "--approvers",
            "approvers",
            log,
        ];
        serde_json::from_str(&self.daemon.sysknife(&args).stdout).unwrap()
    }
}

#[test]
fn only_an_enrolled_key_approves_and_the_auditor_can_tell_which() {
    let desk = Desk::new();
    let txn = desk.plan();

    assert_mentions(desk.sign(&txn, "other").fails(), "its key is not enrolled");
    assert_state(&desk.daemon.agent().show(&txn), "proposed");
    desk.sign(&txn, "enrolled").succeeds();

    assert_state(&desk.daemon.agent().execute(&txn), "succeeded");
    assert_eq!(desk.verdict("state/audit")["status"], "intact");
    desk.enrol("someone-else KEY\n");
    assert_mentions(
        desk.verdict("state/audit")["cause"].as_str().unwrap(),
        "no enrolled key",
    );
}

#[test]
fn an_enrolment_must_be_current_for_this_purpose_and_of_an_account() {
    let desk = Desk::new();
    let txn = desk.plan();

    for line in [
        "USER valid-before=\"20200101\" KEY",
        "USER namespaces=\"git\" KEY",
        "no-such-account KEY",
        "# USER KEY",
    ] {
        desk.enrol(line);
        assert_mentions(desk.sign(&txn, "enrolled").fails(), "was not approved");
    }
    desk.enrol("USER KEY");
    // Whoever can write to the folder can replace the file.
    for (name, mode) in [("approvers", 0o666), ("", 0o777)] {
        let path = desk.daemon.path(name);
        let before = fs::metadata(&path).unwrap().permissions();
        fs::set_permissions(&path, PermissionsExt::from_mode(mode)).unwrap();
        assert_mentions(desk.sign(&txn, "enrolled").fails(), "was not approved");
        fs::set_permissions(&path, before).unwrap();
    }
    desk.sign(&txn, "enrolled").succeeds();
}

#[test]
fn the_enrolled_keys_may_come_from_any_editor() {
    let desk = Desk::new();

    for lines in [
        "\u{feff}USER KEY\r\n",
        "# The team\n\nUSER@laptop KEY\n\n",
        "\r\n  USER\tKEY",
    ] {
        desk.enrol(lines);
        assert_mentions(desk.sign(&desk.plan(), "enrolled").succeeds(), "approved");
    }
}

#[test]
fn the_holder_of_the_logs_key_cannot_use_a_signature_twice_or_for_another_plan() {
    let desk = Desk::new();
    let txn = desk.plan();
    desk.sign(&txn, "enrolled").succeeds();
    desk.daemon.agent().execute(&txn);
    let log = desk.daemon.log();
    let is_of_it = |line: &&str| line.contains(&format!(r#""txn":"{txn}""#));

    for (id, cause) in [
        (&*txn, "an earlier row has spent"),
        ("aaaaaa", "no enrolled key"),
    ] {
        let mut lines: Vec<_> = log.lines().map(String::from).collect();
        for line in log.lines().filter(is_of_it).take(2) {
            let mut row = serde_json::from_str::<Value>(line).unwrap()["row"].take();
            row["event"]["txn"] = id.into();
            row["seq"] = lines.len().into();
            row["prev"] = crate::audit::leaf_hash(&desk.daemon, lines.last().unwrap()).into();
            lines.push(crate::audit::signed(
                &desk.daemon,
                "state/audit.key",
                &row.to_string(),
            ));
        }
        fs::write(desk.daemon.path("forged"), lines.join("\n")).unwrap();
        assert_mentions(desk.verdict("forged")["cause"].as_str().unwrap(), cause);
    }
}

#[test]
fn a_host_that_is_not_listed_is_never_called() {
    let daemon = LocalDaemon::start();
    fs::create_dir_all(daemon.path("config/sysknife")).unwrap();
    let read = |host: &str| {
        let mut command = daemon.command(&["read", "system.info", &format!("--host={host}")]);
        // With no `ssh` to be found, a listed host fails in another way.
        Finished::of(
            command
                .env("XDG_CONFIG_HOME", daemon.path("config"))
                .env("PATH", daemon.path("none")),
        )
        .stderr
    };

    fs::write(
        daemon.path("config/sysknife/hosts.toml"),
        "\u{feff}# Ours\r\nhosts = ['web1']\r\n",
    )
    .unwrap();

    assert_mentions(read("web1"), "ssh");
    for host in ["web2", "web1,web2", "root@web1", "-oProxyCommand=id"] {
        assert_mentions(read(host), "hosts.toml");
    }
}
