//! Whether a person may answer a hold for good, and how the hold says so.

use sysknife_base::Result;

use super::channel::CallContext;
use crate::content::Inspection;
use crate::flow::{Target, Trust};
use crate::holds::Hold;
use crate::policy::{self, Holds, Policy};
use crate::{Guard, Judgement, ToolCall, Verdict};

/// Who can end the questions about a call or a text.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Remedy {
    /// The person, by answering with `always`.
    Always,
    /// With strong holds, nothing in the user's own files releases a call.
    Policy,
    /// The system's policy would hold it by itself, and nothing loosens that.
    Administrator,
    /// A `guard.*` rule holds it.
    Nobody,
}

impl Remedy {
    /// One sentence, for the person by way of the agent or the client.
    pub fn advice(self, hold: &Hold) -> String {
        let what = hold.subject_name();
        let change = if hold.is_content {
            "make an exception under [content]"
        } else {
            "add it to the allowlist"
        };
        match self {
            Self::Always => format!(
                "To stop being asked about this {what} in this project, the user can run \
                 `sysknife approve {}` and type the word followed by `always`.",
                hold.txn
            ),
            Self::Policy => {
                format!(
                    "To stop being asked about this {what}, the user can {change} in the policy."
                )
            }
            Self::Administrator => format!(
                "To stop the questions about this {what}, an administrator can {change} in the system's policy."
            ),
            Self::Nobody => {
                "This concerns the guard itself, so a person is asked each time.".into()
            }
        }
    }
}

/// What `always` recognises a text by. A local text is the same whichever tool reads it. One from elsewhere is tied to
/// its call, or any page could borrow the allowed words.
pub(super) fn digest(context: &CallContext, inspection: &Inspection) -> String {
    if context.traits.target == Target::Local && context.traits.trust == Trust::Trusted {
        inspection.digest(&ToolCall::default())
    } else {
        inspection.digest(&context.call)
    }
}

impl Guard {
    pub(super) fn remedy(&self, call: &ToolCall, judgement: &Judgement) -> Remedy {
        let mut objections = judgement.objections().iter();
        if objections.any(|finding| policy::is_own_rule(&finding.rule)) {
            return Remedy::Nobody;
        }
        match &self.policy.system {
            Some(system) if self.is_held_by(system, call, judgement) => Remedy::Administrator,
            _ if self.policy.holds == Holds::Strong => Remedy::Policy,
            _ => Remedy::Always,
        }
    }

    /// An allowed text needs no release of its own, which would outlast `allow --remove` and hold in other projects.
    pub(super) fn forget_release(&self, digest: &str) -> Result<()> {
        self.flow_history()
            .update(|state| state.released.retain(|(other, _)| other != digest))
    }

    /// Whether `system` would stop the call without the user's and the project's files. Content is not scanned a
    /// second time, so whatever was found in it counts as the system's.
    fn is_held_by(&self, system: &Policy, call: &ToolCall, judgement: &Judgement) -> bool {
        let notes = &judgement.report.findings;
        let mut objections = judgement.objections().iter();
        if objections.any(|finding| notes.iter().any(|note| note.rule == finding.rule)) {
            return true;
        }
        let guard = Self::new(self.folders.clone(), system.clone(), &self.cwd);
        call.content.is_some() || guard.judge(call).verdict > Verdict::Allow
    }
}
