//! A conversation through the proxy. A line that starts with `<` is the server's, and any other the client's.
//!
//! A first line `task` puts it under `TASK`, and `TOKEN` stands for a secret. There is no server, and a proxy never
//! dry-runs.

use std::fs;

use serde_json::Value;
use serde_json::value::RawValue;
use sysknife_guard::content::without_half_characters;
use sysknife_proxy::offline::{Relay, events};
use sysknife_proxy::{Options, Server};
use sysknife_shell::{Surroundings, assess, resolve};

use crate::{TOKEN, is_json, listed, new_user};

const TASK: &str = r#"{"root": "app", "resources": ["note://open/*"], "prompts": ["greet"], "tools": {
    "read_file": {"paths": ["src/**"]}, "list_directory": {"paths": ["src/**"]},
    "send": {"arguments": {"to": "ann"}, "max_calls": 1}}}"#;
const TOOLS: [&str; 3] = ["read_file", "list_directory", "send"];
const MAX_LINES: usize = 32;

pub fn seeds() -> Vec<Vec<u8>> {
    listed(include_str!("../seeds/relay.txt"))
}

pub fn check(data: &[u8]) {
    let whole = events([data].into_iter());
    assert_eq!(
        events(data.chunks(1 + data.len() % 7)),
        whole,
        "events depend on where the stream is cut"
    );
    assert_eq!(
        events(whole.iter().map(String::as_bytes)).len(),
        whole.len(),
        "an event is written as several"
    );

    let (home, folders) = new_user();
    let has_task = data.starts_with(b"task\n");
    let task = home.path().join("task.json");
    let root = home.path().join("app");
    if has_task {
        fs::create_dir_all(root.join("src"))
            .and_then(|()| fs::write(&task, TASK))
            .unwrap();
    }
    let options = Options {
        stand_in: None,
        server: Server::Program(vec!["never-started".into()]),
        name: None,
        task: has_task.then_some(task),
        listen: None,
        timeout: None,
        socket: home.path().join("no.sock"),
        folders,
        announce: |_| {},
    };
    let mut relay = Relay::open(&options).unwrap();
    let mut seen = Seen {
        root: has_task.then(|| root.to_str().unwrap().into()),
        sends: 0,
    };
    for line in data
        .split(|byte| *byte == b'\n')
        .skip(usize::from(has_task))
        .take(MAX_LINES)
    {
        let line =
            str::from_utf8(line).map_or(line.to_vec(), |text| text.replace("TOKEN", TOKEN).into());
        let from_server = line.strip_prefix(b"<");
        let [to_server, to_client] =
            relay.take(from_server.unwrap_or(&line), from_server.is_some());
        let onward = messages(&to_server);
        let back = messages(&to_client);
        for message in &onward {
            seen.by_server(message);
        }
        if from_server.is_some() {
            assert!(
                onward.iter().all(|message| message.get("method").is_none()),
                "the server makes the proxy call it"
            );
            let mut parts = back
                .iter()
                .flat_map(|message| [&message["result"], &message["params"], &message["error"]]);
            assert!(
                !parts.any(shows_token),
                "a token reaches the client: {to_client:?}"
            );
        } else if !line.contains(&b'[') {
            assert!(
                to_server.is_empty() || to_client.is_empty(),
                "a call is both refused and sent: {to_server:?}"
            );
        }
    }
}

/// As a lenient parser reads them, which takes the last of two members with one name.
fn messages(frames: &[String]) -> Vec<Value> {
    let read = |frame: &String| -> Vec<Value> {
        assert!(
            is_json(frame) && !frame.contains(['\n', '\r']),
            "{frame:?} is not one line of JSON"
        );
        let batch = serde_json::from_str::<Vec<&RawValue>>(frame);
        let texts = batch.map_or(vec![&**frame], |items| {
            items.into_iter().map(RawValue::get).collect()
        });
        assert!(
            texts.iter().all(|text| text.starts_with('{')),
            "{frame} holds what is no message"
        );
        texts
            .into_iter()
            .filter_map(|text| serde_json::from_str(&without_half_characters(text)).ok())
            .collect()
    };
    frames.iter().flat_map(read).collect()
}

fn shows_token(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(shows_token),
        Value::Object(members) => value["text"] == TOKEN || members.values().any(shows_token),
        _ => false,
    }
}

struct Seen {
    /// The task's, if there is one.
    root: Option<String>,
    sends: u32,
}

impl Seen {
    fn by_server(&mut self, message: &Value) {
        let params = &message["params"];
        let arguments = &params["arguments"];
        let name = params["name"].as_str().unwrap_or_default();
        let method = message["method"]
            .as_str()
            .unwrap_or_default()
            .to_lowercase();
        if let ("tools/call", "run_command", Some(command)) =
            (&*method, name, arguments["command"].as_str())
        {
            let findings = assess(
                command,
                &Surroundings {
                    cwd: "/srv/app",
                    home: "/srv",
                    ..Default::default()
                },
            )
            .findings;
            assert!(
                !findings
                    .iter()
                    .any(|finding| finding.rule == "git.reset-hard"),
                "a held command is sent: {message}"
            );
        }
        let Some(root) = &self.root else { return };
        let is_allowed = match (&*method, name) {
            ("tools/call", "send") => {
                self.sends += 1;
                self.sends == 1 && arguments["to"] == "ann"
            }
            ("tools/call", "read_file") => arguments["path"]
                .as_str()
                .is_none_or(|path| resolve("/", path).starts_with(&format!("{root}/src"))),
            ("tools/call", _) => TOOLS.contains(&name),
            ("prompts/get", _) => name == "greet",
            ("resources/read", _) => params["uri"]
                .as_str()
                .is_some_and(|uri| uri.starts_with("note://open/")),
            _ => true,
        };
        assert!(is_allowed, "what the task forbids is sent: {message}");
    }
}
