//! Something about the host that one program reports and a step can change, such as whether a unit is active.
//!
//! One declaration serves the preview, the forecast for later steps, the test for "already so", and undo's check
//! that nobody has changed it since.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::lines::single_spaced;
use crate::{Command, Host, Result};

/// A command that reports on the host, and how to read a value from its answer.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fact {
    pub label: String,
    /// None for [`Reading::PendingReboot`].
    command: Option<Command>,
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
    Digest,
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
    /// No one command tells.
    PendingReboot,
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

    /// The [`Self::digest_of`] what `command` prints, for a text that is too long to show.
    pub fn digest(label: impl Into<String>, command: Command, absent: &str) -> Self {
        Self::new(label, command, Reading::Digest, absent)
    }

    /// Such as `3 line(s), digest 9f86d081884c7d65`.
    pub fn digest_of(text: &str) -> String {
        let digest = hex::encode(&Sha256::digest(text)[..8]);
        format!("{} line(s), digest {digest}", text.lines().count())
    }

    /// The field at `index` of the colon-separated record that `command` prints.
    pub fn field(label: impl Into<String>, command: Command, index: usize, absent: &str) -> Self {
        Self::new(label, command, Reading::Field(index), absent)
    }

    /// `then` if `command` prints `line`.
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

    /// `then` if `command` prints `word`.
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

    /// `then` if `item` is in the list that `command` prints, whose items end with a zero byte.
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

    /// `required` or `not required`.
    pub fn pending_reboot() -> Self {
        Self {
            label: "a reboot".into(),
            command: None,
            reading: Reading::PendingReboot,
            absent: "not required".into(),
        }
    }

    fn new(label: impl Into<String>, command: Command, reading: Reading, absent: &str) -> Self {
        Self {
            label: label.into(),
            command: Some(command),
            reading,
            absent: absent.into(),
        }
    }

    /// Asks the host for the present value.
    pub fn observe(&self, host: &dyn Host) -> Result<String> {
        if self.reading == Reading::PendingReboot && crate::reboot::is_pending(host)? {
            return Ok("required".into());
        }
        let command = self.command.as_ref();
        let Some(command) = command.filter(|command| host.has(command.program)) else {
            return Ok(self.absent.clone());
        };
        let output = host.query(command)?;
        let text = if output.succeeded() {
            output.stdout.trim()
        } else {
            ""
        };
        let value = match &self.reading {
            Reading::Succeeds { then } if output.succeeded() => then.clone(),
            Reading::HasLine { line, then } if text.lines().any(|found| found.trim() == line) => {
                then.clone()
            }
            Reading::HasWord { word, then }
                if text.split_whitespace().any(|found| found == word) =>
            {
                then.clone()
            }
            Reading::HasItem { item, then } if text.split('\0').any(|found| found == item) => {
                then.clone()
            }
            Reading::Digest if output.succeeded() => Self::digest_of(&output.exact_stdout()),
            Reading::Output => single_spaced(text),
            Reading::Field(index) => text.split(':').nth(*index).unwrap_or_default().to_owned(),
            _ => String::new(),
        };
        if value.is_empty() {
            return Ok(self.absent.clone());
        }
        Ok(value)
    }

    /// The value when the thing is missing or off.
    pub fn absent(&self) -> &str {
        &self.absent
    }
}
