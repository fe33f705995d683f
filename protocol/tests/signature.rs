//! What an SSH signature covers, with the real `ssh-keygen`.

use std::fs;
use std::process::Command;

use jiff::Timestamp;
use serde_json::{Value, json};
use sysknife_protocol::signature::{NAMESPACE, Statement, account, shown};

#[test]
fn a_signature_names_its_signer_only_for_the_statement_that_was_signed() {
    let folder = tempfile::TempDir::new().unwrap();
    let keygen = |words: &[&str]| {
        assert!(
            Command::new("ssh-keygen")
                .args(words)
                .current_dir(&folder)
                .output()
                .unwrap()
                .status
                .success()
        );
    };
    let txn = "a".parse().unwrap();
    let other = "b".parse().unwrap();
    let expires = Timestamp::UNIX_EPOCH;
    let signed = Statement {
        verb: "approve",
        log: "log",
        txn: &txn,
        digest: "digest",
        shown: "shown",
        expires,
    };
    fs::write(folder.path().join("message"), signed.to_string()).unwrap();
    keygen(&["-t", "ed25519", "-N", "", "-f", "key"]);
    keygen(&["-Y", "sign", "-n", NAMESPACE, "-f", "key", "message"]);
    let [key, signature] = ["key.pub", "message.sig"]
        .map(|name| fs::read_to_string(folder.path().join(name)).unwrap());
    let signer = |statement: &Statement| {
        statement
            .signer(
                &signature,
                &format!("ann@laptop {key}"),
                Timestamp::now(),
                |_| {},
            )
            .unwrap()
    };

    assert_eq!(signer(&signed).as_deref().map(account), Some("ann"));
    for changed in [
        Statement {
            verb: "unseal",
            ..signed
        },
        Statement {
            log: "other",
            ..signed
        },
        Statement {
            txn: &other,
            ..signed
        },
        Statement {
            digest: "other",
            ..signed
        },
        Statement {
            shown: "other",
            ..signed
        },
        Statement {
            expires: Timestamp::MAX,
            ..signed
        },
    ] {
        assert_eq!(signer(&changed), None, "{changed}");
    }
}

#[test]
fn what_was_shown_depends_on_the_nonce_the_preview_and_each_part_of_the_last_screen() {
    let review = json!({
        "header": {
            "kind": "plan", "risk": "high", "requester": "ann", "requester_uid": 1000, "reason": "why",
            "steps": ["program.run"], "proposed_at": "2026-01-01T00:00:00Z",
        },
        "steps": [{"risk": "high", "tags": ["runs_code"], "outlook": "runs", "commands": [["rm"]]}],
        "method": "ssh-key", "preview": "bc", "secrets": [], "digest": "",
    });
    let hash =
        |nonce, review: &Value| shown(nonce, &serde_json::from_value(review.clone()).unwrap());
    assert_ne!(hash("x", &review), hash("a", &review));

    for (part, other) in [
        ("/preview", json!("x")),
        ("/header/reason", json!("x")),
        ("/header/requester", json!("x")),
        ("/header/risk", json!("low")),
        ("/header/steps/0", json!("x")),
        ("/steps", json!([])),
        ("/steps/0/risk", json!("low")),
        ("/steps/0/tags", json!([])),
        ("/steps/0/commands", json!([["ls"]])),
    ] {
        let mut changed = review.clone();
        *changed.pointer_mut(part).unwrap() = other;
        assert_ne!(hash("a", &changed), hash("a", &review), "{part}");
    }
}
