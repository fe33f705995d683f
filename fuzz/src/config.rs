//! A client's configuration, as `setup` and `wrap-config` edit it. The first byte picks one of the clients' files.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use sysknife_setup::wrap::{ServerFile, ServerState, Wish};
use sysknife_setup::{CLIENTS, Goal, Launch, Person, Scope, Target};
use tempfile::TempDir;

use crate::listed;

const NAME: &str = "sysknife";

fn launch() -> Launch {
    Launch {
        program: "/opt/my apps/sysknife".into(),
        socket: None,
    }
}

/// Each is moved into `folder`, wherever the environment says that it is.
fn targets<'a>(folder: &Path, launch: &'a Launch) -> Vec<Target<'a>> {
    let person = Person {
        name: "ann".into(),
        home: folder.into(),
    };
    let mut targets: Vec<_> = CLIENTS
        .iter()
        .flat_map(|client| client.targets(Scope::User, &person, launch))
        .filter(|target| !target.is_script())
        .collect();
    for target in &mut targets {
        target.path = folder.join(target.path.file_name().unwrap());
    }
    targets
}

/// Each file gets the seeds of its format, which start with a line that names it.
pub fn seeds() -> Vec<Vec<u8>> {
    let texts = listed(include_str!("../seeds/config.txt"));
    let launch = launch();
    let mut seeds = Vec::new();
    for (at, target) in (0..).zip(targets("/nowhere".as_ref(), &launch)) {
        let format = format!("{}\n", target.path.extension().unwrap().display());
        seeds.extend(
            texts
                .iter()
                .filter_map(|text| text.strip_prefix(format.as_bytes()))
                .map(|text| [&[at], text].concat()),
        );
    }
    seeds
}

pub fn check(data: &[u8]) {
    let Some((which, old)) = data.split_first() else {
        return;
    };
    let folder = TempDir::new().unwrap();
    let launch = launch();
    let targets = targets(folder.path(), &launch);
    let target = &targets[usize::from(*which) % targets.len()];
    fs::write(&target.path, old).unwrap();
    check_setup(target, old);
    fs::write(&target.path, old).unwrap();
    check_wrapping(&target.path, old, &launch);
}

fn check_setup(target: &Target, old: &[u8]) {
    let saved = || fs::read(&target.path).unwrap_or_default();
    for change in target.plan(Goal::Add).into_iter().flatten() {
        assert!(!change.diff().is_empty());
    }
    if target.apply(Goal::Add).is_err() {
        return assert_eq!(saved(), old, "a file that is refused is left alone");
    }
    assert!(
        target
            .plan(Goal::Add)
            .expect("what was saved parses")
            .is_none(),
        "a second run changes it again"
    );
    let Some(before) = values(&target.path, old).filter(|value| !value.to_string().contains(NAME))
    else {
        let _ = target.apply(Goal::Remove);
        return;
    };
    let new = saved();
    let after = values(&target.path, &saved()).expect("what was saved parses");
    assert!(
        keeps(&after, &before) && after.to_string().contains(NAME),
        "{before} became {after}"
    );
    target.apply(Goal::Remove).unwrap();
    assert_eq!(saved(), old, "removing brings back the same bytes");

    // With no backup, it has to be edited out.
    fs::write(&target.path, new).unwrap();
    if target.apply(Goal::Remove).is_ok() {
        assert!(
            values(&target.path, &saved()).is_some_and(|value| !value.to_string().contains(NAME))
        );
    }
}

/// The plans are saved here, because `apply` would run git.
fn check_wrapping(path: &Path, old: &[u8], launch: &Launch) {
    let file = ServerFile::named(path.into());
    let wish = Wish {
        launch,
        undo: false,
        remote: true,
        names: &[],
    };
    let Ok(plan) = file.plan(wish) else { return };
    assert_eq!(plan.diff().is_empty(), !plan.changes());
    fs::write(path, plan.text()).unwrap();
    let again = file.plan(wish).expect("what was saved parses");
    assert!(!again.changes(), "a second run changes it again");
    assert!(
        again
            .servers
            .iter()
            .map(|server| &server.name)
            .eq(plan.servers.iter().map(|server| &server.name)),
        "a server is lost"
    );

    let Some(before) = values(path, old).filter(|value| !value.to_string().contains(NAME)) else {
        return;
    };
    let after = values(path, plan.text().as_bytes()).expect("what was saved parses");
    let holds_servers =
        |key: &str| ["mcpServers", "servers", "mcp", "mcp_servers", "projects"].contains(&key);
    assert!(
        before
            .as_object()
            .into_iter()
            .flatten()
            .all(|(key, value)| holds_servers(key) || after[key] == *value)
    );
    if let Ok(undone) = file.plan(Wish { undo: true, ..wish }) {
        let wrapped = plan
            .servers
            .iter()
            .map(|server| server.state == ServerState::Wrapped);
        assert!(
            wrapped.eq(undone
                .servers
                .iter()
                .map(|server| server.state == ServerState::Unwrapped)),
            "it cannot be undone"
        );
    }
}

/// Read without sysknife's own code.
fn values(path: &Path, bytes: &[u8]) -> Option<Value> {
    let text = str::from_utf8(bytes).ok()?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let value: Value = match path.extension()?.to_str()? {
        "toml" => toml::from_str(text).ok()?,
        "yaml" => serde_saphyr::from_str(text).ok()?,
        _ => jsonc_parser::parse_to_value(text, &Default::default())
            .ok()?
            .map_or(Value::Null, plain),
    };
    Some(if value.is_null() { json!({}) } else { value })
}

/// Numbers are compared as they are written.
fn plain(value: jsonc_parser::JsonValue) -> Value {
    use jsonc_parser::JsonValue::*;
    match value {
        String(text) => text.into(),
        Number(digits) => json!({"number": digits}),
        Boolean(it) => it.into(),
        Object(members) => members
            .into_iter()
            .map(|(name, value)| (name, plain(value)))
            .collect(),
        Array(items) => items.into_iter().map(plain).collect(),
        Null => Value::Null,
    }
}

/// Whether `new` only adds to `old`.
fn keeps(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => old
            .iter()
            .all(|(key, old)| new.get(key).is_some_and(|new| keeps(new, old))),
        (Value::Array(new), Value::Array(old)) => new.starts_with(old),
        _ => old.is_null() || new == old,
    }
}
