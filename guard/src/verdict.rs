//! How dangerous something is, and what is done about it.

use serde::{Deserialize, Serialize};

/// The band that a score falls into, by the policy's thresholds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    #[default]
    Green,
    Yellow,
    Red,
}

impl Level {
    pub fn name(self) -> &'static str {
        ["green", "yellow", "red"][self as usize]
    }
}

/// What is done with a call or with content. They are in order, so that verdicts combine by `max`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    #[default]
    Allow,
    /// It goes on with spans masked.
    Sanitize,
    /// A person decides.
    Hold,
    /// The same, because of content.
    Quarantine,
    Block,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        ["allow", "sanitize", "hold", "quarantine", "block"][self as usize]
    }

    pub fn needs_a_person(self) -> bool {
        matches!(self, Self::Hold | Self::Quarantine)
    }
}
