//! Asks Codex whether it trusts a hook. Only Codex knows how it hashes one.

use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

use super::PATIENCE;
use crate::Person;

const MAX_ANSWER_BYTES: u64 = 4 << 20;

/// Of `handlers`, each an event with its command, the events at which Codex would not run it. None if Codex cannot be
/// asked.
pub async fn untrusted<'e>(
    file: &Path,
    handlers: &[(&'e str, &Value)],
    person: &Person,
) -> Option<Vec<&'e str>> {
    let listing = tokio::time::timeout(PATIENCE, list_hooks(person))
        .await
        .ok()??;
    let hooks = listing["data"]
        .as_array()?
        .iter()
        .filter_map(|entry| entry["hooks"].as_array())
        .flatten();
    let trusted: Vec<_> = hooks
        .filter(|hook| {
            hook["key"]
                .as_str()
                .is_some_and(|key| key.starts_with(&*file.to_string_lossy()))
        })
        .filter(|hook| {
            hook["enabled"] != false
                && (hook["trustStatus"] == "trusted" || hook["trustStatus"] == "managed")
        })
        .collect();
    let runs = |event: &str, command: &Value| {
        let is_for_event = |hook: &Value| {
            hook["eventName"]
                .as_str()
                .is_some_and(|name| name.eq_ignore_ascii_case(event))
        };
        trusted
            .iter()
            .any(|hook| is_for_event(hook) && hook["command"] == *command)
    };
    Some(
        handlers
            .iter()
            .filter(|(event, command)| !runs(event, command))
            .map(|(event, _)| *event)
            .collect(),
    )
}

async fn list_hooks(person: &Person) -> Option<Value> {
    let mut codex = Command::new("codex");
    codex
        .arg("app-server")
        .env("HOME", &person.home)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut codex = codex.kill_on_drop(true).spawn().ok()?;
    let (mut input, output) = codex.stdin.take().zip(codex.stdout.take())?;
    let mut lines = BufReader::new(output.take(MAX_ANSWER_BYTES)).lines();
    let mut ask = async |before: &str, id: u8, method: &str, params: Value| {
        let request = json!({"id": id, "method": method, "params": params});
        input
            .write_all(format!("{before}{request}\n").as_bytes())
            .await
            .ok()?;
        loop {
            let mut answer: Value = serde_json::from_str(&lines.next_line().await.ok()??).ok()?;
            if answer["id"] == id {
                return answer.get_mut("result").map(Value::take);
            }
        }
    };
    ask(
        "",
        1,
        "initialize",
        json!({"clientInfo": {"name": "sysknife", "version": env!("CARGO_PKG_VERSION")}}),
    )
    .await?;
    ask(
        "{\"method\":\"initialized\"}\n",
        2,
        "hooks/list",
        json!({"cwds": [std::env::current_dir().ok()?]}),
    )
    .await
}
