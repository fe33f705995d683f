//! Follows a command as a shell would run it, with what is known in place of real values.

mod builtins;
mod env_files;
mod excuses;
mod expand;
mod files;
mod flow;
pub mod network;
mod output;
mod processes;
mod program;
mod reexpand;
mod report;
mod stakes;
mod state;
mod wrappers;

use self::env_files::EnvReads;
use self::excuses::Excuses;
use self::stakes::Stakes;
use self::state::{Key, Round, State};
use crate::hazard::Hazard;
use crate::loss::Processes;
use crate::program::Language;
use crate::syntax::{self, Span};
use crate::value::{MAYBE_EMPTY, Taint, UNKNOWN, Value};
use crate::{
    Access, Assessment, Effect, Finding, MAX_COMMAND_BYTES, Surroundings, script, sql, value,
};

pub const MAX_DEPTH: usize = 128;

/// Standard input, unless that is the terminal.
pub type Input<'a> = Option<&'a Value>;

pub struct Walk<'a> {
    source: &'a str,
    around: &'a Surroundings<'a>,
    state: State,
    round: Round,
    scope: Scope,
    /// The functions and aliases that are running, with their bodies.
    calling: Vec<(Key, String)>,
    /// Functions that nothing has called yet. A later command may.
    uncalled: std::collections::BTreeMap<String, Value>,
    depth: usize,
    /// Roughly, the bytes that may still be handled. It keeps the cost linear in the command's length.
    fuel: usize,
    findings: Vec<Finding>,
    effects: Vec<Effect>,
    stakes: Stakes,
    may_write: bool,
    opens_prompt: bool,
    env_reads: EnvReads,
    excuses: Excuses,
    /// Where the values that are tainted as ids of processes have come from.
    process_sources: Vec<Processes>,
}

/// What holds for everything inside a wrapper or a piece of nested code.
#[derive(Clone, Copy, Default)]
struct Scope {
    /// Where the nested code is in the command.
    site: Option<Span>,
    /// File names were pasted into the code, so quotes do not make wildcards literal.
    holds_globs: bool,
    language: Language,
    /// See `allowlist::covering`.
    allowed: Option<usize>,
    /// It may not be a command at all.
    is_guess: bool,
    /// The script keeps its database in memory, so nothing in that can be lost.
    has_scratch_database: bool,
    machine: Machine,
}

/// Where code runs. A wrapper can only move it further down this list.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Machine {
    #[default]
    Local,
    /// Its paths are not this machine's, so no link is followed and no dry-run can look.
    Remote,
    /// A throwaway container, whose files matter less.
    Container,
}

impl<'a> Walk<'a> {
    fn new(source: &'a str, around: &'a Surroundings<'a>) -> Self {
        Self {
            source,
            around,
            state: State::default(),
            round: Round::default(),
            scope: Scope::default(),
            calling: Vec::new(),
            uncalled: Default::default(),
            depth: MAX_DEPTH,
            fuel: (4 << 20) + 64 * source.len(),
            findings: Vec::new(),
            effects: Vec::new(),
            stakes: Stakes::default(),
            may_write: false,
            opens_prompt: false,
            env_reads: EnvReads::default(),
            excuses: Excuses::default(),
            process_sources: Vec::new(),
        }
    }

    pub fn command(source: &'a str, around: &'a Surroundings<'a>) -> Assessment {
        let mut walk = Self::new(source, around);
        if source.len() > MAX_COMMAND_BYTES {
            walk.give_up();
            return walk.finish();
        }
        // A shell would take a byte order mark for part of the first word, but an editor may have added it.
        let spaced = source
            .strip_prefix('\u{feff}')
            .map(|rest| format!("   {rest}"));
        let output = walk.shell(spaced.as_deref().unwrap_or(source), None);
        if output.taint.has(Taint::CREDENTIAL) {
            walk.raise_hazard(Hazard::SecretPrinted, &[walk.whole()]);
        }
        while let Some((name, body)) = walk.uncalled.pop_first() {
            walk.call(Key::Function(name), &body, None, None);
        }
        walk.raise_shown_env_reads(&output);
        walk.finish()
    }

    pub fn files(files: &[(Access, String)], around: &'a Surroundings<'a>) -> Assessment {
        let mut walk = Self::new("", around);
        walk.scope.site = Some(Span::default());
        for (access, path) in files {
            let path = value::without_marks(path);
            let word = match path.strip_prefix('~') {
                Some(rest) if rest.is_empty() || rest.starts_with('/') => {
                    [Value::of(format!("{}{rest}", around.home))]
                }
                _ => [Value::of(path)],
            };
            walk.access(*access, &word[0], &word);
        }
        walk.raise_shown_env_reads(&Value::default());
        walk.finish()
    }

    fn whole(&self) -> Value {
        Value {
            span: Span {
                start: 0,
                end: self.source.len(),
            },
            ..Value::default()
        }
    }

    fn give_up(&mut self) {
        self.fuel = 0;
        self.scope = Scope::default();
        self.raise_hazard(Hazard::TooComplex, &[self.whole()]);
    }

    /// False once there is nothing left to spend.
    pub fn spend(&mut self, amount: usize) -> bool {
        match self.fuel.checked_sub(amount + 1) {
            Some(left) => self.fuel = left + usize::from(left == 0),
            None if self.fuel > 0 => self.give_up(),
            None => {}
        }
        self.fuel > 0
    }

    /// Every recursion goes through here. If it is allowed, `ascend` must follow.
    pub fn descend(&mut self) -> bool {
        if self.depth == 0 && self.fuel > 0 {
            self.give_up();
        }
        let is_allowed = self.spend(8);
        self.depth -= usize::from(is_allowed);
        is_allowed
    }

    pub fn ascend(&mut self) {
        self.depth += 1;
    }

    fn nested(&mut self, walk: impl FnOnce(&mut Self) -> Value) -> Value {
        if !self.descend() {
            return Value::default();
        }
        let scope = self.scope;
        let output = walk(self);
        self.scope = scope;
        self.ascend();
        output
    }

    fn in_subshell<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        let mark = self.state.mark();
        let assigned = self.round.assigned.len();
        let output = walk(self);
        self.state.undo(mark);
        self.round.assigned.truncate(assigned);
        output
    }

    fn shell(&mut self, code: &str, input: Input) -> Value {
        let script = syntax::parse(code, self.depth);
        if script.is_too_deep {
            self.give_up();
        } else if let Some(at) = script.first_error {
            let start = code[..at.min(code.len())]
                .trim_end()
                .rfind('\n')
                .map_or(0, |line_break| line_break + 1);
            let span = self.scope.site.unwrap_or(Span {
                start,
                end: code.len(),
            });
            self.raise_hazard(
                Hazard::SyntaxError,
                &[Value {
                    span,
                    ..Value::of(&code[start..])
                }],
            );
        }
        self.list(&script.list, input)
    }

    /// Text that `words` hand to an interpreter.
    fn code(&mut self, language: Language, code: &Value, words: &[Value], input: Input) -> Value {
        let language = if language == Language::Same {
            self.scope.language
        } else {
            language
        };
        if language == Language::Patch {
            return self.patch(code, words);
        }
        let is_hidden = code.text.trim_start().starts_with([UNKNOWN, MAYBE_EMPTY]);
        let is_downloaded = code.taint.has(Taint::DOWNLOADED);
        let is_script = !matches!(
            language,
            Language::Sql | Language::Arguments | Language::Awk | Language::Shell
        );
        if is_hidden && is_downloaded {
            self.raise_hazard(Hazard::DownloadRun, words);
        } else if is_hidden && code.taint.has(Taint::DECODED) && language != Language::Sql {
            self.raise_hazard(Hazard::DecodedRun, words);
        } else if is_downloaded || (is_hidden && is_script) {
            self.raise_hazard(Hazard::OpaqueCode, words);
        }
        if !self.spend(code.text.len()) {
            return Value::default();
        }
        self.nested(|walk| {
            let site = if code.span == Span::default() {
                words[0].span
            } else {
                code.span
            };
            walk.scope.site = walk.scope.site.or(Some(site));
            walk.scope.holds_globs |= code.is_glob;
            walk.scope.allowed = walk.scope.allowed.filter(|allowed| *allowed == 0);
            walk.scope.language = language;
            if language != Language::Sql {
                walk.scope.has_scratch_database = is_script && sql::opens_only_memory(&code.text);
            }
            match language {
                Language::Shell => return walk.shell(&code.text, input),
                Language::Sql => {
                    for statement in sql::statements(&code.text) {
                        walk.run_text(statement);
                    }
                }
                Language::Arguments => {
                    for line in code.text.lines() {
                        walk.run_text(
                            [&*words[0].text]
                                .into_iter()
                                .chain(line.split_whitespace())
                                .map(Into::into),
                        );
                    }
                }
                _ => return script::evaluate(&code.text, language, walk),
            }
            Value::unknown(Taint::default())
        })
    }

    /// Edits each file that a unified diff names.
    fn patch(&mut self, diff: &Value, words: &[Value]) -> Value {
        for line in diff.text.lines() {
            if let Some(path) = line.strip_prefix("--- a/").or(line.strip_prefix("+++ b/")) {
                let path = path.split('\t').next().unwrap_or(path);
                self.access(Access::Edit, &Value::of(path), words);
            }
        }
        Value::unknown(Taint::default())
    }

    fn run_text(&mut self, words: impl IntoIterator<Item = String>) -> Value {
        self.run_synthetic(words.into_iter().map(Value::of).collect())
    }

    /// A command that stands for a statement or a call in another language.
    pub fn run_synthetic(&mut self, mut words: Vec<Value>) -> Value {
        for word in &mut words {
            word.span = self.scope.site.unwrap_or_default();
        }
        self.run(&words, None)
    }
}
