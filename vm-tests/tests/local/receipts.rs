//! What stands between an approval and its run.

use crate::prelude::*;

fn approved(daemon: &LocalDaemon, agent: &mut Agent, name: &str) -> String {
    let txn = agent.plan([write_file(&daemon.path(name), "planned")]);
    daemon.approve(&txn);
    txn
}

#[test]
fn only_the_requester_runs_an_approved_plan_and_only_on_the_host_that_was_shown() {
    let daemon = LocalDaemon::start();
    let mut agent = daemon.agent();
    let [stale, foreign, fresh] =
        ["stale", "foreign", "fresh"].map(|name| approved(&daemon, &mut agent, name));
    fs::write(daemon.path("stale"), "someone else's").unwrap();
    let stored = daemon.path(&format!("state/transactions/{foreign}/about.json"));
    let mut about: Value = serde_json::from_str(&fs::read_to_string(&stored).unwrap()).unwrap();
    about["requester_uid"] = 54321.into();
    fs::write(stored, about.to_string()).unwrap();

    let mut execute = |txn: &str| agent.attempt("execute", json!({"txn": txn}));
    assert_state(&execute(&stale).unwrap(), "stale");
    assert_mentions(execute(&foreign).unwrap_err(), "who requested");
    assert_state(&execute(&fresh).unwrap(), "succeeded");
    assert_mentions(
        agent
            .attempt("cancel", json!({"txn": foreign}))
            .unwrap_err(),
        "who requested",
    );
    assert_eq!(daemon.log().matches(r#""type":"started""#).count(), 1);
}

#[test]
fn an_old_proposal_and_an_old_approval_end_by_themselves() {
    let mut daemon = LocalDaemon::start();
    let unspent = approved(&daemon, &mut daemon.agent(), "file");
    age_last_row(&mut daemon, "/event/receipt/issued/wall");
    assert_state(&daemon.agent().poke(&unspent), "expired");

    let unanswered = daemon.agent().plan([write_file(&daemon.path("file"), "")]);
    age_last_row(&mut daemon, "/time");
    assert_state(&daemon.agent().poke(&unanswered), "expired");
}

/// Moves one of its times far into the past.
fn age_last_row(daemon: &mut LocalDaemon, time: &str) {
    let log = daemon.log();
    let (before, last) = log.trim_end().rsplit_once('\n').unwrap();
    let mut row = serde_json::from_str::<Value>(last).unwrap()["row"].take();
    *row.pointer_mut(time).unwrap() = "2020-01-01T00:00:00Z".into();
    let last = crate::audit::signed(daemon, "state/audit.key", &row.to_string());
    fs::write(
        daemon.path("state/audit/00000000000000000000.jsonl"),
        format!("{before}\n{last}\n"),
    )
    .unwrap();
    daemon.crash_and_restart();
}
