//! Where a path in a call may lead. Servers differ in how they read one, so each reading is judged.

use std::fs;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use sysknife_guard::real_path;
use sysknife_shell::resolve;
use unicode_normalization::UnicodeNormalization;

/// Linux opens no longer path.
pub const MAX_BYTES: usize = 4096;

/// `written` with `~` and `file:` spelled out. It may still be relative.
pub fn spelled_out(written: &str, home: &str) -> String {
    if let Some(path) = of_uri(written) {
        return path;
    }
    match written.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("{home}{rest}"),
        _ => written.into(),
    }
}

pub fn of_uri(uri: &str) -> Option<String> {
    let (scheme, mut path) = uri.split_at_checked("file:".len())?;
    if !scheme.eq_ignore_ascii_case("file:") {
        return None;
    }
    if let Some(from_host) = path.strip_prefix("//") {
        path = &from_host[from_host.find('/').unwrap_or(from_host.len())..];
    }
    Some(
        percent_decode_str(path.split(['?', '#']).next()?)
            .decode_utf8_lossy()
            .into_owned(),
    )
}

/// Without the spaces and quotes that some servers take off, or what follows a NUL.
pub fn trimmed(written: &str) -> &str {
    written
        .split('\0')
        .next()
        .unwrap_or_default()
        .trim()
        .trim_matches(['"', '\''])
}

/// The first is the plain one. Links are not followed, unless `..` comes after them.
pub fn readings(folder: &str, path: &str) -> Vec<String> {
    let mut readings = vec![resolve(folder, path)];
    if path.split('/').any(|name| name == "..") && path.len() <= MAX_BYTES {
        readings.extend(real_path(&Path::new(folder).join(path).to_string_lossy()));
    }
    readings.extend(in_other_unicode_form(&readings[0]));
    readings.dedup();
    readings
}

/// The reference filesystem server takes a name that is missing for one that is the same text in another Unicode form.
pub fn in_other_unicode_form(path: &str) -> Option<String> {
    // These three are also what some characters outside ASCII compose to.
    if path.is_ascii() && !path.contains(['K', ';', '`']) || path.len() > MAX_BYTES {
        return None;
    }
    let mut found = PathBuf::from("/");
    for name in path.split('/').filter(|name| !name.is_empty()) {
        let is_missing = found.join(name).symlink_metadata().is_err();
        let same = if is_missing {
            equivalent_name(&found, name)
        } else {
            None
        };
        found.push(same.as_deref().unwrap_or(name));
    }
    found
        .to_str()
        .filter(|found| *found != path)
        .map(String::from)
}

/// The name in `folder` that is the same text as `name`.
fn equivalent_name(folder: &Path, name: &str) -> Option<String> {
    let entries = fs::read_dir(folder).ok()?.flatten();
    entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .find(|candidate| candidate.nfc().eq(name.nfc()))
}

/// What follows `folder` in `path`: empty for the folder itself.
pub fn below<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder.trim_end_matches('/'))?;
    if rest.is_empty() {
        Some(rest)
    } else {
        rest.strip_prefix('/')
    }
}
