//! What the daemon itself demands of an approval, from a client that has none of the command's manners.

use std::io::{BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::process::Command;

use crate::prelude::*;

/// Accounts that every system has.
const SIGNERS: [&str; 2] = ["daemon", "nobody"];

struct Wire<'d> {
    daemon: &'d LocalDaemon,
    stream: UnixStream,
}

fn daemon_with_signers() -> LocalDaemon {
    let daemon = LocalDaemon::start();
    let enrolled = SIGNERS.map(|name| {
        let mut generate = Command::new("ssh-keygen");
        Finished::of(generate.args(["-q", "-t", "ed25519", "-N", "", "-f", &daemon.path(name)]))
            .succeeded();
        format!(
            "{name} {}",
            fs::read_to_string(daemon.path(&format!("{name}.pub"))).unwrap()
        )
    });
    fs::write(daemon.path("approvers"), enrolled.concat()).unwrap();
    for (name, mode) in [("approvers", 0o644), ("", 0o700)] {
        fs::set_permissions(daemon.path(name), PermissionsExt::from_mode(mode)).unwrap();
    }
    daemon
}

impl<'d> Wire<'d> {
    fn to(daemon: &'d LocalDaemon) -> Self {
        Self {
            daemon,
            stream: UnixStream::connect(daemon.path("socket")).unwrap(),
        }
    }

    fn call(&self, verb: &str, request: &Value) -> Result<Value, Value> {
        let mut stream = &self.stream;
        let body = json!({verb: request}).to_string();
        let mut length = [0; 4];
        stream
            .write_all(&[&(body.len() as u32).to_be_bytes(), body.as_bytes()].concat())
            .unwrap();
        stream.read_exact(&mut length).unwrap();
        serde_json::from_reader(BufReader::new(
            stream.take(u32::from_be_bytes(length).into()),
        ))
        .unwrap()
    }

    #[track_caller]
    fn refusal(&self, verb: &str, request: &Value) -> String {
        self.call(verb, request).unwrap_err().to_string()
    }

    fn hold(&self, call: &str) -> Value {
        self.call("hold", &json!({"reason": "", "call": call}))
            .unwrap()
    }

    /// Opens a review, and returns its approval, with a signature that lasts for `seconds`.
    fn review(&self, txn: &Value, signer: &str, seconds: i32) -> Value {
        let review = self
            .call("review", &json!({"txn": txn, "purpose": "sign"}))
            .unwrap();
        let sign = r#"shown=$(printf %s "$1" | sha256sum | cut -c-64); expires=$(($(date +%s) + $2))
            echo $shown; date -ud @$expires +%FT%TZ
            printf 'sysknife-approve-v1\nlog %s\ntxn %s\ndigest %s\nshown %s\nexpires %s\n' "$3" "$4" "$5" $shown $expires |
                ssh-keygen -Y sign -n sysknife-approval -f "$0""#;
        let page = json!([
            review["challenge"]["nonce"],
            review["preview"],
            review["header"],
            review["steps"]
        ])
        .to_string();
        let mut shell = Command::new("sh");
        shell.args([
            "-ec",
            sign,
            &self.daemon.path(signer),
            &page,
            &seconds.to_string(),
        ]);
        shell.args(
            [&review["challenge"]["log"], txn, &review["digest"]]
                .map(|field| field.as_str().unwrap()),
        );
        let output = Finished::of(&mut shell).succeeded();
        let [shown, expires, signature] = output.splitn(3, '\n').collect::<Vec<_>>()[..] else {
            panic!("{output}")
        };
        let signed = json!({"shown": shown, "expires": expires, "signature": signature});
        json!({"txn": txn, "digest": review["digest"], "word": review["word"], "signed": signed})
    }
}

#[test]
fn an_approval_must_answer_the_open_review_in_every_part_and_has_one_attempt() {
    let daemon = daemon_with_signers();
    let wire = Wire::to(&daemon);
    let [txn, other] = ["one", "two"].map(|call| wire.hold(call)["txn"].take());
    let review = |seconds| wire.review(&txn, SIGNERS[0], seconds);

    let earlier = review(60)["signed"].take();
    for (part, wrong, cause) in [
        ("/txn", other, "has not been shown"),
        ("/digest", json!("other"), "not the word"),
        ("/word", json!("yes"), "not the word"),
        ("/signed", Value::Null, "needs a signature"),
        ("/signed", earlier, "not for this review"),
        ("/signed/shown", json!("other"), "not for this review"),
        (
            "/signed/signature",
            json!("x".repeat(16384)),
            "the signature is wrong",
        ),
        (
            "/signed/signature",
            json!("x".repeat(16385)),
            "not for this review",
        ),
    ] {
        let right = review(60);
        let mut approval = right.clone();
        *approval.pointer_mut(part).unwrap() = wrong;
        assert_mentions(wire.refusal("approve", &approval), cause);
        assert_mentions(wire.refusal("approve", &right), "has not been shown");
    }
    for seconds in [-1, 3600] {
        assert_mentions(
            wire.refusal("approve", &review(seconds)),
            "the signature has expired",
        );
    }
    review(60);
    assert_mentions(
        wire.refusal("unseal", &json!({"txn": txn})),
        "has not been shown",
    );

    assert_state(&wire.call("approve", &review(60)).unwrap(), "approved");
    assert_mentions(
        wire.refusal("review", &json!({"txn": txn, "purpose": "sign"})),
        "nothing to approve",
    );
}

#[test]
fn the_daemon_asks_for_a_terminal_whatever_the_client_does() {
    let daemon = LocalDaemon::start();
    let txn = Wire::to(&daemon).hold("call")["txn"]
        .as_str()
        .unwrap()
        .to_owned();
    let mut script = Command::new("setsid");
    script.args([
        "--wait",
        "python3",
        "-B",
        concat!(env!("CARGO_MANIFEST_DIR"), "/guest/self_approve.py"),
        &txn,
    ]);
    script
        .env("SYSKNIFE_SOCKET", daemon.path("socket"))
        .env("PATH", "/usr/bin:/bin");

    assert_mentions(Finished::of(&mut script).succeeded(), "at a terminal");

    assert_omits(daemon.log(), r#""approved""#);
    assert_mentions(daemon.approve(&txn), "any process of that user");
}

#[test]
fn a_hold_is_released_once_after_two_different_signers_and_for_its_own_call_only() {
    let mut daemon = daemon_with_signers();
    daemon.configure("policy.two_approvers_above = 'low'");
    let wire = Wire::to(&daemon);
    let txn = wire.hold("call")["txn"].take();
    let approve = |signer| wire.call("approve", &wire.review(&txn, signer, 60));

    assert_state(&approve(SIGNERS[0]).unwrap(), "proposed");
    assert_mentions(
        approve(SIGNERS[0]).unwrap_err(),
        "that of a different person",
    );
    assert_state(&wire.hold("call"), "proposed");
    assert_state(&approve(SIGNERS[1]).unwrap(), "approved");

    assert_mentions(
        daemon
            .agent()
            .attempt("execute", json!({"txn": txn}))
            .unwrap_err(),
        "the daemon does not run it",
    );
    assert_state(&wire.hold("another call"), "proposed");
    let released = wire.hold("call");
    assert_eq!(
        (&released["txn"], &released["state"]),
        (&txn, &json!("succeeded"))
    );
    assert_state(&wire.hold("call"), "proposed");
    let first = events(&daemon.log())
        .into_iter()
        .find(|event| event["type"] == "endorsed")
        .unwrap();
    assert_eq!(first["login_uid"], first["by"]["uid"]);
}

#[test]
fn a_held_call_is_no_longer_than_a_person_can_be_shown() {
    let daemon = LocalDaemon::start();
    let request = json!({"reason": "", "call": "x".repeat((1 << 20) + 1)});
    assert_mentions(
        Wire::to(&daemon).refusal("hold", &request),
        "limited to 1 MiB",
    );
    assert_state(&Wire::to(&daemon).hold(&"x".repeat(1 << 20)), "proposed");
}
