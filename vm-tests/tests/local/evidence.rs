//! What an auditor is handed: exports and reports.

use std::process::Command;

use crate::prelude::*;

const ROTATED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../audit/tests/logs/rotated");
const REASON: &str = r#"=SUM(1,"2") a|b\c suser=root <script>alert(1)</script>"#;

fn denied_plan() -> LocalDaemon {
    let daemon = LocalDaemon::start();
    let path = format!("path={}", daemon.path("file"));
    let plan = daemon
        .sysknife(&[
            "--json",
            "plan",
            "file.write",
            &path,
            "content=the body",
            "--reason",
            REASON,
        ])
        .json();
    daemon
        .sysknife(&["deny", plan["txn"].as_str().unwrap()])
        .succeeded();
    daemon
}

#[test]
fn a_reason_is_one_cell_and_no_formula() {
    let daemon = denied_plan();
    fs::write(
        daemon.path("rows.csv"),
        daemon
            .sysknife(&["audit", "export", "--format", "csv"])
            .succeeded(),
    )
    .unwrap();

    let read = "import csv, json, sys; print(json.dumps(list(csv.DictReader(open(sys.argv[1], newline='')))))";
    let rows =
        Finished::of(Command::new("python3").args(["-c", read, &daemon.path("rows.csv")])).json();

    let rows = rows.as_array().unwrap();
    assert_eq!(rows.len(), daemon.log().lines().count());
    let proposed = rows.iter().find(|row| row["type"] == "proposed").unwrap();
    assert_eq!(
        [&proposed["reason"], &proposed["actions"]],
        [&format!("'{REASON}"), "file.write"]
    );
}

#[test]
fn a_reason_adds_no_field_to_cef() {
    let daemon = denied_plan();

    let cef = daemon
        .sysknife(&["audit", "export", "--format", "cef"])
        .succeeded();

    assert_eq!(
        cef.lines()
            .filter(|line| line.starts_with("CEF:0|sysknife|"))
            .count(),
        daemon.log().lines().count()
    );
    let proposed = cef
        .lines()
        .find(|line| line.contains("|proposed|"))
        .unwrap();
    assert_mentions(proposed, r#" reason=\=SUM(1,"2") a|b\\c suser\=root "#);
    assert_eq!(proposed.matches(" suser=").count(), 1);
}

#[test]
fn a_report_shows_a_reason_as_text_and_no_body() {
    let page = denied_plan().sysknife(&["audit", "report"]).succeeded();

    assert_mentions(&page, "&lt;script&gt;alert(1)&lt;/script&gt;");
    assert!(
        !["<script", "the body", "src=", "<link"]
            .iter()
            .any(|markup| page.contains(markup)),
        "{page}"
    );
}

#[test]
fn every_period_of_a_rotated_log_verifies_as_a_part() {
    let daemon = LocalDaemon::start();
    let join = format!(
        "cat {ROTATED}/archive/* {ROTATED}/audit/* | tee {}",
        daemon.path("whole")
    );
    let whole = Finished::of(Command::new("sh").args(["-c", &join])).succeeded();
    let time = |line| {
        serde_json::from_str::<Value>(line).unwrap()["row"]["time"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let times: Vec<_> = whole.lines().map(time).collect();
    let key = format!("{ROTATED}/audit.pub");

    for (first, since) in times
        .iter()
        .enumerate()
        .filter(|(at, time)| *at == 0 || times[at - 1] != **time)
    {
        let part = daemon
            .sysknife(&["audit", "export", "--since", since, "whole"])
            .succeeded();
        fs::write(daemon.path("part"), part).unwrap();
        let verdict = daemon
            .sysknife(&[
                "--json",
                "audit",
                "verify",
                "--pubkey",
                &key,
                "--partial",
                "part",
            ])
            .json();
        assert_eq!(
            [&verdict["status"], &verdict["rows"]],
            [&json!("intact"), &json!(times.len() - first)],
            "{since}"
        );
    }
    let before = daemon
        .sysknife(&["audit", "export", "--until", &times[3], "whole"])
        .succeeded();
    assert!(before.lines().eq(whole.lines().take(3)));
}

#[test]
fn a_rotation_that_was_cut_short_before_its_first_row_is_forgotten() {
    let mut daemon = LocalDaemon::start();
    let next = daemon.path("state/audit.next");
    Finished::of(Command::new("openssl").args(["genpkey", "-algorithm", "ed25519", "-out", &next]))
        .succeeded();

    daemon.crash_and_restart();

    assert_mentions(
        daemon
            .sysknife(&["audit", "verify", "--pubkey", "state/audit.pub"])
            .succeeded(),
        "intact",
    );
    assert!(!fs::exists(next).unwrap());
}
