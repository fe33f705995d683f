//! What a program prints, as far as a later command could act on it.

use super::Walk;
use super::program::Invocation;
use crate::place::file_name;
use crate::program::Prints;
use crate::value::{Taint, UNKNOWN, Value, has_unknown};

impl Walk<'_> {
    /// `read` is its input.
    pub(super) fn output(&mut self, call: &Invocation, mut read: Value) -> Value {
        let unknown = Value::unknown(read.taint.without(Taint::CREDENTIAL | Taint::PROCESS_IDS));
        let Some((prints, pattern)) = call
            .programs
            .iter()
            .filter_map(|(program, pattern)| Some((program.prints?, pattern)))
            .min_by_key(|(prints, _)| *prints != Prints::Names)
        else {
            return unknown;
        };
        let operands = || {
            pattern
                .own_operands(&call.arguments)
                .iter()
                .map(|operand| operand.word)
        };
        let project = self.around.project.unwrap_or(self.around.cwd);
        match prints {
            Prints::Input => read,
            Prints::SomeInput if read.is_glob => {
                let narrowed = |line: &str| {
                    if line.ends_with('*') {
                        format!("{line}{UNKNOWN}\n")
                    } else {
                        format!("{line}\n")
                    }
                };
                read.text = read.text.lines().map(narrowed).collect();
                read
            }
            Prints::SomeInput => read,
            Prints::Decoded => Value::unknown(read.taint | Taint::DECODED),
            Prints::Secret => Value::unknown(Taint::SECRET),
            Prints::GithubToken => Value::unknown(Taint::GITHUB_TOKEN),
            Prints::Names => Value::unknown(Taint::default()),
            Prints::ProcessIds => self.process_ids(call),
            Prints::ShellSetup => Value::default(),
            Prints::Listing if operands().next().is_none() => Value::glob("*\n"),
            Prints::Listing => {
                let listed = |operand: &Value| {
                    format!(
                        "{}\n",
                        if operand.is_glob {
                            &operand.text
                        } else {
                            "\u{fdd0}"
                        }
                    )
                };
                Value::glob(operands().map(listed).collect::<String>())
            }
            Prints::Children => {
                let folder = call
                    .arguments
                    .values("--self")
                    .next()
                    .map_or(".", |(_, folder)| folder);
                let levels = if call.words[0].text == ".rglob" {
                    "**/"
                } else {
                    ""
                };
                Value::glob(format!(
                    "{folder}/{levels}{}",
                    operands().next().map_or("*", |pattern| &pattern.text)
                ))
            }
            Prints::Project => Value::of(project),
            Prints::ProjectFiles if operands().next().is_none() => Value::glob("./**/*\n"),
            Prints::ProjectFiles => Value::glob(
                operands()
                    .map(|operand| format!("./**/{}\n", operand.text))
                    .collect::<String>(),
            ),
            Prints::Home => Value::of(self.around.home),
            Prints::Folder => Value::of(self.folder()),
            Prints::Temporary => Value::of("/tmp/tmp.XXXXXX"),
            Prints::Path | Prints::Receiver => {
                let mut path = match call.arguments.values("--self").next() {
                    Some((word, receiver)) if prints == Prints::Receiver => word.with(receiver),
                    _ => Value::joined(operands(), '/'),
                };
                if let Some(rest) = path.text.strip_prefix('~') {
                    path.text = format!("{}{rest}", self.around.home);
                }
                path
            }
            Prints::Parent | Prints::Name | Prints::Variable => {
                let Some(first) = operands().next() else {
                    return unknown;
                };
                match (prints, first.text.trim_end_matches('/').rsplit_once('/')) {
                    (Prints::Variable, _) => self.variable(&first.text),
                    _ if has_unknown(&first.text) || first.is_glob => Value::of(UNKNOWN),
                    (Prints::Name, _) => first.with(file_name(&first.text)),
                    (_, Some((parent, _))) => {
                        first.with(if parent.is_empty() { "/" } else { parent })
                    }
                    (_, None) => first.with("."),
                }
            }
        }
    }
}
