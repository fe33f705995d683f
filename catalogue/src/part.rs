//! The part of a plan that one action adds: its steps, its risk, and what the approver is told.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{AsPlanned, Refusal, Risk, Secret, Step, Tag, text};

/// What one action comes to on this host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// Made from the request alone, with all of its values. For the log, see [`Self::logged_summary`].
    pub summary: String,
    pub steps: Vec<Step>,
    pub risk: Risk,
    pub warnings: Vec<String>,
    /// It was planned from something that the requester cannot read, so only the approver sees the rest.
    pub sealed: bool,
    /// Why a sealed part cannot run. Refusing it outright would tell the requester about the content.
    pub problem: Option<Refusal>,
    /// It can cut access to the host, so the plan is reverted unless a person confirms it.
    pub cuts_access: bool,
    pub secrets: Vec<Secret>,
    #[serde(default)]
    pub record: AsPlanned<PartRecord>,
}

/// What the log and the outcome need to know of a part.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PartRecord {
    /// None in plans of format 1.
    pub summary: Option<String>,
    /// Passages of the preview that repeat what the summary hides.
    pub private: Vec<String>,
    /// The file that the new content comes from.
    pub source: Option<String>,
    /// Said of a goal that was found met while planning.
    pub remark: Option<String>,
    /// What the outcome must say, and only planning could know.
    #[serde(default)]
    pub caveats: Vec<String>,
    /// In an undo: what it cannot take back.
    pub remains: Vec<String>,
    /// The argument vectors of the requester's choice that it runs, for the approver's guard to score.
    #[serde(default)]
    pub commands: Vec<Vec<String>>,
    /// Those that the action declared. [`Part::tags`] adds the ones that its steps show.
    #[serde(default)]
    pub tags: BTreeSet<Tag>,
}

impl Part {
    /// A part without steps. `logged_summary` is `summary` without its private values.
    pub(crate) fn new(summary: String, logged_summary: String) -> Self {
        let record = PartRecord {
            summary: Some(logged_summary),
            ..PartRecord::default()
        };
        Self {
            summary,
            record: AsPlanned(record),
            ..Self::default()
        }
    }

    /// A part that says `verb` of this one, as in `undo file.write path=/etc/motd`.
    pub(crate) fn prefixed(&self, verb: &str) -> Self {
        let mut part = Self::new(
            format!("{verb} {}", self.summary),
            format!("{verb} {}", self.logged_summary()),
        );
        part.record.private = self.record.private.clone();
        part
    }

    /// The summary without anything that could be a password.
    pub fn logged_summary(&self) -> String {
        if let Some(summary) = &self.record.summary {
            return summary.clone();
        }
        let words = self.summary.split(' ');
        let before_arguments: Vec<_> = words.take_while(|word| !word.contains('=')).collect();
        before_arguments.join(" ")
    }

    /// `what`, headed by this part's summary, for the list of what a plan has left behind.
    pub fn sentence(&self, what: &str) -> String {
        format!("{}: {what}", text::clipped(&self.logged_summary(), 200))
    }

    /// What it can do. For a sealed part, only the approver may learn this.
    pub fn tags(&self) -> BTreeSet<Tag> {
        let mut tags = BTreeSet::new();
        if self.steps.iter().any(Step::has_effect) {
            tags.extend(&self.record.tags);
        }
        if self.cuts_access {
            tags.insert(Tag::LocksOut);
        }
        if self.steps.iter().any(Step::is_irreversible) {
            tags.insert(Tag::NotReversible);
        }
        tags
    }

    /// Whether it is known to find nothing to do, and has nothing to check or to say.
    pub fn is_idle(&self) -> bool {
        let acts = |step: &Step| match step {
            Step::Read(_) => true,
            Step::Run(run) if run.is_check => true,
            _ => step.has_effect(),
        };
        self.problem.is_none() && self.warnings.is_empty() && !self.steps.iter().any(acts)
    }

    /// The rating that the requester, the log and the policy go by. Even a rating would say something about a sealed
    /// file, so a sealed part counts as high. Anything less could let it pass with too few approvers.
    pub fn public_risk(&self) -> Risk {
        if self.sealed { Risk::High } else { self.risk }
    }
}
