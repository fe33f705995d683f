//! Rules, as the files in `rules/` hold them, and the index that finds the built-in ones.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::arguments::Arguments;
use crate::pattern::{self, Pattern};
use crate::program::Program;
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

/// The kinds of rule that are treated apart from the rest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Category {
    /// It protects the guard itself, so no allowlist, mode or threshold lets it through.
    SelfProtection,
    /// The command shows a secret to whoever reads its output.
    SecretExposure,
    /// It destroys what is in a database.
    Database,
    Other,
}

impl Category {
    /// The category of the rule with this id.
    pub fn of(rule: &str) -> Self {
        match rule.split_once('.') {
            Some(("guard", _)) => Self::SelfProtection,
            Some(("secrets", "read" | "print" | "from-history")) => Self::SecretExposure,
            Some(("database", _)) => Self::Database,
            _ => Self::Other,
        }
    }
}

impl Rule {
    pub fn category(&self) -> Category {
        Category::of(&self.id)
    }
}

/// The rules and the descriptions that are indexed under one program, place or id.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct IndexEntry {
    pub rule: Vec<Rule>,
    pub program: Vec<Program>,
}

include!(concat!(env!("OUT_DIR"), "/index.rs"));
const ENTRIES: &str = include_str!(concat!(env!("OUT_DIR"), "/entries.txt"));

/// Returns the name too, with a lifetime that outlasts the command.
pub(crate) fn lookup(name: &str) -> Option<(&'static str, &'static IndexEntry)> {
    static DECODED: [OnceLock<Box<IndexEntry>>; INDEX.len()] =
        [const { OnceLock::new() }; INDEX.len()];
    let text = |start: u32, end: u32| &ENTRIES[start as usize..end as usize];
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

/// The built-in rule with this id, which must exist.
pub fn by_id(id: &str) -> &'static Rule {
    let (_, entry) = lookup(&format!("id {id}")).unwrap_or_else(|| panic!("there is no rule {id}"));
    &entry.rule[0]
}

pub(crate) fn for_place(place: Place) -> &'static [Rule] {
    static FOUND: [OnceLock<&[Rule]>; Place::Guard as usize + 1] = [const { OnceLock::new() }; _];
    FOUND[place as usize].get_or_init(|| {
        let name = format!(
            "place {}",
            serde_json::json!(place).as_str().unwrap_or_default()
        );
        lookup(&name).map_or(&[], |(_, entry)| &entry.rule)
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
    let pattern = patterns.iter().find(|pattern| pattern.matches(arguments))?;
    (!is_excepted(unless, arguments)).then_some(pattern)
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
    fn every_entry_decodes_and_names_only_real_selectors() {
        for [start, end, ..] in INDEX {
            let (name, entry) = lookup(&ENTRIES[start as usize..end as usize]).unwrap();
            let selectors = entry.program.iter().flat_map(|program| {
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
