//! A program of the requester's choice, run once. It is the only step whose effect the daemon cannot foresee or observe.

use serde::{Deserialize, Serialize};

use crate::Bytes;
use crate::text::{decode, word};

/// An argument vector, and all that decides what it does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProgramStep {
    /// It starts with the program's absolute path.
    pub command: Vec<String>,
    pub user: String,
    pub working_folder: String,
    pub input: Option<String>,
    /// The names of variables, whose values the approver types.
    pub secrets: Vec<String>,
    pub timeout_seconds: u32,
    pub scripts: Vec<Script>,
    pub undo: Option<Box<ProgramStep>>,
}

/// A file that the requester can change. The command gets a copy with the content that the approver saw.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Script {
    /// The index of the word that names it.
    pub word: usize,
    /// What that word has before the path, such as `--file=`.
    pub option: String,
    pub path: String,
    pub content: Bytes,
}

/// A line of a preview.
pub(crate) enum Shown {
    Statement(String),
    /// The requester's text, of any number of lines.
    Quote(String),
}

impl Script {
    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

impl ProgramStep {
    /// The command, with each script in a numbered folder below `folder`.
    pub fn with_copies_in(&self, folder: &str) -> Vec<String> {
        let mut command = self.command.clone();
        for script in &self.scripts {
            command[script.word] = format!(
                "{}{folder}/{}/{}",
                script.option,
                script.word,
                script.file_name()
            );
        }
        command
    }

    /// What stays of it once it has succeeded.
    pub fn leaves(&self) -> String {
        let program = word(&self.command[0]);
        match self.undo {
            Some(_) => {
                format!("{program} ran, and whatever its undo command does not take back stays")
            }
            None => format!("{program} ran, and what it did stays"),
        }
    }

    pub(crate) fn describe(&self) -> Vec<Shown> {
        let mut lines = vec![Shown::Statement(format!(
            "Run as {} in {}, for at most {} s, and hand over its output:",
            word(&self.user),
            word(&self.working_folder),
            self.timeout_seconds
        ))];
        self.describe_command(&mut lines);
        match &self.undo {
            Some(undo) => {
                lines.push(Shown::Statement("To undo it, run in the same way:".into()));
                undo.describe_command(&mut lines);
            }
            None => lines.push(Shown::Statement(
                "! Cannot be undone: no command is given for that".into(),
            )),
        }
        lines
    }

    fn describe_command(&self, lines: &mut Vec<Shown>) {
        lines.push(Shown::Statement(format!(
            "  {}",
            shell_quoted(&self.command)
        )));
        if let Some(input) = &self.input {
            lines.push(Shown::Statement("Its standard input:".into()));
            lines.push(Shown::Quote(input.clone()));
        }
        for script in &self.scripts {
            lines.push(Shown::Statement(format!(
                "In place of {} it gets a root-owned copy, with no other file beside it:",
                word(&script.path)
            )));
            lines.push(Shown::Quote(decode(&script.content.0)));
        }
    }
}

/// A line that a POSIX shell would split into exactly `words`.
pub fn shell_quoted(words: &[String]) -> String {
    let is_plain =
        |character: char| character.is_ascii_alphanumeric() || "/._+@:=,-%".contains(character);
    let mut quoted = Vec::new();
    for word in words {
        if !word.is_empty() && word.chars().all(is_plain) {
            quoted.push(word.clone());
        } else {
            quoted.push(format!("'{}'", word.replace('\'', r"'\''")));
        }
    }
    quoted.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quoted_command_shows_where_each_word_ends() {
        let words = ["/bin/echo", "--a=1", "a b", "", "it's", "$HOME", ";", "*"].map(String::from);
        assert_eq!(
            shell_quoted(&words),
            r"/bin/echo --a=1 'a b' '' 'it'\''s' '$HOME' ';' '*'"
        );
    }
}
