//! Runs one command: finds what is known of its program, and applies the rules for it.

use sysknife_base::wildcard;

use super::files::has_extension;
use super::state::Key;
use super::wrappers::{self, Wrapping};
use super::{Input, Walk, network, report};
use crate::arguments::{Arguments, Syntax};
use crate::find::Search;
use crate::hazard::Hazard;
use crate::loss::Loss;
use crate::pattern::{Pattern, select};
use crate::place::{Target, file_name};
use crate::program::{Language, Prints, Program, Reach, Saves};
use crate::rules::{self, IndexEntry};
use crate::syntax::assigned_name;
use crate::value::{MAYBE_EMPTY, Taint, Value, has_unknown};
use crate::{Access, Effect, Place, allowlist};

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

    pub fn reaches(&self, reach: Reach) -> bool {
        self.any(|program| program.reach == Some(reach))
    }

    fn saves(&self, saves: Saves) -> bool {
        self.any(|program| program.saves == Some(saves))
    }
}

/// Also under the names `python3.12`, `prisma@5`, `mkfs.ext4` and `git.exe`.
fn entry_for(name: &str) -> Option<&'static IndexEntry> {
    // The keys of places and ids have a space.
    let find = |name: &str| {
        if name.contains(' ') {
            return None;
        }
        rules::lookup(name).map(|(_, entry)| entry)
    };
    if let Some(entry) = find(name) {
        return Some(entry);
    }
    let plain = without_version(name);
    if plain.len() < name.len() {
        find(plain)
    } else {
        None
    }
}

fn without_version(name: &str) -> &str {
    let name = name
        .split('@')
        .next()
        .unwrap_or(name)
        .trim_end_matches(".exe");
    if name.starts_with("mkfs.") {
        return "mkfs";
    }
    name.trim_end_matches(|last: char| last.is_ascii_digit() || last == '.' || last == '-')
}

/// The entries whose pattern is only a name hold for every call.
pub(super) fn common_syntax(entry: &'static IndexEntry) -> Syntax<'static> {
    let mut syntax = Syntax::default();
    for program in &entry.program {
        if program.when.iter().any(Pattern::is_bare) {
            syntax.add(program);
        }
    }
    syntax
}

impl Walk<'_> {
    pub(super) fn run(&mut self, words: &[Value], input: Input) -> Value {
        let Some(first) = words.first() else {
            return Value::default();
        };
        if !self.spend(words.len() * 4) {
            return Value::default();
        }
        self.nested(|walk| {
            let inherited = walk.scope.allowed.filter(|open| *open < words.len());
            walk.scope.allowed = inherited.or_else(|| allowlist::covering(words, walk.around));
            walk.with_excuses(words, input, |walk| walk.dispatch(first, words, input))
        })
    }

    /// Tells what kind of command it is by its `first` word.
    fn dispatch(&mut self, first: &Value, words: &[Value], input: Input) -> Value {
        let name = file_name(&first.text);
        if let Some((key, value)) = self.assignment(first) {
            // After `env` or `sudo`.
            self.state.set_one(key, value);
            let assignments = words
                .iter()
                .skip(1)
                .take_while(|word| assigned_name(&word.text).is_some())
                .count();
            for word in &words[1..=assignments] {
                if let Some((key, value)) = self.assignment(word) {
                    self.state.set_one(key, value);
                }
            }
            return self.run(&words[assignments + 1..], input);
        }
        // As in `env $(cat .env) npm test`.
        let is_loaded = first.taint == Taint::SECRET && self.env_reads.has_loaded();
        if is_loaded && has_unknown(name) && words.len() > 1 {
            return self.run(&words[1..], input);
        }
        if has_unknown(name) || first.is_glob && wildcard::is_in(name) {
            return self.hidden_program(words, input);
        }
        self.watch_paths(name, words);
        // A program of the project's own can have any name.
        self.may_write |= name != first.text && !first.text.contains("/bin/");
        let defined = self.defined(words, input);
        let output = self.builtin(name, words, input).or_else(|| {
            let entry = entry_for(name);
            if entry.is_none() && defined.is_some() {
                return None;
            }
            Some(self.program(name, entry, words, input))
        });
        // A definition may not have been reached, so the program of that name is judged too.
        defined.or(output).unwrap_or_default()
    }

    fn hidden_program(&mut self, words: &[Value], input: Input) -> Value {
        let first = &words[0];
        let hazard = if first.taint.has(Taint::DOWNLOADED) {
            Hazard::DownloadRun
        } else if first.taint.has(Taint::DECODED) {
            Hazard::DecodedRun
        } else {
            Hazard::OpaqueCode
        };
        self.raise_hazard(hazard, words);
        self.may_write = true;
        // As in `$SUDO rm`.
        let is_there = |word: &Value| !word.text.chars().eq([MAYBE_EMPTY]);
        if let Some(at @ 1..) = words.iter().position(is_there) {
            self.run(&words[at..], input);
        }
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
        entry: Option<&'static IndexEntry>,
        words: &[Value],
        input: Input,
    ) -> Value {
        static NOTHING: IndexEntry = IndexEntry {
            rule: Vec::new(),
            program: Vec::new(),
        };
        let is_known = entry.is_some();
        let entry = entry.unwrap_or(&NOTHING);
        let mut syntax = common_syntax(entry);
        let wrapping = wrappers::split(entry, &syntax, words);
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
            entry.program.iter().filter_map(fits).collect()
        };
        if let Some(wrapping) = &wrapping {
            syntax.add(wrapping.program);
        }
        let mut arguments = Arguments::read(&own[1..], &syntax);
        let mut programs = fitting(&arguments);
        let lists = syntax.values.len();
        for (program, _) in &programs {
            syntax.add(program);
        }
        if syntax.values.len() > lists {
            arguments = Arguments::read(&own[1..], &syntax);
            programs = fitting(&arguments);
        }
        let call = Invocation {
            words,
            arguments,
            programs,
        };
        self.may_write |= !call.any(|program| program.only_reads);
        if call
            .arguments
            .is_help_or_dry_run(call.any(|program| program.short_help))
            && own.len() == words.len()
            && name != "find"
        {
            return Value::unknown(Taint::default());
        }
        self.apply_rules(name, entry, &call);
        if call.saves(Saves::Stash) {
            let folder = self.folder();
            self.state.set_one(Key::Stashed(folder), Value::default());
        }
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
        let Some(folder) = moves else {
            return self.act(&call, own, wrapping.as_ref(), input);
        };
        self.in_subshell(|walk| {
            let folder = walk.folder_after(&folder);
            walk.state.set_one(Key::Folder, folder);
            walk.act(&call, own, wrapping.as_ref(), input)
        })
    }

    /// Follows what the program reads, runs, sends and writes. `own` are its words before any wrapped command.
    fn act(
        &mut self,
        call: &Invocation,
        own: &[Value],
        wrapping: Option<&Wrapping>,
        input: Input,
    ) -> Value {
        let earlier_reads = self.env_reads.mark();
        let mut read = self.reads(call, input);
        if call.any(|program| program.prints == Some(Prints::Names)) {
            self.env_reads.hide_since(earlier_reads);
            self.env_reads.names_printed += 1;
        }
        let inner = self.inner(call, wrapping, input);
        read.taint |= Taint::of(own).without(Taint::CREDENTIAL | Taint::PROCESS_IDS);

        let mut operands = call.arguments.operands.iter();
        let has_remote_path = call.reaches(Reach::RemotePaths)
            && operands.any(|operand| remote_path(&operand.word.text).is_some());
        let is_network = has_remote_path || call.reaches(Reach::Network);
        if is_network {
            let effect = network::named(call, input.is_some());
            if let Effect::Network { hosts, .. } = &effect {
                self.send(read.taint, call.words, hosts);
            }
            self.note(effect);
            read.taint = Taint::DOWNLOADED;
        } else if call.reaches(Reach::Pulls) || call.reaches(Reach::Pushes) {
            self.note(network::configured(call, call.reaches(Reach::Pushes)));
        }

        let mut output = inner.unwrap_or_else(|| self.output(call, read));
        if is_network {
            output.taint |= Taint::DOWNLOADED;
        }
        self.writes(call, &output);
        output
    }

    fn apply_rules(&mut self, name: &str, entry: &IndexEntry, call: &Invocation) {
        let built_in = entry.rule.iter().map(|rule| (rule, true));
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
            let losses = self.losses_of(rule, call);
            let is_stashed = matches!(
                &losses[..],
                [Loss::Worktree(folder)] if self.state.get(&Key::Stashed(folder.clone())).is_some()
            );
            let rule = if is_filed && is_stashed {
                Hazard::ResetAfterStash.rule()
            } else {
                rule
            };
            if let (Some(finding), Some(action)) = (
                self.raise_losing(rule, call.words, None, &losses),
                &rule.action,
            ) {
                let operands: Vec<&str> = pattern
                    .own_operands(&call.arguments)
                    .iter()
                    .map(|operand| &*operand.word.text)
                    .collect();
                finding.steps = report::steps(action, &operands);
            }
        }
    }

    pub(super) fn accessed(&self, call: &Invocation, changes: bool) -> Vec<(Access, Value)> {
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
        if !call.reaches(Reach::RemotePaths) {
            return files;
        }
        for (_, file) in &mut files {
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
            let is_stdin = matches!(&*file.text, "-" | "/dev/stdin");
            match input {
                Some(input) if is_stdin && self.spend(input.text.len()) => read.push(input),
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
        let saves = call.saves(Saves::Output);
        for (access, file) in self.accessed(call, true) {
            self.access(access, &file, call.words);
            if access == Access::Replace && call.saves(Saves::Nothing) {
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
        if call.saves(Saves::UnderUrlName) {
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
                && entry_for(file_name(&word.text)).is_some()
        };
        let after = separator
            .map(|at| at + 1)
            .filter(|at| words.get(*at).is_some_and(is_program));
        if let Some(at) =
            after.or_else(|| words.iter().skip(1).position(is_program).map(|at| at + 1))
            && !self.scope.is_guess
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
