//! What a checker complains of, so that a change is blamed only for the faults that it adds.

use std::collections::HashSet;

use crate::{Output, Program, text};

/// One checker's complaints, without what an edit elsewhere in the file would shift, such as line numbers.
#[derive(Debug, Default, PartialEq)]
pub struct Faults(Vec<String>);

impl Faults {
    /// `content` is that of the one file that was checked, if there is such a file.
    pub fn of(output: &Output, content: &str) -> Self {
        if output.succeeded() {
            return Self::default();
        }
        let mut lines: Vec<String> = output
            .stderr
            .lines()
            .chain(output.stdout.lines())
            .map(str::to_owned)
            .collect();
        let ran_to_its_end = match output.program {
            Program::Findmnt => lines.iter().any(|line| is_tally(line)),
            _ => output.code.is_some() && !lines.is_empty(),
        };
        match output.program {
            Program::Findmnt => lines = of_fstab(&lines, content),
            Program::Logrotate => lines.retain(|line| line.starts_with("error:")),
            // It goes on to list the files that are in order.
            Program::Visudo => lines.retain(|line| !line.ends_with("parsed OK")),
            Program::Sshd => lines.retain(|line| !line.contains("terminating, ")),
            _ => {}
        }
        let mut faults: Vec<_> = lines.iter().map(|line| without_positions(line)).collect();
        faults.retain(|fault| fault.contains(char::is_alphabetic));
        // A failure that is not understood is never the same as an earlier one.
        if !ran_to_its_end || faults.is_empty() && output.program != Program::Findmnt {
            faults.push(UNEXPLAINED.into());
        }
        Self(faults)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether there is a fault here that `old` lacks, or has less often.
    pub fn adds_to(&self, old: &Self) -> bool {
        let mut unmatched = std::collections::HashMap::<_, isize>::new();
        for fault in &self.0 {
            *unmatched.entry(fault.as_str()).or_default() += 1;
        }
        for fault in old.0.iter().filter(|fault| *fault != UNEXPLAINED) {
            *unmatched.entry(fault.as_str()).or_default() -= 1;
        }
        unmatched.values().any(|count| *count > 0)
    }
}

const UNEXPLAINED: &str = "it failed without saying why";

fn is_tally(line: &str) -> bool {
    line.contains(" parse error") && line.contains(" warning")
}

/// findmnt names each mount point, and lists its errors below. It takes a disk that is absent for one, even where
/// `nofail` says that it may be.
fn of_fstab(lines: &[String], fstab: &str) -> Vec<String> {
    // Any number of faults may quote the same line.
    const MAX_QUOTED_BYTES: usize = 4096;
    let fstab: Vec<_> = fstab.lines().collect();
    let optional: HashSet<_> = fstab
        .iter()
        .filter_map(|line| optional_target(line))
        .collect();
    let mut faults = Vec::new();
    let mut target = "";
    for line in lines.iter().filter(|line| !is_tally(line)) {
        if let Some(error) = line.trim_start().strip_prefix("[E] ") {
            if !error.starts_with("unreachable on boot required") || !optional.contains(target) {
                faults.push(format!("{target}: {error}"));
            }
        } else if let Some((_, number)) = line.split_once("parse error at line ") {
            let number = number
                .split(' ')
                .next()
                .and_then(|number| number.parse::<usize>().ok());
            let broken = number.and_then(|number| fstab.get(number.checked_sub(1)?).copied());
            faults.push(format!(
                "parse error: {}",
                text::prefix(broken.unwrap_or_default(), MAX_QUOTED_BYTES)
            ));
        } else if !line.starts_with(' ') {
            target = text::prefix(line, MAX_QUOTED_BYTES);
        }
    }
    faults
}

/// The mount point of a line of fstab that has `nofail`.
fn optional_target(line: &str) -> Option<String> {
    let [source, target, _, options, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    let is_optional =
        !source.starts_with('#') && options.split(',').any(|option| option == "nofail");
    is_optional.then(|| target.replace("\\040", " "))
}

/// Drops the numbers of lines and columns, and the time and process id with which nginx starts a complaint.
fn without_positions(line: &str) -> String {
    let line = match line.split_once(" [") {
        Some((_, rest)) if line.starts_with(|first: char| first.is_ascii_digit()) => rest,
        _ => line,
    };
    let mut kept = String::new();
    for character in line.trim().chars() {
        let is_position = kept.ends_with([':', '#'])
            || kept.ends_with("line ")
            || kept.ends_with(":-")
            || kept.ends_with("] ");
        if !character.is_ascii_digit() || !is_position {
            kept.push(character);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    fn faults(program: Program, stderr: &str) -> Faults {
        Faults::of(
            &Output {
                program,
                code: Some(1),
                stdout: String::new(),
                stderr: stderr.into(),
                raw_stdout: None,
            },
            "",
        )
    }

    #[test]
    fn a_fault_that_has_only_moved_is_not_new() {
        let old = faults(
            Program::Sshd,
            "/a: line 9: Bad configuration option: Foo\n/a: terminating, 1 bad configuration options",
        );
        let moved = "/a: line 10: Bad configuration option: Foo\n";
        assert!(!faults(Program::Sshd, moved).adds_to(&old));
        assert!(faults(Program::Sshd, &moved.repeat(2)).adds_to(&old));
        assert!(faults(Program::Sshd, "/a: line 9: Bad configuration option: Bar").adds_to(&old));
    }

    #[test]
    fn a_failure_without_words_is_always_new() {
        assert!(faults(Program::Nft, "").adds_to(&faults(Program::Nft, "")));
    }
}
