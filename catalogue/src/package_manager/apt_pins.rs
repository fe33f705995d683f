//! apt's pins, which can keep a package at its version as firmly as a hold does.

use std::collections::HashMap;

use sysknife_base::wildcard::matches_simple;

use super::{EXACT_NAMES, Manager, field, rows, unreadable};
use crate::{Host, Program, Result, text};

const MAIN_FILE: &str = "/etc/apt/preferences";
const FOLDER: &str = "/etc/apt/preferences.d";
/// What an ordinary repository gives its versions.
const USUAL_PRIORITY: i32 = 500;

/// Says which pin keeps one of `names` at its installed version.
pub fn restraint(host: &dyn Host, names: &[String]) -> Result<Option<String>> {
    let pinned = pinned_packages(host)?;
    for name in names {
        let Some(versions) = pinned.get(name) else {
            continue;
        };
        let policy = policy(host, Some(name))?;
        let Some(installed) = field(&policy, "Installed") else {
            continue;
        };
        if field(&policy, "Candidate") != Some(installed) {
            continue;
        }
        // The table is sorted from new to old, and `***` marks what is installed.
        let newest = policy
            .lines()
            .skip_while(|line| line.trim() != "Version table:")
            .nth(1);
        let passes_over_newer = newest.is_some_and(|line| !line.trim_start().starts_with("***"));
        // A pin on a repository or a release lets its next version in, and one on a version does not.
        let pins = pins_on(host, name);
        let is_preferred = versions
            .get(installed)
            .is_some_and(|priority| *priority > USUAL_PRIORITY);
        let version_pin = pins.iter().find(|pin| pin.is_on_version);
        if passes_over_newer || is_preferred && version_pin.is_some() {
            let file = version_pin.or(pins.first()).map_or(FOLDER, |pin| &pin.file);
            return Ok(Some(format!(
                "a pin in {} keeps {name} at its version",
                text::word(file)
            )));
        }
    }
    Ok(None)
}

fn policy(host: &dyn Host, name: Option<&str>) -> Result<String> {
    let output = host.query(&Program::AptCache.with(["policy", EXACT_NAMES]).args(name))?;
    if output.succeeded() {
        Ok(output.stdout)
    } else {
        Err(Manager::Apt.cannot(&output, "E: ", &[]))
    }
}

/// The priorities of pinned versions, by package and version.
fn pinned_packages(host: &dyn Host) -> Result<HashMap<String, HashMap<String, i32>>> {
    let policy = policy(host, None)?;
    let (_, listing) = policy
        .split_once("\nPinned packages:")
        .ok_or_else(|| unreadable(Program::AptCache))?;
    let mut pinned = HashMap::<_, HashMap<_, _>>::new();
    // Lines read `name -> version with priority number`.
    for [name, _, version, _, _, priority] in rows(listing) {
        let priority = priority
            .parse()
            .map_err(|_| unreadable(Program::AptCache))?;
        pinned
            .entry(name.to_owned())
            .or_default()
            .insert(version.to_owned(), priority);
    }
    Ok(pinned)
}

struct Pin {
    file: String,
    is_on_version: bool,
}

/// apt does not say where a pin comes from, so its files are searched.
fn pins_on(host: &dyn Host, name: &str) -> Vec<Pin> {
    let stem = name.split(':').next().unwrap_or(name);
    let names_it = |pattern: &str| {
        pattern != "*" && (matches_simple(pattern, name) || matches_simple(pattern, stem))
    };
    let entries = host.list(FOLDER).unwrap_or_default();
    let parts = entries
        .iter()
        .filter(|entry| entry.name.ends_with(".pref") || !entry.name.contains(['.', '~']));
    let files = [MAIN_FILE.to_owned()]
        .into_iter()
        .chain(parts.map(|entry| format!("{FOLDER}/{}", entry.name)));

    let mut pins = Vec::new();
    for file in files {
        let content = host.text(&file).unwrap_or_default().to_ascii_lowercase();
        let lines: Vec<_> = content.lines().collect();
        for paragraph in lines.split(|line| line.trim().is_empty()) {
            let value = |key| {
                paragraph
                    .iter()
                    .find_map(|line| line.strip_prefix(key))
                    .unwrap_or_default()
            };
            if value("package:").split_whitespace().any(names_it) {
                let is_on_version = value("pin:").trim_start().starts_with("version");
                pins.push(Pin {
                    file: file.clone(),
                    is_on_version,
                });
            }
        }
    }
    pins
}
