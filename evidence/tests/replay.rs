//! The auditor's verdict on logs that the real key has signed.

use std::fs;
use std::process::Command;

use jiff::Timestamp;
use serde_json::{Value, json};
use sysknife_audit::{Checkpoint, Durability, SecretKey, Writer, each_line};
use sysknife_evidence::{Expected, Replay};
use sysknife_protocol::signature::{NAMESPACE, Statement};
use tempfile::TempDir;

const NOW: &str = "2026-01-01T00:00:00Z";

struct Host {
    key: SecretKey,
    approvers: Option<String>,
}

impl Host {
    fn new() -> Self {
        Self {
            key: SecretKey::generate().unwrap(),
            approvers: None,
        }
    }

    fn write(&self, events: &[Value]) -> (TempDir, Checkpoint) {
        let folder = TempDir::new().unwrap();
        let mut writer =
            Writer::open::<Value>(folder.path(), self.key.clone(), |_| Ok(())).unwrap();
        for event in events.iter() {
            _ = writer
                .append(NOW.parse().unwrap(), event, Durability::Written)
                .unwrap()
        }
        (
            folder,
            Checkpoint::open(&writer.checkpoint().unwrap().unwrap(), &self.key.public()).unwrap(),
        )
    }

    /// Of `events` from the row `first` on, against a checkpoint of the `earlier` ones.
    fn verdict(&self, events: &[Value], first: usize, earlier: Option<&[Value]>) -> Value {
        let checkpoints = earlier
            .map(|events| self.write(events).1)
            .into_iter()
            .collect();
        let key = self.key.public();
        let approvers = self.approvers.clone();
        let mut replay = Replay::new(Expected {
            key,
            checkpoints,
            approvers,
            is_partial: first > 0,
        });
        let mut rows = 0..;
        let log = self.write(events).0;
        each_line(log.path(), |line| {
            Ok(rows.next() < Some(first) || replay.push(line, &mut |_| ()))
        })
        .unwrap();
        let verdict = replay.finish();
        let mut shown = json!(verdict);
        shown["is_fork"] = verdict.is_fork.into();
        shown
    }
}

fn person(name: &str) -> Value {
    json!({"uid": 1, "name": name})
}

fn opened(live: &[&str]) -> Value {
    let live = live.iter().map(|txn| {
        json!({"txn": txn, "requester": person("ann"), "digest": "d", "proposed_at": NOW, "phase": "proposed",
            "two_approvers": false})
    });
    json!({"type": "opened", "host": "", "live": live.collect::<Vec<_>>()})
}

fn proposed(txn: &str) -> Value {
    json!({"type": "proposed", "txn": txn, "by": person("ann"), "reason": "", "steps": [], "summary": [], "paths": [],
        "risk": "low", "digest": "d"})
}

fn ended(txn: &str, state: &str) -> Value {
    json!({"type": "ended", "txn": txn, "state": state, "message": ""})
}

#[test]
fn a_checkpoint_tells_a_cut_from_a_rewrite_and_from_what_cannot_be_checked() {
    let host = Host::new();
    let events = [opened(&[]), proposed("a"), proposed("b")];
    for (log, first, expected) in [
        (&events[..], 0, json!(["intact", null, false])),
        (&events[..2], 0, json!(["broken", 2, false])),
        (
            &[opened(&[]), proposed("a"), proposed("c")],
            0,
            json!(["broken", null, true]),
        ),
        (&events[..], 1, json!(["unverifiable", null, false])),
    ] {
        let verdict = host.verdict(log, first, Some(&events));
        assert_eq!(
            json!([
                verdict["status"],
                verdict["first_bad_seq"],
                verdict["is_fork"]
            ]),
            expected
        );
    }
}

#[test]
fn the_rules_hold_for_every_transaction_whose_beginning_is_known() {
    let host = Host::new();
    let start = opened(&[]);
    let unapproved = || ended("a", "succeeded");
    for (events, first, first_bad, unreplayed) in [
        (vec![opened(&["a"])], 0, Some(0), None),
        (vec![start.clone(), unapproved()], 0, Some(1), None),
        (vec![start.clone(), opened(&["a"])], 0, Some(1), None),
        (
            vec![start.clone(), proposed("a"), opened(&["a"])],
            0,
            None,
            None,
        ),
        (vec![start.clone(), unapproved()], 1, None, Some(1)),
        (
            vec![start.clone(), proposed("a"), unapproved()],
            1,
            Some(2),
            None,
        ),
        (
            vec![
                start.clone(),
                proposed("b"),
                opened(&["a", "b"]),
                ended("c", "cancelled"),
            ],
            1,
            Some(3),
            None,
        ),
    ] {
        let verdict = host.verdict(&events, first, None);
        let found = (
            verdict["first_bad_seq"].as_u64(),
            verdict["unreplayed"].as_u64(),
        );
        assert_eq!(found, (first_bad, unreplayed), "{events:?}");
    }
}

#[test]
fn a_signed_approval_is_its_signers_and_is_good_once() {
    let mut host = Host::new();
    let folder = TempDir::new().unwrap();
    let log = host.key.public().log_id();
    let txn = "a".parse().unwrap();
    let expires = NOW.parse::<Timestamp>().unwrap();
    let statement = Statement {
        verb: "approve",
        log: &log,
        txn: &txn,
        digest: "d",
        shown: "s",
        expires,
    };
    fs::write(folder.path().join("message"), statement.to_string()).unwrap();
    for words in [
        ["-t", "ed25519", "-N", "", "-f", "key", "-q"],
        ["-Y", "sign", "-n", NAMESPACE, "-f", "key", "message"],
    ] {
        assert!(
            Command::new("ssh-keygen")
                .args(words)
                .current_dir(&folder)
                .output()
                .unwrap()
                .status
                .success()
        );
    }
    let [key, signature] = ["key.pub", "message.sig"]
        .map(|name| fs::read_to_string(folder.path().join(name)).unwrap());
    let story = |kind: &str, name: &str| {
        let mut proposal = proposed("a");
        proposal["two_approvers"] = (kind == "endorsed").into();
        let issued = json!({"wall": NOW, "boot_id": "", "boot_ms": 0});
        let approval = json!({"type": kind, "txn": "a", "by": person(name), "method": "ssh-key", "digest": "d",
            "login_uid": 1, "receipt": {"id": "", "requester": 1, "digest": "d", "issued": issued, "seconds": 1},
            "signed": {"expires": NOW, "shown": "s", "signature": signature}});
        vec![proposal, approval, ended("a", "cancelled")]
    };
    assert_eq!(
        host.verdict(&story("approved", "bob"), 0, None)["unchecked_signatures"],
        1
    );

    host.approvers = Some(format!("bob {key}"));
    for kind in ["approved", "endorsed"] {
        let first_bad = |events: &[Value]| host.verdict(events, 0, None)["first_bad_seq"].as_u64();
        assert_eq!(first_bad(&story(kind, "carol")), Some(1));
        assert_eq!(
            first_bad(&[story(kind, "bob"), story(kind, "bob")].concat()),
            Some(4)
        );
    }
}
