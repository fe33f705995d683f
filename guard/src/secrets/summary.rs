//! What an agent is told in place of a `.env` file. Mostly it only wants to know which settings there are.

use std::fs;
use std::path::{Path, PathBuf};

use sysknife_base::text::word;
use sysknife_base::wildcard;

use super::dotenv::{self, Assignment, Line};
use super::{entries, selection};
use crate::flow::values::looks_random;
use crate::words::{Words, is_in};

const MAX_NAMES: usize = 200;
const MAX_NAME_LENGTH: usize = 80;
/// A longer number is rather that of an account or a telephone.
const MAX_NUMBER_LENGTH: usize = 9;
const BOOLEANS: &str = "true false yes no on off";
/// Names of numbers that are private, though they are no passwords.
const PRIVATE_NUMBERS: &str = "code card cvv cvc account ssn iban phone";

/// The names in the file, with harmless numbers and booleans. None unless it is a `.env` file that sets something.
pub fn of(path: &Path) -> Option<String> {
    if !entries::is_dotenv(path.file_name()?.to_str()?) {
        return None;
    }
    let text = entries::read(path).ok()?;
    // A line of an unquoted key may look like an assignment. A mark stays in its place, or it would seem empty.
    let marked = text.replace("-----BEGIN ", "…-----BEGIN ");
    let text = entries::add_private_keys("", &marked, &mut Vec::new());
    let mut settings = Vec::new();
    for line in dotenv::lines(&text) {
        if let Line::Assignment(assignment) = line
            && !assignment.is_commented_out
            && is_name(assignment.name)
        {
            settings.push(shown(&assignment));
        }
    }
    if settings.is_empty() {
        return None;
    }
    if settings.len() > MAX_NAMES {
        let more = settings.len() - MAX_NAMES;
        settings.truncate(MAX_NAMES);
        settings.push(format!("and {more} more"));
    }
    Some(format!(
        "{} sets these names. Only harmless numbers and booleans are shown:\n  {}",
        word(&path.to_string_lossy()),
        settings.join("\n  ")
    ))
}

/// The files that `path` names, whose last part may be a pattern such as `.env*`.
pub fn files_matching(path: &Path) -> Vec<PathBuf> {
    let pattern = path.file_name().unwrap_or_default().to_string_lossy();
    let Some(folder) = path.parent().filter(|_| wildcard::is_in(&pattern)) else {
        return vec![path.into()];
    };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| wildcard::matches(&pattern, &entry.file_name().to_string_lossy()))
        .map(|entry| entry.path())
        .collect()
}

/// A stray line of a secret may hold a `=` too.
fn is_name(name: &str) -> bool {
    name.len() <= MAX_NAME_LENGTH && (name.contains('_') || !looks_random(name))
}

fn shown(Assignment { name, value, .. }: &Assignment) -> String {
    let is_number = value.len() <= MAX_NUMBER_LENGTH
        && value.parse::<f64>().is_ok()
        && !value.contains(char::is_alphabetic);
    let is_plain = is_number || is_in(BOOLEANS, &value.to_lowercase());
    let is_private = selection::suggests_secret(name) || Words::of(name).has(PRIVATE_NUMBERS);
    if value.is_empty() {
        format!("{name} (empty)")
    } else if is_plain && !is_private {
        format!("{name}={value}")
    } else {
        format!("{name} (hidden)")
    }
}
