//! Rows that no writer makes, each wrong in one way only, so that each check of the verifier is the one to refuse it.

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use ed25519_dalek::pkcs8::EncodePublicKey;
use ed25519_dalek::{Signer, SigningKey};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use sysknife_audit::{PublicKey, Report, Verifier};

/// Keys are numbered, and the log starts with this one.
const FIRST: u8 = 1;

fn key(number: u8) -> SigningKey {
    SigningKey::from_bytes(&[number; 32])
}

fn first_key() -> PublicKey {
    PublicKey::from_pem(
        &key(FIRST)
            .verifying_key()
            .to_public_key_pem(Default::default())
            .unwrap(),
    )
    .unwrap()
}

fn signature(number: u8, message: &str) -> String {
    BASE64.encode(key(number).sign(message.as_bytes()).to_bytes())
}

#[derive(Clone, Default)]
struct Log(Vec<String>);

impl Log {
    fn of(rows: usize) -> Self {
        (0..rows).fold(Self::default(), |log, _| log.and(FIRST, json!({})))
    }

    fn prev(&self) -> String {
        self.0.last().map_or("0".repeat(64), |line| {
            hex::encode(Sha256::digest(format!("\0{line}")))
        })
    }

    /// The right next row, but for `changes`.
    fn and(&self, signer: u8, changes: Value) -> Self {
        let mut row = json!({"v": 1, "log": first_key().log_id(), "seq": self.0.len(), "prev": self.prev(),
            "time": "2026-01-01T00:00:00Z", "event": "fine"});
        row.as_object_mut()
            .unwrap()
            .extend(changes.as_object().unwrap().clone());
        let line = format!(
            r#"{{"sig":"{}","row":{row}}}"#,
            signature(signer, &format!("sysknife-row-v1\n{row}"))
        );
        Self([&self.0[..], &[line]].concat())
    }

    /// To key 2, at the next row, but for `changes`.
    fn handover(&self, signer: u8, changes: Value) -> Value {
        let [by, to] = [FIRST, 2].map(|seed| BASE64.encode(key(seed).verifying_key()));
        let mut handover = json!({"seq": self.0.len(), "prev": self.prev(), "by": by, "key": to});
        handover
            .as_object_mut()
            .unwrap()
            .extend(changes.as_object().unwrap().clone());
        let log = first_key().log_id();
        let prev = handover["prev"].as_str().unwrap();
        handover["sig"] = signature(
            signer,
            &format!(
                "sysknife-key-v1\n{log}\n{}\n{prev}\n{to}\n",
                handover["seq"]
            ),
        )
        .into();
        json!({"keys": [handover]})
    }

    fn from(&self, first: usize) -> Self {
        Self(self.0[first..].into())
    }

    fn verify(&self, is_partial: bool) -> Report {
        let mut verifier = Verifier::new(&first_key()).partial(is_partial);
        for line in &self.0 {
            verifier.push::<String>(line.as_bytes(), &mut |row| match &*row.event {
                "bad" => Err("breaks a rule".into()),
                _ => Ok(()),
            });
        }
        verifier.finish()
    }

    #[track_caller]
    fn assert_damage(&self, expected: &str) {
        let found = self.verify(false).damage.expect(expected).to_string();
        assert!(found.starts_with(expected), "{found}");
    }
}

#[test]
fn a_row_is_refused_for_each_thing_that_can_be_wrong_with_it() {
    for before in [0, 2] {
        let log = Log::of(before);
        for (signer, changes, cause) in [
            (2, json!({}), "was changed"),
            (2, json!({"event": "bad"}), "was changed"),
            (FIRST, json!({"event": "bad"}), "breaks a rule"),
            (FIRST, json!({"v": 2}), "has format 2"),
            (
                FIRST,
                json!({"log": "other"}),
                "belongs to the log of another key",
            ),
            (FIRST, json!({"seq": 7}), "is missing or out of order"),
            (FIRST, json!({"prev": "1".repeat(64)}), "does not follow"),
            (
                FIRST,
                json!({"tree": ["1".repeat(64)]}),
                "has a tree that differs",
            ),
        ] {
            log.and(signer, changes)
                .assert_damage(&format!("row {before} {cause}"));
        }
    }
    assert_eq!(
        Log::of(3).verify(false),
        Report {
            first_seq: 0,
            rows: 3,
            damage: None,
            checkpoints: vec![]
        }
    );
}

#[test]
fn damage_is_placed_at_the_first_forged_row_and_nothing_after_it_counts() {
    let mut log = Log::of(2).and(2, json!({})).and(2, json!({}));
    log.assert_damage("row 2 was changed");
    log.0.push("garbage".into());
    log.assert_damage("row 2 was changed");

    let mut log = Log::of(3);
    log.0.insert(1, json!({"keys": []}).to_string());
    for is_partial in [false, true] {
        assert_eq!(
            (
                log.verify(is_partial).rows,
                log.verify(is_partial).damage.unwrap().seq
            ),
            (1, 1)
        );
    }
}

#[test]
fn a_forged_row_stops_the_reading_within_one_batch() {
    let log = Log::of(1).and(2, json!({"event": "x".repeat(1 << 20)}));
    let mut verifier = Verifier::new(&first_key());
    let goes_on = log
        .0
        .iter()
        .map(|line| verifier.push::<String>(line.as_bytes(), &mut |_| Ok(())));
    assert_eq!(goes_on.collect::<Vec<_>>(), [true, false]);
}

#[test]
fn a_log_starts_late_only_as_a_part_or_after_a_signed_archive() {
    let one = Log::of(1);
    let tree = json!([Log::of(1).prev()]);
    Log::of(3)
        .from(1)
        .assert_damage("row 0 is missing or out of order");
    one.and(FIRST, json!({"tree": tree}))
        .from(1)
        .assert_damage("row 0 is missing, and no row says");
    one.and(2, json!({"tree": tree, "archived": 1}))
        .from(1)
        .assert_damage("row 0 was changed");

    let part = Report {
        first_seq: 1,
        rows: 1,
        damage: None,
        checkpoints: vec![],
    };
    assert_eq!(
        one.and(FIRST, json!({"tree": tree, "archived": 1}))
            .from(1)
            .verify(false),
        part
    );
    assert_eq!(Log::of(2).from(1).verify(true), part);
    assert!(
        Log::of(0)
            .and(FIRST, json!({"seq": u64::MAX}))
            .verify(true)
            .damage
            .is_some()
    );
}

#[test]
fn only_the_current_key_hands_over_at_its_own_row_and_after_rows_of_its_own() {
    let log = Log::of(2);
    let handover = log.handover(FIRST, json!({}));
    let rotated = log
        .and(2, handover.clone())
        .and(2, json!({}))
        .and(2, handover.clone());
    assert_eq!(
        (
            rotated.verify(false).damage,
            rotated.from(2).verify(true).damage
        ),
        (None, None)
    );
    rotated
        .and(FIRST, json!({}))
        .assert_damage("row 5 was changed");

    let mut part = rotated.from(3);
    part.0.insert(0, handover.to_string());
    assert_eq!(part.verify(true).damage, None);
    part.assert_damage("row 0 is not a signed line");

    for (signer, changes) in [
        (2, json!({})),
        (FIRST, json!({"by": "other"})),
        (FIRST, json!({"seq": 1})),
        (FIRST, json!({"prev": "other"})),
    ] {
        log.and(2, log.handover(signer, changes))
            .assert_damage("row 2 names a key");
    }
    let forged = log.and(2, json!({}));
    forged
        .and(2, forged.handover(FIRST, json!({})))
        .assert_damage("row 2 was changed");
}
