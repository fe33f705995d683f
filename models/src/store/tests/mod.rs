mod keeping;
mod pulling;
mod server;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;

use super::manifest::files_under;
use super::*;
use server::{Script, Server};

const NAME: &str = "acme/bert";
const WEIGHTS: &str = "model.safetensors";
const FIRST: &str = "1111111111111111111111111111111111111111";
const SECOND: &str = "2222222222222222222222222222222222222222";
const FILES: [(&str, &str); 5] = [
    ("config.json", "{}"),
    (WEIGHTS, "the weights"),
    ("vocab.txt", "hello\n"),
    ("1_Pooling/config.json", "mean"),
    ("pytorch_model.bin", "a pickle"),
];

struct World {
    hub: Server,
    store: Store,
    home: TempDir,
}

impl World {
    fn new() -> Self {
        let hub = Server::start(Script {
            commit: FIRST.into(),
            files: FILES.into(),
            ..Script::default()
        });
        let home = TempDir::new().unwrap();
        let endpoint = hub.url.clone();
        let token = Some("secret".into());
        let timeout = Duration::from_secs(30);
        let client = Hub {
            endpoint,
            token,
            is_offline: false,
            proxy: None,
            timeout,
        };
        Self {
            hub,
            store: Store {
                cache: home.path().join("hub"),
                hub: client,
            },
            home,
        }
    }

    fn pulled() -> Self {
        let world = Self::new();
        world.pull();
        world.hub.downloads();
        world
    }

    fn pull(&self) -> Record {
        self.store.pull(NAME, None).unwrap()
    }

    fn refusal(&self) -> String {
        self.store.pull(NAME, None).unwrap_err().error
    }

    fn publish_new_weights(&self) {
        let mut script = self.hub.script();
        script.commit = SECOND.into();
        script.files.insert(WEIGHTS, "new weights");
    }

    fn weights(&self) -> String {
        String::from_utf8(
            self.store
                .open(NAME)
                .unwrap()
                .read(WEIGHTS)
                .unwrap()
                .unwrap(),
        )
        .unwrap()
    }

    fn path(&self, place: &str) -> PathBuf {
        self.store.folder(NAME).join(place)
    }

    fn text(&self, place: &str) -> String {
        fs::read_to_string(self.path(place)).unwrap()
    }

    fn contents(&self) -> Vec<PathBuf> {
        let mut files = files_under(&self.path("")).unwrap();
        files.sort();
        files
    }

    fn source_folder(&self) -> PathBuf {
        let folder = self.home.path().join("mine");
        for (file, text) in FILES.iter() {
            write(&folder.join(file), text);
        }
        folder
    }
}

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

#[track_caller]
fn assert_says(message: &str, words: &str) {
    assert!(message.contains(words), "{message}");
}

#[test]
fn the_cache_is_found_as_huggingface_hub_finds_it() {
    let variables = [
        ("XDG_CACHE_HOME", "/x"),
        ("HF_HOME", "~/hf"),
        ("HF_HUB_CACHE", "/c"),
    ];
    for (set, cache) in [
        "/h/.cache/huggingface/hub",
        "/x/huggingface/hub",
        "/h/hf/hub",
        "/c",
    ]
    .iter()
    .enumerate()
    {
        let variable = |name: &str| {
            variables[..set]
                .iter()
                .find(|pair| pair.0 == name)
                .map(|pair| pair.1.into())
        };
        assert_eq!(
            environment::store(Path::new("/h"), variable).cache,
            Path::new(cache)
        );
    }
}

#[test]
fn the_token_file_is_used_unless_the_variable_is_set() {
    let home = TempDir::new().unwrap();
    write(&home.path().join(".cache/huggingface/token"), "filed\n");
    let token = |value: &str| {
        environment::store(home.path(), |name| {
            (name == "HF_TOKEN").then(|| value.into())
        })
        .hub
        .token
    };
    assert_eq!(token("").unwrap(), "filed");
    assert_eq!(token("set").unwrap(), "set");
}

#[test]
fn the_address_of_a_models_page_names_the_model() {
    assert_eq!(
        names::model("https://huggingface.co/acme/bert/?x=1").unwrap(),
        (NAME.into(), None)
    );
    assert_eq!(
        names::model("hf.co/acme/bert/tree/refs%2Fpr%2F1").unwrap(),
        (NAME.into(), Some("refs/pr/1".into()))
    );
    assert_says(
        &names::model("bert-base-uncased").unwrap_err().error,
        "has no owner",
    );
}

#[test]
fn no_name_or_revision_can_leave_the_cache() {
    for typed in [
        "",
        "../x",
        "/a/b",
        "a/../b",
        "a/b?c/..",
        "https://huggingface.co/datasets/a/b",
    ] {
        assert!(
            names::model(typed).is_err() && names::revision(typed).is_err(),
            "{typed}"
        );
    }
}
