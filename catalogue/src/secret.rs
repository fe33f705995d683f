//! A value that the approver types, so that it never passes through the agent.

use serde::{Deserialize, Serialize};

use crate::value::is_line;
use crate::{Refusal, Result};

const MAX_BYTES: usize = 2048;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Secret {
    /// Stands for the value in the file content and standard input of one action, and of no other.
    pub mark: String,
    pub quoting: Quoting,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quoting {
    Plain,
    /// For use between double quotes in an environment file.
    DoubleQuoted,
}

impl Quoting {
    pub(crate) fn escaped(self, value: &str) -> String {
        let escape = |character: char| {
            (self == Self::DoubleQuoted && "\"\\$`".contains(character)).then_some('\\')
        };
        value
            .chars()
            .flat_map(|character| escape(character).into_iter().chain([character]))
            .collect()
    }
}

impl Secret {
    pub fn check(&self, value: &str) -> Result<()> {
        if !value.is_empty() && is_line(value, MAX_BYTES) {
            return Ok(());
        }
        Err(Refusal::invalid(
            format!(
                "{} must be one line of 1 to {MAX_BYTES} bytes, without control characters",
                self.mark
            ),
            "approve it again, and type the value when asked",
        ))
    }

    pub(crate) fn is_in(&self, content: &[u8]) -> bool {
        String::from_utf8_lossy(content).contains(&self.mark)
    }

    pub fn fill(&self, text: &str, value: &str) -> String {
        text.replace(&self.mark, &self.quoting.escaped(value))
    }
}
