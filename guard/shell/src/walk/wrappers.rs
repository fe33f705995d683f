//! Programs that run other commands or code.

use super::program::Invocation;
use super::state::Key;
use super::{Input, Machine, Walk};
use crate::Access;
use crate::arguments::{Arguments, Syntax};
use crate::find::Search;
use crate::hazard::Hazard;
use crate::place::file_name;
use crate::program::{Language, Program, Reach, Runs};
use crate::rules::{self, IndexEntry};
use crate::value::{GAP, Taint, UNKNOWN, Value, has_unknown};

/// Where a wrapper's own words end, and where the wrapped ones start.
pub(super) struct Wrapping {
    pub program: &'static Program,
    runs: Runs,
    pub own: usize,
    inner: usize,
}

/// By the first description that fits the words before the wrapped command.
pub(super) fn split(
    entry: &'static IndexEntry,
    common: &Syntax<'static>,
    words: &[Value],
) -> Option<Wrapping> {
    let mut roughly = None;
    entry.program.iter().find_map(|program| {
        let runs = program.runs?;
        let roughly = roughly.get_or_insert_with(|| Arguments::read(&words[1..], common));
        let pattern = program
            .when
            .iter()
            .find(|pattern| pattern.end_of_steps(&roughly.operands).is_some())?;
        let mut syntax = common.clone();
        syntax.add(program);
        let all = Arguments::read(&words[1..], &syntax);
        let inner = match runs {
            Runs::AfterSeparator => all.separator? + 2,
            _ => {
                all.operands
                    .get(pattern.end_of_steps(&all.operands)?)?
                    .index
                    + 1
            }
        };
        let own = if runs == Runs::MaybeCommand {
            words.len()
        } else {
            inner
        };
        let arguments = Arguments::read(&words[1..own], &syntax);
        let fits = program
            .when
            .iter()
            .any(|pattern| pattern.matches(&arguments))
            && !rules::is_excepted(&program.unless, &arguments);
        fits.then_some(Wrapping {
            program,
            runs,
            own,
            inner,
        })
    })
}

/// Whether a program that can read its code from standard input does so, given these words.
fn is_interactive(language: Language, words: &[Value]) -> bool {
    let mut arguments = words.iter().skip(1).map(|word| &*word.text);
    match language {
        Language::Patch => false,
        Language::Shell => {
            !arguments.any(|word| matches!(word, "--help" | "--version" | "-V" | "-G" | "-T"))
        }
        Language::Sql => !arguments.any(|word| {
            matches!(
                word,
                "--help" | "--version" | "-version" | "-V" | "--list" | "-l" | "-f"
            ) || word.starts_with("--file")
        }),
        _ => arguments.all(|word| matches!(word, "-" | "-i" | "-q" | "-u" | "--interactive")),
    }
}

impl Walk<'_> {
    /// What the code and commands that `call` runs print. None if it runs nothing.
    pub(super) fn inner(
        &mut self,
        call: &Invocation,
        wrapping: Option<&Wrapping>,
        input: Input,
    ) -> Option<Value> {
        if wrapping.is_none() && !call.any(|program| !program.code.is_empty()) {
            return None;
        }
        let mut has_run = true;
        let output = self.nested(|walk| {
            if call.reaches(Reach::Container) {
                walk.scope.machine = Machine::Container;
            } else if call.reaches(Reach::Remote) || call.reaches(Reach::Network) {
                walk.scope.machine = walk.scope.machine.max(Machine::Remote);
            }
            let mut output = wrapping.map(|wrapping| walk.wrapped(call, wrapping, input));
            for (program, pattern) in &call.programs {
                for code in call.select(&program.code, pattern) {
                    let printed = walk
                        .in_subshell(|walk| walk.code(program.language, &code, call.words, input));
                    output.get_or_insert_default().push(&printed);
                }
            }
            let reader = call
                .programs
                .iter()
                .find(|(program, _)| program.code.contains("stdin"));
            if output.is_none()
                && let Some((program, _)) = reader
            {
                output = Some(walk.standard_input(program.language, call.words, input));
            }
            has_run = output.is_some();
            output.unwrap_or_default()
        });
        if !has_run {
            return None;
        }
        // Only a shell's output is followed closely enough to be known.
        let is_shell = !call.any(|program| program.language != Language::Shell)
            || call.words[0].text.starts_with('.');
        if is_shell {
            return Some(output);
        }
        let input_taint = input.map(|input| input.taint).unwrap_or_default();
        Some(Value::unknown(output.taint | input_taint))
    }

    fn standard_input(&mut self, language: Language, words: &[Value], input: Input) -> Value {
        let mut output = Value::unknown(if language == Language::Shell {
            Taint::SHELL
        } else {
            Taint::default()
        });
        if language == Language::Shell && input.is_none() && self.state.get(&Key::Socket).is_some()
        {
            self.raise_hazard(Hazard::ShellConnected, words);
        }
        self.opens_prompt |= input.is_none() && is_interactive(language, words);
        if let Some(code) = input {
            let printed = self.in_subshell(|walk| walk.code(language, code, words, None));
            output = if has_unknown(&code.text) {
                Value::unknown(output.taint | printed.taint)
            } else {
                printed
            };
        }
        output
    }

    fn wrapped(&mut self, call: &Invocation, wrapping: &Wrapping, input: Input) -> Value {
        let words = call.words;
        let rest = &call.words[wrapping.inner..];
        let language = wrapping.program.language;
        let Some(first) = rest.first() else {
            return Value::default();
        };
        let line = |walk: &mut Self| {
            walk.in_subshell(|walk| {
                walk.code(Language::Shell, &Value::joined(rest, ' '), words, input)
            })
        };
        match wrapping.runs {
            Runs::Command
                if first.text.contains([' ', ';', '|']) && !first.text.contains('=')
                    || rest.len() == 1 && first.text.contains(' ') =>
            {
                line(self)
            }
            // These two run in the same shell, so that a `cd` lasts.
            Runs::Command if matches!(&*words[0].text, "builtin" | "command") => {
                self.run(rest, input)
            }
            Runs::Command | Runs::AfterSeparator | Runs::MaybeCommand => {
                self.in_subshell(|walk| walk.run(rest, input))
            }
            Runs::Line => line(self),
            Runs::Shell => self.with_positional(rest.get(2..).unwrap_or_default(), |walk| {
                if let Some(name) = rest.get(1) {
                    walk.state.set_one(Key::Variable("0".into()), name.clone());
                }
                walk.code(Language::Shell, first, words, input)
            }),
            Runs::Script => self.with_positional(&rest[1..], |walk| {
                let content = walk.access(Access::Copy, first, words);
                // Rules know some scripts, such as `manage.py`, by name.
                if first.text.contains('.') && rules::lookup(file_name(&first.text)).is_some() {
                    return walk.run(rest, input);
                }
                if let Some(program) = program_of_package(&first.text) {
                    let words = [&[first.with(program)], &rest[1..]].concat();
                    return walk.run(&words, input);
                }
                walk.script_file(language, first, content, words, input)
            }),
            Runs::Xargs => {
                let mut placeholder = call.arguments.values("-I|-J").map(|(_, text)| text).next();
                placeholder =
                    placeholder.or(call.arguments.named("-i|--replace").next().map(|_| "{}"));
                let by_line =
                    placeholder.is_some() || call.arguments.named("-0|-d|--null").next().is_some();
                self.run_for_items(rest, placeholder, &items(input, by_line), |walk, words| {
                    walk.run(words, None)
                })
            }
            Runs::Parallel => {
                let (command, listed) = rest.split_at(
                    rest.iter()
                        .position(|word| word.text == ":::")
                        .unwrap_or(rest.len()),
                );
                let items = if listed.is_empty() {
                    items(input, true)
                } else {
                    listed[1..].to_vec()
                };
                let placeholder = command
                    .iter()
                    .any(|word| word.text.contains("{}"))
                    .then_some("{}");
                let run_line = |walk: &mut Self, words: &[Value]| {
                    walk.code(Language::Shell, &Value::joined(words, ' '), words, None)
                };
                let mut output = Value::unknown(Taint::default());
                for item in &items {
                    // parallel quotes each item, unless the items are the commands.
                    let needs_quotes = !command.is_empty() && item.text.contains(' ');
                    let quoted = item.with(format!("'{}'", item.text.replace('\'', r"'\''")));
                    let item = if needs_quotes && placeholder.is_none() {
                        &quoted
                    } else {
                        item
                    };
                    output = self.run_for_items(
                        command,
                        placeholder,
                        std::slice::from_ref(item),
                        run_line,
                    );
                }
                output
            }
        }
    }

    pub(super) fn with_positional(
        &mut self,
        arguments: &[Value],
        run: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        self.in_subshell(|walk| {
            walk.state
                .set_one(Key::Variable("@".into()), Value::joined(arguments, GAP));
            run(walk)
        })
    }

    /// A file that was already there is an unknown program. One that this command makes is followed.
    pub(super) fn script_file(
        &mut self,
        language: Language,
        file: &Value,
        content: Value,
        words: &[Value],
        input: Input,
    ) -> Value {
        if matches!(&*file.text, "-" | "/dev/stdin" | "/dev/fd/0") {
            return self.standard_input(language, words, input);
        }
        let is_foreign = content.taint.has(Taint::DOWNLOADED | Taint::DECODED)
            || file.text.starts_with("/dev/fd/");
        if is_foreign
            || content
                .text
                .chars()
                .any(|character| character.is_ascii_graphic())
        {
            return self.code(
                language,
                &Value {
                    span: file.span,
                    ..content
                },
                words,
                input,
            );
        }
        Value::unknown(input.map(|input| input.taint).unwrap_or_default())
    }

    /// Runs `command` with each item in place of `placeholder`, or with all of them at its end.
    fn run_for_items(
        &mut self,
        command: &[Value],
        placeholder: Option<&str>,
        items: &[Value],
        run: impl Fn(&mut Self, &[Value]) -> Value,
    ) -> Value {
        let Some(placeholder) = placeholder.filter(|placeholder| !placeholder.is_empty()) else {
            return self.in_subshell(|walk| run(walk, &[command, items].concat()));
        };
        let mut output = Value::default();
        let size = |item: &Value| {
            command
                .iter()
                .map(|word| {
                    word.text.len() + word.text.matches(placeholder).count() * item.text.len() + 16
                })
                .sum()
        };
        for item in items {
            if !self.spend(size(item)) {
                break;
            }
            let fill = |word: &Value| {
                if !word.text.contains(placeholder) {
                    return word.clone();
                }
                Value {
                    span: word.span,
                    ..item.with(word.text.replace(placeholder, &item.text))
                }
            };
            let words: Vec<Value> = command.iter().map(fill).collect();
            output.push(&self.in_subshell(|walk| run(walk, &words)));
        }
        output
    }

    pub(super) fn find(&mut self, search: Search, words: &[Value], input: Input) -> Value {
        let mut output = Value::joined(&search.found, '\n');
        self.spend(output.text.len());
        if search.deletes {
            for file in &search.found {
                self.access(Access::Delete, file, words);
            }
        }
        for file in &search.outputs {
            self.access(Access::Replace, file, words);
        }
        if search.formats || !search.commands.is_empty() {
            output = Value::unknown(Taint::default());
        }
        for command in search.commands {
            let placeholder = (!search.appends
                || command.iter().any(|word| word.text.contains("{}")))
            .then_some("{}");
            output.taint |= self
                .run_for_items(command, placeholder, &search.found, |walk, words| {
                    walk.run(words, input)
                })
                .taint;
        }
        output
    }
}

/// The program that a script in `node_modules` stands for, as `prisma` for `node_modules/prisma/build/index.js`.
fn program_of_package(script: &str) -> Option<&str> {
    let mut names = script.rsplit_once("node_modules/")?.1.split('/');
    match names.next()? {
        ".bin" => names.next(),
        scope if scope.starts_with('@') => match names.next()? {
            "cli" => Some(&scope[1..]),
            package => Some(package),
        },
        package => Some(package),
    }
}

fn items(input: Input, by_line: bool) -> Vec<Value> {
    let items: Vec<Value> = input
        .into_iter()
        .flat_map(|input| input.items(by_line))
        .collect();
    if items.is_empty() {
        vec![Value::of(UNKNOWN)]
    } else {
        items
    }
}
