use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use sysknife_audit::{
    Durability, OpenError, PublicKey, Report, SecretKey, Writer, segments, verify,
};
use tempfile::TempDir;

struct Log {
    folder: TempDir,
    key: SecretKey,
}

impl Log {
    fn with_rows(rows: u64) -> Self {
        let log = Self {
            folder: TempDir::new().unwrap(),
            key: SecretKey::generate().unwrap(),
        };
        let mut writer = log.open().unwrap();
        for n in 0..rows {
            append(&mut writer, n).unwrap();
        }
        log
    }

    fn open(&self) -> Result<Writer, OpenError> {
        Writer::open::<Value>(self.folder.path(), self.key.clone(), |_| Ok(()))
    }

    fn segment(&self) -> PathBuf {
        segments(self.folder.path()).unwrap().pop().unwrap()
    }

    fn edit(&self, change: impl FnOnce(&mut Vec<String>)) {
        let mut lines = fs::read_to_string(self.segment())
            .unwrap()
            .lines()
            .map(String::from)
            .collect();
        change(&mut lines);
        fs::write(self.segment(), lines.join("\n") + "\n").unwrap();
    }

    fn verify(&self) -> Report {
        verify_at(self.folder.path(), &self.key.public())
    }

    fn first_bad(&self) -> Option<u64> {
        self.verify().damage.map(|damage| damage.seq)
    }
}

fn append(writer: &mut Writer, n: u64) -> std::io::Result<()> {
    writer
        .append(
            Timestamp::now(),
            &json!({"note": format!("event {n}")}),
            Durability::Written,
        )
        .map(drop)
}

fn intact(rows: u64) -> Report {
    Report {
        first_seq: 0,
        rows,
        damage: None,
        checkpoints: Vec::new(),
    }
}

fn verify_at(path: &Path, key: &PublicKey) -> Report {
    verify::<Value>(path, key, |_| Ok(())).unwrap()
}

/// What a forger without the key can do: make every `prev` after an edit fit again.
fn rechain(lines: &mut [String]) {
    use sha2::{Digest, Sha256};
    for n in 1..lines.len() {
        let hash = hex::encode(
            Sha256::new()
                .chain_update([0])
                .chain_update(&lines[n - 1])
                .finalize(),
        );
        let at = lines[n].find(r#""prev":""#).unwrap() + 8;
        lines[n].replace_range(at..at + 64, &hash);
    }
}

#[test]
fn a_log_continues_across_restarts_and_segments() {
    let log = Log::with_rows(3);
    log.open()
        .unwrap()
        .start_segment(Timestamp::now(), &"opening")
        .unwrap();
    append(&mut log.open().unwrap(), 4).unwrap();

    assert_eq!(segments(log.folder.path()).unwrap().len(), 2);
    assert_eq!(log.verify(), intact(5));
}

#[test]
fn an_edit_is_located_even_when_the_forger_repairs_the_chain() {
    // Several batches long, so the edit is neither in the first nor in the last.
    let log = Log::with_rows(10_000);
    log.edit(|lines| {
        lines[5000] = lines[5000].replace("event 5000", "nothing");
        rechain(lines);
    });
    assert_eq!(log.first_bad(), Some(5000));
}

#[test]
fn a_missing_segment_is_damage() {
    let log = Log::with_rows(3);
    let first = log.segment();
    log.open()
        .unwrap()
        .start_segment(Timestamp::now(), &"opening")
        .unwrap();
    fs::remove_file(first).unwrap();
    assert_eq!(log.first_bad(), Some(0));
}

#[test]
fn another_key_verifies_nothing() {
    let log = Log::with_rows(3);
    let report = verify_at(log.folder.path(), &SecretKey::generate().unwrap().public());
    assert_eq!((report.rows, report.damage.unwrap().seq), (0, 0));
}

#[test]
fn a_copy_that_went_through_windows_still_verifies() {
    let log = Log::with_rows(3);
    let windows = |text: String| format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
    fs::write(
        log.segment(),
        windows(fs::read_to_string(log.segment()).unwrap()),
    )
    .unwrap();
    let key = PublicKey::from_pem(&windows(log.key.public().to_pem())).unwrap();
    assert_eq!(verify_at(&log.segment(), &key), intact(3));
}

#[test]
fn a_torn_last_row_is_set_aside() {
    let log = Log::with_rows(3);
    let whole = fs::read(log.segment()).unwrap();
    fs::write(log.segment(), &whole[..whole.len() - 20]).unwrap();

    let mut writer = log.open().unwrap();
    assert!(
        fs::read(writer.torn_tail().unwrap())
            .unwrap()
            .starts_with(br#"{"sig":"#)
    );
    append(&mut writer, 2).unwrap();
    assert_eq!(log.verify(), intact(3));
}

#[test]
fn a_damaged_log_is_not_continued() {
    let log = Log::with_rows(3);
    log.edit(|lines| lines[2] = lines[2].replace("event 2", "event 7"));
    assert!(matches!(log.open(), Err(OpenError::Damaged { damage, .. }) if damage.seq == 2));
}

#[test]
fn rows_are_not_written_into_a_deleted_or_shortened_segment() {
    let log = Log::with_rows(3);
    let mut writer = log.open().unwrap();
    log.edit(|lines| lines.truncate(2));
    assert!(append(&mut writer, 3).is_err());

    let mut writer = log.open().unwrap();
    fs::remove_file(log.segment()).unwrap();
    assert!(append(&mut writer, 3).is_err());
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_flipped_bit_is_reported_in_its_own_row(at: prop::sample::Index, bit in 0..8u8) {
        let log = Log::with_rows(6);
        let mut bytes = fs::read(log.segment()).unwrap();
        let at = at.index(bytes.len());
        let row = bytes[..at].iter().filter(|byte| **byte == b'\n').count() as u64;
        bytes[at] ^= 1u8 << bit;
        fs::write(log.segment(), bytes).unwrap();
        prop_assert_eq!(log.first_bad(), Some(row));
    }

    #[test]
    fn a_removed_doubled_or_moved_row_is_reported_at_its_place(row in 0..5usize, kind in 0..3) {
        let log = Log::with_rows(6);
        log.edit(|lines| match kind {
            0 => drop(lines.remove(row)),
            1 => lines.insert(row + 1, lines[row].clone()),
            _ => lines.swap(row, 5),
        });
        prop_assert_eq!(log.first_bad(), Some(row as u64 + u64::from(kind == 1)));
    }
}

#[test]
fn a_log_is_resumed_by_its_last_row_unless_that_was_changed() {
    let log = Log::with_rows(0);
    let resume = || Writer::resume(log.folder.path(), log.key.clone());
    for length in [10, 3000, 10, 300_000, 10] {
        resume()
            .unwrap()
            .append(Timestamp::now(), &"x".repeat(length), Durability::Written)
            .unwrap();
    }
    assert_eq!(log.verify(), intact(5));

    log.edit(|lines| lines[4] = lines[4].replace("xxxxxxxxxx", "yyyyyyyyyy"));
    assert!(matches!(resume(), Err(OpenError::Damaged { .. })));
}

#[test]
fn a_writer_catches_up_with_another_ones_rows_unless_the_last_was_changed() {
    let log = Log::with_rows(1);
    let [mut one, mut other] =
        [(); 2].map(|()| Writer::resume(log.folder.path(), log.key.clone()).unwrap());
    let append =
        |writer: &mut Writer| writer.append(Timestamp::now(), &"mine", Durability::Written);
    append(&mut other).unwrap();
    assert!(append(&mut one).is_err() && one.catch_up().unwrap());
    append(&mut one).unwrap();
    assert_eq!(log.verify(), intact(3));

    log.edit(|lines| lines[2] = lines[2].replace("mine", "your"));
    assert!(!other.catch_up().unwrap() && append(&mut other).is_err());
}
