//! What a lasting answer covers: that which the person was shown, and nothing else that breaks the same rule.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use sysknife_base::text::clipped;

use crate::{Judgement, ToolCall};

const MAX_SUMMARY_LENGTH: usize = 500;

/// A command, a call or a text, in a form that can be recognised again.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    pub kind: SubjectKind,
    /// For a person who reviews their answers.
    pub summary: String,
    digest: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SubjectKind {
    /// A line for the client's own shell.
    Command,
    /// A call of any other tool, with all of its arguments.
    Call,
    /// What was found in a result or a prompt.
    Text,
}

impl SubjectKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Command => "command",
            Self::Call => "call",
            Self::Text => "text",
        }
    }
}

impl Subject {
    pub(crate) fn of(call: &ToolCall, judgement: &Judgement, cwd: &str) -> Self {
        let in_full = call.in_full(cwd);
        let (kind, identity, summary) = match &call.command {
            _ if call.content.is_some() => {
                let identity = call.content_digest.as_ref().unwrap_or(&in_full);
                let summary = in_full.split("\nDigest: ").next().unwrap_or_default();
                (SubjectKind::Text, identity, summary.into())
            }
            Some(command) if call.server.is_none() && call.subject.is_none() => {
                (SubjectKind::Command, command, command.clone())
            }
            _ => (SubjectKind::Call, &in_full, call.described()),
        };
        let mut digest = Sha256::new_with_prefix(format!("{}\0{identity}", identity.len()));
        // In another folder, or through a changed link, the same words reach other files.
        for finding in judgement.objections() {
            if let Some(path) = &finding.path {
                digest.update(format!("\0{path}"));
            }
        }
        Self {
            kind,
            summary: clipped(&summary, MAX_SUMMARY_LENGTH),
            digest: hex::encode(digest.finalize()),
        }
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        self.kind == other.kind && self.digest == other.digest
    }
}
