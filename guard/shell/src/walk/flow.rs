//! Lists, pipelines, compound commands and redirections.

use std::collections::BTreeMap;

use super::env_files::only_filters_lines;
use super::state::{self, Key};
use super::{Input, Walk, network};
use crate::hazard::Hazard;
use crate::program::Language;
use crate::syntax::{Command, Kind, Link, List, Pipeline, Redirect, Word};
use crate::value::{GAP, Taint, Value};
use crate::{Access, Effect};

fn first_word<'a>(command: &Command<'a>) -> &'a str {
    match &command.kind {
        Kind::Simple { words, .. } => words.first().map_or("", |word| word.raw),
        Kind::Group(list) => list
            .last()
            .map_or("", |pipeline| first_word(&pipeline.commands[0])),
        _ => "",
    }
}

fn append(all: &mut Value, more: Value) {
    if all.text.is_empty() && all.taint == Taint::default() {
        *all = more
    } else {
        all.push(&more)
    }
}

impl Walk<'_> {
    /// Returns what it prints, as do the others here.
    pub(super) fn list(&mut self, list: &List, input: Input) -> Value {
        let mut output = Value::default();
        // The state's mark at the first `&&` or `||` of a chain, from where on commands may not run.
        let mut chain = None;
        for (at, pipeline) in list.iter().enumerate() {
            if pipeline.link != Link::Always {
                chain.get_or_insert(self.state.mark());
            } else if let Some(mark) = chain.take() {
                self.keep_old_values(mark);
            }
            if at > 0 && pipeline.link != Link::OnSuccess {
                let stops = matches!(
                    first_word(&pipeline.commands[0]),
                    "exit" | "return" | "continue" | "break" | "die"
                );
                self.after_cd(stops && pipeline.link == Link::OnFailure);
            }
            append(&mut output, self.pipeline(pipeline, input));
        }
        if let Some(mark) = chain {
            self.keep_old_values(mark);
        }
        output
    }

    fn keep_old_values(&mut self, mark: usize) {
        if self.spend(8 * (self.state.mark() - mark)) {
            self.state.keep_old_values(mark);
        }
    }

    fn after_cd(&mut self, is_checked: bool) {
        let Some(left) = self.state.get(&Key::FolderLeft) else {
            return;
        };
        self.state.set(Key::FolderLeft, None);
        if !is_checked
            && self.state.get(&Key::Option('e')).is_none()
            && self.state.get(&Key::FolderOnFailure).is_none()
        {
            self.state.set(Key::FolderOnFailure, Some(left));
        }
    }

    fn pipeline(&mut self, pipeline: &Pipeline, input: Input) -> Value {
        if let [command] = &pipeline.commands[..]
            && !pipeline.in_background
        {
            return self.redirected(command, input);
        }
        let is_running = |command: &&Command| {
            self.calling
                .iter()
                .any(|(key, _)| matches!(key, Key::Function(name) if name == first_word(command)))
        };
        let recursive_calls = pipeline.commands.iter().filter(is_running).count();
        if recursive_calls + usize::from(pipeline.in_background) > 1 {
            self.raise_hazard(Hazard::ForkBomb, &[self.whole()]);
        }
        let mut stream = None;
        let earlier_reads = self.env_reads.mark();
        let mut has_whole_lines = true;
        for command in &pipeline.commands {
            let names_printed = self.env_reads.names_printed;
            stream =
                Some(self.in_subshell(|walk| walk.redirected(command, stream.as_ref().or(input))));
            let is_simple = matches!(command.kind, Kind::Simple { .. });
            if has_whole_lines && is_simple && self.env_reads.names_printed > names_printed {
                self.env_reads.hide_since(earlier_reads);
            }
            has_whole_lines &= only_filters_lines(command);
        }
        stream.unwrap_or_default()
    }

    fn redirected(&mut self, command: &Command, input: Input) -> Value {
        let outer = std::mem::take(&mut self.round);
        let mut output = Value::default();
        while self.spend(8) {
            append(&mut output, self.once(command, input));
            if !self.round.advance() {
                break;
            }
        }
        let mut assigned = BTreeMap::<Key, Vec<Value>>::new();
        let round = std::mem::replace(&mut self.round, outer);
        for (key, value) in round.assigned {
            let values = assigned.entry(key).or_default();
            if round.total > 1 {
                state::merge(values, &value)
            } else {
                values.push(value)
            }
        }
        for (key, values) in assigned {
            self.state.set(key, Some(values.into()));
        }
        output
    }

    fn once(&mut self, command: &Command, input: Input) -> Value {
        let mut own_input = None;
        let mut targets = Vec::new();
        let earlier_effects = self.effects.len();
        for redirect in &command.redirects {
            match redirect {
                Redirect::Read(word) => {
                    let file = [self.expand_one(word, input)];
                    let access = if first_word(command) == "wc" {
                        Access::Copy
                    } else {
                        Access::Read
                    };
                    own_input = Some(
                        self.socket(&file)
                            .unwrap_or_else(|| self.access(access, &file[0], &file)),
                    );
                }
                Redirect::HereString(word) => own_input = Some(self.expand_whole(word, input)),
                Redirect::HereDocument(body) => {
                    own_input = Some(
                        body.get()
                            .map_or(Value::default(), |body| self.expand_whole(body, input)),
                    )
                }
                Redirect::Write { target, .. } if target.raw == "/dev/null" => {
                    targets.push((None, redirect))
                }
                Redirect::Write { target, .. } => {
                    targets.push((Some([self.expand_one(target, input)]), redirect))
                }
            }
        }
        let output = self.kind(&command.kind, own_input.as_ref().or(input));
        let mut is_diverted = false;
        for (file, redirect) in targets {
            let Redirect::Write {
                appends,
                takes_output,
                ..
            } = *redirect
            else {
                continue;
            };
            is_diverted |= takes_output
                && file
                    .as_ref()
                    .is_none_or(|files| !files[0].text.starts_with("/dev/std"));
            let Some(file) = file else { continue };
            if self.socket(&file).is_some() {
                self.send(output.taint, &file, &[network::UNKNOWN_HOST.into()]);
                continue;
            }
            // The shell empties the file before the command can read it.
            let read = Effect::File {
                access: Access::Read,
                path: self.resolved(&file[0].text),
            };
            let is_own_input = self.effects[earlier_effects..].contains(&read)
                && !matches!(first_word(command), "echo" | "printf");
            if !appends
                && takes_output
                && (is_own_input || own_input.is_none() && output.text.trim().is_empty())
            {
                self.emptied(&file[0], &file);
            }
            let access = if appends {
                Access::Edit
            } else {
                Access::Replace
            };
            self.access(access, &file[0], &file);
            if takes_output {
                self.remember(&file[0], &output, appends);
            }
        }
        if is_diverted {
            Value::default()
        } else {
            output
        }
    }

    /// What bash's `/dev/tcp/HOST/PORT` would yield.
    fn socket(&mut self, file: &[Value; 1]) -> Option<Value> {
        let address = file[0]
            .text
            .strip_prefix("/dev/tcp/")
            .or(file[0].text.strip_prefix("/dev/udp/"))?;
        self.note(Effect::Network {
            hosts: vec![network::host_of(address)],
            has_data: true,
        });
        if !address.starts_with("localhost/") && !address.starts_with("127.0.0.1/") {
            self.raise_hazard(Hazard::ShellSocket, file);
            self.state.set_one(Key::Socket, Value::default());
        }
        Some(Value::unknown(Taint::DOWNLOADED))
    }

    fn kind(&mut self, kind: &Kind, input: Input) -> Value {
        match kind {
            Kind::Simple { assignments, words } => self.simple(assignments, words, input),
            Kind::Subshell(list) => {
                self.nested(|walk| walk.in_subshell(|walk| walk.list(list, input)))
            }
            Kind::Group(list) => self.nested(|walk| walk.list(list, input)),
            Kind::Branches { words, lists } => {
                let is_arithmetic = words.iter().any(|word| {
                    matches!(
                        word.raw,
                        "-eq" | "-ne" | "-lt" | "-le" | "-gt" | "-ge" | "-v"
                    )
                });
                for word in words {
                    let value = self.expand_whole(word, input);
                    if is_arithmetic {
                        self.evaluate_arithmetic(&value);
                    }
                }
                let mut output = Value::default();
                for list in lists {
                    append(&mut output, self.optional_list(list, input));
                }
                output
            }
            Kind::For { name, words, body } => {
                let mut values = Vec::new();
                match words {
                    Some(words) => {
                        for word in words {
                            self.expand(word, input, &mut values);
                        }
                    }
                    None => values = self.positional(),
                }
                // An item is never empty, whatever it came from.
                values = values.iter().flat_map(|value| value.items(true)).collect();
                self.state.set(
                    Key::Variable(name.to_string()),
                    (!values.is_empty()).then(|| values.into()),
                );
                self.optional_list(body, input)
            }
            Kind::Function { name, body } => {
                let body = Value {
                    span: self.scope.site.unwrap_or(body.span()),
                    ..Value::of(body.raw)
                };
                if let Some(earlier) = self.uncalled.insert(name.to_string(), body.clone()) {
                    self.call(Key::Function(name.to_string()), &earlier, None, None);
                }
                self.state.set_one(Key::Function(name.to_string()), body);
                Value::default()
            }
        }
    }

    fn optional_list(&mut self, list: &List, input: Input) -> Value {
        let mark = self.state.mark();
        let output = self.nested(|walk| walk.list(list, input));
        self.keep_old_values(mark);
        output
    }

    fn simple(&mut self, assignments: &[Word], words: &[Word], input: Input) -> Value {
        let mut values = Vec::with_capacity(words.len());
        let declares = words.first().is_some_and(|first| {
            matches!(
                first.raw,
                "export" | "local" | "declare" | "readonly" | "typeset"
            )
        });
        let earlier_reads = self.env_reads.mark();
        for word in words {
            if declares && word.raw.contains('=') {
                values.push(self.expand_whole(word, input))
            } else {
                self.expand(word, input, &mut values)
            }
        }
        if declares || words.first().is_some_and(|first| first.raw == "env") {
            self.env_reads.load_since(earlier_reads);
        }
        let earlier_reads = self.env_reads.mark();
        let mut earlier = Vec::new();
        for word in assignments {
            let assignment = self.expand_whole(word, input);
            let Some((key, value)) = self.assignment(&assignment) else {
                continue;
            };
            earlier.push((key.clone(), self.state.get(&key)));
            self.state.set_one(key.clone(), value.clone());
            if values.is_empty() {
                // In a long list both values are kept, which spares a search for each.
                if self.round.number == 0 && assignments.len() <= 8 {
                    self.round.assigned.retain(|(other, _)| *other != key);
                }
                self.round.assigned.push((key, value));
            }
        }
        // A variable that is only set for later commands is as likely to be printed by them.
        if !values.is_empty() {
            self.env_reads.load_since(earlier_reads);
        }
        let output = self.run(&values, input);
        for (key, old) in earlier.into_iter().rev() {
            self.state.set(key, old);
        }
        output
    }

    /// Runs a function or an alias. Without `arguments` they are unknown.
    pub(super) fn call(
        &mut self,
        key: Key,
        body: &Value,
        arguments: Option<&[Value]>,
        input: Input,
    ) -> Value {
        // One level of recursion shows what a function passes to itself.
        let call = (key, body.text.clone());
        let levels = self.calling.iter().filter(|running| **running == call);
        let is_deep = levels.count() > 1;
        if !self.spend(body.text.len()) || is_deep {
            return Value::unknown(Taint::default());
        }
        let all = Key::Variable("@".into());
        let earlier = self.state.get(&all);
        self.state.set(
            all.clone(),
            arguments.map(|words| [Value::joined(words, GAP)].into()),
        );
        self.calling.push(call);
        let output = self.code(Language::Shell, body, std::slice::from_ref(body), input);
        self.calling.pop();
        self.state.set(all, earlier);
        output
    }
}
