//! Stored rows, checkpoints and keys. The first byte says what the rest is.

use std::fs;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use ed25519_dalek::pkcs8::EncodePrivateKey;
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::{Signer, SigningKey};
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use sysknife_audit::{
    Checkpoint, Durability, PublicKey, Report, Row, SecretKey, Verifier, Writer, read_from, verify,
};
use sysknife_protocol::{Event, State, StateMachine};
use tempfile::TempDir;

use crate::frames::has_fraction;

macro_rules! stored {
    ($($file:literal),*) => { concat!($(include_str!(concat!("../../audit/tests/logs/rotated/", $file))),*) };
}

/// A daemon's log, with two changes of key.
const LOG: &str = stored!(
    "archive/00000000000000000000.jsonl",
    "archive/00000000000000000011.jsonl",
    "audit/00000000000000000016.jsonl",
    "audit/00000000000000000018.jsonl"
);
const NOTES: [&str; 2] = [stored!("early.checkpoint"), stored!("late.checkpoint")];
const MAX_ROWS: usize = 32;

static FIRST_KEY: LazyLock<PublicKey> =
    LazyLock::new(|| PublicKey::from_pem(stored!("audit.pub")).unwrap());
static CHECKPOINTS: LazyLock<[Checkpoint; 2]> =
    LazyLock::new(|| NOTES.map(|note| Checkpoint::open(note, &FIRST_KEY).unwrap()));
static OWN_KEY: LazyLock<(SigningKey, SecretKey)> = LazyLock::new(|| {
    let key = SigningKey::from_bytes(&[7; 32]);
    let pem = key.to_pkcs8_pem(LineEnding::LF).unwrap();
    (key, SecretKey::from_pem(&pem).unwrap())
});

pub fn seeds() -> Vec<Vec<u8>> {
    let lines: Vec<_> = LOG.lines().collect();
    let rows: Vec<Row<Value>> = lines
        .iter()
        .map(|line| Row::of(line.as_bytes()).unwrap())
        .collect();
    let unsigned = |row: &Row<Value>| {
        json!(row)
            .to_string()
            .replace(row.log, "LOG")
            .replace(row.prev, "PREV")
            + "\n"
    };
    let mut seeds = vec![
        "c\x01\x00\x01x".into(),
        format!("n{}", stored!("audit.pub")),
        "w\x05one\n\ntwo\n".into(),
    ];
    seeds.extend(NOTES.map(|note| format!("n{note}")));
    seeds.extend(
        lines
            .chunks(3)
            .map(|chunk| format!("l{}", chunk.join("\n"))),
    );
    seeds.extend(
        [0..2, 11..13]
            .map(|range| format!("s{}", String::from_iter(rows[range].iter().map(unsigned)))),
    );
    seeds.extend(rows.chunks(11).map(|chunk| {
        chunk
            .iter()
            .fold("e".into(), |all, row| format!("{all}{}\n", row.event))
    }));
    seeds
        .into_iter()
        .map(Vec::from)
        .chain(crate::listed(include_str!("../seeds/log.txt")))
        .collect()
}

pub fn check(data: &[u8]) {
    match data {
        [b'l', log @ ..] => only_genuine_rows_verify(log),
        [b'c', high, low, removed, inserted @ ..] => {
            let (before, rest) = LOG
                .as_bytes()
                .split_at(usize::from(u16::from_be_bytes([*high, *low])) % LOG.len());
            only_genuine_rows_verify(
                &[
                    before,
                    inserted,
                    &rest[rest.len().min(usize::from(*removed))..],
                ]
                .concat(),
            )
        }
        [b'n', note @ ..] => only_genuine_notes_open(&String::from_utf8_lossy(note)),
        [b's', rows @ ..] => signed_rows_verify_only_in_order(&String::from_utf8_lossy(rows)),
        [b'e', events @ ..] => events_keep_to_the_rules(events),
        [b'w', torn, texts @ ..] => what_is_written_survives_a_crash(texts, usize::from(*torn)),
        _ => {}
    }
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes
        .split(|byte| *byte == b'\n')
        .filter(|line| !line.is_empty())
        .take(MAX_ROWS)
}

fn verified(lines: &[&[u8]], key: &PublicKey, is_partial: bool) -> Report {
    let mut verifier = Verifier::new(key)
        .partial(is_partial)
        .with_checkpoints(CHECKPOINTS.to_vec());
    let _ = lines
        .iter()
        .all(|line| verifier.push::<IgnoredAny>(line, &mut |_| Ok(())));
    verifier.finish()
}

fn only_genuine_rows_verify(log: &[u8]) {
    let given: Vec<_> = lines(log).collect();
    let Report {
        first_seq,
        rows,
        damage,
        ..
    } = verified(&given, &FIRST_KEY, log.len().is_multiple_of(2));
    let given: Vec<_> = given
        .into_iter()
        .skip_while(|line| sysknife_audit::keys_in_preamble(line).is_some())
        .collect();
    let genuine = lines(LOG.as_bytes())
        .skip(first_seq as usize)
        .take(rows as usize);
    assert!(
        genuine.eq(given[..rows as usize].iter().copied()),
        "a changed row verifies"
    );
    assert!(
        damage.is_some() || rows as usize == given.len(),
        "a line was passed over"
    );
}

fn only_genuine_notes_open(text: &str) {
    if let Ok(checkpoint) = Checkpoint::open(text, &FIRST_KEY) {
        assert!(
            CHECKPOINTS.contains(&checkpoint),
            "a changed checkpoint opens"
        );
    }
    if let Ok(key) = PublicKey::from_pem(text) {
        assert_eq!(PublicKey::from_pem(&key.to_pem()).unwrap(), key);
    }
}

/// Whoever has the key can sign anything. `LOG` and `PREV` stand for the right values.
fn signed_rows_verify_only_in_order(rows: &str) {
    let key = OWN_KEY.1.public();
    let mut previous = [0; 32];
    let mut signed = Vec::new();
    for row in rows.lines().take(4) {
        let row = row
            .replace("LOG", &key.log_id())
            .replace("PREV", &hex::encode(previous));
        let signature = BASE64.encode(
            OWN_KEY
                .0
                .sign(format!("sysknife-row-v1\n{row}").as_bytes())
                .to_bytes(),
        );
        let line = format!(r#"{{"sig":"{signature}","row":{row}}}"#);
        previous = Sha256::new_with_prefix([0])
            .chain_update(&line)
            .finalize()
            .into();
        signed.push(line);
    }
    let signed: Vec<_> = signed.iter().map(String::as_bytes).collect();
    let Report {
        first_seq, rows, ..
    } = verified(&signed, &key, true);
    for (at, line) in (0..).zip(&signed[..rows as usize]) {
        assert_eq!(sysknife_audit::seq_of(line), first_seq.checked_add(at));
    }
}

fn events_keep_to_the_rules(events: &[u8]) {
    let mut machine = StateMachine::default();
    for line in lines(events) {
        if let Ok(event) = serde_json::from_slice::<sysknife_guard::journal::Event>(line) {
            let written = json!(event);
            assert_eq!(
                json!(
                    serde_json::from_value::<sysknife_guard::journal::Event>(written.clone())
                        .unwrap()
                ),
                written
            );
        }
        let Ok(event) = serde_json::from_slice::<Event>(line) else {
            continue;
        };
        let again: Event =
            serde_json::from_str(&json!(event).to_string()).expect("what is written can be read");
        assert!(again == event || has_fraction(&json!(event)));

        let before = event.txn().and_then(|txn| machine.get(txn)).cloned();
        if machine.apply(Timestamp::UNIX_EPOCH, &event).is_ok()
            && let Event::Started { digest, .. } = &event
        {
            let before = before.expect("it was proposed");
            assert!(
                before.state() == State::Approved
                    && before.approval().unwrap().receipt.digest == *digest
            );
            assert!(
                machine.check(Timestamp::UNIX_EPOCH, &event).is_err(),
                "a receipt is spent twice"
            );
        }
        for approval in machine
            .live()
            .filter_map(|transaction| transaction.approval())
        {
            assert!(approval.receipt.expires_at() >= approval.receipt.issued.wall);
        }
    }
}

/// The crash leaves `torn` bytes of one more row. A text of even length starts a segment.
fn what_is_written_survives_a_crash(texts: &[u8], torn: usize) {
    let texts: Vec<_> = lines(texts).take(6).map(String::from_utf8_lossy).collect();
    let folder = TempDir::new().unwrap();
    let open =
        || Writer::resume(folder.path(), OWN_KEY.1.clone()).expect("the log can be continued");
    for text in &texts {
        match text.len() % 2 {
            0 => open().start_segment(Timestamp::UNIX_EPOCH, text).unwrap(),
            _ => open()
                .append(Timestamp::UNIX_EPOCH, text, Durability::Written)
                .unwrap(),
        };
    }
    let Some(last) = sysknife_audit::segments(folder.path()).unwrap().pop() else {
        return;
    };
    fs::write(
        &last,
        [&fs::read(&last).unwrap(), &LOG.as_bytes()[..torn]].concat(),
    )
    .unwrap();
    assert_eq!(open().rows(), texts.len() as u64);

    let report = verify::<String>(folder.path(), &OWN_KEY.1.public(), |_| Ok(())).unwrap();
    assert_eq!((report.rows, report.damage), (texts.len() as u64, None));
    let first = torn % texts.len();
    let mut read = Vec::new();
    let visit = |line: &[u8]| {
        read.push(Row::<String>::of(line).unwrap().event);
        Ok(true)
    };
    read_from(folder.path(), first as u64, visit).unwrap();
    assert_eq!(read, texts[first..]);
}
