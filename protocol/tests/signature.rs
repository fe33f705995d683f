//! What an SSH signature covers, with the real `ssh-keygen`.

use std::fs;
use std::process::Command;

use jiff::Timestamp;
use sysknife_protocol::signature::{NAMESPACE, Statement, account};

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
