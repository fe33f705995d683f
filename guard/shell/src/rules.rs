//! Rules, and descriptions of programs, as the files in `rules/` hold them.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::arguments::{Arguments, Style};
use crate::pattern::{self, Pattern};
use crate::{Access, Extent, Place};

/// Something that deserves a score. It applies to commands (`when`) or to files (`places`). A built-in rule with
/// neither is raised by name, where the parser or the flow of data calls for it.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub id: String,
    pub score: u8,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub when: Vec<Pattern>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub unless: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub access: Vec<Access>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub places: Vec<Place>,
    /// Empty for every extent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extents: Vec<Extent>,
    /// What would be lost.
    pub why: String,
    #[serde(default)]
    pub instead: String,
    /// A typed action that does the same, and the argument that takes the command's operands.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub action: Option<String>,
    /// Its effect is on the project's files, where a dry-run shows it.
    #[serde(default)]
    pub local: bool,
    #[serde(default)]
    pub matches: Vec<String>,
    #[serde(default)]
    pub spares: Vec<String>,
}

/// What a program does with its words.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Program {
    pub when: Vec<Pattern>,
    pub unless: String,
    /// The options that take a value.
    pub values: String,
    pub style: Style,
    /// A final `-h` means `--help`.
    pub short_help: bool,
    pub effects: BTreeMap<Access, String>,
    /// It replaces files with nothing.
    pub empties: bool,
    pub runs: Option<Runs>,
    /// What it runs has a file system of its own.
    pub contains: bool,
    /// What it runs acts on another machine or in a container, where a dry-run cannot look.
    pub remote: bool,
    pub language: Language,
    /// The words that are code in `language`; `stdin` is one too.
    pub code: String,
    pub chdir: String,
    pub network: bool,
    /// It reads from, or writes to, the project's own remote or registry.
    pub pulls: bool,
    pub pushes: bool,
    /// An operand such as `host:path` is on another machine.
    pub remote_paths: bool,
    pub prints: Option<Prints>,
    /// What it prints goes to the files that it writes.
    pub saves: bool,
    /// It writes to a file named after the last part of its URL.
    pub saves_as_url: bool,
}

/// What the words after a wrapper's own are.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Runs {
    /// A program and its arguments.
    Command,
    /// The same, from after `--`.
    AfterSeparator,
    /// Either the wrapper's own subcommand or a program, as in `yarn prisma`.
    MaybeCommand,
    /// Joined by spaces, shell code.
    Line,
    /// Shell code, then its `$0`, `$1` and so on.
    Shell,
    /// A file in `language`, and its arguments.
    Script,
    /// A command that gets more arguments from standard input.
    Xargs,
    /// Shell code that gets them from there or from after `:::`.
    Parallel,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Language {
    #[default]
    Shell,
    Python,
    Javascript,
    Perl,
    Ruby,
    Php,
    Awk,
    Sql,
    /// Each line is more arguments for the same program.
    Arguments,
    /// That of the script which makes the call.
    Same,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Prints {
    /// What it reads, unchanged.
    Input,
    SomeInput,
    Decoded,
    Secret,
    /// The exports and completions that a tool asks a shell to `eval`.
    ShellSetup,
    /// The names in the folders that it is given.
    Listing,
    /// The paths in the folder that a script's method is called on.
    Children,
    Project,
    ProjectFiles,
    Home,
    Folder,
    Temporary,
    /// Its operands, as one path.
    Path,
    /// The value that a script's method is called on.
    Receiver,
    Parent,
    Name,
    Variable,
}

/// All that is filed under one name.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Shelf {
    pub rule: Vec<Rule>,
    pub program: Vec<Program>,
}

include!(concat!(env!("OUT_DIR"), "/index.rs"));
const SHELVES: &str = include_str!(concat!(env!("OUT_DIR"), "/shelves.txt"));

/// Returns the name too, with a lifetime that outlasts the command.
pub(crate) fn shelf(name: &str) -> Option<(&'static str, &'static Shelf)> {
    static DECODED: [OnceLock<Box<Shelf>>; INDEX.len()] = [const { OnceLock::new() }; INDEX.len()];
    let text = |start: u32, end: u32| &SHELVES[start as usize..end as usize];
    let at = INDEX
        .binary_search_by(|entry| text(entry[0], entry[1]).cmp(name))
        .ok()?;
    let [name_start, name_end, start, end] = INDEX[at];
    let decode = || {
        serde_json::from_str(text(start, end))
            .unwrap_or_else(|error| panic!("rules for {name}: {error}"))
    };
    Some((text(name_start, name_end), DECODED[at].get_or_init(decode)))
}

pub(crate) fn named(id: &str) -> &'static Rule {
    &shelf(&format!("id {id}"))
        .unwrap_or_else(|| panic!("there is no rule {id}"))
        .1
        .rule[0]
}

pub(crate) fn for_place(place: Place) -> &'static [Rule] {
    static FOUND: [OnceLock<&[Rule]>; Place::Guard as usize + 1] = [const { OnceLock::new() }; _];
    FOUND[place as usize].get_or_init(|| {
        let name = format!(
            "place {}",
            serde_json::json!(place).as_str().unwrap_or_default()
        );
        shelf(&name).map_or(&[], |(_, shelf)| &shelf.rule)
    })
}

/// Every built-in rule, with its examples.
pub fn built_in() -> Vec<Rule> {
    serde_json::from_str(include_str!(concat!(env!("OUT_DIR"), "/rules.json")))
        .expect("a test reads them")
}

/// The first of `patterns` that fits.
pub(crate) fn fitting<'a>(
    patterns: &'a [Pattern],
    unless: &str,
    arguments: &Arguments,
) -> Option<&'a Pattern> {
    patterns
        .iter()
        .find(|pattern| pattern.matches(arguments))
        .filter(|_| !is_excepted(unless, arguments))
}

pub(crate) fn is_excepted(unless: &str, arguments: &Arguments) -> bool {
    unless
        .split_ascii_whitespace()
        .any(|token| pattern::has(token, arguments))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_shelf_decodes_and_names_only_real_selectors() {
        for [start, end, ..] in INDEX {
            let (name, shelf) = shelf(&SHELVES[start as usize..end as usize]).unwrap();
            let selectors = shelf.program.iter().flat_map(|program| {
                program
                    .effects
                    .values()
                    .chain([&program.code, &program.chdir])
            });
            for selector in selectors.flat_map(|selectors| selectors.split_whitespace()) {
                let is_real = ["*", "last", "..last", "stdin", "@"].contains(&selector)
                    || selector.starts_with('-')
                    || selector.ends_with('=')
                    || selector.trim_end_matches("..").parse::<usize>().is_ok();
                assert!(is_real, "{name}: {selector}");
            }
        }
    }
}
