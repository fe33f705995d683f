//! The names and values in one protected file, whatever its format.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use serde::de::IgnoredAny;

use super::dotenv::{self, Line};
use crate::content::literals::{self, Kind};
use crate::flow::values::looks_random;
use crate::words::is_in;

const MAX_FILE_BYTES: u64 = 256 << 10;
const MAX_LABEL_LENGTH: usize = 64;
/// A folder named `secrets` often holds the code that handles them.
const SOURCE_CODE: &str = "c cc cpp cs css dart ex exs go h hpp html java js jsx kt lock md mdx mjs \
    php py pyc rb rs rst scala snap swift ts tsx vue";

/// One value in a file.
pub struct Entry {
    /// Its own name, or else the file's.
    pub name: String,
    pub value: String,
    pub role: Role,
}

/// What its place in the file says about a value.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Its name tells what it is.
    Named,
    /// The format has a password here, or the file holds nothing else.
    Password,
    /// One line of a private key.
    KeyLine,
    /// A word in free text.
    Word,
}

impl Entry {
    fn new(name: &str, value: &str, role: Role) -> Self {
        Self {
            name: name.into(),
            value: value.into(),
            role,
        }
    }

    /// The name, in a form that fits into a mask.
    pub fn label(&self) -> String {
        let is_kept = |character: &char| {
            character.is_ascii_alphanumeric() || matches!(character, '.' | '-' | '_')
        };
        let name = self.name.trim_start_matches('.');
        name.chars()
            .filter(is_kept)
            .take(MAX_LABEL_LENGTH)
            .collect()
    }
}

pub fn is_dotenv(name: &str) -> bool {
    let is_named_so = name.starts_with(".env")
        || name.ends_with(".env")
        || matches!(name, "env.example" | "env.sample" | ".dev.vars");
    is_named_so && !is_source_code(name)
}

pub fn is_source_code(name: &str) -> bool {
    name.rsplit_once('.')
        .is_some_and(|(_, extension)| is_in(SOURCE_CODE, extension))
}

/// Empty for a file that cannot be read, which the agent's tools cannot read either.
pub fn in_file(path: &Path) -> Vec<Entry> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    in_text(&name, &read(path).unwrap_or_default())
}

/// The start of a regular file, as text. Empty for a binary one.
pub fn read(path: &Path) -> io::Result<String> {
    // Opening a named pipe would take a secret that a password manager means for another reader.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is no regular file"));
    }
    let file = File::options()
        .read(true)
        .custom_flags(nix::libc::O_NONBLOCK)
        .open(path)?;
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    // Windows PowerShell saves text as UTF-16.
    if let Some(wide) = bytes.strip_prefix(b"\xff\xfe") {
        let (pairs, _) = wide.as_chunks();
        let units: Vec<_> = pairs.iter().copied().map(u16::from_le_bytes).collect();
        return Ok(String::from_utf16_lossy(&units));
    }
    if bytes.contains(&0) {
        return Ok(String::new());
    }
    let text = String::from_utf8_lossy(&bytes);
    Ok(text.trim_start_matches('\u{feff}').into())
}

fn in_text(file: &str, text: &str) -> Vec<Entry> {
    let mut entries = Vec::new();
    let whole = text.trim();
    if is_json(whole) {
        add_json(whole, &mut entries);
        return entries;
    }
    if !is_dotenv(file) && is_one_value(whole) {
        entries.push(Entry::new(file, whole, Role::Password));
    }
    let outside_blocks = add_private_keys(file, text, &mut entries);
    for line in dotenv::lines(&outside_blocks) {
        match line {
            Line::Assignment(found) if is_json(&found.value) => {
                add_json(&found.value, &mut entries)
            }
            Line::Assignment(found) => {
                // Such a name is rather the first part of a secret, and must not be shown.
                let name = if looks_random(found.name) {
                    file
                } else {
                    found.name
                };
                entries.push(Entry::new(name, &found.value, Role::Named));
            }
            Line::Other(line) => add_words(file, line, &mut entries),
        }
    }
    entries
}

fn is_json(text: &str) -> bool {
    text.starts_with(['{', '[']) && serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// As in a file of Docker's or Kubernetes' secrets.
fn is_one_value(text: &str) -> bool {
    let is_setting = match &dotenv::lines(text)[..] {
        [Line::Assignment(found)] => text.contains(' ') || !found.name.contains(char::is_lowercase),
        _ => false,
    };
    !text.contains('\n') && !text.starts_with('#') && !is_setting
}

fn add_json(json: &str, entries: &mut Vec<Entry>) {
    for literal in literals::of(json).filter(|literal| literal.kind != Kind::Name) {
        let rest = add_private_keys(literal.name, &literal.text, entries);
        entries.push(Entry::new(literal.name, &rest, Role::Named));
    }
}

/// Returns `text` without its PEM blocks. Those of certificates and public keys are no secrets.
pub fn add_private_keys(name: &str, text: &str, entries: &mut Vec<Entry>) -> String {
    let mut outside = String::new();
    let mut rest = text;
    while let Some((before, from_label)) = rest.split_once("-----BEGIN ")
        && let Some((label, from_body)) = from_label.split_once("-----")
        && let Some((body, from_end)) = from_body.split_once("-----END ")
    {
        outside += before;
        if label.contains("PRIVATE") {
            for line in body.replace("\\n", "\n").split_whitespace() {
                entries.push(Entry::new(name, line, Role::KeyLine));
            }
        }
        rest = from_end.split_once("-----").map_or("", |(_, after)| after);
    }
    outside + rest
}

fn add_words(file: &str, line: &str, entries: &mut Vec<Entry>) {
    if matches!(file, ".pgpass" | ".htpasswd") && !line.starts_with('#') {
        let password = line.rsplit(':').next().unwrap_or(line);
        entries.push(Entry::new(file, password, Role::Password));
        return;
    }
    let mut previous = "";
    for word in line.split([' ', '\t', ',', '"', '\'']) {
        let role = if file == ".netrc" && previous == "password" {
            Role::Password
        } else {
            Role::Word
        };
        if !word.is_empty() {
            entries.push(Entry::new(file, word, role));
            previous = word;
        }
    }
}
