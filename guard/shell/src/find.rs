//! What `find` selects, as wildcard paths, and what it does with them.

use crate::arguments::{Arguments, Syntax};
use crate::value::{UNKNOWN, Value};

#[derive(Default)]
pub struct Search<'a> {
    pub found: Vec<Value>,
    pub deletes: bool,
    pub commands: Vec<&'a [Value]>,
    /// A command without `{}` gets the paths at its end.
    pub appends: bool,
    pub outputs: Vec<&'a Value>,
    /// It prints something other than paths.
    pub formats: bool,
}

/// The tests between two `-o`.
#[derive(Default)]
struct Branch<'a> {
    name: Option<&'a str>,
    is_narrowed: bool,
    is_pruned: bool,
    is_empty: bool,
}

impl<'a> Search<'a> {
    pub fn read(words: &'a [Value]) -> Self {
        let is_option = |word: &&Value| {
            matches!(
                &*word.text,
                "-H" | "-L" | "-P" | "-E" | "-x" | "-d" | "-s" | "-O2" | "-O3" | "--"
            )
        };
        let words = &words[words.iter().take_while(is_option).count()..];
        let (roots, mut rest) = words.split_at(
            words
                .iter()
                .take_while(|word| !word.text.starts_with(['-', '(', '!']))
                .count(),
        );
        let mut search = Self::default();
        let mut branches = Vec::new();
        let mut branch = Branch::default();
        let mut is_negated = false;
        let mut is_deep = true;
        let mut has_negated_group = false;
        let mut has_acted = false;
        while let Some(word) = rest.split_off_first() {
            let was_negated = std::mem::take(&mut is_negated);
            match &*word.text {
                "-exec" | "-execdir" | "-ok" | "-okdir" => {
                    let end = rest
                        .iter()
                        .position(|word| matches!(word.text.trim(), ";" | "+"))
                        .unwrap_or(rest.len());
                    search.commands.push(&rest[..end]);
                    has_acted |= rest.first().is_some_and(|program| program.text == "rm");
                    rest = rest.get(end + 1..).unwrap_or_default();
                }
                "-delete" => {
                    search.deletes = true;
                    has_acted = true;
                }
                "-fprint" | "-fprint0" | "-fprintf" | "-fls" => {
                    search.outputs.extend(rest.split_off_first())
                }
                "-printf" | "-ls" => search.formats = true,
                "-o" | "-or" | "," => {
                    branches.push(std::mem::take(&mut branch));
                    has_acted = false;
                }
                "-maxdepth" => {
                    is_deep = rest.split_off_first().is_none_or(|depth| depth.text != "1")
                }
                // A test after the action does not limit it.
                _ if has_acted => {}
                "!" | "-not" => is_negated = true,
                "(" => has_negated_group |= was_negated,
                "-prune" => branch.is_pruned = true,
                "-empty" => {
                    branch.is_empty = !was_negated;
                    branch.is_narrowed = true;
                }
                "-name" | "-iname" if !was_negated => {
                    branch.name = rest.split_off_first().map(|name| &*name.text)
                }
                "-path" | "-ipath" | "-wholename" if !was_negated => {
                    branch.name = branch.name.or(rest
                        .split_off_first()
                        .map(|path| path.text.trim_start_matches("./")));
                }
                // Sparing a few names still leaves nearly everything.
                "-name" | "-iname" | "-path" | "-ipath" => drop(rest.split_off_first()),
                "-type" => {
                    branch.is_narrowed |= rest
                        .split_off_first()
                        .is_some_and(|kind| !matches!(&*kind.text, "f" | "d"))
                }
                "-mindepth" => drop(rest.split_off_first()),
                ")" | "-a" | "-and" | "-depth" | "-xdev" | "-mount" | "-print" | "-print0"
                | "-follow" | "-true" => {}
                _ => branch.is_narrowed = true,
            }
        }
        // What is pruned before an `-o` is left alone, unless that branch acts on it.
        branches.retain(|earlier| {
            !earlier.is_pruned
                || !search.commands.is_empty() && branch.name.is_none() && !branch.is_narrowed
        });
        branches.push(branch);
        search.deletes &= !branches.iter().all(|branch| branch.is_empty);
        let here = [Value::of(".")];
        let roots = if roots.is_empty() { &here } else { roots };
        let levels = if is_deep { "**/" } else { "" };
        for root in roots {
            for (at, branch) in branches.iter().take(MAX_BRANCHES).enumerate() {
                let is_name_certain = !has_negated_group && at + 1 < MAX_BRANCHES;
                let text = match branch.name {
                    Some(name) if is_name_certain && name != "*" => {
                        format!("{}/{levels}{name}", root.text)
                    }
                    _ if branch.is_narrowed || has_negated_group => {
                        format!("{}/{levels}{UNKNOWN}", root.text)
                    }
                    _ => format!("{}/{levels}*", root.text),
                };
                search.found.push(Value {
                    is_glob: true,
                    ..root.with(text)
                });
            }
        }
        search
    }

    /// The same for `fd`, whose pattern is a regular expression and whose command gets the path last.
    pub fn read_fd(words: &'a [Value], syntax: &Syntax) -> Self {
        let end = words
            .iter()
            .position(|word| matches!(&*word.text, "-x" | "-X" | "--exec" | "--exec-batch"));
        let arguments = Arguments::read(&words[..end.unwrap_or(words.len())], syntax);
        let pattern = arguments
            .operands
            .first()
            .map(|operand| &*operand.word.text)
            .filter(|pattern| !matches!(*pattern, "." | "" | ".*"));
        let is_narrowed = arguments
            .named("-S|--size|--changed-within|--changed-before")
            .next()
            .is_some();
        let name = match (arguments.values("-e|--extension").next(), pattern) {
            (Some((_, extension)), _) => format!("*.{extension}"),
            (_, Some(pattern)) => format!("{UNKNOWN}/{}", pattern.replace(['^', '$', '\\'], "")),
            _ if is_narrowed => UNKNOWN.into(),
            _ => "*".into(),
        };
        let here = Value::of(".");
        let roots = arguments
            .operands
            .iter()
            .skip(1)
            .map(|operand| operand.word)
            .chain((arguments.operands.len() < 2).then_some(&here));
        let found = roots
            .map(|root| Value {
                is_glob: true,
                ..root.with(format!("{}/**/{name}", root.text))
            })
            .collect();
        Self {
            found,
            commands: end.map(|end| &words[end + 1..]).into_iter().collect(),
            appends: true,
            ..Self::default()
        }
    }
}

/// The last one stands for all the others.
const MAX_BRANCHES: usize = 32;
