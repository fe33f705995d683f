//! Runs one command: finds what is known of its program, and applies the rules for it.

use sysknife_base::wildcard;

use super::files::has_extension;
use super::state::Key;
use super::{Input, Walk, report};
use crate::arguments::{Arguments, Syntax};
use crate::find::Search;
use crate::pattern::{Pattern, select};
use crate::place::{Target, file_name};
use crate::rules::{self, Language, Program, Shelf};
use crate::syntax::assigned_name;
use crate::value::{MAYBE_EMPTY, Taint, Value, has_unknown};
use crate::{Access, Place, allowlist};

/// A command, as far as it is its program's own.
pub(super) struct Invocation<'c> {
    pub words: &'c [Value],
    pub arguments: Arguments<'c>,
    /// The descriptions that fit it.
    pub programs: Vec<(&'static Program, &'static Pattern)>,
}

impl Invocation<'_> {
    pub fn select(&self, selectors: &str, pattern: &Pattern) -> Vec<Value> {
        select(
            selectors,
            pattern.own_operands(&self.arguments),
            &self.arguments,
        )
    }

    pub fn any(&self, has: impl Fn(&Program) -> bool) -> bool {
        self.programs.iter().any(|(program, _)| has(program))
    }
}

/// Also under the names `python3.12`, `prisma@5`, `mkfs.ext4` and `git.exe`.
fn shelf_for(name: &str) -> Option<&'static Shelf> {
    let plain = || {
        let name = name
            .split('@')
            .next()
            .unwrap_or(name)
            .trim_end_matches(".exe");
        if name.starts_with("mkfs.") {
            "mkfs"
        } else {
            name.trim_end_matches(|character: char| {
                character.is_ascii_digit() || character == '.' || character == '-'
            })
        }
    };
    let find = |name: &str| {
        rules::shelf(name)
            .filter(|_| !name.contains(' '))
            .map(|(_, shelf)| shelf)
    };
    find(name).or_else(|| {
        Some(plain())
            .filter(|plain| plain.len() < name.len())
            .and_then(find)
    })
}

/// The entries whose pattern is only a name hold for every call.
pub(super) fn common_syntax(shelf: &'static Shelf) -> Syntax<'static> {
    let mut syntax = Syntax::default();
    shelf
        .program
        .iter()
        .filter(|program| program.when.iter().any(Pattern::is_bare))
        .for_each(|program| syntax.add(program));
    syntax
}

impl Walk<'_> {
    pub(super) fn run(&mut self, words: &[Value], input: Input) -> Value {
        let Some(first) = words.first().filter(|_| self.spend(words.len() * 4)) else {
            return Value::default();
        };
        self.nested(|walk| {
            let inherited = walk.scope.allowed.filter(|open| *open < words.len());
            walk.scope.allowed = inherited.or_else(|| allowlist::covering(words, walk.around));
            let name = file_name(&first.text);
            if let Some((key, value)) =
                assigned_name(&first.text).and_then(|_| walk.assignment(first))
            {
                // After `env` or `sudo`.
                walk.state.set_one(key, value);
                let assignments = words
                    .iter()
                    .skip(1)
                    .take_while(|word| assigned_name(&word.text).is_some())
                    .count();
                for word in &words[1..=assignments] {
                    walk.assignment(word)
                        .into_iter()
                        .for_each(|(key, value)| walk.state.set_one(key, value));
                }
                return walk.run(&words[assignments + 1..], input);
            }
            if has_unknown(name) || first.is_glob && wildcard::is_in(name) {
                return walk.hidden_program(words, input);
            }
            let defined = walk.defined(words, input);
            let output = walk.builtin(name, words, input).or_else(|| {
                let shelf = shelf_for(name);
                if shelf.is_none() && defined.is_some() {
                    return None;
                }
                Some(walk.program(name, shelf, words, input))
            });
            // A definition may not have been reached, so the program of that name is judged too.
            defined.or(output).unwrap_or_default()
        })
    }

    fn hidden_program(&mut self, words: &[Value], input: Input) -> Value {
        let first = &words[0];
        let rule = match () {
            () if first.taint.has(Taint::DOWNLOADED) => "download.run",
            () if first.taint.has(Taint::DECODED) => "download.decoded",
            () => "shell.opaque",
        };
        self.raise_named(rule, words);
        // As in `$SUDO rm`.
        let rest = words
            .iter()
            .position(|word| !word.text.chars().eq([MAYBE_EMPTY]))
            .filter(|at| *at > 0);
        rest.map(|at| self.run(&words[at..], input));
        Value::unknown(Taint::of(words) | input.map(|input| input.taint).unwrap_or_default())
    }

    /// A function, an alias, or a file that this command wrote.
    fn defined(&mut self, words: &[Value], input: Input) -> Option<Value> {
        let name = &words[0].text;
        if self.state.is_empty() {
            return None;
        }
        if name.contains('/') {
            let path = self.resolved(name);
            let content = self.recall(|| Key::File(path))?;
            let language = match content
                .text
                .lines()
                .next()
                .filter(|line| line.starts_with("#!"))
            {
                Some(line) if line.contains("python") => Language::Python,
                Some(line) if line.contains("node") => Language::Javascript,
                Some(line) if line.contains("perl") => Language::Perl,
                Some(line) if line.contains("ruby") => Language::Ruby,
                _ => Language::Shell,
            };
            return Some(self.with_positional(&words[1..], |walk| {
                walk.script_file(language, &words[0], content, words, input)
            }));
        }
        let (key, body) = [Key::Function(name.clone()), Key::Alias(name.clone())]
            .into_iter()
            .find_map(|key| Some((key.clone(), self.recall(|| key)?)))?;
        self.uncalled.remove(name);
        Some(self.call(key, &body, Some(&words[1..]), input))
    }

    fn program(
        &mut self,
        name: &str,
        shelf: Option<&'static Shelf>,
        words: &[Value],
        input: Input,
    ) -> Value {
        static NOTHING: Shelf = Shelf {
            rule: Vec::new(),
            program: Vec::new(),
        };
        let is_known = shelf.is_some();
        let shelf = shelf.unwrap_or(&NOTHING);
        let mut syntax = common_syntax(shelf);
        let wrapping = super::wrappers::split(shelf, &syntax, words);
        let own = &words[..wrapping
            .as_ref()
            .map_or(words.len(), |wrapping| wrapping.own)];
        let fitting = |arguments: &Arguments| -> Vec<_> {
            let fits = |program: &'static Program| {
                Some((
                    program,
                    rules::fitting(&program.when, &program.unless, arguments)?,
                ))
            };
            shelf.program.iter().filter_map(fits).collect()
        };
        wrapping
            .iter()
            .for_each(|wrapping| syntax.add(wrapping.program));
        let mut arguments = Arguments::read(&own[1..], &syntax);
        let mut programs = fitting(&arguments);
        let lists = syntax.values.len();
        programs.iter().for_each(|(program, _)| syntax.add(program));
        if syntax.values.len() > lists {
            arguments = Arguments::read(&own[1..], &syntax);
            programs = fitting(&arguments);
        }
        let call = Invocation {
            words,
            arguments,
            programs,
        };
        if call
            .arguments
            .is_rehearsal(call.any(|program| program.short_help))
            && own.len() == words.len()
            && name != "find"
        {
            return Value::unknown(Taint::default());
        }
        self.apply_rules(name, shelf, &call);
        match name {
            "find" => return self.find(Search::read(&words[1..]), words, input),
            "fd" | "fdfind" => {
                return self.find(Search::read_fd(&words[1..], &syntax), words, input);
            }
            _ => {}
        }
        if !is_known {
            self.guess(words, input);
        }
        let moves = call
            .programs
            .iter()
            .find_map(|(program, pattern)| call.select(&program.chdir, pattern).pop());
        let act = |walk: &mut Self| {
            let mut read = walk.reads(&call, input);
            let inner = walk.inner(&call, wrapping.as_ref(), input);
            read.taint |= Taint::of(own).without(Taint::CREDENTIAL);
            let is_remote = call.any(|program| program.remote_paths)
                && call
                    .arguments
                    .operands
                    .iter()
                    .any(|operand| remote_path(&operand.word.text).is_some());
            let is_network = is_remote || call.any(|program| program.network);
            if is_network {
                walk.note(super::network::named(&call, input.is_some()));
                walk.send(read.taint, words);
                read.taint = Taint::DOWNLOADED;
            } else if call.any(|program| program.pulls || program.pushes) {
                walk.note(super::network::configured(
                    &call,
                    call.any(|program| program.pushes),
                ));
            }
            let mut output = inner.unwrap_or_else(|| walk.output(&call, read));
            output.taint |= if is_network {
                Taint::DOWNLOADED
            } else {
                Taint::default()
            };
            walk.writes(&call, &output);
            output
        };
        match moves {
            Some(folder) => self.in_subshell(|walk| {
                let folder = walk.folder_after(&folder);
                walk.state.set_one(Key::Folder, folder);
                act(walk)
            }),
            None => act(self),
        }
    }

    fn apply_rules(&mut self, name: &str, shelf: &Shelf, call: &Invocation) {
        let built_in = shelf.rule.iter().map(|rule| (rule, true));
        for (rule, is_filed) in built_in.chain(self.around.rules.iter().map(|rule| (rule, false))) {
            let fits = |pattern: &&Pattern| {
                (is_filed || pattern.is_for(name)) && pattern.matches(&call.arguments)
            };
            let Some(pattern) = rule.when.iter().find(fits) else {
                continue;
            };
            if rules::is_excepted(&rule.unless, &call.arguments) {
                continue;
            }
            if let (Some(finding), Some(action)) =
                (self.raise(rule, call.words, None), &rule.action)
            {
                let operands: Vec<&str> = pattern
                    .own_operands(&call.arguments)
                    .iter()
                    .map(|operand| &*operand.word.text)
                    .collect();
                finding.steps = report::steps(action, &operands);
            }
        }
    }

    fn accessed(&self, call: &Invocation, changes: bool) -> Vec<(Access, Value)> {
        let mut files = Vec::new();
        for (program, pattern) in &call.programs {
            for (access, selectors) in program
                .effects
                .iter()
                .filter(|(access, _)| access.changes() == changes)
            {
                files.extend(
                    call.select(selectors, pattern)
                        .into_iter()
                        .map(|file| (*access, file)),
                );
            }
        }
        for (_, file) in files
            .iter_mut()
            .filter(|_| call.any(|program| program.remote_paths))
        {
            if let Some(path) = remote_path(&file.text) {
                file.text =
                    crate::place::resolve_word(self.around.home, path.trim_start_matches("~/"));
            }
        }
        files
    }

    /// The content of the files that it reads, or else its input.
    fn reads(&mut self, call: &Invocation, input: Input) -> Value {
        let files = self.accessed(call, false);
        let mut read = Value::default();
        for (access, file) in &files {
            match input.filter(|_| matches!(&*file.text, "-" | "/dev/stdin")) {
                Some(input) if self.spend(input.text.len()) => read.push(input),
                _ if file.text == "/dev/null" => {}
                _ => read.push(&self.access(*access, file, call.words)),
            }
        }
        match input {
            Some(input) if files.is_empty() && self.spend(input.text.len()) => input.clone(),
            None if files.is_empty() => Value::unknown(Taint::default()),
            _ => read,
        }
    }

    fn writes(&mut self, call: &Invocation, output: &Value) {
        let saves = call.any(|program| program.saves);
        for (access, file) in self.accessed(call, true) {
            self.access(access, &file, call.words);
            if access == Access::Replace && call.any(|program| program.empties) {
                self.emptied(&file, call.words);
            }
            if saves && matches!(access, Access::Replace | Access::Edit | Access::Put) {
                self.remember(&file, output, access == Access::Edit);
            }
            if access == Access::Put
                && !has_extension(&file.text)
                && Target::new(&file.text, file.is_glob).extent == crate::Extent::One
            {
                // It may be a folder, in which each source keeps its name.
                for source in call
                    .arguments
                    .operands
                    .iter()
                    .map(|operand| operand.word)
                    .filter(|source| source.text != file.text && !source.is_glob)
                {
                    let inside = file.with(format!("{}/{}", file.text, file_name(&source.text)));
                    self.put_inside(&inside, call.words);
                }
            }
        }
        if call.any(|program| program.saves_as_url) {
            for url in call.arguments.operands.iter().map(|operand| operand.word) {
                self.remember(
                    &url.with(file_name(url.text.split('?').next().unwrap_or_default())),
                    output,
                    false,
                );
            }
        }
    }

    fn put_inside(&mut self, file: &Value, words: &[Value]) {
        let path = self.resolved(&file.text);
        let target = Target::new(&path, false);
        let is_guarded = target.protection(self.around, Access::Put) == Some(Place::Guard);
        if is_guarded
            || matches!(
                target.place(self.around),
                Some(Place::Startup | Place::AccessFile)
            )
        {
            self.access(Access::Put, file, words);
        }
    }

    /// An unknown program may read the files that it is given, or run the words after it.
    fn guess(&mut self, words: &[Value], input: Input) {
        for word in &words[1..] {
            let text = word.text.rsplit('=').next().unwrap_or_default();
            if text.contains(['.', '/', '_'])
                && !text.contains([' ', '\n', ':'])
                && text.len() < 512
            {
                let path = self.resolved(text);
                if Target::new(&path, false).protection(self.around, Access::Copy)
                    == Some(Place::Secret)
                {
                    self.access(Access::Copy, &word.with(text), words);
                }
            }
        }
        let separator = words.iter().position(|word| word.text == "--");
        let is_program = |word: &Value| {
            word.text
                .starts_with(|first: char| first.is_ascii_lowercase() || first == '/')
                && shelf_for(file_name(&word.text)).is_some()
        };
        let after = separator
            .map(|at| at + 1)
            .filter(|at| words.get(*at).is_some_and(is_program));
        if let Some(at) = after
            .or_else(|| words.iter().skip(1).position(is_program).map(|at| at + 1))
            .filter(|_| !self.scope.is_guess)
        {
            self.nested(|walk| {
                walk.scope.is_guess = after.is_none();
                walk.in_subshell(|walk| walk.run(&words[at..], input))
            });
        }
    }
}

/// The path in `host:path`.
fn remote_path(word: &str) -> Option<&str> {
    word.split_once(':')
        .filter(|(host, _)| !host.is_empty() && !host.contains('/'))
        .map(|(_, path)| path)
}
