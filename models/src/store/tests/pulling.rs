use std::net::TcpListener;
use std::thread;

use super::*;

#[test]
fn a_pull_lays_out_the_wanted_files_as_huggingface_hub_does() {
    let world = World::new();
    let record = world.pull();
    assert!(
        record
            .files
            .keys()
            .eq(["1_Pooling/config.json", "config.json", WEIGHTS, "vocab.txt"])
    );
    assert_eq!(world.text("refs/main"), FIRST);
    assert_eq!(
        world.text(&format!("snapshots/{FIRST}/1_Pooling/config.json")),
        "mean"
    );
    let link = fs::read_link(world.path(&format!("snapshots/{FIRST}/vocab.txt"))).unwrap();
    assert_eq!(
        link,
        Path::new("../../blobs/ce013625030ba8dba906f756967f9e9ca394464a")
    );
    assert_eq!(world.store.list().unwrap(), [record]);
}

#[test]
fn the_revision_is_asked_for_once_and_all_else_by_commit() {
    let world = World::new();
    world.store.pull(NAME, Some("refs/pr/1")).unwrap();
    let script = world.hub.script();
    let unpinned = script
        .requests
        .iter()
        .map(|request| &request.0)
        .filter(|target| target.contains("resolve") && !target.contains(FIRST));
    assert!(unpinned.eq(["HEAD /acme/bert/resolve/refs%2Fpr%2F1/config.json"]));
    assert_eq!(world.text("refs/refs/pr/1"), FIRST);
}

#[test]
fn another_commit_than_the_one_asked_for_is_refused() {
    assert_says(
        &World::new()
            .store
            .pull(NAME, Some(SECOND))
            .unwrap_err()
            .error,
        "did not name the commit",
    );
}

#[test]
fn the_token_goes_to_the_hub_and_not_to_its_cdn() {
    let world = World::new();
    world.pull();
    let script = world.hub.script();
    let bare = script
        .requests
        .iter()
        .filter(|request| !request.1)
        .map(|request| &request.0);
    assert!(bare.eq(["GET /cdn/model.safetensors"]));
}

#[test]
fn a_redirect_never_drops_encryption() {
    assert_eq!(
        hub::redirected("https://hub.test/a", "http://hub.test/b"),
        None
    );
    assert_eq!(
        hub::redirected("https://hub.test/a", "//cdn.test/b").unwrap(),
        "https://cdn.test/b"
    );
}

#[test]
fn an_unusable_model_is_refused_before_any_download() {
    for (missing, cause) in [
        (WEIGHTS, "pickled"),
        ("vocab.txt", "neither"),
        ("config.json", "no config.json"),
    ] {
        let world = World::new();
        world.hub.script().files.remove(missing);
        assert_says(&world.refusal(), cause);
        assert_eq!(world.hub.downloads(), 0);
    }
}

#[test]
fn each_bad_answer_has_its_own_message_and_writes_nothing() {
    let huge = format!("200 OK\netag: {FIRST}\nx-linked-size: {}", (4u64 << 30) + 1);
    let world = World::new();
    for (file, head, cause) in [
        ("", "401 No", "did not accept the token"),
        ("", "403 No", "forbids access"),
        ("", "404 No", "has no model acme/bert"),
        (
            "",
            "404 No\nx-error-code: RevisionNotFound",
            "has no revision main",
        ),
        ("", "429 No", "too many requests"),
        ("", "302 Found\nlocation: /again", "too often"),
        (
            "",
            "200 OK\nx-repo-commit: ../../x",
            "did not name the commit",
        ),
        ("modules.json", "503 No", "HTTP 503"),
        (WEIGHTS, "200 OK\netag: ../../x", "no digest"),
        (WEIGHTS, &huge, "4 GiB"),
    ] {
        world.hub.script().instead = Some((file, head.into()));
        assert_says(&world.refusal(), cause);
        assert!(!world.store.cache.exists());
    }
}

#[test]
fn a_silent_hub_is_called_unreachable() {
    let mut world = World::new();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    world.store.hub.endpoint = format!("http://user:password@{}", silent.local_addr().unwrap());
    world.store.hub.timeout = Duration::from_millis(100);
    assert_says(&world.refusal(), "cannot reach http://127.0.0.1");
}

#[test]
fn nothing_is_asked_of_the_hub_when_offline_or_by_opening() {
    let mut world = World::new();
    assert_eq!(
        world.store.open(NAME).unwrap_err().hint,
        "run `sysknife models pull acme/bert`"
    );
    world.store.hub.is_offline = true;
    assert_says(&world.refusal(), "HF_HUB_OFFLINE");
    assert!(world.hub.script().requests.is_empty());
}

#[test]
fn an_altered_download_leaves_the_earlier_revision_as_it_was() {
    let world = World::pulled();
    let before = world.contents();
    world.publish_new_weights();
    for altered in ["bad weights", "new", "new weights and more"] {
        world.hub.script().tampered = Some(altered);
        assert_says(&world.refusal(), "does not match");
        assert_eq!(world.contents(), before);
        assert_eq!(world.weights(), "the weights");
    }
}

#[test]
fn a_small_file_is_checked_against_its_git_digest() {
    let world = World::new();
    world.hub.script().instead = Some(("vocab.txt", format!("200 OK\netag: {FIRST}")));
    assert_says(&world.refusal(), "vocab.txt does not match");
}

#[test]
fn a_slow_download_goes_on_and_a_stalled_one_ends() {
    let mut world = World::new();
    world.store.hub.timeout = Duration::from_secs(1);
    world.hub.script().pause = Duration::from_millis(120);
    world.pull();
    world.publish_new_weights();
    world.hub.script().pause = Duration::from_secs(60);
    assert_says(&world.refusal(), "model.safetensors stopped arriving");
}

#[test]
fn pulls_at_the_same_time_fetch_each_file_once() {
    let world = World::new();
    thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(|| world.pull()))));
    assert_eq!(world.hub.downloads(), 4);
    assert_eq!(world.weights(), "the weights");
}

#[test]
fn a_damaged_file_is_never_read_and_alone_is_fetched_again() {
    let world = World::pulled();
    write(
        &world.path(&format!("snapshots/{FIRST}/{WEIGHTS}")),
        "bad weights",
    );
    assert_says(
        &world
            .store
            .open(NAME)
            .unwrap()
            .read(WEIGHTS)
            .unwrap_err()
            .error,
        "has changed",
    );
    world.pull();
    assert_eq!(world.hub.downloads(), 1);
    assert_eq!(world.weights(), "the weights");
}

#[test]
fn a_newer_revision_replaces_the_older_and_reuses_its_blobs() {
    let world = World::pulled();
    let count = world.contents().len();
    world.publish_new_weights();
    world.pull();
    assert_eq!((world.hub.downloads(), world.contents().len()), (1, count));
    assert_eq!(
        (world.weights(), world.text("refs/main")),
        ("new weights".into(), SECOND.into())
    );
}
