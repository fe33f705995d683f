//! What happens to a log over the years: checkpoints, new keys, archives, and segments from earlier releases.

use std::fs;
use std::path::Path;

use jiff::Timestamp;
use serde_json::{Value, json};
use sysknife_audit::{
    Checkpoint, CheckpointError, Durability, PublicKey, Report, SecretKey, Standing, Verifier,
    Writer, each_line, segments,
};
use tempfile::TempDir;

fn open(folder: &Path, key: &SecretKey) -> Writer {
    Writer::open::<Value>(folder, key.clone(), |_| Ok(())).unwrap()
}

fn new_log(rows: u64) -> (TempDir, SecretKey, Writer) {
    let folder = TempDir::new().unwrap();
    let key = SecretKey::generate().unwrap();
    let mut writer = open(folder.path(), &key);
    append(&mut writer, rows);
    (folder, key, writer)
}

fn append(writer: &mut Writer, rows: u64) {
    for n in 0..rows {
        _ = writer
            .append(Timestamp::now(), &json!({"n": n}), Durability::Written)
            .unwrap()
    }
}

fn note(writer: &Writer) -> String {
    writer.checkpoint().unwrap().unwrap()
}

fn verify(log: &Path, key: &PublicKey, notes: &[&str]) -> Report {
    let checkpoints = notes
        .iter()
        .map(|note| Checkpoint::open(note, key).unwrap())
        .collect();
    let mut verifier = Verifier::new(key).with_checkpoints(checkpoints);
    each_line(
        log,
        |line| Ok(verifier.push::<Value>(line, &mut |_| Ok(()))),
    )
    .unwrap();
    verifier.finish()
}

#[test]
fn a_checkpoint_of_any_size_holds_as_the_log_grows() {
    let (folder, key, mut writer) = new_log(1);
    let notes: Vec<_> = (1..=33)
        .map(|_| (note(&writer), append(&mut writer, 1)).0)
        .collect();

    let report = verify(
        folder.path(),
        &key.public(),
        &notes.iter().map(String::as_str).collect::<Vec<_>>(),
    );

    assert_eq!(
        report.checkpoints,
        (1..=33)
            .map(|size| (size, Standing::Satisfied))
            .collect::<Vec<_>>()
    );
}

#[test]
fn a_checkpoint_survives_mail_and_not_an_edit() {
    let (_folder, key, writer) = new_log(12);
    let note = note(&writer);
    let key = key.public();

    let mailed = format!("\u{feff}\r\n{}\r\n", note.replace('\n', " \r\n"));

    assert_eq!(
        Checkpoint::open(&mailed, &key).unwrap(),
        Checkpoint::open(&note, &key).unwrap()
    );
    assert_eq!(
        Checkpoint::open(&note.replace("\n12\n", "\n11\n"), &key),
        Err(CheckpointError::Forged)
    );
    assert_eq!(
        Checkpoint::open(&note, &SecretKey::generate().unwrap().public()),
        Err(CheckpointError::OtherLog)
    );
}

#[test]
fn after_a_rotation_the_first_key_verifies_everything_and_the_old_one_signs_nothing() {
    let (folder, first, mut writer) = new_log(3);
    let second = SecretKey::generate().unwrap();
    writer
        .rotate(second.clone(), Timestamp::now(), &json!({}))
        .unwrap();

    let mut writer = open(folder.path(), &second);
    append(&mut writer, 2);

    let report = verify(folder.path(), &first.public(), &[&note(&writer)]);
    assert_eq!(
        (report.rows, report.damage, report.checkpoints),
        (6, None, vec![(6, Standing::Satisfied)])
    );
    assert!(Writer::open::<Value>(folder.path(), first, |_| Ok(())).is_err());
}

#[test]
fn a_log_that_is_cut_back_to_before_a_rotation_fails_a_later_checkpoint() {
    let (folder, first, mut writer) = new_log(3);
    writer
        .rotate(SecretKey::generate().unwrap(), Timestamp::now(), &json!({}))
        .unwrap();
    let note = note(&writer);

    fs::remove_file(segments(folder.path()).unwrap().pop().unwrap()).unwrap();

    assert_eq!(
        verify(folder.path(), &first.public(), &[&note]).checkpoints,
        [(4, Standing::Cut)]
    );
}

#[test]
fn a_checkpoint_of_rows_that_were_archived_is_not_taken_for_a_rewrite() {
    let (folder, key, mut writer) = new_log(3);
    let note = note(&writer);
    append(&mut writer, 2);
    writer.start_segment(Timestamp::now(), &json!({})).unwrap();

    writer.archive(5, Timestamp::now(), &json!({})).unwrap();

    assert_eq!(
        verify(folder.path(), &key.public(), &[&note]).checkpoints,
        [(3, Standing::Unchecked)]
    );
}

#[test]
fn segments_without_a_tree_get_one_and_can_then_be_archived() {
    let (folder, key, _) = new_log(3);
    // A resumed writer knows no tree, so its segments are as those of a release without checkpoints.
    let mut earlier = Writer::resume(folder.path(), key.clone()).unwrap();
    earlier.start_segment(Timestamp::now(), &json!({})).unwrap();
    append(&mut earlier, 2);

    let mut writer = open(folder.path(), &key);
    assert_eq!(writer.checkpoint().unwrap(), None);
    assert!(writer.archive(3, Timestamp::now(), &json!({})).is_err());
    assert!(writer.recover_tree().unwrap());
    writer.start_segment(Timestamp::now(), &json!({})).unwrap();
    let note = note(&writer);
    assert_eq!(
        verify(folder.path(), &key.public(), &[&note]).checkpoints,
        [(7, Standing::Satisfied)]
    );

    let mut writer = open(folder.path(), &key);
    assert!(!writer.recover_tree().unwrap());
    writer.archive(6, Timestamp::now(), &json!({})).unwrap();
    let report = verify(folder.path(), &key.public(), &[&note]);
    assert_eq!(
        report,
        Report {
            first_seq: 6,
            rows: 2,
            damage: None,
            checkpoints: vec![(7, Standing::Satisfied)]
        }
    );
}
