//! What git thinks of a file.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Output, Stdio};

/// Through a link, it is the file at its end that changes.
pub fn is_tracked(file: &Path) -> bool {
    let list = ["--literal-pathspecs", "ls-files", "--error-unmatch"];
    file.canonicalize()
        .is_ok_and(|real| exit_code(&list, &real) == Some(0))
}

/// Has git ignore `file` in this clone alone, if it would add it. A backup holds whatever tokens its original holds.
pub fn ignore(file: &Path) -> io::Result<()> {
    let (Some(folder), Some(name)) = (file.parent(), file.file_name()) else {
        return Ok(());
    };
    if exit_code(&["check-ignore"], file) != Some(1) {
        return Ok(());
    }
    let ask = ["rev-parse", "--git-path", "info/exclude", "--show-prefix"];
    let answer = git(folder).args(ask).output()?;
    let answer = String::from_utf8_lossy(&answer.stdout);
    let (list, prefix) = answer
        .strip_suffix('\n')
        .and_then(|lines| lines.split_once('\n'))
        .ok_or_else(|| io::Error::other("git does not say where its list of ignored files is"))?;
    let list = folder.join(list);
    let mut pattern = String::from("\n/");
    for character in prefix.chars().chain(name.to_string_lossy().chars()) {
        pattern.extend("\\*?[ ".contains(character).then_some('\\'));
        pattern.push(character);
    }
    if let Some(holder) = list.parent() {
        fs::create_dir_all(holder)?;
    }
    let mut list = OpenOptions::new().append(true).create(true).open(list)?;
    writeln!(list, "{pattern}")
}

/// It is 128 outside a repository.
fn exit_code(args: &[&str], file: &Path) -> Option<i32> {
    let mut git = git(file.parent()?);
    let Output { status, .. } = git
        .args(args)
        .arg("--")
        .arg(file.file_name()?)
        .output()
        .ok()?;
    status.code()
}

fn git(folder: &Path) -> Command {
    let mut git = Command::new("git");
    // The folder may have come from anywhere, and its configuration can name a monitor for git to run.
    git.args(["-c", "core.fsmonitor=false"])
        .current_dir(folder)
        .stdin(Stdio::null());
    git
}
