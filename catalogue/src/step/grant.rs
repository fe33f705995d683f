//! Leave to read some folders for a while.

use serde::{Deserialize, Serialize};

use crate::text::word;

/// Starts or ends a grant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GrantStep {
    /// `folders` are real paths.
    Give { folders: Vec<String>, minutes: u32 },
    /// `name` is the one under which the daemon keeps the grant.
    End { name: String, folders: Vec<String> },
}

impl GrantStep {
    pub(crate) fn describe(&self) -> Vec<String> {
        let listed = |folders: &[String]| {
            Vec::from_iter(folders.iter().map(|folder| word(folder))).join(", ")
        };
        match self {
            Self::Give { folders, minutes } => vec![
                format!("Let the requester read all that is in {} for {minutes} min, without asking again.", listed(folders)),
                "Each read is logged. Links and files with credentials stay closed, and secrets are masked.".into(),
                "`sysknife deny` with this transaction's id ends it early.".into(),
            ],
            Self::End { folders, .. } => vec![format!("End the grant to read {}, if it still lasts.", listed(folders))],
        }
    }
}
