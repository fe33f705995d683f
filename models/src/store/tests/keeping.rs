use std::os::unix::fs::symlink;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::*;

fn filled_by_another_tool() -> World {
    let world = World::pulled();
    fs::remove_file(world.path(manifest::FILE)).unwrap();
    world
}

#[test]
fn removing_a_model_leaves_no_folder() {
    let world = World::pulled();
    assert_eq!(world.store.remove(NAME).unwrap().bytes(), 23);
    assert!(!world.path("").exists());
    assert_says(
        &world.store.remove(NAME).unwrap_err().error,
        "has not been pulled",
    );
}

#[test]
fn another_tools_files_are_used_but_neither_listed_nor_removed() {
    let world = filled_by_another_tool();
    let theirs = world.contents();
    assert_eq!(world.store.list().unwrap(), []);
    world.pull();
    assert_eq!(world.hub.downloads(), 0);
    world.store.remove(NAME).unwrap();
    assert_eq!(world.contents(), theirs);
}

#[test]
fn another_tools_revision_and_its_ref_outlast_a_newer_pull() {
    let world = filled_by_another_tool();
    let theirs = world.contents();
    world.publish_new_weights();
    world.pull();
    world.store.remove(NAME).unwrap();
    assert_eq!(
        (world.contents(), world.text("refs/main")),
        (theirs, FIRST.into())
    );
}

#[test]
fn a_blob_that_another_tool_has_come_to_share_is_kept() {
    let world = World::pulled();
    let theirs = format!("snapshots/{SECOND}/{WEIGHTS}");
    fs::create_dir(world.path(&theirs).parent().unwrap()).unwrap();
    symlink(
        fs::read_link(world.path(&theirs.replace(SECOND, FIRST))).unwrap(),
        world.path(&theirs),
    )
    .unwrap();
    world.store.remove(NAME).unwrap();
    assert_eq!(
        (world.text(&theirs), world.contents().len()),
        ("the weights".into(), 2)
    );
}

#[test]
fn what_an_interrupted_pull_left_is_not_listed_and_can_be_removed() {
    let world = World::new();
    let expected = digest::Expected {
        etag: digest::Digest::of(b"x").sha256,
        bytes: 1,
    };
    let dies_halfway = |locked: &mut LockedFolder| -> Result<()> {
        locked.fetch(FIRST, "vocab.txt", &expected, || Ok(&b"x"[..]))?;
        panic!("interrupted")
    };
    catch_unwind(AssertUnwindSafe(|| {
        LockedFolder::change(&world.store.cache, NAME, dies_halfway)
    }))
    .unwrap_err();
    assert_eq!(
        (world.store.list().unwrap(), world.contents().len()),
        (vec![], 3)
    );
    world.store.remove(NAME).unwrap_err();
    assert!(!world.path("").exists());
}

#[test]
fn an_import_is_a_copy_that_poses_as_no_revision() {
    let world = World::new();
    let folder = world.source_folder();
    world.store.import(NAME, &folder).unwrap();
    write(&folder.join(WEIGHTS), "retrained");
    assert_eq!(world.weights(), "the weights");
    assert_eq!(
        world
            .store
            .open(NAME)
            .unwrap()
            .read("pytorch_model.bin")
            .unwrap(),
        None
    );
    assert!(
        !world.path("refs").exists() && fs::read_dir(world.path("snapshots")).unwrap().count() == 0
    );
    assert!(world.hub.script().requests.is_empty());
    world.store.remove(NAME).unwrap();
    assert!(!world.path("").exists() && folder.join(WEIGHTS).exists());
}

#[test]
fn an_imported_snapshot_has_the_digest_of_the_pull() {
    let world = World::pulled();
    let imported = world
        .store
        .import("my/copy", &world.path(&format!("snapshots/{FIRST}")))
        .unwrap();
    assert_eq!(imported.digest(), world.store.list().unwrap()[0].digest());
}

#[test]
fn an_import_never_replaces_its_own_source() {
    let world = World::pulled();
    let snapshot = world.path(&format!("snapshots/{FIRST}"));
    assert_says(
        &world.store.import(NAME, &snapshot).unwrap_err().error,
        "holds the pull",
    );
    assert!(snapshot.join(WEIGHTS).exists());
}

#[test]
fn a_folder_whose_weights_are_not_really_there_is_refused() {
    let world = World::new();
    let folder = world.source_folder();
    let refusal = || world.store.import(NAME, &folder).unwrap_err().error;
    write(
        &folder.join(WEIGHTS),
        "version https://git-lfs.github.com/spec/v1\n",
    );
    assert_says(&refusal(), "LFS pointer");
    fs::remove_file(folder.join(WEIGHTS)).unwrap();
    assert_says(&refusal(), "pickled");
    symlink("gone", folder.join(WEIGHTS)).unwrap();
    assert_says(&refusal(), "cannot read");
}

#[test]
fn a_damaged_record_deletes_nothing_and_is_mended_by_a_pull() {
    let world = World::pulled();
    let precious = world.store.cache.join("precious");
    write(&precious, "");
    write(
        &world.path(manifest::FILE),
        r#"{"format": 1, "made": ["blobs/../../precious"]}"#,
    );
    assert_says(&world.store.open(NAME).unwrap_err().error, "is damaged");
    assert_says(&world.store.remove(NAME).unwrap_err().error, "is damaged");
    world.pull();
    assert!(precious.exists() && world.weights() == "the weights");
}

#[test]
fn a_record_in_a_newer_format_is_left_alone() {
    let world = World::pulled();
    write(&world.path(manifest::FILE), r#"{"format": 2}"#);
    assert_says(&world.refusal(), "newer sysknife");
    assert_eq!(world.text(manifest::FILE), r#"{"format": 2}"#);
}
