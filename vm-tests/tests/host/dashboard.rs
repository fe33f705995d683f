//! What different people see of one daemon, in Chromium.

use crate::prelude::*;

/// The text of `view` in a new dashboard of `user`, once it has `awaited`.
fn seen_by(host: &TestHost, user: &str, view: &str, awaited: &str) -> String {
    let mut dashboard = host.terminal(user, "sysknife dashboard --listen 0");
    dashboard.wait_for("http://");
    let address = format!("http://{}", dashboard.wait_for("\n").trim());
    let look = concat!(env!("CARGO_MANIFEST_DIR"), "/../dashboard/tests/look.js");
    Finished::of(
        host.in_its_network("node")
            .args([look, &format!("{address}#{view}"), awaited]),
    )
    .succeeded()
}

#[test]
#[ignore = "needs Chromium beside a host; scripts/test --full runs it"]
fn a_user_sees_their_own_rows_and_an_auditor_everyones() {
    let host = TestHost::boot();
    host.sh("useradd --create-home --groups sysknife,sysknife-auditors dana");
    host.job([write_file("/srv/of-alice", "one\n")]);
    host.run_as(
        "carol",
        "sysknife plan file.write path=/srv/of-carol content=two; sysknife read file.list path=/var/tmp",
    )
    .succeeded();

    let changes = seen_by(&host, "alice", "changes", "/srv/of-alice");
    assert_mentions(&changes, "sysknife undo");
    assert_omits(changes, "carol");
    assert_omits(seen_by(&host, "alice", "events", "succeeded"), "carol");

    let events = seen_by(&host, "dana", "events", "succeeded");
    assert_mentions(&events, "alice");
    assert_mentions(&events, "path=/var/tmp");
    // The log has no file's content. Previews do, and are for requesters and approvers.
    assert_omits(seen_by(&host, "dana", "changes", "No changes yet"), "alice");
}
