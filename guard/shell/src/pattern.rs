//! Patterns over a command's words, and selectors of some of them. `docs/rules.md` gives the notation.

use serde::{Deserialize, Serialize};
use sysknife_base::wildcard;

use crate::arguments::{Arguments, Operand};
use crate::value::{Value, has_unknown};

/// A program's name, its first operands and its options, as in `git push -f|--force`.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    written: String,
    programs: String,
    /// What the operands start with.
    steps: Vec<Step>,
    conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq)]
enum Step {
    Operand(String),
    /// `..`
    Gap,
    /// `$`
    End,
}

#[derive(Clone, Debug)]
struct Condition {
    written: String,
    is_wanted: bool,
}

const MAX_STEPS: usize = 31;

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let mut tokens = written.split_whitespace();
        let programs = tokens
            .next()
            .filter(|token| !token.starts_with(['-', '!']) && !token.contains('/'));
        let programs = programs.ok_or_else(|| {
            format!("`{written}` must start with a program's name, without a folder")
        })?;
        let mut steps = Vec::new();
        let mut conditions = Vec::new();
        for token in tokens {
            match token.strip_prefix('!') {
                Some(unwanted) => conditions.push(Condition {
                    written: unwanted.into(),
                    is_wanted: false,
                }),
                None if token.starts_with('-') => conditions.push(Condition {
                    written: token.into(),
                    is_wanted: true,
                }),
                None if token == ".." => steps.push(Step::Gap),
                None if token == "$" => steps.push(Step::End),
                None => steps.push(Step::Operand(token.into())),
            }
        }
        if steps.len() > MAX_STEPS {
            return Err(format!("`{written}` has more than {MAX_STEPS} operands"));
        }
        Ok(Self {
            programs: programs.into(),
            written,
            steps,
            conditions,
        })
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.written
    }
}

impl Pattern {
    pub fn as_str(&self) -> &str {
        &self.written
    }

    pub(crate) fn is_bare(&self) -> bool {
        self.steps.is_empty() && self.conditions.is_empty()
    }

    pub(crate) fn is_for(&self, program: &str) -> bool {
        self.programs.split('|').any(|name| name == program)
    }

    pub(crate) fn matches(&self, arguments: &Arguments) -> bool {
        self.end_of_steps(&arguments.operands).is_some() && self.conditions_hold(arguments)
    }

    pub(crate) fn conditions_hold(&self, arguments: &Arguments) -> bool {
        self.conditions
            .iter()
            .all(|condition| has(&condition.written, arguments) == condition.is_wanted)
    }

    /// How many operands the steps take up. One that may be an option's value can be passed over.
    pub(crate) fn end_of_steps(&self, operands: &[Operand]) -> Option<usize> {
        // Bit n: the operands so far can be the first n steps.
        let mut reached = 1_u32;
        for taken in 0..=operands.len() {
            let operand = operands.get(taken);
            let mut next = 0;
            for (at, step) in self.steps.iter().enumerate() {
                match (step, operand) {
                    _ if reached & 1 << at == 0 => {}
                    (Step::Gap, _) => {
                        reached |= 2 << at;
                        next |= 1 << at;
                    }
                    (Step::End, None) => reached |= 2 << at,
                    (Step::Operand(wanted), Some(operand)) => {
                        next |= u32::from(is_one_of(wanted, &operand.word.text)) << (at + 1);
                        next |= u32::from(operand.is_doubtful) << at;
                    }
                    _ => {}
                }
            }
            if reached & 1 << self.steps.len() != 0 {
                return Some(taken);
            }
            if next == 0 {
                return None;
            }
            reached = next;
        }
        None
    }

    /// The operands after the subcommand, which is the steps that come before any wildcard.
    pub(crate) fn own_operands<'a, 'w>(&self, arguments: &'a Arguments<'w>) -> &'a [Operand<'w>] {
        let mut operands = &arguments.operands[..];
        for step in &self.steps {
            let Step::Operand(wanted) = step else { break };
            match operands
                .iter()
                .position(|operand| is_one_of(wanted, &operand.word.text))
            {
                Some(at) if !wildcard::is_in(wanted) => operands = &operands[at + 1..],
                _ => break,
            }
        }
        operands
    }
}

fn is_one_of(alternatives: &str, word: &str) -> bool {
    alternatives.split('|').any(|alternative| {
        if alternative == "…" {
            has_unknown(word)
        } else {
            wildcard::matches_any_case(alternative, word)
        }
    })
}

/// An option, an option with its value, or an operand in any position.
pub fn has(token: &str, arguments: &Arguments) -> bool {
    match token.split_once('=') {
        _ if token == "--" => arguments.separator.is_some(),
        _ if !token.starts_with('-') => arguments
            .operands
            .iter()
            .any(|operand| is_one_of(token, &operand.word.text)),
        Some((names, wanted)) => arguments
            .values(names)
            .any(|(_, value)| is_one_of(wanted, value)),
        None => arguments
            .named(token)
            .any(|flag| flag.value.is_none_or(|(_, value)| value != "false")),
    }
}

/// The words that `selectors` name.
pub fn select(selectors: &str, operands: &[Operand], arguments: &Arguments) -> Vec<Value> {
    let mut selected = Vec::new();
    for selector in selectors.split_ascii_whitespace() {
        let count = operands.len();
        let words = operands.iter().map(|operand| operand.word);
        if let Some(names) = selector.strip_suffix('@') {
            // curl's `-d @file`, `-F name=@file;type=…` and `-F name=<file`.
            let file = |(word, value): (&Value, &str)| {
                let (before, file) = value.split_once(['@', '<'])?;
                let is_file = before.is_empty() || before.ends_with('=') || names.is_empty();
                is_file.then(|| word.with(file.split(';').next().unwrap_or(file)))
            };
            match names {
                "" => selected.extend(words.filter_map(|word| file((word, &word.text)))),
                _ => selected.extend(arguments.values(names).filter_map(file)),
            }
        } else if selector.starts_with('-') {
            selected.extend(
                arguments
                    .values(selector)
                    .map(|(word, value)| word.with(value)),
            );
        } else if selector.ends_with('=') {
            selected.extend(
                words.filter_map(|word| Some(word.with(word.text.strip_prefix(selector)?))),
            );
        } else {
            let range = match (selector, selector.trim_end_matches('.').parse::<usize>()) {
                ("*", _) => 0..count,
                ("last", _) => count.max(2) - 1..count,
                ("..last", _) => 0..count.saturating_sub(1),
                (_, Ok(first)) if selector.ends_with("..") => first.saturating_sub(1)..count,
                (_, Ok(only)) => only.saturating_sub(1)..only,
                _ => 0..0,
            };
            selected.extend(words.take(range.end).skip(range.start).cloned());
        }
    }
    selected
}
