//! A value that the approver types, so that it never passes through the agent.

use serde::{Deserialize, Serialize};

use crate::value::is_line;
use crate::{Refusal, Result};

const MAX_SECRET_BYTES: usize = 2048;

/// The place in an action where a value goes that the approver types.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Secret {
    /// Stands for the value in the file content and standard input of one action, and of no other.
    pub mark: String,
    pub quoting: Quoting,
}

/// How a secret's value is escaped where it is filled in.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quoting {
    Plain,
    /// For use between double quotes in an environment file.
    DoubleQuoted,
}

impl Quoting {
    pub(crate) fn escaped(self, value: &str) -> String {
        let mut escaped = String::new();
        for character in value.chars() {
            if self == Self::DoubleQuoted && "\"\\$`".contains(character) {
                escaped.push('\\');
            }
            escaped.push(character);
        }
        escaped
    }
}

impl Secret {
    /// Refuses a value that is empty, too long, or not one visible line.
    pub fn check(&self, value: &str) -> Result<()> {
        if !value.is_empty() && is_line(value, MAX_SECRET_BYTES) {
            return Ok(());
        }
        Err(Refusal::invalid(
            format!(
                "{} must be one line of 1 to {MAX_SECRET_BYTES} bytes, without control characters",
                self.mark
            ),
            "approve it again, and type the value when asked",
        ))
    }

    pub(crate) fn is_in(&self, content: &[u8]) -> bool {
        String::from_utf8_lossy(content).contains(&self.mark)
    }

    /// `text` with `value` in the place of the mark.
    pub fn fill(&self, text: &str, value: &str) -> String {
        text.replace(&self.mark, &self.quoting.escaped(value))
    }
}
