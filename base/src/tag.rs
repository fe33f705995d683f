//! What kind of harm a step could do.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Stands beside a step on the approval screen. The rating says how much a step can do, and its tags say what.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tag {
    /// Code that the host did not run before runs, now or later.
    RunsCode,
    /// Someone can log in, become root, or reach or change something that they could not before.
    GrantsAccess,
    LocksOut,
    NotReversible,
    /// The requester learns something that they cannot read themselves.
    ReadsPrivateData,
}

impl fmt::Display for Tag {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            Self::RunsCode => "runs code",
            Self::GrantsAccess => "grants access",
            Self::LocksOut => "can lock you out",
            Self::NotReversible => "not reversible",
            Self::ReadsPrivateData => "reads private data",
        })
    }
}
