//! Finding out what was done, with the command and with the tool.

use crate::prelude::*;

fn propose(daemon: &LocalDaemon, reason: &str, step: Value) -> String {
    let plan = json!({"reason": reason, "steps": [step]});
    let proposal = daemon.agent().call("plan", plan);
    proposal["txn"].as_str().unwrap().into()
}

fn run(daemon: &LocalDaemon, txn: &str) {
    daemon.approve(txn);
    assert_state(&daemon.agent().execute(txn), "succeeded");
}

/// What the tool finds, latest first. The command must find the same.
#[track_caller]
fn found(daemon: &LocalDaemon, name: &str, value: &str) -> Vec<String> {
    let answer = daemon.agent().call("history", json!({name: value}));
    let flag = format!("--{name}={value}");
    assert_eq!(
        daemon.sysknife(&["history", &flag, "--json"]).json(),
        answer
    );
    let transactions = answer["transactions"].as_array().unwrap().iter();
    transactions
        .map(|one| one["txn"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn history_gives_reasons_and_undos_and_filters_also_once_the_copies_are_gone() {
    let mut daemon = LocalDaemon::start();
    let site = daemon.path("site");
    let page = propose(
        &daemon,
        "Publish\nthe page",
        write_file(&format!("{site}/index"), "x"),
    );
    run(&daemon, &page);
    let undo = daemon.agent().undo(&page);
    run(&daemon, &undo);
    let denied = propose(&daemon, "Another", write_file(&daemon.path("site2"), "x"));
    daemon.sysknife(&["deny", &denied]).succeeded();

    let text = daemon.sysknife(&["history"]).succeeded();
    assert_mentions(text, &format!("   │ Publish the page\n   undone by {undo}"));
    assert_eq!(found(&daemon, "state", "undone"), [&*page]);
    assert_eq!(found(&daemon, "state", "Denied, rolled-back"), [&*denied]);
    assert_eq!(found(&daemon, "path", &format!("{site}/")), [&*undo, &page]);
    assert!(found(&daemon, "user", "nobody").is_empty());
    let requester = daemon.agent().show(&page)["requester"].take();
    assert_eq!(found(&daemon, "user", requester.as_str().unwrap()).len(), 3);

    daemon.configure("undo.keep_days = 0");
    eventually("the copies are gone", || {
        daemon.agent().show(&page)["preview"] == "The preview is no longer kept."
    });
    assert_eq!(found(&daemon, "path", &site), [&*undo, &page]);
}

#[test]
fn reads_are_listed_apart_and_push_no_change_off_the_list() {
    let daemon = LocalDaemon::start();
    let change = propose(&daemon, "The change", write_file(&daemon.path("file"), "x"));
    for _ in 0..3 {
        propose(&daemon, "A look", step("system.info", json!({})));
    }

    let text = daemon.sysknife(&["history", "--limit", "2"]).succeeded();

    let (changes, reads) = text.split_once("Reads, which changed nothing").unwrap();
    assert_mentions(changes, &change);
    assert_omits(changes, "system.info");
    assert_eq!(reads.matches("system.info").count(), 2);
    assert_eq!(found(&daemon, "only", "changes"), [change]);
    let reads = found(&daemon, "only", "reads");
    assert_eq!(reads.len(), 3);
    assert_eq!(daemon.agent().show(&reads[0])["only_reads"], true);
}

#[test]
fn a_filter_that_could_never_match_is_refused() {
    let daemon = LocalDaemon::start();
    for (name, value, cause) in [
        ("state", "done", "done is not a state"),
        ("path", "nginx.conf", "not an absolute path"),
        ("only", "writes", "`changes` or `reads`"),
    ] {
        let answer = daemon.agent().attempt("history", json!({name: value}));
        assert_mentions(answer.unwrap_err(), cause);
    }
}

#[test]
fn the_guards_log_points_to_the_history() {
    let daemon = LocalDaemon::start();
    assert_mentions(daemon.sysknife(&["log"]).stderr, "`sysknife history`");
}
