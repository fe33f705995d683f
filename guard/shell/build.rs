//! Indexes the rules under each program, place or id, so that a hook decodes only those that its command needs.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

use serde_json::{Map, Value, json};

type Index = BTreeMap<String, Map<String, Value>>;

fn main() {
    println!("cargo::rerun-if-changed=rules");
    let mut files: Vec<_> = fs::read_dir("rules")
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    files.sort();
    let mut index = Index::new();
    let mut all = Vec::new();
    for file in files.iter().filter(|file| {
        file.extension()
            .is_some_and(|extension| extension == "toml")
    }) {
        let tables: BTreeMap<String, Vec<Map<String, Value>>> =
            toml::from_str(&fs::read_to_string(file).unwrap())
                .unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        for (kind, entries) in tables {
            for entry in &entries {
                add_to_index(&mut index, &kind, entry.clone());
            }
            if kind == "rule" {
                all.extend(entries);
            }
        }
    }

    // Offsets into one string need no relocation when the program starts.
    let mut text = index.keys().cloned().collect::<String>();
    let mut offsets = String::new();
    let mut name_at = 0;
    for (name, entry) in &index {
        let start = text.len();
        text += &json!(entry).to_string();
        write!(
            offsets,
            "[{name_at}, {}, {start}, {}],",
            name_at + name.len(),
            text.len()
        )
        .unwrap();
        name_at += name.len();
    }
    let out = PathBuf::from(env::var("OUT_DIR").unwrap());
    fs::write(out.join("entries.txt"), text).unwrap();
    fs::write(
        out.join("index.rs"),
        format!("static INDEX: [[u32; 4]; {}] = [{offsets}];", index.len()),
    )
    .unwrap();
    fs::write(out.join("rules.json"), json!(all).to_string()).unwrap();
}

fn add_to_index(index: &mut Index, kind: &str, mut entry: Map<String, Value>) {
    // Only `rules.json` keeps the examples.
    entry.remove("matches");
    entry.remove("spares");
    let patterns: Vec<String> = match entry.remove("when") {
        Some(list) => serde_json::from_value(list).expect("`when` is a list of patterns"),
        None => Vec::new(),
    };
    let mut by_name = BTreeMap::<String, Vec<String>>::new();
    for pattern in &patterns {
        let (names, rest) = pattern.split_once(' ').unwrap_or((pattern, ""));
        for name in names.split('|') {
            by_name
                .entry(name.into())
                .or_default()
                .push(format!("{name} {rest}"));
        }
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
        let entries = index
            .entry(name)
            .or_default()
            .entry(kind)
            .or_insert(json!([]));
        entries.as_array_mut().unwrap().push(json!(entry));
    }
}
