//! The verdict on one text, as `sysknife scan` gives it.

use serde::Serialize;
use sysknife_base::{Refusal, Result};

use super::{Direction, Finding, Inspection, MAX_TEXT_BYTES, Privacy, Tier};
use crate::models::Unheard;
use crate::policy::content::Content;
use crate::verdict::Verdict;

const MAX_FINDINGS: usize = 1000;

/// What the guard would do with one text.
#[derive(Serialize)]
pub struct Answer {
    pub verdict: Verdict,
    pub score: u8,
    /// In the order of the text. Of more than a thousand, the worst.
    pub findings: Vec<Finding>,
    /// The sanitised form.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// The verdict that a policy which only monitors has left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub would: Option<Verdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decided_by: Option<Tier>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unheard: Vec<Unheard>,
}

impl Answer {
    pub(crate) fn of(
        text: &str,
        direction: Direction,
        tool: Option<&str>,
        policy: &Content,
    ) -> Result<Self> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(Refusal::limit(
                "the text is over 64 MiB",
                "scan it in parts",
            ));
        }
        let name = tool.unwrap_or(if direction == Direction::Prompt {
            super::PROMPT
        } else {
            ""
        });
        let (server, tool) = name.split_once('/').unwrap_or((name, name));
        let settings = policy.settings(Some(server), tool);
        let mut inspection = Inspection::of_text(text, direction, &settings);
        inspection.consult(Privacy::Usual);
        let would = Some(inspection.verdict())
            .filter(|verdict| inspection.is_monitored() && *verdict > Verdict::Allow);
        let verdict = if would.is_some() {
            Verdict::Allow
        } else {
            inspection.verdict()
        };
        let mut findings: Vec<_> = inspection.findings().collect();
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.score));
        findings.truncate(MAX_FINDINGS);
        findings.sort_by_key(|finding| finding.span);
        let text = (verdict == Verdict::Sanitize)
            .then(|| inspection.masked(false))
            .flatten();
        Ok(Self {
            verdict,
            score: inspection.score(),
            findings: findings.into_iter().cloned().collect(),
            text,
            would,
            decided_by: inspection.decided_by(),
            unheard: inspection.unheard,
        })
    }
}
