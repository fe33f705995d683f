//! Which files a call fills from outside. Reading one later is reading the network, even inside the project.

use std::path::Path;

use sysknife_shell::resolve;

const MAX_PER_CALL: usize = 32;

/// The files that a call writes, and those that programs such as `wget` name after an address in the command.
pub fn of(command: &str, written: &[String], cwd: &str) -> Vec<String> {
    let mut paths = written.to_vec();
    let words = command
        .split(|character: char| character.is_whitespace() || "\"';|&()".contains(character));
    if words.clone().any(names_files_after_addresses) {
        paths.extend(words.filter_map(saved_name).map(|name| resolve(cwd, name)));
    }
    // A file that is put into the working folder does not make the whole folder a download.
    paths.retain(|path| !Path::new(cwd).starts_with(path));
    paths.truncate(MAX_PER_CALL);
    paths
}

/// curl does so only with `-O`, which may stand among other letters.
fn names_files_after_addresses(word: &str) -> bool {
    let is_short_option = word.starts_with('-') && !word.starts_with("--") && word.contains('O');
    let name = word.rsplit('/').next().unwrap_or_default();
    is_short_option
        || word.starts_with("--remote-name")
        || matches!(name, "wget" | "aria2c" | "clone" | "--download")
}

fn saved_name(word: &str) -> Option<&str> {
    let (_, address) = word.split_once("://")?;
    let address = address.split(['?', '#']).next()?;
    let (_, name) = address.rsplit_once('/')?;
    let name = name.strip_suffix(".git").unwrap_or(name);
    (!name.is_empty()).then_some(name)
}
