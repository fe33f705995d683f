//! The journal's limits of size and age.

use std::process::Command;
use std::time::Duration;

use super::proxy::Calls;
use super::{Desk, JOURNAL};
use crate::prelude::*;

const POLICY: &str = ".config/sysknife/policy.toml";
const SMALL: &str = "journal = { max_megabytes = 0.05 }";
const VERIFIER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../audit/verify.py");

impl Desk {
    /// Each row takes about 2 kB.
    fn make_calls(&self, count: usize) {
        let files: Vec<_> = (0..30).map(|n| format!("src/chapter-{n}.txt")).collect();
        let payload = self.shell("codex", &format!("cat {}", files.join(" ")));
        for _ in 0..count {
            self.hook(&payload).succeeded();
        }
    }

    fn journal_bytes(&self) -> u64 {
        let segments = fs::read_dir(self.path(".local/state/sysknife/audit")).unwrap();
        let sizes = segments.map(|entry| entry.unwrap().metadata().unwrap().len());
        sizes.sum()
    }

    fn has_first_row(&self) -> bool {
        fs::exists(self.path(JOURNAL)).unwrap()
    }

    #[track_caller]
    fn assert_both_verifiers_agree(&self) {
        let key = self.path(".local/state/sysknife/audit.pub");
        let log = self.path(".local/state/sysknife/audit");
        let own = self.sysknife(&["audit", "verify", "--pubkey", &key, &log]);
        assert_mentions(own.succeeded(), "intact");
        let mut second = Command::new("python3");
        second.args([VERIFIER, "--pubkey", &key, &log]);
        assert_mentions(Finished::of(&mut second).succeeded(), "intact");
    }
}

#[test]
fn a_journal_stays_within_its_size_and_what_remains_verifies() {
    let desk = Desk::new();
    desk.write(POLICY, SMALL);
    desk.make_calls(60);

    assert!(!desk.has_first_row());
    assert!((30_000..55_000).contains(&desk.journal_bytes()));
    desk.assert_both_verifiers_agree();
    assert_mentions(desk.sysknife(&["log"]).succeeded(), "pruned");
}

#[test]
fn a_journal_that_grew_without_a_limit_is_cut_once_it_has_one() {
    let desk = Desk::new();
    desk.make_calls(40);
    assert!(desk.journal_bytes() > 55_000);

    desk.write(POLICY, SMALL);
    desk.make_calls(1);
    assert!(desk.journal_bytes() < 10_000);
    desk.assert_both_verifiers_agree();
}

#[test]
fn rows_go_once_they_are_too_old() {
    let desk = Desk::new();
    desk.write(POLICY, "journal = { max_days = 1 }");
    desk.make_calls(3);
    assert!(desk.has_first_row());

    // A tenth of a second.
    desk.write(POLICY, "journal = { max_days = 0.0000012 }");
    std::thread::sleep(Duration::from_millis(150));
    desk.make_calls(1);
    assert!(!desk.has_first_row());
    desk.assert_both_verifiers_agree();
}

#[test]
fn a_running_proxy_follows_the_segments_that_hooks_start() {
    let desk = Desk::new();
    desk.write(POLICY, SMALL);
    let mut agent = desk.proxy(&[]);
    for _ in 0..40 {
        agent.tool("read_file", json!({"path": "notes.txt"}));
        desk.make_calls(1);
    }
    drop(agent);

    assert!(!desk.has_first_row());
    desk.assert_both_verifiers_agree();
}

#[test]
fn an_untrusted_project_cannot_shorten_the_journal() {
    let desk = Desk::new();
    desk.write("app/sysknife.toml", "journal = { max_days = 0.0000001 }");
    desk.make_calls(3);

    assert_eq!(desk.journal().len(), 3);
    let checked = desk.sysknife(&["check", "--cwd", &desk.path("app"), "ls"]);
    assert_mentions(checked.stderr, "journal.max_days = 0.0000001 is ignored");
}

#[test]
fn a_limit_that_would_keep_nothing_is_an_error() {
    let desk = Desk::new();
    for limit in ["max_days = 0", "max_megabytes = 0", "max_days = nan"] {
        desk.write(POLICY, &format!("[journal]\n{limit}"));
        let checked = desk.sysknife(&["check", "ls"]);
        assert_mentions(checked.stderr, "leave it out for no limit");
    }
}

#[test]
fn doctor_mentions_a_large_journal() {
    let desk = Desk::new();
    desk.make_calls(1);
    assert_omits(desk.sysknife(&["doctor"]).stdout, "max_megabytes");

    // It sorts before the real segment, and takes no room on the disk.
    let older = fs::File::create(desk.path(".local/state/sysknife/audit/0.jsonl")).unwrap();
    older.set_len(200_000_000).unwrap();
    assert_mentions(desk.sysknife(&["doctor"]).stdout, "max_megabytes");
}
