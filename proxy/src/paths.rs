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
    let at_home = written
        .strip_prefix('~')
        .filter(|rest| rest.is_empty() || rest.starts_with('/'));
    at_home.map_or_else(|| written.into(), |rest| format!("{home}{rest}"))
}

pub fn of_uri(uri: &str) -> Option<String> {
    let rest = uri
        .get(5..)
        .filter(|_| uri[..5].eq_ignore_ascii_case("file:"))?;
    let path = rest.strip_prefix("//").map_or(rest, |authority| {
        &authority[authority.find('/').unwrap_or(authority.len())..]
    });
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
    readings.extend(twin(&readings[0]));
    readings.dedup();
    readings
}

/// The reference filesystem server takes a name that is missing for one that is the same text in another Unicode form.
pub fn twin(path: &str) -> Option<String> {
    // These three are also what some characters outside ASCII compose to.
    if path.is_ascii() && !path.contains(['K', ';', '`']) || path.len() > MAX_BYTES {
        return None;
    }
    let mut found = PathBuf::from("/");
    for name in path.split('/').filter(|name| !name.is_empty()) {
        let is_missing = found.join(name).symlink_metadata().is_err();
        let mut names = is_missing
            .then(|| fs::read_dir(&found).ok())
            .flatten()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.file_name());
        let same = names.find(|it| {
            it.to_str()
                .is_some_and(|candidate| candidate.nfc().eq(name.nfc()))
        });
        found.push(same.unwrap_or(name.into()));
    }
    found
        .to_str()
        .filter(|found| *found != path)
        .map(String::from)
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
