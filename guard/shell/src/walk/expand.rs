//! Words into values: variables, substitutions, braces, `~` and splitting.

use sysknife_base::wildcard;

use super::state::Key;
use super::{Input, Walk};
use crate::hazard::Hazard;
use crate::program::Language;
use crate::syntax::{Part, Word, assigned_name};
use crate::value::{
    CLOSE, COMMA, GAP, MAYBE_EMPTY, OPEN, TILDE, Taint, UNKNOWN, Value, has_unknown,
};

/// Programs run what these hold.
const COMMAND_VARIABLES: [&str; 12] = [
    "EDITOR",
    "VISUAL",
    "PAGER",
    "MANPAGER",
    "BROWSER",
    "PROMPT_COMMAND",
    "GIT_EDITOR",
    "GIT_SEQUENCE_EDITOR",
    "GIT_PAGER",
    "GIT_SSH_COMMAND",
    "GIT_EXTERNAL_DIFF",
    "RSYNC_RSH",
];

impl Walk<'_> {
    /// Adds the words that `word` becomes.
    pub(super) fn expand(&mut self, word: &Word, input: Input, words: &mut Vec<Value>) {
        let span = self.scope.site.unwrap_or(word.span());
        let Some(parts) = &word.parts else {
            return words.push(Value {
                span,
                is_glob: wildcard::is_in(word.raw),
                ..Value::of(word.raw)
            });
        };
        let mut value = Value {
            span,
            ..Value::default()
        };
        self.parts(parts, input, true, &mut value);
        let is_quoted = word.raw.contains(['"', '\'']) && !word.raw.contains('@');
        if value.text.is_ascii() {
            if is_quoted || !value.text.is_empty() {
                words.push(value);
            }
            return;
        }
        let mut pending = vec![std::mem::take(&mut value.text)];
        while let Some(text) = pending.pop()
            && self.spend(text.len() + 16)
        {
            match braces(&text) {
                Some((before, choices, after))
                    if self.spend(choices.len() * (before.len() + after.len())) =>
                {
                    pending.extend(
                        choices
                            .iter()
                            .rev()
                            .map(|choice| [before, choice, after].concat()),
                    );
                }
                _ => words.extend(
                    text.split(GAP)
                        .filter(|piece| !piece.is_empty())
                        .map(|piece| value.with(self.unmarked(piece))),
                ),
            }
        }
    }

    /// The target of a redirection.
    pub(super) fn expand_one(&mut self, word: &Word, input: Input) -> Value {
        let mut words = Vec::new();
        self.expand(word, input, &mut words);
        if words.len() == 1 {
            words.remove(0)
        } else {
            Value::joined(&words, ' ')
        }
    }

    /// Without splitting, as in an assignment.
    pub(super) fn expand_whole(&mut self, word: &Word, input: Input) -> Value {
        let mut value = Value {
            span: self.scope.site.unwrap_or(word.span()),
            ..Value::default()
        };
        match &word.parts {
            Some(parts) => self.parts(parts, input, false, &mut value),
            None => value.text += word.raw,
        }
        value.text = self.unmarked(&value.text);
        value
    }

    fn unmarked(&mut self, text: &str) -> String {
        if text.is_ascii() {
            return text.into();
        }
        let text = text
            .replace(OPEN, "{")
            .replace(COMMA, ",")
            .replace(CLOSE, "}");
        let Some((before, after)) = text.split_once(TILDE) else {
            return text;
        };
        let (user, rest) = after.split_at(after.find('/').unwrap_or(after.len()));
        let folder = match user {
            _ if !before.is_empty() && !before.ends_with(['=', ':']) || before.starts_with('-') => {
                format!("~{user}")
            }
            "" => self.variable("HOME").text,
            "+" => self.folder(),
            "-" => self.variable("OLDPWD").text,
            "root" => "/root".into(),
            _ if user.starts_with(char::is_alphabetic) => format!("/home/{user}"),
            _ => format!("~{user}"),
        };
        [before, &folder, rest].concat().replace(TILDE, "~")
    }

    fn parts(&mut self, parts: &[Part], input: Input, splits: bool, word: &mut Value) {
        for part in parts {
            let (mut value, is_quoted) = match part {
                Part::Bare(text) => {
                    bare(text, splits, word);
                    continue;
                }
                Part::Quoted(text) => {
                    word.is_glob |= self.scope.holds_globs && wildcard::is_in(text);
                    word.text += text;
                    continue;
                }
                Part::Parameter {
                    name,
                    operator,
                    operand,
                    is_quoted,
                } => (
                    self.nested(|walk| walk.parameter(name, operator, operand, input)),
                    *is_quoted,
                ),
                Part::Substitution { list, is_quoted } => {
                    let output =
                        self.nested(|walk| walk.in_subshell(|walk| walk.substitution(list, input)));
                    (without_final_newlines(output), *is_quoted)
                }
                Part::Backquoted { code, is_quoted } => {
                    let code = [Value {
                        span: word.span,
                        ..Value::of(code)
                    }];
                    let output =
                        self.in_subshell(|walk| walk.code(Language::Shell, &code[0], &code, input));
                    (without_final_newlines(output), *is_quoted)
                }
                Part::Process { list, is_output } => {
                    let written = is_output.then(|| {
                        Value::unknown(input.map(|input| input.taint).unwrap_or_default())
                    });
                    let output = self.nested(|walk| {
                        walk.in_subshell(|walk| walk.list(list, written.as_ref().or(input)))
                    });
                    let file = Value::of(format!("/dev/fd/{}", self.fuel));
                    self.remember(&file, &output, false);
                    (file, true)
                }
                Part::Arithmetic(parts) => {
                    let expression = self.nested(|walk| walk.joined(parts, input));
                    self.evaluate_arithmetic(&Value {
                        span: word.span,
                        ..expression
                    });
                    (Value::of("1"), true)
                }
                Part::Array(words) => {
                    let mut values = Vec::new();
                    for word in words {
                        self.expand(word, input, &mut values);
                    }
                    (Value::joined(&values, GAP), true)
                }
            };
            if !self.spend(value.text.len()) {
                return;
            }
            if splits && !is_quoted {
                let gaps: &[char] = if value.is_glob {
                    &['\n']
                } else {
                    &[' ', '\t', '\n']
                };
                value.text = value.text.replace(gaps, GAP.encode_utf8(&mut [0; 4]));
                value.is_glob |= wildcard::is_in(&value.text);
            }
            word.push(&value);
        }
    }

    fn substitution(&mut self, list: &crate::syntax::List, input: Input) -> Value {
        let mut output = self.list(list, input);
        // `$(<file)`, and commands that are only silent because their output was not modelled.
        if output.text.is_empty()
            && list
                .iter()
                .flat_map(|pipeline| &pipeline.commands)
                .any(|command| !command.redirects.is_empty())
        {
            output.text.push(MAYBE_EMPTY);
        }
        output
    }

    fn joined(&mut self, parts: &[Part], input: Input) -> Value {
        let mut value = Value::default();
        self.parts(parts, input, false, &mut value);
        value.text = self.unmarked(&value.text);
        value
    }

    fn parameter(&mut self, name: &str, operator: &str, operand: &[Part], input: Input) -> Value {
        let mut value = self.variable(name);
        let operand = self.joined(operand, input);
        match (operator, &*operand.text) {
            ("other", "@P") => self.expand_again(&value),
            ("other", rest) if name == "!" || rest.starts_with(['[', ':']) => {
                self.evaluate_arithmetic(&operand)
            }
            _ => {}
        }
        let is_unknown = value.text.chars().eq([MAYBE_EMPTY]);
        if operator.ends_with('?')
            || is_unknown && self.state.get(&Key::Option('u')).is_some() && operator.is_empty()
        {
            value.text = value
                .text
                .replace(MAYBE_EMPTY, UNKNOWN.encode_utf8(&mut [0; 4]));
            return value;
        }
        match operator.trim_start_matches(':') {
            "" => value,
            "-" | "=" if value.text.is_empty() || is_unknown && !operand.text.is_empty() => operand,
            "-" | "=" => value,
            "+" => operand,
            "%" | "%%" if operand.text == "/" => value.with(value.text.trim_end_matches('/')),
            "%" | "%%" | "#" | "##"
                if !value.is_glob
                    && !has_unknown(&value.text)
                    && value.text.len() + operand.text.len() < 256 =>
            {
                value.with(trimmed(&value.text, operator, &operand.text))
            }
            _ if is_unknown => Value::unknown(value.taint.without(Taint::CREDENTIAL)),
            _ => Value {
                taint: value.taint,
                ..Value::of(UNKNOWN)
            },
        }
    }

    pub fn variable(&mut self, name: &str) -> Value {
        if let Some(value) =
            self.recall(|| Key::Variable(if name == "*" { "@" } else { name }.into()))
        {
            return value;
        }
        if let Ok(position @ 1..) = name.parse::<usize>() {
            let Some(all) = self.recall(|| Key::Variable("@".into())) else {
                return Value::unknown(Taint::default());
            };
            return all.with(all.text.split(GAP).nth(position - 1).unwrap_or_default());
        }
        let home = self.around.home;
        Value::of(match name {
            "HOME" => home.into(),
            "PWD" => self.folder(),
            "USER" | "LOGNAME" => crate::place::file_name(home).into(),
            "IFS" => " ".into(),
            "SHELL" | "BASH" => "/bin/bash".into(),
            "TMPDIR" => "/tmp".into(),
            "$" | "RANDOM" | "UID" | "?" | "#" => "1000".into(),
            "!" => "%1".into(),
            "HISTFILE" => format!("{home}/.bash_history"),
            "XDG_CONFIG_HOME" => format!("{home}/.config"),
            "XDG_CACHE_HOME" => format!("{home}/.cache"),
            "XDG_STATE_HOME" => format!("{home}/.local/state"),
            "CLAUDE_PROJECT_DIR" => self.around.project.unwrap_or(self.around.cwd).into(),
            _ if is_credential(name) => return Value::unknown(Taint::CREDENTIAL),
            _ => return Value::unknown(Taint::default()),
        })
    }

    /// This round's value.
    pub(super) fn recall(&mut self, key: impl FnOnce() -> Key) -> Option<Value> {
        if self.state.is_empty() {
            return None;
        }
        let values = self.state.get(&key())?;
        let value = self.round.choose(&values);
        self.spend(value.text.len()).then_some(value)
    }

    pub(super) fn folder(&mut self) -> String {
        self.recall(|| Key::Folder)
            .map_or_else(|| self.around.cwd.into(), |folder| folder.text)
    }

    pub(super) fn positional(&mut self) -> Vec<Value> {
        let all = self.variable("@");
        all.text
            .split(GAP)
            .filter(|argument| !argument.is_empty())
            .map(|argument| all.with(argument))
            .collect()
    }

    /// What `NAME=value` sets.
    pub(super) fn assignment(&mut self, word: &Value) -> Option<(Key, Value)> {
        let (name, start) = assigned_name(&word.text)?;
        let key = Key::Variable(name.into());
        let mut value = word.with(&word.text[start..]);
        if word.text[..start].ends_with("+=") {
            let old = self.variable(name);
            value.text = format!("{}{GAP}{}", old.text, value.text);
            value.taint |= old.taint;
        }
        if name == "HOME" && self.state.get(&key).is_none() {
            // So that a doubtful assignment keeps the real one in view.
            self.state.set_one(key.clone(), Value::of(self.around.home));
        }
        if matches!(name, "LD_PRELOAD" | "LD_AUDIT" | "BASH_ENV") && !value.text.is_empty() {
            self.raise_hazard(Hazard::InjectedCode, std::slice::from_ref(word));
        }
        if word.text[name.len()..].starts_with('[') {
            self.evaluate_arithmetic(&word.with(&word.text[name.len()..start]));
        }
        if matches!(name, "PS0" | "PS1" | "PS2" | "PS4") {
            self.expand_again(&value);
        }
        if COMMAND_VARIABLES.contains(&name) {
            self.in_subshell(|walk| {
                walk.code(Language::Shell, &value, std::slice::from_ref(word), None)
            });
        }
        Some((key, value))
    }
}

fn is_credential(name: &str) -> bool {
    let is_marked = |part| {
        matches!(
            part,
            "TOKEN" | "SECRET" | "PASSWORD" | "PASSWD" | "PGPASSWORD" | "APIKEY"
        )
    };
    let is_about_one = ["_FILE", "_PATH", "_DIR", "_NAME", "_ID", "_URL"]
        .iter()
        .any(|suffix| name.ends_with(suffix));
    !is_about_one && (name.split('_').any(is_marked) || name.ends_with("_KEY"))
}

fn without_final_newlines(mut value: Value) -> Value {
    value.text.truncate(value.text.trim_end_matches('\n').len());
    value
}

/// Text outside quotes, with marks for what is special there.
fn bare(text: &str, splits: bool, word: &mut Value) {
    word.is_glob |= splits && wildcard::is_in(text);
    let mut open = 0_usize;
    for character in text.chars() {
        match character {
            // `!(keep)` is nearly everything.
            '(' if open == 0 => {
                let mark = if word.text.pop() == Some('!') {
                    '*'
                } else {
                    UNKNOWN
                };
                word.text.push(mark);
                word.is_glob = true;
                open = 1;
            }
            '(' => open += 1,
            ')' if open > 0 => open -= 1,
            _ if open > 0 => {}
            '{' if splits => word.text.push(OPEN),
            ',' if splits => word.text.push(COMMA),
            '}' if splits => word.text.push(CLOSE),
            '~' => word.text.push(TILDE),
            _ => word.text.push(character),
        }
    }
}

/// The first innermost `{a,b}`. A range stands for its two ends.
fn braces(text: &str) -> Option<(&str, Vec<&str>, &str)> {
    let mut open = Vec::new();
    for (at, mark) in text.match_indices([OPEN, COMMA, CLOSE]) {
        match mark.chars().next()? {
            OPEN => open.push((at, false)),
            COMMA => {
                if let Some((_, has_comma)) = open.last_mut() {
                    *has_comma = true;
                }
            }
            _ => {
                let Some((start, has_comma)) = open.pop() else {
                    continue;
                };
                let inside = &text[start + OPEN.len_utf8()..at];
                let is_range = inside.len() < 24
                    && inside.contains("..")
                    && inside
                        .bytes()
                        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'.');
                let choices = if has_comma {
                    inside.split(COMMA).collect()
                } else if is_range {
                    inside.split("..").take(2).collect()
                } else {
                    continue;
                };
                return Some((&text[..start], choices, &text[at + CLOSE.len_utf8()..]));
            }
        }
    }
    None
}

/// `${text%pattern}` and its kin.
fn trimmed<'a>(text: &'a str, operator: &str, pattern: &str) -> &'a str {
    let from_start = operator.starts_with('#');
    let cuts = (0..=text.len())
        .filter(|at| text.is_char_boundary(*at))
        .map(|at| text.split_at(at));
    let mut kept = cuts.filter_map(|(start, end)| {
        let (removed, kept) = if from_start {
            (start, end)
        } else {
            (end, start)
        };
        wildcard::matches(pattern, removed).then_some(kept)
    });
    let found = match operator {
        "#" | "%%" => kept.next(),
        _ => kept.next_back(),
    };
    found.unwrap_or(text)
}
