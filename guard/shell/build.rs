//! Files the rules under each program, place or id, so that a hook decodes only those that its command needs.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

use serde_json::{Map, Value, json};

type Shelves = BTreeMap<String, Map<String, Value>>;

fn main() {
    println!("cargo::rerun-if-changed=rules");
    let mut files: Vec<_> = fs::read_dir("rules")
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    files.sort();
    let mut shelves = Shelves::new();
    let mut all = Vec::new();
    for file in files.iter().filter(|file| {
        file.extension()
            .is_some_and(|extension| extension == "toml")
    }) {
        let tables: BTreeMap<String, Vec<Map<String, Value>>> =
            toml::from_str(&fs::read_to_string(file).unwrap())
                .unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        for (kind, entries) in tables {
            entries
                .iter()
                .for_each(|entry| shelve(&mut shelves, &kind, entry.clone()));
            all.extend(entries.into_iter().filter(|_| kind == "rule"));
        }
    }

    // Offsets into one string need no relocation when the program starts.
    let mut text = shelves.keys().cloned().collect::<String>();
    let mut index = String::new();
    let mut name_at = 0;
    for (name, shelf) in &shelves {
        let start = text.len();
        text += &json!(shelf).to_string();
        write!(
            index,
            "[{name_at}, {}, {start}, {}],",
            name_at + name.len(),
            text.len()
        )
        .unwrap();
        name_at += name.len();
    }
    let out = PathBuf::from(env::var("OUT_DIR").unwrap());
    fs::write(out.join("shelves.txt"), text).unwrap();
    fs::write(
        out.join("index.rs"),
        format!("static INDEX: [[u32; 4]; {}] = [{index}];", shelves.len()),
    )
    .unwrap();
    fs::write(out.join("rules.json"), json!(all).to_string()).unwrap();
}

fn shelve(shelves: &mut Shelves, kind: &str, mut entry: Map<String, Value>) {
    let mut take = |key| {
        entry.remove(key).map_or(Vec::new(), |list| {
            serde_json::from_value::<Vec<String>>(list).expect(key)
        })
    };
    let [patterns, _, _] = ["when", "matches", "spares"].map(&mut take);
    let mut by_name = BTreeMap::<String, Vec<String>>::new();
    for pattern in &patterns {
        let (names, rest) = pattern.split_once(' ').unwrap_or((pattern, ""));
        names.split('|').for_each(|name| {
            by_name
                .entry(name.into())
                .or_default()
                .push(format!("{name} {rest}"))
        });
    }
    for place in entry
        .get("places")
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
    {
        by_name.insert(format!("place {}", place.as_str().unwrap()), Vec::new());
    }
    if let Some(id) = entry.get("id") {
        by_name.insert(format!("id {}", id.as_str().unwrap()), Vec::new());
    }
    for (name, patterns) in by_name {
        entry.insert("when".into(), json!(patterns));
        let entries = shelves
            .entry(name)
            .or_default()
            .entry(kind)
            .or_insert(json!([]));
        entries.as_array_mut().unwrap().push(json!(entry));
    }
}
