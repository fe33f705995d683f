//! sysknife's hook among a client's hooks.

pub mod formats;
pub mod script;

use std::path::Path;

use serde_json::{Map, Value, json};
use sysknife_hook::CLIENT_TIMEOUT;

use self::script::Script;
use crate::server::NAME;
use crate::{Launch, Scope};

/// One of the files through which a client calls the hook.
#[derive(Clone, Copy)]
pub enum HookFile {
    Shared(&'static Hooks),
    Own(&'static Script),
}

impl HookFile {
    /// As [`Person::expand`](crate::Person::expand) takes it.
    pub fn path(self, scope: Scope) -> &'static str {
        match (self, scope) {
            (Self::Shared(format), Scope::User) => format.user_file,
            (Self::Shared(format), Scope::Project) => format.project_file,
            (Self::Own(script), Scope::User) => script.user_file,
            (Self::Own(script), Scope::Project) => script.project_file,
        }
    }
}

/// How one client lists its hooks in a JSON file.
pub struct Hooks {
    pub user_file: &'static str,
    pub project_file: &'static str,
    /// The key that holds the events.
    pub key: &'static str,
    /// The same in a project's file, where that differs. If it is empty, the file holds only the events.
    pub project_key: Option<&'static str>,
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
    pub scope: Scope,
    pub launch: &'a Launch,
}

impl Hook<'_> {
    /// Whether ours for `event` is there, and is called for every tool that it should be.
    pub fn covers(&self, document: &Value, event: &str, tools: &str) -> bool {
        self.find(document, event).is_some_and(|((entry, _), _)| {
            let matcher = &self.events(document)[event][entry]["matcher"];
            let matcher = matcher.as_str().unwrap_or_default();
            matcher == tools || tools.is_empty() && matches!(matcher, "*" | ".*")
        })
    }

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
    /// Codex remembers that it is trusted, unless only some tools come to it there.
    pub fn add(&self, document: &mut Value) -> Result<(), String> {
        if self.format.has_version && document["version"].is_null() {
            document["version"] = 1.into();
        }
        let key = self.key();
        for (event, tools) in self.format.events {
            let mut handler = json!({});
            if let Some((place, pointer)) = self.find(document, event) {
                let is_covered = self.covers(document, event, tools);
                let found = document.pointer_mut(&pointer).expect("it was found there");
                self.complete(found);
                if is_covered {
                    continue;
                }
                handler = self.take_out(document, event, place);
            }
            self.complete(&mut handler);
            let mut entry = if self.format.is_nested {
                json!({"hooks": [handler]})
            } else {
                handler
            };
            let fields = entry.as_object_mut().expect("a handler is an object");
            fields.shift_remove("matcher");
            if !tools.is_empty() {
                fields.shift_insert(0, "matcher".into(), (*tools).into());
            }
            if !matches!(self.events(document), Value::Null | Value::Object(_)) {
                return Err(format!("`{key}` does not hold hooks by event"));
            }
            match &mut self.events_mut(document)[event] {
                Value::Array(entries) => entries.push(entry),
                entries @ Value::Null => *entries = json!([entry]),
                _ => return Err(format!("`{event}` is not a list of hooks")),
            }
        }
        Ok(())
    }

    /// `before` is the document as it was without the hook.
    pub fn remove(&self, document: &mut Value, before: &Value) {
        if !self.is_in(document) {
            return;
        }
        for (event, _) in self.format.events {
            while let Some((place, _)) = self.find(document, event) {
                self.take_out(document, event, place);
            }
            prune(self.events_mut(document), event, self.events(before));
        }
        prune(document, self.key(), before);
    }

    /// Returns the handler. Its entry goes too, unless that has others.
    fn take_out(
        &self,
        document: &mut Value,
        event: &str,
        (entry, handler): (usize, usize),
    ) -> Value {
        let entries = self.events_mut(document)[event].as_array_mut();
        let entries = entries.expect("it was found there");
        if !self.format.is_nested {
            return entries.remove(entry);
        }
        let handlers = entries[entry]["hooks"].as_array_mut();
        let handlers = handlers.expect("it was found there");
        let taken = handlers.remove(handler);
        if handlers.is_empty() {
            entries.remove(entry);
        }
        taken
    }

    fn key(&self) -> &'static str {
        match (self.scope, self.format.project_key) {
            (Scope::Project, Some(key)) => key,
            _ => self.format.key,
        }
    }

    fn events<'v>(&self, document: &'v Value) -> &'v Value {
        match self.key() {
            "" => document,
            key => &document[key],
        }
    }

    fn events_mut<'v>(&self, document: &'v mut Value) -> &'v mut Value {
        match self.key() {
            "" => document,
            key => &mut document[key],
        }
    }

    /// Its entry and its place in that, also as a JSON pointer.
    fn find(&self, document: &Value, event: &str) -> Option<((usize, usize), String)> {
        let list = match self.key() {
            "" => format!("/{event}"),
            key => format!("/{key}/{event}"),
        };
        let is_ours = |handler: &Value| self.words(handler).is_some();
        for (at, entry) in document.pointer(&list)?.as_array()?.iter().enumerate() {
            if !self.format.is_nested {
                if is_ours(entry) {
                    return Some(((at, 0), format!("{list}/{at}")));
                }
            } else if let Some(handlers) = entry["hooks"].as_array()
                && let Some(within) = handlers.iter().position(is_ours)
            {
                return Some(((at, within), format!("{list}/{at}/hooks/{within}")));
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
