//! What a person is shown of suspect content, and what their release of it covers.

use std::collections::BTreeSet;

use sha2::{Digest, Sha256};
use sysknife_base::text::visible;

use super::{Detector, Finding, Inspection, is_personal, is_unread};
use crate::call::ToolCall;

const MAX_SHOWN: usize = 20;

impl Inspection<'_> {
    /// For a person only: it quotes the words that were meant for the agent.
    pub fn evidence(&self) -> String {
        let line = |Finding {
                        rule,
                        why,
                        evidence,
                        ..
                    }: &Finding| match &**evidence {
            "" => format!("- {rule}: it {why}"),
            _ => format!("- {rule}: it {why}\n    {}", visible(evidence)),
        };
        let mut seen = BTreeSet::new();
        let mut lines: Vec<_> = self
            .findings()
            .map(line)
            .filter(|line| seen.insert(line.clone()))
            .take(MAX_SHOWN + 1)
            .collect();
        if let Some(last) = lines.get_mut(MAX_SHOWN) {
            *last = "- and more, which an approval also lets pass".into();
        }
        lines.join("\n")
    }

    /// Of the call and of what was found, so that a release outlasts a changed date elsewhere in the result.
    pub(crate) fn digest(&self, call: &ToolCall) -> String {
        let has_others = self.findings().any(|finding| !is_personal(finding));
        let mut found: Vec<_> = self
            .spans()
            .filter(|(finding, _)| !has_others || !is_personal(finding))
            .collect();
        found.dedup_by_key(|(finding, text)| (&finding.rule, *text));
        let mut digest = Sha256::new_with_prefix(call.in_full(""));
        for (finding, text) in found {
            let text = match finding.detector {
                // Nothing is known of what was not read, so only the very same content is released.
                _ if is_unread(finding) => self.source,
                Detector::Schema => &finding.evidence,
                _ => text,
            };
            digest.update(format!("\0{}\0{}\0{text}", finding.rule, text.len()));
        }
        hex::encode(&digest.finalize()[..16])
    }
}
