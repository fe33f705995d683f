//! The log's format, checked with OpenSSL and coreutils, and what tampering does to it.

use std::process::Command;

use crate::prelude::*;

/// A daemon whose log has a row of every common kind, and those rows.
fn history() -> (LocalDaemon, Vec<String>) {
    let daemon = LocalDaemon::start();
    let mut agent = daemon.agent();
    agent.read("system.info", json!({}));
    let txn = agent.plan([write_file(&daemon.path("file"), "the body")]);
    daemon.approve(&txn);
    agent.execute(&txn);
    let undo = agent.undo(&txn);
    daemon.sysknife(&["deny", &undo]).succeeded();
    agent
        .attempt("read", json!({"action": "shell.run"}))
        .unwrap_err();
    let lines = daemon.log().lines().map(String::from).collect();
    (daemon, lines)
}

fn shell(daemon: &LocalDaemon, script: &str, input: &str) -> String {
    Finished::of(
        Command::new("sh")
            .args(["-ec", script, "sh", input])
            .current_dir(daemon.path("")),
    )
    .succeeded()
    .trim()
    .into()
}

fn row(line: &str) -> &str {
    &line[r#"{"sig":"","row":"#.len() + 88..line.len() - 1]
}

pub fn signed(daemon: &LocalDaemon, key: &str, row: &str) -> String {
    let sign = format!(
        r#"printf 'sysknife-row-v1\n%s' "$1" >message; openssl pkeyutl -sign -rawin -inkey {key} -in message | base64 -w0"#
    );
    format!(r#"{{"sig":"{}","row":{row}}}"#, shell(daemon, &sign, row))
}

pub fn leaf_hash(daemon: &LocalDaemon, line: &str) -> String {
    shell(
        daemon,
        r#"printf '\000%s' "$1" | sha256sum | cut -c-64"#,
        line,
    )
}

/// Renumbers, chains and signs the rows from `first` on.
fn resign(daemon: &LocalDaemon, key: &str, lines: &mut [String], first: usize) {
    for seq in first..lines.len() {
        let mut row: Value = serde_json::from_str(row(&lines[seq])).unwrap();
        (row["seq"], row["prev"]) = (seq.into(), leaf_hash(daemon, &lines[seq - 1]).into());
        lines[seq] = signed(daemon, key, &row.to_string());
    }
}

fn verify(daemon: &LocalDaemon, lines: &[String]) -> (Option<i32>, Value) {
    fs::write(daemon.path("copy.jsonl"), lines.join("\n") + "\n").unwrap();
    let verified = daemon.sysknife(&[
        "audit",
        "verify",
        "--json",
        "--pubkey",
        "state/audit.pub",
        "copy.jsonl",
    ]);
    (verified.code, verified.json())
}

#[test]
fn openssl_and_sha256sum_agree_with_every_row() {
    let (daemon, lines) = history();
    let kinds: Vec<_> = events(&daemon.log())
        .iter()
        .map(|event| event["type"].as_str().unwrap().to_owned())
        .collect();
    assert_eq!(
        kinds.join(" "),
        "opened daemon_started read proposed approved started ended proposed denied refused"
    );

    let mut prev = "0".repeat(64);
    for (seq, line) in lines.iter().enumerate() {
        let fields: Value = serde_json::from_str(row(line)).unwrap();
        assert_eq!(
            (&fields["v"], &fields["seq"], &fields["prev"]),
            (&json!(1), &json!(seq), &json!(prev))
        );
        // Ed25519 is deterministic, so OpenSSL must arrive at the very same line.
        assert_eq!(&signed(&daemon, "state/audit.key", row(line)), line);
        prev = leaf_hash(&daemon, line);
    }
    let printed = daemon.sysknife(&["audit", "pubkey"]).succeeded();
    assert_eq!(
        printed.trim(),
        shell(&daemon, "openssl pkey -in state/audit.key -pubout", "")
    );
    assert_mentions(daemon.log(), &daemon.path("file"));
    assert_omits(daemon.log(), "the body");
    assert_eq!(
        verify(&daemon, &lines),
        (
            Some(0),
            json!({"status": "intact", "rows": 10, "chain": "intact"})
        )
    );
}

#[test]
fn an_edited_removed_reordered_or_resigned_row_is_named() {
    let (daemon, lines) = history();
    shell(
        &daemon,
        "openssl genpkey -algorithm ed25519 -out other.key",
        "",
    );
    let first_bad = |tamper: &dyn Fn(&mut Vec<String>)| {
        let mut copy = lines.clone();
        tamper(&mut copy);
        let (code, verdict) = verify(&daemon, &copy);
        assert_eq!((code, &verdict["status"]), (Some(1), &json!("broken")));
        verdict["first_bad_seq"].as_u64().unwrap()
    };

    assert_eq!(
        first_bad(&|lines| lines[3] = lines[3].replace("a test", "a jest")),
        3
    );
    assert_eq!(
        first_bad(&|lines| lines[9] = lines[9].replace("shell", "smell")),
        9
    );
    assert_eq!(first_bad(&|lines| drop(lines.remove(4))), 4);
    assert_eq!(first_bad(&|lines| drop(lines.remove(0))), 0);
    assert_eq!(first_bad(&|lines| lines.swap(2, 3)), 2);
    assert_eq!(
        first_bad(&|lines| resign(&daemon, "other.key", lines, 5)),
        5
    );
}

#[test]
fn even_the_real_key_cannot_sign_a_run_that_nobody_approved() {
    let (daemon, mut lines) = history();
    assert_mentions(lines.remove(4), r#""type":"approved""#);
    resign(&daemon, "state/audit.key", &mut lines, 4);

    let (code, verdict) = verify(&daemon, &lines);

    assert_eq!((code, &verdict["first_bad_seq"]), (Some(1), &json!(4)));
    assert_mentions(&verdict["cause"], "breaks a rule");
}

#[test]
fn what_cannot_be_verified_is_neither_intact_nor_broken() {
    let daemon = LocalDaemon::start();
    fs::create_dir(daemon.path("empty")).unwrap();

    for (key, log) in [
        ("state/audit.pub", "empty"),
        ("state/audit.pub", "missing"),
        ("daemon.toml", "state/audit"),
    ] {
        assert_eq!(
            daemon
                .sysknife(&["audit", "verify", "--pubkey", key, log])
                .code,
            Some(2),
            "{key} {log}"
        );
    }
    daemon
        .sysknife(&["audit", "verify", "--pubkey", "state/audit.pub"])
        .succeeded();
}
