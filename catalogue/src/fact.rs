//! Something about the host that one program reports and a step can change, such as whether a unit is active.
//!
//! One declaration serves the preview, the forecast for later steps, the test for "already so", and undo's check
//! that nobody has changed it since.

use serde::{Deserialize, Serialize};

use crate::{Command, Host, Result};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fact {
    pub label: String,
    command: Command,
    reading: Reading,
    /// The value when the thing is missing or off.
    absent: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Reading {
    Succeeds {
        then: String,
    },
    Output,
    /// One field of a colon-separated record.
    Field(usize),
    HasLine {
        line: String,
        then: String,
    },
    HasWord {
        word: String,
        then: String,
    },
    /// In a list whose items end with a zero byte.
    HasItem {
        item: String,
        then: String,
    },
}

impl Fact {
    /// `then` if `command` exits with 0.
    pub fn succeeds(label: impl Into<String>, command: Command, then: &str, absent: &str) -> Self {
        Self::new(
            label,
            command,
            Reading::Succeeds { then: then.into() },
            absent,
        )
    }

    /// What `command` prints, with runs of white space made single.
    pub fn output(label: impl Into<String>, command: Command, absent: &str) -> Self {
        Self::new(label, command, Reading::Output, absent)
    }

    pub fn field(label: impl Into<String>, command: Command, index: usize, absent: &str) -> Self {
        Self::new(label, command, Reading::Field(index), absent)
    }

    pub fn has_line(
        label: impl Into<String>,
        command: Command,
        line: &str,
        then: &str,
        absent: &str,
    ) -> Self {
        Self::new(
            label,
            command,
            Reading::HasLine {
                line: line.into(),
                then: then.into(),
            },
            absent,
        )
    }

    pub fn has_word(
        label: impl Into<String>,
        command: Command,
        word: &str,
        then: &str,
        absent: &str,
    ) -> Self {
        Self::new(
            label,
            command,
            Reading::HasWord {
                word: word.into(),
                then: then.into(),
            },
            absent,
        )
    }

    pub fn has_item(
        label: impl Into<String>,
        command: Command,
        item: &str,
        then: &str,
        absent: &str,
    ) -> Self {
        Self::new(
            label,
            command,
            Reading::HasItem {
                item: item.into(),
                then: then.into(),
            },
            absent,
        )
    }

    fn new(label: impl Into<String>, command: Command, reading: Reading, absent: &str) -> Self {
        Self {
            label: label.into(),
            command,
            reading,
            absent: absent.into(),
        }
    }

    pub fn observe(&self, host: &dyn Host) -> Result<String> {
        if !host.has(self.command.program) {
            return Ok(self.absent.clone());
        }
        let output = host.query(&self.command)?;
        let text = if output.succeeded() {
            output.stdout.trim()
        } else {
            ""
        };
        let value = match &self.reading {
            Reading::Succeeds { then } => output.succeeded().then(|| then.clone()),
            Reading::Output => Some(text.split_whitespace().collect::<Vec<_>>().join(" ")),
            Reading::Field(index) => text.split(':').nth(*index).map(str::to_owned),
            Reading::HasLine { line, then } => text
                .lines()
                .any(|one| one.trim() == line)
                .then(|| then.clone()),
            Reading::HasWord { word, then } => text
                .split_whitespace()
                .any(|one| one == word)
                .then(|| then.clone()),
            Reading::HasItem { item, then } => text
                .split('\0')
                .any(|one| one == item)
                .then(|| then.clone()),
        };
        Ok(value
            .filter(|value| !value.is_empty())
            .unwrap_or_else(|| self.absent.clone()))
    }

    pub fn absent(&self) -> &str {
        &self.absent
    }
}
