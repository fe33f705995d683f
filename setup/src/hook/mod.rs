//! sysknife's hook among a client's hooks.

pub mod formats;

use std::path::Path;

use serde_json::{Map, Value, json};
use sysknife_hook::CLIENT_TIMEOUT;

use crate::Launch;
use crate::server::NAME;

/// How one client keeps its hooks.
pub struct Hooks {
    pub user_file: &'static str,
    pub project_file: &'static str,
    /// The key that holds the events.
    pub key: &'static str,
    /// Each with the tools that it is for; without any, it is for all.
    pub events: &'static [(&'static str, &'static str)],
    /// An event lists groups of handlers, and not handlers.
    pub is_nested: bool,
    pub has_version: bool,
    pub command_key: &'static str,
    /// Its key, and how many of its units make a second.
    pub timeout: Option<(&'static str, u64)>,
    /// The handler's other fields, as JSON.
    pub fields: &'static str,
    /// A call of its shell tool, as JSON with the string `COMMAND`.
    pub sample: &'static str,
}

#[derive(Clone, Copy)]
pub struct Hook<'a> {
    pub format: &'static Hooks,
    pub launch: &'a Launch,
}

impl Hook<'_> {
    /// Ours for `event`, with the program and its arguments.
    pub fn handler<'v>(
        &self,
        document: &'v Value,
        event: &str,
    ) -> Option<(&'v Value, Vec<String>)> {
        let (_, pointer) = self.find(document, event)?;
        document
            .pointer(&pointer)
            .and_then(|handler| Some((handler, self.words(handler)?)))
    }

    pub fn is_in(&self, document: &Value) -> bool {
        self.format
            .events
            .iter()
            .any(|(event, _)| self.find(document, event).is_some())
    }

    /// What the user has changed or added in the handler stays, except for the program. So does its place, by which
    /// Codex remembers that it is trusted.
    pub fn add(&self, document: &mut Value) -> Result<(), String> {
        let Hooks {
            key,
            is_nested,
            has_version,
            ..
        } = *self.format;
        if has_version && document["version"].is_null() {
            document["version"] = 1.into();
        }
        for (event, tools) in self.format.events {
            if let Some((_, pointer)) = self.find(document, event) {
                self.complete(document.pointer_mut(&pointer).expect("it was found there"));
                continue;
            }
            let mut entry = if tools.is_empty() {
                json!({})
            } else {
                json!({"matcher": tools})
            };
            if is_nested {
                entry["hooks"] = json!([{}]);
            }
            self.complete(if is_nested {
                &mut entry["hooks"][0]
            } else {
                &mut entry
            });
            if !matches!(document[key], Value::Null | Value::Object(_)) {
                return Err(format!("`{key}` does not hold hooks by event"));
            }
            match &mut document[key][event] {
                Value::Array(entries) => entries.push(entry),
                entries @ Value::Null => *entries = json!([entry]),
                _ => return Err(format!("`{key}.{event}` is not a list")),
            }
        }
        Ok(())
    }

    /// `before` is the document as it was without the hook.
    pub fn remove(&self, document: &mut Value, before: &Value) {
        let key = self.format.key;
        if !self.is_in(document) {
            return;
        }
        for (event, _) in self.format.events {
            while let Some(((entry, handler), _)) = self.find(document, event) {
                let entries = document[key][event]
                    .as_array_mut()
                    .expect("it was found there");
                match entries[entry]
                    .get_mut("hooks")
                    .and_then(Value::as_array_mut)
                {
                    Some(handlers) if self.format.is_nested && handlers.len() > 1 => {
                        handlers.remove(handler)
                    }
                    _ => entries.remove(entry),
                };
            }
            prune(&mut document[key], event, &before[key]);
        }
        prune(document, key, before);
    }

    /// Its entry and its place in that, also as a JSON pointer.
    fn find(&self, document: &Value, event: &str) -> Option<((usize, usize), String)> {
        let Hooks { key, is_nested, .. } = *self.format;
        let is_ours = |handler: &Value| self.words(handler).is_some();
        for (at, entry) in document[key][event].as_array()?.iter().enumerate() {
            if !is_nested {
                if is_ours(entry) {
                    return Some(((at, 0), format!("/{key}/{event}/{at}")));
                }
            } else if let Some(handlers) = entry["hooks"].as_array()
                && let Some(within) = handlers.iter().position(is_ours)
            {
                return Some(((at, within), format!("/{key}/{event}/{at}/hooks/{within}")));
            }
        }
        None
    }

    /// None unless it is ours.
    fn words(&self, handler: &Value) -> Option<Vec<String>> {
        let words = shlex::split(handler[self.format.command_key].as_str()?)?;
        let [program, verb, rest @ ..] = &words[..] else {
            return None;
        };
        let is_ours = (Path::new(program).ends_with(NAME) || *program == self.launch.program)
            && verb == "hook";
        // Anything more is a script of the user's own.
        let is_plain = rest.chunks(2).all(
            |pair| matches!(pair, [option, _] if option == "--policy" || option == "--socket"),
        );
        (is_ours && is_plain).then_some(words)
    }

    fn complete(&self, handler: &mut Value) {
        let Hooks {
            command_key,
            timeout,
            fields,
            ..
        } = *self.format;
        let old = self.words(handler).unwrap_or_default();
        let socket = self.launch.socket.as_ref();
        let kept = old
            .chunks(2)
            .skip(1)
            .filter(|pair| pair[0] != "--socket" || socket.is_none())
            .flatten()
            .cloned();
        let mut words = vec![self.launch.program.clone(), "hook".into()];
        words.extend(
            kept.chain(
                socket
                    .into_iter()
                    .flat_map(|path| ["--socket".into(), path.clone()]),
            ),
        );
        let mut wanted: Map<_, _> = serde_json::from_str(fields).expect("a test reads each");
        wanted.extend(
            timeout.map(|(key, units)| (key.into(), (CLIENT_TIMEOUT.as_secs() * units).into())),
        );
        if words != old {
            handler[command_key] = shlex::try_join(words.iter().map(String::as_str))
                .expect("a path has no zero byte")
                .into();
        }
        for (key, value) in wanted {
            if handler[&key].is_null() {
                handler[&key] = value;
            }
        }
    }
}

/// Takes out what is empty, unless it was there before.
fn prune(holder: &mut Value, key: &str, before: &Value) {
    let is_empty = holder[key] == json!([]) || holder[key] == json!({});
    if is_empty
        && before.get(key).is_none()
        && let Some(fields) = holder.as_object_mut()
    {
        fields.shift_remove(key);
    }
}
