//! The rows that `doctor` writes.

use super::super::JOURNAL;
use super::*;

#[test]
fn doctor_writes_a_row_to_both_logs_and_every_reader_takes_it() {
    let daemon = LocalDaemon::start();
    let desk = Desk::with_daemon(&daemon);

    assert_mentions(desk.finding("log"), "the last written just now");

    assert_eq!(desk.journal(), [json!({"type": "journal_checked"})]);
    let last_event = events(&daemon.log()).pop().unwrap();
    assert_eq!(last_event["type"], "log_checked");
    assert_eq!(last_event["by"]["uid"], nix::unistd::getuid().as_raw());
    assert_mentions(
        desk.sysknife(&["log"]).succeeded(),
        "checked    that a row can be written, by doctor",
    );
    for (state, kind) in [
        (desk.path(STATE), "journal_checked"),
        (daemon.path("state"), "log_checked"),
    ] {
        let key = format!("{state}/audit.pub");
        let log = format!("{state}/audit");
        desk.sysknife(&["audit", "verify", "--pubkey", &key, &log])
            .succeeded();
        desk.sysknife(&["audit", "report", "--pubkey", &key, &log])
            .succeeded();
        for format in ["jsonl", "csv", "cef"] {
            assert_mentions(
                desk.sysknife(&["audit", "export", "--format", format, &log])
                    .succeeded(),
                kind,
            );
        }
    }
    let dashboard = Dashboard::start(&desk);
    let listed = || {
        dashboard
            .get("/api/events")
            .to_string()
            .matches("doctor checked that a row")
            .count()
    };
    eventually("the dashboard lists both", || listed() == 2);
}

#[test]
fn doctor_fails_for_each_damage_that_would_deny_a_call() {
    let key = format!("{STATE}/audit.key");
    let trail = format!("{STATE}/trail/trail.json");
    for (file, cause) in [
        (&*key, "audit.key is"),
        (JOURNAL, "cannot be continued"),
        (&*trail, "chain --clear"),
    ] {
        let desk = Desk::new();
        assert_eq!(desk.finding("guard")["status"], "ok");

        desk.write(file, "damaged\n");

        assert_eq!(
            desk.hook(&desk.shell("codex", "git status --short")).code,
            Some(2)
        );
        let finding = desk.finding("guard");
        assert_eq!(finding["status"], "fail");
        assert_mentions(finding, cause);
    }
}

#[test]
fn doctor_fails_when_the_daemon_can_write_no_row_though_none_has_failed_yet() {
    let daemon = LocalDaemon::start();
    let desk = Desk::with_daemon(&daemon);
    let no_larger_files = format!("--fsize={}", daemon.log().len());

    Finished::of(Command::new("prlimit").args([
        &no_larger_files,
        "--pid",
        &daemon.pid().to_string(),
    ]))
    .succeeded();

    let finding = desk.finding("log");
    assert_eq!(finding["status"], "fail");
    assert_mentions(finding, "File too large");
}

#[test]
fn doctors_row_does_not_make_pending_take_a_missing_daemon_lightly() {
    let desk = Desk::new();
    desk.finding("guard");
    assert_mentions(desk.sysknife(&["pending"]).failed(), "not listening");

    desk.attempt("git status");
    desk.sysknife(&["pending"]).succeeded();
}
