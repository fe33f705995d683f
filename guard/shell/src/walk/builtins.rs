//! Commands that change the shell itself, or whose output is their own words.

use sysknife_base::wildcard;

use super::state::Key;
use super::{Input, Walk};
use crate::Access;
use crate::place::{Target, resolve_word};
use crate::program::Language;
use crate::syntax::unescape;
use crate::value::{GAP, MAYBE_EMPTY, Taint, UNKNOWN, Value};

impl Walk<'_> {
    /// None if `name` is not one of them.
    pub(super) fn builtin(&mut self, name: &str, words: &[Value], input: Input) -> Option<Value> {
        let is_option = |word: &&Value| word.text.len() > 1 && word.text.starts_with('-');
        let (options, operands) =
            words[1..].split_at(words[1..].iter().take_while(is_option).count());
        let has = |letter| options.iter().any(|option| option.text.contains(letter));
        let expressions = match name {
            "let" | "read" | "unset" => operands,
            "declare" | "local" | "typeset" if has('i') || has('n') => operands,
            "printf" if has('v') => &operands[..operands.len().min(1)],
            "[" | "test" if words.iter().any(|word| word.text == "-v") => operands,
            _ => &[],
        };
        for expression in expressions {
            self.evaluate_arithmetic(expression);
        }
        match name {
            "echo" => {
                let lists_files = operands.iter().any(|operand| operand.is_glob);
                let mut line = Value::joined(operands, if lists_files { '\n' } else { ' ' });
                if has('e') {
                    line.text = unescape(&line.text);
                }
                if !has('n') {
                    line.text.push('\n');
                }
                return Some(line);
            }
            "printf" => return Some(self.printf(operands, has('v'))),
            "cd" | "pushd" => {
                let target = match operands.first() {
                    Some(folder) if folder.text == "-" => self.variable("OLDPWD"),
                    Some(folder) => folder.clone(),
                    None => self.variable("HOME"),
                };
                self.change_folder(&target);
            }
            "popd" => {
                let target = self.variable("OLDPWD");
                self.change_folder(&target);
            }
            "export" | "local" | "declare" | "readonly" | "typeset" if !operands.is_empty() => {
                for word in operands {
                    let assigned = self.assignment(word);
                    self.round.assigned.extend(assigned);
                }
            }
            "unset" => self.assign_all(operands, &Value::default()),
            "read" | "mapfile" | "readarray" => self.read_into_variables(words, operands, input),
            "set" if words.len() > 1 => self.set(words),
            "shift" => {
                let rest = Value::joined(self.positional().iter().skip(1), GAP);
                if self.state.get(&Key::Variable("@".into())).is_some() {
                    self.round.assigned.push((Key::Variable("@".into()), rest));
                }
            }
            "eval" => {
                return Some(self.code(
                    Language::Shell,
                    &Value::joined(&words[1..], ' '),
                    words,
                    input,
                ));
            }
            "trap" if operands.len() > 1 && operands[0].text != "-" => {
                self.in_subshell(|walk| walk.code(Language::Shell, &operands[0], words, None));
            }
            "alias" => {
                for word in operands {
                    let Some((name, body)) = word.text.split_once('=') else {
                        continue;
                    };
                    let body = word.with(body);
                    self.in_subshell(|walk| walk.call(Key::Alias(name.into()), &body, None, None));
                    self.state.set_one(
                        Key::Alias(name.into()),
                        body.with(format!("{} \"$@\"", body.text.trim_end_matches([';', ' ']))),
                    );
                }
            }
            "source" | "." => {
                let file = operands.first()?;
                let path = self.resolved(&file.text);
                let is_written = self.state.get(&Key::File(path.clone())).is_some();
                if Target::new(&path, file.is_glob).is_env_file(self.around) && !is_written {
                    let earlier_reads = self.env_reads.mark();
                    self.access(Access::Read, file, words);
                    self.env_reads.load_since(earlier_reads);
                    return Some(Value::default());
                }
                self.may_write = true;
                let content = self.access(Access::Copy, file, words);
                return Some(self.script_file(
                    Language::Shell,
                    &operands[0],
                    content,
                    words,
                    input,
                ));
            }
            "[" | "test" | "let" | ":" | "true" | "false" | "exit" | "return" | "wait" => {}
            _ => return None,
        }
        Some(Value::default())
    }

    fn read_into_variables(&mut self, words: &[Value], operands: &[Value], input: Input) {
        if let Some(callback) = words.windows(2).find(|pair| pair[0].text == "-C") {
            self.code(Language::Shell, &callback[1], words, None);
        }
        let lines: Vec<Value> = match input {
            Some(input) => input.items(true).collect(),
            None => Vec::new(),
        };
        let is_name = |operand: &&Value| operand.text.starts_with(char::is_alphabetic);
        let names: Vec<Value> = operands.iter().filter(is_name).cloned().collect();
        if names.len() == 1 && !lines.is_empty() {
            for line in &lines {
                self.assign_all(&names, line);
            }
        } else {
            let unknown = Value {
                taint: Taint::of(&lines),
                ..Value::of(UNKNOWN)
            };
            self.assign_all(&names, &unknown);
        }
    }

    fn assign_all(&mut self, names: &[Value], value: &Value) {
        if self.spend(names.len() * (value.text.len() + 16)) {
            self.round.assigned.extend(
                names
                    .iter()
                    .map(|name| (Key::Variable(name.text.clone()), value.clone())),
            );
        }
    }

    fn change_folder(&mut self, target: &Value) {
        let old = self.folder();
        let new = self.folder_after(target);
        self.round.assigned.extend([
            (Key::Folder, new),
            (Key::Variable("OLDPWD".into()), Value::of(&old)),
        ]);
        if self.state.get(&Key::FolderLeft).is_none() {
            self.round.assigned.push((Key::FolderLeft, Value::of(old)));
        }
    }

    pub(super) fn folder_after(&mut self, target: &Value) -> Value {
        let one = |name| {
            if target.is_glob && wildcard::is_in(name) {
                "\u{fdd0}"
            } else {
                name
            }
        };
        let path = target
            .text
            .split('/')
            .map(one)
            .collect::<Vec<_>>()
            .join("/");
        Value::of(resolve_word(
            &self.folder(),
            &path.replace(MAYBE_EMPTY, "\u{fdd0}"),
        ))
    }

    fn set(&mut self, words: &[Value]) {
        for (at, word) in words.iter().enumerate().skip(1) {
            if word.text == "--" {
                return self.round.assigned.push((
                    Key::Variable("@".into()),
                    Value::joined(&words[at + 1..], GAP),
                ));
            }
            for (letter, long) in [('e', "errexit"), ('u', "nounset")] {
                let switch = if word.text == long {
                    &words[at - 1].text
                } else {
                    &word.text
                };
                if switch.starts_with(['-', '+']) && (word.text == long || switch.contains(letter))
                {
                    self.state.set(
                        Key::Option(letter),
                        switch.starts_with('-').then(|| [Value::default()].into()),
                    );
                }
            }
        }
    }

    fn printf(&mut self, operands: &[Value], assigns: bool) -> Value {
        let (name, operands) = operands.split_at(usize::from(assigns).min(operands.len()));
        let Some((format, mut rest)) = operands.split_first() else {
            return Value::default();
        };
        let mut output = format.with("");
        let text = unescape(&format.text);
        while self.spend(text.len()) {
            let before = rest.len();
            let mut pieces = text.split('%');
            output.text += pieces.next().unwrap_or_default();
            while let Some(piece) = pieces.next() {
                let Some(at) = piece.find(|character: char| character.is_ascii_alphabetic()) else {
                    output
                        .text
                        .extend(["%", piece, pieces.next().unwrap_or_default()]);
                    continue;
                };
                if let Some(value) = rest.split_off_first() {
                    output.push(&if piece[at..].starts_with('b') {
                        value.with(unescape(&value.text))
                    } else {
                        value.clone()
                    });
                }
                output.text += &piece[at + 1..];
            }
            if rest.is_empty() || rest.len() == before {
                break;
            }
        }
        self.assign_all(name, &output);
        if assigns { Value::default() } else { output }
    }
}
