//! What a release has stored keeps working.

use crate::prelude::*;

const UNDONE: &str = "54dgg9";
const ITS_UNDO: &str = "srxzvq";
const UNDOABLE: &str = "04fkx7";
const WAITING: &str = "r6c66q";

#[test]
fn a_state_folder_of_format_1_is_listed_approved_executed_and_undone() {
    let host = TestHost::boot();
    host.sh("bash -e /mnt/source/vm-tests/fixtures/format-1/restore.sh");
    let mut agent = host.agent();

    assert_eq!(
        agent.call("history", json!({}))["transactions"]
            .as_array()
            .unwrap()
            .len(),
        4
    );
    assert_eq!(agent.show(UNDONE)["undone_by"], ITS_UNDO);

    assert_mentions(host.approve(WAITING), "+workers = 8");
    assert_state(&agent.execute(WAITING), "succeeded");
    assert!(
        host.holds("grep -x 'workers = 8' /srv/shop/conf && systemctl is-active blog && id erin")
    );

    host.undo(&json!({"txn": UNDOABLE}));
    assert_eq!(
        host.sh("cat /srv/shop/sign /srv/shop/old/release"),
        "closed\n41"
    );
    assert!(!host.holds("id dave || systemctl is-active shop"));
    host.assert_log_verifies();
}
