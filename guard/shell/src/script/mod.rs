//! Finds the calls in inline code. `shutil.rmtree(x)` is judged as the command `.rmtree --on=shutil --in=python -- x`.

mod tokens;

use std::collections::BTreeMap;

use sysknife_base::wildcard;

use self::tokens::{Token, is_in_name};
use crate::program::Language;
use crate::rules;
use crate::value::{Taint, UNKNOWN, Value};
use crate::walk::Walk;

pub fn evaluate(code: &str, language: Language, walk: &mut Walk) -> Value {
    let tokens = tokens::read(code, language);
    let mut script = Script {
        rest: &tokens,
        language,
        walk,
        variables: BTreeMap::new(),
        aliases: BTreeMap::new(),
        seen: Taint::default(),
    };
    while !script.rest.is_empty() {
        script.group();
    }
    let seen = script.seen;
    if seen.has(Taint::DOWNLOADED) && seen.has(Taint::SHELL) {
        walk.run_synthetic(vec![Value::of(".connected-shell")]);
    }
    Value::unknown(seen)
}

struct Script<'s, 'w> {
    rest: &'s [Token<'s>],
    language: Language,
    walk: &'s mut Walk<'w>,
    variables: BTreeMap<&'s str, Vec<Value>>,
    /// From `import … as`.
    aliases: BTreeMap<&'s str, &'s str>,
    /// Everything that any call has returned.
    seen: Taint,
}

/// What is between brackets. Lists are flattened.
#[derive(Default)]
struct Items {
    positional: Vec<Value>,
    /// As `--name=value`.
    named: Vec<Value>,
}

fn unknown(taint: Taint) -> Value {
    Value {
        taint,
        ..Value::of(UNKNOWN)
    }
}

impl<'s> Script<'s, '_> {
    fn eat(&mut self, marks: &str) -> Option<char> {
        match self.rest {
            [Token::Mark(mark), rest @ ..] if marks.contains(*mark) => {
                self.rest = rest;
                Some(*mark)
            }
            _ => None,
        }
    }

    /// Up to and including a closing bracket.
    fn group(&mut self) -> Items {
        let mut items = Items::default();
        while !self.rest.is_empty() && self.eat(")]}").is_none() {
            self.item(&mut items);
        }
        items
    }

    fn item(&mut self, items: &mut Items) {
        match self.rest {
            _ if !self.walk.spend(8) => self.rest = &[],
            [Token::Name(name), Token::Mark(mark @ ('=' | ':')), next, ..]
                if !matches!(next, Token::Mark('=' | '>' | '~' | '\n')) =>
            {
                self.rest = &self.rest[2..];
                let value = self.expression();
                if let Some(first) = value.positional.first() {
                    items
                        .named
                        .push(first.with(format!("--{name}={}", first.text)));
                }
                if *mark == '=' {
                    self.variables.insert(name, value.positional);
                }
            }
            [
                Token::Name(module),
                Token::Name("as"),
                Token::Name(alias),
                ..,
            ] => {
                self.rest = &self.rest[3..];
                self.aliases.insert(alias, module);
            }
            [Token::Name("for"), Token::Name(name), Token::Name("in"), ..] => {
                self.rest = &self.rest[3..];
                let values = self.expression().positional;
                self.variables.insert(name, values);
            }
            [Token::Mark(mark), ..] if !"([{".contains(*mark) && mark.is_ascii() => {
                self.rest = &self.rest[1..]
            }
            _ => {
                let mut more = self.expression();
                items.positional.append(&mut more.positional);
                items.named.append(&mut more.named);
            }
        }
    }

    fn expression(&mut self) -> Items {
        if !self.walk.descend() {
            self.rest = &[];
            return Items::default();
        }
        let mut items = self.term();
        let joiners = if self.language == Language::Python {
            "+/"
        } else {
            "+"
        };
        while let Some(mark) = self.eat(joiners) {
            let mut right = self.term().positional;
            match (&mut items.positional[..], &right[..]) {
                ([left], [right]) => {
                    if mark == '/' {
                        left.text.push('/');
                    }
                    left.push(right);
                }
                _ => items.positional.append(&mut right),
            }
        }
        self.walk.ascend();
        items
    }

    /// A value, and the chain of members and calls after it.
    fn term(&mut self) -> Items {
        let mut items = Items::default();
        let mut owner = "top";
        let Some(first) = self
            .rest
            .first()
            .filter(|token| !matches!(token, Token::Mark(')' | ']' | '}')))
        else {
            return items;
        };
        self.rest = &self.rest[1..];
        let mut name = None;
        match first {
            Token::Text { text, interpolates } => {
                items.positional.push(self.text(text, *interpolates))
            }
            Token::Command(text) => {
                let command = Items {
                    positional: vec![self.text(text, true)],
                    named: Vec::new(),
                };
                items
                    .positional
                    .push(self.call("system", owner, &[], command));
            }
            Token::Mark('(' | '[' | '{') => items = self.group(),
            Token::Mark(_) => items.positional.push(unknown(Taint::default())),
            Token::Name(first) => name = Some(*self.aliases.get(first).unwrap_or(first)),
        }
        loop {
            if let Some(name) = name.take() {
                items = Items {
                    positional: self.member(name, owner, &items.positional),
                    named: Vec::new(),
                };
                owner = name;
            }
            let [Token::Mark('.'), Token::Name(next), ..] = self.rest else {
                return items;
            };
            self.rest = &self.rest[2..];
            name = Some(*next);
            if owner == "top" {
                owner = "value";
            }
        }
    }

    /// In awk's `getline line < "file"`, the file is the second or third token.
    fn up_to_first_text(&self) -> &'s [Token<'s>] {
        let mut next = self.rest.iter().take(3);
        let text = next.position(|token| matches!(token, Token::Text { .. }));
        &self.rest[..text.map_or(0, |at| at + 1)]
    }

    fn member(&mut self, name: &'s str, owner: &str, receiver: &[Value]) -> Vec<Value> {
        let is_environment = |name| {
            matches!(
                name,
                "env" | "environ" | "ENV" | "$ENV" | "$_SERVER" | "$_ENV"
            )
        };
        if let ("getline", [.., Token::Mark('<'), Token::Text { text, .. }]) =
            (name, self.up_to_first_text())
        {
            let file = Items {
                positional: vec![self.text(text, false)],
                named: Vec::new(),
            };
            return vec![self.call("getline", owner, &[], file)];
        }
        let takes_bare_arguments = matches!(self.language, Language::Perl | Language::Ruby)
            && known_function(name).is_some();
        match self.rest {
            [Token::Mark('[' | '{'), key, Token::Mark(']' | '}'), ..] if is_environment(name) => {
                self.rest = &self.rest[3..];
                match key {
                    Token::Name(key) => vec![self.walk.variable(key)],
                    Token::Text { text, .. } => vec![self.walk.variable(text)],
                    _ => vec![unknown(Taint::default())],
                }
            }
            [Token::Mark('('), ..] => {
                self.rest = &self.rest[1..];
                let arguments = self.group();
                match (name, &arguments.positional[..]) {
                    ("get" | "fetch", [key, ..]) if is_environment(owner) => {
                        vec![self.walk.variable(&key.text)]
                    }
                    _ => vec![self.call(name, owner, receiver, arguments)],
                }
            }
            _ if matches!((owner, name), ("sys", "executable")) => vec![Value::of("python")],
            _ if is_environment(owner) => vec![self.walk.variable(name)],
            _ if is_environment(name) && self.rest.first() != Some(&Token::Mark('.')) => {
                vec![unknown(Taint::SECRET)]
            }
            _ if takes_bare_arguments && !self.variables.contains_key(name) => {
                let mut arguments = Items::default();
                while self.is_at_bare_argument() {
                    self.item(&mut arguments);
                }
                vec![self.call(name, owner, receiver, arguments)]
            }
            _ => self.plain_name(name, owner, receiver),
        }
    }

    /// Perl and Ruby take arguments without brackets, up to a keyword or the end of the statement.
    fn is_at_bare_argument(&self) -> bool {
        match self.rest.first() {
            Some(Token::Name("or" | "and" | "if" | "unless" | "for" | "foreach" | "do")) => false,
            Some(Token::Text { .. } | Token::Name(_) | Token::Mark(',' | '[')) => true,
            _ => false,
        }
    }

    /// The values of a name that is not called.
    fn plain_name(&mut self, name: &str, owner: &str, receiver: &[Value]) -> Vec<Value> {
        if owner == "top"
            && let Some(values) = self.variables.get(name)
        {
            let size = values.iter().map(|value| value.text.len() + 16).sum();
            if self.walk.spend(size) {
                return values.clone();
            }
        }
        match name {
            "true" | "True" | "false" | "False" => vec![Value::of(name.to_lowercase())],
            _ => vec![unknown(Taint::of(receiver))],
        }
    }

    fn call(&mut self, name: &str, owner: &str, receiver: &[Value], arguments: Items) -> Value {
        let Some(program) = known_function(name) else {
            return unknown(Taint::of(
                receiver
                    .iter()
                    .chain(&arguments.positional)
                    .chain(&arguments.named),
            ));
        };
        let language = format!("--in={:?}", self.language);
        let mut words = vec![
            Value::of(program),
            Value::of(format!("--on={owner}")),
            Value::of(language),
        ];
        words.extend(
            receiver
                .iter()
                .map(|value| value.with(format!("--self={}", value.text))),
        );
        if !arguments.named.is_empty() {
            words.push(Value::of("--named"));
        }
        words.extend(arguments.named);
        words.push(Value::of("--"));
        words.extend(arguments.positional);
        let mut result = self.walk.run_synthetic(words);
        self.seen |= result.taint;
        result.text = result
            .text
            .trim_end()
            .replace(crate::value::MAYBE_EMPTY, "\u{fdd0}");
        result.is_glob |= name.ends_with("glob") && wildcard::is_in(&result.text);
        result
    }

    /// Replaces `{name}`, `${name}`, `#{name}` and `$name`.
    fn text(&mut self, text: &str, interpolates: bool) -> Value {
        let opening = match self.language {
            _ if !interpolates => return Value::of(text),
            Language::Python => "{",
            Language::Javascript => "${",
            Language::Ruby => "#{",
            _ => "$",
        };
        let mut value = Value::default();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once(opening)
            && self.walk.spend(16)
        {
            let (inside, next) = match opening {
                "$" if !after.starts_with("ENV{") => after.split_at(
                    after
                        .find(|character| !is_in_name(character))
                        .unwrap_or(after.len()),
                ),
                _ => after.split_once('}').unwrap_or((after, "")),
            };
            let sigil = if opening == "$" { "$" } else { "" };
            let known = self
                .variables
                .get(&*format!("{sigil}{inside}"))
                .and_then(|values| values.first())
                .cloned();
            let is_home =
                inside.contains("HOME") || inside.contains("homedir(") || inside.contains(".home");
            let filling = known.unwrap_or_else(|| {
                if is_home {
                    self.walk.variable("HOME")
                } else {
                    unknown(Taint::default())
                }
            });
            if inside.contains('(') {
                let code = Value::of(inside);
                self.walk.run_synthetic(vec![
                    Value::of(".eval"),
                    Value::of("--on=top"),
                    Value::of("--"),
                    code,
                ]);
            }
            value.text += before;
            if self.walk.spend(filling.text.len()) {
                value.push(&filling);
            }
            rest = next;
        }
        value.text += rest;
        value
    }
}

fn known_function(function: &str) -> Option<&'static str> {
    rules::lookup(&format!(".{function}")).map(|(name, _)| name)
}
